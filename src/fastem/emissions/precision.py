"""Deciding which Gaussians can be computed in float32, and which need float64."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._core import Kernels
from ..parameters import matrices

if TYPE_CHECKING:
    from .gaussian import Gaussian

# Within these limits, a log-density has an error below 1e-4, and a variance a relative error below
# 1e-4.
LARGEST_TERM = 1e6  # the sum of the squares that cancel in one whitened coordinate
MOST_COLLINEARITY = 1e3
MOST_PRECISION = 1e16  # whose product with a squared value must not overflow
# A component in float64 costs about four times as much, so a whole pass in float64 is then quicker.
MOST_EXACT = 0.25
MANY = 16  # With this many components most float64 terms are pruned, so twice as many are allowed.
WIDE = 16  # With this many columns, accumulating moments costs little compared with scoring.


class ExactPart(NamedTuple):
    """The components whose moments need float64, (H,), and the terms that do, (H, D)."""

    components: np.ndarray
    terms: np.ndarray


def find_exact_part(gaussian: "Gaussian") -> ExactPart | None:
    """Return what needs float64, or None if nothing does."""
    _, most, offset, collinearity, _ = gaussian.extremes
    if most < MOST_PRECISION and offset < LARGEST_TERM and collinearity < MOST_COLLINEARITY:
        return None
    variances = matrices.diagonal(gaussian.covariances)
    with np.errstate(all="ignore"):
        squares = gaussian.whitening**2
        sizes = gaussian.means**2 + variances + LARGEST_TERM / MOST_PRECISION
        if gaussian.is_diagonal:
            components = np.flatnonzero(~(squares * sizes < LARGEST_TERM).all(axis=1))
            return ExactPart(components, np.ones((len(components), sizes.shape[1]), bool))
        terms = ~(np.einsum("kij,kj->ki", squares, sizes) < LARGEST_TERM)
        is_collinear = squares.sum(axis=1) * variances >= MOST_COLLINEARITY
    components = np.flatnonzero((terms | is_collinear).any(axis=1))
    return ExactPart(components, terms[components])


def gains_from_float32(gaussian: "Gaussian") -> bool:
    """Return whether so little needs float64 that a pass in float32 is the quicker."""
    if not gaussian.extremes.least_precision > 1 / MOST_PRECISION:
        return False
    if (exact := gaussian.exact_part) is None:
        return True
    K, D = gaussian.means.shape
    if gaussian.is_diagonal or D < WIDE:
        return len(exact.components) <= MOST_EXACT * K
    return np.count_nonzero(exact.terms) <= MOST_EXACT * K * D * (2 if K >= MANY else 1)


def keep_exact(kernel: "Kernels.Gaussian", gaussian: "Gaussian") -> None:
    """Tell a float32 kernel what to do in float64."""
    if (exact := gaussian.exact_part) is None or not len(exact.components):
        return
    rows = gaussian.whitening[exact.components]
    constants = np.log(matrices.diagonal(rows) / np.sqrt(2 * np.pi)).sum(axis=1)
    means, terms = gaussian.means[exact.components], exact.terms.view(np.uint8)
    kernel.keep_exact(
        exact.components, np.ascontiguousarray(means), np.atleast_3d(rows), terms, constants
    )
