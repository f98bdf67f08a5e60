"""Splitting and merging components, to leave a poor optimum or to grow a mixture."""

from typing import NamedTuple, cast

import numpy as np

from ..data import Dataset
from ..data.dataset import part
from ..data.sampling import subsample
from ..em.statistics import Statistics
from ..emissions.base import Emission
from ..emissions.clustering import Clusterer
from ..emissions.members import collapse
from ..emissions.updates import maximize
from ..inference.mixture import MixtureModel
from ..parameters import tree

SPLIT_ITERATIONS = 3
FEW_COMPONENTS = 6  # with so few components, each has two partners to merge with
MOST_POSTERIORS = 2_000_000  # that go into the price of merges


class Splits(NamedTuple):
    """Components 2k and 2k + 1 of `halves` can replace component k, and gain `gains[k]` or so."""

    halves: Emission
    shares: np.ndarray
    gains: np.ndarray


class Merges(NamedTuple):
    """Component m of `merged` can replace the two in `pairs[m]`, and lose about `losses[m]`."""

    merged: Emission
    pairs: np.ndarray
    losses: np.ndarray


def from_partition(
    blank: Emission, frames: Dataset, labels: np.ndarray, n_components: int
) -> MixtureModel:
    """Return the mixture of this family that fits a partition of the rows."""
    counts = np.bincount(labels, frames.weights, n_components)
    counts = np.maximum(counts, 0.5 * counts.sum() / len(frames))
    return MixtureModel.of(counts / counts.sum(), blank.start(frames, labels, n_components))


def propose_splits(
    model: MixtureModel, frames: Dataset, view: np.ndarray, rng: np.random.Generator
) -> Splits:
    """Divide each component's rows by 2-means, and see what two components would gain there."""
    K = model.n_components
    owners = model.choices(frames)
    sides = 2 * owners
    by_owner = np.argsort(owners, kind="stable")
    for rows in np.split(by_owner, np.cumsum(np.bincount(owners, minlength=K))[:-1]):
        if len(rows) > 1:
            clusterer = Clusterer(view[rows], part(frames.weights, rows))
            sides[rows] += clusterer.best_of(2, 2, rng)
    # With each row held to its owner, one mixture of 2K fits all the splits at once.
    owned = frames.replace(labels=owners)
    whole = model.maximize(model.expect(owned))
    split = from_partition(model.emission, frames, sides, 2 * K)
    split = split.replace(
        emission=_fixing_shared(split.emission, whole.emission), groups=np.arange(2 * K) // 2
    )
    for _ in range(SPLIT_ITERATIONS):
        statistics = split.expect(owned)
        split = split.maximize(statistics)
    gained = split.log_densities(owned).astype(float) - whole.log_densities(owned)
    gains = np.bincount(owners, gained if frames.weights is None else gained * frames.weights, K)
    if found := collapse(split.emission, statistics.emission):
        n_flat = found.flatness.sum(axis=1)  # a split that gains by collapsing goes to the back
        gains[(n_flat[:-1] > n_flat[-1] + 0.5).reshape(K, 2).any(axis=1)] *= 1e-3
    pairs = split.weights.reshape(K, 2) + 1e-300
    return Splits(split.emission, pairs / pairs.sum(axis=1, keepdims=True), gains)


