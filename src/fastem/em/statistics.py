"""Sufficient statistics that add up."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..storage.files import Storable


class Statistics(Storable):
    """Named sums over data. Those of parts add up to those of the whole.

    ``a + b``, ``sum(parts)`` and ``0.5 * a`` act on every member.

    Those from an estimator's `accumulate` know the parameters that they were taken under. A sum of
    statistics from different parameters is refused, and so is an `update` of another model. Scaling
    those of a mixture or an HMM lifts that check, for online EM.

    Parameters
    ----------
    **sums : float, array or Statistics
        Each becomes an attribute.
    """

    __slots__ = ("_origin",)  # apart from the members
    _has_schema = False  # each model and emission has members of its own
    outlives_parameters = True  # whether the sums keep their meaning as the model moves on
    __array_ufunc__ = None  # so that a NumPy scalar defers to __rmul__

    def __init__(self, **sums: Any) -> None:
        self.__dict__ = sums
        self._origin: str | None = None

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    @property
    def origin(self) -> str | None:
        """A digest of the parameters that these were taken under, if that is known."""
        return self._origin

    def with_origin(self, origin: str | None) -> Self:
        """Set `origin`, and return these statistics."""
        self._origin = origin
        return self

    def require_origin(self, origin: str | None) -> None:
        """Raise a ValueError if these must not meet the parameters that have this digest."""
        if self.origin and origin and self.origin != origin:
            raise ValueError(
                "The statistics were taken under other parameters, such as those of another "
                "model or an earlier iteration. Accumulate them all again with the present model."
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"_origin": self._origin} if self._origin else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._origin = vars(self).pop("_origin", None)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some members changed."""
        return type(self)(**{**vars(self), **changes}).with_origin(self.origin)

    def layout(self) -> dict[str, Any]:
        """Return the members' shapes, which must agree for statistics to be combined."""
        return {
            name: value.layout() if isinstance(value, Statistics) else np.shape(value)
            for name, value in vars(self).items()
        }

    def __add__(self, other: Any) -> Self:
        if isinstance(other, int) and other == 0:
            return self
        if type(other) is not type(self):
            return NotImplemented
        if self.layout() != other.layout():
            raise ValueError(
                "These statistics come from models of different kinds or sizes: "
                f"{self.layout()} and {other.layout()}."
            )
        self.require_origin(other.origin)
        return self._plus(other).with_origin(self.origin or other.origin)

    __radd__ = __add__

    def _plus(self, other: Self) -> Self:
        return type(self)(**{name: mine + vars(other)[name] for name, mine in vars(self).items()})

    def __mul__(self, factor: float) -> Self:
        scaled = type(self)(**{name: value * factor for name, value in vars(self).items()})
        return scaled.with_origin(None if self.outlives_parameters else self.origin)

    __rmul__ = __mul__
