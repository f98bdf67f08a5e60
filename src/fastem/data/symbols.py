"""Text, categories and arbitrary codes, as positions in a list of symbols."""

import itertools
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

# By the index of each column that holds codes, what they stand for: text as objects, or numbers.
Symbols: TypeAlias = Mapping[int, np.ndarray]

LARGEST_EXACT = 2**53  # float64 cannot tell larger integers apart


def is_missing(cell: Any) -> bool:
    """Return whether a cell is None, NaN, pandas' NA, or empty text."""
    if isinstance(cell, str | bytes):
        return not cell
    is_itself = cell == cell  # NA gives neither True nor False
    return cell is None or not (isinstance(is_itself, bool | np.bool_) and is_itself)


def is_text(symbols: np.ndarray) -> bool:
    """Return whether the symbols are not numbers."""
    return symbols.dtype == object


def as_symbols(values: Iterable[Any]) -> np.ndarray:
    """Return distinct values as numbers if they all are, and otherwise as text."""
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    if values and all(isinstance(value, numbers.Real) for value in values):
        is_whole = all(float(value).is_integer() for value in values)
        for kind in (np.int64, np.uint64) if is_whole else ():
            if np.iinfo(kind).min <= min(values) and max(values) <= np.iinfo(kind).max:
                return np.array(values, kind)
        if not is_whole:
            return np.array(values, float)
    return np.array([v.decode() if isinstance(v, bytes) else str(v) for v in values], object)


def positions(values: Iterable[Any], symbols: Iterable[Any]) -> np.ndarray:
    """Return where each value is among the symbols, and NaN for any that is not."""
    index = {symbol: code for code, symbol in enumerate(symbols)}
    return np.fromiter(map(index.get, values, itertools.repeat(np.nan)), float)


def looked_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the table's numbers at these codes, and NaN where a code is NaN."""
    return np.append(table, np.nan)[np.where(codes == codes, codes, -1).astype(np.intp)]


def merged(parts: Sequence[tuple[Symbols, np.ndarray]], names: Sequence[str] | None) -> Symbols:
    """Return symbols that cover those of several parts of the data.

    Each part also says in which columns it has any value.
    """
    whole = {}
    for j in sorted({j for symbols, _ in parts for j in symbols}):
        lists = [symbols.get(j) for symbols, has_values in parts if j in symbols or has_values[j]]
        known = [own for own in lists if own is not None]
        if len(known) < len(lists) or len(set(map(is_text, known))) > 1:
            raise ValueError(
                f"Column {names[j] if names else j!r} has text or categories in some parts of X, "
                "and plain numbers in others. Give it one type throughout."
            )
        is_shared = all(np.array_equal(own, known[0]) for own in known)
        union = () if is_shared else {symbol for own in known for symbol in own.tolist()}
        whole[j] = known[0] if is_shared else as_symbols(sorted(union))
    return whole


def stacked(parts: Sequence[tuple[np.ndarray, Symbols]], whole: Symbols) -> np.ndarray:
    """Return matrices end to end, with the codes of each turned into those of the whole."""
    if len(parts) == 1 and not whole:
        return parts[0][0]
    matrix = np.concatenate([X for X, _ in parts])
    for j, symbols in whole.items():
        lists: list[list] = [own[j].tolist() if j in own else [] for _, own in parts]
        offsets = np.cumsum([0, *map(len, lists[:-1])]).repeat([len(X) for X, _ in parts])
        table = positions(itertools.chain.from_iterable(lists), symbols.tolist())
        matrix[:, j] = looked_up(table, matrix[:, j] + offsets)
    return matrix


def decoded(matrix: np.ndarray, symbols: Symbols) -> np.ndarray:
    """Return a matrix with symbols in place of codes, as objects. A missing one is None."""
    if not symbols:
        return matrix
    cells = matrix.astype(object)
    for j, own in symbols.items():
        # Sampling may, very rarely, draw a code from a table's padding, so clip the codes.
        codes = np.nan_to_num(np.minimum(matrix[:, j], len(own) - 1), nan=-1).astype(np.intp)
        cells[:, j] = np.array([*own.tolist(), None], object)[codes]
    return cells


def narrowed(cells: np.ndarray, symbols: Symbols) -> np.ndarray:
    """Return complete rows from `decoded` in a type of numbers, if one holds them exactly."""
    if not symbols or any(map(is_text, symbols.values())):
        return cells
    kinds = {own.dtype for own in symbols.values()}
    if len(symbols) == cells.shape[1] and len(kinds) == 1:
        return cells.astype(kinds.pop())
    return cells if any(map(is_beyond_floats, symbols.values())) else cells.astype(float)


def is_beyond_floats(array: np.ndarray) -> bool:
    """Return whether an array holds integers that float64 would round."""
    if array.dtype.kind not in "iu" or array.itemsize < 8 or not array.size:
        return False
    return bool(array.max() > LARGEST_EXACT or array.min() < -LARGEST_EXACT)
