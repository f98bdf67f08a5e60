"""Splitting some components and removing others, to leave a poor optimum or to grow a model."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from ..em.statistics import Statistics
from ..hidden.arcs import complete_arcs
from ..inference.hmm import HMMModel
from ..inference.mixture import MixtureModel
from ..inference.model import LatentModel
from ..parameters import tree
from .prices import Local, Removal, Split


def best_splits(splits: Sequence[Split]) -> list[Split]:
    """Return the first split of each component."""
    firsts: dict[int, Split] = {}
    for split in splits:
        firsts.setdefault(split.parent, split)
    return list(firsts.values())


class Claims:
    """The components that chosen moves change or rely on, which further moves must leave alone."""

    def __init__(self) -> None:
        self.changed: set[int] = set()
        self.heirs: set[int] = set()

    def allow(self, removal: Removal) -> bool:
        """Return whether a removal can be made as well. Several deletions may have one heir."""
        changes = {removal.gone, removal.heir} if removal.merged else {removal.gone}
        return not changes & (self.changed | self.heirs) and removal.heir not in self.changed

    def add(self, removal: Removal) -> None:
        """Note a removal."""
        self.changed.add(removal.gone)
        (self.changed if removal.merged else self.heirs).add(removal.heir)


def independent(removals: Sequence[Removal]) -> Iterator[Removal]:
    """Yield, in order, the removals that can be made together."""
    claims = Claims()
    for removal in filter(claims.allow, removals):
        claims.add(removal)
        yield removal


def exchanges(
    splits: Sequence[Split], removals: Sequence[Removal], margin: float
) -> list[tuple[Split, Removal]]:
    """Pair the best splits with the cheapest removals, where a pair promises to gain `margin`."""
    pairs, claims = [], Claims()
    for split in best_splits(splits):
        # One component may be both merged with its neighbour and split, losing its lighter half.
        fitting = (r for r in removals if r.merged or r.gone != split.parent)
        removal = next(filter(claims.allow, fitting), None)
        if removal and split.parent not in claims.changed and split.gain > removal.loss + margin:
            if removal.gone == split.parent:
                removal = removal._replace(gone=removal.heir, heir=removal.gone)
            claims.add(removal)
            claims.changed.add(split.parent)
            pairs.append((split, removal))
    return pairs


def clumps(overlaps: np.ndarray, n_joins: int) -> list[list[int]]:
    """Join the components that overlap most, and return each group of three or more that forms.

    The overlap must be mutual, or a small cluster would join the pieces of a large one beside it.
    """
    distances = scipy.spatial.distance.squareform(
        1 / (1 + np.minimum(overlaps, overlaps.T)), checks=False
    )
    groups = [[k] for k in range(len(overlaps))]
    for a, b in scipy.cluster.hierarchy.linkage(distances, "average")[:n_joins, :2].astype(int):
        groups.append(groups[a] + groups[b])
    return [group for group in groups if len(group) > 2]


def moved(
    model: LatentModel,
    statistics: Statistics,
    splits: Sequence[Split] = (),
    removals: Sequence[Removal] = (),
) -> LatentModel:
    """Return the mixture or ergodic HMM after some moves. Each split's lighter half comes last."""
    K, size = model.n_components, model.n_components + len(splits)
    arrays = {name: a[np.arange(size) % K] for name, a in model.emission.arrays().items()}
    kinds = tree.kinds(model.emission)
    shares = np.eye(K, size)  # the share of each old component's rows that goes to each new one

    def place(slot: int, local: Local, which: int) -> None:
        for name, array in local.emission.arrays().items():
            if not kinds[name].is_shared:
                arrays[name][slot] = array[local.components[which]]

    for new, (_, parent, halves) in enumerate(splits, K):
        place(parent, halves, 0)
        place(new, halves, 1)
        shares[parent, [parent, new]] = halves.flows.sum(axis=1)
    for _, gone, heir, merged in removals:
        shares[gone, [gone, heir]] = 0, 1
        if merged:
            place(heir, merged, 0)
    kept = np.delete(np.arange(size), [removal.gone for removal in removals])
    emission, least = tree.take(model.emission.with_arrays(arrays), kept), statistics.weight * 1e-9
    if isinstance(model, MixtureModel):
        counts = (statistics.counts @ shares)[kept] + least
        return MixtureModel.of(counts / counts.sum(), emission)

    flows = shares.T @ statistics.transitions @ shares
    for new, (_, parent, halves) in enumerate(splits, K):
        # Keep the transitions between the two halves that their local fit found.
        change = halves.flows - np.outer(*[halves.flows.sum(axis=1)] * 2)
        flows[np.ix_(*[[parent, new]] * 2)] += statistics.transitions[parent, parent] * change
    # Add pseudo-counts, as EM is slow to raise a transition probability that starts near zero.
    flows = np.maximum(flows[np.ix_(kept, kept)], 0) + 0.1 / len(kept) + least
    arcs, starts = complete_arcs(len(kept)), (statistics.starts @ shares)[kept]
    starts, moves = starts + starts.mean(), arcs.from_matrix(flows)
    chain = model.point.replace(
        arcs=arcs, startprob=starts / starts.sum(), transmat=arcs.normalized(moves, moves)
    )
    return HMMModel(chain.bounded(), emission)
