"""The diarization error rate."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy

from ..data.checks import check_array, check_choice, check_number, require_all

Turns = Iterable[tuple[float, float, Hashable]]
Regions = Iterable[Sequence[Any]]
_EVERYWHERE = np.array([[-1e18, 1e18]])
# md-eval's: the RTTM lines that set the default extent, and the seconds left out around a NON-LEX.
_EXTENT_TYPES = "SEGMENT", "SU", "EDIT", "FILLER", "IP", "CB", "A/P", "LEXEME", "NON-LEX"
_NOISE_MARGIN = 0.5


@dataclass(frozen=True)
class DiarizationErrors:
    """The result of `diarization_error_rate`.

    Times are in seconds. Overlapping speech counts once for each speaker.

    Attributes
    ----------
    missed : float
        Speech in the reference that the hypothesis lacks.
    false_alarm : float
        Speech in the hypothesis that the reference lacks.
    confusion : float
        Speech that was given to the wrong speaker.
    total : float
        All the speech in the reference that was scored.
    collar : float
        The collar that was used.
    skip_overlap : bool
        Whether overlapping speech was left out.
    convention : {"pyannote", "md-eval"}
        The scoring rules that were used.

    Examples
    --------
    >>> errors = fastem.speech.diarization_error_rate([(0, 8, "ann")], [(0, 6, "speaker0")])
    >>> errors.missed, errors.rate
    (2.0, 0.25)
    """

    missed: float
    false_alarm: float
    confusion: float
    total: float
    collar: float
    skip_overlap: bool
    convention: Literal["pyannote", "md-eval"] = "pyannote"

    @property
    def rate(self) -> float:
        """The errors as a share of `total`. If that is 0, any error gives 1."""
        errors = self.missed + self.false_alarm + self.confusion
        return errors / self.total if self.total else float(errors > 0)

    def __float__(self) -> float:
        return self.rate

    def __str__(self) -> str:
        overlap = "left out" if self.skip_overlap else "scored"
        overlap += ", as md-eval" if self.convention == "md-eval" else ""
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
    uem: Regions | Mapping[str, Regions] | None = None,
    convention: Literal["pyannote", "md-eval"] = "pyannote",
) -> DiarizationErrors:
    """Return the diarization error rate (DER) of some turns against the true ones.

    The speakers of the two sides are paired so as to maximise the time on which they agree.

    Parameters
    ----------
    reference, hypothesis : list of (start, end, speaker), or a dict of such lists by recording
        The true turns and the ones to score. If the hypothesis lacks a recording, all of that
        recording's speech counts as missed.
    collar : float
        The seconds to leave out on each side of each start and end in the reference, as in NIST's
        md-eval. pyannote.metrics takes twice this number.
    skip_overlap : bool
        Whether to leave out the times at which the reference has several speakers.
    uem : list of (start, end), or a dict of such lists by recording, optional
        The only times to score, as `fastem.io.read_uem` returns them. It must have every
        recording of the reference.
    convention : {"pyannote", "md-eval"}
        Which tool's result to reproduce. pyannote.metrics pairs speakers using only the scored
        times. NIST's md-eval pairs them before it removes collars and overlap. It also scores each
        channel separately, and skips the reference's NOSCORE and NON-LEX lines. Without `uem`, it
        ignores speech before the reference starts or after it ends. Only turns from
        `fastem.io.read_rttm` carry channels and those lines.

    Returns
    -------
    DiarizationErrors

    Examples
    --------
    >>> reference, found = [(0, 8, "ann")], [(0, 6, 1), (6, 10, 2)]
    >>> fastem.speech.diarization_error_rate(reference, found, uem=[(0, 8)]).rate
    0.25
    """
    collar = check_number("collar", collar)
    check_choice("convention", convention, ["pyannote", "md-eval"])
    is_nist, times = convention == "md-eval", np.zeros(4)
    for recording in _recordings(reference, hypothesis, uem):
        for part in _channels(*recording) if is_nist else [_whole(*recording)]:
            times += _errors(part, collar, skip_overlap, pairs_first=is_nist)
    missed, false_alarm, confusion, total = times.tolist()
    rules = collar, bool(skip_overlap), convention
    return DiarizationErrors(missed, false_alarm, confusion, total, *rules)


class _Part(NamedTuple):
    """Turns whose speakers are paired together, as `_read` returns them, and spans, (n, 2)."""

    truth: tuple[np.ndarray, np.ndarray]
    guess: tuple[np.ndarray, np.ndarray]
    included: np.ndarray
    excluded: np.ndarray = np.zeros((0, 2))
    noises: np.ndarray = np.zeros((0, 2))  # left out as collars are


def _recordings(reference: Any, hypothesis: Any, uem: Any) -> list[tuple[Any, Any, Any]]:
    """Return each recording's reference, hypothesis and regions."""
    is_keyed = isinstance(reference, Mapping)
    if isinstance(hypothesis, Mapping) != is_keyed:
        raise ValueError("reference and hypothesis must both be lists of turns, or both be dicts.")
    if uem is not None and isinstance(uem, Mapping) != is_keyed:
        raise ValueError("reference and uem must both be lists, or both be dicts by recording.")
    if not is_keyed:
        return [(reference, hypothesis, uem)]
    if unknown := [name for name in hypothesis if name not in reference]:
        raise ValueError(
            f"The hypothesis has recording {unknown[0]!r}; the reference has not. "
            "Use the same names in both."
        )
    if uem is not None and (unknown := [name for name in reference if name not in uem]):
        raise ValueError(
            f"The reference has recording {unknown[0]!r}; uem has not. Add its regions to uem."
        )
    regions = uem or {}
    return [(own, hypothesis.get(name, ()), regions.get(name)) for name, own in reference.items()]


