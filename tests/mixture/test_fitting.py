"""Starts, weights, labels, frozen parameters and top-N selection."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from synthetic import blobs, gaussian_mixture, random_problem, state

import fastem
from fastem import GaussianMixture
from fastem.start.mixture import INIT_METHODS

every_form = pytest.mark.parametrize("form", reference.COVARIANCE_TYPES)
CENTRES = np.array([[-9.0, 2], [0, -7], [3, 9], [12, 0]])
X, TRUTH = blobs(CENTRES)
MEANS = X.reshape(4, -1, 2).mean(axis=1)


@every_form
def test_components_come_out_in_one_order(form):
    for seed in range(4):
        shuffled = np.random.default_rng(seed).permutation(X)
        model = GaussianMixture(4, covariance_type=form, random_state=seed).fit(shuffled)
        assert_allclose(model.means_, MEANS, atol=1e-4)


def test_a_given_start_keeps_its_order():
    order = [2, 0, 3, 1]
    model = GaussianMixture(4, means_init=CENTRES[order]).fit(X)
    assert_allclose(model.means_, MEANS[order], atol=1e-4)


@pytest.mark.parametrize("method", INIT_METHODS)
def test_every_start_ignores_units(method):
    scale = np.array([1e-6, 1e5])
    model = GaussianMixture(4, init_params=method, max_iter=0, random_state=0)
    assert_allclose(model.fit(X * scale + 1).means_, model.fit(X).means_ * scale + 1, rtol=1e-9)


@every_form
def test_growing_by_splitting(form):
    small = GaussianMixture(2, covariance_type=form, random_state=0).fit(X)
    before = state(small)
    assert_allclose(small.grow(X, 4).means_, MEANS, atol=1e-4)
    assert state(small) == before
    split = GaussianMixture(4, covariance_type=form, init_params="split", random_state=0).fit(X)
    assert_allclose(split.means_, MEANS, atol=1e-4)
    with pytest.raises(ValueError, match="at least 2"):
        small.grow(X, 1)


@every_form
def test_weights_are_repetitions_from_the_default_start(form):
    rows = random_problem(form, 400, 3, 2, spread=6)[2]
    weights = np.random.default_rng(0).integers(0, 4, len(rows))
    repeated = rows.repeat(weights, axis=0)
    rows[weights == 0] = 1e6
    ours = GaussianMixture(3, covariance_type=form, random_state=0).fit(rows, sample_weight=weights)
    theirs = GaussianMixture(3, covariance_type=form, random_state=0).fit(repeated)
    assert_allclose(ours.means_, theirs.means_, atol=1e-3)
    assert ours.bic(rows, weights) == pytest.approx(theirs.bic(repeated), abs=1e-4)
    assert ours.score(rows, sample_weight=weights) == pytest.approx(theirs.score(repeated))


@pytest.mark.parametrize("scale", [1e-60, 1e-3, 1e60])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_scale_of_the_weights_does_not_matter(scale, dtype):
    rows = blobs([0, 3, 9, 14], [600, 200, 30, 30])[0].astype(dtype)
    plain = GaussianMixture(4, random_state=0).fit(rows)
    scaled = GaussianMixture(4, random_state=0).fit(rows, sample_weight=np.full(860, scale))
    assert_allclose(scaled.means_, plain.means_, atol=1e-3)


@every_form
def test_fully_labelled_rows_give_each_classs_moments(form):
    _, _, rows, labels = random_problem(form, 300, 3, 2)
    model = GaussianMixture(3, covariance_type=form, random_state=0).fit(rows, labels=labels)
    classes, counts = [rows[labels == k] for k in range(3)], np.bincount(labels)
    scatter = np.array([len(c) * np.cov(c.T, bias=True) for c in classes])
    assert_allclose(model.weights_, counts / 300)
    assert_allclose(model.means_, [c.mean(axis=0) for c in classes])
    assert_allclose(model.covariances_, reference.constrained(scatter, counts, form))


@pytest.mark.parametrize("n_known", [4, 3])
def test_a_few_labels_name_the_components(n_known):
    names = np.array([2, 0, 3, 1])[TRUTH]
    labels = np.full(len(X), -1)
    labels[: 200 * n_known : 200] = names[: 200 * n_known : 200]
    assert_array_equal(GaussianMixture(4, random_state=0).fit_predict(X, labels=labels), names)


def test_a_label_may_cover_a_group_of_components():
    groups, classes = np.array([5, 5, 1, 1]), np.array([5, 1, 1, 5])[TRUTH]
    labels = np.where(np.arange(len(X)) % 50 == 0, classes, -1)
    model = GaussianMixture(4, label_groups=groups, random_state=0).fit(X, labels=labels)
    assert_array_equal(groups[model.predict(X)], classes)
    assert_allclose(np.sort(model.means_[:, 0]), MEANS[:, 0], atol=1e-4)


@every_form
@pytest.mark.parametrize("name", ["weights", "means", "covariances"])
def test_a_frozen_parameter_stays_and_the_others_move(form, name):
    weights, emission, rows, _ = random_problem(form, 500, 3, 2, spread=3)
    start = gaussian_mixture(weights, emission)
    model = gaussian_mixture(weights, emission, frozen=name).fit(rows)
    for other in ("weights", "means", "covariances"):
        is_same = np.array_equal(getattr(model, f"{other}_"), getattr(start, f"{other}_"))
        assert is_same == (other == name)


def test_variances_are_taken_about_frozen_means():
    model = GaussianMixture(covariance_type="diag", means_init=[[1, 2]], frozen="means").fit(X)
    assert_allclose(model.covariances_[0], ((X - [1, 2]) ** 2).mean(axis=0))


@pytest.mark.parametrize("form", ["full", "diag", "spherical"])
def test_a_frozen_component_stays_and_the_others_reach_their_optimum(form):
    weights, emission, rows, _ = random_problem(form, 500, 3, 2, spread=3)
    model = gaussian_mixture(weights, emission, frozen={"components": [1], "weights": 1}).fit(rows)
    assert model.weights_[1] == weights[1]
    assert_array_equal(model.means_[1], emission.means[1])
    assert_array_equal(model.covariances_[1], emission.covariances[1])
    shares = model.predict_proba(rows)[:, ::2]
    assert_allclose(model.means_[::2], shares.T @ rows / shares.sum(axis=0)[:, None], atol=1e-4)
    assert_allclose(model.weights_[::2], (1 - weights[1]) * shares.sum(0) / shares.sum(), atol=1e-4)


def test_a_fit_with_top_n_is_close_to_the_exact_one():
    weights, emission, rows, _ = random_problem("diag", 3000, 12, 6, spread=8)
    exact = gaussian_mixture(weights, emission).fit(rows)
    assert_allclose(
        gaussian_mixture(weights, emission, top_n=4).fit(rows).means_, exact.means_, atol=0.01
    )
    everything = gaussian_mixture(weights, emission, top_n=99).fit(rows)
    assert_allclose(everything.means_, exact.means_, atol=1e-4)


def test_top_one_is_hard_assignment():
    rows = blobs([0, 2])[0]
    model = GaussianMixture(2, top_n=1, frozen="weights", weights_init=[0.5, 0.5], random_state=0)
    labels = model.fit_predict(rows)
    assert_allclose(model.means_[:, 0], stats.binned_statistic(labels, rows[:, 0], bins=2)[0])


@pytest.mark.parametrize(
    "setting",
    [
        {"n_components": 0},
        {"n_components": 2.0},
        {"covariance_type": "round"},
        {"tol": -1},
        {"reg_covar": -1},
        {"max_iter": -1},
        {"n_init": 0},
        {"init_params": "best"},
        {"weights_init": [0.5]},
        {"means_init": [[0, 0, 0]]},
        {"precisions_init": [[[1, 2], [2, 1]]]},
        {"frozen": "rates"},
        {"frozen": {"means": [1]}},
        {"label_groups": [0, 1]},
        {"top_n": 0},
        {"random_state": "seed"},
        {"n_threads": 0},
        {"n_threads": "all"},
        {"n_threads": 2**40},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        GaussianMixture(**setting).fit(X)


@pytest.mark.parametrize("make", [fastem.Mixture, fastem.HMM])
@pytest.mark.parametrize("family", ["Categorical", "Bernoulli", "Poisson"])
def test_a_value_too_rare_for_the_sample_is_not_impossible(make, family):
    rows = np.zeros((400_000, 2))
    rows[:, 0] = np.random.default_rng(0).integers(2, size=len(rows))
    rows[123_456, 1] = 1
    model = make(getattr(fastem.emissions, family)(), 1, random_state=0).fit(rows)
    assert model.emission_.expected_values()[0, -1] == pytest.approx(1 / len(rows))


def test_an_empty_start_is_called_empty():
    with pytest.raises(ValueError, match="means_init is empty"):
        GaussianMixture(2, means_init=[]).fit(np.eye(3))


def test_each_of_many_columns_has_the_floor_that_it_would_have_alone():
    X = np.random.default_rng(0).normal(size=(2000, 70)) * np.arange(1, 71)
    X[:, 40], X[:, 69] = X[:, 40].round(-1), X[:, 69].round()

    def floor(columns):
        model = GaussianMixture(2, covariance_type="diag", init_params="random", max_iter=0)
        return model.fit(X[:, columns]).variance_floor_

    assert_allclose(floor(slice(None)), [floor([j])[0] for j in range(70)])
    assert_allclose(floor([40, 69]), [25, 0.25])