def propose_merges(model: MixtureModel, frames: Dataset, rng: np.random.Generator) -> Merges:
    """Pair each component with the one that would take over its rows, and price the merger."""
    frames = subsample(
        frames, max(MOST_POSTERIORS // model.n_components, 30 * model.n_components), rng
    )
    weights = np.ones(len(frames)) if frames.weights is None else frames.weights
    spans = frames.spans(8 * model.n_components)
    blocks = [(frames.take(np.arange(len(frames))[span]), weights[span]) for span in spans]
    pairs = _pairs_from(np.sum([_votes(model, *block) for block in blocks], axis=0))

    # Each merged component is fitted to the rows of its pair.
    first = _fixing_shared(tree.take(model.emission, pairs[:, 0]), model.emission)
    statistics, counts = cast(Statistics, 0), np.zeros(len(pairs))
    for block, block_weights in blocks:
        shares = _pair_posteriors(model, block, pairs) * block_weights[:, None]
        statistics += first.accumulate(block.values(), shares)
        counts += shares.sum(axis=0)
    merged = maximize(first, statistics, counts)

    replacement = MixtureModel.of(model.weights[pairs].sum(axis=1), merged)
    losses = np.zeros(len(pairs))
    for block, block_weights in blocks:
        # Relative to before, the density is the others' share plus the merged component's.
        pooled = _pair_posteriors(model, block, pairs)
        regained = replacement.log_joint(block.values())
        regained -= model.log_densities(block)[:, None]
        rows, moves = np.nonzero((pooled > 1e-4) | (regained > -9))
        others = np.log(np.maximum(1 - 1e-6 - pooled[rows, moves].astype(float), 1e-300))
        changes = np.logaddexp(others, regained[rows, moves])
        losses -= np.bincount(moves, block_weights[rows] * changes, len(pairs))
    return Merges(merged, pairs, losses)


def _votes(model: MixtureModel, frames: Dataset, weights: np.ndarray) -> np.ndarray:
    """Count, (K, K), the rows that have each best and second-best component."""
    K, joint = model.n_components, model.log_joint(frames.values())
    owners = joint.argmax(axis=1)
    joint[np.arange(len(joint)), owners] = -np.inf
    return np.bincount(owners * K + joint.argmax(axis=1), weights, K * K).reshape(K, K)


def _pairs_from(votes: np.ndarray) -> np.ndarray:
    """Return the distinct pairs, (m, 2), of each component with those that it votes for most."""
    K = len(votes)
    np.fill_diagonal(votes, -1)
    partners = np.argsort(-votes, axis=1, kind="stable")[:, : 2 if 2 < K <= FEW_COMPONENTS else 1].T
    low, high = np.minimum(np.arange(K), partners), np.maximum(np.arange(K), partners)
    return np.column_stack(np.divmod(np.unique(low * K + high), K))


def _pair_posteriors(model: MixtureModel, frames: Dataset, pairs: np.ndarray) -> np.ndarray:
    """Return the summed posteriors, (n, m), of each pair of components."""
    posteriors = model.posteriors(frames)
    return posteriors.take(pairs[:, 0], axis=1) + posteriors.take(pairs[:, 1], axis=1)


def _fixing_shared(emission: Emission, like: Emission) -> Emission:
    """Hold fast what all components share: a move is too local to re-estimate it."""
    K, shared = emission.n_components, [n for n, kind in tree.kinds(like).items() if kind.is_shared]
    if not shared:
        return emission
    arrays = tree.take(like, np.zeros(K, int)).arrays()
    held = emission.with_arrays({name: arrays[name] for name in shared})
    return tree.freeze(held, {name: np.ones(K, bool) for name in shared})


def _replaced(
    model: MixtureModel, old: np.ndarray, weights: np.ndarray, new: Emission
) -> MixtureModel:
    """Return the mixture without the `old` components, and with the `new` ones at its end."""
    kept = np.delete(np.arange(model.n_components), old)
    emission = tree.join(tree.take(model.emission, kept), new)
    return MixtureModel.of(np.append(model.weights[kept], weights), emission)


def with_splits(model: MixtureModel, splits: Splits, chosen: np.ndarray) -> MixtureModel:
    """Return the mixture with the chosen components split. The halves come last, in pairs."""
    halves = tree.take(splits.halves, (2 * chosen[:, None] + [0, 1]).ravel())
    return _replaced(model, chosen, model.weights[chosen, None] * splits.shares[chosen], halves)


def with_merges(model: MixtureModel, merges: Merges, count: int) -> MixtureModel | None:
    """Follow `count` splits by as many of the cheapest merges, unless that only undoes them."""
    pairs, n_unsplit = merges.pairs, model.n_components - 2 * count
    parents = (pairs - n_unsplit) // 2  # of the halves, and negative for the other components
    is_undoing = (parents[:, 0] >= 0) & (parents[:, 0] == parents[:, 1])
    chosen: list[int] = []
    for m in np.argsort(merges.losses, kind="stable"):
        is_futile = len(chosen) == count - 1 and is_undoing[[*chosen, m]].all()
        if not is_futile and not set(pairs[m]) & set(pairs[chosen].flat):
            chosen.append(m)
            if len(chosen) == count:
                weights = model.weights[pairs[chosen]].sum(axis=1)
                return _replaced(
                    model, pairs[chosen].ravel(), weights, tree.take(merges.merged, chosen)
                )
    return None
