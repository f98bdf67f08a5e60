"""The base of every estimator: settings, threads, column checks, and atomic attribute updates."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ..data import Dataset
from ..summary import Summary, summarize
from .routing import Routed
from .threads import on_own_threads

ABSENT: Any = object()  # as the value of an attribute to publish, removes it
IMMUTABLE = frozenset([type(None), bool, int, float, str])


class Estimator(Routed):
    """An object that learns attributes, whose names end in an underscore, from data.

    While one of its public methods or properties runs, `n_threads` holds for every kernel.
    """

    n_threads: int | None = None
    n_features_in_: int
    feature_names_in_: np.ndarray
    _command_reading: dict[str, Any]  # how the command read the training data

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, member in vars(cls).items():
            if name.startswith("_") or name == "n_threads":
                continue
            if inspect.isfunction(member):
                setattr(cls, name, on_own_threads(member))
            elif isinstance(member, property) and member.fget:
                setter = member.fset and on_own_threads(member.fset)
                setattr(cls, name, property(on_own_threads(member.fget), setter, member.fdel))

    def summary(self, limit: int | None = 20, *, errors: Any = None) -> Summary:
        """Return a report of the settings, the outcome of the fit and the parameters.

        Parameters
        ----------
        limit : int or None
            The maximum number of rows, and of columns, to show of each table. None shows all.
        errors : StandardErrors, optional
            The result of `standard_errors`, to show in brackets beside the values.

        Returns
        -------
        str
            The report. Its attribute `tables` maps each table's title to a dict of columns, which
            ``pandas.DataFrame`` accepts.
        """
        return summarize(self._view(), limit, errors)

    def _publish(self, attributes: Mapping[str, object]) -> Self:
        """Set attributes in one step: an interrupt or another thread sees all or none of them."""
        merged = {**vars(self), **attributes}
        present = {name: value for name, value in merged.items() if value is not ABSENT}
        object.__setattr__(self, "__dict__", present)
        return self

    def _view(self, attributes: dict[str, Any] | None = None) -> Self:
        """Return a snapshot of the given or current attributes, which no later fit changes."""
        view = object.__new__(type(self))
        object.__setattr__(view, "__dict__", vars(self) if attributes is None else attributes)
        return view

    def _unfitted(self) -> Self:
        """Return a copy with the same settings. A setting that is a fitted model stays fitted."""
        learnt = ("_cache", "_history_weights")
        kept = {n: v for n, v in vars(self).items() if not n.endswith("_") and n not in learnt}
        return self._view(deep_copy(kept))


def deep_copy(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return a deep copy, in a fraction of the time that `copy.deepcopy` takes."""
    changeable = {name: value for name, value in attributes.items() if type(value) not in IMMUTABLE}
    return attributes | (changeable and copy.deepcopy(changeable))


def check_columns(
    estimator: Estimator,
    attributes: Mapping[str, Any],
    data: Dataset,
    n_features: int | None = None,
) -> None:
    """Check that the data have the columns of the fit, or `n_features` columns if given."""
    if data.names is not None:
        fitted = attributes.get("feature_names_in_", data.names)
        if list(data.names) != list(fitted):
            raise ValueError(
                f"The columns of X are {list(data.names)}, but the feature names should match "
                f"those that were passed during fit: {list(fitted)}. Select those columns, in "
                "that order."
            )
    n_features = n_features or attributes.get("n_features_in_")
    if n_features not in (None, data.n_features):
        raise ValueError(
            f"X has {data.n_features} features, but {type(estimator).__name__} is expecting "
            f"{n_features} features as input."
        )


def columns_of(data: Dataset) -> dict[str, object]:
    """Return the attributes that remember the columns of the training data."""
    names = ABSENT if data.names is None else np.array(data.names, dtype=object)
    is_named = data.names is not None and len(set(data.names)) == data.n_features
    coded = getattr(data, "symbols", {}).items()  # utterances and speakers have none
    symbols = {names[j] if is_named else j: own for j, own in coded} or ABSENT
    return {"n_features_in_": data.n_features, "feature_names_in_": names, "symbols_": symbols}
