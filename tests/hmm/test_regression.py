"""Regime switching in regressions and autoregressions."""

import numpy as np
import pytest
import reference_hmm as reference
from hmm.builders import (
    COVARIANCE_TYPES,
    draw,
    gaussian_hmm,
    random_chain,
    random_covariances,
    steps,
    sticky,
)
from numpy.testing import assert_allclose
from scipy.special import softmax

import fastem
from fastem.emissions import Autoregressive, LinearGaussian, MixtureOf, Poisson, Product


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def lagged(X, lengths, order):
    """Each frame's predecessors, latest first, with NaN before the start of its sequence."""
    padded = [
        np.vstack([np.full((order, X.shape[1]), np.nan), x]) for x in reference.split(X, lengths)
    ]
    return np.array([x[t : t + order][::-1].ravel() for x in padded for t in range(len(x) - order)])


def regression_scores(emission, x, y):
    parts = zip(emission.means, emission.coefficients, emission.covariances, strict=True)
    scores = [reference.gaussian_scores(y - np.nan_to_num(x) @ B.T, [m], [S]) for m, B, S in parts]
    return np.hstack(scores) * ~np.isnan(x).any(axis=1, keepdims=True)


def least_squares(x, y, weights=None):
    """Intercepts, coefficients and the residuals' covariance, from the complete rows."""
    weights = (1 if weights is None else weights) * ~np.isnan(x).any(axis=1)
    design, roots = np.c_[np.ones(len(x)), np.nan_to_num(x)], np.sqrt(1.0 * weights)[:, None]
    solution = np.linalg.lstsq(roots * design, roots * y)[0]
    residuals = roots * (y - design @ solution)
    return solution[0], solution[1:].T, residuals.T @ residuals / weights.sum()


def assert_fitted(emission, k, means, coefficients, covariance):
    if emission.is_diagonal:
        covariance = np.diag(covariance)
        covariance = covariance.mean() if emission.covariance_type == "spherical" else covariance
    assert_allclose(emission.means[k], means, rtol=1e-7, atol=1e-9)
    assert_allclose(emission.coefficients[k], coefficients, rtol=1e-7, atol=1e-9)
    assert_allclose(emission.covariances[k], covariance, rtol=1e-7, atol=1e-9)


def random_autoregression(rng, endprob=None, **settings):
    emission = Autoregressive(
        2,
        means=rng.normal(size=(3, 2)),
        coefficients=0.3 * rng.normal(size=(3, 2, 4)),
        covariances=random_covariances(rng, "full", (3,), 2),
    )
    return fastem.HMM.from_parameters(*random_chain(rng, 3), emission, endprob, **settings)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_one_state_is_least_squares(covariance_type, rng):
    x = rng.normal(size=(200, 3)) * [1, 1e-3, 50] + [0, 0, 1000]
    y = x @ rng.normal(size=(3, 2)) + rng.normal(size=(200, 2))
    x[[3, 50], [0, 2]] = np.nan
    model = fastem.HMM(LinearGaussian(3, covariance_type)).fit(np.hstack([x, y]))
    assert_fitted(model.emission_, 0, *least_squares(x, y))


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize("order", [1, 3])
def test_one_autoregressive_state_is_least_squares(order, covariance_type, rng):
    X, lengths = rng.normal(size=(200, 2)).cumsum(axis=0), [120, 1, 2, 77]
    model = fastem.HMM(Autoregressive(order, covariance_type)).fit(X, lengths)
    assert_fitted(model.emission_, 0, *least_squares(lagged(X, lengths, order), X))


@pytest.mark.parametrize("frozen", ["means", "coefficients"])
def test_least_squares_with_a_frozen_part(frozen, rng):
    x = 3 + rng.normal(size=(100, 1))
    y = 1 + 2 * x + rng.normal(size=(100, 1))
    emission = LinearGaussian(means=[[0.5]], coefficients=[[[1.5]]], covariances=[[[1]]])
    fitted = fastem.HMM(emission, frozen=frozen).fit(np.hstack([x, y])).emission_
    intercept = 0.5 if frozen == "means" else np.mean(y - 1.5 * x)
    slope = np.sum(x * (y - 0.5)) / np.sum(x * x) if frozen == "means" else 1.5
    assert_fitted(fitted, 0, intercept, slope, np.mean((y - intercept - slope * x) ** 2))


def test_a_step_is_weighted_least_squares(rng):
    model, lengths = random_autoregression(rng, **steps(1)), [90, 2, 110]
    X = draw(model, lengths, rng)[0]
    x = lagged(X, lengths, 2)
    scores = regression_scores(model.emission_, x, X)
    answer = reference.solve(scores, lengths, model.startprob_, model.transmat_)
    model.fit(X, lengths)
    assert_allclose(model.history_, [answer.log_likelihoods.sum()], rtol=1e-10)
    for k, weights in enumerate(answer.posteriors.T):
        assert_fitted(model.emission_, k, *least_squares(x, X, weights))


