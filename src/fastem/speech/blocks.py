"""A recording's speech as short blocks of frames, which is what diarization labels."""

from dataclasses import dataclass

import numpy as np
import scipy

from ..io import Turn
from ..io.features import FRAMES_PER_SECOND, SILENT, WIDEBAND, cepstra
from .detection import runs
from .recording import Recording
from .voicing import RATE

# Chosen on the conversations of `benchmarks/talks.py`.
N_CEPSTRA, N_BANDS = 24, 60
SURROUNDINGS = 151  # frames, against whose loudest a frame's level is measured
QUIET_SHARE = 0.25  # of the frames, which tell more of the room than of the speaker
STEP = 2  # frames; neighbours overlap, so that all of them would add little
BLOCK = 8  # kept frames, or about a syllable


@dataclass(frozen=True)
class Blocks:
    """The frames that tell speakers apart, in blocks that never span a pause.

    Attributes
    ----------
    cepstra : ndarray of shape (n, D)
    times, owners : ndarray of shape (n,)
        Each frame's index in the recording, and its block.
    is_speech : ndarray of shape (n_frames,)
    """

    cepstra: np.ndarray
    times: np.ndarray
    owners: np.ndarray
    is_speech: np.ndarray

    @classmethod
    def from_recording(cls, recording: Recording, is_speech: np.ndarray) -> "Blocks":
        """Return the blocks of the frames that are speech, and not digital silence."""
        rate = WIDEBAND if recording.rate >= WIDEBAND else RATE
        kept, times = [np.zeros((0, N_CEPSTRA - 1), np.float32)], [np.zeros(0, int)]
        for piece, frames, own in recording.pieces(rate, SURROUNDINGS):
            X = cepstra(piece, rate, N_CEPSTRA, N_BANDS)
            levels = (X[:, 0] - scipy.ndimage.maximum_filter1d(X[:, 0], SURROUNDINGS))[own]
            rows = np.flatnonzero(is_speech[frames] & (X[own, 0] > SILENT))
            if len(rows):
                rows = rows[levels[rows] >= np.quantile(levels[rows], QUIET_SHARE)][::STEP]
                kept.append(scipy.ndimage.uniform_filter1d(X[:, 1:], STEP + 1, axis=0)[own][rows])
                times.append(frames.start + rows)
        all_times = np.concatenate(times)
        is_first = np.zeros(len(all_times), bool)
        for start, stop in np.searchsorted(all_times, runs(is_speech)):
            count = max(round((stop - start) / BLOCK), min(1, stop - start))
            is_first[np.linspace(start, stop, count, endpoint=False).astype(int)] = True
        return cls(np.vstack(kept), all_times, np.cumsum(is_first) - 1, is_speech)

    def __len__(self) -> int:
        return int(self.owners[-1]) + 1 if len(self.owners) else 0

    def labels_of(self, turns: list[Turn]) -> np.ndarray:
        """Return the speaker of each block, numbered from 0, by turns that are in order."""
        firsts = self.times[np.flatnonzero(np.diff(self.owners, prepend=-1))]
        starts = [turn.start * FRAMES_PER_SECOND - 0.5 for turn in turns[1:]]
        names = np.array([turn.speaker for turn in turns])[np.searchsorted(starts, firsts)]
        return np.unique(names, return_inverse=True)[1]

    def turns(self, labels: np.ndarray, duration: float) -> list[Turn]:
        """Return the turns, in which all speech has the speaker of the nearest block."""
        turns, names, middles = [], dict[int, str](), (self.times[1:] + self.times[:-1]) / 2
        segments = runs(self.is_speech)
        for (start, stop), (first, end) in zip(
            segments, np.searchsorted(self.times, segments), strict=True
        ):
            nearest = np.searchsorted(middles, np.arange(start, stop))
            speakers = labels[self.owners[nearest.clip(first, end - 1) if end > first else nearest]]
            edges = np.flatnonzero(np.diff(speakers, prepend=-1, append=-1))
            seconds = np.minimum((start + edges) / FRAMES_PER_SECOND, duration).tolist()
            for index, speaker in enumerate(speakers[edges[:-1]]):
                name = names.setdefault(speaker, f"speaker{len(names)}")
                turns.append(Turn(seconds[index], seconds[index + 1], name))
        return turns
