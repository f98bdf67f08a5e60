"""The resolution of each column, which sets the floor on variances."""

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
LEAST_COPIES = 6  # of a value; chance seldom gives so many where most values come once
NEAR_STEPS = 50  # a grid is tested on gaps of up to so many steps; wider ones magnify its error
LEAST_GAPS = 10  # without a grid, each gap has a 1 in 50 chance of being a multiple of the step
# The smallest residual variance, relative to the target's. It is computed as a difference, which is
# accurate to about 1e-15.
LEAST_RESIDUAL = 1e-13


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


def _sample(frames: Dataset) -> Dataset:
    """Return a fixed sample of the rows."""
    if len(frames) > SAMPLE_SIZE or frames.weights is not None:
        rng = np.random.default_rng(0)
        if frames.lengths is not None and frames.weights is not None:
            frames = subsample(frames, 16 * SAMPLE_SIZE, rng)
        frames = subsample(frames.unordered(), SAMPLE_SIZE, rng)
    return frames


def measure_resolution(frames: Dataset) -> Resolution:
    """Measure the columns on a sample of the rows."""
    frames = _sample(frames)
    values = frames.values(dtype=frames.dtype)
    n_rows, step = max(len(frames), frames.total_weight), 1 + SORTED_VALUES // len(values)
    parts = [
        _measure(values[:, j : j + step], frames.ranges[:, j : j + step], n_rows)
        for j in range(0, frames.n_features, step)
    ]
    return Resolution(*np.concatenate(parts, axis=1))


def grid_factor(frames: Dataset) -> float:
    """Return by how much to raise the floor of rounded columns for a comparison of models.

    A component of variance v on each value of a grid of step 1 gains 2 exp(-2 pi^2 v) nats a row
    over a smooth density. That is 0.014 at the usual floor; this keeps the total within 2.
    """
    return max(1.0, 2 * np.log(frames.total_weight / frames.nat) / np.pi**2)


def measure_rounding(frames: Dataset) -> np.ndarray:
    """Return `Resolution.rounding` alone, of columns that may be of any magnitude."""
    spans = frames.ranges[1] - frames.ranges[0]
    rounding, can_square = np.zeros(frames.n_features), (spans > 1e-100) & (spans < 1e100)
    if can_square.all():
        return measure_resolution(frames).rounding
    if can_square.any():
        rounding[can_square] = measure_rounding(frames.select_columns(can_square.nonzero()[0]))
    return rounding


