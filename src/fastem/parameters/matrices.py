"""Algebra on K covariances: (K, D, D) matrices, or (K, D) variances if they are diagonal."""

import numpy as np

from .._core import kernels, thread_count
from .._core.blas import serial_blas_for

FLAT = 0.999  # of the floor; not much less, as missing values are filled in at the floor itself
FEW_COLUMNS = 8  # up to which eigenvectors take less time than the products that avoid them
MOST_PURIFICATIONS = 6  # which take an error of 0.1 to rounding
WORST_CONDITION = 1e-13  # the least relative variance that a Cholesky factor can resolve


def diagonal(covariances: np.ndarray) -> np.ndarray:
    """Return the variances, (K, D), as a view."""
    return covariances if covariances.ndim == 2 else np.einsum("kii->ki", covariances)


def as_matrices(covariances: np.ndarray) -> np.ndarray:
    """Return (K, D, D) matrices."""
    if covariances.ndim == 3:
        return covariances
    return covariances[:, :, None] * np.eye(covariances.shape[1])


def whiten(covariances: np.ndarray) -> np.ndarray:
    """Return the inverse lower Cholesky factors, with NaN where there is none."""
    if covariances.ndim == 2:
        return covariances**-0.5
    return kernels().whiten(np.ascontiguousarray(covariances), thread_count())


def invert(covariances: np.ndarray) -> np.ndarray:
    """Return precisions for covariances, or the reverse."""
    if covariances.ndim == 2:
        return 1 / covariances
    whitening = whiten(covariances)
    with serial_blas_for(whitening.shape[1]):
        return whitening.mT @ whitening  # BLAS's threads would go on spinning through the E-step


def raise_to_floor(covariances: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the likeliest covariances that are at least `floor`, (K, D), in every direction.

    Also return each column's share, (K, D), in the directions that were below it.
    """
    if covariances.ndim == 2:
        return np.maximum(covariances, floor), (covariances < FLAT * floor).astype(float)
    # Cancellation can leave a variance far below 0, whose lift would round a small floor away.
    scales = np.sqrt(np.maximum(floor, WORST_CONDITION * abs(diagonal(covariances))))
    outer = scales[:, :, None] * scales[:, None, :]
    scaled = covariances / outer
    # Small eigenvalues are found accurately as the large ones of an inverse.
    inverse = invert(scaled + np.eye(scaled.shape[1]))
    lift, flatness, rest = np.empty_like(scaled), np.empty_like(scales), np.ones(len(scaled), bool)
    if scaled.shape[1] > FEW_COLUMNS:
        with serial_blas_for(scaled.shape[1]):
            lift, flatness, rest = _lift_by_projection(scaled, inverse)
    lift[rest], flatness[rest] = _lift_by_eigenvectors(scaled[rest], inverse[rest])
    return covariances + 0.5 * (lift + lift.mT) * outer, flatness


def _lift_by_eigenvectors(scaled: np.ndarray, inverse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what raises the eigenvalues to 1, and each column's share in those that it raises."""
    is_indefinite = np.isnan(inverse[:, 0, 0])
    inverse[is_indefinite] = np.eye(scaled.shape[1])
    values, vectors = np.linalg.eigh(inverse)
    values = 1 / np.maximum(values, 0.25) - 1
    if is_indefinite.any():
        values[is_indefinite], vectors[is_indefinite] = np.linalg.eigh(scaled[is_indefinite])
    lift = (vectors * np.maximum(1 - values, 0)[:, None, :]) @ vectors.mT
    return lift, np.einsum("kij,kij,kj->ki", vectors, vectors, values < FLAT)


def _lift_by_projection(scaled: np.ndarray, inverse: np.ndarray) -> tuple[np.ndarray, ...]:
    """Do the same by a few products, and also return for which matrices that has failed.

    With fewer rows than columns, each eigenvalue is 0 or large, so the inverse is nearly the
    projection on the flat directions. McWeeny's iteration makes it exact.
    """
    projection = inverse
    with np.errstate(all="ignore"):
        for step in range(MOST_PURIFICATIONS):
            square = projection @ projection
            error = square - projection
            errors = np.einsum("kij,kij->k", error, error)
            if step == 0:  # or else an eigenvalue may lie near 1, or far below 0
                is_apart = errors < 0.01
            projection = square - 2 * (projection @ error)
            if not (is_apart & (errors > 1e-17)).any():  # each step squares the error
                break
        lift = projection - projection @ scaled @ projection
    return lift, diagonal(projection).copy(), ~is_apart
