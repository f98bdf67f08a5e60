"""How finely each column is resolved, which sets the least variance worth believing."""

from typing import NamedTuple

import numpy as np

from .frames import Frames
from .sequences import Sequences

SAMPLE_SIZE = 2048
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


def measure_resolution(frames: Frames) -> Resolution:
    """Measure the columns on a fixed sample of the rows."""
    if len(frames) > SAMPLE_SIZE or frames.weights is not None:
        rng = np.random.default_rng(0)
        if isinstance(frames, Sequences):
            is_plain = frames.weights is None
            frames = (frames if is_plain else frames.sample(16 * SAMPLE_SIZE, rng)).unordered()
        frames = frames.sample(SAMPLE_SIZE, rng)
    columns = np.sort(frames.values(slice(None)).T.copy(), axis=1)
    n_rows = max(len(frames), frames.total_weight)
    measured = [_measure(*item, n_rows) for item in zip(columns, frames.ranges.T, strict=True)]
    return Resolution(*np.array(measured).T.copy())


def _measure(column: np.ndarray, bounds: np.ndarray, n_rows: float) -> tuple[float, float]:
    if np.isnan(column[-1]):
        column = column[~np.isnan(column)]
    # Values that differ only as 0.1 + 0.2 does from 0.3 count as one.
    is_new = column[1:] - column[:-1] > 4e-15 * abs(column[1:])
    levels = np.concatenate((column[:1], column[1:][is_new]))
    if len(levels) < 2:
        width = (bounds[1] - bounds[0] or abs(bounds[0]) or 1) if bounds[0] <= bounds[1] else 1
        return max(width**2, 1e-290), 0.0
    window = max(1, len(levels) // WINDOWS)
    if levels[-1] - levels[0] < 1e-130:
        raise ValueError("A column's values differ too little for float64 to square; rescale it.")
    detail = max((levels[window:] - levels[:-window]).min() ** 2, 1e-280)
    if LEAST_LEVELS <= len(levels) <= n_rows / 2:
        gaps = np.diff(levels)
        step = np.sort(gaps)[(len(gaps) - 1) // 2]
        if np.mean(abs(gaps - step) < 0.01 * step) >= 0.5:
            return detail, min(step**2 / 4, column.var())
    return detail, 0.0
