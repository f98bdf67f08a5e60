"""Many small mixtures as one model, with one kernel call and one M-step for them all."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .._core import Kernels, kernels
from ..data import Dataset
from ..em.stack import Stack
from ..em.statistics import Statistics
from ..emissions import updates
from ..emissions.compiled import cached
from ..emissions.stacking import Stackable, stacked, taken
from ..hidden.weights import Weights
from ..parameters import tree
from ..parameters.coordinates import Coordinates
from .mixture import MixtureModel
from .model import row_work

MOST_WORK = 3e5  # in a member's pass; beyond this, Python is the smaller part of an iteration


def can_stack(model: object, data: object) -> bool:
    """Return whether a model, or the template for one, gains from being a member of a stack."""
    return (
        type(model) is MixtureModel
        and type(model.hidden) is Weights
        and not (model.hidden.priors or model.hidden.frozen or model.emission.frozen or model.top_n)
        and model.component_of is None
        and isinstance(model.emission, Stackable)
        and model.emission._can_stack()
        and isinstance(data, Dataset)
        and not (data.has_missing or data.is_inexact)
        and data.labels is None
        and data.lengths is None
        and len(data) * row_work(model.emission, model.n_components, data) < MOST_WORK
    )


class Rows(NamedTuple):
    """The rows of several data sets, end to end, with their weights and where each set lies."""

    X: np.ndarray
    weights: np.ndarray
    spans: np.ndarray

    @classmethod
    def joining(cls, sets: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Rows":
        """Join the rows and the weights of data sets that have the same number of columns."""
        rows, weights = zip(*sets, strict=True)
        edges = np.cumsum([0, *map(len, rows)], dtype=np.int64)
        spans = np.array([edges[:-1], edges[1:]]).T.copy()
        return cls(np.concatenate(rows), np.concatenate(weights), spans)


@dataclass(eq=False, repr=False)
class MixtureStack(tree.Node, Stack):
    """B mixtures of K components.

    Attributes
    ----------
    hidden : Weights
        Of shape (B, K).
    emission : Stackable
        With B K components.
    rows : Rows
    sets : ndarray of shape (B,)
        The data set of each member. Several may have the same.
    """

    hidden: Weights
    emission: Stackable
    rows: Rows
    sets: np.ndarray

    @classmethod
    def of(cls, models: Sequence[Any], datasets: Sequence[Dataset]) -> Self:
        """Return the stack of some mixtures that `can_stack`, each with its data."""
        weights = np.array([model.weights for model in models])
        emission = stacked([model.emission for model in models], weights.shape[1])
        rows = Rows.joining([(own.values(), own.item_weights) for own in datasets])
        return cls(Weights(weights), emission, rows, np.arange(len(models)))

    def __len__(self) -> int:
        return len(self.sets)

    @property
    def n_components(self) -> int:
        """K."""
        return self.hidden.weights.shape[1]

    def _children(self) -> dict[str, tree.Node]:
        return {"hidden.": self.hidden, "emission.": self.emission}

    def _with_children(self, children: Sequence[tree.Node]) -> Self:
        return self.replace(hidden=children[0], emission=children[1])

    # EM.

    def _pass(self) -> "Kernels.StackPass":
        X, weights, spans = self.rows
        kernel = self.emission.build_kernel(core := kernels(), False)
        return core.StackPass(kernel, X, weights, spans.take(self.sets, 0))

    def _unpack(self, totals: np.ndarray, **others: np.ndarray) -> Statistics:
        sums = self.emission.unpack(totals)
        return Statistics(**others, counts=sums.counts.reshape(len(self), -1), emission=sums)

    def expect(self) -> Statistics:
        log_likelihoods, totals = self._pass().expect(self.hidden.weights.ravel())
        return self._unpack(totals, log_likelihood=log_likelihoods)

    def maximize(self, statistics: Statistics) -> Self:
        sums = statistics.emission
        emission = updates.maximize(self.emission, sums, sums.counts)
        return self.replace(hidden=self.hidden.maximize(statistics), emission=emission)

    def fitted(self, partitions: np.ndarray) -> Self:
        """Return the members that fit a partition of the rows of each, given end to end."""
        return self.maximize(self._unpack(self._pass().tally(partitions)))

    def choices(self) -> list[np.ndarray]:
        """Return, for each member, its rows' likeliest components."""
        edges = np.cumsum([0, *np.diff(self.rows.spans)[self.sets, 0]]).tolist()
        choices = np.empty(edges[-1], np.int64)
        self._pass().expect(self.hidden.weights.ravel(), choices)
        return [choices[start:stop] for start, stop in itertools.pairwise(edges)]

    def collapse_penalties(self, statistics: Statistics) -> np.ndarray:
        """Return how much of each member's objective is owed to collapsed components."""
        penalties = self.emission._collapse_penalties(statistics.emission)
        return penalties.reshape(len(self), -1).sum(axis=1)

    @cached
    def _coordinates(self) -> tuple[Coordinates[Self], np.ndarray]:
        """Return the coordinates of the whole, and where each member's lie among them."""
        coordinates = Coordinates(self.replace())  # a copy, or the two would keep each other alive
        places, stop = [], 0
        for chart in (chart for charts in coordinates.charts for chart in charts.values()):
            start, stop = stop, stop + chart.size
            places.append(np.arange(start, stop).reshape(len(self), -1))
        return coordinates, np.concatenate(places, axis=1)

    def to_vectors(self, reference: Self) -> np.ndarray:
        coordinates, places = reference._coordinates()
        return coordinates.to_vector(self)[places]

    def from_vectors(self, vectors: np.ndarray) -> Self | None:
        coordinates, places = self._coordinates()
        vector = np.empty(places.size)
        vector[places] = vectors
        return coordinates.from_vector(vector)

    # Members.

    def regrouped(self, members: np.ndarray, components: np.ndarray) -> Self:
        """Return new members, each of some components, (n, any), of one of these, (n,)."""
        chosen = members[:, None] * self.n_components + components
        emission = taken(self.emission, chosen.ravel())._tied_within(chosen.shape[1])
        weights = self.hidden.weights.take(chosen)
        if chosen.shape[1] != self.n_components:
            weights += 1e-300
            weights /= weights.sum(axis=1, keepdims=True)
        return type(self)(Weights(weights), emission, self.rows, self.sets[members])

    def with_each_removed(self) -> Self:
        """Return K members for each of these, which lack one component each."""
        K = self.n_components
        others = np.array([np.delete(np.arange(K), k) for k in range(K)])
        return self.regrouped(np.arange(len(self)).repeat(K), np.tile(others, (len(self), 1)))

    def take(self, members: np.ndarray) -> Self:
        return self.regrouped(members, np.arange(self.n_components))

    def joined(self, others: Sequence[Self]) -> Self:
        """Return these members, followed by those of other stacks on the same rows."""
        if not others:
            return self
        stacks = [self, *others]
        arrays = {
            name: np.concatenate([getattr(own.emission, name) for own in stacks])
            for name in self.emission._per_component()
        }
        weights = np.concatenate([own.hidden.weights for own in stacks])
        sets = np.concatenate([own.sets for own in stacks])
        return type(self)(Weights(weights), self.emission.replace(**arrays), self.rows, sets)

    def where(self, is_kept: np.ndarray, other: Self) -> Self:
        return self.joined([other]).take(np.arange(len(self)) + len(self) * ~is_kept)

    def sorted(self) -> Self:
        """Return the same members, with their components in the order of their means."""
        members, K = np.arange(len(self)), self.n_components
        location: Any = self.emission._location()
        order = np.lexsort((*location.T[::-1], members.repeat(K)))
        return self.regrouped(members, order.reshape(-1, K) % K)

    def member(self, index: int, like: MixtureModel) -> MixtureModel:
        own, emission = (
            slice(index * self.n_components, (index + 1) * self.n_components),
            self.emission,
        )
        arrays = {name: getattr(emission, name)[own].copy() for name in emission._kinds}
        hidden = like.hidden.replace(weights=self.hidden.weights[index].copy())
        return like.replace(hidden=hidden, emission=like.emission.replace(**arrays))

    def statistics_of(self, index: int, statistics: Statistics, data: Dataset) -> Statistics:
        own = slice(index * self.n_components, (index + 1) * self.n_components)
        sums = {name: values[own].copy() for name, values in vars(statistics.emission).items()}
        return Statistics(
            log_likelihood=statistics.log_likelihood.item(index),
            counts=sums["counts"],
            emission=type(statistics.emission)(**sums),
            weight=data.total_weight,
        )
