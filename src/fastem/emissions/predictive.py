"""The t distributions that are left when Gaussians' parameters are integrated out."""

import numpy as np
import scipy

from .._core import Kernels
from ..bayes.normal import Normal
from .base import Emission
from .product import Product
from .student import StudentT


class PredictiveColumns(Product):
    """One-column t distributions with the same dofs, which one logarithm can score together."""

    def build_kernel(self, core: Kernels, has_missing: bool) -> "Kernels.Emission":
        if has_missing:
            return super().build_kernel(core, has_missing)
        parts, dofs = list(self._children().values()), self[0].dofs
        scales = (dofs[:, None] * np.hstack([part.covariances for part in parts])) ** -0.5
        heights = np.log(scales).sum(axis=1) - len(parts) * scipy.special.betaln(dofs / 2, 0.5)
        means = np.hstack([part.means for part in parts])
        return core.IndependentT(means, scales, (dofs + 1) / 2, heights)


def predictive_emission(posterior: Normal) -> Emission:
    """Return the distribution of the next row of each of K components."""
    form, means = posterior.covariance_type, posterior.mean
    scales, dofs = posterior.predictive_scale, posterior.predictive_dof
    if not posterior.has_independent_columns:
        return StudentT(form, means=means, covariances=scales, dofs=dofs)
    # Each column has a precision of its own, and so a t distribution of its own.
    parts = [
        (StudentT(form, means=means[:, [j]], covariances=scales[:, [j]], dofs=dofs), [j])
        for j in range(posterior.n_features)
    ]
    return PredictiveColumns(parts)
