"""The numbers in a CSV, TSV or Parquet file."""

import csv
import dataclasses
import io
import os
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from .._core import thread_count
from .table_columns import Column, Header, IfPresent
from .table_libraries import pa, parquet, pc, xopen
from .table_numbers import NumberReader, holds_numbers
from .table_rows import ends_in_sums
from .table_text import Cells, read_cells

STACKED_ROWS = 8192
_SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """The numbers of a table. Models take it as they take a data frame, and keep its names.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns)
        In the file's order, with NaN for missing values.
    columns : list of str
        Their names; empty if the file has no header.
    sequence_ids : ndarray of str, of shape (n_rows,), or None
        The cells of the `sequence` column.
    kept : dict of ndarray of str
        The cells of the columns in `keep`, by name.
    notes : list of str
        The rows and columns that were left out, and why.
    sequence_name : str
        The name of the `sequence` column, if it has one.
    has_doubtful_rows : bool
        Whether rows of empty cells were skipped that could be rows of missing values.
    """

    values: np.ndarray
    columns: list[str] = dataclasses.field(default_factory=list)
    sequence_ids: np.ndarray | None = None
    kept: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    sequence_name: str = ""
    has_doubtful_rows: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def grouping(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the order of rows that puts each sequence together, and the sequences' lengths.

        Dataset come in the order of their first rows. Without ids the table is one sequence.
        """
        if self.sequence_ids is None:
            return np.arange(len(self)), np.array([len(self)])
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(key, len(seen)) for key in self.sequence_ids])
        return np.argsort(codes, kind="stable"), np.bincount(codes)

    def refuse_doubtful_rows(self) -> None:
        """Raise an error if a skipped row could be a step of a sequence."""
        if self.has_doubtful_rows:
            raise ValueError(
                "A row of empty cells could be a blank line, or a step whose values are all "
                "missing. Say which (empty_rows, or --empty-rows): skip or missing."
            )

    def sequences(self) -> list["Table"]:
        """Return a table for each sequence, as sequence models take them."""
        self.refuse_doubtful_rows()
        order, lengths = self.grouping()
        return [
            Table(
                self.values[rows],
                self.columns,
                None if self.sequence_ids is None else self.sequence_ids[rows],
                {name: cells[rows] for name, cells in self.kept.items()},
            )
            for rows in np.split(order, np.cumsum(lengths)[:-1])
        ]


def read_table(
    path: str | os.PathLike,
    columns: Column | Iterable[Column] | None = None,
    *,
    exclude: Column | Iterable[Column] = (),
    sequence: Column | None = None,
    keep: Column | Iterable[Column] = (),
    like: Sequence[str] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    empty_rows: str | None = None,
) -> Table:
    """Read the numbers of a text table or a Parquet file. Needs the `tables` extra.

    A column is given by its name, by an int that counts from 0, or by digits that count from 1.

    Parameters
    ----------
    path : path
        "-" is standard input. The kind of file and its compression are told from the content.
    columns : columns, optional
        Those to read, in this order; "2-5" and "x1:x9" are ranges. By default, all that hold
        numbers, except an index or ids.
    exclude : columns
        Those to leave out.
    sequence : column, optional
        It says which sequence each row belongs to.
    keep : columns
        Those to return as text, in `kept`.
    like : list of str, optional
        A model's `feature_names_in_`: the default for `columns` if the file has a header.
    delimiter, decimal, header, encoding : optional
        Found from the file unless given. The delimiter " " is any run of blanks.
    empty_rows : {"skip", "missing"}, optional
        What to make of a row such as ",,". By default it is a row of missing values if every
        column has other empty cells, and is otherwise skipped.

    Returns
    -------
    Table

    Raises
    ------
    ValueError
        If the file has no numbers, has text among them, or can be read in two ways.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"delimiter must be one ASCII character, not {delimiter!r}.")
    if empty_rows not in (None, "skip", "missing"):
        raise ValueError(f"empty_rows must be 'skip' or 'missing', not {empty_rows!r}.")
    try:
        cells = _read_file(path, delimiter, decimal, header, encoding, empty_rows)
        return _choose(cells, columns, exclude, sequence, keep, like, decimal)
    except (ValueError, csv.Error, pa.ArrowException) as error:
        raise ValueError(f"In {os.fspath(path)!r}: {error}") from None


def _read_file(path: str | os.PathLike, *options: Any) -> Cells:
    raw = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    unpacked = xopen.xopen(io.BytesIO(raw), "rb", threads=0)  # nameless, so the content decides
    try:
        with unpacked:
            raw = unpacked.read()
        is_parquet = raw.startswith(b"PAR1") and b"\0" in raw
        table = parquet.ParquetFile(pa.py_buffer(raw)).read() if is_parquet else None
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # each format has its own kind
        raise ValueError(f"The file is damaged: {error}") from None
    if is_parquet:
        return _parquet_cells(table)
    if raw.startswith(_SPREADSHEETS):
        raise ValueError(
            "This is a workbook, an npz or another zip archive. Save the table as CSV."
        )
    return read_cells(raw, *options)


