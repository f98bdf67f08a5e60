"""How a text table separates and quotes its cells."""

import csv
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from .table_cells import is_missing, is_number
from .table_libraries import clevercsv

ONE_COLUMN = "\x1f"  # a delimiter that no text has
SNIFFED_LINES, SNIFFED_CHARACTERS = 40, 4000  # CleverCSV is slow on more
_QUOTED = re.compile(r'"[^"]*"')


class Dialect(NamedTuple):
    """A delimiter, which is " " for any run of blanks, and the rules of quoting."""

    delimiter: str
    quote: str = '"'
    escape: str | None = None

    def reader(self, lines: Iterable[str]) -> Any:
        """Return a `csv.reader`."""
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
        )

    def split(self, line: str) -> list[str]:
        """Return the trimmed cells of one line."""
        return [cell.strip() for cell in next(self.reader([line]), [])]


def find_dialect(lines: list[str], delimiter: str | None, decimal: str | None) -> Dialect:
    """Have CleverCSV choose a dialect, from the lines and delimiters that can be the table's."""
    if declared := re.fullmatch('"?sep=(.)"?', lines[0].rstrip(" \r\n"), re.IGNORECASE):
        delimiter = delimiter or declared[1]
    lines = [line.strip(" \r\n") for line in lines if line.strip()]
    body = _body(lines)
    delimiters = [delimiter] if delimiter else _candidates(lines, body, decimal)
    sample = "\n".join(body[: max(2, SNIFFED_CHARACTERS // max(map(len, body)))])
    if len(delimiters) == 1 and not re.search(r"['\\]", sample):
        return Dialect(delimiters[0])
    found = clevercsv.Detector().detect(sample, delimiters=delimiters)
    chosen = found.delimiter if found and found.delimiter in delimiters else delimiters[0]
    opens_cell = re.search(f"(^|{re.escape(chosen)})'", sample, re.MULTILINE)
    return Dialect(
        chosen,
        "'" if found and found.quotechar == "'" and opens_cell else '"',
        "\\" if found and found.escapechar == "\\" and '\\"' in sample else None,
    )


def _body(lines: list[str]) -> list[str]:
    """Return lines that are likely to be data, and not titles or footnotes."""
    numeric = [line for line in lines if re.search("[0-9]", line) and not line.startswith("# ")]
    dense = [line for line in numeric if sum(map(str.isdigit, line)) > sum(map(str.isalpha, line))]
    body = (dense if 3 * len(dense) >= len(numeric) else numeric) or lines
    return body[max(0, len(body) - SNIFFED_LINES) * 2 // 3 :][:SNIFFED_LINES]


def _candidates(lines: list[str], body: list[str], decimal: str | None) -> list[str]:
    """Return the delimiters that most lines have, less the comma if it is part of the numbers."""
    bare = [_QUOTED.sub("x", line) for line in body]
    common = [mark for mark in "\t;|, " if 2 * sum(mark in line for line in bare) >= len(bare)]
    strong = [mark for mark in common if mark not in ", "]
    if strong == ["\t"] and any(map(_is_aligned, bare)):
        return [" "]
    if strong:
        is_decimal = any(_commas_in_numbers(bare, re.escape(mark)) for mark in strong)
        return strong if is_decimal or "," not in common else [*strong, ","]
    if not common or _is_one_column(lines, body, decimal):
        return [ONE_COLUMN]
    return [" " if "," not in common or (" " in common and _is_spaced(lines, bare)) else ","]


def _is_spaced(lines: list[str], body: list[str]) -> bool:
    """Return whether lines that have commas and blanks are separated by the blanks."""
    if any(_commas_in_numbers([line], " ") > 1 for line in body):
        return True
    first = next((at for at, line in enumerate(lines) if _commas_in_numbers([line], " ")), None)
    if first is None:
        return False
    if first:  # the header tells "Plot 1,5" as a label and 5 from a label and 1.5
        return "," not in lines[first - 1] and len(lines[first - 1].split()) > 1
    return all(is_number(line.split()[0]) for line in body)


def _commas_in_numbers(lines: list[str], separator: str) -> int:
    cells = (cell.strip() for line in lines for cell in re.split(separator, line))
    return sum(cell.count(",") for cell in cells if is_number(cell))


def _is_aligned(line: str) -> bool:
    """Return whether spaces separate numbers too, in a line that has tabs."""
    cells = [cell.strip() for cell in line.split("\t")]
    return any(" " in c and not is_number(c) and all(map(is_number, c.split())) for c in cells)


def _is_one_column(lines: list[str], body: list[str], decimal: str | None) -> bool:
    """Return whether lines such as 12,5 or 1 250 are one number each."""
    others = [line for line in body if not is_number(line)]
    if 2 * len(others) >= len(body) or not all(line[0].isalpha() for line in others):
        return False
    body = list(filter(is_number, body))
    first = next(index for index, line in enumerate(lines) if is_number(line))
    above = [line for line in lines[:first] if not is_missing(line) or line.istitle()]  # or Na
    header = _QUOTED.sub("x", above[-1]) if above else ""
    if any("," in line for line in body):
        if decimal:
            return decimal == "," or "," not in header
        if len({line.count(",") for line in body}) > 1 and "," not in header:
            return True
        if header:
            return "," not in header
        if any(re.search(",0[0-9]|[^-+0-9,.eE]", line) for line in body):
            return True
        raise ValueError(
            f"There is no header, and {body[0]!r} could be one number or two. Give the delimiter "
            "(delimiter, or --delimiter) or the decimal mark (decimal, or --decimal)."
        )
    is_uneven = len({line.count(" ") for line in body}) > 1
    return is_uneven or len(header.split()) == 1 or any(re.search("[^-+0-9. ]", x) for x in body)
