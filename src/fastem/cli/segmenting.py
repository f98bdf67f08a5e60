"""The commands `detect-speech` and `diarize`."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .. import io, speech
from ..exceptions import concerning
from ..io.text import write_text
from ..subspace import PLDA, TotalVariability
from .inputs import has_audio
from .messages import UsageError, each, say
from .models import inputs_for, load_model
from .outputs import Results, write_results
from .paths import file_format
from .recordings import segment_lists, whole_recordings
from .utterances import distinct, read_utterances, takes_vectors

Turns = dict[str, list[io.Turn]]


def detect_speech(options: argparse.Namespace) -> None:
    """Write where each recording has speech."""
    files = distinct(
        entry for path in options.audio for entry in whole_recordings(path, options.channel)
    )
    found: Turns = {}
    settings = {"threshold": options.threshold} | dict(options.set)
    for key in each(files, options):
        segments = speech.detect_speech(*io.read_audio(files[key]), **settings).segments
        found[key] = [io.Turn(start, end, "speech") for start, end in segments]
    _write(options.output, found, has_speakers=False)


def diarize(options: argparse.Namespace) -> None:
    """Write who spoke when in each recording."""
    if _is_segments(options.output):
        raise UsageError("A segments file has no place for speakers; write RTTM or a table.")
    model, first = None, options.data[0]
    if len(options.data) > 1 and not (file_format(first) or has_audio(first, options)):
        kinds = PLDA | speech.Verifier | TotalVariability
        model = load_model(first, kinds, "a verifier, an extractor or a PLDA")
        options.data = options.data[1:]
    elif first.lower().endswith(".npz"):
        raise UsageError(f"{first!r} is taken for a model; give the audio or embeddings after it.")
    if isinstance(model, TotalVariability) != bool(options.plda):
        raise UsageError("Give --plda if the model is an i-vector extractor, and only then.")
    settings = {
        "n_speakers": options.speakers,
        "min_speakers": options.min_speakers,
        "max_speakers": options.max_speakers,
    } | dict(options.set)
    is_audio = not takes_vectors(model) if model else has_audio(first, options)
    find = _from_audio if is_audio else _from_embeddings
    _write(options.output, dict(find(model, options, settings)), has_speakers=True)


def _from_audio(
    model: speech.Verifier | TotalVariability | None, options: argparse.Namespace, settings: dict
) -> Iterator[tuple[str, list[io.Turn]]]:
    if others := [path for path in options.data if not has_audio(path, options)]:
        raise ValueError(f"Expected audio, not {others[0]!r}; embeddings need a PLDA, or no model.")
    files = distinct(
        entry for path in options.data for entry in whole_recordings(path, options.channel)
    )
    plda, wanted_rate = None, None
    if model and options.plda:
        plda = load_model(options.plda, PLDA, "a PLDA")
        wanted_rate = inputs_for(model, [], options).sample_rate
    places: dict[str, list[io.Segment]] = {}
    for path in [options.segments] if options.segments else segment_lists(options.data):
        for place in io.read_segments(path).values():
            places.setdefault(place.recording, []).append(place)
    if options.segments and (lost := [key for key in files if key not in places]):
        raise ValueError(f"{options.segments!r} has no segment of the recording {lost[0]!r}.")
    for key in each(files, options):
        samples, rate = io.read_audio(files[key], wanted_rate)
        spans = [(s, len(samples) / rate if e is None else e) for _, s, e in places.get(key, ())]
        with concerning(repr(key)):
            turns = speech.diarize_audio(
                samples, rate, model, plda, segments=spans or None, **settings
            )
        yield key, turns


def _from_embeddings(
    model: speech.Verifier | PLDA | None, options: argparse.Namespace, settings: dict
) -> Iterator[tuple[str, list[io.Turn]]]:
    vectors = read_utterances(options.data, options, model or PLDA())
    if not options.segments:
        raise UsageError("Embeddings need --segments FILE, which gives their times.")
    segments = io.read_segments(options.segments)
    grouped: dict[str, list[tuple[float, float, str]]] = {}
    for key in vectors:
        if key not in segments or (end := segments[key].end) is None:
            raise ValueError(f"{options.segments!r} gives no start and end for {key!r}.")
        grouped.setdefault(segments[key].recording, []).append((segments[key].start, end, key))
    plda = model.plda_ if isinstance(model, speech.Verifier) else model
    for recording in each(grouped, options):
        windows = sorted(grouped[recording])
        with concerning(repr(recording)):
            ordered = np.array([vectors[key] for *_, key in windows])
            found = speech.diarize(ordered, plda, **settings)
            turns = found.turns([window[:2] for window in windows])
        yield recording, turns


def _is_segments(path: str) -> bool:
    name = Path(path.lower())
    return name.name == "segments" or name.suffix in (".seg", ".segments")


def _write(path: str, found: Turns, has_speakers: bool) -> None:
    """Write RTTM, Kaldi's segments or a table, by the name. Speakers go to RTTM by default."""
    for key in (key for key, turns in found.items() if not turns):
        say(f"warning: no speech was found in {key!r}.")
    target = sys.stdout if path == "-" else path
    rows = [(key, *turn) for key, turns in found.items() for turn in turns]
    if _is_segments(path):
        lines = (
            f"{key}-{round(100 * start):08}-{round(100 * end):08} {key} {start:.3f} {end:.3f}\n"
            for key, start, end, _ in rows
        )
        write_text(target, lines)
    elif path.lower().endswith(".rttm") or (has_speakers and not file_format(path)):
        io.write_rttm(target, found)
    else:
        keys, starts, ends, speakers = np.array(rows, object).reshape(-1, 4).T
        times = {"start": starts.astype(float).round(3), "end": ends.astype(float).round(3)}
        texts = {"recording": keys} | ({"speaker": speakers} if has_speakers else {})
        write_results(path, [Results(times, texts)])
