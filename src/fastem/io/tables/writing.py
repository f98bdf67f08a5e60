"""Writing tables so that a spreadsheet does not read their text as formulas."""

import contextlib
import gzip
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np

from .libraries import arrow_csv, pa, parquet, pc

Blocks = Iterable[Mapping[str, np.ndarray]]
ROWS_AT_ONCE = 1 << 16
_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_NUMBER = r"^[-+]?[0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]+)?$"


def write_text_table(
    file: BinaryIO, blocks: Blocks, delimiter: str = ",", compress: bool = False
) -> None:
    """Write blocks of the same columns as CSV in UTF-8, under one header."""
    with gzip.GzipFile("", "wb", 6, file, 0) if compress else contextlib.nullcontext(file) as out:
        for index, block in enumerate(blocks):
            if not index:
                header = {name: np.array([name], object) for name in block}
                out.write(_lines(pa.table(header), delimiter))
            for batch in pa.table(block).to_batches(ROWS_AT_ONCE):
                out.write(_lines(batch, delimiter))


def _lines(rows: Any, delimiter: str) -> Any:
    columns, needs_quotes = list(rows.columns), False
    for index, cells in enumerate(columns):
        if cells.type == "string":
            is_formula = pc.and_not(
                pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER)
            )
            columns[index] = pc.if_else(is_formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
            needs_quotes |= bool(pc.any(pc.match_substring_regex(cells, '[,;"\t\r\n]')).as_py())
    quoting = "needed" if needs_quotes else "none"
    buffer = pa.BufferOutputStream()
    arrow_csv.write_csv(
        pa.table(columns, rows.column_names),
        buffer,
        arrow_csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style=quoting),
    )
    return buffer.getvalue()


def write_parquet(file: BinaryIO, blocks: Blocks) -> None:
    """Write blocks of the same columns, a row group or more for each."""
    with contextlib.ExitStack() as stack:
        writer = None
        for table in map(pa.table, blocks):
            if writer is None:
                writer = parquet.ParquetWriter(file, table.schema)
                stack.enter_context(writer)
            writer.write_table(table.cast(writer.schema))
