"""Estimates by moments, from which PLDA's preprocessing and its start are made."""

from typing import Any

import numpy as np

from ..emissions import Gaussian
from ..emissions.pooled import square_root
from ..emissions.principal import leading_signs, principal_factors
from ..emissions.subspace import Subspace
from .plda_model import PLDAModel
from .plda_prior import ImaginaryData
from .plda_scoring import diagonalise
from .preprocessing import Preprocessing
from .speakers import Speakers

LEAST_NOISE = 1e-6  # of each column's variance within speakers, in any direction
LEAST_SIGNAL = 0.1  # of the noise in a speaker's mean; EM cannot move a factor that starts at 0


def with_floor(noise: Gaussian, data: Speakers) -> Gaussian:
    """Return the noise with the floor that these data set."""
    return noise.replace(floor=LEAST_NOISE * data.within_variances).bounded()


def _within(data: Speakers, prior: ImaginaryData) -> Gaussian:
    count = data.n_contrasts + prior.n_contrasts
    covariance = np.diag(prior.within_variances)
    if count:
        covariance = (data.within + prior.n_contrasts * covariance) / count
    return with_floor(Gaussian(means=data.centre[None], covariances=covariance[None]), data)


def discriminant_projection(
    data: Speakers, prior: ImaginaryData, n_kept: int, whiten: bool
) -> np.ndarray:
    """Return LDA's best directions, (D, n_kept), of unit variance within speakers or in all."""
    within, moments = _within(data, prior), data.pool.moments
    between = moments.about(moments.means).second[0] - data.within
    ratios, axes = diagonalise(within.whitening[0], square_root(between).T)
    projection = (within.whitening[0].T @ axes)[:, :n_kept]
    projection = projection * leading_signs(projection * np.sqrt(data.within_variances)[:, None])
    if whiten:
        n_within = max(1, data.n_contrasts + prior.n_contrasts)
        projection /= np.sqrt((ratios[:n_kept] + n_within) / (n_within + len(data.sizes)))
    return projection


def first_model(
    data: Speakers,
    preprocessing: Preprocessing,
    prior: ImaginaryData,
    rank: int,
    n_channels: int | None,
    settings: dict[str, Any],
) -> PLDAModel:
    """Return what would be the optimum if all speakers had the same number of vectors."""
    within = _within(data, prior)
    whitening, covariance = within.whitening[0], within.covariances[0]
    scatter = data.between + np.diag(prior.n_speakers * prior.mean_variances)
    spread = square_root(scatter / (len(data.sizes) + prior.n_speakers)).T
    ratios, axes = diagonalise(whitening, spread)
    signal = ratios[:rank] - 1 / prior.size
    signal[signal <= 0] = LEAST_SIGNAL / prior.size
    axes = axes[:, :rank] * leading_signs(axes[:, :rank])
    loadings = covariance @ (whitening.T @ axes) * np.sqrt(signal)
    model = PLDAModel(
        subspace=Subspace(loadings[None], within, data.n_threads),
        preprocessing=preprocessing,
        prior=prior or None,
        **settings,
    )
    if n_channels is None:
        return model
    loadings, variances = principal_factors(
        square_root(covariance), covariance.diagonal(), n_channels, data.n_threads
    )
    noise = Gaussian("diag", means=np.zeros_like(within.means), covariances=variances[None])
    return model.with_channel(Subspace(loadings[None], with_floor(noise, data), data.n_threads))
