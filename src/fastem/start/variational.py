"""How a variational fit starts: from a point estimate, and then by moves that the bound judges."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..data import Dataset
from ..data.sampling import subsample
from ..em.loop import Run
from .plan import Plan
from .pruning import Pruner

PointPlans = Callable[[int, bool], Any]  # from a size, and whether to search thoroughly


class GivenStart(Plan):
    """Starts from a model that the user has supplied in full."""

    def __init__(self, model: Any, raw: Dataset) -> None:
        self.model, self.emission, self.data = model, model.emission, model.arrange(raw)

    def start(self, rng: np.random.Generator, tick: Callable[[], None]) -> Any:
        return self.model


class VariationalPlan(Plan):
    """Starts from the posterior of a point estimate's statistics.

    Parameters
    ----------
    blank : VariationalModel
        Supplies the priors.
    raw : Dataset
    point_plans : callable
        Returns the plan of an ordinary model with so many components, and a quick or a
        thorough search.
    may_prune : bool
        Whether the start is ours to improve.
    complete : callable, optional
        Puts back whatever the user has supplied or frozen.
    """

    def __init__(
        self,
        blank: Any,
        raw: Dataset,
        point_plans: PointPlans,
        may_prune: bool,
        complete: Callable[[Any], Any] = lambda model: model,
    ) -> None:
        self.emission = blank.emission
        self.blank, self.data, self.point_plans = blank, blank.arrange(raw), point_plans
        self.complete, self.may_prune = complete, may_prune and blank.n_components > 1
        self.first = point_plans(blank.n_components, False)
        self.is_random = self.first.is_random

    def start(self, rng: np.random.Generator, tick: Callable[[], None]) -> Any:
        point = self.first.start(rng, tick)
        whole = Pruner(self.blank, self.data, tick, self.first.is_sorted)
        if not self.may_prune:
            return self.complete(posterior_of(point, whole))
        if len(self.data) <= self.first.sample_size:
            return self.complete(whole.fitted(self._search(point, whole, rng, tick).statistics))
        sample = subsample(self.data, self.first.sample_size, rng)
        found = self._search(point, Pruner(self.blank, sample, tick, whole.may_sort), rng, tick)
        # All the data may support components that a sample does not.
        starts = [whole.settled(posterior_of(model, whole)) for model in (found.model, point)]
        best = whole.pruned(max(starts, key=lambda ascent: ascent.history[-1]))
        return self.complete(whole.fitted(best.statistics))

    def _search(
        self, point: Any, pruner: Pruner, rng: np.random.Generator, tick: Callable[[], None]
    ) -> Run:
        """Prune the crowded start. Then see whether a careful fit, a little larger, does better."""
        best, size = pruner.pruned(pruner.settled(posterior_of(point, pruner))), 0
        while pruner.may_sort:
            n_occupied = len(pruner.occupied(best))
            last, size = size, min(pruner.size, n_occupied + 1 + n_occupied // 4)
            if size <= last:
                break
            rival = posterior_of(self.point_plans(size, True).start(rng, tick), pruner)
            challenger = pruner.pruned(pruner.settled(rival))
            if not pruner.beats(challenger, best):
                break
            best = challenger
            if pruner.race.work_left <= 0:
                break
        return best


def posterior_of(model: Any, pruner: Pruner, targets: np.ndarray | None = None) -> Any:
    """Return the posterior that follows from how any model divides the pruner's data."""
    return pruner.fitted(model.smoothed().expect(pruner.data), targets)
