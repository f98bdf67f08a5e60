"""MMI's numerators and denominators, from one pass in which all the classes score each item."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core import thread_count
from ..data import Dataset
from ..em.statistics import Statistics
from ..emissions.members import working_precision
from ..inference.hmm import HMMModel
from ..inference.model import ROUNDING
from ..inference.passes import SMOOTH
from ..inference.segments import FINAL, longest_first, make_segments

MOST_BYTES = 128e6  # the memory per thread for the scores that are kept during a pass
LEAST_SEQUENCES = 12  # of each class, on average; fewer would leave most vector lanes empty


class MMIPass:
    """The class models, bound to items that are sorted by class.

    Parameters
    ----------
    models : list of MixtureModel or HMMModel
    items : Dataset
    edges : ndarray of shape (C + 1,)
        The first item of each class, and then their number.
    """

    def __init__(self, models: list[Any], items: Dataset, edges: np.ndarray) -> None:
        self.models, self.items, self.edges = models, items, edges
        self.is_ordered = isinstance(models[0], HMMModel)
        precisions = {working_precision(model.emission, items) for model in models}
        self.dtype = np.float64 if np.float64 in precisions else np.float32
        self.scorers = [model.scorer(items, self.dtype) for model in models]
        self.core, self.n_threads = self.scorers[0].core, thread_count()

    @property
    def is_practical(self) -> bool:
        """Whether the items are short and numerous enough for a single pass to be faster."""
        items = self.items
        if items.lengths is None:
            return True
        each_step = sum(self.core.lattice_bytes(scorer.kernel) for scorer in self.scorers)
        if not self.is_ordered:  # frames fill the lanes, of which there are at least four
            return items.lengths.max() * each_step / 4 <= MOST_BYTES
        is_many = items.n_items >= LEAST_SEQUENCES * len(self.models)
        return is_many and items.lengths.max() * each_step <= MOST_BYTES

    def run(
        self, priors: np.ndarray, scale: float
    ) -> tuple[float, list[Statistics], list[Statistics]]:
        """Return the log-posterior of the labels, and the numerators and the denominators."""
        tallies = self._sequences if self.is_ordered else self._mixtures
        total, numerators, denominators = 0.0, [], 0.0
        for c, (objective, totals) in enumerate(tallies(np.asarray(priors, float), scale)):
            numerators.append(totals[c].copy())
            totals[c] = 0
            total, denominators = total + objective, denominators + totals
        factor = self.items.weight_scale
        return (
            factor * total,
            self._named(factor * np.array(numerators)),
            self._named(factor * np.array(denominators)),
        )

    def _named(self, table: np.ndarray) -> list[Statistics]:
        rows = zip(self.models, self.scorers, table, strict=True)
        return [model.unpack(scorer, totals) for model, scorer, totals in rows]

    def _members(self) -> Iterator[tuple[Any, Any, np.ndarray, float]]:
        """Yield each model with its emission's kernel, the frames, and its threshold."""
        X = self.items.values(dtype=self.dtype)
        for model, scorer in zip(self.models, self.scorers, strict=True):
            yield model, scorer.kernel, X, model.skipping(ROUNDING[self.dtype])[0]

    def _mixtures(self, priors: np.ndarray, scale: float) -> Iterator[tuple[float, np.ndarray]]:
        passes, items = [], self.items
        for model, kernel, X, threshold in self._members():
            passes.append(self.core.MixturePass(kernel, X, items.has_missing))
            passes[-1].prepare(model.weights, threshold, model.top_n)
        edges = None if items.lengths is None else items.edges
        mmi_pass = self.core.MixtureMMIPass(passes, priors, scale, edges, items.weights)
        for c in range(len(passes)):
            yield mmi_pass.tally(c, self.edges[c], self.edges[c + 1], self.n_threads)

    def _sequences(self, priors: np.ndarray, scale: float) -> Iterator[tuple[float, np.ndarray]]:
        passes, data = [], self.items
        if "by class" not in data.cache:
            segments = make_segments(data.sizes, len(data), len(data), FINAL)
            data.cache["by class"] = list(map(longest_first, np.split(segments, self.edges[1:-1])))
        by_class = data.cache["by class"]
        longest = longest_first(np.array([own[0] for own in by_class]))
        for model, kernel, X, threshold in self._members():
            scaled = model.point.prefers_scaling(kernel.cost)
            chain = model.point.kernel(self.core, scaled)
            passes.append(self.core.SequencePass(kernel, X, data.has_missing, data.weights))
            passes[-1].prepare(chain, longest, SMOOTH, True, scaled, threshold)
        mmi_pass = self.core.SequenceMMIPass(passes, priors, scale)
        for c, segments in enumerate(by_class):
            yield mmi_pass.tally(c, segments, self.n_threads)
