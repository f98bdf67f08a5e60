"""An emission written in NumPy, in an HMM: alone, in a mixture and in a product."""

import numpy as np
import pytest
import reference_hmm as reference
from hmm.builders import draw, steps, sticky
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import expon, poisson
from user_emission import Exponential

import fastem
from fastem.emissions import MixtureOf, Poisson, Product

START, TRANSMAT = [0.4, 0.6], sticky(2, 0.95)
RATES, MIXED_RATES = np.c_[[0.2, 3]], np.c_[[0.01, 0.2, 3, 60]]
WEIGHTS, COUNT_RATES = np.array([[0.3, 0.7], [0.5, 0.5]]), np.c_[[2.0, 5]]
BLANK = {
    "alone": Exponential(),
    "mixture": MixtureOf(Exponential(), 2),
    "product": Product([(Exponential(), 1), (Poisson(), 0)]),
}
TRUE = {
    "alone": Exponential(rates=RATES),
    "mixture": MixtureOf(Exponential(rates=MIXED_RATES), 2, weights=WEIGHTS),
    "product": Product([(Exponential(rates=RATES), 1), (Poisson(rates=COUNT_RATES), 0)]),
}


@pytest.mark.parametrize("nesting", TRUE)
@pytest.mark.parametrize("lengths", [[50, 1, 80], [50, 12_000, 80]], ids=["short", "long"])
def test_one_weighted_step(lengths, nesting):
    model = fastem.HMM.from_parameters(START, TRANSMAT, TRUE[nesting], **steps(1))
    X, weights = draw(model, lengths, np.random.default_rng(0))[0], np.array([3, 0.5, 1])
    waits = X[:, -1:]
    rates, shares = (MIXED_RATES, WEIGHTS) if nesting == "mixture" else (RATES, np.ones((2, 1)))
    joint = expon.logpdf(waits, scale=1 / rates.T).reshape(len(X), 2, -1) + np.log(shares)
    scores = logsumexp(joint, axis=2)
    if nesting == "product":
        scores += poisson.logpmf(X[:, :1], COUNT_RATES.T)
    answer = reference.solve(scores, lengths, START, TRANSMAT)
    assert_allclose(model.predict_proba(X, lengths), answer.posteriors, atol=1e-10)

    posteriors, _, moves, _ = reference.chain_counts(answer, lengths, weights)
    shared = (posteriors[:, :, None] * softmax(joint, axis=2)).reshape(len(X), -1)
    fitted = model.fit(X, lengths, sample_weight=weights).emission_.arrays()
    assert_allclose(model.history_, [weights @ answer.log_likelihoods])
    assert_allclose(model.transmat_, reference.normalized(moves))
    found = fitted["0.rates" if nesting == "product" else "rates"]
    assert_allclose(found.ravel(), shared.sum(axis=0) / (waits * shared).sum(axis=0))
    if nesting == "mixture":
        assert_allclose(fitted["weights"], reference.normalized(shared.sum(axis=0).reshape(2, 2)))


@pytest.mark.parametrize("nesting", TRUE)
def test_the_default_fit(nesting):
    truth = fastem.HMM.from_parameters(START, TRANSMAT, TRUE[nesting])
    X, states = truth.sample(1500, 0)
    model = fastem.HMM(BLANK[nesting], 2, random_state=0).fit(X)
    assert model.score(X) > truth.score(X)
    assert abs(np.corrcoef(model.predict(X), states)[0, 1]) > 0.9


@pytest.mark.parametrize("nesting", TRUE)
def test_a_gap_is_refused_unless_the_emission_allows_it(nesting):
    model = fastem.HMM.from_parameters(START, TRANSMAT, TRUE[nesting])
    X = model.sample(6, 0)[0].astype(float)
    X[4, -1] = np.nan
    with pytest.raises(ValueError, match=r"no missing values.*sequence 1, frame 2"):
        model.score(X, [2, 4])
