"""Wrappers that replace a family during a pass over data that have errors or bounds."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._core import Kernels
from ..data import Dataset
from ..data.dataset import BLOCK_VALUES, Index
from ..em.statistics import Statistics
from ..parameters import matrices
from ..parameters.constraints import Real
from ..parameters.tree import kinds
from .base import Emission, Member
from .compiled import CompiledEmission
from .deconvolved import Deconvolved
from .gaussian import Gaussian


class Measured(Emission):
    """A wrapped family. Each row holds the family's values, followed by their errors or bounds.

    Its statistics are those that the family's own update takes.

    Parameters
    ----------
    family : Emission
    columns : ndarray
        Which of the user's columns are the family's.
    data : Dataset
    """

    _has_schema = False  # it is never stored
    _kinds: Mapping[str, Real] = {}
    allows_gaps = True
    width: int  # of its rows

    def __init__(self, family: Any, columns: np.ndarray, data: Dataset) -> None:
        self.family, self.columns = family, columns

    def beside(self, data: Dataset, rows: Index, values: np.ndarray) -> np.ndarray:
        """Return the columns that follow the values of these rows."""
        raise NotImplementedError

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return kinds(self)

    def _children(self) -> dict[str, Emission]:
        return {"": self.family}

    def _with_children(self, children: Sequence[Emission]) -> Self:
        return self.replace(family=children[0])

    def _members(self) -> list[Member]:
        return [Member(self, slice(0, self.width))]

    def checked(self, *_: Any) -> Self:
        return self

    def update(self, statistics: Statistics) -> Self:
        return self.replace(family=self.family.update(statistics))

    _update = update


class WithErrors(Measured, CompiledEmission):
    """Gaussians to whose rows errors are added. The rows end with the errors' covariances."""

    family: Gaussian

    def __init__(self, family: Any, columns: np.ndarray, data: Dataset) -> None:
        super().__init__(family, columns, data)
        assert data.errors is not None
        D, is_diagonal = len(columns), family.is_diagonal and data.errors.ndim == 2
        self.entries = np.diag_indices(D) if is_diagonal else np.tril_indices(D)
        self.width = D + len(self.entries[0])

    def beside(self, data: Dataset, rows: Index, values: np.ndarray) -> np.ndarray:
        assert data.errors is not None
        errors, (i, j) = data.errors[rows], (self.columns[own] for own in self.entries)
        if errors.ndim == 2:
            return errors[:, i] ** 2 * (i == j)
        if np.delete(errors[:, self.columns], self.columns, axis=2).any():
            raise ValueError(
                "errors cannot be correlated between the parts of a Product. Give those columns "
                "to one Gaussian."
            )
        return errors[:, i, j]

    @property
    def _covariances(self) -> np.ndarray:
        own = self.family.covariances
        return matrices.as_matrices(own) if own.ndim == 2 else own

    def build_kernel(self, core: Kernels, has_missing: bool) -> "Kernels.Emission":
        own, is_diagonal = self.family.covariances, self.width == 2 * len(self.columns)
        i, j = self.entries
        packed = matrices.diagonal(own) if is_diagonal else self._covariances[:, i, j]
        return core.Deconvolution(self.family.means, packed)

    def unpack(self, totals: np.ndarray) -> Statistics:
        return Deconvolved.of(totals, self.family)

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Return the rows with their expected true values."""
        D, (i, j), filled = len(self.columns), self.entries, X.copy()
        for first in range(0, len(X), step := 1 + BLOCK_VALUES // D**2):
            values, packed = np.hsplit(X[first : first + step], [D])
            errors, is_seen = np.zeros((len(values), D, D)), ~np.isnan(values)
            errors[:, i, j] = errors[:, j, i] = packed
            expected, shares = np.zeros(values.shape), posteriors[first : first + step].T
            for mean, own, share in zip(self.family.means, self._covariances, shares, strict=True):
                totals = np.where(is_seen[:, None] & is_seen[..., None], own + errors, np.eye(D))
                pulls = np.linalg.solve(totals, np.where(is_seen, values - mean, 0)[..., None])
                expected += share[:, None] * (mean + pulls[..., 0] @ own)
            filled[first : first + step, :D] = expected
        return filled
