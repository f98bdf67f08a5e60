"""Word error rates."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .acoustic.lexicon import tokens

Text = str | Sequence[str]


class WordErrors(NamedTuple):
    """The fewest edits that turn references into hypotheses, and the references' words."""

    substitutions: int
    deletions: int
    insertions: int
    n_words: int

    @property
    def rate(self) -> float:
        """The errors for each word of the references."""
        return (self.substitutions + self.deletions + self.insertions) / self.n_words


def word_error_rate(
    references: str | Iterable[Text], hypotheses: str | Iterable[Text]
) -> WordErrors:
    """Count the word errors of some utterances together. Words must match exactly.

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
    >>> word_error_rate(["one two three", "four"], ["one three", "for"]).rate
    0.5
    """
    said, heard = (
        [tokens(text) for text in ([side] if isinstance(side, str) else side)]
        for side in (references, hypotheses)
    )
    if len(said) != len(heard):
        raise ValueError(f"There are {len(said)} references, but {len(heard)} hypotheses.")
    if not any(said):
        raise ValueError("The references have no words, so there is no rate.")
    return WordErrors(*np.sum(list(map(_errors, said, heard)), axis=0).tolist())


def _errors(said: list[str], heard: list[str]) -> tuple[int, int, int, int]:
    """Find the edit distance row by row. A cost is `unit` an error, and 1 more a substitution."""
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
