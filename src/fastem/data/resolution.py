"""How finely each column is resolved, which sets the least variance worth believing."""

from typing import NamedTuple

import numpy as np

from .._core import kernels
from .dataset import Dataset
from .sampling import subsample

SAMPLE_SIZE = 2048
SORTED_VALUES = 1 << 16  # at a time, which stay in the cache
WINDOWS = 50  # a window holds this fraction of a column's distinct values
FLOOR_FRACTION = 1e-6  # of the squared width of the narrowest window
LEAST_LEVELS = 5  # fewer distinct values are categories, not rounded measurements


class Resolution(NamedTuple):
    """For each column, as variances of shape (n_features,).

    Attributes
    ----------
    detail : ndarray
        The squared width of the finest structure that the data show. It is measured locally,
        so that tight clusters keep their width however far apart they lie.
    rounding : ndarray
        A quarter of the squared step of a rounded column, and 0 for any other.
    """

    detail: np.ndarray
    rounding: np.ndarray

    @property
    def floor(self) -> np.ndarray:
        """The least variance that a component may have."""
        return np.maximum(FLOOR_FRACTION * self.detail, self.rounding)


def measure_resolution(frames: Dataset) -> Resolution:
    """Measure the columns on a fixed sample of the rows."""
    if len(frames) > SAMPLE_SIZE or frames.weights is not None:
        rng = np.random.default_rng(0)
        if frames.lengths is not None and frames.weights is not None:
            frames = subsample(frames, 16 * SAMPLE_SIZE, rng)
        frames = subsample(frames.unordered(), SAMPLE_SIZE, rng)
    values = frames.values(dtype=frames.dtype)
    n_rows, step = max(len(frames), frames.total_weight), 1 + SORTED_VALUES // len(values)
    parts = [
        _measure(values[:, j : j + step], frames.ranges[:, j : j + step], n_rows)
        for j in range(0, frames.n_features, step)
    ]
    return Resolution(*np.concatenate(parts, axis=1))


def _measure(
    values: np.ndarray, ranges: np.ndarray, n_rows: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the detail and the rounding of some columns, which stand for `n_rows` rows."""
    levels = values.T.copy()
    levels.sort(axis=1)
    n_levels, widths = kernels(values.dtype).distinct_levels(levels, WINDOWS)
    detail, rounding = np.maximum(widths**2, 1e-280), np.zeros(len(levels))
    for j in ((n_levels <= max(1, n_rows / 2)) | (widths < 1e-130)).nonzero()[0]:
        distinct = levels[j, : n_levels[j]].astype(float)
        if n_levels[j] < 2:
            low, high = ranges[:, j]
            detail[j] = max(((high - low or abs(low) or 1) if low <= high else 1) ** 2, 1e-290)
        elif distinct[-1] - distinct[0] < 1e-130:
            raise ValueError(
                "A column's values differ too little for float64 to square; rescale it."
            )
        elif LEAST_LEVELS <= n_levels[j] <= n_rows / 2:
            rounding[j] = _rounding(np.diff(distinct), values[:, j].astype(float))
    return detail, rounding


def _rounding(spacings: np.ndarray, column: np.ndarray) -> float:
    step = np.sort(spacings)[(len(spacings) - 1) // 2]
    is_even = np.mean(abs(spacings - step) < 0.01 * step) >= 0.5
    return min(step**2 / 4, column[column == column].var()) if is_even else 0.0
