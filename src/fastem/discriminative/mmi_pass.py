"""MMI's numerators and denominators, from one pass in which all the classes score each item."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core import thread_count
from ..em.statistics import Statistics
from ..inference.model import ROUNDING
from ..inference.passes import SMOOTH
from ..inference.scorer import Scorer, working_precision
from ..inference.segments import FINAL, longest_first, make_segments
from .items import Items

MOST_BYTES = 128e6  # that a thread may hold between scoring an item and weighting it
LEAST_SEQUENCES = 12  # of each class, on average; fewer would leave most vector lanes empty


class MMIPass:
    """The class models, bound to items that are sorted by class.

    Parameters
    ----------
    models : list of MixtureModel or HMMModel
    items : Items
    edges : ndarray of shape (C + 1,)
        The first item of each class, and then their number.
    """

    def __init__(self, models: list[Any], items: Items, edges: np.ndarray) -> None:
        self.models, self.items, self.edges = models, items, edges
        precisions = {working_precision(model.emission, items.data) for model in models}
        self.dtype = np.float64 if np.float64 in precisions else np.float32
        self.scorers = [Scorer(model.emission, items.data, self.dtype) for model in models]
        self.core, self.n_threads = self.scorers[0].core, thread_count(models[0].n_threads)

    @property
    def is_practical(self) -> bool:
        """Whether the items are short enough, and many enough, for one pass to pay."""
        items = self.items
        if items.lengths is None:
            return True
        each_step = sum(self.core.lattice_bytes(scorer.kernel) for scorer in self.scorers)
        if not items.is_ordered:  # frames fill the lanes, of which there are at least four
            return items.lengths.max() * each_step / 4 <= MOST_BYTES
        is_many = len(items) >= LEAST_SEQUENCES * len(self.models)
        return is_many and items.lengths.max() * each_step <= MOST_BYTES

    def run(self, priors: np.ndarray, scale: float) -> tuple[float, list[Any], list[Any]]:
        """Return the log-posterior of the labels, and the numerators and the denominators."""
        tallies = self._sequences if self.items.is_ordered else self._mixtures
        total, numerators, denominators = 0.0, [], 0.0
        for c, (objective, totals) in enumerate(tallies(np.asarray(priors, float), scale)):
            numerators.append(totals[c].copy())
            totals[c] = 0
            total, denominators = total + objective, denominators + totals
        factor = self.items.data.weight_scale
        return (
            factor * total,
            self._named(factor * np.array(numerators)),
            self._named(factor * np.array(denominators)),
        )

    def _named(self, table: np.ndarray) -> list[Statistics]:
        rows = zip(self.models, self.scorers, table, strict=True)
        return [model.unpack(scorer, totals) for model, scorer, totals in rows]

    def _entrants(self) -> Iterator[tuple[Any, Any, np.ndarray, float]]:
        """Yield each model with its emission's kernel, the frames, and its threshold."""
        X = self.items.data.values(slice(None), self.dtype)
        for model, scorer in zip(self.models, self.scorers, strict=True):
            yield model, scorer.kernel, X, model._skipping(ROUNDING[self.dtype])[0]

    def _mixtures(self, priors: np.ndarray, scale: float) -> Iterator[tuple[float, np.ndarray]]:
        passes, items = [], self.items
        for model, kernel, X, threshold in self._entrants():
            passes.append(self.core.MixturePass(kernel, X, items.data.has_missing))
            passes[-1].prepare(model.weights, threshold, model.top_n)
        edges = None if items.lengths is None else items.edges
        contest = self.core.MixtureMMIPass(passes, priors, scale, edges, items.data.weights)
        for c in range(len(passes)):
            yield contest.tally(c, self.edges[c], self.edges[c + 1], self.n_threads)

    def _sequences(self, priors: np.ndarray, scale: float) -> Iterator[tuple[float, np.ndarray]]:
        passes, data = [], self.items.data
        if "by class" not in data.plans:
            segments = make_segments(data.lengths, len(data), len(data), FINAL)
            data.plans["by class"] = list(map(longest_first, np.split(segments, self.edges[1:-1])))
        by_class = data.plans["by class"]
        longest = longest_first(np.array([own[0] for own in by_class]))
        for model, kernel, X, threshold in self._entrants():
            scaled = model.chain.prefers_scaling(kernel.cost)
            chain = model.chain.kernel(self.core, scaled)
            passes.append(self.core.SequencePass(kernel, X, data.has_missing, data.weights))
            passes[-1].prepare(chain, longest, SMOOTH, True, scaled, threshold)
        contest = self.core.SequenceMMIPass(passes, priors, scale)
        for c, segments in enumerate(by_class):
            yield contest.tally(c, segments, self.n_threads)
