"""Ways to divide a component's rows in two. Each looks for a different kind of structure.

Each takes a `Lump`, and returns a rough gain in nats and a mask of the rows to split off. These
gains only rank the components. The gain in the model's own likelihood is estimated later, in
prices.py.
"""

import bisect
import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from .contrasts import jittered

# A spike is a small, dense cluster. It is looked for among about PROBED_ROWS rows, or among one in
# PROBED_SHARE if that is more.
PROBED_ROWS, PROBED_SHARE = 1000, 8
N_PROBES = 96  # rows tried as a spike's centre; they miss a spike of 3% once in twenty
N_GRIDS = 12  # of 100,000 rows, each grid then has up to about three times the cells of the last
N_CHANGES = 16  # enough for eight visits; more regimes than that show in moving averages
WINDOW_GROWTH = 5  # ratio of successive windows; a regime's length is within a factor 2.3 of one
POWER_ITERATIONS = 8  # an axis of twice the variance then leads by a factor of 256
MOST_AXES = 50  # the most columns that are whitened, as the cost is cubic in their number
CUT_LOGITS = np.linspace(-8, 8, 49)  # logits of the fraction of rows below each cut


class Division(NamedTuple):
    """The rough gain from splitting off some rows, and a mask of those rows."""

    gain: float
    is_parted: np.ndarray


class Lump:
    """One component's rows, in the order of time.

    Parameters
    ----------
    view : ndarray of shape (n, d)
        Coordinates without missing values.
    surprise : ndarray of shape (n,)
        Minus the rows' log-densities.
    rng : Generator
    """

    def __init__(self, view: np.ndarray, surprise: np.ndarray, rng: np.random.Generator) -> None:
        n, d = view.shape
        self.surprise, self.rng = surprise, rng
        self.points = _standard(view).astype(np.float32)
        self.has_shape = 4 * d < n and d <= MOST_AXES  # or else the covariance is noisy or costly

    @functools.cached_property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The principal variances, ascending, and the rows' coordinates along those axes."""
        points = self.points
        variances, vectors = np.linalg.eigh(points.T @ points / len(points))
        return variances, points @ (vectors / np.sqrt(abs(variances) + 1e-6))

    @property
    def whitened(self) -> np.ndarray:
        """The whitened rows, or the standardised ones if `has_shape` is False."""
        return self.axes[1] if self.has_shape else self.points


def _standard(values: np.ndarray) -> np.ndarray:
    """Return columns, (n, d), of mean 0 and variance 1. A vector is one column."""
    columns = values.reshape(len(values), -1) - values[0]  # so that a constant is exactly 0
    columns -= columns.sum(axis=0) / len(columns)
    return columns / (np.sqrt(np.einsum("nj,nj->j", columns, columns) / len(columns)) + 1e-30)


