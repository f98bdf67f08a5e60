"""Each distinct row once, with a weight: the same likelihood from far fewer rows."""

import numpy as np

from .dataset import Dataset

N_EXPECTED = 200  # the repeats expected in a trial sample; finding under half is not chance


def condensed(data: Dataset, most: int, n_shares: int = 1) -> Dataset:
    """Return the distinct rows, weighted by their copies, or else the data as they are.

    Parameters
    ----------
    data : Dataset
        Only rows in memory that have no channel but weights are condensed.
    most : int
        The most distinct rows that are of use.
    n_shares : int
        A row with more than 1 / n_shares of the total weight is split into several copies.
    """
    has_channels = any(v is not None for name, v in data.channels().items() if name != "weights")
    if data.is_scattered or data.lengths is not None or has_channels or len(data) <= 2 * most:
        return data
    # Among `most` different rows, a sample of n has about n² / (2 most) repeats, or more.
    step = max(1, len(data) // int(N_EXPECTED + (2 * N_EXPECTED * most) ** 0.5))
    trial = _hashes(data.values(slice(0, None, step)))
    if len(trial) - len(np.unique(trial)) < N_EXPECTED / 2:
        return data
    hashes = np.concatenate([_hashes(data.values(rows)) for rows in data.spans(data.n_features)])
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    if len(firsts) > most:
        return data
    weights = np.bincount(inverse, data.item_weights)
    counts = np.ceil(weights / weights.sum() * n_shares).astype(int)
    weights = weights.repeat(counts) / counts.repeat(counts)
    rows = data.take(firsts.repeat(counts))
    return rows.replace(weights=weights / weights.max(), weight_scale=weights.max())


def _hashes(values: np.ndarray) -> np.ndarray:
    """Return 64 bits for each row of float64."""
    bits = values.view(np.uint64)
    factors = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64)
    return (bits ^ (bits >> 32)) @ (2 * factors + 1)
