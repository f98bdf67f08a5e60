"""Array-likes and data frames as matrices of numbers."""

import datetime
import os
from typing import Any, TypeAlias

import numpy as np

from .checks import is_sparse
from .memory import require_memory
from .source import is_source

# What a user may pass as X: whatever NumPy reads as numbers, a data frame, a list of sequences
# or, for some methods, a source. These share no type.
Data: TypeAlias = Any

TIMES = datetime.date, datetime.time, datetime.timedelta
HAS_TIMES = "X has dates or times in column {}. Leave it out, or turn it into numbers."
BATCHES = "If its items are batches of rows, pass fastem.Source(X)."


def column_names(X: Data) -> list[str] | None:
    """Return a data frame's column names, if they are all strings."""
    names = list(X.columns) if hasattr(X, "columns") else None
    return names if names and all(isinstance(name, str) for name in names) else None


def holds_arrays(X: Data) -> bool:
    """Return whether `X` is a series, or a vector of objects, whose items are arrays or lists."""
    is_objects = getattr(X, "ndim", 0) == 1 and getattr(X, "dtype", None) == np.object_
    return is_objects and np.ndim(next(iter(X), 0)) > 0


def working_type(array: np.ndarray) -> type:
    """Return float32 for float32 data of either byte order, and float64 for all else."""
    return np.float32 if array.dtype.type is np.float32 else np.float64


def as_matrix(X: Data, *, allow_vector: bool = False) -> np.ndarray:
    """Return `X` as a C-ordered float32 or float64 matrix, with NaN for masked cells.

    A memmap is returned as it is, to be converted block by block.
    """
    array = X if type(X) is np.ndarray and X.dtype.kind == "f" else _as_numbers(X)
    if array.ndim == 1 and (allow_vector or array.size == 0):
        array = array[:, None]
    if array.ndim != 2:
        advice = "Reshape your data: X[:, None] is one column, and X[None] one row."
        raise ValueError(
            f"X must be a matrix with a row for each observation, but has shape {array.shape}. "
            + {1: advice, 3: BATCHES}.get(array.ndim, "")
        )
    if len(array) == 0:
        raise ValueError("X has no rows.")
    if array.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    if isinstance(array, np.memmap):
        return array
    dtype = working_type(array)
    if array.size > 1 << 22 and not (array.flags.c_contiguous and array.dtype == dtype):
        request = "A copy of X by rows, as floats,"
        require_memory(array.size * np.dtype(dtype).itemsize, request, "Pass it in batches.")
    return contiguous(array, dtype)


def contiguous(array: np.ndarray, dtype: type) -> np.ndarray:
    """Return the array as the kernels need it, copying only if it is not so already."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def _as_numbers(X: Data) -> np.ndarray:
    if is_sparse(X):
        raise ValueError("X is sparse, which is not supported; pass X.toarray().")
    if hasattr(type(X), "chunks") and hasattr(type(X), "nbytes"):  # Dask, HDF5, Zarr
        require_memory(X.nbytes, "Reading all of X", "Go batch by batch, as fastem.Source does.")
    elif is_source(X) and not hasattr(type(X), "__array__"):
        raise ValueError(
            "This call needs its data in memory, not as files or batches. An EM model's fit, "
            "score and accumulate take those."
        )
    for name, kind in X.schema.items() if hasattr(type(X), "collect_schema") else ():
        if kind.is_temporal():  # polars would quietly count days or microseconds
            raise ValueError(HAS_TIMES.format(repr(name)))
    if isinstance(X, np.ma.MaskedArray):
        numbers = _as_numbers(np.where(X.mask, np.nan, X.data) if X.dtype == object else X.data)
        return np.where(np.ma.getmaskarray(X), np.nan, numbers.astype(working_type(numbers)))
    try:
        array = X if isinstance(X, np.memmap) else np.asarray(X)
    except ValueError:
        raise ValueError(f"The rows of X differ in length. {BATCHES}") from None
    if array.ndim == 1 and holds_arrays(array):
        return _as_numbers(list(array))
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers.")
    if array.dtype.kind in "OUST":
        _refuse_text(np.asarray(X, dtype=object), column_names(X))
        if hasattr(X, "isna"):  # pandas's own missing value does not convert
            array = np.where(np.asarray(X.isna()), np.nan, array)
        return array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"X must hold numbers, not {array.dtype}.")
    return array


def _refuse_text(cells: np.ndarray, names: list[str] | None) -> None:
    refused = (str, bytes, os.PathLike, complex, *TIMES)
    if not any(issubclass(kind, refused) for kind in set(map(type, cells.flat))):
        return
    (row, column), cell = next(
        (place, cell)
        for place, cell in np.ndenumerate(cells.reshape(len(np.atleast_1d(cells)), -1))
        if isinstance(cell, refused)
    )
    kind = "a complex number" if isinstance(cell, complex) else "text"
    label = repr(names[column]) if names else column
    if isinstance(cell, TIMES):
        raise ValueError(HAS_TIMES.format(label))
    advice = " For files, pass a list of .npy files, or fastem.Source(paths, load)."
    advice *= cells.ndim < 2 and kind == "text"
    raise ValueError(f"X has {kind} ({cell!r}) in row {row}, column {label}.{advice}")
