"""Rows among a table's data that are not data: comments, spacers, totals and the header again."""

import numpy as np

from .cells import Row, is_text
from .layout import Layout
from .libraries import Arrow, pc
from .numbers import NumberReader, matches, may_have

_TOTAL = r"\b(sub-?)?total(e?s|e)?\b|^\s*(totaal|(gesamt|zwischen)?summe)\W*$"
_SUMMARY = r"^\s*(suma?|gesamt|somme|mean|average|avg|mittelwert|moyenne|median)\W*$"
_SPREAD = r"^\s*((min|max)(imum)?|n|count|sd|std|stdev|var|variance)\W*$"
CERTAIN_DIGITS = 4  # sums with fewer digits in total, such as small counts, can match by chance


def comments(table: Arrow, layout: Layout, header: Row) -> np.ndarray:
    """Mark the comments that are as wide as the data, and repeats of the header."""
    found = np.zeros(len(table), bool)
    if may_have(table.column(0), "#"):
        found |= _matching(table, [0], r"^\s*# ")
    if len(header) == layout.width and not (layout.numeric and layout.is_data(header)):
        found |= _equal(table, header)
    return found


def empty_rows(table: Arrow, layout: Layout, meaning: str | None) -> tuple[np.ndarray, bool]:
    """Mark the rows of empty cells that are blank lines, and say whether that is uncertain.

    A spreadsheet writes a blank line as ",,", and so does pandas for a row of missing values.
    """
    empty = _equal(table, [""] * layout.width)
    if meaning or not empty.any():
        return empty & (meaning == "skip"), False
    if layout.width == 1:
        if (blank := empty & pc.not_equal(table.column(0), "").fill_null(True).to_numpy()).any():
            raise ValueError(
                f"Row {blank.argmax() + 1} of the data is blank. In a single column that could be "
                "a missing value. Say which (empty_rows= or --empty-rows): skip or missing."
            )
        return blank, False
    filled = [(~_equal(table.select([at]), [""])).sum() for at in range(layout.width)]
    full = [at for at, count in enumerate(filled) if count == len(table) - empty.sum()]
    return empty & bool(full), bool(full) and (
        set(full) <= set(layout.numeric) or not layout.numeric
    )


def totals(table: Arrow, layout: Layout, reader: NumberReader, meaning: str | None) -> np.ndarray:
    """Mark the rows labelled as totals.

    Without `meaning`, raise an error unless the only such row is the last and holds the sums.
    """
    labels = [at for at in range(layout.width) if at not in layout.numeric]
    labels += [0] * (0 not in labels and may_have(table.column(0), "tTmM"))
    # A label that most rows have, such as "Population, total", says what the data are.
    marks = {at: _matching(table, [at], _TOTAL) for at in labels}
    labels = [at for at in labels if 3 * marks[at].sum() <= 2 * len(table)]
    found = np.any([np.zeros(len(table), bool), *(marks[at] for at in labels)], axis=0)
    # Other summary words count only in the last rows, as "Somme" can be a place and "Average" a
    # grade.
    is_last = _matching(table[-10:], labels, f"{_TOTAL}|{_SUMMARY}|{_SPREAD}")
    first = len(table) - int(np.logical_and.accumulate(is_last[::-1]).sum())
    first += int(_matching(table[first : first + 1], labels, "^Max$").any())  # "Max" may be a name
    if _matching(table[first:], labels, _SUMMARY).any():
        found[first:] |= not _matching(table[:first], labels, _SUMMARY).any()
    found[first:] = found[first:].any()
    if meaning or not found.any():
        return found
    if not found[:-1].any():
        numeric = [at for at in layout.numeric if not is_text(table.column(at)[-1].as_py().strip())]
        columns = [reader.read(table.column(at)).to_numpy() for at in numeric]
        if numeric != layout.numeric or _ends_in_sums(np.transpose(columns), is_labelled=True):
            return found
    raise ValueError(
        f"The row {quoted(table, found.argmax())} could be a total or data. Say what to do with "
        "rows that have such labels (totals= or --totals): skip or keep."
    )


def without_sums(matrix: np.ndarray, meaning: str | None, notes: list[str]) -> slice:
    """Return the rows to keep, leaving out a first or last row that holds the others' sums."""
    for end, others, step in [("last", slice(-1), 1), ("first", slice(1, None), -1)]:
        if meaning != "keep" and _ends_in_sums(matrix[::step]):
            digits = "".join(f"{abs(value):.6g}" for value in matrix[::step][-1] if abs(value) > 0)
            if not meaning and sum(map(str.isdigit, digits)) < CERTAIN_DIGITS:
                raise ValueError(
                    f"The {end} row holds the sums of the others, which could be chance. Say what "
                    "to do with it (totals= or --totals): skip or keep."
                )
            notes.append(f"skipped the {end} row, which holds the sums of the others")
            return others
    return slice(None)


def _ends_in_sums(matrix: np.ndarray, is_labelled: bool = False) -> bool:
    """Return whether the last row holds the sums of the others, too exactly for chance."""
    filled = [values for values in matrix.T if not np.isnan(values[-1])]
    n_terms, rounding = 0, 1e-3 if is_labelled else 1e-4 if len(filled) > 1 else 1e-9
    with np.errstate(all="ignore"):
        for values in filled:
            if not abs(np.nansum(values[:-1]) / values[-1] - 1) <= rounding and values.any():
                return False
            n_terms += max(0, int(np.count_nonzero(np.nan_to_num(values[:-1]))) - 1)
    return n_terms >= (1 if is_labelled else 5 if len(filled) > 1 else 20)


def quoted(table: Arrow, row: int | np.integer) -> str:
    """Show a row in a message."""
    return repr(",".join(column[row].as_py() or "" for column in table.columns[:20])[:40])


def _matching(table: Arrow, columns: list[int], pattern: str) -> np.ndarray:
    marks = [matches(table.column(at), f"(?i){pattern}").fill_null(False) for at in columns]
    return np.any([np.zeros(len(table), bool), *(mark.to_numpy() for mark in marks)], axis=0)


def _equal(table: Arrow, row: Row) -> np.ndarray:
    same = np.ones(len(table), bool)
    for column, cell in zip(table.columns, row, strict=True):
        if not same.any() or (cell and not may_have(column, cell[0])):
            return np.zeros(len(table), bool)
        same &= pc.equal(pc.utf8_trim_whitespace(column), cell).fill_null(not cell).to_numpy()
    return same
