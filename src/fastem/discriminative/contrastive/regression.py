"""The logistic regression of data against noise, summed over blocks of rows.

Its parameters are a density's coefficients, and then an intercept.
"""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ...data.checks import is_sparse
from ...em.statistics import Statistics
from .densities import Density
from .points import Points

BLOCK_VALUES = 1 << 18  # slopes; few enough to stay in the cache
MOST_DENSE = 500  # the most coefficients for which the full Hessian is computed


class Terms(NamedTuple):
    """Rows under given parameters, less those where the density is 0."""

    points: Points
    slopes: Any  # (n, P)
    logits: np.ndarray

    def classified(self) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the log-likelihood, and each row's first and negated second derivative."""
        margins = self.points.sign * self.logits
        odds = np.exp(-abs(margins))
        likelier = 1 / (1 + odds)
        log_likelihood = self.points.weights @ (np.minimum(margins, 0) + np.log(likelier))
        errors = np.where(margins > 0, odds * likelier, likelier)
        return float(log_likelihood), self.points.sign * errors, odds * likelier * likelier

    def total(self, factors: np.ndarray) -> np.ndarray:
        """Return the sum of the slopes times `factors`, with the intercept's last: (P + 1,)."""
        return np.append(factors @ self.slopes, factors.sum())

    def scatter(self, factors: np.ndarray, is_full: bool) -> np.ndarray:
        """Return the weighted sum of their outer products, (P + 1, P + 1), or its diagonal."""
        if not is_full:
            return np.append(factors @ (self.slopes * self.slopes), factors.sum())
        scaled = self.slopes * np.sqrt(factors)[:, None]
        inner, border = scaled.T @ scaled, self.total(factors)
        scatter = np.empty((len(border), len(border)))
        scatter[:-1, :-1] = inner.toarray() if is_sparse(inner) else inner
        scatter[-1] = scatter[:, -1] = border
        return scatter


@dataclass(eq=False)
class Regression:
    """Data and noise, and the density that is to tell them apart.

    Attributes
    ----------
    density : Density
    data, noise : Points
    penalty : float
        Half of this times the squared coefficients is subtracted from the objective.
    centre : ndarray of shape (P,) or None
        Subtracted from dense features, so that their sums do not cancel.
    row_width : int
        How many slopes a row has, not counting the zeros of a sparse matrix.
    pool : Executor or None
    """

    density: Density
    data: Points
    noise: Points
    penalty: float
    centre: np.ndarray | None
    row_width: int
    pool: Executor | None

    def thinned(self, step: int) -> Self:
        """Return the regression on one row in `step`, with the penalty scaled to match."""
        data, noise = (side.take(slice(None, None, step)) for side in (self.data, self.noise))
        return replace(self, data=data, noise=noise, penalty=self.penalty / step)

    def terms(self, points: Points, parameters: np.ndarray) -> Terms:
        """Evaluate the density. The logits are NaN if it rules out a row of the data."""
        coef, density = parameters[:-1], self.density
        if density.features is not None:
            slopes = density.slopes(points.X, coef)
            slopes = slopes if self.centre is None else slopes - self.centre
            if not np.isfinite(values := slopes @ coef).all():
                density.require_finite(points.X, slopes)
            return Terms(points, slopes, values + points.offsets + parameters[-1])
        logits = density.values(points.X, coef) + points.offsets + parameters[-1]
        if points.sign < 0 and not (is_inside := logits != -np.inf).all():
            points, logits = points.take(is_inside), logits[is_inside]
        if not len(logits) or not np.isfinite(logits).all():
            return Terms(points, np.zeros((len(logits), len(coef))), logits * np.nan)
        slopes = density.slopes(points.X, coef)
        density.require_finite(points.X, slopes)
        return Terms(points, slopes, logits)

    def over(self, side: Points, parameters: np.ndarray, job: Callable[[Terms], Any]) -> Iterator:
        """Do a job on each block. Blocks depend on the size alone, and come back in order."""
        step = max(256, BLOCK_VALUES // max(8, self.row_width))

        def run(first: int) -> Any:
            with ignoring_overflow():
                return job(self.terms(side.take(slice(first, first + step)), parameters))

        firsts = range(0, len(side.X), step)
        return self.pool.map(run, firsts) if self.pool and len(firsts) > 1 else map(run, firsts)

    def sum(self, parameters: np.ndarray, job: Callable[[Terms], Statistics]) -> Any:
        """Add up a job over the data and the noise."""
        return sum(sum(self.over(side, parameters, job)) for side in (self.data, self.noise))

    def penalties(self, n_parameters: int) -> np.ndarray:
        """Return the penalty's curvature, (P + 1,). It leaves the intercept free."""
        return np.append(np.full(n_parameters - 1, self.penalty), 0)

    def statistics(self, parameters: np.ndarray) -> Statistics:
        """Return the objective, its `gradient`, and its Gauss-Newton `curvature`.

        The last is negated, and is only the diagonal if the coefficients are many. Unless the
        density is log-linear, `leverage` holds the slopes' mean squares.
        """
        is_full = has_full_curvature(parameters)
        total_weight = self.data.weights.sum() + self.noise.weights.sum()

        def job(terms: Terms) -> Statistics:
            log_likelihood, errors, variances = terms.classified()
            shares = terms.points.weights / total_weight
            return Statistics(
                log_likelihood=log_likelihood,
                leverage=0.0 if self.density.features else terms.scatter(shares, False),
                gradient=terms.total(terms.points.weights * errors),
                curvature=terms.scatter(terms.points.weights * variances, is_full),
            )

        penalties = self.penalties(len(parameters))
        return self.sum(parameters, job) + Statistics(
            log_likelihood=-0.5 * (penalties * parameters) @ parameters,
            leverage=0.0 if self.density.features else np.zeros(len(parameters)),
            gradient=-penalties * parameters,
            curvature=np.diag(penalties) if is_full else penalties,
        )


def has_full_curvature(parameters: np.ndarray) -> bool:
    """Return whether there are few enough parameters for Newton's method and standard errors."""
    return len(parameters) <= MOST_DENSE + 1


def ignoring_overflow() -> contextlib.AbstractContextManager:
    """Silence NumPy where a step may have gone too far; the objective will show it."""
    return np.errstate(over="ignore", invalid="ignore", divide="ignore")
