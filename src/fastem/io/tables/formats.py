"""Unpacking a file, and handing it to the library that reads its format."""

import contextlib
import csv
import io
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...data.memory import require_memory
from .cells import is_number
from .libraries import Arrow, arff, calamine, chardet, dataset, pa, parquet, pc, xopen
from .numbers import is_numeric
from .options import Cells, Options, require_room
from .text import read_text

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]  # Excel's
ZIP = b"PK\x03\x04"
BLOCK = 1 << 27  # bytes that are unpacked between checks of the memory
GROWTH = 3  # reading takes at least this many times the size of the text
# A filled cell takes a byte or more of even a zipped file, so a larger sheet is over 99% empty.
FREE_CELLS, CELLS_PER_BYTE = 1 << 22, 100


def read_cells(path: str, options: Options) -> Cells:
    """Return the columns of a file, whose format is detected from its content."""
    if os.path.isdir(path):
        return _parquet_folder(path)
    raw = _unpacked(sys.stdin.buffer.read() if path == "-" else _contents(path))
    if raw.startswith(ZIP):
        raw = _unzipped(raw)
    if raw.startswith(b"PAR1") and b"\0" in raw:
        with _reading("Parquet"):
            file = parquet.ParquetFile(pa.py_buffer(raw))
            require_room(0, _n_values(file.metadata))
            return _typed_cells(file.read())
    if raw.startswith((ZIP, b"\xd0\xcf\x11\xe0")):
        return _workbook(raw, options)
    if options.encoding or not raw.isascii() or b"\0" in raw:  # decoding would double the time
        raw = raw.decode(options.encoding or _encoding(raw)).encode()
    raw = raw.removeprefix("\ufeff".encode())
    if re.match(rb"(?i)(\s|%.*\n)*+@relation\s", raw):
        with _reading("ARFF that SciPy reads (save it as CSV)"):
            records, meta = arff.loadarff(io.StringIO(raw.decode(), None))
            columns = [records[name] for name in meta]
            columns = [c.astype(str) if c.dtype.kind in "SM" else c for c in columns]
            return _typed_cells(pa.table(columns, meta.names()))
    return read_text(raw, options)


@contextlib.contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, ImportError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # each library has its own kinds, and Rust's are not Exceptions
        raise ValueError(f"The file is damaged, or is not {kind}: {error}") from None


def _encoding(raw: bytes) -> str:
    found = chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=ENCODINGS)
    return found["encoding"] or "utf-8"


def _contents(path: str) -> bytes:
    size = os.path.getsize(path)
    require_memory(GROWTH * size, f"Its {size:,} bytes", "Split the table.")
    return Path(path).read_bytes()


def _unpacked(raw: bytes) -> bytes:
    # The stream has no file name, so the compression is detected from the content.
    with (
        _reading("a complete compressed file"),
        xopen.xopen(io.BytesIO(raw), "rb", threads=0) as file,
    ):
        blocks = [file.read(512)]
        if blocks[0] == raw[:512]:  # not compressed, so avoid a copy
            return raw
        while block := file.read(BLOCK):
            blocks.append(block)
            size = sum(map(len, blocks))
            request = f"It unpacks to {size:,} bytes or more, which"
            require_memory((GROWTH - 1) * size, request, "Split the table.")
    return b"".join(blocks)


def _unzipped(raw: bytes) -> bytes:
    """Return the only file in a zip archive. If it has several, return it whole, as a workbook."""
    with _reading("a workbook or a whole zip file"), zipfile.ZipFile(io.BytesIO(raw)) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        require_memory(GROWTH * size, f"It unpacks to {size:,} bytes, which", "Split the table.")
        files = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
        return archive.read(files[0]) if len(files) == 1 else raw


def _workbook(raw: bytes, options: Options) -> Cells:
    """Read a sheet by the rules for text, since it can have the same titles and totals."""
    with _reading("a workbook, or a zip file of one table"):
        book = calamine.load_workbook(io.BytesIO(raw))
        if not book.sheet_names:
            raise ValueError("it has no sheets.")
        sheets = {
            name: _rows(book.get_sheet_by_name(name, load_merged_cells=False), len(raw))
            for name in book.sheet_names
            if options.sheet is None or name.casefold() == options.sheet.casefold()
        }
    sizes = {
        name: sum(any(is_number(str(c)) for c in row) for row in rows[:100])
        for name, rows in sheets.items()
    }
    names = [name for name in sheets if sizes[name] >= min(2, max(sizes.values()))]
    if len(names) != 1:
        listed = ", ".join(map(repr, names or book.sheet_names))
        raise ValueError(f"Say which sheet to read (sheet= or --sheet): {listed}.")
    text, mark = io.StringIO(), options.decimal or "."  # for numbers stored as text
    csv.writer(text).writerows(
        [str(c).removesuffix(".0").replace(".", mark) if isinstance(c, float) else c for c in row]
        for row in sheets[names[0]]
    )
    return read_text(text.getvalue().encode(), options._replace(delimiter=","))


def _rows(sheet: Any, n_bytes: int) -> list[list[Any]]:
    """Return the whole rectangle around a sheet's cells, which one stray cell can make huge."""
    n_cells = sheet.height * sheet.width
    if n_cells > FREE_CELLS + CELLS_PER_BYTE * n_bytes:
        raise MemoryError(
            f"Sheet {sheet.name!r} spans {sheet.height:,} rows and {sheet.width:,} columns, but is "
            "nearly empty. Delete the stray cells, or name another sheet (sheet= or --sheet)."
        )
    require_room(0, n_cells)
    return sheet.to_python()


def _parquet_folder(path: str) -> Cells:
    def by_number(name: str) -> str:  # part.2 comes before part.10
        return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name)

    with _reading("a folder of Parquet parts"):
        folder = Path(path).absolute().as_posix()
        files = sorted(dataset.dataset(folder).files, key=by_number)
        hive = {"partitioning": "hive", "partition_base_dir": folder}
        parts = dataset.dataset(files, **hive)
        require_room(0, sum(_n_values(part.metadata) for part in parts.get_fragments()))
        if len({frozenset(part.physical_schema.names) for part in parts.get_fragments()}) != 1:
            raise ValueError("it has no parts, or their columns differ.")
        # Arrow would give every part the types of the first, and so round or refuse the others.
        schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        return _typed_cells(dataset.dataset(files, schema, **hive).to_table())


def _n_values(metadata: Arrow) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return sum(group.column(at).num_values for group in groups for at in range(group.num_columns))


def _typed_cells(table: Arrow) -> Cells:
    """Return the columns, with one for each element of a list such as an embedding."""
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    columns, names = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind = column.type
        is_list = hasattr(kind, "value_field") and is_numeric(kind.value_type)
        sizes = pc.unique(pc.list_value_length(column)).drop_null() if is_list else []
        if len(sizes) == 1:
            columns += [pc.list_element(column, at) for at in range(sizes[0].as_py())]
            names += [f"{name}[{at}]" for at in range(sizes[0].as_py())]
        else:
            kind = kind.value_type if hasattr(kind, "index_type") else kind
            is_text = str(kind) in ("large_string", "string_view")
            columns.append(column.cast("string" if is_text else kind))
            names.append(name)
    return Cells(columns, names, [at for at, name in enumerate(names) if name in index])
