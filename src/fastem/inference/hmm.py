"""The passes of an HMM over sequences."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from ..data import Dataset
from ..data.memory import zeros
from ..em.statistics import Statistics
from ..emissions.compiled import log
from ..hidden.chain import TRACE, Chain
from ..hidden.gated import GatedChain
from .cuts import COUNTS, LOG_LIKELIHOOD
from .model import LatentModel, States
from .passes import BEST_PATH, DRAW_PATH, SCORE, SMOOTH, VARYING_ARC_WORK, Block
from .runs import suitable_runs, sum_over_runs
from .scorer import Scorer
from .varying import GatedBlock, Variation


@dataclass(eq=False, repr=False)
class HMMModel(LatentModel[Chain]):
    """A Markov chain over an emission's components.

    A variational model scores and decodes with its posterior mean parameters, as in hmmlearn.

    Attributes
    ----------
    best_path_only : bool
        Whether the E-step counts the best path alone, which is Viterbi training.
    """

    is_sequential = True
    least_share = TRACE
    can_be_cut = True  # into segments, which needs the future to depend only on the state

    best_path_only: bool = False

    @property
    def point_estimate(self) -> "HMMModel":
        """The same model with point parameters, and an E-step that sums over all paths."""
        return self.replace(hidden=self.point, best_path_only=False)

    def arrange(self, data: Dataset) -> Dataset:
        return self.point.arcs.with_precision(self.point.arrange(super().arrange(data)))

    def blocks(self, scorer: Scorer, is_resumed: bool = False) -> Iterator[Block]:
        """Yield the sequences, block by block, ready for a pass."""
        return (block for block, _ in self._gated_blocks(scorer, is_resumed))

    def _gated_blocks(
        self, scorer: Scorer, is_resumed: bool = False
    ) -> Iterator[tuple[Block, GatedBlock | None]]:
        data, chain = scorer.data, self.point
        if not isinstance(chain, GatedChain):
            for which, rows in data.blocks(scorer.width):
                yield Block(scorer, chain, which, rows, self._labels(data, rows)), None
            return
        is_looking_back = self.emission.memory and not is_resumed
        n_unscored = max(self.emission.memory, data.least_memory) if is_looking_back else 0
        width = sum(len(gate.names) for gate in chain.gates.values())
        for which, rows in data.blocks(max(scorer.width, width)):
            gates = GatedBlock(chain, scorer, which, rows, n_unscored)
            labels = self._labels(data, rows)
            yield Block(scorer, chain, which, rows, labels, gates.variation), gates

    def walk(self, rows: Dataset, rng: np.random.Generator, state: int | None = None) -> np.ndarray:
        """Draw a state for each of the rows, which supply any sequences and covariates."""
        chain, n, K = self.point, len(rows), self.n_components
        sizes = np.array([n]) if rows.lengths is None else rows.lengths
        if not chain.gates:
            return chain.walk(sizes, rng, state)
        # Where all states score alike, the posterior is the chain's own distribution.
        scorer = Scorer(None, rows.replace(lengths=sizes), None, np.zeros(K, np.int64))
        endless = chain.replace(may_end=None, models_length=False)
        path, uniforms = np.zeros(n, np.int64), rng.random(n)
        for block in self.replace(hidden=endless).blocks(scorer):
            variation, which, own = block.variation or Variation(), block.which, block.rows
            if state is not None:
                starts = np.tile(log(np.eye(1, K, state)), (len(sizes[which]), 1))
                variation = variation._replace(log_starts=starts)
            started = Block(scorer, endless, which, own, (None, None), variation)
            started.run(DRAW_PATH, choices=path[own], uniforms=uniforms[own])
        if chain.models_length and (is_last := rng.random(n) < chain.endprob[path]).any():
            return path[: is_last.argmax() + 1]
        return path

    def work(self, data: Dataset) -> float:
        per_arc = VARYING_ARC_WORK / 4 if "transmat" in self.point.gates else 1 / 2
        return super().work(data) + len(data) * (len(self.point.arcs.sources) * per_arc + 20)

    def to_vector(self, reference: Self) -> np.ndarray | None:
        return None if self.best_path_only else super().to_vector(reference)

    def receptive(self, past: Statistics) -> Self:
        """Return a copy with smoothed start probabilities, as earlier batches had few starts."""
        chain = self.point
        if not chain.arcs.is_complete or chain.is_stationary or "startprob" in chain.gates:
            return self
        return self.replace(hidden=chain.with_start(past.starts + 1 / self.n_components))

    # The E-step.

    def skipping(self, rounding: float) -> tuple[float, States]:
        # A state's count is not known beforehand, so only posteriors far below rounding go.
        # An exact pass in float64 skips nothing, so that unvisited states never cost a second one.
        return 0.0 if self.best_path_only or rounding < 1e-10 else rounding**2, slice(None)

    def _sum_up(self, scorer: Scorer, threshold: float) -> Statistics:
        data, total = scorer.data, cast(Statistics, 0)
        if not self.best_path_only and (runs := suitable_runs(self.point, scorer)):
            exact = self.scorer(data, np.float64)
            if (totals := sum_over_runs(runs, self.point, exact)) is not None:
                statistics = self.unpack(exact, totals * data.weight_scale)
                statistics.weight = data.total_weight
                return statistics
        task = BEST_PATH if self.best_path_only else SMOOTH
        for block, gates in self._gated_blocks(scorer):
            posteriors = scorer.posterior_buffer(block.rows)
            outcome = block.run(task, threshold=threshold, posteriors=posteriors)
            totals = outcome.totals if data.weights is None else outcome.totals * data.weight_scale
            if not totals[LOG_LIKELIHOOD] > -np.inf:
                block.require_possible(outcome.scores)
            statistics = self.unpack(scorer, totals, block.rows, posteriors)
            if gates:
                vars(statistics).update(gates.statistics(totals, block.firsts))
            total += statistics
        total.weight = data.total_weight
        return total

    def unpack(
        self,
        scorer: Scorer,
        totals: np.ndarray,
        rows: slice = slice(0),
        posteriors: np.ndarray | None = None,
    ) -> Statistics:
        counts, arcs = totals[COUNTS:], self.point.arcs
        K, stop = arcs.n_states, 2 * arcs.n_states + len(arcs.sources)
        return Statistics(
            log_likelihood=float(totals[LOG_LIKELIHOOD]),
            starts=counts[:K],
            ends=counts[K : 2 * K],
            transitions=arcs.to_matrix(counts[2 * K : stop]),
            **scorer.statistics(counts[stop : stop + scorer.kernel.n_totals], rows, posteriors),
        )

    # Results for sequences and frames.

    def infer(
        self, data: Dataset, task: int, output: str = "", **inputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each sequence's log-likelihood, and the kernel's named output for every frame."""
        K, n_arcs = self.n_components, len(self.point.transmat)
        width = {"": 0, "choices": 1, "posteriors": K, "arc_posteriors": n_arcs}[output]
        if data.is_scattered:
            return data.joined(lambda piece: self.infer(piece, task, output), 8 * width)
        scorer, scores = self.scorer(data), np.empty(data.n_items)
        is_path = output == "choices"
        result = (
            np.zeros(len(data), np.int64) if is_path else zeros((len(data), width), scorer.dtype)
        )
        arrays = {**inputs, output: result} if output else inputs
        for block in self.blocks(scorer):
            outcome = block.run(task, **{name: a[block.rows] for name, a in arrays.items()})
            scores[block.which] = outcome.scores
            if output:
                block.require_possible(scores[block.which])
        return scores, result

    def item_scores(self, data: Dataset) -> np.ndarray:
        return self.infer(data, SCORE)[0]

    def posteriors(self, data: Dataset) -> np.ndarray:
        """Return each state's probability given the whole sequence, (n, K)."""
        return self.infer(data, SMOOTH, "posteriors")[1]

    def choices(self, data: Dataset) -> np.ndarray:
        """Return the likeliest path, (n,)."""
        return self.infer(data, BEST_PATH, "choices")[1]

    def drawn_path(self, data: Dataset, rng: np.random.Generator) -> np.ndarray:
        """Return a path, (n,), drawn from the posterior."""
        return self.infer(data, DRAW_PATH, "choices", uniforms=rng.random(len(data)))[1]

    def log_likelihood(self, data: Dataset, best_only: bool = False) -> float:
        def total(piece: Dataset) -> float:
            runs = (
                b.run(BEST_PATH if best_only else SCORE) for b in self.blocks(self.scorer(piece))
            )
            return sum(outcome.totals[LOG_LIKELIHOOD] for outcome in runs)

        return float(data.weight_scale * data.total(total))
