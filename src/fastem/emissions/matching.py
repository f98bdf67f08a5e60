"""A step that brings the moments of truncated Gaussians towards those of their rows."""

from typing import TypeGuard

import numpy as np

from ..em.statistics import Statistics
from ..parameters import matrices
from ..parameters.covariances import Decomposed
from .base import Emission
from .floors import near_floor
from .gaussian import Gaussian


def can_match(emission: Emission) -> TypeGuard[Gaussian]:
    """Return whether an emission is a Gaussian whose optimum is just where the moments match."""
    return (
        type(emission) is Gaussian
        and not (emission.prior is not None or emission.reg_covar or emission.frozen)
        and not (isinstance(emission.form, Decomposed) or near_floor(emission))
    )


def matched(
    gaussian: Gaussian, seen: Statistics, expected: Statistics, shares: np.ndarray
) -> Gaussian | None:
    """Move the natural parameters by the difference between those that fit two sets of moments.

    This has EM's fixed points and, where nothing is truncated, a whole step is EM's.

    Parameters
    ----------
    gaussian : Gaussian
    seen, expected : Statistics
        The moments of the recorded rows, and of as many rows from the truncated components.
    shares : ndarray of shape (K,)
        How much of the step each component takes, at most.

    Returns
    -------
    Gaussian or None
        None if a component's rows have no spread.
    """
    pulls, change = (
        wanted - found
        for wanted, found in zip(
            _natural(gaussian, seen), _natural(gaussian, expected), strict=True
        )
    )
    if not np.isfinite(change).all():
        return None
    present = matrices.as_matrices(gaussian.covariances)
    # No variance may more than double, which keeps the precisions positive.
    losses = -np.linalg.eigvals(present @ change).real.min(axis=1)
    shares = shares / np.maximum(2 * shares * losses, 1)
    shares = -gaussian.form.largest(-shares[:, None])[..., None]  # tied covariances move as one
    covariances = matrices.invert(matrices.invert(present) + shares * change)
    means = gaussian.means + (shares * covariances @ pulls)[..., 0]
    covariances = matrices.diagonal(covariances).copy() if gaussian.is_diagonal else covariances
    if not np.isfinite(covariances).all():
        return None
    return gaussian.replace(means=means, covariances=covariances).bounded()


def _natural(gaussian: Gaussian, moments: Statistics) -> tuple[np.ndarray, np.ndarray]:
    """Return the natural parameters, (K, D, 1) and (K, D, D), about the present means."""
    means, covariances = gaussian.estimate(moments)
    precisions = matrices.invert(matrices.as_matrices(covariances))
    return precisions @ (means - gaussian.means)[..., None], precisions
