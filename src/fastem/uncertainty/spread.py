"""From fits near the estimate to the error and the interval of any quantity."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..data.checks import check_number
from ..parameters.constraints import Limits

FREE, FIXED, BOUNDARY, UNIDENTIFIED = "free", "fixed", "boundary", "unidentified"


class Interval(NamedTuple):
    """The two ends of confidence intervals.

    An attribute that the ends have gives its own interval: ``interval.means_`` is
    ``(interval.lower.means_, interval.upper.means_)``.
    """

    lower: Any
    upper: Any

    def __getattr__(self, name: str) -> "Interval":
        if name.startswith("_") or isinstance(self.lower, np.ndarray | np.generic):
            raise AttributeError(f"An interval has a lower and an upper end, and no {name!r}.")
        return Interval(getattr(self.lower, name), getattr(self.upper, name))


@dataclass(frozen=True, eq=False)
class Estimate:
    """A quantity of any shape, with its uncertainty.

    Attributes
    ----------
    value, error : ndarray
        The standard error is NaN wherever the status is not "free".
    status : ndarray of str
        "free"; "fixed" if it is frozen or follows from the model's structure; "boundary" if it is
        at an end of its range, or on a floor; or "unidentified".
    limits : tuple
        The least and the most that it can be.
    draws : ndarray of shape (n_resamples, ...) or None
        Its value in each fit of a bootstrap.
    """

    value: np.ndarray
    error: np.ndarray
    status: np.ndarray
    limits: Limits = field(repr=False)
    draws: np.ndarray | None = field(repr=False)

    def interval(self, level: float = 0.95) -> Interval:
        """Return the lower and the upper ends, which lie within the limits.

        A bootstrap gives percentiles. Otherwise the interval is symmetric in the logit of a
        quantity that has two limits, and in the logarithm of its distance from a single one.
        """
        if not 0 < check_number("level", level) < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
        tails = np.array([1 - level, 1 + level]) / 2
        with np.errstate(all="ignore"):
            if self.draws is None:
                ends = self._moved(np.multiply.outer(scipy.special.ndtri(tails), self.error))
            else:
                ends = np.quantile(self.draws, tails, axis=0, method="weibull")
        return Interval(*np.where(self.status == FREE, ends, np.nan))

    def _moved(self, changes: np.ndarray) -> np.ndarray:
        """Return the value after changes that are made on the scale which has no limits."""
        low, high = self.limits
        above, below = self.value - low, high - self.value
        logit = np.log(above / below) + changes * (1 / above + 1 / below)
        return np.select(
            [np.isfinite(above) & np.isfinite(below), np.isfinite(above), np.isfinite(below)],
            [
                low + (above + below) * scipy.special.expit(logit),
                low + above * np.exp(changes / above),
                high - below * np.exp(-changes / below),
            ],
            self.value + changes,
        )


class Spread(NamedTuple):
    """How a quantity's values under some models near the estimate give its error.

    The first model is the estimate. In each of the next `n_inward`, one parameter has left its
    boundary. Then come r models a step away, the r that are the same step back, and the fits of any
    bootstrap.

    Attributes
    ----------
    n_inward : int
    loadings, doubts : ndarray of shape (any, r)
        They turn a quantity's differences across the steps into independent parts of its error:
        along the identified directions, and the least that it could have along the others.
    """

    n_inward: int
    loadings: np.ndarray
    doubts: np.ndarray

    def estimate(self, values: np.ndarray, limits: Limits) -> Estimate:
        """Return the estimate of a quantity, given its value under each of the models."""
        r = self.loadings.shape[1]
        (centre,), inward, ahead, behind, draws = np.split(
            values, np.cumsum([1, self.n_inward, r, r])
        )
        rounding = 1e-14 * np.nan_to_num(abs(centre), posinf=0)
        with np.errstate(invalid="ignore", over="ignore"):
            freed, varied = (
                np.where(own == centre, 0, abs(own - centre)).max(axis=0, initial=0)
                for own in (inward, np.concatenate([ahead, behind]))
            )
            differences = np.where(varied <= rounding, 0, ahead - behind)
            error, doubt = (
                np.linalg.norm(np.tensordot(own, differences, 1), axis=0)
                for own in (self.loadings, self.doubts)
            )
            is_held = (freed > rounding) & ~(freed < np.maximum(error, doubt))
            cases = [is_held, varied <= rounding, ~(doubt <= error)]
            status = np.select(cases, [BOUNDARY, FIXED, UNIDENTIFIED], FREE)
            error = np.where(status == FREE, draws.std(0, ddof=1) if len(draws) else error, np.nan)
        return Estimate(centre, error[()], status[()], limits, draws if len(draws) else None)
