"""Stepwise EM on float32 batches, to get near the optimum cheaply when there are many rows.

A step on a batch makes as much progress as a full iteration, but is noisier. So the step size
starts large, and shrinks until the noise is below the sampling error of the estimates (Cappé and
Moulines, 2009).
"""

import contextlib
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..data import Dataset
from ..data.dataset import BLOCK_VALUES
from ..data.distinct import condensed
from ..data.sampling import Batches, subsample
from ..em.loop import Run
from ..em.progress import note_search
from ..em.statistics import Statistics
from ..em.stopping import LOOSEST, POLISHING
from ..emissions.members import rounded
from ..hidden.weights import Weights
from ..inference.model import LatentModel
from ..parameters import tree
from .climbing import FAILED
from .effort import ITERATION_OVERHEAD, fewest_rows
from .partitions import opened

# PACE is the number of full iterations that one pass in batches is worth. These constants were
# chosen on the Arabic digits and on simulated clusters that overlap.
PACE = 6
FEWEST_BATCHES = 12
BATCH_WORK = 20 * ITERATION_OVERHEAD  # the least work per batch, to keep Python's overhead small
MOST_PASSES = 100
NEGLIGIBLE = 2.0**-10  # as a posterior in a batch; even 2^-7 left the scores unchanged
CONDENSATION = 3  # merging duplicate rows pays off at this many copies per distinct row
MOST_CONDENSED = 3000  # iterations on those rows, which cost no more than 1,000 on all
# EM counts as converged once its gain falls to this fraction of the first gain. It is not zero, as
# EM is always slow in some directions that matter little.
FORGOTTEN = 0.003
PLATEAU = 1 / 5  # a fraction of the tolerance, as the gains take about five more passes to fade


