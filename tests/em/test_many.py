import copy
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn.mixture
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal

import fastem
from fastem.emissions import Poisson, StudentT
from fastem.exceptions import DegenerateFitWarning


def groups(n_sets, D=1, K=2, gap=5.0, seed=0):
    """Data sets that differ in size, origin and units."""
    rng, sets = default_rng(seed), []
    for _ in range(n_sets):
        n = rng.integers(40, 100) * K * D
        X = rng.normal(size=(n, D)) + gap * rng.integers(K, size=(n, 1))
        sets.append((X + rng.normal(0, 100, D)) * 10 ** rng.uniform(-6, 6))
    return sets


def counts(n_sets):
    rng = default_rng(0)
    return [rng.poisson(np.repeat([2, 12, 2], 30 + i))[:, None] for i in range(n_sets)]


@pytest.mark.parametrize(
    "estimator, sets",
    [
        (fastem.GaussianHMM(2, random_state=0), groups(3)),
        (fastem.BayesianGaussianMixture(n_components=2, random_state=0), groups(3)),
        (fastem.Mixture(StudentT(), 2, random_state=0), groups(3)),
        (fastem.Mixture(Poisson(), 2, random_state=0), counts(3)),
        (fastem.FactorAnalysis(1), groups(3, D=4)),
    ],
)
def test_every_kind_of_estimator_gets_the_result_of_its_fit(estimator, sets):
    for X, fitted in zip(sets, fastem.fit_many(estimator, iter(sets)), strict=True):
        assert type(fitted) is type(estimator)
        assert_allclose(fitted.score(X), copy.deepcopy(estimator).fit(X).score(X), rtol=1e-6)
    assert not hasattr(estimator, "history_")


def test_other_arguments_have_an_entry_for_each_data_set():
    sets, estimator = counts(2), fastem.PoissonHMM(2, random_state=0)
    lengths = [[40, 50], None]
    fits = fastem.fit_many(estimator, sets, lengths=lengths, sample_weight=None)
    for X, own, fitted in zip(sets, lengths, fits, strict=True):
        assert_array_equal(fitted.transmat_, estimator.fit(X, own).transmat_)
    with pytest.raises(ValueError, match="lengths must have an entry for each of the 2 data sets"):
        fastem.fit_many(estimator, sets, lengths=[[90]])


def test_the_copies_share_nothing_that_can_be_edited():
    estimator = fastem.GaussianMixture(2, weights_init=[0.5, 0.5])
    first, second = fastem.fit_many(estimator, groups(2))
    first.weights_init[0] = 0
    assert second.weights_init == estimator.weights_init == [0.5, 0.5]


def test_errors_and_warnings_name_the_data_set():
    sets, estimator = groups(4, D=2), fastem.GaussianMixture(2, random_state=0)
    with pytest.raises(ValueError, match=r"In datasets\[2\]: 2 components need"):
        fastem.fit_many(estimator, [*sets[:2], sets[2][:1]])
    with pytest.raises(ValueError, match=r"In datasets\[1\]: .*infinity"):
        fastem.fit_many(estimator, [sets[0], sets[1] * np.inf])
    sets[3][:, 1] = 7
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fastem.fit_many(estimator, sets)
    assert [
        str(own.message) for own in caught if issubclass(own.category, DegenerateFitWarning)
    ] == ["In datasets[3]: The data are constant in column 1."]


@pytest.mark.parametrize("wrong", [{"a": [1.0]}, pd.DataFrame({"a": [1.0]}), "rows.npy", 3])
def test_what_is_no_list_of_data_sets_is_refused(wrong):
    with pytest.raises(ValueError, match="datasets must be a list"):
        fastem.fit_many(fastem.GaussianMixture(), wrong)


def test_what_is_no_estimator_is_refused_and_no_data_give_no_fits():
    with pytest.raises(ValueError, match="estimator must be one of fastem's"):
        fastem.fit_many(fastem.GaussianMixture, [])
    assert fastem.fit_many(fastem.GaussianMixture(), []) == []


# Small Gaussian mixtures run as one stack.

FORMS = ["full", "tied", "diag", "spherical"]


def assert_same_fit(ours, theirs, rtol):
    deviations = np.sqrt(theirs.variance_floor_ * 1e6)
    assert_allclose(ours.means_ / deviations, theirs.means_ / deviations, atol=1e3 * rtol)
    for name in "weights_", "variance_floor_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=rtol)
    scale = abs(theirs.covariances_).max()
    assert_allclose(ours.covariances_, theirs.covariances_, atol=rtol * scale)
    assert (ours.converged_, ours.collapsed_) == (theirs.converged_, theirs.collapsed_)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("D, K, gap", [(1, 2, 3.0), (2, 3, 4.0), (9, 2, 2.0)])
