"""Improving a mixture or an ergodic HMM on one sample, by exchanges.

An exchange moves a component of little use to where the model fits badly.
"""

from collections.abc import Iterator

import numpy as np

from .._core.blas import serial_blas
from ..data import Dataset
from ..em.loop import Run
from ..emissions.clustering import standardize
from ..emissions.members import views
from ..inference.model import LatentModel
from .climbing import BRIEF, FAILED, HOPE, Climber, merit
from .divisions import OF_FRAMES, OF_ROWS
from .effort import BUDGET, pricing_work
from .moves import best_splits, exchanges, independent, moved
from .prices import Pricer, Removal, Split

# These were chosen on the first hundred problems of benchmarks/truth.py.
MOST_FAILURES = 3  # of long shots with one removal, and twice as many with several
MOVE_SHARE = 6  # a long shot at first splits one component in so many
MOSTLY_UNSEEN = 0.5  # the noise of a sample that holds half of the data
SPARE = 3  # nats for each of its parameters, up to which a component may gain on noise


def can_move(run: Run) -> bool:
    """Return False if the components have so few rows that moves would only trade collapses."""
    K, model = run.model.n_components, run.model
    is_starved = (len(run.data) / K) ** 2 < 2 * model.n_parameters / K  # fewer rows than columns
    return K > 1 and not (is_starved and model.collapse_penalty(run.statistics) > len(run.data))


