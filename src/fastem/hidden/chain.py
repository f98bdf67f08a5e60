"""A Markov chain."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from .._core import Kernels, kernels
from ..bayes.dirichlet import Dirichlet
from ..data import Dataset
from ..em.statistics import Statistics
from ..emissions.compiled import log_gradient, odds_gradient, ratio
from ..parameters.constraints import LEAST, PROBABILITY, Mask, Real
from ..parameters.simplex import SIMPLEX
from ..parameters.tree import Arrays
from .arcs import Arcs, Matrix
from .base import Hidden
from .stationary import arc_pull, equilibrium, stationary_update

# The scaled recursion adds a tiny mass to every state. Counts below this are treated as 0.
TRACE = 1e-250


@dataclass(eq=False, repr=False)
class Chain(Hidden):
    """Each frame's state depends on that of the frame before.

    Attributes
    ----------
    arcs : Arcs
    startprob : ndarray of shape (K,)
    transmat : ndarray of shape (n_arcs,)
        The probability of each arc, given that the sequence goes on.
    endprob : ndarray of shape (K,)
        The probability of ending after each state, if the chain `models_length`.
    may_end : ndarray of shape (K,) or None
        A fixed factor for ending in each state, which is 0 where that is not allowed.
    models_length : bool
    is_stationary : bool
        Whether the start is tied to the stationary distribution.
    topology : Arcs or None
        The arcs that count as parameters. `arcs` may lack those whose estimate has reached 0.
    """

    unit = "state"
    nameable: ClassVar[tuple[str, ...]] = ("startprob", "transmat", "endprob")

    arcs: Arcs
    startprob: np.ndarray = None  # type: ignore[assignment]
    transmat: np.ndarray = None  # type: ignore[assignment]
    endprob: np.ndarray = None  # type: ignore[assignment]
    may_end: np.ndarray | None = None
    models_length: bool = False
    is_stationary: bool = False
    topology: Arcs | None = None
    priors: Mapping[str, Dirichlet] = field(default_factory=dict)

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        ending = {"endprob": PROBABILITY} if self.models_length else {}
        return {"startprob": SIMPLEX, "transmat": self.arcs.simplex, **ending}

    @property
    def n_states(self) -> int:
        return self.arcs.n_states

    @property
    def matrix(self) -> Matrix:
        """The transition matrix, (K, K)."""
        return self.arcs.to_matrix(self.transmat)

    @property
    def arc_weights(self) -> np.ndarray:
        """The probability of going on along each arc."""
        if not self.models_length:
            return self.transmat
        return self.transmat * (1 - self.endprob[self.arcs.sources])

    @property
    def allows_any_move(self) -> bool:
        """Whether the topology lets every state follow every other."""
        return (self.topology or self.arcs).is_complete

    @property
    def mean_stays(self) -> np.ndarray:
        """The expected frames in one visit to each state, (K,)."""
        arcs, ending = self.arcs, self.endprob if self.models_length else 0
        leaving = arcs.row_sums(self.arc_weights * (arcs.sources != arcs.targets)) + ending
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / leaving

    def as_table(self, name: str, values: np.ndarray) -> np.ndarray:
        return self.arcs.to_matrix(values) if name == "transmat" else values

    def from_table(self, name: str, table: np.ndarray) -> np.ndarray:
        return self.arcs.from_matrix(table) if name == "transmat" else table

    def _free_entries(self, name: str) -> Mask:
        is_free, is_allowed = super()._free_entries(name), None
        if name == "startprob" and self.is_stationary:
            is_allowed = np.zeros(self.n_states, bool)
        elif name == "startprob" and (self.topology or self.arcs).is_left_to_right:
            is_allowed = self.startprob > 0
        elif name == "endprob" and self.may_end is not None:
            is_allowed = self.may_end > 0
        if is_free is None or is_allowed is None:
            return is_allowed if is_free is None else is_free
        return is_free & is_allowed

    def _n_free(self, name: str) -> int:
        if name != "transmat" or self.topology is None:
            return super()._n_free(name)
        every_arc = np.ones(len(self.topology.sources))
        return self.replace(arcs=self.topology, topology=None, transmat=every_arc)._n_free(name)

    # New parameters.

    def counts(self, statistics: Statistics) -> Arrays:
        moves = self.arcs.from_matrix(statistics.transitions)
        return {"startprob": statistics.starts, "transmat": moves, "endprob": statistics.ends}

    def n_draws(self, data: Dataset) -> dict[str, float]:
        n_sequences = data.item_weights.sum()
        return {"startprob": n_sequences, "transmat": data.total_weight - n_sequences}

    def maximize(self, statistics: Statistics) -> Self:
        starts, moves, ends = self.counts(statistics).values()
        return self._fitted(starts, moves, ends, TRACE * statistics.weight)

    def gradient(self, statistics: Statistics) -> Arrays:
        counts, found = self.counts(statistics), {}
        starts, moves = (self.prior(n).added_to(counts[n]) for n in ("startprob", "transmat"))
        if self.is_stationary:
            moves = moves + arc_pull(self.arcs, self.transmat, self.startprob, starts)
        else:
            found["startprob"] = log_gradient(starts, self.startprob)
        if self.models_length:
            leaving = self.arcs.row_sums(counts["transmat"])
            found["endprob"] = odds_gradient(counts["endprob"], leaving, self.endprob)
        return found | {"transmat": log_gradient(moves, self.transmat)}

    def adapted(self, statistics: Statistics, relevance: float, names: Sequence[str]) -> Self:
        starts, moves, ends = self.counts(statistics).values()
        kept = {name: np.ones(self.n_states, bool) for name in self.parameters if name not in names}
        chain = self.replace(frozen={**self.frozen, **kept})._fitted(
            starts + relevance * self.startprob,
            moves + relevance * self.arc_weights,
            ends + relevance * self.endprob if self.models_length else ends,
        )
        return chain.replace(frozen=self.frozen)

    def _fitted(
        self, starts: np.ndarray, moves: np.ndarray, ends: np.ndarray, least: float = 0
    ) -> Self:
        """Fit the chain to counts. A state whose total is at most `least` keeps its row."""
        arcs, endprob = self.arcs, self.endprob
        if self.models_length:
            leaving = arcs.row_sums(moves)
            ends, leaving = ends * (ends > least), leaving * (leaving > least)
            estimate = ratio(ends, ends + leaving, endprob)
            endprob = self.keep("endprob", PROBABILITY.kept_possible(estimate, endprob))
        starts = self.prior("startprob").added_to(starts)
        moves, floor = self.prior("transmat").added_to(moves), self._floor("transmat")
        if self.is_stationary:
            moves = moves * (arcs.row_sums(moves) > least)[arcs.sources]
            is_free = self._free_entries("transmat")
            transmat = stationary_update(arcs, self.transmat, moves, starts, is_free, floor)
            return self.replace(transmat=transmat, endprob=endprob).bounded()
        transmat = arcs.normalized(moves, self.transmat, least)
        if transmat[transmat.argmin()] < floor:
            transmat = np.maximum(transmat, floor)
        transmat = self.keep("transmat", transmat)
        return self.with_start(starts).replace(transmat=transmat, endprob=endprob)

    def _floor(self, name: str) -> float:
        """Return the least probability of what is allowed: 0 if the prior asks for zeros."""
        return LEAST if name not in self.priors or self.priors[name].is_bounded else 0.0

    def with_start(self, counts: np.ndarray) -> Self:
        """Return a copy with `startprob` proportional to the counts, except frozen or 0 entries."""
        is_free, present = Hidden._free_entries(self, "startprob"), self.startprob
        # a prior must not make a forbidden start possible
        if np.count_nonzero(present) < len(present):
            counts = counts * (present > 0)
        start = SIMPLEX.estimate(counts, present, is_free)
        if start[start.argmin()] < LEAST and self._floor("startprob"):
            start = self.keep("startprob", SIMPLEX.kept_possible(start, present))
        return self.replace(startprob=start)

    def bounded(self) -> Self:
        if not self.is_stationary:
            return self
        return self.replace(startprob=equilibrium(self.arcs, self.transmat))

    def _smoothed(self) -> Self:
        chain = self.replace(transmat=self.arcs.simplex.smoothed(self.transmat))
        if not self.arcs.is_complete:  # a zero in startprob may then be intended
            return chain
        return chain.replace(startprob=SIMPLEX.smoothed(self.startprob))

    def permuted(self, order: np.ndarray) -> Self:
        renumbered = np.argsort(order)
        sources, targets = renumbered[self.arcs.sources], renumbered[self.arcs.targets]
        by_target = np.lexsort((sources, targets))
        by_state = {name: vars(self)[name] for name in ("startprob", "endprob", "may_end")}
        return self.replace(
            arcs=replace(self.arcs, sources=sources[by_target], targets=targets[by_target]),
            transmat=self.transmat[by_target],
            **{name: values[order] for name, values in by_state.items() if values is not None},
        )

    # For the kernels.

    def kernel(self, core: Kernels, is_dense: bool) -> "Kernels.Chain":
        """Return the chain as an object of the kernel module `core`."""
        arcs, end = self.arcs, self.endprob if self.models_length else self.may_end
        return core.Chain(
            self.startprob, arcs.sources, arcs.targets, self.arc_weights, end, is_dense
        )

    def prefers_scaling(self, emission_cost: float) -> bool:
        """Return whether dense scaled products should beat logarithms over the arcs."""
        K, n_arcs = self.arcs.n_states, len(self.transmat)
        rescoring = 0 if self.arcs.is_complete else 0.2 * emission_cost  # when scaling fails
        return 3 * K * K + rescoring < 40 * n_arcs + 30 * K

    def walk(
        self, lengths: int | np.ndarray, rng: np.random.Generator, state: int | None = None
    ) -> np.ndarray:
        """Draw paths of these lengths, end to end. One stops sooner if the chain models length."""
        sizes = np.atleast_1d(lengths)
        K, weights = self.n_states, self.arc_weights
        sources, targets = self.arcs.sources, self.arcs.targets
        if self.models_length:  # as arcs into a state with no way out
            sources, targets = np.append(sources, np.arange(K)), np.append(targets, np.full(K, K))
            weights = np.append(weights, self.endprob)
        order = np.argsort(sources, kind="stable")
        first_arc = np.searchsorted(sources[order], np.arange(K + 2))
        cumulative = np.cumsum(weights[order])
        cumulative -= np.repeat(np.append(0, cumulative)[first_arc[:-1]], np.diff(first_arc))
        if state is None:
            firsts = rng.choice(K, len(sizes), p=self.startprob / self.startprob.sum())
        else:
            firsts = np.full(len(sizes), state)
        uniforms = np.split(rng.random(sizes.sum()), sizes.cumsum()[:-1])
        walk = functools.partial(kernels().walk, first_arc, targets[order], cumulative)
        return np.concatenate(list(map(walk, firsts.tolist(), uniforms)))
