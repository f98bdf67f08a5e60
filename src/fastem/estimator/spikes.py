"""Floors under which a component on a repeated value gains nothing by being narrow.

Its density has no bound, so its likelihood says nothing of whether it is needed. Made as wide as
the narrowest ordinary component, it still pays if its rows stand apart from the others.
"""

import functools
from typing import NamedTuple

import numpy as np

from ..data import Dataset
from ..em.statistics import Statistics
from ..inference.model import LatentModel

# Of the rows. Components that together hold fewer may be narrow by chance, or be outliers.
FEW = 0.1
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
    """Describe the collapsed components of a model, given its statistics on arranged data."""
    floors, scant, has_repeats = np.zeros(data.n_features), 0.0, False
    for family, span, _, path in model.emission._members():
        own = functools.reduce(getattr, path, statistics.emission)
        found, variances = family._collapse(own), family._own_variances()
        if found is None or variances is None:
            continue
        flatness = np.maximum(found.flatness[:-1] - found.flatness[-1], 0)
        is_collapsed = flatness.sum(axis=1) > 0.5
        is_scant = own.counts < family._fewest_rows() * data.nat
        scant = max(scant, own.counts[is_collapsed & is_scant].sum() / own.counts.sum())
        has_repeats |= bool((is_collapsed & ~is_scant).any())
        is_flat = is_collapsed[:, None] & (flatness > FLAT * flatness.max(axis=1, keepdims=True))
        columns = np.arange(data.n_features)[span][-flatness.shape[1] :]  # after any regressors
        for j in np.flatnonzero(is_flat.any(axis=0)):
            is_ordinary = ~is_flat[:, j] & ~is_scant
            floors[columns[j]] = variances[:, j].max()
            if is_ordinary.any():
                floors[columns[j]] = _narrowest(variances[is_ordinary, j], own.counts[is_ordinary])
    return Spikes(floors[data.given_columns], scant, has_repeats)


def _narrowest(variances: np.ndarray, counts: np.ndarray) -> float:
    """Return the least variance, but for those of a few rows."""
    order = variances.argsort()
    return float(variances[order[counts[order].cumsum().searchsorted(FEW * counts.sum())]])
