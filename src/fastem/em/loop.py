"""The EM loop."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..data.checks import check_integer, check_number
from ..exceptions import CollapseError, ConvergenceWarning, ImpossibleDataError, warn
from .acceleration import Accelerator
from .model import Model
from .statistics import Statistics
from .stopping import remaining_gain, tolerance

MOST_HALVINGS = 60


@dataclass(frozen=True)
class Iteration:
    """What a callback is told after each iteration.

    Attributes
    ----------
    number : int
        Counted from 1.
    objective : float
        Before this iteration's update.
    model : object
        A model with the updated parameters; from `fit`, a copy of the estimator.
    """

    number: int
    objective: float
    _get_model: Callable[[], Any]

    @property
    def model(self) -> Any:
        return self._get_model()


Callback = Callable[[Iteration], bool | None]


class Result(NamedTuple):
    """The outcome of `run`: the model, its objective at each iteration, and whether it settled."""

    model: Any
    history: np.ndarray
    converged: bool


class Run:
    """One climb from one start, which can be paused between iterations."""

    statistics: Statistics  # those behind the latest update
    origin: Any  # the model that they were taken under, whose objective ends the history

    def __init__(
        self, model: Model, data: Any, accelerate: bool = True, is_recorded: bool = False
    ) -> None:
        self.model, self.data = model, data
        self.history: list[float] = []
        self.n_passes = 0
        self.converged = self.interrupted = False
        self._accelerator = Accelerator(is_recorded) if accelerate else None
        self._work, self._n_parameters = model.work(data), model.n_parameters
        self._nat = model.nat(data)

    def record(self) -> dict[str, Any]:
        """Return all that `resumed` needs, of a climb that `is_recorded` and has taken a step."""
        names = "origin", "history", "n_passes", "converged", "_accelerator", "_work"
        return {name: vars(self)[name] for name in (*names, "_n_parameters")}

    @classmethod
    def resumed(cls, record: dict[str, Any], data: Any) -> "Run":
        """Return the recorded climb. Its last E-step is redone, which also tests the data."""
        ascent = cls(record["origin"], data)
        origin, ascent.statistics, objective = ascent._evaluate(ascent.model)
        vars(ascent).update(record)
        if not abs(objective - ascent.history[-1]) <= 16 * origin.rounding(data, objective):
            raise ValueError(
                f"It was made from other data: the objective was {ascent.history[-1]:.12g}, and "
                f"is now {objective:.12g}."
            )
        ascent.model = origin.maximize(ascent.statistics)
        return ascent

    def step(self) -> None:
        """Do one iteration."""
        model, statistics, objective = self._leap() or self._walk()
        if not math.isfinite(objective):
            raise ValueError(f"The objective is {objective} at iteration {len(self.history) + 1}.")
        self.history.append(objective)
        self.model, self.statistics, self.origin = model.maximize(statistics), statistics, model

    def _evaluate(self, model: Model) -> tuple[Model, Statistics, float]:
        self.n_passes += 1
        statistics = model.expect(self.data)
        return model, statistics, float(statistics.log_likelihood + model.log_prior)

    def _walk(self) -> tuple[Model, Statistics, float]:
        """Take the plain step. If it overshoots, and the model can shorten it, halve it."""
        outcome = self._evaluate(self.model)
        for n_halvings in range(1, MOST_HALVINGS):
            if not self.history or (fall := self.history[-1] - outcome[2]) <= 0:
                return outcome
            if (shorter := self.origin.shortened(self.statistics, 0.5**n_halvings)) is None:
                return outcome
            if fall <= self.origin.rounding(self.data, self.history[-1]):
                break
            outcome = self._evaluate(shorter)
            if self._accelerator:
                self._accelerator.reject(shorter)
        return self.origin, self.statistics, self.history[-1]

    def _leap(self) -> tuple[Model, Statistics, float] | None:
        """Try the accelerator's proposal. It stands only if the objective does not fall."""
        if not self._accelerator or not (
            leap := self._accelerator.propose(self.model, self.history)
        ):
            return None
        try:
            leap, statistics, objective = self._evaluate(leap)
        except (CollapseError, ImpossibleDataError):
            objective = -math.inf
        if not self.history[-1] <= objective < math.inf:
            self._accelerator.reject(self.model)
            return None
        self._accelerator.accept()
        return leap, statistics, objective

    def has_settled(self, nats: float = 0.0) -> bool:
        """Return whether less than `nats`, or than is worth having, remains to be gained."""
        if len(self.history) < 2:
            return False
        objective = self.history[-1]
        if _is_unchanged(objective, self.history[-2]):
            return True
        remaining = remaining_gain(self.history)
        return remaining < math.inf and remaining <= max(
            self._nat * max(nats, tolerance(self._n_parameters, self.n_passes * self._work)),
            self.model.rounding(self.data, objective),
        )

    def iterate(
        self,
        max_iter: int,
        tol: float | None = None,
        callback: Callable[["Run"], bool | None] | None = None,
        previous: float | None = None,
    ) -> None:
        """Iterate to the end. `previous` is the last objective of a fit that this one continues."""
        while len(self.history) < max_iter and not (self.converged or self.interrupted):
            self.step()
            before, previous = math.inf if previous is None else previous, self.history[-1]
            if tol is None:
                self.converged = _is_unchanged(previous, before) or self.has_settled()
            else:
                self.converged = abs(previous - before) < tol
            self.interrupted = bool(callback and callback(self))

    def report(self, max_iter: int, tol: float | None) -> None:
        """Warn of a fall in the objective, or of a climb that ran out of iterations."""
        if len(self.history) > 1 and self.model.is_monotone:
            falls = [before - after for before, after in itertools.pairwise(self.history)]
            objective, fall = self.history[-1], max(falls)
            if fall > 16 * self.model.rounding(self.data, objective) + 1e-9 * abs(objective):
                warn(
                    f"The objective fell by {fall:.3g} at iteration {falls.index(fall) + 2}, "
                    "which is more than rounding: the update does not maximise it.",
                    ConvergenceWarning,
                )
        if self.history and not (self.converged or self.interrupted) and (tol is None or tol > 0):
            warn(
                f"The fit did not converge in {max_iter} iterations. Allow it more.",
                ConvergenceWarning,
            )


