"""A Markov chain."""

from typing import Any, NamedTuple

import numpy as np

from .._core import Kernels, kernels
from .arcs import Arcs


class Chain(NamedTuple):
    """The hidden part of an HMM.

    Attributes
    ----------
    start : ndarray of shape (K,)
    arcs : Arcs
    transitions : ndarray of shape (n_arcs,)
        Given that the sequence goes on.
    end : ndarray of shape (K,) or None
        The factor for ending in each state.
    models_length : bool
        Whether `end` holds probabilities, so that going on has the factor ``1 - end``.
    """

    start: np.ndarray
    arcs: Arcs
    transitions: np.ndarray
    end: np.ndarray | None = None
    models_length: bool = False

    @property
    def matrix(self) -> Any:
        """The transition matrix, (K, K)."""
        return self.arcs.to_matrix(self.transitions)

    @property
    def arc_weights(self) -> np.ndarray:
        """The probability of going on along each arc."""
        if self.end is None or not self.models_length:
            return self.transitions
        return self.transitions * (1 - self.end[self.arcs.sources])

    def kernel(self, core: Kernels, is_dense: bool) -> Any:
        """Return the chain as an object of the kernel module `core`."""
        arcs = self.arcs
        return core.Chain(
            self.start, arcs.sources, arcs.targets, self.arc_weights, self.end, is_dense
        )

    def prefers_scaling(self, emission_cost: float) -> bool:
        """Return whether dense scaled products should beat logarithms over the arcs."""
        K, n_arcs = self.arcs.n_states, len(self.transitions)
        rescoring = 0 if self.arcs.is_complete else 0.2 * emission_cost  # when scaling fails
        return 3 * K * K + rescoring < 40 * n_arcs + 30 * K

    def walk(self, n_steps: int, rng: np.random.Generator, state: int | None = None) -> np.ndarray:
        """Draw a path of states. It stops sooner if the chain models length and ends."""
        K, (_, sources, targets, _), weights = len(self.start), self.arcs, self.arc_weights
        if self.end is not None and self.models_length:  # as arcs into a state with no way out
            sources, targets = np.append(sources, np.arange(K)), np.append(targets, np.full(K, K))
            weights = np.append(weights, self.end)
        order = np.argsort(sources, kind="stable")
        first_arc = np.searchsorted(sources[order], np.arange(K + 2))
        cumulative = np.cumsum(weights[order])
        cumulative -= np.repeat(np.append(0, cumulative)[first_arc[:-1]], np.diff(first_arc))
        if state is None:
            state = int(rng.choice(K, p=self.start / self.start.sum()))
        return kernels().walk(first_arc, targets[order], cumulative, state, rng.random(n_steps))

    def permuted(self, order: np.ndarray) -> "Chain":
        """Return the same chain with its states in another order."""
        renumbered = np.argsort(order)
        sources, targets = renumbered[self.arcs.sources], renumbered[self.arcs.targets]
        by_target = np.lexsort((sources, targets))
        return self._replace(
            start=self.start[order],
            arcs=self.arcs._replace(sources=sources[by_target], targets=targets[by_target]),
            transitions=self.transitions[by_target],
            end=None if self.end is None else self.end[order],
        )