def of_residuals(targets: Resolution, x: np.ndarray, y: np.ndarray) -> Resolution:
    """Return the resolution of a regression's noise, given that of its targets and some rows.

    Its detail is that of what one regression on `x`, (n, P), leaves of `y`, (n, D), unless the
    targets' own is finer. A trend hides their rounding, since no value need come twice.
    """
    detail, rounding = targets.detail.copy(), targets.rounding.copy()
    design, is_seen = np.column_stack([np.ones(len(x)), x]), ~np.isnan(y)
    groups = [np.arange(y.shape[1])] if is_seen.all() else np.arange(y.shape[1])[:, None]
    for columns in groups:  # those without missing values share one solution
        rows = is_seen[:, columns[0]]
        if np.count_nonzero(rows) <= 2 * design.shape[1]:
            continue
        own = y[rows][:, columns]
        centred = own - own[0]
        residuals = centred - design[rows] @ np.linalg.lstsq(design[rows], centred)[0]
        ordered, window = np.sort(residuals, axis=0), max(1, len(own) // WINDOWS)
        for j, values, left in zip(columns, own.T, ordered.T, strict=True):
            if not (variance := values.var()) > 0:
                continue
            least = LEAST_RESIDUAL * variance / FLOOR_FRACTION
            left = left[np.append(True, np.diff(left) > 1e-12 * variance**0.5)]  # without repeats
            width = (left[window:] - left[:-window]).min() if len(left) > window else np.ptp(left)
            # Rounding error in the residuals limits the detail, however fine the targets are.
            bulk = LEAST_RESIDUAL * np.ptp(np.quantile(values, [0.25, 0.75])) ** 2 / FLOOR_FRACTION
            detail[j] = max(min(detail[j], max(width**2, least)), min(bulk, least))
            rounding[j] = rounding[j] or min(_grid_step(np.unique(values)) ** 2 / 4, variance)
    return Resolution(detail, rounding)


def category_floors(frames: Dataset) -> np.ndarray:
    """Return, for flags and other columns of a few values, a variance that hides their gaps.

    No mixture of Gaussians beats a single one on values that span two deviations or less.
    Unevenly spaced values may be groups, so only their closest pair is hidden.
    Other columns get 0, unless they are rounded so coarsely that they vary by less than that.
    """
    floors = np.zeros(frames.n_features)
    sample = _sample(frames)
    for j, column in enumerate(sample.values().T):
        seen = column[column == column]
        if not frames.ranges[0, j] < frames.ranges[1, j] or not len(seen):
            continue
        levels = np.unique(seen)
        if max(len(seen), sample.total_weight) < 2 * len(levels):  # they hardly repeat
            continue
        gaps = np.diff(levels if len(levels) > 1 else frames.ranges[:, j])  # a flag may be rare
        if len(levels) < LEAST_LEVELS:
            floors[j] = (gaps.sum() if gaps.max() < 1.01 * gaps.min() else gaps.min()) ** 2 / 4
        elif seen.var() < gaps.min() ** 2 / 4:
            floors[j] = grid_factor(frames) * gaps.min() ** 2 / 4
    return floors


def _measure(
    values: np.ndarray, ranges: np.ndarray, n_rows: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the detail and the rounding of some columns, which stand for `n_rows` rows."""
    levels = values.T.copy()
    levels.sort(axis=1)
    # Whether one value comes often enough for a component to sit on it.
    has_heap = (levels[:, LEAST_COPIES - 1 :] == levels[:, : 1 - LEAST_COPIES]).any(axis=1)
    n_levels, widths = kernels(values.dtype).distinct_levels(levels, WINDOWS)
    detail, rounding = np.maximum(widths**2, 1e-280), np.zeros(len(levels))
    may_repeat = (n_levels <= max(1, n_rows / 2)) | has_heap
    for j in (may_repeat | (widths < 1e-130)).nonzero()[0]:
        distinct = levels[j, : n_levels[j]].astype(float)
        if n_levels[j] < 2:
            low, high = ranges[:, j]
            detail[j] = max(((high - low or abs(low) or 1) if low <= high else 1) ** 2, 1e-290)
        elif distinct[-1] - distinct[0] < 1e-130:
            raise ValueError(
                "A column's values differ too little for float64 to square the differences. "
                "Multiply it by a large constant."
            )
        elif n_levels[j] >= LEAST_LEVELS:
            column = values[:, j]
            step = _usual_step(distinct) if n_levels[j] <= n_rows / 2 else 0.0
            if not step and has_heap[j]:
                step = _grid_step(distinct)
            if step:
                rounding[j] = min(step**2 / 4, column[column == column].astype(float).var())
    return detail, rounding


def _usual_step(levels: np.ndarray) -> float:
    """Return the gap that most of these sorted values have to the next, or 0 if there is none."""
    gaps = np.diff(levels)
    step = np.sort(gaps)[(len(gaps) - 1) // 2]
    return step if np.mean(abs(gaps - step) < 0.01 * step) >= 0.5 else 0.0


def _grid_step(levels: np.ndarray) -> float:
    """Return the step of a grid that these sorted values fill sparsely, or 0 if there is none."""
    noise = 1e-13 * abs(levels).max()  # as between 0.1 + 0.2 and 0.3
    gaps = np.sort(np.diff(levels))
    gaps = gaps[gaps > noise]
    if len(gaps) < LEAST_GAPS:
        return 0.0
    # Gaps of 9, 10 and 11 steps show the step by their differences.
    rises = np.diff(gaps)
    for step in gaps[0], rises[rises > 0.01 * gaps[0]].min(initial=gaps[0]):
        steps = gaps[gaps <= NEAR_STEPS * step] / step
        if len(steps) >= LEAST_GAPS and abs(steps - np.rint(steps)).max() < 0.01:
            return step
    return 0.0
