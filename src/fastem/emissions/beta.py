"""Beta emissions."""

from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..parameters.constraints import POSITIVE
from .exponential import ExponentialFamily
from .widths import NARROWEST, Narrowing

MOST_STEPS = 100  # far from the maximum, a step doubles or halves the parameters
SETTLED = 1e-13  # stop when a step would gain less log-likelihood per value than this
LOGIT_RANGE, BISECTIONS = 40.0, 45  # find the logit of a mean to 2e-12


class Beta(Narrowing, ExponentialFamily):
    """Beta distributions, for proportions strictly between 0 and 1.

    The mean is ``alphas / (alphas + betas)``. Columns are independent within a component.

    Parameters
    ----------
    alphas, betas : array-like of shape (K, D), optional
        Initial values of the two shape parameters.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import Beta
    >>> X = np.random.default_rng(0).beta([2, 16], [18, 4], (300, 2)).reshape(-1, 1)
    >>> Mixture(Beta(), 2, random_state=0).fit(X).emission_.expected_values().round(1)
    array([[0.1],
           [0.8]])
    """

    parameters = {"alphas": POSITIVE, "betas": POSITIVE}
    support = "proportions"
    alphas: np.ndarray
    betas: np.ndarray

    def __init__(self, *, alphas: ArrayLike | None = None, betas: ArrayLike | None = None) -> None:
        self._keep_settings(locals())

    def features(self, x: Any) -> list[Any]:
        return [np.log(x), np.log1p(-x)]

    def natural_parameters(self) -> list[np.ndarray]:
        return [self.alphas - 1, self.betas - 1]

    def log_partition(self) -> np.ndarray:
        return scipy.special.betaln(self.alphas, self.betas)

    def from_averages(self, *averages: np.ndarray) -> Self:
        logs, present = np.array(averages), np.array([self.alphas, self.betas])
        is_free = np.ones(present.shape, bool)
        for own, name in zip(is_free, self.parameters, strict=True):
            own[self.frozen.get(name, False)] = False
        best = _solve(logs, present, is_free & (logs == logs))
        most = self.replace(alphas=best[0], betas=best[1])._allowed_widths(self) ** -2
        if (is_narrow := best.sum(axis=0) > most).any():
            # If one parameter is frozen, the floor alone decides the other.
            best = np.where(is_narrow & is_free, most - present[::-1], best)
            is_narrow &= is_free.all(axis=0)
            best[:, is_narrow] = _solve_with_sum(logs[:, is_narrow], most[is_narrow])
        return self.replace(alphas=best[0], betas=best[1])

    def _widths(self) -> np.ndarray:
        return (self.alphas + self.betas) ** -0.5

    def _widened_to(self, widths: np.ndarray) -> Self:
        shrink = np.minimum(1, self._widths() / widths) ** 2
        return self.replace(alphas=self.alphas * shrink, betas=self.betas * shrink)

    def _units(self) -> np.ndarray:
        return np.sqrt(self.alphas * self.betas) / (self.alphas + self.betas)

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        drawn = rng.beta(self.alphas[components], self.betas[components])
        return drawn.clip(np.finfo(float).tiny, 1 - 2.0**-53)  # rounding would give 0 and 1

    def expected_values(self) -> np.ndarray:
        return self.alphas / (self.alphas + self.betas)


def _solve(logs: np.ndarray, pairs: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """Return the pairs, (2, K, D), that have these expected logarithms, by Newton's method."""
    digamma, zeta = scipy.special.digamma, scipy.special.zeta
    for _ in range(MOST_STEPS):
        total = pairs.sum(axis=0)
        is_moving = is_free & (total < 2 / NARROWEST**2)
        gradient = np.where(is_moving, logs - digamma(pairs) + digamma(total), 0)
        # The information matrix is diagonal minus a constant, so the Sherman-Morrison formula
        # inverts it.
        inverse, shared = is_moving / zeta(2, pairs), 1 / zeta(2, total)
        spare = np.maximum(shared - inverse.sum(axis=0), 1e-16 * shared)
        step = inverse * (gradient + (inverse * gradient).sum(axis=0) / spare)
        # Negative steps are applied to the reciprocal, which keeps the value positive.
        pairs = np.where(step > 0, pairs + step, pairs / (1 + abs(step) / pairs))
        if (step * gradient).sum(axis=0).max() < SETTLED:
            break
    return pairs


def _solve_with_sum(logs: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the likeliest pairs, (2, n), that have these sums, by bisection on their logit."""
    logits, signs = np.zeros(len(totals)), np.array([[1], [-1]])
    for halvings in range(1, BISECTIONS + 1):
        expected = scipy.special.digamma(totals * scipy.special.expit(signs * logits))
        logits += np.sign((signs * (logs - expected)).sum(axis=0)) * LOGIT_RANGE / 2**halvings
    return totals * scipy.special.expit(signs * logits)
