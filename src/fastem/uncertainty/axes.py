"""Choosing the directions for finite differences, and finding the parameters on a boundary.

Finite differences lose precision where parameters are strongly correlated. So the directions are
whitened by the complete-data information, which the data would have if the hidden states were
known. It follows from the E-step's statistics, with no further pass over the data.
"""

from typing import NamedTuple

import numpy as np
import scipy

from ..parameters.constraints import Chart, Real
from .surface import Block, Surface

# Steps in the coordinates, which have no units.
FINE_STEP = 1e-7  # for gradients: it stays within the narrowest covariance that a floor allows
COARSE_STEP = 1e-3  # for second differences of the objective: about the fourth root of rounding
LONGEST_STEP = 1e-5  # along a direction that may prove to have no curvature at all
FAR = 0.5  # the longest step off a boundary
LOPSIDED = 0.01  # a step's asymmetry that shows a floor; without one it stays below 1e-4

NEVER = 0.01  # expected events; a probability or a rate with fewer is 0
LEAST_INFORMATION = 1e-5  # an error of 300 deviations or logits, which says nothing
WELL_CONDITIONED = 1e-5  # the least eigenvalue of correlations that a fine step resolves to 1%
MOST_ROUNDS = 4  # each gains four digits or more


class Axes(NamedTuple):
    """Steps in the P free coordinates, as the rows of arrays of shape (n_steps, P).

    Attributes
    ----------
    free : ndarray
        Each is one standard error long, under the complete-data information.
    vague : ndarray
        Directions that even complete data would not identify. Each is as long as the largest
        standard error that would still be reported.
    inward : ndarray
        Each moves one coordinate off its boundary, by no more than its standard error.
    has_gradient : ndarray of bool
        Whether each free direction has an analytic gradient.
    units : ndarray of shape (P,)
        The natural scale of each coordinate.
    """

    free: np.ndarray
    vague: np.ndarray
    inward: np.ndarray
    has_gradient: np.ndarray
    units: np.ndarray


def find_axes(surface: Surface) -> Axes:
    """Return the axes of all the model's coordinates."""
    none = np.zeros((0, len(surface.origin)))
    parts = [Axes(none, none, none, np.zeros(0, bool), np.zeros(0))]
    parts += [_axes_of(surface, block) for block in surface.blocks]
    return Axes(*map(np.concatenate, zip(*parts, strict=True)))


def _axes_of(surface: Surface, block: Block) -> Axes:
    units = np.eye(len(surface.origin))[block.indices]
    has_units = np.concatenate(
        [np.full(c.size, _has_units(c, surface)) for c, _, _ in block.charts]
    )
    for j in np.flatnonzero(has_units):
        units[j] *= _natural_unit(surface, block, units[j])
    # A mean that lies far from 0 has fewer digits to spare.
    sizes = np.maximum(FINE_STEP, 1e-11 * abs(surface.origin[block.indices]) / units.sum(axis=1))
    information, lean = _measure(surface, block, units, sizes)
    is_held, ways = _boundaries(surface, block, abs(information.diagonal()), lean)
    free, vague = _whitened(
        surface, block, units[~is_held], information[np.ix_(~is_held, ~is_held)]
    )
    inward = (ways[:, None] * units)[is_held]
    return Axes(free, vague, inward, np.full(len(free), block.has_gradient), units.sum(axis=1))


def _has_units(chart: Chart, surface: Surface) -> bool:
    """Return whether a parameter is an unbounded number whose scale must be measured.

    That is so if its family gives no scale, or if measurement errors may be far larger than that.
    """
    return type(chart.kind) is Real and (chart.scale is None or surface.data.errors is not None)


def _natural_unit(surface: Surface, block: Block, direction: np.ndarray) -> float:
    """Return a change in a coordinate that costs each row about a nat, within a factor of 100."""
    unit = abs(surface.origin @ direction) or 1.0
    for _ in range(MOST_ROUNDS):
        information = _measure(surface, block, unit * direction[None], np.array([LONGEST_STEP]))[0]
        factor = np.sqrt(surface.data.total_weight / (abs(information.item()) + 1e-300))
        unit *= np.clip(factor, 1e-4, 1e4)
        if 0.1 < factor < 10:
            break
    return unit


