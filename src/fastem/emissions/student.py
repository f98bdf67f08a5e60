"""Student's t emissions."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .._core import Kernels
from ..aliases import CovarianceType
from ..bayes.moments import Moments
from ..data import Dataset
from ..data.checks import check_broadcast
from ..em.statistics import Statistics
from ..parameters.constraints import POSITIVE, Real
from ..parameters.tree import Arrays
from .base import OWN_NAMES, Names
from .gamma import solve_shape
from .gaussian import Gaussian

FIRST_DOF = 8.0
DOF_RANGE = 0.5, 200.0  # beyond the upper end, a t is as good as a Gaussian
FENCE = 5  # interquartile ranges from the median; a Gaussian row is beyond it once in 10^11


def _middle_and_spread(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns' medians and interquartile ranges, which are infinite in place of 0."""
    ordered = np.sort(X[:: 1 + len(X) // 256], axis=0)
    n_seen = np.sum(ordered == ordered, axis=0)
    quartiles = np.take_along_axis(ordered, n_seen * np.arange(1, 4)[:, None] // 4, axis=0)
    low, middle, high = np.nan_to_num(quartiles)
    return middle, np.where(high > low, high - low, np.inf)


class StudentT(Gaussian):
    """Multivariate Student's t distributions, whose heavy tails make a fit robust to outliers.

    Parameters
    ----------
    covariance_type : str, default="full"
        The form of the scale matrices, as for `Gaussian`.
    reg_covar : float, optional
        Added to the diagonal of every scale matrix, as for `Gaussian`.
    means : array-like of shape (K, D), optional
        Initial locations.
    covariances : array-like, optional
        Initial scale matrices, shaped as for `Gaussian`. A component's true covariance is ``dofs /
        (dofs - 2)`` times its scale matrix.
    dofs : float or array-like of shape (K,), optional
        Initial degrees of freedom. They are estimated between 0.5 and 200. To keep them fixed, give
        the model ``frozen="dofs"``.

    References
    ----------
    Peel and McLachlan (2000). Robust mixture modelling using the t distribution. Statistics and
    Computing.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import StudentT
    >>> X = 5 + np.random.default_rng(0).standard_t(2, (2000, 1))
    >>> fitted = Mixture(StudentT(), 1).fit(X).emission_
    >>> fitted.means.round(), fitted.dofs.round()
    (array([[5.]]), array([2.]))
    """

    dofs: np.ndarray
    _spread_name = "scales"

    def __init__(
        self,
        covariance_type: CovarianceType = "full",
        *,
        reg_covar: float | None = None,
        means: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
        dofs: ArrayLike | None = None,
    ) -> None:
        self._keep_settings({**locals(), "prior": None})

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return {**super().parameters, "dofs": POSITIVE}

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        emission = super().checked(n_components, n_features, names)
        if self.dofs is not None:
            emission.dofs = check_broadcast("dofs", self.dofs, (n_components,)).copy()
            POSITIVE.check("dofs", emission.dofs)
        return emission

    def build_kernel(self, core: Kernels, has_missing: bool) -> "Kernels.Emission":  # type: ignore[override]
        # For each number of observed columns: the log-density at the mean, and the constant in
        # the expected logarithm of the hidden scale.
        half = self.dofs[:, None] / 2
        half_seen = np.arange(self.means.shape[1] + 1) / 2
        log_gamma, digamma = scipy.special.gammaln, scipy.special.digamma
        heights = log_gamma(half + half_seen) - log_gamma(half) - half_seen * np.log(half)
        log_scales = digamma(half + half_seen) - np.log(half)
        gaussian = super().build_kernel(core, has_missing)
        return core.StudentT(gaussian, self.dofs.ravel(), heights.ravel(), log_scales.ravel())

    def unpack(self, totals: np.ndarray) -> Statistics:
        # log_excess sums E[log u - u], where u is the hidden scale, which weights the moments.
        split = -2 * len(self.dofs)
        counts, log_excess = totals[split:].reshape(-1, 2).T
        return Statistics(
            counts=counts, log_excess=log_excess, moments=super().unpack(totals[:split])
        )

    @property
    def tolerates_float32(self) -> bool:
        return super().tolerates_float32 and self.dofs.max() <= DOF_RANGE[1]

    def survived_float32(self, statistics: Statistics) -> np.ndarray | bool:
        return super().survived_float32(statistics.moments)

    def moments(self, statistics: Statistics) -> Moments:
        return statistics.moments

    def _update(self, statistics: Statistics) -> Self:
        # The hidden scale is gamma with mean 1 and shape dof / 2.
        dofs = np.clip(2 * solve_shape(-1 - statistics.log_excess / statistics.counts), *DOF_RANGE)
        return Gaussian._update(self.replace(dofs=self.keep("dofs", dofs)), statistics)

    def gradient(self, statistics: Statistics) -> Arrays:
        half = self.dofs / 2
        by_half = statistics.counts * (1 + np.log(half) - scipy.special.digamma(half))
        return super().gradient(statistics) | {"dofs": (by_half + statistics.log_excess) / 2}

    def bounded(self) -> Self:
        dofs = self.keep("dofs", np.clip(self.dofs, *DOF_RANGE))
        return Gaussian.bounded(self.replace(dofs=dofs))

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        # Fit a partition, with each part's outliers pulled in.
        X = np.array(frames.values())
        for k in np.unique(labels):
            rows = np.flatnonzero(labels == k)
            middle, spread = _middle_and_spread(X[rows])
            X[rows] = X[rows].clip(middle - FENCE * spread, middle + FENCE * spread)
        blank = self.replace(dofs=np.full(n_components, FIRST_DOF))
        return Gaussian.start(blank, frames.replace(X=X), labels, n_components)

    def _views(self, X: np.ndarray) -> list[np.ndarray]:
        """Shorten the tails first, or each outlier would get a cluster of its own."""
        middle, spread = _middle_and_spread(X)
        return super()._views(np.arcsinh((X - middle) / np.where(spread < np.inf, spread, 1)))

    def _noise(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        dofs = self.dofs[components]
        return super()._noise(components, rng) * np.sqrt(dofs / rng.chisquare(dofs))[:, None]
