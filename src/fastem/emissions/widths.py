"""Keeping univariate families from collapsing onto a repeated value."""

from abc import abstractmethod
from typing import Self

import numpy as np

from ..data import Dataset
from ..data.resolution import measure_rounding
from ..em.statistics import Statistics
from .base import Collapse, Emission
from .floors import COLLAPSE_FEE, rounding_factor, widened

NARROWEST = 1e-9**0.5  # the sums of a narrower component lose its spread to cancellation
WIDEST_FLOOR = 0.5  # a component this wide has not collapsed, however coarse the rounding
TOUCHING = 1.02  # a width below this multiple of the floor counts as being at the floor


class RoundingFloor(Emission):
    """A family whose spread goes with its location, so that only rounding sets its floor.

    Attributes
    ----------
    floor : ndarray of shape (D,) or None
        The least variance of a component, if the training data had a rounded column.
    """

    floor: np.ndarray | None = None
    # columns whose floor was raised so that collapse cannot gain likelihood
    is_widened: np.ndarray | None = None

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        if not (factor := rounding_factor(frames, n_components)):
            return self.replace(floor=None, is_widened=None)
        floor, is_widened = widened(factor * measure_rounding(frames), frames)
        return self.replace(floor=floor if floor.any() else None, is_widened=is_widened)


class Narrowing(RoundingFloor):
    """A family with a *width*: about its standard deviation, in a unit that its location sets."""

    @abstractmethod
    def _widths(self) -> np.ndarray:
        """Return the widths, (K, D)."""

    @abstractmethod
    def _widened_to(self, widths: np.ndarray) -> Self:
        """Return a copy that is at least this wide, (K, D), at the same location."""

    def _units(self) -> np.ndarray | float:
        """Return what a width of 1 is in the data's units, (K, D)."""
        return 1.0

    def _least_widths(self) -> np.ndarray | float:
        if self.floor is None:
            return NARROWEST
        least = np.sqrt(self.floor) / np.maximum(self._units(), 1e-150)
        return least.clip(NARROWEST, WIDEST_FLOOR)

    def _allowed_widths(self, present: Self) -> np.ndarray:
        """Return the least widths for an update to this location.

        The floor depends on the location. A component that is already narrower may stay so, because
        widening it could lower the objective.
        """
        return np.minimum(self._least_widths(), present._widths())

    def bounded(self) -> Self:
        widths = self._widths()
        if not np.count_nonzero(is_low := widths < (least := self._least_widths())):
            return self
        for is_frozen in self.frozen.values():
            is_low &= ~is_frozen[:, None]
        return self._widened_to(np.where(is_low, least, NARROWEST**2))

    def _own_variances(self) -> np.ndarray | None:
        return np.square(np.minimum(self._widths(), np.pi) * self._units())

    def _collapse(self, statistics: Statistics) -> Collapse | None:
        widths = self._widths()
        is_flat = (widths < TOUCHING * self._least_widths()) & (statistics.seen > 0)
        if self.is_widened is not None:
            is_flat &= ~self.is_widened
        if not np.count_nonzero(is_flat):
            return None
        places = self._location()
        assert places is not None
        is_constant = is_flat.all(axis=0) & (np.ptp(places, axis=0) <= 1e-6 * abs(places[0]))
        gains = (statistics.seen + 1) * -np.log(NARROWEST)
        penalty = (is_flat * np.where(widths < TOUCHING * NARROWEST, gains, COLLAPSE_FEE)).sum()
        return Collapse(np.vstack([is_flat, is_constant]).astype(float), penalty)
