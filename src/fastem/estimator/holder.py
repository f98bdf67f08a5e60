"""Between an estimator's attributes and its model."""

import copy
import hashlib
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from .._core import kernels
from ..data import Dataset
from ..data.checks import is_sparse
from ..em.statistics import Statistics
from ..exceptions import not_fitted
from ..storage.settings import Configurable
from .columns import Columnar

FIT_RECORD = ("history_", "_history_weights", "converged_", "collapsed_", "n_iter_", "statistics_")


class ModelHolder(Columnar, ABC):
    """Keeps a model's parameters in attributes, where users may also set or edit them.

    They are checked, and turned into a model, when they have changed since the last call.
    """

    n_components: int
    statistics_: Statistics

    @property
    @abstractmethod
    def _parameter_names(self) -> tuple[str, ...]:
        """The attributes that a usable model has."""

    @abstractmethod
    def _read_model(self) -> Any:
        """Check the attributes, and return their model."""

    @abstractmethod
    def _write_model(self, model: Any) -> None:
        """Set the attributes."""

    @abstractmethod
    def _check_settings(self) -> None:
        """Raise a ValueError for a bad setting."""

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self).pop("_cache", None)
        if name.endswith("_") and "statistics_" in vars(self) and name in self._parameter_names:
            del self.statistics_  # they would pull online EM back to the old parameters
        super().__setattr__(name, value)

    def __sklearn_is_fitted__(self) -> bool:
        return all(vars(self).get(name) is not None for name in self._parameter_names)

    def _model(self) -> Any:
        attributes = vars(self)
        if "_cache" in attributes:
            model, snapshots, _ = attributes["_cache"]
            same, values = kernels().same_bytes, map(attributes.get, self._parameter_names)
            if same(values, snapshots) or same(self._parameter_arrays(), snapshots):
                return model
            attributes.pop("statistics_", None)
        if not self.__sklearn_is_fitted__():
            unset = [name for name in self._parameter_names if attributes.get(name) is None]
            raise not_fitted(self, f"Call fit, or set {', '.join(unset)}")
        self._check_settings()
        return self._remember(self._read_model())

    def _parameter_arrays(self) -> list[np.ndarray]:
        found: list[Any] = []
        value: Any
        for value in map(vars(self).get, self._parameter_names):
            if isinstance(value, np.ndarray):
                found.append(value)
            elif isinstance(value, Configurable):
                found.extend(value.arrays().values())  # type: ignore[attr-defined]
            else:
                found.append(value.tocsr().data if is_sparse(value) else value)
        return list(map(np.ascontiguousarray, found))

    def _remember(self, model: Any) -> Any:
        """Cache the model, with the bytes that would show an edit in place."""
        vars(self)["_cache"] = model, [array.tobytes() for array in self._parameter_arrays()], []
        return model

    def _with_model(self, model: Any) -> Self:
        """Return a copy that has this model, and no record of a fit."""
        twin = copy.copy(self)
        for name in FIT_RECORD:
            vars(twin).pop(name, None)
        twin.n_components = model.n_components
        twin._write_model(model)
        return twin

    def _bind(self, data: Dataset) -> tuple[Any, Any]:
        """Return the model, and the data checked against it and arranged for it."""
        model = self._model()
        self._check_columns(data, model.n_features)
        return model, model.arrange(data)

    def _origin(self) -> str:
        """Return a digest of the parameters, by which statistics say what they were taken under."""
        self._model()
        _, snapshots, known = vars(self)["_cache"]
        if not known:
            known.append(hashlib.sha256(b"".join(snapshots)).hexdigest()[:32])
        return known[0]
