"""Families that are given as a formula for one cell, and scored by one kernel."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from .._core import Kernels
from ..data import Dataset
from ..data.checks import is_count
from ..data.dataset import OUT_OF_RANGE
from ..em.statistics import Statistics
from .base import Member
from .columnwise import ColumnEmission
from .expressions import Cell, Columns, Expression, compile_formula


class Support(NamedTuple):
    """The values that a family allows, and a transform that makes them roughly Gaussian."""

    description: str
    test: Callable[[np.ndarray], np.ndarray]
    view: Callable[[np.ndarray], np.ndarray]
    advice: str = OUT_OF_RANGE

    def require(self, frames: Dataset) -> None:
        """Raise a ValueError that names the first value outside the support."""
        frames.require(self.test, self.description, self.advice)


SupportName = Literal["real", "positive", "non-negative", "counts", "proportions"]
FOR_ZEROS = f"{OUT_OF_RANGE} ZeroInflated(...) allows zeros."
SUPPORTS = {
    "real": Support("numbers", np.isfinite, np.asarray),
    "positive": Support("positive values", lambda X: X > 0, np.log, FOR_ZEROS),
    "non-negative": Support("non-negative values", lambda X: X >= 0, np.sqrt),
    "counts": Support("counts (whole and non-negative)", is_count, np.sqrt),
    "proportions": Support(
        "values strictly between 0 and 1",
        lambda X: (X > 0) & (X < 1),
        lambda X: np.log(X / (1 - X)),
        FOR_ZEROS,
    ),
}


class FormulaEmission(ColumnEmission):
    """Independent columns, each of whose cells follows one formula.

    A wrapper, such as `ZeroInflated`, builds its formula from that of another family.
    """

    support: ClassVar[SupportName] = "real"
    _cell_cost = 30.0  # vector operations, for each component

    @abstractmethod
    def _cell(self, x: Expression) -> Cell:
        """Return the formula, which may use arrays of shape (D,) or (K, D)."""

    @abstractmethod
    def _statistics(self, counts: np.ndarray, sums: np.ndarray) -> Statistics:
        """Name the sums, (K, D, any), of the formula's terms."""

    @property
    def _leading(self) -> Columns:
        """What the arranged rows hold before the cells."""
        return Columns()

    @property
    def _shape(self) -> tuple[int, int]:
        """K and D."""
        return next(iter(self._own_arrays().values())).shape[:2]

    def build_kernel(self, core: Kernels, has_missing: bool) -> "Kernels.Emission":
        return compile_formula(core, self._cell, self._shape, self._leading)

    def unpack(self, totals: np.ndarray) -> Statistics:
        return self._statistics(*split_totals(totals, self._shape))

    def _cost(self, n_features: int) -> float:
        return self._cell_cost * n_features + 20

    def _members(self) -> list[Member]:
        n_leading, n_cells = self._leading.width, self.n_features
        return [
            Member(self, slice(0, n_leading + n_cells) if n_leading and n_cells else slice(None))
        ]

    def arrange(self, frames: Dataset) -> Dataset:
        # Check that the values are possible, and put any covariates before them.
        if self.support not in SUPPORTS:
            raise ValueError(f"support must be one of {list(SUPPORTS)}, not {self.support!r}.")
        SUPPORTS[self.support].require(frames)
        return self._with_leading(frames)

    def _with_leading(self, frames: Dataset) -> Dataset:
        return frames

    def _views(self, X: np.ndarray) -> list[np.ndarray]:
        view = SUPPORTS[self.support].view(X)
        return [view] if self.support == "real" else [view, X]


def split_totals(totals: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return a formula's totals as the counts, (K,), and the sums of its terms, (K, D, any)."""
    table = totals.reshape(shape[0], -1)
    return table[:, 0], table[:, 1:].reshape(*shape, -1)
