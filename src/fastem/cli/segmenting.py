"""The commands `detect-speech` and `diarize`."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .. import io, speech
from ..exceptions import concerning
from ..io.text import write_text
from ..subspace import PLDA
from .inputs import recordings
from .messages import UsageError, each
from .models import load_model
from .outputs import Results, write_results
from .paths import file_format
from .utterances import distinct, read_utterances

Turns = dict[str, list[io.Turn]]


def detect_speech(options: argparse.Namespace) -> None:
    """Write where each recording has speech."""
    files = distinct(entry for path in options.audio for entry in recordings(path))
    found: Turns = {}
    for key in each(files, options):
        segments = speech.detect_speech(*io.read_audio(files[key]), **dict(options.set)).segments
        found[key] = [io.Turn(start, end, "speech") for start, end in segments]
    _write(options.output, found, has_speakers=False)


def diarize(options: argparse.Namespace) -> None:
    """Write who spoke when in each recording."""
    model = load_model(options.model, PLDA | speech.Verifier, "a PLDA or a verifier")
    settings = {"n_speakers": options.speakers} | dict(options.set)
    settings |= {"min_speakers": options.min_speakers, "max_speakers": options.max_speakers}
    utterances = read_utterances(options.data, options, model)
    found: Turns = {}
    for key, vectors, windows in _embeddings(utterances, options):
        with concerning(repr(key)):
            plda = getattr(model, "plda_", model)
            found[key] = speech.diarize(vectors, plda, **settings).turns(windows)
    _write(options.output, found, has_speakers=True)


def _embeddings(vectors: dict[str, Any], options: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield each recording with its embeddings and their windows, in order of time."""
    if not options.segments:
        raise UsageError("Embeddings need --segments FILE, which gives their times.")
    segments = io.read_segments(options.segments)
    grouped: dict[str, list[tuple[float, float, str]]] = {}
    for key in vectors:
        if key not in segments or (end := segments[key].end) is None:
            raise ValueError(f"{options.segments!r} gives no start and end for {key!r}.")
        grouped.setdefault(segments[key].recording, []).append((segments[key].start, end, key))
    for recording in each(grouped, options):
        windows = sorted(grouped[recording])
        yield recording, np.array([vectors[key] for *_, key in windows]), [w[:2] for w in windows]


def _write(path: str, found: Turns, has_speakers: bool) -> None:
    """Write RTTM, Kaldi's segments or a table, by the name. Speakers go to RTTM by default."""
    name, target = Path(path.lower()), sys.stdout if path == "-" else path
    rows = [(key, *turn) for key, turns in found.items() for turn in turns]
    if name.name == "segments" or name.suffix in (".seg", ".segments"):
        if has_speakers:
            raise UsageError("A segments file has no place for speakers; write RTTM or a table.")
        lines = (
            f"{key}-{round(100 * start):08}-{round(100 * end):08} {key} {start:.3f} {end:.3f}\n"
            for key, start, end, _ in rows
        )
        write_text(target, lines)
    elif name.suffix == ".rttm" or (has_speakers and not file_format(path)):
        io.write_rttm(target, found)
    else:
        keys, starts, ends, speakers = np.array(rows, object).reshape(-1, 4).T
        times = {"start": starts.astype(float).round(3), "end": ends.astype(float).round(3)}
        texts = {"recording": keys} | ({"speaker": speakers} if has_speakers else {})
        write_results(path, [Results(times, texts)])
