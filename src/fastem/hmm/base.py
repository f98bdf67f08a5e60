"""The base of the HMM estimators: from their settings and attributes to a model."""

import copy
import logging
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Data, DataOrSource, Decoder, Implementation, Topology, Training
from ..bayes.dirichlet import Concentration
from ..data import Dataset, read_sequences, stream_sequences
from ..data.channels import UNGIVEN
from ..data.checks import (
    check_array,
    check_broadcast,
    check_choice,
    check_integer,
    check_number,
)
from ..em.loop import Run
from ..emissions.base import Emission
from ..emissions.stand_ins import as_exact
from ..estimator.attributes import Attribute, optional
from ..estimator.base import ABSENT
from ..estimator.conditional import conditional_plan
from ..estimator.em import Limits
from ..estimator.gates import at_means, with_gates
from ..estimator.naming import Frozen, with_settings
from ..hidden.chain import Chain
from ..hidden.posterior import Posterior
from ..hidden.stationary import stationary_distribution
from ..hidden.stays import SemiMarkovChain
from ..inference.hmm import HMMModel
from ..inference.stays import SemiMarkovModel
from ..start.hmm import plan_hmm
from ..start.plan import Plan
from ..start.stays import plan_stays
from ..summary import Listing
from .chains import read_chain, read_start, read_transitions
from .decoding import HMMDecoding
from .filtering import OnlineFilter
from .fitting import HMMFitting
from .monitor import ConvergenceMonitor
from .predicting import HMMPredicting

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


class BaseHMM(HMMFitting, HMMDecoding, HMMPredicting):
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

    def _read(self, X: Data, lengths: ArrayLike | None, **channels: Any) -> Dataset:
        return read_sequences(X, lengths, symbols=self._takes_symbols, **UNGIVEN | channels)

    def _stream(self, X: DataOrSource, lengths: ArrayLike | None, **channels: Any) -> Dataset:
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

    # What follows from the parameters alone.

    def online_filter(self) -> OnlineFilter:
        """Return an object that tracks the state of one sequence as its frames arrive.

        Returns
        -------
        OnlineFilter
            Has its own copy of the current parameters. Pass new frames to its `update` method.
        """
        self._model()
        return OnlineFilter(copy.deepcopy(self))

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
