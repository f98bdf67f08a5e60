"""Columns as numbers, whichever marks they use for decimals and thousands."""

import contextlib
import functools
from collections.abc import Iterable

import numpy as np

from .cells import MINUSES, MISSING, is_number, is_text, number_pattern
from .libraries import Arrow, pa, pc

SAMPLE = 100  # cells that decide whether a column holds numbers or text
_EITHER_WAY = "^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}(?:[^0-9.,eEdD][^0-9]*)?$"  # such as 1,234
_TRUTHS = ["false", "true"]
_COMMA_TO_POINT = bytes.maketrans(b",", b".")


def is_numeric(kind: Arrow) -> bool:
    """Return whether an Arrow type is one of numbers."""
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def holds_numbers(cells: Arrow) -> bool | None:
    """Return whether most of the cells that have a value are numbers; None if none has one."""
    if cells.type != "string":
        return is_numeric(cells.type) if cells.null_count < len(cells) else None
    with contextlib.suppress(pa.ArrowInvalid):  # fast path, which matters in a wide table
        if np.isfinite(cells[:SAMPLE].cast("float64")).any():
            return True
    for _ in range(2):
        if not len(cells):
            break
        rows = np.unique(np.linspace(0, len(cells) - 1, SAMPLE).astype(int)).tolist()
        sample = [(cells[row].as_py() or "").strip() for row in rows]
        n_numbers, n_texts = sum(map(is_number, sample)), sum(map(is_text, sample))
        if n_numbers + n_texts > len(sample) // 10:
            return n_numbers >= n_texts
        cells = _without_missing(cells).drop_null()
    return None


def holds_truths(cells: Arrow) -> bool:
    """Return whether a column has values, and all are TRUE or FALSE, in any case."""
    if cells.type != "string" or not may_have(cells, "eE"):
        return bool(cells.type == "bool")
    words = pc.ascii_lower(_without_missing(pc.unique(cells)).drop_null())
    return bool(pc.all(pc.is_in(words, pa.array(_TRUTHS))).as_py())


class NumberReader:
    """Converts a file's columns to numbers, using all of them to find the decimal mark."""

    def __init__(self, columns: Iterable[Arrow], delimiter: str, decimal: str | None) -> None:
        self.columns = [cells for cells in columns if cells.type == "string"]
        self.delimiter, self.decimal = delimiter, decimal

    def read(self, cells: Arrow) -> Arrow:
        """Return a column as floats, with nulls for missing values."""
        if cells.type != "string":
            if not is_numeric(cells.type) and str(cells.type) not in ("bool", "null"):
                raise ValueError(f"it holds {cells.type}, not numbers.")
            return cells if cells.type == "float" else cells.cast("float64", safe=False)
        is_usual = self.delimiter == "," and not self.decimal and not self._quotes_decimal_commas
        if is_usual and (numbers := _plain(cells, ".")) is not None:
            return numbers
        decimal = self.decimal or _proven_mark(cells) or self._likely_mark(cells)
        numbers = _plain(cells, decimal)
        return _formatted(_without_missing(cells), decimal) if numbers is None else numbers

    @functools.cached_property
    def _quotes_decimal_commas(self) -> bool:
        with_commas = (cells for cells in self.columns if may_have(cells, ","))
        return self.delimiter == "," and "," in map(
            _proven_mark, filter(holds_numbers, with_commas)
        )

    @functools.cached_property
    def _marks_in_file(self) -> set[str]:
        return set(filter(None, map(_proven_mark, filter(holds_numbers, self.columns))))

    def _likely_mark(self, cells: Arrow) -> str:
        """Choose the decimal mark of a column whose numbers are all ambiguous, as 1,234 is."""
        if not may_have(cells, ".,") or not len(
            unsure := cells.filter(matches(cells, _EITHER_WAY))
        ):
            return "."
        example = unsure[0].as_py().strip()
        mark = "." if "." in example else ","
        # Follow the rest of the file, unless its decimal commas are in text cells such as "1,5". A
        # program or a workbook may still write its own numbers as 1.234 next to those.
        if len(self._marks_in_file) == 1 and not (mark == "." and self._quotes_decimal_commas):
            return next(iter(self._marks_in_file))
        # If 1.250 were a decimal, the same format would write 987 as 987.000.
        has_bare = pc.any(matches(cells, "^[^0-9.,]*[0-9]{1,3}[^0-9.,]*$")).as_py()
        is_grouped = has_bare and pc.any(matches(cells, "[.,][0-9]{2}0")).as_py()
        if not self._marks_in_file:
            if self.delimiter == "," and (mark == "." or has_bare):
                return "."
            if (mark == ",") == (self.delimiter == ";") and not is_grouped:
                return mark
        raise ValueError(
            f"the mark in {example!r} could stand for decimals or for thousands. "
            "Say which is the decimal mark (decimal= or --decimal)."
        )


