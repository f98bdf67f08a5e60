"""The kernels that propose splits, and the one that finds which components compete for a row."""

import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastem._core import kernels
from fastem.data import read_frames
from fastem.emissions import Gaussian
from fastem.inference.mixture import MixtureModel
from fastem.start.divisions import OF_ROWS, Lumps
from fastem.start.partitions import grouped

WAYS = (*OF_ROWS, "at_random")


def divided(X, way, weights=None):
    whole = Lumps(X, np.arange(len(X)), np.array([0, len(X)]), weights)
    gains, sides = whole.divided([way], np.full((1, 2), 0.37))
    return gains.item(), sides[0]


def two_kinds(way, rng, n=3000):
    """Return rows that this way should tell apart, and which are of the second kind."""
    X = rng.normal(size=(n, 80 if way == "by_length" else 3))
    z = rng.random(n) < (0.4 if way in ("by_length", "by_direction") else 0.06)
    if way == "by_column":
        X[z, 1] += 7
    elif way == "by_length":
        X[z] += 0.6
    elif way == "by_direction":
        X[z, 0] += 6
        X = X @ rng.normal(size=(3, 3))
    else:
        X[z] = 8 * X[z] if way == "by_surprise" else 0.5 + X[z] / 20
    return X, z


@pytest.mark.parametrize("units", [1e-60, 1, 1e60])
@pytest.mark.parametrize("way", OF_ROWS)
def test_each_way_finds_its_kind_of_structure_in_any_units(way, units):
    X, z = two_kinds(way, rng := np.random.default_rng(0))
    gain, is_parted = divided((X + 1e6) * units, way)
    assert abs(np.corrcoef(is_parted, z)[0, 1]) > 0.85
    assert gain > 2 * divided(rng.normal(size=X.shape), way)[0]


def test_a_cut_gains_what_two_gaussians_do_beyond_chance():
    X, _ = two_kinds("by_column", np.random.default_rng(0))
    gain, is_parted = divided(X, "by_column")

    def two_over_one(values, is_high):
        sides = values, values[is_high], values[~is_high]
        return np.dot([1, -1, -1], [len(side) / 2 * np.log(side.var()) for side in sides])

    normal = scipy.stats.norm.ppf((np.arange(len(X)) + 0.5) / len(X))
    by_chance = two_over_one(normal, np.arange(len(X)) >= np.count_nonzero(~is_parted))
    assert gain == pytest.approx(two_over_one(X[:, 1], is_parted) - by_chance, rel=0.01)


@pytest.mark.parametrize("D", [1, 2, 5])
def test_a_spike_gains_what_the_noncentral_chi_square_says(D):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(800, D)), 0.5 + rng.normal(size=(150, D)) / 20])
    white = (X - X.mean(axis=0)) @ np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(X.T)))).T
    squares = np.sort(np.square(white[800:, None] - white).sum(axis=2))[:, 20:400]
    usual = len(X) * scipy.special.chndtr(squares, D, np.square(white[800:]).sum(axis=1)[:, None])
    inside = np.arange(20, 400)
    most = (inside * np.log(inside / usual) - inside + usual).max()
    assert 0.75 * most < divided(X, "by_spike")[0] < 1.02 * most


