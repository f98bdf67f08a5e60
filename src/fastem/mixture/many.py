"""Fitting one kind of model to many data sets."""

import copy
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from ..data import Data
from ..data.channels import CHANNELS
from ..em.loop import Run
from ..em.stack import advance
from ..estimator.base import Estimator
from ..estimator.fit import Fitting, better, complete
from ..estimator.threads import on_threads_of, with_blas_alike
from ..exceptions import concerning
from ..inference.stack import MixtureStack
from ..start.climbing import FAILED
from ..start.together import search_together
from .base import BaseMixture

Copied = TypeVar("Copied", bound=Estimator)

# A stack of this size shares the cost of Python well, and still stays in the cache.
MOST_SETS, MOST_VALUES = 512, 200_000
IMMUTABLE = frozenset([type(None), bool, int, float, str])


@on_threads_of("estimator")
@with_blas_alike
def fit_many(
    estimator: Copied, datasets: Iterable[Data], **arguments: Iterable[Any] | None
) -> list[Copied]:
    """Fit a copy of an estimator to each of many data sets.

    Parameters
    ----------
    estimator : estimator
        Supplies the settings, and any start. It is left as it is.
    datasets : iterable
        Each is an `X` for the estimator's `fit`. They may differ in size and in units.
    **arguments : iterable
        Other arguments of `fit`, such as `sample_weight` or `lengths`, each with an entry for
        every data set.

    Returns
    -------
    list of estimator
        In the order of the data sets. Errors and warnings name the one that they concern.

    Examples
    --------
    >>> groups = np.random.default_rng(0).normal(size=(300, 200, 1))
    >>> len(fastem.fit_many(fastem.GaussianMixture(2), groups))
    300
    """
    if not (isinstance(estimator, Estimator) and hasattr(estimator, "fit")):
        raise ValueError(
            "estimator must be one of fastem's, such as fastem.GaussianMixture(2), "
            f"not {estimator!r}."
        )
    calls = _calls(datasets, arguments)
    copies = [_copied(estimator) for _ in calls]
    waiting: dict[tuple[int, bool], dict[int, Fitting]] = {}
    for index, (own, (X, keywords)) in enumerate(zip(copies, calls, strict=True)):
        with _concerning(index):
            if type(own).fit is not BaseMixture.fit or not set(keywords) <= set(CHANNELS):
                own.fit(X, **keywords)
                continue
            fitting = Fitting(own, own._read_data(X, None, **keywords))
            if not fitting.plan.is_stackable or fitting.interval:
                complete(fitting)
            else:
                kind = fitting.plan.data.n_features, fitting.plan.entry is None
                waiting.setdefault(kind, {})[index] = fitting
        for kind in [kind for kind, group in waiting.items() if _is_full(group)]:
            _complete_together(waiting.pop(kind))
    for group in waiting.values():
        _complete_together(group)
    return copies


def _concerning(index: int) -> AbstractContextManager[None]:
    return concerning(f"datasets[{index}]")


def _is_full(group: dict[int, Fitting]) -> bool:
    latest = next(reversed(group.values()))
    return len(group) >= MOST_SETS or len(group) * latest.plan.data.X.size > MOST_VALUES


def _complete_together(group: dict[int, Fitting]) -> None:
    """Complete fits that have the same settings, as the members of one stack."""
    best: dict[int, Run] = {}
    try:
        for _ in range(next(iter(group.values())).n_attempts):
            best = {index: better(run, best.get(index)) for index, run in _attempt(group).items()}
    except FAILED:  # alone, the one that is at fault can be named
        best = {}
    for index, own in group.items():
        with _concerning(index):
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
    advance(runs, stack, fittings[0].max_iter, [(own.tol, own.plan.previous) for own in fittings])
    for own, run in zip(fittings, runs, strict=True):
        run.iterate(own.max_iter, own.tol)
    return dict(zip(group, runs, strict=True))


def _calls(
    datasets: Iterable[Data], arguments: Mapping[str, Iterable[Any] | None]
) -> list[tuple[Data, dict[str, Any]]]:
    """Return each data set with its own arguments."""
    sets = _listed("datasets", datasets)
    given = {name: _listed(name, own) for name, own in arguments.items() if own is not None}
    for name, entries in given.items():
        if len(entries) != len(sets):
            raise ValueError(
                f"{name} must have an entry for each of the {len(sets)} data sets, but has "
                f"{len(entries)}."
            )
    return [(X, {name: own[i] for name, own in given.items()}) for i, X in enumerate(sets)]


def _listed(name: str, entries: Iterable[Any]) -> list[Any]:
    # Going through a dict or a data frame would give its keys.
    has_keys = isinstance(entries, Mapping) or hasattr(type(entries), "columns")
    if has_keys or isinstance(entries, str) or not isinstance(entries, Iterable):
        raise ValueError(
            f"{name} must be a list with an entry for each data set, not of type "
            f"{type(entries).__name__}."
        )
    return list(entries)


def _copied(estimator: Copied) -> Any:
    """Return a deep copy, in a fraction of the time that `copy.deepcopy` takes."""
    attributes = {
        name: value if type(value) in IMMUTABLE else copy.deepcopy(value)
        for name, value in vars(estimator).items()
        if name != "_cache"
    }
    return estimator._view(attributes)
