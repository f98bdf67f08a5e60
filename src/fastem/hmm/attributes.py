"""Between an HMM estimator's settings and attributes, and its model."""

import logging
from abc import abstractmethod
from typing import Any

import numpy as np

from ..bayes.dirichlet import FLAT, Dirichlet, read_dirichlet
from ..data import Dataset, stream_sequences
from ..data.checks import (
    check_array,
    check_broadcast,
    check_choice,
    check_integer,
    check_number,
    check_whole,
    require_all,
)
from ..estimator.em import Estimator
from ..hidden.arcs import Arcs, read_matrix, read_topology
from ..hidden.chain import Chain
from ..hidden.stationary import equilibrium
from ..inference.hmm import HMMModel
from ..inference.settings import read_frozen, read_groups
from ..parameters.constraints import PROBABILITY, SIMPLEX, check_sums
from ..start.hmm import HMMPlan
from ..start.plan import Plan
from .monitor import ConvergenceMonitor

CHAIN_LETTERS = {"startprob": "s", "transmat": "t", "endprob": "t"}

_log = logging.getLogger("fastem.hmm")


def named_after(X: Any, data: Dataset) -> Dataset:
    """Give the one column of training data the name of its series.

    Later series are not held to that name, which often just tells one sequence from another.
    """
    name = getattr(X, "name", None) if hasattr(X, "to_frame") else None
    is_named = isinstance(name, str) and name and data.n_features == 1
    return data.replace(names=[name]) if is_named else data


