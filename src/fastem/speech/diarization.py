"""Who spoke when, from a recording's embeddings."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.blas import serial_blas
from ..data.checks import check_array, check_integer, check_number, check_positive, require_all
from ..em import Result, run
from ..io import Turn
from ..subspace import PLDA
from .agglomeration import agglomerate, membership
from .speaker_hmm import Embeddings, Scales, SpeakerHMM

FIRST_CLUSTERS = 32
MOST_SPEAKERS = 256
LONG = 100 * FIRST_CLUSTERS  # embeddings
TOLERANCE = 1e-6  # nats per embedding
START_CONFIDENCE = 5.0  # VBx's log-odds for the speaker that a given start names
RELAXATIONS = 6  # halvings of the penalty, in search of `min_speakers`


@dataclass(frozen=True)
class Diarization:
    """The result of `diarize`.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Each embedding's speaker, numbered from 0 in order of appearance.
    posteriors : ndarray of shape (n, n_speakers)
    history : ndarray
        The lower bound on the log evidence (ELBO) at each iteration of the last fit.
    """

    labels: np.ndarray
    posteriors: np.ndarray
    history: np.ndarray

    @property
    def n_speakers(self) -> int:
        """How many speakers there are."""
        return self.posteriors.shape[1]

    def turns(self, windows: Any) -> list[Turn]:
        """Return the turns, given each embedding's start and end in seconds, (n, 2).

        Windows that overlap meet halfway. The speakers are named "speaker0", "speaker1" and so on.
        """
        if not len(self.labels) and not np.size(windows):
            return []
        windows = check_array("windows", windows, (len(self.labels), 2))
        starts, ends = windows.T
        is_ordered = np.diff(windows, axis=0, prepend=0) >= 0
        is_ordered[:, 1] &= ends >= starts
        require_all(is_ordered, "windows", windows, "starts and ends in order of time, from 0")
        touches = starts[1:] <= ends[:-1] + 1e-6
        middles = (starts[1:] + ends[:-1])[touches] / 2
        starts[1:][touches] = ends[:-1][touches] = middles
        firsts = np.flatnonzero(np.r_[True, ~touches | (np.diff(self.labels) != 0)])
        lasts = np.r_[firsts[1:], len(ends)] - 1
        return [
            Turn(float(starts[first]), float(ends[last]), f"speaker{self.labels[first]}")
            for first, last in zip(firsts, lasts, strict=True)
        ]


@serial_blas
def diarize(
    embeddings: Any,
    plda: PLDA,
    *,
    n_speakers: int | None = None,
    min_speakers: int | None = None,
    max_speakers: int | None = None,
    acoustic_scale: float = 0.3,
    speaker_penalty: float = 17.0,
    loop_probability: float = 0.99,
    labels_init: Any = None,
) -> Diarization:
    """Find the speakers of one recording by a Bayesian HMM (VBx; Landini and others, 2022).

    Parameters
    ----------
    embeddings : array-like of shape (n, D)
        In order of time. The defaults suit windows of about 1.5 s, four to the second.
    plda : PLDA
        Fitted to such embeddings. Its preprocessing applies, but not its `scoring_norm`.
    n_speakers, min_speakers, max_speakers : int, optional
        The number of speakers, or bounds on it. Within them, the evidence decides.
    acoustic_scale : float
        VBx's Fa, which multiplies the log-likelihoods. 1 suits independent embeddings.
    speaker_penalty : float
        VBx's Fb, which multiplies the cost of each voice. More gives fewer speakers.
    loop_probability : float
        That a turn goes on to the next embedding.
    labels_init : array-like of shape (n,), optional
        A first guess at the speakers. Within the bounds, the fit from there is plain VBx.

    Returns
    -------
    Diarization
        With no embeddings it has no speakers, whatever the bounds.
    """
    least, most = _bounds(n_speakers, min_speakers, max_speakers)
    scales = Scales(
        check_positive("acoustic_scale", acoustic_scale),
        check_positive("speaker_penalty", speaker_penalty),
        check_number("loop_probability", loop_probability, 0, 1),
    )
    if not isinstance(plda, PLDA):
        raise ValueError(f"plda must be a fastem.PLDA, not {type(plda).__name__}.")
    if np.shape(embeddings)[:1] == (0,):
        return Diarization(np.zeros(0, np.int64), np.zeros((0, 0)), np.zeros(0))
    if np.ndim(embeddings) != 2:
        raise ValueError(f"embeddings must have shape (n, D), not {np.shape(embeddings)}.")
    vectors = copy.copy(plda).set_params(scoring_norm=None).transform(embeddings)
    if len(vectors) < least:
        raise ValueError(f"{len(vectors)} embedding(s) are too few for {least} speakers.")
    data = Embeddings(vectors, plda.psi_)
    # Each direction is weighted by the share of its variance that tells speakers apart.
    points = data.linear / np.sqrt(1 + data.psi)

    if labels_init is None:
        start, fit = _search(data, points, scales, least, most)
    else:
        start = _read_start(labels_init, len(vectors))
        fit = _fit(SpeakerHMM.from_posteriors(start, data, scales), data)
    result = _within(most, fit, data)
    # The evidence is for too few speakers: ask less of it, and take the fewest that are allowed.
    for _ in range(RELAXATIONS):
        if result.n_speakers < least:
            scales = replace(scales, penalty=scales.penalty / 2)
            fit = _fit(SpeakerHMM.from_posteriors(start, data, scales), data)
            result = _within(least, fit, data)
    if result.n_speakers < least:
        return _ordered(membership(agglomerate(points, least)).toarray(), np.zeros(0))
    return result


def _bounds(exact: int | None, least: int | None, most: int | None) -> tuple[int, int]:
    given = {"n_speakers": exact, "min_speakers": least, "max_speakers": most}
    given = {name: check_integer(name, n, 1) for name, n in given.items() if n is not None}
    least, most = max(exact or 1, least or 1), min(exact or MOST_SPEAKERS, most or MOST_SPEAKERS)
    if least > MOST_SPEAKERS:
        raise ValueError(f"A recording can have at most {MOST_SPEAKERS} speakers, not {least}.")
    if least > most:
        raise ValueError(f"No number of speakers meets all of {given}.")
    return least, most


def _read_start(labels: Any, n: int) -> np.ndarray:
    """Return the softened posteriors, (n, S), for a user's labels."""
    if np.shape(labels) != (n,):
        raise ValueError(f"labels_init must have shape ({n},), but has shape {np.shape(labels)}.")
    names, codes = np.unique(labels, return_inverse=True)
    if len(names) > MOST_SPEAKERS:
        raise ValueError(f"labels_init names {len(names)} speakers; the most is {MOST_SPEAKERS}.")
    odds = np.exp(START_CONFIDENCE * np.eye(len(names)))
    return (odds / odds.sum(axis=1))[codes]


