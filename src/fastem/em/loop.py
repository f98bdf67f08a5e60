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


class NotFiniteError(ValueError):
    """The objective, or a row's score, has left the finite numbers."""


@dataclass(frozen=True)
class Iteration:
    """What a callback receives after each iteration.

    Attributes
    ----------
    number : int
        The number of the iteration, counted from 1.
    objective : float
        The total log-likelihood, plus any log-prior, before this iteration's update.
    model : object
        A model with the updated parameters. In an estimator's `fit`, it is a copy of the estimator.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 1))
    >>> model = fastem.GaussianMixture(2, tol=0, init_params="kmeans", random_state=0)
    >>> model.fit(X, callback=lambda iteration: iteration.number == 3).n_iter_
    3
    """

    number: int
    objective: float
    _get_model: Callable[[], Any]

    @property
    def model(self) -> Any:
        return self._get_model()


Callback = Callable[[Iteration], bool | None]


class Result(NamedTuple):
    """The result of `run`.

    Attributes
    ----------
    model : Model
        The fitted model.
    history : ndarray of shape (n_iter,)
        The objective at the start of each iteration.
    converged : bool
        Whether the fit converged.

    Examples
    --------
    A model whose steps halve its distance from the data's mean:

    >>> class Centre(fastem.em.Model):
    ...     def __init__(self, value):
    ...         self.value = value
    ...
    ...     def expect(self, X):
    ...         squares = np.sum((X - self.value) ** 2)
    ...         return fastem.Statistics(log_likelihood=-squares / 2, mean=X.mean())
    ...
    ...     def maximize(self, statistics):
    ...         return Centre((self.value + statistics.mean) / 2)
    >>> model, history, converged = fastem.em.run(Centre(0), np.array([3, 5]))
    >>> history[:3], converged
    (array([-17.,  -5.,  -2.]), True)
    """

    model: Any
    history: np.ndarray
    converged: bool


