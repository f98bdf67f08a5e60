"""Exponential families: fastem's own, and those that users write."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..em.statistics import Statistics
from ..parameters.tree import Arrays
from .expressions import Cell, Expression, scaled
from .formula import FormulaEmission

# Fourth-order finite differences. STEP is relative to a parameter's distance from its limits, and
# is about the fifth root of machine epsilon, which minimises the error. STENCIL maps each multiple
# of the step to its weight.
STEP, STENCIL = 1e-3, {1: 2 / 3, -1: -2 / 3, 2: -1 / 12, -2: 1 / 12}


class ExponentialFamily(FormulaEmission):
    """Base class for an exponential family of your own, which then runs at compiled speed.

    Columns are independent within a component, and each value has the log-density ``log_base(x) +
    sum(natural_parameters * features(x)) - log_partition``. Missing values are handled for you.

    Declare the `parameters`, each of shape (K, D), and the `support`. Then write `features`,
    `natural_parameters`, `log_partition`, `from_averages` and, unless it is 0, `log_base`.

    `features` and `log_base` are compiled, so they may use only arithmetic, comparisons,
    `np.where`, `abs`, NumPy's `sqrt`, `exp`, `log`, `log1p`, `sin`, `cos`, `minimum` and `maximum`,
    and `gammaln` and `xlogy` from `scipy.special`. The other methods may use any code.

    Parameters
    ----------
    **parameters : array-like of shape (K, D)
        Initial values for any of the declared parameters.

    Attributes
    ----------
    support : {"real", "positive", "non-negative", "counts", "proportions"}
        The possible values. Any other value is an error that names its row and column.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import POSITIVE, ExponentialFamily
    >>> class Rayleigh(ExponentialFamily):
    ...     parameters = {"variances": POSITIVE}
    ...     variances: np.ndarray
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
    >>> Mixture(Rayleigh(), 1).fit([[1.0], [3.0]]).emission_.variances.round(2)
    array([[2.5]])
    """

    _cell_cost = 12.0

    @abstractmethod
    def features(self, x: Any) -> Sequence[Any]:
        """Compute the sufficient statistics of one value. They must not depend on the parameters.

        Parameters
        ----------
        x : expression
            A placeholder for one value of the data, which records the operations applied to it.

        Returns
        -------
        list of expression
            One for each sufficient statistic.
        """

    def log_base(self, x: Any) -> Any:
        """Compute the term of the log-density that does not depend on the parameters.

        Parameters
        ----------
        x : expression
            A placeholder for one value of the data, as in `features`.

        Returns
        -------
        expression or float
            The logarithm of the base measure.
        """
        return 0.0

    @abstractmethod
    def natural_parameters(self) -> Sequence[np.ndarray]:
        """Compute the coefficient of each feature in the log-density.

        Returns
        -------
        list of ndarray of shape (K, D)
            In the order of `features`.
        """

    @abstractmethod
    def log_partition(self) -> np.ndarray:
        """Compute the logarithm of the normalising constant.

        Returns
        -------
        ndarray of shape (K, D)
            For each component and column.
        """

    def from_averages(self, *averages: np.ndarray) -> Self:
        """Estimate the parameters by maximum likelihood (the M-step).

        Parameters
        ----------
        *averages : ndarray of shape (K, D)
            The weighted average of each feature, in the order of `features`.

        Returns
        -------
        ExponentialFamily
            A copy with the new parameters, as made by `replace`.
        """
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
        # Differentiate the natural parameters and the normaliser, for all cells at once.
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
    """Return the update, with the old parameters wherever `seen`, (K, D), is 0."""
    if np.count_nonzero(seen) == seen.size:
        return updated
    old, new = present._own_arrays(), updated._own_arrays()
    return updated.replace(**{name: np.where(seen > 0, new[name], old[name]) for name in old})
