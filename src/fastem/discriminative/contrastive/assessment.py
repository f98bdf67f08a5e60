"""How far a noise-contrastive fit can be trusted."""

from typing import Any, NamedTuple

import numpy as np

from ...data.warnings import listing
from ...em.loop import Run
from ...em.statistics import Statistics
from ...exceptions import DegenerateFitWarning, NoiseWarning, warn
from .curvature import Curvature
from .regression import Regression, Terms, has_full_curvature

LEAST_OVERLAP = 0.02
SPARSE_NOISE = 1000.0  # where the density is this many times the noise's, hardly any noise falls
MOST_UNCOVERED = 0.01
RUNAWAY = 0.5  # Newton's step keeps adding about 1 to the logits that have no finite optimum
ADVICE = "Choose noise that is more like the data, or raise noise_ratio."


class Assessment(NamedTuple):
    """The `overlap` of data and noise, and the parameters' `covariance` for small models."""

    overlap: float
    covariance: np.ndarray | None
    is_undetermined: Any


def assess(regression: Regression, run: Run, noise_weight: float) -> Assessment:
    """Measure the fit, and report what is wrong with it.

    `noise_weight` includes the noise that fell outside the support.
    """
    parameters, statistics = run.origin.parameters, run.statistics
    is_full, curvature = has_full_curvature(parameters), Curvature(statistics.curvature)
    step, data_weight = curvature.solve(statistics.gradient), regression.data.weights.sum()
    ratio = noise_weight / data_weight

    def job(terms: Terms) -> Statistics:
        (_, errors, variances), weights = terms.classified(), terms.points.weights
        moves = (terms.slopes @ step[:-1] + step[-1]) ** 2
        # A row of the data stands for `weight` draws, and a row of the noise for one.
        squares = weights * errors**2 * (1 if terms.points.sign > 0 else weights)
        return Statistics(
            confused=weights @ abs(errors),
            uncovered=weights @ (terms.logits > np.log(SPARSE_NOISE / ratio)),
            # Positive if the remaining gain comes from rows whose logits are still diverging.
            running=(weights * variances * moves) @ (moves - RUNAWAY**2),
            total=terms.total(weights * errors),
            scatter=terms.scatter(squares, True) if is_full else 0.0,
        )

    data: Any
    noise: Any
    data, noise = (
        sum(regression.over(side, parameters, job)) for side in (regression.data, regression.noise)
    )
    overlap = min(1.0, data.confused / data_weight * (1 + ratio) / ratio)
    if data.confused < 0.5 * regression.data.weights.min() and overlap < LEAST_OVERLAP:
        raise ValueError(
            f"The noise is too easy to tell from the data: they do not overlap at all. {ADVICE}"
        )
    if overlap < LEAST_OVERLAP:
        warn(
            f"The noise is too easy to tell from the data: they overlap by {overlap:.2%}, so few "
            f"rows inform the estimate. {ADVICE}",
            NoiseWarning,
        )
    elif data.uncovered > MOST_UNCOVERED * data_weight:
        warn(
            f"The noise does not cover the data: {data.uncovered / data_weight:.1%} of the rows "
            f"lie where hardly any noise falls, so the fit there is extrapolated. {ADVICE}",
            NoiseWarning,
        )
    if not is_full:
        return Assessment(overlap, None, None)

    is_settled = run.converged and regression.density.features is not None
    if is_settled and data.running + noise.running > 0:
        warn(
            "Some coefficients are still growing, and may have no finite estimate: a feature "
            "occurs in the data alone, or in the noise alone. Remove it, or set a penalty.",
            DegenerateFitWarning,
        )
    if (is_undetermined := curvature.is_undetermined)[:-1].any():
        named = listing([f"coef_[{j}]" for j in np.flatnonzero(is_undetermined[:-1])])
        warn(
            f"The data do not determine {named}: their features or gradients are constant, or "
            "depend on each other. Their standard errors are infinite. Remove the redundant "
            "ones, or set a penalty.",
            DegenerateFitWarning,
        )
    # The sandwich estimate, for two samples of fixed sizes. It does not assume a true model.
    scatter = data.scatter - np.outer(data.total, data.total) / data_weight
    n_drawn = noise_weight / regression.noise.weights[0]
    scatter += noise.scatter - np.outer(noise.total, noise.total) / n_drawn
    inverse = curvature.inverse()
    return Assessment(overlap, inverse @ scatter @ inverse, is_undetermined)
