"""Ordinary jobs on which a default could go wrong without a sign."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import fastem
from fastem import GaussianHMM, GaussianMixture, select
from fastem.emissions import Autoregressive, Bernoulli, LinearGaussian

R = np.random.default_rng
TRUTH = np.repeat([0, 1, 2], 200)
X = R(0).normal(size=(600, 2)) + 5 * TRUTH[:, None]
GAPPY = np.where(R(1).random(X.shape) < 0.2, np.nan, X)

quiet = pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")


@quiet
@pytest.mark.parametrize("seed", range(10))
def test_collapse_is_noticed_among_missing_values(seed):
    model = GaussianMixture(3, random_state=seed).fit(R(seed).permutation(GAPPY)[:30])
    assert model.collapsed_ == (np.linalg.eigvalsh(model.covariances_).min() < 1e-6)


@quiet
@pytest.mark.parametrize("seed", range(5))
def test_small_batches_with_gaps_find_the_clusters(seed):
    model = GaussianMixture(3, random_state=seed)
    for batch in np.array_split(R(seed).permutation(GAPPY), 20):
        model.partial_fit(batch)
    assert model.score(GAPPY) > GaussianMixture(3, random_state=0).fit(GAPPY).score(GAPPY) - 0.05


@pytest.mark.parametrize("form", ["full", "diag", "tied"])
@pytest.mark.parametrize("seed", range(5))
def test_an_irrelevant_flag_does_not_take_over(form, seed):
    rows = np.column_stack([X, R(1).integers(2, size=len(X))])
    labels = GaussianMixture(3, covariance_type=form, random_state=seed).fit_predict(rows)
    assert adjusted_rand_score(TRUTH, labels) > 0.98


def test_select_finds_clusters_that_are_constant_in_a_flag():
    rows = np.column_stack([X, TRUTH > 0])
    choice = select(GaussianMixture(random_state=0), rows, n_components=[1, 2, 3, 4])
    assert adjusted_rand_score(TRUTH, choice.best_estimator_.predict(rows)) > 0.98


@pytest.mark.parametrize("scale", [1e-2, 1, 100])
def test_the_choice_of_an_order_ignores_units(scale):
    series = scale * R(0).normal(size=300)
    choice = select(fastem.HMM(Autoregressive(), 1), series, order=[1, 2, 4, 8])
    assert choice.best_params_ == {"order": 1}
    alone = fastem.HMM(Autoregressive(1), 1).fit(series)
    assert choice.best_estimator_.score(series) == pytest.approx(alone.score(series))


def test_held_out_scores_survive_a_value_that_occurs_once():
    symbols = np.repeat([0, 1, 0, 1], 200)
    symbols[5] = 2
    flags = np.column_stack([symbols % 2, symbols % 2, symbols == 2])
    for model, data in ((fastem.CategoricalHMM(), symbols), (fastem.Mixture(Bernoulli()), flags)):
        model.random_state = 0
        choice = select(model, data, n_components=[1, 2], criterion="heldout")
        assert choice.best_params_ == {"n_components": 2}


def test_select_with_weights_that_sum_to_one_or_count_bins():
    model = GaussianMixture(random_state=0)
    shares = np.full(len(X), 1 / len(X))
    assert (
        select(model, X, sample_weight=shares, n_components=[2, 3, 6]).best_params_["n_components"]
        == 3
    )
    counts, edges = np.histogram(R(0).normal(np.repeat([0, 5], 35_000)), 12)
    for model.random_state in range(5):
        choice = select(
            model, edges[1:, None], sample_weight=counts, n_components=[1, 2], criterion="heldout"
        )
        assert choice.best_params_ == {"n_components": 2}


@pytest.mark.parametrize("durations", [(60, 15, 15), (200, 10, 10), (10, 10, 200), (3e5, 1e4, 1e4)])
def test_left_to_right_states_of_unequal_length(durations):
    levels = np.repeat([0, 6, 12], np.array(durations, int))
    sequences = [R(i).normal(levels)[:, None] for i in range(20 if len(levels) < 1000 else 1)]
    model = GaussianHMM(3, topology="left-to-right", random_state=0).fit(sequences)
    assert_allclose(model.means_.ravel(), [0, 6, 12], atol=0.3)


def test_partial_fit_builds_on_parameters_that_were_not_fitted():
    fitted = GaussianMixture(3, random_state=0).fit(X)
    for step in (None, 0.01):
        nudged = fitted.adapt(X).partial_fit(X[[0, 300, 500]], step=step)
        assert nudged.score(X) == pytest.approx(fitted.score(X), abs=0.02)
    expected = fitted.means_ + 100
    fitted.means_ += 100
    assert_allclose(fitted.partial_fit(X[::10] + 100).means_, expected, atol=0.2)


def test_a_large_batch_like_a_small_fit_is_no_news(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(0, 3, (5, 10))[rng.integers(5, size=30_000)] + rng.normal(size=(30_000, 10))
    model, searches = fastem.GaussianMixture(5, random_state=0).fit(X[:1000]), []
    monkeypatch.setattr(fastem.estimator.online, "rearranged", lambda *_: searches.append(1))
    model.partial_fit(X[1000:])
    assert not searches
    model.partial_fit(X[:1000] + 20)
    assert searches


def test_partial_fit_learns_of_another_first_state():
    series = np.tile(np.repeat([0.0, 8], 50), 10) + R(0).normal(size=1000)
    model = GaussianHMM(2, random_state=0).fit(series)
    for _ in range(20):
        model.partial_fit(series[50:150])
    assert model.startprob_[1] > 0.8


def test_frozen_parameters_that_were_set_by_hand_stay():
    mixture = GaussianMixture(2, covariance_type="spherical", frozen="means")
    mixture.weights_, mixture.means_, mixture.covariances_ = [0.5, 0.5], [[9, 9], [1, 1]], [1, 1]
    assert_array_equal(mixture.fit(X).fit(X).means_, [[9, 9], [1, 1]])
    assert_array_equal(mixture.adapt(X + 1).means_, [[9, 9], [1, 1]])
    assert mixture.n_parameters_ == 3  # a weight and two variances
    hmm = GaussianHMM(2, frozen="transmat", random_state=0)
    hmm.transmat_ = [[0.9, 0.1], [0.2, 0.8]]
    assert_array_equal(hmm.fit(X).transmat_, [[0.9, 0.1], [0.2, 0.8]])
    assert hmm.n_parameters_ == 9


def test_given_weights_go_to_clusters_of_their_size():
    rows = X[np.r_[:20, 200:260, 400:520]]
    model = GaussianMixture(3, weights_init=[0.6, 0.1, 0.3], frozen="weights", random_state=0)
    assert_allclose(model.fit(rows).means_[:, 0], [10, 0, 5], atol=0.6)


def test_a_far_regressor_of_no_weight_changes_nothing():
    x = R(0).uniform(0, 10, 600)
    rows = np.column_stack([x, x * np.tile([2, -1], 300) + R(1).normal(size=600)])
    model = fastem.Mixture(LinearGaussian(1), 2, random_state=0)
    model.fit(np.vstack([rows, [1e9, 0]]), sample_weight=np.append(np.ones(600), 0))
    assert_allclose(model.emission_.coefficients.ravel(), [-1, 2], atol=0.1)


@pytest.mark.parametrize("offset", [1.7e9, 1.7e12])
def test_timestamps_converge_quietly(offset):
    near, far = (GaussianMixture(3, random_state=0).fit(rows) for rows in (X, X + offset))
    assert_allclose(far.means_ - offset, near.means_, atol=2e-3)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (fastem.HMM(Autoregressive(1)), np.tile([1.0, np.nan, 2, np.nan], 20), "nothing can be"),
        (GaussianHMM(2, topology="left-to-right", stationary=True), X, "Use stationary=False"),
        (fastem.MultinomialHMM(2), TRUTH, "use CategoricalHMM"),
        (GaussianMixture(3), X * 1e-150, "Multiply it by a large constant"),
    ],
)
def test_meaningless_fits_are_refused(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(data)


def test_a_list_of_rows_is_not_misread_in_silence():
    with pytest.warns(UserWarning, match="600 sequences of 2 scalars"):
        GaussianHMM(1).fit(list(X))


def test_a_leap_to_a_singular_covariance_is_only_rejected():
    X = np.random.default_rng(80).normal(size=(200, 6)) ** 3 * [1, 1, 1, 1, 1e-3, 30]
    X[:, 0] = np.round(X[:, 0])
    labels = np.where(np.arange(200) < 20, np.arange(200) % 2, -1)
    settings = {"covariance_type": "tied", "reg_covar": 0.01, "random_state": 0}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fast, plain = (
            fastem.GaussianMixture(2, accelerate=on, **settings).fit(X, labels=labels)
            for on in (True, False)
        )
    assert fast.score(X) == pytest.approx(plain.score(X), abs=0.01)
