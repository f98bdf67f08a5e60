"""The probability and the moments of a Gaussian within a box.

The last coordinate has a closed form. Each other one is integrated by Gauss-Legendre, in panels
that meet at the box's likeliest point and wherever a later coordinate's mean crosses a bound.
"""

import itertools
from typing import NamedTuple

import numpy as np

from .intervals import HALF_LOG_TAU, REACH, Nodes, legendre, standard_normal

MOST_SIDES = 3  # each further one costs about 80 times as much
PANEL_NODES = 24  # which integrate half a bell to about 1e-11
MOST_POINTS = 1 << 18  # that are held at once


class Box(NamedTuple):
    """For K Gaussians and n boxes in m dimensions.

    Attributes
    ----------
    log_masses : ndarray of shape (K, n)
    means : ndarray of shape (K, n, m)
    covariances : ndarray of shape (K, n, m, m)
    """

    log_masses: np.ndarray
    means: np.ndarray
    covariances: np.ndarray


def within_box(covariances: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Box:
    """Cut Gaussians that have means of 0 and these covariances, (K, m, m), to boxes, (K, n, m)."""
    K, n, m = lower.shape
    scale = np.sqrt(covariances[:, :1, 0])
    if m == 1:
        logs, means, variances = standard_normal(lower[..., 0] / scale, upper[..., 0] / scale)
        return Box(logs, (scale * means)[..., None], (scale**2 * variances)[..., None, None])
    if n > (step := 1 + MOST_POINTS // (K * (4 * PANEL_NODES) ** (m - 1))):
        cuts = range(step, n, step)
        pairs = zip(np.split(lower, cuts, axis=1), np.split(upper, cuts, axis=1), strict=True)
        parts = [within_box(covariances, *pair) for pair in pairs]
        return Box(*(np.concatenate(own, axis=1) for own in zip(*parts, strict=True)))
    slopes = covariances[:, 1:, 0] / scale  # of the others' means, by the first's z-score
    z, widths = _panels(covariances, slopes, lower, upper)
    shifts = z[..., None] * slopes[:, None, None]
    inner = within_box(
        covariances[:, 1:, 1:] - slopes[:, :, None] * slopes[:, None],
        *((own[:, :, None, 1:] - shifts).reshape(K, -1, m - 1) for own in (lower, upper)),
    )
    found = Nodes.of(z, inner.log_masses.reshape(z.shape) - z**2 / 2 - HALF_LOG_TAU, widths)
    first = (scale[..., None] * z)[..., None]
    points = np.concatenate([first, shifts + inner.means.reshape(shifts.shape)], axis=-1)
    weights = found.weights[:, :, None]
    means = weights @ points
    spread = ((points - means).mT * weights) @ (points - means)
    within = weights @ inner.covariances.reshape(*z.shape, -1)
    spread[..., 1:, 1:] += within.reshape(K, n, m - 1, m - 1)
    return Box(found.log_masses, means[:, :, 0], spread)


def _panels(
    covariances: np.ndarray, slopes: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return z-scores of the first coordinate, (K, n, Q), and the widths that they stand for."""
    scale, precisions = np.sqrt(covariances[:, :1, :1]), np.linalg.inv(covariances)
    peak = _likeliest(covariances, precisions, lower, upper)
    # From there the log-density falls at least as fast as a parabola that has its slope.
    middle, slope = peak[..., :1] / scale, abs(peak @ precisions[:, :, :1]) * scale
    reach = 2 * REACH / (slope + np.sqrt(slope**2 + 2 * REACH))
    low = np.maximum(lower[..., :1] / scale, middle - reach)
    high = np.minimum(upper[..., :1] / scale, middle + reach)
    with np.errstate(divide="ignore", invalid="ignore"):
        crossings = [own[..., 1:] / slopes[:, None] for own in (lower, upper)]
    inner = np.fmin(np.fmax(np.concatenate([middle, *crossings], axis=-1), low), high)
    edges = np.sort(np.concatenate([low, inner, high], axis=-1))
    # Empty panels come last, where they can be dropped if all the boxes have them.
    order = np.argsort(np.diff(edges) == 0, kind="stable")
    order = order[..., : max(1, np.count_nonzero(np.diff(edges), axis=-1).max())]
    starts, sizes = (
        np.take_along_axis(own, order, -1)[..., None] for own in (edges, np.diff(edges))
    )
    points, weights = legendre(PANEL_NODES)
    shape = *lower.shape[:2], -1
    return (starts + sizes * points).reshape(shape), (sizes * weights).reshape(shape)


def _likeliest(
    covariances: np.ndarray, precisions: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Return the likeliest point of each box, by trying each of its faces, edges and corners."""
    best = np.clip(0, lower, upper)
    least, ends = np.vecdot(best @ precisions, best), np.stack([lower, upper], axis=-1)
    ends[np.isinf(ends)] = np.nan
    choices = [
        [None, *np.flatnonzero((own == own).any(axis=(0, 1)))] for own in np.moveaxis(ends, 2, 0)
    ]
    for sides in itertools.product(*choices):
        if 0 < len(held := [j for j, side in enumerate(sides) if side is not None]):
            gains = np.linalg.solve(covariances[:, held][:, :, held], covariances[:, held])
            point = (ends[..., held, np.array(sides)[held].astype(int)] @ gains).clip(lower, upper)
            distance = np.vecdot(point @ precisions, point)
            best, least = (
                np.where((distance < least)[..., None], point, best),
                np.fmin(distance, least),
            )
    return best
