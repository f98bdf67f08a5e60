"""Emptying surplus components, which plain iterations do only very slowly."""

from typing import Any

import numpy as np

from ..bayes.moments import Moments
from ..data import Dataset
from ..em.loop import Run
from ..em.model import Estimable
from ..em.statistics import Statistics
from ..inference.hmm import HMMModel
from ..inference.model import LatentModel
from ..parameters import tree
from .climbing import Runner
from .effort import BUDGET, ITERATION_OVERHEAD

LEAST_PASSES = 150  # the smallest budget in passes, however large the data
PASSES_PER_COMPONENT = 100  # the largest budget, however small the data
SETTLING = 8  # iterations before a run is compared with its moves
EMPTY = 0.1  # a component is empty below this fraction of an average row's weight


def regrouped(statistics: Statistics, targets: np.ndarray, size: int) -> Statistics:
    """Return the statistics of `size` components, adding k's to `targets[k]`; -1 drops them."""

    def moved(values: np.ndarray) -> np.ndarray:
        sums = np.zeros((size + 1, *values.shape[1:]))
        np.add.at(sums, targets, values)
        return sums[:-1]

    if isinstance(statistics, Moments):
        centres = np.zeros((size + 1, statistics.first.shape[1]))
        for k in statistics.counts.argsort():  # each takes the centre of its heaviest member
            centres[targets[k]] = statistics.centres[k]
        about = statistics.about(centres[targets])
        sums = {name: moved(getattr(about, name)) for name in ("counts", "first", "second")}
        return about.replace(centres=centres[:-1], **sums)
    members: dict[str, Any] = {}
    for name, value in vars(statistics).items():
        if isinstance(value, Statistics):
            members[name] = regrouped(value, targets, size)
        elif np.ndim(value):
            members[name] = moved(moved(value).T).T if name == "transitions" else moved(value)
    return statistics.replace(**members)


def has_no_roles(model: LatentModel) -> bool:
    """Return whether the components are interchangeable, apart from their priors."""
    is_ergodic = not isinstance(model, HMMModel) or model.point.arcs.is_complete
    return is_ergodic and model.groups is None and not tree.has_frozen(model)


class Pruner(Runner):
    """Makes delete and merge moves for as long as they raise the bound.

    Parameters
    ----------
    blank : LatentModel
        Supplies the priors.
    data : Dataset
    may_sort : bool
        Whether to keep the largest components first, as a Dirichlet process prefers them.
    """

    def __init__(self, blank: LatentModel, data: Dataset, may_sort: bool) -> None:
        self.blank, self.may_sort, self.size = blank, may_sort, blank.n_components
        work = blank.work(data) + ITERATION_OVERHEAD
        n_passes = max(LEAST_PASSES, min(BUDGET / work, PASSES_PER_COMPONENT * self.size))
        super().__init__(data, budget=n_passes * work)

    def fitted(self, statistics: Statistics, targets: np.ndarray | None = None) -> LatentModel:
        """Return the posterior of these statistics, which may have too few components."""
        counts = statistics.counts
        targets = np.arange(len(counts)) if targets is None else targets
        if self.may_sort:
            shares = np.bincount(targets + 1, counts, self.size + 1)[1:] / counts.sum()
            ranks = np.argsort(np.argsort(-shares.round(7), kind="stable"))
            targets = np.where(targets < 0, -1, ranks[targets])
        return self.blank.maximize(regrouped(statistics, targets, self.size))

    def posterior_of(self, model: Estimable, targets: np.ndarray | None = None) -> LatentModel:
        """Return the posterior given another model's responsibilities."""
        return self.fitted(model.smoothed().expect(self.data), targets)

    def settled(self, model: LatentModel) -> Run:
        """Return a short run from the model."""
        return self.advance(Run(model, self.data), None, [SETTLING])

    def occupied(self, run: Run) -> np.ndarray:
        """Return the components that have data, smallest first."""
        counts = run.statistics.counts
        order = np.argsort((counts / counts.sum()).round(7), kind="stable")
        return order[counts[order] > EMPTY * self.data.total_weight / len(self.data)]

    def pruned(self, best: Run, is_removable: np.ndarray | None = None) -> Run:
        """Try each component in turn, smallest first, until none can be removed with a gain."""
        n_held = position = 0
        while self.work_left > 0:
            occupied = self.occupied(best)
            candidates = occupied if is_removable is None else occupied[is_removable[occupied]]
            if n_held >= len(candidates) or (len(occupied) == 1 and is_removable is None):
                break
            position %= len(candidates)
            better = self._without(best, candidates[position])
            if better and len(self.occupied(better)) < len(occupied):
                n_held = 0
            else:
                n_held, position = n_held + 1, position + 1
            best = better or best
        return best

    def _without(self, incumbent: Run, component: int) -> Run | None:
        """Share out a component's rows, or give them all to its heir, if either is better."""
        statistics, targets = incumbent.statistics, np.arange(self.size)
        targets[component] = -1
        deleted = self.blank.maximize(regrouped(statistics, targets, self.size)).expect(self.data)
        self.spend(self.blank, 1)
        # The heir is the component that took most of the rows.
        inherited = deleted.counts - statistics.counts
        # An empty component may take the rows over, but to merge with it would change nothing.
        inherited[self.occupied(incumbent)] += statistics.weight
        inherited[component] = -np.inf
        targets[component] = inherited.argmax()
        for move in ((statistics, targets), (deleted, None)):
            challenger = Run(self.fitted(*move), self.data)
            if self.overtakes(challenger, incumbent):
                return self.advance(challenger, None, [len(challenger.history) + SETTLING // 2])
        return None
