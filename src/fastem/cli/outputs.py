"""Results as a table, an array or an archive, by the output's suffix."""

import itertools
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..io import write_archive
from ..io.tables.writing import write_parquet, write_text_table
from ..storage.writing import replacing
from .messages import UsageError

Columns = dict[str, np.ndarray]


@dataclass
class Results:
    """Some rows of output. A table has `texts` too, and an archive is divided by `keys`."""

    numbers: Columns
    texts: Columns = field(default_factory=dict)
    keys: np.ndarray | None = None

    def matrix(self) -> np.ndarray:
        """Return the numbers, (n, m)."""
        if texts := [name for name, cells in self.numbers.items() if cells.dtype.kind in "OU"]:
            raise UsageError(f"Column {texts[0]!r} is text, so write a table, such as a .csv.")
        return np.column_stack(list(self.numbers.values()))

    def columns(self) -> Columns:
        """Return the texts and then the numbers, which keep their names if any are the same."""
        texts = {name + "_" * (name in self.numbers): cells for name, cells in self.texts.items()}
        return texts | self.numbers


def write_results(path: str, results: Iterable[Results]) -> None:
    """Write as the results come. A file is replaced only once it is complete."""
    suffix, tables = Path(path).suffix.lower(), map(Results.columns, results)
    if path == "-":
        write_text_table(sys.stdout.buffer, tables)
    elif suffix == ".ark":
        write_archive(path, itertools.chain.from_iterable(map(_entries, results)))
    else:
        with replacing(path) as file:
            if suffix == ".npy":
                matrix = np.concatenate([part.matrix() for part in results])
                np.save(file, matrix[:, 0] if matrix.shape[1] == 1 else matrix)
            elif suffix in (".parquet", ".pq"):
                write_parquet(file, tables)
            else:
                delimiter = "\t" if ".tsv" in Path(path.lower()).suffixes[-2:] else ","
                write_text_table(file, tables, delimiter, suffix == ".gz")


def _entries(results: Results) -> Iterator[tuple[str, np.ndarray]]:
    """Yield vectors if each key has one row, and otherwise matrices."""
    if results.keys is None:
        raise UsageError(
            "These results have no keys, so they cannot go to an archive. Write a table or an "
            ".npy file."
        )
    rows: dict[str, list[int]] = {}
    for row, key in enumerate(results.keys):
        rows.setdefault(key, []).append(row)
    matrix = results.matrix().astype(np.float32)
    for key, indices in rows.items():
        yield key, matrix[indices[0] if len(rows) == len(matrix) else indices]
