"""Audio by key, from files, folders, wav.scp lists and Kaldi's data directories."""

import functools
import os
from collections.abc import Iterator
from dataclasses import replace

from .. import io
from ..io.text import FilePath
from ..speech.front_end import Audio, Excerpt
from .inputs import recordings


def is_data_directory(path: str) -> bool:
    """Return whether a path is a folder with a wav.scp."""
    return os.path.isfile(os.path.join(path, "wav.scp"))


def whole_recordings(path: str, channel: int | None) -> Iterator[tuple[str, FilePath]]:
    """Yield each recording's key and file."""
    yield from recordings(
        os.path.join(path, "wav.scp") if is_data_directory(path) else path, channel
    )


def spoken_utterances(path: str, channel: int | None) -> Iterator[tuple[str, FilePath | Excerpt]]:
    """Yield each utterance's key and audio, which is not read yet."""
    if not is_data_directory(path):
        yield from recordings(path, channel)
        return
    directory = io.read_data_directory(path)
    places: dict[str, dict[str, io.Segment]] = {}
    for key, segment in directory.segments.items():
        places.setdefault(segment.recording, {})[key] = segment

    @functools.lru_cache(1)  # a recording's utterances come one after another
    def cut(recording: str) -> dict[str, Audio]:
        return dict(replace(directory, segments=places[recording]).audio(channel=channel))

    def read(key: str) -> Audio:
        return cut(directory.segments[key].recording)[key]

    for key in directory.segments:
        yield key, Excerpt(key, functools.partial(read, key))


def listed_speakers(paths: list[str]) -> dict[str, str]:
    """Return the speakers of the utterances in any data directories among the paths."""
    found: dict[str, str] = {}
    for path in filter(is_data_directory, paths):
        found |= io.read_data_directory(path).speakers or {}
    return found


def segment_lists(paths: list[str]) -> list[str]:
    """Return the segments files of the data directories among the paths."""
    files = (os.path.join(path, "segments") for path in filter(is_data_directory, paths))
    return list(filter(os.path.isfile, files))
