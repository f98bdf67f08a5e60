"""An HMM's parameters, E-step and M-step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._core import kernels
from ..bayes.dirichlet import FLAT, Dirichlet
from ..data.memory import zeros
from ..em.statistics import Statistics
from ..emissions.compiled import ratio
from ..hidden.arcs import Arcs
from ..hidden.chain import Chain
from ..hidden.stationary import equilibrium, stationary_update
from ..parameters.constraints import PROBABILITY, SIMPLEX, normalized
from .cuts import COUNTS, LOG_LIKELIHOOD
from .model import LatentModel
from .passes import BEST_PATH, SCORE, SMOOTH, Block
from .scorer import Scorer

# The scaled recursion lends every state a trace of mass, which must not pass for data.
TRACE = 1e-250


@dataclass(eq=False, kw_only=True)
class HMMModel(LatentModel):
    """A Markov chain over an emission's components.

    Attributes
    ----------
    chain : Chain
    start_prior, transition_prior : Dirichlet
        On the states and on the arcs.
    is_stationary : bool
        Whether the start is tied to the stationary distribution.
    best_path_only : bool
        Whether the E-step counts the best path alone, which is Viterbi training.
    topology : Arcs or None
        The arcs that count as parameters. The chain may lack those whose estimate has reached 0.
    """

    unit = "state"
    own_names = ["startprob", "transmat", "endprob"]

    chain: Chain
    start_prior: Dirichlet = FLAT
    transition_prior: Dirichlet = FLAT
    is_stationary: bool = False
    best_path_only: bool = False
    topology: Arcs | None = None

    @property
    def n_components(self) -> int:
        return self.chain.arcs.n_states

    @property
    def n_parameters(self) -> int:
        chain, is_free = self.chain, self._is_free
        arcs = self.topology or chain.arcs
        is_entry = (chain.start > 0) | (not arcs.is_left_to_right)
        n_start = 0 if self.is_stationary else np.count_nonzero(is_entry & is_free("startprob")) - 1
        is_learnt = is_free("transmat")
        n_moves = np.count_nonzero(is_learnt[arcs.sources]) - np.count_nonzero(is_learnt)
        n_ends = np.count_nonzero(is_free("endprob")) if chain.models_length else 0
        return int(max(0, n_start) + n_moves + n_ends) + self.emission.n_parameters

    @property
    def log_prior(self) -> float:
        return (
            self.start_prior.log_kernel(self.chain.start)
            + self.transition_prior.log_kernel(self.chain.transitions)
            + self.emission.log_prior
        )

    @property
    def is_monotone(self) -> bool:
        priors = (self.start_prior, self.transition_prior)
        return super().is_monotone and all(prior.is_bounded for prior in priors)

    def work(self, data: Any) -> float:
        return super().work(data) + len(data) * (len(self.chain.transitions) / 2 + 20)

    @property
    def point_estimate(self) -> "HMMModel":
        """The model whose E-step counts all paths under just these parameters."""
        return self.replace(best_path_only=False)

    # Passes over the data.

    def arrange(self, frames: Any) -> Any:
        return self.chain.arcs.with_precision(super().arrange(frames))

    def blocks(self, scorer: Scorer) -> Iterator[Block]:
        """Yield the sequences, block by block, ready for a pass."""
        data: Any = scorer.frames
        for which, rows in data.blocks(scorer.width):
            annotations = self._annotations(data, rows)
            yield Block(scorer, self.chain, which, rows, annotations)

    def _skipping(self, rounding: float) -> tuple[float, Any]:
        # A state's share is not known beforehand, so skip only what no count could miss.
        # In float64 nothing is skipped, so that unvisited states never cost a second pass.
        return 0.0 if self.best_path_only or rounding < 1e-10 else rounding**2, ...

    def _sum_up(self, scorer: Scorer, threshold: float) -> Statistics:
        data = scorer.frames
        total: Any = 0
        task = BEST_PATH if self.best_path_only else SMOOTH
        for block in self.blocks(scorer):
            posteriors = scorer.posterior_buffer(block.X)
            outcome = block.run(task, threshold=threshold, posteriors=posteriors)
            totals = outcome.totals if data.weights is None else outcome.totals * data.weight_scale
            if not totals[LOG_LIKELIHOOD] > -np.inf:
                block.require_possible(outcome.scores)
            total += self.unpack(scorer, totals, block.rows, posteriors)
        total.weight = data.total_weight
        return total

    def unpack(self, scorer: Scorer, totals: np.ndarray, *block: Any) -> Statistics:
        """Name a pass's totals. An emission without a kernel needs the rows and the posteriors."""
        counts, arcs, K = totals[COUNTS:], self.chain.arcs, self.n_components
        stop = 2 * K + len(arcs.sources)
        return Statistics(
            log_likelihood=float(totals[LOG_LIKELIHOOD]),
            starts=counts[:K],
            ends=counts[K : 2 * K],
            transitions=arcs.to_matrix(counts[2 * K : stop]),
            **scorer.statistics(counts[stop : stop + scorer.kernel.n_totals], *block),
        )

    def infer(self, data: Any, task: int, output: str | None = None, **inputs: np.ndarray) -> Any:
        """Return each sequence's log-likelihood, and the kernel's named output for every frame."""
        if data.is_scattered:
            width = {None: 0, "choices": 1}.get(output, self.n_components)
            return data.joined(lambda piece: self.infer(piece, task, output), 8 * width)
        scorer = Scorer(self.emission, data)
        result = np.empty(0)
        if output == "choices":
            result = np.zeros(len(data), np.int64)
        elif output:
            width = self.n_components if output == "posteriors" else len(self.chain.transitions)
            result = zeros((len(data), width), scorer.dtype)
        scores = np.empty(len(data.lengths))
        for block in self.blocks(scorer):
            arrays = {**inputs, output: result} if output else inputs
            outcome = block.run(task, **{name: a[block.rows] for name, a in arrays.items()})
            scores[block.which] = outcome.scores
            if output:
                block.require_possible(scores[block.which])
        return scores, result

    def item_scores(self, data: Any) -> np.ndarray:
        return self.infer(data, SCORE)[0]

    def log_likelihood(self, data: Any, best_only: bool = False) -> float:
        """Return the weighted total, over all paths or over each sequence's best."""
        if data.is_scattered:
            return data.total(lambda piece: self.log_likelihood(piece, best_only))
        task = BEST_PATH if best_only else SCORE
        blocks = self.blocks(Scorer(self.emission, data))
        return float(data.weight_scale * sum(b.run(task).totals[LOG_LIKELIHOOD] for b in blocks))

    # New parameters.

    def _with_chain(self, start: np.ndarray, transitions: np.ndarray, end: Any) -> Self:
        """Return a copy with these probabilities, but for what is frozen or tied."""
        chain = self.chain
        if self.frozen:
            is_free = self._is_free("startprob")
            room = chain.start[is_free].sum()
            start = np.where(is_free, room * normalized(start * is_free, chain.start), chain.start)
            is_free = self._is_free("transmat")[chain.arcs.sources]
            transitions = np.where(is_free, transitions, chain.transitions)
            if chain.models_length:
                end = np.where(self._is_free("endprob"), end, chain.end)
        if self.is_stationary:
            start = equilibrium(chain.arcs, transitions)
        return self.replace(chain=Chain(start, chain.arcs, transitions, end, chain.models_length))

    def _fit_chain(
        self, starts: np.ndarray, moves: np.ndarray, ends: np.ndarray, least: float = 0
    ) -> Self:
        """Fit the chain to counts, of which a state's count as none unless they exceed `least`."""
        chain, arcs, end = self.chain, self.chain.arcs, self.chain.end
        if end is not None and chain.models_length:
            leaving = arcs.row_sums(moves)
            ends, leaving = ends * (ends > least), leaving * (leaving > least)
            end = ratio(ends, ends + leaving, end)
        if self.start_prior is not FLAT:  # it must not open a start that is closed
            starts = np.where(chain.start > 0, self.start_prior.added_to(starts), starts)
        moves = self.transition_prior.added_to(moves)
        if self.is_stationary:
            moves = moves * (arcs.row_sums(moves) > least)[arcs.sources]
            is_free = self._is_free("transmat")[arcs.sources]
            transitions = stationary_update(arcs, chain.transitions, moves, starts, is_free)
        else:
            transitions = arcs.normalized(moves, chain.transitions, least)
        start = kernels().normalize_groups(starts, None, 1, chain.start, 0)
        return self._with_chain(start, transitions, end)

    def maximize(self, statistics: Statistics) -> Self:
        moves = self.chain.arcs.from_matrix(statistics.transitions)
        least = TRACE * statistics.weight
        model = self._fit_chain(statistics.starts, moves, statistics.ends, least)
        counts = statistics.counts * (statistics.counts > least)
        model.emission = self.emission.maximize(statistics.emission, counts)
        return model

    def adapted(self, statistics: Statistics, relevance: float, names: list[str]) -> Self:
        """Return the MAP estimate of the named parameters."""
        chain, own = self.chain, self.own_names
        end = chain.end if chain.end is not None and chain.models_length else 0
        kept = {name: np.ones(self.n_components, bool) for name in own if name not in names}
        model = self.replace(frozen={**(self.frozen or {}), **kept})._fit_chain(
            statistics.starts + relevance * chain.start,
            chain.arcs.from_matrix(statistics.transitions) + relevance * chain.arc_weights,
            statistics.ends + relevance * end,
        )
        names = [name for name in names if name not in own]
        emission = self.emission.adapted(statistics.emission, statistics.counts, relevance, names)
        return model.replace(emission=emission, frozen=self.frozen)

    def receptive(self, past: Statistics) -> Self:
        """Return a copy that expects any start, since earlier batches held few of them."""
        if not self.chain.arcs.is_complete or self.is_stationary:
            return self
        start = normalized(past.starts + 1 / self.n_components, self.chain.start)
        return self._with_chain(start, self.chain.transitions, self.chain.end)

    def smoothed(self) -> Self:
        """Return a copy under which no valid frame is quite impossible."""
        chain = self.chain._replace(transitions=SIMPLEX.smoothed(self.chain.transitions))
        if chain.arcs.is_complete:  # in any other chain, a zero here may be structure
            chain = chain._replace(start=SIMPLEX.smoothed(chain.start))
        return self.replace(chain=chain, emission=self.emission.smoothed())

    def permuted(self, order: np.ndarray) -> Self:
        """Return the same HMM with its states in another order."""
        return self.replace(chain=self.chain.permuted(order), emission=self.emission.take(order))

    def to_vector(self, reference: Self) -> np.ndarray | None:
        return None if self.best_path_only else super().to_vector(reference)

    def _roots(self) -> np.ndarray:
        chain = self.chain
        roots = [np.sqrt(chain.start), np.sqrt(chain.transitions)]
        if chain.end is not None and chain.models_length:
            roots.append(PROBABILITY.to_free(chain.end))
        return np.concatenate(roots)

    def _with_roots(self, roots: np.ndarray) -> Self:
        chain, K = self.chain, self.n_components
        stop = K + len(chain.transitions)
        transitions = chain.arcs.normalized(roots[K:stop] ** 2, chain.transitions)
        end = PROBABILITY.from_free(roots[stop:]) if chain.models_length else chain.end
        return self._with_chain(SIMPLEX.from_free(roots[:K]), transitions, end)
