"""Negative binomial emissions."""

import numpy as np
from numpy.typing import ArrayLike

from ..parameters.constraints import POSITIVE
from .linked import LogLinked
from .responses import NegativeBinomialResponse


class NegativeBinomial(LogLinked):
    """Negative binomial distributions, for counts that vary more than Poisson counts do.

    The variance is ``means + means**2 / sizes``. Columns are independent within a component.

    Parameters
    ----------
    means : array-like of shape (K, D), optional
        Initial mean counts.
    sizes : array-like of shape (K, D), optional
        Initial sizes; a smaller size means more overdispersion. If the counts are not
        overdispersed, the fitted size becomes very large, up to a limit of 10⁹.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import NegativeBinomial
    >>> X = np.random.default_rng(0).negative_binomial(2, 0.25, (2000, 1))
    >>> fitted = Mixture(NegativeBinomial(), 1).fit(X).emission_
    >>> fitted.means.round(), fitted.sizes.round()
    (array([[6.]]), array([[2.]]))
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
