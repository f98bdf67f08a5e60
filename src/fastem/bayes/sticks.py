"""The stick-breaking weights of a Dirichlet process."""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from ..em.statistics import Statistics
from ..storage.files import Storable
from .beta import Beta

GUMBEL_STEP = 0.1  # the trapezoid rule is exact to rounding at this step


@dataclass(eq=False, repr=False)
class StickBreaking(Storable):
    """The first K weights of a Dirichlet process, with the same interface as `Dirichlet`.

    Component k takes a beta-distributed fraction of the weight that the earlier ones have left.

    Attributes
    ----------
    shares : Beta
        The distributions of those K fractions.

    References
    ----------
    Blei and Jordan (2006). Variational inference for Dirichlet process mixtures. Bayesian Analysis.
    """

    shares: Beta

    @property
    def concentration(self) -> tuple[np.ndarray, np.ndarray]:
        """The two beta parameters: the counts of rows in each component, and in all later ones."""
        return self.shares.ones, self.shares.zeros

    @property
    def counts(self) -> np.ndarray:
        """Each component's observed count plus its pseudo-count."""
        return self.shares.ones

    def after(self, counts: np.ndarray) -> Self:
        """Return the posterior, given each component's count."""
        passed = np.append(np.cumsum(counts[:0:-1])[::-1], 0)
        return type(self)(self.shares.posterior(Statistics(ones=counts, zeros=passed)))

    @property
    def mean(self) -> np.ndarray:
        """The expected weights, scaled to sum to 1."""
        left, taken = self.shares.dirichlet.mean.T
        weights = taken * np.append(1, np.cumprod(left[:-1]))
        return weights / weights.sum()

    @property
    def expected_log(self) -> np.ndarray:
        """The expected logarithms of the weights."""
        left, taken = self.shares.dirichlet.expected_log.T
        return taken + np.append(0, np.cumsum(left[:-1]))

    def divergence(self, prior: Self) -> float:
        """Return the KL divergence from the prior, given that all rows are in the K components.

        Without that condition the K weights would sum to less than 1, and the bound would penalise
        a model for components that it does not have. The condition adds a constant to the bound,
        and changes no update.
        """
        return self.shares.divergence(prior.shares) + self._log_within() - prior._log_within()

    def _log_within(self) -> float:
        stopped, passed = self.concentration
        n_rows = float(f"{(stopped - 1).sum():.12g}")  # rounded so that iterations share the cache
        return log_chance_within(len(stopped), float(passed[-1]), n_rows)


@functools.lru_cache(maxsize=64)
def log_chance_within(n_components: int, concentration: float, n_rows: float) -> float:
    """Return the log-probability that a Dirichlet process puts all rows in its first K components.

    Place each row uniformly on the stick, and measure positions by minus the log of the length
    that remains. The rows are then exponential variates, and the breaks form a Poisson process.
    The result is the probability of fewer than K breaks before the largest variate, which is
    integrated numerically over a Gumbel variable.
    """
    if n_rows <= 0:
        return 0.0
    if n_components == 1:
        return np.log(concentration) + scipy.special.betaln(n_rows + 1, concentration)
    gumbel = np.arange(-6 - np.log1p(concentration), 40, GUMBEL_STEP)
    largest = -np.log(-np.expm1(-np.exp(-gumbel) / n_rows))
    chances = np.maximum(scipy.special.gammaincc(n_components, concentration * largest), 1e-300)
    return np.logaddexp.reduce(np.log(chances * GUMBEL_STEP) - gumbel - np.exp(-gumbel))
