"""Forward-backward and Viterbi where each sequence has its own graph of states."""

import graphlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Data, MaybeNone
from ..data import Dataset, read_sequences
from ..data.checks import check_integer, check_positive, check_shape, check_whole, require_all
from ..data.reading import scan
from ..data.sequences import join_sequences
from ..em.statistics import Statistics
from ..emissions.base import Emission, require_emission
from ..estimator.threads import on_threads
from ..inference.graph import EXACT, NO_PARAMETER, SILENT, Graphs, doublings, search
from ..inference.scorer import Scorer

States = int | Sequence[int] | Mapping[int, float]
N_WIDENINGS = 6


class Graph:
    """A graph of HMM states, with weighted arcs between them.

    Parameters
    ----------
    components : array-like of shape (n_states,)
        For each state, the column of the scores or the component of the emission that it uses.
        Several states may use the same one. -1 marks a silent (non-emitting) state, which a path
        passes through between two frames.
    arcs : array-like of shape (n_arcs, 2)
        The source state and the target state of each arc. Silent states may not form a cycle.
    log_weights : array-like of shape (n_arcs,), optional
        The fixed log-weight of each arc, by default 0. They need not be normalised, and may be
        positive or -inf.
    parameters : array-like of shape (n_arcs,), optional
        For each arc, the index of the entry of `log_parameters` to add to its log-weight, or -1 for
        none. Arcs with the same index are tied.
    start, end : int, list of int or dict
        The states in which a path may start and end, or a dict from such states to log-weights. By
        default the first state and the last.

    Examples
    --------
    Two states from left to right, with tied parameters for staying (0) and for moving on (1):

    >>> graph = fastem.hmm.Graph([0, 1], [(0, 0), (0, 1), (1, 1)], parameters=[0, 1, 0])
    >>> scores = np.log([[0.9, 0.1], [0.8, 0.2], [0.1, 0.9]])
    >>> fastem.hmm.graph_viterbi(scores, graph, log_parameters=np.log([0.7, 0.3])).states
    array([0, 0, 1])
    """

    def __init__(
        self,
        components: ArrayLike,
        arcs: ArrayLike,
        log_weights: ArrayLike | None = None,
        *,
        parameters: ArrayLike | None = None,
        start: States = 0,
        end: States | None = None,
    ) -> None:
        components = check_whole("components", components, None, SILENT)
        S, pairs = len(components), np.asarray(arcs)
        if A := len(pairs):
            check_shape("arcs", pairs, (None, 2))
        sources, targets = _states("arcs", pairs.ravel(), S).reshape(A, 2).T
        weights = _log_weights("log_weights", np.zeros(A) if log_weights is None else log_weights)
        check_shape("log_weights", weights, (A,))
        shared = np.full(A, NO_PARAMETER)
        if parameters is not None and A:
            shared = check_whole("parameters", parameters, A, NO_PARAMETER)
        firsts, entries = _weighted("start", start, S)
        lasts, exits = _weighted("end", S - 1 if end is None else end, S)

        # The kernel's paths run from one silent state to another, so a state is added at each end.
        order = _silent_order(components, sources, targets)
        numbers = 1 + np.argsort(order)
        self._targets = np.concatenate([targets, firsts, lasts])
        self._graphs = Graphs(
            np.concatenate([[SILENT], components[order], [SILENT]]),
            np.concatenate([numbers[sources], np.zeros_like(firsts), numbers[lasts]]),
            np.concatenate([numbers[targets], numbers[firsts], np.full_like(lasts, S + 1)]),
            np.concatenate([weights, entries, exits]),
            np.concatenate([shared, np.full(len(firsts) + len(lasts), NO_PARAMETER)]),
            starts=np.array([0]),
            ends=np.array([S + 1]),
        )

    @classmethod
    def ctc(cls, labels: ArrayLike, blank: int = 0) -> Self:
        """Build the graph of connectionist temporal classification (CTC) for a label sequence.

        Parameters
        ----------
        labels : array-like of shape (n_labels,)
            The labels, as columns of the scores.
        blank : int, default=0
            The column of the blank symbol.

        Returns
        -------
        Graph
            State 2 i + 1 emits label i, and the even states emit the blank.

        References
        ----------
        Graves, Fernández, Gomez and Schmidhuber (2006). Connectionist temporal classification:
        labelling unsegmented sequence data with recurrent neural networks. Proceedings of ICML.
        """
        labels = check_whole("labels", labels, None, 0) if np.size(labels) else np.zeros(0, int)
        components = np.full(2 * len(labels) + 1, check_integer("blank", blank, 0))
        require_all(labels != blank, "labels", labels, "other than the blank")
        components[1::2], states = labels, np.arange(len(components))
        skips = states[1:-2:2][labels[1:] != labels[:-1]]
        sources = np.concatenate([states, states[:-1], skips])
        targets = np.concatenate([states, states[1:], skips + 2])
        arcs = np.column_stack([sources, targets])
        return cls(components, arcs, start=states[:2].tolist(), end=states[-2:].tolist())


