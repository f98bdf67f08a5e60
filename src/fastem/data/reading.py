"""From arrays in memory to a `Dataset`. Channels are passed by their keywords in `fit`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core import kernels, thread_count
from ..aliases import Data
from . import dataset
from .channels import CHANNELS, Channels
from .checks import check_choice
from .compact import readable
from .dataset import Dataset
from .groups import Grouping, require_one_series, require_same_rows, without_groups
from .inexact import parts_of
from .matrices import Columns, read_columns, working_type
from .memory import require_memory
from .sequences import holds_sequences, sequence_columns

KEYWORDS = {*CHANNELS, *Channels.__annotations__}
WEIGHT_KINDS = ("counts", "sampling")
FLOAT32_RANGE = 1e8  # squared ratios of magnitudes within this neither overflow nor vanish


def read_frames(X: Data, *, symbols: bool = False, **channels: ArrayLike | None) -> Dataset:
    """Check independent rows. Text and categories get codes if `symbols` is set."""
    X, channels = with_named_groups(X, channels)
    # One column of responses is the usual case of a regression.
    is_table = channels.get("groups") is not None or channels.get("covariates") is not None
    data = dataset_of(read_columns(X, allow_vector=is_table, symbols=symbols))
    if channels.get("groups") is None:
        return annotate(data, channels)
    grouping = Grouping.of(channels["groups"], len(data))
    data.lengths, data.is_grouped = grouping.lengths, True
    annotate(data, per_group(channels, grouping))
    if (order := grouping.order) is None:
        return data
    require_memory(data.X.nbytes, "Bringing the rows of each group together", "Sort them first.")
    return data.select(order, slice(None), data.lengths).replace(order=order)


def read_sequences(
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    symbols: bool = False,
    **channels: ArrayLike | None,
) -> Dataset:
    """Check sequences, given end to end with their `lengths`, or as a list of arrays."""
    X, channels = with_named_groups(X, channels)
    if channels.get("groups") is not None:
        if lengths is not None or holds_sequences(X, [len(channels["groups"])]):  # type: ignore[arg-type]
            raise ValueError("With groups, X must be one table, and lengths must be left out.")
        return read_frames(X, symbols=symbols, **channels)
    if lengths is None and "groups" in channels:
        require_one_series(X)
    for item in X if isinstance(X, list | tuple) else [X]:
        if hasattr(item, "require_forwards"):  # a table that has dates
            item.require_forwards()
    return annotate(dataset_of(*sequence_columns(X, lengths, symbols)), channels)


def with_named_groups(X: Any, channels: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Check the keywords, and move any groups that `X` holds among them, if they are asked for."""
    if type(X) is np.ndarray and channels.keys() <= KEYWORDS and channels.get("groups") is None:
        return X, channels
    if unknown := channels.keys() - KEYWORDS:
        raise TypeError(f"Got an unexpected keyword argument {unknown.pop()!r}.")
    if "groups" in channels:
        X, groups = without_groups(X, channels["groups"])
        channels = channels | {"groups": groups}
        for name in Channels.__annotations__:
            value = channels.get(name)
            value = tuple(value) if name == "bounds" and type(value) is list else value
            for part in parts_of(value):
                require_same_rows(X, name, part)
    return X, channels


def per_group(channels: Mapping[str, Any], grouping: Grouping) -> dict[str, Any]:
    """Return the channels, with one entry for each group in those that are for items."""
    return {
        name: grouping.for_each(name, value)
        if name in CHANNELS and CHANNELS[name].is_per_item and value is not None
        else value
        for name, value in channels.items()
    }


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
            data.require(lambda X: abs(X) < np.inf, "no infinity", "Mark a missing value by NaN.")
            data.require(
                lambda X: abs(X) <= 1e150, "values whose squares fit in float64", "Rescale X."
            )
    for keyword in channels:
        if (value := channels[keyword]) is not None and keyword in CHANNELS:
            channel = CHANNELS[keyword]
            if data.lengths is not None and not (channel.is_per_item or channel.is_per_cell):
                value = channel.read(value)
            size = data.n_items if channel.is_per_item else len(data)
            found = channel.check(value, data if channel.is_per_cell else size)
            vars(data).update(found if isinstance(found, dict) else {channel.field: found})
    if data.errors is not None and not data.errors.any():
        data.errors = None
    if data.bounds is not None and not (data.has_missing and np.isfinite(data.bounds).any()):
        data.bounds = None
    if data.errors is not None and data.bounds is not None:
        raise ValueError("errors cannot be used with bounds. Leave one of them out.")
    if data.is_inexact:
        data.dtype = np.float64
    if data.weights is not None:
        data.weight_scale = float(data.weights.max())
        data.weights /= data.weight_scale
    if (kind := channels.get("weight_kind")) is not None:
        data.weight_kind = check_choice("weight_kind", kind, WEIGHT_KINDS)
        if kind == "sampling" and data.weights is not None:
            data.weight_scale = float(np.count_nonzero(data.weights) / data.weights.sum())
    return data
