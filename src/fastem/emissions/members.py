"""Properties of any emission, combined from those of the families within it."""

import functools
from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np

from .._core import kernels
from ..data import Dataset
from ..em.statistics import Statistics
from ..summary import Listing
from .base import Collapse, Emission, Member
from .compiled import CompiledEmission
from .deconvolved import Deconvolved


def _own(member: Member, statistics: Statistics) -> Statistics:
    return functools.reduce(getattr, member.path, statistics)


def is_compiled(emission: Emission) -> TypeGuard[CompiledEmission]:
    """Return whether the emission has a kernel."""
    return emission._is_compiled


def cost(emission: Emission, n_features: int) -> float:
    """Return the rough number of operations to score one arranged row under one component."""
    columns = range(n_features)
    return sum(m.n_mix * m.family._cost(len(columns[m.span])) for m in emission._members())


def conditioning(emission: Emission) -> float:
    """Return the possible error of a row's log-density, in units of machine epsilon."""
    return sum(member.family._conditioning() for member in emission._members())


def working_precision(emission: Emission, data: Dataset) -> type:
    """Return float32 for float32 data wherever that is accurate, and otherwise float64."""
    if data.dtype is not np.float32 or data.is_inexact:
        return np.float64
    for member in emission._members():
        family = member.family
        if not (isinstance(family, CompiledEmission) and family._suits_float32(data)):
            return np.float64
        # A mixture's kernel handles outliers separately, but in an HMM one affects its whole
        # sequence.
        if data.lengths is not None:
            lowest = family._lowest_score(data.ranges[:, member.span])
            if lowest < kernels().lowest_float32_score(data.n_features):
                return np.float64
    return np.float32


def rounded(emission: Emission, data: Dataset) -> Dataset:
    """Return the data for rough work: in float32, if no component could tell the difference."""
    may_round = (
        data.dtype is not np.float32
        and abs(data.ranges).max() < 2**24
        and all(
            isinstance(family, CompiledEmission) and family._ignores_rounding(data.ranges[:, span])
            for family, span, *_ in emission._members()
        )
    )
    return data.replace(dtype=np.float32) if may_round else data


def survived_float32(emission: Emission, statistics: Statistics) -> np.ndarray:
    """Return whether each component's sums, taken in float32, are accurate enough for an update."""
    survived = np.ones(emission.n_components, bool)
    for member in emission._members():
        if isinstance(member.family, CompiledEmission):
            own = member.family.survived_float32(_own(member, statistics))
            survived &= np.reshape(own, (-1, member.n_mix)).all(axis=1) if np.ndim(own) else own
    return survived


def hastened(emission: Emission, statistics: Statistics, share: float) -> Statistics:
    """Return statistics whose update is a longer step than EM's, or else the same object."""
    for member in emission._members():
        if isinstance(own := _own(member, statistics), Deconvolved):
            family: Any = member.family
            if (faster := own.hastened(family, share)) is not own:
                statistics = _with_own(statistics, member.path, faster)
    return statistics


def _with_own(statistics: Statistics, path: Sequence[str], own: Statistics) -> Statistics:
    if not path:
        return own
    return statistics.replace(**{path[0]: _with_own(getattr(statistics, path[0]), path[1:], own)})


def views(emission: Emission, X: np.ndarray) -> list[np.ndarray]:
    """Return coordinates of arranged rows, each (n, any), in which components may be clusters.

    For several families, their first views together come before each view alone.
    """
    found = [member.family._views(X[:, member.span]) for member in emission._members()]
    if len(found) == 1:
        return found[0]
    return [np.hstack([own[0] for own in found]), *(view for own in found for view in own)]


def data_warnings(emission: Emission, data: Dataset) -> list[str]:
    """Return warnings about the arranged data."""
    members = emission._members()
    if len(members) == 1:
        return members[0].family._data_warnings(data)
    return [text for m in members for text in m.family._data_warnings(data.select_columns(m.span))]


def open_parameters(
    emission: Emission, statistics: Statistics, data: Dataset, unit: str
) -> list[str]:
    """Return warnings about unidentified parameters, as under separation or collinearity."""
    found = []
    for member in emission._members():
        own = data if member.span == slice(None) else data.select_columns(member.span)
        name = unit if member.n_mix == 1 else "mixture component"
        found += member.family._findings(_own(member, statistics), own, name)
    return found


def collapse(emission: Emission, statistics: Statistics) -> Collapse | None:
    """Return how far each component has lost its spread, or None if none has.

    A mixture is as flat as its flattest component. The columns are the last of the arranged ones.
    """
    members = emission._members()
    found = [(m, own) for m in members if (own := m.family._collapse(_own(m, statistics)))]
    if not found:
        return None
    K, width = emission.n_components, members[-1].span.stop or found[0][1].flatness.shape[1]
    flatness = np.zeros((K + 1, width))
    for member, (flat, _) in found:
        groups, stop = flat[:-1].reshape(K, member.n_mix, -1), member.span.stop or width
        flattest = groups[range(K), groups.sum(axis=2).argmax(axis=1)]
        flatness[:, stop - flat.shape[1] : stop] = np.vstack([flattest, flat[-1]])
    return Collapse(flatness, sum(own.penalty for _, own in found))


def sorting_order(emission: Emission) -> np.ndarray | None:
    """Return the permutation that sorts the components, or None if they are sorted."""
    location = emission._location()
    if location is None:
        location = np.hstack([a.reshape(len(a), -1) for a in emission.arrays().values()])
    order = np.lexsort(location.T[::-1])
    return order if np.count_nonzero(order[1:] < order[:-1]) else None


def forecast(
    emission: Emission, states: np.ndarray, transmat: Any, recent: np.ndarray
) -> np.ndarray | None:
    """Return the expected frames, (steps, D), given the states' probabilities, (steps, K).

    `transmat` is dense or sparse, and `recent` holds the last `memory` frames.
    """
    return emission._forecast(states, transmat, recent)


def tables(emission: Emission, names: Sequence[str]) -> list[Listing]:
    """Return the parameters for a summary, given any names of the data's columns."""
    return emission._listings(names)


def resolved(emission: Emission, data: Dataset) -> Emission:
    """Return a copy that knows where, in the user's data, any columns that it names are."""
    return emission._resolved(data)
