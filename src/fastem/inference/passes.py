"""Running the HMM kernels over one block of whole sequences."""

from typing import Any

import numpy as np

from .._core import Kernels, kernels, thread_count
from ..data.dataset import part
from ..hidden.chain import Chain
from .cuts import FORWARD, N_DOUBTFUL, Cuts, Outcome
from .impossible import impossible_sequence
from .model import Labels
from .scorer import Scorer
from .segments import (
    AFTER,
    BEFORE,
    FEW_STATES,
    FINAL,
    OPEN,
    Division,
    make_segments,
    segment_limits,
)
from .varying import Variation

VARYING_ARC_WORK = 60  # vector operations for an arc with covariates: mostly three exponentials

SCORE, FILTER, SMOOTH, BEST_PATH, DRAW_PATH = (
    kernels().Task[name].value for name in ("SCORE", "FILTER", "SMOOTH", "BEST_PATH", "DRAW_PATH")
)


class Block:
    """Some of the sequences, bound to a chain and an emission.

    Parameters
    ----------
    scorer : Scorer
    chain : Chain
    which, rows : slice
        The sequences, and their frames.
    labels : tuple
        The label of each frame and of each state, or None for both.
    variation : Variation, optional
        Probabilities that depend on covariates, and replace the chain's constant ones.
    """

    def __init__(
        self,
        scorer: Scorer,
        chain: Chain,
        which: slice,
        rows: slice,
        labels: Labels,
        variation: Variation | None = None,
    ) -> None:
        self.core, self.dtype = scorer.core, scorer.dtype
        self.chain, self.n_threads = chain, thread_count()
        self.data = scorer.data
        self.which, self.rows = which, rows
        self.emission, self.X, has_missing = scorer.inputs(rows)
        weights = part(self.data.weights, which)
        self.kernel = self.core.SequencePass(self.emission, self.X, has_missing, weights, *labels)
        self.variation, (steps, inputs, log_starts) = variation, variation or Variation()
        self.steps = self.core.Steps(steps, np.asarray(inputs, self.dtype)) if steps else None
        # Where each sequence has a start of its own, an E-step leaves its first posteriors here.
        self.firsts = None if log_starts is None else np.zeros(log_starts.shape)
        if variation:
            self.kernel.vary(self.steps, log_starts, self.firsts)

    def _step_costs(self) -> tuple[float, int]:
        """Return the work and the memory of one step."""
        n_arcs = len(self.chain.transmat)
        work, size = (
            self.core.step_work(self.emission, n_arcs),
            self.core.lattice_bytes(self.emission),
        )
        if self.steps is None:
            return work, size
        return work + VARYING_ARC_WORK * n_arcs, size + self.steps.step_bytes

    def _division(self, ending: int) -> Division:
        arcs, costs, divisions = self.chain.arcs, self._step_costs(), self.data.cache
        key = self.which.start, self.which.stop, ending, arcs.n_states, len(arcs.sources), costs
        if key not in divisions:
            limits = segment_limits(len(self.X), arcs, *costs)
            divisions[key] = Division(make_segments(self.data.sizes[self.which], *limits, ending))
        return divisions[key]

    def run(self, task: int, **outputs: Any) -> Outcome:
        """Run a task, such as `SMOOTH`. `outputs` are keywords of the kernel's `prepare`."""
        division = self._division(OPEN if task == FILTER else FINAL)
        goes_back = task not in (SCORE, FILTER)
        scaled = (
            task not in (BEST_PATH, DRAW_PATH)
            and self.steps is None
            and outputs.get("arc_posteriors") is None
            and self.chain.prefers_scaling(self.emission.cost)
        )
        chain = self.chain.kernel(self.core, scaled)
        if not len(division.inner):
            totals, scores = self.kernel.infer(
                chain, division.ordered, task, goes_back, scaled, self.n_threads, **outputs
            )
            return Outcome(totals, scores, division.ordered)
        # If underflow may have spoiled a scaled score, a backward pass can show that it did not.
        attempts = (False, True) if task == SCORE else (goes_back,)
        for back in attempts if scaled else ():
            outcome = self._cuts(chain, division, task, True, outputs).speculate(back)
            if not outcome.totals[N_DOUBTFUL]:
                return outcome
        cuts = self._cuts(chain, division, task, False, outputs)
        return cuts.speculate(goes_back) if self.chain.arcs.forgets else cuts.sweep(goes_back)

    def require_possible(self, scores: np.ndarray) -> np.ndarray:
        """Return the sequences' scores, or raise an error that names an impossible frame."""
        data, is_impossible = self.data, ~(scores > -np.inf)
        if data.weights is not None:
            is_impossible &= data.weights[self.which] > 0
        if not is_impossible.any():
            return scores
        sequence = self.which.start + is_impossible.argmax()
        filtered: np.ndarray = np.zeros((len(self.X), self.chain.n_states), self.dtype)
        self.run(FILTER, posteriors=filtered)
        own = filtered[data.starts[sequence] - self.rows.start :][: data.sizes[sequence]]
        raise impossible_sequence(data, sequence, ~(own.sum(axis=1) > 0.5))

    def resume(self, entry: np.ndarray | None, posteriors: np.ndarray) -> tuple[float, np.ndarray]:
        """Filter on from a log-distribution. Return the log-likelihood and the new distribution."""
        whole = segment_limits(len(self.X), self.chain.arcs, *self._step_costs())[0]
        segments = make_segments(np.array([len(self.X)]), whole, whole, OPEN)
        segments[-1, AFTER] = len(segments) - 1  # one more cut, which catches the new state
        chain = self.chain.kernel(self.core, False)
        cuts = self._cuts(chain, Division(segments), FILTER, False, {"posteriors": posteriors})
        if entry is not None:
            segments[0, BEFORE], cuts.assumed[FORWARD, -1] = len(segments), entry
        score = cuts.sweep(goes_back=False).segment_scores.sum()
        state = cuts.assumed[FORWARD, -2]
        with np.errstate(invalid="ignore"):
            return score, state - np.logaddexp.reduce(state)

    def _cuts(
        self,
        chain: "Kernels.Chain",
        division: Division,
        task: int,
        scaled: bool,
        outputs: dict[str, Any],
    ) -> Cuts:
        """Return the cuts of this division, bound to the kernel."""
        K = self.chain.n_states

        def run(chosen: np.ndarray, goes_back: bool, is_final: bool, *cuts: np.ndarray) -> Outcome:
            wanted = outputs if is_final else {"uniforms": outputs.get("uniforms")}
            wanted = wanted | {"cuts_in": cuts[0], "cuts_out": cuts[1]}
            totals, scores = self.kernel.infer(
                chain, chosen, task, goes_back, scaled, self.n_threads, **wanted
            )
            return Outcome(totals, scores, chosen)

        def transfer(cuts: np.ndarray) -> None:
            found = np.empty((len(division.ranks), K, K))
            wanted = {"cuts_in": cuts, "cuts_out": cuts, "transfers": found}
            self.kernel.infer(
                chain, division.ordered, task, False, scaled, self.n_threads, **wanted
            )
            in_time = found.take(division.ranks, axis=0)
            self.core.join_transfers(chain, in_time, division.segments, task == BEST_PATH, cuts)

        varies = self.steps is not None
        can_transfer = K <= FEW_STATES and (
            scaled or task == BEST_PATH or (varies and task != DRAW_PATH)
        )
        least = 0.0 if varies or not self.chain.arcs.is_complete else self.chain.arc_weights.min()
        return Cuts(division, K, least, self.dtype, run, transfer if can_transfer else None)
