"""Links from each moment of a recording to the moments elsewhere in it that sound most alike."""

import numpy as np
import scipy

PAIRS_AT_ONCE = 1 << 20
MOST_MEMBERS = 300  # a larger group is subsampled
NEIGHBOURHOOD = 0.3  # of the smaller group; a share, so that length does not change the answer


def nearest_links(
    points: np.ndarray, times: np.ndarray, targets: np.ndarray, n_links: int, gap: float
) -> "scipy.sparse.csr_array":
    """Return a 1 for each point's nearest targets, (n, n_targets).

    `targets` are indices of points. Those within `gap` of a point in `times`, which must be in
    order, are skipped, since they are alike no matter who speaks.
    """
    others, n_links = points[targets], min(n_links, len(targets))
    halves = 0.5 * np.einsum("nd,nd->n", others, others)
    spans = np.searchsorted(times[targets], times[:, None] + [-gap, gap + 0.5])
    columns, is_allowed = [], []
    for first in range(0, len(points), size := PAIRS_AT_ONCE // len(targets) + 1):
        distances = halves - points[first : first + size] @ others.T
        for row, (start, stop) in zip(distances, spans[first : first + size].tolist(), strict=True):
            row[start:stop] = np.inf
        columns.append(np.argpartition(distances, n_links - 1)[:, :n_links].astype(np.int32))
        is_allowed.append(np.take_along_axis(distances, columns[-1], 1) < np.inf)
    entries = np.vstack(is_allowed).ravel().astype(np.float32), np.vstack(columns).ravel()
    starts = np.arange(len(points) + 1) * n_links
    return scipy.sparse.csr_array((*entries, starts), (len(points), len(targets)))


def mixing(points: np.ndarray, first: np.ndarray, second: np.ndarray, gap: int) -> float:
    """Return how freely two groups of points, given as indices, are each other's neighbours.

    It is 1 for a group that was split at random, and 0 for groups that lie apart, whatever their
    sizes: the geometric mean of the links across, over that of the links within.
    """
    if not (len(first) and len(second)):
        return 1.0
    first, second = (group[:: len(group) // MOST_MEMBERS + 1] for group in (first, second))
    rows = np.union1d(first, second)
    n_links = max(1, round(NEIGHBOURHOOD * min(len(first), len(second))))
    links = nearest_links(points[rows], rows, np.arange(len(rows)), n_links, gap)
    sides = np.eye(2)[np.isin(rows, second) * 1]
    counts = sides.T @ (links @ sides)
    return float(np.sqrt(counts[0, 1] * counts[1, 0] / (counts.diagonal() + 1).prod()))
