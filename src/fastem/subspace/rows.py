"""The rows of a factor analysis: the complete ones pooled, and the others one by one."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .._core.blas import serial_blas
from ..data import Dataset
from ..data.dataset import part
from ..data.sampling import subsample
from ..emissions.scatter import scatter_about, square_root
from .pooled import Pool

CENTRE_SAMPLE = 256  # rows; any point among the data avoids cancellation
CACHED_VALUES = 1 << 19  # per array that is made of a block of rows, so that they stay in cache


def observed_moments(frames: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and variance over its observed values, for a few rows."""
    X = frames.values()
    weights = ~np.isnan(X) * (1.0 if frames.weights is None else frames.weights[:, None])
    totals = weights.sum(axis=0)
    weights /= np.where(totals > 0, totals, 1)
    low, high = np.where(frames.ranges[0] <= frames.ranges[1], frames.ranges, 0)
    means = np.clip(np.nansum(weights * X, axis=0), low, high)
    return means, np.nansum(weights * (X - means) ** 2, axis=0)


def is_incomplete(frames: Dataset) -> np.ndarray:
    """Return which rows have a missing value, (n,), for data in memory."""
    if not frames.has_missing:
        return np.broadcast_to(False, len(frames))
    if "is_incomplete" not in frames.cache:
        parts = [np.isnan(frames.X[rows]).any(axis=1) for rows in frames.spans()]
        frames.cache["is_incomplete"] = np.concatenate(parts)
    return frames.cache["is_incomplete"]


def row_blocks(frames: Dataset, incomplete: bool, width: int = 1) -> Iterator[np.ndarray]:
    """Yield the indices of the incomplete rows, or of the complete ones, a few at a time."""
    step = max(64, CACHED_VALUES // max(width, frames.n_features))
    for span in frames.spans():
        rows = span.start + np.flatnonzero(is_incomplete(frames)[span] == incomplete)
        yield from (rows[first : first + step] for first in range(0, len(rows), step))


def row_weights(frames: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return `item_weights` of a few rows, without making an array for all of them."""
    weights = frames.weights
    return np.ones(len(rows)) if weights is None else frames.weight_scale * weights[rows]


def _complete_scatter(frames: Dataset, centre: np.ndarray) -> np.ndarray:
    total = np.zeros((frames.n_features + 1,) * 2)
    for rows in row_blocks(frames, incomplete=False) if frames.has_missing else frames.spans():
        X = frames.values(rows, frames.dtype)
        total += scatter_about(X, centre[None], None, part(frames.weights, rows))
    return total * frames.weight_scale


class PooledRows:
    """A data set, with a summary that replaces its complete rows in every E-step."""

    def __init__(self, frames: Dataset) -> None:
        self.frames = frames
        self.total_weight, self.nat = frames.total_weight, frames.nat

    @cached_property
    def n_incomplete(self) -> int:
        """How many rows have a missing value."""
        if not self.frames.has_missing:
            return 0
        return self.frames.total(lambda piece: int(is_incomplete(piece).sum()))

    @cached_property
    def pool(self) -> Pool | None:
        """The complete rows, as at most D + 1 rows; None if none has any weight."""
        frames = self.frames
        centre = observed_moments(subsample(frames, CENTRE_SAMPLE, np.random.default_rng(0)))[0]
        with serial_blas:
            if len(frames) - self.n_incomplete > frames.n_features:
                rows = square_root(frames.total(lambda piece: _complete_scatter(piece, centre)))
            else:
                chosen = np.flatnonzero(~frames.joined(is_incomplete, 1))
                rows = np.ones((len(chosen), frames.n_features + 1))
                np.subtract(frames.X[chosen], centre, out=rows[:, :-1])
                rows *= np.sqrt(row_weights(frames, chosen))[:, None]
            return Pool.of_singles(rows, centre) if rows[:, -1].any() else None
