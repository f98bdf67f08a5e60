"""The pictures show the right numbers, and users' names as they are."""

import io
import re
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from cases import CASES
from matplotlib.figure import Figure
from matplotlib.path import Path
from numpy.testing import assert_allclose, assert_array_equal

import fastem
from fastem import emissions, plot
from fastem.speech import Diarization

AWKWARD = ["_$x^$", r"a \$ $b$"]  # as formulas these are errors, and a legend would drop the first
MEANS, SCATTER = [[0, 0, 5], [6, 3, -5]], np.array([[2, 0.8, 0], [0.8, 1, -0.5], [0, -0.5, 3]])
GMM = fastem.GaussianMixture.from_parameters([0.3, 0.7], MEANS, [SCATTER, 2 * SCATTER])
FRAME = pd.DataFrame(GMM.sample(300, 0)[0], columns=[*AWKWARD, "c"])
COUNTS = fastem.HMM.from_parameters(
    [1, 0], [[0.9, 0.1], [0, 1]], emissions.Poisson(rates=[[2], [9]])
)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def written(ax):
    """Return the text of the picture as an SVG, in which a formula would be cut into glyphs."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(text := io.StringIO(), format="svg")
    return [part.rpartition(">")[2] for part in text.getvalue().split("</text>")]


def extents(collection):
    return [(p.vertices[:, 0].min(), p.vertices[:, 0].max()) for p in collection.get_paths()]


@pytest.mark.parametrize("more", [{}, {"dofs": 3}], ids=["Gaussian", "t"])
def test_an_ellipse_holds_its_share_of_the_component(more, ax):
    emission = (emissions.StudentT if more else emissions.Gaussian)(
        means=MEANS, covariances=[SCATTER, 2 * SCATTER], **more
    )
    model = fastem.Mixture.from_parameters([0.5, 0.5], emission)
    X, owners = model.sample(40_000, 0)
    plot.ellipses(model, X, columns=[2, 1], level=0.8, ax=ax)
    assert len(ax.collections[0].get_offsets()) == 20_000
    for k, ring in enumerate(ax.lines[::2]):
        inside = Path(ring.get_xydata()).contains_points(X[owners == k][:, [2, 1]])
        assert inside.mean() == pytest.approx(0.8, abs=0.01)


def test_the_density_of_a_column_is_its_marginal(ax):
    x, y = plot.density(GMM, FRAME, columns="c", ax=ax).lines[0].get_data()
    normal = scipy.stats.norm.pdf
    assert_allclose(y, 0.3 * normal(x, 5, 3**0.5) + 0.7 * normal(x, -5, 6**0.5))


def test_the_density_of_counts_is_at_whole_numbers(ax):
    x, y = plot.density(COUNTS, [1, 2, 3, 12], ax=ax).lines[0].get_data()
    assert_array_equal(x, range(1, 13))
    shares = COUNTS.predict_proba([1, 2, 3, 12]).mean(axis=0)
    assert_allclose(y, scipy.stats.poisson.pmf(x[:, None], [2, 9]) @ shares)


@pytest.mark.parametrize(
    "name", [name for name in CASES if "Variational" in name or "Prod" in name]
)
def test_a_density_sums_to_one(name, ax):
    X = CASES[name].data(600)
    if not plot.density(CASES[name].true_model(), X, columns=0, ax=ax).lines:  # but bars
        assert sum(bar.get_height() for bar in ax.patches) == pytest.approx(2)  # with the data's
        return
    x, y = ax.lines[0].get_data()
    assert (y.sum() if len(x) < 10 else np.trapezoid(y, x)) == pytest.approx(1, abs=0.01)


def test_a_model_with_covariates_and_interleaved_groups(ax):
    X = np.random.default_rng(0).permutation(GMM.sample(200, 0)[0])
    keywords = {"covariates": {"z": np.sin(np.arange(200))}, "groups": np.arange(200) % 4}
    model = fastem.HMM(emissions.Gaussian(), 2, transition_covariates=["z"], random_state=0)
    model.fit(X, **keywords)
    dots = plot.ellipses(model, X, columns=[0, 2], ax=ax, **keywords).collections[0]
    drawn = dots.get_facecolors()[dots.get_offsets()[:, 0].argsort(), 0] > 0.5  # orange, not blue
    assert_array_equal(drawn, model.predict(X, **keywords)[X[:, 0].argsort()])
    x, y = (
        plot.density(model, X, columns=2, ax=Figure().add_subplot(), **keywords).lines[0].get_data()
    )
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.01)


def test_a_table_may_have_other_columns_of_text(ax):
    table = pd.DataFrame({"day": ["Mon", "Tue"], "price": [3, 4]})
    plot.states(table, [0, 1], columns="price", times=table["day"], ax=ax)
    assert {"Mon", "day", "price"} <= set(written(ax))


def test_contours_hold_their_shares(ax):
    X = GMM.sample(20_000, 0)[0]
    levels = plot.density(GMM, X, ax=ax).collections[1].levels
    heights = np.exp(GMM.marginal([0, 1]).score_samples(X[:, :2]))
    assert_allclose((heights > levels[:, None]).mean(1), [0.99, 0.9, 0.75, 0.5, 0.25], atol=0.015)


def test_tight_clusters_far_apart_are_not_missed(ax):
    model = fastem.GaussianMixture.from_parameters([0.5, 0.5], [[0], [1e6]], [1, 1], "spherical")
    y = plot.density(model, model.sample(500, 0)[0], ax=ax).lines[0].get_ydata()
    assert y.max() == pytest.approx(0.5 / np.sqrt(2 * np.pi), rel=0.01)


def test_shading_follows_the_path(ax):
    plot.states([1, 2, 3, 4, 5], [0, 0, 2, 0, 0], [4, 1], times=[10, 12, 14, 18, 20], ax=ax)
    assert [extents(shade) for shade in ax.collections[:2]] == [[(9, 13), (16, 21)], [(13, 16)]]
    assert_array_equal(ax.lines[0].get_ydata(), [1, 2, 3, 4, np.nan, 5])
    assert [text.get_text() for text in ax.get_legend().texts] == ["state 0", "state 2"]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=1000),
        pd.date_range("2020-01-01", periods=1000, tz="Asia/Tokyo"),
        pd.date_range("2020-01-01", periods=1000)[::-1],
        pd.date_range("2020-01-01", periods=1000).astype(str),
        pd.period_range("2020-01-01", periods=1000),
    ],
    ids=["dates", "zone", "reversed", "text", "periods"],
)
def test_a_series_keeps_its_dates(index, ax):
    plot.states(pd.Series(np.arange(1000.0), index, name=AWKWARD[0]), np.arange(1000) // 400, ax=ax)
    assert any(text.startswith("2021") for text in written(ax))
    assert ax.get_ylabel() == AWKWARD[0]


def test_transitions(ax):
    shown = plot.transitions(COUNTS, ax=ax).images[0].get_array()
    assert shown.tolist() == [[0.9, 0.1], [None, 1]]
    K = 50_000
    transmat = scipy.sparse.diags_array([np.append(np.full(K - 1, 0.5), 1), 0.5], offsets=[0, 1])
    rates = emissions.Poisson(rates=np.ones((K, 1)))
    large = fastem.HMM.from_parameters(np.arange(K) == 0, transmat, rates)
    assert len(plot.transitions(large, ax=ax).collections[0].get_offsets()) == 2 * K - 1


def test_loadings_are_correlations(ax):
    model = fastem.FactorAnalysis.from_parameters([0, 0], [[3, -40]], [16, 900])
    assert_allclose(plot.loadings(model, ax=ax).images[0].get_array(), [[0.6], [-0.8]])
    assert_allclose(
        plot.loadings(model, standardize=False, ax=ax).images[1].get_array(), [[3], [-40]]
    )


@pytest.mark.parametrize("criterion", ["bic", "heldout"])
def test_selection_rings_the_choice(criterion, ax):
    grid = {"covariance_type": ["diag", "full"], "n_components": [3, 1, 2]}
    model = fastem.GaussianMixture(init_params="kmeans", random_state=0)
    result = fastem.select(model, FRAME, criterion=criterion, cv=2, **grid)
    lines = plot.selection(result, ax=ax).lines
    assert_array_equal(lines[0].get_ydata(), [result.table_[i][criterion] for i in (1, 2, 0)])
    best = next(row for row in result.table_ if result.best_params_.items() <= row.items())
    assert lines[-1].get_xydata().tolist() == [[best["n_components"], best[criterion]]]


def test_convergence(ax):
    model = fastem.GaussianMixture(3, max_iter=5, tol=0, init_params="kmeans").fit(FRAME)
    assert_array_equal(plot.convergence(model, ax=ax).lines[0].get_ydata(), model.history_)


def test_gaussian_scores_give_a_straight_det_curve(ax):
    scores = scipy.stats.norm.ppf(np.linspace(0, 1, 5002)[1:-1])
    curve = fastem.speech.det_curve([scores + 2, scores], [[True] * 5000, [False] * 5000])
    points = ax.transScale.transform(plot.det(curve, ax=ax).lines[0].get_xydata())
    assert_allclose(points[abs(points + 1).max(axis=1) < 1].sum(axis=1), -2, atol=0.01)
    assert "EER 15.9%" in written(ax)


def test_speech(ax):
    samples = np.zeros((80_000, 2), np.int16)
    samples[12_345, 1] = -900
    plot.speech([(1, 2.5)], samples, 8000, ax=ax)
    assert extents(ax.collections[0]) == [(1, 2.5)]
    assert ax.get_xlim() == (0, 10)
    assert ax.dataLim.ymin == -900  # thinning loses no peak


def test_a_detection_shows_its_scores_to_the_end(ax):
    detection = fastem.speech.detect_speech(np.zeros(16_000), 8000)
    assert_array_equal(plot.speech(detection, ax=ax).lines[0].get_ydata(), detection.scores)
    assert ax.get_xlim() == pytest.approx((0, 2), abs=0.01)


def test_speakers(ax):
    plot.speakers([fastem.io.Turn(4, 5, "a"), (0, 2, "b"), (1, 3, "a")], ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "a"]
    assert [extents(row) for row in ax.collections] == [[(0, 2)], [(1, 3), (4, 5)]]


def test_a_result_of_diarize(ax):
    labels = np.array([0, 0, 1])
    result = Diarization(labels, np.eye(2)[labels], np.zeros(1))
    assert plot.speakers(result, ax=ax).get_xlabel() == "embedding"
    plot.speakers(result, [[0, 2], [1, 3], [2, 4]], ax=ax)
    assert list(map(extents, ax.collections)) == [[(0, 2)], [(2, 3)], [(0, 2.5)], [(2.5, 4)]]
    with pytest.raises(ValueError, match="pass its windows"):
        plot.speakers({"found": result, "true": [(0, 1, "a")]})


@pytest.mark.parametrize("draw", [plot.speech, plot.speakers])
def test_a_silent_recording(draw, ax):
    assert "time (s)" in written(draw([], ax=ax))


def fitted():
    return fastem.GaussianMixture(2, random_state=0).fit(FRAME)


NAMED = {
    "ellipses": lambda ax: plot.ellipses(fitted(), FRAME.to_numpy(), ax=ax),
    "density": lambda ax: plot.density(GMM, FRAME, ax=ax),
    "columns": lambda ax: plot.states(FRAME, np.zeros(300, int), ax=ax),
    "components": lambda ax: plot.density(GMM, FRAME, columns="c", names=AWKWARD, ax=ax),
    "classes": lambda ax: plot.profiles(GMM, names=AWKWARD, ax=ax),
    "states": lambda ax: plot.states([1, 2], AWKWARD, ax=ax),
    "times": lambda ax: plot.states([1, 2], [0, 1], times=AWKWARD, ax=ax),
    "transitions": lambda ax: plot.transitions(COUNTS, AWKWARD, ax=ax),
    "loadings": lambda ax: plot.loadings(
        fastem.FactorAnalysis(1, noise="isotropic").fit(FRAME), ax=ax
    ),
    "convergence": lambda ax: plot.convergence(dict.fromkeys(AWKWARD, fitted()), ax=ax),
    "speakers": lambda ax: plot.speakers([(0, 1, name) for name in AWKWARD], ax=ax),
    "det": lambda ax: plot.det(
        dict.fromkeys(AWKWARD, fastem.speech.det_curve([0, 1], [0, 1])), ax=ax
    ),
}


@pytest.mark.parametrize("draw", NAMED.values(), ids=NAMED)
def test_names_are_plain_text(draw, ax):
    assert set(AWKWARD) <= {re.split(r", EER| \(", text)[0] for text in written(draw(ax))}


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.ellipses(GMM, FRAME, columns=["c", "d"]), "no column 'd'"),
        (lambda: plot.ellipses(fitted(), FRAME.iloc[:, ::-1]), "feature names"),
        (lambda: plot.ellipses(COUNTS, [1, 2]), "Try density"),
        (lambda: plot.ellipses(fastem.GaussianMixture(), FRAME), "not fitted"),
        (lambda: plot.density(GMM, FRAME, columns=[0, 1, 2]), "one or two"),
        (lambda: plot.density(GMM, FRAME.assign(c=np.nan), columns="c"), "No row"),
        (lambda: plot.density(CASES["Mixture-user"].true_model(), np.eye(4)), "integrated out"),
        (lambda: plot.ellipses(GMM, FRAME, [0, 1]), "pass columns="),
        (lambda: plot.convergence(GMM), "Call fit"),
        (lambda: plot.states([1, 2], [0]), "2 frames, but path"),
        (lambda: plot.transitions(GMM), "Only an HMM"),
        (lambda: plot.transitions(COUNTS, ["a"]), "2 components or states, but 1 names"),
        (lambda: plot.loadings(GMM), "FactorAnalysis"),
        (lambda: plot.selection(GMM), "fastem.select"),
        (lambda: plot.det([0.1, 0.2]), "det_curve"),
        (lambda: plot.speech([], np.zeros(9)), "sample_rate"),
    ],
)
def test_mistakes(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


def test_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*\[plot\]"):
        plot.transitions(COUNTS)


def survey():
    items = emissions.Categorical(probabilities=[[[0.7, 0.2, 0.1]] * 4, [[0.1, 0.3, 0.6]] * 4])
    codes = fastem.Mixture.from_parameters([0.4, 0.6], items).sample(500, 0)[0]
    answers = pd.DataFrame(np.array([*AWKWARD, "c"])[codes], columns=list("pqrs"))
    return fastem.Mixture(emissions.Categorical(), 2, random_state=0).fit(answers), answers


def test_categories_are_bars_of_the_data_and_the_model(ax):
    model, answers = survey()
    observed, *parts = plot.density(model, answers, columns="q", ax=ax).containers
    assert_allclose(observed.datavalues, answers["q"].value_counts(normalize=True).sort_index())
    expected = model.weights_[:, None] * model.emission_.probabilities[:, 1]
    assert_allclose([part.datavalues for part in parts], expected)
    assert {*AWKWARD, "data"} <= set(written(ax))


def test_profiles_show_the_probabilities_and_their_intervals(ax):
    model, answers = survey()
    plot.profiles(model, answers, level=0.9, ax=ax)
    ends = [own.emission_.probabilities for own in model.standard_errors(answers).interval(0.9)]
    for k in range(2):
        *heights, gaps = np.append(ax.lines[k].get_ydata(), np.nan).reshape(4, 4).T
        assert_allclose(heights, model.emission_.probabilities[k].T)
        assert np.isnan(gaps).all()  # no line runs from one question to the next
        drawn = np.array(ax.collections[k].get_segments())[:, :, 1].T
        assert_allclose(drawn, np.reshape(ends, (2, 2, -1))[:, k], atol=1e-4)
    assert f"p={AWKWARD[0]}" in written(ax)


def test_profiles_of_numbers_are_standardised(ax):
    model = fitted()
    heights = [line.get_ydata() for line in plot.profiles(model, ax=ax).lines]
    assert_allclose(heights, (model.means_ - FRAME.mean().values) / FRAME.std(ddof=0).values, 1e-4)


def test_a_qq_plot_has_the_sorted_residuals(ax):
    x, y = plot.residuals(GMM, FRAME, columns="c", ax=ax).lines[-1].get_data()
    assert_array_equal(y, np.sort(GMM.residuals(FRAME)[:, 2]))
    assert_allclose(x, scipy.stats.norm.ppf((np.arange(300) + 0.5) / 300))


def test_a_skewed_column_has_its_density_along_a_logarithmic_axis(ax):
    model = fastem.Mixture.from_parameters(
        [1], emissions.LogNormal(log_means=[[3]], log_deviations=[[2]])
    )
    x, y = plot.density(model, model.sample(500, 0)[0], ax=ax).lines[0].get_data()
    assert ax.get_xscale() == "log"
    assert_allclose(y, scipy.stats.norm.pdf(np.log(x), 3, 2))
    areas = [np.log1p(bar.get_width() / bar.get_x()) * bar.get_height() for bar in ax.patches]
    assert sum(areas) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("is_split", [False, True])
def test_ellipses_take_a_products_gaussian_columns(is_split, ax):
    def gaussian(*means):
        return emissions.Gaussian("diag", means=[means], covariances=[np.square(means)])

    parts = [(gaussian(5), 2), (gaussian(2), 1)] if is_split else [(gaussian(5, 2), [2, 1])]
    product = emissions.Product([*parts, (emissions.Poisson(rates=[[3]]), 0)])
    model = fastem.Mixture.from_parameters([1], product)
    x, y = plot.ellipses(model, model.sample(50, 0)[0], ax=ax).lines[0].get_data()
    assert_allclose((x / 2 - 1) ** 2 + (y / 5 - 1) ** 2, scipy.stats.chi2.ppf(0.95, 2))
