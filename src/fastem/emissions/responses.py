"""How a family's log-density depends on linear predictors, with its derivatives.

Each method runs on the `Expression` of a cell. `other` is what the family has beside the
predictors: its dispersion, of shape (K, D), or a binomial's number of trials.
"""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from .expressions import rising

WEIBULL_WIDTH = np.pi / 6**0.5  # the deviation of the logarithm, at a shape of 1


class Derivatives(NamedTuple):
    """A log-density, with derivatives by each predictor and then by the log of any dispersion.

    `information` is a lower triangle, row by row. None stands for an entry that is 0 on average.
    """

    log_density: Any
    gradient: Sequence[Any]
    information: Sequence[Any]


class Response(ABC):
    """A family, as a generalised linear model sees it.

    Attributes
    ----------
    dispersion : str
        The name of the parameter that does not depend on covariates, if there is one.
    width : tuple of float
        A factor and a power, which turn the dispersion into a relative deviation.
    is_continuous : bool
    cost : float
        Vector operations for a cell.
    """

    dispersion = ""
    width = 1.0, -0.5
    is_continuous = False
    cost = 40.0

    @abstractmethod
    def expand(self, x: Any, predictors: Sequence[Any], other: Any) -> Derivatives:
        """Return the log-density of `x`, and its derivatives."""

    @abstractmethod
    def guess(self, x: Any, trials: Any) -> tuple[list[Any], Any]:
        """Return the predictors that would suit `x` alone, and their weight. Also takes arrays."""

    @abstractmethod
    def parameters(self, predictors: np.ndarray, dispersion: Any) -> dict[str, np.ndarray]:
        """Return the family's own parameters, given the predictors, (any, D, M)."""

    def from_variance(self, variance: np.ndarray) -> tuple[np.ndarray, Any]:
        """Return the dispersion for guesses of this variance, and a correction for their bias."""
        raise NotImplementedError

    def steepness(self, dispersion: Any) -> Any:
        """Return about how fast the curvature changes with a predictor, in its logarithm."""
        return 1.0

    def largest_term(self, predictors: np.ndarray) -> float:
        """Return about the size of the terms that cancel in the log-probability of a count."""
        largest = max(predictors.max(), 1)
        return largest * np.exp(largest)


def log_binomial(n: Any, x: Any) -> Any:
    """Return the logarithm of the number of ways to choose x of n."""
    log_gamma = scipy.special.gammaln
    return log_gamma(n + 1) - log_gamma(x + 1) - log_gamma(n - x + 1)


class PoissonResponse(Response):
    """The predictor is the logarithm of the rate."""

    def expand(self, x: Any, predictors: Sequence[Any], other: Any) -> Derivatives:
        rate = np.exp(predictors[0])
        log_density = x * predictors[0] - rate - scipy.special.gammaln(x + 1)
        return Derivatives(log_density, [x - rate], [rate])

    def guess(self, x: Any, trials: Any) -> tuple[list[Any], Any]:
        return [np.log(x + 0.5)], x + 0.5

    def parameters(self, predictors: np.ndarray, dispersion: Any) -> dict[str, np.ndarray]:
        return {"rates": np.exp(predictors[..., 0])}


class BinomialResponse(Response):
    """The predictor is the logit of the probability. With no `other`, there is one trial."""

    cost = 70.0

    def expand(self, x: Any, predictors: Sequence[Any], other: Any) -> Derivatives:
        # Work with the less likely outcome, whose small probability stays accurate.
        n, size, is_low = 1.0 if other is None else other, abs(predictors[0]), predictors[0] < 0
        odds, count = np.exp(-size), np.where(is_low, x, n - x)
        likelier = 1 / (1 + odds)
        expected = n * odds * likelier
        base = 0.0 if other is None else log_binomial(n, x)
        gradient = np.where(is_low, count - expected, expected - count)
        log_density = base - count * size - n * np.log1p(odds)
        return Derivatives(log_density, [gradient], [expected * likelier])

    def guess(self, x: Any, trials: Any) -> tuple[list[Any], Any]:
        ones, zeros = x + 0.5, (1.0 if trials is None else trials) - x + 0.5
        return [np.log(ones / zeros)], ones * zeros / (ones + zeros)

    def parameters(self, predictors: np.ndarray, dispersion: Any) -> dict[str, np.ndarray]:
        return {"probabilities": scipy.special.expit(predictors[..., 0])}

    def largest_term(self, predictors: np.ndarray) -> float:
        return 1 + abs(predictors).max()


