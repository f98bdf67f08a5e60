"""The things that a classifier labels: rows, or whole sequences."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..data import Sequences, read_frames, read_sequences
from ..data.frames import BLOCK_VALUES, part, scan
from ..data.sequences import holds_sequences
from ..inference.hmm import HMMModel
from ..inference.model import ROUNDING
from ..inference.passes import SCORE

WORTH_COPYING = 0.6  # the share of a stretch of items below which copying them out saves time


class Items:
    """Rows or sequences, as a mixture or an HMM takes them.

    Parameters
    ----------
    data : Frames or Sequences
        With one weight for each item, if any.
    is_ordered : bool
        Whether the models are HMMs. A mixture takes a sequence's frames as independent.
    """

    def __init__(self, data: Any, is_ordered: bool) -> None:
        self.data, self.is_ordered = data, is_ordered
        self.lengths = data.lengths if isinstance(data, Sequences) else None

    def __len__(self) -> int:
        return len(self.data if self.lengths is None else self.lengths)

    @property
    def unit(self) -> str:
        """What to call an item."""
        return "row" if self.lengths is None else "sequence"

    @cached_property
    def weights(self) -> np.ndarray:
        """How many times each item counts, (n,)."""
        relative = np.ones(len(self)) if self.data.weights is None else self.data.weights
        return relative * self.data.weight_scale

    @cached_property
    def edges(self) -> np.ndarray:
        """The first frame of each item, and then the number of frames: (n + 1,)."""
        if self.lengths is None:
            return np.arange(len(self) + 1)
        return np.append(0, np.cumsum(self.lengths))

    @property
    def frames(self) -> Any:
        """The data, as the models take them."""
        return self.data if self.is_ordered or self.lengths is None else self.data.unordered()

    def with_data(self, data: Any) -> "Items":
        """Return other items for the same models."""
        return Items(data, self.is_ordered)

    def take(self, indices: np.ndarray) -> "Items":
        """Return a copy of the chosen items."""
        if self.lengths is None:
            return self.with_data(self.data.subset(indices))
        return self.with_data(self.data.stretches(self.edges[indices], self.lengths[indices]))

    def without_weightless(self) -> "Items":
        """Return the items that count. The others must not even widen the columns' ranges."""
        if self.weights.all():
            return self
        kept = self.take(np.flatnonzero(self.weights)).data
        return self.with_data(kept.replace(ranges=scan(kept.X)[0]))

    def between(self, first: int, stop: int) -> "Items":
        """Return a view of consecutive items."""
        if stop - first == len(self):
            return self
        weights = part(self.data.weights, slice(first, stop))
        if self.lengths is None:
            return self.with_data(self.data.replace(X=self.data.X[first:stop], weights=weights))
        X, lengths = self.data.X[self.edges[first] : self.edges[stop]], self.lengths[first:stop]
        return self.with_data(self.data.replace(X=X, weights=weights, lengths=lengths))

    def blocks(self, n_classes: int) -> Iterator[tuple[slice, "Items"]]:
        """Cut into blocks whose scores under all the classes take a bounded amount of memory."""
        step = max(1, BLOCK_VALUES // (4 * n_classes))
        for first in range(0, len(self), step):
            stop = min(first + step, len(self))
            yield slice(first, stop), self.between(first, stop)

    def weighted(self, weights: np.ndarray) -> "Items | None":
        """Return the items under other weights, (n,), less most that rounding would lose anyway."""
        largest = weights.max()
        if not largest > 0:
            return None
        kept = np.flatnonzero(weights > largest * ROUNDING[self.data.dtype])
        first, stop = kept[0], kept[-1] + 1
        if len(kept) < WORTH_COPYING * (stop - first):
            items, weights = self.take(kept), weights[kept]
        else:
            items, weights = self.between(first, stop), weights[first:stop]
        return self.with_data(items.data.replace(weights=weights / largest, weight_scale=largest))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum values for frames, (n_frames, ...), over each item."""
        if self.lengths is None:
            return values
        return np.add.reduceat(values.astype(np.float64, copy=False), self.edges[:-1])

    def scores(self, model: Any) -> np.ndarray:
        """Return each item's log-likelihood, (n,)."""
        if isinstance(model, HMMModel):
            return model.infer(self.data, SCORE)[0]
        return self.totals(model.log_densities(self.data))


def read_items(X: Any, lengths: Any, sample_weight: Any, is_ordered: bool) -> Items:
    """Check rows, or sequences in any of the forms that an HMM takes."""
    is_listed = holds_sequences(X, lengths)
    if lengths is not None or (is_listed and (is_ordered or np.ndim(next(iter(X))) > 1)):
        return Items(read_sequences(X, lengths, sample_weight), is_ordered)
    if is_ordered:
        raise ValueError(
            "An HMM classifies whole sequences. Pass X as a list of arrays, or with its lengths."
        )
    return Items(read_frames(X, sample_weight), is_ordered)
