"""Variational HMMs, with hmmlearn's interface."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import DataOrSource, Decoder, Implementation, PlainCovarianceType, Topology
from ..bayes.dirichlet import Concentration, Dirichlet, read_dirichlet
from ..data import Dataset
from ..data.channels import Channels
from ..data.checks import Seed
from ..emissions import Categorical, Emission, Gaussian
from ..emissions.variational import VariationalCategorical, VariationalGaussian
from ..estimator.attributes import FLOOR, Attribute
from ..hidden.arcs import read_topology
from ..hidden.chain import Chain
from ..hidden.posterior import Posterior
from ..hidden.stationary import stationary_distribution
from ..inference.hmm import HMMModel
from ..parameters import matrices
from ..parameters.constraints import POSITIVE
from ..parameters.tree import freeze
from ..start.plan import Plan, latent_plan, prepared
from ..start.pruning import has_no_roles
from ..start.variational import plan_variational
from ..variational.attributes import NormalAttributes, derived, normal_rows
from ..variational.estimator import VariationalEstimator
from .base import BaseHMM
from .chains import read_transitions
from .discrete import N_SYMBOLS, symbols_of, with_new_symbols

NORMAL_STEMS = ("means", "beta", "dof", "scale")


def _chain_rows(stem: str, letter: str) -> list[Attribute]:
    return [
        Attribute(f"{stem}_prior_", lambda m: m.hidden.priors[stem].counts.copy(), stem, letter),
        Attribute(
            f"{stem}_posterior_", lambda m: m.hidden.beliefs[stem].counts.copy(), stem, letter
        ),
    ]


def _normal_rows() -> list[Attribute]:
    priors = normal_rows([f"{stem}_prior_" for stem in NORMAL_STEMS], lambda e: e.prior.arrays)
    beliefs = normal_rows([f"{s}_posterior_" for s in NORMAL_STEMS], lambda e: e.posterior.arrays)
    return [row for pair in zip(priors, beliefs, strict=True) for row in pair]


CHAIN = (*_chain_rows("startprob", "s"), *_chain_rows("transmat", "t"))


class VariationalHMM(VariationalEstimator, BaseHMM):
    """What the variational HMMs share.

    Each group of parameters has a stem, such as "transmat", which names the argument
    ``stem_prior`` and the attributes ``stem_prior_`` and ``stem_posterior_``.
    """

    frozen = None
    end_probabilities = stationary = False
    training = "baum-welch"

    startprob_posterior_: np.ndarray
    transmat_prior_: np.ndarray
    transmat_posterior_: np.ndarray
    startprob_ = derived("startprob_", "startprob_posterior_", lambda m: m.point.startprob.copy())
    transmat_ = derived("transmat_", "transmat_posterior_", lambda model: model.point.matrix)

    @abstractmethod
    def _emission_priors(self, given: Mapping[str, Any], data: Dataset) -> dict[str, Any]:
        """Return the emission's prior attributes, with defaults for those that are not given."""

    @abstractmethod
    def _point_emission(self, emission: Any, supplied: Mapping[str, Any]) -> Emission:
        """Return the ordinary emission to start from, with what the user has said of it."""

    def elbo(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> float:
        """Return the evidence lower bound (ELBO) of `X` under the current posterior.

        Parameters
        ----------
        X, lengths, sample_weight, **channels
            As for `fit`.

        Returns
        -------
        float
            A lower bound on the log marginal likelihood of all the sequences. Higher is better.
        """
        return self._criterion(
            "evidence", self._stream(X, lengths, sample_weight=sample_weight, **channels)
        )

    def _read_model(self) -> HMMModel:
        K, attributes = self.n_components, vars(self)
        emission = self._emission_from(attributes, None)
        start_prior, start = read_beliefs(attributes, "startprob", (K,))
        moves_prior, moves = read_beliefs(attributes, "transmat", (K, K))
        chain = read_transitions(moves.mean, self.topology, K)
        hidden = Posterior(
            chain.replace(startprob=start.mean, topology=None),
            {"startprob": start_prior, "transmat": moves_prior},
            {"startprob": start, "transmat": moves},
        )
        return self._assemble(hidden, emission)

    def get_stationary_distribution(self) -> np.ndarray:
        """Return the fraction of time that the chain spends in each state in the long run.

        Returns
        -------
        ndarray of shape (K,)
            The stationary distribution of `transmat_`, the posterior mean of the transitions.
        """
        chain = self._model().point
        return stationary_distribution(chain.arcs, chain.transmat, chain.startprob)

    def _priors(self, supplied: dict[str, Any], data: Dataset) -> dict[str, Any]:
        """Return the prior attributes: as supplied, or else as the settings say, or by default."""
        arcs = replace(read_topology(self.topology, self.n_components), is_sparse=False)
        given = {name: vars(self)[name[:-1]] for name in self._parameter_names if "_prior_" in name}
        priors = self._emission_priors(given | supplied, data)
        for stem, mask in ("startprob", arcs.entries), ("transmat", arcs.to_matrix(np.ones(1))):
            priors[f"{stem}_prior_"] = mask * concentrations(given, stem, mask.shape)
        return priors | {name: value for name, value in supplied.items() if name in priors}

    def _plan(self, data: Dataset, is_online: bool = False) -> Plan:
        supplied = self._supplied()
        if len(supplied) == len(self._parameter_names):
            self._bind(data)
        priors = self._priors(supplied, data)
        untrained = {name.replace("prior", "posterior"): value for name, value in priors.items()}
        model = self._model_from(priors | untrained | supplied)
        if untrained.keys() <= supplied.keys():
            model, data = prepared(model, data)
            return latent_plan(model, data, lambda _: model)
        may_prune = has_no_roles(model) and not untrained.keys() & supplied.keys()
        point = self._point_template(model, supplied)
        plan = plan_variational(freeze(model, {}), point, data, "auto", may_prune)
        # What the user has supplied or frozen is put back.
        return plan._replace(
            start=lambda rng: self._model_from(self._shown(plan.start(rng)) | supplied)
        )

    def _point_template(self, model: HMMModel, supplied: Mapping[str, Any] = {}) -> HMMModel:
        arrays = model.point.arrays().items()
        chain = Chain(model.point.arcs).with_arrays(
            {n: a for n, a in arrays if f"{n}_posterior_" in supplied}
        )
        return HMMModel(chain, self._point_emission(model.emission, supplied), model.groups)


def concentrations(given: Mapping[str, Any], stem: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return a Dirichlet prior's concentrations from its setting. By default they sum to 1."""
    name, value = f"{stem}_prior", given[f"{stem}_prior_"]
    prior = read_dirichlet(name, 1 / shape[-1] if value is None else value, shape)
    return np.full(shape, prior.concentration)


def read_beliefs(
    attributes: Mapping[str, Any], stem: str, shape: tuple[int | None, ...]
) -> list[Dirichlet]:
    """Check the attributes of a Dirichlet prior and its posterior, and return the two."""
    prior = Dirichlet.read(f"{stem}_prior_", attributes[f"{stem}_prior_"], shape)
    name = f"{stem}_posterior_"
    posterior = Dirichlet.read(name, attributes[name], prior.concentration.shape)
    if ((prior.concentration > 0) != (posterior.concentration > 0)).any():
        raise ValueError(f"{name} must be 0 where {stem}_prior_ is 0, and positive elsewhere.")
    return [prior, posterior]


class VariationalGaussianHMM(VariationalHMM):
    """A Gaussian HMM that finds how many states it needs, by variational Bayes.

    States that the data do not need are left unused. As in hmmlearn, scoring, decoding and sampling
    use point estimates from the posterior.

    Parameters
    ----------
    n_components : int
        The maximum number of states, K.
    covariance_type : {"full", "tied", "diag", "spherical"}
        "full" gives each state its own covariance matrix, "tied" one matrix for all, "diag" its
        own variance for each column, and "spherical" a single variance.
    startprob_prior : float or array-like of shape (K,), optional
        The concentration of the Dirichlet prior on the start probabilities. The default is 1 / K.
    transmat_prior : float or array-like of shape (K, K), optional
        The same for each row of the transition matrix.
    means_prior : array-like of shape (D,) or (K, D), optional
        The centre of the prior on the means. The default is the mean of the data.
    beta_prior : float or array-like of shape (K,), optional
        The strength of the prior on the means, as a number of frames. The default is so small that
        the means may lie anywhere among the data.
    dof_prior : float or array-like of shape (K,), optional
        The strength of the prior on the covariances, as a number of frames. The default is D for
        "full" and "tied", and otherwise 1.
    scale_prior : array-like, optional
        The scale of the prior on the covariances, which is a typical covariance times `dof_prior`.
        Give it in the shape of `scale_posterior_`, or once for all states. By default it is
        estimated from the spread within small clusters of the data.
    algorithm, random_state, n_iter
        As for `GaussianHMM`.
    tol : float, optional
        Stop when an iteration changes the evidence lower bound by less than this. 0 runs all
        `n_iter` iterations. By default, the fit stops when it estimates that all further
        iterations together would gain a negligible amount.
    verbose
        As for `GaussianHMM`.
    params : str
        The posteriors that the fit updates, as letters: s for the start probabilities, t for the
        transitions, m for the means and beta, and c for the scale and the degrees of freedom.
    init_params, implementation, topology
        As for `GaussianHMM`.
    label_groups, warm_start, n_init, accelerate, n_threads, progress
        As for `GaussianHMM`.

    Attributes
    ----------
    startprob_ : ndarray of shape (K,)
        The posterior mean of the start probabilities.
    transmat_ : ndarray of shape (K, K)
        The posterior mean of the transition matrix.
    means_ : ndarray of shape (K, D)
        The posterior mean of each state's mean.
    covars_ : ndarray of shape (K, D, D)
        The inverse of the posterior mean of each state's precision matrix.
    n_occupied_ : int
        The number of states that are in use.
    startprob_posterior_, startprob_prior_ : ndarray of shape (K,)
        The Dirichlet concentrations of the start probabilities, after and before the data.
    transmat_posterior_, transmat_prior_ : ndarray of shape (K, K)
        The Dirichlet concentrations of the transitions, after and before the data.
    means_posterior_, means_prior_ : ndarray of shape (K, D)
        The centres of the distributions of the means.
    beta_posterior_, beta_prior_, dof_posterior_, dof_prior_ : ndarray of shape (K,)
        The strengths of the distributions of the means (beta) and of the covariances (dof). For
        "tied", the degrees of freedom are one number.
    scale_posterior_, scale_prior_ : ndarray
        The scales of the distributions of the covariances. The shape is (K, D, D) for "full",
        (D, D) for "tied", (K, D) for "diag" and (K,) for "spherical".
    history_, n_iter_, converged_
        As for `BayesianGaussianMixture`.

    References
    ----------
    Beal (2003). Variational Algorithms for Approximate Bayesian Inference, chapter 3. PhD thesis,
    University College London.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(np.repeat([0, 10, 0, 10], 50))
    >>> fastem.VariationalGaussianHMM(4, random_state=0).fit(X).n_occupied_
    2
    """

    _attributes = (*CHAIN, *_normal_rows(), FLOOR)
    _scale_setting = "scale_prior"

    covariance_type: PlainCovarianceType

    means_prior_: np.ndarray
    means_posterior_: np.ndarray
    beta_prior_: np.ndarray
    beta_posterior_: np.ndarray
    dof_prior_: np.ndarray
    dof_posterior_: np.ndarray
    scale_prior_: np.ndarray
    scale_posterior_: np.ndarray
    variance_floor_: np.ndarray
    means_ = derived("means_", "means_posterior_", lambda model: model.emission.means.copy())
    covars_ = derived(
        "covars_", "scale_posterior_", lambda m: matrices.as_matrices(m.emission.covariances).copy()
    )

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: PlainCovarianceType = "full",
        startprob_prior: Concentration | None = None,
        transmat_prior: Concentration | None = None,
        means_prior: ArrayLike | None = None,
        beta_prior: ArrayLike | None = None,
        dof_prior: ArrayLike | None = None,
        scale_prior: ArrayLike | None = None,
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
        label_groups: ArrayLike | None = None,
        warm_start: bool = False,
        n_init: int = 1,
        accelerate: bool = True,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._keep_settings(locals())

    @property
    def _measures_scale(self) -> bool:
        return super()._measures_scale and "c" in self._initialised

    def _normal(self, kind: str) -> NormalAttributes:
        names = [f"{stem}_{kind}_" for stem in NORMAL_STEMS]
        return NormalAttributes(names, self.covariance_type, self.n_components)

    def _emission_priors(self, given: Mapping[str, Any], data: Dataset) -> dict[str, Any]:
        return self._normal("prior").as_prior(given, data)

    def _emission_from(self, attributes: Mapping[str, Any], n_features: int | None) -> Emission:
        prior = self._normal("prior").read(attributes, n_features)
        posterior = self._normal("posterior").read(attributes, prior.n_features)
        emission = VariationalGaussian(
            self.covariance_type,
            means=posterior.mean,
            covariances=posterior.covariance,
            prior=prior,
        )
        emission.mean_precisions, emission.dofs = posterior.mean_precision, posterior.dof
        return emission.with_floor(attributes.get("variance_floor_"))

    def _point_emission(self, emission: Any, supplied: Mapping[str, Any]) -> Gaussian:
        has_means = "means_posterior_" in supplied or differs_by_state(emission.prior.mean)
        return Gaussian(
            self.covariance_type,
            means=emission.means if has_means else None,
            covariances=emission.covariances if "scale_posterior_" in supplied else None,
        )


class VariationalCategoricalHMM(VariationalHMM):
    """A categorical HMM that finds how many states it needs, by variational Bayes.

    The data are one column of M different symbols, as for `CategoricalHMM`. States that they do not
    need are left unused.

    Parameters
    ----------
    n_components, startprob_prior, transmat_prior
        As for `VariationalGaussianHMM`.
    emissionprob_prior : float or array-like of shape (K, M), optional
        The concentration of the Dirichlet prior on each state's symbols. The default is 1 / M.
    n_features
        As for `CategoricalHMM`.
    algorithm, random_state, n_iter, tol, verbose
        As for `VariationalGaussianHMM`.
    params : str
        The posteriors that the fit updates, as letters: s for the start probabilities, t for the
        transitions and e for the emissions.
    init_params, implementation, topology
        As for `GaussianHMM`.
    label_groups, warm_start, n_init, accelerate, n_threads, progress
        As for `GaussianHMM`.

    Attributes
    ----------
    emissionprob_ : ndarray of shape (K, M)
        The posterior mean of the probability of each symbol in each state.
    emissionprob_posterior_, emissionprob_prior_ : ndarray of shape (K, M)
        Their Dirichlet concentrations, after and before the data.
    startprob_, startprob_posterior_, startprob_prior_, transmat_, transmat_posterior_
        As for `VariationalGaussianHMM`.
    transmat_prior_, n_occupied_, history_, n_iter_, converged_
        As for `VariationalGaussianHMM`.

    References
    ----------
    Beal (2003). Variational Algorithms for Approximate Bayesian Inference, chapter 3. PhD thesis,
    University College London.

    Examples
    --------
    >>> symbols = np.repeat([0, 1, 0, 1], 30)
    >>> fastem.VariationalCategoricalHMM(4, random_state=0).fit(symbols).n_occupied_
    2
    """

    _attributes = (
        *CHAIN,
        Attribute(
            "emissionprob_prior_",
            lambda m: m.emission.prior.counts[:, 0].copy(),
            "concentrations",
            "e",
        ),
        Attribute(
            "emissionprob_posterior_",
            lambda m: m.emission.concentrations[:, 0].copy(),
            "concentrations",
            "e",
        ),
    )
    n_features = N_SYMBOLS
    _takes_symbols = True
    _widened = with_new_symbols
    emissionprob_prior_: np.ndarray
    emissionprob_posterior_: np.ndarray
    emissionprob_ = derived(
        "emissionprob_", "emissionprob_posterior_", lambda m: m.emission.probabilities[:, 0].copy()
    )

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Concentration | None = None,
        transmat_prior: Concentration | None = None,
        emissionprob_prior: Concentration | None = None,
        n_features: int | None = None,
        algorithm: Decoder = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: Implementation = "log",
        *,
        topology: Topology = "ergodic",
        label_groups: ArrayLike | None = None,
        warm_start: bool = False,
        n_init: int = 1,
        accelerate: bool = True,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._keep_settings(locals())

    def _blank_emission(self, given: Mapping[str, Any], data: Dataset) -> Categorical:
        """Return an emission that has the number of symbols, if a setting or a table fixes it."""
        blank = symbols_of(self, data.n_features)
        tables: Any = (given.get(f"emissionprob_{kind}_") for kind in ("prior", "posterior"))
        shapes = [np.shape(getattr(table, "concentration", table)) for table in tables]
        size = blank.n_symbols or max((shape[-1] for shape in shapes if shape), default=None)
        return blank.replace(n_symbols=size)

    def _starting_emission(self, data: Dataset) -> Emission:
        prior = {"emissionprob_prior_": vars(self)["emissionprob_prior"]}
        return self._blank_emission(prior | self._supplied(warns=False), data)

    def _emission_priors(self, given: Mapping[str, Any], data: Dataset) -> dict[str, Any]:
        K = self.n_components
        size = self._blank_emission(given, data).prepare(data, K)._size
        return {"emissionprob_prior_": concentrations(given, "emissionprob", (K, int(size)))}

    def _emission_from(self, attributes: Mapping[str, Any], n_features: int | None) -> Emission:
        shape = self.n_components, vars(self)["n_features"]
        prior, posterior = read_beliefs(attributes, "emissionprob", shape)
        POSITIVE.check("emissionprob_prior_", prior.concentration)
        return VariationalCategorical(
            posterior.concentration[:, None], Dirichlet(prior.concentration[:, None])
        )

    def _point_emission(self, emission: Any, supplied: Mapping[str, Any]) -> Categorical:
        is_given = "emissionprob_posterior_" in supplied or differs_by_state(emission.prior.mean)
        probabilities = emission.probabilities
        return Categorical(
            probabilities.shape[2], probabilities=probabilities if is_given else None
        )


def differs_by_state(prior_means: np.ndarray) -> bool:
    """Return whether the prior already tells the states apart."""
    return bool(np.ptp(prior_means, axis=0).any())
