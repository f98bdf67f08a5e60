"""Families whose log-density is linear in a few features of each column."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ..em.statistics import Statistics
from .compiled import ColumnEmission


class LinearEmission(ColumnEmission):
    """An emission on the linear kernel.

    Attributes
    ----------
    family : str
        The kernel's name for the features.
    sums : tuple of str
        What to call the features' sums. The last counts the observed values.
    """

    family: str
    sums: tuple[str, ...] = ("totals", "seen")

    @abstractmethod
    def coefficients(self) -> tuple[np.ndarray, ...]:
        """Return each feature's coefficients, (K, D)."""

    def build_kernel(self, core: Any, has_gaps: bool) -> Any:
        coefficients = np.hstack(self.coefficients())
        return core.Linear(core.Family[self.family], coefficients, self.n_features, has_gaps)

    def unpack(self, totals: np.ndarray) -> Statistics:
        table = totals.reshape(self.n_components, -1)
        sums = table[:, 1:].reshape(len(table), len(self.sums), -1).swapaxes(0, 1)
        return Statistics(counts=table[:, 0], **dict(zip(self.sums, sums, strict=True)))
