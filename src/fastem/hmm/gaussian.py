"""Gaussian and Gaussian-mixture HMMs, with hmmlearn's interface."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..bayes.dirichlet import Concentration, read_dirichlet
from ..bayes.normal import Normal
from ..data.checks import Seed, check_array, check_broadcast, check_integer, check_number
from ..emissions import Gaussian, MixtureOf
from ..emissions.base import Emission
from ..estimator.attributes import (
    FLOOR,
    Attribute,
    attribute_names,
    compact_covariances,
    emitted,
    optional,
)
from ..estimator.naming import Frozen
from ..hidden.arcs import Matrix
from ..parameters import matrices
from ..parameters.constraints import NON_NEGATIVE
from ..parameters.covariances import read_form
from .base import CHAIN, BaseHMM


def _shared_by_columns(name: str, prior: np.ndarray) -> np.ndarray:
    if np.ptp(prior, axis=-1).any():
        raise ValueError(
            f"{name} must be the same for all columns of a component. For a value for each "
            "component, end its shape with an axis of length 1."
        )
    return prior[..., 0]


def _gaussian(
    hmm: "GaussianHMM | GMMHMM", means: ArrayLike | None, covariances: ArrayLike | None
) -> Gaussian:
    gaussian = Gaussian(hmm.covariance_type, means=means, covariances=covariances)
    if hmm.min_covar is not None:
        gaussian.least_variance = check_number("min_covar", hmm.min_covar)
    return gaussian if means is None else gaussian.with_floor(vars(hmm).get("variance_floor_"))


def _prior(
    hmm: "GaussianHMM | GMMHMM", shape: tuple[int, ...], scatter: np.ndarray, counts: np.ndarray
) -> Normal | None:
    """Return the prior on Gaussians whose means have this shape, or None if it is flat."""
    means = hmm._per_state("means_prior", shape)
    weights = check_array("means_weight", hmm.means_weight)
    # hmmlearn broadcasts a GaussianHMM's weights against its means, so a vector goes by column.
    if weights.ndim == len(shape) or (len(shape) == 2 and weights.shape == shape[-1:]):
        weights = _shared_by_columns("means_weight", weights)
    weights = check_broadcast("means_weight", weights, shape[:-1])
    NON_NEGATIVE.check("means_weight", weights)
    if not (weights.any() or scatter.any() or counts.any()):
        return None
    if matrices.diagonal(scatter).min() < 0:
        raise ValueError("covars_prior and covars_weight must not take away from a variance.")
    return Normal.from_counts(means.reshape(-1, shape[-1]), weights.ravel(), scatter, counts)


def _grouped_covariances(model: Any) -> np.ndarray:
    """Return the compact covariances of a mixture's Gaussians, with an axis for the state."""
    gaussian, (K, M) = model.emission.components, model.emission.weights.shape
    compact = gaussian.form.compact(gaussian.covariances)
    return compact.reshape(_grouped_shape(gaussian.covariance_type, K, M, gaussian.n_features))


def _grouped_shape(covariance_type: str, K: int, M: int, D: int | None) -> tuple[Any, ...]:
    """Return the compact shape of each state's covariances, after an axis for the state."""
    return K, *read_form(covariance_type).shape(M, D)