class GraphPosteriors(NamedTuple):
    """The result of `graph_forward_backward`.

    A sequence that has no path through its graph adds nothing to `counts` or `statistics`.

    Attributes
    ----------
    log_likelihoods : ndarray of shape (n_sequences,)
        The log of the total weight of each sequence's paths; -inf if it has none.
    posteriors : ndarray of shape (n_frames, K) or (n_sequences, T, K), or None
        The probability of each of the K components at each frame, and 0 in any padding. This is
        also the gradient of the log-likelihood with respect to the scores.
    counts : ndarray of shape (n_parameters,)
        How often each of `log_parameters` is expected to be used. This is also the gradient with
        respect to them.
    statistics : Statistics or None
        The sufficient statistics for the emission's `update`; None without an emission.

    Examples
    --------
    >>> graph = fastem.hmm.Graph([0, 1], [(0, 0), (0, 1), (1, 1)])
    >>> fastem.hmm.graph_forward_backward(np.zeros((3, 2)), graph).posteriors.round(2)
    array([[1. , 0. ],
           [0.5, 0.5],
           [0. , 1. ]])
    """

    log_likelihoods: np.ndarray
    posteriors: np.ndarray | MaybeNone
    counts: np.ndarray
    statistics: Statistics | MaybeNone


class GraphPaths(NamedTuple):
    """The result of `graph_viterbi`.

    Attributes
    ----------
    log_likelihoods : ndarray of shape (n_sequences,)
        The log-weight of each sequence's best path, with its scores; -inf if it has no path.
    states, components : ndarray of shape (n_frames,) or (n_sequences, T)
        The state and the component of each frame. They are -1 in any padding, and throughout a
        sequence that has no path.

    Examples
    --------
    >>> scores = np.log([[0.8, 0.2], [0.3, 0.7], [0.9, 0.1]])
    >>> best = fastem.hmm.graph_viterbi(scores, fastem.hmm.Graph.ctc([1]))
    >>> best.states, best.components
    (array([0, 1, 2]), array([0, 1, 0]))
    """

    log_likelihoods: np.ndarray
    states: np.ndarray
    components: np.ndarray


