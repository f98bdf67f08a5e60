"""The text files of a Kaldi data folder."""

import re
from typing import NamedTuple

from .text import FilePath, OnChannel, read_keyed, seconds


class _Segment(NamedTuple):
    recording: str
    start: float
    end: float | None


class Segment(OnChannel, _Segment):
    """A part of a recording: the tuple (recording, start, end), in seconds.

    An `end` of None is the end of the recording. The attribute `channel` counts from 0, and is
    None if the segment's line names none.
    """


def read_segments(path: FilePath) -> dict[str, Segment]:
    """Return each utterance's place, from lines of "utterance recording start end [channel]"."""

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
    """Return each utterance's words, with single spaces between them, from Kaldi's file `text`."""

    def parse(line: str) -> tuple[str, str]:
        utterance, *words = line.split()
        return utterance, " ".join(words)

    return read_keyed(path, parse)


def read_utt2spk(path: FilePath) -> dict[str, str]:
    """Return each utterance's speaker."""

    def parse(line: str) -> tuple[str, str]:
        utterance, speaker = _fields(line, "utterance speaker")
        return utterance, speaker

    return read_keyed(path, parse)


def read_spk2utt(path: FilePath) -> dict[str, list[str]]:
    """Return each speaker's utterances."""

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
