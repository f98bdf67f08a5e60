"""The embeddings of short windows of a recording's speech, from a trained model."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data.checks import check_array
from ..io.features import FRAMES_PER_SECOND, cepstra, with_deltas
from ..subspace import PLDA, TotalVariability
from .detection import runs
from .recording import PIECE, Recording
from .verification import Verifier

Embedder: TypeAlias = Callable[[list[np.ndarray]], ArrayLike]
WINDOW, SHIFT = 150, 25  # frames
WINDOWS_AT_ONCE, SOUNDS_AT_ONCE = 256, 64
FAINTEST = 3e-4  # of the speech's amplitude; anything fainter is taken for digital silence
OVERLAP = 8  # frames; more than resampling, a frame's length and second deltas reach together
MFCC_DEFAULTS = 13, 2  # coefficients, and orders of deltas


def speech_windows(is_speech: np.ndarray) -> np.ndarray:
    """Return the first frame of each window, and the frame after its last, (n, 2)."""
    windows = [
        (first, min(first + WINDOW, stop))
        for start, stop in runs(is_speech)
        for first in range(start, max(start + 1, stop - WINDOW + SHIFT), SHIFT)
    ]
    return np.array(windows, int).reshape(-1, 2)


def embeddings(embedder: Embedder, recording: Recording, windows: np.ndarray) -> np.ndarray:
    """Return the user's embeddings of windows of frames, (n, D)."""
    found = []
    for first in range(0, len(windows), SOUNDS_AT_ONCE):
        sounds = [recording.excerpt(*window) for window in windows[first : first + SOUNDS_AT_ONCE]]
        found.append(check_array("The model's embeddings", embedder(sounds), (len(sounds), None)))
    return np.vstack(found) if found else np.zeros(0)


def ivectors(
    model: Verifier | TotalVariability,
    plda: PLDA,
    recording: Recording,
    is_speech: np.ndarray,
    features: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the i-vectors in the PLDA's coordinates, (n, R), and their windows, (n, 2)."""
    extractor = model.extractor_ if isinstance(model, Verifier) else model
    assert extractor is not None
    speech, windows = _Speech(recording, is_speech, model), speech_windows(is_speech)
    rows = np.searchsorted(speech.frames, windows)
    windows, rows = (array[rows[:, 1] > rows[:, 0]] for array in (windows, rows))
    # The i-vectors of short windows differ in length from those that the PLDA was trained on.
    plda = copy.copy(plda).set_params(scoring_norm="kaldi")
    vectors = np.empty((len(rows), len(plda.psi_)))
    for first in range(0, len(rows), WINDOWS_AT_ONCE):
        some = slice(first, first + WINDOWS_AT_ONCE)
        start, stop = rows[some].min(), rows[some].max()
        X = (
            speech.features(start, stop)
            if features is None
            else features[speech.frames[start:stop]]
        )
        if X.shape[1] != (width := extractor.loadings_.shape[1]):
            raise ValueError(
                f"The model takes {width} features, not {X.shape[1]}. Pass the kind that it was "
                "trained on as features."
            )
        pieces = [X[a:b] for a, b in rows[some] - start]
        vectors[some] = plda.transform(np.asarray(extractor.transform(pieces)))
    return vectors, windows


class _Speech:
    """The frames of speech that are not digital silence, joined as one long utterance.

    Its features are computed a part at a time, but with the gain and the mean of the whole.
    """

    def __init__(
        self, recording: Recording, is_speech: np.ndarray, model: Verifier | TotalVariability
    ) -> None:
        self.recording, self.model, frames = recording, model, np.flatnonzero(is_speech)
        ranges = np.concatenate([np.zeros(0), *self._ranges(frames)])
        self.amplitude = ranges.mean() if len(ranges) else 0.0
        self.frames = frames[ranges > FAINTEST * self.amplitude]

    def features(self, start: int, stop: int) -> np.ndarray:
        """Return the model's features of some of the `frames`, (stop - start, D)."""
        X, own = self._cepstra(start, stop)
        n_orders = 1 if isinstance(self.model, Verifier) else MFCC_DEFAULTS[1]
        return with_deltas(X - self._mean, n_orders)[own]

    def _ranges(self, frames: np.ndarray) -> Iterator[np.ndarray]:
        for first in range(0, len(frames), PIECE):
            samples, starts = self.recording.joined(frames[first : first + PIECE])
            yield np.maximum.reduceat(samples, starts) - np.minimum.reduceat(samples, starts)

    @functools.cached_property
    def _mean(self) -> np.ndarray:
        parts = (self._cepstra(at, at + PIECE) for at in range(0, len(self.frames), PIECE))
        sums = [X[own].sum(axis=0, dtype=np.float64) for X, own in parts]
        return (np.sum(sums, axis=0) / len(self.frames)).astype(np.float32)

    def _cepstra(self, start: int, stop: int) -> tuple[np.ndarray, slice]:
        """Return the cepstra of some of the `frames` and of their neighbours, and which are own."""
        first, rate = max(0, start - OVERLAP), self.recording.rate
        frames = self.frames[first : stop + OVERLAP]
        samples = self.recording.joined(frames)[0]
        samples = ((samples - samples.mean()) / self.amplitude).astype(np.float32)
        # At a rate such as 22050 Hz, frames differ by a sample, and may not add up to their time.
        shortfall = len(frames) * rate // FRAMES_PER_SECOND - len(samples)
        samples = np.pad(samples, (0, max(0, shortfall)), "reflect")
        if isinstance(self.model, Verifier):
            X = self.model._audio_front_end().cepstra(samples, rate)[0]
        else:
            X = cepstra(samples, rate, MFCC_DEFAULTS[0])
        return X[: len(frames)], slice(start - first, stop - first)
