"""The four forms of covariance.

Emissions hold one covariance for each component: (K, D) variances for "diag" and "spherical",
and (K, D, D) matrices for "full" and "tied". The *compact* shapes are scikit-learn's.
"""

from typing import Any

import numpy as np

from .._core import kernels, thread_count
from .._core.blas import serial_blas_for
from ..data.checks import check_array, check_shape
from .constraints import COVARIANCE, POSITIVE

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
FLAT = 0.999  # of the floor; not much less, as missing values are filled in at the floor itself
WORST_CONDITION = 1e-13  # the least relative variance that a Cholesky factor can resolve


def is_diagonal(covariance_type: str) -> bool:
    """Return whether this form is held as variances."""
    return covariance_type in ("diag", "spherical")


def expand(name: str, value: Any, covariance_type: str, K: int, D: int | None) -> np.ndarray:
    """Check covariances or precisions, compact or not, and return one for each component."""
    shape: Any = {"full": (K, D, D), "tied": (D, D), "diag": (K, D), "spherical": (K,)}[
        covariance_type
    ]
    array = check_array(name, value)
    is_shared = covariance_type in ("tied", "spherical")
    if is_shared and array.ndim == len(shape) + 1:
        shape = (K, D) if covariance_type == "spherical" else (K, D, D)
    check_shape(name, array, shape)
    if is_diagonal(covariance_type):
        POSITIVE.check(name, array)
        return array if array.ndim == 2 else array[:, None].repeat(D or 1, axis=1)
    check_shape(name, array, (*array.shape[:-1], array.shape[-2]))
    COVARIANCE.check(name, array)
    matrices = 0.5 * np.add(array, array.mT, order="C")
    return matrices if matrices.ndim == 3 else matrices[None].repeat(K, axis=0)


def compact(covariances: np.ndarray, covariance_type: str) -> np.ndarray:
    """Return a copy in the compact shape."""
    index: Any = {"tied": 0, "spherical": (slice(None), 0)}.get(covariance_type, ...)
    return covariances[index].copy()


def diagonal(covariances: np.ndarray) -> np.ndarray:
    """Return the variances, (K, D), as a view."""
    return covariances if covariances.ndim == 2 else np.einsum("kii->ki", covariances)


def as_matrices(covariances: np.ndarray) -> np.ndarray:
    """Return (K, D, D) matrices."""
    if covariances.ndim == 3:
        return covariances
    return covariances[:, :, None] * np.eye(covariances.shape[1])


def tied_sums(values: np.ndarray, n_tied: int) -> np.ndarray:
    """Give each component the total over its group of `n_tied` consecutive ones."""
    if n_tied == 1:
        return values
    return np.repeat(values.reshape(-1, n_tied, *values.shape[1:]).sum(axis=1), n_tied, axis=0)


def pooled(scatter: np.ndarray, covariance_type: str, n_tied: int) -> np.ndarray:
    """Average the scatter over columns that share a variance, and sum it over tied components."""
    if covariance_type != "spherical":
        return tied_sums(scatter, n_tied)
    D = scatter.shape[1]
    return (scatter.sum(axis=1, keepdims=True) / D).repeat(D, axis=1)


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
    scales = np.sqrt(np.maximum(floor, WORST_CONDITION * diagonal(covariances)))
    outer = scales[:, :, None] * scales[:, None, :]
    scaled = covariances / outer
    # Small eigenvalues are found accurately as the large ones of an inverse.
    inverse = invert(scaled + np.eye(scaled.shape[1]))
    is_indefinite = np.isnan(inverse[:, 0, 0])
    inverse[is_indefinite] = np.eye(scaled.shape[1])
    values, vectors = np.linalg.eigh(inverse)
    values = 1 / np.maximum(values, 0.25) - 1
    if is_indefinite.any():
        values[is_indefinite], vectors[is_indefinite] = np.linalg.eigh(scaled[is_indefinite])
    lift = (vectors * np.maximum(1 - values, 0)[:, None, :]) @ vectors.mT
    flatness = np.einsum("kij,kij,kj->ki", vectors, vectors, values < FLAT)
    return covariances + 0.5 * (lift + lift.mT) * outer, flatness