@pytest.mark.parametrize("way", ["by_column", "by_length", "by_direction", "by_surprise"])
def test_weights_act_as_copies(way):
    X, _ = two_kinds("by_column", rng := np.random.default_rng(0), 500)
    counts = rng.integers(1, 5, len(X))
    gain, is_parted = divided(X, way, counts.astype(float))
    copied_gain, is_copy_parted = divided(X.repeat(counts, axis=0), way)
    assert gain == pytest.approx(copied_gain, rel=0.01)
    assert np.mean(is_parted.repeat(counts) == is_copy_parted) > 0.99


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 700), st.integers(1, 60), st.integers(1, 6))
def test_a_lump_is_divided_alike_alone_and_among_others(seed, n, D, K):
    rng = np.random.default_rng(seed)
    X = (rng.standard_t(2, (n, D)) * rng.choice([0, 0.3, 100], D)).round()
    rows, edges = grouped(rng.integers(K, size=n), K)
    uniforms = rng.random((K, 2))
    gains, sides = Lumps(X, rows, edges).divided(WAYS, uniforms)
    assert (gains < np.inf).all()
    for k in range(K):
        own = rows[span := slice(edges[k], edges[k + 1])]
        alone = Lumps(X, own, np.array([0, len(own)])).divided(WAYS, uniforms[k : k + 1])
        assert_array_equal(alone[0][:, 0], gains[:, k])
        assert_array_equal(alone[1], sides[:, span])


def test_threads_do_not_change_the_divisions():
    rng = np.random.default_rng(0)
    lumps = grouped(rng.integers(9, size=20_000), 9)
    divider = kernels(np.float32).Divider(rng.normal(size=(20_000, 6)), None, None, *lumps)
    uniforms = rng.random((9, 2))
    found = [divider.divide(np.arange(len(WAYS)), uniforms, 1, n_threads) for n_threads in (1, 3)]
    assert_array_equal(found[0][0], found[1][0])
    assert_array_equal(found[0][1], found[1][1])


def test_divisions_that_are_alike_or_lopsided_are_dropped():
    places = np.arange(100)
    sides = np.array([places < 40, places >= 42, places < 70, places < 2])
    lumps = Lumps(np.zeros((100, 1)), places, np.array([0, 100]))
    assert lumps.distinct(sides, np.ones((4, 1), bool), 3).tolist() == [[0, 2], [0, 0]]


@pytest.mark.parametrize(("rows", "edges"), [([0, 3], [0, 2]), ([0, 1], [0, 3]), ([0], [0, 2, 1])])
def test_rows_outside_the_points_are_refused(rows, edges):
    with pytest.raises(ValueError, match="inconsistent"):
        kernels().Divider(np.zeros((3, 1)), None, None, np.array(rows), np.array(edges))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_contest_matches_the_posteriors(dtype):
    rng, K, n = np.random.default_rng(0), 5, 20_003
    emission = Gaussian("diag", means=rng.normal(0, 2, (K, 2)), covariances=np.ones((K, 2)))
    model = MixtureModel.of(rng.dirichlet(np.full(K, 5)), emission)
    X = rng.standard_t(3, (n, 2)).clip(-30, 30).astype(dtype)
    (first, second, owner), (of_first, of_second, share, own) = model.contest(read_frames(X), rng)
    scores, each = model.log_joint(X.astype(float)), np.arange(n)
    ordered, total = np.sort(scores), scipy.special.logsumexp(scores, axis=1)
    assert_allclose(scores[each, [first, second]], ordered.T[[-1, -2]], atol=1e-3)
    assert_allclose(own, scores[each, owner], atol=1e-3)
    p, q = np.exp(ordered.T[[-1, -2]] - total)
    assert_allclose(share, q, atol=1e-4)
    assert_allclose(of_second, -np.log1p(-q) - q, atol=1e-4)
    without = scipy.special.logsumexp(ordered[:, :-1], axis=1)
    assert_allclose(of_first, total - without - p, atol=1e-3)
    expected = np.exp(scores - total[:, None]).sum(axis=0)
    assert (abs(np.bincount(owner, minlength=K) - expected) < 4 * expected**0.5).all()


def test_a_chosen_division_adds_a_part_to_its_own_partition():
    labels = np.array([1, 0, 1, 1, 2, 3, 2])  # two partitions, of four rows and of three
    rows, edges = grouped(labels, 4)
    sides = np.isin(rows, [2, 6]).astype(np.uint8)[None]
    found = kernels().refined_partitions(rows, edges, sides, np.array([[0, 0], [2, 1]]), 2)
    assert found.tolist() == [0, 1, 2, 1, 0, 2, 1]
