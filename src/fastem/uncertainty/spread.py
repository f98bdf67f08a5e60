"""The delta method and bootstrap percentiles: errors and intervals of any quantity."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..data.checks import check_number
from ..parameters.constraints import Limits

FREE, FIXED, BOUNDARY, UNIDENTIFIED = "free", "fixed", "boundary", "unidentified"


def check_level(level: float) -> None:
    """Raise a ValueError unless `level` is a confidence level."""
    if not 0 < check_number("level", level) < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")


class Interval(NamedTuple):
    """The lower and upper ends of confidence intervals.

    For a whole model, ``interval.means_`` is short for
    ``(interval.lower.means_, interval.upper.means_)``.

    Attributes
    ----------
    lower, upper : ndarray, or an object with the model's attributes
        NaN where there is no standard error.
    """

    lower: Any
    upper: Any

    def __getattr__(self, name: str) -> "Interval":
        if name.startswith("_") or isinstance(self.lower, np.ndarray | np.generic):
            raise AttributeError(f"An interval has a lower and an upper end, and no {name!r}.")
        return Interval(getattr(self.lower, name), getattr(self.upper, name))


@dataclass(frozen=True, eq=False)
class Estimate:
    """An estimated quantity of any shape, with its standard error.

    Attributes
    ----------
    value : ndarray
        The estimate.
    error : ndarray
        Its standard error, which is NaN wherever the status is not "free".
    status : ndarray of str
        "free" if it has a standard error; "fixed" if it is frozen or follows from the model's
        structure; "boundary" if it is at an end of its range, or on a variance floor; or
        "unidentified" if other values fit the data equally well.
    limits : tuple
        The lowest and the highest value that it can have.
    draws : ndarray of shape (n_resamples, ...) or None
        After a bootstrap, its value in each resample.
    """

    value: np.ndarray
    error: np.ndarray
    status: np.ndarray
    limits: Limits = field(repr=False)
    draws: np.ndarray | None = field(repr=False)

    def interval(self, level: float = 0.95) -> Interval:
        """Return a confidence interval that stays within the quantity's limits.

        A bootstrap gives a percentile interval. The other methods give a Wald interval: on the
        logit scale if the quantity has two limits, and on the log scale if it has one.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        Interval
            The pair (lower, upper), each in the shape of `value`.
        """
        check_level(level)
        tails = np.array([1 - level, 1 + level]) / 2
        with np.errstate(all="ignore"):
            if self.draws is None:
                ends = self._moved(np.multiply.outer(scipy.special.ndtri(tails), self.error))
            else:
                ends = np.quantile(self.draws, tails, axis=0, method="weibull")
        return Interval(*np.where(self.status == FREE, ends, np.nan))

    def _moved(self, changes: np.ndarray) -> np.ndarray:
        """Return the value plus changes that are applied on the logit, log or linear scale."""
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
    """The delta method, applied to a quantity's values under a list of models.

    The list holds, in order: the estimate; `n_inward` models, in each of which one parameter has
    been moved off its boundary; r models one step forward; the r models one step back; and the
    fits of any bootstrap.

    Attributes
    ----------
    n_inward : int
        The number of parameters on a boundary.
    loadings : ndarray of shape (n_identified, r)
        Turns the r central differences into independent components of the standard error.
    doubts : ndarray of shape (r - n_identified, r)
        The same along the unidentified directions, where it gives only a lower bound.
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
