"""Running many fits of one kind. Small ones are stacked, and iterated in one kernel call."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

from ..em.loop import Run
from ..inference.stack import MixtureStack
from ..inference.stack_runs import finish
from ..start.climbing import FAILED
from ..start.together import search_together
from .base import Estimator, deep_copy
from .fit import Fitting, better, complete

About = Callable[[int], AbstractContextManager[None]]

# A stack of this size shares the cost of Python well, and still stays in the cache.
MOST_SETS, MOST_VALUES = 512, 200_000


def complete_many(fittings: Iterable[tuple[int, Fitting]], about: About) -> None:
    """Complete numbered fits with the same settings. `about(index)` labels each one's messages."""
    waiting: dict[tuple[int, bool], dict[int, Fitting]] = {}
    for index, fitting in fittings:
        if not fitting.plan.is_stackable or fitting.interval:
            with about(index):
                complete(fitting)
            continue
        kind = fitting.plan.data.n_features, fitting.plan.entry is None
        waiting.setdefault(kind, {})[index] = fitting
        if _is_full(waiting[kind]):
            _complete_together(waiting.pop(kind), about)
    for group in waiting.values():
        _complete_together(group, about)


def _is_full(group: dict[int, Fitting]) -> bool:
    latest = next(reversed(group.values()))
    return len(group) >= MOST_SETS or len(group) * latest.plan.data.X.size > MOST_VALUES


def _complete_together(group: dict[int, Fitting], about: About) -> None:
    """Complete fits that have the same settings, as the members of one stack."""
    best: dict[int, Run] = {}
    try:
        for _ in range(next(iter(group.values())).n_attempts):
            best = {index: better(run, best.get(index)) for index, run in _attempt(group).items()}
    except FAILED:  # fit them one at a time instead, so that the error names the right one
        best = {}
    for index, own in group.items():
        with about(index):
            own.conclude(best[index]) if best else complete(own)


def _attempt(group: dict[int, Fitting]) -> dict[int, Run]:
    """Return a finished run for each fit."""
    fittings, runs = list(group.values()), []
    found: list[Any] = [None] * len(group)
    if entries := [own.plan.entry for own in fittings if own.plan.entry]:
        found = search_together(entries, [own.rng for own in fittings])
    for own, start in zip(fittings, found, strict=True):
        start_alone = own.plan.entry.start_alone if own.plan.entry else own.plan.start
        runs.append(own.run_from(start or start_alone(own.rng)))
    stack = MixtureStack.of([run.model for run in runs], [run.data for run in runs])
    finish(runs, stack, fittings[0].max_iter, [(own.tol, own.plan.previous) for own in fittings])
    return dict(zip(group, runs, strict=True))


def copied(estimator: Estimator) -> Any:
    """Return a deep copy of an estimator."""
    attributes = {name: own for name, own in vars(estimator).items() if name != "_cache"}
    return estimator._view(deep_copy(attributes))
