"""HMMs over any emission."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..bayes.dirichlet import Concentration
from ..data import Dataset
from ..data.checks import Seed
from ..emissions.automatic import is_automatic
from ..emissions.base import Emission, require_emission
from ..emissions.design import Terms
from ..estimator.attributes import EMISSION
from ..estimator.gates import logit_attribute, split_logits
from ..estimator.naming import Frozen
from ..estimator.symbols import AnyFamily
from ..hidden.arcs import Matrix
from ..hidden.logit import Logit
from ..inference.hmm import HMMModel
from .base import CHAIN, DURATIONS, BaseHMM


class HMM(AnyFamily[HMMModel], BaseHMM):
    """A hidden Markov model over any family of distributions.

    Parameters
    ----------
    emission : Emission or "auto"
        The family, such as ``fastem.emissions.Poisson()``. Any parameters that it has been given
        are where the fit starts. By default, columns of text, of categories or of up to four whole
        numbers get a `Categorical`, and the others one `Gaussian`.
    n_components : int
        K, the number of states.
    durations : Poisson, NegativeBinomial or Categorical, optional
        The distribution of a stay's length less one frame, which makes the model semi-Markov.
        Without it, stays are geometric. ``Categorical(100)`` is a free table for up to 100 frames.
    start_covariates, transition_covariates : list of str or int, optional
        The columns of `covariates`, by name or by index, on which the start and the transitions
        depend by multinomial logit. A transition uses the frame that it enters.
    startprob_prior, transmat_prior : float, array-like or fastem.bayes.Dirichlet
        Dirichlet priors; 1 is flat. By default, a start that the fit finds has 1 + 1 / K, which
        adds one imagined sequence that may begin anywhere. A start that you supply has none.
    algorithm : {"viterbi", "map"}
        How `decode` and `predict` choose states.
    random_state : int, Generator or RandomState, optional
    n_iter : int
        The most iterations.
    tol : float, optional
        Stop when an iteration changes the objective by less; 0 runs `n_iter` iterations.
        By default, stop when what is estimated to remain is negligible.
    verbose : bool
        Whether to print the objective at each iteration.
    params, init_params : str
        Which of the start (s), transitions (t) and emission (e) a fit updates, and which it
        initialises. Any other starts from its attribute, if that is set.
    implementation : {"log", "scaling"}
        Has no effect: the faster is used wherever it is right.
    topology : "ergodic", "left-to-right", or a dense or sparse mask of shape (K, K)
        The allowed transitions. Left to right, the fit starts by uniform segmentation.
    end_states : list of int, optional
        The states in which a sequence may end.
    end_probabilities : bool
        Whether to model the length, by a probability `endprob_` of ending after each state.
    stationary : bool
        Whether the start is tied to the stationary distribution: with `transition_covariates`, to
        that of the first scored frame's matrix.
    training : {"baum-welch", "viterbi"}
        Whether a fit counts all paths, or the best alone.
    frozen : str, list or dict, optional
        What a fit leaves as it starts: any of "startprob", "transmat", "endprob", "durations",
        the emission's parameters and "components" (all of those), or a dict from these to states.
    label_groups : array-like of shape (K,), optional
        The label of each state, where one label is to cover several.
    warm_start : bool
        Whether `fit` continues from the present parameters, so that the states keep their numbers.
    n_init, accelerate, n_threads, progress
        As for `GaussianMixture`.

    Attributes
    ----------
    startprob_ : ndarray of shape (K,)
    startprob_prior_ : ndarray of shape (K,)
        The concentrations of the start's prior, if it has one.
    transmat_ : ndarray of shape (K, K)
        Sparse if it or the topology was given so, and for over 1000 states left to right.
    start_logit_, transition_logit_ : Logit
        With those covariates: their `coefficients`, (K, P) and (K, K, P), and the `intercepts`.
        `startprob_` and `transmat_` then hold where each covariate has its mean.
    endprob_ : ndarray of shape (K,)
        With `end_probabilities`. `transmat_` then holds the transitions given that there is one.
    durations_ : Emission
        With `durations`. `transmat_` then holds the moves from one stay to the next.
    emission_ : Emission
        With the fitted parameters as its attributes.
    families_, symbols_
        As for `Mixture`.
    history_, n_iter_, converged_, n_starts_, n_agreeing_starts_, collapsed_, statistics_
        As for `GaussianMixture`.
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
    durations_: Any

    def __init__(
        self,
        emission: Emission | str = "auto",
        n_components: int = 1,
        *,
        durations: Emission | None = None,
        start_covariates: Terms | None = None,
        transition_covariates: Terms | None = None,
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

    @classmethod
    def from_parameters(
        cls,
        startprob: ArrayLike | Logit,
        transmat: Matrix | Logit,
        emission: Emission,
        endprob: ArrayLike | None = None,
        **settings: Any,
    ) -> Self:
        """Return an HMM that is ready for use, and whose `fit` starts from these parameters.

        `startprob` and `transmat` may each be a `fastem.Logit`.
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