def graph_forward_backward(
    X: Data,
    graphs: Graph | Sequence[Graph],
    lengths: ArrayLike | None = None,
    *,
    emission: Emission | None = None,
    log_parameters: ArrayLike = (),
    beam: float | None = None,
    return_posteriors: bool = True,
    n_threads: int | None = None,
) -> GraphPosteriors:
    """Sum over all the paths through each sequence's graph.

    Parameters
    ----------
    X : array-like of shape (n_frames, K) or (n_sequences, T, K), or a list of arrays
        The log-score of each of K components at each frame, such as a neural network's output. With
        an `emission`, the observations themselves. A 3-D array is a padded batch.
    graphs : Graph or list of Graph
        One graph for all the sequences, or one for each.
    lengths : array-like of shape (n_sequences,), optional
        The number of frames in each sequence. By default a 2-D array is one sequence, and a 3-D
        array has no padding.
    emission : Emission, optional
        The distributions of the components, with all their parameters set. Gaussians and Gaussian
        mixtures are evaluated only where a path needs them.
    log_parameters : array-like of shape (n_parameters,), optional
        The tied log-weights that the graphs' `parameters` refer to.
    beam : float, optional
        Prune a state when its log-score is this far below the best of its frame. If a sequence's
        likely paths fall more than half as far, it is searched again with twice the beam. By
        default nothing is pruned, and the result is exact.
    return_posteriors : bool, default=True
        Pass False to save memory if the posteriors are not needed.
    n_threads : int, optional
        The number of threads that share the sequences. By default, all cores.

    Returns
    -------
    GraphPosteriors
        The log-likelihoods, the posteriors, and the statistics for an M-step.

    References
    ----------
    Rabiner (1989). A tutorial on hidden Markov models and selected applications in speech
    recognition. Proceedings of the IEEE.

    Examples
    --------
    The CTC loss of a padded batch, and its gradient:

    >>> from fastem.hmm import Graph, graph_forward_backward
    >>> log_probs = np.log(np.full((2, 4, 3), 1 / 3))  # sequences, frames, symbols
    >>> result = graph_forward_backward(log_probs, [Graph.ctc([1, 2]), Graph.ctc([2])], [4, 2])
    >>> loss, gradient = -result.log_likelihoods, -result.posteriors
    >>> loss.round(3), gradient.shape
    (array([1.686, 1.099]), (2, 4, 3))
    """
    with on_threads(n_threads):
        batch = _Batch(X, graphs, lengths, emission, log_parameters, beam)
        scorer, data = batch.scorer, batch.scorer.data
        scores, counts = np.empty(data.n_items), np.zeros(len(batch.log_parameters))
        shape = len(data) * return_posteriors, scorer.kernel.n_components
        posteriors: np.ndarray = np.zeros(shape, scorer.dtype)
        statistics = []
        for items, rows in data.blocks(scorer.width):
            own = posteriors[rows] if return_posteriors else scorer.posterior_buffer(rows)
            outputs = {"posteriors": own, "threshold": None if emission is None else 0.0}
            scores[items], own_counts, totals = batch.search(items, rows, True, outputs)[1]
            counts += own_counts
            if emission is not None:
                statistics.append(scorer.statistics(totals, rows, own)["emission"])
    padded = batch.padded(posteriors, 0) if return_posteriors else None
    return GraphPosteriors(scores, padded, counts, sum(statistics) or None)


def graph_viterbi(
    X: Data,
    graphs: Graph | Sequence[Graph],
    lengths: ArrayLike | None = None,
    *,
    emission: Emission | None = None,
    log_parameters: ArrayLike = (),
    beam: float | None = None,
    n_threads: int | None = None,
) -> GraphPaths:
    """Find the best path through each sequence's graph.

    Parameters
    ----------
    X, graphs, lengths, emission, log_parameters, beam, n_threads
        As for `graph_forward_backward`.

    Returns
    -------
    GraphPaths
        The state and the component of each frame, and the log-weight of each path.

    References
    ----------
    Viterbi (1967). Error bounds for convolutional codes and an asymptotically optimum decoding
    algorithm. IEEE Transactions on Information Theory.
    """
    with on_threads(n_threads):
        batch = _Batch(X, graphs, lengths, emission, log_parameters, beam)
        data = batch.scorer.data
        scores, states, components = np.empty(data.n_items), *np.full((2, len(data)), -1)
        for items, rows in data.blocks(batch.scorer.width):
            arcs = np.full(rows.stop - rows.start, -1)
            joined, found = batch.search(items, rows, False, {"arcs": arcs})
            scores[items] = found.log_likelihoods
            targets = [graph._targets for graph in batch.graphs_of(items)]
            states[rows] = np.concatenate([*targets, [-1]])[arcs]
            components[rows] = np.append(joined.components[joined.targets], -1)[arcs]
    return GraphPaths(scores, batch.padded(states, -1), batch.padded(components, -1))


