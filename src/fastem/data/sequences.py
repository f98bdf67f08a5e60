"""The forms in which sequences come, and cutting them into parts."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..exceptions import warn
from .checks import check_whole
from .frames import is_frame
from .matrices import Columns, by_rows, given_columns, holds_arrays, read_columns
from .memory import require_memory
from .symbols import Symbols, merged, stacked


def divide(
    lengths: np.ndarray, longest: int | np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut evenly into parts no longer than this. Return their starts, lengths and sequences."""
    n_parts = -(-lengths // longest)
    sequence = np.arange(len(lengths)).repeat(n_parts)
    order = np.arange(len(sequence)) - (n_parts.cumsum() - n_parts)[sequence]
    whole, n_parts = lengths[sequence], n_parts[sequence]
    sizes = (order + 1) * whole // n_parts - order * whole // n_parts
    return sizes.cumsum() - sizes, sizes, sequence


def join_rows(values: Any) -> Any:
    """Return a channel's values end to end, if they come as an array for each sequence or batch."""
    if isinstance(values, list | tuple) or holds_arrays(values):
        return np.concatenate(list(values)) if np.ndim(next(iter(values), 0)) else values
    return values


def join_sequences(
    X: Any, lengths: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, list[str] | None]:
    """Return the frames end to end, the lengths, and the columns' names."""
    columns, lengths = sequence_columns(X, lengths)
    return columns.X, lengths, columns.names


def sequence_columns(
    X: Any, lengths: ArrayLike | None, symbols: bool = False
) -> tuple[Columns, np.ndarray]:
    """Return the frames end to end as `read_columns` does, and the lengths."""
    if holds_sequences(X, lengths):
        if lengths is not None:
            raise ValueError("X is already a list of sequences, so lengths must be left out.")
        X = list(X)
        if n_axes(X[0]) == 1 and len(X) > 5 * len(X[0]) and len(set(map(len, X))) == 1:
            warn(
                f"X is read as {len(X)} sequences of {len(X[0])} scalars. If its items are the "
                "rows of one sequence, pass np.array(X). If they are separate sequences, pass "
                "np.array(X)[..., None].",
                UserWarning,
            )
        columns, lengths = _join(X, symbols)
    else:
        columns = read_columns(X, allow_vector=True, symbols=symbols)
    matrix = columns.X
    lengths = check_whole("lengths", [len(matrix)] if lengths is None else lengths, None, 1)
    if lengths.sum(dtype=float) != len(matrix):
        raise ValueError(
            f"lengths sum to {lengths.sum()}, but X has {len(matrix)} rows. Give the number of "
            "rows in each sequence."
        )
    return columns, lengths


def n_axes(item: Any) -> int:
    """Return the number of axes of an item, without converting a data frame."""
    return 2 if is_frame(item) else np.ndim(item)


def holds_sequences(X: Any, lengths: ArrayLike | None) -> bool:
    """Return whether the items of `X` are sequences, not frames."""
    if not isinstance(X, list | tuple):
        if (ndim := getattr(X, "ndim", 0)) == 1 and holds_arrays(X):
            return lengths is None or np.ndim(next(iter(X))) > 1
        return ndim == 3 and len(X) > 0
    if not X or not (hasattr(X[0], "__len__") or is_frame(X[0])) or isinstance(X[0], str | bytes):
        return False
    if n_axes(X[0]) > 1:
        return True
    # Plain lists of one length are the rows of a matrix; vectors are sequences of scalars.
    is_ragged = len({np.size(item) for item in X}) > 1
    return lengths is None and (is_ragged or not isinstance(X[0], list | tuple))


def _join(items: list[Any], symbols: bool) -> tuple[Columns, list[int]]:
    parts: list[Columns] = []
    for index, item in enumerate(items):
        try:
            parts.append(part := given_columns(item, True, symbols))
            width, names = parts[0].X.shape[1], parts[0].names
            if part.X.shape[1] != width:
                raise ValueError(f"it has {part.X.shape[1]} columns, not {width}.")
            if names and part.names not in (None, names):
                raise ValueError(f"its columns are {part.names}, not {names}.")
        except ValueError as error:
            raise ValueError(f"In sequence {index}: {error}") from None
    if any(part.X.dtype.kind == "f" for part in parts):
        parts = [part._replace(X=by_rows(part.X)) for part in parts]
    size = sum(part.X.nbytes for part in parts)
    require_memory(size, "Joining the sequences", "Pass fastem.Source(sequences) instead.")
    whole: Symbols = {}
    if any(part.symbols for part in parts):
        whole = merged([(part.symbols, (part.X == part.X).any(axis=0)) for part in parts], names)
    matrix = stacked([(part.X, part.symbols) for part in parts], whole)
    return Columns(by_rows(matrix), names, whole), [len(part.X) for part in parts]