def _measure(
    surface: Surface, block: Block, directions: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the complete information along some directions, from steps of these sizes.

    Without a gradient, the diagonal of the observed information stands in for it. Also return how
    much further each step went forwards than backwards, from -1 to 1, as where a floor stops one.
    """
    moves, turns, lean = [], [], []
    for step in sizes[:, None] * directions:
        ends = surface.at(step), surface.at(-step)
        up, down = map(surface.change, ends)
        lengths = np.linalg.norm([up, down, up + down], axis=1)
        lean.append(np.copysign(lengths[2], lengths[0] - lengths[1]) / (sum(lengths[:2]) + 1e-300))
        if block.has_gradient:
            moves.append(up - down)
            turns.append(np.subtract(*(surface.slopes(end, surface.statistics) for end in ends)))
    if block.has_gradient:
        products = np.array(moves) @ np.array(turns).T / np.outer(2 * sizes, 2 * sizes)
        return -(products + products.T) / 2, np.array(lean)
    sums = [surface.objective_at(s) + surface.objective_at(-s) for s in COARSE_STEP * directions]
    return np.diag(2 * surface.objective - np.array(sums)) / COARSE_STEP**2, np.array(lean)


def _boundaries(
    surface: Surface, block: Block, information: np.ndarray, lean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return which coordinates are on a floor or at an end of their range, and a way off it.

    EM only ever approaches an end, so the test is whether the data could tell the difference.
    """
    room = np.concatenate([chart.kind.room(surface.origin[own]) for chart, _, own in block.charts])
    is_log = np.concatenate([np.full(c.size, c.kind.is_logarithmic) for c, _, _ in block.charts])
    # These coordinates are square roots, in which a count is room^2 information / 4.
    is_near = (room < 0.1) & (np.minimum(room, 1) ** 2 * information < 4 * NEVER)
    # A logarithm runs off towards 0 or infinity, and loses its information on the way.
    is_gone = is_log & (information < NEVER)
    ways = np.where(lean < 0, -1, 1) / np.sqrt(np.maximum(information, FAR**-2))
    ways = np.where(is_near, 3 * room + LONGEST_STEP, ways)
    return is_near | is_gone | (abs(lean) > LOPSIDED), ways


def _whitened(
    surface: Surface, block: Block, units: np.ndarray, information: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the free and the vague axes that these directions span."""
    least = max(LEAST_INFORMATION, 10 * LONGEST_STEP**2 * surface.data.total_weight)
    mixes = _without_symmetries(surface, block, units)
    information = mixes @ information @ mixes.T
    for _ in range(MOST_ROUNDS if len(mixes) else 0):
        floor = least / 100 * np.vecdot(mixes, mixes)
        deviations = np.sqrt(np.maximum(abs(information.diagonal()), floor))
        values, vectors = np.linalg.eigh(information / np.outer(deviations, deviations))
        roots = np.sqrt(np.maximum(abs(values), WELL_CONDITIONED**2))
        mixes = (vectors / deviations[:, None] / roots).T @ mixes
        _, lengths, turned = np.linalg.svd(mixes, full_matrices=False)
        mixes = np.minimum(lengths, 10 / np.sqrt(least))[:, None] * turned
        if abs(values).min() > WELL_CONDITIONED or not block.has_gradient:
            break
        sizes = np.minimum(COARSE_STEP, LONGEST_STEP / np.linalg.norm(mixes, axis=1))
        information = _measure(surface, block, mixes @ units, sizes)[0]
    excess = np.linalg.norm(mixes, axis=1) * np.sqrt(least)
    return mixes[excess < 1] @ units, (mixes / excess[:, None])[excess >= 1] @ units


def _without_symmetries(surface: Surface, block: Block, units: np.ndarray) -> np.ndarray:
    """Return orthonormal combinations of the directions that exclude rotations of the factors."""
    if not (symmetries := block.node._symmetries()):
        return np.eye(len(units))
    turns = np.zeros((len(symmetries), len(surface.origin)))
    for turn, arrays in zip(turns, symmetries, strict=True):
        for chart, name, indices in block.charts:
            if (change := arrays.get(name.rpartition(".")[2])) is not None:
                turn[indices] = chart.to_vector(chart.reference + change) - surface.origin[indices]
    return scipy.linalg.null_space(turns @ units.T).T
