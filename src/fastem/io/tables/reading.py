"""`read_table`: choosing a file's columns and converting them to a matrix."""

import csv
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np

from ..._core import thread_count
from ...data.checks import check_choice
from .categories import are_categories, holds_text, with_text
from .columns import Column, Columns, Header, IfPresent
from .formats import read_cells
from .indices import is_index, why_doubtful
from .libraries import Arrow, pa, pc
from .numbers import NumberReader, holds_numbers, holds_truths
from .options import TEXT_ADVICE, Cells, Options
from .rows import without_sums
from .table import Table

STACKED_ROWS = 8192


def read_table(
    path: str | os.PathLike,
    columns: Columns | None = None,
    *,
    exclude: Columns = (),
    sequence: Column | None = None,
    keep: Columns = (),
    covariates: Sequence[str] = (),
    like: Sequence[str] | np.ndarray | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    empty_rows: Literal["skip", "missing"] | None = None,
    totals: Literal["skip", "keep"] | None = None,
    sheet: str | None = None,
    text: bool | Sequence[str] = False,
    file_order: bool = False,
) -> Table:
    r"""Read the numbers of a text table, a workbook, an ARFF file or Parquet.

    A column is given by its name, by an int that counts from 0, or by a string of digits that
    counts from 1. This function needs the `tables` extra.

    Parameters
    ----------
    path : path
        A file, a folder of Parquet files, or "-" for standard input. The format and the compression
        are detected from the content.
    columns : column or list of columns, optional
        The columns to read, in this order. "2-5" and "x1:x9" are ranges. By default, all columns of
        numbers except those that only identify the rows.
    exclude : column or list of columns, optional
        The columns to leave out.
    sequence : column, optional
        The column that says which sequence each row belongs to.
    keep : column or list of columns, optional
        Columns to return as text, in the table's `kept`.
    covariates : list of str, optional
        Columns to return separately, as numbers or text, in the table's `covariates`. They may not
        have missing values.
    like : list of str, optional
        A model's `feature_names_in_`. If the file has a header, these are the default `columns`.
    delimiter : str, optional
        The character between cells; " " means any run of spaces or tabs. Detected by default.
    decimal : {".", ","}, optional
        The decimal mark. Detected by default.
    header : bool, optional
        Whether the table has a row of column names. Detected by default.
    encoding : str, optional
        The encoding of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
    empty_rows : {"skip", "missing"}, optional
        Whether a row such as ",," is skipped or read as missing values. By default it is read as
        missing values if every column has other empty cells, and is otherwise skipped.
    totals : {"skip", "keep"}, optional
        What to do with a row labelled "Total" or "Mean". By default it is skipped if it is the last
        row and holds the sums of the others, and otherwise it raises an error.
    sheet : str, optional
        The name of the sheet to read from a workbook. By default, the only one that holds a table.
    text : bool or list of str, default=False
        Whether to read columns of text too, for a `Categorical` emission. Without `columns`, a text
        column is read if its values repeat and are not ids or dates. A list acts as True, and also
        names columns to read as text even if they look like numbers.
    file_order : bool, default=False
        If True, `Table.sequences` keeps the file's order even if the dates run backwards.

    Returns
    -------
    Table
        The values, of shape (n_rows, n_columns), their names, and notes on what was left out.

    Raises
    ------
    ValueError
        If the file has no numbers, has text among the numbers, or can be read in two ways.
    MemoryError
        If the table is too large.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("fish.csv").write_text("name;length;mass\ncod;1,5;20\neel;0,75;\n")
    >>> table = fastem.io.read_table("fish.csv")
    >>> table.columns, table.values.tolist(), table.notes
    (['length', 'mass'], [[1.5, 20.0], [0.75, nan]], ["left out column 'name' (not numbers)"])
    """
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"delimiter must be one ASCII character, not {delimiter!r}.")
    check_choice("decimal", decimal or ".", [".", ","])
    check_choice("empty_rows", empty_rows or "skip", ["skip", "missing"])
    check_choice("totals", totals or "skip", ["skip", "keep"])
    if not isinstance(sheet, str | None):
        raise ValueError(f"sheet must be a sheet's name, not {sheet!r}.")
    text = [text] if isinstance(text, str) else text
    options = Options(
        delimiter, decimal, header, encoding, empty_rows, totals, sheet, text, file_order
    )
    name = os.fspath(path)
    try:
        cells = read_cells(name, options)
        like = [] if like is None else list(like)
        covariates = [covariates] if isinstance(covariates, str) else covariates
        return _choose(cells, options, columns, exclude, sequence, keep, covariates, like)
    except MemoryError as error:
        raise MemoryError(f"{name!r} is too large. {error}".strip()) from None
    except UnicodeError:
        raise ValueError(
            f"{name!r} is not a text table in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
            "Give its encoding (encoding= or --encoding)."
        ) from None
    except (ValueError, csv.Error, pa.ArrowException) as error:
        raise ValueError(f"In {name!r}: {error}") from None


