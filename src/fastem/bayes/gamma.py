"""The conjugate prior for Poisson counts."""

from typing import Self

import numpy as np
import scipy

from ..aliases import Numbers
from ..data import Dataset
from ..data.compact import require_whole
from ..em.statistics import Statistics
from .base import Conjugate, column_sums, read_pair


class Gamma(Conjugate[np.ndarray, np.ndarray]):
    """The gamma distribution: the conjugate prior for the rate of Poisson counts.

    Each column has its own rate, and NaN marks a missing count. To model positive data with a gamma
    distribution, use `fastem.emissions.Gamma` instead.

    Parameters
    ----------
    shape, rate : float or array-like of shape (D,) or (K, D)
        The prior acts like `rate` earlier rows whose counts sum to `shape`. Both must be positive.
        A number applies to every column, and shape (K, D) gives a distribution for each component.

    Examples
    --------
    >>> posterior = fastem.bayes.Gamma(shape=2, rate=1).update([3, 5, 4])
    >>> print(posterior.shape, posterior.rate, posterior.mean)
    14.0 4.0 3.5

    References
    ----------
    Gelman et al. (2013). Bayesian Data Analysis, 3rd edition, chapters 2 and 3. Chapman and
    Hall/CRC.
    """

    fields = ("shape", "rate")

    def __init__(self, shape: Numbers, rate: Numbers) -> None:
        self.shape, self.rate = read_pair(shape=shape, rate=rate)

    def _check(self) -> None:
        read_pair(shape=self.shape, rate=self.rate)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.shape.shape[:-1]

    @property
    def mean(self) -> np.ndarray:
        """The expected Poisson rate."""
        return self.shape / self.rate

    def _check_data(self, frames: Dataset) -> None:
        require_counts(frames)

    def _accumulate(self, X: np.ndarray, weights: np.ndarray) -> Statistics:
        terms = {"totals": X, "seen": X == X, "log_factorials": scipy.special.gammaln(X + 1)}
        return Statistics(**{k: column_sums(v, weights, self._form) for k, v in terms.items()})

    def posterior(self, statistics: Statistics) -> Self:
        return self.replace(shape=self.shape + statistics.totals, rate=self.rate + statistics.seen)

    def _log_marginal(self, totals: np.ndarray, seen: np.ndarray | float) -> np.ndarray:
        """Return log E[rate^totals exp(-seen rate)]."""
        log_gamma = scipy.special.gammaln
        return (
            log_gamma(self.shape + totals)
            - log_gamma(self.shape)
            - self.shape * np.log1p(seen / self.rate)
            - totals * np.log(self.rate + seen)
        )

    def _log_evidence(self, posterior: Self, statistics: Statistics) -> float:
        if not hasattr(statistics, "log_factorials"):
            raise ValueError(
                "A model's statistics lack the counts' factorials, which the evidence needs. "
                "Pass the data, or the statistics of Gamma.accumulate."
            )
        marginal = self._log_marginal(statistics.totals, statistics.seen)
        return np.sum(marginal - statistics.log_factorials)

    def _log_predictive(self, X: np.ndarray) -> np.ndarray:
        return np.nansum(self._log_marginal(X, 1) - scipy.special.gammaln(X + 1), axis=1)

    def divergence(self, other: Self) -> float:
        return np.sum(
            shape_divergence(self.shape, other.shape)
            + other.shape * np.log(self.rate / other.rate)
            + self.shape * (other.rate / self.rate - 1)
        )

    def mode(self) -> np.ndarray:
        """Return the most probable Poisson rate.

        Returns
        -------
        ndarray of shape (), (D,) or (K, D)
            It is 0 where `shape` is at most 1.
        """
        return np.maximum(self.shape - 1, 0) / self.rate

    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        return np.array([scipy.special.gammaincinv(self.shape, p) / self.rate for p in levels])

    def _draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.gamma(self.shape, 1 / self.rate, (n, *self.shape.shape))

    def _draw_data(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(self._draw(n, rng))

    # As the prior of a MAP estimate.

    def added_to(self, totals: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Add this prior's pseudo-counts to observed counts, for a MAP estimate.

        Parameters
        ----------
        totals, seen : ndarray of shape (K, D)
            The sums of the observed counts, and the numbers of rows in those sums.

        Returns
        -------
        totals, seen : ndarray of shape (K, D)
            Their ratio is the mode of the posterior.
        """
        return np.maximum(totals + (self.shape - 1), 0), seen + self.rate

    def log_kernel(self, rates: np.ndarray) -> float:
        """Return the log-density of some parameters under this prior, up to a constant.

        Parameters
        ----------
        rates : ndarray of shape (K, D)
            The Poisson rates.

        Returns
        -------
        float
            The sum over components and columns.
        """
        return ((self.shape - 1) * np.log(np.maximum(rates, 1e-300)) - self.rate * rates).sum()

    @property
    def is_bounded(self) -> bool:
        """Whether the density is bounded. If it is not, a MAP update can lower the objective."""
        return bool(self.shape.min() >= 1)


def require_counts(frames: Dataset) -> None:
    """Raise a ValueError unless every observed value is a count."""
    require_whole(frames, np.inf, "counts (whole and non-negative)")


def shape_divergence(shape: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the KL divergence between gamma distributions that differ in shape alone."""
    log_gamma = scipy.special.gammaln
    return (shape - other) * scipy.special.digamma(shape) - log_gamma(shape) + log_gamma(other)
