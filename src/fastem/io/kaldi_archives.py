"""Kaldi's archives (ark), and the lists (scp) that point into them or at audio files."""

import contextlib
import itertools
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..storage.writing import replacing_together
from .kaldi_objects import BINARY, ObjectReader, encode_array
from .text import FilePath, check_key, open_input, read_keyed, read_records, reading

Entries = Iterator[tuple[str, np.ndarray]]

SPECIFIER = re.compile(r"^(?:[a-z]+,)*(ark|scp)(?:,[a-z]+)*:")
PLACE = re.compile(r"(.*?)(?::(\d{1,18}))?(?:\[([\d:, ]{1,80})\])?")
_SPARE_ROWS = 3  # Kaldi lets a range overshoot by this much, since segment times are rounded


def read_archive(path: FilePath) -> Entries:
    """Read the vectors or matrices of a Kaldi ark or scp file, one at a time.

    Parameters
    ----------
    path : path
        An scp file if it ends in ".scp" or starts with "scp:". Otherwise an archive, which may be
        binary, compressed or text. "ark:-" and "scp:-" read standard input. Shell pipelines are
        never run. With Kaldi's permissive option, as in "scp,p:feats.scp", an unreadable entry is
        skipped with a warning; in an archive, so are all the entries after it.

    Yields
    ------
    key : str
        The name of the entry.
    array : ndarray of shape (n,) or (n_rows, n_columns)
        Its values.

    Raises
    ------
    ValueError
        On reaching an entry that is truncated or damaged, or that repeats a key.

    Examples
    --------
    >>> fastem.io.write_archive("vectors.ark", {"a": [1.0, 2.0]})
    >>> dict(fastem.io.read_archive("vectors.ark"))
    {'a': array([1., 2.])}
    """
    kind, name = _kind_and_name(path)
    if name != "-":
        os.stat(name)  # a missing file is reported now, and not at the first entry
    is_permissive = "p" in re.split("[,:]", os.fspath(path).removesuffix(name))
    return _distinct(name, (_read_scp if kind == "scp" else _read_ark)(name, is_permissive))


def _kind_and_name(path: FilePath) -> tuple[str, str]:
    name = os.fspath(path)
    kind = "scp" if name.lower().endswith(".scp") else "ark"
    if not os.path.exists(name):
        if specifier := SPECIFIER.match(name):
            kind, name = specifier[1], name[specifier.end() :]
        _refuse_pipeline(name)
    return kind, name


def _distinct(path: str, entries: Entries) -> Entries:
    seen = set()
    for key, array in entries:
        if key in seen:
            raise ValueError(f"In {path!r}: the key {key!r} occurs twice.")
        seen.add(key)
        yield key, array


@contextlib.contextmanager
def _skipping(is_permissive: bool, what: str) -> Iterator[None]:
    """Turn a failure to read into a warning, if the specifier asks for that."""
    try:
        yield
    except (ValueError, OSError) as error:
        if not is_permissive:
            raise
        warnings.warn(f"Skipped {what}. {error}", stacklevel=2)


def _read_ark(path: str, is_permissive: bool) -> Entries:
    with (
        _skipping(is_permissive, "the rest of an archive"),
        reading(path),
        open_input(path, "rb") as file,
    ):
        reader = ObjectReader(file)
        while key := reader.word():
            yield key, _entry(reader, key)


def _entry(reader: ObjectReader, key: str) -> np.ndarray:
    try:
        reader.start()
        return reader.array()
    except ValueError as error:
        raise ValueError(f"at the entry {key[:80]!r}, {error}") from None


def _read_scp(path: str, is_permissive: bool) -> Entries:
    folder, current = Path(path).absolute().parent, Path.cwd()
    for name, group in itertools.groupby(read_records(path, _parse_place), lambda line: line[1]):
        lines = list(group)  # a fault in the list itself is never skipped
        with _skipping(is_permissive, "the entries of a file"), contextlib.ExitStack() as stack:
            with reading(path):
                archive = _locate(name, current, folder)
            reader = ObjectReader(file := stack.enter_context(open(archive, "rb")))
            for key, _, offset, ranges in lines:
                with _skipping(is_permissive, "an entry"), reading(path), reading(archive):
                    file.seek(min(offset, reader.size or 0))
                    array = _entry(reader, key)
                    yield key, _cut(key, array, ranges) if ranges else array


