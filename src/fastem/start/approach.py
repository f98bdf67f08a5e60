"""Getting near the optimum of many rows cheaply: by stepwise EM on batches, in float32.

A step on a batch goes as far as an exact one, with more noise. So the steps begin large, and
shrink until the noise is less than the estimates' sampling error (Cappé and Moulines, 2009).
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..data import Dataset
from ..data.dataset import BLOCK_VALUES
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
from .effort import fewest_rows
from .partitions import opened

# A pace is the number of exact iterations that a pass by batches is worth. These were chosen on
# the Arabic digits and on simulated clusters that overlap.
PACE = 6
FEWEST_BATCHES, MOST_BATCHES = 12, 64
MOST_PASSES = 100
SLOWEST = 30  # iterations for which a gain may last, as `remaining_gain` allows on a plateau


def approached(model: LatentModel, data: Dataset, rng: np.random.Generator) -> tuple[Any, bool]:
    """Return a model that is nearer the optimum, and whether little seems left to gain."""
    if 10 * model.size(data) < POLISHING:  # such a fit is polished for longer than this would save
        return model, False
    rows = _at_hand(model, data, rng)
    try:
        model, is_near = _approached(model, rows, rng)
    except FAILED:
        return model, False
    return model, is_near and len(rows) == len(data)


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


def _first_sweep(model: LatentModel, data: Dataset, rng: np.random.Generator) -> "Stepper | None":
    """Take ever smaller steps through the data, unless they make too few batches."""
    least = model.n_components * fewest_rows(model.emission, data)
    if (n_batches := min(len(data) // least, MOST_BATCHES)) < PACE:
        return None
    stepper = Stepper(model, data)
    stepper.sweep(Batches(data, n_batches, rng), PACE / (PACE + np.arange(n_batches)))
    return stepper


def _approached(model: LatentModel, data: Dataset, rng: np.random.Generator) -> tuple[Any, bool]:
    if not (stepper := _first_sweep(model, data, rng)):
        return model, False
    enough = LOOSEST * model.n_parameters * data.nat
    run = Run(stepper.model, data, accelerate=False)
    run.iterate(2, tol=0)
    if SLOWEST * abs(run.history[1] - run.history[0]) < enough:
        return run.model, True

    stepper.restart(run)
    batches, pace, before = Batches(data, FEWEST_BATCHES, rng), float(PACE), -np.inf
    for _ in range(MOST_PASSES):
        objective = stepper.sweep(batches, [pace / FEWEST_BATCHES] * FEWEST_BATCHES)
        if objective - before < enough / 2:
            pace /= 2
        if pace < 1:
            break
        before = objective
    return stepper.model, pace < 1


class Stepper:
    """Stepwise EM: a model, and running averages of statistics on the scale of all the data.

    A component that has too few rows in the average would collapse or die out. It follows a
    slower one, which spans a whole pass, and stays as it is while even that has too few.
    """

    def __init__(self, model: LatentModel, data: Dataset) -> None:
        self.model, self.data = model, data
        self.fast: Any = 0
        self.slow: Any = 0
        self.n_seen = 0  # the rows behind the slow average

    def restart(self, run: Run) -> None:
        """Go on from an exact iteration."""
        self.model, self.fast, self.slow = run.model, run.statistics, run.statistics
        self.n_seen = len(self.data)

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

    def _update(self, n_rows: float) -> None:
        """Update the model, given how many rows are behind the fast average."""
        least = self.data.total_weight * fewest_rows(self.model.emission, self.data)
        fitted = self.model.maximize(self.fast)
        if (is_rare := self.slow.counts * n_rows < least).any():
            is_unseen = self.slow.counts * self.n_seen < least
            slower = _chosen(is_unseen, self.model, self.model.maximize(self.slow))
            fitted = _chosen(is_rare, slower, fitted)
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
