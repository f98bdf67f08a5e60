"""How a PLDA starts: from moments, or from an earlier model."""

from typing import Any

import numpy as np

from ..emissions import Gaussian
from ..emissions.principal import leading_signs, principal_factors
from ..emissions.scatter import gram, square_root
from .parameters import Subspace
from .plda_model import PLDAModel
from .plda_prior import ImaginaryData
from .plda_scoring import diagonalise
from .speakers import LEAST_NOISE, Speakers

LEAST_SIGNAL = 0.1  # of the noise in a speaker's mean; EM cannot move a factor that starts at 0


def _with_floor(noise: Gaussian, data: Speakers) -> Gaussian:
    """Return the noise with the floor that these data set."""
    return noise.replace(floor=LEAST_NOISE * data.within_variances).bounded()


def first_noise(data: Speakers, prior: ImaginaryData) -> Gaussian:
    """Return the within-speaker Gaussian of the real and the imaginary contrasts."""
    count = data.n_contrasts + prior.n_contrasts
    covariance = np.diag(prior.within_variances)
    if count:
        covariance = (data.within + prior.n_contrasts * covariance) / count
    return _with_floor(Gaussian(means=data.centre[None], covariances=covariance[None]), data)


def first_model(
    data: Speakers,
    prior: ImaginaryData,
    rank: int,
    n_channels: int | None,
    settings: dict[str, Any],
) -> PLDAModel:
    """Return what would be the optimum if all speakers had the same number of vectors."""
    within = first_noise(data, prior)
    whitening, covariance = within.whitening[0], within.covariances[0]
    size = data.typical_size
    share = prior.size / size  # of a real speaker's vectors, that an imaginary one has
    scatter = data.between + share * gram(prior.mean_root(size))
    spread = square_root(scatter / (len(data.sizes) + share * prior.n_speakers)).T
    ratios, axes = diagonalise(whitening, spread)
    signal = ratios[:rank] - 1 / size
    signal[signal <= 0] = LEAST_SIGNAL / size
    axes = axes[:, :rank] * leading_signs(axes[:, :rank])
    loadings = covariance @ (whitening.T @ axes) * np.sqrt(signal)
    model = PLDAModel(
        subspace=Subspace(loadings[None], within),
        preprocessing=data.preprocessing,
        prior=prior or None,
        **settings,
    )
    if n_channels is None:
        return model
    loadings, variances = principal_factors(
        square_root(covariance), covariance.diagonal(), n_channels
    )
    noise = Gaussian("diag", means=np.zeros_like(within.means), covariances=variances[None])
    return model.with_channel(Subspace(loadings[None], _with_floor(noise, data)))


def continued_model(model: PLDAModel, data: Speakers, prior: ImaginaryData) -> PLDAModel:
    """Return an earlier model with the floors and the prior that these data set."""

    def floored(part: Subspace) -> Subspace:
        return part.replace(noise=_with_floor(part.noise, data))

    model = model.replace(subspace=floored(model.subspace), prior=prior or None)
    return model if model.channel is None else model.with_channel(floored(model.channel))
