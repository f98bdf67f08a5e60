"""Principal components, from which the subspace models start."""

import numpy as np
import scipy

from .._core.blas import product
from .scatter import gram

LEAST_SIGNAL = 0.01  # of the noise's variance; EM cannot move a factor that starts at 0
SPARE_AXES, POWER_STEPS = 8, 2  # as Halko, Martinsson and Tropp (2011) advise


def principal_axes(rows: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest eigenvalues, (rank,), of ``rows.T @ rows``, and their axes, (D, rank).

    With fewer rows than columns no (D, D) matrix is made, and axes beyond the rows' span are 0.
    """
    values, axes = np.zeros(rank), np.zeros((rows.shape[1], rank))
    size = min(rows.shape)
    if n_found := min(rank, size):
        is_wide = len(rows) < rows.shape[1]
        square = product(rows, rows.T) if is_wide else gram(rows)
        found, vectors = scipy.linalg.eigh(square, subset_by_index=(size - n_found, size - 1))
        found, vectors = found[::-1], vectors[:, ::-1].copy()
        is_real = found > 1e-13 * abs(found[0])
        if is_wide:
            lengths = np.sqrt(np.where(is_real, found, np.inf))
            vectors = product(rows.T, vectors / lengths)
        values[:n_found], axes[:, :n_found] = found * is_real, vectors
    return values, axes


def sketched_axes(rows: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Return nearly what `principal_axes` does, in O(n D rank), by subspace iteration."""
    width = rank + SPARE_AXES
    if min(rows.shape) <= 2 * (POWER_STEPS + 1) * width:  # the products would cost as much
        return principal_axes(rows, rank)
    basis = rows @ np.random.default_rng(0).standard_normal((rows.shape[1], width))
    for _ in range(POWER_STEPS):
        basis = rows @ np.linalg.qr(rows.T @ basis)[0]
    return principal_axes(np.linalg.qr(basis)[0].T @ rows, rank)


def principal_factors(
    rows: np.ndarray,
    shape: np.ndarray,
    rank: int,
    level: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the likeliest loadings, (D, rank), and noise variances, (D,), of the form level shape.

    The covariance is ``rows.T @ rows``. This is probabilistic PCA (Tipping and Bishop, 1999) in
    the units that `shape`, (D,), sets. The level is estimated unless it is given.
    """
    scaled = rows / np.sqrt(shape)
    values, axes = principal_axes(scaled, rank)
    return likeliest_factors(values, axes, np.einsum("ij,ij", scaled, scaled), shape, level)


def likeliest_factors(
    values: np.ndarray,
    axes: np.ndarray,
    total: float,
    shape: np.ndarray,
    level: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `principal_factors`, given the principal axes and the total variance in its units."""
    scales = np.sqrt(shape)
    if level is None:
        n_left = len(shape) - len(values)
        level = max(0.0, total - values.sum()) / n_left if n_left else values[-1] / 2
    signal = values - level
    signal[signal <= 0] = LEAST_SIGNAL * level
    return scales[:, None] * axes * (np.sqrt(signal) * leading_signs(axes)), level * shape


def leading_signs(loadings: np.ndarray) -> np.ndarray:
    """Return the signs, (R,), that make each factor's loadings, (D, R), mostly positive."""
    return np.where((loadings * loadings * loadings).sum(axis=0) < 0, -1.0, 1.0)
