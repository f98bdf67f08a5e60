"""Weibull emissions."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..parameters.constraints import POSITIVE
from ..parameters.tree import Arrays
from .linked import LogLinked
from .responses import WeibullResponse


class Weibull(LogLinked):
    """Weibull distributions, for positive numbers such as lifetimes.

    The survival function is ``P(X > x) = exp(-(x / scale) ** shape)``. Columns are independent
    within a component.

    Parameters
    ----------
    shapes : array-like of shape (K, D), optional
        Initial shape parameters. A shape of 1 gives the exponential distribution.
    scales : array-like of shape (K, D), optional
        Initial scale parameters.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import Weibull
    >>> X = 10 * np.random.default_rng(0).weibull(3, (1000, 1))
    >>> fitted = Mixture(Weibull(), 1).fit(X).emission_
    >>> fitted.shapes.round(), fitted.scales.round()
    (array([[3.]]), array([[10.]]))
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
