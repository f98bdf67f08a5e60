"""The steps by which all the data check what a search found on a sample."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastem.data import read_frames, read_sequences
from fastem.data.sampling import sorted_by_content
from fastem.emissions import Gaussian
from fastem.start.partitions import fit_partition
from fastem.start.resizing import Resizer
from fastem.start.review import _best_on_new_rows

CENTRES = np.array([0.0, 10, 20, 30])
TRUTH = np.arange(4000) % 4
# The first cluster in two pieces, and the last two as one: EM cannot leave this.
STUCK = np.where(TRUTH == 0, np.arange(4000) // 4 % 2, np.minimum(TRUTH + 1, 3))
ROWS = read_frames(CENTRES[TRUTH, None] + np.random.default_rng(0).normal(size=(4000, 1)))


def model_of(labels):
    return fit_partition(Gaussian("diag").prepare(ROWS, 4), ROWS, labels, 4)


@pytest.mark.parametrize("seed", range(10))
def test_rebuilding_leaves_a_local_optimum(seed):
    resizer = Resizer(ROWS, np.zeros(4000), np.random.default_rng(seed))
    means = resizer.rebuilt(model_of(STUCK)).emission.means
    assert_allclose(np.sort(means.ravel()), CENTRES, atol=0.15)


def test_new_rows_choose_the_true_optimum():
    models = [model_of(STUCK), model_of(TRUTH)]
    for order in models, models[::-1]:
        best = _best_on_new_rows(order, ROWS, 100, np.random.default_rng(0))
        assert_allclose(best.emission.means.ravel(), CENTRES, atol=0.15)


def test_sequences_are_sorted_alike_from_any_order():
    rng = np.random.default_rng(0)
    sequences = [rng.normal(size=(length, 2)) for length in (3, 8, 8, 1, 5)]
    expected = np.vstack(sorted(sequences, key=lambda own: own[:, -1].sum()))
    for _ in range(4):
        given = [sequences[i] for i in rng.permutation(5)]
        data = read_sequences(np.vstack(given), [len(own) for own in given])
        assert_array_equal(sorted_by_content(data).values(), expected)
