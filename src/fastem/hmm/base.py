"""The methods that every HMM estimator has."""

import copy
import functools
import logging
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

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
from ..hidden.arcs import Matrix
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
    """What every HMM can do.

    In every method the sequences come end to end in `X`, (n_frames, D), with their `lengths`,
    or as a list of arrays. A vector is a sequence of scalars. NaN or a mask marks a missing
    value. `labels`, (n_frames,), gives the states that are known, and -1 elsewhere. Results
    for frames are always end to end. The methods also take `covariates` and `groups`, as `fit`
    does. Results for frames are then in the order of the rows, and those for sequences in the
    order of their first rows.
    """

    n_iter: int
    verbose: bool
    warm_start: bool = False
    params: str
    init_params: str
    algorithm: str
    implementation: str
    startprob_prior: Concentration | None
    transmat_prior: Concentration
    topology: str | Matrix
    end_states: ArrayLike | None
    end_probabilities: bool
    stationary: bool
    training: str
    durations: Emission | None = None
    frozen: Frozen
    label_groups: ArrayLike | None
    startprob_: np.ndarray
    transmat_: Matrix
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
                "A stationary start follows from the transitions: drop start_covariates."
            )
        check_choice("algorithm", self.algorithm, ("viterbi", "map"))
        check_choice("implementation", self.implementation, ("log", "scaling"))
        check_choice("training", self.training, ("baum-welch", "viterbi"))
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
        """Spread a prior to `shape`. A vector that fits no other way has a value for each state."""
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
        """The letters of the parameters that a fit finds afresh."""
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
                _log.warning("%s will be overwritten, as init_params has %r.", name, letter)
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
        """The last fit's record, in hmmlearn's form."""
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
        """Estimate the parameters. If this fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like of shape (n_frames, D), a list of such, or a source
            A source, such as a list of .npy files, a `fastem.Source` or a Dask bag, has whole
            sequences in each batch.
        lengths : array-like of shape (n_sequences,), optional
        sample_weight : array-like of shape (n_sequences,), optional
            How many times each sequence counts.
        labels : array-like of shape (n_frames,), optional
        covariates : data frame or array-like of shape (n_frames, C), or a list of such, optional
            What the model's settings and a `Regression` choose their covariates from.
        groups : array-like of shape (n_frames,) or str, optional
            In place of `lengths`: the sequence of each row, or the column or level of the index
            that has it. Sequences may be interleaved, and `sample_weight` may then be given for
            each row. `X` may also be a pandas groupby.
        errors : array-like of shape (n_frames, D) or (n_frames, D, D), or a list of such, optional
            The standard deviations, or the covariances, of each frame's known Gaussian errors.
        bounds : tuple (lower, upper), optional
            Each broadcasts against `X`. Where `X` is NaN, the value is known to lie between them.
        weight_kind : {"counts", "sampling"}, optional
            "sampling" says that the weights are a survey's, of which only the proportions matter.
        callback : callable, optional
            Called with a `fastem.em.Iteration` after each one. Returning True ends the fit.
        checkpoint : path, optional
            A file that the fit keeps up to date. If it is there already, the same fit goes on
            from it, and ends with the bits that it would have had without the break.

        Returns
        -------
        self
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
        """Learn from one more batch of whole sequences, by stepwise online EM.

        `step` is this batch's share in the running statistics. The default, its share of all the
        frames so far to the power 0.7, converges; a constant follows data that drift.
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
        """Do the E-step, leaving the model as it is.

        Returns
        -------
        Statistics
            With `log_likelihood` (the total), `weight` (the number of frames); the expected
            `counts`, `starts` and `ends`, (K,), and `transitions`, (K, K); and the sums of the
            `emission`. They add, and `update` takes them.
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
        """Return a new model, moved towards `X` by MAP estimation with this one as the prior.

        The present parameters count as `relevance` frames of each state or component.
        `parameters` names any of the emission's, "startprob", "transmat" and "endprob". By
        default it is the means or, for an emission without means, all of its parameters.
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
        """Return the total log-likelihood, which is -inf for impossible data."""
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
        """Return each sequence's log-likelihood, (n_sequences,)."""
        return self._infer(SCORE, "", X, lengths, labels, **channels)[0]

    def aic(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> float:
        """Return Akaike's criterion; lower is better."""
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
        """Return the Bayesian information criterion; lower is better."""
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
        """Return the BIC of the best path, which also charges for states that overlap."""
        return self._criterion(
            "icl", self._stream(X, lengths, sample_weight=sample_weight, **channels)
        )

    def standard_errors(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        method: str | None = None,
        clusters: ArrayLike | None = None,
        n_resamples: int = 499,
        random_state: Seed = None,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> StandardErrors:
        """Return the standard errors of the parameters, given the data that they were fitted to.

        Parameters
        ----------
        X, lengths, sample_weight, labels, covariates, groups, weight_kind
            As for `fit`.
        method : {"observed", "sandwich", "bootstrap"}, optional
            The observed information trusts the model, and the other two do not. The default is the
            first or, with `clusters` or sampling weights, the sandwich.
        clusters : array-like, optional
            The cluster of each sequence or frame, where those of one cluster are not independent.
        n_resamples : int
            The number of fits in a bootstrap.
        random_state : int, Generator or RandomState, optional
            For a bootstrap. By default, the model's.

        Returns
        -------
        StandardErrors
            With the model's attributes, such as `transmat_` and `mean_stays_`, and `interval`.

        Warns
        -----
        DegenerateFitWarning
            If the data do not identify some parameters, which it names.
        ConvergenceWarning
            If the model is not at a maximum for these data.

        Examples
        --------
        >>> errors = model.fit(X).standard_errors(X)
        >>> print(model.summary(errors=errors))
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
        """Return the total log-likelihood and the smoothed posteriors, (n_frames, K)."""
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
        """Return each state's probability given the whole sequence, (n_frames, K)."""
        return self.score_samples(X, lengths, labels=labels, **channels)[1]

    def filter(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return each state's probability given the frames so far, (n_frames, K)."""
        return self._infer(FILTER, "posteriors", X, lengths, labels, **channels)[1]

    def online_filter(self) -> OnlineFilter:
        """Return a filter that follows one sequence frame by frame, under these parameters."""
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
    ) -> Matrix:
        """Return the expected number of each transition, (K, K).

        With `per_step` the shape is (n_frames, K, K), and entry [t, i, j] is the probability of
        state i at frame t - 1 and j at frame t: all 0 at a sequence's first frame. For a sparse
        `transmat_` it is (n_frames, n_arcs), in the order of ``transmat_.T.tocsr().nonzero()``.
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
        algorithm: str | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> tuple[float, np.ndarray]:
        """Return a path of states, (n_frames,), after its log-probability together with `X`.

        `algorithm` is "viterbi" for the likeliest path, or "map" for each frame's likeliest
        state, and defaults to the model's.
        """
        if check_choice("algorithm", algorithm or self.algorithm, ("viterbi", "map")) == "viterbi":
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
        """Return the decoded states, (n_frames,)."""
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
        """Draw paths of states, (n_paths, n_frames), from their posterior."""
        model, data = self._bind_new(self._read(X, lengths, labels=labels, **channels))
        rng = self._generator(random_state)
        if check_integer("n_paths", n_paths, 1) == 1:
            path = model.infer(data, DRAW_PATH, "choices", uniforms=rng.random(len(data)))[1]
            return data.restored(path)[None]
        paths = zeros((n_paths, len(data)), np.int64)
        # Copies of short data fill the lanes, and share the cost of a call.
        for some in np.array_split(paths, min(n_paths, 1 + paths.size * data.n_features // 2**20)):
            copies = data.take(np.tile(np.arange(data.n_items), len(some)))
            drawn = model.infer(copies, DRAW_PATH, "choices", uniforms=rng.random(some.size))[1]
            some[...] = drawn.reshape(some.shape)
        return data.restored(paths.T).T

    def get_stationary_distribution(self) -> np.ndarray:
        """Return the long-run share of time in each state, (K,), at the means of any covariates."""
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
        """What `get_stationary_distribution` returns, as an attribute that has standard errors."""
        return self.get_stationary_distribution()

    @property
    def mean_stays_(self) -> np.ndarray:
        """The expected frames in one visit to each state, (K,), at the means of any covariates."""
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
        """Look `n_steps` frames past the end of a sequence.

        For several sequences, or any given with `lengths` or in a list, the arrays of the
        `Forecast` have a first axis for the sequence.

        A model with covariates needs `future_covariates`: a row for each step, for all the
        sequences or for each in turn. `n_steps` defaults to what those give each sequence, or to 1.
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
        discrete: str = "random",
        random_state: Seed = 0,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return normal pseudo-residuals: each value's quantile in its forecast, as a z-score.

        The forecast is from the frames before it (Zucchini, MacDonald and Langrock, 2016). If the
        model is right, each column of them is standard normal and independent over time.

        Parameters
        ----------
        X : array-like of shape (n, D)
        lengths : array-like of shape (n_sequences,), optional
        discrete : {"random", "middle"}
            Where to put a count or a symbol within its own probability. Only "random" makes the
            residuals exactly normal (Dunn and Smyth, 1996).
        random_state : int or Generator
            For "random".

        Returns
        -------
        ndarray of shape (n, D)
            NaN where a value is missing, or the frames that it depends on are.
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
        """Return the frames, (n_frames, D), with each missing value replaced by its expectation.

        With `errors`, every value is replaced by the expected true one. A data frame or a series
        comes back as one.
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
        """Draw one sequence, (n_samples, D), and return it with its states, (n_samples,).

        It starts in `currstate` if that is given. With `end_probabilities` it may end sooner.
        `n_samples` defaults to the number of rows of any `covariates`, and otherwise to 1.
        Given `groups`, a frame is drawn for each of their rows, and each group is a sequence.
        Given a `component`, the sequence stays in that state throughout.
        """
        model = self._model()
        rng = self._generator(random_state)
        for name, state in {"currstate": currstate, "component": component}.items():
            if state is not None:
                check_index(name, state, model.n_components)
        rows = rows_to_draw(n_samples, model.n_features, covariates, groups)

        def draw(own: Dataset) -> tuple[np.ndarray, np.ndarray]:
            is_free = component is None
            states = model.walk(own, rng, currstate) if is_free else np.full(len(own), component)
            emission = model.emission._given(own.take(slice(0, len(states))))
            return model.replace(emission=emission).draw(states, rng), states

        if groups is None:
            frames, states = draw(rows)
            return self._drawn(frames), states
        if model.point.models_length:
            raise ValueError("With end_probabilities the model draws each length, so drop groups.")
        for design in designs_in(model):  # so that an error names the row in the whole table
            design.require(rows)
        drawn = [draw(rows.take(slice(i, i + 1)).unordered()) for i in range(rows.n_items)]
        frames, states = (rows.restored(np.concatenate(own)) for own in zip(*drawn, strict=True))
        return self._drawn(frames), states


def _named_after(X: Data, data: Dataset) -> Dataset:
    """Give the one column of training data the name of its series.

    Later series are not held to that name, which often just tells one sequence from another.
    """
    name = getattr(X, "name", None) if hasattr(X, "to_frame") else None
    is_named = isinstance(name, str) and name and data.n_features == 1
    return data.replace(names=[name]) if is_named else data
