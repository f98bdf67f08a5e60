"""Running the HMM kernels over one block of whole sequences."""

from typing import Any, NamedTuple

import numpy as np

from ..data import Sequences
from ..data.frames import part
from ..exceptions import ImpossibleDataError
from .chain import Chain
from .cuts import (
    AFTER,
    BACKWARD,
    BEFORE,
    FINAL,
    FORWARD,
    OPEN,
    SEQUENCE,
    Cuts,
    longest_first,
    make_segments,
    segment_limits,
)

SCORE, FILTER, SMOOTH, BEST_PATH, DRAW_PATH = range(5)  # the kernel's tasks
LOG_LIKELIHOOD, N_DOUBTFUL, COUNTS = range(3)  # and its totals


class Outcome(NamedTuple):
    """The kernel's totals, each segment's log-likelihood and sequence, and the cuts."""

    totals: np.ndarray
    segment_scores: np.ndarray
    sequences: np.ndarray
    cuts: Cuts | None

    @property
    def scores(self) -> np.ndarray:
        """Each sequence's log-likelihood."""
        return np.bincount(self.sequences, self.segment_scores)


class Block:
    """Some of the sequences, bound to a chain and an emission.

    Parameters
    ----------
    scorer : Scorer
    chain : Chain
    which, rows : slice
        The sequences, and their frames.
    annotations : tuple
        The labels, and each state's.
    """

    def __init__(
        self, scorer: Any, chain: Chain, which: slice, rows: slice, annotations: Any, n_threads: int
    ) -> None:
        self.core, self.dtype, self.chain, self.n_threads = (
            scorer.core,
            scorer.dtype,
            chain,
            n_threads,
        )
        self.data: Sequences = scorer.frames
        self.which, self.rows = which, rows
        self.emission, self.X, has_gaps = scorer.inputs(rows)
        weights = part(self.data.weights, which)
        self.kernel = self.core.SequencePass(self.emission, self.X, has_gaps, weights, *annotations)

    def _segments(self, ending: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the segments in order of time, and longest first."""
        step_work = 2 * self.emission.cost + 4 * len(self.chain.transitions) + 150
        limits = segment_limits(len(self.X), step_work, self.core.lattice_bytes(self.emission))
        key = (self.which.start, self.which.stop, ending, *limits)
        if key not in self.data.plans:
            segments = make_segments(self.data.lengths[self.which], *limits, ending)
            self.data.plans[key] = segments, longest_first(segments)
        return self.data.plans[key]

    def run(self, task: int, **outputs: Any) -> Outcome:
        """Do a task. The outputs are the kernel's."""
        segments, ordered = self._segments(OPEN if task == FILTER else FINAL)
        goes_back = task >= SMOOTH
        scaled = (
            task <= SMOOTH
            and outputs.get("arc_posteriors") is None
            and self.chain.prefers_scaling(self.emission.cost)
        )
        chain = self.chain.kernel(self.core, scaled)
        if len(segments) == self.which.stop - self.which.start:
            totals, scores = self.kernel.infer(
                chain, ordered, task, goes_back, scaled, self.n_threads, **outputs
            )
            return Outcome(totals, scores, ordered[:, SEQUENCE], None)
        # For a score, going back is what proves the scaled recursion right when it is in doubt.
        attempts = [(True, goes_back)] + [(True, True)] * (task == SCORE) if scaled else []
        for method in [*attempts, (False, goes_back)]:
            outcome = self._run_cut(chain, segments, task, *method, None, outputs)
            if not outcome.totals[N_DOUBTFUL]:
                break
        return outcome

    def possible(self, scores: np.ndarray) -> np.ndarray:
        """Return the sequences' scores, or raise an error that names an impossible frame."""
        data, is_impossible = self.data, ~(scores > -np.inf)
        if data.weights is not None:
            is_impossible &= data.weights[self.which] > 0
        if not is_impossible.any():
            return scores
        sequence = self.which.start + is_impossible.argmax()
        filtered = np.zeros((len(self.X), len(self.chain.start)), self.dtype)
        self.run(FILTER, posteriors=filtered)
        own = filtered[data.starts[sequence] - self.rows.start :][: data.lengths[sequence]]
        if (is_lost := ~(own.sum(axis=1) > 0.5)).any():
            allowed = "can be reached" if data.labels is None else "the chain and the labels allow"
            raise ImpossibleDataError(
                f"No state that {allowed} emits sequence {sequence}, frame {is_lost.argmax()}."
            )
        raise ImpossibleDataError(f"No path through sequence {sequence} reaches an end state.")

    def resume(self, entry: np.ndarray | None, posteriors: np.ndarray) -> tuple[float, np.ndarray]:
        """Filter one sequence on from a log state. Return its log-likelihood, and the new state."""
        segments = self._segments(OPEN)[0].copy()
        segments[0, BEFORE] = -1 if entry is None else len(segments) + 1
        segments[-1, AFTER] = len(segments) - 1
        chain, outputs = self.chain.kernel(self.core, False), {"posteriors": posteriors}
        outcome = self._run_cut(chain, segments, FILTER, False, False, entry, outputs)
        assert outcome.cuts is not None
        state = outcome.cuts.found[FORWARD, len(segments) - 1]
        with np.errstate(invalid="ignore"):
            return outcome.segment_scores.sum(), state - np.logaddexp.reduce(state)

    def _run_cut(
        self,
        chain: Any,
        segments: np.ndarray,
        task: int,
        scaled: bool,
        goes_back: bool,
        entry: np.ndarray | None,
        outputs: dict[str, Any],
    ) -> Outcome:
        def run(chosen: np.ndarray, back: bool, cuts: Cuts, **wanted: Any) -> Any:
            wanted |= {"uniforms": outputs.get("uniforms")}
            wanted |= {"cuts_in": cuts.assumed, "cuts_out": cuts.found}
            return self.kernel.infer(chain, chosen, task, back, scaled, self.n_threads, **wanted)

        cuts = Cuts(segments, len(self.chain.start), self.dtype, run)
        if entry is not None:
            cuts.assumed[FORWARD, -1] = entry
        cuts.guess(FORWARD)
        if goes_back:
            cuts.guess(BACKWARD)
        ordered = longest_first(segments)
        while True:
            totals, scores = run(ordered, goes_back, cuts, **outputs)
            if totals[N_DOUBTFUL] or cuts.verify(goes_back):
                return Outcome(totals, scores, ordered[:, SEQUENCE], cuts)
            if outputs.get("arc_posteriors") is not None:  # only nonzero entries are written
                outputs["arc_posteriors"][...] = 0