def _choose(
    cells: Cells,
    options: Options,
    columns: Columns | None,
    exclude: Columns,
    sequence: Column | None,
    keep: Columns,
    covariates: Sequence[str],
    like: Sequence[str],
) -> Table:
    header, notes = Header(cells.names, len(cells.columns)), list(cells.notes)
    if not cells.columns or not len(cells.columns[0]):
        raise ValueError("There are no rows of data.")
    names = cells.names or [""] * header.width
    is_absent = isinstance(sequence, IfPresent) and not header.named(sequence)
    ids = None if sequence is None or is_absent else header.find(sequence)
    kept, excluded = header.find_all(keep), {*header.find_all(exclude), ids}
    offered = [at for at in range(header.width) if at not in excluded]
    covariates = [c for c in covariates if not isinstance(c, IfPresent) or header.named(c)]
    apart = {name: header.find(name) for name in covariates}
    is_default = columns is None and not (len(like) and cells.names)
    named = {
        at
        for n in (() if isinstance(options.text, bool) else options.text)
        for at in header.named(n)
    }

    def text_among(columns: list[int]) -> list[int]:
        return [
            at for at in columns if at in named or (options.text and holds_text(cells.columns[at]))
        ]

    if is_default:
        kinds = {
            at: (bool(options.text) and holds_truths(cells.columns[at]))
            or holds_numbers(cells.columns[at])
            for at in offered
            if at not in {*kept, *apart.values()}
        }
        worded = text_among(list(kinds))
        kinds |= dict.fromkeys(worded, False)
        worded = [
            at for at in worded if at in named or are_categories(names[at], cells.columns[at])
        ]
        kinds = {at: kind for at, kind in kinds.items() if at not in worded}
        chosen = [at for at, has_numbers in kinds.items() if has_numbers]
        if chosen == [0] and not names[0] and any(names):  # a table of text, and its index
            chosen = []
        order = sorted(chosen + worded)
        notes += [
            f"left out column {header.label(at)} ({'empty' if kind is None else 'not numbers'})"
            for at, kind in kinds.items()
            if not kind and (kind is not None or names[at])
        ]
    else:
        chosen = header.find_names(like) if columns is None else header.find_all(columns)
        order = [at for at in chosen if at not in excluded]
        worded = text_among(order)
        chosen = [at for at in order if at not in worded]
    if not order and (is_default or not apart):
        raise ValueError(
            f"No column of numbers is left ({'; '.join(notes) or 'none is chosen'}). {TEXT_ADVICE}"
        )

    numbers = _convert(cells, header, chosen, options.decimal)
    n_rows = len(cells.columns[0])
    values = _stack(numbers, n_rows)
    rows = without_sums(values, options.totals, notes) if cells.delimiter else slice(None)
    indices = []
    if is_default and chosen and len(order) not in (1, len(like)):
        indices = _indices(cells, header, dict(zip(chosen, values[rows].T, strict=True)))
        indices = indices if len(indices) < len(order) else []  # never drop every column
    if indices:
        notes += [f"left out column {header.label(at)} (an index)" for at in indices]
        del values
        values = _stack(
            [n for at, n in zip(chosen, numbers, strict=True) if at not in indices], n_rows
        )
    chosen = [at for at in order if at not in indices]
    if worded:
        values = with_text(values, [cells.columns[at] if at in worded else None for at in chosen])

    texts = {at: _as_text(cells.columns[at][rows]) for at in {*kept, ids} if at is not None}
    if ids is not None and (is_blank := texts[ids] == "").any():
        raise ValueError(
            f"Row {is_blank.argmax() + 1} of the data has nothing in column {header.label(ids)}, "
            "so its sequence is unknown. Fill in the cell, or remove the row."
        )
    unread = sorted(set(range(header.width)) - {*chosen, ids})
    others = {at: (names[at], cells.columns[at][rows]) for at in unread}
    return Table(
        values[rows],
        [names[at] for at in chosen] if cells.names else [],
        None if ids is None else texts[ids],
        {names[at] or f"column_{at + 1}": texts[at] for at in kept},
        notes,
        "" if ids is None else names[ids],
        # With ids or an index there is no doubt, as a row of missing values would still have those.
        cells.has_doubtful_rows and ids is None and not indices,
        [others[at] for at in unread if at not in excluded],
        [] if options.file_order else list(others.values()),
        {name: _covariate(cells, header, at, rows, options.decimal) for name, at in apart.items()},
    )


