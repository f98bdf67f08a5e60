"""The M-step, the gradient and MAP adaptation of any emission, composite or not."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from ..em.statistics import Statistics
from ..parameters.tree import Arrays, kinds, prefixed, with_frozen_values
from .base import Emission

Family = TypeVar("Family", bound=Emission)


def maximize(
    emission: Family,
    statistics: Statistics,
    counts: np.ndarray,
    update: Callable[[Family, Statistics], Family] | None = None,
) -> Family:
    """Update, keeping what is frozen and every component whose count is 0."""
    if shares := emission._divide(statistics, counts):
        emission = emission._with_children([maximize(*share) for share in shares])
    if not emission.frozen and np.count_nonzero(counts) == len(counts):
        return (update or type(emission)._step)(emission, statistics)
    return _update_own(emission, statistics, counts, update or type(emission)._step)


def _update_own(
    emission: Family,
    statistics: Statistics,
    counts: np.ndarray,
    update: Callable[[Family, Statistics], Family],
) -> Family:
    frozen = emission.frozen
    if emission._keeps_unused:
        emission = emission._with_frozen(
            {name: frozen.get(name, False) | (counts == 0) for name in emission._kinds}
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        return with_frozen_values(emission, update(emission, statistics)).replace(frozen=frozen)


def gradient(emission: Emission, statistics: Statistics, counts: np.ndarray) -> Arrays:
    """Return the derivatives by every parameter whose family has them."""
    found = dict(emission.gradient(statistics))
    shares = emission._divide(statistics, counts)
    for prefix, share in zip(emission._children(), shares, strict=True):
        found |= prefixed(prefix, gradient(*share))
    return found


def adapt(
    emission: Family,
    statistics: Statistics,
    counts: np.ndarray,
    relevance: float,
    names: Sequence[str],
) -> Family:
    """Return the MAP estimate of some parameters, whose prior is worth `relevance` rows."""
    children = []
    for prefix, share in zip(
        emission._children(), emission._divide(statistics, counts), strict=True
    ):
        named = [name for name in kinds(share[0]) if prefix + name in names]
        children.append(adapt(*share, relevance, named))
    emission = emission._with_children(children)
    if not (own := [name for name in emission._kinds if name in names]):
        return emission
    kept = {name: np.ones(len(counts), bool) for name in emission._kinds if name not in own}
    held = emission._with_frozen({**emission.frozen, **kept})
    fitted = _update_own(held, statistics, counts, type(emission)._step)
    shares = counts / np.maximum(counts + relevance, 1e-300)
    return with_frozen_values(emission, emission._blended(fitted, shares, own))


def adapted_by_default(emission: Emission) -> list[str]:
    """Return the means of each family that has them, and all the parameters of the others."""
    if "means" in emission._kinds:
        return ["means"]
    children = emission._children().items()
    below = [prefix + name for prefix, child in children for name in adapted_by_default(child)]
    return below if any(name.endswith("means") for name in below) else [*emission._kinds, *below]