def _fit(model: SpeakerHMM, data: Embeddings) -> Result:
    return run(model, data, tol=TOLERANCE * len(data.linear))


def _search(
    data: Embeddings, points: np.ndarray, scales: Scales, least: int, most: int
) -> tuple[Any, Result]:
    """Return a start with clusters to spare, (n, S), and the fit from it."""
    n_clusters = min(max(FIRST_CLUSTERS, 2 * least), MOST_SPEAKERS)
    while True:
        start = membership(agglomerate(points, n_clusters))
        model = SpeakerHMM.from_posteriors(start, data, scales)
        # A fit purifies small clusters, but is slow to drop large ones and only draws them apart.
        fit = _fit(model.without_duplicates(least) if len(points) > LONG else model, data)
        while (model := fit.model.without_duplicates(least)) is not fit.model:
            fit = _fit(model, data)
        # If few clusters were dropped, others may hold several speakers.
        if 2 * min(len(model.counts), most) <= n_clusters or n_clusters == MOST_SPEAKERS:
            return start, fit
        n_clusters = min(2 * n_clusters, MOST_SPEAKERS)


def _within(most: int, fit: Result, data: Embeddings) -> Diarization:
    """Return the outcome of a fit, after merging speakers until there are no more than `most`."""
    while len(fit.model.counts) > most:
        model = fit.model
        # Halfway at a time, so that the embeddings can change hands without a fit for each merge.
        for _ in range((len(model.counts) - most + 1) // 2):
            model = model.with_one_fewer()
        fit = _fit(model, data)
    return _ordered(fit.model.smooth(data).posteriors, fit.history)


def _ordered(posteriors: np.ndarray, history: np.ndarray) -> Diarization:
    """Drop the speakers who are never the likeliest, and number the rest as they appear."""
    speakers, firsts = np.unique(posteriors.argmax(axis=1), return_index=True)
    posteriors = posteriors[:, speakers[np.argsort(firsts)]]
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    return Diarization(posteriors.argmax(axis=1), posteriors, history)
