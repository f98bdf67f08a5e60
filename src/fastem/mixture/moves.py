"""Splitting and merging components, to leave a poor optimum or to grow a mixture."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..data import Frames
from ..emissions.clustering import Clusterer
from .model import MixtureModel, from_partition

SPLIT_ITERATIONS = 4
MOST_POSTERIORS = 4_000_000  # held at once while merges are priced


class Splits(NamedTuple):
    """Components 2k and 2k + 1 of `halves` can replace component k, and gain about `gains[k]`."""

    halves: Any
    shares: np.ndarray
    gains: np.ndarray


class Merges(NamedTuple):
    """Component m of `merged` can replace the two in `pairs[m]`, and lose about `losses[m]`."""

    merged: Any
    pairs: np.ndarray
    losses: np.ndarray


def propose_splits(
    model: MixtureModel, frames: Frames, view: np.ndarray, rng: np.random.Generator
) -> Splits:
    """Divide each component's rows by 2-means, and see what two components would gain there."""
    K = model.n_components
    owners = model.posteriors(frames, "choices")
    sides = 2 * owners
    by_owner = np.argsort(owners, kind="stable")
    for rows in np.split(by_owner, np.cumsum(np.bincount(owners, minlength=K))[:-1]):
        if len(rows) > 1:
            weights = None if frames.weights is None else frames.weights[rows]
            sides[rows] += Clusterer(view[rows], weights, None, 1).best_of(2, 2, rng)
    owned = frames.replace(labels=owners)
    whole = model.maximize(model.expect(owned))
    split = from_partition(model.emission, frames, sides, 2 * K, model.n_threads)
    split = split.replace(groups=np.arange(2 * K) // 2)
    for _ in range(SPLIT_ITERATIONS):
        statistics = split.expect(owned)
        split = split.maximize(statistics)
    gained = split.log_densities(owned).astype(float) - whole.log_densities(owned)
    weights = frames.weight_scale * (1 if frames.weights is None else frames.weights)
    gains = np.bincount(owners, gained * weights, K)
    if (flatness := split.emission.collapse(statistics.emission)) is not None:
        n_flat = flatness.sum(axis=1)
        gains[(n_flat[:-1] > n_flat[-1] + 0.5).reshape(K, 2).any(axis=1)] *= 1e-3
    pairs = split.weights.reshape(K, 2) + 1e-300
    return Splits(split.emission, pairs / pairs.sum(axis=1, keepdims=True), gains)


def propose_merges(model: MixtureModel, frames: Frames, rng: np.random.Generator) -> Merges:
    """Pair each component with the one that would take over its rows, and price the merger."""
    K = model.n_components
    frames = frames.sample(MOST_POSTERIORS // K, rng)
    X = frames.values(slice(None))
    weights = np.ones(len(X)) if frames.weights is None else frames.weights
    joint = model.log_joint(X)
    log_densities = model.log_densities(frames).astype(float)[:, None]
    posteriors = np.exp(joint - log_densities)
    owners = joint.argmax(axis=1)
    joint[np.arange(len(X)), owners] = -np.inf
    votes = np.bincount(owners * K + joint.argmax(axis=1), weights, K * K).reshape(K, K)
    partners = (votes - np.eye(K)).argmax(axis=1)
    pairs = np.unique(np.sort(np.column_stack([np.arange(K), partners])), axis=0)

    pooled = posteriors[:, pairs[:, 0]] + posteriors[:, pairs[:, 1]]
    shares = pooled * weights[:, None]
    first = model.emission.take(pairs[:, 0])
    merged = first.maximize(first.accumulate(X, shares), shares.sum(axis=0))
    replacement = MixtureModel(weights=model.weights[pairs].sum(axis=1), emission=merged)
    # Log of (the others' share of the density + the merged component's), relative to before.
    regained = replacement.log_joint(X) - log_densities
    ratios = np.maximum(1 - pooled, 0) + np.exp(np.clip(regained, -50, 50))
    changes = np.where(ratios > 1e-6, np.log(ratios), np.maximum(regained, -1e6))
    return Merges(merged, pairs, -np.einsum("n,nm->m", weights, changes) / weights.sum())


def rearranged(
    model: MixtureModel,
    splits: Splits,
    to_split: Any,
    merges: Merges | None = None,
    to_merge: Any = (),
) -> MixtureModel:
    """Return the mixture with the chosen splits and merges made."""
    to_split, to_merge = np.array(to_split, int), np.array(to_merge, int)
    pairs = merges.pairs[to_merge] if merges else np.zeros((0, 2), int)
    kept = np.setdiff1d(np.arange(model.n_components), np.append(to_split, pairs))
    parts = [splits.halves.take((2 * to_split[:, None] + [0, 1]).ravel())]
    parts += [merges.merged.take(to_merge)] if merges else []
    weights = [
        model.weights[kept],
        (model.weights[to_split, None] * splits.shares[to_split]).ravel(),
        model.weights[pairs].sum(axis=1),
    ]
    return model.replace(
        weights=np.concatenate(weights), emission=model.emission.take(kept).joined(*parts)
    )


def split_merge_candidates(
    model: MixtureModel, frames: Frames, view: np.ndarray, rng: np.random.Generator
) -> Iterator[MixtureModel]:
    """Yield mixtures of the same size: all promising moves at once, then the best one by one."""
    splits, merges = propose_splits(model, frames, view, rng), propose_merges(model, frames, rng)
    net = splits.gains[:, None] - merges.losses * frames.total_weight
    net[merges.pairs.T, np.arange(len(merges.pairs))] = -np.inf  # a component makes one move

    left, to_split, to_merge = net.copy(), [], []
    while left.max() > 0:
        k, m = np.unravel_index(left.argmax(), left.shape)
        to_split.append(k)
        to_merge.append(m)
        involved = [k, *merges.pairs[m]]
        left[involved] = left[:, np.isin(merges.pairs, involved).any(axis=1)] = -np.inf
    if len(to_split) > 1:
        yield rearranged(model, splits, to_split, merges, to_merge)
    # The estimates are pessimistic, as the neighbours have not adapted; but not without limit.
    net[merges.losses * frames.total_weight > 10 * (splits.gains[:, None] + 5 * frames.nat)] = -np.inf
    while net.max() > -np.inf:
        k, m = np.unravel_index(net.argmax(), net.shape)
        yield rearranged(model, splits, [k], merges, [m])
        net[k, m] = -np.inf
