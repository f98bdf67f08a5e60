"""Moves for mixtures of regressions, in which two components swap some of their rows.

One component may join the untreated rows of one class to the treated rows of another, or follow the
upper halves of two lines that cross. No split or removal escapes such a local optimum, so two
components swap the rows that lie on one side of a regressor's mean.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from ..data import Dataset
from ..emissions.base import Emission
from ..inference.model import LatentModel
from .partitions import fit_partition

MOST_TRIED = 12  # enough for every swap among three components with four regressors


def sides(emission: Emission, X: np.ndarray) -> np.ndarray:
    """Return masks, (m, n), of the arranged rows in which each regressor is above its mean."""
    Z = np.hstack([own.family._regressors(X[:, own.span]) for own in emission._members()]).T
    Z = np.nan_to_num(Z)
    masks = Z.mean(axis=1, keepdims=True) < Z
    is_indicator = ((Z == 0) | (Z == 1)).all(axis=1)
    # The first level of a categorical regressor has no indicator column, so add its mask. Then drop
    # duplicates, as the parts of a Product may share a regressor.
    first = [~masks[is_indicator].any(axis=0)] if is_indicator.sum() > 1 else []
    distinct = {(mask ^ mask[0]).tobytes(): mask for mask in [*masks, *first]}
    return np.array([mask for mask in distinct.values() if mask.any() and not mask.all()])


def crossings(model: LatentModel, data: Dataset, masks: np.ndarray) -> Iterator[LatentModel]:
    """Yield models after the swaps that make a component's share most equal on the two sides."""
    K, labels, weights = model.n_components, model.choices(data), data.unordered().weights
    inside = np.array([np.bincount(labels + K * ~mask, weights, 2 * K)[:K] for mask in masks])
    outside = abs(np.bincount(labels, weights, K) - inside)
    joined = inside[:, :, None] + outside[:, None, :]
    fits = scipy.special.xlogy(joined, joined)
    now, (firsts, seconds) = np.einsum("mkk->mk", fits), np.triu_indices(K, 1)
    gains = (fits + fits.mT)[:, firsts, seconds] - now[:, firsts] - now[:, seconds]
    for place in np.argsort(-gains, axis=None, kind="stable")[:MOST_TRIED]:
        side, pair = divmod(place, len(firsts))
        swap = np.arange(K)
        swap[[firsts[pair], seconds[pair]]] = seconds[pair], firsts[pair]
        swapped = np.where(masks[side], swap[labels], labels)
        # A wrongly paired path changes state whenever the side changes, so the right swap gives
        # fewer changes of state.
        if data.lengths is None or _n_changes(swapped) <= _n_changes(labels):
            yield fit_partition(model.emission, data, swapped, K)


def _n_changes(path: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(path)))
