"""Wide factor analysers against the Gaussians that have their full covariances."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from released.saved import CASES as RELEASED
from released.test_files import check
from scipy import stats

import fastem
from fastem import emissions
from fastem.emissions import FactorAnalyser, factor
from fastem.emissions.principal import principal_axes, sketched_axes
from fastem.exceptions import DegenerateFitWarning

pytestmark = pytest.mark.filterwarnings("ignore::fastem.exceptions.ConvergenceWarning")


def problem(K, D, R, n=150, noise=1.0, spread=0.2, gaps=0.0):
    rng = np.random.default_rng(0)
    truth = FactorAnalyser(
        R,
        means=rng.normal(3, spread, (K, D)),
        loadings=rng.normal(size=(D, R)) + spread * rng.normal(size=(K, D, R)),
        noise_variances=noise * rng.uniform(0.5, 2, (K, D)),
    ).checked(K)
    labels = rng.integers(K, size=n)
    X = truth.sample(labels, rng)
    X[rng.random(X.shape) < gaps * rng.random((n, 1))] = np.nan
    return truth, X, labels


def on_both_paths(monkeypatch, compute):
    """Return the result by Woodbury's identity, and with full covariances."""
    results = []
    for threshold in 0, np.inf:
        monkeypatch.setattr(factor, "WIDE", threshold)
        results.append(compute())
    return results


@pytest.mark.parametrize("noise", [1, 1e-6])
@pytest.mark.parametrize(("D", "R"), [(1, 1), (7, 2), (70, 9), (131, 3)])
def test_scores_are_scipys_on_the_observed_values(monkeypatch, D, R, noise):
    monkeypatch.setattr(factor, "WIDE", 0)
    truth, X, _ = problem(2, D, R, 12, noise, gaps=1.0)
    X[0], X[1] = np.nan, truth.means[0]
    scores = truth.log_prob(X)
    assert_allclose(scores[0], 0, atol=1e-7)
    for row, found in zip(X[1:], scores[1:], strict=True):
        if (seen := row == row).any():
            for k, covariance in enumerate(truth.covariances[:, seen][:, :, seen]):
                root = stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
                expected = stats.multivariate_normal(truth.means[k, seen], root).logpdf(row[seen])
                assert found[k] == pytest.approx(expected, rel=1e-12 / noise, abs=1e-12 / noise)


