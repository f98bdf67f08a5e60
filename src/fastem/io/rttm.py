"""NIST's RTTM files, of who spoke when, and UEM files, of which times to score."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TextIO

from .text import FilePath, OnChannel, check_key, read_records, rounded_times, seconds, write_text

_COMMENTS = ";", "#"
_OTHER_TYPES = (
    *("SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH", "FILLER"),
    *("EDIT", "IP", "SU", "CB", "A/P", "SPKR-INFO"),
)
# A name with a space would shift a number into field 6, or a word into field 9.
_SPEAKER = re.compile(
    r"SPEAKER( \S+){4} [^\d\s]\S*( \S+){2}( (<?NA>?|[-+.\de]+)){0,2}", re.IGNORECASE
)


class _Turn(NamedTuple):
    start: float
    end: float
    speaker: str


class Turn(OnChannel, _Turn):
    """A stretch of one speaker's speech, as the tuple (start, end, speaker).

    Attributes
    ----------
    start, end : float
        In seconds.
    speaker : str
        The name of the speaker.
    channel : str or None
        The channel, if the turn was read from an RTTM file. It is not part of the tuple.

    Examples
    --------
    >>> fastem.io.write_rttm("call.rttm", {"call": [fastem.io.Turn(0.5, 2.0, "ann")]})
    >>> turn = fastem.io.read_rttm("call.rttm")["call"][0]
    >>> tuple(turn), turn.channel
    ((0.5, 2.0, 'ann'), '1')
    """

    channel: str | None


class Region(NamedTuple):
    """A stretch of a recording, as `read_uem` returns it.

    Attributes
    ----------
    start, end : float
        In seconds.
    channel : str
        The name of the channel.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("call.uem").write_text("call 1 0 60")
    >>> fastem.io.read_uem("call.uem")
    {'call': [Region(start=0.0, end=60.0, channel='1')]}
    """

    start: float
    end: float
    channel: str


class Turns(list[Turn]):
    """A recording's turns. `marks` has the regions of its other RTTM lines, by their type."""

    def __init__(self, turns: Iterable[Turn] = ()) -> None:
        super().__init__(turns)
        self.marks: dict[str, list[Region]] = {}


def read_rttm(path: FilePath) -> dict[str, list[Turn]]:
    """Read who spoke when from an RTTM file.

    Parameters
    ----------
    path : path
        The file. Each SPEAKER line is a turn.

    Returns
    -------
    dict of list of Turn
        The turns of each recording, in the file's order. Each list also keeps the times of other
        lines, such as NOSCORE, which `fastem.speech.diarization_error_rate` uses to score as
        md-eval does.
    """
    recordings: dict[str, Turns] = {}
    for kind, name, region, speaker in filter(None, read_records(path, _parse)):
        if (turns := recordings.get(name)) is None:
            turns = recordings[name] = Turns()
        if kind == "SPEAKER":
            turns.append(Turn(region.start, region.end, speaker).on_channel(region.channel))
        else:
            turns.marks.setdefault(kind, []).append(region)
    return {name: turns for name, turns in recordings.items() if turns}


def _parse(line: str) -> tuple[str, str, Region, str] | None:
    """Return a line's type, recording, region and speaker; or None if it gives no times."""
    fields = line.split()
    kind = fields[0].upper()
    if line.startswith(_COMMENTS):
        return None
    if kind in _OTHER_TYPES:
        try:
            return kind, fields[1], _region(fields), ""
        except (ValueError, IndexError):
            if kind == "NOSCORE":
                raise ValueError("expected 'NOSCORE recording channel start duration'.") from None
            return None
    if not _SPEAKER.fullmatch(" ".join(fields)):
        raise ValueError(
            "expected 'SPEAKER recording channel start duration <NA> <NA> speaker <NA> <NA>', "
            "with spaces between the fields and none inside them."
        )
    return kind, fields[1], _region(fields), fields[7]


def _region(fields: list[str]) -> Region:
    start, duration = seconds("the start", fields[3]), seconds("the duration", fields[4])
    return Region(start, round(seconds("the end", start + duration), 9), fields[2])


def read_uem(path: FilePath) -> dict[str, list[Region]]:
    """Read a UEM file, which says which parts of each recording to score.

    Parameters
    ----------
    path : path
        A file with lines of "recording channel start end". Times are in seconds.

    Returns
    -------
    dict of list of Region
        The regions of each recording.
    """

    def parse(line: str) -> tuple[str, Region] | None:
        if line.startswith(_COMMENTS):
            return None
        if len(fields := line.split()) != 4:
            raise ValueError("expected 'recording channel start end', with spaces between them.")
        start, end = seconds("the start", fields[2]), seconds("the end", fields[3])
        if end < start:
            raise ValueError("the region ends before it starts.")
        return fields[0], Region(start, end, fields[1])

    recordings: dict[str, list[Region]] = {}
    for name, region in filter(None, read_records(path, parse)):
        recordings.setdefault(name, []).append(region)
    return recordings


def write_rttm(
    target: FilePath | TextIO, recordings: Mapping[str, Iterable[tuple[float, float, Any]]]
) -> None:
    """Write who spoke when as an RTTM file.

    Parameters
    ----------
    target : path or open text file
        Where to write.
    recordings : dict
        Maps each recording's name to a list of (start, end, speaker). Times are in seconds, and are
        rounded to milliseconds. A turn without a `channel` is written on channel 1.
    """
    write_text(target, [_line(name, turn) for name, turns in recordings.items() for turn in turns])


def _line(recording: str, turn: tuple[float, float, Any]) -> str:
    *times, speaker = turn
    start, end = rounded_times(times, f"A turn of {recording}")
    recording, speaker = check_key("A recording", recording), check_key("A speaker", speaker)
    channel = check_key("A channel", getattr(turn, "channel", None) or 1)
    span = f"{start:.3f} {end - start:.3f}"
    return f"SPEAKER {recording} {channel} {span} <NA> <NA> {speaker} <NA> <NA>\n"
