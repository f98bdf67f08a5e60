"""The statistics of factor analysers, which need no (D, D) matrix."""

from typing import Any, Self

import numpy as np

from .._core.blas import serial_blas
from ..bayes.moments import Moments
from ..parameters import matrices


class FactorMoments(Moments):
    """Of a scatter matrix, only the diagonal and the product with a projection onto the factors.

    Moments with a whole scatter matrix, as version 0.1.0 stored, can be added to these.

    Attributes
    ----------
    projection : ndarray of shape (K, D, R)
        A row that deviates from the centre by d has the expected factors h = ``d @ projection``.
    cross : ndarray of shape (K, D, R)
        The sums of d h'.
    """

    @classmethod
    def of_scatter(cls, moments: Moments, projection: np.ndarray) -> Self:
        """Return what is needed of moments that have a whole scatter matrix."""
        members = vars(moments) | {"second": matrices.diagonal(moments.second).copy()}
        return cls(**members, projection=projection, cross=moments.second @ projection)

    @property
    def factor_scatter(self) -> np.ndarray:
        """The sums of h h', (K, R, R)."""
        return self.projection.mT @ self.cross

    @property
    def slopes(self) -> np.ndarray:
        """The regression of d on h, (K, D, R)."""
        return self.cross @ np.linalg.pinv(self.factor_scatter, 1e-12, hermitian=True)

    def about(self, centres: np.ndarray) -> Self:
        """Return the same moments, taken about other points."""
        moved, shift = super().about(centres), centres - self.centres
        lost = self._times_factors(shift, self.first) + self._times_factors(moved.first, shift)
        return moved.replace(projection=self.projection, cross=self.cross - lost)

    def _times_factors(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a[:, :, None] * np.einsum("kd,kdr->kr", b, self.projection)[:, None, :]

    def onto(self, projection: np.ndarray) -> Self:
        """Return the moments under another projection, as online EM needs those of the past.

        The scatter is taken as the part that the old factors explain (Nystrom's approximation).
        That is exact if the new factors are a linear map of the old.
        """
        if projection.shape != self.projection.shape:
            raise ValueError("These statistics come from models with different n_factors.")
        if np.array_equal(projection, self.projection):
            return self
        centred = self.about(self.means)
        cross = centred.slopes @ (centred.cross.mT @ projection)
        return centred.replace(projection=projection, cross=cross)

    def layout(self) -> dict[str, Any]:
        """Return the shapes of the moments with a whole scatter matrix, which these stand for."""
        K, D = self.first.shape
        return {"counts": (K,), "centres": (K, D), "first": (K, D), "second": (K, D, D)}

    @serial_blas
    def __add__(self, other: Any) -> Self:
        if type(other) is Moments and other.layout() == self.layout():
            other = self.of_scatter(other, self.projection).with_origin(other.origin)
        return super().__add__(other)

    __radd__ = __add__

    def _plus(self, other: Self) -> Self:
        return super()._plus(other.onto(self.projection)).replace(projection=self.projection)

    def __mul__(self, factor: float) -> Self:
        return super().__mul__(factor).replace(projection=self.projection)

    __rmul__ = __mul__
