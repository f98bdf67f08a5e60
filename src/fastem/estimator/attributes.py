"""An estimator's table of attributes, and noticing when the user has edited them."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import kernels
from ..data.checks import is_sparse
from ..em.model import Estimable
from ..emissions.noise import without_noise
from ..parameters.tree import Node, walk

_same_bytes = kernels().same_bytes


class Attribute(NamedTuple):
    """One row of the table that says how an estimator shows its model.

    Attributes
    ----------
    name : str
    get : callable
        Takes the model, and returns a value that shares no memory with it, or `ABSENT`.
    parameter : str
        What `frozen` calls it.
    letter : str
        What hmmlearn's `params` and `init_params` call it.
    is_needed : bool
        Whether there is no model without it.
    """

    name: str
    get: Callable[[Any], object]
    parameter: str = ""
    letter: str = ""
    is_needed: bool = True


def emitted(name: str, parameter: str, letter: str = "") -> Attribute:
    """Return the row for a parameter of the emission that is shown as it is."""
    return Attribute(
        name, lambda model: model.emission.arrays()[parameter].copy(), parameter, letter
    )


def optional(name: str, get: Callable[[Any], object]) -> Attribute:
    """Return the row for an attribute that a model can do without."""
    return Attribute(name, get, is_needed=False)


def attribute_names(table: Iterable[Attribute]) -> dict[str, str]:
    """Return the attribute of each parameter, by which errors are to call it."""
    return {row.parameter: row.name for row in table}


N_FEATURES = optional("n_features_in_", lambda model: model.n_features)
EMISSION = Attribute("emission_", lambda model: copy.deepcopy(model.emission), "components", "e")
FLOOR = optional("variance_floor_", lambda model: without_noise(model.emission).floor)


def compact_covariances(model: Any) -> np.ndarray:
    """Return a Gaussian emission's covariances in scikit-learn's shape."""
    gaussian = without_noise(model.emission)
    return gaussian.form.compact(gaussian.covariances)


class Cache:
    """A model, and what the attributes held when it was made from them, or they from it."""

    def __init__(self, model: Estimable, names: Sequence[str], attributes: Mapping[str, Any]):
        self.model, self.names = model, names
        self.snapshots = [array.tobytes() for array in arrays_in(attributes, names)]
        self.members = _members(attributes, names)
        self._digest = ""

    def has_same_parameters(self, attributes: Mapping[str, Any]) -> bool:
        """Return whether no parameter has been edited in place."""
        return _same_bytes(map(attributes.get, self.names), self.snapshots) or _same_bytes(
            arrays_in(attributes, self.names), self.snapshots
        )

    def has_same_settings(self, attributes: Mapping[str, Any]) -> bool:
        """Return whether no setting of an emission, or of any of its parts, has been edited."""
        members = _members(attributes, self.names)
        return len(members) == len(self.members) and all(map(_is_same, members, self.members))

    @property
    def digest(self) -> str:
        """A hash of the parameters, which statistics carry so that stale ones are refused."""
        self._digest = self._digest or hashlib.sha256(b"".join(self.snapshots)).hexdigest()[:32]
        return self._digest


def arrays_in(attributes: Mapping[str, Any], names: Iterable[str]) -> list[np.ndarray]:
    """Return all the numbers that the named attributes hold."""
    found: list[Any] = []
    for value in (attributes[name] for name in names if name in attributes):
        if hasattr(value, "arrays"):
            found.extend(value.arrays().values())
        else:
            found.append(value.tocsr().data if is_sparse(value) else value)
    return list(map(np.ascontiguousarray, found))


def _members(attributes: Mapping[str, Any], names: Iterable[str]) -> list[object]:
    """Return all that the nodes of any emission hold. A setting that is an array is its bytes."""
    trees = (value for name in names if isinstance(value := attributes.get(name), Node))
    found: list[object] = []
    for node in (node for root in trees for node in walk(root)):
        parameters = node._kinds
        for name, value in vars(node).copy().items():
            if name != "_cache":
                found += [value] if name in parameters else _leaves(value)
    return found


def _leaves(value: object) -> list[object]:
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value.tobytes() if isinstance(value, np.ndarray) else value]


def _is_same(now: object, before: object) -> bool:
    return now is before or (type(now) is type(before) is bytes and now == before)
