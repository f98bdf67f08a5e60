"""The default start of an ergodic HMM: competing partitions of the frames."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data import Dataset
from ..data.dataset import part
from ..em.loop import Run
from ..emissions.base import Emission
from ..emissions.clustering import Clusterer, standardize
from ..emissions.nested import MixtureOf, single_components
from ..hidden.arcs import Arcs, complete_arcs
from ..hidden.chain import Chain
from ..inference.hmm import HMMModel
from ..inference.mixture import MixtureModel
from .halving import SuccessiveHalving
from .mixture_search import Search, distinct
from .moves import propose_merges

PASSES_PER_START = 30
PATIENCE = 3  # states take longer to show than clusters
MOST_STARTS = 10
MOVES_PER_ROUND = 4
MOST_FAILURES = 3
WINDOW_GROWTH = 5


def chain_from_path(arcs: Arcs, sample: Dataset, labels: np.ndarray, smoothing: float) -> Chain:
    """Return the chain that counts a path's transitions, with a share `smoothing` spread evenly."""
    K = arcs.n_states
    goes_on = sample.positions[1:] > 0
    keys = arcs.targets * K + arcs.sources  # sorted, as the arcs are
    taken = (labels[1:] * K + labels[:-1])[goes_on]
    found = np.minimum(np.searchsorted(keys, taken), len(keys) - 1)
    counts = np.bincount(found[keys[found] == taken], minlength=len(keys))
    even = 1 / np.bincount(arcs.sources)[arcs.sources]
    transitions = (1 - smoothing) * arcs.normalized(counts, even) + smoothing * even
    starts = np.bincount(labels[sample.starts], minlength=K) + 1.0
    return Chain(arcs, starts / starts.sum(), transitions)


def moving_average(points: np.ndarray, sample: Dataset, window: int) -> np.ndarray:
    """Average each frame with its neighbours in the same sequence."""
    sums = np.vstack([np.zeros(points.shape[1]), np.cumsum(points, axis=0)])
    frames, positions = np.arange(len(points)), sample.positions
    to_end = np.repeat(sample.sizes, sample.sizes) - positions
    low, high = (
        frames - np.minimum(positions, window // 2),
        frames + np.minimum(to_end, window // 2 + 1),
    )
    return (sums[high] - sums[low]) / (high - low)[:, None]


class SequenceSearch:
    """Looks for a good ergodic HMM on a sample of the sequences."""

    def __init__(
        self,
        blank: Emission,
        n_states: int,
        sample: Dataset,
        rng: np.random.Generator,
        is_stationary: bool = False,
    ) -> None:
        self.blank, self.n_states, self.rng = blank, n_states, rng
        self.sample = sample.replace(labels=None)
        self.is_stationary = is_stationary
        self.halving = SuccessiveHalving(self.sample, PATIENCE)
        # Without the order of the frames, only single components can be told apart.
        self.mixtures = Search(single_components(blank), n_states, sample.unordered(), rng)
        self.mixtures.halving.work_left /= 2

    def fitted(
        self, labels: np.ndarray, arcs: Arcs | None = None, smoothing: float = 0.1
    ) -> HMMModel:
        """Return the HMM that fits a path through the sample."""
        chain = chain_from_path(
            arcs or complete_arcs(self.n_states), self.sample, labels, smoothing
        )
        emission = self.blank.start(self.mixtures.sample, labels, self.n_states)
        return HMMModel(chain.replace(is_stationary=self.is_stationary), emission)

    def best(self) -> HMMModel:
        """Return the best HMM that the budget allows."""
        mixture = self.mixtures.best()
        labels = mixture.choices(self.mixtures.sample)
        first = self.fitted(labels)
        if not isinstance(self.blank, MixtureOf):
            first = first.replace(emission=mixture.emission)
        if self.n_states == 1 or self.sample.sizes.max() == 1:
            return first
        halving = self.halving
        n_starts = int(np.clip(halving.passes_left(first) / PASSES_PER_START, 1, MOST_STARTS))
        best = halving.winner([first, *itertools.islice(self._rivals(), n_starts)])
        n_failures = 0
        while n_failures < MOST_FAILURES and halving.passes_left(best.model) > PASSES_PER_START:
            incumbent, best = best, halving.winner(self._moves(best), best)
            n_failures = n_failures + 1 if best is incumbent else 0
        return best.model

    @functools.cached_property
    def _embeddings(self) -> list[tuple[np.ndarray, float]]:
        """Coordinates for each frame in which overlapping states may part, and how long they last.

        States that last show in averages over time; those that do not, in a frame's neighbours.
        """
        sample = self.sample
        views = [standardize(view) for view in self.mixtures.views[:3]]
        longest = max(WINDOW_GROWTH, min(sample.sizes.max(), len(sample) // self.n_states) / 4)
        windows = [WINDOW_GROWTH**power for power in range(1, 5) if WINDOW_GROWTH**power <= longest]
        averages = [(moving_average(view, sample, w), w) for view in views for w in windows]
        following = np.roll(views[0], -1, axis=0)
        following[sample.starts - 1] = 0
        return [*averages, (views[0], 1), (np.hstack([views[0], following]), 1)]

    def _clusterer(self, points: np.ndarray, rows: Any = slice(None)) -> Clusterer:
        return Clusterer(points[rows], part(self.mixtures.sample.weights, rows))

    def _rivals(self) -> Iterator[HMMModel]:
        """Yield a start from each embedding, and then random ones."""
        K, rng, seen = self.n_states, self.rng, set[bytes]()
        for points, duration in self._embeddings:
            for path in distinct([self._clusterer(points).best_of(2, K, rng)], seen):
                yield self.fitted(path, None, 0.5 / duration)
        frames = self._clusterer(self.mixtures.views[0])
        for stickiness in itertools.cycle((0, 0.8)):
            # Parts that overlap, each leaning in a random direction.
            leanings = (
                rng.standard_normal((frames.points.shape[1], K)) / frames.points.shape[1] ** 0.5
            )
            noise = rng.gumbel(size=(len(frames.points), K))[frames.ranks]
            model = self.fitted((np.einsum("nj,jk->nk", frames.points, leanings) + noise).argmax(1))
            random = model.point.arcs.normalized(rng.exponential(size=K * K), np.zeros(K * K))
            transitions = stickiness * np.eye(K).ravel() + (1 - stickiness) * random
            yield model.with_arrays({"hidden.transmat": transitions})

    def _moves(self, best: Run) -> Iterator[HMMModel]:
        """Yield starts in which two states that are alike merge, and one state splits."""
        model = best.model
        rng, shares = self.rng, best.statistics.counts / best.statistics.weight
        path = model.choices(self.sample)
        mixture = MixtureModel.of(np.maximum(shares, 1e-9), model.emission)
        merges = propose_merges(mixture, self.mixtures.sample, rng)
        cheapest = merges.pairs[np.argsort(merges.losses, kind="stable")]
        self.halving.work_left -= MOVES_PER_ROUND * self.halving.pass_work(model)
        for _ in range(MOVES_PER_ROUND):
            kept, freed = cheapest[min(rng.geometric(0.6), len(cheapest)) - 1]
            moved = np.where(path == freed, kept, path)
            sizes = np.bincount(moved)
            rows = np.flatnonzero(moved == rng.choice(len(sizes), p=sizes / len(moved)))
            points, duration = self._embeddings[rng.integers(len(self._embeddings))]
            moved[rows[self._clusterer(points, rows).run(2, rng)[0] == 1]] = freed
            yield self.fitted(moved, None, 0.1 / duration)
