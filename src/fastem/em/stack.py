"""EM for many small models in step, which then share the cost of every Python call."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np

from .._core import kernels
from .acceleration import FIRST_REACH, SHORTEST
from .loop import Run
from .statistics import Statistics

CYCLE = 3  # iterations, after which members may leave
MOST_CYCLES = 30  # after which the few members that are left run more quickly on their own
NOISE = 1e-10  # of an objective; where rounding is coarser than this, some steps are falls


class Stack:
    """Models of one kind, its members, each with its own data. It is never changed."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def expect(self) -> Statistics:
        """Return the statistics, in which `log_likelihood` has each member's objective."""

    @abstractmethod
    def maximize(self, statistics: Statistics) -> Self:
        """Return the improved members."""

    @abstractmethod
    def take(self, members: np.ndarray) -> Self:
        """Return the members that have these indices."""

    @abstractmethod
    def where(self, is_kept: np.ndarray, other: Self) -> Self:
        """Return these members where the mask is set, and elsewhere the other's."""

    @abstractmethod
    def to_vectors(self, reference: Self) -> np.ndarray:
        """Return a row of coordinates for each member, as `Model.to_vector` does."""

    @abstractmethod
    def from_vectors(self, vectors: np.ndarray) -> Self | None:
        """Undo `to_vectors`, with this stack as the reference. Return None if that is not valid."""

    @abstractmethod
    def member(self, index: int, like: Any) -> Any:
        """Return the model `like`, with one member's parameters."""

    @abstractmethod
    def statistics_of(self, index: int, statistics: Statistics, data: Any) -> Statistics:
        """Return one member's statistics, as its model's `expect` of these data would."""


Members = TypeVar("Members", bound=Stack)


class StackAccelerator(Generic[Members]):
    """Does for each member of a stack what `Accelerator` does for one model."""

    def __init__(self, reference: Members) -> None:
        self.reference = reference  # whose scales the vectors are in
        self.points = reference.to_vectors(reference)  # where the latest steps started
        self.mixers = [kernels().Anderson(self.points.shape[1]) for _ in self.points]
        self.reaches, self.lengths = np.full((2, len(reference)), FIRST_REACH)
        self.is_fresh = np.zeros(len(reference), bool)  # whose latest step is not to be noted

    def propose(self, model: Members, is_wanted: bool) -> Members | None:
        """Take note of the members that are about to be evaluated, and perhaps offer better."""
        starts, self.points = self.points, model.to_vectors(self.reference)
        reaches = self.reaches.tolist()
        found = map(kernels().Anderson.extrapolate, self.mixers, starts, self.points, reaches)
        points, lengths = map(np.array, zip(*found, strict=True))
        is_usable = (lengths > SHORTEST) & (lengths < np.inf) & ~self.is_fresh
        self.lengths = np.where(is_usable, lengths, 0)
        for member in self.is_fresh.nonzero()[0].tolist():
            self.mixers[member], self.is_fresh[member] = kernels().Anderson(points.shape[1]), False
        if not (is_wanted and self.lengths.any()):
            return None
        points = np.where(is_usable[:, None], points, self.points)
        with np.errstate(all="ignore"):
            proposal = self.reference.from_vectors(points)
        if proposal is not None:
            self.points = points
        return proposal

    def judge(self, has_gained: np.ndarray) -> None:
        """Reach further where a proposal was held back and stood. Where it fell, start afresh."""
        reaches, lengths = self.reaches, self.lengths
        shorter = np.maximum(1, np.minimum(reaches, lengths) / 4)
        self.reaches = np.where(has_gained, reaches * (1 + (lengths > reaches)), shorter)
        self.is_fresh = ~has_gained

    def keep(self, members: np.ndarray) -> None:
        """Forget all but these members."""
        self.reference, self.points = self.reference.take(members), self.points[members]
        self.mixers = [self.mixers[member] for member in members.tolist()]
        self.reaches, self.lengths = self.reaches[members], self.lengths[members]
        self.is_fresh = self.is_fresh[members]


