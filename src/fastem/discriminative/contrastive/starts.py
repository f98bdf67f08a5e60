"""The initialisation of a noise-contrastive fit."""

import numpy as np

from ...em.statistics import Statistics
from .curvature import Curvature
from .densities import Density
from .points import Points
from .regression import Regression, Terms, has_full_curvature, ignoring_overflow

N_CHECKED_ROWS = 64
BLOCK_ROWS = 1 << 14


def imitating_noise(regression: Regression, n_coefficients: int) -> np.ndarray:
    """Return the log-linear density whose logits are nearest to 0, where every row counts."""
    parameters = np.zeros(n_coefficients + 1)
    if not has_full_curvature(parameters):
        return balanced(regression, parameters[:-1])

    def job(terms: Terms) -> Statistics:
        weights = terms.points.weights
        # Cauchy weights keep a few rows in the far tail of the noise from deciding the start.
        weights = weights / (1 + (0.1 * (terms.logits - typical)) ** 2)
        return Statistics(
            pull=terms.total(-weights * terms.logits), scatter=terms.scatter(weights, True)
        )

    typical = np.median(regression.data.offsets)
    sums = regression.sum(parameters, job)
    return Curvature(sums.scatter + np.diag(regression.penalties(len(parameters)))).solve(sums.pull)


def balanced(regression: Regression, coef: np.ndarray) -> np.ndarray:
    """Return these coefficients, with the intercept that suits the median row of the data."""
    logits = regression.over(regression.data, np.append(coef, 0), lambda terms: terms.logits)
    odds = regression.data.weights.sum() / regression.noise.weights.sum()
    return np.append(coef, np.log(odds) - np.median(np.concatenate(list(logits))))


def require_sound_start(density: Density, points: Points, coef: np.ndarray) -> None:
    """Raise a ValueError unless the log-density is finite on data, and finite or -inf on noise."""
    for first in range(0, len(points.X), BLOCK_ROWS):
        X = points.X[first : first + BLOCK_ROWS]
        values = density.values(X, coef)
        is_valid = np.isfinite(values) if points.sign > 0 else values < np.inf
        if not is_valid.all():
            row, side = is_valid.argmin(), "data" if points.sign > 0 else "noise"
            raise ValueError(
                f"With coef_init, log_density is {values[row]} at x = {X[row]}, in the {side}. "
                "Choose coef_init so that it is finite."
            )


def check_gradient(regression: Regression, coef: np.ndarray, rng: np.random.Generator) -> None:
    """Raise a ValueError unless some finite difference confirms the user's gradient."""
    density, data = regression.density, regression.data
    X = data.take(slice(None, None, 1 + len(data.X) // N_CHECKED_ROWS)).X
    slopes = density.slopes(X, coef)
    sizes = np.sqrt(np.ones(len(X)) @ (slopes * slopes) / len(X))
    direction = rng.choice([-1, 1], len(coef)) * (sizes > 0) / np.maximum(sizes, 1e-150)
    predicted = slopes @ direction
    for length in 10.0 ** -np.arange(2, 14):  # the right one depends on curvature and rounding
        with ignoring_overflow():
            ahead, behind = (density.values(X, coef + s * direction) for s in (length, -length))
            errors = abs((ahead - behind) / (2 * length) - predicted)
        if np.mean(errors <= 1e-2 * abs(predicted).mean()) > 0.9:  # a few rows may be at a kink
            return
    raise ValueError(
        "gradient is not the derivative of log_density with respect to the coefficients: finite "
        "differences at coef_init disagree with it."
    )
