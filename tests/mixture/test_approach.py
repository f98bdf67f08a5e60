"""Steps on batches shorten the way to the optimum, and do not change where it ends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastem import GaussianHMM, GaussianMixture
from fastem.data import sampling
from fastem.start import approach


@pytest.fixture(autouse=True)
def sweeps(monkeypatch):
    """Let a small fit take the way of a large one, and count its passes by batches."""
    calls, sweep = [], approach.Stepper.sweep
    monkeypatch.setattr(approach, "POLISHING", 0)
    monkeypatch.setattr(approach.Stepper, "sweep", lambda *a: calls.append(1) or sweep(*a))
    return calls


def overlapping(labels, rng):
    centres = np.array([[0, 0], [3, 0], [0, 3], [40, 40]])
    return rng.normal(centres[labels])


def with_a_rare_cluster():
    rng = np.random.default_rng(0)
    return overlapping(rng.permutation(np.arange(4).repeat([20_000] * 3 + [12])), rng)


@pytest.mark.parametrize("form", ["diag", "full"])
def test_a_mixture_ends_where_exact_steps_do_and_keeps_a_rare_cluster(form, sweeps):
    X = with_a_rare_cluster()
    exact = GaussianMixture(4, covariance_type=form, accelerate=False, random_state=0).fit(X)
    assert not sweeps
    fit = GaussianMixture(4, covariance_type=form, random_state=0).fit(X)
    assert sweeps
    assert fit.score(X) * len(X) > exact.score(X) * len(X) - 0.5
    assert_allclose(fit.weights_.min() * len(X), 12)


def assert_ends_as_exact_steps_do(X, nats, **options):
    exact = GaussianMixture(4, accelerate=False, random_state=0).fit(X, **options)
    fit = GaussianMixture(4, random_state=0).fit(X, **options)
    assert not fit.collapsed_
    assert abs(fit.history_[-1] - exact.history_[-1]) < nats


def test_a_cluster_of_a_few_heavy_rows_is_kept():
    X = with_a_rare_cluster()
    assert_ends_as_exact_steps_do(X, 1, sample_weight=np.where(X[:, 0] > 20, 100, 1))


def test_rows_without_weight_do_not_fill_a_batch():
    rng = np.random.default_rng(0)
    X = overlapping(rng.integers(4, size=40_000), rng)
    assert_ends_as_exact_steps_do(X, 1, sample_weight=np.arange(len(X)) < 200)


def test_a_cluster_whose_rows_lie_together_outlives_the_batches_that_lack_it(monkeypatch, sweeps):
    monkeypatch.setattr(sampling, "BATCH_STRETCHES", 4)  # as long as those of millions of rows
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=30_000)
    labels[15_000:15_700] = 3
    assert_ends_as_exact_steps_do(overlapping(labels, rng), 5)
    assert sweeps


def test_an_hmm_ends_where_exact_steps_do(sweeps):
    rng = np.random.default_rng(0)
    X = overlapping(rng.integers(3, size=3000).repeat(20), rng)
    exact = GaussianHMM(3, accelerate=False, random_state=0).fit(X)
    assert GaussianHMM(3, random_state=0).fit(X).score(X) > exact.score(X) - 0.5
    assert sweeps


def test_the_bits_do_not_depend_on_the_threads():
    X = with_a_rare_cluster()
    fits = [GaussianMixture(4, random_state=0, n_threads=n).fit(X) for n in (1, 3)]
    assert_array_equal(fits[0].means_, fits[1].means_)
