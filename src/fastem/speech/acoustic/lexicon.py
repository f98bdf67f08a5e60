"""A pronouncing dictionary whose words and phones are numbered."""

import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...emissions.compiled import cached
from ...io.lexicons import read_lexicon
from ...io.text import FilePath
from ...storage.files import Storable

Entries = Mapping[str, Sequence[Sequence[str]]]

# Word 0 is a pause, and word 1 is speech without a pronunciation. Phones 0 and 1 belong to them,
# and have the names used by Kaldi and the Montreal Forced Aligner.
PAUSE, UNKNOWN = 0, 1
OWN_PHONES = ("sil", "spn")

# Word boundaries without a space. A dash or an ellipsis always separates two words. A hyphen, slash
# or comma may be part of a word, and before a digit it is part of a number.
_BREAK = r"(?<=[\u2013\u2014\u2026])(?=\w)|(?<=--|\.\.)(?=\w)"
_AFTER_BREAK = re.compile(_BREAK)
_AFTER_JOINT = re.compile(_BREAK + r"|(?<=[-\u2010\u2011/,;:!?])(?=[^\W\d])")


class Lexicon(Storable):
    """A pronouncing dictionary.

    Attributes
    ----------
    phones : list of str
    spellings : str
        The words, one on each line. One string is quicker to store than a list.
    word_edges : ndarray of shape (n_words + 1,)
        The index of each word's first pronunciation, followed by the number of pronunciations.
    pronunciation_edges : ndarray of shape (n_pronunciations + 1,)
        The index in `sounds` at which each pronunciation starts, followed by the total length.
    sounds : ndarray
        The phones of all the pronunciations, end to end.
    """

    phones: list[str]
    spellings: str
    word_edges: np.ndarray
    pronunciation_edges: np.ndarray
    sounds: np.ndarray

    def __init__(self, entries: Entries, phones: Sequence[str] | None = None) -> None:
        """Index the entries. If `phones` is given, no other phone is allowed."""
        variants: list[list[tuple[str, ...]]] = [[(phone,)] for phone in OWN_PHONES]
        variants += [_pronunciations(word, own) for word, own in entries.items()]
        pronunciations = [sounds for own in variants for sounds in own]
        used = {phone for sounds in pronunciations for phone in sounds}
        aliases = {phone: phone.lower() for phone in used if phone.lower() in OWN_PHONES}
        self.phones = list(phones or [*OWN_PHONES, *sorted(used - set(aliases))])
        numbers = {phone: number for number, phone in enumerate(self.phones)}
        numbers |= {alias: numbers[phone] for alias, phone in aliases.items()}
        if new := sorted(used - set(numbers)):
            raise ValueError(
                f"The model has no phone {new[0]!r}. Use only its phones: {' '.join(self.phones)}."
            )
        self.spellings = "\n".join(["", "", *entries])
        self.word_edges = np.cumsum([0, *map(len, variants)])
        self.pronunciation_edges = np.cumsum([0, *map(len, pronunciations)])
        self.sounds = np.array([numbers[phone] for own in pronunciations for phone in own])

    @property
    @cached
    def words(self) -> list[str]:
        """The spelling of each word."""
        return self.spellings.split("\n")

    def entries(self) -> dict[str, list[list[str]]]:
        """Return each word's pronunciations."""
        sounds = [self.phones[phone] for phone in self.sounds.tolist()]
        variants = _cut(sounds, self.pronunciation_edges)
        return dict(list(zip(self.words, _cut(variants, self.word_edges), strict=True))[2:])

    def extended(self, entries: Entries) -> "Lexicon":
        """Return a lexicon with further words and pronunciations, of the same phones."""
        merged: dict[str, Any] = self.entries()
        for word, own in entries.items():
            merged[word] = [*merged.get(word, []), *_pronunciations(word, own)]
        return Lexicon(merged, self.phones)

    @cached
    def _numbers(self) -> dict[str, int]:
        """Return the words' numbers, by their own spelling or else by its folded form."""
        exact = {word: number for number, word in enumerate(self.words) if word}
        return {folded(word): exact[word] for word in reversed(exact)} | exact

    def find(self, word: str) -> int:
        """Return a word's index, or `UNKNOWN`. The exact spelling is tried first."""
        numbers = self._numbers()
        if (number := numbers.get(word)) is not None:
            return number
        # The nearest punctuation mark on either side may belong to the word: "'em," or "(a.m.)".
        first = word.index(core := bare(word))
        starts, stop = (max(first - 1, 0), first), first + len(core)
        parts = [word, *(word[start:end] for start in starts for end in (stop + 1, stop))]
        forms = (form for part in parts for form in (part, folded(part)))
        return next((numbers[form] for form in forms if form in numbers), UNKNOWN)

    def split(self, transcript: str | Iterable[str]) -> list[str]:
        """Return a transcript's words. Lone punctuation is dropped, unless it is in the lexicon."""
        listed = self._numbers()
        return [
            word
            for token in tokens(transcript)
            for word in ([token] if token in listed else self._parts(token))
        ]

    def _parts(self, token: str) -> list[str]:
        """Split an unlisted token, such as "twenty-one", if all its parts are listed."""
        for parts in ([token], _AFTER_BREAK.split(token), _AFTER_JOINT.split(token)):
            words = list(filter(bare, parts))
            if UNKNOWN not in map(self.find, words):
                return words
        return list(filter(bare, _AFTER_BREAK.split(token)))

    def unknown(self, transcripts: Iterable[str | Iterable[str]]) -> list[str]:
        """Return the words that are not in the lexicon, the most frequent first."""
        counts = Counter(word for transcript in transcripts for word in self.split(transcript))
        return [word for word, _ in counts.most_common() if self.find(word) == UNKNOWN]

    def spoken_words(self) -> list[str]:
        """Return the words, except those that stand for a pause or for unknown speech."""
        highest = np.maximum.reduceat(self.sounds, self.pronunciation_edges[self.word_edges[:-1]])
        return list(itertools.compress(self.words, highest > UNKNOWN))

    def n_sounds(self) -> np.ndarray:
        """Return the number of phones in each word's shortest pronunciation."""
        return np.minimum.reduceat(np.diff(self.pronunciation_edges), self.word_edges[:-1])


