"""The projections that PLDA's preprocessing can learn: whitening and LDA."""

import numpy as np

from ..emissions import Gaussian
from ..emissions.principal import leading_signs
from ..emissions.scatter import square_root
from .plda_plan import first_noise
from .plda_prior import ImaginaryData
from .plda_scoring import diagonalise
from .speakers import LEAST_NOISE, Speakers


def _total(data: Speakers, prior: ImaginaryData) -> tuple[Gaussian, np.ndarray, np.ndarray]:
    """Return the noise, the scatter between speakers, and the covariance that both add up to."""
    within, moments = first_noise(data, prior), data.pool.moments
    between = moments.about(moments.means).second[0] - data.within
    n_within = max(1, data.n_contrasts + prior.n_contrasts)
    total = (between + n_within * within.covariances[0]) / (n_within + len(data.sizes))
    return within, between, total


def whitening_projection(data: Speakers, prior: ImaginaryData) -> np.ndarray:
    """Return the map, (D, D), to a unit covariance that keeps each column most like itself.

    The prior acts on columns. On axes that were fitted to the speakers it would hold nothing back.
    """
    total = _total(data, prior)[2]
    scales = np.sqrt(np.maximum(total.diagonal(), data.within_variances / 2))
    values, axes = np.linalg.eigh(total / scales / scales[:, None])
    values[values < 2 * LEAST_NOISE * (data.within_variances / scales**2) @ axes**2] = 1  # rounding
    projection = (axes / np.sqrt(values)) @ axes.T / scales[:, None]
    return projection * np.less(*data.frames.ranges)


def discriminant_projection(
    data: Speakers, prior: ImaginaryData, n_kept: int, whiten: bool
) -> np.ndarray:
    """Return LDA's best directions, (D, n_kept), of unit variance within speakers or in all."""
    within, between, total = _total(data, prior)
    ratios, axes = diagonalise(within.whitening[0], square_root(between).T)
    projection, scales = within.whitening[0].T @ axes, np.sqrt(data.within_variances)[:, None]
    # Where the speakers' means do not differ, take the directions in which the vectors vary most.
    is_tied = ratios < LEAST_NOISE + 1e-14 * ratios[0]
    tied = projection[:, is_tied] * scales
    projection[:, is_tied] = projection[:, is_tied] @ np.linalg.eigh(tied.T @ tied)[1]

    def variances(covariance: np.ndarray) -> np.ndarray:
        return (covariance @ projection * projection).sum(axis=0)

    # A direction that holds only rounding would pass for a column in very small units.
    is_spanned = variances(between + data.within) > LEAST_NOISE * data.total_weight
    if is_spanned.sum() < n_kept:
        raise ValueError(
            f"lda is {n_kept}, but the vectors span only {is_spanned.sum()} dimension(s)."
        )
    projection = projection[:, is_spanned][:, :n_kept]
    projection *= leading_signs(projection * scales)
    return projection / np.sqrt(variances(total)) if whiten else projection
