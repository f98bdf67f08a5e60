"""The rows of a factor analysis: the complete ones pooled, and the others one by one."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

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


class Table:
    """Rows, with what the E-step needs of them worked out once."""

    def __init__(self, frames: Dataset) -> None:
        self.frames = frames
        self.total_weight, self.nat = frames.total_weight, frames.nat

    def total(self, work: Callable[["Table"], Any]) -> Any:
        """Return the sum of `work` over the pieces of the data."""
        if not self.frames.is_scattered:
            return work(self)
        return self.frames.total(lambda piece: work(Table(piece)))

    @cached_property
    def is_incomplete(self) -> np.ndarray:
        """Which rows have a missing value, (n,)."""
        frames = self.frames
        if not frames.has_missing:
            return np.broadcast_to(False, len(frames))
        return np.concatenate([np.isnan(frames.X[rows]).any(axis=1) for rows in frames.spans()])

    @cached_property
    def n_incomplete(self) -> int:
        """How many rows have a missing value."""
        return (
            self.total(lambda own: int(own.is_incomplete.sum())) if self.frames.has_missing else 0
        )

    def blocks(self, with_missing: bool, width: int = 1) -> Iterator[np.ndarray]:
        """Yield the indices of the rows with gaps, or of those without, a few at a time."""
        step = max(64, CACHED_VALUES // max(width, self.frames.n_features))
        for span in self.frames.spans():
            rows = span.start + np.flatnonzero(self.is_incomplete[span] == with_missing)
            yield from (rows[first : first + step] for first in range(0, len(rows), step))

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """Return how many times each of these rows counts."""
        weights = self.frames.weights
        return np.ones(len(rows)) if weights is None else self.frames.weight_scale * weights[rows]

    @cached_property
    def pool(self) -> Pool | None:
        """The complete rows, as at most D + 1 rows; None if none has any weight."""
        frames = self.frames
        centre = observed_moments(subsample(frames, CENTRE_SAMPLE, np.random.default_rng(0)))[0]
        with serial_blas:
            if len(frames) - self.n_incomplete > frames.n_features:
                rows = square_root(self.total(lambda own: own._scatter(centre)))
            else:
                is_complete = frames.map(lambda piece: ~Table(piece).is_incomplete)
                chosen = np.flatnonzero(np.concatenate(list(is_complete)))
                rows = np.ones((len(chosen), frames.n_features + 1))
                np.subtract(frames.X[chosen], centre, out=rows[:, :-1])
                rows *= np.sqrt(self.weights(chosen))[:, None]
            return Pool.of_singles(rows, centre) if rows[:, -1].any() else None

    def _scatter(self, centre: np.ndarray) -> np.ndarray:
        frames = self.frames
        total = np.zeros((frames.n_features + 1,) * 2)
        for rows in self.blocks(with_missing=False) if frames.has_missing else frames.spans():
            X = frames.values(rows, frames.dtype)
            total += scatter_about(X, centre[None], None, part(frames.weights, rows))
        return total * frames.weight_scale