def _proven_mark(cells: Arrow) -> str | None:
    """Return the decimal mark of the first number that can be read in one way only."""
    for part in (pa.array(cells[:SAMPLE].to_pylist(), "string"), *cells.chunks):
        if may_have(part, ".,"):
            trimmed = pc.utf8_trim_whitespace(part)
            point, comma = (matches(trimmed, number_pattern(mark)) for mark in ".,")
            if len(proofs := point.filter(pc.xor(point, comma))):
                return "." if proofs[0].as_py() else ","
    return None


def may_have(cells: Arrow, characters: str) -> bool:
    """Return False if no cell has any of these characters; looking at the bytes is quickest."""
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in getattr(cells, "chunks", [cells]))
    return any(character.encode() in text for text in texts for character in characters)


def matches(cells: Arrow, pattern: str) -> Arrow:
    """Return whether each cell has a match for a regular expression."""
    return pc.match_substring_regex(cells, pattern)


def _without_missing(cells: Arrow) -> Arrow:
    cells = pc.utf8_trim_whitespace(cells)
    is_missing = pc.is_in(cells, pa.array(sorted(MISSING)))
    return pc.if_else(is_missing, None, cells)


def _plain(cells: Arrow, decimal: str) -> Arrow:
    """Convert numbers that have only a sign, a decimal mark and an exponent, or return None."""
    if decimal == "," and may_have(cells, "."):
        return None
    for has_missing in (False, True):
        cells = _without_missing(cells) if has_missing else cells
        pointed = cells
        if decimal == ",":
            pointed = pa.chunked_array(map(_with_points, cells.chunks), "string")
        with contextlib.suppress(pa.ArrowInvalid):
            pointed[:SAMPLE].cast("float64")  # a cast that fails is slow
            return pointed.cast("float64")
    return None


def _with_points(chunk: Arrow) -> Arrow:
    """Turn commas into points in the bytes, which is quicker than Arrow's way, cell by cell."""
    is_valid, offsets, text = chunk.buffers()
    buffers = [is_valid, offsets, pa.py_buffer(bytes(text or b"").translate(_COMMA_TO_POINT))]
    return pa.Array.from_buffers(chunk.type, len(chunk), buffers, offset=chunk.offset)


def _formatted(cells: Arrow, decimal: str) -> Arrow:
    """Convert numbers as a spreadsheet shows them. An error quotes the first invalid cell."""
    if (row := pc.index(matches(cells, number_pattern(decimal)), False).as_py()) >= 0:
        if holds_truths(cells):
            return pc.equal(pc.ascii_lower(cells), "true").cast("float64")
        cell = cells[row].as_py()
        what = f"a number with {decimal!r} as its decimal mark" if is_number(cell) else "a number"
        raise ValueError(
            f"{cell[:60]!r}, in row {row + 1} of the data, is not {what}. "
            "Correct the cell, or leave the column out."
        )
    divisors = pc.if_else(pc.ends_with(cells, "%"), 100.0, 1.0)
    cells = pc.replace_substring_regex(cells, f"[({MINUSES}]", "-")
    cells = pc.replace_substring_regex(cells, f"[^-+0-9A-Za-z{decimal}]", "")
    cells = pc.replace_substring(pc.replace_substring(pc.ascii_lower(cells), "d", "e"), ",", ".")
    return pc.divide(cells.cast("float64"), divisors)
