"""Gamma emissions."""

from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..data import Dataset
from ..em.statistics import Statistics
from ..parameters.constraints import POSITIVE
from ..parameters.tree import Arrays
from .base import Collapse
from .columnwise import LinearEmission
from .compiled import ratio
from .exponential import ExponentialFamily
from .floors import COLLAPSE_FEE, ON_ONE_VALUE
from .widths import RoundingFloor

LARGEST_SHAPE = 1e9  # a relative spread of 3e-5; float64 cannot score much less
BISECTIONS = 30  # locate a mean to 1e-9 standard deviations, finer than the likelihood shows


def solve_shape(gap: np.ndarray) -> np.ndarray:
    """Solve log(a) - digamma(a) = gap, by Newton's method on 1 / a."""
    gap = np.maximum(gap, 0.1 / LARGEST_SHAPE)
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # within 1.5%
    for _ in range(3):
        error = np.log(shape) - scipy.special.digamma(shape) - gap
        better = 1 / (1 / shape + error / (shape - shape**2 * scipy.special.zeta(2, shape)))
        shape = np.where(gap > 1e-4, better, 0.5 / gap + 1 / 6)  # the series, where Newton cancels
    return shape


class Gamma(RoundingFloor, LinearEmission, ExponentialFamily):
    """Gamma distributions, for positive numbers.

    The mean is ``shapes / rates``. Columns are independent within a component. For data that also
    have zeros, use ``ZeroInflated(Gamma())``.

    Parameters
    ----------
    shapes : array-like of shape (K, D), optional
        Initial shape parameters.
    rates : array-like of shape (K, D), optional
        Initial rate parameters, which are 1 / scale.

    Attributes
    ----------
    floor : ndarray of shape (D,) or None
        The smallest variance that a component may have, if the training data had a rounded column.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import Gamma
    >>> X = np.random.default_rng(0).gamma(10, [0.1, 0.6], (300, 2)).reshape(-1, 1)
    >>> Mixture(Gamma(), 2, random_state=0).fit(X).emission_.expected_values().round()
    array([[1.],
           [6.]])
    """

    parameters = {"shapes": POSITIVE, "rates": POSITIVE}
    family = "GAMMA"
    support = "positive"
    sums = ("totals", "log_totals", "seen")
    shapes: np.ndarray
    rates: np.ndarray

    def __init__(self, *, shapes: ArrayLike | None = None, rates: ArrayLike | None = None) -> None:
        self._keep_settings(locals())

    def features(self, x: Any) -> list[Any]:
        return [x, np.log(x)]

    def natural_parameters(self) -> list[np.ndarray]:
        return [-self.rates, self.shapes - 1]

    def log_partition(self) -> np.ndarray:
        return scipy.special.gammaln(self.shapes) - self.shapes * np.log(self.rates)

    def coefficients(self) -> tuple[np.ndarray, ...]:
        return *self.natural_parameters(), -self.log_partition()

    def _update(self, statistics: Statistics) -> Self:
        means = ratio(statistics.totals, statistics.seen, self.shapes / self.rates)
        unchanged = scipy.special.digamma(self.shapes) - np.log(self.rates)
        log_means = ratio(statistics.log_totals, statistics.seen, unchanged)
        shapes = solve_shape(np.log(means) - log_means)
        if "rates" in self.frozen:
            at_old_rate = _inverse_digamma(log_means + np.log(self.rates))
            shapes = np.where(self.frozen["rates"][:, None], at_old_rate, shapes)
        shapes = self.keep("shapes", np.minimum(shapes, LARGEST_SHAPE))
        rates = self.keep("rates", shapes / means)
        if self.floor is not None and (is_low := shapes < self.floor * rates**2).any():
            floor, on_floor = np.broadcast_to(self.floor, means.shape)[is_low], rates.copy()
            on_floor[is_low] = _rate_on_floor(means[is_low], log_means[is_low], floor)
            # If one parameter is frozen, the floor alone decides the other.
            with np.errstate(divide="ignore"):
                at_old_shape = np.minimum(rates, np.sqrt(shapes / self.floor))
            is_fixed = self.frozen.get("shapes", np.zeros(len(means), bool))[:, None]
            rates = self.keep("rates", np.where(is_fixed, at_old_shape, on_floor))
            shapes = self.keep("shapes", np.where(is_low, self.floor * rates**2, shapes))
        return self.replace(shapes=shapes, rates=rates)

    def gradient(self, statistics: Statistics) -> Arrays:
        log_means = scipy.special.digamma(self.shapes) - np.log(self.rates)
        return {
            "shapes": statistics.log_totals - statistics.seen * log_means,
            "rates": statistics.seen * self.shapes / self.rates - statistics.totals,
        }

    def bounded(self) -> Self:
        shrink = np.minimum(1, LARGEST_SHAPE / self.shapes)
        if self.floor is not None and not self.frozen:
            variances = self._own_variances()
            shrink = np.minimum(shrink, variances / np.maximum(variances, self.floor))
        return self.replace(shapes=self.shapes * shrink, rates=self.rates * shrink)

    def _own_variances(self) -> np.ndarray:
        return self.shapes / self.rates / self.rates

    def _conditioning(self) -> float:
        return 1 + (self.shapes * (1 + abs(np.log(self.rates)))).sum(axis=1).max()

    def _collapse(self, statistics: Statistics) -> Collapse | None:
        is_flat = is_spike = self.shapes > 0.99 * LARGEST_SHAPE
        if self.floor is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                means = statistics.totals / statistics.seen
                gaps = np.log(means) - statistics.log_totals / statistics.seen
            # For a small spread, the gap is half the squared coefficient of variation.
            is_flat = is_spike | (2 * abs(gaps) * means**2 < ON_ONE_VALUE * self.floor)
        if self.is_widened is not None:
            is_flat = is_flat & ~self.is_widened
        if not is_flat.any():
            return None
        means = self.expected_values()
        is_constant = is_flat.all(axis=0) & (np.ptp(means, axis=0) < 1e-6 * means[0])
        gains = (statistics.seen + 1) * 0.5 * np.log(LARGEST_SHAPE)
        penalty = (is_flat * np.where(is_spike, gains, COLLAPSE_FEE)).sum()
        return Collapse(np.vstack([is_flat, is_constant]).astype(float), penalty)

    def arrange(self, frames: Dataset) -> Dataset:
        return frames if frames.ranges[0].min() > 0 else super().arrange(frames)

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_gamma(self.shapes[components]) / self.rates[components]

    def expected_values(self) -> np.ndarray:
        return self.shapes / self.rates


def _rate_on_floor(means: np.ndarray, log_means: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Return the likeliest rate of a gamma whose variance is `floor`, by bisection on its mean."""
    low, high = np.exp(log_means), means + np.sqrt(floor)
    for _ in range(BISECTIONS):
        mean = (low + high) / 2
        expected = scipy.special.digamma(mean**2 / floor) - np.log(mean / floor)
        is_rising = 2 * mean * (log_means - expected) + mean > means
        low, high = np.where(is_rising, mean, low), np.where(is_rising, high, mean)
    return (low + high) / 2 / floor


def _inverse_digamma(y: np.ndarray) -> np.ndarray:
    x = np.where(y > -2.22, np.exp(y) + 0.5, -1 / (np.minimum(y, -2.22) + np.euler_gamma))
    for _ in range(5):
        x = x - (scipy.special.digamma(x) - y) / scipy.special.zeta(2, x)
    return x
