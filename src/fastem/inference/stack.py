"""Many small mixtures as one model, with one kernel call and one M-step for them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .._core import Kernels, kernels
from ..data import Dataset
from ..em.statistics import Statistics
from ..emissions import updates
from ..emissions.stacking import Stackable, stacked, taken
from ..hidden.weights import Weights
from ..parameters import tree
from .mixture import MixtureModel
from .model import row_work

MOST_WORK = 3e5  # in a member's pass; beyond this, Python is the smaller part of an iteration


def can_stack(model: object, data: object, most_work: float = MOST_WORK) -> bool:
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
        and len(data) * row_work(model.emission, model.n_components, data) < most_work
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
class MixtureStack(tree.Node):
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

    def unpack(self, totals: np.ndarray, **others: np.ndarray) -> Statistics:
        """Name the totals of all the members, end to end."""
        sums = self.emission.unpack(totals)
        return Statistics(**others, counts=sums.counts.reshape(len(self), -1), emission=sums)

    def expect(self) -> Statistics:
        """Return the statistics, in which `log_likelihood` has each member's objective."""
        log_likelihoods, totals = self._pass().expect(self.hidden.weights.ravel())
        return self.unpack(totals, log_likelihood=log_likelihoods)

    def maximize(self, statistics: Statistics) -> Self:
        """Return the improved members."""
        sums = statistics.emission
        emission = updates.maximize(self.emission, sums, sums.counts)
        return self.replace(hidden=self.hidden.maximize(statistics), emission=emission)

    def fitted(self, partitions: np.ndarray) -> Self:
        """Return the members that fit a partition of the rows of each, given end to end."""
        return self.maximize(self.unpack(self._pass().tally(partitions)))

    def choices(self) -> np.ndarray:
        """Return the likeliest components of each member's rows, end to end."""
        choices = np.empty(np.diff(self.rows.spans)[self.sets].sum(), np.int64)
        self._pass().expect(self.hidden.weights.ravel(), choices)
        return choices

    def collapse_penalties(self, statistics: Statistics) -> np.ndarray:
        """Return how much of each member's objective is owed to collapsed components."""
        penalties = self.emission._collapse_penalties(statistics.emission)
        return penalties.reshape(len(self), -1).sum(axis=1)

    # What the kernel for whole iterations takes.

    def letters(self) -> bytes:
        """Return mclust's name for each member's form of covariance, end to end."""
        gaussian: Any = self.emission
        return gaussian.form.letters.encode() * len(self)

    def to_table(self) -> np.ndarray:
        """Return a row for each member: its weights, and then each parameter of the emission."""
        arrays = self.hidden.weights, *self.emission._own_arrays().values()
        return np.concatenate([own.reshape(len(self), -1) for own in arrays], axis=1)

    def from_table(self, table: np.ndarray) -> Self:
        """Undo `to_table`."""
        arrays, stop = {}, self.n_components
        for name, own in self.emission._own_arrays().items():
            start, stop = stop, stop + own.size // len(table)
            arrays[name] = table[:, start:stop].copy().reshape(own.shape)
        weights = Weights(table[:, : self.n_components].copy())
        return self.replace(hidden=weights, emission=self.emission.replace(**arrays))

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
        """Return the members that have these indices."""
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

    def sorted(self) -> Self:
        """Return the same members, with their components in the order of their means."""
        members, K = np.arange(len(self)), self.n_components
        location: Any = self.emission._location()
        order = np.lexsort((*location.T[::-1], members.repeat(K)))
        return self.regrouped(members, order.reshape(-1, K) % K)

    def member(self, index: int, like: MixtureModel) -> MixtureModel:
        """Return the model `like`, with one member's parameters."""
        K, emission = self.n_components, self.emission
        own = slice(index * K, (index + 1) * K)
        arrays = {name: getattr(emission, name)[own].copy() for name in emission._kinds}
        hidden = like.hidden.replace(weights=self.hidden.weights[index].copy())
        return like.replace(hidden=hidden, emission=like.emission.replace(**arrays))

    def statistics_of(self, index: int, statistics: Statistics, data: Dataset) -> Statistics:
        """Return one member's statistics, as its model's `expect` of these data would."""
        own = slice(index * self.n_components, (index + 1) * self.n_components)
        sums = {name: values[own].copy() for name, values in vars(statistics.emission).items()}
        return Statistics(
            log_likelihood=statistics.log_likelihood.item(index),
            counts=sums["counts"],
            emission=type(statistics.emission)(**sums),
            weight=data.total_weight,
        )
