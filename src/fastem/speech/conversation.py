"""Who spoke when, from audio."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.blas import serial_blas
from ..aliases import Data
from ..data import read_frames
from ..data.checks import check_array, require_all
from ..estimator.threads import on_threads_of, with_blas_alike
from ..io import Turn
from ..io.features import FRAMES_PER_SECOND
from ..subspace import PLDA, TotalVariability
from .blocks import Blocks
from .detection import detect_speech
from .diarization import BOUNDS, check_bounds, diarize
from .recording import Recording
from .verification import Verifier
from .voice_graph import LEAST_CLARITY, VoiceGraph
from .windows import Embedder, embeddings, ivectors, speech_windows

TRUST = 0.5  # a model's speakers need only this fraction of `LEAST_CLARITY`


@on_threads_of("model", place=2)
@with_blas_alike
def diarize_audio(
    samples: ArrayLike,
    sample_rate: int,
    model: Verifier | TotalVariability | Embedder | None = None,
    plda: PLDA | None = None,
    *,
    features: Data | None = None,
    segments: ArrayLike | None = None,
    **settings: Any,
) -> list[Turn]:
    """Find who spoke when in a recording, with or without a trained model.

    Parameters
    ----------
    samples, sample_rate
        As for `detect_speech`.
    model : callable, Verifier or TotalVariability, optional
        By default, the speakers are learnt from the recording alone. A function receives a list of
        windows (mono float32 samples at `sample_rate`, up to 1.5 s each), and returns their
        embeddings, of shape (n_windows, D). If these show only one speaker, the default method is
        used instead. A verifier with the method "ivector", or an extractor, supplies i-vectors.
        Their result is used only if it fits the recording better than the default method's.
    plda : PLDA, optional
        A PLDA for the model's embeddings. An extractor needs one, and a verifier has its own.
    features : array-like of shape (n_frames, D), optional
        The features of the whole recording, 100 rows per second, of the kind that the model was
        trained on. By default a verifier computes its own, and an extractor gets `fastem.io.mfcc`
        with default settings.
    segments : array-like of shape (n_segments, 2), optional
        The start and end of each stretch of speech, in seconds. By default, `detect_speech` finds
        them.
    **settings
        Keyword arguments of `diarize`. Without a model, only `n_speakers`, `min_speakers` and
        `max_speakers` are allowed.

    Returns
    -------
    list of Turn
        Each is (start, end, speaker), as `fastem.io.write_rttm` takes them.

    Examples
    --------
    >>> turns = fastem.speech.diarize_audio(*fastem.io.read_audio("talk.wav"))  # doctest: +SKIP
    """
    plda = _checked_plda(model, plda)
    if features is not None and (model is None or callable(model)):
        raise ValueError(
            "features go with a verifier or an extractor. Pass one as model, or leave them out."
        )
    diarize([], plda, **settings)  # checks the settings before the work, not after
    if model is None and (others := sorted(settings.keys() - set(BOUNDS))):
        raise ValueError(f"{others[0]} applies to embeddings, so it needs a model.")
    recording = Recording(samples, sample_rate)
    if features is not None:
        features = _checked(features, recording.n_frames)
    if segments is None:
        segments = detect_speech(recording.samples, recording.rate).segments
    is_speech = _speech_frames(segments, recording.n_frames)
    whole_frames = is_speech[: len(recording.samples) * FRAMES_PER_SECOND // recording.rate]
    turns = []
    if callable(model):
        windows = speech_windows(whole_frames)
        result = diarize(embeddings(model, recording, windows), plda, **settings)
        turns = result.turns(windows / FRAMES_PER_SECOND)
        # A short recording may have too few embeddings to show that it has a second speaker.
        if result.n_speakers != 1:
            return turns
    elif model is not None and plda is not None:
        described = whole_frames if features is None else whole_frames[: len(features)]
        turns = _by_ivectors(recording, described, model, plda, features, settings)
    return _by_neighbours(recording, is_speech, turns, *check_bounds(*map(settings.get, BOUNDS)))


@serial_blas
def _by_neighbours(
    recording: Recording, is_speech: np.ndarray, proposed: list[Turn], least: int, most: int
) -> list[Turn]:
    """Return the turns that the recording alone suggests, unless a model's suit it better.

    A model that was trained on other microphones or rooms can be far worse than none.
    """
    if not len(blocks := Blocks.from_recording(recording, is_speech)):
        return proposed
    graph = VoiceGraph(blocks)
    labels = graph.find_speakers(least, most)
    if proposed:
        theirs = graph.evaluate(blocks.labels_of(proposed))
        is_clear = least > 1 or theirs.clarity > TRUST * LEAST_CLARITY
        if is_clear and theirs.score > graph.evaluate(labels).score:
            return proposed
    return blocks.turns(labels, recording.duration)


def _checked_plda(model: object, plda: PLDA | None) -> PLDA | None:
    """Return the PLDA that goes with a valid model."""
    if model is None and plda is not None:
        raise ValueError("A plda needs a model, which makes its embeddings.")
    if model is None or callable(model):
        return plda
    if not isinstance(getattr(model, "extractor_", model), TotalVariability):
        raise ValueError(
            'model must be a fitted Verifier with the method "ivector", a TotalVariability, or a '
            "function from windows of audio to embeddings."
        )
    if (plda := plda or getattr(model, "plda_", None)) is None:
        raise ValueError("An extractor needs a plda that was fitted to its i-vectors.")
    return plda


def _by_ivectors(
    recording: Recording,
    is_speech: np.ndarray,
    model: Verifier | TotalVariability,
    plda: PLDA,
    features: np.ndarray | None,
    settings: dict[str, Any],
) -> list[Turn]:
    vectors, windows = ivectors(model, plda, recording, is_speech, features)
    if not len(windows):
        return []
    d = vectors.shape[1]
    diagonal = PLDA.from_diagonal(np.zeros(d), np.eye(d), plda.psi_)
    return diarize(vectors, diagonal, **settings).turns(windows / FRAMES_PER_SECOND)


def _checked(features: Any, n_frames: int) -> np.ndarray:
    frames = read_frames(features)
    frames.require_complete("Diarization")
    if abs(len(frames) - n_frames) > 5:  # toolkits differ in what they do at the ends
        raise ValueError(
            f"features must have a row for each 10 ms, about {n_frames}, but has {len(frames)}."
        )
    return frames.X


def _speech_frames(segments: ArrayLike, n_frames: int) -> np.ndarray:
    """Return which frames are in a segment, (n_frames,)."""
    is_speech = np.zeros(n_frames, bool)
    if np.size(segments):
        segments = check_array("segments", segments, (None, 2))
        is_ordered = np.diff(segments, prepend=0) >= 0
        is_ordered[:, 0] &= segments[:, 0] <= (n_frames + 5) / FRAMES_PER_SECOND
        require_all(is_ordered, "segments", segments, "starts and ends in the recording's seconds")
        for start, stop in np.rint(segments * FRAMES_PER_SECOND).clip(0, n_frames).astype(int):
            is_speech[start:stop] = True
    return is_speech
