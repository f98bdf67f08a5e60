"""How a mixture's fit starts, given what the user has supplied."""

import numpy as np

from ..data import Dataset
from ..data.sampling import subsample
from ..exceptions import CollapseError
from ..inference.mixture import MixtureModel
from ..parameters import tree
from .halving import SuccessiveHalving
from .mixture_search import Search, sample_size
from .plan import (
    Plan,
    completed,
    given_centres,
    is_exchangeable,
    is_labelled,
    latent_plan,
    needs_search,
    prepared,
)

INIT_METHODS = ("auto", "split", "kmeans", "k-means++", "random", "random_from_data")
FEW_ROWS = 50  # for each component


def plan_mixture(
    template: MixtureModel,
    raw: Dataset,
    method: str = "auto",
    smaller: MixtureModel | None = None,
    is_online: bool = False,
) -> Plan:
    """Plan a fit that finds whatever the template lacks.

    Parameters
    ----------
    template : MixtureModel
    raw : Dataset
    method : str
        One of `INIT_METHODS`.
    smaller : MixtureModel, optional
        A mixture to grow from.
    is_online : bool
        Whether the data are only the first batch.
    """
    K = template.n_components
    if len(raw) < K and tree.unset(template.emission):
        raise CollapseError(f"{K} components need at least as many rows, but n_samples={len(raw)}.")
    template, data = prepared(template, raw)
    is_random = needs_search(template.emission, data)

    def start(rng: np.random.Generator) -> MixtureModel:
        if not tree.unset(template.emission):
            weights = np.full(K, 1 / K) if template.weights is None else template.weights
            return template.with_arrays({"hidden.weights": weights}).bounded()
        found = _find(template, data, rng, method, smaller, is_online)
        if is_random and not is_labelled(data):
            found, weights = found.sorted(), template.weights
            if weights is not None and np.ptp(weights) and not template.emission.arrays():
                # The largest cluster gets the largest weight.
                found = found.permuted(np.argsort(found.weights)[np.argsort(np.argsort(weights))])
        return completed(template, found)

    return latent_plan(template, data, start, is_random, is_exchangeable(template, data))


def _find(
    template: MixtureModel,
    data: Dataset,
    rng: np.random.Generator,
    method: str,
    smaller: MixtureModel | None,
    is_online: bool,
) -> MixtureModel:
    K, blank, has_labels = template.n_components, tree.blank(template.emission), is_labelled(data)
    size = sample_size(blank, K, data)
    sample = subsample(data, size, rng)
    if data.labels is not None and has_labels and len(sample) < len(data):
        rows = rng.permutation(len(data))  # labels may be too rare to be drawn
        known = rows[data.labels[rows] >= 0][: size // 2]
        sample = data.take(np.union1d(known, rows[:size])).in_nats()
    search = Search(blank, K, sample, rng)
    if (centres := given_centres(template.emission, data)) is not None:
        return search.around(centres)
    if smaller is not None:
        emission = blank.with_arrays(smaller.emission.arrays())
        return search.grown(MixtureModel.of(smaller.weights, emission))
    if is_online and not has_labels and len(sample) < FEW_ROWS * K:
        # The optimum of a small first batch is one that online EM could not leave.
        return search.fitted(search.clusterer().best_of(10, K, rng))
    methods = {"auto": search.best, "split": search.grown}
    found = methods[method]() if method in methods else search.simple(method)
    if not has_labels:
        return found
    rivals = search.labelled_partitions(found.choices(search.sample), template.state_labels)
    starts = [search.fitted(labels).replace(groups=template.groups) for labels in rivals]
    return SuccessiveHalving(sample).winner(starts).model
