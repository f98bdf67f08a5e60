"""HMMs over any emission."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Decoder, Implementation, Topology, Training
from ..bayes.dirichlet import Concentration
from ..data import Dataset
from ..data.checks import Seed
from ..emissions import Categorical, NegativeBinomial, Poisson
from ..emissions.automatic import is_automatic
from ..emissions.base import Emission, require_emission
from ..emissions.design import Terms
from ..estimator.attributes import EMISSION
from ..estimator.gates import logit_attribute, split_logits
from ..estimator.naming import Frozen
from ..estimator.symbols import AnyFamily, Family
from ..hidden.arcs import Matrix
from ..hidden.logit import Logit
from ..inference.hmm import HMMModel
from .base import CHAIN, DURATIONS, BaseHMM


class HMM(AnyFamily[HMMModel, Family], BaseHMM):
    """A hidden Markov model with any family of emission distributions.

    A *frame* is the observation at one time step. In shapes, K is the number of states, D the
    number of columns and P that of covariates.

    Parameters
    ----------
    emission
        As for `Mixture`.
    n_components
        As for `GaussianHMM`.
    durations : Poisson, NegativeBinomial or Categorical, optional
        Makes this a hidden semi-Markov model, in which a visit to a state lasts 1 frame plus a
        number from this distribution. ``Categorical(100)`` can fit any distribution of up to 100
        frames. By default, durations are geometric, as in any ordinary HMM.
    start_covariates : list of str or int, optional
        Makes the start probabilities depend on these columns of `covariates` (an argument of
        `fit`), through a multinomial logistic regression. Give the columns by name or by index.
    transition_covariates : list of str or int, optional
        The same for the transitions. The move from frame t - 1 to t uses the covariates of frame t.
    startprob_prior, transmat_prior, algorithm, random_state, n_iter, tol, verbose
        As for `GaussianHMM`.
    params : str
        The parameters that the fit updates, as letters: s for `startprob_`, t for `transmat_`,
        and e for `emission_`.
    init_params, implementation, topology, end_states, end_probabilities
        As for `GaussianHMM`.
    stationary
        As for `GaussianHMM`. With `transition_covariates`, the transition matrix of the first frame
        that is scored is used.
    training
        As for `GaussianHMM`.
    frozen : str, list or dict, optional
        The parameters that keep their initial values during a fit: any of "startprob", "transmat",
        "endprob", "durations", any parameter of the emission, or "components" for all of those.
        To freeze only some states, give a dict such as ``{"components": [0, 2]}``.
    label_groups, warm_start, n_init, accelerate, n_threads, progress
        As for `GaussianHMM`.

    Attributes
    ----------
    startprob_, startprob_prior_, transmat_, endprob_
        As for `GaussianHMM`.
    start_logit_, transition_logit_ : Logit
        With covariates, the regressions: `coefficients`, (K, P) and (K, K, P), and `intercepts`.
        `startprob_` and `transmat_` then show the probabilities at the covariates' mean values.
    durations_ : Emission
        A fitted copy of `durations`, if that is given. `transmat_` then holds the probabilities of
        the next state when a visit ends.
    emission_, families_, symbols_
        As for `Mixture`.
    history_, n_iter_, converged_, collapsed_, n_starts_, n_agreeing_starts_, statistics_
        As for `GaussianMixture`.

    References
    ----------
    Zucchini, MacDonald and Langrock (2016). Hidden Markov Models for Time Series: An Introduction
    Using R. Chapman and Hall/CRC.

    Guédon (2003). Estimating hidden semi-Markov chains from discrete sequences. Journal of
    Computational and Graphical Statistics.

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson(np.repeat([2, 20, 2, 20], 200))
    >>> model = fastem.HMM(fastem.emissions.Poisson(), 2, random_state=0).fit(counts)
    >>> model.emission_.rates.round()
    array([[ 2.],
           [20.]])
    """

    _attributes = (
        logit_attribute("startprob", "s"),
        logit_attribute("transmat", "t"),
        *CHAIN,
        DURATIONS,
        EMISSION,
    )

    start_covariates: Terms | None
    transition_covariates: Terms | None
    start_logit_: Logit
    transition_logit_: Logit
    durations_: Poisson | NegativeBinomial | Categorical

    def __init__(
        self,
        emission: Family | Literal["auto"] = "auto",
        n_components: int = 1,
        *,
        durations: Emission | None = None,
        start_covariates: Terms | None = None,
        transition_covariates: Terms | None = None,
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

    @classmethod
    def from_parameters(
        cls,
        startprob: ArrayLike | Logit,
        transmat: Matrix | Logit,
        emission: Family,  # type: ignore[misc]  # a constructor may take a covariant type
        endprob: ArrayLike | None = None,
        **settings: Any,
    ) -> Self:
        """Build an HMM from known parameters, without fitting.

        Parameters
        ----------
        startprob : array-like of shape (K,), or Logit
            The start probabilities, or a `fastem.Logit` if they depend on covariates.
        transmat : array-like or sparse array of shape (K, K), or Logit
            The transition probabilities, in rows that sum to 1, or a `fastem.Logit`.
        emission
            As for `Mixture.from_parameters`.
        endprob : array-like of shape (K,), optional
            The probability that the sequence ends after each state.
        **settings
            Other arguments of the constructor.

        Returns
        -------
        HMM
            Ready to decode, score and sample. Its `fit` starts from these parameters.
        """
        named, given = split_logits(startprob=startprob, transmat=transmat)
        settings = {
            "init_params": "",
            "end_probabilities": endprob is not None,
            **named,
            **settings,
        }
        hmm = cls(emission, np.shape(given["startprob_"])[0], **settings)
        if hmm.durations is not None:
            given["durations_"] = hmm.durations
        return hmm._given(**given, endprob_=endprob, emission_=emission)

    def _memory(self) -> int:
        return 0 if is_automatic(self.emission) else self._emission_from({}, None).memory

    def _starting_emission(self, data: Dataset) -> Emission:
        if self._keeps_emission():
            return super()._starting_emission(data)
        return self._chosen_emission(data)

    def _emission_from(self, attributes: Mapping[str, Any], n_features: int | None) -> Emission:
        if attributes.get("emission_") is None:
            emission = require_emission(self.emission, "emission")
        else:
            emission = require_emission(attributes["emission_"], "emission_", complete=True)
        return emission.checked(self.n_components, n_features)
