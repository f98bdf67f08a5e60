"""Gaussian and Gaussian-mixture HMMs, with hmmlearn's interface."""

from typing import Any

import numpy as np

from ..bayes.normal import Normal
from ..data.checks import (
    Seed,
    check_array,
    check_broadcast,
    check_choice,
    check_integer,
    check_number,
)
from ..emissions import Gaussian, MixtureOf
from ..parameters import covariances as forms
from ..parameters.constraints import COVARIANCE, NON_NEGATIVE, POSITIVE
from .base import BaseHMM

_NAMES = {"means": "means_", "covariances": "covars_", "weights": "weights_"}


def _shared_by_columns(name: str, prior: np.ndarray) -> np.ndarray:
    if np.ptp(prior, axis=-1).any():
        raise ValueError(f"{name} must be the same for all columns of a component.")
    return prior[..., 0]


class _GaussianFrontEnd(BaseHMM):
    covariance_type: str
    min_covar: float | None
    means_prior: Any
    means_weight: Any
    covars_prior: Any
    covars_weight: Any

    def _gaussian(self, means: Any, covariances: Any) -> Gaussian:
        gaussian = Gaussian(self.covariance_type, means=means, covariances=covariances)
        if self.min_covar is not None:
            gaussian.least_variance = check_number("min_covar", self.min_covar)
        return gaussian if means is None else gaussian.with_floor(vars(self).get("variance_floor_"))

    def _prior(self, shape: tuple[int, ...], scatter: np.ndarray, counts: Any) -> Normal | None:
        """Return the prior on Gaussians whose means have this shape, or None if it is flat."""
        means = self._per_state("means_prior", shape)
        weights = check_array("means_weight", self.means_weight)
        if weights.ndim == len(shape):  # hmmlearn takes these as a column
            weights = _shared_by_columns("means_weight", weights)
        weights = check_broadcast("means_weight", weights, shape[:-1])
        NON_NEGATIVE.check("means_weight", weights)
        if not (weights.any() or scatter.any() or np.any(counts)):
            return None
        scatter = scatter.reshape(-1, *scatter.shape[len(shape) - 1 :])
        if forms.diagonal(scatter).min() < 0:
            raise ValueError("covars_prior and covars_weight must not take away from a variance.")
        counts = np.broadcast_to(counts, shape[:-1]).ravel()
        return Normal.from_counts(means.reshape(-1, shape[-1]), weights.ravel(), scatter, counts)


class GaussianHMM(_GaussianFrontEnd):
    """An HMM with Gaussian emissions.

    Parameters
    ----------
    n_components : int
    covariance_type : {"diag", "full", "tied", "spherical"}
    min_covar : float, optional
        A least variance, beside the floor that follows the data.
    means_prior, means_weight : float or array-like
        The prior mean, and how many frames it counts as.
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
        It can also be set in the type's own shape: (K, D), (D, D) if tied, or (K,).
    """

    _letters = {"m": ("means_", "means"), "c": ("covars_", "covariances")}

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float | None = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        means_prior: Any = 0,
        means_weight: Any = 0,
        covars_prior: Any = 0,
        covars_weight: Any = 1,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
        *,
        topology: Any = "ergodic",
        end_states: Any = None,
        end_probabilities: bool = False,
        stationary: bool = False,
        training: str = "baum-welch",
        frozen: Any = None,
        label_groups: Any = None,
        n_init: int = 1,
        accelerate: bool = True,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._keep_settings(locals())

    @property
    def covars_(self) -> np.ndarray:
        """The covariances as full matrices. This is a copy: assign to change them."""
        if "covars_" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} has no covars_ yet.")
        return forms.as_matrices(self._emission_from(vars(self), None).covariances)

    @covars_.setter
    def covars_(self, covariances: Any) -> None:
        vars(self)["covars_"] = check_array("covars_", covariances)

    def _emission_from(self, attributes: dict[str, Any], n_features: int | None) -> Any:
        covariances = attributes.get("covars_")
        if covariances is not None and forms.is_diagonal(self.covariance_type):
            if self.covariance_type == "spherical" and covariances.size == self.n_components:
                covariances = covariances.ravel()
            elif covariances.ndim == 3 and covariances.shape[1] == covariances.shape[2]:
                variances = forms.diagonal(covariances)  # as `covars_` gave them out
                if (forms.as_matrices(variances) == covariances).all():
                    covariances = variances
        gaussian = self._gaussian(attributes.get("means_"), covariances)
        return gaussian.checked(self.n_components, n_features, _NAMES)

    def _with_prior(self, emission: Gaussian) -> Gaussian:
        settings = self.means_prior, self.means_weight, self.covars_prior, self.covars_weight
        if all(isinstance(value, int | float) for value in settings) and settings == (0, 0, 0, 1):
            return emission.replace(prior=None)  # checking the defaults would slow a small fit
        K, D = emission.means.shape
        if self.covariance_type == "spherical" and np.shape(self.covars_prior) == (K,):
            scatter = np.tile(self._per_state("covars_prior", (K, 1)), D)
        else:
            scatter = self._per_state("covars_prior", emission.covariances.shape)
        weights = check_broadcast("covars_weight", self.covars_weight, (K,))
        counts = np.maximum(weights - (1 if emission.is_diagonal else D), 0)
        share = 1 / K if self.covariance_type == "tied" else 1
        return emission.replace(prior=self._prior((K, D), scatter * share, counts * share))

    def _write_emission(self, emission: Gaussian) -> None:
        self.means_, self.variance_floor_ = emission.means.copy(), emission.floor
        vars(self)["covars_"] = forms.compact(emission.covariances, self.covariance_type)


