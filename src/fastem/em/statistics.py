"""Sufficient statistics that add up."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .files import Storable


class Statistics(Storable):
    """Named sums over data. Those of parts add up to those of the whole.

    ``a + b``, ``sum(parts)`` and ``0.5 * a`` act on every member.

    Parameters
    ----------
    **sums : float, array or Statistics
        Each becomes an attribute.
    """

    __array_ufunc__ = None  # so that a NumPy scalar defers to __rmul__

    def __init__(self, **sums: Any) -> None:
        vars(self).update(sums)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some members changed."""
        return type(self)(**{**vars(self), **changes})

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
        return self._plus(other)

    __radd__ = __add__

    def _plus(self, other: Self) -> Self:
        return type(self)(**{name: mine + vars(other)[name] for name, mine in vars(self).items()})

    def __mul__(self, factor: float) -> Self:
        return type(self)(**{name: value * factor for name, value in vars(self).items()})

    __rmul__ = __mul__