def test_a_stack_gives_each_data_set_the_result_of_its_own_fit(form, D, K, gap):
    sets = groups(5, D, K, gap)
    sets[1] = np.round(sets[1] / sets[1].std(axis=0) * 8)  # which has a floor of another kind
    sets[2] = sets[2].astype(np.float32)
    estimator = fastem.GaussianMixture(K, covariance_type=form, random_state=0)
    for X, fitted in zip(sets, fastem.fit_many(estimator, sets), strict=True):
        assert_same_fit(fitted, estimator.fit(X), 1e-3)
        assert_allclose(fitted.history_[-1], estimator.history_[-1], rtol=0, atol=1e-5)
        assert (np.diff(fitted.history_) > -1e-9).all()
        assert fitted.n_starts_ == estimator.n_starts_


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("max_iter", [1, 5, 100])
def test_a_stack_takes_the_steps_of_scikit_learn(form, max_iter):
    sets = [(X - X.mean(axis=0)) / X.std(axis=0) for X in groups(3, D=2, gap=1.0)]
    precisions = {"full": [np.eye(2)] * 2, "tied": np.eye(2), "diag": np.ones((2, 2))}
    settings = {
        "covariance_type": form,
        "means_init": [[-1, 0], [1, 1]],
        "weights_init": [0.3, 0.7],
        "precisions_init": precisions.get(form, np.ones(2)),
        "max_iter": max_iter,
        "reg_covar": 1e-3,
        "tol": 0,
    }
    fits = fastem.fit_many(fastem.GaussianMixture(2, accelerate=False, **settings), sets)
    for X, ours in zip(sets, fits, strict=True):
        theirs = sklearn.mixture.GaussianMixture(2, **settings).fit(X)
        assert ours.n_iter_ == max_iter
        for name in "weights_", "means_", "covariances_", "lower_bound_":
            assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8)


def test_a_result_does_not_depend_on_the_other_data_sets():
    sets = groups(140, gap=2.0) + groups(3, D=3)  # more than one stack holds, and two widths
    estimator = fastem.GaussianMixture(2, random_state=0)
    fits = fastem.fit_many(estimator, sets)
    for index in 0, 77, 139, 141:
        assert_same_fit(fastem.fit_many(estimator, [sets[index]])[0], fits[index], 1e-6)


def test_bootstrap_weights_from_a_fitted_start_are_repetitions():
    (X,) = groups(1, D=2)
    weights = default_rng(0).multinomial(len(X), np.full(len(X), 1 / len(X)), size=4)
    start = fastem.GaussianMixture(2, warm_start=True, random_state=0).fit(X)
    fits = fastem.fit_many(start, [X] * 4, sample_weight=weights)
    for counts, fitted in zip(weights, fits, strict=True):
        repeated = copy.deepcopy(start).fit(X.repeat(counts, axis=0))
        assert_allclose(fitted.history_[-1], repeated.history_[-1], rtol=0, atol=1e-6)
        assert_allclose(fitted.statistics_.counts, repeated.statistics_.counts, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")
def test_awkward_data_sets_do_not_disturb_the_others():
    plain, outlier, gaps, heap = groups(4, D=2)
    outlier[0], gaps[::7, 0], heap[::3] = 1e100, np.nan, heap[0]
    sets = [outlier, plain, gaps, heap, plain[:5], plain * 1e-100, np.ones((50, 2))]
    estimator = fastem.GaussianMixture(2, n_init=2, random_state=0)
    for X, fitted in zip(sets, fastem.fit_many(estimator, sets), strict=True):
        assert_allclose(fitted.score(X), estimator.fit(X).score(X), rtol=1e-6)
        assert fitted.collapsed_ == estimator.collapsed_


def test_results_of_a_stack_are_saved_and_go_on_learning(tmp_path):
    sets = [pd.DataFrame(X, columns=["a", "b"]) for X in groups(2, D=2)]
    estimator = fastem.GaussianMixture(2, covariance_type="tied", random_state=0)
    fastem.fit_many(estimator, sets)[1].save(tmp_path / "model")
    loaded = fastem.load(tmp_path / "model").partial_fit(sets[1][:20])
    assert list(loaded.feature_names_in_) == ["a", "b"]
    assert_same_fit(loaded, estimator.fit(sets[1]).partial_fit(sets[1][:20]), 1e-3)


def test_covariates_reach_the_weights_of_a_family_that_could_be_stacked():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(200, 1))
    X = rng.normal(4 * (rng.logistic(Z) > 0))
    model = fastem.Mixture(fastem.emissions.Gaussian(), 2, weight_covariates=[0], random_state=0)
    for fitted in fastem.fit_many(model, [X, X], covariates=[Z, Z]):
        assert fitted.history_[-1] == pytest.approx(model.fit(X, covariates=Z).history_[-1])
