"""Word error rates."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .acoustic.lexicon import tokens

Text = str | Sequence[str]


class WordErrors(NamedTuple):
    """The result of `word_error_rate`.

    Attributes
    ----------
    substitutions, deletions, insertions : int
        The smallest set of edits that turns the references into the hypotheses.
    n_words : int
        The number of words in the references.

    Examples
    --------
    >>> fastem.speech.word_error_rate("one two three", "one three")
    WordErrors(substitutions=0, deletions=1, insertions=0, n_words=3)
    """

    substitutions: int
    deletions: int
    insertions: int
    n_words: int

    @property
    def rate(self) -> float:
        """The number of errors divided by the number of words in the references."""
        return (self.substitutions + self.deletions + self.insertions) / self.n_words


def word_error_rate(
    references: str | Iterable[Text], hypotheses: str | Iterable[Text]
) -> WordErrors:
    """Count the word errors over one or more utterances. Words must match exactly.

    Of the alignments with the fewest errors, one with the most correct words is taken.

    Parameters
    ----------
    references, hypotheses : str or list
        One utterance's text, or for each utterance its text or its list of words.

    Returns
    -------
    WordErrors

    Examples
    --------
    >>> fastem.speech.word_error_rate(["one two three", "four"], ["one three", "for"]).rate
    0.5
    """
    said, heard = (
        [tokens(text) for text in ([side] if isinstance(side, str) else side)]
        for side in (references, hypotheses)
    )
    if len(said) != len(heard):
        raise ValueError(
            f"There are {len(said)} references, but {len(heard)} hypotheses. "
            "Pass one of each per utterance."
        )
    if not any(said):
        raise ValueError("The references have no words, so there is no rate.")
    return WordErrors(*np.sum(list(map(_errors, said, heard)), axis=0).tolist())


def _errors(said: list[str], heard: list[str]) -> tuple[int, int, int, int]:
    """Find the edit distance row by row. An error costs `unit`, and a substitution 1 more."""
    numbers = {word: number for number, word in enumerate(heard)}
    codes, unit = np.array([numbers[word] for word in heard], int), len(said) + 1
    costs = insertions = unit * np.arange(len(heard) + 1)
    for word in said:
        paired = costs[:-1] + (unit + 1) * (codes != numbers.get(word, -1))
        costs = costs + unit
        np.minimum(costs[1:], paired, out=costs[1:])
        costs = np.minimum.accumulate(costs - insertions) + insertions
    n_errors, substitutions = divmod(int(costs[-1]), unit)
    deletions = (n_errors - substitutions + len(said) - len(heard)) // 2
    return substitutions, deletions, n_errors - substitutions - deletions, len(said)
