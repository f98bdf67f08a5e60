"""Lists of verification trials, and their scores."""

import collections
import itertools
import math
import os
import stat
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn, TextIO

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import MaybeNone
from ..data.checks import check_array
from .text import FilePath, check_key, read_records, reading, write_text

_WORDS = {"target": True, "nontarget": False, "non-target": False, "tgt": True, "imp": False}
_DIGITS = {"1": True, "0": False}
_STYLES = "'enrol test', 'enrol test target|nontarget' or '1|0 enrol test'"
_LINES_AT_ONCE = 1 << 14


class Trials(NamedTuple):
    r"""A list of verification trials. Each compares an enrolled speaker with a test utterance.

    Attributes
    ----------
    enrol_keys, test_keys : list of str
        The distinct names on each side.
    pairs : ndarray of shape (n_trials, 2)
        For each trial, an index into `enrol_keys` and an index into `test_keys`.
    is_target : ndarray of shape (n_trials,), or None
        Whether the two sides of each trial are the same speaker; None if that is not known.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("trials").write_text("ann call1 target\nann call2 nontarget\n")
    >>> trials = fastem.io.read_trials("trials")
    >>> trials.enrol_keys, trials.pairs.tolist(), trials.is_target.tolist()
    (['ann'], [[0, 0], [0, 1]], [True, False])
    """

    enrol_keys: list[str]
    test_keys: list[str]
    pairs: np.ndarray
    is_target: np.ndarray | MaybeNone = None


def read_trials(path: FilePath) -> Trials:
    """Read a list of verification trials.

    Parameters
    ----------
    path : path
        A file with lines of "enrol test target|nontarget", "1|0 enrol test" or "enrol test".

    Returns
    -------
    Trials
        The trials in the file's order, with their labels if it has any.
    """
    fields = _first_fields(path, (2, 3), _STYLES)
    words, codes = _read_columns(path, len(fields), _STYLES)
    if len(fields) == 2:
        return Trials(words[0], words[1], codes.astype(np.int64))
    styles = [(2, _WORDS), (0, _DIGITS), (2, _DIGITS)]
    styles = [(at, labels) for at, labels in styles if fields[at].lower() in labels] or styles[:1]
    fitting = [(at, labels) for at, labels in styles if all(w.lower() in labels for w in words[at])]
    if not fitting:
        at, labels = styles[0]
        _find_fault(path, lambda fields: fields[at].lower() in labels, _STYLES + " throughout")
    if len(fitting) > 1 and fitting[0][1] is _DIGITS:
        with reading(path):
            raise ValueError(
                "the first or the last column could be the label. Write the labels as 'target' "
                "and 'nontarget'."
            )
    at, labels = fitting[0]
    is_target = np.array([labels[word.lower()] for word in words.pop(at)])[codes[:, at].astype(int)]
    return Trials(words[0], words[1], np.delete(codes, at, axis=1).astype(np.int64), is_target)


def read_scores(path: FilePath, trials: Trials) -> np.ndarray:
    """Read the scores of verification trials.

    Parameters
    ----------
    path : path
        A file with lines of "enrol test score" or "score enrol test", in any order. It may also
        hold the scores of other trials.
    trials : Trials
        The trials to look up. It is an error if one of them is not in the file.

    Returns
    -------
    ndarray of shape (n_trials,)
        The scores, in the order of `trials`. NaN marks a trial that could not be scored.
    """
    layout = "'enrol test score' or 'score enrol test'"
    fields = _first_fields(path, (3,), layout)
    is_first = fields[1] in trials.enrol_keys and fields[0] not in trials.enrol_keys
    at = 0 if _is_score(fields[0]) and (is_first or not _is_score(fields[2])) else 2
    words, table = _read_columns(path, 3, layout, at)
    del words[at]
    scores, codes = table[:, at], np.delete(table, at, axis=1).astype(np.int64)
    found = codes[:, 0] * len(words[1]) + codes[:, 1]
    order = np.argsort(found, kind="stable")
    found, scores = found[order], scores[order]

    def renumbered(side: int, keys: list[str]) -> np.ndarray:
        index = {word: code for code, word in enumerate(words[side])}
        return np.array([index.get(key, -1) for key in keys])[trials.pairs[:, side]]

    enrol, test = renumbered(0, trials.enrol_keys), renumbered(1, trials.test_keys)
    wanted = np.where((enrol < 0) | (test < 0), -1, enrol * len(words[1]) + test)
    places = np.searchsorted(found, wanted).clip(max=len(found) - 1)
    is_same = np.isclose(scores[1:], scores[:-1], rtol=0, atol=0, equal_nan=True)
    clashes = found[1:][(found[1:] == found[:-1]) & ~is_same]
    faults = {"no score": found[places] != wanted, "two scores": np.isin(wanted, clashes)}
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            e, t = trials.pairs[is_faulty.argmax()]
            with reading(path):
                raise ValueError(
                    f"{is_faulty.sum()} of the trials have {fault}; the first is "
                    f"'{trials.enrol_keys[e]} {trials.test_keys[t]}'."
                )
    return scores[places]


