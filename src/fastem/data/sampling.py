"""Samples of a data set, and its folds for cross-validation."""

from collections.abc import Iterator

import numpy as np

from .dataset import Dataset, rows_of
from .sequences import divide

SAMPLED_STRETCH = 2000  # frames; long enough to show slow switching
BATCH_STRETCHES = 1000  # enough to be as good as independent rows, and still quick to gather


def subsample(data: Dataset, size: int, rng: np.random.Generator, whole: bool = False) -> Dataset:
    """Return about `size` rows in memory and `in_nats`, leaving out any that have no weight.

    Sequences are cut into stretches, unless they are to stay `whole`.
    """
    if len(data) <= size and (data.weights is None or data.weights.all()):
        return (data.replace(X=data.X[:]) if data.is_scattered else data).in_nats()
    if data.lengths is not None:
        return _sample_stretches(data, size, rng, whole).in_nats()
    if data.weights is None:
        return data.take(np.sort(rng.choice(len(data), size, replace=False, shuffle=False)))
    if np.count_nonzero(data.weights > 0) <= size:
        return data.take(np.flatnonzero(data.weights)).in_nats()
    # A uniform sample could miss the few rows that carry all the weight.
    edges = data.weights.cumsum()  # rng.choice would draw the same, in several times as long
    drawn = edges.searchsorted(edges[-1] * rng.random(size), side="right")
    rows, counts = np.unique(drawn, return_counts=True)
    scale = counts.max() * data.total_weight / len(data)
    return data.take(rows).replace(weights=counts / counts.max(), weight_scale=scale).in_nats()


def _sample_stretches(data: Dataset, size: int, rng: np.random.Generator, whole: bool) -> Dataset:
    longest = len(data) if whole or len(data) <= size else SAMPLED_STRETCH
    starts, lengths, sequence = divide(data.sizes, longest)
    weights = np.ones(len(starts)) if data.weights is None else data.weights[sequence]
    usable = np.flatnonzero(weights)
    # The lower its key, the sooner a stretch is drawn (Ohlsson's sequential Poisson sampling).
    keys = rng.random(len(starts)) / np.maximum(weights, 1e-300)
    order = usable[np.argsort(keys[usable])]
    if data.labels is not None:  # they may be too rare to be drawn
        known = order[np.maximum.reduceat(data.labels, starts)[order] >= 0]
        known = known[: np.searchsorted(np.cumsum(lengths[known]), size / 2) + 1]
        order = np.concatenate([known, order[~np.isin(order, known)]])
    n_chosen = np.searchsorted(np.cumsum(lengths[order]), size) + 1
    chosen = np.sort(order[:n_chosen])
    sample = data.stretches(starts[chosen], lengths[chosen])
    if data.weights is None or n_chosen >= len(order):
        return sample
    # The draw has already used the weights, so the chosen stretches count equally. Only those that
    # were heavy enough to be certain of selection keep a larger weight.
    kept = np.maximum(weights[chosen], 1 / keys[order[n_chosen]])
    scale = kept.max() / kept.mean() * data.total_weight / len(data)
    return sample.replace(weights=kept / kept.max(), weight_scale=scale)


def sorted_by_content(data: Dataset) -> Dataset:
    """Return sequences in an order of their own, so that random draws ignore the given order."""
    if data.n_items == 1:
        return data
    totals = np.add.reduceat(np.nan_to_num(data.values()), data.starts)
    return data.take(np.lexsort(totals.T))


class Batches:
    """A random split into mini-batches, each of which has stretches from all over the data.

    A batch is copied only when it is needed. Long sequences are cut.
    """

    def __init__(self, data: Dataset, n_batches: int, rng: np.random.Generator) -> None:
        self.data, longest = data, max(1, len(data) // (n_batches * BATCH_STRETCHES))
        if data.lengths is None:
            self.starts, self.lengths, _ = divide(np.array([len(data)]), longest)
        else:
            longest = min(max(longest, SAMPLED_STRETCH), -(-len(data) // (4 * n_batches)))
            self.starts, self.lengths, _ = divide(data.lengths, longest)
        rounds = np.tile(np.arange(n_batches), (-(-len(self.starts) // n_batches), 1))
        owners = rng.permuted(rounds, axis=1).ravel()[: len(self.starts)]
        self.chosen = [np.flatnonzero(owners == batch) for batch in range(n_batches)]

    def __iter__(self) -> Iterator[Dataset]:
        for chosen in self.chosen:
            starts, lengths = self.starts[chosen], self.lengths[chosen]
            if self.data.lengths is not None:
                yield self.data.stretches(starts, lengths)
            else:
                yield self.data.take(rows_of(starts, lengths))


def thinned(data: Dataset, step: int) -> Dataset:
    """Return every `step`-th frame of each sequence."""
    lengths = -(-data.sizes // step)
    return data.select(rows_of(data.starts, lengths, step), slice(None), lengths)


def folds(
    data: Dataset, n_folds: int, rng: np.random.Generator
) -> Iterator[tuple[Dataset, Dataset]]:
    """Yield training and held-out parts. Sequences are cut only if they are too few."""
    if data.lengths is None and 1 < data.weight_scale < 2**53:
        counts = np.rint(data.item_weights)
        if np.allclose(data.item_weights, counts):
            # The rows stand for many, as in a histogram: hold out some of each.
            dealt = rng.multinomial(counts.astype(np.int64), np.full(n_folds, 1 / n_folds))
            for share in np.ascontiguousarray(dealt.T) / data.weight_scale:
                rest = np.maximum(counts / data.weight_scale - share, 0)
                yield data.replace(weights=rest), data.replace(weights=share)
            return
    if data.n_items < n_folds and data.lengths is not None:
        data = data.stretches(*divide(data.lengths, -(-len(data) // n_folds))[:2])
    fold = rng.permutation(data.n_items) % n_folds
    for held in range(min(n_folds, data.n_items)):
        yield data.take(np.flatnonzero(fold != held)), data.take(np.flatnonzero(fold == held))
