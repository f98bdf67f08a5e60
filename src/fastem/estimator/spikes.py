"""Minimum variances that stop a component from winning a selection by sitting on a repeated value.

Such a component (a spike) has an unbounded density, so the likelihood cannot say whether it is
needed. Once it is as wide as the narrowest ordinary component, it raises the likelihood only if
its rows really lie apart from the others.
"""

import functools
from typing import NamedTuple

import numpy as np

from ..data import Dataset
from ..em.statistics import Statistics
from ..emissions.base import Emission
from ..emissions.floors import NEAR
from ..inference.model import LatentModel

# Of the rows. Components that together hold fewer may be narrow by chance, or be outliers.
FEW = 0.1
REACH = 3  # deviations, which hold nearly all of a component's rows
FLAT = 0.2  # of a component's flattest column, from which another counts as flat too


class Spikes(NamedTuple):
    """The components of a model that have almost no variance.

    Attributes
    ----------
    floors : ndarray of shape (D,)
        For each column that has a spike, the variance of an ordinary component. Otherwise 0.
    scant : float
        The fraction of the rows in spikes that have too few rows to estimate a variance.
    has_repeats : bool
        Whether some spike has enough rows, which means that their values repeat.
    """

    floors: np.ndarray
    scant: float
    has_repeats: bool


def find_spikes(model: LatentModel, statistics: Statistics, data: Dataset) -> Spikes:
    """Describe a model's components on single values, given its statistics on arranged data."""
    floors, scant, has_repeats = np.zeros(data.n_features), 0.0, False
    for family, span, _, path in model.emission._members():
        own = functools.reduce(getattr, path, statistics.emission)
        if (variances := family._own_variances()) is None:
            continue
        is_flat, is_scant = _heaps(family, variances), own.counts < family._fewest_rows() * data.nat
        if found := family._collapse(own):
            flatness = np.maximum(found.flatness[:-1] - found.flatness[-1], 0)
            is_collapsed = flatness.sum(axis=1, keepdims=True) > 0.5
            is_flat |= is_collapsed & (flatness > FLAT * flatness.max(axis=1, keepdims=True))
        is_spike = is_flat.any(axis=1)
        scant = max(scant, own.counts[is_spike & is_scant].sum() / own.counts.sum())
        has_repeats |= bool((is_spike & ~is_scant).any())
        columns = np.arange(data.n_features)[span][-variances.shape[1] :]  # after any regressors
        for j in np.flatnonzero(is_flat.any(axis=0)):
            is_ordinary = ~is_flat[:, j] & ~is_scant
            floors[columns[j]] = variances[:, j].max()
            if is_ordinary.any():
                floors[columns[j]] = _narrowest(variances[is_ordinary, j], own.counts[is_ordinary])
    return Spikes(floors[data.given_columns], scant, has_repeats)


def _heaps(family: Emission, variances: np.ndarray) -> np.ndarray:
    """Return a mask, (K, D), of components at their minimum variance inside a much wider one.

    A component on a frequent value of a rounded column also takes some of the neighbouring values,
    so the test for collapse misses it.
    """
    floor, means = getattr(family, "floor", None), family.expected_values()
    is_heap = np.zeros(variances.shape, bool)
    if floor is None or means is None:
        return is_heap
    for k, j in np.argwhere(variances < floor / NEAR):
        is_around = (means[:, j] - means[k, j]) ** 2 < REACH**2 * variances[:, j]
        is_heap[k, j] = (variances[is_around, j] > REACH**2 * floor[j]).any()
    is_widened = getattr(family, "is_widened", None)
    return is_heap if is_widened is None else is_heap & ~is_widened


def _narrowest(variances: np.ndarray, counts: np.ndarray) -> float:
    """Return the smallest variance, ignoring components that together hold few rows."""
    order = variances.argsort()
    return float(variances[order[counts[order].cumsum().searchsorted(FEW * counts.sum())]])
