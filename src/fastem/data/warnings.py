"""Features of the data that a user should hear about."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .dataset import Dataset

SAMPLE_SIZE = 256
FAR = 300  # an outlier is this many times the 5% to 95% range beyond that range


def listing(items: Sequence[Any], most: int = 5, name: Callable[[Any], str] = str) -> str:
    """Join names for a message."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(name, items[:most])) + more


def odd_columns(frames: Dataset, few_rows_suffice: bool = False) -> list[str]:
    """Describe constant, repeated and outlying columns, and a lack of rows."""
    found = []

    def note(finding: str, columns: np.ndarray) -> None:
        if chosen := columns.nonzero()[0].tolist():
            found.append(f"{finding} {listing(chosen, name=frames.column)}.")

    low, high = frames.ranges[0], frames.ranges[1]
    if np.count_nonzero(low >= high):
        note("The data are constant in", low == high)
        note("There are no values in", low > high)
    if 1 < len(frames) < frames.n_features and not few_rows_suffice:
        note(f"X has {len(frames)} rows, too few for its columns:", low < high)
    sample = _sample(frames).T.copy()
    if len(sample) > 1 and (twins := _twins(frames, sample)):
        found.append("The data in {} repeat those in {}.".format(*map(frames.column, twins)))
    if len(frames) >= 20 and frames.weights is None:
        sample.sort()
        bottom, top = sample[:, len(sample.T) // 20], sample[:, -1 - len(sample.T) // 20]
        reach = FAR * (top - bottom)
        if np.count_nonzero(high - low > reach):
            reach = np.where(top > bottom, reach, np.inf)
            lower, upper = bottom - reach, top + reach
            is_far = (low < lower) | (high > upper)
            if is_far.any():  # a class keeps the ranges of the whole data, so look at its own rows
                is_far = frames.total(lambda own: ((own.X < lower) | (own.X > upper)).sum(0)) > 0
            note("There is a far outlier in", is_far)
    return found


def repeated_rows(frames: Dataset) -> list[str]:
    """Warn if one row is repeated many times, while the other rows mostly differ."""
    sample = _sample(frames)
    copies = Counter(map(bytes, sample[~np.isnan(sample).any(axis=1)]))
    most = max(copies.values(), default=0)
    is_many = frames.weights is None and most > len(sample) / 5
    if not (is_many and len(copies) > 0.9 * (copies.total() - most) > 15):
        return []
    columns = listing(range(frames.n_features), name=frames.column)
    return [f"Many rows have the very same values in {columns}."]


def _twins(frames: Dataset, sample: np.ndarray) -> tuple[int, int] | None:
    """Return the first column that varies and repeats an earlier one, and that one."""
    checksums = sample.view(np.uint64).sum(axis=1).tolist()  # a row of `sample` is a column
    if len(set(checksums)) == len(checksums):
        return None
    first_like: dict[bytes, int] = {}
    for j in np.flatnonzero(frames.ranges[0] < frames.ranges[1]).tolist():
        i = first_like.setdefault(sample[j].tobytes(), j)
        if i != j and _are_equal(frames, i, j):
            return j, i
    return None


def _are_equal(frames: Dataset, i: int, j: int) -> bool:
    return all(frames.map(lambda own: np.array_equal(own.X[:, i], own.X[:, j], equal_nan=True)))


def _sample(frames: Dataset) -> np.ndarray:
    return frames.values(slice(None, None, 1 + len(frames) // SAMPLE_SIZE))
