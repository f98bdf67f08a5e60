"""PLDA's initialisation: the projections for preprocessing, and a model from moments."""

from typing import Any

import numpy as np

from ..emissions import Gaussian
from ..emissions.principal import leading_signs, principal_factors
from ..emissions.scatter import gram, square_root
from ..parameters.tree import map_children
from .parameters import Subspace
from .plda_model import PLDAModel
from .plda_prior import ImaginaryData
from .plda_scoring import diagonalise
from .speakers import LEAST_NOISE, Speakers

LEAST_SIGNAL = 0.1  # of the noise in a speaker's mean; EM cannot move a factor that starts at 0


def _first_noise(data: Speakers, prior: ImaginaryData) -> Gaussian:
    """Return the within-speaker Gaussian of the real and the imaginary contrasts."""
    count = data.n_contrasts + prior.n_contrasts
    covariance = np.diag(prior.within_variances)
    if count:
        covariance = (data.within + prior.n_contrasts * covariance) / count
    noise = Gaussian(means=data.centre[None], covariances=covariance[None])
    return noise.replace(floor=data.floor).bounded()


def first_model(
    data: Speakers,
    prior: ImaginaryData,
    rank: int,
    n_channels: int | None,
    settings: dict[str, Any],
) -> PLDAModel:
    """Return what would be the optimum if all speakers had the same number of vectors."""
    within = _first_noise(data, prior)
    whitening, covariance = within.whitening[0], within.covariances[0]
    size = data.typical_size
    share = prior.size / size  # an imaginary speaker's vectors, relative to a real one's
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
    return model.with_channel(Subspace(loadings[None], noise).with_floor(data.floor))


def continued_model(model: PLDAModel, data: Speakers, prior: ImaginaryData) -> PLDAModel:
    """Return an earlier model with the floors and the prior that these data set."""
    model = map_children(model, lambda subspace: subspace.with_floor(data.floor))
    return model.replace(prior=prior or None)


def _total(data: Speakers, prior: ImaginaryData) -> tuple[Gaussian, np.ndarray, np.ndarray]:
    """Return the noise, the scatter between speakers, and the covariance that both add up to."""
    within, moments = _first_noise(data, prior), data.pool.moments
    between = moments.about(moments.means).second[0] - data.within
    n_within = max(1, data.n_contrasts + prior.n_contrasts)
    total = (between + n_within * within.covariances[0]) / (n_within + len(data.sizes))
    return within, between, total


def whitening_projection(data: Speakers, prior: ImaginaryData) -> np.ndarray:
    """Return the whitening matrix, (D, D), that changes each standardised column least (ZCA).

    The prior shrinks correlations between columns. It would have no effect on principal axes.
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
            f"lda is {n_kept}, but the vectors span only {is_spanned.sum()} dimension(s). "
            "Set lda to that number or less."
        )
    projection = projection[:, is_spanned][:, :n_kept]
    projection *= leading_signs(projection * scales)
    return projection / np.sqrt(variances(total)) if whiten else projection
