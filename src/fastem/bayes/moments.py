"""A Gaussian's sufficient statistics: first and second moments."""

from typing import Self

import numpy as np

from .._core import kernels
from ..em.statistics import Statistics


class Moments(Statistics):
    """The weighted sums of x - c and of its outer product, for a centre c in each component.

    The centres lie near the data, so the variances stay accurate however far the data are from 0.

    Attributes
    ----------
    counts : ndarray of shape (K,)
        The sums of the weights.
    centres : ndarray of shape (K, D)
        The points about which the moments are taken.
    first : ndarray of shape (K, D)
        The sums of x - c.
    second : ndarray of shape (K, D) or (K, D, D)
        The sums of its squares, or of its outer products.
    """

    @classmethod
    def unpack(cls, totals: np.ndarray, centres: np.ndarray, is_diagonal: bool) -> Self:
        """Return the moments in the flat array of sums that a Gaussian kernel writes."""
        K, D = centres.shape
        table = totals.reshape(K, -1)
        second = table[:, 1 + D :]
        if not is_diagonal:
            second = kernels().unpack_symmetric(second, D)
        return cls(counts=table[:, 0], centres=centres, first=table[:, 1 : 1 + D], second=second)

    @property
    def means(self) -> np.ndarray:
        """Each component's average, or its centre if it has no data."""
        return kernels().moment_means(self.counts, self.centres, self.first)

    def about(self, centres: np.ndarray) -> Self:
        """Return the same moments, taken about other points."""
        first, second = kernels().move_moments(
            self.counts, self.centres, self.first, self.second, centres
        )
        return type(self)(counts=self.counts, centres=centres, first=first, second=second)

    def pooled(self) -> Self:
        """Return the moments of all the components together, as one."""
        middle = np.average(self.means, 0, self.counts)
        moved = self.about(np.broadcast_to(middle, self.first.shape))
        sums = {name: getattr(moved, name).sum(0)[None] for name in ("counts", "first", "second")}
        return moved.replace(centres=middle[None], **sums)

    def _plus(self, other: Self) -> Self:
        # Keep the centre of whichever side has the larger count, as it is nearer to most rows.
        centres = np.where((self.counts >= other.counts)[:, None], self.centres, other.centres)
        return Statistics._plus(self.about(centres), other.about(centres)).replace(centres=centres)

    def __mul__(self, factor: float) -> Self:
        return super().__mul__(factor).replace(centres=self.centres)

    __rmul__ = __mul__