class Exchanger(Climber):
    """Makes exchanges on one sample.

    Parameters
    ----------
    data : Dataset
        The sample: sequences for an HMM, and rows for a mixture.
    excess : ndarray of shape (n_items,)
        How much of each item's weight stands for others that are not in the sample.
    rng : Generator
    budget : float

    Attributes
    ----------
    dividers : tuple of callable
        The ways in which to look for splits.
    clear : set of Run
        Those in which every component is worth far more than any split.
    least_loss : float
        What the least useful component is worth, in the model that was priced last.
    """

    def __init__(
        self, data: Dataset, excess: np.ndarray, rng: np.random.Generator, budget: float = BUDGET
    ) -> None:
        super().__init__(data, float(excess @ data.item_weights / data.item_weights.sum()), budget)
        self.excess, self.rng, self.least_loss = excess, rng, np.inf
        self.dividers = OF_ROWS if data.lengths is None else OF_FRAMES
        self._view: np.ndarray | None = None
        self.clear: set[Run] = set()

    def is_known(self, run: Run) -> bool:
        """Return whether it is known already where exchanges would lead from this optimum."""
        return False

    def _pricer(self, run: Run) -> Pricer:
        if self._view is None:
            self._view = standardize(views(run.model.emission, self.data.values())[0])
        self.work_left -= pricing_work(run.model, self.data)
        return Pricer(run, self._view, self.excess, self.rng)

    @serial_blas  # whose workers would spin, and take the cores of the next pass
    def improved(self, run: Run, rival: Run | None = None) -> Run:
        """Make exchanges while they pay. Only a run that leads its rival gets to try long shots."""
        best, record, n_in_vain = run, run.history[-1], 0
        while can_move(run) and not self.is_known(run):
            try:
                pricer = self._pricer(run)
                splits, removals = pricer.splits(self.dividers), pricer.removals()
                self.least_loss = removals[0].loss
                better = self._promising(run, splits, removals, max(record, run.history[-1]))
                if not splits or self.least_loss > HOPE * max(splits[0].gain, pricer.chance):
                    self.clear.add(run)
                elif not better and (not rival or merit(self.climb(run, rival)) > merit(rival)):
                    trials = (Run(m, self.data) for m in self._long_shots(run, splits, removals))
                    better = next((trial for trial in trials if self.beats(trial, run)), None)
            except FAILED:
                better = None
            if better is None:
                break
            record, run = max(record, run.history[-1]), self.climb(better, None, BRIEF)
            n_in_vain = 0 if merit(run) > merit(best) + self.margin(run.model) else n_in_vain + 1
            best = max(run, best, key=merit)
            if n_in_vain == MOST_FAILURES:  # moves that end in a collapse can go round in a circle
                break
            is_doubtful = splits[0].gain - self.least_loss < self._doubt(run.model)
            if is_doubtful and self.noise > MOSTLY_UNSEEN and self.work_left < 0:
                break  # what is left to find is beyond this sample
        return self.climb(best, rival)

    def _promising(
        self, run: Run, splits: list[Split], removals: list[Removal], record: float
    ) -> Run | None:
        """Try all the exchanges that promise a gain, then the better half of them, and so on."""
        # Once the budget is spent, a move must be sure to pay. Until then, one that was priced on
        # a small share of the data gets the benefit of the doubt.
        doubt = self._doubt(run.model)
        doubt = doubt if self.work_left < 0 else -doubt * (self.noise > MOSTLY_UNSEEN)
        pairs = exchanges(splits, removals, self.margin(run.model) + doubt)
        while pairs:
            model = moved(run.model, run.statistics, *zip(*pairs, strict=True))
            trial = self.climb(Run(model, self.data), None, BRIEF[:1])
            # If the gain has come but some component collapsed, the next exchange will remove it.
            promise = sum(split.gain - max(removal.loss, 0) for split, removal in pairs)
            if trial.history[-1] - record > promise / 2 > 0 or self.beats(trial, run):
                return trial
            pairs = pairs[: len(pairs) // 2]
        return None

    def _doubt(self, model: LatentModel) -> float:
        """Return how far a price may be off."""
        n_parameters = model.n_parameters / model.n_components
        return n_parameters**0.5 * self.data.nat + SPARE * n_parameters * self.noise

    def _long_shots(
        self, run: Run, splits: list[Split], removals: list[Removal]
    ) -> Iterator[LatentModel]:
        """Yield moves that pay only if the neighbours adjust, which prices leave out."""
        K = run.model.n_components
        # The work that may be risked follows the number of places where a fit can go wrong.
        reserve = (
            -self.budget
            * max(0, 1 - self.noise / MOSTLY_UNSEEN)
            * (K // MOVE_SHARE)
            / MOST_FAILURES
        )
        cheapest = list({removal.gone: removal for removal in removals[::-1]}.values())
        cheapest.sort(key=lambda removal: removal.loss)
        for removal in cheapest[: min(K - 1, MOST_FAILURES)]:
            if self.work_left > reserve and (pairs := exchanges(splits, [removal], -np.inf)):
                yield moved(run.model, run.statistics, *zip(*pairs, strict=True))

        count = 1 + K // MOVE_SHARE
        for _ in range(min(K, 2 * MOST_FAILURES)):
            if not (chosen := best_splits(splits)[:count]) or self.work_left < reserve:
                return
            splits = [split for split in splits if not any(split is c for c in chosen)]
            larger = Run(moved(run.model, run.statistics, chosen), self.data)
            removals = self._pricer(self.climb(larger, None, BRIEF[:2])).removals()
            if len(chosen) == 1:  # to undo the split would be no move at all
                removals = [r for r in removals if {r.gone, r.heir} != {chosen[0].parent, K}]
            removals = list(independent(removals))[: len(chosen)]
            if len(removals) == len(chosen):
                yield moved(larger.model, larger.statistics, (), removals)
            count = (count + 1) // 2

    def grown(self, model: LatentModel, size: int) -> LatentModel:
        """Split components, those that gain most first, until there are `size`."""
        run = self.climb(Run(model, self.data), None, BRIEF[:1])
        while (K := run.model.n_components) < size:
            pricer = self._pricer(run)
            chosen = best_splits(pricer.splits(self.dividers))[: min((K + 1) // 2, size - K)]
            larger = moved(run.model, run.statistics, chosen or [pricer.twins()])
            run = self.climb(Run(larger, self.data), None, BRIEF[:2])
        return run.model
