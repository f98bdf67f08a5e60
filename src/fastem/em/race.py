"""Short competing climbs, within a budget of work."""

from collections.abc import Callable, Iterable
from typing import Any

from ..exceptions import CollapseError, ImpossibleDataError
from .loop import Ascent
from .model import Model

BUDGET = 1.5e9  # vector operations for a whole search: a few tenths of a second
PASS_OVERHEAD = 2e5  # what Python spends on an iteration, in the same unit
FIRST_HEAT = 5  # iterations; each later heat is twice as long
LAST_HEAT = 40
MARGIN = 1e-3  # nats; optima closer than this are the same one


def merit(ascent: Ascent) -> float:
    """Return the objective, less what collapsed components owe to their collapse."""
    return ascent.history[-1] - ascent.model.collapse_penalty(ascent.statistics)


class Race:
    """Compares starts on a sample of the data.

    Parameters
    ----------
    data : object
        The sample.
    tick : callable
        Called after every iteration, to show progress.
    """

    def __init__(self, data: Any, tick: Callable[[], None]) -> None:
        self.data, self.tick = data, tick
        self.work_left = BUDGET

    def pass_work(self, model: Model) -> float:
        """Return the cost of one iteration."""
        return model.work(self.data) + PASS_OVERHEAD

    def passes_left(self, model: Model) -> float:
        """Return how many iterations the budget still allows."""
        return self.work_left / self.pass_work(model)

    def advance(self, ascent: Ascent, n_iter: int) -> None:
        """Climb until the history is `n_iter` long, or nearly nothing is left to gain."""
        before = ascent.n_passes
        while len(ascent.history) < n_iter and not ascent.has_settled(10 * MARGIN):
            ascent.step()
            self.tick()
        self.work_left -= (ascent.n_passes - before) * self.pass_work(ascent.model)

    def winner(self, starts: Iterable[Model], holder: Ascent | None = None) -> Ascent:
        """Run heats that each drop the worse half. `holder` wins unless it is clearly beaten."""
        field = [Ascent(start, self.data) for start in starts]
        n_iter, failure = FIRST_HEAT, None
        while field:
            for ascent in list(field):
                try:
                    self.advance(ascent, n_iter)
                except (CollapseError, ImpossibleDataError) as error:
                    field.remove(ascent)
                    failure = error
            field = _ranked(field)
            if holder:
                field = [ascent for ascent in field if _may_pass(ascent, merit(holder) + MARGIN)]
            if n_iter >= LAST_HEAT or self.work_left <= 0:
                break
            field, n_iter = field[: (len(field) + 1) // 2], 2 * n_iter
        if holder:
            return _ranked([holder, *field])[0]
        if not field:
            raise failure or ValueError("There is no start to choose from.")
        return field[0]


def _ranked(field: list[Ascent]) -> list[Ascent]:
    """Sort by merit, dropping any that merely repeat an earlier one."""
    distinct: dict[Ascent, float] = {}
    for ascent in field:
        value = merit(ascent)
        if all(abs(value - other) > MARGIN for other in distinct.values()):
            distinct[ascent] = value
    return sorted(distinct, key=distinct.__getitem__, reverse=True)


def _may_pass(ascent: Ascent, target: float) -> bool:
    """Return whether many more stretches like the last would reach the target."""
    history = ascent.history
    return merit(ascent) + 4 * (history[-1] - history[len(history) // 2]) > target
