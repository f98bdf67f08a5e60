"""HMMs over symbols and counts, with hmmlearn's interface."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Decoder, Implementation, Topology, Training
from ..bayes import Gamma
from ..bayes.dirichlet import FLAT, Concentration, read_dirichlet
from ..data.checks import Seed
from ..emissions import Categorical, Multinomial, Poisson
from ..emissions.base import Emission
from ..estimator.attributes import Attribute, attribute_names, emitted, optional
from ..estimator.naming import Frozen
from ..parameters.constraints import NON_NEGATIVE
from .base import CHAIN, BaseHMM


def _n_symbols(hmm: BaseHMM) -> int | None:
    """The number of symbols."""  # noqa: D401 - it is a property
    attributes, table = vars(hmm), hmm._attributes[-1].name
    if attributes["n_features"] is None and table in attributes:
        return np.shape(attributes[table])[-1]
    return attributes["n_features"]


N_SYMBOLS = property(_n_symbols, lambda hmm, value: vars(hmm).update(n_features=value))


def symbols_of(hmm: BaseHMM, n_features: int | None, table: ArrayLike | None = None) -> Categorical:
    """Return the checked emission of an HMM over one column of symbols."""
    if n_features not in (None, 1):
        raise ValueError(
            f"CategoricalHMM takes one column of symbols, but X has {n_features}. Use "
            "MultinomialHMM for counts, or HMM(emissions.Categorical()) for several columns."
        )
    emission = Categorical(vars(hmm)["n_features"], probabilities=table)
    return emission.checked(hmm.n_components, 1, attribute_names(hmm._attributes))


def with_new_symbols(hmm: BaseHMM, emission: Categorical) -> Categorical:
    """Return the emission with room for new symbols, if it was fitted with no `n_features`."""
    is_inferred = vars(hmm)["n_features"] is None and "n_features_in_" in vars(hmm)
    return emission._with_spare() if is_inferred else emission


class CategoricalHMM(BaseHMM):
    """A hidden Markov model for one column of categories, with the interface of hmmlearn's.

    The categories (symbols) may be whole numbers, text or a categorical column of a data frame. In
    shapes, K is the number of states and M the number of symbols.

    Parameters
    ----------
    n_components, startprob_prior, transmat_prior
        As for `GaussianHMM`.
    emissionprob_prior : float or array-like of shape (K, M)
        The concentration of a Dirichlet prior on each row of `emissionprob_`; 1 has no effect.
    n_features : int, optional
        The number of symbols, M. By default it is inferred from the training data, and a symbol
        that first appears in later data gets a small probability.
    algorithm, random_state, n_iter, tol, verbose
        As for `GaussianHMM`.
    params : str
        The parameters that the fit updates, as letters: s for `startprob_`, t for `transmat_`,
        and e for `emissionprob_`.
    init_params, implementation
        As for `GaussianHMM`.
    topology, end_states, end_probabilities, stationary, training
        As for `GaussianHMM`.
    frozen : str, list or dict, optional
        The parameters that keep their initial values during a fit: any of "startprob", "transmat",
        "endprob", and "probabilities" (for `emissionprob_`).
        To freeze only some states, give a dict such as ``{"transmat": [0, 2]}``.
    label_groups, warm_start, n_init, accelerate, n_threads, progress
        As for `GaussianHMM`.

    Attributes
    ----------
    startprob_, startprob_prior_, transmat_, endprob_
        As for `GaussianHMM`.
    emissionprob_ : ndarray of shape (K, M)
        The probability of each symbol in each state.
    symbols_ : dict of ndarray
        Its one entry, of shape (M,), lists the symbols in the order of the columns of
        `emissionprob_`. The attribute is absent if they are the numbers from 0 to M - 1.
    history_, n_iter_, converged_, collapsed_, n_starts_, n_agreeing_starts_, statistics_
        As for `GaussianMixture`.

    References
    ----------
    Rabiner (1989). A tutorial on hidden Markov models and selected applications in speech
    recognition. Proceedings of the IEEE.

    Examples
    --------
    >>> weather = np.array(["sun"] * 20 + ["rain"] * 20 + ["sun"] * 20)
    >>> model = fastem.CategoricalHMM(2, random_state=0).fit(weather)
    >>> model.symbols_[0].tolist()
    ['rain', 'sun']
    >>> np.flatnonzero(np.diff(model.predict(weather))) + 1  # where the state changes
    array([20, 40])
    """

    _attributes = (
        *CHAIN,
        Attribute(
            "emissionprob_", lambda m: m.emission.probabilities[:, 0].copy(), "probabilities", "e"
        ),
    )
    n_features = N_SYMBOLS
    _takes_symbols = True
    _widened = with_new_symbols
    emissionprob_prior: Concentration
    emissionprob_: np.ndarray

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Concentration | None = None,
        transmat_prior: Concentration = 1.0,
        *,
        emissionprob_prior: Concentration = 1.0,
        n_features: int | None = None,
        algorithm: Decoder = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: Implementation = "log",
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

    def _emission_from(self, attributes: Mapping[str, Any], n_features: int | None) -> Emission:
        return symbols_of(self, n_features, attributes.get("emissionprob_"))

    def _with_prior(self, emission: Categorical) -> Categorical:
        shape = emission.probabilities[:, 0].shape
        prior = read_dirichlet("emissionprob_prior", self.emissionprob_prior, shape)
        if prior is FLAT:
            return emission
        return emission.replace(prior=prior.replace(concentration=prior.concentration[:, None]))


class MultinomialHMM(BaseHMM):
    """A hidden Markov model for counts of D outcomes, with the interface of hmmlearn's.

    Each row of the data says how often each outcome occurred at one time step. For a single outcome
    at each step, use `CategoricalHMM`.

    Parameters
    ----------
    n_components
        As for `GaussianHMM`.
    n_trials : int or array-like of shape (n,), optional
        The sum of each row's counts. `sample` needs one number for all rows. By default it uses
        the sum of the training rows, if that is always the same.
    startprob_prior, transmat_prior, algorithm, random_state, n_iter, tol, verbose
        As for `GaussianHMM`.
    params
        As for `CategoricalHMM`.
    init_params, implementation
        As for `GaussianHMM`.
    topology, end_states, end_probabilities, stationary, training
        As for `GaussianHMM`.
    frozen
        As for `CategoricalHMM`.
    label_groups, warm_start, n_init, accelerate, n_threads, progress
        As for `GaussianHMM`.

    Attributes
    ----------
    startprob_, startprob_prior_, transmat_, endprob_
        As for `GaussianHMM`.
    emissionprob_ : ndarray of shape (K, D)
        The probability of each outcome in each state.
    n_trials_ : int or None
        The sum of each training row, or None if the sums differ.
    history_, n_iter_, converged_, collapsed_, n_starts_, n_agreeing_starts_, statistics_
        As for `GaussianMixture`.

    Examples
    --------
    >>> counts = np.array([[9, 1]] * 20 + [[2, 8]] * 20)
    >>> model = fastem.MultinomialHMM(2, random_state=0).fit(counts)
    >>> model.emissionprob_[model.predict(counts)[[0, -1]]].round(2)
    array([[0.9, 0.1],
           [0.2, 0.8]])
    """

    _attributes = (
        *CHAIN,
        emitted("emissionprob_", "probabilities", "e"),
        optional("n_trials_", lambda model: model.emission.seen_trials),
    )
    n_trials: ArrayLike | None
    emissionprob_: np.ndarray
    n_trials_: int | None

    def __init__(
        self,
        n_components: int = 1,
        n_trials: ArrayLike | None = None,
        startprob_prior: Concentration | None = None,
        transmat_prior: Concentration = 1.0,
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

    def _emission_from(self, attributes: Mapping[str, Any], n_features: int | None) -> Emission:
        if n_features == 1:
            raise ValueError(
                "MultinomialHMM takes counts of outcomes; for symbols use CategoricalHMM."
            )
        emission = Multinomial(self.n_trials, probabilities=attributes.get("emissionprob_"))
        emission.seen_trials = attributes.get("n_trials_")
        return emission.checked(self.n_components, n_features, attribute_names(self._attributes))


class PoissonHMM(BaseHMM):
    """A hidden Markov model for counts, with the interface of hmmlearn's.

    Given the state, each of the D columns is an independent Poisson count.

    Parameters
    ----------
    n_components, startprob_prior, transmat_prior
        As for `GaussianHMM`.
    lambdas_prior, lambdas_weight : float or array-like of shape (K, D) or (K,)
        A gamma prior on the rates. It acts as if each state had `lambdas_weight` extra frames,
        whose counts sum to `lambdas_prior`. The defaults have no effect.
    algorithm, random_state, n_iter, tol, verbose
        As for `GaussianHMM`.
    params : str
        The parameters that the fit updates, as letters: s for `startprob_`, t for `transmat_`,
        and l for `lambdas_`.
    init_params, implementation
        As for `GaussianHMM`.
    topology, end_states, end_probabilities, stationary, training
        As for `GaussianHMM`.
    frozen : str, list or dict, optional
        The parameters that keep their initial values during a fit: any of "startprob", "transmat",
        "endprob", and "rates" (for `lambdas_`).
        To freeze only some states, give a dict such as ``{"rates": [0, 2]}``.
    label_groups, warm_start, n_init, accelerate, n_threads, progress
        As for `GaussianHMM`.

    Attributes
    ----------
    startprob_, startprob_prior_, transmat_, endprob_
        As for `GaussianHMM`.
    lambdas_ : ndarray of shape (K, D)
        The rate, or mean count, of each column in each state.
    history_, n_iter_, converged_, collapsed_, n_starts_, n_agreeing_starts_, statistics_
        As for `GaussianMixture`.

    References
    ----------
    Zucchini, MacDonald and Langrock (2016). Hidden Markov Models for Time Series: An Introduction
    Using R. Chapman and Hall/CRC.

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson(np.repeat([2, 20, 2, 20], 200))
    >>> fastem.PoissonHMM(2, random_state=0).fit(counts).lambdas_.round()
    array([[ 2.],
           [20.]])
    """

    _attributes = (*CHAIN, emitted("lambdas_", "rates", "l"))
    lambdas_: np.ndarray

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Concentration | None = None,
        transmat_prior: Concentration = 1.0,
        lambdas_prior: ArrayLike = 0.0,
        lambdas_weight: ArrayLike = 0.0,
        algorithm: Decoder = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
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

    def _emission_from(self, attributes: Mapping[str, Any], n_features: int | None) -> Emission:
        return Poisson(rates=attributes.get("lambdas_")).checked(
            self.n_components, n_features, attribute_names(self._attributes)
        )

    def _with_prior(self, emission: Poisson) -> Poisson:
        prior = []
        for name in ("lambdas_prior", "lambdas_weight"):
            prior.append(self._per_state(name, emission.rates.shape))
            NON_NEGATIVE.check(name, prior[-1])
        gamma = Gamma.unchecked(shape=prior[0] + 1, rate=prior[1])
        return emission.replace(prior=gamma if np.any(prior) else None)
