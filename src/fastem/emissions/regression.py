"""Gaussians whose mean is linear in regressors, or in the series' own past."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._core import kernels
from ..data import Frames, Sequences
from ..data.checks import check_array, check_integer
from ..data.memory import require_memory
from ..em import covariances as forms
from ..em.constraints import REAL, Real
from ..em.moments import Moments
from ..em.statistics import Statistics
from ..em.summary import Listing, column_labels
from .base import Arrays, Data
from .gaussian import Gaussian


class LinearGaussian(Gaussian):
    """Regressions ``y = means + coefficients @ x + noise``, on rows that hold x and then y.

    The likelihood is that of y given x. A row with a missing regressor is passed over.

    Parameters
    ----------
    n_regressors : int
        P, the number of leading columns that hold x. The other D hold y.
    covariance_type, reg_covar, covariances
        As for `Gaussian`, of the noise.
    means : array-like of shape (K, D), optional
        The intercepts.
    coefficients : array-like of shape (K, D, P), optional
    """

    coefficients: np.ndarray
    origin: np.ndarray | None = None  # a point among the regressors, to take moments about
    scales: np.ndarray | None = None  # and their spread

    def __init__(
        self,
        n_regressors: int = 1,
        covariance_type: str = "full",
        *,
        reg_covar: float | None = None,
        means: Any = None,
        coefficients: Any = None,
        covariances: Any = None,
    ) -> None:
        super().__init__(covariance_type, reg_covar=reg_covar, means=means, covariances=covariances)
        self.n_regressors = n_regressors
        self.coefficients = coefficients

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
            raise ValueError(f"X has {n_features} columns, which leaves none after {P} regressors.")
        return P, n_features and n_features - P

    def checked(
        self, n_components: int, n_features: int | None = None, names: Mapping[str, str] = {}
    ) -> Self:
        P, D = self._sizes(n_features or self.n_features)
        emission = super().checked(n_components, D, names)
        if self.coefficients is not None:
            emission.coefficients = check_array(
                "coefficients", self.coefficients, (n_components, D, P)
            )
        return emission

    def _roles(self, columns: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
        """Return what to call the regressors, and the targets."""
        return columns[: self.n_regressors], columns[self.n_regressors :]

    def tables(self, names: Sequence[str]) -> list[Listing]:
        regressors, targets = self._roles(column_labels(names, self.n_features or 0))
        means, *noise, slopes = super().tables(targets)
        slopes = slopes._replace(columns=(f"{y} ~ {x}" for y in targets for x in regressors))
        return [means._replace(title="intercepts"), slopes, *noise]

    @staticmethod
    def _residual_map(coefficients: np.ndarray) -> np.ndarray:
        """Return [-B, I], which takes a row to y - B x."""
        K, D, _ = coefficients.shape
        return np.concatenate([-coefficients, np.broadcast_to(np.eye(D), (K, D, D))], axis=2)

    def _joint(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a row on each regression plane, and the map from rows to white residuals."""
        K, _, P = self.coefficients.shape
        origin = np.zeros(P) if self.origin is None else self.origin
        centres = np.hstack([np.tile(origin, (K, 1)), self.means + self.coefficients @ origin])
        return centres, forms.as_matrices(self.whitening) @ self._residual_map(self.coefficients)

    def build_kernel(self, core: Any, has_gaps: bool) -> Any:
        return core.FullGaussian(*self._joint(), has_gaps)

    def unpack(self, totals: np.ndarray) -> Statistics:
        return Moments.unpack(totals, self._joint()[0], is_diagonal=False)

    @property
    def tolerates_float32(self) -> bool:
        return False

    @property
    def conditioning(self) -> float:
        if self.scales is None:
            return super().conditioning
        return (
            super().conditioning
            + (abs(self._joint()[1][:, :, : len(self.scales)]) * self.scales).max()
        )

    def update(self, statistics: Any) -> Self:
        P = self.coefficients.shape[2]
        centres = statistics.means
        if "means" in self.frozen:  # the plane must go through the intercept
            pivots = np.hstack([np.zeros((len(centres), P)), self.means])
            centres = np.where(self.frozen["means"][:, None], pivots, centres)
        second = statistics.about(centres).second
        scales = np.sqrt(np.maximum(forms.diagonal(second)[:, :P], 1e-290))[:, None, :]
        correlations = second[:, :P, :P] / scales / scales.mT
        # Solving for the change leaves alone whatever the data do not determine.
        misfit = (self._residual_map(self.coefficients) @ second[:, :, :P]) / scales
        change = misfit @ np.linalg.pinv(correlations, rtol=1e-12, hermitian=True) / scales
        coefficients = self.keep("coefficients", self.coefficients + change)
        return Gaussian.update(self.replace(coefficients=coefficients), statistics)

    def _moments(self, statistics: Any) -> tuple[Any, np.ndarray]:
        """Return the moments of y - B x."""
        joint = statistics.about(statistics.means)
        to_residual = self._residual_map(self.coefficients)
        second = to_residual @ joint.second @ to_residual.mT
        residuals = Moments(
            counts=joint.counts,
            centres=np.einsum("kij,kj->ki", to_residual, joint.centres),
            first=np.einsum("kij,kj->ki", to_residual, joint.first),
            second=forms.diagonal(second) if self.is_diagonal else np.ascontiguousarray(second),
        )
        return residuals, joint.counts

    def units(self) -> Arrays:
        units = super().units()
        scales = 1 if self.scales is None else self.scales
        return {**units, "coefficients": units["means"][:, :, None] / scales}

    def pivoted(self, sign: int) -> Self:
        if self.origin is None:
            return self
        return self.replace(means=self.means + sign * (self.coefficients @ self.origin))

    def prepare(self, frames: Frames, n_components: int) -> Self:
        P = self._sizes(frames.n_features)[0]
        targets = frames.select_columns(slice(P, None))
        return Gaussian.prepare(self._placed(frames, P), targets, n_components)

    def _placed(self, frames: Frames, P: int) -> Self:
        """Find the regressors' middle and spread, which no outlier should move."""

        def usable(piece: Frames) -> list[np.ndarray]:
            is_gap = np.isnan(piece.X)
            return [~is_gap[:, :P].any(axis=1) & ~is_gap[:, P:].all(axis=1)]

        is_usable = frames.joined(usable, 5)[0]
        if not is_usable.any():
            raise ValueError(
                "No row has a target and all its regressors, so nothing can be fitted."
            )
        rows = np.flatnonzero(is_usable)
        low, middle, high = np.quantile(
            frames.values(rows[:: 1 + len(rows) // 1000])[:, :P], [0.05, 0.5, 0.95], axis=0
        )
        span = np.where(high > low, high - low, np.ptp(frames.ranges[:, :P], axis=0))
        return self.replace(origin=middle, scales=np.where(span > 0, span, 3) / 3)

    def views(self, X: np.ndarray) -> list[np.ndarray]:
        """Return what a single regression leaves: residuals, their slopes, and their sizes."""
        P = len(self.origin)  # type: ignore[arg-type]
        deviations = X - np.nanmean(X, axis=0)
        x, y = np.hsplit(np.nan_to_num(deviations), [P])
        x /= self.scales
        residuals = y - x @ np.linalg.lstsq(x, y)[0]
        slopes = (residuals[:, :, None] * x[:, None, :]).reshape(len(X), -1)
        return [np.sign(slopes) * np.sqrt(abs(slopes)), residuals, np.sqrt(abs(residuals)), X]

    def start(self, frames: Frames, labels: np.ndarray, n_components: int) -> Self:
        P = len(self.origin)  # type: ignore[arg-type]
        targets = frames.select_columns(slice(P, None))
        flat = Gaussian.start(self, targets, labels, n_components)
        flat = flat.replace(coefficients=np.zeros((*flat.means.shape, P)), reg_covar=None)
        moments = flat.tally(frames, labels)
        return flat.maximize(moments, moments.counts).replace(reg_covar=self.reg_covar)

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError(
            "LinearGaussian does not model its regressors, so it cannot draw."
        )

    def expected_values(self) -> np.ndarray | None:
        return None

    def location(self) -> np.ndarray:
        return self.pivoted(1).means

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Return `X` with y filled in wherever x is complete."""
        usable = ~np.isnan(X[:, : self.coefficients.shape[2]]).any(axis=1, keepdims=True)
        return np.where(usable, self._conditional_means(X, posteriors), X)


class Autoregressive(LinearGaussian):
    """Regressions of each frame on the `order` frames before it, for HMMs.

    The likelihood is conditional on each sequence's first `order` frames, and passes over the
    `order` frames after a missing value.

    Parameters
    ----------
    order : int
    covariance_type, reg_covar, means, covariances
        As for `LinearGaussian`.
    coefficients : array-like of shape (K, D, order * D), optional
        Those of the latest frame come first.
    """

    hold_back = 0  # pass over the frames that this order would, so that the two can be compared

    def __init__(
        self,
        order: int = 1,
        covariance_type: str = "full",
        *,
        reg_covar: float | None = None,
        means: Any = None,
        coefficients: Any = None,
        covariances: Any = None,
    ) -> None:
        Gaussian.__init__(
            self, covariance_type, reg_covar=reg_covar, means=means, covariances=covariances
        )
        self.order = order
        self.coefficients = coefficients

    @property
    def memory(self) -> int:  # type: ignore[override]
        return self.order

    @property
    def n_features(self) -> int | None:
        return None if np.ndim(self.means) != 2 else np.shape(self.means)[1]

    def _sizes(self, n_features: int | None) -> tuple[Any, int | None]:
        order = check_integer("order", self.order, 1)
        return n_features and order * n_features, n_features

    def _roles(self, columns: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
        return [f"{name}[t-{1 + lag}]" for lag in range(self.order) for name in columns], columns

    def prepare(self, frames: Frames, n_components: int) -> Self:
        self.require_room(n_components, *[(self.order + 1) * frames.n_features] * 2)
        placed = self._placed(self.arrange(frames), self.order * frames.n_features)
        return Gaussian.prepare(placed, frames, n_components)

    def arrange(self, frames: Data) -> Data:
        """Put each frame's predecessors in front of it."""
        if not isinstance(frames, Sequences):
            raise ValueError("Autoregressive needs sequences; in a mixture use LinearGaussian.")
        if frames.is_scattered:
            return frames.transformed(self.arrange)
        n, D = frames.X.shape
        require_memory(8 * n * (self.order + 1) * D, "Putting each frame's predecessors beside it")
        rows = np.full((n, self.order + 1, D), np.nan)
        rows[:, -1] = frames.X
        positions = frames.positions
        for lag in range(1, self.order + 1):
            rows[lag:, lag - 1] = frames.X[:-lag]
            rows[positions < lag, lag - 1] = np.nan
        if self.hold_back > self.order:
            n_gaps = np.append(0, np.cumsum(np.isnan(frames.X).any(axis=1)))
            is_clear = n_gaps[:-1] == n_gaps[np.maximum(np.arange(n) - self.hold_back, 0)]
            rows[(positions < self.hold_back) | ~is_clear, 0] = np.nan
        names = list(frames.names or range(D)) * (self.order + 1)
        ranges = np.tile(frames.ranges, self.order + 1)
        return frames.replace(X=rows.reshape(n, -1), ranges=ranges, has_gaps=True, names=names)

    def restore_columns(self, X: np.ndarray) -> np.ndarray:
        return X[:, -self.means.shape[1] :]

    def remarks(self, frames: Frames) -> list[str]:
        return super().remarks(frames.select_columns(slice(-self.means.shape[1], None)))

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a series along a path of states, starting from zeros."""
        series = Gaussian.sample(self, components, rng)
        kernels().feed_back(series, np.ascontiguousarray(self.coefficients), components)
        return series

    def forecast(self, states: np.ndarray, transmat: Any, recent: np.ndarray) -> np.ndarray:
        """Return the exact expected frames, by carrying E[past frames; state] forward."""
        if np.isnan(recent).any():
            raise ValueError(f"The last {self.order} frames must be complete to forecast from.")
        past = states[0][:, None] * recent[::-1].ravel()
        expected = []
        for probabilities in states:
            frame = probabilities[:, None] * self.means
            frame += np.einsum("kij,kj->ki", self.coefficients, past)
            expected.append(frame.sum(axis=0))
            past = transmat.T @ np.hstack([frame, past])[:, : past.shape[1]]
            past /= (transmat.T @ probabilities).sum() or 1  # given that the sequence goes on
        return np.array(expected)
