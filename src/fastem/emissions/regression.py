"""Gaussians whose mean is linear in regressors."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import Kernels
from .._core.blas import serial_blas, serial_blas_for
from ..aliases import CovarianceType
from ..bayes.moments import Moments
from ..data import Dataset
from ..data.checks import check_array, check_integer
from ..data.resolution import measure_resolution, of_residuals
from ..em.statistics import Statistics
from ..parameters import matrices
from ..parameters.constraints import REAL, Real
from ..parameters.tree import Arrays
from ..summary import Listing, column_labels
from .base import OWN_NAMES, Names
from .gaussian import Gaussian
from .updates import maximize


class LinearGaussian(Gaussian):
    """Linear regressions ``y = means + coefficients @ x + noise``, where a row holds x and then y.

    The likelihood is that of y given x. A row with a missing value in x is ignored. To pass x
    separately and by name, or to draw samples, use ``Regression(Gaussian())``.

    Parameters
    ----------
    n_regressors : int, default=1
        P. The first P columns of `X` hold x, and the other D hold y.
    covariance_type : str, default="full"
        The form of the noise's covariance, as for `Gaussian`.
    reg_covar : float, optional
        Added to every variance, as for `Gaussian`.
    means : array-like of shape (K, D), optional
        Initial intercepts.
    coefficients : array-like of shape (K, D, P), optional
        Initial coefficients.
    covariances : array-like, optional
        Initial covariances of the noise, shaped as for `Gaussian`.

    References
    ----------
    DeSarbo and Cron (1988). A maximum likelihood methodology for clusterwise linear regression.
    Journal of Classification.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import LinearGaussian
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(0, 10, 400)
    >>> X = np.column_stack([x, rng.normal(np.tile([-1, 2], 200) * x)])
    >>> model = Mixture(LinearGaussian(1), 2, random_state=0).fit(X)
    >>> model.emission_.coefficients[:, 0, 0].round(1)
    array([-1.,  2.])
    """

    n_regressors: int
    coefficients: np.ndarray
    origin: np.ndarray | None = None  # a point among the regressors, to take moments about
    scales: np.ndarray | None = None  # and their spread
    _n_offsets = 0  # regressors after the others, whose coefficient is 1
    _intercepts_name = "means"

    def __init__(
        self,
        n_regressors: int = 1,
        covariance_type: CovarianceType = "full",
        *,
        reg_covar: float | None = None,
        means: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
    ) -> None:
        self._keep_settings({**locals(), "prior": None})

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return {**super().parameters, "coefficients": REAL}

    @property
    def n_features(self) -> int | None:
        return None if np.ndim(self.means) != 2 else self.n_regressors + np.shape(self.means)[1]

    def _sizes(self, n_features: int | None) -> tuple[Any, int | None]:
        """Return P and D, given the number of columns of the user's data if that is known."""
        P = check_integer("n_regressors", self.n_regressors, 1)
        if n_features is not None and n_features <= P:
            raise ValueError(
                f"X has {n_features} columns, which leaves none after {P} regressors. Put the "
                "targets in X after the regressors, or lower n_regressors."
            )
        return P, n_features and n_features - P

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        P, D = self._sizes(n_features or self.n_features)
        emission = super().checked(n_components, D, {"means": self._intercepts_name, **names})
        if self.coefficients is not None:
            emission.coefficients = check_array(
                "coefficients", self.coefficients, (n_components, D, P)
            )
        return emission

    def _column_roles(self, columns: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
        """Return what to call the regressors, and the targets."""
        return columns[: self.n_regressors], columns[self.n_regressors :]

    def _listings(self, names: Sequence[str]) -> list[Listing]:
        regressors, targets = self._column_roles(column_labels(names, self.n_features or 0))
        means, *noise, slopes = super()._listings(targets)
        slopes = slopes._replace(columns=(f"{y} ~ {x}" for y in targets for x in regressors))
        tables = means._replace(title="intercepts"), slopes, *noise
        return [table for table in tables if table.values.size]

    def _slopes(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the coefficients of all the regressors, offsets included."""
        if not self._n_offsets:
            return coefficients
        return np.pad(coefficients, [(0, 0), (0, 0), (0, self._n_offsets)], constant_values=1)

    def _residual_map(self, coefficients: np.ndarray) -> np.ndarray:
        """Return [-B, I], which takes a row to y - B x."""
        K, D, _ = coefficients.shape
        identity = np.broadcast_to(np.eye(D), (K, D, D))
        return np.concatenate([-self._slopes(coefficients), identity], axis=2)

    def _joint(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a row on each regression plane, and the map from rows to white residuals."""
        slopes = self._slopes(self.coefficients)
        origin = np.zeros(slopes.shape[2]) if self.origin is None else self.origin
        centres = np.hstack([np.tile(origin, (len(slopes), 1)), self.means + slopes @ origin])
        with serial_blas_for(centres.shape[1]):
            return centres, matrices.as_matrices(self.whitening) @ self._residual_map(
                self.coefficients
            )

    def build_kernel(self, core: Kernels, has_missing: bool) -> "Kernels.Gaussian":
        return core.FullGaussian(*self._joint(), has_missing)

    def unpack(self, totals: np.ndarray) -> Statistics:
        return Moments.unpack(totals, self._joint()[0], is_diagonal=False)

    @property
    def tolerates_float32(self) -> bool:
        return False

    def _conditioning(self) -> float:
        if self.scales is None:
            return super()._conditioning()
        white_slopes = self._joint()[1][:, :, : len(self.scales)]
        steepness = (abs(white_slopes) * self.scales).max(initial=0)
        # The noise variance is a difference of moments that are steepness² times larger. Its
        # relative error is some tens of epsilons times that, and changes a log-density by its
        # square.
        return super()._conditioning() + steepness + 1e-13 * min(steepness, 1e7) ** 4

    def _update(self, statistics: Statistics) -> Self:
        """Fit the coefficients by least squares, and then a Gaussian to what they leave."""
        P = self.coefficients.shape[2]
        centres = statistics.means
        if (is_frozen := self.frozen.get(self._intercepts_name)) is not None:
            # The plane must go through the intercept.
            pivots = np.hstack([np.zeros((len(centres), P + self._n_offsets)), self.means])
            centres = np.where(is_frozen[:, None], pivots, centres)
        second = statistics.about(centres).second
        scatter, squares = (matrices.diagonal(a)[:, None, :P] for a in (second, statistics.second))
        # If a regressor is constant within a component, centring leaves only rounding error. Any
        # slope then fits, and 0 keeps the residuals accurate.
        varies = scatter > matrices.WORST_CONDITION * squares + 1e-290
        scales, present = np.sqrt(np.where(varies, scatter, np.inf)), self.coefficients * varies
        correlations = second[:, :P, :P] / scales / scales.mT
        # Solving for the change leaves alone whatever the data do not determine.
        with serial_blas_for(centres.shape[1]):
            misfit = (self._residual_map(present) @ second[:, :, :P]) / scales
            change = misfit @ np.linalg.pinv(correlations, rtol=1e-12, hermitian=True) / scales
        coefficients = self.keep("coefficients", present + change)
        return Gaussian._update(self.replace(coefficients=coefficients), statistics)

    def moments(self, statistics: Statistics) -> Moments:
        # Return the moments of y - B x.
        joint = statistics.about(statistics.means)
        to_residual = self._residual_map(self.coefficients)
        with serial_blas_for(to_residual.shape[2]):
            second = to_residual @ joint.second @ to_residual.mT
        return Moments(
            counts=joint.counts,
            centres=np.einsum("kij,kj->ki", to_residual, joint.centres),
            first=np.einsum("kij,kj->ki", to_residual, joint.first),
            second=matrices.diagonal(second) if self.is_diagonal else np.ascontiguousarray(second),
        )

    def gradient(self, statistics: Statistics) -> Arrays:
        found, P, centres = (
            super().gradient(statistics),
            self.coefficients.shape[2],
            self._joint()[0],
        )
        by_intercepts = found.pop("means")
        products = self._residual_map(self.coefficients) @ statistics.about(centres).second[..., :P]
        by_slopes = matrices.as_matrices(matrices.invert(self.covariances)) @ products
        by_slopes += by_intercepts[..., None] * centres[:, None, :P]
        return found | {self._intercepts_name: by_intercepts, "coefficients": by_slopes}

    def _scales(self) -> Arrays:
        units, P = super()._scales()["means"], self.coefficients.shape[2]
        scales = 1 if self.scales is None else self.scales[:P]
        return {self._intercepts_name: units, "coefficients": units[:, :, None] / scales}

    def _centred(self, sign: int) -> Self:
        """Express the intercepts at `origin` (sign 1), or undo that (sign -1)."""
        if self.origin is None:
            return self
        return self.replace(
            means=self.means + sign * (self._slopes(self.coefficients) @ self.origin)
        )

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        P = self._sizes(frames.n_features)[0]
        return self._prepared(frames, frames.select_columns(slice(P, None)), n_components)

    def _prepared(self, frames: Dataset, targets: Dataset, n_components: int) -> Self:
        """Measure the regressors' median and robust scale, and the variance floor."""
        P = frames.n_features - targets.n_features

        def usable(piece: Dataset) -> np.ndarray:
            is_missing = np.isnan(piece.X)
            return ~is_missing[:, :P].any(axis=1) & ~is_missing[:, P:].all(axis=1)

        is_usable = frames.joined(usable, 5)
        if not is_usable.any():
            raise ValueError(
                "No row has a target and all its regressors, so nothing can be fitted. Fill in "
                "missing values, or use fewer regressors or lags."
            )
        rows = np.flatnonzero(is_usable)
        regressors, values = np.hsplit(frames.values(rows[:: 1 + len(rows) // 1000]), [P])
        low, middle, high = np.quantile(regressors, [0.05, 0.5, 0.95], axis=0)
        span = np.where(high > low, high - low, np.ptp(frames.ranges[:, :P], axis=0))
        scales = np.where(span > 0, span, 3) / 3
        with serial_blas_for(frames.n_features):
            noise = of_residuals(
                measure_resolution(targets), (regressors - middle) / scales, values
            )
        return self.replace(origin=middle, scales=scales)._with_floor_of(
            noise, targets, n_components
        )

    def _regressors(self, X: np.ndarray) -> np.ndarray:
        return X[:, : -len(self.floor if self.means is None else self.means[0])]

    def _views(self, X: np.ndarray) -> list[np.ndarray]:
        P = LinearGaussian._regressors(self, X).shape[1]  # with any offset
        return residual_views(X, np.ones(P) if self.scales is None else self.scales)

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        # Fit a partition with slopes of 0, and then estimate the slopes by one M-step.
        P = len(self.origin)  # type: ignore[arg-type]
        if frames.has_missing:  # targets imputed with zero slopes would bias the slopes to 0
            rows = np.flatnonzero(~np.isnan(frames.values()[:, P:]).all(axis=1))
            if 0 < len(rows) < len(frames):
                frames, labels = frames.unordered().take(rows), labels[rows]
        targets = frames.select_columns(slice(P, None))
        flat = Gaussian.start(self, targets, labels, n_components)
        level = np.zeros((*flat.means.shape, P - self._n_offsets))
        flat = flat.replace(coefficients=level, reg_covar=None)
        moments = flat.tally(frames, labels)
        return maximize(flat, moments, moments.counts).replace(reg_covar=self.reg_covar)

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError(
            "LinearGaussian does not model its regressors, so it cannot draw samples. Use "
            "Regression(Gaussian()), and pass covariates= to sample."
        )

    def expected_values(self) -> np.ndarray | None:
        return None

    def _location(self) -> np.ndarray:
        return self._centred(1).means

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        # Return `X` with y filled in wherever x is complete.
        usable = ~np.isnan(X[:, : self.coefficients.shape[2]]).any(axis=1, keepdims=True)
        return np.where(usable, self._conditional_means(X, posteriors), X)


@serial_blas
def residual_views(X: np.ndarray, scales: np.ndarray) -> list[np.ndarray]:
    """Return what a single regression leaves: residuals, their slopes, and their sizes.

    The rows hold regressors of these scales, and then targets.
    """
    P = len(scales)
    # A missing value that is filled in with the mean would lie far from a steep plane.
    is_whole = ~np.isnan(X).any(axis=1)
    rows = is_whole if is_whole.sum() > 2 * P else slice(None)
    n_seen = np.maximum(np.count_nonzero(~np.isnan(X[rows]), axis=0), 1)
    x, y = np.hsplit(X - np.nansum(X[rows], axis=0) / n_seen, [P])
    if not P:
        return [y, np.sqrt(abs(y))]
    x /= scales
    plane = np.linalg.lstsq(np.nan_to_num(x[rows]), np.nan_to_num(y[rows]))[0]
    x, residuals = np.nan_to_num(x), np.nan_to_num(y - x @ plane)
    slopes = (residuals[:, :, None] * x[:, None, :]).reshape(len(X), -1)
    slopes = np.sign(slopes) * np.sqrt(abs(slopes))
    return [np.hstack([slopes, residuals]), residuals, np.sqrt(abs(residuals)), X]