def _covariate(
    cells: Cells, header: Header, at: int, rows: slice, decimal: str | None
) -> np.ndarray:
    """Return a column as numbers if most of its cells are, and otherwise as text."""
    column = cells.columns[at]
    if column.type == "string" and holds_numbers(column) is False:
        values = with_text(np.empty((len(column), 0)), [column])[rows, 0]
        is_missing = np.equal(values, None)  # type: ignore[call-overload]
    else:
        values = _convert(cells, header, [at], decimal)[0].to_numpy()[rows]
        is_missing = np.isnan(values)
    if is_missing.any():
        raise ValueError(
            f"The covariate {header.label(at)} is missing in row {is_missing.argmax() + 1} of the "
            "data. Fill it in, or leave out that row."
        )
    return values


def _indices(cells: Cells, header: Header, columns: dict[int, np.ndarray]) -> list[int]:
    """Return the columns that only identify the rows."""
    found: list[int] = []
    first = min(columns)
    for at, values in columns.items():
        name = cells.names[at] if cells.names else ""
        is_unnamed = not name and cells.names and not any(cells.names[:at])
        if at in cells.indices or is_unnamed or is_index(name, values, at == first + len(found)):
            found.append(at)
        elif reason := why_doubtful(name, values, at == first):
            raise ValueError(
                f"Column {header.label(at)} {reason}, so it could be an index or a variable. Leave "
                "it out (exclude= or --exclude), or name the columns to read (columns= or "
                "--columns)."
            )
    return found


def _convert(cells: Cells, header: Header, chosen: list[int], decimal: str | None) -> list[Arrow]:
    reader = NumberReader(cells.columns, cells.delimiter or ",", decimal)

    def convert(at: int) -> Arrow:
        try:
            return reader.read(cells.columns[at])
        except ValueError as error:
            advice = f" {TEXT_ADVICE}" * holds_text(cells.columns[at])
            raise ValueError(f"Column {header.label(at)}: {error}{advice}") from None

    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(convert, chosen))


def _as_text(column: Arrow) -> np.ndarray:
    trimmed = pc.utf8_trim_whitespace(column.cast("string")).fill_null("")
    return trimmed.to_numpy(zero_copy_only=False)


def _stack(columns: list[Arrow], n_rows: int) -> np.ndarray:
    """Lay Arrow's columns side by side, in blocks that stay in cache."""
    if not columns:
        return np.empty((n_rows, 0))
    table = pa.table(columns, [""] * len(columns))
    is_single = all(column.type == "float" for column in columns)
    matrix = np.empty(table.shape, np.float32 if is_single else np.float64)

    def lay(first: int) -> None:
        block = table[first : first + STACKED_ROWS].columns
        np.stack([column.to_numpy() for column in block], 1, matrix[first : first + STACKED_ROWS])

    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(lay, range(0, len(matrix), STACKED_ROWS)))
    return matrix
