"""Pronouncing dictionaries."""

import os
import re

from .text import FilePath, read_records

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_DECIMAL = re.compile(r"\d*\.\d+(e-?\d+)?|\d+e-\d+")


def read_lexicon(path: FilePath) -> dict[str, list[list[str]]]:
    """Return each word's pronunciations, from lines of a word and its phones.

    This reads the dictionaries of Kaldi, CMU Sphinx and the Montreal Forced Aligner. A further
    pronunciation repeats the word, perhaps as ``word(2)``. Probabilities before the phones are
    left out, and so are lines that start with ``;;;`` and whatever follows ``" # "``.

    Parameters
    ----------
    path : path

    Returns
    -------
    dict
        From a word to a list of lists of phones.
    """

    def parse(line: str) -> list[str]:
        if line.startswith(";;;"):
            return []
        if len(fields := line.partition(" # ")[0].split()) < 2:
            raise ValueError("expected a word and its phones, with spaces between them.")
        return fields

    entries = list(filter(None, read_records(path, parse)))
    # Phones may be numbered, so a bare 1 is a probability only beside others that have decimals.
    is_weighted = any(_DECIMAL.fullmatch(fields[1]) for fields in entries)
    lexicon: dict[str, list[list[str]]] = {}
    for word, *phones in entries:
        while is_weighted and phones[1:] and (phones[0] == "1" or _DECIMAL.fullmatch(phones[0])):
            del phones[0]
        lexicon.setdefault(_VARIANT.sub("", word), []).append(phones)
    if not lexicon:
        raise ValueError(f"{os.fspath(path)!r} holds no words.")
    return lexicon
