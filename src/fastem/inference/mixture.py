"""The passes of a mixture over rows."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from .._core import Kernels, thread_count
from .._core.blas import serial_blas
from ..data import Dataset
from ..data.dataset import BLOCK_VALUES, part
from ..data.memory import require_memory, zeros
from ..data.scattered import Scattered
from ..em.statistics import Statistics
from ..emissions.base import Emission
from ..emissions.compiled import log
from ..emissions.variational import VariationalGaussian
from ..exceptions import ImpossibleDataError
from ..hidden.posterior import Posterior
from ..hidden.weights import Weights
from .impossible import CHECK_ROW
from .model import LatentModel, States
from .recount import count_again, overlaid
from .scorer import Scorer

# With many components, posteriors below FAINT are skipped. That saves nearly half of the sums in
# float64, and loses a few parts in 10^12 of each row.
MANY_COMPONENTS, FAINT = 32, 2.0**-40
KEPT = "log-densities"  # the key under which a pass caches them, for a recount
QUICK_PASS = 1e6  # operations; a smaller pass is repeated whole, which beats a partial recount
COSTLY_ROW = 200  # operations; above this, caching a row's log-density adds little time


@dataclass(eq=False, repr=False)
class MixtureModel(LatentModel[Weights]):
    """Weights over an emission's components. The rows of a sequence are taken as independent.

    Attributes
    ----------
    top_n : int
        If not 0, each row goes only to this many of its best components.
    """

    top_n: int = 0

    @classmethod
    def of(cls, weights: np.ndarray, emission: Emission) -> "MixtureModel":
        """Return the plain mixture that has these parameters."""
        return cls(Weights(weights), emission)

    @property
    def weights(self) -> np.ndarray:
        """The weights, (K,), or their expectations."""
        hidden: Any = self.hidden
        return (hidden.point if type(self.hidden) is Posterior else hidden).weights

    @property
    def drawn_weights(self) -> np.ndarray:
        """The probability, (K,), that a sampled row comes from each component."""
        return self.point.weights

    @property
    def predictive(self) -> "MixtureModel":
        """The distribution of a new row: for a posterior, with the parameters integrated out."""
        if type(self.hidden) is not Posterior:
            return self
        emission = cast(VariationalGaussian, self.emission).predictive
        return self.replace(hidden=self.point, emission=emission)

    def _pass(self, scorer: Scorer, rows: slice, weighted: bool) -> "Kernels.MixturePass":
        data = scorer.data
        weights = part(data.weights, rows) if weighted else None
        return scorer.core.MixturePass(*scorer.inputs(rows), weights, *self._labels(data, rows))

    def _run(
        self, scorer: Scorer, rows: slice, weighted: bool, threshold: float | None, **outputs: Any
    ) -> np.ndarray:
        """Return the totals of a pass. Rows too extreme for float32 are redone in float64."""
        run = self._pass(scorer, rows, weighted)
        if scorer.dtype is np.float64:
            return run.infer(self.weights, thread_count(), threshold, self.top_n, **outputs)
        is_far = np.zeros(rows.stop - rows.start, np.uint8)
        totals = run.infer(
            self.weights, thread_count(), threshold, self.top_n, is_far=is_far, **outputs
        )
        if not np.count_nonzero(is_far):
            return totals
        far = np.flatnonzero(is_far)
        exact = self.scorer(scorer.data.unordered().take(rows.start + far), np.float64)
        wanted = {name: values for name, values in outputs.items() if values is not None}
        found = {
            name: np.zeros(
                (len(far), *values.shape[1:]), np.int64 if name == "choices" else np.float64
            )
            for name, values in wanted.items()
        }
        totals += self._run(exact, slice(0, len(far)), weighted, threshold and 0.0, **found)
        with np.errstate(over="ignore"):
            for name, values in wanted.items():
                values[far] = found[name]
        return totals

    # The E-step.

    def skipping(self, rounding: float) -> tuple[float, States]:
        if self.top_n:
            return rounding, slice(0)  # any component may be left with nothing
        is_crowded = self.n_components >= MANY_COMPONENTS
        return max(rounding, FAINT * is_crowded), self.weights > 0

    def _most_skipped(self, threshold: float) -> np.ndarray | float:
        # These match the constants of the float32 and the float64 kernels.
        light_weight, underflow = (2.0**-14, 1e-37) if threshold > FAINT else (2.0**-10, 1e-300)
        return np.maximum(threshold * np.minimum(self.weights / light_weight, 1), underflow)

    def _recounted(self, data: Dataset, first: Statistics, states: np.ndarray) -> Statistics:
        owner, log_densities = data.cache.pop(KEPT, (None, None))
        log_densities = log_densities if owner is self else None
        is_plain = type(self.hidden) is Weights and self.component_of is None and not self.top_n
        are_few = 4 * len(states) <= self.n_components and self.work(data) > QUICK_PASS
        if not (is_plain and are_few and data.labels is None) or data.is_inexact:
            return super()._recounted(data, first, states)
        return overlaid(
            first, data.total(lambda piece: count_again(self, piece, states, log_densities))
        )

    def _sum_up(self, scorer: Scorer, threshold: float) -> Statistics:
        data, total = scorer.data, cast(Statistics, 0)
        log_densities: np.ndarray | None = None
        if len(data) <= BLOCK_VALUES and scorer.kernel.cost > COSTLY_ROW:
            log_densities = np.empty(len(data), scorer.dtype)
        for rows in data.spans(scorer.width):
            total += self._sum_block(scorer, threshold, rows, part(log_densities, rows))
        data.cache[KEPT] = self, log_densities
        total.weight = data.total_weight
        if not total.log_likelihood > -np.inf:
            raise self._impossible(data, data.weights)
        return total

    def _sum_block(
        self, scorer: Scorer, threshold: float, rows: slice, log_densities: np.ndarray | None = None
    ) -> Statistics:
        posteriors = scorer.posterior_buffer(rows)
        totals = self._run(
            scorer, rows, True, threshold, log_densities=log_densities, posteriors=posteriors
        )
        if scorer.data.weights is not None:
            totals *= scorer.data.weight_scale
        return self.unpack(scorer, totals, rows, posteriors)

    def unpack(
        self,
        scorer: Scorer,
        totals: np.ndarray,
        rows: slice = slice(0),
        posteriors: np.ndarray | None = None,
    ) -> Statistics:
        sums = scorer.statistics(totals[1:], rows, posteriors)
        return Statistics(log_likelihood=float(totals[0]), **sums)

    # Results for rows.

    def _infer(self, data: Dataset, output: str) -> np.ndarray:
        """Return one of the kernel's outputs for every row."""
        if type(data.X) is Scattered:
            width = self.n_components if output == "posteriors" else 1
            return data.joined(
                lambda piece: self._infer(piece, output), data.X.dtype.itemsize * width
            )
        scorer, weights = Scorer(self.emission, data, None, self.component_of), self.weights
        if output == "posteriors":
            result = zeros((len(data), len(weights)), scorer.dtype)
        else:
            result = np.empty(len(data.X), np.int64 if output == "choices" else scorer.dtype)
        for rows in data.spans(scorer.width):
            totals = self._run(scorer, rows, False, None, **{output: result[rows]})
            if output != "log_densities" and not totals.item() > -np.inf:
                raise self._impossible(data)
        return result

    def _impossible(self, data: Dataset, weights: np.ndarray | None = None) -> Exception:
        """Return the error that names the first impossible row, of those that have weight."""
        is_impossible = ~(self.log_densities(data) > -np.inf)
        row = (is_impossible if weights is None else is_impossible & (weights > 0)).argmax()
        kind = "" if data.labels is None or data.labels[row] < 0 else " with its label"
        return ImpossibleDataError(f"No component{kind} can produce {data.place(row)}. {CHECK_ROW}")

    def log_densities(self, data: Dataset) -> np.ndarray:
        """Return each row's log-density, (n,)."""
        return self.predictive._infer(data, "log_densities")

    def posteriors(self, data: Dataset) -> np.ndarray:
        """Return each row's posterior over the components, (n, K)."""
        return self.in_expectation()[0]._infer(data, "posteriors")

    def choices(self, data: Dataset) -> np.ndarray:
        """Return each row's likeliest component, (n,)."""
        return self.in_expectation()[0]._infer(data, "choices")

    def explain(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Return the likeliest components and the log-densities of rows in memory, in one pass."""
        scorer = self.scorer(data)
        choices = np.empty(len(data), np.int64)
        densities: np.ndarray = np.empty(len(data), scorer.dtype)
        for rows in data.spans(scorer.width):
            self._run(
                scorer, rows, False, None, log_densities=densities[rows], choices=choices[rows]
            )
        return choices, np.maximum(densities, -1e30)

    def contest(self, data: Dataset, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the results of a `ContestPass` over rows in memory."""
        scorer = self.scorer(data)
        found = [
            scorer.core.ContestPass(*scorer.inputs(rows)).contest(
                self.weights,
                rng.random(rows.stop - rows.start, np.float32).astype(scorer.dtype),
                thread_count(),
            )
            for rows in data.spans(scorer.width)
        ]
        places, values = zip(*found, strict=True)
        return found[0] if len(found) == 1 else (np.hstack(places), np.hstack(values))

    def item_scores(self, data: Dataset) -> np.ndarray:
        densities = self.log_densities(data)
        if data.lengths is None:
            return densities
        return np.add.reduceat(densities, data.starts, dtype=np.float64)

    def log_likelihood(self, data: Dataset, best_only: bool = False) -> float:
        model = self.predictive.replace(top_n=1) if best_only else self.predictive

        def total(piece: Dataset) -> float:
            scorer = model.scorer(piece)
            return sum(
                model._run(scorer, rows, True, None)[0] for rows in piece.spans(scorer.width)
            )

        return float(data.total(total) * data.weight_scale)

    def log_joint(self, X: np.ndarray) -> np.ndarray:
        """Return log p(row, component), (n, K)."""
        scores = self.predictive.emission.log_prob(X)
        scores = scores if self.component_of is None else scores[:, self.component_of]
        return scores + log(self.weights)

    @serial_blas  # idle BLAS threads would spin, and slow down the next pass
    def imputed(self, data: Dataset) -> np.ndarray:
        """Return the user's rows, (n, D), with each missing value replaced by its expectation."""
        require_memory(8 * data.X.size, "A filled copy of X")
        filled = np.array(data.X, dtype=np.float64)
        for span in data.spans(self.n_components):
            is_open = np.isnan(filled[span]).any(axis=1) | (data.errors is not None)
            rows = span.start + np.flatnonzero(is_open)
            if len(rows):
                try:
                    posteriors = self.posteriors(data.take(rows))
                except ImpossibleDataError:  # its row number counts only the chosen rows
                    raise self._impossible(data, np.isnan(filled).sum(axis=1)) from None
                filled[rows] = self.imputed_rows(data, rows, posteriors)
        return filled[:, data.given_columns]
