"""A result that is small does not take memory for every row and component on the way."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastem
from fastem.emissions import Gaussian

RNG = np.random.default_rng(0)


def peak_of(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def ring(K, leak, **settings):
    moves = 0.9 * np.eye(K) + 0.1 * np.roll(np.eye(K), 1, axis=1) + leak
    emission = Gaussian("diag", means=np.arange(K)[:, None], covariances=np.ones((K, 1)))
    moves /= moves.sum(axis=1, keepdims=True)
    return fastem.HMM.from_parameters(np.full(K, 1 / K), moves, emission, **settings)


@pytest.mark.parametrize("lengths", [[6000], [20] * 300, [1, 3000, 5, 2994]], ids=len)
@pytest.mark.parametrize(
    "model", [ring(4, 0.01), ring(20, 0), ring(20, 1e-3, end_states=[3])], ids=range(3)
)
def test_stretches_give_what_the_whole_gives(model, lengths, monkeypatch):
    X = model.sample(6000, 0)[0]
    X[RNG.random(6000) < 0.2] = X[1000:1400] = np.nan
    monkeypatch.setattr("fastem.inference.stretches.STRETCH_VALUES", 3000)
    expected = model.predict_proba(X, lengths) @ model.emission_.means
    assert_allclose(model.impute(X, lengths), np.where(X == X, X, expected), atol=1e-9)
    ahead = model.filter(X, lengths)[np.cumsum(lengths) - 1] @ model.transmat_
    assert_allclose(model.forecast(X, lengths).states[:, 0], ahead, atol=1e-9)


@pytest.mark.parametrize("method", ["forecast", "impute"])
def test_an_hmm_holds_few_posteriors(method):
    model, n = ring(100, 0), 200_000
    X = model.sample(n, 0)[0]
    X[::3] = np.nan
    pass_alone = peak_of(lambda: model.accumulate(X))[1]
    assert peak_of(lambda: getattr(model, method)(X))[1] < pass_alone + 8 * n * 100 / 4


@pytest.mark.filterwarnings("error:.*far outlier")  # the other classes are not outliers
def test_a_classifier_holds_few_scores():
    C, n = 200, 60_000
    y = np.arange(n) % C
    X = RNG.normal(y, 0.08)[:, None]
    model = fastem.GenerativeClassifier(fastem.GaussianMixture()).fit(X[: 20 * C], y[: 20 * C])
    predicted, peak = peak_of(lambda: model.predict(X))
    assert_array_equal(predicted, y)
    assert peak < 8 * n * C / 2
    assert_array_equal(model.predict_proba(X[:12_000]).argmax(axis=1), y[:12_000])
