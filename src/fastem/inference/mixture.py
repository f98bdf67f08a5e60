"""A mixture's parameters, E-step and M-step."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._core import kernels, thread_count
from .._core.blas import serial_blas
from ..bayes.dirichlet import FLAT, Dirichlet
from ..data import Dataset
from ..data.dataset import part
from ..data.memory import require_memory, zeros
from ..em.statistics import Statistics
from ..emissions.compiled import log
from ..exceptions import ImpossibleDataError
from ..parameters.constraints import SIMPLEX
from .model import LatentModel
from .scorer import Scorer

LIGHT_WEIGHT = 2.0**-14


@dataclass(eq=False, kw_only=True)
class MixtureModel(LatentModel):
    """Weights over an emission's components.

    Attributes
    ----------
    weights : ndarray of shape (K,)
    weights_prior : Dirichlet
    top_n : int
        If not 0, each row goes only to this many of its best components.
    """

    unit = "component"
    own_names = ["weights"]

    weights: np.ndarray
    weights_prior: Dirichlet = FLAT
    top_n: int = 0

    @property
    def n_components(self) -> int:
        return len(self.weights)

    @property
    def n_parameters(self) -> int:
        n_weights = int(self._is_free("weights").sum()) if self.frozen else len(self.weights)
        return max(0, n_weights - 1) + self.emission.n_parameters

    @property
    def log_prior(self) -> float:
        return self.weights_prior.log_kernel(self.weights) + self.emission.log_prior

    @property
    def is_monotone(self) -> bool:
        return super().is_monotone and self.weights_prior.is_bounded

    # Passes over the data.

    def expect(self, data: Dataset) -> Statistics:
        return super().expect(data.unordered())

    def expect_once(self, data: Dataset) -> Statistics:
        return super().expect_once(data.unordered())

    def _pass(self, scorer: Scorer, rows: slice, weighted: bool) -> tuple[Any, np.ndarray]:
        frames = scorer.frames
        kernel, X, has_missing = scorer.inputs(rows)
        weights = part(frames.weights, rows) if weighted else None
        annotations = self._annotations(frames, rows)
        return scorer.core.MixturePass(kernel, X, has_missing, weights, *annotations), X

    def _skipping(self, rounding: float) -> tuple[float, Any]:
        if self.top_n:
            return rounding, slice(0)  # any component may be left with nothing
        is_possible: Any = ...
        if (smallest := self.weights[self.weights.argmin()]) == 0:
            is_possible = self.weights > 0
            smallest = self.weights[is_possible].min()
        # A light component's count is small, so less may be left out of it.
        return rounding * min(1.0, smallest / LIGHT_WEIGHT), is_possible

    def _sum_up(self, scorer: Scorer, threshold: float) -> Statistics:
        frames = scorer.frames
        total: Any = 0
        for rows in frames.spans(scorer.width):
            total += self._sum_block(scorer, threshold, rows)
        total.weight = frames.total_weight
        if not total.log_likelihood > -np.inf:
            raise self._impossible(frames, frames.weights)
        return total

    def _sum_block(self, scorer: Scorer, threshold: float, rows: slice) -> Statistics:
        run, X = self._pass(scorer, rows, weighted=True)
        posteriors, n_threads = scorer.posterior_buffer(X), thread_count()
        totals = run.infer(self.weights, n_threads, threshold, self.top_n, None, posteriors)
        if scorer.frames.weights is not None:
            totals *= scorer.frames.weight_scale
        return self.unpack(scorer, totals, rows, posteriors)

    def unpack(self, scorer: Scorer, totals: np.ndarray, *block: Any) -> Statistics:
        """Name a pass's totals. An emission without a kernel needs the rows and the posteriors."""
        return Statistics(log_likelihood=float(totals[0]), **scorer.statistics(totals[1:], *block))

    def _infer(self, frames: Dataset, output: str) -> tuple[np.ndarray, float]:
        """Return one of the kernel's outputs for every row, and the rows' log-likelihood."""
        scorer = Scorer(self.emission, frames)
        result: np.ndarray
        if output == "posteriors":
            result = zeros((len(frames), len(self.weights)), scorer.dtype)
        else:
            result = np.empty(len(frames.X), np.int64 if output == "choices" else scorer.dtype)
        total, n_threads = 0.0, thread_count()
        for rows in frames.spans(scorer.width):
            run = self._pass(scorer, rows, weighted=False)[0]
            totals = run.infer(self.weights, n_threads, None, self.top_n, **{output: result[rows]})
            total += totals.item()
        return result, total

    def _impossible(self, frames: Dataset, weights: Any = None) -> Exception:
        """Return the error that names the first impossible row, of those that have weight."""
        is_impossible = ~(self.log_densities(frames) > -np.inf)
        row = (is_impossible if weights is None else is_impossible & (weights > 0)).argmax()
        kind = "" if frames.labels is None or frames.labels[row] < 0 else " with its label"
        return ImpossibleDataError(f"No component{kind} can produce {frames.place(int(row))}.")

    def log_densities(self, frames: Dataset) -> np.ndarray:
        """Return each row's log-density, (n,)."""
        if frames.is_scattered:
            return frames.joined(lambda piece: self.log_densities(piece), 8)
        return self._infer(frames, "log_densities")[0]

    def item_scores(self, data: Dataset) -> np.ndarray:
        densities = self.log_densities(data)
        if data.lengths is None:
            return densities
        return np.add.reduceat(densities, data.starts, dtype=np.float64)

    def posteriors(self, frames: Dataset, output: str = "posteriors") -> np.ndarray:
        """Return the posteriors, (n, K), or for "choices" each row's likeliest component, (n,)."""
        if frames.is_scattered:
            width = 8 if output == "choices" else frames.X.dtype.itemsize * len(self.weights)
            return frames.joined(lambda piece: self.posteriors(piece, output), width)
        result, total = self._infer(frames, output)
        if not total > -np.inf:
            raise self._impossible(frames)
        return result

    def log_likelihood(self, frames: Dataset, best_only: bool = False) -> float:
        """Return the weighted total, over all components or over each row's best."""
        if frames.is_scattered:
            return frames.total(lambda piece: self.log_likelihood(piece, best_only))
        scorer, total = Scorer(self.emission, frames), 0.0
        top_n = 1 if best_only else self.top_n
        for rows in frames.spans(scorer.width):
            run = self._pass(scorer, rows, weighted=True)[0]
            total += run.infer(self.weights, thread_count(), None, top_n)[0]
        return float(total * frames.weight_scale)

    def log_joint(self, X: np.ndarray) -> np.ndarray:
        """Return log p(row, component), (n, K)."""
        return self.emission.log_prob(X) + log(self.weights)

    @serial_blas  # whose workers would spin, and take the cores of the next pass
    def imputed(self, frames: Dataset) -> np.ndarray:
        """Return the rows, (n, D), with each missing value replaced by its expectation."""
        require_memory(8 * frames.X.size, "A filled copy of X")
        filled = np.array(frames.X, dtype=np.float64)
        for span in frames.spans(self.n_components):
            rows = span.start + np.flatnonzero(np.isnan(filled[span]).any(axis=1))
            if len(rows):
                try:
                    posteriors = self.posteriors(frames.take(rows))
                except ImpossibleDataError:  # which names a row of the subset
                    raise self._impossible(frames, np.isnan(filled).any(axis=1)) from None
                filled[rows] = self.emission.impute(filled.take(rows, axis=0), posteriors)
        return filled

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a row, (n, D), from each of `components`, (n,)."""
        return self.emission.sample(components, rng)

    # New parameters.

    def _weights_from(self, counts: np.ndarray) -> np.ndarray:
        """Return weights in proportion to the counts, but for those that are frozen."""
        if not self.frozen:
            return kernels().normalize_groups(counts, None, 1, self.weights, 0)
        is_free = self._is_free("weights")
        total = counts[is_free].sum()
        if total == 0:
            return self.weights
        return np.where(is_free, counts * (self.weights[is_free].sum() / total), self.weights)

    def maximize(self, statistics: Statistics) -> Self:
        counts = self.weights_prior.added_to(statistics.counts)
        return self.replace(
            weights=self._weights_from(counts),
            emission=self.emission.maximize(statistics.emission, statistics.counts),
        )

    def adapted(self, statistics: Statistics, relevance: float, names: list[str]) -> Self:
        """Return the MAP estimate of the named parameters (Reynolds, Quatieri and Dunn, 2000)."""
        counts, weights = statistics.counts, self.weights
        if "weights" in names:
            shares = counts / np.maximum(counts + relevance, 1e-300)
            weights = self._weights_from(shares * counts / counts.sum() + (1 - shares) * weights)
            names = [name for name in names if name != "weights"]
        emission = self.emission.adapted(statistics.emission, counts, relevance, names)
        return self.replace(weights=weights, emission=emission)

    def smoothed(self) -> Self:
        """Return a copy under which no valid row is quite impossible."""
        return self.replace(
            weights=SIMPLEX.smoothed(self.weights), emission=self.emission.smoothed()
        )

    def permuted(self, order: np.ndarray) -> Self:
        """Return the same mixture with its components in another order."""
        return self.replace(weights=self.weights[order], emission=self.emission.take(order))

    def _roots(self) -> np.ndarray:
        return np.sqrt(self.weights)

    def _with_roots(self, roots: np.ndarray) -> Self:
        return self.replace(weights=self._weights_from(roots * roots))


def from_partition(
    blank: Any, frames: Dataset, labels: np.ndarray, n_components: int
) -> MixtureModel:
    """Return the mixture of this family that fits a partition of the frames."""
    counts = np.bincount(labels, frames.weights, n_components)
    counts = np.maximum(counts, 0.5 * counts.sum() / len(frames))
    emission = blank.start(frames, labels, n_components)
    return MixtureModel(weights=counts / counts.sum(), emission=emission)
