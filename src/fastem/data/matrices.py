"""Array-likes and data frames as matrices of numbers, with codes for any symbols."""

import datetime
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._core import kernels, thread_count
from ..aliases import Data
from .checks import is_sparse
from .frames import HAS_TIMES, as_frame, column_names, frame_columns, frame_floats, is_frame
from .groups import is_groupby
from .memory import require_memory
from .npy import require_mapped
from .source import is_source
from .symbols import LARGEST_EXACT, Symbols, as_symbols, is_beyond_floats, is_missing, positions

# up to this many integers are converted to floats, which still fit in the cache
MOST_CONVERTED = 1 << 20
KERNEL_TYPES = "?bBhHiIlLqQfd"  # the codes of the types that a kernel converts as it reads
TIMES = datetime.date, datetime.time, datetime.timedelta
BATCHES = "If its items are batches of rows, pass fastem.Source(X)."


class Columns(NamedTuple):
    """A matrix, the names of its columns, and what any codes in them stand for."""

    X: np.ndarray
    names: list[str] | None
    symbols: Symbols


def holds_arrays(X: Any) -> bool:
    """Return whether `X` is a series, or a vector of objects, whose items are arrays or lists."""
    is_objects = getattr(X, "ndim", 0) == 1 and getattr(X, "dtype", None) == np.object_
    return is_objects and np.ndim(next(iter(X), 0)) > 0


def working_type(array: np.ndarray) -> type:
    """Return float32 for float32 data of either byte order, and float64 for all else."""
    return np.float32 if array.dtype.type is np.float32 else np.float64


def as_matrix(X: Data, *, allow_vector: bool = False) -> np.ndarray:
    """Return `X` as a C-ordered float32 or float64 matrix, with NaN for masked cells.

    A memmap, or a large array of small integers, keeps its type, and is converted as it is read.
    """
    return read_columns(X, allow_vector=allow_vector).X


def read_columns(X: Data, *, allow_vector: bool = False, symbols: bool = False) -> Columns:
    """Do as `as_matrix`, and keep the columns' names.

    With `symbols`, a column of text, of categories, or of integers that floats would round gets
    codes. Declared categories keep their order, and other symbols are sorted.
    """
    matrix, names, found = given_columns(X, allow_vector, symbols)
    return Columns(by_rows(matrix), names, found)


def given_columns(X: Any, allow_vector: bool, symbols: bool) -> Columns:
    """Do as `read_columns`, but leave the numbers in whatever type and order they have."""
    if type(X) is np.ndarray and X.dtype.kind == "f":
        return Columns(_as_2d(X, allow_vector), None, {})
    _require_in_memory(X)
    # Where a series cannot be the one column, it may be a list of arrays or of paths.
    is_list = holds_arrays(X) or not (allow_vector or is_frame(X))
    if not is_list and (frame := as_frame(X)) is not None:
        names = column_names(X) if is_frame(X) else None
        shape = _matrix_shape(frame.shape, allow_vector)
        if (array := frame_floats(frame)) is None:
            return _by_columns(frame_columns(frame, _labels(names, shape)), shape, names, symbols)
        return Columns(array, names, {})
    array, names = _as_array(X), column_names(X)
    has_objects = array.dtype.kind in "OUST"
    if has_objects and array.ndim < 2 and not symbols:
        advice = " For files, pass a list of .npy files, or fastem.Source(paths, load)."
        _refuse_odd_cell(array.ravel().tolist(), "0", advice)
    array = _as_2d(array, allow_vector)
    if has_objects or (symbols and is_beyond_floats(array)):
        return _by_columns(((cells, None) for cells in array.T), array.shape, names, symbols)
    return Columns(_unmasked(array), names, {})


def _as_2d(array: np.ndarray, allow_vector: bool) -> np.ndarray:
    shape = _matrix_shape(array.shape, allow_vector)
    return array if shape == array.shape else array.reshape(shape)


def _matrix_shape(shape: tuple[int, ...], allow_vector: bool) -> tuple[int, ...]:
    if len(shape) == 1 and (allow_vector or not shape[0]):
        shape = shape[0], 1
    if len(shape) != 2:
        advice = "Reshape your data: X[:, None] is one column, and X[None] one row."
        raise ValueError(
            f"X must be a matrix with a row for each observation, but has shape {shape}. "
            + {1: advice, 3: BATCHES}.get(len(shape), "")
        )
    if shape[0] == 0:
        raise ValueError("X has no rows.")
    if shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    return shape


def by_rows(array: np.ndarray) -> np.ndarray:
    """Return a matrix of numbers in the type and order that `as_matrix` gives."""
    if isinstance(array, np.memmap):
        return array
    # A copy of small integers as floats would take far more memory than they do.
    is_compact = array.size > MOST_CONVERTED and array.dtype.kind in "biu" and array.itemsize < 8
    dtype = array.dtype.type if is_compact else working_type(array)
    if array.size > 1 << 22 and not (array.flags.c_contiguous and array.dtype == dtype):
        request = "A copy of X by rows"
        require_memory(array.size * np.dtype(dtype).itemsize, request, "Pass it in batches.")
    return contiguous(array, dtype)


