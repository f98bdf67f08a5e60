"""Weights and chains whose probabilities depend on covariates.

A *gate* is a `Logit` that takes the place of a parameter. The parameter's own attribute then
follows it, and holds the probabilities where each covariate has its mean.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..bayes.dirichlet import Dirichlet
from ..data import Dataset
from ..em.statistics import Statistics
from ..parameters.constraints import Real
from ..parameters.tree import Arrays, Node, prefixed
from .base import Hidden
from .chain import Chain
from .logit import Logit
from .separation import findings
from .stationary import equilibrium
from .weights import Weights

OUTCOMES = {
    "weights": "component {}",
    "startprob": "starting in state {}",
    "transmat": "the transition {} -> {}",
}


@dataclass(eq=False, repr=False)
class Gated(Hidden):
    """What the gated parts share. Their statistics have a member for each gate, under its name.

    Attributes
    ----------
    logits : dict
        The `Logit` for each parameter that has one.
    """

    plain_type: ClassVar[type[Hidden]]
    logits: Mapping[str, Logit] = field(default_factory=dict, kw_only=True)

    @property
    def plain(self) -> Any:
        """The part that has the probabilities at the covariates' means, for every row."""
        part = object.__new__(self.plain_type)
        vars(part).update({name: value for name, value in vars(self).items() if name != "logits"})
        return part

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return {name: kind for name, kind in super().parameters.items() if name not in self.gates}

    def _children(self) -> dict[str, Logit]:
        return {f"{name}.": gate for name, gate in self.gates.items()}

    def _with_children(self, children: Sequence[Node]) -> Self:
        gates: dict[str, Any] = dict(zip(self.gates, children, strict=True))
        shown = {name: gate.on_outcomes(gate.at_means) for name, gate in gates.items()}
        shown |= {name: gate.at_means for name, gate in gates.items() if gate.allowed.ndim == 1}
        return self.replace(logits=gates, **shown)

    def _stepped(
        self, others: Hidden, statistics: Statistics, names: Sequence[str], relevance: float = 0
    ) -> Self:
        """Return the part that has the others' parameters, and a step of each named gate."""
        part = self.replace(**{name: getattr(others, name) for name in self.parameters})
        gates = dict(self.gates)
        for name in gates.keys() & names:
            own = getattr(statistics, name)
            gates[name] = gates[name].maximize(own, self._gate_prior(name), relevance)
        return part._with_children(list(gates.values()))

    def _gate_prior(self, name: str) -> Dirichlet:
        """Return a parameter's prior, on the outcomes of its gate."""
        gate, prior = self.gates[name], self.prior(name)
        if name in self.priors and gate.allowed.ndim == 1:
            return prior.replace(concentration=gate.on_outcomes(prior.concentration))
        return prior

    def gradient(self, statistics: Statistics) -> Arrays:
        others = self._ungated().gradient(statistics) if self.parameters else {}
        found = {name: others[name] for name in self.parameters}
        for name, gate in self.gates.items():
            own = gate.with_prior_rows(getattr(statistics, name), self._gate_prior(name))
            found |= prefixed(f"{name}.", gate.gradient(own))
        return found

    def _ungated(self) -> Hidden:
        """Return the part that updates the parameters which have no gate."""
        return self.plain

    def maximize(self, statistics: Statistics) -> Self:
        others = self._ungated().maximize(statistics) if self.parameters else self
        return self._stepped(others, statistics, list(self.gates))

    def adapted(self, statistics: Statistics, relevance: float, names: Sequence[str]) -> Self:
        others = self._ungated().adapted(statistics, relevance, names)
        return self._stepped(others, statistics, names, relevance)

    def permuted(self, order: np.ndarray) -> Self:
        part = self.replace(**vars(self.plain.permuted(order)))
        return part._with_children([gate.permuted(order) for gate in self.gates.values()])

    def arrange(self, data: Dataset) -> Dataset:
        for gate in self.gates.values():
            gate.design.require(data)
        # A gradient is a difference of sums, of which float32 would leave too few digits.
        return data if data.dtype is np.float64 else data.replace(dtype=np.float64)

    def findings(self, statistics: Statistics, nat: float) -> list[str]:
        return [
            text
            for name, gate in self.gates.items()
            for text in findings(gate, getattr(statistics, name), nat, OUTCOMES[name])
        ]


@dataclass(eq=False, repr=False)
class GatedWeights(Gated, Weights):  # type: ignore[misc]
    """Each row, or each group, chooses its component by its covariates."""

    plain_type = Weights


@dataclass(eq=False, repr=False)
class GatedChain(Gated, Chain):
    """The start depends on the first frame's covariates, or a transition on those that it enters.

    If the chain `is_stationary`, a sequence starts in the stationary distribution of its first
    scored frame's matrix.
    """

    plain_type = Chain

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        tied = "startprob" if self.is_stationary else None
        return {name: kind for name, kind in super().parameters.items() if name != tied}

    def _with_children(self, children: Sequence[Node]) -> Self:
        chain = super()._with_children(children)
        if self.is_stationary:
            chain.startprob = equilibrium(chain.arcs, chain.transmat)
        return chain

    def _ungated(self) -> Hidden:
        return self.plain.replace(is_stationary=False)

    def _smoothed(self) -> Self:
        smoothed = self.plain._smoothed()
        return self.replace(**{name: getattr(smoothed, name) for name in self.parameters})


def gated(part: Any, gates: Mapping[str, Logit]) -> Any:
    """Return weights or a chain with these gates, each frozen where its parameter is."""
    for name in gates.keys() & part.priors.keys():
        if not part.priors[name].is_bounded:
            raise ValueError(
                f"With covariates on {name}, its prior must be at least 1. Raise the prior's "
                "concentration, or leave it out."
            )
    children = []
    for name, gate in gates.items():
        mask = part.frozen.get(name)
        if mask is not None and gate.allowed.ndim == 1 and mask.any() and not mask.all():
            raise ValueError(
                f"With covariates, {name} can be frozen only as a whole. Freeze it for all "
                f"{part.unit}s, or for none."
            )
        children.append(
            gate._with_frozen({} if mask is None else dict.fromkeys(gate.parameters, mask))
        )
    twin = object.__new__(GatedChain if isinstance(part, Chain) else GatedWeights)
    vars(twin).update(vars(part), logits=gates)
    twin.frozen = {name: mask for name, mask in part.frozen.items() if name not in gates}
    return twin._with_children(children)


def dense_probabilities(part: Any, name: str) -> np.ndarray:
    """Return a plain part's parameter as a table, (K,) or (K, K)."""
    values = getattr(part, name)
    return replace(part.arcs, is_sparse=False).to_matrix(values) if name == "transmat" else values
