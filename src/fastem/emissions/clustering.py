"""Partitions by k-means, in coordinates that are free of units."""

import math

import numpy as np

from .._core import kernels, thread_count
from ..data.dataset import part


def standardize(view: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """Centre each column and scale it by its spread, or by its spread within the labels' groups.

    Missing values go to the centre.
    """
    points = np.array(view, np.float64, order="C")
    kernels().standardize_columns(points)
    if labels is not None:
        counts = np.maximum(np.bincount(labels), 1)
        between = np.array([(np.bincount(labels, own) ** 2 / counts).sum() for own in points.T])
        points /= np.sqrt(np.maximum(1 - between / len(points), 1e-6))
    return points


class Clusterer:
    """Runs k-means on one set of points, as often as needed.

    Parameters
    ----------
    view : ndarray of shape (n, any)
    weights : ndarray of shape (n,) or None
    is_scaled : bool
        Whether the view's columns already have the scales that they should have.
    """

    def __init__(
        self, view: np.ndarray, weights: np.ndarray | None, is_scaled: bool = False
    ) -> None:
        self.points = view if is_scaled else standardize(view)
        # float32 is twice as fast, but would merge clusters that a far outlier has squeezed.
        fits_float32 = self.points.size > 20_000 and max(self.points.max(), -self.points.min()) < 30
        dtype = np.float32 if fits_float32 else np.float64
        # Sorting by a fixed projection makes the random draws independent of the rows' order.
        slant = 1 / np.sqrt(np.pi + np.arange(self.points.shape[1]))
        order = np.argsort(np.einsum("nj,j->n", self.points, slant))
        self.ranks = np.empty_like(order)
        self.ranks[order] = np.arange(len(order))
        self._kernel = kernels(dtype).KMeans(
            self.points.astype(dtype, copy=False)[order], part(weights, order), thread_count()
        )

    def run(
        self, n_clusters: int, rng: np.random.Generator, n_iter: int = 20, greedy: bool = True
    ) -> tuple[np.ndarray, float]:
        """Return the labels and the inertia of one run. Greedy seeding varies less."""
        n_candidates = min(8, 2 + int(math.log(n_clusters))) if greedy else 1
        labels, inertia = self._kernel.run(rng.random((n_clusters, n_candidates)), n_iter)
        return labels[self.ranks], inertia

    def best_of(self, n_runs: int, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
        """Return the labels of the tightest of several runs."""
        runs = [self.run(n_clusters, rng) for _ in range(n_runs)]
        least = min(inertia for _, inertia in runs)
        return next(labels for labels, inertia in runs if inertia <= least * (1 + 1e-5))
