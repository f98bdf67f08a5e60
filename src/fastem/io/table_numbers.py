"""Columns of text as numbers, whichever marks they use for decimals and thousands."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .table_cells import MINUSES, MISSING, is_number, is_text, number_pattern
from .table_libraries import arrow, compute

SAMPLE = 100  # cells that decide whether a column holds numbers or text
_EITHER_WAY = "^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}(?:[^0-9.,eEdD][^0-9]*)?$"  # such as 1,234
_SWAP = bytes.maketrans(b",.", b".,")
_TRUTHS = ["false", "true"]


def holds_numbers(cells: Any) -> bool | None:
    """Return whether most of the cells that have a value are numbers; None if none has one."""
    if (start := _plain(cells[:SAMPLE], ".")) is not None and np.isfinite(start).any():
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


class NumberReader:
    """Reads the columns of one file, which settle each other's doubts about the decimal mark."""

    def __init__(self, columns: Iterable[Any], delimiter: str, decimal: str | None) -> None:
        self.columns, self.delimiter, self.decimal = columns, delimiter, decimal

    def read(self, cells: Any) -> np.ndarray:
        """Return a column as float64, with NaN for missing values."""
        pc = compute()
        if (self.decimal or self.delimiter) in ".," and self.decimal != ",":
            # Nearly every file is of this kind, and needs no second look.
            for prepare in (lambda same: same, _without_missing):
                if (numbers := _plain(prepare(cells), ".")) is not None:
                    return numbers
        cells = pc.utf8_trim_whitespace(cells)
        decimal = self.decimal or _proven_mark(cells) or self._likely_mark(cells)
        if (numbers := _plain(cells, decimal)) is not None:
            return numbers
        cells = _without_missing(cells)
        numbers = _plain(cells, decimal)
        return _formatted(cells, decimal) if numbers is None else numbers

    @functools.cached_property
    def _marks_in_file(self) -> set[str]:
        trimmed = map(compute().utf8_trim_whitespace, filter(holds_numbers, self.columns))
        return set(filter(None, map(_proven_mark, trimmed)))

    def _likely_mark(self, cells: Any) -> str:
        """Choose for a column in which each number with a mark could be read either way."""
        example = _first(cells, ".,", lambda part: matches(part, _EITHER_WAY))
        if example is None:
            return "."
        if len(self._marks_in_file) == 1:
            return next(iter(self._marks_in_file))
        mark = "." if "." in example else ","
        # A format that writes 1.250 would write 987 as 987.000, were they decimals.
        has_bare = compute().any(matches(cells, "^[^0-9.,]*[0-9]{1,3}[^0-9.,]*$")).as_py()
        is_grouped = has_bare and compute().any(matches(cells, "[.,][0-9]{2}0")).as_py()
        if not self._marks_in_file:
            if self.delimiter == "," and (mark == "." or has_bare):
                return "."
            if (mark == ",") == (self.delimiter == ";") and not is_grouped:
                return mark
        raise ValueError(
            f"the mark in {example!r} could stand for decimals or for thousands. "
            "Say which is the decimal mark (decimal, or --decimal)."
        )


def _proven_mark(cells: Any) -> str | None:
    """Return the decimal mark of the first number that can be read in one way only."""

    def is_proof(part: Any) -> Any:
        point, comma = (matches(part, number_pattern(mark)) for mark in ".,")
        return compute().xor(point, comma)

    proof = _first(cells[:SAMPLE], ".,", is_proof) or _first(cells, ".,", is_proof)
    if proof is None:
        return None
    return "." if matches(proof, number_pattern(".")).as_py() else ","


def _first(cells: Any, marks: str, test: Callable[[Any], Any]) -> str | None:
    """Return the first cell that passes `test`, skipping chunks that have none of `marks`."""
    for chunk in cells.chunks:
        if any(has_text(chunk, mark) for mark in marks):
            found = chunk.filter(test(chunk))
            if len(found):
                return found[0].as_py()
    return None


def has_text(cells: Any, text: str) -> bool:
    """Return False if no cell has this text; looking at the bytes is quickest."""
    chunks = getattr(cells, "chunks", [cells])
    return any(text.encode() in bytes(chunk.buffers()[2] or b"") for chunk in chunks)


def matches(cells: Any, pattern: str) -> Any:
    """Return whether each cell has a match for a regular expression."""
    return compute().match_substring_regex(cells, pattern)


def _without_missing(cells: Any) -> Any:
    pc = compute()
    cells = pc.utf8_trim_whitespace(cells)
    is_missing = pc.is_in(pc.ascii_lower(cells), arrow().array(sorted(MISSING)))
    return pc.if_else(is_missing, None, cells)


def _plain(cells: Any, decimal: str) -> np.ndarray | None:
    """Convert numbers that have no more than a sign, a decimal mark and an exponent."""
    if decimal == ",":
        cells = arrow().chunked_array(map(_with_points, cells.chunks), cells.type)
    try:
        cells[:SAMPLE].cast("float64")  # a cast that fails is slow
        return cells.cast("float64").to_numpy()
    except arrow().ArrowInvalid:
        return None


def _with_points(cells: Any) -> Any:
    """Swap the commas and the points of a chunk, so that a stray point is still refused."""
    valid, offsets, text = cells.buffers()
    swapped = arrow().py_buffer(bytes(text or b"").translate(_SWAP))
    buffers = [valid, offsets, swapped]
    return arrow().Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)


def _formatted(cells: Any, decimal: str) -> np.ndarray:
    """Convert numbers as a spreadsheet shows them, or name the first cell that is none."""
    pc = compute()
    if (row := pc.index(matches(cells, number_pattern(decimal)), False).as_py()) >= 0:
        truths = pc.index_in(pc.ascii_lower(cells), arrow().array(_TRUTHS))
        if truths.null_count == cells.null_count:
            return truths.cast("float64").to_numpy()
        cell = cells[row].as_py()
        what = f"a number with {decimal!r} as its decimal mark" if is_number(cell) else "a number"
        raise ValueError(
            f"{cell[:60]!r}, in row {row + 1} of the data, is not {what}. "
            "Mend the cell, or leave the column out."
        )
    is_percent = pc.ends_with(cells, "%").fill_null(False).to_numpy()
    cells = pc.replace_substring_regex(cells, f"[({MINUSES}]", "-")
    cells = pc.replace_substring_regex(cells, f"[^-+0-9A-Za-z{decimal}]", "")
    cells = pc.replace_substring(pc.replace_substring(pc.ascii_lower(cells), "d", "e"), ",", ".")
    return cells.cast("float64").to_numpy() / np.where(is_percent, 100, 1)
