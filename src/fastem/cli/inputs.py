"""Reading data files of every format, in parts that hold whole sequences."""

import argparse
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from .. import io
from ..data.npy import read_npy
from ..data.warnings import listing
from ..io.features import WIDEBAND
from ..io.tables import Table, read_table
from ..io.tables.categories import are_categories, holds_text
from ..io.tables.columns import Header, IfPresent
from ..io.tables.numbers import holds_truths
from ..io.text import FilePath, reading
from .messages import say
from .paths import archive_path, audio_below, data_format, listed_files, without_specifier

PART_VALUES = 1 << 22  # an archive's entries are joined into parts of about this many values


@dataclass
class Part:
    """Sequences, end to end.

    Attributes
    ----------
    values : ndarray of shape (n, D)
    keys : list of str
        The name of each sequence: its id, its key in an archive, or its file's stem.
    lengths : ndarray
    is_keyed : bool
        Whether the keys come from within the file.
    order : ndarray or None
        Each row's position in the file, if the sequences were interleaved or ran backwards.
    kept : dict of ndarray
        Columns of text, in the file's order.
    covariates : dict of ndarray
        In the order of `values`.
    """

    values: np.ndarray
    keys: list[str]
    lengths: np.ndarray
    is_keyed: bool = False
    order: np.ndarray | None = None
    kept: dict[str, np.ndarray] = field(default_factory=dict)
    covariates: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def starts(self) -> np.ndarray:
        """The first row of each sequence."""
        return np.cumsum(self.lengths) - self.lengths

    def sequences(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each key with its rows."""
        return zip(self.keys, np.split(self.values, self.starts[1:]), strict=True)


class Inputs:
    """Files that can be read many times. The model, or else the first table, names the columns.

    `as_vectors` takes a 1-D array as a row, and not as a column. `as_steps` says that the rows
    are time steps, so a row that might be data is never skipped. `text` is as for `read_table`.
    """

    covariates: Sequence[str] = ()  # the columns to read as covariates
    is_grouped = False  # whether the rows of a sequence share a mixture's component

    def __init__(
        self,
        paths: Sequence[str],
        options: argparse.Namespace,
        names: Iterable[str] = (),
        as_vectors: bool = False,
        as_steps: bool = False,
        text: bool | Sequence[str] = False,
    ) -> None:
        self.paths, self.options, self.as_vectors = paths, options, as_vectors
        self.names, self.as_steps, self.sequence_name = list(names), as_steps, ""
        self.text = text
        self.sample_rate = options.sample_rate or WIDEBAND
        self._stems = Counter(map(stem, set(paths)))
        self._told: set[str] = set()
        self._piped: dict[str, list[Part]] = {}

    def __iter__(self) -> Iterator[Part]:
        return itertools.chain.from_iterable(map(self.read, self.paths))

    def read(self, path: str) -> Iterator[Part]:
        """Yield the parts of one file."""
        is_piped = not os.path.isfile(without_specifier(path)) and not os.path.isdir(path)
        if is_piped and path not in self._piped:
            self._piped[path] = list(self._read(path))
        for part in self._piped[path] if is_piped else self._read(path):
            is_unique = part.is_keyed or self._stems[stem(path)] == 1
            yield part if is_unique else replace(part, keys=["_".join(path.split())])

    def _read(self, path: str) -> Iterator[Part]:
        kind = self.options.format or data_format(path)
        if kind == "table":
            yield self._table(path)
            return
        if getattr(self.options, "keep", None):
            raise ValueError(f"--keep copies the columns of tables, and {path!r} is not one.")
        if self.covariates:
            raise ValueError(f"Covariates are columns of a table, and {path!r} is not one.")
        parts: Iterable[Part]
        if kind == "npy":
            parts = [self._npy(path)]
        elif kind == "htk":
            parts = [_whole(path, io.read_htk(path).features)]
        elif has_audio(path, self.options):
            files = recordings(path, self.options.channel)
            sounds = ((key, io.read_audio(file, self.sample_rate)) for key, file in files)
            parts = _joined(path, ((key, io.mfcc(*sound)) for key, sound in sounds))
        else:
            parts = _joined(path, io.read_archive(archive_path(path)))
        is_empty, is_recording = True, kind == "audio" and not os.path.isdir(path)
        for part in parts:
            is_empty = is_empty and not part.values.size
            if not is_empty:
                with reading(path):
                    part = self._chosen(replace(part, is_keyed=part.is_keyed and not is_recording))
                yield part
        if is_empty:
            raise ValueError(f"{path!r} holds no data.")

    def _npy(self, path: str) -> Part:
        array = read_npy(path)
        if array.dtype.kind not in "biuf" or array.ndim not in (1, 2, 3):
            raise ValueError(f"{path!r} holds {array.dtype} of shape {array.shape}, not a matrix.")
        if array.ndim == 3:
            n, length, width = array.shape
            keys = [f"{Path(path).stem}-{index}" for index in range(n)]
            return Part(array.reshape(n * length, width), keys, np.full(n, length), True)
        if array.ndim == 1:
            array = array[None] if self.as_vectors else array[:, None]
        return _whole(path, array)

    def _chosen(self, part: Part) -> Part:
        """Apply the choice of columns to a file that has no names for them."""
        options, header = self.options, Header(None, part.values.shape[1])
        is_divided = options.sequence and not isinstance(options.sequence, IfPresent)
        if options.columns is None and not options.exclude and not is_divided:
            return part
        ids = header.find(options.sequence) if is_divided else None
        excluded = {*header.find_all(options.exclude), ids}
        chosen = header.find_all(options.columns or range(header.width))
        values = part.values[:, [column for column in chosen if column not in excluded]]
        if ids is None:
            return replace(part, values=values)
        keys = np.char.mod("%.17g", part.values[:, ids])
        table = Table(values, sequence_ids=keys.astype(object))
        return _grouped(table, *table.grouping())

    def _table(self, path: str) -> Part:
        options = self.options
        table = read_table(
            path,
            options.columns,
            exclude=options.exclude,
            sequence=options.sequence or None,
            keep=getattr(options, "keep", ()),
            covariates=self.covariates,
            like=self.names,
            delimiter=options.delimiter,
            decimal=options.decimal,
            header=options.header,
            encoding=options.encoding,
            empty_rows=options.empty_rows,
            totals=options.totals,
            sheet=options.sheet,
            text=self.text,
            file_order=options.file_order,
        )
        if self.text is True and table.values.dtype == object:  # later tables must agree
            kinds = zip(table.columns, table.values[0], strict=False)
            self.text = [name for name, cell in kinds if not isinstance(cell, float)] or True
        if getattr(options, "emission", "") is None and options.columns is None:
            table.notes.extend(_advice_on_categories(table))
        with reading(path):
            rows, lengths = table.steps() if self.as_steps else table.grouping()
        if (rows[np.cumsum(lengths) - 1] < rows[np.cumsum(lengths) - lengths]).any():
            table.notes.append("took the rows from last to first, as their dates run backwards")
        self.sequence_name = self.sequence_name or table.sequence_name
        notes = "; ".join(table.notes)
        if notes and notes not in self._told and not options.quiet:
            say(f"{path}: {notes}")
            self._told.add(notes)
        self.names = self.names or table.columns
        if table.columns != self.names and sorted(table.columns) == sorted(self.names):
            order = Header(table.columns, len(self.names)).find_names(self.names)
            table = replace(table, values=table.values[:, order])
        return _grouped(table, rows, lengths, stem(path))


def _advice_on_categories(table: Table) -> list[str]:
    """Say how to model the categories that were left out, if there are any."""
    names = [
        name
        for name, cells in table.unused
        if name not in table.covariates
        and (holds_truths(cells) or (holds_text(cells) and are_categories(name, cells)))
    ]
    return [f"to model {listing(names, name=repr)} too, give --emission auto"] if names else []


def has_audio(path: str, options: argparse.Namespace) -> bool:
    """Return whether a path is a recording, or a wav.scp or a folder of recordings."""
    if os.path.isdir(path):
        return (options.format or data_format(path)) != "table"
    first = next(listed_files(path), None)
    if first and first.endswith("|"):  # a pipeline; `read_wav_scp` reports the error
        return True
    if first:  # the list's own format is Kaldi's, whatever it lists
        beside = os.path.join(os.path.dirname(without_specifier(path)), first)
        if "audio" in (data_format(first), data_format(beside)):
            return True
    return (options.format or data_format(path)) == "audio"


def recordings(path: str, channel: int | None = None) -> Iterable[tuple[str, FilePath]]:
    """Return the key and the path of a recording, or of each in a wav.scp or below a folder."""
    if channel is not None:
        return [(key, io.AudioChannel(file, channel)) for key, file in recordings(path)]
    if os.path.isdir(path):
        if not (files := audio_below(path)):
            raise ValueError(f"{path!r} is a folder with no audio in it. Name the files.")
        return [("_".join(file.relative_to(path).as_posix().split()), file) for file in files]
    if next(listed_files(path), None):
        return io.read_wav_scp(without_specifier(path)).items()
    return [(stem(path), path)]


def stem(path: str) -> str:
    """Return the key of a whole file, which is one word."""
    return "_".join(Path(path).stem.split())


def _whole(path: str, values: np.ndarray) -> Part:
    return Part(values, [stem(path)], np.array([len(values)]))


def _grouped(table: Table, order: np.ndarray, lengths: np.ndarray, name: str = "") -> Part:
    ids = table.sequence_ids
    keys = [name] if ids is None else ids[order[np.cumsum(lengths) - 1]].tolist()
    if (np.diff(order) > 0).all():
        return Part(
            table.values, keys, lengths, ids is not None, None, table.kept, table.covariates
        )
    covariates = {name: cells[order] for name, cells in table.covariates.items()}
    return Part(table.values[order], keys, lengths, ids is not None, order, table.kept, covariates)


def _joined(path: str, entries: Iterable[tuple[str, np.ndarray]]) -> Iterator[Part]:
    """Join an archive's entries into parts. A vector is a sequence of one row."""
    group: dict[str, np.ndarray] = {}
    size, width = 0, None
    for key, array in itertools.chain(entries, [("", None)]):
        if group and (array is None or size >= PART_VALUES):
            lengths = np.array(list(map(len, group.values())))
            yield Part(np.concatenate(list(group.values())), list(group), lengths, True)
            group, size = {}, 0
        if array is None:
            return
        if not array.size:
            raise ValueError(f"In {path!r}: {key!r} has no frames.")
        group[key], size, width = np.atleast_2d(array), size + array.size, width or array.shape[-1]
        if array.shape[-1] != width:
            raise ValueError(f"In {path!r}: {key!r} has {array.shape[-1]} columns, not {width}.")
