"""The diarization error rate."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from ..data.checks import check_array, check_number, require_all

Turns = Iterable[tuple[float, float, Hashable]]


@dataclass(frozen=True)
class DiarizationErrors:
    """The result of `diarization_error_rate`. Times are in seconds, and count once per speaker.

    Attributes
    ----------
    missed, false_alarm, confusion : float
    total : float
        The speech in the reference that was scored.
    collar, skip_overlap
        The rules that it was scored by.
    """

    missed: float
    false_alarm: float
    confusion: float
    total: float
    collar: float
    skip_overlap: bool

    @property
    def rate(self) -> float:
        """The errors as a share of `total`. If that is 0, any error gives 1."""
        errors = self.missed + self.false_alarm + self.confusion
        return errors / self.total if self.total else float(errors > 0)

    def __float__(self) -> float:
        return self.rate

    def __str__(self) -> str:
        overlap = "left out" if self.skip_overlap else "scored"
        return (
            f"DER {self.rate:.2%} (collar {self.collar:g} s each side, overlap {overlap}): "
            f"{self.missed:.2f} s missed, {self.false_alarm:.2f} s false alarm and "
            f"{self.confusion:.2f} s confused, in {self.total:.2f} s of speech"
        )


def diarization_error_rate(
    reference: Turns | Mapping[str, Turns],
    hypothesis: Turns | Mapping[str, Turns],
    *,
    collar: float = 0.0,
    skip_overlap: bool = False,
) -> DiarizationErrors:
    """Compare turns with the truth, under the pairing of speakers that agrees for longest.

    Parameters
    ----------
    reference, hypothesis : list of (start, end, speaker), or a dict of such lists by recording
        A recording that the hypothesis lacks is all missed.
    collar : float
        The seconds to leave out on each side of each start and end in the reference, as in NIST's
        md-eval. pyannote.metrics takes twice this number.
    skip_overlap : bool
        Whether to leave out the times at which the reference has several speakers.

    Returns
    -------
    DiarizationErrors
    """
    collar = check_number("collar", collar)
    pairs: list[tuple[Any, Any]] = [(reference, hypothesis)]
    if isinstance(reference, Mapping) and isinstance(hypothesis, Mapping):
        if unknown := [name for name in hypothesis if name not in reference]:
            raise ValueError(f"The hypothesis has recording {unknown[0]!r}; the reference has not.")
        pairs = [(turns, hypothesis.get(name, ())) for name, turns in reference.items()]
    elif isinstance(reference, Mapping) or isinstance(hypothesis, Mapping):
        raise ValueError("reference and hypothesis must both be lists of turns, or both be dicts.")
    times = sum((_errors(*pair, collar, skip_overlap) for pair in pairs), np.zeros(4))
    missed, false_alarm, confusion, total = times.tolist()
    return DiarizationErrors(missed, false_alarm, confusion, total, collar, bool(skip_overlap))


def _errors(reference: Turns, hypothesis: Turns, collar: float, skip_overlap: bool) -> np.ndarray:
    """Return one recording's missed, false, confused and total time."""
    truth, guess = _read("reference", reference), _read("hypothesis", hypothesis)
    collars = truth[0].reshape(-1, 1) + np.array([-collar, collar])
    cuts = np.unique(np.vstack([truth[0], guess[0], collars, [[0, 1]]]))
    true, guessed = _activity(*truth, cuts), _activity(*guess, cuts)
    n_true, n_guessed = true.sum(axis=0), guessed.sum(axis=0)
    is_scored = _activity(collars, np.zeros(len(collars), int), cuts).sum(axis=0) == 0
    if skip_overlap:
        is_scored &= n_true < 2
    durations = np.diff(cuts)
    durations *= is_scored & (durations > 1e-9)  # not the slivers that rounding leaves
    shared = (true.multiply(durations) @ guessed.T).toarray()
    correct = shared[scipy.optimize.linear_sum_assignment(shared, maximize=True)].sum()
    paired = np.minimum(n_true, n_guessed)
    missed, false, both, total = [n_true - paired, n_guessed - paired, paired, n_true] @ durations
    return np.array([missed, false, max(0, round(both - correct, 9)), total])


def _read(name: str, turns: Turns) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and ends, (n, 2), and speakers from 0, (n,), of the turns that last."""
    numbers: dict[Hashable, int] = {}
    try:
        rows = [(start, end, numbers.setdefault(who, len(numbers))) for start, end, who in turns]
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold turns, each (start, end, speaker).") from None
    table = check_array(name, rows).reshape(-1, 3)
    durations = table[:, 1] - table[:, 0]
    require_all(durations >= 0, f"the duration of {name}", durations, "at least 0")
    return table[durations > 0, :2], table[durations > 0, 2].astype(int)


def _activity(
    spans: np.ndarray, speakers: np.ndarray, cuts: np.ndarray
) -> "scipy.sparse.csr_array":
    """Return a sparse matrix, (n_speakers, n_cuts - 1), with 1 where one speaks between cuts."""
    firsts, stops = np.searchsorted(cuts, spans).T
    sizes = stops - firsts
    columns = np.arange(sizes.sum()) + np.repeat(stops - sizes.cumsum(), sizes)
    places = np.repeat(speakers, sizes), columns
    shape = speakers.max(initial=0) + 1, len(cuts) - 1
    return scipy.sparse.csr_array((np.ones(len(columns)), places), shape).sign()
