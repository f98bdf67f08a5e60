"""HMMs over symbols and counts, with hmmlearn's interface."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..bayes import Gamma
from ..bayes.dirichlet import FLAT, Concentration, read_dirichlet
from ..data.checks import Seed
from ..emissions import Categorical, Multinomial, Poisson
from ..emissions.base import Emission
from ..estimator.attributes import Attribute, attribute_names, emitted, optional
from ..estimator.naming import Frozen
from ..hidden.arcs import Matrix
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
    """An HMM over one column of symbols: whole numbers, text or categories.

    Parameters
    ----------
    n_components : int
    emissionprob_prior : float or array-like of shape (K, M)
        A Dirichlet prior.
    n_features : int, optional
        M. By default, one more than the largest symbol in the training data, and a larger one in
        new data is scored like any other that training never saw.
    params, init_params : str
        Of s (start), t (transitions) and e (emissions).
    **others
        As for `HMM`.

    Attributes
    ----------
    emissionprob_ : ndarray of shape (K, M)
    symbols_ : dict of ndarray
        The symbol of each of the M columns, unless they are the numbers from 0 to M - 1.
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

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Concentration | None = None,
        transmat_prior: Concentration = 1.0,
        *,
        emissionprob_prior: Concentration = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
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

    def _emission_from(self, attributes: Mapping[str, Any], n_features: int | None) -> Emission:
        return symbols_of(self, n_features, attributes.get("emissionprob_"))

    def _with_prior(self, emission: Categorical) -> Categorical:
        shape = emission.probabilities[:, 0].shape
        prior = read_dirichlet("emissionprob_prior", self.emissionprob_prior, shape)
        if prior is FLAT:
            return emission
        return emission.replace(prior=prior.replace(concentration=prior.concentration[:, None]))


class MultinomialHMM(BaseHMM):
    """An HMM whose frames count how often each of D outcomes came up.

    Parameters
    ----------
    n_components : int
    n_trials : int or array-like of shape (n_frames,), optional
        What each frame sums to. Sampling needs one number, which a fit finds if there is one.
    params, init_params : str
        Of s (start), t (transitions) and e (emissions).
    **others
        As for `HMM`.

    Attributes
    ----------
    emissionprob_ : ndarray of shape (K, D)
    n_trials_ : int or None
        What every training frame summed to.
    """

    _attributes = (
        *CHAIN,
        emitted("emissionprob_", "probabilities", "e"),
        optional("n_trials_", lambda model: model.emission.seen_trials),
    )
    n_trials: ArrayLike | None

    def __init__(
        self,
        n_components: int = 1,
        n_trials: ArrayLike | None = None,
        startprob_prior: Concentration | None = None,
        transmat_prior: Concentration = 1.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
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

    def _emission_from(self, attributes: Mapping[str, Any], n_features: int | None) -> Emission:
        if n_features == 1:
            raise ValueError(
                "MultinomialHMM takes counts of outcomes; for symbols use CategoricalHMM."
            )
        emission = Multinomial(self.n_trials, probabilities=attributes.get("emissionprob_"))
        emission.seen_trials = attributes.get("n_trials_")
        return emission.checked(self.n_components, n_features, attribute_names(self._attributes))


class PoissonHMM(BaseHMM):
    """An HMM with an independent Poisson count in each column.

    Parameters
    ----------
    n_components : int
    lambdas_prior, lambdas_weight : float or array-like of shape (K, D) or (K,)
        A gamma prior: each state has also seen a total of `lambdas_prior` in `lambdas_weight`
        frames.
    params, init_params : str
        Of s (start), t (transitions) and l (rates).
    **others
        As for `HMM`.

    Attributes
    ----------
    lambdas_ : ndarray of shape (K, D)
    """

    _attributes = (*CHAIN, emitted("lambdas_", "rates", "l"))

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Concentration | None = None,
        transmat_prior: Concentration = 1.0,
        lambdas_prior: ArrayLike = 0.0,
        lambdas_weight: ArrayLike = 0.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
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
