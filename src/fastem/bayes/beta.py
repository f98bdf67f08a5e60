"""The conjugate prior for binary data."""

from typing import Self

import numpy as np
import scipy

from ..aliases import Numbers
from ..data import Dataset
from ..em.statistics import Statistics
from .base import Conjugate, column_sums, read_pair
from .dirichlet import Dirichlet, require_symbols


class Beta(Conjugate[np.ndarray, np.ndarray]):
    """The beta distribution: the conjugate prior for the probability of a 1 in binary data.

    The data are columns of 0 and 1, in which NaN marks a missing value.

    Parameters
    ----------
    ones, zeros : float or array-like of shape (D,) or (K, D)
        The pseudo-counts of ones and of zeros, often called a and b. They must be positive. A
        number applies to every column, and shape (K, D) gives a distribution for each component.

    Examples
    --------
    >>> posterior = fastem.bayes.Beta(1, 1).update([1, 0, 1, 1, 1])
    >>> print(posterior.ones, posterior.zeros, posterior.mode())
    5.0 2.0 0.8
    >>> posterior.interval(0.9).round(2)
    array([0.42, 0.94])

    References
    ----------
    Gelman et al. (2013). Bayesian Data Analysis, 3rd edition, chapters 2 and 3. Chapman and
    Hall/CRC.
    """

    fields = ("ones", "zeros")

    def __init__(self, ones: Numbers, zeros: Numbers) -> None:
        self.ones, self.zeros = read_pair(ones=ones, zeros=zeros)

    def _check(self) -> None:
        read_pair(ones=self.ones, zeros=self.zeros)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.ones.shape[:-1]

    @property
    def dirichlet(self) -> Dirichlet:
        """The same distribution, as a Dirichlet over the symbols 0 and 1."""
        return Dirichlet.unchecked(concentration=np.stack([self.zeros, self.ones], axis=-1))

    @property
    def mean(self) -> np.ndarray:
        """The expected probability of a 1, which is also its predictive probability."""
        return self.ones / (self.ones + self.zeros)

    def _check_data(self, frames: Dataset) -> None:
        require_symbols(frames, 2)

    def _accumulate(self, X: np.ndarray, weights: np.ndarray) -> Statistics:
        ones, zeros = (column_sums(values, weights, self._form) for values in (X, 1 - X))
        return Statistics(ones=ones, zeros=zeros)

    def posterior(self, statistics: Statistics) -> Self:
        return self.replace(ones=self.ones + statistics.ones, zeros=self.zeros + statistics.zeros)

    def _log_evidence(self, posterior: Self, statistics: Statistics) -> float:
        log_beta = scipy.special.betaln
        return np.sum(log_beta(posterior.ones, posterior.zeros) - log_beta(self.ones, self.zeros))

    def _log_predictive(self, X: np.ndarray) -> np.ndarray:
        return self.dirichlet._log_predictive(X)

    def divergence(self, other: Self) -> float:
        return self.dirichlet.divergence(other.dirichlet)

    def mode(self) -> np.ndarray:
        """Return the most probable value of the probability of a 1.

        Returns
        -------
        ndarray of shape (), (D,) or (K, D)
            If neither count exceeds 1 there is no unique mode, and this is the mean.
        """
        return self.dirichlet.mode()[..., 1]

    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        return self.dirichlet._quantiles(levels)[..., 1]

    def _draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self.dirichlet._draw(n, rng)[..., 1]

    def _draw_data(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self.dirichlet._draw_data(n, rng)

    # As the prior of a MAP estimate.

    def added_to(self, ones: np.ndarray, zeros: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Add this prior's pseudo-counts to observed counts, for a MAP estimate.

        Parameters
        ----------
        ones, zeros : ndarray of shape (K, D)
            The observed counts.

        Returns
        -------
        ones, zeros : ndarray of shape (K, D)
            Counts whose proportions are the mode of the posterior.
        """
        counts = self.dirichlet.added_to(np.stack([zeros, ones], axis=-1))
        return counts[..., 1], counts[..., 0]

    def log_kernel(self, probabilities: np.ndarray) -> float:
        """Return the log-density of some parameters under this prior, up to a constant.

        Parameters
        ----------
        probabilities : ndarray of shape (K, D)
            The probabilities of a 1.

        Returns
        -------
        float
            The sum over components and columns.
        """
        return self.dirichlet.log_kernel(np.stack([1 - probabilities, probabilities], axis=-1))

    @property
    def is_bounded(self) -> bool:
        """Whether the density is bounded. If it is not, a MAP update can lower the objective."""
        return self.dirichlet.is_bounded
