"""Splitting a text table into columns. Python inspects its two ends; Arrow parses the rest."""

import re
from typing import Any

import numpy as np

from ..._core import thread_count
from . import rows as extra_rows
from .cells import Row
from .dialect import Dialect, find_dialect
from .heading import find_heading
from .layout import Layout, find_layout, is_filler
from .libraries import Arrow, arrow_csv, pa, pc
from .numbers import NumberReader
from .options import Cells, Options, require_room

END_BYTES, END_LINES = 1 << 15, 30  # at least this much of each end is inspected


def read_text(text: bytes, options: Options) -> Cells:
    """Split a table in UTF-8 into columns of strings."""
    if text.find(b"\n", 0, END_BYTES) < 0 or b"\r\r\n" in text[:END_BYTES]:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r", b"\n")
    if not text or text.isspace():
        raise ValueError("The file is empty.")
    dialect = find_dialect(
        "".join(_head(text)), options.delimiter, options.decimal, bool(options.text)
    )
    text = _without_padding(text, dialect)
    reader = dialect.reader(lines := _head(text))
    rows, ends = [], [0]
    for row in reader:
        rows.append([cell.strip() for cell in row])
        ends.append(reader.line_num)
    layout = find_layout(rows, bool(options.text))
    heading = find_heading(rows, layout, options.header, dialect.delimiter == " ")
    start = len("".join(lines[: ends[heading.start]]).encode())
    tail = _tail(text, start)
    footer = tail[len(tail) - layout.footer_size(list(map(dialect.split, tail))) :]
    while footer and _is_missing_row(footer[0], dialect, layout, options):
        del footer[0]
    end = len(text) - len("".join(footer).encode())
    if end <= start:
        raise ValueError("There are no rows of data.")
    layout = layout._replace(width=len(heading.names) if heading.names else layout.width)
    require_room(len(text), layout.width * len(lines) * len(text) // len("".join(lines)))

    has_quotes = text.find(dialect.quotechar.encode(), start, end) >= 0
    table = _parse(pa.py_buffer(text)[start:end], dialect, layout, heading.row, has_quotes)
    titles = [row for row in rows[: heading.start] if any(row) and row is not heading.row]
    below = [line.strip() for line in footer if line.strip(" \r\n")]
    notes = _skipped(len(titles), "above the data")
    notes += _skipped(len(below), f"below the data, from {''.join(below[:1])[:40]!r}")

    def skip(marks: np.ndarray, what: str) -> Arrow:
        if not marks.any():
            return table
        notes.extend(_skipped(marks.sum(), what.format(extra_rows.quoted(table, marks.argmax()))))
        return table.filter(~marks)

    table = skip(
        extra_rows.comments(table, layout, heading.row), "of comments or headers, such as {}"
    )
    spacers, is_doubtful = extra_rows.empty_rows(table, layout, options.empty_rows)
    table = skip(spacers, "of empty cells" + " (see empty_rows= or --empty-rows)" * is_doubtful)
    if len(table) and layout.numeric and options.totals != "keep":
        numbers = NumberReader(table.columns, dialect.delimiter, options.decimal)
        table = skip(
            extra_rows.totals(table, layout, numbers, options.totals), "of totals, such as {}"
        )
    indices = range(heading.n_indices)
    return Cells(table.columns, heading.names, indices, dialect.delimiter, notes, is_doubtful)


def _is_missing_row(line: str, dialect: Dialect, layout: Layout, options: Options) -> bool:
    """Return whether a line below the data is surely a row of missing values, not padding."""
    is_said = options.empty_rows == "missing" or (layout.width == 1 and not options.empty_rows)
    return is_said and dialect.split(line) == [""] * layout.width and bool(line.strip(" \r\n"))


def _skipped(count: int, what: str) -> list[str]:
    return [f"skipped {count} row{'s' * int(count > 1)} {what}"] if count else []


def _lines(text: bytes) -> list[str]:
    return [line.decode() for line in text.splitlines(keepends=True)]


def _head(text: bytes) -> list[str]:
    end = 0
    for _ in range(END_LINES):
        end = text.find(b"\n", end) + 1 or len(text)
    return _lines(text[: max(end, text.find(b"\n", END_BYTES) + 1 or len(text))])


def _tail(text: bytes, start: int) -> list[str]:
    return _lines(text[max(start, text.rfind(b"\n", 0, -2 * END_BYTES) + 1) :])


def _without_padding(text: bytes, dialect: Dialect) -> bytes:
    """Take out the blanks that Arrow would read as cells, or that would hide a quote from it."""
    if dialect.delimiter == " ":
        text = text.replace(b"\t", b" ").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        while b"  " in text:
            text = text.replace(b"  ", b" ")
        return text.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
    mark, quote = dialect.delimiter.encode(), dialect.quotechar.encode()
    if quote not in text or b" " + quote not in text:
        return text
    return re.sub(
        b"[%s] +%s(?![\r\n%s])" % (re.escape(mark), quote, re.escape(mark)), mark + quote, text
    )


def _parse(data: Arrow, dialect: Dialect, layout: Layout, header: Row, has_quotes: bool) -> Arrow:
    def judge(row: Any) -> str:
        cells = dialect.split(row.text)
        return "skip" if is_filler(cells) or cells == header else "error"

    names = list(map(str, range(layout.width)))
    try:
        table = arrow_csv.read_csv(
            data,
            arrow_csv.ReadOptions(
                use_threads=thread_count() > 1,
                column_names=names,
                block_size=max(1 << 22, 4096 * layout.width),
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quotechar,
                escape_char=dialect.escapechar or False,
                newlines_in_values=has_quotes,
                ignore_empty_lines=layout.width > 1,
                invalid_row_handler=judge,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, "string"),
                null_values=[""],  # in a single column, a blank line is null, and "" is not
                strings_can_be_null=layout.width == 1,
                quoted_strings_can_be_null=False,
                check_utf8=False,  # only the columns of text need it
            ),
        )
        for at in set(range(layout.width)) - set(layout.numeric):
            table.column(at).validate(full=True)
    except pa.ArrowInvalid:
        rows = _evened(_lines(bytes(data)), dialect, layout, header)
        table = pa.table([pa.array(cells, "string") for cells in zip(*rows, strict=True)], names)
    for column in table.columns if has_quotes and layout.numeric else ():
        for cell in column.filter(pc.match_substring(column, "\n"))[:1000].to_pylist():
            first, *others = cell.splitlines()
            if any(layout.is_data(dialect.split(line)) for line in others):
                raise ValueError(
                    f"The quote before {first[:60]!r} is never closed. Close it or remove it."
                )
    return table


def _evened(lines: list[str], dialect: Dialect, layout: Layout, header: Row) -> list[Row]:
    """Pad rows that lack only trailing text cells, and trim rows with extra empty cells."""
    rows, width = [], layout.width
    for row in dialect.reader(lines):
        if len(row) == width:
            rows.append(row)
        elif not is_filler(cells := [cell.strip() for cell in row]) and cells != header:
            if len(row) <= max(layout.numeric, default=width - 1) or any(cells[width:]):
                raise ValueError(
                    f"The row {dialect.delimiter.join(row)[:80]!r} has {len(row)} cells, but the "
                    f"others have {width}. Correct or remove that row."
                )
            rows.append((row + [""] * width)[:width])
    return rows
