"""Simulating data for the parametric bootstrap."""

from typing import Any, cast

import numpy as np

from ..data import Dataset
from ..data.memory import require_draws
from ..data.reading import scan
from ..inference.hmm import HMMModel
from ..inference.mixture import MixtureModel
from ..inference.model import LatentModel
from ..inference.passes import DRAW_PATH
from ..inference.scorer import Scorer
from ..inference.stays import SemiMarkovModel

BURN_IN = 200  # frames, after which an autoregression of 0.98 has 2% left of its start at 0


def design_of(raw: Dataset) -> Dataset:
    """Return the data in memory, with each item repeated as often as its weight says."""
    if raw.weights is None or raw.weight_kind == "sampling" or not raw.has_whole_weights:
        require_draws(len(raw), raw.n_features)
        return raw.take(np.arange(raw.n_items))
    require_draws(round(raw.total_weight), raw.n_features)
    items = np.arange(raw.n_items).repeat(np.rint(raw.item_weights).astype(np.int64))
    return raw.take(items).replace(weights=None, weight_scale=1.0)


def simulated(model: LatentModel, design: Dataset, rng: np.random.Generator) -> Dataset:
    """Return new values for the rows. Covariates, lengths and what is missing stay as they are."""
    if design.bounds is not None:
        raise ValueError(
            "The parametric bootstrap cannot simulate censored data, since bounds do not say how "
            'new values would be censored. Compare models by BIC, and use method="observed" for '
            "standard errors."
        )
    states = (
        _paths(model, design, rng) if isinstance(model, HMMModel) else _choices(model, design, rng)
    )
    try:
        if model.emission.memory:
            X = np.vstack([_series(model, design, states, i, rng) for i in range(design.n_items)])
        else:
            X = model.replace(emission=model.emission._given(design)).draw(states, rng)
    except NotImplementedError as error:
        raise ValueError(
            f"This bootstrap draws its data from the model, but {error} For standard errors, use "
            'method="sandwich".'
        ) from None
    if design.errors is not None:
        X = X + _noise(design.errors, rng)
    X = np.where(np.isnan(design.X), np.nan, X.astype(float))
    labels = design.labels
    if labels is not None:
        labels = np.where(labels < 0, labels, model.state_labels[states]).astype(labels.dtype)
    ranges, has_missing, dtype = scan(X)
    for j in design.symbols:  # keep the categories that this sample happens to lack
        ranges[:, j] = design.ranges[:, j]
    return design.replace(X=X, ranges=ranges, has_missing=has_missing, dtype=dtype, labels=labels)


def _noise(errors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw errors that have these deviations, (n, D), or covariances, which may be singular."""
    z = rng.standard_normal(errors.shape[:2])
    if errors.ndim == 2:
        return errors * z
    values, vectors = np.linalg.eigh(errors)
    return np.vecdot(vectors, (np.sqrt(values.clip(0)) * z)[:, None])


def _choices(model: LatentModel, design: Dataset, rng: np.random.Generator) -> np.ndarray:
    """Draw a mixture's component for each row, which is the same within a group."""
    gate, mixture = model.point.gates.get("weights"), cast(MixtureModel, model)
    weights: Any = (
        gate.probabilities(gate.inputs(design, design.starts)) if gate else mixture.drawn_weights
    )
    bounds = weights.cumsum(axis=-1)
    chosen = (bounds <= rng.random((design.n_items, 1)) * bounds[..., -1:]).sum(axis=1)
    return chosen.repeat(design.sizes)


def _paths(model: HMMModel, design: Dataset, rng: np.random.Generator) -> np.ndarray:
    """Draw the states of sequences that have these lengths, and end where they may."""
    if isinstance(model, SemiMarkovModel):
        return model.drawn_paths(design.sizes, rng)
    # Where all states score alike, the posterior is the chain's own distribution.
    blank = design.replace(
        X=np.zeros((len(design), 1)), has_missing=False, dtype=np.float64, labels=None, weights=None
    )
    path = np.zeros(len(design), np.int64)
    for block in model.blocks(Scorer(None, blank, None, np.zeros(model.n_components, np.int64))):
        own = path[block.rows]
        block.run(DRAW_PATH, choices=own, uniforms=rng.random(len(own)))
    return path


def _series(
    model: LatentModel, design: Dataset, states: np.ndarray, item: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw an autoregressive sequence, after a burn-in in its first state."""
    rows = design.starts[item] + np.arange(-BURN_IN, design.sizes[item]).clip(0)
    emission = model.emission._given(design.unordered().take(rows))
    return model.replace(emission=emission).draw(states[rows], rng)[BURN_IN:]
