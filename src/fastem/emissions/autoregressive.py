"""Gaussians whose mean is linear in the series' own past."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import kernels
from ..aliases import CovarianceType
from ..data import Dataset
from ..data.checks import check_integer
from ..data.memory import require_memory
from .base import require_room
from .gaussian import Gaussian
from .regression import LinearGaussian


class Autoregressive(LinearGaussian):
    """Vector autoregressions, one for each state of an HMM: a Markov-switching autoregression.

    Each frame is a linear function of the `order` frames before it, plus Gaussian noise. A frame
    that lacks any of those is not scored: this leaves out the first `order` frames of each
    sequence, and the `order` frames after a missing value.

    Parameters
    ----------
    order : int, default=1
        The number of lags.
    covariance_type : str, default="full"
        The form of the noise's covariance, as for `Gaussian`.
    reg_covar : float, optional
        Added to every variance, as for `Gaussian`.
    means : array-like of shape (K, D), optional
        Initial intercepts.
    coefficients : array-like of shape (K, D, order * D), optional
        Initial coefficients. The first D along the last axis are for lag 1, the next D for lag 2,
        and so on.
    covariances : array-like, optional
        Initial covariances of the noise, shaped as for `Gaussian`.

    References
    ----------
    Hamilton (1989). A new approach to the economic analysis of nonstationary time series and the
    business cycle. Econometrica.

    Examples
    --------
    >>> from fastem import HMM
    >>> from fastem.emissions import Autoregressive
    >>> walk = np.random.default_rng(0).normal(size=(500, 1)).cumsum(axis=0)
    >>> HMM(Autoregressive(order=1), 1).fit(walk).emission_.coefficients.round(1)
    array([[[1.]]])
    """

    order: int

    def __init__(
        self,
        order: int = 1,
        covariance_type: CovarianceType = "full",
        *,
        reg_covar: float | None = None,
        means: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
    ) -> None:
        self._keep_settings({**locals(), "prior": None})

    @property
    def memory(self) -> int:  # type: ignore[override]
        return self.order

    @property
    def n_features(self) -> int | None:
        return None if np.ndim(self.means) != 2 else np.shape(self.means)[1]

    def _sizes(self, n_features: int | None) -> tuple[Any, int | None]:
        order = check_integer("order", self.order, 1)
        return n_features and order * n_features, n_features

    def _column_roles(self, columns: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
        return [f"{name}[t-{1 + lag}]" for lag in range(self.order) for name in columns], columns

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        require_room(self, n_components, *[(self.order + 1) * frames.n_features] * 2)
        return self._prepared(self.arrange(frames), frames, n_components)

    def arrange(self, frames: Dataset) -> Dataset:
        # Put each frame's predecessors in front of it.
        if frames.lengths is None:
            raise ValueError(
                "Autoregressive needs sequences, so use it in an HMM. In a mixture, use "
                "Regression or LinearGaussian."
            )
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
        if frames.least_memory > self.order:
            n_missing = np.append(0, np.cumsum(np.isnan(frames.X).any(axis=1)))
            is_clear = (
                n_missing[:-1] == n_missing[np.maximum(np.arange(n) - frames.least_memory, 0)]
            )
            rows[(positions < frames.least_memory) | ~is_clear, 0] = np.nan
        names = list(frames.names or range(D)) * (self.order + 1)
        ranges = np.tile(frames.ranges, self.order + 1)
        return frames.replace(
            X=rows.reshape(n, -1),
            ranges=ranges,
            has_missing=True,
            names=names,
            given_columns=slice(-D, None),
            least_variances=None,
        )

    def _data_warnings(self, frames: Dataset) -> list[str]:
        return super()._data_warnings(frames.select_columns(slice(-self.means.shape[1], None)))

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # Draw a series along a path of states, starting from zeros.
        series = Gaussian.sample(self, components, rng)
        kernels().feed_back(series, np.ascontiguousarray(self.coefficients, float), components)
        return series

    def _forecast(self, states: np.ndarray, transmat: Any, recent: np.ndarray) -> np.ndarray:
        """Return the exact expected frames, by carrying E[past frames; state] forward."""
        if np.isnan(recent).any():
            raise ValueError(
                f"The last {self.order} frames must be complete to forecast from. Fill in their "
                "missing values with impute, or end X earlier."
            )
        past = states[0][:, None] * recent[::-1].ravel()
        expected = []
        matrices = transmat if transmat.ndim == 3 else [transmat] * len(states)  # out of each step
        for probabilities, moves in zip(states, matrices, strict=True):
            frame = probabilities[:, None] * self.means
            frame += np.einsum("kij,kj->ki", self.coefficients, past)
            expected.append(frame.sum(axis=0))
            past = moves.T @ np.hstack([frame, past])[:, : past.shape[1]]
            past /= (moves.T @ probabilities).sum() or 1  # given that the sequence goes on
        return np.array(expected)
