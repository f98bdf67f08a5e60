"""Short competing runs, within a budget of work."""

from collections.abc import Iterable
from typing import Any

from ..em.loop import Run
from ..em.model import Estimable
from ..em.progress import note_search
from ..exceptions import CollapseError, ImpossibleDataError

BUDGET = 2.5e9  # vector operations for a whole search: a few tenths of a second
MOST_PASSES = 60, 14  # however small the data: so many, and so many more for each component
ROUNDS = (3, 6, 12, 20)  # the iterations after which the field is thinned
HOPE = 8  # a run stays in if this many times its recent gain would give it the lead
MARGIN = 1e-3  # nats; optima closer than this are the same one


def merit(run: Run) -> float:
    """Return the objective, less what collapsed components owe to their collapse."""
    return run.history[-1] - run.model.collapse_penalty(run.statistics)


def is_better(run: Run, other: Run) -> bool:
    """Return whether a run has reached a better optimum than another."""
    return merit(run) > merit(other) + MARGIN * run.model.nat(run.data)


class SuccessiveHalving:
    """Compares starts on a sample of the data.

    Parameters
    ----------
    data : object
        The sample.
    patience : int
        Lengthens the rounds and, on small data, raises the budget.
    """

    def __init__(self, data: Any, patience: int = 1) -> None:
        self.data, self.patience = data, patience
        self.work_left = BUDGET

    def pass_work(self, model: Estimable) -> float:
        """Return what one iteration is charged."""
        most = self.patience**1.5 * (MOST_PASSES[0] + MOST_PASSES[1] * model.n_components)
        return max(model.work(self.data), BUDGET / most)

    def passes_left(self, model: Estimable) -> float:
        """Return how many iterations the budget still allows."""
        return self.work_left / self.pass_work(model)

    def advance(self, run: Run, n_iter: int) -> None:
        """Iterate until the history is `n_iter` long, or nearly nothing is left to gain."""
        before, history = run.n_passes, run.history
        while len(history) < n_iter and not run.has_settled(10 * MARGIN):
            if len(history) > 1 and abs(history[-1] - history[-2]) < 1e-3 * MARGIN * self.data.nat:
                break
            run.step()
            note_search()
        self.work_left -= (run.n_passes - before) * self.pass_work(run.model)

    def winner(self, starts: Iterable[Estimable], incumbent: Run | None = None) -> Run:
        """Drop the worse half in each round. `incumbent` wins unless it is clearly beaten."""
        field = [Run(start, self.data) for start in starts]
        held, failure = [incumbent] if incumbent else [], None
        for n_iter in ROUNDS:
            for run in list(field):
                try:
                    self.advance(run, self.patience * n_iter)
                except (CollapseError, ImpossibleDataError) as error:
                    field.remove(run)
                    failure = error
            merits = self._distinct(held + field)
            if not merits:
                raise failure or ValueError("There is no start to choose from.")
            ranked = sorted(merits, key=merits.__getitem__, reverse=True)
            hopeful = [a for a in ranked if merits[a] + HOPE * _recent_gain(a) >= merits[ranked[0]]]
            field = [a for a in hopeful if a is not incumbent][: max(2, (len(field) + 1) // 2)]
            if not field or self.work_left <= 0:
                break
        return ranked[0]

    def _distinct(self, field: list[Run]) -> dict[Run, float]:
        """Return the merit of each run that does not merely repeat an earlier one."""
        merits: dict[Run, float] = {}
        for run in field:
            value = merit(run)
            if all(abs(value - other) > MARGIN * self.data.nat for other in merits.values()):
                merits[run] = value
        return merits


def _recent_gain(run: Run) -> float:
    history = run.history
    return abs(history[-1] - history[(len(history) - 1) * 2 // 3])
