"""Speech detection by semi-supervised EM on the recording itself."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .._core.blas import serial_blas
from ..data.checks import check_array, check_number, check_positive, require_all
from ..exceptions import concerning
from ..hmm import viterbi
from ..io.features import FRAMES_PER_SECOND, SILENT, cepstra
from ..mixture import GaussianMixture
from .recording import Recording
from .voicing import RATE, find_voice, near

# Chosen on the scenes and meetings of `benchmarks`. Lengths are in frames.
CONTEXT = 250  # on each side of a piece, so that its ends are judged like its middle
N_CEPSTRA = 8  # more add time and little accuracy
REACH = 40  # speech is seldom further than this from a voiced frame
MEMORY, LEAST_SHARE = 30, 0.1  # the time constant and the floor of the share of speech nearby
SLOPE, INTERCEPT = 2.4, 4.5  # from a logistic regression of the true labels on the log shares
SURELY_NOT = 0.02  # a probability of speech so low that the frames nearby cannot outweigh it
ECHO_LEVEL = np.log(100)  # 20 dB under a sound just before, a frame may be its echo
BACKGROUND_LEVEL = np.log(1000)  # 30 dB under the loud vowels, a voice is from elsewhere
CERTAIN = 10.0  # log-odds
SWITCH = 0.002  # the probability of switching between speech and non-speech at a frame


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

    Examples
    --------
    >>> probabilities = [0.01, 0.99, 0.99, 0.01]  # one for each second
    >>> fastem.speech.Detection.from_probabilities(probabilities, step=1, padding=0).segments
    array([[1., 3.]])
    """

    segments: np.ndarray
    scores: np.ndarray
    is_speech: np.ndarray

    @property
    def times(self) -> np.ndarray:
        """The middle of each frame, in seconds, (n_frames,)."""
        return (np.arange(len(self.scores)) + 0.5) / FRAMES_PER_SECOND

    @classmethod
    def from_probabilities(
        cls,
        probabilities: ArrayLike,
        step: float = 0.01,
        *,
        threshold: float = 0.5,
        min_pause: float = 0.7,
        padding: float = 0.05,
    ) -> "Detection":
        """Turn another detector's speech probabilities into segments.

        Parameters
        ----------
        probabilities : array-like of shape (n,)
            The probability of speech. Value i covers the time from i * step to (i + 1) * step.
        step : float
            The seconds between probabilities, such as 0.032 for Silero's detector.
        threshold, min_pause, padding
            As for `detect_speech`.

        Returns
        -------
        Detection
        """
        rule, step = _rule(threshold, min_pause, padding), check_positive("step", step)
        check_number("step", step, 0, 10)
        values = check_array("probabilities", probabilities, (np.size(probabilities),))
        require_all((values >= 0) & (values <= 1), "probabilities", values, "from 0 to 1")
        times = (np.arange(round(len(values) * step * FRAMES_PER_SECOND)) + 0.5) / FRAMES_PER_SECOND
        values = values[np.minimum((times / step).astype(int), len(values) - 1)]
        return _smoothed(_clipped_logit(values), len(times) / FRAMES_PER_SECOND, *rule)


@serial_blas
def detect_speech(
    samples: ArrayLike,
    sample_rate: int,
    *,
    threshold: float = 0.5,
    min_pause: float = 0.7,
    padding: float = 0.05,
) -> Detection:
    """Find the speech in a recording, with no trained model.

    Parameters
    ----------
    samples : array-like of shape (n,) or (n, channels)
        The audio, as integers or floats at any gain. Channels are averaged.
    sample_rate : int
        The number of samples per second.
    threshold : float
        The probability above which a frame counts as evidence of speech. Lower values find more
        speech.
    min_pause : float
        A pause shorter than this many seconds does not end a segment.
    padding : float
        The seconds to add at each end of a segment, to cover sounds that are too faint to detect.

    Returns
    -------
    Detection

    References
    ----------
    Sholokhov, Sahidullah and Kinnunen (2018). Semi-supervised speech activity detection with an
    application to automatic speaker verification. Computer Speech and Language.
    """
    rule, recording = _rule(threshold, min_pause, padding), Recording(samples, sample_rate)
    scores = np.empty(recording.n_frames)
    # Each piece has its own model, which thus follows the noise as it changes.
    for piece, frames, own in recording.pieces(RATE, CONTEXT):
        scores[frames] = _log_odds(piece)[own]
    return _smoothed(scores, recording.duration, *rule)


