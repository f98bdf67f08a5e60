"""RTTM files: who spoke when."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TextIO

from .text import FilePath, check_key, read_records, seconds, write_text

_OTHER_TYPES = (
    *("SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH", "FILLER"),
    *("EDIT", "IP", "SU", "CB", "A/P", "SPKR-INFO"),
)
# A name with a space would shift a number into field 6, or a word into field 9.
_SPEAKER = re.compile(
    r"SPEAKER( \S+){4} [^\d\s]\S*( \S+){2}( (<?NA>?|[-+.\de]+)){0,2}", re.IGNORECASE
)


class Turn(NamedTuple):
    """A stretch of one speaker's speech, in seconds."""

    start: float
    end: float
    speaker: str


def read_rttm(path: FilePath) -> dict[str, list[Turn]]:
    """Return each recording's turns, in the file's order. Only SPEAKER lines hold turns."""
    recordings: dict[str, list[Turn]] = {}
    for recording, turn in filter(None, read_records(path, _parse)):
        recordings.setdefault(recording, []).append(turn)
    return recordings


def _parse(line: str) -> tuple[str, Turn] | None:
    fields = line.split()
    if line.startswith((";;", "#")) or fields[0].upper() in _OTHER_TYPES:
        return None
    if not _SPEAKER.fullmatch(" ".join(fields)):
        raise ValueError(
            "expected 'SPEAKER recording channel start duration <NA> <NA> speaker <NA> <NA>', "
            "with spaces between the fields and none inside them."
        )
    start, duration = seconds("the start", fields[3]), seconds("the duration", fields[4])
    return fields[1], Turn(start, round(seconds("the end", start + duration), 9), fields[7])


def write_rttm(
    target: FilePath | TextIO, recordings: Mapping[str, Iterable[tuple[float, float, Any]]]
) -> None:
    """Write each recording's turns, to the millisecond, to a path or an open text file."""
    write_text(target, [_line(name, *turn) for name, turns in recordings.items() for turn in turns])


def _line(recording: str, start: float, end: float, speaker: Any) -> str:
    start, end = round(seconds("A start", start), 3), round(seconds("An end", end), 3)
    if end < start:
        raise ValueError(f"A turn of {recording} ends at {end}, before its start at {start}.")
    recording, speaker = check_key("A recording", recording), check_key("A speaker", speaker)
    return f"SPEAKER {recording} 1 {start:.3f} {end - start:.3f} <NA> <NA> {speaker} <NA> <NA>\n"
