"""The statistics of Gaussians that are seen through known errors.

References
----------
Bovy, Hogg and Roweis (2011). Extreme deconvolution: inferring complete distribution functions from
noisy, heterogeneous and incomplete observations. Annals of Applied Statistics.
"""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._core import kernels
from ..bayes.moments import Moments
from ..em.statistics import Statistics
from ..parameters import matrices
from ..parameters.covariances import Decomposed
from ..parameters.tree import Arrays

if TYPE_CHECKING:
    from .gaussian import Gaussian

RIDGE = 1e-13  # of a precision, which is singular if a column has no values


class Deconvolved(Moments):
    """The expected moments of the true values, with the sums that they follow from.

    Let T be a component's covariance plus a row's errors, and u = T^-1 (x - mean). Statistics that
    were taken under other parameters add up as plain `Moments`.

    Attributes
    ----------
    pulls : ndarray of shape (K, D)
        The sums of u.
    precisions, squares : ndarray of shape (K, D, D)
        Those of T^-1 and of u u', or their diagonals, (K, D), if T is diagonal.
    covariances : ndarray
        The components' own.
    """

    @classmethod
    def of(cls, totals: np.ndarray, family: "Gaussian") -> Self:
        """Name the kernel's sums."""
        (K, D), V = family.means.shape, family.covariances
        table = totals.reshape(K, -1)
        counts, pulls = table[:, 0], table[:, 1 : 1 + D]
        precisions, squares = np.hsplit(table[:, 1 + D :], 2)
        if precisions.shape[1] > D or not family.is_diagonal:
            precisions, squares = (kernels().unpack_symmetric(a, D) for a in (precisions, squares))
        second = (counts * V.T).T + _sandwich(V, _shaped(squares - precisions, V))
        return cls(
            counts=counts,
            centres=family.means,
            first=_times(V, pulls),
            second=second,
            pulls=pulls,
            precisions=precisions,
            squares=squares,
            covariances=V,
        )

    @property
    def plain(self) -> Moments:
        """The moments alone."""
        return Moments(
            counts=self.counts, centres=self.centres, first=self.first, second=self.second
        )

    def about(self, centres: np.ndarray) -> Any:
        return self.plain.about(centres)

    def layout(self) -> dict[str, Any]:
        return self.plain.layout()

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, Deconvolved):
            return self.plain + other if isinstance(other, Statistics) else super().__add__(other)
        fixed = {name: vars(self)[name] for name in ("centres", "covariances")}
        is_alike = all(np.array_equal(own, vars(other)[name]) for name, own in fixed.items())
        if is_alike and self.squares.shape == other.squares.shape:
            return Statistics._plus(self, other).replace(**fixed)
        return self.plain + other.plain

    __radd__ = __add__

    def __mul__(self, factor: float) -> Self:
        return super().__mul__(factor).replace(covariances=self.covariances)

    __rmul__ = __mul__

    def _ridge(self, like: np.ndarray) -> np.ndarray:
        """Return what makes the precisions invertible, shaped as `like`."""
        own = matrices.diagonal(self.precisions)
        ridge = np.where(own > 1e-250, RIDGE * own, 1 / matrices.diagonal(self.covariances))
        return ridge if like.ndim == 2 else matrices.as_matrices(ridge)

    def measured(self) -> tuple[Moments, np.ndarray]:
        """Return the moments and the errors of rows that all have the same errors, and these sums.

        The likelihood of those has the same gradient, and about the same curvature.
        """
        V = self.covariances
        precisions, ridge = _shaped(self.precisions, V), self._ridge(V)
        totals = (self.counts * matrices.invert(precisions + ridge).T).T
        is_empty = self.counts < 1e-100
        totals[is_empty], ridge[is_empty] = V[is_empty], 0
        second = _sandwich(totals, _shaped(self.squares, V) + ridge)
        return self.plain.replace(first=_times(totals, self.pulls), second=second), totals - V

    def gradient(self, family: "Gaussian") -> Arrays:
        """Return the derivatives, which keep their digits however small a covariance is."""
        moments, errors = self.measured()
        found = family.replace(covariances=family.covariances + errors, prior=None).gradient(
            moments
        )
        if family.prior is None:
            return found
        return {name: found[name] + own for name, own in family.gradient(0 * self.plain).items()}

    def hastened(self, family: "Gaussian", share: float) -> Moments:
        """Return moments whose update goes further than EM's, by this share of a full step.

        Where the errors are large, EM hardly moves. Here the means take the step of generalised
        least squares, and a covariance V becomes A V A', for A = (precisions^-1 squares)^(1/2).
        That has EM's fixed points, is EM's step if there are no errors, and nears a variance of 0
        geometrically.
        """
        if family.prior is not None or family.reg_covar:
            return self
        counts, form, V = np.maximum(self.counts, 1e-100), family.form, self.covariances
        precisions = self.precisions + self._ridge(self.precisions)
        steps = _times(matrices.invert(precisions), self.pulls)
        steps[family.frozen.get("means", False)] = 0
        if isinstance(form, Decomposed):  # whose constraints that step would not respect
            second = self.about(family.keep("means", self.means)).second
        else:
            moved = _times(precisions, steps)
            outer = moved**2 if V.ndim == 2 else moved[:, :, None] * moved[:, None]
            squares = _shaped(self.squares, V) + self._ridge(V) - (outer.T / counts).T
            below, above = (
                form.estimate(_shaped(own, V).copy(), counts) for own in (precisions, squares)
            )
            second = (self.counts * _sandwich(_ratio(below, above, share / 2), V).T).T
        centres = self.centres + share * steps
        return Moments(counts=self.counts, centres=centres, first=0 * steps, second=second)


def _shaped(sums: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Return matrices, or their diagonals if `like` has only those."""
    return sums if sums.ndim == like.ndim else matrices.diagonal(sums)


def _times(factors: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return factors * vectors if factors.ndim == 2 else (factors @ vectors[..., None])[..., 0]


def _sandwich(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    if outer.ndim == 2:
        return outer * inner * outer
    product = outer @ inner @ outer.mT
    return (product + product.mT) / 2


def _ratio(below: np.ndarray, above: np.ndarray, power: float) -> np.ndarray:
    """Return (below^-1 above)^power, for symmetric matrices or their diagonals."""
    if below.ndim == 2:
        return (above / below).clip(0) ** power
    whitening = matrices.whiten(below)
    values, vectors = np.linalg.eigh(whitening @ above @ whitening.mT)
    left = whitening.mT @ vectors
    return left * values.clip(0)[:, None] ** power @ left.mT @ below
