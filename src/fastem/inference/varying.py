"""What the kernel needs of a chain that differs between steps or sequences, and what it returns."""

from typing import NamedTuple

import numpy as np

from .._core import Kernels
from ..data.dataset import kept, part
from ..em.statistics import Statistics
from ..emissions.compiled import log
from ..hidden.gated import GatedChain
from ..hidden.stationary import equilibria, start_pull
from .scorer import Scorer


class Variation(NamedTuple):
    """A block's varying probabilities. Where a field is None, the chain's constant ones apply.

    Attributes
    ----------
    steps : Kernels.Emission or None
        Turns a frame's inputs into the log-probability of each arc into that frame.
    inputs : ndarray of shape (n_frames, any) or None
    log_starts : ndarray of shape (n_sequences, K) or None
    """

    steps: "Kernels.Emission | None" = None
    inputs: np.ndarray | None = None
    log_starts: np.ndarray | None = None

    def within(self, first: int, n_frames: int) -> "Variation":
        """Return the variation for some of the block's frames."""
        return self._replace(inputs=part(self.inputs, slice(first, first + n_frames)))


class GatedBlock:
    """A gated chain at the covariates of one block of sequences.

    Parameters
    ----------
    chain : GatedChain
    scorer : Scorer
    which, rows : slice
        The sequences, and their frames.
    n_unscored : int
        The frames at the start of each sequence that only serve the emission as its past.
    """

    def __init__(
        self, chain: GatedChain, scorer: Scorer, which: slice, rows: slice, n_unscored: int
    ) -> None:
        self.chain, self.data = chain, (data := scorer.data)
        self.n_unscored = n_unscored if chain.is_stationary else 0
        self.starts, self.sizes = data.starts[which], data.sizes[which]
        steps = inputs = log_starts = None
        if gate := chain.gates.get("transmat"):
            inputs = kept(data, rows, (gate.design, self.n_unscored), lambda: self._steps(rows))
            steps = self.kernel = gate.kernel(scorer.core)
            if chain.is_stationary:
                self.inputs = inputs[self.starts - rows.start]
                self.matrices = gate.probabilities(self.inputs)
                self.shares = equilibria(self.matrices)
                log_starts = log(self.shares)
        if first := chain.gates.get("startprob"):
            key = first.design, "starts"
            self.inputs = kept(data, rows, key, lambda: first.inputs(data, self.starts))
            log_starts = first.as_tables(first.log_probabilities(self.inputs), -np.inf)
        self.variation = Variation(steps, inputs, log_starts)

    def _steps(self, rows: slice) -> np.ndarray:
        """Return each frame's covariates, with the first scored frame's copied to those before it.

        The chain then stays in that frame's stationary distribution, and in effect begins there.
        """
        inputs = self.chain.gates["transmat"].inputs(self.data, rows)
        starts = self.starts - rows.start
        scored = starts + np.minimum(self.n_unscored, self.sizes - 1)
        for lag in range(self.n_unscored):
            inputs[np.minimum(starts + lag, scored)] = inputs[scored]
        return inputs

    def statistics(self, totals: np.ndarray, firsts: np.ndarray | None) -> dict[str, Statistics]:
        """Return each logit's statistics, from a pass's totals and the first frames' posteriors."""
        found, scale = {}, self.data.weight_scale
        if gate := self.chain.gates.get("transmat"):
            found["transmat"] = gate.unpack(totals[-self.kernel.n_totals :])
            if self.chain.is_stationary and firsts is not None:
                pull = start_pull(self.matrices, self.shares, firsts * scale)
                extra = gate.accumulate(
                    self.inputs, pull[:, gate.outcomes.rows, gate.outcomes.columns]
                )
                found["transmat"] += extra.replace(counts=0 * extra.counts)
        if (first := self.chain.gates.get("startprob")) and firsts is not None:
            found["startprob"] = first.accumulate(self.inputs, firsts[:, first.allowed] * scale)
        return found
