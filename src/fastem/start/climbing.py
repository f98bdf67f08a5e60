"""Running EM just long enough to compare starts, within a budget of work."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..em.loop import NotFiniteError, Run
from ..em.model import Estimable
from ..em.progress import note_search
from ..exceptions import CollapseError, ImpossibleDataError
from .effort import BUDGET, ITERATION_OVERHEAD

MARGIN = 0.02  # nats; optima closer than this are the same one
TIE = 1e-3  # nats; takes the place of MARGIN for finished runs, and for objectives that are bounds
ROUNDS: Sequence[int] = (3, 6, 12, 24, 48, 96)  # iterations after which runs are compared
BRIEF = ROUNDS[:3]
HOPE = 8  # a run stays in if this many times its recent gain would give it the lead
# Errors that rule out one start, while others may succeed. A user's emission may have no floors.
FAILED = CollapseError, ImpossibleDataError, NotFiniteError, np.linalg.LinAlgError


def merit(run: Run) -> float:
    """Return the objective, less what collapsed components owe to their collapse."""
    return run.history[-1] - run.collapse_penalty


def is_better(run: Run, other: Run) -> bool:
    """Return whether a finished run has reached a better optimum than another."""
    return merit(run) > merit(other) + TIE * run.model.nat(run.data)


def recent_gain(run: Run) -> float:
    """Return what the last third of the iterations gained."""
    history = run.history
    return abs(history[-1] - history[(len(history) - 1) * 2 // 3])


def outlook(run: Run, margin: float) -> float:
    """Return the merit, with an allowance for what an unsettled run has still to gain."""
    return merit(run) + (0 if _has_settled(run, margin / 2) else recent_gain(run))


class Runner:
    """Advances runs on the same data, and counts the work.

    Parameters
    ----------
    data : object
    noise : float
        For a sample, the share of its weight that stands for rows which it lacks.
    budget : float
        The work that may be spent on starts and moves, which might not improve the fit.
    """

    def __init__(self, data: Any, noise: float = 0.0, budget: float = BUDGET) -> None:
        self.data, self.noise = data, noise
        self.budget = self.work_left = budget
        self._margins: dict[int, float] = {}

    def margin(self, model: Estimable) -> float:
        """Return the least difference in nats that means anything on these data."""
        if (K := model.n_components) not in self._margins:
            # Another sample would move a difference by about the root of the parameters' number.
            chance = self.noise and 0.2 * self.noise * model.n_parameters**0.5
            self._margins[K] = MARGIN * model.nat(self.data) + chance
        return self._margins[K]

    def spend(self, model: Estimable, n_passes: int) -> None:
        """Take the work of some passes from the budget."""
        self.work_left -= n_passes * (model.work(self.data) + ITERATION_OVERHEAD)

    def advance(self, run: Run, rival: Run | None = None, rounds: Sequence[int] = ROUNDS) -> Run:
        """Iterate until the run settles, or gains too slowly to reach its rival."""
        history, margin = run.history, self.margin(run.model)
        target = merit(rival) - margin if rival else None
        for n_iter in rounds:
            if len(history) >= BRIEF[-1] and self.work_left < 0:
                break
            before = run.n_passes
            while len(history) < n_iter and not _has_settled(run, margin / 2):
                run.step()
                note_search()
            self.spend(run.model, run.n_passes - before)
            if len(history) < n_iter or (target and merit(run) + HOPE * recent_gain(run) < target):
                break
        return run

    def winner(self, starts: Iterable[Estimable], rounds: Sequence[int] = ROUNDS[:4]) -> Run:
        """Return the best start by successive halving: each round drops the worse half."""
        runs = [Run(start, self.data) for start in starts]
        for n_iter in rounds:
            for run in list(runs):
                try:
                    self.advance(run, None, [n_iter])
                except FAILED:
                    runs.remove(run)
                    if not runs:
                        raise
            if len(runs) > 1:
                runs.sort(key=merit, reverse=True)
                lead = merit(runs[0])
                viable = [run for run in runs if merit(run) + HOPE * recent_gain(run) >= lead]
                runs = viable[: max(2, (len(runs) + 1) // 2)]
        return runs[0]

    def overtakes(self, challenger: Run, incumbent: Run) -> bool:
        """Advance a challenger until it passes the incumbent as it is now, or gains too slowly."""
        target = merit(incumbent) + TIE * incumbent.model.nat(self.data)
        for n_iter in ROUNDS[:4]:
            lead = merit(self.advance(challenger, None, [n_iter])) - target
            if lead > 0 or lead + HOPE * recent_gain(challenger) < 0:
                break
        return lead > 0

    def beats(self, challenger: Run, incumbent: Run, rounds: Sequence[int] = ROUNDS) -> bool:
        """Advance two runs until it shows whether the challenger's optimum is the better."""
        margin = self.margin(incumbent.model)
        for n_iter in rounds:
            for run in challenger, incumbent:
                self.advance(run, None, [n_iter])
                lead = merit(challenger) - merit(incumbent) - margin
                if lead > HOPE * recent_gain(incumbent):
                    return True
                if lead + HOPE * recent_gain(challenger) < 0:
                    return False
        # A run that settled within a few steps still has a large recent gain, which will not recur.
        return lead > (0 if _has_settled(incumbent, margin / 2) else recent_gain(incumbent))


def _has_settled(run: Run, nats: float) -> bool:
    history = run.history
    is_still = len(history) > 1 and abs(history[-1] - history[-2]) < 1e-4 * nats
    return is_still or run.has_settled(nats)
