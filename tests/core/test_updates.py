"""The M-step's kernels, against the definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import random_problem

from fastem._core import kernels
from fastem.bayes.moments import Moments


def moments_of(X, weights, centres, is_diagonal):
    deviations = X - centres[:, None]
    pattern = "kn,kni,kni->ki" if is_diagonal else "kn,kni,knj->kij"
    return Moments(
        counts=weights.sum(axis=1),
        centres=centres,
        first=np.einsum("kn,kni->ki", weights, deviations),
        second=np.einsum(pattern, weights, deviations, deviations),
    )


@pytest.mark.parametrize("is_diagonal", [False, True])
@pytest.mark.parametrize(("K", "D"), [(1, 1), (3, 1), (2, 2), (4, 19)])
def test_moments_move_to_other_centres(K, D, is_diagonal):
    rng = np.random.default_rng(D)
    X, weights, (old, new) = rng.normal(size=(30, D)), rng.random((K, 30)), rng.random((2, K, D))
    moved = moments_of(X, weights, old, is_diagonal).about(new)
    for name, expected in vars(moments_of(X, weights, new, is_diagonal)).items():
        assert_allclose(getattr(moved, name), expected, atol=1e-12)
    assert_allclose(moved.means, weights @ X / weights.sum(axis=1, keepdims=True), atol=1e-12)
    with pytest.raises(ValueError, match="inconsistent"):
        moved.about(np.zeros((K, D + 1)))


@pytest.mark.parametrize("form", ["diag", "full"])
def test_extremes(form):
    gaussian = random_problem(form, 1, 5, 11)[1]
    means, covariances = gaussian.means, gaussian.covariances
    matrices = covariances if form == "full" else covariances[:, None] * np.eye(11)
    variances, precisions = (m.diagonal(0, 1, 2) for m in (matrices, np.linalg.inv(matrices)))
    floors = 1e-6 * variances
    floors[3, 7] = variances[3, 7]
    whitening = gaussian.whitening if form == "full" else None
    *found, near = kernels().gaussian_extremes(means, variances, whitening, floors, 0.9)
    largest = [(precisions * factor).max() for factor in (1, means**2, variances)]
    assert_allclose(found, [precisions.min(), *largest])
    assert near == [3]


@pytest.mark.parametrize("row", [0, 7, 8, 18])
@pytest.mark.parametrize("variance", [0, -1, np.nan])
def test_a_matrix_without_a_factor_is_marked_and_near_its_floor(row, variance):
    covariances, ones = np.tile(np.eye(19), (3, 1, 1)), np.ones((3, 19))
    covariances[1, row, row] = variance
    whitening, variances = kernels().whiten(covariances, 1), covariances.diagonal(0, 1, 2)
    assert np.isnan(whitening[1].diagonal()).all()
    assert_array_equal(whitening[::2], covariances[::2])
    assert kernels().gaussian_extremes(ones, variances, whitening, 1e-9 * ones, 0.9)[-1] == [1]
    assert kernels().gaussian_extremes(ones, variances, None, 1e-9 * ones, 0.9)[-1] == [1]


def test_groups_with_too_little_fall_back():
    values, groups = np.array([1, 1e-9, 3, 0, 1e-9]), np.array([0, 1, 0, 2, 1])
    shares = kernels().normalize_groups(values, groups, 3, np.full(5, -1.0), 1e-6)
    assert_array_equal(shares, [0.25, -1, 0.75, -1, -1])
    with pytest.raises(ValueError, match="indices"):
        kernels().normalize_groups(values, groups, 2, values, 0)
