"""Who spoke when, from a recording's embeddings."""

import copy
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from .._core.blas import serial_blas
from ..aliases import Array
from ..data.checks import check_array, check_integer, check_number, check_positive, require_all
from ..em import Result, run
from ..estimator.threads import on_threads_of
from ..io import Turn
from ..subspace import PLDA
from .agglomeration import agglomerate, membership
from .neighbours import mixing
from .speaker_hmm import Embeddings, Scales, SpeakerHMM, ranked_pairs

FIRST_CLUSTERS = 32
MOST_SPEAKERS = 256
BOUNDS = "n_speakers", "min_speakers", "max_speakers"
VBX_PENALTY = 17.0
VBX_DIMENSIONS = 67  # sum(psi / (1 + psi)) of VBx's PLDA: its effective speaker dimensions
# Two clusters are merged if their cosine and their `mixing` both exceed these limits. Each limit is
# about halfway between the values that ES2005a shows within a speaker and between speakers.
LEAST_COSINE, LEAST_MIXING = 0.4, 0.06
OVERLAP = 5  # embeddings on each side, which share audio with the one between them
# The penalty grows beyond this many embeddings. With a higher value, speakers are split when
# ES2005a is repeated. With a lower one, a speaker with 10 s in an hour is lost.
SHORT = 1500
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
        The probability of each speaker for each embedding.
    history : ndarray of shape (n_iterations,)
        The evidence lower bound (ELBO) at each iteration of the last fit.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> embeddings = np.repeat(rng.normal(0, 2, (2, 32)), 60, axis=0) + rng.normal(size=(120, 32))
    >>> result = fastem.speech.diarize(embeddings)
    >>> windows = np.arange(120)[:, None] + [0, 1]
    >>> [(start, end) for start, end, speaker in result.turns(windows)]
    [(0.0, 60.0), (60.0, 120.0)]
    """

    labels: np.ndarray
    posteriors: np.ndarray
    history: np.ndarray

    @property
    def n_speakers(self) -> int:
        """How many speakers there are."""
        return self.posteriors.shape[1]

    def turns(self, windows: ArrayLike) -> list[Turn]:
        """Join consecutive windows of the same speaker into turns.

        Parameters
        ----------
        windows : array-like of shape (n, 2)
            The start and end of each embedding's window, in seconds. Where two windows overlap, the
            boundary is put in the middle of the overlap.

        Returns
        -------
        list of Turn
            The speakers are named "speaker0", "speaker1" and so on.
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
@on_threads_of("plda", place=1)
def diarize(
    embeddings: Array,
    plda: PLDA | None = None,
    *,
    n_speakers: int | None = None,
    min_speakers: int | None = None,
    max_speakers: int | None = None,
    acoustic_scale: float = 0.3,
    speaker_penalty: float | None = None,
    loop_probability: float = 0.99,
    labels_init: ArrayLike | None = None,
) -> Diarization:
    """Find who spoke when from the speaker embeddings of one recording.

    The model is VBx, a Bayesian HMM whose states are the speakers.

    Parameters
    ----------
    embeddings : array-like of shape (n, D)
        One embedding for each window, in order of time. The defaults suit windows of about 1.5 s
        that start every 0.25 s.
    plda : PLDA, optional
        A PLDA that was fitted to this kind of embedding. Its preprocessing and `n_threads` apply,
        but its `scoring_norm` does not. Without one, embeddings are compared by cosine similarity,
        which suits neural speaker models.
    n_speakers, min_speakers, max_speakers : int, optional
        The number of speakers, or bounds on it. By default it is estimated from the data.
    acoustic_scale : float
        The factor on the log-likelihoods (VBx's Fa). Use 1 for independent embeddings.
    speaker_penalty : float, optional
        The factor on the cost of each speaker (VBx's Fb). Higher values give fewer speakers. The
        default depends on the PLDA and the length of the recording. With `labels_init` it is 17, as
        in VBx.
    loop_probability : float
        The probability that a turn continues to the next embedding.
    labels_init : array-like of shape (n,), optional
        An initial speaker for each embedding. The fit is then plain VBx, apart from enforcing the
        bounds on the number of speakers.

    Returns
    -------
    Diarization
        With no embeddings it has no speakers, whatever the bounds.

    References
    ----------
    Landini, Profant, Diez and Burget (2022). Bayesian HMM clustering of x-vector sequences (VBx) in
    speaker diarization: theory, implementation and analysis on standard tasks. Computer Speech and
    Language.
    """
    least, most = check_bounds(n_speakers, min_speakers, max_speakers)
    if not isinstance(plda, PLDA | None):
        raise ValueError(f"plda must be a fastem.PLDA, not {type(plda).__name__}.")
    penalty = VBX_PENALTY if speaker_penalty is None else speaker_penalty
    scales = Scales(
        check_positive("acoustic_scale", acoustic_scale),
        check_positive("speaker_penalty", penalty),
        check_number("loop_probability", loop_probability, 0, 1),
    )
    shape = np.shape(cast(ArrayLike, embeddings))
    if shape[:1] == (0,):
        return Diarization(np.zeros(0, np.int64), np.zeros((0, 0)), np.zeros(0))
    if len(shape) != 2:
        raise ValueError(f"embeddings must have shape (n, D), not {shape}.")
    if plda is None:
        data = _without_plda(check_array("embeddings", embeddings, (None, None)))
    else:
        vectors = copy.copy(plda).set_params(scoring_norm=None).transform(embeddings)
        data = Embeddings(np.asarray(vectors), plda.psi_)
    if shape[0] < least:
        raise ValueError(
            f"{shape[0]} embedding(s) are too few for {least} speakers. Ask for fewer."
        )

    if labels_init is None:
        # With a given count, a low penalty would let tiny clusters displace real speakers.
        if speaker_penalty is None and least < most:
            scales = replace(scales, penalty=_default_penalty(data))
        start, fit = _search(data, scales, least, most)
    else:
        start = _read_start(labels_init, shape[0])
        fit = _fit(SpeakerHMM.from_posteriors(start, data, scales), data)
    result, scales = _within(most, fit, data), fit.model.scales
    # While there are too few speakers, lower the penalty, and keep the minimum allowed number.
    for _ in range(RELAXATIONS):
        if result.n_speakers < least:
            scales = replace(scales, penalty=scales.penalty / 2)
            fit = _fit(SpeakerHMM.from_posteriors(start, data, scales), data)
            result = _within(least, fit, data)
    if result.n_speakers < least:
        return _ordered(membership(agglomerate(data.points, least)).toarray(), np.zeros(0))
    return result


