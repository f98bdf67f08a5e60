"""Growing and pruning a mixture or an ergodic HMM on one sample, by the prices of the moves."""

from collections.abc import Container, Iterator, Sequence

import numpy as np

from ..data import Dataset
from ..em.loop import Run
from ..emissions.clustering import standardize
from ..emissions.members import views
from ..inference.model import LatentModel
from .climbing import BRIEF, HOPE, Runner
from .divisions import OF_FRAMES, OF_ROWS
from .effort import BUDGET, pricing_work
from .moves import best_splits, independent, moved
from .prices import Pricer, Removal, Split


class Resizer(Runner):
    """Prices splits and removals on one sample, and changes a model's size by them.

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
    ways : tuple of str
        The ways in which to look for splits.
    """

    def __init__(
        self, data: Dataset, excess: np.ndarray, rng: np.random.Generator, budget: float = BUDGET
    ) -> None:
        super().__init__(data, float(excess @ data.item_weights / data.item_weights.sum()), budget)
        self.excess, self.rng = excess, rng
        self.ways = OF_ROWS if data.lengths is None else OF_FRAMES
        self._view: np.ndarray | None = None

    def _pricer(self, run: Run) -> Pricer:
        if self._view is None:
            self._view = standardize(views(run.model.emission, self.data.values())[0])
        self.work_left -= pricing_work(run.model, self.data)
        return Pricer(run, self._view, self.excess, self.rng)

    def _removals(
        self, run: Run, pricer: Pricer, n_wanted: int = 0, is_thorough: bool = False
    ) -> list[Removal]:
        """Return the cheapest removals, with the cheapest first.

        Two states may emit alike, and differ in which states come before and after them. Their
        own frames do not show that, so the cheapest removals from an HMM are also tried out.
        """
        removals = pricer.removals(n_wanted, is_thorough)
        if self.data.lengths is None:
            return removals
        before, tried = self._score(run), list[Removal]()
        for removal in removals:
            if sum(r.loss <= removal.loss for r in tried) >= max(1, n_wanted):
                break
            loss = before - self._score(run, [removal])
            loss -= pricer.unearned[[removal.gone, removal.heir]].sum()
            tried.append(removal._replace(loss=max(loss, removal.loss)))
        return sorted(tried + removals[len(tried) :], key=lambda removal: removal.loss)

    def _score(self, run: Run, removals: Sequence[Removal] = ()) -> float:
        """Return the log-likelihood straight after some removals."""
        self.spend(run.model, 1)
        return moved(run.model, run.statistics, (), removals).log_likelihood(self.data)

    def grown(self, model: LatentModel, size: int) -> LatentModel:
        """Split components, those that gain most first, until there are `size`."""
        run = self.advance(Run(model, self.data), None, BRIEF[:1])
        while (K := run.model.n_components) < size:
            pricer = self._pricer(run)
            chosen = best_splits(pricer.splits(self.ways))[: min((K + 1) // 2, size - K)]
            # Postpone much weaker splits, as splitting the best one's halves again may gain more.
            chosen = [s for s in chosen if s.gain >= min(chosen[0].gain, chosen[0].gain / HOPE)]
            larger = moved(run.model, run.statistics, chosen or [pricer.twins()])
            run = self.advance(Run(larger, self.data), None, BRIEF[:2])
        return run.model

    def _pruned(
        self, model: LatentModel, size: int, rounds: Sequence[int], apart: Container[int] = ()
    ) -> LatentModel | None:
        """Fit a model for some `rounds`, and make the cheapest removals until it has this size.

        The components in `apart` are not merged with each other.
        """
        while (surplus := model.n_components - size) > 0:
            larger = self.advance(Run(model, self.data), None, rounds)
            count = surplus - surplus // 4
            removals = self._removals(larger, pricer := self._pricer(larger), count)
            if not (removals := [r for r in removals if not (r.gone in apart and r.heir in apart)]):
                return None
            # Cheap removals may exclude each other, which is no reason to make a costly one. Any
            # that are still needed are priced again, once their neighbours have adjusted.
            least_losses = sorted({r.gone: r.loss for r in removals[::-1]}.values())
            last_needed = least_losses[:surplus][-1]
            most = last_needed + abs(last_needed) + pricer.chance
            removals = [r for r in independent(removals) if r.loss <= most][:count] or removals[:1]
            model, rounds = moved(larger.model, larger.statistics, (), removals), BRIEF[:1]
        return model

    def _grown_and_pruned(self, run: Run, splits: list[Split]) -> Iterator[LatentModel]:
        """Yield the model that is left if these splits are made, and then the cheapest removals."""
        K = run.model.n_components
        halves = {splits[0].parent, K} if len(splits) == 1 else set()  # to undo it is no move
        if model := self._pruned(moved(run.model, run.statistics, splits), K, BRIEF, halves):
            yield model

    def rebuilt(self, model: LatentModel) -> LatentModel | None:
        """Split every component, prune back to their number, and return where that leads.

        Return None if no split gains more than it might on noise.
        """
        run = self.advance(Run(model, self.data), None, BRIEF[:1])
        pricer = self._pricer(run)
        splits = best_splits(pricer.splits(self.ways))
        if not splits or splits[0].gain < pricer.chance * (1 + self.noise):
            return None
        pruned = next(self._grown_and_pruned(run, splits), None)
        return pruned and self.advance(Run(pruned, self.data), None, BRIEF).model
