"""Fitting one kind of model to many data sets."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from ..data import Data
from ..exceptions import concerning
from .base import Estimator

Copied = TypeVar("Copied", bound=Estimator)

IMMUTABLE = frozenset([type(None), bool, int, float, str])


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
    fitted: list[Any] = []
    for index, (X, keywords) in enumerate(_calls(datasets, arguments)):
        with concerning(f"datasets[{index}]"):
            fitted.append(_copied(estimator).fit(X, **keywords))
    return fitted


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
