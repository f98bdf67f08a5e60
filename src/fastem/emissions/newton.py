"""Newton steps from statistics that add up, for M-steps that have no closed form."""

from typing import Self

import numpy as np

from ..em.statistics import Statistics

# What is added to each curvature, so that a step along a flat direction is short and not noise.
RELATIVE_RIDGE = 1e-11  # relative to the curvature; about 1000 times its rounding error
RIDGE_PER_ROW = 1e-13  # a fit stops about where a probability or a rate falls below this


class Expansion(Statistics):
    """The expected log-likelihood to second order about a point, for each component and column.

    Sums that were taken about different points still add up, which online EM needs.

    Attributes
    ----------
    counts : ndarray of shape (K,)
    seen : ndarray of shape (K, D)
        The counts of the values that are not missing.
    point, gradient : ndarray of shape (K, D, N)
    information : ndarray of shape (K, D, N, N)
        Minus the Hessian, or an approximation that equals it near the maximum.
    """

    def about(self, point: np.ndarray) -> Self:
        """Return the same quadratic, about another point."""
        change = (self.information @ (point - self.point)[..., None])[..., 0]
        return self.replace(point=point, gradient=self.gradient - change)

    def _plus(self, other: Self) -> Self:
        point = np.where((self.seen >= other.seen)[..., None], self.point, other.point)
        return Statistics._plus(self.about(point), other.about(point)).replace(point=point)

    def __mul__(self, factor: float) -> Self:
        return super().__mul__(factor).replace(point=self.point)

    __rmul__ = __mul__


def ridged(information: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Return a copy, (..., N, N), that can be inverted, given the rows behind it, (...)."""
    information = information.copy()
    diagonal = np.einsum("...ii->...i", information)
    diagonal += RELATIVE_RIDGE * diagonal + (RIDGE_PER_ROW * seen + 1e-300)[..., None]
    return information


def newton_step(
    gradient: np.ndarray, information: np.ndarray, basis: np.ndarray | None = None
) -> np.ndarray:
    """Return the steps, (..., N), to the maxima of quadratics.

    With a `basis`, (..., N, N), a step is a mix of its columns. Those that are 0 are ignored.
    """
    column = gradient[..., None]
    if basis is None:
        return np.linalg.solve(information, column)[..., 0]
    within = basis.mT @ information @ basis
    np.einsum("...ii->...i", within)[...] += ~basis.any(axis=-2)
    return (basis @ np.linalg.solve(within, basis.mT @ column))[..., 0]