def _is_unchanged(objective: float, before: float) -> bool:
    return abs(objective - before) <= 1e-14 * abs(objective)


def run(
    model: Model,
    data: Any,
    *,
    max_iter: int = 1000,
    tol: float | None = None,
    accelerate: bool = True,
    callback: Callback | None = None,
) -> Result:
    """Fit a model of your own.

    Parameters
    ----------
    model : Model
        The start.
    data : object
        Passed to the model's `expect`.
    max_iter : int
        The most iterations.
    tol : float, optional
        Stop when an iteration changes the objective by less. By default, stop when what is
        estimated to remain is negligible.
    accelerate : bool
        Whether to extrapolate, if the model has `to_vector` and `from_vector`.
    callback : callable, optional
        Called with an `Iteration` after each one. Returning True ends the fit.

    Returns
    -------
    Result
    """
    check_integer("max_iter", max_iter, 0)
    if tol is not None:
        check_number("tol", tol)
    ascent = Run(model, data, accelerate)
    ascent.iterate(max_iter, tol, lambda _: notify(callback, ascent, lambda model: model))
    ascent.report(max_iter, tol)
    return Result(ascent.model, np.array(ascent.history), ascent.converged)


def notify(callback: Callback | None, ascent: Run, present: Callable[[Any], Any]) -> bool:
    """Tell a user's callback of the latest iteration, and return whether it asks to stop."""
    model = ascent.model
    iteration = Iteration(len(ascent.history), ascent.history[-1], lambda: present(model))
    return bool(callback and callback(iteration))
