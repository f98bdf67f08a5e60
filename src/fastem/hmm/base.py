"""The methods that every HMM estimator has."""

import copy
import functools
import logging
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Decoder, DiscreteResiduals, ErrorMethod, Implementation, Topology, Training
from ..bayes.dirichlet import Concentration
from ..data import Data, Dataset, read_sequences, stream_sequences
from ..data.channels import UNGIVEN, Channels
from ..data.checks import (
    Seed,
    check_array,
    check_broadcast,
    check_choice,
    check_index,
    check_integer,
    check_number,
)
from ..data.groups import without_groups
from ..data.memory import zeros
from ..data.sequences import holds_sequences
from ..em.loop import Callback, Run
from ..em.statistics import Statistics
from ..emissions.base import Emission
from ..emissions.design import designs_in
from ..emissions.marginals import Marginals
from ..emissions.members import resolved
from ..emissions.stand_ins import as_exact
from ..estimator.attributes import Attribute, optional
from ..estimator.base import ABSENT
from ..estimator.conditional import conditional_plan
from ..estimator.em import Limits
from ..estimator.fit import fit
from ..estimator.gates import GatedEstimator, at_means, rows_to_draw, with_gates
from ..estimator.naming import Frozen, Names, adapt, with_settings
from ..estimator.online import partial_fit
from ..estimator.threads import with_blas_alike
from ..hidden.chain import Chain
from ..hidden.posterior import Posterior
from ..hidden.stationary import stationary_distribution
from ..hidden.stays import SemiMarkovChain
from ..inference.hmm import HMMModel
from ..inference.passes import BEST_PATH, DRAW_PATH, FILTER, SCORE, SMOOTH
from ..inference.stays import SemiMarkovModel
from ..inference.stretches import posteriors_at
from ..start.hmm import plan_hmm
from ..start.plan import Plan
from ..start.stays import plan_stays
from ..storage.files import FilePath
from ..summary import Listing
from ..uncertainty.errors import StandardErrors
from ..uncertainty.methods import Request, standard_errors
from .chains import read_chain, read_start, read_transitions
from .filtering import Ahead, Forecast, Latest, OnlineFilter, first_of, look_ahead
from .monitor import ConvergenceMonitor
from .outlook import predicted_states

CHAIN = (
    Attribute("startprob_", lambda model: model.point.startprob.copy(), "startprob", "s"),
    Attribute(
        "endprob_",
        lambda m: m.point.endprob.copy() if m.point.models_length else ABSENT,
        "endprob",
        "t",
    ),
    Attribute("transmat_", lambda model: model.point.matrix, "transmat", "t"),
    optional(
        "startprob_prior_",
        lambda m: p.concentration.copy() if (p := m.point.priors.get("startprob")) else ABSENT,
    ),
)
DURATIONS = Attribute(
    "durations_",
    lambda model: copy.deepcopy(vars(model.point).get("durations")) or ABSENT,
    "durations",
    "t",
)
OF_CHAIN = frozenset(SemiMarkovChain.nameable)
_log = logging.getLogger("fastem.hmm")


