"""Exponential families: fastem's own, and those that users write."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..em.statistics import Statistics
from ..parameters.tree import Arrays
from .expressions import Cell, Expression, scaled
from .formula import FormulaEmission

# Differences of the fourth order: the step, relative to a parameter's room, and each multiple's
# weight. The step is about the fifth root of the rounding unit, where their error is least.
STEP, STENCIL = 1e-3, {1: 2 / 3, -1: -2 / 3, 2: -1 / 12, -2: 1 / 12}


class ExponentialFamily(FormulaEmission):
    """Independent columns with ``log p(x) = log_base(x) + natural · features(x) - log_partition``.

    Declare the `parameters`, each of shape (K, D), and the `support`. Write `features`,
    `natural_parameters`, `log_partition`, `from_averages` and, unless it is 0, `log_base`.
    The family is then scored and summed by a compiled kernel, and takes missing values.

    `features` and `log_base` are compiled. They may use arithmetic, comparisons, `np.where`,
    `abs`, NumPy's `sqrt`, `exp`, `log`, `log1p`, `sin`, `cos`, `minimum` and `maximum`, and
    `gammaln` and `xlogy` from `scipy.special`. The other methods are ordinary NumPy.

    Attributes
    ----------
    support : {"real", "positive", "non-negative", "counts", "proportions"}
        The possible values. Any other is an error that names its row and column.

    Examples
    --------
    >>> class Rayleigh(ExponentialFamily):
    ...     parameters = {"variances": POSITIVE}
    ...     support = "positive"
    ...     def features(self, x):
    ...         return [x**2]
    ...     def log_base(self, x):
    ...         return np.log(x)
    ...     def natural_parameters(self):
    ...         return [-0.5 / self.variances]
    ...     def log_partition(self):
    ...         return np.log(self.variances)
    ...     def from_averages(self, squares):
    ...         return self.replace(variances=squares / 2)
    """

    _cell_cost = 12.0

    @abstractmethod
    def features(self, x: Any) -> Sequence[Any]:
        """Return a list of the sufficient statistics of a value `x`, which use no parameter."""

    def log_base(self, x: Any) -> Any:
        """Return the part of the log-density of a value `x` that uses no parameter."""
        return 0.0

    @abstractmethod
    def natural_parameters(self) -> Sequence[np.ndarray]:
        """Return a list of what each feature is multiplied by, each (K, D)."""

    @abstractmethod
    def log_partition(self) -> np.ndarray:
        """Return the logarithm of the normaliser, (K, D)."""

    def from_averages(self, *averages: np.ndarray) -> Self:
        """Return the likeliest emission, given each feature's average, (K, D); see `replace`."""
        raise NotImplementedError(f"{type(self).__name__} needs from_averages to be fitted.")

    def _cell(self, x: Expression) -> Cell:
        features, naturals = self.features(x), self.natural_parameters()
        if not (isinstance(features, list | tuple) and len(features) == len(naturals)):
            raise TypeError(
                f"{type(self).__name__}.features and natural_parameters must return lists of the "
                "same length."
            )
        log_density = self.log_base(x)
        for feature, natural in zip(features, naturals, strict=True):
            log_density = scaled(feature, natural) + log_density  # 0 log 0 is 0
        return Cell(log_density - self.log_partition(), [(term, 0) for term in (*features, 1.0)])

    def _statistics(self, counts: np.ndarray, sums: np.ndarray) -> Statistics:
        return Statistics(counts=counts, totals=sums[..., :-1], seen=sums[..., -1])

    def _update(self, statistics: Statistics) -> Self:
        totals, seen = statistics.totals.transpose(2, 0, 1), statistics.seen
        with np.errstate(divide="ignore", invalid="ignore"):
            return where_seen(seen, self.from_averages(*totals / seen), self)

    def gradient(self, statistics: Statistics) -> Arrays:
        """Differentiate the natural parameters and the normaliser, for all cells at once."""
        arrays, found = self._own_arrays(), {}
        if self.log_prior or any(a.shape != statistics.seen.shape for a in arrays.values()):
            return {}
        sums = np.array([*statistics.totals.transpose(2, 0, 1), -statistics.seen])
        for name, value in arrays.items():
            low, high = self._kinds[name].limits(value)
            room = np.minimum(value - low, high - value)
            step = STEP * np.where(room < np.inf, room, np.maximum(abs(value), 1))
            with np.errstate(divide="ignore", invalid="ignore"):
                changes = sum(
                    weight * self.replace(**{name: value + multiple * step})._multipliers()
                    for multiple, weight in STENCIL.items()
                )
                found[name] = np.where(step > 0, (sums * changes).sum(axis=0) / step, 0)
        return found

    def _multipliers(self) -> np.ndarray:
        return np.array(np.broadcast_arrays(*self.natural_parameters(), self.log_partition()))

    def _conditioning(self) -> float:
        return 1 + abs(self.log_partition()).sum(axis=1).max()


def where_seen(seen: np.ndarray, updated: Any, present: Any) -> Any:
    """Return the update, but for the components and columns, (K, D), that saw no value."""
    if np.count_nonzero(seen) == seen.size:
        return updated
    old, new = present._own_arrays(), updated._own_arrays()
    return updated.replace(**{name: np.where(seen > 0, new[name], old[name]) for name in old})
