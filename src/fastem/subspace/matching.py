"""Matching the factors of two fits, and viewing a factor analysis as a one-component mixture."""

import functools
from collections.abc import Callable

import numpy as np
import scipy

from ..emissions import FactorAnalyser, Gaussian
from ..emissions.base import Emission
from ..inference.mixture import MixtureModel
from ..start.mixture_starts import best_matching
from .factor_model import FactorModel

SAME_LOADING = 1e-4  # standardised; far more than a rotation's own tolerance


def matched(model: FactorModel, other: FactorModel) -> FactorModel:
    """Return the model with its factors in the order, and with the signs, of the other's."""
    agreement = _standardised(other).T @ _standardised(model)
    order = best_matching(abs(agreement))
    signs = np.copysign(1, agreement[np.arange(len(order)), order])
    correlations = model.correlations
    if correlations is not None:
        correlations = correlations[np.ix_(order, order)] * np.outer(signs, signs)
    return model.with_pattern(model.pattern[:, order] * signs, correlations)


def orientation_of(
    model: FactorModel, rotation: str | None, kaiser: bool | None
) -> Callable[[FactorModel], FactorModel]:
    """Return a function that rotates another model's factors in the same way as this one's.

    If this one's follow no rotation rule, as after a warm start, a Procrustes rotation is used.
    """
    ruled = functools.partial(_rotated_like, model, rotation, kaiser)
    if model.n_components < 2:
        return functools.partial(matched, other=model)
    is_ruled = np.allclose(_standardised(ruled(model)), _standardised(model), atol=SAME_LOADING)
    return ruled if is_ruled else functools.partial(_nearest, other=model)


def _rotated_like(
    other: FactorModel, rotation: str | None, kaiser: bool | None, model: FactorModel
) -> FactorModel:
    return matched(model.rotated(rotation, kaiser), other)


def _nearest(model: FactorModel, other: FactorModel) -> FactorModel:
    mine, theirs = (_standardised(own) @ own.mixing for own in (model, other))
    loadings = model.subspace.loadings @ scipy.linalg.orthogonal_procrustes(mine, theirs)[0]
    subspace = model.subspace.replace(loadings=loadings)
    return model.replace(subspace=subspace, correlations=other.correlations)


def _standardised(model: FactorModel) -> np.ndarray:
    return model.pattern / np.sqrt(model.subspace.variances().T)


def as_mixture(model: FactorModel) -> MixtureModel:
    """Return the mixture of one component that has the same distribution."""
    noise, loadings = model.subspace.noise, model.subspace.loadings
    emission: Emission = noise
    if model.n_components:
        emission = FactorAnalyser(
            model.n_components,
            noise="isotropic" if noise.form.n_pooled(2) > 1 else "diagonal",
            means=noise.means,
            loadings=loadings,
            noise_variances=noise.covariances,
        ).with_floor(noise.floor)
    return MixtureModel.of(np.ones(1), emission)


def restored(mixture: MixtureModel, model: FactorModel) -> FactorModel:
    """Undo `as_mixture`, of this model or of one like it."""
    arrays = mixture.emission.arrays()
    if type(mixture.emission) is not Gaussian:
        arrays["covariances"] = arrays.pop("noise_variances")
    return model.with_arrays(arrays)
