"""Getting near the optimum of many rows cheaply: by stepwise EM on batches, in float32.

A step on a batch goes as far as an exact one, with more noise. So the steps begin large, and
shrink until the noise is less than the estimates' sampling error (Cappé and Moulines, 2009).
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

# A pace is the number of exact iterations that a pass by batches is worth. These were chosen on
# the Arabic digits and on simulated clusters that overlap.
PACE = 6
FEWEST_BATCHES = 12
BATCH_WORK = 20 * ITERATION_OVERHEAD  # so that Python's share stays small
MOST_PASSES = 100
CONDENSATION = 10  # copies of each distinct row, from which it pays to find them
FORGOTTEN = 0.003  # of the first gain; EM is always slow in some directions that matter little
PLATEAU = 1 / 5  # of the tolerance, as the gains of a pass dwindle over about five more


def approached(model: LatentModel, data: Dataset, rng: np.random.Generator) -> tuple[Any, bool]:
    """Return a model that is nearer the optimum, and whether little seems left to gain."""
    is_slow = model.work(data) > CONDENSATION * ITERATION_OVERHEAD
    if is_slow and (rows := condensed(data, len(data) // CONDENSATION)) is not data:
        run = Run(model, rows)
        with contextlib.suppress(*FAILED):
            run.iterate(CONDENSATION * MOST_PASSES)
        return run.model.sorted(), run.converged
    # A smaller fit goes on to a tight tolerance, in more passes than batches would save.
    if 10 * model.size(data) < POLISHING:
        return model, False
    rows = _at_hand(model, data, rng)
    try:
        model, is_near = _approached(model, rows, rng)
    except FAILED:
        return model, False
    # If it were sorted only at the end, its statistics would take another pass.
    return model.sorted(), is_near


def swept(model: LatentModel, data: Dataset, rng: np.random.Generator) -> LatentModel:
    """Return the model after one pass by batches, which takes away what it owed to a sample."""
    try:
        stepper = _first_sweep(model, _at_hand(model, data, rng), rng)
    except FAILED:
        return model
    return stepper.model if stepper else model


def _at_hand(model: LatentModel, data: Dataset, rng: np.random.Generator) -> Dataset:
    """Return the data in float32 where that is safe. Of files, return as much as memory holds."""
    rows = rounded(model.emission, data)
    return subsample(rows, 2 * BLOCK_VALUES // data.n_features, rng) if data.is_scattered else rows


def _least_count(model: LatentModel, data: Dataset) -> float:
    """Return the weight that gives a usable estimate of a component, even of the heaviest rows."""
    return fewest_rows(model.emission, data) * data.weight_scale


def _first_steps(model: LatentModel, data: Dataset) -> np.ndarray:
    """Return the step for each batch of the first pass; none, if the batches would be too few.

    Steps that shrink as the root of time make the best average (Polyak and Juditsky, 1992).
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
    """Return whether EM forgets where it began within a small part of so many iterations."""
    sample = subsample(data, int(len(data) / n_iter), rng)
    stepper = Stepper(model, sample)
    objectives = (stepper.sweep([sample], [1]) for _ in range(int(n_iter / 3)))
    first = 0.0
    for before, after in itertools.pairwise(objectives):
        if after - before < FORGOTTEN * (first := first or abs(after - before)):
            return True
    return False


class Stepper:
    """Stepwise EM: a model, and running averages of statistics on the scale of all the data.

    A component that has too few rows in the `fast` average would collapse or die out. It follows
    the `slow` one, which spans a whole pass, and stays as it is while even that has too few.
    """

    def __init__(self, model: LatentModel, data: Dataset) -> None:
        self.model, self.data = model, data
        self.fast: Any = 0
        self.slow: Any = 0
        self.n_seen = 0  # the rows behind the slow average

    def sweep(self, batches: Iterable[Dataset], steps: Iterable[float]) -> float:
        """Learn from each batch by its step. Return the sum of their log-likelihoods."""
        total = 0.0
        for batch, step in zip(batches, steps, strict=True):
            if not batch.total_weight:
                continue
            new = self.model.expect(batch, recount=False)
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
        """Return which components, with these counts in all the data, are too few in so many."""
        return counts * n_rows < len(self.data) * _least_count(self.model, self.data)

    def _update(self, n_rows: float) -> None:
        """Update the model, given how many rows are behind the fast average."""
        fitted = self.model.maximize(self.fast)
        # In sorted data, a few batches may hold all of a component's rows. The others then have
        # under half of its usual count, which chance alone would hardly give.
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