def approached(model: LatentModel, data: Dataset, rng: np.random.Generator) -> tuple[Any, bool]:
    """Return a model that is nearer the optimum, and whether little seems left to gain."""
    is_slow = model.work(data) > ITERATION_OVERHEAD
    if is_slow and (rows := condensed(data, len(data) // CONDENSATION)) is not data:
        run = Run(model, rows)
        with contextlib.suppress(*FAILED):
            run.iterate(MOST_CONDENSED)
        return run.model.sorted(), run.converged
    # A smaller fit runs to a tight tolerance, which takes more passes than batches would save.
    if 10 * model.size(data) < POLISHING:
        return model, False
    rows = _at_hand(model, data, rng)
    try:
        model, is_near = _approached(model, rows, rng)
    except FAILED:
        return model, False
    # Sort the components now. Sorting at the end would take another pass to recompute statistics.
    return model.sorted(), is_near


def swept(model: LatentModel, data: Dataset, rng: np.random.Generator) -> LatentModel:
    """Return the model after one pass in batches, which undoes its overfitting to a sample."""
    try:
        stepper = _first_sweep(model, _at_hand(model, data, rng), rng)
    except FAILED:
        return model
    return stepper.model if stepper else model


def _at_hand(model: LatentModel, data: Dataset, rng: np.random.Generator) -> Dataset:
    """Return the data in float32 where that is safe. From files, sample what fits in memory."""
    rows = rounded(model.emission, data)
    return subsample(rows, 2 * BLOCK_VALUES // data.n_features, rng) if data.is_scattered else rows


def _least_count(model: LatentModel, data: Dataset) -> float:
    """Return the total weight needed to estimate a component, even if its rows are the heaviest."""
    return fewest_rows(model.emission, data) * data.weight_scale


def _first_steps(model: LatentModel, data: Dataset) -> np.ndarray:
    """Return the first pass's step sizes, or an empty array if there would be too few batches.

    Step sizes proportional to 1 / sqrt(t) give the best average (Polyak and Juditsky, 1992).
    """
    most = data.total_weight / (model.n_components * _least_count(model, data))
    n_batches = int(min(most, max(FEWEST_BATCHES, model.work(data) / BATCH_WORK)))
    steps = np.sqrt(most / n_batches / np.arange(1, n_batches + 1))
    return np.minimum(steps, 1) if n_batches >= PACE else steps[:0]


def _first_sweep(model: LatentModel, data: Dataset, rng: np.random.Generator) -> "Stepper | None":
    if not len(steps := _first_steps(model, data)):
        return None
    stepper = Stepper(model, data)
    stepper.sweep(Batches(data, len(steps), rng), steps)
    return stepper


def _approached(model: LatentModel, data: Dataset, rng: np.random.Generator) -> tuple[Any, bool]:
    if not (stepper := _first_sweep(model, data, rng)):
        return model, False
    if _is_fast(stepper.model, data, _first_steps(model, data).sum(), rng):
        return stepper.averaged(), True
    batches, steps = Batches(data, FEWEST_BATCHES, rng), np.full(FEWEST_BATCHES, 1 / FEWEST_BATCHES)
    enough, is_near = PLATEAU * LOOSEST * model.n_parameters * data.nat, False
    objectives: list[float] = []
    while not is_near and len(objectives) < MOST_PASSES:
        objectives.append(stepper.sweep(batches, PACE * steps))
        # The first pass began with less noise, so its objective is too high to compare with.
        is_near = len(objectives) > 3 and (objectives[-1] - objectives[-3]) / 2 < enough
    for pace in PACE / 2, PACE / 4:
        stepper.sweep(batches, pace * steps)
    return stepper.model, is_near


def _is_fast(model: LatentModel, data: Dataset, n_iter: float, rng: np.random.Generator) -> bool:
    """Return whether EM on a sample nearly converges within a third of `n_iter` iterations."""
    sample = subsample(data, int(len(data) / n_iter), rng)
    stepper = Stepper(model, sample)
    objectives = (stepper.sweep([sample], [1]) for _ in range(int(n_iter / 3)))
    first = 0.0
    for before, after in itertools.pairwise(objectives):
        if after - before < FORGOTTEN * (first := first or abs(after - before)):
            return True
    return False


class Stepper:
    """Stepwise EM: a model, and running averages of its statistics, scaled to the full data.

    A component with too few rows in the `fast` average would collapse or die out. It is updated
    from the `slow` average instead, which spans a whole pass. If that also has too few rows, the
    component is left unchanged.
    """

    def __init__(self, model: LatentModel, data: Dataset) -> None:
        self.model, self.data = model, data
        self.fast: Any = 0
        self.slow: Any = 0
        self.n_seen = 0  # the number of rows in the slow average

    def sweep(self, batches: Iterable[Dataset], steps: Iterable[float]) -> float:
        """Update on each batch with its step size. Return the sum of their log-likelihoods."""
        total = 0.0
        for batch, step in zip(batches, steps, strict=True):
            if not batch.total_weight:
                continue
            new = self.model.expect(batch, recount=False, negligible=NEGLIGIBLE)
            total += new.log_likelihood
            new = new * (self.data.total_weight / new.weight)
            self.n_seen = min(self.n_seen + len(batch), len(self.data))
            self.fast = _blended(self.fast, new, step)
            self.slow = _blended(self.slow, new, len(batch) / self.n_seen)
            self._update(len(batch) / step)
            note_search()
        return total

    def averaged(self) -> LatentModel:
        """Return the model of the slow average, which lags behind but has less noise."""
        is_rare = self._is_rare(self.slow.counts, self.n_seen)
        model = _chosen(is_rare, self.model, self.model.maximize(self.slow))
        return opened(model, 1 / len(self.data))

    def _is_rare(self, counts: np.ndarray, n_rows: float) -> np.ndarray:
        """Mark the components that would be too small in `n_rows` rows, given full-data counts."""
        return counts * n_rows < len(self.data) * _least_count(self.model, self.data)

    def _update(self, n_rows: float) -> None:
        """Update the model, given the effective number of rows in the fast average."""
        fitted = self.model.maximize(self.fast)
        # In sorted data, a few batches may hold all of a component's rows. In the other batches its
        # count then falls below half of the usual, which rarely happens by chance.
        counts = np.minimum(self.slow.counts, 2 * self.fast.counts)
        if (is_rare := self._is_rare(counts, n_rows)).any():
            fitted = _chosen(is_rare, self.averaged(), fitted)
        self.model = opened(fitted, 1 / len(self.data))


def _blended(old: Statistics, new: Statistics, step: float) -> Statistics:
    return new * step + old * (1 - step) if step < 1 else new


def _chosen(is_first: np.ndarray, first: LatentModel, second: LatentModel) -> LatentModel:
    """Return the second model, with some components and their weights taken from the first."""
    ones, others, kinds = first.arrays(), second.arrays(), tree.kinds(first)
    names = [name for name in ones if name.startswith("emission.") and not kinds[name].is_shared]
    names += ["hidden.weights"] * (type(first.hidden) is Weights)
    arrays = {name: np.where(is_first, ones[name].T, others[name].T).T.copy() for name in names}
    if "hidden.weights" in arrays:
        arrays["hidden.weights"] /= arrays["hidden.weights"].sum()
    return second.with_arrays(arrays)