class Runs(Generic[Members]):
    """EM from the start of every member. The last iteration of each cycle is a plain one.

    Attributes
    ----------
    model : Stack
        The members that are still running.
    places : ndarray
        Their indices in the first stack.
    objectives : ndarray
        Their latest, before the update.
    statistics : Statistics
        Those behind the latest update.
    origin : Stack
        What these were taken under.
    """

    statistics: Statistics
    origin: Members

    def __init__(self, model: Members, accelerate: bool = True) -> None:
        self.model, self.accelerate, self.n_passes = model, accelerate, 0
        self.places = np.arange(len(model))
        self.objectives = np.full(len(model), -np.inf)
        self.accelerator: StackAccelerator[Members] | None = None

    def step(self) -> np.ndarray:
        """Do one iteration. Return which members moved: all but those that extrapolated in vain."""
        plain, proposal = self.model, None
        self.n_passes += 1
        if self.accelerator:
            proposal = self.accelerator.propose(plain, self.n_passes % CYCLE > 0)
        elif self.accelerate and self.n_passes > CYCLE:
            self.accelerator = StackAccelerator(plain)
        self.origin = plain if proposal is None else proposal
        self.statistics = self.origin.expect()
        self.model = self.origin.maximize(self.statistics)
        objectives, has_moved = self.statistics.log_likelihood, np.ones(len(plain), bool)
        if self.accelerator and proposal is not None:
            has_moved = (objectives >= self.objectives) | (self.accelerator.lengths == 0)
            self.accelerator.judge(has_moved)
            if not has_moved.all():
                self.model = self.model.where(has_moved, plain)
                objectives = np.where(has_moved, objectives, self.objectives)
        self.objectives = objectives
        return has_moved

    def keep(self, is_kept: np.ndarray) -> None:
        """Go on with some of the members, of which there must be one."""
        if len(kept := is_kept.nonzero()[0]) < len(is_kept):
            self.places, self.objectives = self.places[kept], self.objectives[kept]
            self.model = self.model.take(kept)
            if self.accelerator:
                self.accelerator.keep(kept)


def advance(
    runs: Sequence[Run],
    stack: Stack,
    max_iter: int,
    criteria: Sequence[tuple[float | None, float | None]],
) -> None:
    """Take new runs to their ends, or far on their way, as the members of a stack.

    `criteria` has the arguments of each run's `has_converged`.
    """
    together = Runs(stack, runs[0].accelerator is not None)
    is_running = np.full(len(runs), max_iter > 0)
    n_parameters = runs[0].model.n_parameters
    # Asking each run whether it has converged would cost as much as the iteration.
    small_gains = [
        run.small_gain(tol, n_parameters, MOST_CYCLES * CYCLE)
        for run, (tol, _) in zip(runs, criteria, strict=True)
    ]
    for n_left in reversed(range(MOST_CYCLES * CYCLE)):
        if not is_running.any():
            break
        if together.n_passes % CYCLE == 0:
            together.keep(is_running[together.places])
        moved = (together.step() & is_running[together.places]).nonzero()[0]
        places, objectives = together.places.tolist(), together.objectives.tolist()
        for member in moved.tolist():
            run = runs[place := places[member]]
            gain = objectives[member] - run.history[-1] if run.history else 0.0
            run.history.append(objectives[member])
            run.n_passes += 1
            is_slow = gain <= max(small_gains[place], NOISE * abs(objectives[member]))
            run.converged = is_slow and run.has_converged(*criteria[place])
            if run.converged or len(run.history) == max_iter or not n_left:
                is_running[place] = False
                run.model = together.model.member(member, run.model)
                if not run.converged:
                    run.origin = together.origin.member(member, run.model)
                run.statistics = together.model.statistics_of(member, together.statistics, run.data)
