"""mclust's 14 covariance forms, and uniform noise."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import shared_path

import fastem
from fastem import GaussianHMM, GaussianMixture
from fastem.emissions import Gaussian, StudentT, WithNoise
from fastem.parameters.covariances import ALL_FORMS, FORMS, Decomposed
from fastem.parameters.matrices import as_matrices

NEW = [name for name in ALL_FORMS if isinstance(FORMS[name], Decomposed)]
# Iris with K = 3: parameters and the best log-likelihood of 61 starts of mclust 6.0.0. For VVE,
# where mclust's step falls short, it is from direct numerical maximisation.
IRIS = {
    "EII": (15, -401.802176),
    "VII": (17, -384.314095),
    "EEI": (18, -361.425522),
    "VEI": (20, -339.468727),
    "EVI": (24, -338.788848),
    "VVI": (26, -306.860461),
    "EEE": (24, -256.354043),
    "VEE": (26, -237.560163),
    "EVE": (30, -233.332601),
    "VVE": (32, -214.053208),
    "EEV": (36, -214.485012),
    "VEV": (38, -186.073283),
    "EVV": (42, -205.535881),
    "VVV": (44, -180.185477),
}


def iris():
    return np.genfromtxt(shared_path("iris/iris.csv"), delimiter=",", skip_header=1)[:, :4]


def clusters(seed=0, n=80, D=3, K=3):
    rng = np.random.default_rng(seed)
    parts = [rng.normal(size=(n, D)) @ rng.normal(size=(D, D)) + 9 * k for k in range(K)]
    return np.vstack(parts)


def assert_has_form(covariances, form):
    """Test the definition, by NumPy's eigenvalues."""
    matrices = as_matrices(covariances)
    volumes = np.exp(np.linalg.slogdet(matrices)[1] / matrices.shape[1])
    shapes = matrices / volumes[:, None, None]
    if form[0] == "E":
        assert_allclose(volumes, volumes[0], rtol=1e-7)
    if form[1] != "V":
        values = np.linalg.eigvalsh(shapes) if form[2] == "V" else shapes
        first = np.eye(matrices.shape[1]) if form[1] == "I" else values[0]
        assert_allclose(values - first, 0, atol=1e-7 * abs(first).max())
    if form[2] == "E":
        products = shapes @ shapes[0]
        assert_allclose(products, products.mT, atol=1e-7 * abs(products).max())
    assert (covariances.ndim == 2) == (form[2] == "I")


def assert_never_falls(history):
    assert np.diff(history).min(initial=0) > -1e-7 * abs(history[-1])


@pytest.mark.parametrize("form", ALL_FORMS)
def test_default_fits_reach_the_best_known_on_iris(form):
    X, (n_parameters, best) = iris(), IRIS[form]
    model = GaussianMixture(3, covariance_type=form, random_state=0).fit(X)
    assert model.n_parameters_ == n_parameters
    # No start of mclust's reaches the best EEV either; its own default stops at -232.2.
    assert model.score(X) * len(X) > (-215 if form == "EEV" else best - 1e-3)
    assert_has_form(model._model().emission.covariances, form)
    assert_never_falls(model.history_)


@pytest.mark.parametrize("form", NEW)
def test_the_coordinates_span_the_form_and_the_update_is_their_maximum(form):
    X, labels = clusters(), np.arange(3).repeat(80)
    model = GaussianMixture(3, covariance_type=form, tol=0, max_iter=30).fit(X, labels=labels)
    inner = model._model()
    origin = inner.to_vector(inner)
    assert len(origin) == model.n_parameters_
    moved = origin + 0.05 * np.random.default_rng(0).normal(size=len(origin))
    assert_has_form(inner.from_vector(moved).emission.covariances, form)
    assert_allclose(inner.from_vector(moved).to_vector(inner), moved, atol=1e-7)

    def objective(vector):
        return inner.from_vector(vector).log_joint(X)[range(len(X)), labels].sum()

    for step in 1e-3 * np.eye(len(origin)):
        assert max(objective(origin + step), objective(origin - step)) < objective(origin)


