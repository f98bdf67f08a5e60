"""The frames of utterances, with their transcripts and mean normalisation."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ...data import Dataset
from ...data.dataset import Index, part
from ...data.warnings import listing
from ...exceptions import warn
from ...io.features import FRAMES_PER_SECOND
from .lexicon import Lexicon

LONGEST_TRAINING = 120  # seconds; a flat start needs time and memory quadratic in the length


@dataclasses.dataclass(eq=False)
class Corpus(Dataset):
    """Sequences with transcripts and mean offsets. A sequence whose weight is 0 is skipped.

    Attributes
    ----------
    transcripts : ndarray of objects, of shape (n_sequences,), or None
        For each sequence, the indices of its words in the lexicon.
    offsets : ndarray of shape (n_sequences, n_features) or None
        The means to subtract from each sequence's frames when they are read.
    """

    transcripts: Any = None
    offsets: np.ndarray | None = None

    @classmethod
    def of(cls, data: Dataset, transcripts: Sequence[np.ndarray] = ()) -> Self:
        """Return checked sequences as a corpus."""
        fields = {f.name: getattr(data, f.name) for f in dataclasses.fields(data) if f.init}
        words = np.fromiter(transcripts, object) if transcripts else None
        fields.update(weights=np.ones(data.n_items), transcripts=words)
        return cls(**fields)

    def channels(self, rows: Index = slice(None), items: Index = slice(None)) -> dict[str, Any]:
        own = {n: part(getattr(self, n), items) for n in ("transcripts", "offsets")}
        return super().channels(rows, items) | own

    def values(self, rows: Index = slice(None), dtype: type = np.float64) -> np.ndarray:
        values = super().values(rows, dtype)
        if self.offsets is None:
            return values
        return values - self.offsets.astype(dtype)[self._item_of_rows()[rows]]

    def _item_of_rows(self) -> np.ndarray:
        if "items" not in self.cache:
            self.cache["items"] = np.repeat(np.arange(self.n_items), self.sizes)
        return self.cache["items"]

    def sample(self, share: float, rng: np.random.Generator) -> "Corpus":
        """Return a copy in which only a random `share` of the data has nonzero weight."""
        order = rng.permutation(np.flatnonzero(self.item_weights))
        n = np.searchsorted(self.sizes[order].cumsum(), share * self.total_weight) + 1
        is_drawn = np.isin(np.arange(self.n_items), order[:n])
        sample = dataclasses.replace(self, weights=self.item_weights * is_drawn)
        sample.cache = self.cache
        return sample

    def centred(self, speakers: np.ndarray | None) -> "Corpus":
        """Subtract each speaker's mean or, without speakers, each utterance's mean."""
        codes = np.arange(self.n_items)
        if speakers is not None:
            codes = np.unique(speakers, return_inverse=True)[1]
        sums = np.zeros((codes.max() + 1, self.n_features))
        np.add.at(sums, codes, self.joined(_sums, 0))
        offsets = (sums / np.bincount(codes, self.sizes)[:, None])[codes]
        if self.is_scattered:  # a new weights array makes Dask send the offsets to the workers
            return dataclasses.replace(self, offsets=offsets, weights=self.item_weights.copy())
        X: np.ndarray = np.repeat(offsets.astype(self.dtype), self.sizes, axis=0)
        return dataclasses.replace(self, X=np.subtract(self.X, X, out=X))


def usable(
    data: Corpus, indices: list[int], lexicon: Lexicon, n_states: int, longest: float
) -> tuple[Corpus, dict[int, str]]:
    """Give weight 0 to the utterances that cannot be trained on, and also return the reasons.

    The reasons are keyed by `indices`, the positions of the utterances in the user's list.
    """
    n_sounds = lexicon.n_sounds()
    needed = n_states * np.array([n_sounds[words].sum() for words in data.transcripts])
    flaws = {
        "without a transcript": needed == 0,  # its speech would be learnt as a pause
        "too short for the words": data.sizes < needed,
        f"longer than {longest} s": data.sizes > longest * FRAMES_PER_SECOND,
    }
    is_used = ~np.any(list(flaws.values()), axis=0)
    skipped: dict[int, str] = {}
    for flaw, is_flawed in flaws.items():
        if flawed := list(itertools.compress(indices, is_flawed)):
            if not is_used.any():
                raise ValueError(
                    f"No utterance can be trained on: they are {flaw}. Give recordings of up to "
                    f"{LONGEST_TRAINING} s, each with the words that are said in it."
                )
            warn(f"Skipping the utterances at {listing(flawed)}, which are {flaw}.", UserWarning)
            skipped |= dict.fromkeys(flawed, flaw)
    return dataclasses.replace(data, weights=1.0 * is_used), skipped


def _sums(data: Dataset) -> np.ndarray:
    """Return each sequence's sum."""
    return np.array([np.einsum("td->d", X, dtype=float) for X in np.split(data.X, data.starts[1:])])
