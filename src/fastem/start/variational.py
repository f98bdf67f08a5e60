"""How a variational fit starts: from a point estimate, improved by moves that raise the ELBO."""

from typing import Any, cast

import numpy as np

from ..data import Dataset
from ..data.sampling import subsample
from ..em.loop import Run
from ..hidden.arcs import complete_arcs
from ..hidden.chain import Chain
from ..hidden.weights import Weights
from ..inference.hmm import HMMModel
from ..inference.mixture import MixtureModel
from ..inference.model import LatentModel
from ..parameters import tree
from .effort import sample_size
from .hmm import SAMPLE_FACTOR, plan_hmm
from .mixture import plan_mixture
from .plan import Plan, is_exchangeable, latent_plan, prepared
from .pruning import Pruner


def plan_variational(
    blank: LatentModel, point: LatentModel, raw: Dataset, method: str, may_prune: bool
) -> Plan:
    """Plan to start from the posterior of a point estimate's statistics.

    Parameters
    ----------
    blank : LatentModel
        Supplies the priors.
    point : LatentModel
        The template of the point estimate.
    raw : Dataset
    method : str
        How a mixture's point estimate is found.
    may_prune : bool
        Whether components may be deleted or merged to improve the start.
    """
    (blank, data), K = prepared(blank, raw), blank.n_components
    first = point_plan(point, raw, K, "kmeans" if method == "auto" else method)
    is_hmm = isinstance(point, HMMModel)
    may_sort = is_exchangeable(point, data) and (not is_hmm or point.point.arcs.is_complete)
    size = sample_size(point.emission, K, data, SAMPLE_FACTOR if is_hmm else 1)

    def search(crowded: Any, pruner: Pruner, rng: np.random.Generator) -> Run:
        """Prune the start that uses all components, then try searches slightly larger than it."""
        best, n_tried = pruner.pruned(pruner.settled(pruner.posterior_of(crowded))), 0
        while may_sort and (not n_tried or pruner.work_left > 0):
            n_occupied = len(pruner.occupied(best))
            last, n_tried = n_tried, min(K, n_occupied + 1 + n_occupied // 4)
            if n_tried <= last:
                break
            rival = pruner.posterior_of(point_plan(point, raw, n_tried, method).start(rng))
            if not pruner.beats(challenger := pruner.pruned(pruner.settled(rival)), best):
                break
            best = challenger
        return best

    def start(rng: np.random.Generator) -> LatentModel:
        crowded, whole = first.start(rng), Pruner(blank, data, may_sort)
        if not may_prune or K == 1:
            return whole.posterior_of(crowded)
        if len(data) <= size:
            return whole.fitted(search(crowded, whole, rng).statistics)
        found = search(crowded, Pruner(blank, subsample(data, size, rng), may_sort), rng)
        # All the data may support components that a sample does not.
        starts = [whole.settled(whole.posterior_of(model)) for model in (found.model, crowded)]
        return whole.fitted(whole.pruned(max(starts, key=lambda run: run.history[-1])).statistics)

    return latent_plan(blank, data, start, first.is_random)


def point_plan(point: LatentModel, raw: Dataset, size: int, method: str) -> Plan:
    """Plan an ordinary fit of this size. If smaller than `point`, it drops per-state settings."""
    if isinstance(point, MixtureModel) and raw.labels is None:
        size = min(size, len(raw))  # the rest start empty
    if size < point.n_components:
        hidden = Chain(complete_arcs(size)) if isinstance(point, HMMModel) else Weights(size=size)
        point = type(point)(hidden, tree.blank(point.emission))
    if isinstance(point, HMMModel):
        return plan_hmm(point, raw)
    return plan_mixture(cast(MixtureModel, point), raw, method)
