"""Expectations of missing values under full-covariance Gaussians."""

import numpy as np


def conditional_means(
    X: np.ndarray, posteriors: np.ndarray, means: np.ndarray, precisions: np.ndarray
) -> np.ndarray:
    """Return `X`, (n, D), with each NaN replaced by its expectation given the rest of its row."""
    is_missing = np.isnan(X)
    n_missing = is_missing.sum(axis=1)
    filled = np.where(is_missing, 0.0, X)
    for count in np.unique(n_missing[n_missing > 0]):  # rows with equal counts solve as one batch
        batch = np.flatnonzero(n_missing == count)
        gaps = np.nonzero(is_missing[batch])[1].reshape(-1, count)
        for mean, precision, shares in zip(means, precisions, posteriors[batch].T, strict=True):
            is_live = shares > 1e-17
            rows, columns = batch[is_live], gaps[is_live]
            pull = np.take_along_axis(np.nan_to_num(X[rows] - mean) @ precision, columns, axis=1)
            block = precision[columns[:, :, None], columns[:, None, :]]
            expected = mean[columns] - np.linalg.solve(block, pull[:, :, None])[:, :, 0]
            filled[rows[:, None], columns] += shares[is_live, None] * expected
    return filled
