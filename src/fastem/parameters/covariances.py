"""The forms of covariance.

Emissions hold one covariance for each component: (K, D) variances if the form is diagonal, and
otherwise (K, D, D) matrices. The *compact* shapes, which users see, are scikit-learn's.
To add a form, subclass `CovarianceForm` and list it in `FORMS`.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..data.checks import check_array, check_choice, check_shape
from .constraints import Mask, Positive, Real, Symmetric

Shape = tuple[int | None, ...]


class CovarianceForm(Real):
    """What the covariances of K components have in common.

    Attributes
    ----------
    group_size : int or None
        How many consecutive components may share anything; None for all.
    """

    is_diagonal = False

    def __init__(self, group_size: int | None = None) -> None:
        self.group_size = group_size

    def shape(self, K: int, D: int | None) -> Shape:
        """Return the compact shape."""
        return (K, D) if self.is_diagonal else (K, D, D)

    def compact(self, covariances: np.ndarray) -> np.ndarray:
        """Return a copy in the compact shape."""
        return covariances.copy()

    def repeated(self, compact: np.ndarray, K: int, D: int | None) -> np.ndarray:
        """Undo `compact`."""
        return compact

    def expand(self, name: str, value: ArrayLike, K: int, D: int | None) -> np.ndarray:
        """Check covariances or precisions, compact or not, and return one for each component."""
        array, shape, each = (
            check_array(name, value),
            self.shape(K, D),
            CovarianceForm.shape(self, K, D),
        )
        is_compact = array.ndim != len(each)
        check_shape(name, array, shape if is_compact else each)
        if not self.is_diagonal:
            check_shape(name, array, (*array.shape[:-1], array.shape[-2]))
        self.check(name, array)
        if not self.is_diagonal:
            array = 0.5 * np.add(array, array.mT, order="C")
        return self.repeated(array, K, D) if is_compact else array

    def n_tied(self, K: int) -> int:
        """Return how many consecutive components have the same covariance."""
        return 1

    def n_pooled(self, D: int) -> int:
        """Return how many columns have the same variance."""
        return 1

    def over_components(self, values: np.ndarray) -> np.ndarray:
        """Give each component the total over those that have the same covariance."""
        return values

    def pooled(self, scatter: np.ndarray) -> np.ndarray:
        """Average the scatter over columns that share a variance, and sum it over components."""
        return scatter

    def estimate(self, scatter: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the likeliest covariances, given each component's scatter and count."""
        counts = np.maximum(self.over_components(counts), 1e-300)
        return self.pooled(scatter) / counts.reshape(-1, *[1] * (scatter.ndim - 1))

    def largest(self, variances: np.ndarray) -> np.ndarray:
        """Give each of (K, D) variances the largest among those that must be the same."""
        return variances

    def frozen(self, components: np.ndarray) -> np.ndarray:
        """Return which covariances can be kept, (K,), if those of these components are to be."""
        return self.over_components(~components) == 0


class Full(CovarianceForm, Symmetric):
    """A matrix for each component."""


class Tied(Full):
    """One matrix for all components, or for each group of them."""

    @property
    def is_shared(self) -> bool:  # type: ignore[override]
        return self.group_size is None

    def shape(self, K: int, D: int | None) -> Shape:
        return (D, D) if self.group_size is None else (K // self.group_size, D, D)

    def compact(self, covariances: np.ndarray) -> np.ndarray:
        return covariances[0 if self.group_size is None else slice(0, None, self.group_size)].copy()

    def repeated(self, compact: np.ndarray, K: int, D: int | None) -> np.ndarray:
        return compact.reshape(-1, *compact.shape[-2:]).repeat(self.n_tied(K), axis=0)

    def n_tied(self, K: int) -> int:
        return min(K, self.group_size or K)

    def over_components(self, values: np.ndarray) -> np.ndarray:
        size = self.n_tied(len(values))
        return np.repeat(values.reshape(-1, size, *values.shape[1:]).sum(axis=1), size, axis=0)

    def pooled(self, scatter: np.ndarray) -> np.ndarray:
        return self.over_components(scatter)

    def largest(self, variances: np.ndarray) -> np.ndarray:
        size = self.n_tied(len(variances))
        return variances.reshape(-1, size, variances.shape[1]).max(axis=1).repeat(size, axis=0)

    def independent(self, value: np.ndarray, is_free: Mask) -> np.ndarray:
        is_first = np.arange(len(value)) % self.n_tied(len(value)) == 0
        return super().independent(value, is_free) & is_first[:, None, None]

    def from_free(self, free: np.ndarray) -> np.ndarray:
        K = len(free)
        return self.repeated(super().from_free(free[:: self.n_tied(K)]), K, None)


class Diagonal(CovarianceForm, Positive):
    """A variance for each component and column."""

    is_diagonal = True


class Spherical(Diagonal):
    """One variance for each component."""

    def shape(self, K: int, D: int | None) -> Shape:
        return (K,)

    def compact(self, covariances: np.ndarray) -> np.ndarray:
        return covariances[:, 0].copy()

    def repeated(self, compact: np.ndarray, K: int, D: int | None) -> np.ndarray:
        return compact[:, None].repeat(D or 1, axis=1)

    def n_pooled(self, D: int) -> int:
        return D

    def pooled(self, scatter: np.ndarray) -> np.ndarray:
        K, D = scatter.shape
        return self.repeated(scatter.sum(axis=1) / D, K, D)

    def largest(self, variances: np.ndarray) -> np.ndarray:
        return np.broadcast_to(variances.max(axis=1, keepdims=True), variances.shape)

    def independent(self, value: np.ndarray, is_free: Mask) -> np.ndarray:
        chosen = np.zeros(value.shape, bool)
        chosen[:, 0] = True
        return chosen if is_free is None else chosen & is_free

    def from_free(self, free: np.ndarray) -> np.ndarray:
        return self.repeated(np.exp(free[:, 0]), *free.shape)


FORMS = {"full": Full(), "tied": Tied(), "diag": Diagonal(), "spherical": Spherical()}


def read_form(covariance_type: str, group_size: int | None = None) -> CovarianceForm:
    """Return the form that a setting names, for components in groups of this size."""
    try:
        form = FORMS[covariance_type]
    except (KeyError, TypeError):
        form = FORMS[check_choice("covariance_type", covariance_type, FORMS)]
    return form if group_size is None else type(form)(group_size)