@functools.lru_cache(256)
def _places(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of rows below each cut, and each cut's gain on a Gaussian.

    The cuts are densest in the tails.
    """
    below = np.unique(np.rint(n * scipy.special.expit(CUT_LOGITS)).clip(1, n - 1)).astype(int)
    return below, _cut_gains(scipy.special.ndtri((np.arange(n) + 0.5) / n)[None], below)


def _cut_gains(ordered: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Return what two Gaussians gain over one, for each sorted row of values and each cut."""
    n, edges = ordered.shape[1], np.append(0, below)
    powers = np.array([ordered, ordered * ordered])
    left = np.add.reduceat(powers, edges, axis=2).cumsum(axis=2, dtype=float)
    sums, squares = np.concatenate([left, left[:, :, -1:] - left[:, :, :-1]], axis=2)
    counts = np.concatenate([below, [n], n - below])
    # One pseudo-observation with the overall variance keeps ties and pairs from winning.
    costs = counts / 2 * np.log((abs(squares - sums * sums / counts) + 1) / (counts + 1))
    m = len(below)
    return costs[:, m : m + 1] - costs[:, :m] - costs[:, m + 1 :]


def best_cut(values: np.ndarray) -> Division:
    """Find the column of standardised values, (n, d), and the cut where two Gaussians gain most.

    The gain that the same cut would have on Gaussian data is subtracted.
    """
    ordered = np.array(values.T, np.float32, order="C")
    ordered.sort(axis=1)
    below, by_chance = _places(ordered.shape[1])
    gains = _cut_gains(ordered, below) - by_chance
    column, place = divmod(int(gains.argmax()), len(below))
    low, high = ordered[column, below[place] - 1 : below[place] + 1]
    # Ties at the cut go with the nearer end.
    threshold = (low + high) / 2 + (1e-5 if 2 * below[place] < ordered.shape[1] else -1e-5)
    return Division(gains[column, place], values[:, column] > threshold)


def by_column(lump: Lump) -> Division:
    """Find clusters that differ in one column, whatever the others hold."""
    return best_cut(lump.points)


def by_length(lump: Lump) -> Division:
    """Halve the longest axis, which finds clusters that differ a little in many columns."""
    points, (n, d) = lump.points, lump.points.shape
    if lump.has_shape:
        variance, along = lump.axes[0][-1], lump.axes[1][:, -1]
    else:
        along = lump.rng.standard_normal((n,), np.float32)
        for _ in range(POWER_ITERATIONS):
            along = points @ (along / (np.linalg.norm(along) + 1e-20) @ points)
        variance = np.linalg.norm(along) / n
    excess = max(variance / (1 + (d / n) ** 0.5) ** 2, 1)  # relative to pure noise
    return Division(n * (excess - 1 - np.log(excess)) / 2 + variance, along > 0)


def by_direction(lump: Lump) -> Division | None:
    """Find clusters that lie side by side in any direction, from the axes and the kurtosis."""
    if not lump.has_shape or lump.points.shape[1] == 1:
        return None
    white = lump.whitened
    radii = np.einsum("nj,nj->n", white, white)
    extremes = np.linalg.eigh((white.T * (radii - radii.mean())) @ white)[1][:, [0, -1]]
    for _ in range(4):  # fixed-point steps towards extreme kurtosis (Hyvärinen and Oja, 1997)
        along = white @ extremes
        extremes = white.T @ (along * along * along) / len(white) - 3 * extremes
        extremes /= np.sqrt(np.square(extremes).sum(axis=0) + 1e-30)
    return best_cut(np.hstack([white, white @ extremes]))


def by_surprise(lump: Lump) -> Division:
    """Split off the rows of lowest density: a distant cluster, or a halo around a core."""
    # The cube root of a chi-square is nearly Gaussian.
    return best_cut(_standard(np.cbrt(lump.surprise - lump.surprise.min())))


def by_spike(lump: Lump) -> Division | None:
    """Split off the ball that holds the most rows in excess of what a Gaussian would put there."""
    white = lump.whitened
    some = white[:: min(PROBED_SHARE, 1 + len(white) // PROBED_ROWS)]
    n, d = some.shape
    sizes = np.unique(n >> np.arange(1, 9))
    if not len(sizes := sizes[sizes > 3]):
        return None
    norms, probes = np.einsum("nj,nj->n", some, some), lump.rng.permutation(n)[:N_PROBES]
    distances = norms - 2 * some[probes] @ some.T
    distances.sort(axis=1)
    distances += norms[probes, None]
    # A ball reaches to the next distinct row, or else rounded values would all look like spikes.
    further = np.where(distances[:, 1:] > distances[:, :-1] + 1e-5, distances[:, 1:], np.inf)
    further = np.minimum.reduceat(further, sizes - 1, axis=1)
    squares = np.minimum.accumulate(further[:, ::-1], axis=1)[:, ::-1].clip(1e-4, 1e4).astype(float)
    # A ball's share of a Gaussian is about its volume times a blurred density at its centre. That
    # is enough to choose a few centres for each size, whose shares are then found exactly.
    blur = 1 + squares / (d + 2)
    chosen = np.argsort(d * np.log(squares / blur) - norms[probes, None] / blur, axis=0)[:3]
    probes, squares = probes[chosen], np.take_along_axis(squares, chosen, axis=0)
    shares = scipy.special.chndtr(squares, d, norms[probes])
    excess = np.log(np.maximum(sizes / n / (shares + 1e-300), 1))
    gains = sizes * (excess - 1 + np.exp(-excess))
    best = np.unravel_index(gains.argmax(), gains.shape)
    is_inside = np.square(white - some[probes[best]]).sum(axis=1) < squares[best] - 1e-5
    is_surplus = lump.rng.random(len(white)) > np.exp(-excess[best])
    return Division(gains[best] * len(white) / n, is_inside & is_surplus)


def by_crowding(lump: Lump) -> Division | None:
    """Split off the surplus rows of the most crowded cell, in grids from coarse to fine.

    A Gaussian would fill the cells evenly. Every row counts, so this finds a fainter spike than
    `by_spike` does, but only in a few dimensions.
    """
    (n, d), rng = lump.points.shape, lump.rng
    if not lump.has_shape or 3**d > n:
        return None
    points = _standard(jittered(lump.points, rng))
    variances, vectors = np.linalg.eigh(points.T @ points / n)
    uniform = scipy.special.ndtr(points @ (vectors / np.sqrt(abs(variances) + 1e-6)))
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


def by_time(lump: Lump) -> Division | None:
    """Split off stretches that differ in level or spread, even where single frames overlap."""
    features = np.hstack([lump.whitened, _standard(lump.surprise)])
    found = {window: slow_axes(features, window) for window in windows(len(features))}
    if not found:
        return None
    window = max(found, key=lambda window: found[window][0])
    slow = scipy.ndimage.uniform_filter1d(features @ found[window][1][:, -1], window)
    return Division(found[window][0], best_cut(_standard(slow)).is_parted)


def by_change(lump: Lump) -> Division | None:
    """Cut the frames where their level or spread changes, and sort the pieces into two kinds.

    This finds a few long regimes that differ too little for any moving average to follow.
    """
    features = np.hstack([lump.whitened, _standard(lump.surprise)])
    sums = np.vstack([np.zeros(features.shape[1]), features.cumsum(axis=0, dtype=float)])

    @functools.cache
    def best_change(low: int, high: int) -> tuple[float, int]:
        n, before = high - low, np.arange(1, high - low, 1 + (high - low) // PROBED_ROWS)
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


Divider = Callable[[Lump], Division | None]
OF_ROWS: tuple[Divider, ...] = (by_column, by_length, by_direction, by_surprise, by_spike)
OF_FRAMES: tuple[Divider, ...] = (*OF_ROWS, by_time, by_change)