def _parquet_cells(table: Any) -> Cells:
    """Return the columns, with one for each element of a list such as an embedding."""
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    columns, names = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind = column.type
        is_list = hasattr(kind, "value_field") and _is_numeric(kind.value_type)
        sizes = pc.unique(pc.list_value_length(column)).drop_null() if is_list else []
        if len(sizes) == 1:
            columns += [pc.list_element(column, at) for at in range(sizes[0].as_py())]
            names += [f"{name}[{at}]" for at in range(sizes[0].as_py())]
        else:
            columns.append(column.cast(kind.value_type) if hasattr(kind, "index_type") else column)
            names.append(name)
    indices = [at for at, name in enumerate(names) if name in index]
    return Cells(columns, names, None, [], indices)


def _is_numeric(kind: Any) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def _is_text(column: Any) -> bool:
    return str(column.type) in ("string", "large_string")


def _choose(
    cells: Cells, columns: Any, exclude: Any, sequence: Any, keep: Any, like: Any, decimal: Any
) -> Table:
    header, notes = Header(cells.names, len(cells.columns)), list(cells.notes)
    if not cells.columns or not len(cells.columns[0]):
        raise ValueError("There are no rows of data.")
    is_absent = sequence is None or (isinstance(sequence, IfPresent) and not header.named(sequence))
    ids = None if is_absent else header.find(sequence)
    kept = header.find_all(keep)
    excluded = {*header.find_all(exclude), ids}
    is_default = columns is None and (like is None or not len(like) or not cells.names)
    if is_default:
        chosen = [at for at in range(header.width) if at not in excluded and at not in kept]
        chosen = _with_numbers(cells, header, chosen, notes)
    else:
        chosen = header.find_names(like) if columns is None else header.find_all(columns)
        chosen = [at for at in chosen if at not in excluded]
    if not chosen:
        raise ValueError(f"No column of numbers is left ({'; '.join(notes) or 'none is chosen'}).")

    numbers = _convert(cells, header, chosen, decimal)
    values, rows = _stack(numbers), slice(None)
    for end, others, step in [("last", slice(-1), 1), ("first", slice(1, None), -1)]:
        if cells.delimiter and ends_in_sums(values[::step]):
            rows = others
            notes.append(f"skipped the {end} row, which holds the sums of the others")
            break
    indices = {
        at
        for at, column in zip(chosen, values[rows].T, strict=True)
        if is_default and (at in cells.indices or header.is_index(at, column, at == chosen[0]))
    }
    if has_index := 0 < len(indices) < len(chosen):
        notes += [f"left out column {header.label(at)} (an index)" for at in sorted(indices)]
        del values
        values = _stack([n for at, n in zip(chosen, numbers, strict=True) if at not in indices])
        chosen = [at for at in chosen if at not in indices]

    texts = {at: _as_text(cells.columns[at][rows]) for at in {*kept, ids} if at is not None}
    if ids is not None and (is_blank := texts[ids] == "").any():
        raise ValueError(
            f"Row {is_blank.argmax() + 1} of the data has nothing in column {header.label(ids)}, "
            "so its sequence is unknown."
        )
    names = cells.names or [""] * header.width
    return Table(
        values[rows],
        [names[at] for at in chosen] if cells.names else [],
        None if ids is None else texts[ids],
        {names[at] or f"column_{at + 1}": texts[at] for at in kept},
        notes,
        "" if ids is None else names[ids],
        # A row of missing values would have had its id or its index.
        cells.has_doubtful_rows and ids is None and not has_index,
    )


def _with_numbers(cells: Cells, header: Header, among: list[int], notes: list[str]) -> list[int]:
    """Return the columns that hold numbers, and note the others."""
    chosen = []
    for at in among:
        column = cells.columns[at]
        if _is_text(column):
            has_numbers = holds_numbers(column)
        else:
            has_numbers = _is_numeric(column.type) if column.null_count < len(column) else None
        if has_numbers:
            chosen.append(at)
        elif has_numbers is not None:
            notes.append(f"left out column {header.label(at)} (not numbers)")
        elif cells.names and cells.names[at]:
            notes.append(f"left out column {header.label(at)} (empty)")
    return chosen


def _convert(cells: Cells, header: Header, chosen: list[int], decimal: str | None) -> list[Any]:
    reader = NumberReader(list(filter(_is_text, cells.columns)), cells.delimiter or ",", decimal)

    def convert(at: int) -> Any:
        column = cells.columns[at]
        try:
            if _is_text(column):
                return reader.read(column)
            if not _is_numeric(column.type) and str(column.type) not in ("bool", "null"):
                raise ValueError(f"it holds {column.type}, not numbers.")
            is_single = str(column.type) == "float"
            return column.cast("float32" if is_single else "float64", safe=False)
        except ValueError as error:
            raise ValueError(f"Column {header.label(at)}: {error}") from None

    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(convert, chosen))


def _as_text(column: Any) -> np.ndarray:
    trimmed = pc.utf8_trim_whitespace(column.cast("string")).fill_null("")
    return trimmed.to_numpy(zero_copy_only=False)


def _stack(columns: list[Any]) -> np.ndarray:
    """Lay Arrow's columns side by side, in blocks that stay in cache."""
    table = pa.table(columns, [""] * len(columns))
    is_single = all(column.type == "float" for column in columns)
    matrix = np.empty(table.shape, np.float32 if is_single else np.float64)

    def lay(first: int) -> None:
        block = table[first : first + STACKED_ROWS].columns
        np.stack([column.to_numpy() for column in block], 1, matrix[first : first + STACKED_ROWS])

    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(lay, range(0, len(matrix), STACKED_ROWS)))
    return matrix
