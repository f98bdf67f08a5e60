"""Emissions whose rows depend on covariates."""

import functools
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from ..data import Dataset
from .base import Emission
from .design import Design


class Conditional(Emission):
    """An emission that puts covariates before each row, as its *leading* columns."""

    _rows: np.ndarray | None = None  # the leading columns of the rows to draw or to forecast

    @abstractmethod
    def _designs(self) -> list[Design]:
        """Return what makes the leading columns, in their order."""

    @abstractmethod
    def _means_at(self, components: np.ndarray, leading: np.ndarray) -> np.ndarray:
        """Return the expected rows, given each one's component, (n,), and leading columns."""

    def _with_leading(self, frames: Dataset) -> Dataset:
        for design in reversed(self._designs()):
            frames = design.before(frames)
        return frames

    def _given(self, rows: Dataset) -> Self:
        columns = [design.matrix(rows) for design in self._designs()]
        return self.replace(_rows=np.hstack(columns)) if columns else self

    def _given_rows(self, n_rows: int) -> np.ndarray:
        """Return the leading columns of the rows that are to be drawn or forecast."""
        if self._rows is not None:
            return self._rows
        if designs := self._designs():
            raise ValueError(
                f"The emission depends on the covariate {designs[0].terms[0]!r}, so pass "
                "covariates= to the model's method."
            )
        return np.empty((n_rows, 0))

    def _mixed_means(self, shares: np.ndarray, leading: np.ndarray) -> np.ndarray:
        """Return the expected rows, given each one's probabilities of the components, (n, K)."""
        each = (self._means_at(np.full(len(shares), k), leading) for k in range(shares.shape[1]))
        terms = (share[:, None] * means for share, means in zip(shares.T, each, strict=True))
        return functools.reduce(np.add, terms)

    def _forecast(self, states: np.ndarray, transmat: Any, recent: np.ndarray) -> np.ndarray:
        return self._mixed_means(states, self._given_rows(len(states)))

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        # Return arranged rows, with each NaN replaced by its expectation under `posteriors`.
        leading, cells = np.hsplit(X, [sum(len(design.names) for design in self._designs())])
        filled = self._fillers(self._mixed_means(posteriors, leading), cells.shape[1])
        return np.hstack([leading, np.where(np.isnan(cells), filled, cells)])

    def _fillers(self, means: np.ndarray, n_columns: int) -> np.ndarray:
        return means
