"""Encoding a data set's symbols with the integer codes that a model uses."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..exceptions import SymbolError
from .dataset import Dataset
from .memory import require_memory
from .resolution import LEAST_LEVELS
from .symbols import Symbols, as_symbols, is_text, positions
from .warnings import listing

# Whole numbers from 0 are their own codes, unless most of a long table would then be empty.
SHORT_TABLE = 1024  # it holds any byte or three-digit code, and costs a fit next to nothing
LEAST_FILL = 1 / 8  # a sample of words may well show only this share of the vocabulary
MOST_NAMES = 20  # a column with more symbols, most of them unique, is taken for row ids


def distinct_values(data: Dataset, columns: Iterable[int]) -> dict[int, np.ndarray]:
    """Return the sorted values that each of some columns holds, in one pass."""
    if not (columns := list(columns)):
        return {}
    parts = data.map(lambda piece: [np.unique(piece.X[:, j]) for j in columns])
    found = (np.unique(np.concatenate(own)) for own in zip(*parts, strict=True))
    return {j: values[values == values] for j, values in zip(columns, found, strict=True)}


def recoded(data: Dataset, wanted: Symbols, takes_new: bool = False) -> Dataset:
    """Return the data with codes for the wanted symbols, and plain numbers in other columns.

    Any other symbol raises a `SymbolError` or, with `takes_new`, gets the code after the last.
    """
    if not data.symbols and not wanted:
        return data
    own, ranges = data.symbols, data.ranges.copy()
    changed = [j for j in sorted({*own, *wanted}) if not _are_same(own.get(j), wanted.get(j))]
    present, tables = distinct_values(data, changed), {}
    for j, codes in present.items():
        values = own[j][codes.astype(np.intp)] if j in own else codes
        tables[j] = _translated(values, wanted.get(j), data.column(j), takes_new)
        ranges[:, j] = tables[j].min(initial=np.inf), tables[j].max(initial=-np.inf)
    for j, symbols in wanted.items():  # a table needs room for all, whichever these rows show
        ranges[:, j] = 0, max(ranges[1, j], len(symbols) - 1)

    def step(piece: Dataset) -> Dataset:
        require_memory(8 * piece.X.size, "A copy of X with codes", "Pass it in batches.")
        X = np.array(piece.X, float, order="C")
        for j, table in tables.items():
            X[:, j] = np.append(table, np.nan)[present[j].searchsorted(X[:, j])]  # NaN sorts last
        return piece.replace(X=X, dtype=np.float64)

    return (data.transformed(step) if changed else data).replace(ranges=ranges, symbols=wanted)


def _are_same(own: np.ndarray | None, wanted: np.ndarray | None) -> bool:
    return own is wanted or np.array_equal(own, wanted)  # type: ignore[arg-type]


def _translated(
    values: np.ndarray, symbols: np.ndarray | None, column: str, takes_new: bool
) -> np.ndarray:
    """Return the code of each distinct value, or the number itself if there are no symbols."""
    if not len(values):
        return np.empty(0)
    if symbols is None:
        if is_text(values):
            raise ValueError(
                f"X has text ({values[0]!r}) in {column}, where the model takes numbers. To model "
                'it, fit a Categorical to that column, or leave the choice to emission="auto".'
            )
        return values.astype(float)
    known = listing(symbols.tolist(), name=repr)
    if is_text(values) != is_text(symbols):
        raise ValueError(
            f"X has {'text' if is_text(values) else 'numbers'} in {column}, such as "
            f"{values.tolist()[0]!r}, but the model's symbols there are {known}."
        )
    codes = positions(values.tolist(), symbols.tolist())
    new = values[np.isnan(codes)]
    # A negative number more often marks a gap than a symbol, and a fraction is a mistake.
    wrong = new[:0] if is_text(new) else new[(new < 0) | (new % 1 != 0)]
    if len(refused := wrong if takes_new or len(wrong) else new):
        advice = "Mark a missing value by NaN."
        if not len(wrong):
            advice = "To make room for it, list it among that column's categories in the first fit."
        raise (ValueError if len(wrong) else SymbolError)(
            f"X has {as_symbols(refused[:1]).tolist()[0]!r} in {column}, which is not among the "
            f"model's symbols there: {known}. {advice}"
        )
    return np.nan_to_num(codes, nan=len(symbols))


def coded_for(data: Dataset, sizes: Mapping[int, int | None]) -> Dataset:
    """Code training data, given the columns of symbols and the size of any alphabet that is fixed.

    Numbers are positions in a fixed alphabet. Text is, in its order, if it has as many symbols.
    """
    low, high = data.ranges
    is_doubtful = ((low < 0) | (high >= SHORT_TABLE)) & (not data.is_coded)
    plain = (
        j for j, size in sizes.items() if is_doubtful[j] and not size and j not in data.symbols
    )
    found = distinct_values(data, plain).items()
    found_whole = {j: as_symbols(values) for j, values in found if not (values % 1).any()}
    wanted = {}
    for j, symbols in sorted({**data.symbols, **found_whole}.items()):
        if j not in sizes:
            continue
        if is_text(symbols) and sizes[j] not in (None, len(symbols)):
            raise ValueError(
                f"The model is set to have {sizes[j]} symbols, but {data.column(j)} has "
                f"{len(symbols)}. Give that column a categorical type that lists all {sizes[j]}, "
                "or change the model's number of symbols."
            )
        if is_text(symbols) or (not sizes[j] and (data.is_coded or not _is_dense(symbols))):
            wanted[j] = symbols
    return recoded(data, wanted).replace(is_coded=True)


def _is_dense(values: np.ndarray) -> bool:
    longest = max(SHORT_TABLE, len(values) / LEAST_FILL)
    return values.dtype.kind in "iu" and values.min() >= 0 and values.max() < longest


def coded_by_type(data: Dataset) -> Dataset:
    """Code the columns that hold text, categories, or just a few whole numbers many times each."""
    if data.is_coded:
        return data
    for j, symbols in data.symbols.items():
        _require_categories(symbols, data, j)
    # A sample rules out most columns, which saves sorting them.
    sample = data.values(slice(None, None, 1 + len(data) // 1000))
    doubtful = (j for j in range(data.n_features) if j not in data.symbols)
    found = distinct_values(data, (j for j in doubtful if _are_few(np.unique(sample[:, j]), data)))
    few = {j: as_symbols(own) for j, own in found.items() if len(own) and _are_few(own, data)}
    return recoded(data, dict(sorted({**data.symbols, **few}.items()))).replace(is_coded=True)


def _are_few(values: np.ndarray, data: Dataset) -> bool:
    values, n_rows = values[values == values], max(len(data), data.total_weight)
    return len(values) < LEAST_LEVELS and 2 * len(values) <= n_rows and not (values % 1).any()


def _require_categories(symbols: np.ndarray, data: Dataset, j: int) -> None:
    """Refuse text that is unlikely to be meant as categories: ids, or a word among numbers."""
    if len(symbols) > max(MOST_NAMES, len(data) / 2, data.total_weight / 2):
        finding, advice = "names or ids, which differ in most rows,", "Leave it out"
    else:
        words = [text for text in symbols if not _is_number(text)] if is_text(symbols) else []
        if not words or len(symbols) - len(words) < max(LEAST_LEVELS, 2 * len(words)):
            return
        finding, advice = f"text ({words[0]!r}) among numbers", "Turn that into a number or NaN"
    raise ValueError(
        f"X has {finding} in {data.column(j)}. {advice}, or choose a Categorical emission for it."
    )


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