class GaussianHMM(BaseHMM):
    """An HMM with Gaussian emissions.

    Parameters
    ----------
    n_components : int
    covariance_type : str
        "diag", "full", "tied", "spherical", or one of mclust's 14 forms, such as "VEV".
    min_covar : float, optional
        A least variance, beside the floor that follows the data.
    means_prior, means_weight : float or array-like
        The prior mean, and how many frames it counts as. Here and in `covars_prior`, a vector of
        length D goes by column, and shape (K, 1) by state. A state has one weight.
    covars_prior, covars_weight : float or array-like
        Added to each scatter; and the prior's degrees of freedom. The default is no prior.
    params, init_params : str
        Of s (start), t (transitions), m (means) and c (covariances).
    **others
        As for `HMM`.

    Attributes
    ----------
    means_ : ndarray of shape (K, D)
    covars_ : ndarray of shape (K, D, D)
        It can also be set in the type's own shape: (K, D), (D, D) if tied, or (K,). As in
        hmmlearn, it can be edited in place only if the type is "full", and is otherwise a copy.
    """

    _attributes = (
        *CHAIN,
        emitted("means_", "means", "m"),
        Attribute("covars_", compact_covariances, "covariances", "c"),
        FLOOR,
    )
    covariance_type: str
    min_covar: float | None
    means_prior: ArrayLike
    means_weight: ArrayLike
    covars_prior: ArrayLike
    covars_weight: ArrayLike

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float | None = None,
        startprob_prior: Concentration | None = None,
        transmat_prior: Concentration = 1.0,
        means_prior: ArrayLike = 0,
        means_weight: ArrayLike = 0,
        covars_prior: ArrayLike = 0,
        covars_weight: ArrayLike = 1,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
        *,
        topology: str | Matrix = "ergodic",
        end_states: ArrayLike | None = None,
        end_probabilities: bool = False,
        stationary: bool = False,
        training: str = "baum-welch",
        frozen: Frozen = None,
        label_groups: ArrayLike | None = None,
        warm_start: bool = False,
        n_init: int = 1,
        accelerate: bool = True,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._keep_settings(locals())

    @property
    def covars_(self) -> np.ndarray:
        """The covariances as full matrices."""
        if "covars_" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} has no covars_ yet.")
        stored, gaussian = (
            vars(self)["covars_"],
            cast(Gaussian, self._emission_from(vars(self), None)),
        )
        is_as_stored = stored.ndim == 3 and not (gaussian.is_diagonal or gaussian.form.is_shared)
        return stored if is_as_stored else matrices.as_matrices(gaussian.covariances)

    @covars_.setter
    def covars_(self, covariances: ArrayLike) -> None:
        vars(self)["covars_"] = check_array("covars_", covariances)

    def _emission_from(self, attributes: Mapping[str, Any], n_features: int | None) -> Emission:
        covariances, form = attributes.get("covars_"), read_form(self.covariance_type)
        if covariances is not None and form.is_diagonal:
            if form.shape(covariances.size, None) == (self.n_components,):
                covariances = covariances.ravel()
            elif covariances.ndim == 3 and covariances.shape[1] == covariances.shape[2]:
                variances = matrices.diagonal(covariances)  # as `covars_` gave them out
                if (matrices.as_matrices(variances) == covariances).all():
                    covariances = variances
        gaussian = _gaussian(self, attributes.get("means_"), covariances)
        return gaussian.checked(self.n_components, n_features, attribute_names(self._attributes))

    def _with_prior(self, emission: Gaussian) -> Gaussian:
        settings = self.means_prior, self.means_weight, self.covars_prior, self.covars_weight
        if all(isinstance(value, int | float) for value in settings) and settings == (0, 0, 0, 1):
            return emission.replace(prior=None)  # checking the defaults would slow a small fit
        K, D = emission.means.shape
        scatter = self._per_state("covars_prior", emission.covariances.shape)
        weights = check_broadcast("covars_weight", self.covars_weight, (K,))
        counts = np.maximum(weights - (1 if emission.is_diagonal else D), 0)
        share = 1 / emission.form.n_tied(K)
        return emission.replace(prior=_prior(self, (K, D), scatter * share, counts * share))


