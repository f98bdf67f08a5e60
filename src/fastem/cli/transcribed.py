"""Utterances with their words and speakers, from Kaldi's data directories or folders of audio."""

import argparse
import functools
import os
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import io
from ..io.text import read_records
from ..speech.front_end import Utterance
from .inputs import recordings
from .messages import UsageError, describe, each, say
from .paths import Output
from .utterances import distinct

TRANSCRIPT_SUFFIXES = ".lab", ".txt"
_HTK_LABEL = re.compile(r"\d+\s+\d{5,}\s+(\S+)")  # two times in units of 100 ns, and a word


class Entry(NamedTuple):
    """An utterance. `transcript` is its text, the file that holds that, or None."""

    file: Path | None
    segment: io.Segment
    speaker: str
    transcript: str | Path | None


class Transcribed:
    """The utterances that a command is given. One that fails is reported, and the rest go on.

    Attributes
    ----------
    entries : dict of Entry
    texts : dict of str
        The transcripts that could be read.
    """

    def __init__(self, options: argparse.Namespace, needs_text: bool) -> None:
        self.options, self.n_skipped = options, 0
        self.entries = distinct(pair for path in options.data for pair in _entries(path))
        self._refuse_inputs_as_outputs()
        if needs_text and all(entry.transcript is None for entry in self.entries.values()):
            raise ValueError(
                "There are no transcripts. Put a .txt or .lab file of the same name beside each "
                "recording, or a file 'text' in a data directory."
            )
        self.texts: dict[str, str] = {}
        for key, entry in list(self.entries.items()):
            try:
                self.texts[key] = _text(entry.transcript)
            except (OSError, ValueError) as error:
                if needs_text:
                    self.skip(key, describe(error))

    def _refuse_inputs_as_outputs(self) -> None:
        files = [own for entry in self.entries.values() for own in entry if isinstance(own, Path)]
        for output in vars(self.options).values():
            is_replaced = isinstance(output, Output) and os.path.isfile(output)
            if is_replaced and any(file.exists() and file.samefile(output) for file in files):
                raise UsageError(f"The output {output!r} is also an input; choose another name.")

    def skip(self, key: str, cause: str) -> None:
        """Report an utterance, and leave it out."""
        say(f"skipped {key}: {cause}")
        self.n_skipped += 1
        del self.entries[key]
        if not self.entries:
            raise ValueError("Every utterance was skipped. The reasons are listed above.")

    def frames(
        self, keys: list[str], features: Callable[[Utterance], np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Return the features of these utterances. Skip any that cannot be read or is silent."""
        found = {}
        sounds = self._sounds(keys)
        for key in each(keys, self.options):
            try:
                if isinstance(sound := next(sounds), Exception):
                    raise sound
                found[key] = features(sound)
            except (OSError, ValueError) as error:
                self.skip(key, describe(error))
        return found

    def _sounds(self, keys: list[str]) -> Iterator[Utterance | Exception]:
        """Yield each utterance's audio, or the error that reading it raised."""
        for file, group in groupby([(key, self.entries[key]) for key in keys], lambda p: p[1].file):
            left = {key: entry.segment for key, entry in group}
            while left:
                key, segment = next(iter(left.items()))
                try:
                    if file is None:
                        raise ValueError(f"wav.scp has no line for {segment.recording!r}.")
                    if segment.start == 0 and segment.end is None:
                        del left[key]
                        yield self._whole(file, segment)
                        continue
                    files = {own.recording: file for own in left.values()}
                    part = io.DataDirectory(files, dict(left), None, None)
                    for key, sound in part.audio(channel=self.options.channel):
                        del left[key]
                        yield sound
                except (OSError, ValueError) as error:
                    del left[next(iter(left))]
                    yield error

    def _whole(self, file: Path, segment: io.Segment) -> Utterance:
        """Return a path for the front end to read, which then needs no copy of the samples."""
        channel = self.options.channel if segment.channel is None else segment.channel
        return file if channel is None else io.AudioChannel(file, channel)

    def by_speaker(self, least: int) -> Iterator[list[str]]:
        """Yield batches of at least `least` keys, which keep each speaker's utterances together."""
        groups: dict[str, list[str]] = {}
        for key, entry in self.entries.items():
            groups.setdefault(entry.speaker, []).append(key)
        places = {key: place for place, key in enumerate(self.entries)}
        batch: list[str] = []
        for number, keys in enumerate(groups.values(), 1):
            batch += keys
            if len(batch) >= least or number == len(groups):
                yield sorted(batch, key=places.__getitem__)
                batch = []


def _entries(path: str) -> Iterator[tuple[str, Entry]]:
    if Path(path, "wav.scp").is_file():
        yield from _listed(Path(path))
        return
    is_folder, beside = os.path.isdir(path), functools.cache(_transcripts_in)
    for key, name in recordings(path):
        file = Path(name)
        key = key.removesuffix(file.suffix) if is_folder else key
        has_speaker = is_folder and file.parent != Path(path)
        speaker = "_".join(file.parent.relative_to(path).parts) if has_speaker else key
        transcript = beside(file.parent).get(file.stem)
        yield key, Entry(file, io.Segment(key, 0.0, None), speaker, transcript)


def _transcripts_in(folder: Path) -> dict[str, Path]:
    """Return a folder's transcripts by their stems. A .lab file is preferred."""
    files = (file for file in folder.glob("*") if file.suffix.lower() in TRANSCRIPT_SUFFIXES)
    ordered = sorted(files, key=lambda file: file.suffix.lower(), reverse=True)
    return {file.stem: file for file in ordered}


def _listed(folder: Path) -> Iterator[tuple[str, Entry]]:
    """Read a data directory. A missing line affects only its own utterance."""

    def optional(name: str, read: Callable[[Path], dict]) -> dict:
        return read(folder / name) if (folder / name).exists() else {}

    files = io.read_wav_scp(folder / "wav.scp")
    segments = optional("segments", io.read_segments)
    segments = segments or {key: io.Segment(key, 0.0, None) for key in files}
    texts, speakers = optional("text", io.read_transcripts), optional("utt2spk", io.read_utt2spk)
    for key in sorted(segments, key=lambda key: (segments[key][0], segments[key].channel or 0)):
        segment = segments[key]
        speaker = speakers.get(key, segment.recording)
        yield key, Entry(files.get(segment.recording), segment, speaker, texts.get(key))


def _text(transcript: str | Path | None) -> str:
    if transcript is None:
        raise ValueError("it has no transcript.")
    if isinstance(transcript, str):
        return transcript
    lines = list(read_records(transcript, str))
    labels = [label[1] for line in lines if (label := _HTK_LABEL.fullmatch(line))]
    return " ".join(labels if len(labels) == len(lines) else lines)