class HMMAttributes(Estimator):
    """Reads and writes the attributes that every HMM has."""

    # From each letter of `params` and `init_params` to an attribute, and what it holds.
    _letters: dict[str, tuple[str, str]]

    n_iter: int
    verbose: bool
    params: str
    init_params: str
    algorithm: str
    implementation: str
    startprob_prior: Any
    transmat_prior: Any
    topology: Any
    end_states: Any
    end_probabilities: bool
    stationary: bool
    training: str
    frozen: Any
    label_groups: Any

    startprob_: np.ndarray
    transmat_: Any
    endprob_: np.ndarray

    @abstractmethod
    def _emission_from(self, attributes: dict[str, Any], n_features: int | None) -> Any:
        """Return the checked emission that has those of its attributes that are given."""

    @abstractmethod
    def _write_emission(self, emission: Any) -> None:
        """Set the emission's attributes."""

    def _with_prior(self, emission: Any) -> Any:
        """Return the complete emission with the prior that the settings describe."""
        return emission

    # Attributes that hmmlearn has.

    @property
    def monitor_(self) -> ConvergenceMonitor:
        """The last fit's record, in hmmlearn's form."""
        if "monitor_" in vars(self):
            return vars(self)["monitor_"]
        monitor = ConvergenceMonitor(self.tol, self.n_iter, self.verbose)
        for objective in vars(self).get("history_", ()):
            monitor.report(float(objective))
        monitor._has_converged = vars(self).get("converged_", False)
        return monitor

    @monitor_.setter
    def monitor_(self, monitor: ConvergenceMonitor) -> None:
        vars(self)["monitor_"] = monitor

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in super().__getstate__().items() if name != "monitor_"}

    @property
    def n_features(self) -> int:
        """The number of columns, under hmmlearn's name."""
        return vars(self).get("n_features_in_") or self._model().n_features

    @n_features.setter
    def n_features(self, value: int) -> None:
        self.n_features_in_ = value

    # Attributes to model, and back.

    @property
    def _parameter_names(self) -> tuple[str, ...]:
        own = ("startprob_",) * (not self.stationary) + ("endprob_",) * bool(self.end_probabilities)
        return (*own, "transmat_", *(name for name, _ in self._letters.values()))

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("algorithm", self.algorithm, ("viterbi", "map"))
        check_choice("implementation", self.implementation, ("log", "scaling"))
        check_choice("training", self.training, ("baum-welch", "viterbi"))
        for name in ("params", "init_params"):
            if not isinstance(getattr(self, name), str):
                raise ValueError(
                    f"{name} must be a string of letters, not {getattr(self, name)!r}."
                )

    def _read_data(self, X: Any, lengths: Any = None, sample_weight: Any = None) -> Dataset:
        return named_after(X, stream_sequences(X, lengths, sample_weight=sample_weight))

    def _limits(self, data: Dataset) -> tuple[int, float | None, int]:
        tol = None if self.tol is None else check_number("tol", self.tol, -np.inf)
        return check_integer("n_iter", self.n_iter, 0), tol, int(bool(self.verbose))

    def _read_start(self, value: Any) -> np.ndarray:
        start = check_array("startprob_", value, (self.n_components,))
        SIMPLEX.check("startprob_", start)
        return start

    @property
    def _is_ergodic(self) -> bool:
        return isinstance(self.topology, str) and self.topology == "ergodic"

    def _read_transitions(self, value: Any) -> tuple[Arcs, np.ndarray]:
        arcs, transitions = read_matrix("transmat_", value, self.n_components)
        check_sums("transmat_", arcs.row_sums(transitions))
        if not self._is_ergodic:
            K, allowed = self.n_components, read_topology(self.topology, self.n_components)
            is_allowed = np.isin(
                arcs.sources * K + arcs.targets, allowed.sources * K + allowed.targets
            )
            if not is_allowed.all():
                i, j = arcs.sources[is_allowed.argmin()], arcs.targets[is_allowed.argmin()]
                raise ValueError(
                    f"transmat_[{i}, {j}] is not 0, but the topology forbids that arc."
                )
        return arcs, transitions

    def _read_end(self, value: Any) -> np.ndarray | None:
        """Return the end probabilities if they are given, or else a mask of the end states."""
        K, end = self.n_components, None
        if self.end_states is not None:
            states = check_whole("end_states", np.ravel(self.end_states), None, -K)
            require_all(states < K, "end_states", states, f"below {K}")
            end = np.isin(np.arange(K), states % K).astype(float)
        if value is None or not self.end_probabilities:
            return end
        probabilities = check_array("endprob_", value, (K,))
        PROBABILITY.check("endprob_", probabilities)
        return probabilities if end is None else probabilities * end

    def _per_state(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """Spread a prior to `shape`. A vector that fits no other way has a value for each state."""
        value = check_array(name, getattr(self, name))
        if value.shape == shape[:1] != shape[-1:]:
            value = value.reshape(-1, *[1] * (len(shape) - 1))
        return check_broadcast(name, value, shape)

    def _dirichlet(self, name: str, shape: tuple[int, ...]) -> Dirichlet:
        return read_dirichlet(name, getattr(self, name), shape)

    def _frozen(self, emission: Any) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        letters = CHAIN_LETTERS | {name: letter for letter, (_, name) in self._letters.items()}
        kept = [name for name, letter in letters.items() if letter not in self.params]
        K = self.n_components
        own, emitted = read_frozen(self.frozen, HMMModel.own_names, emission, K)
        own_kept, emitted_kept = read_frozen(kept, HMMModel.own_names, emission, K)
        return own | own_kept, emitted | emitted_kept

    def _assemble(self, chain: Chain, emission: Any) -> HMMModel:
        K, arcs = self.n_components, chain.arcs
        if self.stationary:
            if arcs.is_left_to_right:
                raise ValueError(
                    "A left-to-right chain has no stationary start but its last state."
                )
            chain = chain._replace(start=equilibrium(arcs, chain.transitions))
        own_frozen, emission_frozen = self._frozen(emission)
        transition_prior = self._dirichlet("transmat_prior", (K, K))
        if transition_prior is not FLAT:
            on_arcs = arcs.from_matrix(transition_prior.concentration)
            transition_prior = transition_prior.replace(concentration=on_arcs)
        is_own_topology = arcs.is_complete or (arcs.is_sparse and self._is_ergodic)
        return HMMModel(
            chain=chain._replace(models_length=bool(self.end_probabilities)),
            emission=self._with_prior(emission).freeze(emission_frozen),
            start_prior=self._dirichlet("startprob_prior", (K,)),
            transition_prior=transition_prior,
            frozen=own_frozen,
            groups=read_groups(self.label_groups, K),
            is_stationary=bool(self.stationary),
            best_path_only=self.training == "viterbi",
            topology=arcs if is_own_topology else read_topology(self.topology, K),
        )

    def _read_model(self) -> HMMModel:
        attributes = vars(self)
        start = np.zeros(0) if self.stationary else self._read_start(self.startprob_)
        end = self._read_end(attributes.get("endprob_"))
        chain = Chain(start, *self._read_transitions(self.transmat_), end)
        return self._assemble(chain, self._emission_from(attributes, None))

    def _write_model(self, model: HMMModel) -> None:
        chain = model.chain
        self.startprob_, self.transmat_ = chain.start.copy(), chain.matrix
        if chain.end is not None and chain.models_length:
            self.endprob_ = chain.end.copy()
        self._write_emission(model.emission)

    # Where a fit starts.

    def _is_frozen(self, parameter: str) -> bool:
        """Return whether `frozen` covers this parameter or, for "components", any emission's."""
        named = {self.frozen} if isinstance(self.frozen, str) else set(self.frozen or ())
        if parameter == "components":
            return bool(named - set(CHAIN_LETTERS))
        return parameter in named or ("components" in named and parameter not in CHAIN_LETTERS)

    @property
    def _attribute_letters(self) -> dict[str, str]:
        letters = {f"{name}_": letter for name, letter in CHAIN_LETTERS.items()}
        return letters | {name: letter for letter, (name, _) in self._letters.items()}

    def _given_start(self) -> dict[str, Any]:
        return {
            name: vars(self).get(name)
            for name, letter in self._attribute_letters.items()
            if self.frozen or letter not in self.init_params
        }

    def _supplied(self) -> dict[str, Any]:
        """Return the attributes that a fit is to start from, as `init_params` says."""
        letters = self._attribute_letters
        supplied = {name: vars(self)[name] for name in letters if vars(self).get(name) is not None}
        held = {f"{name}_": name for name in CHAIN_LETTERS} | dict(self._letters.values())
        for name in [name for name in supplied if letters[name] in self.init_params]:
            if self.frozen and self._is_frozen(held[name]):
                continue
            del supplied[name]
            if "history_" not in vars(self):
                _log.warning("%s will be overwritten, as init_params has %r.", name, letters[name])
        return supplied

    def _plan(self, data: Dataset) -> Plan:
        K, supplied = self.n_components, self._supplied()
        emission = self._emission_from(supplied, data.n_features)
        if "transmat_" in supplied:
            arcs, transitions = self._read_transitions(supplied["transmat_"])
        else:
            arcs, transitions = read_topology(self.topology, K), None
        start = self._read_start(supplied["startprob_"]) if "startprob_" in supplied else None
        end = self._read_end(supplied.get("endprob_"))
        is_symmetric = end is None and not self.frozen
        if self.end_probabilities and "endprob_" not in supplied:
            rate = len(data.lengths) / (len(data) + 1)  # type: ignore[attr-defined]
            end = np.full(K, rate) if end is None else end * min(0.5, rate * K / end.sum())
        self._frozen(emission)  # a mistake should show before the work, not after
        plan = HMMPlan(
            emission,
            arcs,
            start,
            transitions,
            end,
            self._assemble,
            bool(self.stationary),
            n_components=K,
            raw=data,
            groups=read_groups(self.label_groups, K),
        )
        # States may be sorted only if no setting tells them apart.
        priors = (v for name, v in vars(self).items() if name.endswith(("_prior", "_weight")))
        plan.is_sorted = (
            plan.is_sorted and is_symmetric and all(np.isscalar(v) or v is None for v in priors)
        )
        return plan
