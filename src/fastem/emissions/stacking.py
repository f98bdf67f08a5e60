"""Stacking the components of many models into one emission, to fit them together."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self, TypeVar

import numpy as np

from ..em.statistics import Statistics
from .compiled import CompiledEmission


class Stackable(CompiledEmission):
    """A family whose kernel scores a range of components at the cost of that range alone.

    In a stack, whatever `prepare` measured has a first axis over the components, as the parameters
    have.
    """

    _measured: ClassVar[tuple[str, ...]] = ()  # the attributes that `prepare` sets

    @abstractmethod
    def _can_stack(self) -> bool:
        """Return whether these settings tie no component to those of another model."""

    @abstractmethod
    def _centred_on(self, rows: np.ndarray) -> Self:
        """Return parameters under which to tally a partition: a component on each row, (K, D)."""

    @abstractmethod
    def _collapse_penalties(self, statistics: Statistics) -> np.ndarray:
        """Return the log-likelihood that each component gains by collapsing, (K,)."""

    def _per_component(self) -> dict[str, np.ndarray]:
        """Return all that a stack has for each component."""
        names = (*self._kinds, *self._measured)
        return {name: value for name in names if (value := getattr(self, name)) is not None}


Family = TypeVar("Family", bound=Stackable)


def stacked(emissions: Sequence[Family], size: int) -> Family:
    """Join emissions that have `size` components each, and differ only in their arrays."""
    first = emissions[0]
    arrays = {
        name: np.array([getattr(own, name) for own in emissions]).repeat(size, axis=0)
        if name in first._measured
        else np.concatenate([getattr(own, name) for own in emissions])
        for name in first._per_component()
    }
    return first.replace(**arrays)._tied_within(size)


def taken(emission: Family, components: np.ndarray) -> Family:
    """Return some components of a stack."""
    arrays = emission._per_component()
    return emission.replace(**{name: own.take(components, 0) for name, own in arrays.items()})
