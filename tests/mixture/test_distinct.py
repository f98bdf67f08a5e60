"""Distinct rows with weights stand for all the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastem import GaussianMixture, Mixture
from fastem.data import read_frames
from fastem.data.distinct import condensed
from fastem.emissions import Bernoulli


@pytest.mark.parametrize("n_shares", [1, 500])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_each_row_gets_the_weight_of_its_copies(n_shares, is_weighted):
    rng = np.random.default_rng(0)
    X = rng.choice([-1, 1, 0.5, np.nan], (5000, 3), p=[0.7, 0.1, 0.1, 0.1])
    weights = rng.random(5000) if is_weighted else None
    rows = condensed(read_frames(X, sample_weight=weights), 100, n_shares)

    def table(values, weights):
        patterns, inverse = np.unique(np.nan_to_num(values), axis=0, return_inverse=True)
        return np.column_stack([patterns, np.bincount(inverse.ravel(), weights)])

    assert len(rows) <= 64 + n_shares
    assert_allclose(table(rows.X, rows.item_weights), table(X, weights))


def test_rows_that_differ_are_left_alone():
    X = np.random.default_rng(0).random((5000, 2))
    assert condensed(data := read_frames(X), 100) is data
    X[:4000] = 0
    assert condensed(data := read_frames(X), 100) is data


def test_many_copies_give_the_fit_of_their_counts():
    rng = np.random.default_rng(0)
    X = rng.random((300_000, 6)) < rng.random((3, 6))[rng.integers(3, size=300_000)]
    patterns, counts = np.unique(X, axis=0, return_counts=True)
    weighted = Mixture(Bernoulli(), 3, random_state=0).fit(patterns, sample_weight=counts)
    fit = Mixture(Bernoulli(), 3, random_state=0).fit(X)
    assert fit.converged_
    assert abs(fit.score(X) - weighted.score(X)) * len(X) < 0.5


def test_weights_that_are_shares_find_the_same_faint_cluster():
    rng, n = np.random.default_rng(2), 200_000
    centres = np.array([[0, 0], [4, 0], [0, 4], [-4, -3]])
    X = rng.normal(centres[rng.choice(4, n, p=[0.6, 0.3, 0.099, 0.001])], 1.2).round()
    plain = GaussianMixture(4, random_state=0).fit(X)
    shares = GaussianMixture(4, random_state=0).fit(X, sample_weight=np.full(n, 1 / n))
    assert abs(shares.score(X) - plain.score(X)) * n < 0.5
