"""Finding columns by name, and giving results the names of the data."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data import Data
from ..data.checks import check_whole, require_all


def column_indices(columns: Any, names: Sequence[object]) -> np.ndarray:
    """Return the places of one column or several, each given by its name or index."""
    columns, D = [columns] if np.isscalar(columns) else list(columns), len(names)
    if unknown := [c for c in columns if isinstance(c, str) and c not in names]:
        raise ValueError(f"There is no column {unknown[0]!r}.")
    numbers = [names.index(c) if isinstance(c, str) else c for c in columns]
    indices = check_whole("columns", numbers, None, -D)
    require_all(indices < D, "columns", indices, f"below {D}")
    if len(set(indices % D)) < len(indices):
        raise ValueError(f"A column is named twice in {columns}.")
    return indices % D


def with_observed(raw: np.ndarray, arranged: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """Put back into imputed rows any observed values that arranging them may have pooled."""
    return filled if arranged is raw else np.where(np.isnan(raw), filled, raw)


def labelled_like(X: Data, values: np.ndarray) -> Data:
    """Return a matrix with the names and index of `X`, if that is of pandas or polars.

    A list of frames counts as those frames end to end.
    """
    parts = X if isinstance(X, list | tuple) else [X]
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    first = parts[0]
    if pandas and all(isinstance(part, pandas.DataFrame | pandas.Series) for part in parts):
        index = first.index.append([part.index for part in parts[1:]]) if parts[1:] else first.index
        if isinstance(first, pandas.Series):
            return pandas.Series(values[:, 0], index, name=first.name)
        return pandas.DataFrame(values, index, first.columns, copy=False)
    if polars and isinstance(first, polars.Series):
        return polars.Series(first.name, values[:, 0])
    if polars and isinstance(first, polars.DataFrame):
        return polars.DataFrame(values, first.columns, orient="row")
    return values
