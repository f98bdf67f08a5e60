"""The conjugate prior for categorical data."""

from typing import Self, TypeAlias

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..aliases import Array
from ..data import Dataset
from ..data.checks import check_array, check_broadcast, require_all
from ..data.compact import require_whole
from ..em.statistics import Statistics
from ..parameters.constraints import NON_NEGATIVE, POSITIVE
from ..parameters.simplex import SIMPLEX
from .base import Conjugate


class Dirichlet(Conjugate[np.ndarray, np.ndarray]):
    """The Dirichlet distribution: the conjugate prior for the probabilities of M categories.

    The data are symbols from 0 to M - 1, and NaN marks a missing one.

    Parameters
    ----------
    concentration : array-like of shape (M,), (D, M) or (K, D, M)
        The pseudo-count of each symbol, where 0 makes the symbol impossible. Shape (M,) applies to
        every column, and shape (K, D, M) gives a distribution for each component.

    Examples
    --------
    >>> posterior = fastem.bayes.Dirichlet([1, 1, 1]).update([0, 0, 2, 0, 2])
    >>> posterior.concentration
    array([4., 1., 3.])
    >>> posterior.mean
    array([0.5  , 0.125, 0.375])

    References
    ----------
    Gelman et al. (2013). Bayesian Data Analysis, 3rd edition, chapters 2 and 3. Chapman and
    Hall/CRC.
    """

    fields = ("concentration",)

    def __init__(self, concentration: Array) -> None:
        self.concentration = check_array("concentration", concentration)
        self._check()

    def _check(self, name: str = "concentration") -> None:
        if not 1 <= self.concentration.ndim <= 3:
            raise ValueError(
                f"{name} must have a value for each symbol, as in [1, 1, 1] for three symbols, and "
                f"at most 3 axes. It has shape {self.concentration.shape}."
            )
        NON_NEGATIVE.check(name, check_array(name, self.concentration))
        POSITIVE.check(f"the sum of {name}", self.concentration.sum(axis=-1))

    @classmethod
    def read(cls, name: str, concentration: ArrayLike, shape: tuple[int | None, ...]) -> Self:
        """Validate one of an estimator's attributes, and return it as a distribution.

        Parameters
        ----------
        name : str
            What to call the attribute in an error.
        concentration : array-like of shape (..., M)
            Its value.
        shape : tuple of int or None
            The shape that it must have, where None allows any size.

        Returns
        -------
        Dirichlet
            The distribution with these concentrations.
        """
        dirichlet = cls.unchecked(concentration=check_array(name, concentration, shape))
        dirichlet._check(name)
        return dirichlet

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.concentration.shape[:-2]

    @property
    def _columns(self) -> tuple[int, ...]:
        return self._form[:-1]

    @property
    def counts(self) -> np.ndarray:
        """Each symbol's observed count plus its pseudo-count, which is `concentration`."""
        return self.concentration

    @property
    def _totals(self) -> np.ndarray:
        return self.concentration.sum(axis=-1, keepdims=True)

    @property
    def mean(self) -> np.ndarray:
        """The expected probabilities, which are also the symbols' predictive probabilities."""
        return self.concentration / self._totals

    @property
    def expected_log(self) -> np.ndarray:
        """The expected logarithms of the probabilities."""
        digamma = scipy.special.digamma
        return digamma(self.concentration) - digamma(self._totals)

    def _check_data(self, frames: Dataset) -> None:
        require_symbols(frames, self.concentration.shape[-1])

    def _accumulate(self, X: np.ndarray, weights: np.ndarray) -> Statistics:
        size = self.concentration.shape[-1]
        codes = np.nan_to_num(X, nan=size).astype(int)
        symbols = np.array([np.bincount(column, weights, size + 1)[:-1] for column in codes.T])
        return Statistics(symbols=symbols if X.shape[1] > 1 else symbols.reshape(self._form))

    def posterior(self, statistics: Statistics) -> Self:
        return self.after(statistics.symbols)

    def after(self, counts: np.ndarray) -> Self:
        """Return the posterior, given the number of times that each symbol was seen.

        Parameters
        ----------
        counts : ndarray of shape (..., M)
            The counts. Those of impossible symbols are ignored.

        Returns
        -------
        Dirichlet
            The posterior.
        """
        return self.replace(concentration=self.concentration + counts * (self.concentration > 0))

    def _log_normalizers(self) -> np.ndarray:
        log_gamma, alphas = scipy.special.gammaln, self.concentration
        possible = log_gamma(np.where(alphas > 0, alphas, 1))
        return possible.sum(axis=-1, keepdims=True) - log_gamma(self._totals)

    def _rules_out(self, statistics: Statistics) -> bool:
        return bool((statistics.symbols * (self.concentration == 0)).any())

    def _log_evidence(self, posterior: Self, statistics: Statistics) -> float:
        return (posterior._log_normalizers() - self._log_normalizers()).sum()

    def _log_predictive(self, X: np.ndarray) -> np.ndarray:
        table = np.broadcast_to(self.mean, (X.shape[1], self.concentration.shape[-1]))
        chances = table[np.arange(X.shape[1]), np.nan_to_num(X).astype(int)]
        return scipy.special.xlogy(~np.isnan(X), chances).sum(axis=1)

    def divergence(self, other: Self) -> float:
        is_possible = self.concentration > 0
        if (is_possible != (other.concentration > 0)).any():
            return np.inf
        expected_log = np.where(is_possible, self.expected_log, 0)
        excess = (self.concentration - other.concentration) * expected_log
        return excess.sum() + (other._log_normalizers() - self._log_normalizers()).sum()

    def mode(self) -> np.ndarray:
        """Return the most probable values of the symbols' probabilities.

        Returns
        -------
        ndarray of shape (..., M)
            If no concentration exceeds 1 there is no unique mode, and this is the mean.
        """
        return SIMPLEX.estimate(self.added_to(np.zeros(())), self.mean)

    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        own, others = self.concentration, self._totals - self.concentration
        quantiles = np.array([scipy.special.betaincinv(own, others, level) for level in levels])
        return np.where((own > 0) & (others > 0), quantiles, self.mean)

    def _draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        # Work with logarithms, because gamma variates with a small shape underflow to 0.
        alphas, shape = self.concentration, (n, *self.concentration.shape)
        with np.errstate(divide="ignore"):
            logs = np.log(rng.gamma(alphas + 1, size=shape)) - rng.exponential(size=shape) / alphas
        return scipy.special.softmax(logs, axis=-1)

    def _draw_data(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return np.column_stack([rng.choice(len(p), n, p=p) for p in np.atleast_2d(self.mean)])

    # As the prior of a MAP estimate.

    def added_to(self, counts: np.ndarray) -> np.ndarray:
        """Add this prior's pseudo-counts to observed counts, for a MAP estimate.

        Parameters
        ----------
        counts : ndarray of shape (..., M)
            The observed counts.

        Returns
        -------
        ndarray of shape (..., M)
            Counts whose proportions are the mode of the posterior.
        """
        return counts if self is FLAT else np.maximum(counts + (self.concentration - 1), 0)

    def log_kernel(self, probabilities: np.ndarray) -> float:
        """Return the log-density of some parameters under this prior, up to a constant.

        Parameters
        ----------
        probabilities : ndarray of shape (..., M)
            The symbols' probabilities. Those that are 0 are left out.

        Returns
        -------
        float
            The sum over all leading axes.
        """
        if self is FLAT:
            return 0.0
        logs = np.log(np.where(probabilities > 0, probabilities, 1))
        return ((self.concentration - 1) * logs).sum()

    @property
    def is_bounded(self) -> bool:
        """Whether the density is bounded. If it is not, a MAP update can lower the objective."""
        return bool(self.concentration.min() >= 1)


FLAT = Dirichlet([1.0])  # broadcasts to any shape, and gives the maximum-likelihood estimate


Concentration: TypeAlias = ArrayLike | Dirichlet


def read_dirichlet(name: str, value: Concentration, shape: tuple[int, ...]) -> Dirichlet:
    """Return the prior that a setting gives: a Dirichlet, or concentrations to broadcast."""
    if isinstance(value, Dirichlet):
        value = value.concentration
    elif np.ndim(value) == 0 and value == 1:
        return FLAT
    concentration = check_broadcast(name, value, shape)
    require_all(concentration >= 0, name, concentration, "non-negative")
    return Dirichlet.unchecked(concentration=concentration)


def require_symbols(frames: Dataset, size: int) -> None:
    """Raise a ValueError unless every observed value is one of `size` symbols."""
    require_whole(frames, size - 1, f"whole symbols from 0 to {size - 1}")
