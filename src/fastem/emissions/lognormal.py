"""Log-normal emissions."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..data import Dataset
from ..parameters.constraints import POSITIVE, REAL
from ..parameters.tree import Arrays
from .exponential import ExponentialFamily
from .widths import Narrowing


class LogNormal(Narrowing, ExponentialFamily):
    """Log-normal distributions, for positive numbers whose logarithm is Gaussian.

    Columns are independent within a component.

    Parameters
    ----------
    log_means : array-like of shape (K, D), optional
        Initial means of the logarithm.
    log_deviations : array-like of shape (K, D), optional
        Initial standard deviations of the logarithm.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import LogNormal
    >>> X = np.random.default_rng(0).lognormal([1, 4], 0.3, (300, 2)).reshape(-1, 1)
    >>> Mixture(LogNormal(), 2, random_state=0).fit(X).emission_.log_means.round(1)
    array([[1.],
           [4.]])
    """

    parameters = {"log_means": REAL, "log_deviations": POSITIVE}
    support = "positive"
    log_means: np.ndarray
    log_deviations: np.ndarray
    origin: np.ndarray | float = 0.0  # subtracted from the logarithms, to avoid cancellation

    def __init__(
        self, *, log_means: ArrayLike | None = None, log_deviations: ArrayLike | None = None
    ) -> None:
        self._keep_settings(locals())

    def features(self, x: Any) -> list[Any]:
        centred = np.log(x) - self.origin
        return [centred, centred**2]

    def log_base(self, x: Any) -> Any:
        return -0.5 * np.log(2 * np.pi) - np.log(x)

    def natural_parameters(self) -> list[np.ndarray]:
        precisions = self.log_deviations**-2
        return [(self.log_means - self.origin) * precisions, -0.5 * precisions]

    def log_partition(self) -> np.ndarray:
        distances = (self.log_means - self.origin) / self.log_deviations
        return 0.5 * distances**2 + np.log(self.log_deviations)

    def from_averages(self, *averages: np.ndarray) -> Self:
        first, second = averages
        moved = self.replace(log_means=self.keep("log_means", first + self.origin))
        variances = second - first**2 + (moved.log_means - self.origin - first) ** 2
        least = moved._allowed_widths(self)
        return moved.replace(log_deviations=np.sqrt(np.maximum(variances, least**2)))

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        origin = np.log(np.where(frames.ranges[1] > 0, frames.ranges[1], 1), dtype=float)
        return super().prepare(frames, n_components).replace(origin=origin)

    def _scales(self) -> Arrays:
        return {"log_means": self.log_deviations}

    def _widths(self) -> np.ndarray:
        return self.log_deviations

    def _widened_to(self, widths: np.ndarray) -> Self:
        return self.replace(log_deviations=np.maximum(self.log_deviations, widths))

    def _units(self) -> np.ndarray:
        return np.exp(self.log_means)

    def _location(self) -> np.ndarray:
        return self._units()

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.lognormal(self.log_means[components], self.log_deviations[components])

    def expected_values(self) -> np.ndarray:
        return np.exp(self.log_means + self.log_deviations**2 / 2)
