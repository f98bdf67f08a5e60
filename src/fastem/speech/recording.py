"""A recording that is worked on piece by piece, and never copied whole."""

import functools
import itertools
from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..io.audio import channel_shares, check_rate, resample, standardised
from ..io.features import FRAMES_PER_SECOND

Frames = TypeVar("Frames", int, np.ndarray)
PIECE = 3000  # frames


class Recording:
    """Checked samples, (n,) or (n, channels), which may be a memory map, and their rate."""

    def __init__(self, samples: ArrayLike, sample_rate: int) -> None:
        self.rate, array = check_rate(sample_rate), np.asarray(samples)
        is_real = array.dtype.kind in "iuf" and array.ndim in (1, 2)
        if not is_real or (array.size and not np.isfinite([array.min(), array.max()]).all()):
            standardised(array)  # says what is wrong
        if array.ndim == 2 and array.shape[1] > len(array) > 0:
            standardised(array[:, :: array.shape[1] // 10_000 + 1])  # are the rows channels?
            array = array.T
        self.samples, self.duration = array, len(array) * bool(array.size) / self.rate
        self.n_frames = int(self.duration * FRAMES_PER_SECOND + 0.5 + 1e-9)

    def pieces(self, rate: int, context: int) -> Iterator[tuple[np.ndarray, slice, slice]]:
        """Yield `standardised` samples at a rate, with `context` frames to spare on each side.

        With them come the slices of the recording's frames, and of their own, that they are for.
        """
        cuts = np.linspace(0, self.n_frames, -(-self.n_frames // PIECE) + 1).astype(int)
        for start, stop in itertools.pairwise(cuts.tolist()):
            first, last = max(0, start - context), stop + context
            piece = self.samples[self._sample(first) : self._sample(last)]
            piece = resample(standardised(piece), self.rate, rate)
            # Rounding at the old rate must not cost the last frame.
            least = (2 * (stop - first) - 1) * rate // (2 * FRAMES_PER_SECOND)
            piece = np.pad(piece, (0, max(0, least - len(piece))))
            yield piece, slice(start, stop), slice(start - first, stop - first)

    def excerpt(self, start: int, stop: int) -> np.ndarray:
        """Return the samples of some frames as float32 mono. Integers' full scale becomes 1."""
        samples = self.samples[self._sample(start) : self._sample(stop)]
        if samples.dtype.kind != "f":
            limits = np.iinfo(samples.dtype)
            samples = (
                samples / (limits.max + 1) if limits.min else samples / (limits.max + 1) * 2 - 1
            )
        return self._mono(samples).astype(np.float32)

    def joined(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the samples of whole frames, in order, as float64 mono, and where each starts."""
        spans = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
        parts = [self.samples[self._sample(span[0]) : self._sample(span[-1] + 1)] for span in spans]
        sizes = self._sample(frames + 1) - self._sample(frames)
        return self._mono(np.concatenate(parts)), np.cumsum(sizes) - sizes

    def _mono(self, samples: np.ndarray) -> np.ndarray:
        return np.einsum("nc,c->n", samples.reshape(len(samples), -1), self._shares)

    @functools.cached_property
    def _shares(self) -> np.ndarray:
        some = self.samples[:: len(self.samples) // 2000 + 1]
        return channel_shares(some.reshape(len(some), -1))

    def _sample(self, frame: Frames) -> Frames:
        return frame * self.rate // FRAMES_PER_SECOND
