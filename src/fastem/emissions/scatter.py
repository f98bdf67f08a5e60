"""Scatter matrices from rows, and rows from scatter matrices."""

import numpy as np
import scipy

from .._core import kernels, thread_count


def scatter_about(
    X: np.ndarray,
    centres: np.ndarray,
    groups: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return the weighted sum of z z', (D + 1, D + 1), where z is (row - its group's centre, 1)."""
    lower = kernels(X.dtype).ScatterPass(X, centres, groups, weights).sum_up(thread_count())
    return lower + np.tril(lower, -1).T


def gram(rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return ``rows.T @ diag(weights) @ rows``."""
    return scatter_about(rows, np.zeros((1, rows.shape[1])), None, weights)[:-1, :-1]


def square_root(scatter: np.ndarray) -> np.ndarray:
    """Return as few rows as possible whose `gram` is this positive semi-definite matrix."""
    scales = np.sqrt(np.maximum(scatter.diagonal(), 0))
    divisors = np.where(scales > 0, scales, np.inf)
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(scatter / divisors / divisors[:, None])
    return np.ascontiguousarray(np.triu(factor[:rank])[:, np.argsort(pivots)] * scales)