@pytest.mark.parametrize("gaps", [[], [(3, 0)], [(2, 0), (2, 1)], [(6, 1)]], ids=str)
def test_inference_against_enumeration(gaps, rng):
    model, X = random_autoregression(rng), rng.normal(size=(7, 2))
    for cell in gaps:
        X[cell] = np.nan
    scores = regression_scores(model.emission_, lagged(X, [7], 2), X)
    answer = reference.by_enumeration(scores, model.startprob_, model.transmat_)
    assert_allclose(model.score_sequences(X), answer.log_likelihoods)
    assert_allclose(model.predict_proba(X), answer.posteriors)
    online = model.online_filter()
    assert_allclose([online.update(x) for x in X], answer.filtered)


@pytest.mark.parametrize("endprob", [None, [0.1, 0.7, 0]])
def test_forecasts_against_enumeration(endprob, rng):
    model, X = random_autoregression(rng, endprob), rng.normal(size=(4, 2))
    emission = model.emission_
    going_on = model.transmat_ * (1 if endprob is None else 1 - np.c_[endprob])
    scores, expected = regression_scores(emission, lagged(X, [4], 2), X), []
    for n_steps in (1, 2, 3):
        unseen = np.vstack([scores, np.zeros((n_steps, 3))])
        paths, joint = reference.all_paths(unseen, model.startprob_, going_on)
        past = np.tile(X[:-3:-1].ravel(), (len(paths), 1))
        for states in paths[:, 4:].T:
            frame = emission.means[states] + np.einsum(
                "pij,pj->pi", emission.coefficients[states], past
            )
            past = np.hstack([frame, past[:, :2]])
        expected.append(softmax(joint) @ frame)
    assert_allclose(model.forecast(X, n_steps=3).observations, expected)
    online = model.online_filter()
    online.update(X)
    assert_allclose(online.forecast(3).observations, expected)
    together = model.forecast([X[:2], X], n_steps=3).observations
    assert_allclose(together, [model.forecast(X[:2], n_steps=3).observations, expected])


@pytest.mark.parametrize("X", [[[0, 1]], [[0, 1], [1, 2], [np.nan, 3]]])
def test_a_forecast_needs_the_latest_frames(X, rng):
    with pytest.raises(ValueError, match="2 frames"):
        random_autoregression(rng).forecast(X)


def test_a_missing_response_is_imputed_from_its_regressors():
    emission = LinearGaussian(means=[[1]], coefficients=[[[2]]], covariances=[[[1]]])
    model = fastem.HMM.from_parameters([1], [[1]], emission)
    assert_allclose(model.impute([[3, np.nan], [1, 0]]), [[3, 7], [1, 0]])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shift", [0, 1e6])
def test_regimes_that_differ_only_in_slope(shift, seed, rng):
    states = gaussian_hmm([0.5, 0.5], sticky(2, 0.95), [0, 0]).sample(2000, rng)[1]
    x = rng.normal(size=2000)
    y = np.array([-1, 2])[states] * x + 0.5 * rng.normal(size=2000)
    model = fastem.HMM(LinearGaussian(), 2, random_state=seed).fit(np.c_[x, y] + shift)
    assert_allclose(np.sort(model.emission_.coefficients.ravel()), [-1, 2], atol=0.06)
    assert_allclose(model.emission_.covariances, 0.25, atol=0.04)
    assert_allclose(model.transmat_, sticky(2, 0.95), atol=0.02)


def switching_series(rng):
    emission = Autoregressive(
        2, means=[[0], [0]], coefficients=[[[-0.6, 0]], [[1.2, -0.5]]], covariances=[[[1]], [[1]]]
    )
    truth = fastem.HMM.from_parameters([0.5, 0.5], sticky(2, 0.97), emission)
    return truth, *truth.sample(4000, rng)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_regimes_that_differ_only_in_their_dynamics(dtype, seed, rng):
    truth, X, _ = switching_series(rng)
    model = fastem.HMM(Autoregressive(2), 2, random_state=seed).fit(X.astype(dtype))
    coefficients = model.emission_.coefficients
    assert model.score(X) > truth.score(X)
    assert_allclose(
        coefficients[coefficients[:, 0, 0].argsort()], truth.emission_.coefficients, atol=0.07
    )


@pytest.mark.parametrize("nesting", ["mixture", "product"])
def test_an_autoregression_inside_another_emission(nesting, rng):
    _, X, states = switching_series(rng)
    emission = MixtureOf(Autoregressive(2), 2)
    if nesting == "product":
        X = np.c_[rng.poisson(3 + states), X]
        emission = Product([(Autoregressive(2), 1), (Poisson(), 0)])
    model = fastem.HMM(emission, 2, random_state=0, n_iter=30, tol=0).fit(X)
    assert abs(np.corrcoef(model.predict(X), states)[0, 1]) > 0.85
    online = model.online_filter()
    assert_allclose([*online.update(X[:1]), *online.update(X[1:9])], model.filter(X[:9]))
    assert model.sample(5, rng)[0].shape == X[:5].shape


def test_an_exact_relation_and_a_repeated_regressor_give_a_finite_fit(rng):
    x = rng.normal(size=100)
    with pytest.warns(fastem.exceptions.DegenerateFitWarning):
        model = fastem.HMM(LinearGaussian(2)).fit(np.c_[x, x, 1 + 2 * x])
    assert_allclose(model.emission_.coefficients, [[[1, 1]]])
    assert np.isfinite(model.history_).all()
