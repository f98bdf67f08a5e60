"""Kaldi's data directories."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..aliases import MaybeNone
from .audio import read_audio
from .kaldi_archives import read_wav_scp
from .kaldi_lists import Segment, read_segments, read_transcripts, read_utt2spk
from .text import FilePath

Value = TypeVar("Value")
OVERSHOOT = 0.5  # seconds by which a segment may overrun its recording, as in extract-segments


@dataclass(frozen=True, repr=False)
class DataDirectory:
    """The utterances of a Kaldi data directory, as `read_data_directory` returns them.

    Attributes
    ----------
    recordings : dict of Path
        The audio file of each recording.
    segments : dict of Segment
        The recording and the times of each utterance. Without a segments file, each recording is
        one utterance.
    transcripts, speakers : dict of str, or None
        The words and the speaker of each utterance, in the order of `segments`. None if the
        directory has no file `text`, or no `utt2spk`.

    Examples
    --------
    >>> import pathlib, soundfile
    >>> soundfile.write("call.wav", np.zeros(8000), 8000)
    >>> _ = pathlib.Path("wav.scp").write_text("call call.wav")
    >>> _ = pathlib.Path("segments").write_text("greeting call 0.25 0.75")
    >>> data = fastem.io.read_data_directory(".")
    >>> [(key, len(samples)) for key, (samples, rate) in data.audio()]
    [('greeting', 4000)]
    """

    recordings: dict[str, Path]
    segments: dict[str, Segment]
    transcripts: dict[str, str] | MaybeNone
    speakers: dict[str, str] | MaybeNone

    def __len__(self) -> int:
        return len(self.segments)

    def __repr__(self) -> str:
        return f"<DataDirectory of {len(self)} utterances in {len(self.recordings)} recordings>"

    def audio(
        self, sample_rate: int | None = None, channel: int | None = None
    ) -> Iterator[tuple[str, tuple[np.ndarray, int]]]:
        """Read the audio of each utterance, in the order of `segments`.

        Each recording is decoded once, and only one is in memory at a time.

        Parameters
        ----------
        sample_rate : int, optional
            The rate to resample to. By default each file's own.
        channel : int, optional
            The channel to read, counted from 0, for segments that name none. By default the
            channels are averaged.

        Yields
        ------
        key : str
            The name of the utterance.
        audio : tuple
            The samples, of shape (n_samples,), and their rate.
        """
        source = None
        for key, segment in self.segments.items():
            wanted = segment.recording, channel if segment.channel is None else segment.channel
            if wanted != source:
                samples, rate = read_audio(self.recordings[wanted[0]], sample_rate, wanted[1])
                source, duration = wanted, len(samples) / rate
            end = duration if segment.end is None else segment.end
            if segment.start > duration or end > duration + OVERSHOOT:
                raise ValueError(
                    f"The segment {key!r} runs from {segment.start:g} to {end:g} s, but its "
                    f"recording {segment.recording!r} lasts {duration:g} s. Correct the segments "
                    "file."
                )
            yield key, (samples[round(segment.start * rate) : round(end * rate)].copy(), rate)


def read_data_directory(path: FilePath) -> DataDirectory:
    """Read a Kaldi data directory.

    Its files are checked against each other at once. Audio is read later, by `DataDirectory.audio`.

    Parameters
    ----------
    path : path
        A folder with a file wav.scp and, optionally, segments, text and utt2spk.

    Returns
    -------
    DataDirectory
        The utterances in the order of the files, except that those of one recording and channel are
        grouped together.
    """
    folder = Path(path)
    recordings = read_wav_scp(folder / "wav.scp")
    segments = {key: Segment(key, 0.0, None) for key in recordings}
    if (folder / "segments").exists():
        segments = _by_recording(read_segments(folder / "segments"))
        _entries(folder / "wav.scp", recordings, [own.recording for own in segments.values()])
    transcripts, speakers = (
        _entries(file, read(file), list(segments)) if file.exists() else None
        for file, read in [(folder / "text", read_transcripts), (folder / "utt2spk", read_utt2spk)]
    )
    return DataDirectory(recordings, segments, transcripts, speakers)


def _by_recording(segments: dict[str, Segment]) -> dict[str, Segment]:
    groups: dict[tuple[str, int | None], list[str]] = {}
    for key, segment in segments.items():
        groups.setdefault((segment.recording, segment.channel), []).append(key)
    return {key: segments[key] for keys in groups.values() for key in keys}


def _entries(path: Path, table: Mapping[str, Value], keys: list[str]) -> dict[str, Value]:
    """Return what a file says of each of these keys."""
    if missing := [key for key in keys if key not in table]:
        raise ValueError(
            f"{str(path)!r} has no line for {missing[0]!r}. Add one, or remove the utterance."
        )
    return {key: table[key] for key in keys}
