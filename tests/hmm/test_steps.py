"""EM steps from the same start, against hmmlearn and the NumPy reference."""

import numpy as np
import pytest
from hmm.builders import (
    COVARIANCE_TYPES,
    draw,
    random_chain,
    random_covariances,
    steps,
    with_attributes,
)
from hmmlearn import hmm as peer
from numpy.testing import assert_allclose, assert_array_equal
from reference_hmm import gmm_hmm_step, normalized, solve
from scipy.stats import poisson

import fastem

K, M, D, N_STEPS = 3, 2, 4, 5
LENGTHS = [150, 1, 37, 212]
CHAIN_PRIORS = {"startprob_prior": np.array([2, 1.5, 3]), "transmat_prior": 1.5 + np.eye(K)}


def compare(name, emitted, **settings):
    """Fit both libraries' class from one start, and compare all that they then give."""
    rng = np.random.default_rng(1)
    start = dict(zip(("startprob_", "transmat_"), random_chain(rng, K), strict=True)) | emitted
    settings |= {"n_components": K, "init_params": ""}
    model = with_attributes(getattr(fastem, name)(**settings, **steps(N_STEPS)), **start)
    theirs = with_attributes(getattr(peer, name)(**settings, n_iter=N_STEPS, tol=-np.inf), **start)
    X = draw(model, LENGTHS, rng)[0]
    model.fit(X, LENGTHS)
    theirs.fit(X, LENGTHS)
    for attribute in start:
        found, expected = getattr(model, attribute), getattr(theirs, attribute)
        if attribute == "covars_":  # hmmlearn repeats a fitted spherical one for each column
            expected = expected[:: len(expected) // K]
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    for method in ("score", "predict_proba"):
        found, expected = (getattr(m, method)(X, LENGTHS) for m in (model, theirs))
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    assert_array_equal(model.predict(X, LENGTHS), theirs.predict(X, LENGTHS))
    return model, theirs, X


def compare_without_priors(name, emitted, **settings):
    model, theirs, X = compare(name, emitted, **settings)
    assert_allclose(model.monitor_.history, theirs.monitor_.history, rtol=1e-9)
    assert_allclose(model.aic(X, LENGTHS), theirs.aic(X, LENGTHS), rtol=1e-9)
    assert_allclose(model.bic(X, LENGTHS), theirs.bic(X, LENGTHS), rtol=1e-9)


def gaussians(covariance_type, shape=(K,)):
    rng = np.random.default_rng(0)
    covars = random_covariances(rng, covariance_type, shape, D)
    return {"means_": rng.normal(size=(*shape, D)), "covars_": covars}


def probabilities():
    return {"emissionprob_": normalized(0.1 + np.random.default_rng(0).random((K, D)))}


def rates():
    return {"lambdas_": np.random.default_rng(0).uniform(0.5, 6, (K, D))}


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
class TestGaussian:
    def test_maximum_likelihood(self, covariance_type):
        compare_without_priors(
            "GaussianHMM",
            gaussians(covariance_type),
            covariance_type=covariance_type,
            covars_prior=0,
        )

    @pytest.mark.parametrize("params", ["st", "m", "tmc"])
    def test_some_parameters(self, covariance_type, params):
        settings = {"covariance_type": covariance_type, "covars_prior": 0, "params": params}
        compare("GaussianHMM", gaussians(covariance_type), **settings)

    @pytest.mark.parametrize("covars_weight", [1, 9.5])
    def test_priors(self, covariance_type, covars_weight):
        emitted = gaussians(covariance_type)
        compare(
            "GaussianHMM",
            emitted,
            covariance_type=covariance_type,
            means_prior=emitted["means_"] + 1,
            means_weight=2.5,
            covars_prior=0.7 if covariance_type == "spherical" else 2 * emitted["covars_"],
            covars_weight=covars_weight,
            **CHAIN_PRIORS,
        )


def test_categorical():
    compare_without_priors("CategoricalHMM", probabilities())
    prior = 1 + np.arange(K * D).reshape(K, D) / 3
    compare("CategoricalHMM", probabilities(), emissionprob_prior=prior, **CHAIN_PRIORS)


def test_multinomial():
    compare_without_priors("MultinomialHMM", probabilities(), n_trials=7)
    compare("MultinomialHMM", probabilities(), n_trials=7, **CHAIN_PRIORS)


def test_poisson():
    compare_without_priors("PoissonHMM", rates())
    compare("PoissonHMM", rates(), **CHAIN_PRIORS)


@pytest.mark.parametrize("total", [3.0, np.array([1.0, 20, 300])], ids=["one", "for each state"])
def test_a_gamma_prior_is_weighed_against_its_own_states_frames(total):
    """hmmlearn weighs it against the frames of all the states."""
    rng = np.random.default_rng(1)
    start, transmat = random_chain(rng, K)
    model = fastem.PoissonHMM(K, lambdas_prior=total, lambdas_weight=2, init_params="", **steps(1))
    X = with_attributes(model, startprob_=start, transmat_=transmat, **rates()).sample(200, rng)[0]
    posteriors = solve(poisson.logpmf(X[:, None], model.lambdas_).sum(2), [200], start, transmat)[1]
    expected = (X.T @ posteriors + total) / (posteriors.sum(axis=0) + 2)
    assert_allclose(model.fit(X).lambdas_, expected.T, rtol=1e-9)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize("has_priors", [False, True])
def test_gaussian_mixtures(covariance_type, has_priors):
    """hmmlearn takes the scatter about the old means, so it is no reference here."""
    rng = np.random.default_rng(1)
    parameters = dict(zip(("startprob_", "transmat_"), random_chain(rng, K), strict=True))
    parameters |= gaussians(covariance_type, (K, M))
    parameters["weights_"] = normalized(0.5 + rng.random((K, M)))
    priors = {"weights_prior": 2.5, "means_prior": 0.3, "means_weight": 1.5, **CHAIN_PRIORS}
    priors |= {"covars_prior": 0.8, "covars_weight": 6.0}
    priors = priors if has_priors else None
    settings = {"covariance_type": covariance_type, "init_params": "", **(priors or {})}
    model = with_attributes(fastem.GMMHMM(K, M, **settings, **steps(N_STEPS)), **parameters)
    X = draw(model, LENGTHS, rng)[0]
    theirs = with_attributes(peer.GMMHMM(K, M, **settings), **parameters)
    assert_allclose(model.score(X, LENGTHS), theirs.score(X, LENGTHS), rtol=1e-9)

    model.fit(X, LENGTHS)
    history = []
    for _ in range(N_STEPS):
        parameters, log_likelihood = gmm_hmm_step(X, LENGTHS, parameters, covariance_type, priors)
        history.append(log_likelihood)
    for name, expected in parameters.items():
        assert_allclose(getattr(model, name), expected, rtol=1e-9, atol=1e-12)
    assert has_priors or np.allclose(model.history_, history, rtol=1e-9, atol=0)
