"""What may be known of the data beside `X`.

To add a channel, give `Dataset` a field for it and add it to `CHANNELS`. Sources, clusters,
samples, folds and checkpoints then carry it along.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .checks import check_array, check_whole, require_all
from .covariates import read_covariates


class Channel(NamedTuple):
    """An array that goes with the data.

    Attributes
    ----------
    field : str
        Its name in a `Dataset`.
    is_per_item : bool
        Whether it has an entry for each sequence, where there are sequences, or else for each row.
    neutral : float
        The value for a batch that lacks the channel, beside batches that have it.
    check : callable
        Takes the user's value and the size that it must have. Returns a checked array or, if the
        channel needs further fields of the `Dataset`, a dict of them all.
    """

    field: str
    is_per_item: bool
    neutral: float
    check: Callable[[Any, int], np.ndarray | dict[str, Any]]


def _check_weights(value: ArrayLike, size: int) -> np.ndarray:
    weights = check_array("sample_weight", value, (size,))
    require_all(weights >= 0, "sample_weight", weights, "non-negative")
    if not weights.any():
        raise ValueError("Every weight in sample_weight is zero.")
    return weights


def _check_labels(value: ArrayLike, size: int) -> np.ndarray:
    return check_whole("labels", value, size, -1)


def _check_covariates(value: object, size: int) -> dict[str, Any]:
    values, columns = read_covariates(value)
    if len(values) != size:
        raise ValueError(f"covariates has {len(values)} rows, but X has {size}.")
    return {"covariates": values, "covariate_columns": columns}


# By the keyword that `fit` and `Batch` have for each.
CHANNELS = {
    "sample_weight": Channel("weights", True, 1.0, _check_weights),
    "labels": Channel("labels", False, -1, _check_labels),
    "covariates": Channel("covariates", False, np.nan, _check_covariates),
}