def read_entries(lexicon: FilePath | Entries) -> Entries:
    """Return the entries of a file or a dict."""
    if isinstance(lexicon, str | os.PathLike):
        return read_lexicon(lexicon)
    if not isinstance(lexicon, Mapping) or not lexicon:
        raise ValueError(
            "lexicon must be a path, or a dict from each word to its pronunciations, such as "
            "{'to': [['T', 'UW'], ['T', 'AH']]}."
        )
    return lexicon


def whole_words(transcripts: Iterable[str | Iterable[str]]) -> Entries:
    """Return entries in which each word of the transcripts is a phone of its own."""
    distinct = {token for transcript in transcripts for token in tokens(transcript)}
    words = sorted({bare(part) for token in distinct for part in _AFTER_BREAK.split(token)} - {""})
    return {word: [[word]] for word in {folded(word): word for word in words}.values()}


def tokens(transcript: str | Iterable[str]) -> list[str]:
    """Cut a text, or a list of words, at white space."""
    try:
        return (transcript if isinstance(transcript, str) else " ".join(transcript)).split()
    except TypeError:
        raise ValueError(
            f"A transcript must be text, or a list of words, not {transcript!r}."
        ) from None


def plain_words(transcript: str) -> list[str]:
    """Return the words without their case or punctuation, and with compounds taken apart."""
    parts = (part for token in tokens(transcript) for part in _AFTER_JOINT.split(token))
    return [folded(word) for word in map(bare, parts) if word]


def folded(word: str) -> str:
    """Return a word without its case or invisible marks, and with standard accents and "'"."""
    visible = "".join(c for c in word if unicodedata.category(c) != "Cf")
    return unicodedata.normalize("NFC", visible.casefold()).replace("\u2019", "'")


def bare(word: str) -> str:
    """Return a word without the punctuation around it. Square brackets mark noises, and stay."""
    marks = (c for c in word if unicodedata.category(c).startswith(("P", "Cf")))
    return word.strip("".join(c for c in marks if c not in "[]&%#@"))


def _pronunciations(word: object, variants: Any) -> list[tuple[str, ...]]:
    """Check a word's entry, and return its distinct pronunciations."""
    if not isinstance(word, str) or word.split() != [word]:
        raise ValueError(f"The lexicon's words must be text without spaces, not {word!r}.")
    is_listed = isinstance(variants, list | tuple) and len(variants) > 0
    if not is_listed or not all(isinstance(own, list | tuple) and own for own in variants):
        raise ValueError(
            f"The lexicon's entry for {word!r} must be a list of pronunciations, each a list of "
            f"phones, such as [['T', 'UW'], ['T', 'AH']]; but it is {variants!r}."
        )
    return list(dict.fromkeys(tuple(map(str, own)) for own in variants))


def _cut(items: list, edges: np.ndarray) -> list[list]:
    return [items[first:stop] for first, stop in itertools.pairwise(edges)]
