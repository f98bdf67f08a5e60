"""Moving components when a batch shows a cluster that the earlier ones lacked."""

from typing import Any

import numpy as np

from ..data import Dataset, read_frames
from ..data.sampling import subsample
from ..em.loop import Run
from ..em.statistics import Statistics
from ..inference.hmm import HMMModel
from ..inference.model import LatentModel
from ..parameters import tree
from ..parameters.constraints import PROBABILITY
from ..parameters.simplex import SIMPLEX
from .climbing import BRIEF, merit
from .effort import sample_size
from .exchange import Exchanger
from .mixture_starts import best_matching
from .partitions import opened
from .plan import is_labelled
from .pruning import has_no_roles

WALK = 25  # frames in each drawn sequence
# A batch is novel if it scores this many standard deviations below the earlier ones. The standard
# deviation of one column's log-density is under 1 nat.
DEVIATIONS = 5


def is_novel(batch: Statistics, past: Statistics, data: Dataset, model: LatentModel) -> bool:
    """Return whether a batch scores low enough, against earlier ones, to hold a new cluster."""
    shortfall = (past.log_likelihood / past.weight * batch.weight - batch.log_likelihood) / data.nat
    # The earlier rows' mean score has a sampling error too, and was raised by fitting them.
    scale = 1 + batch.weight / past.weight
    chance = DEVIATIONS * (scale * batch.weight / data.nat * data.n_features) ** 0.5
    return shortfall > chance and shortfall > chance + scale * model.n_parameters


def is_movable(model: LatentModel, data: Dataset) -> bool:
    """Return whether the components are interchangeable, so that any of them may be moved."""
    point: Any = model.point
    is_plain = not model.is_variational and model.n_components > 1 and not model.emission.memory
    is_free = not model.is_sequential or not (point.models_length or point.may_end is not None)
    kinds, arrays = tree.kinds(model), model.arrays().items()
    has_zeros = any(kinds[name] in (PROBABILITY, SIMPLEX) and not a.all() for name, a in arrays)
    is_plain &= not data.is_inexact
    return is_plain and is_free and has_no_roles(model) and not is_labelled(data) and not has_zeros


def rearranged(
    model: LatentModel, raw: Dataset, past: Statistics, weight: float, rng: np.random.Generator
) -> tuple[LatentModel, Statistics] | None:
    """Search on a batch, together with rows drawn from the model to represent earlier batches.

    Return the new model and its statistics on both, with the batch at this `weight`. Return None if
    that is no better than a plain online step. Components that are not moved keep their indices.
    """
    K = model.n_components
    size = WALK * (sample_size(model.emission, K, raw) // WALK + 1)
    n_items = size // WALK if isinstance(model, HMMModel) else size
    edges = past.counts.cumsum() / past.counts.sum()
    states = np.searchsorted(edges, (np.arange(n_items) + 0.5) / n_items)
    if isinstance(model, HMMModel):  # one long walk could stay in an absorbing regime
        states = np.concatenate([model.point.walk(WALK, rng, int(state)) for state in states])
    try:
        drawn = read_frames(model.draw(states, rng))
    except (NotImplementedError, ValueError):  # a regression, for one, cannot draw whole rows
        return None
    batch = subsample(raw if model.is_sequential else raw.unordered(), size, rng)
    old, new = past.weight / size, batch.item_weights * weight / batch.total_weight
    weights = np.append(np.full(n_items, old), new)
    joined = batch.replace(
        X=np.vstack([drawn.values(), batch.values()]),
        ranges=np.sort([*drawn.ranges, *batch.ranges], axis=0)[[0, -1]],
        dtype=np.float64,
        labels=None,
        lengths=np.append(np.full(n_items, WALK), batch.sizes) if model.is_sequential else None,
        weights=weights / weights.max(),
        weight_scale=weights.max(),
    )
    joined = model.arrange(joined)
    # The drawn rows have two sources of sampling error: the earlier data, and their own draw.
    excess = np.append(np.full(n_items, old), new * (1 - len(batch) / len(raw)))
    search = Exchanger(joined, excess, rng, budget=0)
    run = search.advance(Run(opened(model, 1 / size), joined), None, [2])
    plain, penalty = merit(run), run.history[-1] - merit(run)  # after one step, as online EM takes
    best = search.improved(search.advance(run, None, BRIEF))
    is_stray = best.history[-1] - merit(best) > penalty + 1  # a row or two are no cluster
    if is_stray or merit(best) < plain + model.n_parameters * (joined.nat + search.noise):
        return None
    overlap = np.bincount(states * K + best.model.choices(joined)[:size], minlength=K * K)
    found = best.model.permuted(best_matching(overlap.reshape(K, K)))
    model = model.with_arrays(opened(found, 1 / size).arrays())
    return model, model.expect(joined)
