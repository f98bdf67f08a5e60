"""Base classes for the families that have separate parameters for each column."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from .._core import Kernels
from ..data import Dataset
from ..data.checks import check_array
from ..em.statistics import Statistics
from ..parameters.constraints import SMOOTHING
from .base import OWN_NAMES, Names
from .compiled import CompiledEmission


class ColumnEmission(CompiledEmission):
    """A compiled emission with parameters of shape (K, D, ...), and sums that do not use them."""

    conjugate: Any  # the family of its prior, if it takes one
    prior: Any = None
    _is_discrete = False

    @property
    def n_features(self) -> int | None:
        """The number of columns."""
        return next((np.shape(value)[1] for value in self.arrays().values()), None)

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        for name, value in self.arrays().items():
            shape = (n_components, n_features)
            n_features = check_array(names.get(name, name), value, shape).shape[1]
        if self.prior is not None:
            self._check_prior(self.conjugate.require(self.prior), n_features)
        return super().checked(n_components, n_features, names)

    def _check_prior(self, prior: Any, n_features: int | None) -> None:
        prior.require_columns(n_features)

    @property
    def log_prior(self) -> float:
        return 0.0 if self.prior is None else self.prior.log_kernel(*self.arrays().values())

    def _ignores_rounding(self, ranges: np.ndarray) -> bool:
        return self._is_discrete

    def _is_monotone(self) -> bool:
        return self.prior is None or self.prior.is_bounded

    def _estimated(self, name: str, estimate: np.ndarray) -> Self:
        """Return a copy with a new estimate, in which unseen outcomes keep a tiny probability.

        The exception is a prior with concentrations below 1, whose mode has exact zeros.
        """
        if self._is_monotone():
            kind: Any = self.parameters[name]
            estimate = kind.kept_possible(estimate, getattr(self, name))
        return self.replace(**{name: estimate})

    def _n_free_outcomes(self, name: str, probabilities: np.ndarray) -> int:
        """Count the parameters of probabilities, (K, ..., M), over the outcomes that are in use."""
        n_used = np.count_nonzero(probabilities.max(axis=0) > SMOOTHING, axis=-1)
        n_fitted = len(probabilities) - np.count_nonzero(self.frozen.get(name, False))
        return int(n_fitted * np.sum(n_used - 1))

    def _n_free_binary(self, name: str) -> int:
        """Do the same for a parameter, (K, D), that is the probability of one of two outcomes."""
        p = getattr(self, name)
        return self._n_free_outcomes(name, np.dstack([p, 1 - p]))

    def placeholder(self, n_components: int, n_features: int) -> Self:
        """Give the emission arbitrary valid parameters, so that it can accumulate (internal).

        Parameters
        ----------
        n_components, n_features : int
            K and D.

        Returns
        -------
        Emission
            A copy with those parameters.
        """
        return self.with_arrays(
            dict.fromkeys(self.parameters, np.full((n_components, n_features), 0.5))
        )

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        # Fit a partition, adding one average frame to each part so that nothing is impossible.
        blank = self.placeholder(n_components, frames.n_features)
        sums = vars(blank.tally(frames, labels)).items()
        return blank._update(Statistics(**{name: a + a.sum(0) / len(frames) for name, a in sums}))


class LinearEmission(ColumnEmission):
    """An exponential family that has a kernel of its own, for wide and sparse data.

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
        """Return the terms of the log-density, for the kernel (internal).

        Returns
        -------
        tuple of ndarray of shape (K, D)
            The coefficient of each feature, and then the constant.
        """

    def build_kernel(self, core: Kernels, has_missing: bool) -> "Kernels.Emission":
        parts = self.coefficients()
        return core.Linear(
            core.Family[self.family], np.hstack(parts), parts[0].shape[1], has_missing
        )

    def unpack(self, totals: np.ndarray) -> Statistics:
        table = totals.reshape(self.n_components, -1)
        sums = table[:, 1:].reshape(len(table), len(self.sums), -1).swapaxes(1, 2)
        return self._statistics(table[:, 0], sums)

    def _statistics(self, counts: np.ndarray, sums: np.ndarray) -> Statistics:
        named = zip(self.sums, sums.transpose(2, 0, 1), strict=True)
        return Statistics(counts=counts, **dict(named))

    def _cost(self, n_features: int) -> float:
        return CompiledEmission._cost(self, n_features)
