"""The text files of a Kaldi data folder."""

import re
from typing import NamedTuple

from .text import FilePath, OnChannel, read_keyed, seconds


class _Segment(NamedTuple):
    recording: str
    start: float
    end: float | None


class Segment(OnChannel, _Segment):
    """A part of a recording, as the tuple (recording, start, end).

    Attributes
    ----------
    recording : str
        The name of the recording.
    start : float
        In seconds.
    end : float or None
        In seconds, or None for the end of the recording.
    channel : int or None
        The channel, counted from 0, if the segments file gives one. It is not part of the tuple.

    Examples
    --------
    >>> segment = fastem.io.Segment("call", 0.5, 2.0).on_channel(1)
    >>> tuple(segment), segment.channel
    (('call', 0.5, 2.0), 1)
    """

    channel: int | None


def read_segments(path: FilePath) -> dict[str, Segment]:
    """Read Kaldi's segments file.

    Parameters
    ----------
    path : path
        A file with lines of "utterance recording start end [channel]". Times are in seconds, and an
        end of -1 is the end of the recording.

    Returns
    -------
    dict of Segment
        The recording and the times of each utterance.
    """

    def parse(line: str) -> tuple[str, Segment]:
        key, recording, first, last, *rest = _fields(
            line, "utterance recording start end [channel]"
        )
        is_open = re.fullmatch(r"-1(\.0*)?", last)
        start, end = seconds("the start", first), None if is_open else seconds("the end", last)
        if end is not None and end < start:
            raise ValueError("the segment ends before it starts.")
        if rest and not rest[0].isdecimal():
            raise ValueError(f"the channel must be a number from 0, not {rest[0][:80]!r}.")
        segment = Segment(recording, start, end)
        return key, segment.on_channel(int(rest[0])) if rest else segment

    return read_keyed(path, parse)


def read_transcripts(path: FilePath) -> dict[str, str]:
    """Read Kaldi's file `text`.

    Parameters
    ----------
    path : path
        A file in which each line has the name of an utterance, followed by its words.

    Returns
    -------
    dict of str
        The words of each utterance, separated by single spaces.
    """

    def parse(line: str) -> tuple[str, str]:
        utterance, *words = line.split()
        return utterance, " ".join(words)

    return read_keyed(path, parse)


def read_utt2spk(path: FilePath) -> dict[str, str]:
    """Read Kaldi's file `utt2spk`.

    Parameters
    ----------
    path : path
        A file with lines of "utterance speaker".

    Returns
    -------
    dict of str
        The speaker of each utterance.
    """

    def parse(line: str) -> tuple[str, str]:
        utterance, speaker = _fields(line, "utterance speaker")
        return utterance, speaker

    return read_keyed(path, parse)


def read_spk2utt(path: FilePath) -> dict[str, list[str]]:
    """Read Kaldi's file `spk2utt`.

    Parameters
    ----------
    path : path
        A file in which each line has a speaker, followed by the names of utterances.

    Returns
    -------
    dict of list of str
        The utterances of each speaker.
    """

    def parse(line: str) -> tuple[str, list[str]]:
        speaker, *utterances = line.split()
        if not utterances:
            raise ValueError("expected a speaker and utterances, with spaces between them.")
        return speaker, utterances

    return read_keyed(path, parse)


def _fields(line: str, layout: str) -> list[str]:
    fields, most = line.split(), len(layout.split())
    if not most - layout.count("[") <= len(fields) <= most:
        raise ValueError(f"expected {layout!r}, with spaces between the fields and none in them.")
    return fields