@pytest.mark.filterwarnings("ignore::fastem.exceptions.DegenerateFitWarning")
@pytest.mark.parametrize("form", NEW)
@pytest.mark.parametrize("fault", ["rounded", "copies", "units", "missing"])
def test_the_objective_never_falls_on_awkward_data(form, fault):
    X, rng = clusters(1, n=15), np.random.default_rng(2)
    X = {
        "rounded": np.rint(X / [4, 1, 0.01]),
        "copies": np.vstack([X, np.full((6, 3), 40.0)]),
        "units": X * [1e-5, 1, 1e5],
        "missing": np.where(rng.random(X.shape) < 0.1, np.nan, X),
    }[fault]
    settings = {"init_params": "kmeans", "tol": 0, "max_iter": 25, "random_state": 0}
    model = GaussianMixture(5, covariance_type=form, **settings).fit(X)
    assert np.isfinite(model.score(X))
    if form == "EVV" and model.collapsed_:  # to keep its volume, a flat component grows very long
        assert (
            np.diff(model.history_).min()
            > -1e-16 * len(X) * model._model().emission._conditioning()
        )
        return
    assert_never_falls(model.history_)
    if fault != "units":
        assert_has_form(model._model().emission.covariances, form)


@pytest.mark.parametrize("form", ["EEI", "VEI", "EVI", "VEE", "EVV"])
def test_units_do_not_matter_where_the_form_has_none(form):
    X, units = clusters(), np.array([1e-7, 1, 1e7])
    plain, scaled = (
        GaussianMixture(3, covariance_type=form, random_state=0).fit(own) for own in (X, X * units)
    )
    assert_allclose(scaled.means_ / units, plain.means_, atol=1e-3)


@pytest.mark.parametrize("form", ["EEI", "VVE", "VEV"])
def test_hmms_and_other_families_take_the_forms(form, tmp_path):
    X = clusters()
    hmm = GaussianHMM(3, form, random_state=0).fit(X)
    assert_array_equal(hmm.predict(X), np.arange(3).repeat(80))
    assert_has_form(hmm._model().emission.covariances, form)
    hmm.save(tmp_path / "hmm.npz")
    assert fastem.load(tmp_path / "hmm.npz").score(X) == hmm.score(X)

    heavy = fastem.Mixture(StudentT(form), 3, random_state=0).fit(X)
    assert_never_falls(heavy.history_)
    assert_has_form(heavy.emission_.covariances, form)

    nested = fastem.GMMHMM(2, 2, covariance_type=form, random_state=0).fit(clusters(K=4))
    for state in nested.covars_:
        assert_has_form(state, form)


def test_a_start_is_moved_into_the_form():
    X = clusters()
    free = GaussianMixture(3, random_state=0).fit(X)
    model = GaussianMixture.from_parameters(free.weights_, free.means_, free.covariances_, "EEV")
    assert_never_falls(model.fit(X).history_)
    assert model.marginal([0, 1]).covariance_type == "full"


