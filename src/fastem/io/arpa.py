"""Language models in the ARPA format."""

import gzip
import math
import os
import re
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..exceptions import warn
from .text import FilePath, reading


class Bigram(NamedTuple):
    r"""A back-off bigram language model, as `read_arpa` returns it.

    All values are natural logarithms. For a pair of words that is not listed, the log-probability
    is the first word's back-off weight plus the second word's unigram.

    Attributes
    ----------
    words : list of str
        The vocabulary, including the sentence marks "<s>" and "</s>" if the model has them.
    unigrams, backoffs : ndarray of shape (n_words,)
        Each word's log-probability and back-off weight.
    pairs : ndarray of shape (n_pairs, 2)
        The listed pairs, as indices into `words`.
    bigrams : ndarray of shape (n_pairs,)
        The log-probability of each pair's second word, given its first.

    Examples
    --------
    >>> import pathlib
    >>> lines = ["\\data\\", "ngram 1=2", "\\1-grams:", "-0.301 yes", "-0.301 no", "\\end\\"]
    >>> _ = pathlib.Path("words.arpa").write_text("\n".join(lines))
    >>> bigram = fastem.io.read_arpa("words.arpa")
    >>> bigram.words, np.exp(bigram.unigrams).round(2)
    (['yes', 'no'], array([0.5, 0.5]))
    """

    words: list[str]
    unigrams: np.ndarray
    backoffs: np.ndarray
    pairs: np.ndarray
    bigrams: np.ndarray


def read_arpa(path: FilePath) -> Bigram:
    """Read the unigrams and bigrams of an ARPA file. Higher orders are left out, with a warning.

    Parameters
    ----------
    path : path
        A UTF-8 text file, compressed with gzip if its name ends in ".gz".

    Returns
    -------
    Bigram
        The model, in natural logarithms. A value of -99 in the file becomes -inf.
    """
    opener = gzip.open if os.fspath(path).lower().endswith(".gz") else open
    with reading(path), opener(path, "rt", encoding="utf-8-sig") as file:
        try:
            sizes, index, unigrams, bigrams = _parse(file)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"it is truncated, damaged or not a gzip file: {error}.") from None
        for order, entries in (1, unigrams), (2, bigrams):
            if len(entries) != sizes.get(order, 0):
                raise ValueError(
                    f"the header announces {sizes.get(order, 0)} {order}-grams, but there are "
                    f"{len(entries)} distinct ones. Is the file cut short?"
                )
    if max(sizes) > 2:
        warn(f"{os.fspath(path)!r} has order {max(sizes)}; only bigrams are used.", UserWarning)
    pairs = np.array(list(bigrams), np.int64).reshape(-1, 2)
    alone, backoffs = _natural(unigrams.values()).T
    return Bigram(list(index), alone, backoffs, pairs, _natural(bigrams.values()))


def _parse(lines: Iterable[str]) -> tuple[dict[int, int], dict[str, int], dict, dict]:
    """Return the announced sizes, the words' indices, and the entries of the first two orders."""
    sizes: dict[int, int] = {}
    index: dict[str, int] = {}
    unigrams, bigrams, order = {}, {}, 0
    for number, line in enumerate(lines, 1):
        if not (fields := line.split()):
            continue
        try:
            if section := fields[0][0] == "\\" and re.fullmatch(r"\\(\d+)-grams:", fields[0]):
                order = int(section[1])
            if order > 2 or fields[0] == "\\end\\":
                break
            if order == 0 and (size := re.match(r"\s*ngram\s+(\d+)\s*=\s*(\d+)", line)):
                sizes[int(size[1])] = int(size[2])
            elif order == 1 and not section:
                word = index.setdefault(fields[1], len(index))
                unigrams[word] = _logarithm(fields[0]), _logarithm((*fields, "0")[2])
            elif order == 2 and not section:
                bigrams[index[fields[1]], index[fields[2]]] = _logarithm(fields[0])
        except KeyError as error:
            raise ValueError(f"line {number}: {error} is not among the unigrams.") from None
        except (IndexError, ValueError):
            raise ValueError(
                f"line {number}, {line.strip()[:80]!r}, is not a valid {order}-gram. Expected a "
                "log-probability, then the words."
            ) from None
    if not sizes or not unigrams:
        raise ValueError("expected an ARPA file, with a \\data\\ header and a list of \\1-grams:.")
    return sizes, index, unigrams, bigrams


def _logarithm(text: str) -> float:
    if not (value := float(text)) < math.inf:
        raise ValueError
    return value


def _natural(common: Iterable) -> np.ndarray:
    values = np.array(list(common), float)
    return np.where(values > -99, values * math.log(10), -np.inf)