@pytest.mark.parametrize("kind", [fastem.Mixture, fastem.HMM])
@pytest.mark.parametrize("gaps", [0, 0.9])
@pytest.mark.parametrize(
    ("D", "R", "dtype"), [(5, 2, float), (70, 9, float), (37, 3, float), (37, 3, np.float32)]
)
def test_steps_are_those_of_full_covariances(monkeypatch, kind, gaps, D, R, dtype):
    truth, X, _ = problem(3, D, R, 400, gaps=gaps)

    def steps():
        limit = {"n_iter" if kind is fastem.HMM else "max_iter": 3}
        model = kind(truth, 3, tol=0, accelerate=False, random_state=0, **limit)
        model.fit(X.astype(dtype))
        return [*model.emission_.arrays().values(), model.impute(X), model.score(X)]

    tolerance = 1e-9 if dtype is float else 2e-3
    for ours, expected in zip(*on_both_paths(monkeypatch, steps), strict=True):
        assert_allclose(ours, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", [name for name in RELEASED if "FactorAnalyser" in name])
def test_released_statistics_serve_a_wide_model(monkeypatch, name, tmp_path):
    monkeypatch.setattr(factor, "WIDE", 0)
    check(name, fastem.load, tmp_path)


def test_one_sharp_component_leaves_the_others_in_float32():
    truth, _, labels = problem(4, 40, 2, 2000, spread=1)
    truth.noise_variances[0, 5] = 1e-4
    X = truth.sample(labels, np.random.default_rng(0)).astype(np.float32)
    model = fastem.Mixture.from_parameters(np.full(4, 0.25), truth.replace())
    assert model.score_samples(X).dtype == np.float32
    assert_allclose(model.score_samples(X), model.score_samples(X.astype(float)), atol=5e-3)
    single, double = (
        model.emission_.update(model.accumulate(rows).emission) for rows in (X, X.astype(float))
    )
    assert_allclose(single.noise_variances, double.noise_variances, rtol=1e-3)


def test_statistics_add_up_and_are_stored(tmp_path):
    truth, X, _ = problem(2, 60, 2)
    model = fastem.Mixture.from_parameters([0.5, 0.5], truth)
    model.accumulate(X[:50]).save(tmp_path / "part")
    parts = fastem.load(tmp_path / "part") + model.accumulate(X[50:])
    for name, whole in vars(model.accumulate(X).emission).items():
        assert whole.size <= truth.loadings.size
        assert_allclose(getattr(parts.emission, name), whole, atol=1e-9)


@pytest.mark.parametrize("gaps", [0, 0.3])
@pytest.mark.parametrize("noise", ["diagonal", "isotropic"])
def test_a_default_fit_finds_the_groups(gaps, noise):
    _, X, labels = problem(3, 80, 2, 600, spread=0.6, gaps=gaps)
    one, two = (
        fastem.Mixture(FactorAnalyser(2, noise=noise), 3, random_state=0, n_threads=n).fit(X)
        for n in (1, 2)
    )
    assert len(set(zip(one.predict(X), labels, strict=True))) == 3
    assert_array_equal(one.emission_.loadings, two.emission_.loadings)


def test_online_em_does_as_well_as_with_the_whole_scatter(monkeypatch):
    truth, X, _ = problem(2, 50, 3, 3000, spread=0.6)

    def online():
        model = fastem.Mixture(truth.replace(loadings=truth.loadings / 3), 2, random_state=0)
        for batch in np.split(X, 15):
            model.partial_fit(batch)
        return model.score(X)

    ours, expected = on_both_paths(monkeypatch, online)
    assert ours > expected - 0.05


def test_samples_have_the_models_covariance():
    truth, X, labels = problem(2, 30, 2, 20_000, spread=1)
    for k, covariance in enumerate(truth.covariances):
        scales = np.sqrt(covariance.diagonal())
        assert abs((np.cov(X[labels == k].T) - covariance) / np.outer(scales, scales)).max() < 0.06


def test_no_square_matrix_is_made():
    _, X, _ = problem(2, 2000, 2, 40, spread=1, gaps=0.01)
    tracemalloc.start()
    try:
        model = fastem.Mixture(FactorAnalyser(2), 2, init_params="kmeans", max_iter=3).fit(X)
        model.partial_fit(X).sample(5), model.impute(X), str(model.summary())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 2000**2 / 2


def test_a_component_without_noise_has_collapsed():
    truth, X, labels = problem(2, 40, 2, 300, spread=2)
    own = labels == 0
    X[own] = truth.means[0] + X[own, :2] @ truth.loadings[0].T
    with pytest.warns(DegenerateFitWarning, match="collapsed"):
        assert fastem.Mixture(truth, 2).fit(X).collapsed_


def test_a_repeated_column_is_no_collapse():
    _, X, _ = problem(2, 40, 2, 300, spread=2)
    X[:, 1] = 2 * X[:, 0] + 1
    with pytest.warns(DegenerateFitWarning, match="independently in column 0, column 1"):
        model = fastem.Mixture(FactorAnalyser(3), 2, random_state=0).fit(X)
    assert not model.collapsed_


def test_it_is_a_part_like_any_other(monkeypatch):
    truth, X, _ = problem(4, 21, 2, 300, gaps=0.2)
    X = np.column_stack([np.arange(300) % 3, X])
    pairs = emissions.MixtureOf(truth, 2, weights=np.full((2, 2), 0.5))
    whole = emissions.Product([(emissions.Poisson(rates=[[1], [2]]), [0]), (pairs, range(1, 22))])

    def history():
        return fastem.Mixture(whole, 2, max_iter=3, tol=0, accelerate=False).fit(X).history_

    assert_allclose(*on_both_paths(monkeypatch, history), rtol=1e-10)


def test_a_sketch_finds_the_principal_axes():
    rows = problem(1, 150, 3, 200)[1] - 3
    (values, axes), (exact, exact_axes) = sketched_axes(rows, 3), principal_axes(rows, 3)
    assert_allclose(values, exact, rtol=1e-5)
    assert_allclose(abs(axes.T @ exact_axes), np.eye(3), atol=1e-4)