class BaseHMM(GatedEstimator[HMMModel]):
    """The methods of every HMM.

    In every method, a *frame* is the observation at one time step: a row of `X`. Shapes use n for
    the number of frames in all sequences together, D for the number of columns and K for the number
    of states. Results for frames are concatenated in the order of the rows of `X`. Results for
    sequences are in the order of their first rows.
    """

    n_iter: int
    verbose: bool
    warm_start: bool = False
    params: str
    init_params: str
    algorithm: Decoder
    implementation: Implementation
    startprob_prior: Concentration | None
    transmat_prior: Concentration
    topology: Topology
    end_states: ArrayLike | None
    end_probabilities: bool
    stationary: bool
    training: Training
    durations: Emission | None = None
    frozen: Frozen
    label_groups: ArrayLike | None
    startprob_: np.ndarray
    startprob_prior_: np.ndarray
    transmat_: np.ndarray  # or sparse, in the few cases that the docstrings list
    endprob_: np.ndarray

    @abstractmethod
    def _emission_from(self, attributes: Mapping[str, Any], n_features: int | None) -> Emission:
        """Return the checked emission that has those of its attributes that are given."""

    def _with_prior(self, emission: Any) -> Emission:
        """Return the complete emission with the prior that the settings describe."""
        return emission

    @property
    def _parameter_names(self) -> list[str]:
        unused = {
            "startprob_": self.stationary,
            "endprob_": not self.end_probabilities,
            "durations_": self.durations is None,
        }
        return [name for name in super()._parameter_names if not unused.get(name)]

    def __setattr__(self, name: str, value: Any) -> None:
        # The default prior is not for a start that the user supplies.
        if name in ("startprob_", "start_logit_"):
            vars(self).pop("startprob_prior_", None)
        super().__setattr__(name, value)

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.stationary and "startprob" in self._gated:
            raise ValueError(
                "With stationary=True the start probabilities follow from the transitions, so "
                "start_covariates cannot be used. Leave one of the two out."
            )
        check_choice("algorithm", self.algorithm, get_args(Decoder))
        check_choice("implementation", self.implementation, get_args(Implementation))
        check_choice("training", self.training, get_args(Training))
        for name in ("params", "init_params"):
            if not isinstance(letters := getattr(self, name), str):
                raise ValueError(f"{name} must be a string of letters, not {letters!r}.")

    def _read_data(self, X: Data, lengths: ArrayLike | None, **channels: Any) -> Dataset:
        return self._coded(_named_after(X, self._stream(X, lengths, **channels)))

    def _read(self, X: Data, lengths: ArrayLike | None, **channels: Any) -> Dataset:
        return read_sequences(X, lengths, symbols=self._takes_symbols, **UNGIVEN | channels)

    def _stream(self, X: Data, lengths: ArrayLike | None, **channels: Any) -> Dataset:
        return stream_sequences(X, lengths, symbols=self._takes_symbols, **UNGIVEN | channels)

    def _limits(self, data: Dataset) -> Limits:
        tol = None if self.tol is None else check_number("tol", self.tol, -np.inf)
        return Limits(check_integer("n_iter", self.n_iter, 0), tol, int(bool(self.verbose)))

    def _per_state(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """Broadcast a prior to `shape`. A vector of length K is per state, unless K equals D."""
        value = check_array(name, getattr(self, name))
        if value.ndim == 1 and len(value) == shape[0] and len(value) != shape[-1]:
            value = value.reshape(-1, *[1] * (len(shape) - 1))
        return check_broadcast(name, value, shape)

    def _assemble(self, hidden: Chain | Posterior, emission: Emission) -> HMMModel:
        kind = SemiMarkovModel if isinstance(hidden, SemiMarkovChain) else HMMModel
        model = kind(hidden, emission, best_path_only=self.training == "viterbi")
        kept = {row.parameter for row in self._attributes if row.letter not in self.params}
        if not isinstance(hidden, SemiMarkovChain):
            return with_settings(model, self.label_groups, self.frozen, kept - {"durations"})
        unused = {"durations": hidden.is_final}
        return with_settings(model, self.label_groups, self.frozen, kept, unused)

    def _read_model(self) -> HMMModel:
        logits = self._given_logits(vars(self))
        chain = read_chain(self, vars(self) | at_means(logits))
        emission = self._with_prior(self._emission_from(vars(self), None))
        return with_gates(self._assemble(chain, emission), logits)

    @property
    def _initialised(self) -> str:
        """The letters of the parameters that a fit initialises itself."""
        return "" if self.warm_start and self.__sklearn_is_fitted__() else self.init_params

    def _given_start(self) -> dict[str, Any]:
        rows = (row for row in self._attributes if row.letter)
        return {
            r.name: vars(self).get(r.name)
            for r in rows
            if self.frozen or r.letter not in self._initialised
        }

    def _supplied(self, warns: bool = True) -> dict[str, Any]:
        """Return the attributes that a fit is to start from, as `init_params` and `frozen` say."""
        named = {self.frozen} if isinstance(self.frozen, str) else set(self.frozen or ())
        named = {"durations" if str(name).startswith("durations.") else name for name in named}
        of_emission, supplied, initialised = named - OF_CHAIN, {}, self._initialised
        for name, _, parameter, letter, _ in self._attributes:
            if not letter or vars(self).get(name) is None:
                continue
            is_whole = parameter == "components" or "components" in named
            is_emitted = parameter not in OF_CHAIN
            if (
                letter not in initialised
                or parameter in named
                or (is_emitted and is_whole and of_emission)
            ):
                supplied[name] = vars(self)[name]
            elif warns and "history_" not in vars(self):
                advice = "Remove that letter to start from your value."
                _log.warning(
                    "%s will be overwritten, as init_params has %r. %s", name, letter, advice
                )
        return supplied

    def _keeps_emission(self) -> bool:
        supplied = self._supplied(warns=False)
        return any(r.name in supplied for r in self._attributes if r.parameter not in OF_CHAIN)

    def _starting_emission(self, data: Dataset) -> Emission:
        return self._emission_from(self._supplied(warns=False), data.n_features)

    def _plan(self, data: Dataset, is_online: bool = False) -> Plan:
        supplied, emission = self._supplied(), self._starting_emission(data)
        designs = self._designs(data)
        logits = self._starting_logits(supplied, designs)
        template = self._assemble(read_chain(self, supplied | at_means(logits), data.nat), emission)
        exact = as_exact(emission, data)
        if isinstance(template, SemiMarkovModel):
            plan = plan_stays(template, exact)
        else:
            plan = plan_hmm(template, exact)
        if designs or data.is_inexact:
            plan = conditional_plan(
                plan, template, lambda plain: with_gates(plain, logits, designs), data
            )

        def start(rng: np.random.Generator) -> HMMModel:
            model: Any = plan.start(rng)
            return model.replace(emission=self._with_prior(model.emission))

        # States may be sorted only if no prior tells them apart.
        priors = (v for name, v in vars(self).items() if name.endswith(("_prior", "_weight")))
        is_alike = all(np.isscalar(value) or value is None for value in priors)
        return plan._replace(
            start=start, finish=plan.finish if is_alike else lambda model, _: model
        )

    # Attributes that hmmlearn has.

    @property
    def monitor_(self) -> ConvergenceMonitor:
        """The convergence record of the last fit, as in hmmlearn."""
        if "monitor_" in (attributes := vars(self)):
            return attributes["monitor_"]
        monitor = ConvergenceMonitor(self.tol, self.n_iter, self.verbose)
        for objective in attributes.get("history_", ()):
            monitor.report(float(objective))
        monitor._has_converged = attributes.get("converged_", False)
        return monitor

    @monitor_.setter
    def monitor_(self, monitor: ConvergenceMonitor) -> None:
        vars(self)["monitor_"] = monitor

    def _is_satisfied(self, run: Run) -> bool:
        if (monitor := vars(self).get("monitor_")) is None:
            return False
        if monitor.iter != len(run.history) - 1 or monitor.iter == 0:  # another run has begun
            monitor.history.clear()
            monitor.history.extend(run.history[:-1])
            monitor.iter = len(run.history) - 1
        monitor.report(run.history[-1])
        return bool(monitor.converged)

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in super().__getstate__().items() if name != "monitor_"}

    @property
    def n_features(self) -> int:
        """The number of columns, under hmmlearn's name."""
        return vars(self).get("n_features_in_") or self._model().n_features or 0

    @n_features.setter
    def n_features(self, value: int) -> None:
        self.n_features_in_ = value

    def _infer(
        self,
        task: int,
        output: str,
        X: Data,
        lengths: ArrayLike | None,
        labels: ArrayLike | None,
        **channels: Any,
    ) -> tuple[np.ndarray, np.ndarray]:
        model, data = self._bind_new(self._stream(X, lengths, labels=labels, **channels))
        scores, result = model.infer(data, task, output)
        return scores, data.restored(result)

    @property
    def _derived(self) -> Mapping[str, tuple[float, float]]:  # type: ignore[override]
        chain = self._model().point
        has_long_run = (chain.arcs.forgets or chain.allows_any_move) and not chain.models_length
        return {"mean_stays_": (1, np.inf)} | ({"long_run_shares_": (0, 1)} if has_long_run else {})

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        model = self._model()
        chain = model.point
        states = {"start": chain.startprob}
        if chain.models_length:
            states["end"] = chain.endprob
        states["mean stay"] = self.mean_stays_
        if "long_run_shares_" in self._derived:
            states["long-run share"] = self.long_run_shares_
        transitions = Listing("from \\ to", chain.matrix, range(model.n_components))
        emitted = (
            table._replace(title="state")
            if table.title == "component" and not table.rows
            else table
            for table in self._emission_tables(names)
        )
        title = "state (at mean covariates)" if chain.gates else "state"
        further = self._gate_tables()
        if isinstance(chain, SemiMarkovChain):
            further = [
                table._replace(title=f"duration {table.title}")
                for table in chain.durations._listings(["stay - 1"])
            ]
        return [Listing.of_vectors(title, states), transitions, *further, *emitted]

    # Estimation.

    def fit(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        callback: Callback | None = None,
        checkpoint: FilePath | None = None,
        **channels: Unpack[Channels],
    ) -> Self:
        """Estimate the parameters. If the fit fails or is interrupted, the model is unchanged.

        Parameters
        ----------
        X : array-like of shape (n, D), a list of these, or a source
            The sequences, with a row for each time step (frame): concatenated, with `lengths`, or
            as a list. A 1-D array is one sequence of numbers. NaN marks a missing value. Data that
            do not fit in memory can come from a source with whole sequences in each batch: a list
            of .npy files, a `fastem.Source` or a Dask bag.
        lengths : array-like of shape (n_sequences,), optional
            The number of frames in each sequence, if `X` holds several one after another.
        sample_weight : array-like of shape (n_sequences,), optional
            How many times each sequence counts.
        labels : array-like of shape (n,), optional
            The state of each frame if it is known, and otherwise -1. With `label_groups`, give
            the frame's class instead.
        callback, checkpoint
            As for `GaussianMixture.fit`.
        covariates : data frame or array-like of shape (n, C), or a list of these, optional
            Explanatory variables. `start_covariates`, `transition_covariates` and a `Regression`
            emission name the columns that they use.
        groups : array-like of shape (n,) or str, optional
            An alternative to `lengths`: the ID of each row's sequence, or the name of the column
            or index level of `X` that holds it. The rows of different sequences may be mixed, and
            `sample_weight` may have a value for each row. A pandas groupby as `X` does the same.
        errors : array-like of shape (n, D) or (n, D, D), or a list of these, optional
            Known Gaussian measurement errors: a standard deviation for each value, or a
            covariance matrix for each frame.
        bounds, weight_kind
            As for `GaussianMixture.fit`.

        Returns
        -------
        self
            The fitted model.
        """
        data = self._read_data(X, lengths, sample_weight=sample_weight, labels=labels, **channels)
        return fit(self, data, callback, checkpoint)._warn_if_unused(channels, data)

    def partial_fit(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        step: float | None = None,
        **channels: Unpack[Channels],
    ) -> Self:
        """Update the model with one more batch of whole sequences, by online EM.

        If the model is not fitted yet, it is initialised from this batch.

        Parameters
        ----------
        X : array-like of shape (n, D), or a list of these
            The sequences: concatenated, with `lengths`, or as a list. A 1-D array is one sequence
            of numbers. NaN marks a missing value.
        lengths, sample_weight, labels
            As for `fit`.
        step
            As for `GaussianMixture.partial_fit`.
        **channels
            As for `fit`.

        Returns
        -------
        self
            The updated model.

        References
        ----------
        Cappé and Moulines (2009), On-line expectation-maximization algorithm for latent data
        models.
        """
        data = self._read(X, lengths, sample_weight=sample_weight, labels=labels, **channels)
        return partial_fit(
            self, data if self.__sklearn_is_fitted__() else _named_after(X, data), step
        )

    def accumulate(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> Statistics:
        """Do one E-step, and return the sufficient statistics. The model is unchanged.

        Parameters
        ----------
        X, lengths, sample_weight, labels, **channels
            As for `fit`.

        Returns
        -------
        Statistics
            Has the total `log_likelihood`; the number of frames (`weight`); each state's expected
            `counts`, `starts` and `ends`, of shape (K,); the expected `transitions`, of shape
            (K, K); and the sums for the `emission`. Add the statistics of several batches with
            ``+``, and pass the sum to `update`.
        """
        return self._accumulate(
            self._stream(X, lengths, sample_weight=sample_weight, labels=labels, **channels)
        )

    def adapt(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        relevance: float = 16.0,
        *,
        parameters: Names = None,
        sample_weight: ArrayLike | None = None,
        n_iter: int = 1,
        **channels: Unpack[Channels],
    ) -> Self:
        """Adapt a copy of the model to new data, by MAP estimation with this model as the prior.

        Parameters
        ----------
        X, lengths
            As for `fit`.
        relevance : float
            The strength of the prior, as a number of frames for each state or component. One that
            gets m of the new frames moves ``m / (m + relevance)`` of the way to their estimate.
        parameters : str or list of str, optional
            The parameters to adapt: "startprob", "transmat", "endprob" or any of the emission's.
            The default is the means or, if the emission has none, all of its parameters.
        sample_weight
            As for `fit`.
        n_iter : int
            The number of EM iterations.
        **channels
            As for `fit`.

        Returns
        -------
        estimator
            The adapted copy. This model is unchanged.

        References
        ----------
        Gauvain and Lee (1994), Maximum a posteriori estimation for multivariate Gaussian mixture
        observations of Markov chains.
        """
        data = self._stream(X, lengths, sample_weight=sample_weight, **channels)
        return adapt(self, data, relevance, parameters, n_iter)

    # Likelihoods.

    def score(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> float:
        """Return the total log-likelihood of the sequences.

        Parameters
        ----------
        X, lengths, sample_weight, labels, **channels
            As for `fit`.

        Returns
        -------
        float
            Higher is better. It is -inf if the model gives a sequence zero probability.
        """
        model, data = self._bind_new(
            self._stream(X, lengths, sample_weight=sample_weight, labels=labels, **channels)
        )
        return model.log_likelihood(data)

    def score_sequences(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return the log-likelihood of each sequence.

        Parameters
        ----------
        X, lengths, labels, **channels
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_sequences,)
            With -inf for a sequence that has zero probability.
        """
        return self._infer(SCORE, "", X, lengths, labels, **channels)[0]

    def aic(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> float:
        """Return Akaike's information criterion (AIC).

        Parameters
        ----------
        X, lengths, sample_weight, **channels
            As for `fit`.

        Returns
        -------
        float
            ``2 * n_parameters_ - 2 * log_likelihood``. Lower is better.

        References
        ----------
        Akaike (1974), A new look at the statistical model identification.
        """
        return self._criterion(
            "aic", self._stream(X, lengths, sample_weight=sample_weight, **channels)
        )

    def bic(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> float:
        """Return the Bayesian information criterion (BIC).

        Parameters
        ----------
        X, lengths, sample_weight, **channels
            As for `fit`.

        Returns
        -------
        float
            ``log(n) * n_parameters_ - 2 * log_likelihood``. Lower is better.

        References
        ----------
        Schwarz (1978), Estimating the dimension of a model.
        """
        return self._criterion(
            "bic", self._stream(X, lengths, sample_weight=sample_weight, **channels)
        )

    def icl(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> float:
        """Return the integrated completed likelihood (ICL): BIC plus a penalty for overlap.

        It uses the joint probability of the data and the Viterbi path in place of the likelihood.

        Parameters
        ----------
        X, lengths, sample_weight, **channels
            As for `fit`.

        Returns
        -------
        float
            Lower is better. It favours states that are well separated.

        References
        ----------
        Biernacki, Celeux and Govaert (2000), Assessing a mixture model for clustering with the
        integrated completed likelihood.
        """
        return self._criterion(
            "icl", self._stream(X, lengths, sample_weight=sample_weight, **channels)
        )

    def standard_errors(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        method: ErrorMethod | None = None,
        clusters: ArrayLike | None = None,
        n_resamples: int = 499,
        random_state: Seed = None,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> StandardErrors:
        """Return the standard errors of the parameters. Pass the same data as to `fit`.

        Parameters
        ----------
        X, lengths
            As for `fit`.
        method
            As for `GaussianMixture.standard_errors`.
        clusters : array-like of shape (n_sequences,) or (n,), optional
            For cluster-robust errors, the cluster of each sequence or frame, such as its school or
            household. Only different clusters are assumed to be independent.
        n_resamples, random_state
            As for `GaussianMixture.standard_errors`.
        sample_weight, labels, **channels
            As for `fit`.

        Returns
        -------
        StandardErrors
            Has the same attributes as the model, such as `transmat_` and `mean_stays_`, which
            hold their standard errors. Its `interval` method gives confidence intervals.

        Warns
        -----
        DegenerateFitWarning
            If the data cannot determine some parameters. The message names them.
        ConvergenceWarning
            If the parameters are not at a maximum of the likelihood of these data.

        References
        ----------
        Jamshidian and Jennrich (2000), Standard errors for EM estimation.

        White (1982), Maximum likelihood estimation of misspecified models.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(np.repeat([0, 10] * 5, 20))
        >>> model = fastem.GaussianHMM(2, random_state=0).fit(X)
        >>> model.standard_errors(X).means_.round(1)
        array([[0.1],
               [0.1]])
        """
        data = self._stream(X, lengths, sample_weight=sample_weight, labels=labels, **channels)
        return standard_errors(self, data, Request(method, clusters, n_resamples, random_state))

    # The hidden states.

    def score_samples(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> tuple[float, np.ndarray]:
        """Return the total log-likelihood, and the posterior probabilities of the states.

        Parameters
        ----------
        X, lengths, labels, **channels
            As for `fit`.

        Returns
        -------
        log_likelihood : float
            The same as from `score`.
        posteriors : ndarray of shape (n, K)
            The same as from `predict_proba`.
        """
        scores, posteriors = self._infer(SMOOTH, "posteriors", X, lengths, labels, **channels)
        return float(scores.sum()), posteriors

    def predict_proba(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return the probability of each state at each frame, given the whole sequence.

        This uses later frames too. For a backtest or a live signal, use `filter`.

        Parameters
        ----------
        X, lengths, labels, **channels
            As for `fit`.

        Returns
        -------
        ndarray of shape (n, K)
            The smoothed probabilities, from the forward-backward algorithm. Each row sums to 1.
        """
        return self.score_samples(X, lengths, labels=labels, **channels)[1]

    def filter(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return the probability of each state at each frame, given the frames up to that one.

        Parameters
        ----------
        X, lengths, labels, **channels
            As for `fit`.

        Returns
        -------
        ndarray of shape (n, K)
            The filtered probabilities, from the forward algorithm. Each row sums to 1.
        """
        return self._infer(FILTER, "posteriors", X, lengths, labels, **channels)[1]

    def online_filter(self) -> OnlineFilter:
        """Return an object that tracks the state of one sequence as its frames arrive.

        Returns
        -------
        OnlineFilter
            Has its own copy of the current parameters. Pass new frames to its `update` method.
        """
        self._model()
        return OnlineFilter(copy.deepcopy(self))

    def expected_transitions(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        per_step: bool = False,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return the expected number of transitions from each state to each state.

        Parameters
        ----------
        X
            As for `partial_fit`.
        lengths, labels
            As for `fit`.
        per_step : bool
            Whether to return a matrix for each frame instead of their sum.
        **channels
            As for `fit`.

        Returns
        -------
        ndarray of shape (K, K), or (n, K, K) with `per_step`
            Entry ``[t, i, j]`` is the probability of state i at frame t - 1 and state j at frame
            t, which is 0 at a sequence's first frame. If `transmat_` is sparse, the sum is too,
            and `per_step` gives a column for each of its nonzero entries, in the order of
            ``transmat_.T.tocsr().nonzero()``.
        """
        model, data = self._bind_new(self._read(X, lengths, labels=labels, **channels))
        if not per_step:
            return model.point_estimate.expect(data).transitions
        shares, arcs = model.infer(data, SMOOTH, "arc_posteriors")[1], model.point.arcs
        shares = data.restored(shares)
        if arcs.is_sparse:
            return shares[:, model.point.transmat > 0]
        matrices = zeros((len(data), arcs.n_states, arcs.n_states), shares.dtype.type)
        matrices[:, arcs.sources, arcs.targets] = shares
        return matrices

    def decode(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        algorithm: Decoder | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> tuple[float, np.ndarray]:
        """Return the most probable states, and the log-probability of that path.

        Parameters
        ----------
        X, lengths
            As for `fit`.
        algorithm : {"viterbi", "map"}, optional
            "viterbi" finds the most probable path, and "map" the most probable state of each frame
            separately. The default is the model's `algorithm`.
        labels, **channels
            As for `fit`.

        Returns
        -------
        log_probability : float
            The joint log-probability of `X` and the path.
        states : ndarray of shape (n,)
            The state of each frame.

        References
        ----------
        Viterbi (1967), Error bounds for convolutional codes and an asymptotically optimum decoding
        algorithm.
        """
        if check_choice("algorithm", algorithm or self.algorithm, get_args(Decoder)) == "viterbi":
            scores, path = self._infer(BEST_PATH, "choices", X, lengths, labels, **channels)
            return float(scores.sum()), path
        model, data = self._bind_new(self._read(X, lengths, labels=labels, **channels))
        path = model.posteriors(data).argmax(axis=1)
        score = model.replace(groups=None).log_likelihood(data.replace(labels=path), True)
        return score, data.restored(path)

    def predict(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return the most probable states, as `decode` finds them.

        Parameters
        ----------
        X, lengths, labels, **channels
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,)
            The state of each frame.
        """
        return self.decode(X, lengths, labels=labels, **channels)[1]

    def sample_paths(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        n_paths: int = 1,
        *,
        labels: ArrayLike | None = None,
        random_state: Seed = None,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Draw paths of states from their posterior distribution, given the data.

        Parameters
        ----------
        X
            As for `partial_fit`.
        lengths
            As for `fit`.
        n_paths : int
            The number of paths to draw.
        labels
            As for `fit`.
        random_state : int, Generator or RandomState, optional
            Seeds the draws. By default, the model's `random_state` is used.
        **channels
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_paths, n)
            The state of each frame in each path.

        References
        ----------
        Chib (1996), Calculating posterior distributions and modal estimates in Markov mixture
        models.
        """
        model, data = self._bind_new(self._read(X, lengths, labels=labels, **channels))
        rng = self._generator(random_state)
        if check_integer("n_paths", n_paths, 1) == 1:
            path = model.infer(data, DRAW_PATH, "choices", uniforms=rng.random(len(data)))[1]
            return data.restored(path)[None]
        paths = zeros((n_paths, len(data)), np.int64)
        # Short data are repeated, so that one call draws many paths with full SIMD vectors.
        for some in np.array_split(paths, min(n_paths, 1 + paths.size * data.n_features // 2**20)):
            copies = data.take(np.tile(np.arange(data.n_items), len(some)))
            drawn = model.infer(copies, DRAW_PATH, "choices", uniforms=rng.random(some.size))[1]
            some[...] = drawn.reshape(some.shape)
        return data.restored(paths.T).T

    def get_stationary_distribution(self) -> np.ndarray:
        """Return the fraction of time that the chain spends in each state in the long run.

        Returns
        -------
        ndarray of shape (K,)
            If the transitions depend on covariates, these are held at their means.
        """
        if "transmat" in self._gated or self.durations is not None:
            chain = self._model().point
            shares = stationary_distribution(chain.arcs, chain.transmat, chain.startprob)
            return chain.shares_of_time(shares) if isinstance(chain, SemiMarkovChain) else shares
        if vars(self).get("transmat_") is None:
            self._model()
        K, start = self.n_components, vars(self).get("startprob_")
        chain = read_transitions(self.transmat_, self.topology, K)
        start = np.ones(K) if start is None else read_start(start, K)
        return stationary_distribution(chain.arcs, chain.transmat, start)

    @property
    def long_run_shares_(self) -> np.ndarray:
        """The stationary distribution, of shape (K,). `standard_errors` covers this attribute."""
        return self.get_stationary_distribution()

    @property
    def mean_stays_(self) -> np.ndarray:
        """The mean number of consecutive frames in each state, of shape (K,).

        If the transitions depend on covariates, these are held at their means.
        """
        return self._model().point.mean_stays

    # The observations.

    def forecast(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        n_steps: int | None = None,
        future_covariates: Any = None,
        **channels: Unpack[Channels],
    ) -> Forecast:
        """Predict the states and the observations that follow the end of each sequence.

        Parameters
        ----------
        X
            As for `partial_fit`.
        lengths
            As for `fit`.
        n_steps : int, optional
            The number of frames to predict. The default is the number of rows of
            `future_covariates` for each sequence, or else 1.
        future_covariates : data frame or array-like, optional
            The covariates of the frames to predict, if the model uses any. Shape (n_steps, C)
            applies to all sequences, and (n_sequences * n_steps, C) lists them for each in turn.
        **channels
            As for `fit`.

        Returns
        -------
        Forecast
            Has `states`, of shape (n_steps, K), `observations`, of shape (n_steps, D), and
            prediction intervals. If `X` is a list of sequences, or comes with `lengths` or
            `groups`, each array has an extra first axis for the sequence.
        """
        if isinstance(lengths, int):
            raise ValueError(f"lengths must be a list. To look ahead, pass n_steps={lengths}.")
        view = self._view()
        model, data = view._bind_new(raw := self._read(X, lengths, **channels))
        raw = view._recoded(raw, takes_new=True)
        stops, memory = raw.edges[1:], model.emission.memory
        filtered: Latest
        if isinstance(model, SemiMarkovModel):
            filtered = Ahead(data.n_items, functools.partial(model.forecast, data))
        else:
            filtered = np.vstack([own for _, own in posteriors_at(model, data, FILTER, stops - 1)])
        model = view._model()  # a forecast has no column for new symbols
        model = model.replace(emission=resolved(model.emission, raw))
        recent = (raw.X[max(a, b - memory) : b] for a, b in zip(raw.starts, stops, strict=True))
        forecast = look_ahead(model, filtered, recent, n_steps, future_covariates, raw.n_features)
        is_single = lengths is None and not raw.is_grouped and not holds_sequences(X, None)
        return first_of(forecast) if is_single else forecast

    def residuals(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        discrete: DiscreteResiduals = "random",
        random_state: Seed = 0,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return one-step-ahead pseudo-residuals, to check the fit.

        Each is a value's quantile in its forecast from the earlier frames, converted to a z-score.
        If the model is correct, each column is standard normal and independent over time.

        Parameters
        ----------
        X
            As for `partial_fit`.
        lengths
            As for `fit`.
        discrete, random_state
            As for `GaussianMixture.residuals`.
        **channels
            As for `fit`.

        Returns
        -------
        ndarray of shape (n, D)
            The residuals. NaN where a value is missing, or an earlier one that it is regressed on.

        References
        ----------
        Zucchini, MacDonald and Langrock (2016), Hidden Markov Models for Time Series, chapter 6.

        Dunn and Smyth (1996), Randomized quantile residuals.
        """
        model, data = self._bind_new(self._read(X, lengths, **channels))
        data.require_exact("Residuals")
        states = predicted_states(model, data)
        cells = Marginals(
            model.emission, data.values(), data.given_columns, model.by_component(states)
        )
        return data.restored(cells.residuals(discrete, random_state))

    @with_blas_alike
    def impute(
        self, X: Data, lengths: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> Data:
        """Fill in missing values with their expectations, given the rest of their sequences.

        With `errors`, every value is replaced by the expectation of its true value.

        Parameters
        ----------
        X
            As for `partial_fit`.
        lengths, **channels
            As for `fit`.

        Returns
        -------
        ndarray or data frame of shape (n, D)
            A filled copy of `X`, which is a data frame or a series if `X` is one.
        """
        model, data = self._bind_new(raw := self._read(X, lengths, **channels))
        filled = np.array(data.X, float)
        gaps = np.flatnonzero(np.isnan(filled).any(axis=1) | (data.errors is not None))
        for rows, posteriors in posteriors_at(model, data, SMOOTH, gaps):
            if len(rows):
                filled[rows] = model.imputed_rows(data, rows, posteriors)
        X = without_groups(X, channels.get("groups"))[0]
        return self._imputed(X, raw, filled[:, data.given_columns])

    def sample(
        self,
        n_samples: int | None = None,
        random_state: Seed = None,
        currstate: int | None = None,
        *,
        covariates: Any = None,
        groups: Any = None,
        component: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw a random sequence from the model.

        Parameters
        ----------
        n_samples : int, optional
            The number of frames. The default is the number of rows of `covariates` or `groups`,
            and otherwise 1. With `end_probabilities`, the sequence may end sooner.
        random_state
            As for `sample_paths`.
        currstate : int, optional
            The first state. By default it is drawn from `startprob_`.
        covariates : data frame or array-like of shape (n_samples, C), optional
            The covariates of each frame to draw, if the model uses any.
        groups : array-like of shape (n_samples,), optional
            To draw several sequences: the ID of each frame's sequence.
        component : int, optional
            Stay in this state throughout.

        Returns
        -------
        X : ndarray of shape (n_samples, D)
            The frames.
        states : ndarray of shape (n_samples,)
            The state of each frame.
        """
        model = self._model()
        rng = self._generator(random_state)
        for name, state in {"currstate": currstate, "component": component}.items():
            if state is not None:
                check_index(name, state, model.n_components)
        rows = rows_to_draw(n_samples, model.n_features, covariates, groups)
        if groups is not None and model.point.models_length:
            raise ValueError(
                "With end_probabilities the model draws the length of each sequence, so groups "
                "cannot set it. Leave groups out, and call sample once for each sequence."
            )
        for design in designs_in(model):
            design.require(rows)
        is_free = component is None
        states = model.walk(rows, rng, currstate) if is_free else np.full(len(rows), component)

        def draw(span: slice) -> np.ndarray:
            emission = model.emission._given(unordered.take(span))
            return model.replace(emission=emission).draw(states[span], rng)

        # An emission that looks back must begin each sequence without a past.
        edges = rows.starts.tolist() if groups is not None and model.emission.memory else [0]
        unordered = rows.unordered()
        frames = np.concatenate(list(map(draw, map(slice, edges, [*edges[1:], len(states)]))))
        return self._drawn(rows.restored(frames)), rows.restored(states)


def _named_after(X: Data, data: Dataset) -> Dataset:
    """Name the only column of training data after the series that it came from.

    Series that are passed later need not match, since a name often just identifies a sequence.
    """
    name = getattr(X, "name", None) if hasattr(X, "to_frame") else None
    is_named = isinstance(name, str) and name and data.n_features == 1
    return data.replace(names=[name]) if is_named else data
