"""Weibull emissions."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..parameters.constraints import POSITIVE
from ..parameters.tree import Arrays
from .linked import LogLinked
from .responses import WeibullResponse


class Weibull(LogLinked):
    """An independent positive number in each column, with P(X > x) = exp(-(x / scale)^shape).

    Parameters
    ----------
    shapes, scales : array-like of shape (K, D), optional
    """

    parameters = {"shapes": POSITIVE, "scales": POSITIVE}
    support = "positive"
    shapes: np.ndarray
    scales: np.ndarray
    _response = WeibullResponse()
    _location_name = "scales"

    def __init__(self, *, shapes: ArrayLike | None = None, scales: ArrayLike | None = None) -> None:
        self._keep_settings(locals())

    def _scales(self) -> Arrays:
        return {"scales": 1 / self.shapes}

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.scales[components] * rng.weibull(self.shapes[components])

    def expected_values(self) -> np.ndarray:
        return self.scales * scipy.special.gamma(1 + 1 / self.shapes)
