"""Splitting and merging components, to leave a poor optimum or to grow a mixture."""

from typing import Any, NamedTuple

import numpy as np

from ..data import Frames
from ..emissions.clustering import Clusterer
from .model import MixtureModel, from_partition

SPLIT_ITERATIONS = 3
FEW = 6  # with so few components, each has two partners to merge with
MOST_POSTERIORS = 4_000_000  # held at once while merges are priced


class Splits(NamedTuple):
    """Components 2k and 2k + 1 of `halves` can replace component k, and gain `gains[k]` or so."""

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
    split = split.replace(
        emission=_fixing_shared(split.emission, whole.emission), groups=np.arange(2 * K) // 2
    )
    for _ in range(SPLIT_ITERATIONS):
        statistics = split.expect(owned)
        split = split.maximize(statistics)
    gained = split.log_densities(owned).astype(float) - whole.log_densities(owned)
    gains = np.bincount(owners, gained if frames.weights is None else gained * frames.weights, K)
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
    np.fill_diagonal(votes, -1)
    partners = np.argsort(-votes, axis=1, kind="stable")[:, : 2 if K <= FEW else 1].T
    low, high = np.minimum(np.arange(K), partners), np.maximum(np.arange(K), partners)
    pairs = np.column_stack(np.divmod(np.unique(low * K + high), K))

    pooled = posteriors[:, pairs[:, 0]] + posteriors[:, pairs[:, 1]]
    shares = pooled * weights[:, None]
    first = _fixing_shared(model.emission.take(pairs[:, 0]), model.emission)
    merged = first.maximize(first.accumulate(X, shares), shares.sum(axis=0))
    replacement = MixtureModel(weights=model.weights[pairs].sum(axis=1), emission=merged)
    # Log of (the others' share of the density + the merged component's), relative to before.
    regained = replacement.log_joint(X) - log_densities
    ratios = np.maximum(1 - pooled, 0) + np.exp(np.clip(regained, -50, 50))
    changes = np.where(ratios > 1e-6, np.log(ratios), np.maximum(regained, -1e6))
    return Merges(merged, pairs, -np.einsum("n,nm->m", weights, changes) / weights.sum())


def _fixing_shared(emission: Any, like: Any) -> Any:
    """Hold fast what all components share: a move is too local to re-estimate it."""
    K, shared = emission.n_components, like.shared_parameters
    arrays = like.take(np.zeros(K, int)).arrays()
    held = emission.with_arrays({name: arrays[name] for name in shared})
    return held.freeze({name: np.ones(K, bool) for name in shared})


def _replaced(model: MixtureModel, old: Any, weights: np.ndarray, new: Any) -> MixtureModel:
    """Return the mixture without the `old` components, and with the `new` ones at its end."""
    kept = np.delete(np.arange(model.n_components), old)
    emission = model.emission.take(kept).joined(new)
    return model.replace(weights=np.append(model.weights[kept], weights), emission=emission)


def with_splits(model: MixtureModel, splits: Splits, chosen: np.ndarray) -> MixtureModel:
    """Return the mixture with the chosen components split. The halves come last, in pairs."""
    halves = splits.halves.take((2 * chosen[:, None] + [0, 1]).ravel())
    return _replaced(model, chosen, model.weights[chosen, None] * splits.shares[chosen], halves)


def with_merges(model: MixtureModel, merges: Merges, count: int) -> MixtureModel | None:
    """Follow `count` splits by as many of the cheapest merges, unless that only undoes them."""
    pairs, first_half = merges.pairs, model.n_components - 2 * count
    is_undoing = (pairs[:, 0] >= first_half) & (
        (pairs[:, 0] - first_half) ^ 1 == pairs[:, 1] - first_half
    )
    chosen: list[int] = []
    for m in np.argsort(merges.losses, kind="stable"):
        is_futile = len(chosen) == count - 1 and is_undoing[[*chosen, m]].all()
        if not is_futile and not set(pairs[m]) & set(pairs[chosen].flat):
            chosen.append(m)
            if len(chosen) == count:
                weights = model.weights[pairs[chosen]].sum(axis=1)
                return _replaced(model, pairs[chosen].ravel(), weights, merges.merged.take(chosen))
    return None
