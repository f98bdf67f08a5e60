"""Ordinary inputs with a known answer that are easy to get wrong, under the default settings."""

import numpy as np
import pytest
from hmm.builders import COVARIANCE_TYPES, draw, gaussian_hmm, snapshot, sticky, with_attributes
from numpy.testing import assert_allclose

import fastem
from fastem.exceptions import DegenerateFitWarning


@pytest.mark.parametrize("implementation", ["log", "scaling"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_path_that_underflows_and_wins_later(implementation, dtype):
    model = gaussian_hmm([1, 0], [[0.5, 0.5], [0, 1]], [0, 30], implementation=implementation)
    X = np.array([0, 30, 30, 0, 0, 0], dtype)
    expected = pytest.approx(-908.979367, abs=1e-6 if dtype is np.float64 else 1e-3)
    assert model.score(X) == expected
    assert model.score_samples(X)[0] == expected
    assert model.accumulate(X).log_likelihood == expected


@pytest.mark.parametrize("seed", range(20))
def test_four_states_in_short_runs(seed):
    rng = np.random.default_rng(0)
    X = 6 * np.repeat(rng.integers(4, size=100), 20) + rng.normal(size=2000)
    model = fastem.GaussianHMM(4, random_state=seed).fit(X)
    assert_allclose(model.means_.ravel(), [0, 6, 12, 18], atol=0.2)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_sequences_of_one_frame_give_a_mixture(covariance_type):
    rng = np.random.default_rng(0)
    X, lengths = 5 * (rng.random((2000, 1)) < 0.3) + rng.normal(size=(2000, 1)), [1] * 2000
    model = fastem.GaussianHMM(2, covariance_type, startprob_prior=1, random_state=0)
    model.fit(X, lengths)
    mixture = fastem.GaussianMixture(2, covariance_type=covariance_type, random_state=0).fit(X)
    assert_allclose(model.score(X, lengths), 2000 * mixture.score(X), rtol=1e-8)
    assert_allclose(model.startprob_, [0.7, 0.3], atol=0.03)
    assert_allclose(model.transmat_.sum(axis=1), 1)
    assert np.isfinite(model.score(X))


@pytest.mark.parametrize("length", [5, 40_000])
def test_a_symbol_that_no_state_emits(length):
    model = with_attributes(
        fastem.CategoricalHMM(2, init_params=""),
        startprob_=[0.5, 0.5],
        transmat_=sticky(2, 0.8),
        emissionprob_=[[0.7, 0.3, 0], [0.1, 0.9, 0]],
    )
    X, lengths, frame = np.arange(length + 5) % 2, [3, length, 2], 3 * length // 5
    X[3 + frame] = 2
    before = snapshot(model)
    assert model.score(X, lengths) == -np.inf
    assert list(np.isfinite(model.score_sequences(X, lengths))) == [True, False, True]
    for method in ("predict_proba", "fit", "filter", "predict", "sample_paths", "accumulate"):
        with pytest.raises(ValueError, match=rf"sequence 1, frame {frame}\."):
            getattr(model, method)(X, lengths)
    assert snapshot(model) == before
    assert np.isfinite(model.fit(X, lengths, sample_weight=[1, 0, 1]).history_).all()


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize("kind", [fastem.GaussianHMM, fastem.GMMHMM])
def test_a_tiny_spread(kind, covariance_type):
    X = 1e-4 * np.random.default_rng(0).normal(size=500)
    model = kind(covariance_type=covariance_type).fit(X)
    assert_allclose(np.sqrt(model.covars_.ravel()), X.std(), rtol=1e-9)


@pytest.mark.parametrize("is_reachable", [False, True])
def test_a_state_that_no_frame_visits(is_reachable):
    X = draw(gaussian_hmm([0.5, 0.5], sticky(2, 0.9), [0, 5]), [300], np.random.default_rng(0))[0]
    transmat = sticky(3, 0.8) if is_reachable else [[0.9, 0.1, 0], [0.1, 0.9, 0], [0.2, 0.3, 0.5]]
    model = gaussian_hmm([0.5, 0.5, 0], transmat, [1, 4, 1000])
    with pytest.warns(DegenerateFitWarning, match="state 2"):
        model.fit(X)
    assert_allclose(model.means_.ravel(), [0, 5, 1000], atol=0.3)
    assert_allclose(model.transmat_[2], transmat[2])
    assert np.isfinite(model.score(X))


def test_states_that_differ_only_in_their_spread():
    truth = gaussian_hmm([0.5, 0.5], sticky(2, 0.98), [0, 0], [[1], [4]])
    X = truth.sample(4000, 0)[0]
    assert fastem.GaussianHMM(2, random_state=0).fit(X).score(X) > truth.score(X)
