"""Speech detection by semi-supervised EM on the recording itself."""

import itertools
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .._core.blas import serial_blas
from ..data.checks import check_number
from ..exceptions import concerning
from ..hmm import viterbi
from ..io.audio import check_rate, resample, standardised
from ..io.features import FRAMES_PER_SECOND, mfcc
from ..mixture import GaussianMixture
from .voicing import HOP, RATE, find_voice

PIECE = 3000  # frames that share a model, which thus follows the noise as it changes
CONTEXT = 250  # frames on each side, so that a piece's ends are judged like its middle
N_CEPSTRA = 6
REACH = 60  # frames; speech is never further than this from a voiced one
VOWEL = 3  # voiced frames that must be within reach; noise can pass for one or two
CERTAIN = 10.0  # log-odds
SWITCH = 0.002  # the probability that a frame is the last of its kind


class Detection(NamedTuple):
    """The result of `detect_speech`. Frame t lasts from t / 100 to (t + 1) / 100 seconds.

    Attributes
    ----------
    segments : ndarray of shape (n_segments, 2)
        The start and end of each stretch of speech, in seconds.
    scores : ndarray of shape (n_frames,)
        The log-odds of speech before smoothing, from -10 to 10.
    is_speech : ndarray of shape (n_frames,)
        Whether a frame is in a segment.
    """

    segments: np.ndarray
    scores: np.ndarray
    is_speech: np.ndarray

    @property
    def times(self) -> np.ndarray:
        """The middle of each frame, in seconds, (n_frames,)."""
        return (np.arange(len(self.scores)) + 0.5) / FRAMES_PER_SECOND


@serial_blas
def detect_speech(
    samples: ArrayLike,
    sample_rate: int,
    *,
    min_pause: float = 0.7,
    padding: float = 0.05,
) -> Detection:
    """Find the speech in a recording, with no trained model.

    Parameters
    ----------
    samples : array-like of shape (n,) or (n, channels)
        Integers or floats, at any gain. Channels are averaged.
    sample_rate : int
    min_pause : float
        A gap of fewer seconds does not end a segment.
    padding : float
        The seconds to add at each end of a segment, for sounds too faint to find.

    Returns
    -------
    Detection
    """
    min_pause, padding = check_number("min_pause", min_pause), check_number("padding", padding)
    rate, mono = check_rate(sample_rate), standardised(samples)
    duration, mono = len(mono) / rate, resample(mono, rate, RATE)
    n_frames = (len(mono) + HOP // 2) // HOP
    scores = np.empty(n_frames)
    cuts = np.linspace(0, n_frames, -(-n_frames // PIECE) + 1).astype(int)
    for start, stop in itertools.pairwise(cuts):
        first = max(0, start - CONTEXT)
        piece = mono[first * HOP : (stop + CONTEXT) * HOP]
        scores[start:stop] = _log_odds(piece)[start - first : stop - first]

    spans = _spans(scores, min_pause * FRAMES_PER_SECOND, round(padding * FRAMES_PER_SECOND))
    is_speech = np.zeros(n_frames, bool)
    for start, stop in spans:
        is_speech[start:stop] = True
    return Detection(np.minimum(spans / FRAMES_PER_SECOND, duration), scores, is_speech)


def _log_odds(samples: np.ndarray) -> np.ndarray:
    """Label the frames that are plain, and leave the rest to a Gaussian for each class."""
    is_voiced = find_voice(samples, (len(samples) + HOP // 2) // HOP)
    scores = np.where(is_voiced, CERTAIN, -CERTAIN)
    if not is_voiced.any():
        return scores
    cepstra = mfcc(samples, RATE, N_CEPSTRA, deltas=0).astype(np.float64)
    n_voiced = scipy.ndimage.convolve1d(is_voiced * 1, np.ones(2 * REACH + 1), mode="constant")
    energies, is_near = cepstra[:, 0], n_voiced >= VOWEL
    # Digital silence, at the least energy, would have a Gaussian to itself.
    is_sound = energies > energies.min()
    if not (is_sound & is_voiced).any():
        return scores
    is_quiet = energies <= np.quantile(energies[is_sound], 0.1)
    labels = np.select([is_voiced, is_quiet | ~is_near], [1, 0], -1)[is_sound]
    if len(np.unique(labels)) < 3:
        return np.where(is_near & is_sound & ~is_quiet, CERTAIN, scores)
    X = cepstra[is_sound] / cepstra.std(axis=0)
    means = [X[labels == label].mean(axis=0) for label in (0, 1)]
    mixture = GaussianMixture(
        2, means_init=means, max_iter=10, tol=0, accelerate=False, reg_covar=0.01, n_threads=1
    )
    with concerning("speech detection", quiet=True):  # a class of few frames is no fault here
        shares = mixture.fit(X, labels=labels).predict_proba(X)[:, 1]
    scores[is_sound] = np.clip(scipy.special.logit(shares), -CERTAIN, CERTAIN)
    return np.select([is_voiced, ~is_near], [CERTAIN, -CERTAIN], scores)


def _spans(scores: np.ndarray, min_pause: float, padding: int) -> np.ndarray:
    """Return the first frame of each segment, and the frame after its last, (n_segments, 2)."""
    if not (scores > 0).any():
        return np.zeros((0, 2), int)
    transitions = [[1 - SWITCH, SWITCH], [SWITCH, 1 - SWITCH]]
    path = viterbi(np.outer(scores, [0, 1]), [0.5, 0.5], transitions).path
    edges = np.clip(runs(path) + min(padding, len(path)) * np.array([-1, 1]), 0, len(path)).ravel()
    gaps = edges[2::2] - edges[1:-1:2]
    is_kept = np.ones(len(edges), bool)
    is_kept[1:-1] = np.repeat((gaps >= min_pause) & (gaps > 0), 2)
    return edges[is_kept].reshape(-1, 2)


def runs(flags: np.ndarray) -> np.ndarray:
    """Return where each run of true values starts and stops, (n_runs, 2)."""
    return np.flatnonzero(np.diff(flags, prepend=0, append=0)).reshape(-1, 2)
