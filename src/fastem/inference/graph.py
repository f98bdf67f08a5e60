"""Running the kernels on graphs, with a beam that widens where it may have lost the path."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import scipy

from .._core import Kernels, thread_count

SILENT = NO_PARAMETER = -1
EXACT = (np.inf,)


@dataclass(eq=False)
class Graphs:
    """The graphs of some sequences, side by side as one.

    Attributes
    ----------
    components : ndarray of shape (n_states,)
        What each state emits from, or `SILENT`. An arc between two silent states must lead to the
        higher-numbered one.
    sources, targets, log_weights, parameters : ndarray of shape (n_arcs,)
    starts, ends : ndarray of shape (n_sequences,) or (1,)
        Silent states.
    """

    components: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    log_weights: np.ndarray
    parameters: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    _kernels: dict[Kernels, "Kernels.Graph"] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def joined(cls, parts: Sequence["Graphs"]) -> "Graphs":
        """Return several as one, with their states and their arcs in order."""
        offsets = np.cumsum([0] + [len(part.components) for part in parts])

        def join(name: str, are_states: bool) -> np.ndarray:
            arrays = [getattr(part, name) for part in parts]
            whole = np.concatenate(arrays)
            return whole + np.repeat(offsets[:-1], list(map(len, arrays))) if are_states else whole

        states = ("sources", "targets", "starts", "ends")
        others = ("components", "log_weights", "parameters")
        return cls(**{name: join(name, name in states) for name in (*states, *others)})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kernels": {}}

    def kernel(self, core: Kernels) -> "Kernels.Graph":
        """Return the graph as an object of the kernel module `core`."""
        if core not in self._kernels:
            arcs = self.sources, self.targets, self.log_weights, self.parameters
            self._kernels[core] = core.Graph(self.components, *arcs)
        return self._kernels[core]

    @functools.cached_property
    def frames_needed(self) -> np.ndarray:
        """The fewest further frames in which a path gets from each state to an end."""
        n = len(self.components)
        # Of parallel arcs one is kept, as a sparse array would add up their lengths.
        targets, sources = np.divmod(np.unique(self.targets * n + self.sources), n)
        lengths = np.where(self.components[targets] == SILENT, 0.5 / n, 1)  # 0 would be no arc
        places = targets.astype(np.int32), sources.astype(np.int32)
        backwards = scipy.sparse.csr_array((lengths, places), shape=(n, n))
        distances = scipy.sparse.csgraph.dijkstra(backwards, indices=self.ends, min_only=True)
        return np.minimum(distances, 2**62).astype(np.int64)


class Found(NamedTuple):
    """What a search found.

    Attributes
    ----------
    log_likelihoods : ndarray of shape (n_sequences,)
        -inf where there is no path, or none was looked for.
    counts : ndarray of shape (n_parameters,)
    totals : ndarray
        Those of the emission's kernel, if a `threshold` asked for them.
    """

    log_likelihoods: np.ndarray
    counts: np.ndarray
    totals: np.ndarray


def doublings(beam: float, n_times: int) -> tuple[float, ...]:
    """Return a beam, followed by `n_times` successive doublings of it."""
    return tuple(beam * 2.0**n for n in range(n_times + 1))


def search(
    core: Kernels,
    inputs: tuple["Kernels.Emission", np.ndarray, bool],
    lengths: np.ndarray,
    graphs: Graphs,
    log_parameters: np.ndarray,
    *,
    sums_paths: bool,
    beams: Sequence[float] = EXACT,
    scale: float = 1.0,
    is_wanted: np.ndarray | None = None,
    **outputs: Any,
) -> Found:
    """Run forward-backward or Viterbi on sequences that lie end to end.

    A result is accepted if the likely paths never fall more than half the beam behind the best.
    Otherwise that sequence is redone with the next of `beams`. The last beam also prunes states
    that cannot reach the end in the frames that remain. If even that loses every path, the sequence
    is redone without pruning. `outputs` are passed to the kernel.
    """
    kernel, graph = core.GraphPass(*inputs), graphs.kernel(core)
    table = np.empty((len(lengths), 4), np.int64)
    table[:, 0], table[:, 1] = lengths.cumsum() - lengths, lengths
    table[:, 2], table[:, 3] = graphs.starts, graphs.ends
    left = np.arange(len(lengths)) if is_wanted is None else np.flatnonzero(is_wanted)
    scores, n = np.full(len(lengths), -np.inf), len(log_parameters)
    totals = np.zeros(n + inputs[0].n_totals * (outputs.get("threshold") is not None))
    for beam in dict.fromkeys([*beams, np.inf]):
        if not len(left):
            break
        is_last = beam >= beams[-1]
        most_lag = np.finfo(float).max if is_last else beam / 2
        if is_last and beams[0] < np.inf:
            outputs["frames_needed"] = graphs.frames_needed
        settings = sums_paths, scale, beam, most_lag, thread_count()
        sums, scores[left], lags = kernel.infer(
            graph, table[left], log_parameters, *settings, **outputs
        )
        totals += sums
        left = left[lags > most_lag]
        if beam == beams[min(1, len(beams) - 1)] < np.inf and (scores[left] == -np.inf).any():
            left = left[graphs.frames_needed[table[left, 2]] <= lengths[left]]
    return Found(scores, totals[:n], totals[n:])
