"""Gaussian and Gaussian-mixture HMMs, with hmmlearn's interface."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import CovarianceType, Decoder, Implementation, Topology, Training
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
        raise ValueError(
            "covars_prior and covars_weight must not reduce a variance. Make them non-negative."
        )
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
    """A hidden Markov model with Gaussian emissions, with the interface of hmmlearn's.

    A *frame* is the observation at one time step. In shapes, K is the number of states and D the
    number of columns of the data.

    Parameters
    ----------
    n_components : int
        The number of hidden states, K. `fastem.select` can choose it.
    covariance_type : str
        "diag" gives each state its own variance for each column, "full" its own covariance matrix,
        "spherical" a single variance, and "tied" one matrix for all states. mclust's 14 names,
        such as "VEV", also work: see `GaussianMixture`.
    min_covar : float, optional
        A lower limit on the variances. A small limit that is computed from the scale of each
        column applies in any case.
    startprob_prior : float, array-like of shape (K,) or fastem.bayes.Dirichlet, optional
        The concentration of a Dirichlet prior on `startprob_`; 1 has no effect. The default is
        ``1 + 1 / K``, so that new sequences can start in any state, or 1 if the fit starts from a
        `startprob_` that you set.
    transmat_prior : float, array-like of shape (K, K) or fastem.bayes.Dirichlet
        The concentration of a Dirichlet prior on each row of `transmat_`; 1 has no effect.
    means_prior : float or array-like of shape (K, D), (D,) or (K, 1)
        The centre of a normal prior on the means.
    means_weight : float or array-like of shape (K, 1)
        The strength of that prior, as a number of frames. The default, 0, has no effect.
    covars_prior : float or array-like
        A prior on the covariances, which is added to each state's sums of squared deviations.
        Shape (D,) gives a value for each column, and (K, 1) for each state. 0 has no effect.
    covars_weight : float or array-like of shape (K,)
        The degrees of freedom of that prior. The default, 1, has no effect.
    algorithm : {"viterbi", "map"}
        How `decode` and `predict` choose states: the most probable path, or the most probable
        state of each frame separately.
    random_state
        As for `GaussianMixture`.
    n_iter : int
        The maximum number of EM iterations.
    tol : float, optional
        Stop when an iteration changes the total log-likelihood (plus any log-prior) by less than
        this. 0 runs all `n_iter` iterations. By default, the fit stops when it estimates that all
        further iterations together would gain a negligible amount.
    verbose : bool
        Whether to print the objective (the quantity that the fit maximises) at each iteration.
    params : str
        The parameters that the fit updates, as letters: s for `startprob_`, t for `transmat_`,
        m for `means_` and c for `covars_`.
    init_params : str
        The parameters that the fit initialises, in the same letters as `params`. To start from
        your own value, set the attribute and leave its letter out.
    implementation : {"log", "scaling"}
        Ignored, and accepted for compatibility with hmmlearn. Scaling is used wherever it is
        accurate, and logarithms elsewhere.
    topology : {"ergodic", "left-to-right"}, or array-like or sparse array of shape (K, K)
        The transitions that are allowed. "ergodic" allows all. With "left-to-right", each state
        can only repeat or move on to the next. An array allows those where it is not 0.
    end_states : list of int, optional
        The states in which a sequence may end. By default it may end in any.
    end_probabilities : bool
        Whether to model the lengths of the sequences, by the probability `endprob_` of ending
        after each state.
    stationary : bool
        Whether `startprob_` is constrained to be the stationary distribution of `transmat_`.
    training : {"baum-welch", "viterbi"}
        "baum-welch" is exact EM, which averages over all paths of states. "viterbi" uses only the
        most probable path.
    frozen : str, list or dict, optional
        The parameters that keep their initial values during a fit: any of "startprob", "transmat",
        "endprob", "means", "covariances" and "components" (means and covariances).
        To freeze only some states, give a dict such as ``{"means": [0, 2]}``.
    label_groups : array-like of shape (K,), optional
        For fits with `labels` in which a class has several states: the class of each state, such
        as ``[0, 0, 1]``.
    warm_start
        As for `GaussianMixture`. The states then keep their order.
    n_init, accelerate, n_threads, progress
        As for `GaussianMixture`.

    Attributes
    ----------
    startprob_ : ndarray of shape (K,)
        The probability that a sequence starts in each state.
    startprob_prior_ : ndarray of shape (K,)
        The concentration of the prior on `startprob_`, if one was used.
    transmat_ : ndarray of shape (K, K)
        Entry ``[i, j]`` is the probability of moving from state i to state j. It is a SciPy sparse
        array if you gave it or `topology` as one, or for "left-to-right" with over 1000 states.
    endprob_ : ndarray of shape (K,)
        With `end_probabilities`, the probability that the sequence ends after each state.
        `transmat_` is then conditional on the sequence continuing.
    means_ : ndarray of shape (K, D)
        The mean of each state.
    covars_ : ndarray of shape (K, D, D)
        The covariance matrix of each state. You can also assign shape (K, D) for "diag", (D, D)
        for "tied" or (K,) for "spherical". As in hmmlearn, editing it in place works only for
        "full", since the other types return a copy.
    variance_floor_
        As for `GaussianMixture`.
    history_, n_iter_, converged_, collapsed_, n_starts_, n_agreeing_starts_, statistics_
        As for `GaussianMixture`.

    References
    ----------
    Rabiner (1989). A tutorial on hidden Markov models and selected applications in speech
    recognition. Proceedings of the IEEE.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(np.repeat([0, 10, 0], 50))
    >>> model = fastem.GaussianHMM(2, random_state=0).fit(X)
    >>> model.transmat_.round(2)
    array([[0.99, 0.01],
           [0.02, 0.98]])
    >>> model.predict(X)[48:52]
    array([0, 0, 1, 1])
    """

    _attributes = (
        *CHAIN,
        emitted("means_", "means", "m"),
        Attribute("covars_", compact_covariances, "covariances", "c"),
        FLOOR,
    )
    covariance_type: CovarianceType
    min_covar: float | None
    means_prior: ArrayLike
    means_weight: ArrayLike
    covars_prior: ArrayLike
    covars_weight: ArrayLike
    means_: np.ndarray
    variance_floor_: np.ndarray

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: CovarianceType = "diag",
        min_covar: float | None = None,
        startprob_prior: Concentration | None = None,
        transmat_prior: Concentration = 1.0,
        means_prior: ArrayLike = 0,
        means_weight: ArrayLike = 0,
        covars_prior: ArrayLike = 0,
        covars_weight: ArrayLike = 1,
        algorithm: Decoder = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: Implementation = "log",
        *,
        topology: Topology = "ergodic",
        end_states: ArrayLike | None = None,
        end_probabilities: bool = False,
        stationary: bool = False,
        training: Training = "baum-welch",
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
        """The covariance matrix of each state, of shape (K, D, D)."""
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
    """A hidden Markov model whose states emit Gaussian mixtures, with hmmlearn's interface.

    In shapes, K is the number of states, M that of each state's components and D that of columns.

    Parameters
    ----------
    n_components
        As for `GaussianHMM`.
    n_mix : int
        The number of Gaussians in each state, M.
    min_covar, startprob_prior, transmat_prior
        As for `GaussianHMM`.
    weights_prior : float or array-like of shape (K, M)
        The concentration of a Dirichlet prior on each state's weights; 1 has no effect.
    means_prior : float or array-like of shape (K, M, D)
        The centre of a normal prior on the means.
    means_weight : float or array-like of shape (K, M)
        The strength of that prior, as a number of frames. The default, 0, has no effect.
    covars_prior, covars_weight : float or array-like, optional
        A prior on the covariances; by default there is none. For "diag" and "spherical" they are
        the shape and the scale of an inverse gamma distribution. For "full" and "tied" they are
        the scale matrix and the degrees of freedom of an inverse Wishart distribution.
    algorithm
        As for `GaussianHMM`.
    covariance_type : str
        "diag", "full", "tied", "spherical" or one of mclust's names: see `GaussianMixture`. It
        applies to each state's mixture separately, so "tied" gives each state one matrix.
    random_state, n_iter, tol, verbose
        As for `GaussianHMM`.
    params : str
        The parameters that the fit updates, as letters: s for `startprob_`, t for `transmat_`,
        m for `means_`, c for `covars_` and w for `weights_`.
    init_params, implementation
        As for `GaussianHMM`.
    topology, end_states, end_probabilities, stationary, training
        As for `GaussianHMM`.
    frozen : str, list or dict, optional
        The parameters that keep their initial values during a fit: any of "startprob", "transmat",
        "endprob", "weights", "means", "covariances" and "components" (the last three together).
        To freeze only some states, give a dict such as ``{"means": [0, 2]}``.
    label_groups, warm_start, n_init, accelerate, n_threads, progress
        As for `GaussianHMM`.

    Attributes
    ----------
    startprob_, startprob_prior_, transmat_, endprob_
        As for `GaussianHMM`.
    weights_ : ndarray of shape (K, M)
        The weights of each state's Gaussians.
    means_ : ndarray of shape (K, M, D)
        Their means.
    covars_ : ndarray
        Their covariances. The shape is (K, M, D) for "diag", (K, M, D, D) for "full", (K, D, D)
        for "tied" and (K, M) for "spherical".
    history_, n_iter_, converged_, collapsed_, n_starts_, n_agreeing_starts_, statistics_
        As for `GaussianMixture`.

    References
    ----------
    Rabiner (1989). A tutorial on hidden Markov models and selected applications in speech
    recognition. Proceedings of the IEEE.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(np.concatenate([rng.choice([0, 10], 100), rng.choice([30, 40], 100)]))
    >>> model = fastem.GMMHMM(2, n_mix=2, random_state=0).fit(X)
    >>> np.sort(model.means_[:, :, 0]).round().astype(int)
    array([[ 0, 10],
           [30, 40]])
    """

    _attributes = (
        *CHAIN,
        emitted("weights_", "weights", "w"),
        emitted("means_", "means", "m"),
        Attribute("covars_", _grouped_covariances, "covariances", "c"),
        optional("variance_floor_", lambda model: model.emission.components.floor),
    )
    covariance_type: CovarianceType
    min_covar: float | None
    weights_prior: Concentration
    means_weight: ArrayLike
    covars_prior: ArrayLike | None
    covars_weight: ArrayLike | None
    n_mix: int
    weights_: np.ndarray
    means_: np.ndarray
    covars_: np.ndarray
    variance_floor_: np.ndarray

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
        algorithm: Decoder = "viterbi",
        covariance_type: CovarianceType = "diag",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: Implementation = "log",
        *,
        topology: Topology = "ergodic",
        end_states: ArrayLike | None = None,
        end_probabilities: bool = False,
        stationary: bool = False,
        training: Training = "baum-welch",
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
