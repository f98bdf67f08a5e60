"""Rows among a table's data that are not data: comments, spacers, totals and the header again."""

import contextlib
import functools
from typing import Any

import numpy as np

from .table_block import Block
from .table_cells import SUM_WORDS
from .table_libraries import pc
from .table_numbers import NumberReader, matches, may_have

ROUNDING = 0.01  # by which a row that says it is a total may miss the sum


def comments(table: Any, block: Block) -> np.ndarray:
    """Mark the comments that are as wide as the data, and repeats of the header."""
    found = np.zeros(len(table), bool)
    if may_have(table.column(0), "#"):
        found |= matches(table.column(0), r"^\s*# ").to_numpy()
    if len(block.header) == block.width and not block.is_data(block.header):
        found |= _equal(table, block.header)
    return found


def empty_rows(table: Any, block: Block, meaning: str | None) -> tuple[np.ndarray, bool]:
    """Mark the rows of bare delimiters that are spacers, and say whether that is in doubt.

    A spreadsheet writes a blank line so, and pandas a row whose values are all missing.
    """
    empty = _equal(table, [""] * block.width)
    if block.width == 1 and meaning != "skip":  # "" is a missing value, and blanks a blank line
        return empty & pc.not_equal(table.column(0), "").to_numpy(), False
    if meaning or not empty.any():
        return empty & (meaning == "skip"), False
    filled = [(~_equal(table.select([at]), [""])).sum() for at in range(block.width)]
    full = [at for at, count in enumerate(filled) if count == len(table) - empty.sum()]
    is_labelled = any(at not in block.numeric for at in full)
    return empty & bool(full), bool(full) and not is_labelled


def _equal(table: Any, row: list[str]) -> np.ndarray:
    same = np.ones(len(table), bool)
    for column, cell in zip(table.columns, row, strict=True):
        if not same.any() or (cell and not may_have(column, cell[0])):
            return np.zeros(len(table), bool)
        same &= pc.equal(pc.utf8_trim_whitespace(column), cell).to_numpy()
    return same


def totals(table: Any, block: Block, reader: NumberReader) -> np.ndarray:
    """Mark the totals of groups of rows. A label such as "Colgate Total" needs the sums too."""

    def labelled(pattern: str, columns: list[int]) -> np.ndarray:
        marks = (matches(table.column(at), f"(?i){pattern}").to_numpy() for at in columns)
        return functools.reduce(np.logical_or, marks, np.zeros(len(table), bool))

    columns = [
        at
        for at, column in enumerate(table.columns)
        if at not in block.numeric or (not at and may_have(column, "tTmM"))
    ]
    if not (named := labelled(pattern := rf"\b({SUM_WORDS})\b", columns)).any():
        return named
    sure = labelled(pattern, [at for at in columns if at in block.numeric])
    sure |= labelled(r"\b(sub-?|grand )total\b", columns)
    plain = labelled(r"^\s*totals?\W*$", columns) & ~sure
    numbers = []
    for at in block.numeric:
        with contextlib.suppress(ValueError):  # which is reported if the column is wanted
            numbers.append(reader.read(table.column(at)).to_numpy())
    if numbers and (summing := _summing(np.array(numbers).T, named)).any():
        return sure | plain | summing
    if plain.any():
        raise ValueError(
            f"The row {quoted(table, plain.argmax())} could be a total or data: it does not hold "
            "the sums of the rows beside it. Delete such rows, or give them another label."
        )
    return sure


def _summing(values: np.ndarray, named: np.ndarray) -> np.ndarray:
    """Mark the named rows that sum the rows above or below them, if most of them do."""
    rows, found = np.flatnonzero(named), np.zeros(len(named), bool)
    edges = np.concatenate([[0], rows, [len(named)]])

    def between(terms: np.ndarray) -> np.ndarray:
        return np.diff(np.insert(terms.cumsum(axis=0), 0, 0, axis=0)[edges], axis=0)

    terms = np.where(named[:, None] | ~np.isfinite(values), 0, values)
    sums, n_terms, sizes, claimed = (
        between(terms),
        between(terms != 0),
        between(~named),
        values[rows],
    )
    for side in (slice(-1), slice(1, None)):
        is_right = abs(sums[side] - claimed) < ROUNDING * abs(claimed)
        n_claims = np.maximum(1, (abs(claimed) > 0).sum(axis=1))
        is_sum = 2 * is_right.sum(axis=1) >= n_claims  # the other columns may hold ratios
        is_proven = (is_right & (n_terms[side] > 1))[is_sum].any()
        if is_proven and is_sum.sum() > 0.7 * np.count_nonzero(sizes[side]):
            found[rows] |= is_sum | (sizes[side] == 0)  # a total of totals
    return found


def ends_in_sums(matrix: np.ndarray) -> bool:
    """Return whether the last row totals the others, whatever its label says."""
    filled = [values for values in matrix.T if not np.isnan(values[-1])]
    n_terms, rounding = 0, 1e-4 if len(filled) > 1 else 1e-9
    with np.errstate(all="ignore"):
        for values in filled:
            if not abs(np.nansum(values[:-1]) - values[-1]) <= rounding * abs(values[-1]):
                return False
            n_terms += int(np.count_nonzero(np.nan_to_num(values[:-1]))) - 1 if values[-1] else 0
    return n_terms >= (5 if len(filled) > 1 else 20)


def quoted(table: Any, row: Any) -> str:
    """Show a row in a message."""
    return repr(",".join(column[row].as_py() for column in table.columns[:20])[:40])
