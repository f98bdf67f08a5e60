"""Using a mixture: parameters by hand, marginals, conditionals, imputing, sampling, criteria."""

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from synthetic import gaussian_mixture, random_problem

from fastem import GaussianMixture, Mixture, emissions
from fastem.exceptions import ImpossibleDataError


@pytest.fixture(params=reference.COVARIANCE_TYPES)
def problem(request):
    weights, emission, X, _ = random_problem(request.param, 60, 3, 4, spread=2)
    return gaussian_mixture(weights, emission), weights, emission, X


def hidden(X, columns):
    return np.where(np.isin(range(X.shape[1]), columns), np.nan, X)


@pytest.mark.parametrize("through", ["covariances_", "precisions_", "precisions_cholesky_"])
def test_parameters_set_by_hand(problem, through):
    source, weights, emission, X = problem
    model = GaussianMixture(3, covariance_type=emission.covariance_type)
    model.weights_, model.means_ = weights.tolist(), emission.means.tolist()
    setattr(model, through, getattr(source, through).tolist())
    assert_allclose(model.score_samples(X), reference.e_step(weights, emission, X)[0])


def test_parameters_edited_in_place(problem):
    model, weights, emission, X = problem
    general = Mixture.from_parameters(weights, emission)
    assert model.score(X) == general.score(X)
    model.means_[1, 2] += 1
    model.covariances_[...] *= 2
    general.emission_.means[1, 2] += 1
    general.emission_.covariances[...] *= 2
    edited = emission.replace(means=model.means_, covariances=2 * emission.covariances)
    expected = reference.e_step(weights, edited, X)[0]
    assert_allclose(model.score_samples(X), expected)
    assert_allclose(general.score_samples(X), expected)
    model.weights_[0] += 0.5
    with pytest.raises(ValueError, match=r"weights_ sums to 1\.5"):
        model.score(X)


@pytest.mark.parametrize(("old", "new"), [("full", "tied"), ("diag", "spherical")])
def test_covariances_of_another_type_are_refused(old, new):
    weights, emission, X, _ = random_problem(old, 5, 3, 2)
    with pytest.raises(ValueError, match="covariances_ must have shape"):
        gaussian_mixture(weights, emission).set_params(covariance_type=new).score(X)


def test_the_given_arrays_are_copied(problem):
    model, _, emission, X = problem
    score = model.score(X)
    emission.means += 1
    assert model.score(X) == score


def test_marginal(problem):
    model, weights, emission, X = problem
    expected = reference.e_step(weights, emission, hidden(X, [0, 2]))[0]
    assert_allclose(model.marginal([-1, 1]).score_samples(X[:, [3, 1]]), expected)


def test_the_conditional_is_the_joint_over_the_marginal(problem):
    model, weights, emission, X = problem
    X[:, [0, 2]] = 0.3, -1
    joint, marginal = (reference.e_step(weights, emission, Z)[0] for Z in (X, hidden(X, [1, 3])))
    assert_allclose(model.condition({2: -1, 0: 0.3}).score_samples(X[:, [1, 3]]), joint - marginal)


def test_columns_by_name():
    frame = pd.DataFrame(random_problem("full", 99, 1, 3)[2], columns=["a", "b", "c"])
    model = GaussianMixture().fit(frame)
    assert list(model.marginal(["c", "a"]).feature_names_in_) == ["c", "a"]
    line = stats.linregress(frame.a, frame.c)
    conditional = model.condition({"a": 2}).marginal("c")
    assert conditional.means_[0, 0] == pytest.approx(line.intercept + 2 * line.slope)
    for columns, message in (["d"], "no column 'd'"), ([3], "below 3"), (["a", 0], "twice"):
        with pytest.raises(ValueError, match=message):
            model.marginal(columns)


