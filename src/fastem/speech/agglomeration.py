"""Ward's clustering, in time and memory that are linear in the number of points."""

import numpy as np
import scipy

PIECE = 1500  # points that are clustered at once


def agglomerate(points: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return labels, (n,), of exactly `n_clusters` clusters, or one for each point if that is less.

    Many points are clustered piece by piece, and then the clusters' centres are. Each centre counts
    once, so that someone who speaks briefly is not lost among those who speak at length.
    """
    if len(points) <= n_clusters:
        return np.arange(len(points))
    size = max(PIECE, 8 * n_clusters)
    if len(points) <= size:
        tree = scipy.cluster.hierarchy.ward(points)
        tree[:, 2] = 1 + np.arange(len(tree))  # so that a height counts merges, even among ties
        return scipy.cluster.hierarchy.fcluster(tree, len(points) - n_clusters, "distance") - 1
    pieces = np.array_split(points, -(-len(points) // size))
    labels = np.concatenate(
        [agglomerate(piece, n_clusters) + i * n_clusters for i, piece in enumerate(pieces)]
    )
    centres = membership(labels).T @ points / np.bincount(labels)[:, None]
    return agglomerate(centres, n_clusters)[labels]


def membership(labels: np.ndarray) -> "scipy.sparse.csr_array":
    """Return labels from 0, (n,), as a sparse matrix with a single 1 in each row."""
    return scipy.sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
