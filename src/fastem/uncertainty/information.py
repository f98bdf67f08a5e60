"""The observed information, and the sandwich.

References
----------
Jamshidian and Jennrich (2000). Standard errors for EM estimation. Journal of the Royal Statistical
Society, Series B.

White (1982). Maximum likelihood estimation of misspecified models. Econometrica.
"""

from typing import NamedTuple

import numpy as np

from ..data import Dataset
from ..data.dataset import BLOCK_VALUES
from ..inference.model import LatentModel
from ..parameters.constraints import Chart
from .axes import COARSE_STEP, Axes
from .surface import Surface, second_differences
from .units import Units

# The best step for a forward difference, in standard errors, is about the square root of the
# rounding error. This multiple allows for further errors, and biases the Hessian by about 1e-6.
STEP_FACTOR = 30
LONGEST_STEP = 0.01  # for data so far from 0 that the above would cost over 0.1%
# A direction is unidentified if its observed information is below this share of the complete-data
# information. The first is the precision of the differences. A fit that stopped short of its
# maximum can give a flat direction up to the second.
LEAST_SHARE = 1e-6, 1e-3
BLOCK_ROWS = 8192  # few enough to stay in the cache, and enough to outweigh the cost of a call


class Information(NamedTuple):
    """The eigendecomposition of the observed information.

    Attributes
    ----------
    mixes : ndarray of shape (r, r)
        Each row is an eigenvector, as a linear combination of the free axes.
    shares : ndarray of shape (r,)
        The eigenvalues: the observed information, as a share of the complete-data information.
    least : float
        The share up to which a direction counts as unidentified.
    gain : float
        The increase in the objective that a Newton step would give.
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
    """Return the term that a curved constraint adds to the Hessian of the objective."""

    def height(step: np.ndarray) -> float:
        return float(np.vdot(gradient, chart.from_vector(origin + step) - chart.reference))

    steps = COARSE_STEP / 10 * np.eye(len(origin))
    return second_differences(height, height(0 * origin), steps) / (COARSE_STEP / 10) ** 2


def score_products(surface: Surface, directions: np.ndarray, units: Units) -> np.ndarray:
    """Return the middle of the sandwich: the covariance, (r, r), of the score along r directions.

    It is estimated from the scores of the independent units, in one pass for each direction.
    """
    size, r = _step_size(surface), len(directions)
    models = [surface.model, *(surface.at(size * direction) for direction in directions)]
    products, total, squares = np.zeros((r, r)), np.zeros(r), 0.0
    totals = np.zeros((units.n_clusters, r))
    for items, _ in units.data.blocks(BLOCK_VALUES // BLOCK_ROWS):
        gains, weights = _item_gains(models, units.data.take(items)), units.weights[items]
        if units.clusters is not None:
            np.add.at(totals, units.clusters[items], (gains * weights).T)
            continue
        factors = weights if units.are_counts else weights**2
        total, squares = total + gains @ factors, squares + factors.sum()
        gains *= np.sqrt(factors)
        products += gains @ gains.T
    if units.clusters is not None:
        products, total, squares = totals.T @ totals, totals.sum(axis=0), len(totals)
    # Centre the scores, which under a prior do not add up to 0. Sampling weights are not centred.
    products -= units.are_counts * np.outer(total, total) / squares
    return (products + _prior_information(surface, models)) / size**2


def _prior_information(surface: Surface, models: list[LatentModel]) -> np.ndarray | float:
    """Return the prior's part of the covariance, treating it as further observations.

    Without it, the start distribution of a single sequence would seem to be known exactly.
    """
    if not surface.model.log_prior:
        return 0.0
    none = 0 * surface.statistics
    moves = np.array([surface.change(model) for model in models])[1:]
    slopes = np.array([surface.slopes(model, none) for model in models])
    products = moves @ (slopes[0] - slopes[1:]).T
    return (products + products.T) / 2


def _item_gains(models: list[LatentModel], data: Dataset) -> np.ndarray:
    """Return each item's gain, (r, n_items), from the first model to each of the others."""
    gains, first = np.zeros((len(models) - 1, data.n_items)), models[0].item_scores(data)
    is_possible = first > -np.inf  # any other has no weight
    for own, model in zip(gains, models[1:], strict=True):
        np.subtract(model.item_scores(data), first, out=own, where=is_possible)
    return gains
