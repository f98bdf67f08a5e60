"""A belief about the probabilities of symbols."""

from typing import Self, TypeAlias

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..data import Dataset
from ..data.checks import check_array, check_broadcast, require_all
from ..data.compact import require_whole
from ..em.statistics import Statistics
from ..parameters.constraints import NON_NEGATIVE, POSITIVE
from ..parameters.simplex import SIMPLEX
from .base import Conjugate


class Dirichlet(Conjugate):
    """A belief about the probabilities of symbols from 0 to M - 1. NaN marks a missing one.

    Parameters
    ----------
    concentration : array-like of shape (M,), (D, M) or (K, D, M)
        The prior counts, for every column alike or for each. 0 rules a symbol out.
    """

    fields = ("concentration",)

    def __init__(self, concentration: ArrayLike) -> None:
        self.concentration = check_array("concentration", concentration)
        self._check()

    def _check(self, name: str = "concentration") -> None:
        if not 1 <= self.concentration.ndim <= 3:
            raise ValueError(
                f"{name} must have a value for each symbol along the last of 1 to 3 axes, but "
                f"has shape {self.concentration.shape}."
            )
        NON_NEGATIVE.check(name, check_array(name, self.concentration))
        POSITIVE.check(f"the sum of {name}", self.concentration.sum(axis=-1))

    @classmethod
    def read(cls, name: str, concentration: ArrayLike, shape: tuple[int | None, ...]) -> Self:
        """Return the distribution that an attribute holds, calling it `name` in errors."""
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
        """The real and imaginary number of each symbol."""
        return self.concentration

    @property
    def _totals(self) -> np.ndarray:
        return self.concentration.sum(axis=-1, keepdims=True)

    @property
    def mean(self) -> np.ndarray:
        """The expected probabilities, which are those of the next symbol."""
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
        """Return the posterior, given how often each symbol was seen."""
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
        """Return the most probable probabilities, or the mean if no concentration exceeds 1."""
        return SIMPLEX.estimate(self.added_to(np.zeros(())), self.mean)

    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        own, others = self.concentration, self._totals - self.concentration
        quantiles = np.array([scipy.special.betaincinv(own, others, level) for level in levels])
        return np.where((own > 0) & (others > 0), quantiles, self.mean)

    def _draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        # In logarithms, since gamma variates of small shape underflow to 0.
        alphas, shape = self.concentration, (n, *self.concentration.shape)
        with np.errstate(divide="ignore"):
            logs = np.log(rng.gamma(alphas + 1, size=shape)) - rng.exponential(size=shape) / alphas
        return scipy.special.softmax(logs, axis=-1)

    def _draw_data(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return np.column_stack([rng.choice(len(p), n, p=p) for p in np.atleast_2d(self.mean)])

    # As the prior of a MAP estimate.

    def added_to(self, counts: np.ndarray) -> np.ndarray:
        """Return the counts whose proportions are the posterior's mode."""
        return counts if self is FLAT else np.maximum(counts + (self.concentration - 1), 0)

    def log_kernel(self, probabilities: np.ndarray) -> float:
        """Return the log-density up to a constant, over the probabilities that are not 0."""
        if self is FLAT:
            return 0.0
        logs = np.log(np.where(probabilities > 0, probabilities, 1))
        return ((self.concentration - 1) * logs).sum()

    @property
    def is_bounded(self) -> bool:
        """Whether the density has a maximum, so that no MAP step lowers the objective."""
        return bool(self.concentration.min() >= 1)


FLAT = Dirichlet([1.0])  # spreads to any shape, and leaves the maximum-likelihood estimate


Concentration: TypeAlias = ArrayLike | Dirichlet


def read_dirichlet(name: str, value: Concentration, shape: tuple[int, ...]) -> Dirichlet:
    """Return the prior that a setting describes: a Dirichlet, or concentrations to spread."""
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