class CategoricalResponse(Response):
    """Each symbol has a predictor, which is the logarithm of its probability up to a constant."""

    def __init__(self, n_symbols: int) -> None:
        self.n_symbols, self.cost = n_symbols, 30.0 + n_symbols * (25 + n_symbols)

    def expand(self, x: Any, predictors: Sequence[Any], other: Any) -> Derivatives:
        top = functools.reduce(np.maximum, predictors)
        odds = [np.exp(predictor - top) for predictor in predictors]
        total, marks = functools.reduce(operator.add, odds), [x == m for m in range(len(odds))]
        chosen = functools.reduce(operator.add, map(operator.mul, marks, predictors))
        inverse = 1 / total
        p = [own * inverse for own in odds]
        information = []
        for m, own in enumerate(p):
            negative = -own
            information += [*(negative * earlier for earlier in p[:m]), own * (1 - own)]
        gradient = list(map(operator.sub, marks, p))
        return Derivatives(chosen - top - np.log(total), gradient, information)

    def guess(self, x: Any, trials: Any) -> tuple[list[Any], Any]:
        # Half a count more of each symbol, as for a binomial. Adding 0 x keeps a NaN missing.
        return [np.log(3) * (x == m) + 0 * x for m in range(self.n_symbols)], 1.0

    def parameters(self, predictors: np.ndarray, dispersion: Any) -> dict[str, np.ndarray]:
        return {"probabilities": scipy.special.softmax(predictors, axis=-1)}

    def largest_term(self, predictors: np.ndarray) -> float:
        return 1 + abs(predictors).max()


class NegativeBinomialResponse(Response):
    """The predictor is the logarithm of the mean. Nothing cancels as the size grows."""

    dispersion = "sizes"
    cost = 150.0

    def expand(self, x: Any, predictors: Sequence[Any], other: Any) -> Derivatives:
        size, mean = other, np.exp(predictors[0])
        ratio = mean * (1 / size)
        log_ratio, shrink = np.log1p(ratio), 1 / (1 + ratio)
        log_density = (
            rising("LOG", size, x) + x * predictors[0] - (size + x) * log_ratio
        ) - scipy.special.gammaln(x + 1)
        by_mean, damped = (x - mean) * shrink, mean * shrink
        by_size = size * (rising("INVERSE", size, x) - log_ratio) - by_mean
        of_mean = damped * (1 + x * (1 / size)) * shrink
        of_size = size**2 * rising("SQUARE", size, x) - damped - by_mean * shrink - by_size
        return Derivatives(log_density, [by_mean, by_size], [of_mean, None, of_size])

    def guess(self, x: Any, trials: Any) -> tuple[list[Any], Any]:
        return [np.log(x + 0.5)], 1.0

    def from_variance(self, variance: np.ndarray) -> tuple[np.ndarray, Any]:
        # Cap the size at 50. A hard cluster is narrower than its component, and at a very large
        # size the likelihood is too flat for EM to recover.
        return 1 / np.maximum(variance, 0.02), np.minimum(variance / 2, 2)

    def parameters(self, predictors: np.ndarray, dispersion: Any) -> dict[str, np.ndarray]:
        return {"means": np.exp(predictors[..., 0]), "sizes": dispersion}


class GammaResponse(Response):
    """The predictor is the logarithm of the mean."""

    dispersion = "shapes"
    is_continuous = True

    def expand(self, x: Any, predictors: Sequence[Any], other: Any) -> Derivatives:
        shape, log_x, special = other, np.log(x), scipy.special
        log_ratio = log_x - predictors[0]
        ratio = np.exp(log_ratio)
        misfit = shape * (log_ratio - (ratio - 1))
        height = shape * (np.log(shape) - 1) - special.gammaln(shape)
        by_shape = misfit + shape * (np.log(shape) - special.digamma(shape))
        information = [shape * ratio, None, shape * (shape * special.zeta(2, shape) - 1)]
        return Derivatives(height + misfit - log_x, [shape * (ratio - 1), by_shape], information)

    def guess(self, x: Any, trials: Any) -> tuple[list[Any], Any]:
        return [np.log(x)], 1.0

    def from_variance(self, variance: np.ndarray) -> tuple[np.ndarray, Any]:
        shape = (1 + np.sqrt(1 + 4 * variance)) / (2 * variance)  # trigamma is near 1/a + 1/a^2
        return shape, np.log(shape) - scipy.special.digamma(shape)

    def parameters(self, predictors: np.ndarray, dispersion: Any) -> dict[str, np.ndarray]:
        return {"shapes": dispersion, "rates": dispersion * np.exp(-predictors[..., 0])}


class WeibullResponse(Response):
    """The predictor is the logarithm of the scale."""

    dispersion = "shapes"
    width = WEIBULL_WIDTH, -1.0
    is_continuous = True

    def expand(self, x: Any, predictors: Sequence[Any], other: Any) -> Derivatives:
        shape, log_x = other, np.log(x)
        z = shape * (log_x - predictors[0])
        hazard = np.exp(z)
        excess, tilted = hazard - 1, z * hazard
        # Without the terms that vanish at the maximum, the information is never indefinite.
        information = [shape**2 * hazard, -shape * tilted, 1 + z * tilted]
        log_density = np.log(shape) + z - hazard - log_x
        return Derivatives(log_density, [shape * excess, 1 - z * excess], information)

    def guess(self, x: Any, trials: Any) -> tuple[list[Any], Any]:
        return [np.log(x)], 1.0

    def from_variance(self, variance: np.ndarray) -> tuple[np.ndarray, Any]:
        shape = WEIBULL_WIDTH / np.sqrt(variance)
        return shape, np.euler_gamma / shape

    def steepness(self, dispersion: Any) -> Any:
        return dispersion

    def parameters(self, predictors: np.ndarray, dispersion: Any) -> dict[str, np.ndarray]:
        return {"shapes": dispersion, "scales": np.exp(predictors[..., 0])}