def _log_odds(samples: np.ndarray) -> np.ndarray:
    """Label the obvious frames by rule, and score the rest with a Gaussian for each class."""
    # Differences, so that a rumble does not count in the energies.
    X = cepstra(np.diff(samples, prepend=samples[:1]), RATE, N_CEPSTRA).astype(np.float64)
    energies, is_sound = X[:, 0], X[:, 0] > SILENT  # silence would have a Gaussian to itself
    is_voiced = find_voice(samples, RATE, len(X)) & is_sound
    if not is_voiced.any():
        return np.full(len(X), -CERTAIN)
    around = scipy.ndimage.maximum_filter1d(energies, REACH + 1)
    is_foreground = around >= np.quantile(energies[is_voiced], 0.9) - BACKGROUND_LEVEL
    is_voiced &= is_foreground
    is_other = (energies <= np.quantile(energies[is_sound], 0.1)) | ~near(is_voiced, REACH)
    labels = np.select([is_voiced, is_other], [1, 0], -1)[is_sound]
    probabilities = np.zeros(len(X))
    if len(np.unique(labels)) < 3:
        probabilities[is_sound] = labels != 0
    else:
        probabilities[is_sound] = _speech_probabilities(X[is_sound], labels)
    scores = _in_context(np.maximum(probabilities * is_foreground, is_voiced))
    # Pauses and echoes are left to `min_pause`. An echo counts only a little against speech, so
    # that the dips between syllables do not end a segment.
    scores = np.where(probabilities < SURELY_NOT, _clipped_logit(probabilities), scores)
    before = scipy.ndimage.maximum_filter1d(energies, REACH + 1, origin=REACH // 2)
    scores = np.where(energies < before - ECHO_LEVEL, scores.clip(max=-1), scores)
    return np.where(is_voiced, CERTAIN, scores)


def _in_context(probabilities: np.ndarray) -> np.ndarray:
    """Return the log-odds that each frame is in a turn, from the speech before it and after it.

    A doubtful frame is part of a turn if there is much speech on both sides.
    """
    weights = np.exp(-np.arange(CONTEXT) / MEMORY)
    weights /= weights.sum()
    padded = np.pad(probabilities, CONTEXT - 1, "symmetric")
    before = np.convolve(padded, weights, "valid")[: len(probabilities)]
    after = np.correlate(padded, weights, "valid")[CONTEXT - 1 :]
    return SLOPE * np.log((before + LEAST_SHARE) * (after + LEAST_SHARE)) + INTERCEPT


def _speech_probabilities(X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each frame's probability of class 1, given labels that are -1 where unknown."""
    X = X / X.std(axis=0)
    means = [X[labels == label].mean(axis=0) for label in (0, 1)]
    mixture = GaussianMixture(
        2, means_init=means, max_iter=10, tol=0, accelerate=False, reg_covar=0.01, n_threads=1
    )
    with concerning("speech detection", quiet=True):  # a class of few frames is no fault here
        return mixture.fit(X, labels=labels).predict_proba(X)[:, 1]


def _clipped_logit(probabilities: np.ndarray) -> np.ndarray:
    return np.clip(scipy.special.logit(probabilities), -CERTAIN, CERTAIN)


def _rule(threshold: float, min_pause: float, padding: float) -> tuple[float, float, int]:
    """Return the checked settings, as log-odds and as frames."""
    return (
        float(_clipped_logit(np.array(check_number("threshold", threshold, 0, 1)))),
        check_number("min_pause", min_pause) * FRAMES_PER_SECOND,
        round(check_number("padding", padding) * FRAMES_PER_SECOND),
    )


def _smoothed(
    scores: np.ndarray, duration: float, threshold: float, min_pause: float, padding: int
) -> Detection:
    spans, is_speech = _spans(scores - threshold, min_pause, padding), np.zeros(len(scores), bool)
    for start, stop in spans:
        is_speech[start:stop] = True
    return Detection(np.minimum(spans / FRAMES_PER_SECOND, duration), scores, is_speech)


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
