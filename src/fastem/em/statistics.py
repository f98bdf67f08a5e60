"""Sufficient statistics that add up."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..storage.files import Storable


class Statistics(Storable):
    """Sufficient statistics: named sums over the data, which can be added across batches.

    ``a + b``, ``sum(parts)`` and ``0.5 * a`` act on every member.

    Statistics from an estimator's `accumulate` record the parameters that they were computed with.
    Adding statistics from different parameters raises an error, and so does passing them to another
    model's `update`. For online EM, multiplying a mixture's or an HMM's statistics by a number
    removes that check.

    Parameters
    ----------
    **sums : float, array or Statistics
        Each becomes an attribute.

    Examples
    --------
    >>> total = fastem.Statistics(n=2, sums=np.ones(2)) + fastem.Statistics(n=3, sums=np.ones(2))
    >>> total.n, total.sums
    (5, array([2., 2.]))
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
        """A hash of the parameters that these statistics were computed with, or None if unknown."""
        return self._origin

    def with_origin(self, origin: str | None) -> Self:
        """Set `origin`, in place.

        Parameters
        ----------
        origin : str or None
            A hash of a model's parameters. None matches any parameters.

        Returns
        -------
        self
            These statistics.
        """
        self._origin = origin
        return self

    def require_origin(self, origin: str | None) -> None:
        """Raise a ValueError if these statistics were computed with other parameters.

        Parameters
        ----------
        origin
            As for `with_origin`.
        """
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
        """Return a copy with some members changed.

        Parameters
        ----------
        **changes : float, array or Statistics
            The new values, by name.

        Returns
        -------
        Statistics
            The copy. It shares the other members with these statistics.
        """
        return type(self)(**{**vars(self), **changes}).with_origin(self.origin)

    def layout(self) -> dict[str, Any]:
        """Return the members' shapes, which must agree for statistics to be added.

        Returns
        -------
        dict
            Maps each name to a shape or, for nested statistics, to another such dict.
        """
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
