"""A text table as columns of cells. Only its ends are looked at here; Arrow parses the rest."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import thread_count
from . import table_rows
from .table_block import Block, find_block, is_comment, is_rule
from .table_dialect import Dialect, find_dialect
from .table_libraries import arrow_csv, chardet, pa, pc
from .table_numbers import NumberReader

END_BYTES, END_LINES = 1 << 15, 30  # each end is looked at for at least so much
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


class Cells(NamedTuple):
    """The data of a table, as Arrow columns. `delimiter` is None for a file that is not text."""

    columns: list[Any]
    names: list[str] | None
    delimiter: str | None
    notes: list[str]
    indices: Sequence[int] = ()  # the columns that the file says are its index
    has_doubtful_rows: bool = False


def read_cells(
    raw: bytes,
    delimiter: str | None,
    decimal: str | None,
    header: bool | None,
    encoding: str | None,
    empty_rows: str | None,
) -> Cells:
    """Split the bytes of a text table into columns of strings."""
    text = _as_utf8(raw, encoding)
    if text.find(b"\n", 0, END_BYTES) < 0:
        text = text.replace(b"\r", b"\n")
    if not text or text.isspace():
        raise ValueError("The file is empty.")
    dialect = find_dialect(_head(text), delimiter, decimal)
    text = _without_padding(text, dialect)

    lines = _head(text)
    reader = dialect.reader(lines)
    rows, ends = [], [0]
    for row in reader:
        rows.append([cell.strip() for cell in row])
        ends.append(reader.line_num)
    block = find_block(rows, header, dialect.delimiter == " ")
    start = len("".join(lines[: ends[block.start]]).encode())
    tail = _tail(text, start)
    footer = tail[len(tail) - block.footer_size(list(map(dialect.split, reversed(tail)))) :]
    end = len(text) - len("".join(footer).encode())
    if end <= start:
        raise ValueError("There are no rows of data.")

    has_quotes = text.find(dialect.quote.encode(), start, end) >= 0
    table = _parse(pa.py_buffer(text)[start:end], dialect, block, has_quotes)
    if has_quotes:
        _refuse_open_quotes(table, dialect, block)
    titles = [row for row in rows[: block.start] if any(row) and row is not block.header]
    below = [line.strip() for line in footer if any(dialect.split(line))]
    notes = _skipped(len(titles), "above the data")
    notes += _skipped(len(below), f"below the data, from {''.join(below[:1])[:40]!r}")

    def skip(marks: np.ndarray, what: str) -> Any:
        if not marks.any():
            return table
        notes.extend(_skipped(marks.sum(), what.format(table_rows.quoted(table, marks.argmax()))))
        return table.filter(~marks)

    table = skip(table_rows.comments(table, block), "of comments or headers, such as {}")
    spacers, is_doubtful = table_rows.empty_rows(table, block, empty_rows)
    table = skip(spacers, "of empty cells" + " (see empty_rows, or --empty-rows)" * is_doubtful)
    numbers = NumberReader(table.columns, dialect.delimiter, decimal)
    table = skip(table_rows.totals(table, block, numbers), "of totals, such as {}")
    indices = range(block.n_indices)
    return Cells(table.columns, block.names, dialect.delimiter, notes, indices, is_doubtful)


def _skipped(count: int, what: str) -> list[str]:
    return [f"skipped {count} row{'s' * int(count > 1)} {what}"] if count else []


def _as_utf8(raw: bytes, encoding: str | None) -> bytes:
    if raw.isascii() and b"\0" not in raw:  # decoding would double the time to read numbers
        return raw
    whole = {"max_bytes": len(raw) + 1, "include_encodings": ENCODINGS}
    encoding = encoding or chardet.detect(raw, **whole)["encoding"]
    if encoding is None:
        raise ValueError(
            "This is not a text table, nor Parquet. The command takes --format for others."
        )
    return raw.decode(encoding, "replace").removeprefix("\ufeff").encode()


def _lines(text: bytes) -> list[str]:
    return [line.decode() for line in text.splitlines(keepends=True)]


def _head(text: bytes) -> list[str]:
    end = 0
    for _ in range(END_LINES):
        end = text.find(b"\n", end) + 1 or len(text)
    return _lines(text[: max(end, text.find(b"\n", END_BYTES) + 1 or len(text))])


def _tail(text: bytes, start: int) -> list[str]:
    first = len(text)
    for _ in range(END_LINES):
        first = max(0, text.rfind(b"\n", 0, first))
    first = text.rfind(b"\n", 0, max(0, min(first, len(text) - END_BYTES))) + 1
    return _lines(text[max(first, start) :])


def _without_padding(text: bytes, dialect: Dialect) -> bytes:
    """Take out the blanks that Arrow would read as cells, or that would hide a quote from it."""
    if dialect.delimiter == " ":
        text = text.replace(b"\t", b" ").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        while b"  " in text:
            text = text.replace(b"  ", b" ")
        return text.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
    delimiter, quote = dialect.delimiter.encode(), dialect.quote.encode()
    if quote not in text or b" " not in text:
        return text
    return re.sub(
        re.escape(delimiter) + b" +" + quote + b"(?![\r\n" + re.escape(delimiter) + b"])",
        delimiter + quote,
        text,
    )


def _parse(data: Any, dialect: Dialect, block: Block, has_quotes: bool) -> Any:
    misfits = []

    def judge(row: Any) -> str:
        if _is_filler(dialect.split(row.text), block):
            return "skip"
        misfits.append(row)
        return "error"

    names = list(map(str, range(block.width)))
    try:
        return arrow_csv.read_csv(
            data,
            arrow_csv.ReadOptions(
                column_names=names,
                use_threads=thread_count() > 1,
                block_size=max(1 << 22, 4096 * block.width),
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote,
                escape_char=dialect.escape or False,
                newlines_in_values=has_quotes,
                invalid_row_handler=judge,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, "string"), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        if not misfits:
            raise ValueError(f"The rows run together; is a quote left open? {error}") from None
    return _parse(_evened(data, dialect, block), Dialect(","), block, True)


def _is_filler(cells: list[str], block: Block) -> bool:
    return not any(cells) or is_comment(cells) or is_rule(cells) or cells == block.header


def _evened(data: Any, dialect: Dialect, block: Block) -> Any:
    """Return the rows as CSV of one width, or name the first that cannot be given that width."""
    evened = io.StringIO()
    writer = csv.writer(evened)
    for row in dialect.reader(_lines(bytes(data))):
        if len(row) == block.width:
            writer.writerow(row)
        elif not _is_filler([cell.strip() for cell in row], block):
            if (mended := block.mended(row)) is None:
                raise ValueError(
                    f"The row {dialect.delimiter.join(row)[:80]!r} has {len(row)} cells, but the "
                    f"others have {block.width}."
                )
            writer.writerow(mended)
    return pa.py_buffer(evened.getvalue().encode())


def _refuse_open_quotes(table: Any, dialect: Dialect, block: Block) -> None:
    """Raise an error if a quote that was never closed has swallowed rows."""
    for column in table.columns:
        for cell in column.filter(pc.match_substring(column, "\n"))[:1000].to_pylist():
            first, *others = cell.splitlines()
            if any(block.is_data(dialect.split(line)) for line in others):
                raise ValueError(f"The quote before {first[:60]!r} is never closed.")
