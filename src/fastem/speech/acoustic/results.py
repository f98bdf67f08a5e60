"""Best paths, as words and phones with their times."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import scipy

from ...inference.graph import NO_PARAMETER, SILENT, Graphs
from ...io.features import FRAMES_PER_SECOND
from .corpus import Corpus
from .lexicon import UNKNOWN
from .model import PhoneModel
from .networks import Network


class Interval(NamedTuple):
    """A word or a phone, with its times.

    Attributes
    ----------
    start, end : float
        In seconds from the start of the utterance.
    text : str
        The word or the phone.

    Examples
    --------
    >>> word = fastem.speech.Interval(0.25, 0.75, "hello")
    >>> word.end - word.start
    0.5
    """

    start: float
    end: float
    text: str


@dataclass(frozen=True, eq=False)
class Alignment:
    """The words and phones of an utterance, with their times.

    `AcousticModel.align` and `AcousticModel.decode` return it.

    Attributes
    ----------
    words : list of Interval
        Each is (start, end, text). Pauses are left out.
    phones : list of Interval
        They cover the whole utterance. A pause is "sil", and unknown speech is "spn".
    confidences : ndarray of shape (n_words,)
        From 0 to 1. Above 0.5, a word's own model fits its frames better than a general model of
        speech does.
    duration : float
        The length of the utterance in seconds.
    log_likelihood : float
        The joint log-probability of the frames and the best path; -inf if there is no path.
    problem : str or None
        Why the transcript seems not to fit the audio, or None if it seems to fit.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(np.repeat([0, 5, 0], 20)[:, None], 1, (60, 3)) for _ in range(10)]
    >>> model = fastem.speech.AcousticModel({"ah": [["AA"]]}).fit(X, ["ah"] * 10)
    >>> alignment = model.align(X[0], "ah")
    >>> [phone.text for phone in alignment.phones], alignment.duration, alignment.problem
    (['sil', 'AA', 'sil'], 0.6, None)
    """

    words: list[Interval]
    phones: list[Interval]
    confidences: np.ndarray
    duration: float
    log_likelihood: float
    problem: str | None = None

    @property
    def text(self) -> str:
        """The words, with spaces between them."""
        return " ".join(word.text for word in self.words)


def no_alignment(duration: float, problem: str) -> Alignment:
    """Return the result for an utterance that no path explains."""
    return Alignment([], [], np.zeros(0), duration, -np.inf, problem)


class Path(NamedTuple):
    """An utterance's best path.

    Attributes
    ----------
    alignment : Alignment
    leads : ndarray of shape (n_words,)
        Each word's log-likelihood ratio against the general speech model.
    asides : list of Interval
        Speech that belongs to no word.
    links : ndarray of shape (n_words,)
        Each word's link in the network that was searched.
    """

    alignment: Alignment
    leads: np.ndarray
    asides: list[Interval]
    links: np.ndarray


def joined_paths(paths: list[Path]) -> Path:
    """Join the paths through consecutive parts of a recording."""
    parts, leads, asides, links = zip(*paths, strict=True)
    *origins, duration = np.cumsum([0, *(part.duration for part in parts)]).round(2).tolist()

    def shifted(lists: Iterable[list[Interval]]) -> list[Interval]:
        return [
            Interval(round(origin + start, 2), round(origin + end, 2), text)
            for origin, intervals in zip(origins, lists, strict=True)
            for start, end, text in intervals
        ]

    alignment = Alignment(
        shifted(part.words for part in parts),
        shifted(part.phones for part in parts),
        np.concatenate([part.confidences for part in parts]),
        duration,
        sum(part.log_likelihood for part in parts),
    )
    return Path(alignment, np.concatenate(leads), shifted(asides), np.concatenate(links))


def best_paths(
    model: PhoneModel,
    data: Corpus,
    items: slice,
    network: Network,
    is_word: np.ndarray,
    **options: Any,
) -> Iterator[Path]:
    """Search a block of utterances. `is_word` says which of the network's links are words."""
    edges = data.edges[items.start : items.stop + 1] - data.edges[items.start]
    arcs, emitted = np.full(edges[-1], -1), np.zeros(edges[-1], model.precision(data))
    options.update(sums_paths=False, arcs=arcs, emitted=emitted)
    scores = model.search(data, items, network.graphs, **options).log_likelihoods
    general = np.zeros_like(emitted)
    model.search(data, items, _any_speech(model), sums_paths=False, emitted=general)

    kinds, states = np.divmod(arcs, len(network.links))
    is_entered, is_cut = kinds == 1, np.zeros(len(arcs), bool)
    is_cut[edges[:-1]] = True
    phones, places = np.divmod(network.hmm_states[states], model.n_states)
    starts = np.flatnonzero(is_cut | is_entered & (places == 0))
    all_phones, own_phones = _intervals(starts, edges, phones[starts], model.lexicon.phones)

    starts = np.flatnonzero(is_cut | is_entered & network.is_first[states])
    links = network.links[states[starts]]
    spans, own_spans = _intervals(starts, edges, network.words[links], model.lexicon.words)
    is_aside, is_word = ~is_word[links] & (network.words[links] == UNKNOWN), is_word[links]
    leads = np.add.reduceat(emitted - general, starts, dtype=float)
    confidences = scipy.special.expit(leads / np.diff(starts, append=len(arcs)))

    durations = (np.diff(edges) / FRAMES_PER_SECOND).tolist()
    for i, (score, duration) in enumerate(zip(scores.tolist(), durations, strict=True)):
        if score == -np.inf:
            problem = f"{duration:g} s of audio is too short for the words"
            yield Path(no_alignment(duration, problem), np.zeros(0), [], links[:0])
            continue
        own = own_spans[i]
        words, asides = (list(compress(spans[own], mask[own])) for mask in (is_word, is_aside))
        sure = confidences[own][is_word[own]]
        alignment = Alignment(words, all_phones[own_phones[i]], sure, duration, score)
        yield Path(alignment, leads[own][is_word[own]], asides, links[own][is_word[own]])


def _any_speech(model: PhoneModel) -> Graphs:
    """Return the graph that stays in the general mixture."""
    components = np.array([SILENT, UNKNOWN * model.n_states, SILENT])
    arcs = np.array([0, 1, 1]), np.array([1, 1, 2]), np.zeros(3), np.full(3, NO_PARAMETER)
    return Graphs(components, *arcs, starts=np.array([0]), ends=np.array([2]))


def _intervals(
    starts: np.ndarray, edges: np.ndarray, numbers: np.ndarray, names: list[str]
) -> tuple[list[Interval], list[slice]]:
    """Return the intervals that begin at the rows `starts`, and each utterance's slice of them."""
    origins = edges[np.searchsorted(edges, starts, side="right") - 1]
    times = (np.array([starts, np.append(starts[1:], edges[-1])]) - origins) / FRAMES_PER_SECOND
    texts = [names[number] for number in numbers.tolist()]
    firsts = np.searchsorted(starts, edges).tolist()
    return list(map(Interval, *times.tolist(), texts)), list(map(slice, firsts, firsts[1:]))
