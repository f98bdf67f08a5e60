"""From arrays in memory to a `Dataset`. Channels are passed by their keywords in `fit`."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from .._core import kernels, thread_count
from . import dataset
from .channels import CHANNELS
from .compact import readable
from .dataset import Dataset
from .matrices import Columns, Data, read_columns, working_type
from .sequences import join_rows, sequence_columns

FLOAT32_RANGE = 1e8  # squared ratios of magnitudes within this neither overflow nor vanish


def read_frames(X: Data, *, symbols: bool = False, **channels: ArrayLike | None) -> Dataset:
    """Check independent rows. Text and categories get codes if `symbols` is set."""
    return annotate(dataset_of(read_columns(X, symbols=symbols)), channels)


def read_sequences(
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    symbols: bool = False,
    **channels: ArrayLike | None,
) -> Dataset:
    """Check sequences, given end to end with their `lengths`, or as a list of arrays."""
    for item in X if isinstance(X, list | tuple) else [X]:
        if hasattr(item, "require_forwards"):  # a table that has dates
            item.require_forwards()
    return annotate(dataset_of(*sequence_columns(X, lengths, symbols)), channels)


def dataset_of(columns: Columns, lengths: np.ndarray | None = None) -> Dataset:
    """Return the data set of some columns, which `annotate` has yet to check."""
    return Dataset(columns.X, *scan(columns.X), columns.names, lengths, symbols=columns.symbols)


def scan(matrix: np.ndarray) -> tuple[np.ndarray, bool, type]:
    """Return the columns' ranges, whether a value is missing, and the precision to work in."""
    dtype = working_type(matrix)
    if matrix.size <= dataset.BLOCK_VALUES or len(matrix) == 1:
        return *kernels(dtype).column_ranges(readable(matrix), thread_count()), dtype
    half = len(matrix) // 2
    (first, first_lacks, _), (second, second_lacks, _) = scan(matrix[:half]), scan(matrix[half:])
    ranges = np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])
    return ranges, first_lacks or second_lacks, dtype


def annotate(data: Dataset, channels: Mapping[str, ArrayLike | None] = {}) -> Dataset:
    """Finish newly read data, in place: check their magnitudes, and add their channels."""
    largest = kernels().largest_magnitude(data.ranges)
    if largest > FLOAT32_RANGE:
        data.dtype = np.float64
        if largest > 1e150:
            data.require(lambda X: abs(X) < np.inf, "no infinity")
            data.require(lambda X: abs(X) <= 1e150, "values whose squares fit in float64")
    for keyword in channels:
        if (value := channels[keyword]) is not None:
            channel = CHANNELS[keyword]
            if data.lengths is not None and keyword == "labels":
                value = join_rows(value)
            size = data.n_items if channel.is_per_item else len(data)
            found = channel.check(value, size)
            vars(data).update(found if isinstance(found, dict) else {channel.field: found})
    if data.weights is not None:
        data.weight_scale = float(data.weights.max())
        data.weights /= data.weight_scale
    return data