def _parse_place(line: str) -> tuple[str, str, int, str | None]:
    key, place = _parse_path(line)
    name, offset, ranges = PLACE.fullmatch(place).groups()  # type: ignore[union-attr]
    return key, name, int(offset or 0), ranges


def _parse_path(line: str) -> tuple[str, str]:
    key, *place = line.split(maxsplit=1)
    if not place:
        raise ValueError("expected a key, a space and a path.")
    _refuse_pipeline(place[0])
    return key, place[0]


def _refuse_pipeline(name: str) -> None:
    if name.strip().startswith("|") or name.strip().endswith("|"):
        raise ValueError(
            f"{name[:80]!r} is a shell pipeline, and fastem never runs one. Run it yourself, and "
            "give the file that it writes."
        )


def _locate(name: str, current: Path, folder: Path) -> Path:
    """Find a file from the current folder, as Kaldi does, or from the folder of its list."""
    places = dict.fromkeys(os.path.join(base, name) for base in (current, folder))
    found = [Path(place) for place in places if os.path.isfile(place)]
    if not found:
        raise ValueError(
            f"{name[:200]!r} is not a file in the current folder or in the folder of the scp "
            "file. Correct the path."
        )
    if len(found) > 1 and not found[0].samefile(found[1]):
        raise ValueError(f"{name!r} could be {found[0]} or {found[1]}; give its full path.")
    return found[0]


def _cut(key: str, array: np.ndarray, ranges: str) -> np.ndarray:
    """Apply "first:last" to the rows and, after a comma, to the columns."""
    parts, spans = ranges.replace(" ", "").split(","), []
    for part, size, spare in zip(parts, array.shape, (_SPARE_ROWS, 0), strict=False):
        bounds = re.fullmatch(r"(\d+):(\d+)", f"0:{size - 1}" if part == ":" else part)
        first, last = map(int, bounds.groups()) if bounds else (0, -1)
        if first < size and first <= last < size + spare:
            spans.append(slice(first, last + 1))
    if len(spans) != len(parts):
        raise ValueError(f"the range [{ranges}] does not fit {key!r}, of shape {array.shape}.")
    return array[tuple(spans)].copy()


def read_wav_scp(path: FilePath) -> dict[str, Path]:
    """Read Kaldi's list of recordings.

    Parameters
    ----------
    path : path
        A file with lines of "recording path". A shell pipeline in place of a path is an error.

    Returns
    -------
    dict of Path
        The audio file of each recording.
    """
    folders = Path.cwd(), Path(path).absolute().parent

    def parse(line: str) -> tuple[str, Path]:
        key, name = _parse_path(line)
        return key, _locate(name, *folders)

    return read_keyed(path, parse)


def write_archive(
    path: FilePath,
    entries: Mapping[str, ArrayLike] | Iterable[tuple[str, ArrayLike]],
    scp: FilePath | None = None,
) -> None:
    """Write vectors and matrices to a binary Kaldi archive, one at a time.

    Parameters
    ----------
    path : path
        The archive to write.
    entries : dict, or iterable of (key, array)
        The arrays, each of shape (n,) or (n_rows, n_columns). float32 and float64 keep their type.
    scp : path, optional
        Where to write an index of the archive. By default none is written.
    """
    if _kind_and_name(path) != ("ark", os.fspath(path)):
        raise ValueError(
            f"{os.fspath(path)!r} is a specifier or an scp file. Give plain paths, as in "
            'write_archive("feats.ark", entries, scp="feats.scp").'
        )
    if scp is not None and Path(scp).resolve() == Path(path).resolve():
        raise ValueError("The archive and its scp file need different paths.")
    where, offset, seen = os.path.abspath(path), 0, set()
    if scp is not None and not where.isprintable():
        raise ValueError(f"An scp file cannot hold the path {where!r}.")
    with replacing_together([path] if scp is None else [path, scp]) as (ark, *indexes):
        for key, value in entries.items() if isinstance(entries, Mapping) else entries:
            key, array = check_key("A key", key), np.asarray(value)
            if key in seen:
                raise ValueError(f"The key {key!r} occurs twice.")
            if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
                raise ValueError(
                    f"The entry {key!r} must be a vector or a matrix of real numbers, not "
                    f"{array.dtype} of shape {array.shape}."
                )
            seen.add(key)
            offset += ark.write(f"{key} ".encode())
            for index in indexes:
                index.write(f"{key} {where}:{offset}\n".encode())
            offset += ark.write(BINARY + encode_array(array))