def test_the_forms_share_a_search_on_more_rows_than_one_fit_would_stack(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(6 * rng.integers(3, size=(12_000, 1)), size=(12_000, 4))
    monkeypatch.setattr("fastem.estimator.candidates.fit", None)  # which fits one candidate
    grid = {"n_components": range(1, 5), "covariance_type": ["EII", "VII", "EEI", "EEE", "VVV"]}
    result = fastem.select(GaussianMixture(random_state=0), X, **grid)
    assert result.best_params_ == {"n_components": 3, "covariance_type": "EII"}


def test_one_word_selects_among_all_the_forms():
    X, sizes = iris(), range(1, 5)
    result = fastem.select(
        GaussianMixture(random_state=0), X, n_components=sizes, covariance_type="all"
    )
    assert result.best_params_ == {"n_components": 2, "covariance_type": "VEV"}
    assert result.best_estimator_.bic(X) == pytest.approx(561.728, abs=2e-3)  # mclust's
    for row, model in zip(result.table_, result.estimators_, strict=True):
        form = row["covariance_type"]
        assert_has_form(model._model().emission.covariances, form)
        assert_never_falls(model.history_)
        assert model.converged_
        assert model.history_[-1] == pytest.approx(row["log_likelihood"], abs=1e-4)
        if row["n_components"] == 3:  # the shared search stops at neighbouring optima of two forms
            assert row["log_likelihood"] > IRIS[form][1] - (1 if form in ("EVE", "EEV") else 1e-3)


@pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")
@pytest.mark.parametrize("fault", ["one column", "constant", "copies", "float32", "weights"])
def test_the_shared_search_takes_awkward_data(fault):
    X, weights = clusters(n=30, D=2), 1 + np.arange(90) % 3 if fault == "weights" else None
    X = {
        "one column": X[:, :1],
        "constant": np.column_stack([X, np.ones(90)]),
        "copies": np.vstack([X, np.full((20, 2), 50.0)]),
        "float32": X.astype(np.float32),
    }.get(fault, X)
    grid = {"n_components": range(1, 6), "covariance_type": "all"}
    result = fastem.select(GaussianMixture(random_state=0), X, sample_weight=weights, **grid)
    assert result.best_params_["n_components"] == 3 + (fault == "copies")
    result.estimators_[45].partial_fit(X)  # its statistics are those of its own form


@pytest.mark.parametrize("form", ["EEI", "VVE", "VEV", "EVV"])
def test_standard_errors_of_one_component_are_those_of_the_plain_form(form):
    X = clusters(K=1, n=200)
    own, plain = (
        GaussianMixture(covariance_type=name).fit(X).standard_errors(X).covariances_
        for name in (form, "diag" if form == "EEI" else "full")
    )
    assert_allclose(own, plain, rtol=1e-3)


def test_what_has_no_such_form_says_so():
    with pytest.raises(ValueError, match="no conjugate posterior"):
        fastem.BayesianGaussianMixture(2, covariance_type="VEV").fit(clusters())
    with pytest.raises(ValueError, match=r"use fastem\.select"):
        GaussianMixture(2, covariance_type="all").fit(clusters())


# Noise.


def polluted():
    junk = np.random.default_rng(3).uniform(-20, 40, (60, 3))
    return np.vstack([clusters(), junk])


def joint_densities(model, X):
    """p(row, class) over the observed columns, with the noise last."""
    joint = np.empty((len(X), model.n_components + 1))
    for i, (x, seen) in enumerate(zip(X, ~np.isnan(X), strict=True)):
        for k, (mean, matrix) in enumerate(zip(model.means_, model.covariances_, strict=True)):
            normal = scipy.stats.multivariate_normal(mean[seen], matrix[seen][:, seen])
            joint[i, k] = (1 - model.noise_weight_) * model.weights_[k] * normal.pdf(x[seen])
        joint[i, -1] = model.noise_weight_ / np.ptp(model.noise_bounds_, axis=0)[seen].prod()
    return joint


@pytest.mark.parametrize(
    ("form", "best", "noise"),
    [("EEE", -256.354043, 0), ("VVI", -304.947737, 0.030083), ("VEV", -186.073283, 0)],
)
def test_noise_on_iris_is_mclusts(form, best, noise):
    model = GaussianMixture(3, covariance_type=form, uniform_noise=True, random_state=0).fit(iris())
    assert model.score(iris()) * 150 == pytest.approx(best, abs=1e-3)
    assert model.noise_weight_ == pytest.approx(noise, abs=1e-3)
    assert model.n_parameters_ == IRIS[form][0] + 1
    assert_never_falls(model.history_)


def test_noise_is_one_more_class(tmp_path):
    X = polluted()
    model = GaussianMixture(3, uniform_noise=True, random_state=0).fit(X)
    assert_array_equal(model.noise_bounds_, [X.min(axis=0), X.max(axis=0)])
    assert model.noise_weight_ == pytest.approx(0.2, abs=0.02)
    assert np.mean(model.predict(X) == np.repeat([0, 1, 2, -1], [80, 80, 80, 60])) > 0.98

    new = np.vstack([X[::10], [[1e6, 0, 0], [np.nan, 9, 9]]])
    joint = joint_densities(model, new)
    model.save(tmp_path / "model.npz")
    model = fastem.load(tmp_path / "model.npz")
    assert_allclose(model.score_samples(new), np.log(joint.sum(axis=1)))
    assert_allclose(model.score_samples(new.astype("f4")), np.log(joint.sum(axis=1)), rtol=1e-3)
    assert_allclose(model.predict_proba(new), joint / joint.sum(axis=1)[:, None], atol=1e-12)
    penalty = model.n_parameters_ * np.log(len(new))
    assert model.icl(new) == pytest.approx(penalty - 2 * np.log(joint.max(axis=1)).sum())

    rows, labels = model.sample(4000, random_state=0)
    assert np.mean(labels == -1) == pytest.approx(model.noise_weight_, abs=0.02)
    assert_allclose(rows[labels == -1].mean(axis=0), model.noise_bounds_.mean(axis=0), atol=2)


def test_much_noise_hides_no_cluster():
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(3, 2, 4)) * rng.uniform(0.2, 1, (3, 1, 1))
    weights, means = rng.dirichlet(np.full(3, 5)), rng.normal(0, 5, (3, 2))
    truth = GaussianMixture.from_parameters(weights, means, roots @ roots.mT)
    X = np.vstack([truth.sample(900, 0)[0], rng.uniform(-40, 40, (450, 2))])
    found = GaussianMixture(3, uniform_noise=True, random_state=0).fit(X).means_
    assert_allclose(found, means[means[:, 0].argsort()], atol=0.4)


