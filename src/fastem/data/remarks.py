"""Features of the data that a user should hear about."""

from collections import Counter

import numpy as np

from .frames import Frames

SAMPLE_SIZE = 256
FAR = 300  # times the width of a column's middle nine tenths


def listing(items: list[str], most: int = 5) -> str:
    """Join names for a message."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def remarks(frames: Frames, few_rows_suffice: bool = False) -> list[str]:
    """Describe constant, repeated and outlying columns, and a lack of rows."""

    def named(columns: np.ndarray) -> str:
        return listing([frames.column(j) for j in np.flatnonzero(columns)])

    found = []
    low, high = frames.ranges
    varies = low < high
    if (low == high).any():
        found.append(f"The data are constant in {named(low == high)}.")
    if (low > high).any():
        found.append(f"There are no values in {named(low > high)}.")
    if 1 < len(frames) < frames.n_features and not few_rows_suffice:
        found.append(f"X has {len(frames)} rows, too few for its columns: {named(varies)}.")
    sample = _sample(frames).T.copy()
    first_like: dict[bytes, np.integer] = {}
    for j in np.flatnonzero(varies):
        i = first_like.setdefault(sample[j].tobytes(), j)
        if i != j and _are_equal(frames, i, j):
            found.append(f"The data in {frames.column(j)} repeat those in {frames.column(i)}.")
            break
    if len(frames) >= 20 and frames.weights is None:
        sample.sort()
        bottom, top = sample[:, len(sample.T) // 20], sample[:, -1 - len(sample.T) // 20]
        is_far = (np.maximum(high - top, bottom - low) > FAR * (top - bottom)) & (top > bottom)
        if is_far.any():
            found.append(f"There is a far outlier in {named(is_far)}.")
    return found


def repeats(frames: Frames) -> list[str]:
    """Describe one row's being copied many times, among rows that otherwise differ."""
    sample = _sample(frames)
    copies = Counter(map(bytes, sample[~np.isnan(sample).any(axis=1)]))
    most = max(copies.values(), default=0)
    is_many = frames.weights is None and most > len(sample) / 5
    if not (is_many and len(copies) > 0.9 * (copies.total() - most) > 15):
        return []
    columns = listing([frames.column(j) for j in range(frames.n_features)])
    return [f"Many rows have the very same values in {columns}."]


def _are_equal(frames: Frames, i: np.integer, j: np.integer) -> bool:
    return all(frames.map(lambda own: np.array_equal(own.X[:, i], own.X[:, j], equal_nan=True)))


def _sample(frames: Frames) -> np.ndarray:
    return frames.values(slice(None, None, 1 + len(frames) // SAMPLE_SIZE))
