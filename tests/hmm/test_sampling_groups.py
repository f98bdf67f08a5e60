"""Drawing many sequences in one call."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastem import HMM, Logit
from fastem import emissions as e

SWAP = [[0, 1], [1, 0]]
LEVELS = e.Gaussian("diag", means=[[0], [100]], covariances=[[1], [1]])
GROUPS = np.tile(np.arange(4000), 3)  # interleaved, so that row t of `reshape(3, -1)` is step t
HEAT = np.random.default_rng(0).integers(2, size=len(GROUPS))


def stays_of(first, second):
    return e.Categorical(probabilities=np.eye(2)[[[first - 1], [second - 1]]])


@pytest.mark.parametrize("currstate", [None, 1])
@pytest.mark.parametrize("kind", ["plain", "durations", "covariates"])
def test_each_group_is_a_sequence_and_all_are_drawn_together(kind, currstate, monkeypatch):
    moves = Logit(np.full((2, 2), [0, -50]), np.full((2, 2, 1), [[0], [100]]), ["heat"])
    durations = stays_of(2, 1) if kind == "durations" else None
    covariates = {"heat": HEAT} if kind == "covariates" else None
    model = HMM.from_parameters(
        [0.3, 0.7], moves if covariates else SWAP, LEVELS, durations=durations
    )
    calls, sample = [], e.Gaussian.sample
    monkeypatch.setattr(e.Gaussian, "sample", lambda *given: calls.append(1) or sample(*given))
    X, states = model.sample(None, 0, currstate, covariates=covariates, groups=GROUPS)
    assert len(calls) == 1
    assert_allclose(X[:, 0], 100 * states, atol=6)
    first, *later = states.reshape(3, -1)
    assert first.mean() == (1 if currstate else pytest.approx(0.7, abs=0.03))
    expected = {
        "plain": [1 - first, first],
        "durations": [0 * first, 1 - first],
        "covariates": HEAT.reshape(3, -1)[1:],
    }
    assert_array_equal(later, expected[kind])


def test_an_autoregression_does_not_look_back_into_another_group():
    climbing = e.Autoregressive(1, "diag", means=[[1]], coefficients=[[[1]]], covariances=[[1e-6]])
    X, _ = HMM.from_parameters([1], [[1]], climbing).sample(groups=[5, 5, 7, 5, 7], random_state=0)
    assert_allclose(X[:, 0], [1, 2, 1, 3, 2], atol=0.01)
