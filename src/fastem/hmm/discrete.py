"""HMMs over symbols and counts, with hmmlearn's interface."""

from typing import Any

import numpy as np

from ..bayes import Gamma
from ..bayes.dirichlet import FLAT
from ..data.checks import Seed
from ..emissions import Categorical, Multinomial, Poisson
from ..parameters.constraints import NON_NEGATIVE
from .base import BaseHMM

_NAMES = {"probabilities": "emissionprob_", "rates": "lambdas_"}


class CategoricalHMM(BaseHMM):
    """An HMM over one column of symbols, from 0 to M - 1.

    Parameters
    ----------
    n_components : int
    emissionprob_prior : float or array-like of shape (K, M)
        A Dirichlet prior.
    n_features : int, optional
        M. By default, one more than the largest symbol in the training data.
    params, init_params : str
        Of s (start), t (transitions) and e (emissions).
    **others
        As for `HMM`.

    Attributes
    ----------
    emissionprob_ : ndarray of shape (K, M)
    """

    _letters = {"e": ("emissionprob_", "probabilities")}

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        *,
        emissionprob_prior: Any = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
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
    def n_features(self) -> Any:
        """The number of symbols."""
        attributes, table = vars(self), self._letters["e"][0]
        if attributes["n_features"] is None and table in attributes:
            return np.shape(attributes[table])[-1]
        return attributes["n_features"]

    @n_features.setter
    def n_features(self, value: int | None) -> None:
        vars(self)["n_features"] = value

    def _emission_from(self, attributes: dict[str, Any], n_features: int | None) -> Any:
        if n_features not in (None, 1):
            raise ValueError(
                f"CategoricalHMM takes one column of symbols, but X has {n_features}. Use "
                "MultinomialHMM for counts, or HMM(emissions.Categorical()) for several columns."
            )
        emission = Categorical(
            vars(self)["n_features"], probabilities=attributes.get("emissionprob_")
        )
        return emission.checked(self.n_components, 1, _NAMES)

    def _with_prior(self, emission: Categorical) -> Categorical:
        prior = self._dirichlet("emissionprob_prior", emission.probabilities[:, 0].shape)
        if prior is not FLAT:
            prior = prior.replace(concentration=prior.concentration[:, None])
        return emission.replace(prior=prior)

    def _write_emission(self, emission: Categorical) -> None:
        self.emissionprob_ = emission.probabilities[:, 0].copy()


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

    _letters = {"e": ("emissionprob_", "probabilities")}

    n_trials: Any

    def __init__(
        self,
        n_components: int = 1,
        n_trials: Any = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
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

    def _emission_from(self, attributes: dict[str, Any], n_features: int | None) -> Any:
        if n_features == 1:
            raise ValueError(
                "MultinomialHMM takes counts of outcomes; for symbols use CategoricalHMM."
            )
        emission = Multinomial(self.n_trials, probabilities=attributes.get("emissionprob_"))
        emission.seen_trials = attributes.get("n_trials_")
        return emission.checked(self.n_components, n_features, _NAMES)

    def _write_emission(self, emission: Multinomial) -> None:
        self.emissionprob_, self.n_trials_ = emission.probabilities.copy(), emission.seen_trials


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

    _letters = {"l": ("lambdas_", "rates")}

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        lambdas_prior: Any = 0.0,
        lambdas_weight: Any = 0.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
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

    def _emission_from(self, attributes: dict[str, Any], n_features: int | None) -> Any:
        return Poisson(rates=attributes.get("lambdas_")).checked(
            self.n_components, n_features, _NAMES
        )

    def _with_prior(self, emission: Poisson) -> Poisson:
        prior = []
        for name in ("lambdas_prior", "lambdas_weight"):
            prior.append(self._per_state(name, emission.rates.shape))
            NON_NEGATIVE.check(name, prior[-1])
        gamma = Gamma.unchecked(shape=prior[0] + 1, rate=prior[1])
        return emission.replace(prior=gamma if np.any(prior) else None)

    def _write_emission(self, emission: Poisson) -> None:
        self.lambdas_ = emission.rates.copy()