def gathered(X: Any, rows: slice | np.ndarray, dtype: type) -> np.ndarray:
    """Return `X[rows]` as the kernels need it, in float32 or float64. No index may be negative."""
    require_mapped(X)
    is_packed = isinstance(X, np.ndarray) and X.flags.c_contiguous and X.flags.aligned
    is_readable = is_packed and X.dtype.isnative and X.dtype.char in KERNEL_TYPES
    if not (is_readable and isinstance(rows, np.ndarray) and rows.dtype.kind == "i"):
        return contiguous(X[rows], dtype)
    result: np.ndarray = np.empty((len(rows), X.shape[1]), dtype)
    kernels(dtype).gather_rows(X, contiguous(rows, np.int64), result, thread_count())
    return result


def contiguous(array: np.ndarray, dtype: type) -> np.ndarray:
    """Return the array as the kernels need it, copying only if it is not so already."""
    require_mapped(array)
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def _require_in_memory(X: Any) -> None:
    if is_sparse(X):
        raise ValueError("X is sparse, which is not supported; pass X.toarray().")
    if is_groupby(X):
        raise ValueError("X is a groupby, but this call takes no groups. Pass the frame itself.")
    if hasattr(type(X), "chunks") and hasattr(type(X), "nbytes"):  # Dask, HDF5, Zarr
        require_memory(X.nbytes, "Reading all of X", "Pass it in batches, with fastem.Source.")
    elif is_source(X) and not hasattr(type(X), "__array__"):
        raise ValueError(
            "This call needs its data in memory, not as files or batches. Load them into one "
            "array, or call it on one batch at a time."
        )


def _as_array(X: Any) -> np.ndarray:
    """Return numbers or text, which may be masked."""
    is_listed = isinstance(X, list | tuple)
    has_masks = is_listed and any(issubclass(k, np.ma.MaskedArray) for k in set(map(type, X)))
    convert: Any = np.ma.array if has_masks else np.asarray
    try:
        array = X if isinstance(X, np.memmap | np.ma.MaskedArray) else convert(X)
    except ValueError:
        raise ValueError(f"The rows of X differ in length. {BATCHES}") from None
    if array.ndim == 1 and holds_arrays(array):
        return _as_array(list(array))
    _require_real(array)
    # Among text, NumPy would make text of the numbers and of NaN.
    return convert(X, object) if is_listed and array.dtype.kind in "SU" else array


def _require_real(array: np.ndarray) -> None:
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers.")
    if array.dtype.kind not in "biufOUST":
        raise ValueError(f"X must hold numbers, not {array.dtype}.")


def _unmasked(array: np.ndarray) -> np.ndarray:
    if not isinstance(array, np.ma.MaskedArray):
        return array
    return np.where(np.ma.getmaskarray(array), np.nan, array.data.astype(working_type(array)))


def _labels(names: list[str] | None, shape: tuple[int, ...]) -> list[str]:
    return list(map(repr, names or range(shape[1])))


def _by_columns(
    columns: Iterable[tuple[np.ndarray, list | None]],
    shape: tuple[int, ...],
    names: list[str] | None,
    takes_symbols: bool,
) -> Columns:
    """Read columns of different types, each given with any categories that its type declares."""
    vectors, symbols = [], {}
    for j, (column, label) in enumerate(zip(columns, _labels(names, shape), strict=True)):
        vector, own = _read_column(*column, label, takes_symbols)
        vectors.append(vector)
        if own is not None:
            symbols[j] = own
    if (size := shape[0] * shape[1]) > 1 << 22:
        n_bytes = size * np.result_type(*{vector.dtype for vector in vectors}).itemsize
        require_memory(n_bytes, "A copy of X as one matrix", "Pass it in batches.")
    return Columns(np.array(vectors).T, names, symbols)


def _read_column(
    cells: np.ndarray, categories: list | None, label: str, takes_symbols: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a column's numbers and None, or else its codes and their symbols."""
    _require_real(cells)
    if cells.dtype.kind in "biuf" and not (takes_symbols and is_beyond_floats(cells)):
        return _unmasked(cells), None
    values = cells.tolist()  # with None for what is masked
    if takes_symbols and categories:
        return positions(values, categories), as_symbols(categories)
    kinds = set(map(type, values))
    has_text = any(issubclass(kind, str | bytes) for kind in kinds)
    if takes_symbols and has_text:
        distinct = [value for value in set(values) if not is_missing(value)]
        if all(isinstance(value, str | bytes) for value in distinct):
            distinct.sort(key=str)
            return positions(values, distinct), as_symbols(distinct) if distinct else None
    if any(issubclass(kind, (str, bytes, os.PathLike, complex, *TIMES)) for kind in kinds):
        _refuse_odd_cell(values, label, " Other cells there are not text." * takes_symbols)
    if not kinds <= {int, float, bool, type(None)}:  # pandas' own missing value does not convert
        values = [None if is_missing(value) else value for value in values]
    numbers = np.array(values, float)
    is_whole = any(issubclass(kind, int | np.integer) for kind in kinds)
    if takes_symbols and is_whole and (abs(numbers) >= LARGEST_EXACT).any():
        distinct = sorted(value for value in set(values) if not is_missing(value))
        return positions(values, distinct), as_symbols(distinct)
    return numbers, None


def _refuse_odd_cell(cells: list[Any], label: str, advice: str) -> None:
    """Raise a ValueError for the first text, time or complex number, with advice on text."""
    for row, cell in enumerate(cells):
        if isinstance(cell, TIMES):
            raise ValueError(HAS_TIMES.format(label))
        if isinstance(cell, complex):
            raise ValueError(f"X has a complex number ({cell!r}) in row {row}, column {label}.")
        if isinstance(cell, str | bytes | os.PathLike):
            raise ValueError(f"X has text ({cell!r}) in row {row}, column {label}.{advice}")