class _Batch:
    """The checked arguments of either function."""

    def __init__(
        self,
        X: Any,
        graphs: Graph | Sequence[Graph],
        lengths: ArrayLike | None,
        emission: Emission | None,
        log_parameters: ArrayLike,
        beam: float | None,
    ) -> None:
        self.is_frame: np.ndarray | None = None
        if getattr(X, "ndim", 0) == 3:
            X = np.asarray(X)
            n, T = X.shape[:2]
            lengths = np.full(n, T) if lengths is None else check_whole("lengths", lengths, n, 1)
            require_all(lengths <= T, "lengths", lengths, f"at most {T}, the frames that X holds")
            self.is_frame = np.arange(T) < lengths[:, None]
            X = X[self.is_frame]
        self.scorer = _read_scores(X, lengths) if emission is None else _bind(emission, X, lengths)
        self.log_parameters = _log_weights("log_parameters", log_parameters).ravel()
        self.beams = EXACT if beam is None else doublings(check_positive("beam", beam), N_WIDENINGS)
        self.is_shared = isinstance(graphs, Graph)
        self.graphs = [graphs] if isinstance(graphs, Graph) else list(graphs)
        if not self.is_shared and len(self.graphs) != (n := self.scorer.data.n_items):
            raise ValueError(
                f"There are {len(self.graphs)} graphs, but {n} sequences. Give one graph for each "
                "sequence, or a single Graph for all."
            )
        for index, graph in enumerate(self.graphs):
            self._check(f"graphs[{index}]", graph)

    def _check(self, name: str, graph: Graph) -> None:
        if not isinstance(graph, Graph):
            raise ValueError(f"{name} must be a fastem.hmm.Graph, not {type(graph).__name__}.")
        scores = "columns in X or components in the emission"
        for kind, used, size, where in (
            ("component", graph._graphs.components, self.scorer.kernel.n_components, scores),
            ("parameter", graph._graphs.parameters, len(self.log_parameters), "log_parameters"),
        ):
            if used.max() >= size:
                raise ValueError(
                    f"{name} uses {kind} {used.max()}, but there are only {size} {where}. Indices "
                    "count from 0."
                )

    def graphs_of(self, items: slice) -> list[Graph]:
        return self.graphs if self.is_shared else self.graphs[items]

    def search(self, items: slice, rows: slice, sums_paths: bool, outputs: dict[str, Any]) -> Any:
        """Return the graphs of a block of sequences, and what is found in them."""
        parts, scorer = [graph._graphs for graph in self.graphs_of(items)], self.scorer
        joined = parts[0] if self.is_shared else Graphs.joined(parts)
        block = scorer.core, scorer.inputs(rows), scorer.data.sizes[items], joined
        settings = {"sums_paths": sums_paths, "beams": self.beams, **outputs}
        return joined, search(*block, self.log_parameters, **settings)

    def padded(self, values: np.ndarray, padding: int) -> np.ndarray:
        """Return values for the frames in the layout that they came in."""
        if self.is_frame is None:
            return values
        result = np.full((*self.is_frame.shape, *values.shape[1:]), padding, values.dtype)
        result[self.is_frame] = values
        return result


def _read_scores(X: Any, lengths: ArrayLike | None) -> Scorer:
    matrix, lengths, _ = join_sequences(X, lengths)
    data = Dataset(matrix, *scan(matrix), lengths=lengths)
    if data.has_missing or data.ranges[1].max() == np.inf:
        data.replace(has_missing=False).require(lambda X: np.inf > X, "scores, not NaN or +inf")
    return Scorer(None, data)


def _bind(emission: Emission, X: Any, lengths: ArrayLike | None) -> Scorer:
    emission, data = require_emission(emission, "emission", True), read_sequences(X, lengths)
    if emission.n_features not in (None, data.n_features):
        raise ValueError(
            f"X has {data.n_features} columns, but the emission expects {emission.n_features}."
        )
    emission = emission.checked(emission.n_components)
    return Scorer(emission, emission.arrange(data))


def _log_weights(name: str, values: ArrayLike) -> np.ndarray:
    weights = np.array(values, np.float64)
    require_all(weights < np.inf, name, weights, "a number or -inf")
    return weights


def _states(name: str, values: Any, n_states: int) -> np.ndarray:
    states = check_whole(name, values, None, 0) if len(values) else np.zeros(0, np.int64)
    require_all(states < n_states, name, states, f"below {n_states}, the number of states")
    return states


def _weighted(name: str, states: States, n_states: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the states that a path may start or end in, and their log-weights."""
    if not isinstance(states, Mapping):
        states = dict.fromkeys(np.ravel(states).tolist(), 0.0)
    if not states:
        raise ValueError(f"{name} must name at least one state.")
    return _states(name, list(states), n_states), _log_weights(name, list(states.values()))


def _silent_order(components: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the states in an order in which every arc between silent ones leads forwards."""
    is_silent = (components[sources] == SILENT) & (components[targets] == SILENT)
    if (sources[is_silent] < targets[is_silent]).all():
        return np.arange(len(components))
    sorter = graphlib.TopologicalSorter({state: () for state in range(len(components))})
    for source, target in np.column_stack([sources, targets])[is_silent].tolist():
        sorter.add(target, source)
    try:
        return np.array(list(sorter.static_order()))
    except graphlib.CycleError as error:
        raise ValueError(
            f"The silent states {error.args[1]} form a cycle, which a path could go round for "
            "ever. Make one of them emit, or remove an arc."
        ) from None
