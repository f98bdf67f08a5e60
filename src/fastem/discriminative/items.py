"""The things that a classifier labels: rows, or whole sequences."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data import Dataset, read_frames, read_sequences
from ..data.dataset import BLOCK_VALUES
from ..data.reading import scan
from ..data.sequences import holds_sequences, n_axes
from ..inference.model import ROUNDING

WORTH_COPYING = 0.6  # copying the kept items saves time if they are under this share of a range


def read_items(
    X: Any,
    lengths: ArrayLike | None,
    sample_weight: ArrayLike | None,
    is_ordered: bool,
    symbols: bool = False,
) -> Dataset:
    """Check rows, or sequences in any of the forms that an HMM takes."""
    is_listed = holds_sequences(X, lengths)
    if lengths is not None or (is_listed and (is_ordered or n_axes(next(iter(X))) > 1)):
        return read_sequences(X, lengths, symbols=symbols, sample_weight=sample_weight)
    if is_ordered:
        raise ValueError(
            "An HMM classifies whole sequences. Pass X as a list of arrays, or with its lengths."
        )
    return read_frames(X, symbols=symbols, sample_weight=sample_weight)


def without_weightless(items: Dataset) -> Dataset:
    """Return the items of non-zero weight, with the columns' ranges computed from them alone."""
    if items.item_weights.all():
        return items
    kept = items.take(np.flatnonzero(items.item_weights))
    return kept.replace(ranges=scan(kept.X)[0])


def item_blocks(items: Dataset, n_classes: int) -> Iterator[tuple[slice, Dataset]]:
    """Cut into blocks whose scores under all the classes take a bounded amount of memory."""
    n, step = items.n_items, max(1, BLOCK_VALUES // (4 * n_classes))
    for first in range(0, n, step):
        which = slice(first, min(first + step, n))
        yield which, items if n <= step else items.take(which)


def reweighted(items: Dataset, weights: np.ndarray) -> Dataset | None:
    """Return the items with new weights, (n,), skipping most of those of negligible weight."""
    largest = weights.max()
    if not largest > 0:
        return None
    kept = np.flatnonzero(weights > largest * ROUNDING[items.dtype])
    stretch = slice(kept[0], kept[-1] + 1)
    chosen = kept if len(kept) < WORTH_COPYING * (stretch.stop - stretch.start) else stretch
    return items.take(chosen).replace(weights=weights[chosen] / largest, weight_scale=largest)
