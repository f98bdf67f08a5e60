"""The passes of a semi-Markov model over sequences.

References
----------
Guédon (2003). Estimating hidden semi-Markov chains from discrete sequences. Journal of
Computational and Graphical Statistics.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import scipy

from .._core import Kernels, kernels, thread_count
from ..data import Dataset
from ..data.memory import require_memory, zeros
from ..em.statistics import Statistics
from ..emissions.compiled import log
from ..hidden.stays import SemiMarkovChain, Tables
from .hmm import HMMModel
from .impossible import impossible_sequence
from .model import States
from .passes import BEST_PATH, DRAW_PATH, FILTER, SCORE, SMOOTH
from .scorer import Scorer

BYTES = 80  # of working memory, for each state and each frame of a sequence
GROWTH = 4  # the factor by which tables grow when a stay outlasts them


class Outcome(NamedTuple):
    """The kernel's totals and scores, the tables that it used, and any final filter state."""

    totals: dict[str, Any]
    scores: np.ndarray
    tables: Tables
    present: np.ndarray | None


@dataclass(eq=False, repr=False)
class SemiMarkovModel(HMMModel):
    """An HMM whose chain is a `SemiMarkovChain`. The last stay of a sequence is censored.

    Its statistics count `transitions` between stays, and also have those of the `durations`.
    """

    can_be_cut = False

    @property
    def chain(self) -> SemiMarkovChain:
        """The hidden part."""
        return cast(SemiMarkovChain, self.hidden)

    def arrange(self, data: Dataset) -> Dataset:
        longest = int(data.sizes.max())
        require_memory(BYTES * self.n_components * longest, f"A sequence of {longest} frames")
        return super().arrange(data).replace(dtype=np.float64)

    def work(self, data: Dataset) -> float:
        stays = np.minimum(self.chain.mean_stays, len(data) / data.n_items)
        return super().work(data) + len(data) * (300 * self.n_components + 10 * stays.mean())

    def _scores(self, scorer: Scorer, rows: slice) -> tuple[np.ndarray, "Kernels.MixturePass"]:
        """Return the emission's scores, (n, K), -inf where labels forbid, and their pass."""
        frames = scorer.core.MixturePass(*scorer.inputs(rows))
        frames.score(
            scores := np.empty((rows.stop - rows.start, self.n_components)), thread_count()
        )
        if scorer.data.labels is not None:
            labels = scorer.data.labels[rows, None]
            scores[(labels >= 0) & (labels != self.state_labels)] = -np.inf
        return scores, frames

    def _run(
        self,
        task: int,
        scores: np.ndarray,
        sizes: np.ndarray,
        weights: np.ndarray | None = None,
        past: np.ndarray | None = None,
        **outputs: Any,
    ) -> Outcome:
        """Run the kernel, with longer tables until no stay that matters outgrows them."""
        chain, K, edges = self.chain, self.n_components, np.append(0, sizes.cumsum())
        moves = np.full((K, K), -np.inf)
        moves[chain.arcs.sources, chain.arcs.targets] = log(chain.transmat)
        ends = np.zeros(K) if chain.may_end is None or task == FILTER else log(chain.may_end)
        before = log(chain.startprob)[:, None] if past is None else past
        size, enough = max(chain.usual_reach, before.shape[1]), sizes.max() + before.shape[1]
        while True:
            tables = chain.tables(size := min(size, enough))
            present = None if past is None else np.full((K, size + 1), -np.inf)
            arguments = scores, edges, weights, moves, ends, tables[:3], before, task
            totals, found = (
                kernels().StayPass().infer(*arguments, thread_count(), present=present, **outputs)
            )
            if not totals["n_outgrown"]:
                return Outcome(totals, found, tables, present)
            size *= GROWTH

    def _require_possible(
        self, data: Dataset, which: slice, scores: np.ndarray, found: np.ndarray
    ) -> None:
        if not (is_lost := ~(found > -np.inf) & (data.item_weights[which] > 0)).any():
            return
        sequence = which.start + is_lost.argmax()
        own = scores[data.starts[sequence] - data.starts[which.start] :][: data.sizes[sequence]]
        is_dead = ~((self._ahead(own, np.array([len(own)]))[0] + own).max(axis=1) > -np.inf)
        raise impossible_sequence(data, sequence, is_dead, "the transitions and durations")

    # The E-step.

    def skipping(self, rounding: float) -> tuple[float, States]:
        return 0.0 if self.best_path_only else rounding**2, slice(None)

    def _sum_up(self, scorer: Scorer, threshold: float) -> Statistics:
        data, chain, total = scorer.data, self.chain, cast(Statistics, 0)
        for which, rows in data.blocks(max(scorer.width, self.n_components)):
            (scores, frames), sizes = self._scores(scorer, rows), data.sizes[which]
            weights = None if data.weights is None else data.weights[which]
            if self.best_path_only:
                path = np.zeros(len(scores), np.int64)
                best = self._run(BEST_PATH, scores, sizes, choices=path)
                self._require_possible(data, which, scores, best.scores)
                scores[path[:, None] != np.arange(self.n_components)] = -np.inf
            posteriors = np.zeros(scores.shape)
            found = self._run(
                SMOOTH, scores, sizes, weights, threshold=threshold, posteriors=posteriors
            )
            self._require_possible(data, which, scores, found.scores)
            sums = {name: own * data.weight_scale for name, own in found.totals.items()}
            emitted = frames.accumulate(posteriors, thread_count())[1:] * data.weight_scale
            total += Statistics(
                log_likelihood=float(sums["log_likelihood"]),
                starts=sums["starts"],
                ends=sums["ends"],
                transitions=chain.arcs.to_matrix(chain.arcs.from_matrix(sums["moves"])),
                durations=chain.summed(found.tables, sums["ended"], sums["cut"]),
                **scorer.statistics(emitted, rows, posteriors),
            )
        total.weight = data.total_weight
        return total

    # Results for sequences and frames.

    def infer(
        self, data: Dataset, task: int, output: str = "", **inputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        K = self.n_components
        if output == "arc_posteriors":
            raise ValueError(
                "per_step=True is not available with durations. To see when the moves happen, "
                "draw paths with sample_paths and count them."
            )
        width = {"": 0, "choices": 1}.get(output, K)
        if data.is_scattered:
            return data.joined(lambda piece: self.infer(piece, task, output), 8 * width)
        scorer, likelihoods = self.scorer(data), np.empty(data.n_items)
        is_path = output == "choices"
        result = np.zeros(len(data), np.int64) if is_path else zeros((len(data), width), np.float64)
        arrays = {**inputs, "choices" if is_path else "posteriors": result} if output else {}
        for which, rows in data.blocks(max(scorer.width, K)):
            scores, own = self._scores(scorer, rows)[0], {n: a[rows] for n, a in arrays.items()}
            likelihoods[which] = self._run(task, scores, data.sizes[which], **own).scores
            if output:
                self._require_possible(data, which, scores, likelihoods[which])
            if task == FILTER:
                result[rows] = _normalized(result[rows], 0.0 if output == "predicted" else scores)
        return likelihoods, result

    def log_likelihood(self, data: Dataset, best_only: bool = False) -> float:
        def total(piece: Dataset) -> float:
            found = self.infer(piece, BEST_PATH if best_only else SCORE)[0]
            return piece.item_weights @ np.where(piece.item_weights > 0, found, 0)

        return float(data.total(total))

    def _ahead(
        self, scores: np.ndarray, sizes: np.ndarray, past: np.ndarray | None = None
    ) -> tuple[np.ndarray, Outcome]:
        """Return the states' log-odds, (n, K), given the frames before each."""
        odds = np.zeros(scores.shape)
        return odds, self._run(FILTER, scores, sizes, past=past, posteriors=odds)

    def forecast(self, data: Dataset, n_steps: int) -> np.ndarray:
        """Return the states' probabilities, (n_sequences, n_steps, K), past each sequence's end."""
        K, scorer = self.n_components, self.scorer(data)
        states = zeros((data.n_items, n_steps, K))
        for which, rows in data.blocks(max(scorer.width, K)):
            scores, sizes = self._scores(scorer, rows)[0], data.sizes[which]
            # Future frames are filtered like missing ones, which score 0 in every state.
            longer = np.insert(scores, sizes.cumsum().repeat(n_steps), 0, axis=0)
            odds, found = self._ahead(longer, sizes + n_steps)
            self._require_possible(data, which, scores, found.scores)
            ahead = (sizes + n_steps).cumsum()[:, None] + np.arange(-n_steps, 0)
            states[which] = _normalized(odds[ahead])
        return states

    def resume(
        self, scores: np.ndarray, past: np.ndarray | None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Continue filtering one sequence.

        Parameters
        ----------
        scores : ndarray of shape (n, K)
            The emission's log-densities of the new frames.
        past : ndarray of shape (K, any) or None
            What the last call returned, or None at the start of the sequence.

        Returns
        -------
        log_likelihood : float
        filtered : ndarray of shape (n, K)
        past : ndarray of shape (K, any)
            The log-weight of each frame at which the next frame's stay may have begun.
        """
        past = log(self.chain.startprob)[:, None] if past is None else past
        odds, found = self._ahead(scores, np.array([len(scores)]), past)
        present = cast(np.ndarray, found.present)
        oldest = (present > -np.inf).any(axis=0).argmax()
        return found.scores[0], _normalized(odds, scores), present[:, oldest:].copy()

    def drawn_paths(self, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw paths of these lengths from the chain, each ending in an allowed end state."""
        path = np.zeros(n := sizes.sum(), np.int64)
        blank = np.zeros((n, self.n_components))
        self._run(DRAW_PATH, blank, sizes, choices=path, uniforms=rng.random(n))
        return path

    def frame_scores(self, data: Dataset) -> np.ndarray:
        """Return the scores, (n, K), of all the frames."""
        return self._scores(self.scorer(data), slice(0, len(data)))[0]


def _normalized(odds: np.ndarray, scores: np.ndarray | float = 0.0) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return scipy.special.softmax(odds + scores, axis=-1)
