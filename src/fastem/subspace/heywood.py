"""Heywood cases: columns whose noise variance goes to 0, so that they become factors themselves.

Let s be a column's noise variance divided by its residual variance given the other columns. An EM
step moves the noise variance only s^2 of the way to its best value, so EM alone never reaches 0.
"""

import numpy as np

from ..em.statistics import Statistics
from .parameters import Subspace
from .pooled import PooledPosterior

SLOW_SHARE = 0.1  # below this, EM converges too slowly
HEYWOOD_SHARE = 0.005  # below this, a column is reported
LEAST_SHARE = 1e-6  # below this, rounding would hide whether the noise should grow again


def noise_shares(posterior: PooledPosterior) -> np.ndarray:
    """Return s for each column, (D,), of a model with diagonal noise."""
    return 1 - (posterior.explained**2).sum(axis=1) * posterior.subspace.noise.covariances[0]


def noise_jump(posterior: PooledPosterior, sums: Statistics) -> Subspace | None:
    """Return the parameters with one column's noise at its best value, if EM is slow there.

    With all else fixed this is an exact maximisation, so it can take the place of an M-step.
    """
    subspace, shares = posterior.subspace, np.maximum(noise_shares(posterior), 1e-12)
    if subspace.noise.covariance_type != "diag" or shares.min() > SLOW_SHARE:
        return None
    variances = subspace.noise.covariances[0]
    step = subspace.residual_variances(sums)[0] - variances
    best = np.maximum(variances + step / shares**2, variances * np.minimum(1, LEAST_SHARE / shares))
    if subspace.noise.floor is not None:
        best = np.maximum(best, subspace.noise.floor)
    is_due = (shares <= SLOW_SHARE) & (abs(np.log(best / variances)) > np.log(2))
    is_due &= abs(step) > 1e-14 * subspace.variances()[0]  # more than rounding
    if not is_due.any():
        return None
    column = np.argmax(is_due * abs(best / variances - 1) * shares)
    covariances = subspace.noise.covariances.copy()
    covariances[0, column] = best[column]
    return subspace.replace(noise=subspace.noise.replace(covariances=covariances))