class GMMHMM(_GaussianFrontEnd):
    """An HMM whose states each emit a Gaussian mixture.

    Parameters
    ----------
    n_components : int
    n_mix : int
        M, the components of each state.
    covariance_type : {"diag", "full", "tied", "spherical"}
        A tied covariance is shared within each state.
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

    _letters = {
        "w": ("weights_", "weights"),
        "m": ("means_", "means"),
        "c": ("covars_", "covariances"),
    }

    n_mix: int

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float | None = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        weights_prior: Any = 1.0,
        means_prior: Any = 0.0,
        means_weight: Any = 0.0,
        covars_prior: Any = None,
        covars_weight: Any = None,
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
        topology: Any = "ergodic",
        end_states: Any = None,
        end_probabilities: bool = False,
        stationary: bool = False,
        training: str = "baum-welch",
        frozen: Any = None,
        label_groups: Any = None,
        n_init: int = 1,
        accelerate: bool = True,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._keep_settings(locals())

    def _covars_shape(self, D: int | None) -> tuple[Any, ...]:
        K, M = self.n_components, self.n_mix
        shapes = {"full": (K, M, D, D), "tied": (K, D, D), "diag": (K, M, D), "spherical": (K, M)}
        return shapes[check_choice("covariance_type", self.covariance_type, shapes)]

    def _per_component(self, covars: np.ndarray) -> np.ndarray:
        if self.covariance_type == "tied":
            return np.repeat(covars, self.n_mix, axis=0)
        return covars.reshape(-1, *covars.shape[2:])

    def _emission_from(self, attributes: dict[str, Any], n_features: int | None) -> Any:
        K, M = self.n_components, check_integer("n_mix", self.n_mix, 1)
        means, covars = attributes.get("means_"), attributes.get("covars_")
        if means is not None:
            means = check_array("means_", means, (K, M, n_features)).reshape(K * M, -1)
            n_features = means.shape[1]
        if covars is not None:
            covars = check_array("covars_", covars, self._covars_shape(n_features))
            (POSITIVE if forms.is_diagonal(self.covariance_type) else COVARIANCE).check(
                "covars_", covars
            )
            covars = self._per_component(covars)
        mixtures = MixtureOf(self._gaussian(means, covars), M, weights=attributes.get("weights_"))
        return mixtures.checked(K, n_features, _NAMES)

    def _with_prior(self, emission: MixtureOf) -> MixtureOf:
        gaussian, (K, M) = emission.components, emission.weights.shape
        D, shape = gaussian.means.shape[1], self._covars_shape(gaussian.means.shape[1])
        scatter, counts = np.zeros(gaussian.covariances.shape), np.zeros(K * M)
        if gaussian.is_diagonal:
            n_shared = D if self.covariance_type == "spherical" else 1
            if self.covars_weight is not None:
                scales = self._per_component(
                    check_broadcast("covars_weight", self.covars_weight, shape)
                )
                scatter += 2 * scales.reshape(K * M, -1) / n_shared
            if self.covars_prior is not None:
                shapes = check_broadcast("covars_prior", self.covars_prior, shape)
                shapes = _shared_by_columns("covars_prior", shapes.reshape(K * M, -1))
                counts += 1 + 2 * (shapes + 1) / n_shared
        else:
            n_shared = M if self.covariance_type == "tied" else 1
            if self.covars_prior is not None:
                scatter += (
                    self._per_component(check_broadcast("covars_prior", self.covars_prior, shape))
                    / n_shared
                )
            if self.covars_weight is not None:
                dofs = self._per_component(
                    check_broadcast("covars_weight", self.covars_weight, shape[:-2])
                )
                counts += 1 + (dofs + D + 1) / n_shared
        prior = self._prior(
            (K, M, D), scatter.reshape(K, M, *scatter.shape[1:]), counts.reshape(K, M)
        )
        return emission.replace(
            components=gaussian.replace(prior=prior), prior=self._dirichlet("weights_prior", (K, M))
        )

    def _write_emission(self, emission: MixtureOf) -> None:
        arrays = emission.arrays()
        index: Any = {"tied": np.s_[:, 0], "spherical": np.s_[..., 0]}.get(
            self.covariance_type, ...
        )
        self.weights_, self.means_ = arrays["weights"].copy(), arrays["means"].copy()
        self.covars_ = arrays["covariances"][index].copy()
        self.variance_floor_ = emission.components.floor
