"""What the sample behind a default start happens to lack must not be ruled out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastem import CategoricalHMM, GaussianHMM

STATES = np.repeat([0, 1, 0, 1], [70_000, 90_000, 80_000, 60_000])
X = 50.0 * STATES + np.random.default_rng(0).normal(size=len(STATES))
LABELS = np.where(np.arange(len(STATES)) % 50_000 == 25_000, STATES, -1)
REVIVABLE = 1e-8


@pytest.mark.parametrize("labels", [None, LABELS], ids=["unlabelled", "labelled"])
@pytest.mark.parametrize("stationary", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_regimes_that_outlast_the_sampled_stretches(seed, stationary, labels):
    model = GaussianHMM(2, stationary=stationary, random_state=seed).fit(X, labels=labels)
    assert_allclose(np.sort(model.means_.ravel()), [0, 50], atol=0.05)
    assert model.transmat_.min() > 5e-6


@pytest.mark.parametrize(
    ("given", "labels"),
    [
        ({}, None),
        ({}, LABELS),
        ({"means_": [[0], [50]]}, None),
        ({"means_": [[0], [50]], "covars_": [[1], [1]]}, None),
        ({"startprob_": [0.5, 0.5]}, None),
        ({"transmat_": [[0.9, 0.1], [0.1, 0.9]]}, LABELS),
    ],
)
def test_no_start_rules_anything_out(given, labels):
    model = GaussianHMM(2, n_iter=0, init_params="", random_state=0)
    for name, value in given.items():
        setattr(model, name, np.array(value, float))
    model.fit(X, labels=labels)
    assert min(model.startprob_.min(), model.transmat_.min()) > REVIVABLE


def test_a_state_may_come_to_emit_the_symbols_of_another():
    symbols = 2 * STATES + np.random.default_rng(0).integers(2, size=len(STATES))
    model = CategoricalHMM(2, n_iter=0, random_state=0).fit(symbols[:, None])
    assert model.emissionprob_.min() > REVIVABLE


def test_the_zeros_of_the_user_stay():
    model = GaussianHMM(2, n_iter=0, init_params="tmc", random_state=0)
    model.startprob_ = np.array([1.0, 0])
    assert_array_equal(model.fit(X).startprob_, [1, 0])
    ring = np.eye(3) + np.roll(np.eye(3), 1, axis=1)
    model = GaussianHMM(3, n_iter=0, topology=ring, random_state=0).fit(X[::100])
    assert_array_equal(model.transmat_ > 0, ring)
    model = GaussianHMM(2, n_iter=0, topology="left-to-right").fit(X[:100_000])
    assert_array_equal([model.startprob_, model.transmat_[1]], np.eye(2))


@pytest.mark.parametrize("rare", [1e-120, 1e-300, 2e-312])
def test_a_state_that_is_all_but_never_left_has_all_the_time(rare):
    model = GaussianHMM(2)
    model.startprob_, model.transmat_ = np.full(2, 0.5), np.array([[1 - 1e-5, 1e-5], [rare, 1]])
    model.means_, model.covars_ = np.zeros((2, 1)), np.ones((2, 1))
    assert_allclose(model.get_stationary_distribution(), [0, 1], atol=1e-12)
