"""Ways to divide each component's rows in two. Each looks for a different kind of structure.

A way gives a rough gain in nats and a mask of the rows to split off. These gains only rank the
components. The gain in the model's own likelihood is estimated later, in prices.py. The ways that
every search uses are kernels, in _core/divisions.
"""

import bisect
import functools
import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import scipy

from .._core import kernels, thread_count
from ..emissions.clustering import standardize
from .contrasts import jittered, whitened

N_GRIDS = 12  # of 100,000 rows, each grid then has up to about three times the cells of the last
N_CHANGES = 16  # enough for eight visits; more regimes than that show in moving averages
PROBED_CHANGES = 1000  # places in a stretch
WINDOW_GROWTH = 5  # ratio of successive windows; a regime's length is within a factor 2.3 of one

Way = Literal[
    "by_column",
    "by_length",
    "by_direction",
    "by_surprise",
    "by_spike",
    "at_random",
    "by_crowding",
    "by_time",
    "by_change",
]
OF_ROWS: tuple[Way, ...] = ("by_column", "by_length", "by_direction", "by_surprise", "by_spike")
OF_FRAMES: tuple[Way, ...] = (*OF_ROWS, "by_time", "by_change")


class Lumps(NamedTuple):
    """Groups of points, each of which is to be divided.

    Attributes
    ----------
    points : ndarray of shape (n, d)
        Coordinates without missing values.
    rows, edges : ndarray
        Group k has the points `rows[edges[k]:edges[k + 1]]`, in the order of time.
    weights : ndarray of shape (n,) or None
        How many rows each point stands for.
    surprise : ndarray of shape (n,) or None
        Minus the points' log-densities.
    """

    points: np.ndarray
    rows: np.ndarray
    edges: np.ndarray
    weights: np.ndarray | None = None
    surprise: np.ndarray | None = None

    def divided(
        self, ways: Sequence[Way], uniforms: np.ndarray, least: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gains, (ways, groups), or -inf, and which of `rows` to part, (ways, rows).

        The ways are those of the kernel. `uniforms` has two draws for each group, and a side needs
        `least` points.
        """
        core, points = kernels(np.float32), np.ascontiguousarray(self.points, np.float64)
        divider = core.Divider(points, self.weights, self.surprise, self.rows, self.edges)
        codes = np.array([core.Way[way.upper()] for way in ways], np.int64)
        return divider.divide(codes, uniforms, least, thread_count())

    def divided_in_any_way(
        self, ways: Sequence[Way], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Do the same with ways that may be in NumPy. Those come last in the results."""
        compiled = [way for way in ways if way not in IN_NUMPY]
        others = [IN_NUMPY[way] for way in ways if way in IN_NUMPY]
        gains, sides = self.divided(compiled, rng.random((len(self.edges) - 1, 2)))
        if not others:
            return gains, sides
        gains = np.vstack([gains, np.full((len(others), gains.shape[1]), -np.inf)])
        sides = np.vstack([sides, np.zeros((len(others), sides.shape[1]), bool)])
        assert self.surprise is not None
        for k in np.flatnonzero(np.diff(self.edges) > 1):
            rows = self.rows[span := slice(self.edges[k], self.edges[k + 1])]
            counts = np.ones(len(rows)) if self.weights is None else self.weights[rows]
            copies = rows.repeat(counts := np.rint(counts).astype(int))
            group = Group(self.points[copies], self.surprise[copies], rng)
            for place, divide in enumerate(others, len(compiled)):
                if found := divide(group):
                    gains[place, k] = found.gain
                    sides[place, span] = found.is_parted[counts.cumsum() - 1]
        return gains, sides

    def distinct(self, sides: np.ndarray, is_chosen: np.ndarray, least: int = 1) -> np.ndarray:
        """Return the ways and the groups, (2, any), of the chosen divisions that are not alike."""
        is_kept = is_chosen.astype(np.uint8, order="C")
        kernels(np.float32).drop_alike(sides.view(np.uint8), self.edges, is_kept, least)
        return np.array(is_kept.nonzero())


class Division(NamedTuple):
    """The rough gain from splitting off some rows, and a mask of those rows."""

    gain: float
    is_parted: np.ndarray


class Group:
    """One group's rows, (n, d), and minus their log-densities, (n,), for the ways in NumPy."""

    def __init__(self, view: np.ndarray, surprise: np.ndarray, rng: np.random.Generator) -> None:
        self.surprise, self.rng, self.points = surprise, rng, standardize(view)
        self.has_shape = kernels().has_shape(*view.shape)

    @functools.cached_property
    def features(self) -> np.ndarray:
        """The rows, whitened if `has_shape`, and then their surprise."""
        points = whitened(self.points) if self.has_shape else self.points
        return np.hstack([points, standardize(self.surprise[:, None])], dtype=np.float32)


def cut_in_two(values: np.ndarray) -> np.ndarray:
    """Return the mask, (n,), of the cut in one of some columns where two Gaussians gain most."""
    whole = Lumps(values, np.arange(len(values)), np.array([0, len(values)]))
    return whole.divided(["by_column"], np.zeros((1, 2)))[1][0]


def by_crowding(group: Group) -> Division | None:
    """Split off the surplus rows of the most crowded cell, in grids from coarse to fine.

    A Gaussian would fill the cells evenly. Every row counts, so this finds a fainter spike than
    "by_spike" does, but only in a few dimensions.
    """
    (n, d), rng = group.points.shape, group.rng
    if not group.has_shape or 3**d > n:
        return None
    uniform = scipy.special.ndtr(whitened(standardize(jittered(group.points, rng))))
    best = Division(0, np.zeros(n, bool))
    for side in np.geomspace(3, n ** (1 / d), N_GRIDS).astype(int):
        # Shift each grid at random, as an edge through a spike would hide it.
        places = (uniform * side + rng.random(d)).astype(int) % side
        counts = np.bincount(cells := places @ side ** np.arange(d))
        most, usual = counts.max(), n / side**d
        if (gain := most * np.log(most / usual) - most + usual - d * np.log(side)) > best.gain:
            best = Division(gain, (cells == counts.argmax()) & (rng.random(n) > usual / most))
    return best


def slow_axes(points: np.ndarray, window: int) -> tuple[float, np.ndarray]:
    """Return the directions, (d, m), in which standardised frames persist over a window.

    Each is scaled by its persistence, and the slowest is last. They are returned after a rough gain
    in nats.
    """
    n, d = len(points) // window, points.shape[1]
    means = points[: n * window].reshape(n, window, d).sum(axis=1, dtype=float) / window**0.5
    variances, vectors = np.linalg.eigh(means.T @ means / n)  # all 1 for independent frames
    excess = np.maximum(variances / (1 + (d / n) ** 0.5) ** 2, 1)
    kept = slice(min(d - 1, np.count_nonzero(excess == 1)), None)
    scales = np.sqrt(1.001 - 1 / excess[kept])
    return n * (excess - 1 - np.log(excess)).sum() / 2, vectors[:, kept] * scales


def windows(n_frames: int) -> list[int]:
    """Return the lengths of the averaging windows to try on `n_frames` frames."""
    return [w for power in range(1, 7) if 4 * (w := WINDOW_GROWTH**power) <= n_frames]


def by_time(group: Group) -> Division | None:
    """Split off stretches that differ in level or spread, even where single frames overlap."""
    features = group.features
    found = {window: slow_axes(features, window) for window in windows(len(features))}
    if not found:
        return None
    window = max(found, key=lambda window: found[window][0])
    slow = scipy.ndimage.uniform_filter1d(features @ found[window][1][:, -1], window)
    return Division(found[window][0], cut_in_two(slow[:, None]))


def by_change(group: Group) -> Division | None:
    """Cut the frames where their level or spread changes, and sort the pieces into two kinds.

    This finds a few long regimes that differ too little for any moving average to follow.
    """
    features = group.features
    sums = np.vstack([np.zeros(features.shape[1]), features.cumsum(axis=0, dtype=float)])

    @functools.cache
    def best_change(low: int, high: int) -> tuple[float, int]:
        n, before = high - low, np.arange(1, high - low, 1 + (high - low) // PROBED_CHANGES)
        surplus = sums[low + before] - sums[low] - np.outer(before / n, sums[high] - sums[low])
        gains = np.square(surplus).sum(axis=1) * n / (before * (n - before))
        return (gains.max(), low + before[gains.argmax()]) if n > 1 else (-1, low)

    edges = [0, len(features)]
    for _ in range(min(N_CHANGES, len(features) - 1)):  # binary segmentation
        bisect.insort(edges, max(itertools.starmap(best_change, itertools.pairwise(edges)))[1])
    sizes, totals = np.diff(edges), np.diff(sums[edges], axis=0)
    axis = np.linalg.eigh(totals.T / sizes @ totals)[1][:, -1]
    order = np.argsort(totals @ axis / sizes)
    below, surplus = sizes[order].cumsum()[:-1], totals[order].cumsum(axis=0)[:-1]
    gains = np.square(surplus).sum(axis=1) / (2 * below * (1 - below / len(features)))
    return Division(gains.max(), (np.argsort(order) > gains.argmax()).repeat(sizes))


IN_NUMPY = {"by_crowding": by_crowding, "by_time": by_time, "by_change": by_change}