class GMMHMM(BaseHMM):
    """An HMM whose states each emit a Gaussian mixture.

    Parameters
    ----------
    n_components : int
    n_mix : int
        M, the components of each state.
    covariance_type : str
        As for `GaussianHMM`. What a form shares, it shares within each state.
    min_covar, means_prior, means_weight
        As for `GaussianHMM`.
    weights_prior : float or array-like of shape (K, M)
        A Dirichlet prior.
    covars_prior, covars_weight : float or array-like, optional
        For diag and spherical, the shape and scale of an inverse gamma prior. For full and tied,
        the scale matrix and degrees of freedom of an inverse Wishart. The default is no prior.
    params, init_params : str
        Of s (start), t (transitions), m (means), c (covariances) and w (weights).
    **others
        As for `HMM`.

    Attributes
    ----------
    weights_ : ndarray of shape (K, M)
    means_ : ndarray of shape (K, M, D)
    covars_ : ndarray
        (K, M, D) if diag, (K, M, D, D) if full, (K, D, D) if tied and (K, M) if spherical.
    """

    _attributes = (
        *CHAIN,
        emitted("weights_", "weights", "w"),
        emitted("means_", "means", "m"),
        Attribute("covars_", _grouped_covariances, "covariances", "c"),
        optional("variance_floor_", lambda model: model.emission.components.floor),
    )
    covariance_type: str
    min_covar: float | None
    weights_prior: Concentration
    means_weight: ArrayLike
    covars_prior: ArrayLike | None
    covars_weight: ArrayLike | None
    n_mix: int

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float | None = None,
        startprob_prior: Concentration | None = None,
        transmat_prior: Concentration = 1.0,
        weights_prior: Concentration = 1.0,
        means_prior: ArrayLike = 0.0,
        means_weight: ArrayLike = 0.0,
        covars_prior: ArrayLike | None = None,
        covars_weight: ArrayLike | None = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "log",
        *,
        topology: str | Matrix = "ergodic",
        end_states: ArrayLike | None = None,
        end_probabilities: bool = False,
        stationary: bool = False,
        training: str = "baum-welch",
        frozen: Frozen = None,
        label_groups: ArrayLike | None = None,
        warm_start: bool = False,
        n_init: int = 1,
        accelerate: bool = True,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._keep_settings(locals())

    def _per_component(self, values: np.ndarray) -> np.ndarray:
        """Turn values for each state's covariances into values for each of all the components."""
        if read_form(self.covariance_type).n_tied(2) > 1:
            return np.repeat(values, self.n_mix, axis=0)
        return values.reshape(-1, *values.shape[2:])

    def _emission_from(self, attributes: Mapping[str, Any], n_features: int | None) -> Emission:
        K, M = self.n_components, check_integer("n_mix", self.n_mix, 1)
        means, covars = attributes.get("means_"), attributes.get("covars_")
        if means is not None:
            means = check_array("means_", means, (K, M, n_features)).reshape(K * M, -1)
            n_features = means.shape[1]
        if covars is not None:
            covars = check_array(
                "covars_", covars, _grouped_shape(self.covariance_type, K, M, n_features)
            )
            read_form(self.covariance_type).check("covars_", covars)
            covars = self._per_component(covars)
        mixtures = MixtureOf(_gaussian(self, means, covars), M, weights=attributes.get("weights_"))
        return mixtures.checked(K, n_features, attribute_names(self._attributes))

    def _with_prior(self, emission: MixtureOf) -> MixtureOf:
        gaussian, (K, M) = emission.components, emission.weights.shape
        D = gaussian.means.shape[1]
        shape = _grouped_shape(self.covariance_type, K, M, D)
        n_shared = gaussian.form.n_pooled(D) * gaussian.form.n_tied(K * M)

        def spread(name: str, shape: tuple[int, ...]) -> np.ndarray:
            return self._per_component(check_broadcast(name, getattr(self, name), shape))

        scatter, counts = np.zeros(gaussian.covariances.shape), np.zeros(K * M)
        if self.covars_weight is not None and gaussian.is_diagonal:
            scatter += 2 * spread("covars_weight", shape).reshape(K * M, -1) / n_shared
        elif self.covars_weight is not None:
            counts += 1 + (spread("covars_weight", shape[:-2]) + D + 1) / n_shared
        if self.covars_prior is not None and gaussian.is_diagonal:
            shapes = spread("covars_prior", shape).reshape(K * M, -1)
            counts += 1 + 2 * (_shared_by_columns("covars_prior", shapes) + 1) / n_shared
        elif self.covars_prior is not None:
            scatter += spread("covars_prior", shape) / n_shared
        return emission.replace(
            components=gaussian.replace(prior=_prior(self, (K, M, D), scatter, counts)),
            prior=read_dirichlet("weights_prior", self.weights_prior, (K, M)),
        )
