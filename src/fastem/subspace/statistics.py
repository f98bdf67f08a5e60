"""Baum-Welch statistics, which users can store, index and join."""

from typing import Any

import numpy as np

from ..data.checks import check_array, require_all
from ..data.matrices import contiguous
from ..data.reading import scan
from ..storage.files import Storable


class BaumWelchStatistics(Storable):
    """The sufficient statistics of each utterance under a UBM, as `baum_welch` returns them.

    They are sums over the utterance's frames, weighted by each component's posterior probability.
    Indexing selects utterances, and drops `second`.

    Parameters
    ----------
    counts : array-like of shape (n_utterances, K)
        The sum of each component's posterior probabilities.
    first : array-like of shape (n_utterances, K, D)
        The weighted sums of the frames minus `centres`.
    centres : array-like of shape (K, D)
        The UBM's means, if the statistics come from `baum_welch`. Pass zeros if `first` is not
        centred.
    second : array-like of shape (K, D) or (K, D, D), optional
        The second moments about the centres, summed over all utterances. Without them, covariances
        cannot be updated, and log-likelihoods lack a term that depends only on the covariances.

    Examples
    --------
    >>> statistics = fastem.subspace.BaumWelchStatistics(
    ...     counts=np.ones((5, 2)), first=np.zeros((5, 2, 3)), centres=np.zeros((2, 3))
    ... )
    >>> len(statistics), statistics[:2].first.shape
    (5, (2, 2, 3))
    """

    def __init__(self, counts: Any, first: Any, centres: Any, second: Any = None) -> None:
        self.counts, self.first, self.centres, self.second = counts, first, centres, second

    def __len__(self) -> int:
        return len(self.counts)

    def __sizeof__(self) -> int:  # by which Dask decides what to move, and what to put on disk
        return sum(np.asarray(member).nbytes for member in vars(self).values())

    def __getitem__(self, utterances: Any) -> "BaumWelchStatistics":
        chosen: Any = [utterances] if np.isscalar(utterances) else utterances
        counts, first = np.asarray(self.counts)[chosen], np.asarray(self.first)[chosen]
        return BaumWelchStatistics(counts, first, self.centres)

    def checked(self, K: int, D: int) -> "BaumWelchStatistics":
        """Validate the statistics, and convert them to float64 arrays.

        Parameters
        ----------
        K, D : int
            The UBM's numbers of components and of features.

        Returns
        -------
        BaumWelchStatistics
        """
        counts = check_array("counts", self.counts, (None, K))
        require_all(counts >= 0, "counts", counts, "non-negative")
        first, shape = self.first, (len(counts), K, D)
        # The first moments are large, so they are copied only to convert them or find a fault.
        is_ready = isinstance(first, np.ndarray) and first.shape == shape and first.dtype == float
        if not (is_ready and all_within(first.reshape(len(first), -1), -np.finfo(float).max)):
            first = check_array("first", first, shape)
        second = self.second
        if second is not None:
            second = check_array("second", second, (K, D) if np.ndim(second) < 3 else (K, D, D))
        centres = check_array("centres", self.centres, (K, D))
        return BaumWelchStatistics(counts, contiguous(first, np.float64), centres, second)


def holds_statistics(X: Any) -> bool:
    """Return whether `X` is what `baum_welch` returns, or a list with such."""
    items = X if isinstance(X, list | tuple) else [X]
    return any(isinstance(item, BaumWelchStatistics) for item in items)


def join_statistics(X: Any, K: int, D: int) -> BaumWelchStatistics:
    """Return the utterances of one or more statistics, checked for a UBM of this size."""
    parts = X if isinstance(X, list | tuple) else [X]
    if not all(isinstance(part, BaumWelchStatistics) for part in parts):
        raise ValueError("X must hold either statistics or frames, not both.")
    parts = [part.checked(K, D) for part in parts]
    if len(parts) == 1:
        return parts[0]
    if not all(np.array_equal(part.centres, parts[0].centres) for part in parts):
        raise ValueError(
            "The statistics have different centres, so they are from different UBMs. "
            "Compute them all with the same UBM."
        )
    seconds = [part.second for part in parts]
    is_whole = all(s is not None and s.shape == np.shape(seconds[0]) for s in seconds)
    return BaumWelchStatistics(
        np.concatenate([part.counts for part in parts]),
        np.concatenate([part.first for part in parts]),
        parts[0].centres,
        sum(seconds) if is_whole else None,
    )


def all_within(matrix: np.ndarray, least: float) -> bool:
    """Return whether every value is finite and at least `least`, without a copy."""
    (low, high), has_missing, _ = scan(matrix)
    return not has_missing and low.min() >= least and high.max() < np.inf
