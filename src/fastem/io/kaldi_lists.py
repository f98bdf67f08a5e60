"""The text files of a Kaldi data folder."""

import re
from typing import NamedTuple

from .text import FilePath, read_keyed, seconds


class Segment(NamedTuple):
    """A part of a recording, in seconds. An `end` of None is the end of the recording."""

    recording: str
    start: float
    end: float | None


def read_segments(path: FilePath) -> dict[str, Segment]:
    """Return each utterance's place, from lines of "utterance recording start end"."""

    def parse(line: str) -> tuple[str, Segment]:
        key, recording, first, last = _fields(line, "utterance recording start end")
        is_open = re.fullmatch(r"-1(\.0*)?", last)
        start, end = seconds("the start", first), None if is_open else seconds("the end", last)
        if end is not None and end < start:
            raise ValueError("the segment ends before it starts.")
        return key, Segment(recording, start, end)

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
    if len(fields := line.split()) != len(layout.split()):
        raise ValueError(f"expected {layout!r}, with spaces between the fields and none in them.")
    return fields