def _default_penalty(data: Embeddings) -> float:
    """Return VBx's penalty, scaled to the strength of the PLDA and the length of the recording.

    It is low because a dropped speaker cannot return, while a split one can be merged. It grows
    with the length, or else variation within one voice would look like further speakers.
    """
    dimensions = np.clip(np.sum(data.psi / (1 + data.psi)), 1, VBX_DIMENSIONS)
    return VBX_PENALTY / 3 * dimensions / VBX_DIMENSIONS * max(1, len(data.linear) / SHORT)


def _without_plda(embeddings: np.ndarray) -> Embeddings:
    """Return unit vectors, scaled by their spread about small clusters, which are of one voice.

    Voices are taken to differ as much as one voice's embeddings do, in every direction.
    """
    units = embeddings / (np.abs(embeddings).max() or 1)
    units /= np.linalg.norm(units, axis=1, keepdims=True) + 1e-300
    labels = agglomerate(units, int(np.clip(len(units) // (8 * OVERLAP), 1, FIRST_CLUSTERS)))
    centres = membership(labels).T @ units / np.bincount(labels)[:, None]
    mean, spread = units.mean(axis=0), np.sqrt(np.mean((units - centres[labels]) ** 2)) + 1e-6
    return Embeddings((units - mean) / spread, np.ones(len(mean)), -mean / spread)


def check_bounds(exact: int | None, least: int | None, most: int | None) -> tuple[int, int]:
    """Return the least and the most speakers that the settings named in `BOUNDS` allow."""
    given = dict(zip(BOUNDS, (exact, least, most), strict=True))
    given = {name: check_integer(name, n, 1) for name, n in given.items() if n is not None}
    least, most = max(exact or 1, least or 1), min(exact or MOST_SPEAKERS, most or MOST_SPEAKERS)
    if least > MOST_SPEAKERS:
        raise ValueError(f"A recording can have at most {MOST_SPEAKERS} speakers, not {least}.")
    if least > most:
        raise ValueError(f"No number of speakers meets all of {given}. Loosen one of them.")
    return least, most


def _read_start(labels: ArrayLike, n: int) -> np.ndarray:
    """Return the smoothed posteriors, (n, S), for a user's labels."""
    if np.shape(labels) != (n,):
        raise ValueError(f"labels_init must have shape ({n},), but has shape {np.shape(labels)}.")
    names, codes = np.unique(labels, return_inverse=True)
    if len(names) > MOST_SPEAKERS:
        raise ValueError(f"labels_init names {len(names)} speakers; the most is {MOST_SPEAKERS}.")
    odds = np.exp(START_CONFIDENCE * np.eye(len(names)))
    return (odds / odds.sum(axis=1))[codes]


def _fit(model: SpeakerHMM, data: Embeddings) -> Result:
    return run(model, data, tol=TOLERANCE * len(data.linear))


def _search(data: Embeddings, scales: Scales, least: int, most: int) -> tuple[np.ndarray, Result]:
    """Return a start with clusters to spare, (n, S), and the fit from it."""
    n_clusters = min(max(FIRST_CLUSTERS, 2 * least), MOST_SPEAKERS)
    while True:
        start = membership(agglomerate(data.points, n_clusters))
        model = SpeakerHMM.from_posteriors(start, data, scales)
        # A fit cleans up small clusters, but pulls large duplicates apart, so merge those first.
        if len(data.linear) > LONG:
            model = _without_duplicates(model, data, least)
        fit = _fit_and_merge(model, data, least)
        # If few clusters were dropped, others may hold several speakers.
        if 2 * min(len(fit.model.counts), most) <= n_clusters or n_clusters == MOST_SPEAKERS:
            return start, fit
        n_clusters = min(2 * n_clusters, MOST_SPEAKERS)


def _fit_and_merge(model: SpeakerHMM, data: Embeddings, least: int) -> Result:
    """Fit, and then merge speakers who are duplicates, or whose merger raises the bound."""
    fit = _fit(model, data)
    while len(fit.model.counts) > least:
        if (model := _without_duplicates(fit.model, data, least)) is not fit.model:
            fit = _fit(model, data)
            continue
        # A split speaker can be a local optimum, so try merging the most similar pair.
        i, j = ranked_pairs(model.cosines(data))[0]
        if (trial := _fit(model.merged(i, j), data)).history[-1] <= fit.history[-1]:
            break
        fit = trial
    return fit


def _without_duplicates(model: SpeakerHMM, data: Embeddings, least: int) -> SpeakerHMM:
    """Merge clusters that are variations of one voice.

    The bound cannot do this: a real voice drifts, and a long enough drift is always significant.
    """
    labels = model.smooth(data).posteriors.argmax(axis=1)
    groups = [np.flatnonzero(labels == speaker) for speaker in range(len(model.counts))]
    apart = np.zeros((len(groups), len(groups)), bool)
    while len(groups) > least:
        cosines = model.cosines(data) - 2 * np.eye(len(groups))
        # Only each cluster's nearest is tried, so the work is linear in the number of clusters.
        is_nearest = cosines == cosines.max(axis=0)
        cosines[apart | ~(is_nearest | is_nearest.T)] = -1
        i, j = ranked_pairs(cosines)[0]
        if cosines[i, j] < LEAST_COSINE:
            break
        apart[i, j] = mixing(data.points, groups[i], groups[j], OVERLAP) < LEAST_MIXING
        if not apart[i, j]:
            model, groups[i] = model.merged(i, j), np.union1d(groups[i], groups.pop(j))
            apart = np.delete(np.delete(apart, j, axis=0), j, axis=1)
            apart[i] = apart[:, i] = False
    return model


def _within(most: int, fit: Result, data: Embeddings) -> Diarization:
    """Return the outcome of a fit, after merging speakers until there are no more than `most`."""
    while len(fit.model.counts) > most:
        model = fit.model
        # Do half of the merges between fits, so that embeddings are reassigned along the way.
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
