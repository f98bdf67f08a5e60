"""Pronouncing dictionaries."""

import os
import re

from .text import FilePath, read_records

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_DECIMAL = re.compile(r"\d*\.\d+(e-?\d+)?|\d+e-\d+")


def read_lexicon(path: FilePath) -> dict[str, list[list[str]]]:
    r"""Read a pronouncing dictionary of Kaldi, CMU Sphinx or the Montreal Forced Aligner.

    Each line has a word and its phones. A word with several pronunciations has several lines, and
    may be written as ``word(2)``. Probabilities before the phones are ignored, as are lines that
    start with ``;;;`` and anything after ``" # "``.

    Parameters
    ----------
    path : path
        A UTF-8 text file.

    Returns
    -------
    dict
        Maps each word to a list of pronunciations, each of which is a list of phones.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("lexicon.txt").write_text("to T UW\nto(2) T AH\n")
    >>> fastem.io.read_lexicon("lexicon.txt")
    {'to': [['T', 'UW'], ['T', 'AH']]}
    """

    def parse(line: str) -> list[str]:
        if line.startswith(";;;"):
            return []
        if len(fields := line.partition(" # ")[0].split()) < 2:
            raise ValueError("expected a word and its phones, with spaces between them.")
        return fields

    entries = list(filter(None, read_records(path, parse)))
    # Phones can be numbers, so "1" is a probability only if other lines have decimal ones.
    is_weighted = any(_DECIMAL.fullmatch(fields[1]) for fields in entries)
    lexicon: dict[str, list[list[str]]] = {}
    for word, *phones in entries:
        while is_weighted and phones[1:] and (phones[0] == "1" or _DECIMAL.fullmatch(phones[0])):
            del phones[0]
        lexicon.setdefault(_VARIANT.sub("", word), []).append(phones)
    if not lexicon:
        raise ValueError(
            f"{os.fspath(path)!r} holds no words. Put a word and its phones on each line."
        )
    return lexicon
