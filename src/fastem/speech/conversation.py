"""Who spoke when, from audio."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data import Data, read_frames
from ..data.checks import check_array, require_all
from ..estimator.threads import on_threads_of, with_blas_alike
from ..io import Turn, mfcc
from ..io.audio import check_rate, standardised
from ..io.features import FRAMES_PER_SECOND
from ..subspace import PLDA, TotalVariability
from .detection import detect_speech, runs
from .diarization import diarize
from .verification import Verifier

WINDOW, SHIFT = 150, 25  # frames
WINDOWS_AT_ONCE = 1024
FAINTEST = 3e-4  # of the speech's amplitude; anything fainter is taken for digital silence


@on_threads_of("model", place=2)
@with_blas_alike
def diarize_audio(
    samples: ArrayLike,
    sample_rate: int,
    model: Verifier | TotalVariability,
    plda: PLDA | None = None,
    *,
    features: Data = None,
    segments: ArrayLike | None = None,
    **settings: Any,
) -> list[Turn]:
    """Detect speech, take i-vectors of 1.5 s of it every 0.25 s, and `diarize` those.

    Parameters
    ----------
    samples : array-like of shape (n,) or (n, channels)
    sample_rate : int
    model : Verifier or TotalVariability
        A verifier with the method "ivector", or an extractor. Its `n_threads` applies throughout.
    plda : PLDA, optional
        By default, the verifier's.
    features : array-like of shape (n_frames, D), optional
        The whole recording's, 100 to the second, of the kind that the model was trained on. By
        default, the verifier's kind or, for an extractor, `fastem.io.mfcc` with its defaults.
    segments : array-like of shape (n_segments, 2), optional
        The start and end of each stretch of speech, in seconds. By default, `detect_speech`'s.
    **settings
        For `diarize`, such as `n_speakers`.

    Returns
    -------
    list of Turn
        For `fastem.io.write_rttm`.
    """
    verifier = model if isinstance(model, Verifier) else None
    extractor = getattr(verifier, "extractor_", None) if verifier else model
    if not isinstance(extractor, TotalVariability):
        raise ValueError(
            'model must be a fitted Verifier with the method "ivector", or a TotalVariability.'
        )
    if (plda := plda or getattr(verifier, "plda_", None)) is None:
        raise ValueError("An extractor needs a plda that was fitted to its i-vectors.")
    diarize([], plda, **settings)  # checks the settings before the work, not after
    rate, samples = check_rate(sample_rate), standardised(samples)
    n_frames = len(samples) * FRAMES_PER_SECOND // rate
    if features is not None:
        features = _checked(features, n_frames)
        n_frames = min(n_frames, len(features))
    if segments is None:
        segments = detect_speech(samples, rate).segments
    windows = _windows(segments, n_frames)
    frames, speech = _audible(samples, rate, windows)
    rows = np.searchsorted(frames, windows)
    windows, rows = (array[rows[:, 1] > rows[:, 0]] for array in (windows, rows))
    if not len(windows):
        return []

    if features is not None:
        features = features[frames]
    else:
        features = verifier.features((speech, rate)) if verifier else mfcc(speech, rate)
    if features.shape[1] != (width := extractor.loadings_.shape[1]):
        raise ValueError(
            f"The model takes {width} features, not {features.shape[1]}. Pass the kind that it was "
            "trained on as features."
        )
    blocks = np.split(rows, range(WINDOWS_AT_ONCE, len(rows), WINDOWS_AT_ONCE))
    ivectors = [extractor.transform([features[a:b] for a, b in block]) for block in blocks]
    # The i-vectors of short windows differ in length from those that the PLDA was trained on.
    vectors = copy.copy(plda).set_params(scoring_norm="kaldi").transform(np.vstack(ivectors))
    d = vectors.shape[1]
    diagonal = PLDA.from_diagonal(np.zeros(d), np.eye(d), plda.psi_)
    return diarize(vectors, diagonal, **settings).turns(windows / FRAMES_PER_SECOND)


def _checked(features: Data, n_frames: int) -> np.ndarray:
    frames = read_frames(features)
    frames.require_complete("Diarization")
    if abs(len(frames) - n_frames) > 5:  # toolkits differ in what they do at the ends
        raise ValueError(
            f"features must have a row for each 10 ms, about {n_frames}, but has {len(frames)}."
        )
    return frames.X


def _windows(segments: ArrayLike, n_frames: int) -> np.ndarray:
    """Return the first frame of each window, and the frame after its last, (n, 2)."""
    is_speech = np.zeros(n_frames, bool)
    if np.size(segments):
        segments = check_array("segments", segments, (None, 2))
        is_ordered = np.diff(segments, prepend=0) >= 0
        is_ordered[:, 0] &= segments[:, 0] <= (n_frames + 5) / FRAMES_PER_SECOND
        require_all(is_ordered, "segments", segments, "starts and ends in the recording's seconds")
        for start, stop in np.rint(segments * FRAMES_PER_SECOND).clip(0, n_frames).astype(int):
            is_speech[start:stop] = True
    windows = [
        (first, min(first + WINDOW, stop))
        for start, stop in runs(is_speech)
        for first in range(start, max(start + 1, stop - WINDOW + SHIFT), SHIFT)
    ]
    return np.array(windows, int).reshape(-1, 2)


def _audible(samples: np.ndarray, rate: int, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames that are in a window and are not digital silence, and their samples."""
    if not len(windows):
        return np.zeros(0, int), samples[:0]
    edges = np.arange(windows.max() + 1) * rate // FRAMES_PER_SECOND
    samples, starts = samples[: edges[-1]], edges[:-1]
    ranges = np.maximum.reduceat(samples, starts) - np.minimum.reduceat(samples, starts)
    is_kept = np.zeros(len(starts), bool)
    for start, stop in windows:
        is_kept[start:stop] = True
    is_kept &= ranges > FAINTEST * ranges[is_kept].mean()
    return np.flatnonzero(is_kept), samples[np.repeat(is_kept, np.diff(edges))]
