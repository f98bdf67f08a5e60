"""The observed information, and the sandwich.

References
----------
Jamshidian and Jennrich (2000), Standard errors for EM estimation.
White (1982), Maximum likelihood estimation of misspecified models.
"""

from typing import NamedTuple

import numpy as np

from ..data import Dataset
from ..inference.model import LatentModel
from ..parameters.constraints import Chart
from .axes import COARSE_STEP, Axes
from .surface import Surface, second_differences
from .units import Units

# A forward difference is best at about the root of the rounding, in standard errors. This many
# times that leaves room for errors that `rounding` does not count, and costs 1e-6 of the curvature.
STEP_FACTOR = 30
LONGEST_STEP = 0.01  # for data so far from 0 that the above would cost over 0.1%
# Of the complete information, the share that counts as none. The differences are good to the
# first, and a fit that is short of its maximum bends a flat direction by up to the second.
LEAST_SHARE = 1e-6, 1e-3


class Information(NamedTuple):
    """The observed information, along its principal directions.

    Attributes
    ----------
    mixes : ndarray of shape (r, r)
        Each row is such a direction, as a mix of the free axes.
    shares : ndarray of shape (r,)
        Its information, which is the share of the complete information that the data show.
    least : float
        The share up to which a direction is not identified.
    gain : float
        By how much the objective could still rise.
    """

    mixes: np.ndarray
    shares: np.ndarray
    least: float
    gain: float


def observed_information(surface: Surface, axes: Axes) -> Information:
    """Return minus the Hessian of the objective, by one pass for each axis that has a gradient."""
    size, first = _step_size(surface), surface.slopes(surface.model, surface.statistics)
    moves, turns = np.zeros((2, len(axes.free), len(first)))
    rises = np.zeros(len(axes.free))
    for i, axis in enumerate(axes.free):
        model = surface.at(size * axis)
        statistics = model.expect(surface.data)
        moves[i], turns[i] = surface.change(model), surface.slopes(model, statistics) - first
        rises[i] = statistics.log_likelihood + model.log_prior - surface.objective
    # Row i is known if axis i has a gradient, and then gives column i too.
    known = axes.has_gradient[:, None] * 1.0
    hessian = known * (moves @ turns.T) / size**2
    hessian = (hessian + hessian.T) / np.maximum(known + known.T, 1)
    if len(others := np.flatnonzero(~axes.has_gradient)):
        steps = size**0.5 * axes.free[others]
        bends = second_differences(surface.objective_at, surface.objective, steps)
        hessian[np.ix_(others, others)] = bends / size
    for block in surface.blocks:
        for chart, name, indices in block.charts:
            if block.has_gradient and chart.kind.is_curved:
                bends = _bending(chart, surface.origin[indices], surface.gradient[name])
                hessian += axes.free[:, indices] @ bends @ axes.free[:, indices].T

    shares, mixes = np.linalg.eigh(-hessian)
    slopes = (rises / size - size / 2 * hessian.diagonal()) @ mixes
    bending = 10 * np.linalg.norm(slopes) / np.sqrt(surface.data.total_weight)
    least = float(np.clip(bending, *LEAST_SHARE))
    gain = (slopes**2 / np.where(shares > least, shares, 1)).sum() / 2
    return Information(mixes.T, shares, least, float(gain))


def _step_size(surface: Surface) -> float:
    return min(STEP_FACTOR * surface.rounding**0.5, LONGEST_STEP)


def _bending(chart: Chart, origin: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Return what a curved constraint adds to the Hessian, as the gradient presses against it."""

    def height(step: np.ndarray) -> float:
        return float(np.vdot(gradient, chart.from_vector(origin + step) - chart.reference))

    steps = COARSE_STEP / 10 * np.eye(len(origin))
    return second_differences(height, height(0 * origin), steps) / (COARSE_STEP / 10) ** 2


def score_products(surface: Surface, directions: np.ndarray, units: Units) -> np.ndarray:
    """Return the covariance, (r, r), of the objective's slopes along some directions.

    It is taken from how the slopes of independent units scatter, in one scoring pass for each.
    """
    size, r = _step_size(surface), len(directions)
    models = [surface.model, *(surface.at(size * direction) for direction in directions)]
    products, total, squares = np.zeros((r, r)), np.zeros(r), 0.0
    totals = np.zeros((units.n_clusters, r))
    for items, _ in units.data.blocks(r):
        slopes = _item_slopes(models, units.data.take(items)) / size
        weights = units.weights[items]
        if units.clusters is not None:
            np.add.at(totals, units.clusters[items], weights[:, None] * slopes)
            continue
        factors = weights if units.are_counts else weights**2
        products += slopes.T @ (factors[:, None] * slopes)
        total, squares = total + factors @ slopes, squares + factors.sum()
    if units.clusters is not None:
        products, total, squares = totals.T @ totals, totals.sum(axis=0), len(totals)
    # Under a prior the slopes do not add up to 0, and sampling weights have no mean to take out.
    return products - units.are_counts * np.outer(total, total) / squares


def _item_slopes(models: list[LatentModel], data: Dataset) -> np.ndarray:
    """Return each item's gain, (n_items, r), from the first model to each of the others."""
    scores = np.array([model.item_scores(data) for model in models])
    scores[:, scores[0] == -np.inf] = 0  # such an item has no weight
    return (scores[1:] - scores[0]).T
