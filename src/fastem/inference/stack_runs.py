"""EM for the members of a stack, whose iterations run in one kernel call without any Python."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from .._core import kernels, thread_count
from ..em.acceleration import FIRST_REACH, SHORTEST, SLOW
from ..em.loop import NotFiniteError, Run
from ..em.statistics import Statistics
from ..emissions.floors import FINEST
from ..parameters.matrices import WORST_CONDITION
from .stack import MixtureStack

MOST_ITERATIONS = 100  # in one call of the kernel, which does not look for Ctrl-C

Members = TypeVar("Members", bound=MixtureStack)


class StackRuns(Generic[Members]):
    """EM from the start of every member.

    Attributes
    ----------
    model : MixtureStack
        The members that are still running.
    places : ndarray
        Their indices in the first stack.
    objectives : ndarray
        Their latest, before the update.
    statistics : Statistics
        Those behind the latest update.
    """

    statistics: Statistics

    def __init__(self, model: Members, accelerate: bool = True) -> None:
        self.model, self.places = model, np.arange(len(model), dtype=np.int64)
        self.objectives = np.full(len(model), -np.inf)
        gaussian: Any = model.emission
        floors = gaussian.floor[:: model.n_components]
        if gaussian.reg_covar and gaussian.is_widened is None:  # which stands in for the floor
            floors = np.minimum(floors, gaussian.reg_covar)
        self.kernel = kernels().StackEM(
            model.rows.X,
            model.rows.weights,
            model.rows.spans.take(model.sets, 0),
            model.to_table(),
            model.n_components,
            gaussian.is_diagonal,
            model.letters(),
            np.ascontiguousarray(floors),
            (gaussian.reg_covar or 0.0, FINEST, WORST_CONDITION),
            (FIRST_REACH, SHORTEST, SLOW) if accelerate else None,
        )

    def iterate(self, n_iter: int) -> np.ndarray:
        """Do some iterations, and return each member's objective at each, (members, n_iter)."""
        histories, _ = self.kernel.iterate(self.places, n_iter, thread_count())
        self.catch_up()
        return histories

    def settle(self, max_iter: int) -> None:
        """Iterate each member until it gains next to nothing, or at most so many times."""
        self.kernel.iterate(self.places, max_iter, thread_count(), np.zeros(len(self.places)))
        self.catch_up()

    def catch_up(self) -> None:
        """Set the attributes from the kernel's latest E-steps.

        The emission itself makes the update, so that its own checks apply to every result.
        """
        kernel, places = self.kernel, self.places
        origin = self.model.from_table(kernel.origins.take(places, 0))
        self.objectives, totals = kernel.objectives.take(places), kernel.totals.take(places, 0)
        self.statistics = origin.unpack(totals.ravel(), log_likelihood=self.objectives)
        self.model = origin.maximize(self.statistics)

    def keep(self, is_kept: np.ndarray) -> None:
        """Go on with some of the members, of which there must be one."""
        if len(kept := is_kept.nonzero()[0]) < len(is_kept):
            self.places, self.objectives = self.places[kept], self.objectives[kept]
            self.model = self.model.take(kept)


def finish(
    runs: Sequence[Run],
    stack: MixtureStack,
    max_iter: int,
    criteria: Sequence[tuple[float | None, float | None]],
) -> None:
    """Take new runs to their ends, as the members of a stack.

    `criteria` has the arguments of each run's `has_converged`.
    """
    if not max_iter:
        return
    together = StackRuns(stack, runs[0].accelerator is not None)
    together.kernel.objectives[:] = [-np.inf if last is None else last for _, last in criteria]
    # Asking a run whether it has converged costs more than an iteration, so the kernel goes on
    # for as long as the gains are too large for that.
    n_parameters = runs[0].model.n_parameters
    small_gains = np.array(
        [
            run.small_gain(tol, n_parameters, max_iter)
            for run, (tol, _) in zip(runs, criteria, strict=True)
        ]
    )
    running = list(range(len(runs)))
    while running:
        members = np.array(running, np.int64)
        limit = min(MOST_ITERATIONS, max_iter - max(len(runs[i].history) for i in running))
        found = together.kernel.iterate(members, limit, thread_count(), small_gains[members])
        for member, row, count in zip(running, found[0], found[1].tolist(), strict=True):
            objectives = row[:count].tolist()
            if not math.isfinite(objectives[-1]):
                raise NotFiniteError(f"The objective is {objectives[-1]}.")
            run = runs[member]
            run.history += objectives
            run.n_passes += len(objectives)
            run.converged = run.has_converged(*criteria[member])
        running = [i for i in running if not runs[i].converged and len(runs[i].history) < max_iter]
    together.catch_up()
    for member, run in enumerate(runs):
        if _has_fallen(run):  # on the floor, where only the emission's own M-step is safe
            run.history, run.n_passes, run.converged = [], 0, False
            run.iterate(max_iter, criteria[member][0], previous=criteria[member][1])
            continue
        run.model = together.model.member(member, run.model)
        run.statistics = together.model.statistics_of(member, together.statistics, run.data)


def _has_fallen(run: Run) -> bool:
    fall = max(map(operator.sub, run.history, run.history[1:]), default=0.0)
    return fall > 1e-9 * abs(run.history[-1]) and run.model.is_monotone