class Run:
    """EM from one start, which can be paused between iterations."""

    statistics: Statistics  # those behind the latest update
    origin: Any  # the model that they were taken under, whose objective ends the history
    n_starts = 1  # the independent starts that the search compared
    n_agreeing = 1  # how many of them reached this optimum
    is_near = False  # whether cheaper work has shown already that little is left to gain
    _counts_before: np.ndarray | None = None  # at the iteration before the latest

    def __init__(
        self, model: Model, data: Any, accelerate: bool = True, is_recorded: bool = False
    ) -> None:
        self.model: Any = model
        self.data = data
        self.history: list[float] = []
        self.n_passes = 0
        self.n_parameters = 0  # counted when first needed
        self.converged = self.interrupted = False
        self.accelerator = Accelerator(is_recorded) if accelerate else None
        self._of_model: tuple[Any, dict[str, float]] = None, {}
        self._size, self._nat = model.size(data), model.nat(data)

    def record(self) -> dict[str, Any]:
        """Return all that `resumed` needs, of a run that `is_recorded` and has taken a step."""
        names = "origin", "history", "n_passes", "n_parameters", "converged", "accelerator"
        return {name: getattr(self, name) for name in (*names, "n_starts", "n_agreeing", "is_near")}

    @classmethod
    def resumed(cls, record: dict[str, Any], data: Any) -> "Run":
        """Return the recorded run. Its last E-step is redone, which also tests the data."""
        run = cls(record["origin"], data)
        origin, run.statistics, objective = run._evaluate(run.model)
        vars(run).update(record)
        if not abs(objective - run.history[-1]) <= 16 * origin.rounding(data, objective):
            raise ValueError(
                f"It was made from other data: the objective was {run.history[-1]:.12g}, and "
                f"is now {objective:.12g}."
            )
        run.model = run._updated(origin, run.statistics)
        return run

    def step(self) -> None:
        """Do one iteration."""
        model, statistics, objective = self._extrapolated() or self._plain_step()
        if not math.isfinite(objective):
            raise NotFiniteError(
                f"The objective is {objective} at iteration {len(self.history) + 1}."
            )
        self._counts_before = model.hidden_counts(self.statistics) if self.history else None
        self.history.append(objective)
        self.model, self.statistics = self._updated(model, statistics), statistics
        self.origin = model

    def _updated(self, model: Model, statistics: Statistics) -> Model:
        return model.maximize(model.hastened(statistics) if self.accelerator else statistics)

    def _evaluate(self, model: Model) -> tuple[Model, Statistics, float]:
        self.n_passes += 1
        statistics = model.expect(self.data)
        return model, statistics, float(statistics.log_likelihood + model.log_prior)

    def _plain_step(self) -> tuple[Model, Statistics, float]:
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
            if self.accelerator:
                self.accelerator.reject(shorter)
        return self.origin, self.statistics, self.history[-1]

    def _extrapolated(self) -> tuple[Model, Statistics, float] | None:
        """Try the accelerator's proposal. It stands only if the objective does not fall."""
        if not self.accelerator or not (
            proposal := self.accelerator.propose(self.model, self.history)
        ):
            return None
        try:
            proposal, statistics, objective = self._evaluate(proposal)
        except (CollapseError, ImpossibleDataError):
            objective = -math.inf
        if not self.history[-1] <= objective < math.inf:
            self.accelerator.reject(self.model)
            return None
        self.accelerator.accept()
        return proposal, statistics, objective

    def has_settled(self, nats: float = 0.0) -> bool:
        """Return whether less than `nats`, or than is worth having, remains to be gained."""
        if len(self.history) < 2:
            return False
        objective = self.history[-1]
        if _is_unchanged(objective, self.history[-2]):
            return True
        gain = abs(objective - self.history[-2])
        if self._has_same_counts() and gain <= self._rounding(objective):
            return True
        if (remaining := remaining_gain(self.history, self.is_near)) == math.inf:
            return False
        self.n_parameters = self.n_parameters or self.model.n_parameters
        n_terms = math.inf if self.is_near else self.n_passes * self._size
        enough = max(nats, tolerance(self.n_parameters, n_terms))
        return remaining <= self._nat * enough or remaining <= self._rounding(objective)

    def small_gain(self, tol: float | None, n_parameters: int, n_passes: int) -> float:
        """Return the largest gain of a step after which the run may count as converged.

        It holds for the first `n_passes`, and leaves out gains that are within rounding.
        """
        self.n_parameters = n_parameters
        n_terms = math.inf if self.is_near else n_passes * self._size
        return self._nat * tolerance(n_parameters, n_terms) if tol is None else tol

    def _has_same_counts(self) -> bool:
        """Return whether no posterior seems to have moved, as when each is 0 or 1."""
        if self._counts_before is None:
            return False
        counts: Any = self.model.hidden_counts(self.statistics)
        return self._counts_before.tobytes() == counts.tobytes()

    def _rounding(self, objective: float) -> float:
        return self._once("rounding", lambda: self.model.rounding(self.data, objective))

    @property
    def collapse_penalty(self) -> float:
        """How much of the latest objective is owed to collapsed components."""
        return self._once("penalty", lambda: self.model.collapse_penalty(self.statistics))

    def _once(self, name: str, compute: Callable[[], float]) -> float:
        """Return a value that is worked out once for each model."""
        if self._of_model[0] is not self.model:
            self._of_model = self.model, {}
        if name not in (known := self._of_model[1]):
            known[name] = compute()
        return known[name]

    def has_converged(self, tol: float | None, previous: float | None = None) -> bool:
        """Return whether to stop after the latest iteration. `previous` is as for `iterate`."""
        history = self.history
        before = history[-2] if len(history) > 1 else math.inf if previous is None else previous
        if tol is None:
            return _is_unchanged(history[-1], before) or self.has_settled()
        return abs(history[-1] - before) < tol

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
            self.converged = self.has_converged(tol, previous)
            self.interrupted = bool(callback and callback(self))

    def report(self, max_iter: int, tol: float | None) -> None:
        """Warn of a fall in the objective, or of a run that ran out of iterations."""
        if falls := [before - after for before, after in itertools.pairwise(self.history)]:
            objective, fall = self.history[-1], max(falls)
            excess = fall - 1e-9 * abs(objective)
            if excess > 0 and self.model.is_monotone and excess > 16 * self._rounding(objective):
                warn(
                    f"The objective fell by {fall:.3g} at iteration {falls.index(fall) + 2}, "
                    "which is more than rounding: the update does not maximise it.",
                    ConvergenceWarning,
                )
        if self.history and not (self.converged or self.interrupted) and (tol is None or tol > 0):
            warn(
                f"The fit did not converge in {max_iter} iterations. Increase max_iter (for an "
                "HMM, n_iter).",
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
        The model with its initial parameters.
    data : object
        Passed to the model's `expect`.
    max_iter : int
        The maximum number of iterations.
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
        The fitted `model`, the `history` of the objective, and whether the fit `converged`.
    """
    check_integer("max_iter", max_iter, 0)
    if tol is not None:
        check_number("tol", tol)
    fit = Run(model, data, accelerate)
    fit.iterate(max_iter, tol, lambda _: notify(callback, fit, lambda model: model))
    fit.report(max_iter, tol)
    return Result(fit.model, np.array(fit.history), fit.converged)


def notify(callback: Callback | None, fit: Run, present: Callable[[Any], Any]) -> bool:
    """Tell a user's callback of the latest iteration, and return whether it asks to stop."""
    model = fit.model
    iteration = Iteration(len(fit.history), fit.history[-1], lambda: present(model))
    return bool(callback and callback(iteration))
