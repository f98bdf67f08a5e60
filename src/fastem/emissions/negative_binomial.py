"""Negative binomial emissions."""

import numpy as np
from numpy.typing import ArrayLike

from ..parameters.constraints import POSITIVE
from .linked import LogLinked
from .responses import NegativeBinomialResponse


class NegativeBinomial(LogLinked):
    """An independent count in each column, with variance ``means + means**2 / sizes``.

    Parameters
    ----------
    means, sizes : array-like of shape (K, D), optional
        A size grows without bound, up to 10⁹, if the counts vary no more than a Poisson's.
    """

    parameters = {"means": POSITIVE, "sizes": POSITIVE}
    support = "counts"
    means: np.ndarray
    sizes: np.ndarray
    _response = NegativeBinomialResponse()
    _location_name = "means"

    def __init__(self, *, means: ArrayLike | None = None, sizes: ArrayLike | None = None) -> None:
        self._keep_settings(locals())

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sizes = self.sizes[components]
        return rng.poisson(rng.standard_gamma(sizes) * self.means[components] / sizes)

    def expected_values(self) -> np.ndarray:
        return self.means