def _whole(reference: Turns, hypothesis: Turns, uem: Regions | None) -> _Part:
    included = _EVERYWHERE if uem is None else _spans("uem", uem)
    return _Part(_read("reference", reference), _read("hypothesis", hypothesis), included)


def _channels(reference: Turns, hypothesis: Turns, uem: Regions | None) -> Iterator[_Part]:
    """Yield each channel of a recording, with the times that md-eval scores in it."""
    marks = {kind: _by_channel(own) for kind, own in getattr(reference, "marks", {}).items()}
    truths, guesses, regions = map(_by_channel, [reference, hypothesis, () if uem is None else uem])
    if None in guesses | truths and len(names := {*truths, *guesses} - {None}) > 1:
        raise ValueError(
            f"Some turns have no channel, but others are on {len(names)} channels. "
            "Give a channel to every turn, or to none."
        )
    if None not in guesses | truths and (unknown := [own for own in guesses if own not in truths]):
        raise ValueError(
            f"The hypothesis has channel {unknown[0]!r}; the reference has not. "
            "Use the same names in both."
        )
    for channel, turns in truths.items():
        truth, guess = _read("reference", turns), _read("hypothesis", _on(channel, guesses))
        lines = {kind: _spans(kind, _on(channel, own)) for kind, own in marks.items()}
        none = np.zeros((0, 2))
        if uem is None:
            times = np.vstack([truth[0], *(lines.get(kind, none) for kind in _EXTENT_TYPES)])
            included = np.array([[times.min(), times.max()]]) if len(times) else none
        elif not len(included := _spans("uem", _on(channel, regions))) and regions:
            raise ValueError(
                f"The reference has channel {channel!r}; uem has not. Add its regions to uem."
            )
        noises = _widened(lines.get("NON-LEX", none), lines.get("LEXEME", none), truth[0])
        yield _Part(truth, guess, included, lines.get("NOSCORE", none), noises)


def _by_channel(items: Iterable[Any]) -> dict[str | None, list[Any]]:
    groups: dict[str | None, list[Any]] = {}
    for item in items:
        channel = getattr(item, "channel", None)
        groups.setdefault(None if channel is None else str(channel).lower(), []).append(item)
    return groups


def _on(channel: str | None, groups: dict[str | None, list[Any]]) -> list[Any]:
    """Return what is on a channel. Having no channel matches any."""
    names = groups if channel is None else (channel, None)
    return [item for name in names for item in groups.get(name, ())]


def _widened(noises: np.ndarray, words: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Add a margin to each noise, which stops at a word or at either end of a turn."""
    noises = noises[noises[:, 1] > noises[:, 0]]
    edges = np.unique(np.vstack([words, turns, _EVERYWHERE]))
    before = np.searchsorted(edges, noises[:, 0], "right") - 1
    after = np.searchsorted(edges, noises[:, 1])
    margins = np.minimum(abs(edges[np.c_[before, after]] - noises), _NOISE_MARGIN)
    return noises + margins * [-1, 1] * ~_covers(words, edges)[np.c_[before, after - 1]]


def _errors(part: _Part, collar: float, skip_overlap: bool, pairs_first: bool) -> np.ndarray:
    """Return the missed, false, confused and total time."""
    collars = part.truth[0].reshape(-1, 1) + np.array([-collar, collar])
    unscored = np.vstack([collars, part.noises])
    spans = [part.truth[0], part.guess[0], part.included, part.excluded, unscored, _EVERYWHERE]
    cuts = np.unique(np.vstack(spans))
    true, guessed = _activity(*part.truth, cuts), _activity(*part.guess, cuts)
    n_true, n_guessed = true.sum(axis=0), guessed.sum(axis=0)
    durations = np.diff(cuts)
    durations *= durations > 1e-9  # not the slivers that rounding leaves
    durations *= _covers(part.included, cuts) & ~_covers(part.excluded, cuts)
    scored = durations * ~_covers(unscored, cuts)
    if skip_overlap:
        scored *= n_true < 2
    shared, merits = (
        (true.multiply(times) @ guessed.T).toarray()
        for times in (scored, durations if pairs_first else scored)
    )
    correct = shared[scipy.optimize.linear_sum_assignment(merits, maximize=True)].sum()
    paired = np.minimum(n_true, n_guessed)
    missed, false, both, total = [n_true - paired, n_guessed - paired, paired, n_true] @ scored
    return np.array([missed, false, max(0, round(both - correct, 9)), total])


def _spans(name: str, regions: Regions) -> np.ndarray:
    """Return the starts and ends, (n, 2)."""
    try:
        rows = [(start, end) for start, end, *_ in regions]
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold regions, each (start, end).") from None
    spans = check_array(name, rows).reshape(-1, 2)
    durations = spans[:, 1] - spans[:, 0]
    require_all(durations >= 0, f"the duration of {name}", durations, "at least 0")
    return spans


def _read(name: str, turns: Turns) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and ends, (n, 2), and speakers from 0, (n,), of the non-empty turns."""
    numbers: dict[Hashable, int] = {}
    try:
        rows = [(start, end, numbers.setdefault(who, len(numbers))) for start, end, who in turns]
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold turns, each (start, end, speaker).") from None
    spans, speakers = _spans(name, rows), np.array([row[2] for row in rows], int)
    lasts = spans[:, 1] > spans[:, 0]
    return spans[lasts], speakers[lasts]


def _covers(spans: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Return whether any span covers each stretch between cuts, (n_cuts - 1,)."""
    starts, ends = (np.searchsorted(np.sort(times), cuts[:-1], "right") for times in spans.T)
    return starts > ends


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