@pytest.mark.parametrize("family", [*reference.COVARIANCE_TYPES, "t-full"])
def test_impute_gives_the_conditional_mean(family):
    weights, emission, X, _ = random_problem(family, 80, 3, 4, spread=2, gaps=0.5)
    shares, expected = reference.e_step(weights, emission, X)[1], np.zeros(X.shape)
    for seen, rows in reference.patterns(X):
        for k, gaussian in enumerate(reference.gaussians(emission)):
            filled = reference.conditional(X[rows], seen, *gaussian)[0]
            expected[rows] += shares[rows, k, None] * filled
    imputed = Mixture.from_parameters(weights, emission).impute(X)
    assert_allclose(imputed, expected)
    assert_array_equal(imputed[~np.isnan(X)], X[~np.isnan(X)])


def test_samples_have_the_right_distribution(problem):
    model, weights, emission, _ = problem
    X, components = model.sample(6000, random_state=0)
    assert stats.chisquare(np.bincount(components), 6000 * weights).pvalue > 1e-3
    for k, (mean, covariance) in enumerate(reference.gaussians(emission)):
        white = np.linalg.solve(np.linalg.cholesky(covariance), (X[components == k] - mean).T)
        assert stats.kstest(white.ravel(), stats.norm.cdf).pvalue > 1e-3
        assert_allclose(np.cov(white), np.eye(4), atol=0.12)
    assert_array_equal(model.sample(6000, random_state=0)[0], X)


def test_decompose(problem):
    model, weights, emission, X = problem
    log_densities, posteriors = reference.e_step(weights, emission, X)
    assert model.decompose(X, posteriors) == pytest.approx((log_densities.sum(), 0), abs=1e-9)
    for q in (np.random.default_rng(0).dirichlet([1, 1, 1], 60), np.eye(3)[np.arange(60) % 3]):
        kl = special.rel_entr(q, posteriors).sum()
        assert model.decompose(X, q) == pytest.approx((log_densities.sum() - kl, kl))


def test_criteria(problem):
    model, weights, emission, X = problem
    size = 2 + 12 + {"full": 30, "tied": 10, "diag": 12, "spherical": 3}[emission.covariance_type]
    log_densities, posteriors = reference.e_step(weights, emission, X)
    bic = size * np.log(60) - 2 * log_densities.sum()
    assert model.aic(X) == pytest.approx(2 * size - 2 * log_densities.sum())
    assert model.bic(X) == pytest.approx(bic)
    assert model.icl(X) == pytest.approx(bic - 2 * np.log(posteriors.max(axis=1)).sum())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("distance", [1e3, 1e7, 1e30])
def test_rows_far_from_every_component(problem, distance, dtype):
    model, weights, emission, X = problem
    X = (distance * X).astype(dtype)
    assert_allclose(model.score_samples(X), reference.e_step(weights, emission, X)[0], rtol=1e-5)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-6)


def test_a_row_that_no_component_can_produce():
    model = Mixture.from_parameters([0.5, 0.5], emissions.Poisson(rates=[[0.0, 1], [0, 2]]))
    X = [[0, 3], [1, 3]]
    assert_array_equal(np.isfinite(model.score_samples(X)), [True, False])
    assert model.score(X) == -np.inf
    for method in (model.predict, model.predict_proba, model.accumulate, model.fit):
        with pytest.raises(ImpossibleDataError, match="row 1"):
            method(X)
    assert np.isfinite(model.accumulate(X, sample_weight=[1, 0]).log_likelihood)


def test_impute_names_an_impossible_row_by_its_place_among_all():
    model = Mixture.from_parameters([1], emissions.Poisson(rates=[[0, 2]]))
    with pytest.raises(ImpossibleDataError, match="row 3"):
        model.impute([[0, 1], [0, np.nan], [0, 1], [1, np.nan]])


def test_a_derived_mixture_drops_the_start_but_keeps_the_restarts():
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = GaussianMixture(1, n_init=2, means_init=[[0, 0]], random_state=0, tol=0.1).fit(X)
    for derived in model.grow(X, 2), model.marginal([0]):
        assert (derived.n_init, derived.means_init) == (2, None)
