"""Channels: the arrays that go with `X`, such as weights, labels and covariates.

To add a channel, give `Dataset`, `Batch` and `Channels` a field for it, and add it to `CHANNELS`.
Every method of the mixtures and HMMs then takes it, and sources, clusters, groups, samples, folds
and checkpoints carry it along.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from .checks import as_names, check_array, check_whole, require_all
from .covariates import join_covariates, read_covariates
from .inexact import join_bounds, read_bounds, read_errors
from .sequences import join_rows

WeightKind = Literal["counts", "sampling"]


class Channels(TypedDict, total=False):
    """The keywords that every method of a mixture or an HMM takes with its data.

    Attributes
    ----------
    covariates : data frame or array-like of shape (n, C)
    groups : array-like of shape (n,) or (n, G), str, or list of str
        Each row's group, or the names of the columns or index levels of `X` that hold it.
    errors : array-like of shape (n, D) or (n, D, D)
        The standard deviations, or the covariances, of each row's known Gaussian errors.
    bounds : tuple (lower, upper)
        Each broadcasts against `X`. Where `X` is NaN, the value is known to lie between them.
    weight_kind : {"counts", "sampling"}
        "counts" if `sample_weight` says how many times each row was observed. "sampling" if it
        holds survey weights, whose overall scale does not matter.
    """

    covariates: Any
    groups: Any
    errors: Any
    bounds: Any
    weight_kind: WeightKind | None


class Channel(NamedTuple):
    """An array that goes with the data.

    Attributes
    ----------
    field : str
        Its name in a `Dataset`.
    is_per_item : bool
        Whether it has an entry for each sequence, where there are sequences, or else for each row.
    neutral : float or None
        The value for a batch that lacks the channel, beside batches that have it. If there is
        none, every batch must have the channel.
    check : callable
        Takes the user's value and the size that it must have. Returns a checked array or, if the
        channel needs further fields of the `Dataset`, a dict of them all.
    read : callable
        Takes the user's value for a batch, or a list of values for its sequences. Returns
        something that has a length.
    join : callable
        Lays a list of those end to end.
    is_per_cell : bool
        Whether it broadcasts against `X`. `check` then takes the `Dataset` in place of a size, and
        also does the work of `read`.
    """

    field: str
    is_per_item: bool
    neutral: float | None
    check: Callable[[Any, Any], np.ndarray | dict[str, Any]]
    read: Callable[[Any], Any] = lambda value: as_names(join_rows(value))
    join: Callable[[list[Any]], Any] = lambda parts: _concatenated(parts)
    is_per_cell: bool = False


def _concatenated(arrays: list[np.ndarray]) -> np.ndarray:
    if len({array.dtype.kind in "SU" for array in arrays}) > 1:  # NaN must not become "nan"
        arrays = [array.astype(object) for array in arrays]
    is_masked = any(map(np.ma.isMaskedArray, arrays))
    return (np.ma.concatenate if is_masked else np.concatenate)(arrays)


def _check_weights(value: ArrayLike, size: int) -> np.ndarray:
    weights = check_array("sample_weight", value, (size,))
    require_all(weights >= 0, "sample_weight", weights, "non-negative")
    if not weights.any():
        raise ValueError("Every weight in sample_weight is zero. At least one must be positive.")
    return weights


def _check_labels(value: ArrayLike, size: int) -> np.ndarray:
    return check_whole("labels", value, size, -1)


def _check_covariates(value: object, size: int) -> dict[str, Any]:
    table = read_covariates(value)
    if len(table) != size:
        are_names = [len(own.levels or ()) for own in table.columns if not own.name] == [len(table)]
        advice = " Pass the covariates' values here; their names go in the model's settings."
        advice *= are_names
        raise ValueError(f"covariates has {len(table)} rows, but X has {size}.{advice}")
    return {"covariates": table.values, "covariate_columns": table.columns}


# By the keyword that `fit` and `Batch` have for each.
CHANNELS = {
    "sample_weight": Channel("weights", True, 1.0, _check_weights),
    "labels": Channel("labels", False, -1, _check_labels),
    "covariates": Channel(
        "covariates", False, None, _check_covariates, read_covariates, join_covariates
    ),
    "errors": Channel("errors", False, None, read_errors, is_per_cell=True),
    "bounds": Channel("bounds", False, None, read_bounds, join=join_bounds, is_per_cell=True),
}
# Every keyword, including `groups` and `weight_kind`, which a `Dataset` does not hold as arrays.
UNGIVEN: dict[str, Any] = dict.fromkeys(Channels.__annotations__)
