"""What a file's name says about it, and checks that no output can harm an input."""

import argparse
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from ..io.kaldi_archives import PLACE, SPECIFIER
from .messages import UsageError

SUFFIXES = {
    "table": (".csv", ".tsv", ".parquet", ".pq"),
    "npy": (".npy",),
    "kaldi": (".ark", ".scp"),
    "htk": (".htk", ".mfc", ".mfcc", ".fbk", ".fbank", ".plp", ".fea"),
    "audio": (".wav", ".flac", ".ogg", ".opus", ".mp3", ".sph", ".aif", ".aiff", ".au"),
}
_SCP_LINE = rb"\S+ \S*(\.ark|[a-z]/)\S*:\d+(\[\S+\])?\r?\n"
_STARTS = {
    "npy": rb"\x93NUMPY",
    "kaldi": rb"[!-~]+ (\x00B| ?\[\s)|" + _SCP_LINE,
    "audio": rb"RIFF....WAVE|fLaC\x00|OggS\x00|NIST_1A\n",
}
# A table under such a name would mislead whatever opens it next.
_UNWRITTEN = re.compile(
    r"\.(xlsx?|ods|jsonl?|feather|arrow|h5|hdf5|mat|pkl|npz|scp|bz2|xz|zst|zip|(npy|ark|parquet)\.gz)$"
)


class Input(str):
    """The path of a file that a command reads."""


class Output(str):
    """The path of a file that a command writes."""


class ModelOutput(Output):
    """The path of a model, or of statistics, that a command writes."""


def file_format(path: str) -> str | None:
    """Return the format that a name stands for."""
    if SPECIFIER.match(path):
        return "kaldi"
    suffix = Path(path).suffix.lower()
    return next((name for name, suffixes in SUFFIXES.items() if suffix in suffixes), None)


def data_format(path: str) -> str:
    """Return how to read a file: by its name or, if that says nothing, by its first bytes."""
    if named := file_format(path):
        return named
    if not os.path.isfile(path):
        return "audio" if os.path.isdir(path) and not _is_parquet_folder(path) else "table"
    start = _start(path)
    n_rows, _, width = struct.unpack_from(">iih", start.ljust(10))
    if os.path.getsize(path) - n_rows * width in (12, 14):  # its header, and any checksum
        return "htk"
    return next((name for name, s in _STARTS.items() if re.match(s, start, re.DOTALL)), "table")


def _is_parquet_folder(path: str) -> bool:
    return not audio_below(path) and any(Path(path).rglob("*.[pP][aA][rR][qQ]*"))


def _start(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(512)


def _is_list(path: str) -> bool:
    """Return whether a path names an scp file."""
    name = without_specifier(path)
    is_named = name.lower().endswith(".scp") or "scp" in path.removesuffix(name)
    return os.path.isfile(name) and (is_named or bool(re.match(_SCP_LINE, _start(name))))


def archive_path(path: str) -> str:
    """Return the name under which `read_archive` finds an ark file, an scp file or stdin."""
    name = without_specifier(path)
    if not _is_list(path):
        return path
    if len(_start(name).partition(b"\n")[0].split()) == 1:
        raise ValueError(f"{name!r} has no keys. If it lists files, as HTK's do, give @{name}.")
    return path if "scp" in path.removesuffix(name) else f"scp:{name}"


def without_specifier(path: str) -> str:
    """Return a path without Kaldi's "ark:" or "scp:"."""
    return SPECIFIER.sub("", path)


def listed_files(path: str) -> Iterator[str]:
    """Yield the file in each line of an scp file, or nothing for any other file."""
    if _is_list(path):
        with open(without_specifier(path), encoding="utf-8-sig", errors="replace") as file:
            for line in file:
                for place in line.strip().split(maxsplit=1)[1:]:
                    yield PLACE.fullmatch(place)[1]  # type: ignore[index]


def audio_below(folder: str) -> list[Path]:
    """Return the recordings in a folder and its subfolders, except hidden files."""
    files = (file for file in Path(folder).rglob("[!.]*") if file_format(file.name) == "audio")
    return sorted(files)


def _read_below(folder: str) -> list[Path]:
    if os.path.isfile(Path(folder, "wav.scp")):  # a Kaldi data directory
        return [Path(folder, name) for name in ("wav.scp", "segments", "utt2spk", "text")]
    return list(Path(folder).rglob("[!._]*")) if _is_parquet_folder(folder) else audio_below(folder)


def check_outputs(options: argparse.Namespace, lists: list[str]) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy something."""
    values = [
        item
        for value in vars(options).values()
        for item in (value if isinstance(value, list) else [value])
    ]
    inputs = [value for value in values if isinstance(value, Input)]
    outputs = [value for value in values if isinstance(value, Output) and value != "-"]
    if len({Path(output).resolve() for output in outputs}) < len(outputs):
        raise UsageError("Two outputs have the same path. Give each its own.")
    for path in inputs:
        if without_specifier(path) != "-" and not os.path.exists(path):
            os.stat(without_specifier(path))
    for output in outputs:
        folder = os.path.dirname(os.path.realpath(output))
        if os.path.isdir(output) or output.endswith(os.sep) or not output:
            raise UsageError(f"The output {output!r} is a folder; give the name of a file.")
        if os.path.isfile(output):
            _refuse_inputs(output, [*inputs, *lists])
        elif os.path.exists(output):  # a device or a pipe
            continue
        if not os.access(folder, os.W_OK):
            raise UsageError(f"Cannot write {output!r}: its folder is missing or read-only.")
        if isinstance(output, ModelOutput) and file_format(output):
            raise UsageError(
                f"{output!r} is a name for data. Give the model a name that ends in .npz."
            )
        if not isinstance(output, ModelOutput) and _is_unwritten(output):
            raise UsageError(f"Results go to .csv, .tsv, .parquet, .npy or .ark, not {output!r}.")
    has_text = getattr(options, "keep", None) or options.run.startswith("segmenting")
    if has_text and file_format(options.output) in ("npy", "kaldi"):
        raise UsageError(f"{options.output!r} can hold only numbers; write a table.")
    if any(isinstance(value, ModelOutput) and value == "-" for value in values):
        raise UsageError("A model cannot go to standard output; give the name of a file.")


def _is_unwritten(path: str) -> bool:
    is_input_only = file_format(path) in ("htk", "audio") or SPECIFIER.match(path)
    return bool(is_input_only or _UNWRITTEN.search(path.lower()))


def _refuse_inputs(output: str, inputs: list[str]) -> None:
    target = os.stat(output)
    for path in inputs:
        name = without_specifier(path)
        listed = set(map(str, _read_below(path)) if os.path.isdir(path) else listed_files(path))
        beside = (os.path.join(os.path.dirname(name), other) for other in listed)
        candidates: list[int | str] = [0 if name == "-" else name, *listed, *beside]
        if any(os.path.exists(c) and os.path.samestat(os.stat(c), target) for c in candidates):
            raise UsageError(f"The output {output!r} is also an input; choose another name.")
