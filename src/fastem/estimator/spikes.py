"""Floors under which a component on a repeated value gains nothing by being narrow.

Its density has no bound, so its likelihood says nothing of whether it is needed. Made as wide as
the narrowest ordinary component, it still pays if its rows stand apart from the others.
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
    """Where a model's components have no spread.

    Attributes
    ----------
    floors : ndarray of shape (D,)
        For each of the user's columns in which one has none, an ordinary variance; or else 0.
    scant : float
        The share of the rows in components that have too few for a spread.
    has_repeats : bool
        Whether a component has rows enough, but no spread.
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
    """Return where, (K, D), a component rests on its floor within a much wider component.

    On a favourite value of a rounded column it also takes some of the neighbouring values, so
    it does not quite collapse.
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
    """Return the least variance, but for those of a few rows."""
    order = variances.argsort()
    return float(variances[order[counts[order].cumsum().searchsorted(FEW * counts.sum())]])
