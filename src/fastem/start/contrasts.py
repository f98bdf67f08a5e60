"""Coordinates that leave out the directions in which the rows are only noise.

Standardising gives noise columns as much weight as informative ones, so k-means misses clusters
that show in only a few of many columns.
"""

import numpy as np
import scipy

# The least ratio of between-group to within-group variance for which an axis is kept. Cutting a
# Gaussian in half gives 1.75, but components that EM has fitted to noise overlap, and give nearly
# 0.
LEAST_CONTRAST = 0.25


def discriminant_axes(points: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Return the discriminant coordinates, (n, m), that separate the labels; None if all do."""
    n, d = points.shape
    members = scipy.sparse.csr_array((np.ones(n), (labels, np.arange(n))))
    sums = members @ points
    between = (sums.T / np.maximum(members.sum(axis=1), 1)) @ sums / n
    within = points.T @ points / n - between + 1e-9 * np.eye(d)
    ratios, axes = scipy.linalg.eigh(between, within)
    is_kept = ratios > LEAST_CONTRAST
    return points @ axes[:, is_kept] if 0 < np.count_nonzero(is_kept) < d else None


def lumpy_axes(points: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Return the non-Gaussian columns or principal axes, scaled by the root of their negentropy.

    Return None if none stands out from the others.
    """
    bases = points, whitened(points)
    scores = [negentropy(basis, rng) for basis in bases]
    best = int(scores[1].sum() > scores[0].sum())
    is_kept = scores[best] > scores[best].max() / 10
    if is_kept.all() or not is_kept.any():
        return None
    return bases[best][:, is_kept] * np.sqrt(scores[best][is_kept])


def whitened(points: np.ndarray) -> np.ndarray:
    """Return standardised points, (n, d), along their principal axes, each of variance 1."""
    variances, vectors = np.linalg.eigh(points.T @ points / len(points))
    return points @ (vectors / np.sqrt(abs(variances) + 1e-9))


def jittered(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return standardised points, (n, d), with any rounded values spread over their step."""
    gaps = np.diff(np.sort(points.T, axis=1), axis=1)
    steps = gaps.min(axis=1, where=gaps > 0, initial=np.inf)
    return points + np.where(steps < np.inf, steps, 1) * rng.uniform(-0.5, 0.5, points.shape)


def negentropy(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return how much less entropy each standardised column has than a Gaussian, (d,).

    The estimate is Vasicek's (1976), from the spacings of the sorted values.
    """
    n, ordered = len(points), np.sort(jittered(points, rng).T, axis=1)
    lag, normal = int(n**0.5), scipy.special.ndtri((np.arange(n) + 0.5) / n)
    ratios = (ordered[:, lag:] - ordered[:, :-lag]) / (normal[lag:] - normal[:-lag])
    return np.maximum(-np.log(ratios + 1e-12).mean(axis=1), 0)
