"""Redoing the sums of a mixture's few inaccurate components, in float64 and skipping nothing."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import thread_count
from ..data import Dataset
from ..em.statistics import Statistics
from ..emissions.compiled import log
from ..parameters import tree
from .scorer import Scorer

if TYPE_CHECKING:
    from .mixture import MixtureModel

NEGLIGIBLE = 40.0  # nats below a component's highest posterior


def count_again(
    model: "MixtureModel", data: Dataset, components: np.ndarray, log_densities: np.ndarray | None
) -> Statistics:
    """Return statistics of rows in memory, for these components only; the others get 0."""
    if log_densities is None:
        log_densities = model.log_densities(data)
    few = Scorer(tree.take(model.emission, components), data, np.float64)
    whole, total = Scorer(model.emission, data, np.float64), np.zeros(1)
    for rows in data.spans(len(components)):
        _, X, has_missing = few.inputs(rows)
        scores = np.empty((len(X), len(components)))
        few.core.MixturePass(few.kernel, X, has_missing).score(scores, thread_count())
        with np.errstate(invalid="ignore"):  # a row without weight may be impossible
            scores += log(model.weights[components]) - log_densities[rows, None]
        if data.weights is not None:
            scores += log(data.weights[rows, None])
        which, places = np.nonzero(scores > np.fmax.reduce(scores) - NEGLIGIBLE)
        if len(which):
            run = whole.core.MixturePass(whole.kernel, X[which], has_missing)
            posteriors, edges = np.exp(scores[which, places]), np.arange(len(which) + 1)
            sums = run.accumulate_sparse(posteriors, components[places], edges, thread_count())
            total = total + sums
    return model.unpack(whole, data.weight_scale * np.resize(total, 1 + whole.kernel.n_totals))


def overlaid(first: Statistics, again: Statistics) -> Statistics:
    """Return the first statistics, with every sum replaced that was counted again."""

    def choose(old: Any, new: Any) -> Any:
        if isinstance(old, Statistics) and isinstance(new, Statistics):
            return overlaid(old, new)
        return np.where(new, new, old) if np.ndim(new) else old

    return first.replace(
        **{name: choose(vars(first)[name], new) for name, new in vars(again).items()}
    )
