"""How a mixture's fit starts, given what the user has supplied."""

import numpy as np

from ..data import Dataset
from ..data.distinct import condensed
from ..data.sampling import subsample
from ..exceptions import CollapseError
from ..inference.mixture import MixtureModel
from ..inference.stack import can_stack
from ..parameters import tree
from .approach import CONDENSATION
from .effort import budget, sample_size
from .mixture_starts import MixtureStarts
from .partitions import opened
from .plan import (
    Entry,
    Found,
    Plan,
    best_under_labels,
    completed,
    given_centres,
    is_exchangeable,
    is_labelled,
    latent_plan,
    needs_search,
    prepared,
)
from .review import reviewed
from .search import Search
from .together import is_small, search_together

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
    is_random, searches, searched = needs_search(template.emission, data), [], _trimmed(data)

    def start(rng: np.random.Generator) -> MixtureModel:
        if not tree.unset(template.emission):
            weights = np.full(K, 1 / K) if template.weights is None else template.weights
            return template.with_arrays({"hidden.weights": weights}).bounded()
        size = sample_size(template.emission, K, data)
        rows = _without_repeats(searched, size) if method == "auto" else data
        searches.append(_find(template, rows, rng, method, smaller, is_online))
        found = searches[-1].model
        return completed(template, opened(found, 1 / len(data)) if size < len(data) else found)

    is_alike = is_exchangeable(template, data)
    plan = latent_plan(template, data, start, is_random, is_alike)
    is_stackable = can_stack(template, data)
    plan = plan._replace(searches=searches, is_stackable=is_stackable and not data.is_scattered)
    is_default = method == "auto" and smaller is None and not is_online
    if not (is_default and is_alike and is_stackable and is_small(K, data)):
        return plan
    # Load a small source into memory, so that it gets the same start as the same rows in an array.
    held = searched.replace(X=data.X[:]) if data.is_scattered else searched
    entry = Entry(template, held, searches, start)
    return plan._replace(
        start=lambda rng: search_together([entry], [rng])[0] or start(rng), entry=entry
    )


def _trimmed(data: Dataset) -> Dataset:
    """Return the data with any sampling weights capped at their mean, for the search.

    A heavy row is one observation, but the likelihood takes it for many at one point, and would
    reward a component that covers a few such rows.
    """
    if data.weight_kind != "sampling" or data.weights is None:
        return data
    weights = np.minimum(data.weights / data.weights[data.weights > 0].mean(), 1)
    return data.replace(weights=weights, weight_scale=data.total_weight / weights.sum())


def _without_repeats(data: Dataset, size: int) -> Dataset:
    """Return the distinct rows with their counts, if they are far fewer or fit in the sample."""
    most = max(min(size * 3 // 4, len(data) // 2 - 1), len(data) // CONDENSATION)
    rows = condensed(data, most, min(size, len(data)) // 4)
    # Rescale, or else weights that sum to 1 would hide how many rows there were.
    return data if rows is data else rows.replace(weight_scale=rows.weight_scale / data.nat)


def _find(
    template: MixtureModel,
    data: Dataset,
    rng: np.random.Generator,
    method: str,
    smaller: MixtureModel | None,
    is_online: bool,
) -> Found:
    K, blank, has_labels = template.n_components, tree.blank(template.emission), is_labelled(data)
    size = sample_size(blank, K, data)
    sample = subsample(data, size, rng)
    if data.labels is not None and has_labels and len(sample) < len(data):
        # Add labelled rows, which may be too rare to appear in a random sample.
        rows = rng.permutation(len(data) if data.weights is None else np.flatnonzero(data.weights))
        known = rows[data.labels[rows] >= 0][: size // 2]
        sample = data.take(np.union1d(known, rows[:size])).in_nats()
    starts = MixtureStarts(blank, K, sample, rng)
    search = Search.on_sample(sample, data, budget(data, starts.views[0], K), rng)
    if (centres := given_centres(template.emission, data)) is not None:
        return Found(starts.around(centres))
    if smaller is not None:
        emission = blank.with_arrays(smaller.emission.arrays())
        found = Found(search.grown(MixtureModel.of(smaller.weights, emission), K))
    elif is_online and not has_labels and len(sample) < FEW_ROWS * K:
        # Use k-means only, as online EM could not leave an optimum fitted to a small first batch.
        found = Found(starts.fitted(starts.clusterer().best_of(10, K, rng)))
    elif K == 1 or method == "split":
        found = Found(search.grown(starts.fitted(np.zeros(len(sample), np.int64), 1), K))
    elif method == "auto":
        found = search.best_or(starts.brackets(search.budget), lambda: starts.simple("kmeans"))
        if len(sample) < len(data):
            found = reviewed(found, data, size, rng)
    else:
        found = Found(starts.simple(method))
    if not has_labels:
        weights, prior = template.weights, template.point.priors.get("weights")
        weights = prior.concentration * np.ones(K) if weights is None and prior else weights
        return found._replace(model=starts.matched(found.model.sorted(), template, weights))
    labels, groups = found.model.choices(starts.sample), template.state_labels
    rivals = [found.model.permuted(np.argsort(starts.numbering(labels, groups)))]
    rivals += map(starts.fitted, starts.labelled_partitions(labels, groups))
    return best_under_labels(rivals, template, data, size)
