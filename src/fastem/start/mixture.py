"""How a mixture's fit starts, given what the user has supplied."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..data import Dataset
from ..data.sampling import subsample
from ..inference.mixture import MixtureModel
from ..inference.settings import check_labels
from .halving import SuccessiveHalving
from .mixture_search import Search, sample_size
from .plan import Plan

FEW_ROWS = 50  # for each component


class EmissionPlan(Plan):
    """A plan that fills in whichever of an emission's parameters were not given."""

    def __init__(self, emission: Any, n_components: int, raw: Dataset, groups: Any) -> None:
        check_labels(raw, groups, n_components)
        self.n_components = n_components
        self.groups = np.arange(n_components) if groups is None else groups
        self.emission = emission.prepare(raw, n_components)
        self.given = self.emission.arrays()
        self.blank = self.emission.with_arrays(dict.fromkeys(self.given))
        self.data = self.emission.arrange(raw)
        self.sample_size = sample_size(self.blank, n_components, self.data)
        self.is_labelled = raw.labels is not None and raw.labels.max() >= 0

    def completed(self, found: Any) -> Any:
        """Return the emission with the given parameters, and otherwise those found on a sample."""
        # The sample may lack a rare value, which must not be impossible.
        return self.emission.with_arrays(found.smoothed().arrays() | self.given)

    def given_centres(self) -> np.ndarray | None:
        """Return the given means, if they are points among the data."""
        means = self.given.get("means")
        if means is None or means.shape[-1] != self.data.n_features:
            return None
        return means if means.ndim == 2 else means.mean(axis=1)


class MixturePlan(EmissionPlan):
    """Starts a mixture.

    Parameters
    ----------
    emission : Emission
        With any of its parameters set.
    weights : ndarray of shape (K,) or None
    method : str
        How to find what is not given.
    assemble : callable
        Makes the model from weights and an emission.
    smaller : MixtureModel, optional
        A mixture to grow from.
    """

    def __init__(
        self,
        emission: Any,
        weights: np.ndarray | None,
        method: str,
        assemble: Callable[[np.ndarray, Any], MixtureModel],
        smaller: MixtureModel | None = None,
        **common: Any,
    ) -> None:
        super().__init__(emission, **common)
        self.weights, self.method, self.assemble, self.smaller = weights, method, assemble, smaller
        self.is_random = not self.emission.is_complete and self.given_centres() is None
        self.is_sorted = not self.given and weights is None and not self.is_labelled

    def start(self, rng: np.random.Generator, tick: Callable[[], None]) -> MixtureModel:
        emission, weights = self.emission, self.weights
        if not emission.is_complete:
            found = self._find(rng, tick)
            if not self.is_labelled and self.is_random and (order := found.order()) is not None:
                found = found.permuted(order)
            if self.is_random and weights is not None and not (self.is_labelled or self.given):
                # The largest cluster gets the largest weight; equal weights keep their order.
                by_size, ranks = np.argsort(found.weights), np.argsort(np.argsort(weights))
                found = found.permuted(by_size[ranks]) if np.ptp(weights) else found
            emission = self.completed(found.emission)
            weights = found.weights if weights is None else weights
        elif weights is None:
            weights = np.full(self.n_components, 1 / self.n_components)
        model = self.assemble(weights, emission)
        return model.replace(emission=model.emission.bounded())

    def _find(self, rng: np.random.Generator, tick: Callable[[], None]) -> MixtureModel:
        sample = subsample(self.data, self.sample_size, rng)
        if self.is_labelled and len(sample) < len(self.data):  # labels may be too rare to be drawn
            rows = rng.permutation(len(self.data))
            known = rows[self.data.labels[rows] >= 0][: self.sample_size // 2]
            sample = self.data.take(np.union1d(known, rows[: self.sample_size])).in_nats()
        search = Search(self.blank, self.n_components, sample, rng, tick)
        if (centres := self.given_centres()) is not None:
            return search.around(centres)
        if self.smaller is not None:
            emission = self.blank.with_arrays(self.smaller.emission.arrays())
            return search.grown(MixtureModel(weights=self.smaller.weights, emission=emission))
        if self.is_online and not self.is_labelled and len(sample) < FEW_ROWS * self.n_components:
            # The optimum of a small first batch is one that online EM could not leave.
            return search.fitted(search.clusterer().best_of(10, self.n_components, rng))
        methods = {"auto": search.best, "split": search.grown}
        found = methods[self.method]() if self.method in methods else search.simple(self.method)
        if not self.is_labelled:
            return found
        rivals = search.labelled_partitions(found.posteriors(search.sample, "choices"), self.groups)
        starts = [search.fitted(labels).replace(groups=self.groups) for labels in rivals]
        return SuccessiveHalving(sample, tick).winner(starts).model  # type: ignore[return-value]
