"""Rows that stay in the type that they came in, such as small integers."""

import numpy as np

from .checks import is_count
from .dataset import OUT_OF_RANGE, Dataset
from .matrices import KERNEL_TYPES, contiguous


def readable(matrix: np.ndarray) -> np.ndarray:
    """Return rows that a pass of either precision can read, copying only if it must."""
    code = matrix.dtype.char
    return contiguous(matrix, matrix.dtype.type if code in KERNEL_TYPES else np.float64)


def require_whole(frames: Dataset, most: float, condition: str) -> None:
    """Raise a ValueError unless every observed value is a whole number from 0 to `most`."""
    is_integer = not frames.is_scattered and frames.X.dtype.kind in "biu"
    if not (is_integer and frames.ranges[0].min() >= 0 and frames.ranges[1].max() <= most):
        frames.require(lambda X: is_count(X) & (most >= X), condition, OUT_OF_RANGE)