def write_scores(target: FilePath | TextIO, trials: Trials, scores: ArrayLike) -> None:
    """Write lines of "enrol test score", with seven significant digits.

    Parameters
    ----------
    target : path or open text file
        Where to write.
    trials : Trials
        The trials that were scored.
    scores : array-like of shape (n_trials,)
        NaN marks a trial that could not be scored, and is written as "nan".
    """
    scores = np.asarray(scores, float)
    check_array("scores", np.where(np.isnan(scores), 0, scores), (len(trials.pairs),))
    enrol, test = (
        np.array([check_key("A key", key).replace("%", "%%") + end for key in keys], object)
        for keys, end in ((trials.enrol_keys, " "), (trials.test_keys, " %.7g\n"))
    )

    def pieces() -> Iterator[str]:
        for first in range(0, len(scores), _LINES_AT_ONCE):
            some = slice(first, first + _LINES_AT_ONCE)
            parts = np.column_stack([enrol[trials.pairs[some, 0]], test[trials.pairs[some, 1]]])
            yield "".join(parts.ravel().tolist()) % tuple(scores[some].tolist())

    write_text(target, pieces())


def _first_fields(path: FilePath, counts: tuple[int, ...], layout: str) -> list[str]:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise ValueError(f"{os.fspath(path)!r} is read twice, so it must be a file, not a pipe.")
    fields = next(read_records(path, str.split), None)
    if fields is None:
        with reading(path):
            raise ValueError("there are no trials.")
    if len(fields) not in counts:
        _find_fault(path, lambda fields: False, layout)
    return fields


def _read_columns(
    path: FilePath, n_columns: int, layout: str, score_column: int | None = None
) -> tuple[list[list[str]], np.ndarray]:
    """Return each column's distinct words, and a table of their indices and of any scores."""
    indices: list[dict] = [
        collections.defaultdict(itertools.count().__next__) for _ in range(n_columns)
    ]
    converters: Any = {
        at: index.__getitem__ for at, index in enumerate(indices) if at != score_column
    }
    try:
        with open(path, encoding="utf-8-sig") as file:
            lines = map(str.lstrip, file, itertools.repeat("\ufeff"))
            table = np.loadtxt(lines, comments=None, converters=converters, ndmin=2)
        if np.isinf(table).any() or any("\0" in "".join(index) for index in indices):
            raise ValueError
    except ValueError:
        _find_fault(
            path,
            lambda fields: (
                len(fields) == n_columns
                and (score_column is None or _is_score(fields[score_column]))
            ),
            layout + " throughout",
        )
    return [list(index) for index in indices], table


def _find_fault(path: FilePath, is_right: Callable[[list[str]], bool], layout: str) -> NoReturn:
    """Go through a faulty file again, slowly, to name the line."""

    def check(line: str) -> None:
        if not is_right(line.split()):
            raise ValueError(f"expected {layout}, with spaces between the fields.")

    collections.deque(read_records(path, check), 0)
    with reading(path):
        raise ValueError(f"expected {layout}.")


def _is_score(text: str) -> bool:
    try:
        return not math.isinf(float(text))
    except ValueError:
        return False
