"""Feeding data to a pass, for emissions with a kernel and without."""

from typing import Any

import numpy as np

from .._core import kernels
from ..data import Dataset
from ..em.statistics import Statistics


class Scorer:
    """An emission bound to data and a precision.

    An emission written in NumPy scores each block beforehand, and takes the posteriors after.
    """

    def __init__(self, emission: Any, frames: Dataset, dtype: type | None = None) -> None:
        self.emission, self.frames = emission, frames
        self.is_compiled = emission.is_compiled
        self.dtype = dtype or working_precision(emission, frames)
        self.core = kernels(self.dtype)
        if self.is_compiled:
            self.kernel, self.width = emission.kernel(self.dtype, frames.has_missing), 1
        else:
            self.kernel, self.width = self.core.Given(emission.n_components), emission.n_components

    def inputs(self, rows: slice) -> tuple[Any, np.ndarray, bool]:
        """Return the first arguments of a pass over these rows."""
        X = self.frames.values(rows, self.dtype)
        if self.is_compiled:
            return self.kernel, X, self.frames.has_missing
        source = f"{type(self.emission).__name__}.log_prob"
        try:
            scores = np.ascontiguousarray(self.emission.log_prob(_read_only(X)), np.float64)
            if scores.shape != (len(X), self.width):
                wanted = len(X), self.width
                raise ValueError(f"{source} returned shape {scores.shape}, not {wanted}.")
        except ValueError as error:  # only the family knows what shapes its parameters need
            shapes = {name: np.shape(value) for name, value in self.emission.arrays().items()}
            error.add_note(f"{source} had X of shape {X.shape} and parameters of shapes {shapes}.")
            raise
        if not (scores < np.inf).all():
            row = rows.start + (scores < np.inf).all(axis=1).argmin()
            raise ValueError(f"{source} returned NaN or +inf for {self.frames.place(row)}.")
        return self.kernel, scores, False

    def posterior_buffer(self, X: np.ndarray) -> np.ndarray | None:
        """Return where a pass is to leave the posteriors that `statistics` needs, if any."""
        return None if self.is_compiled else np.zeros(X.shape)

    def statistics(
        self, totals: np.ndarray, rows: slice | None = None, posteriors: np.ndarray | None = None
    ) -> dict[str, Any]:
        """Return the counts and the emission's statistics, from the kernel's weighted totals."""
        if self.is_compiled:
            statistics = self.emission.unpack(totals)
            return {"counts": statistics.counts, "emission": statistics}
        X = _read_only(self.frames.values(rows))
        statistics = self.emission.accumulate(X, posteriors * self.frames.weight_scale)  # type: ignore[operator]
        if not isinstance(statistics, Statistics):
            raise TypeError(f"{type(self.emission).__name__}.accumulate must return Statistics.")
        return {"counts": totals, "emission": statistics}


def working_precision(emission: Any, frames: Dataset) -> type:
    """Return float32 for float32 data wherever that is accurate, and otherwise float64."""
    is_single = frames.dtype is np.float32 and emission.is_compiled and emission.tolerates_float32
    return np.float32 if is_single else np.float64


def _read_only(X: np.ndarray) -> np.ndarray:
    view = X.view()
    view.flags.writeable = False
    return view
