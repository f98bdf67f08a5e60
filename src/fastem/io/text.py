"""Text files of one record a line, whose fields are separated by white space."""

import contextlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TextIO, TypeVar

from ..storage.writing import replacing

FilePath = str | os.PathLike
Record = TypeVar("Record")


class OnChannel:
    """Adds a `channel` attribute to a named tuple, without making it one of the tuple's fields."""

    channel: Any = None

    def on_channel(self, channel: Any) -> Self:
        """Return a copy that is on a given channel.

        Parameters
        ----------
        channel : int or str
            A number from 0 for a `Segment`, or the channel's name for a `Turn`.

        Returns
        -------
        Segment or Turn
            The copy.
        """
        other = self._make(self)  # type: ignore[attr-defined]
        other.channel = channel
        return other

    def _replace(self, **changes: Any) -> Self:
        return super()._replace(**changes).on_channel(self.channel)  # type: ignore[misc]


@contextlib.contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Put the file's name before any ValueError."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{os.fspath(path)!r} is not UTF-8 text: {error}. Save it as UTF-8."
        ) from None
    except ValueError as error:
        raise ValueError(f"In {os.fspath(path)!r}: {error}") from None


def open_input(path: FilePath, mode: str = "r", encoding: str | None = None) -> Any:
    """Open a file to read or, for "-", standard input, which stays open afterwards."""
    return open(0 if path == "-" else path, mode, encoding=encoding, closefd=path != "-")


def read_records(path: FilePath, parse: Callable[[str], Record]) -> Iterator[Record]:
    """Parse each line that is not blank. An error names the file and the line."""
    with reading(path), open_input(path, encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if line := line.lstrip("\ufeff").strip():  # joined files keep byte-order marks
                try:
                    if "\0" in line:
                        raise ValueError("it is not UTF-8 text. Save the file as UTF-8.")
                    yield parse(line)
                except ValueError as error:
                    raise ValueError(f"line {number}, {line[:80]!r}: {error}") from None


def read_keyed(path: FilePath, parse: Callable[[str], tuple[str, Record]]) -> dict[str, Record]:
    """Parse each line into a key and its value. No key may come twice."""
    table: dict[str, Record] = {}

    def parse_new(line: str) -> tuple[str, Record]:
        key, value = parse(line)
        if key in table:
            raise ValueError(f"the key {key!r} occurs twice. Remove or rename one.")
        return key, value

    table.update(read_records(path, parse_new))
    if not table:
        raise ValueError(f"{os.fspath(path)!r} is empty.")
    return table


def write_text(target: FilePath | TextIO, pieces: Iterable[str]) -> None:
    """Write to an open text file, or replace the file at a path once all is written."""
    if isinstance(target, str | os.PathLike):
        with replacing(target) as file:
            file.writelines(piece.encode() for piece in pieces)
    else:
        target.writelines(pieces)


def check_key(name: str, value: Any) -> str:
    """Return `value` as text, checking that it can be written as one field."""
    text = str(value)
    if not text or " " in text or not text.isprintable():
        raise ValueError(f"{name} must be one word of printable characters, not {text[:80]!r}.")
    return text


def seconds(name: str, text: Any) -> float:
    """Return a time or a duration."""
    try:
        if 0 <= (value := float(text)) < math.inf:
            return value
    except ValueError:
        pass
    raise ValueError(f"{name} must be a number of seconds, such as 1.5, not {str(text)[:80]!r}.")


def rounded_times(span: Sequence, name: str) -> tuple[float, float]:
    """Check the start and the end of an interval, and round them to milliseconds."""
    start, end = round(seconds("A start", span[0]), 3), round(seconds("An end", span[1]), 3)
    if end < start:
        raise ValueError(f"{name} ends at {end}, before its start at {start}. Give (start, end).")
    return start, end