def test_noise_is_kept_by_marginals_and_conditionals():
    model = GaussianMixture(3, uniform_noise=True, random_state=0).fit(X := polluted())
    for row in X[[0, -1]]:
        first = model.marginal([0]).score([row[:1]])
        rest = model.condition({0: row[0]})
        assert first + rest.score([row[1:]]) == pytest.approx(model.score([row]))
        assert_allclose(
            model.impute([[row[0], np.nan, np.nan]])[0, 1:], rest.impute([[np.nan] * 2])[0]
        )


def test_glitches_leave_an_hmm_in_its_state():
    X, rng = clusters(K=2, n=150), np.random.default_rng(0)
    X[::10] = rng.uniform(-30, 30, (30, 3))
    model = fastem.HMM(WithNoise(Gaussian()), 2, random_state=0).fit(X)
    assert np.count_nonzero(np.diff(model.predict(X))) == 1
    assert model.emission_.noise_weights == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("form", ["tied", "EVV"])
def test_a_shared_covariance_cannot_be_frozen_for_only_some_components(form):
    covariances = np.eye(2) if form == "tied" else [np.eye(2)] * 2
    parameters = [0.5, 0.5], [[0, 0], [7, 7]], covariances, form
    with pytest.raises(ValueError, match="share their covariance"):
        fastem.GaussianMixture.from_parameters(*parameters, frozen={"covariances": [0]})
    for frozen in {"covariances": [0, 1]}, {"components": [0]}:
        fastem.GaussianMixture.from_parameters(*parameters, frozen=frozen)


def with_flat_cluster(seed, case):
    """Return clusters of which the first lies on a line or a plane, and a start for their means."""
    X = clusters(seed, n=30)
    if case == "oblique":
        X[:30] = X[:30, :1] * [1, -2, 0.7] - 20
    else:
        X[:30, case:] = -20
    return X, X.reshape(3, 30, 3).mean(axis=1)


@pytest.mark.filterwarnings("ignore:.*collapsed")
@pytest.mark.parametrize("case", [1, 2, "oblique"])
@pytest.mark.parametrize("form", [name for name in NEW if name[2] != "I"])
def test_the_objective_does_not_fall_when_a_component_is_flat(form, case):
    for seed in range(3):
        X, means = with_flat_cluster(seed, case)
        model = GaussianMixture(
            3, covariance_type=form, means_init=means, accelerate=False, tol=0, max_iter=25
        )
        for fitted in *fastem.fit_many(model, [X, X]), model.fit(X):
            assert np.diff(fitted.history_).min() > -1e-3
            np.linalg.cholesky(fitted.covariances_)
            assert fitted.collapsed_ or form not in ("VVE", "EVV")


def test_an_update_on_the_floor_does_not_keep_covariances_that_lack_the_form():
    X, means = with_flat_cluster(0, 2)
    own = np.array([np.cov(part.T, bias=True) + 1e-9 * np.eye(3) for part in np.split(X, 3)])
    start = Gaussian("VVE", means=means, covariances=own)
    updated = start.update(start.accumulate(X, np.eye(3).repeat(30, axis=0)))
    assert_has_form(updated.covariances, "VVE")
