"""Writing alignments: as CTM, TextGrids, tables or lines of words."""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from .. import io
from ..io.alignments import ctm_line
from ..io.text import write_text
from ..speech import Alignment
from .messages import UsageError
from .outputs import Results, write_results
from .paths import file_format
from .transcribed import Entry, Transcribed

Found = dict[str, Alignment]


def check_targets(options: argparse.Namespace, corpus: Transcribed) -> None:
    """Refuse, before any work, outputs that cannot be written or would destroy something."""
    names = {entry.segment.recording for entry in corpus.entries.values()}
    if file_format(options.output) in ("npy", "kaldi"):
        raise UsageError(f"{options.output!r} can hold only numbers; write CTM or a table.")
    if _suffix(options.output) == ".textgrid" and len(names) > 1:
        raise UsageError(f"A TextGrid holds one recording, not {len(names)}. Use --textgrids.")
    if not options.textgrids:
        return
    for name in sorted(names):
        if Path(name).anchor or ".." in Path(name).parts:
            raise ValueError(
                f"The recording {name!r} would have its TextGrid outside the folder. Rename it."
            )
        if (path := _textgrid_path(options, name)).exists() and not options.overwrite:
            raise UsageError(f"{str(path)!r} exists. Give --overwrite, or another folder.")
    os.makedirs(options.textgrids, exist_ok=True)


def write(options: argparse.Namespace, corpus: Transcribed, found: Found, as_text: bool) -> None:
    """Write all the outputs. Times count from the start of the recording."""
    recordings: dict[str, list[tuple[Entry, Alignment]]] = {}
    for key in sorted(found, key=lambda key: corpus.entries[key].segment[:2]):
        entry = corpus.entries[key]
        recordings.setdefault(entry.segment.recording, []).append((entry, found[key]))
    parts = [part for own in recordings.values() for part in own]
    for name, own in recordings.items() if options.textgrids else ():
        (path := _textgrid_path(options, name)).parent.mkdir(parents=True, exist_ok=True)
        _write_textgrid(path, own)
    if options.phones:
        write_text(_target(options.phones), _ctm(parts, "phones"))
    if _suffix(options.output) == ".textgrid":
        _write_textgrid(options.output, parts)
    elif file_format(options.output) == "table":
        rows = [
            (entry.segment.recording, *row) for entry, own in parts for row in _rows(entry, own)
        ]
        names, starts, ends, words, confidences = np.array(rows, object).reshape(-1, 5).T
        numbers = {"start": starts, "end": ends, "confidence": confidences}
        rounded = {name: column.astype(float).round(3) for name, column in numbers.items()}
        write_results(options.output, [Results(rounded, {"recording": names, "word": words})])
    elif as_text and _suffix(options.output) != ".ctm":
        lines = (f"{key} {found[key].text}".rstrip() + "\n" for key in sorted(found))
        write_text(_target(options.output), lines)
    else:
        write_text(_target(options.output), _ctm(parts, "words"))


def _rows(entry: Entry, alignment: Alignment, kind: str = "words") -> list[tuple]:
    """Return the start, end and text of each word or phone, and a word's confidence."""
    origin = entry.segment.start
    rows = [(origin + start, origin + end, text) for start, end, text in getattr(alignment, kind)]
    if kind == "phones":
        return rows
    return [(*row, sure) for row, sure in zip(rows, alignment.confidences, strict=True)]


def _ctm(parts: list[tuple[Entry, Alignment]], kind: str) -> Iterator[str]:
    for entry, alignment in parts:
        name, channel = entry.segment.recording, (entry.segment.channel or 0) + 1
        yield from (ctm_line(name, row, channel) for row in _rows(entry, alignment, kind))


def _write_textgrid(path: str | Path, parts: list[tuple[Entry, Alignment]]) -> None:
    """Give each speaker two tiers, and two more wherever their segments overlap."""
    tiers: dict[str, list] = {}
    is_alone, duration = len({entry.speaker for entry, _ in parts}) == 1, 0.0
    for entry, alignment in parts:
        start, end = entry.segment.start, entry.segment.end
        end = min(start + alignment.duration, np.inf if end is None else end)  # frames are rounded
        prefix, suffix, n_lanes = "" if is_alone else f"{entry.speaker} - ", "", 1
        while (taken := tiers.get(f"{prefix}phones{suffix}")) and taken[-1][1] > start:
            n_lanes += 1
            suffix = f" {n_lanes}"
        for kind in ("words", "phones"):
            spans = [(row[0], min(row[1], end), row[2]) for row in _rows(entry, alignment, kind)]
            tiers.setdefault(f"{prefix}{kind}{suffix}", []).extend(spans)
        duration = max(duration, end)
    io.write_textgrid(path, tiers, duration)


def _textgrid_path(options: argparse.Namespace, recording: str) -> Path:
    return Path(options.textgrids, f"{recording}.TextGrid")


def _suffix(path: str) -> str:
    return Path(path).suffix.lower()


def _target(path: str) -> str | TextIO:
    return sys.stdout if path == "-" else path
