"""Gamma emissions."""

from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..data import Dataset
from ..em.statistics import Statistics
from ..parameters.constraints import POSITIVE
from .base import Collapse
from .columnwise import LinearEmission
from .compiled import ratio

LARGEST_SHAPE = 1e9  # a relative spread of 3e-5; float64 cannot score much less


def solve_shape(gap: np.ndarray) -> np.ndarray:
    """Solve log(a) - digamma(a) = gap, by Newton's method on 1 / a."""
    gap = np.maximum(gap, 0.1 / LARGEST_SHAPE)
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # within 1.5%
    for _ in range(3):
        error = np.log(shape) - scipy.special.digamma(shape) - gap
        better = 1 / (1 / shape + error / (shape - shape**2 * scipy.special.zeta(2, shape)))
        shape = np.where(gap > 1e-4, better, 0.5 / gap + 1 / 6)  # the series, where Newton cancels
    return shape


class Gamma(LinearEmission):
    """An independent gamma distribution in each column, with mean ``shapes / rates``.

    Parameters
    ----------
    shapes, rates : array-like of shape (K, D), optional
    """

    parameters = {"shapes": POSITIVE, "rates": POSITIVE}
    family = "GAMMA"
    sums = ("totals", "log_totals", "seen")
    shapes: np.ndarray
    rates: np.ndarray

    def __init__(self, *, shapes: ArrayLike | None = None, rates: ArrayLike | None = None) -> None:
        self._keep_settings(locals())

    def coefficients(self) -> tuple[np.ndarray, ...]:
        constants = self.shapes * np.log(self.rates) - scipy.special.gammaln(self.shapes)
        return -self.rates, self.shapes - 1, constants

    def _update(self, statistics: Statistics) -> Self:
        means = ratio(statistics.totals, statistics.seen, self.shapes / self.rates)
        unchanged = scipy.special.digamma(self.shapes) - np.log(self.rates)
        log_means = ratio(statistics.log_totals, statistics.seen, unchanged)
        shapes = solve_shape(np.log(means) - log_means)
        if "rates" in self.frozen:
            at_old_rate = _inverse_digamma(log_means + np.log(self.rates))
            shapes = np.where(self.frozen["rates"][:, None], at_old_rate, shapes)
        shapes = self.keep("shapes", np.minimum(shapes, LARGEST_SHAPE))
        return self.replace(shapes=shapes, rates=shapes / means)

    def bounded(self) -> Self:
        shrink = np.minimum(1, LARGEST_SHAPE / self.shapes)
        return self.replace(shapes=self.shapes * shrink, rates=self.rates * shrink)

    def _conditioning(self) -> float:
        return 1 + (self.shapes * (1 + abs(np.log(self.rates)))).sum(axis=1).max()

    def _collapse(self, statistics: Statistics) -> Collapse | None:
        if not (is_flat := self.shapes > 0.99 * LARGEST_SHAPE).any():
            return None
        means = self.expected_values()
        is_constant = is_flat.all(axis=0) & (np.ptp(means, axis=0) < 1e-6 * means[0])
        penalty = (is_flat * (statistics.seen + 1)).sum() * 0.5 * np.log(LARGEST_SHAPE)
        return Collapse(np.vstack([is_flat, is_constant]).astype(float), penalty)

    def arrange(self, frames: Dataset) -> Dataset:
        if frames.ranges[0].min() <= 0:
            frames.require(lambda X: X > 0, "positive values")
        return frames

    def _views(self, X: np.ndarray) -> list[np.ndarray]:
        return [np.log(X), X]

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_gamma(self.shapes[components]) / self.rates[components]

    def expected_values(self) -> np.ndarray:
        return self.shapes / self.rates


def _inverse_digamma(y: np.ndarray) -> np.ndarray:
    x = np.where(y > -2.22, np.exp(y) + 0.5, -1 / (np.minimum(y, -2.22) + np.euler_gamma))
    for _ in range(5):
        x = x - (scipy.special.digamma(x) - y) / scipy.special.zeta(2, x)
    return x
