"""The independent sampling units that the sandwich and the bootstrap work with."""

from typing import Any, NamedTuple

import numpy as np

from ..data import Dataset
from ..data.groups import Grouping
from ..data.sequences import divide
from ..exceptions import FitWarning, concerning, warn
from ..hidden.chain import Chain
from ..inference.model import LatentModel

FEW_UNITS = 30  # with fewer, a standard error is itself uncertain by over 13%


class Units(NamedTuple):
    """The data's items (rows, sequences or groups), and the sampling unit of each.

    Attributes
    ----------
    data : Dataset
    weights : ndarray of shape (n_items,)
    clusters : ndarray of shape (n_items,) or None
        The unit of each item, numbered from 0. With None, each item is its own unit.
    are_counts : bool
        Whether the weights are frequency weights, and not sampling weights.
    """

    data: Dataset
    weights: np.ndarray
    clusters: np.ndarray | None
    are_counts: bool

    @classmethod
    def of(cls, data: Dataset, clusters: Any = None) -> "Units":
        """Return the items, in any clusters that the user has named."""
        codes = None if clusters is None else _codes(clusters, data)
        # Weights that average less than 1 cannot be counts.
        are_counts = data.weight_kind != "sampling" and data.nat == 1
        return cls(data, data.in_nats().item_weights, codes, are_counts)

    @property
    def n_clusters(self) -> int:
        """The number of clusters, or 0."""
        return 0 if self.clusters is None else int(self.clusters.max()) + 1

    @property
    def size(self) -> float:
        """The number of units."""
        if self.clusters is not None:
            return len(np.unique(self.clusters[self.weights != 0]))
        return float(self.weights.sum() if self.are_counts else np.count_nonzero(self.weights))

    def require_several(self, method: str) -> None:
        """Raise a ValueError if there is only one unit, and warn if there are few."""
        unit = self.data.unit if self.clusters is None else "cluster"
        needs = f"{method} needs many independent {unit}s"
        if self.size < 2:
            raise ValueError(f'{needs}, but there is only one {unit}. Use method="observed".')
        if self.size < FEW_UNITS / 2:
            warn(
                f"{needs}. With only {self.size:g}, the standard errors may be too small.",
                FitWarning,
            )

    def are_too_few_for(self, model: LatentModel) -> bool:
        """Return whether they are a few sequences of an HMM, which the user has not clustered."""
        is_chain = isinstance(model.point, Chain)
        return is_chain and self.clusters is None and self.size < FEW_UNITS

    def in_stretches(self, model: LatentModel) -> "Units":
        """Return blocks of consecutive frames as the units, if the chain is ergodic.

        A block's score given its past is the score of a window that ends with the block, minus
        that of the window without it. Under the model these scores are uncorrelated. Blocks of
        about sqrt(n) frames also capture most of any dependence that the model misses.
        """
        chain, data = model.point, self.data
        if not chain.arcs.forgets or chain.models_length or chain.may_end is not None:
            return self
        length = int(np.ceil(len(data) / max(FEW_UNITS, len(data) ** 0.5)))
        starts, lengths, sequences = divide(data.sizes, length)
        pasts = np.minimum(starts - data.starts[sequences], max(length, FEW_UNITS))
        sizes = np.concatenate([pasts + lengths, pasts])
        weights = np.concatenate([self.weights[sequences], -self.weights[sequences]])
        weights /= np.sqrt(abs(weights) + 1e-300) if self.are_counts else 1
        windows = data.stretches(np.tile(starts - pasts, 2)[sizes > 0], sizes[sizes > 0])
        clusters = np.tile(np.arange(len(starts)), 2)
        return Units(windows, weights[sizes > 0], clusters[sizes > 0], False)

    def resampled(self, rng: np.random.Generator) -> Dataset:
        """Return a bootstrap sample of the units. One that is drawn twice gets twice the weight."""
        if self.clusters is None and self.are_counts:
            total = self.weights.sum()
            weights = rng.multinomial(round(total), self.weights / total) * 1.0
        else:
            codes = np.arange(len(self.weights)) if self.clusters is None else self.clusters
            drawn = rng.choice(np.unique(codes[self.weights > 0]), int(self.size))
            weights = self.weights * np.bincount(drawn, minlength=len(codes))[codes]
        kept, scale = np.flatnonzero(weights), weights.max()
        return self.data.take(kept).replace(weights=weights[kept] / scale, weight_scale=scale)


def _codes(clusters: Any, data: Dataset) -> np.ndarray:
    """Return the number of each item's cluster, given its name for each item or for each row."""
    if np.ndim(clusters) != 1 or len(clusters) not in (data.n_items, len(data)):
        each = f"{data.n_items} sequences or groups, or of the " * (data.lengths is not None)
        raise ValueError(
            f"clusters must be a vector that names the cluster of each of the {each}{len(data)} "
            f"rows, but its shape is {np.shape(clusters)}."
        )
    with concerning("clusters"):
        grouping = Grouping.of(clusters)
    codes = np.arange(len(grouping.lengths)).repeat(grouping.lengths)
    if grouping.order is not None:
        codes[grouping.order] = codes.copy()
    if len(codes) < len(data):
        return codes
    codes = codes if data.order is None else codes[data.order]
    if (differs := codes != codes[data.starts].repeat(data.sizes)).any():
        raise ValueError(
            "A sequence or a group must lie within one cluster, but "
            f"{data.place(differs.argmax())} is in a different cluster from the rows before it."
        )
    return codes[data.starts]
