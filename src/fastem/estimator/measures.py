"""What a selection's table says of each candidate."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from ..data import Dataset
from ..hidden.weights import Weights
from ..inference.model import LatentModel
from .candidates import Candidate
from .em import penalized

Infer = Callable[[LatentModel, Dataset], np.ndarray]  # the posteriors, (n, n_classes)


def measures(candidate: Candidate, raw: Dataset, known: dict[str, float]) -> dict[str, Any]:
    """Return a candidate's row of the table, which is to include the `known` criteria."""
    fitted: Any = candidate.fitted
    log_likelihood = candidate.log_likelihood
    model, data = fitted._bind(raw)
    size, classes = model.n_parameters, {}
    criteria = {name: penalized(name, log_likelihood, size, raw) for name in ("aic", "bic")}
    if isinstance(model, LatentModel):
        criteria["icl"] = fitted._criterion("icl", raw)
        classes = _classes(fitted._posteriors, model, data)
    outcome = {"converged": fitted.converged_, "collapsed": fitted.collapsed_}
    return {
        "log_likelihood": log_likelihood,
        "n_parameters": size,
        **criteria | known,
        **classes,
        **outcome,
    }


def _classes(infer: Infer, model: LatentModel, data: Dataset) -> dict[str, float]:
    """Return the relative entropy (Ramaswamy et al., 1993), and the smallest expected share."""
    counts, entropies = data.total(functools.partial(_posterior_sums, infer, model))
    most = counts.sum() * np.log(len(counts))
    return {
        "entropy": float(1 - entropies.sum() / most) if most else 1.0,
        "smallest_class": float(counts[: model.n_components].min() / counts.sum()),
    }


def _posterior_sums(infer: Infer, model: LatentModel, data: Dataset) -> Any:
    """Return the sums, (2, n_classes), of each class's posteriors p and of -p log p."""
    total = 0
    for items, _ in data.blocks(model.n_components):
        block = data.take(items)
        if block.weights is not None:  # an item that has no weight may be impossible
            block = block.take(np.flatnonzero(block.weights))
        if len(block):
            # A mixture's group makes one choice for all its rows.
            shares = block.item_weights / (block.sizes if isinstance(model.point, Weights) else 1)
            p = infer(model, block)
            total += shares.repeat(block.sizes) @ np.array([p, scipy.special.entr(p)])
    return total
