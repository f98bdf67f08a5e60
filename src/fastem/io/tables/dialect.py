"""How a text table separates and quotes its cells."""

import csv
import re
from collections.abc import Iterable
from statistics import median_high, mode
from typing import Any, NamedTuple

from .cells import Row, is_number, is_text

ONE_COLUMN = "\x1f"  # a delimiter that does not occur in text, for a table of one column
LINES, CELLS = 60, 20  # how many lines, and cells in each, are used to choose the delimiter


class Dialect(NamedTuple):
    """A delimiter, which is " " for any run of blanks, and the rules of quoting."""

    delimiter: str
    quotechar: str = '"'
    escapechar: str | None = None

    def reader(self, lines: Iterable[str]) -> Any:
        """Return a `csv.reader`."""
        return csv.reader(lines, skipinitialspace=True, **self._asdict())

    def split(self, line: str) -> Row:
        """Return the trimmed cells of one line."""
        return [cell.strip() for cell in next(self.reader([line]), [])]


def find_dialect(
    head: str, delimiter: str | None, decimal: str | None, takes_text: bool
) -> Dialect:
    """Return the dialect of a file that starts with this text."""
    quote = "'" if '"' not in head and re.search(r"(?m)(^|[,;\t ])'.*'([,;\t ]|$)", head) else '"'
    escape = "\\" if re.search(r'\\"[^,;\t\r\n]|\\"[,;] ', head) else None
    if declared := re.match('(?i)"?sep=(.)', head):
        delimiter = delimiter or declared[1]
    quoted = rf"{quote}((?:\\.|[^{quote}])*){quote}" if escape else f"{quote}([^{quote}]*){quote}"
    bare = re.sub(quoted, lambda cell: "x" if is_text(cell[1]) else "0" * bool(cell[1]), head)
    lines = [line for line in bare.splitlines() if line.strip()]
    if takes_text and not delimiter and not any(_fit(lines, mark)[0] for mark in "\t;|,"):
        # Without numbers, choose the character that occurs equally often in most lines.
        delimiter = next((m for m in "\t;|," if mode(line.count(m) for line in lines)), None)
    return Dialect(delimiter or _delimiter(lines, decimal), quote, escape)


def _delimiter(lines: list[str], decimal: str | None) -> str:
    """Choose the delimiter that gives numbers in most lines, preferring one that fits a header."""
    marks = [mark for mark in "\t;|, " if any(mark in line for line in lines)] + [ONE_COLUMN]
    found = {mark: _fit(lines, mark) for mark in marks}
    most = max(n_rows for n_rows, _, _ in found.values())
    merits = {
        mark: (has_header, mark in "\t;|", n_pure)
        for mark, (n_rows, has_header, n_pure) in found.items()
        if 2 * n_rows > most
    }
    best = [mark for mark in merits if merits[mark] == max(merits.values())] or [ONE_COLUMN]
    if best[0] == "," and len(best) > 1 and not merits[","][0]:
        if decimal is None:
            raise ValueError(
                f"There is no header, and the comma in {lines[len(lines) // 2][:60]!r} could "
                "separate cells or decimals. Give the delimiter (delimiter= or --delimiter) or "
                "the decimal mark (decimal= or --decimal)."
            )
        return best[decimal == ","]
    return best[0]


def _fit(lines: list[str], mark: str) -> tuple[int, bool, int]:
    """Return the number of rows with numbers, whether a header fits, and how many have no text."""
    rows = [line.split() if mark == " " else line.split(mark) for line in lines]
    cells = [[cell.strip() for cell in row[:CELLS] + row[CELLS:][-CELLS:]] for row in rows]
    numeric = [
        at
        for at in range(0, len(rows), len(rows) // LINES + 1)
        if (len(rows[at]) > 1 or mark == ONE_COLUMN) and any(map(is_number, cells[at]))
        if not (mark == " " and ", " in lines[at])
    ]
    if not numeric:
        return 0, False, 0
    width = mode(len(rows[at]) for at in reversed(numeric))
    numeric = [at for at in numeric if len(rows[at]) == width]
    above = (at for at in reversed(range(median_high(numeric))) if any(map(is_text, cells[at])))
    headers = (rows[at] for at in above if not any(map(is_number, cells[at])))
    has_header = len(next(headers, [])) == width
    return len(numeric), has_header, sum(not any(map(is_text, cells[at])) for at in numeric)
