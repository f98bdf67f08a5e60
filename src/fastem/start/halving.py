"""Short competing climbs, within a budget of work."""

from collections.abc import Callable, Iterable
from typing import Any

from ..em.loop import Run
from ..em.model import Model
from ..exceptions import CollapseError, ImpossibleDataError

BUDGET = 2.5e9  # vector operations for a whole search: a few tenths of a second
MOST_PASSES = 60, 14  # however small the data: so many, and so many more for each component
HEATS = (3, 6, 12, 20)  # the iterations after which the field is thinned
HOPE = 8  # a climb stays in if this many times its recent gain would give it the lead
MARGIN = 1e-3  # nats; optima closer than this are the same one


def merit(ascent: Run) -> float:
    """Return the objective, less what collapsed components owe to their collapse."""
    return ascent.history[-1] - ascent.model.collapse_penalty(ascent.statistics)


class SuccessiveHalving:
    """Compares starts on a sample of the data.

    Parameters
    ----------
    data : object
        The sample.
    tick : callable
        Called after every iteration, to show progress.
    patience : int
        Lengthens the heats and, on small data, raises the budget.
    """

    def __init__(self, data: Any, tick: Callable[[], None], patience: int = 1) -> None:
        self.data, self.tick, self.patience = data, tick, patience
        self.work_left = BUDGET

    def pass_work(self, model: Any) -> float:
        """Return what one iteration is charged."""
        most = self.patience**1.5 * (MOST_PASSES[0] + MOST_PASSES[1] * model.n_components)
        return max(model.work(self.data), BUDGET / most)

    def passes_left(self, model: Model) -> float:
        """Return how many iterations the budget still allows."""
        return self.work_left / self.pass_work(model)

    def advance(self, ascent: Run, n_iter: int) -> None:
        """Climb until the history is `n_iter` long, or nearly nothing is left to gain."""
        before, history = ascent.n_passes, ascent.history
        while len(history) < n_iter and not ascent.has_settled(10 * MARGIN):
            if len(history) > 1 and abs(history[-1] - history[-2]) < 1e-3 * MARGIN * self.data.nat:
                break
            ascent.step()
            self.tick()
        self.work_left -= (ascent.n_passes - before) * self.pass_work(ascent.model)

    def winner(self, starts: Iterable[Model], holder: Run | None = None) -> Run:
        """Run heats that each drop the worse half. `holder` wins unless it is clearly beaten."""
        field = [Run(start, self.data) for start in starts]
        held, failure = [holder] if holder else [], None
        for n_iter in HEATS:
            for ascent in list(field):
                try:
                    self.advance(ascent, self.patience * n_iter)
                except (CollapseError, ImpossibleDataError) as error:
                    field.remove(ascent)
                    failure = error
            merits = self._distinct(held + field)
            if not merits:
                raise failure or ValueError("There is no start to choose from.")
            ranked = sorted(merits, key=merits.__getitem__, reverse=True)
            hopeful = [a for a in ranked if merits[a] + HOPE * _recent_gain(a) >= merits[ranked[0]]]
            field = [a for a in hopeful if a is not holder][: max(2, (len(field) + 1) // 2)]
            if not field or self.work_left <= 0:
                break
        return ranked[0]

    def _distinct(self, field: list[Run]) -> dict[Run, float]:
        """Return the merit of each climb that does not merely repeat an earlier one."""
        merits: dict[Run, float] = {}
        for ascent in field:
            value = merit(ascent)
            if all(abs(value - other) > MARGIN * self.data.nat for other in merits.values()):
                merits[ascent] = value
        return merits


def _recent_gain(ascent: Run) -> float:
    history = ascent.history
    return abs(history[-1] - history[(len(history) - 1) * 2 // 3])
