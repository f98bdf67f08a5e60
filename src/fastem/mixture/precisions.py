"""scikit-learn's other views of a mixture's covariances."""

from typing import Any

import numpy as np

from ..data.checks import check_array
from ..estimator.threads import Threaded
from ..parameters import covariances as forms


class Precisions(Threaded):
    """Attributes that are worked out from `covariances_`, and that set it."""

    n_components: int
    covariance_type: str
    covariances_: np.ndarray

    def _expanded(self, name: str, value: Any) -> np.ndarray:
        return forms.expand(name, value, self.covariance_type, self.n_components, None)

    @property
    def precisions_(self) -> np.ndarray:
        """The inverses of `covariances_`."""
        covariances = self._expanded("covariances_", self.covariances_)
        return forms.compact(forms.invert(covariances), self.covariance_type)

    @precisions_.setter
    def precisions_(self, value: Any) -> None:
        precisions = self._expanded("precisions_", value)
        self.covariances_ = forms.compact(forms.invert(precisions), self.covariance_type)

    @property
    def precisions_cholesky_(self) -> np.ndarray:
        """Upper triangular U with ``U @ U.T == precisions_``, or their square roots."""
        factors = forms.whiten(self._expanded("covariances_", self.covariances_))
        return forms.compact(factors.mT if factors.ndim == 3 else factors, self.covariance_type)

    @precisions_cholesky_.setter
    def precisions_cholesky_(self, value: Any) -> None:
        factors = check_array("precisions_cholesky_", value)
        is_diagonal = forms.is_diagonal(self.covariance_type)
        self.precisions_ = factors**2 if is_diagonal else factors @ np.atleast_2d(factors).mT
