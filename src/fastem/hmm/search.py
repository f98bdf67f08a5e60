"""The default start of an ergodic HMM: competing partitions of the frames."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..data import Sequences
from ..em.race import Race
from ..emissions import MixtureOf
from ..emissions.clustering import Clusterer, standardize
from ..mixture.search import Search, distinct
from .arcs import Arcs, complete_arcs
from .chain import Chain
from .model import HMMModel

PASSES_PER_START = 30
MOST_STARTS = 16
WINDOW_GROWTH = 5


def chain_from_path(arcs: Arcs, sample: Sequences, labels: np.ndarray, smoothing: float) -> Chain:
    """Return the chain that counts a path's transitions, with a share `smoothing` spread evenly."""
    K = arcs.n_states
    goes_on = sample.positions[1:] > 0
    keys = arcs.targets * K + arcs.sources  # sorted, as the arcs are
    taken = (labels[1:] * K + labels[:-1])[goes_on]
    found = np.minimum(np.searchsorted(keys, taken), len(keys) - 1)
    counts = np.bincount(found[keys[found] == taken], minlength=len(keys))
    even = arcs.normalized(np.ones(len(keys)), 0)
    transitions = (1 - smoothing) * arcs.normalized(counts, even) + smoothing * even
    starts = np.bincount(labels[sample.starts], minlength=K) + 1.0
    return Chain(starts / starts.sum(), arcs, transitions)


def moving_average(points: np.ndarray, sample: Sequences, window: int) -> np.ndarray:
    """Average each frame with its neighbours in the same sequence."""
    sums = np.vstack([np.zeros(points.shape[1]), np.cumsum(points, axis=0)])
    frames, positions = np.arange(len(points)), sample.positions
    to_end = np.repeat(sample.lengths, sample.lengths) - positions
    low, high = (
        frames - np.minimum(positions, window // 2),
        frames + np.minimum(to_end, window // 2 + 1),
    )
    return (sums[high] - sums[low]) / (high - low)[:, None]


class SequenceSearch:
    """Looks for a good ergodic HMM on a sample of the sequences."""

    def __init__(
        self,
        blank: Any,
        n_states: int,
        sample: Sequences,
        rng: np.random.Generator,
        tick: Callable[[], None],
        n_threads: int | None,
    ) -> None:
        self.blank, self.n_states, self.rng, self.n_threads = blank, n_states, rng, n_threads
        self.sample = sample.replace(labels=None)
        self.race = Race(self.sample, tick)
        # Without the order of the frames, only single components can be told apart.
        single = blank.components.replace(n_tied=None) if isinstance(blank, MixtureOf) else blank
        self.mixtures = Search(single, n_states, sample.unordered(), rng, tick, n_threads)
        self.mixtures.race.work_left /= 2

    def fitted(
        self, labels: np.ndarray, arcs: Arcs | None = None, smoothing: float = 0.1
    ) -> HMMModel:
        """Return the HMM that fits a path through the sample."""
        chain = chain_from_path(
            arcs or complete_arcs(self.n_states), self.sample, labels, smoothing
        )
        emission = self.blank.start(self.mixtures.sample, labels, self.n_states)
        return HMMModel(chain=chain, emission=emission, n_threads=self.n_threads)

    def best(self) -> HMMModel:
        """Return the best HMM that the budget allows."""
        mixture = self.mixtures.best()
        labels = mixture.posteriors(self.mixtures.sample, "choices")
        first = self.fitted(labels)
        if not isinstance(self.blank, MixtureOf):
            first = first.replace(emission=mixture.emission)
        if self.n_states == 1 or self.sample.lengths.max() == 1:
            return first
        n_starts = int(min(MOST_STARTS, self.race.passes_left(first) / PASSES_PER_START))
        return self.race.winner([first, *itertools.islice(self._rivals(), max(1, n_starts))]).model  # type: ignore[return-value]

    def _rivals(self) -> Iterator[HMMModel]:
        """Yield starts for states that overlap, and differ only over time."""
        K, rng, sample = self.n_states, self.rng, self.sample
        weights, seen = self.mixtures.sample.weights, set[bytes]()
        views = [standardize(view) for view in self.mixtures.views[:3]]
        longest = min(sample.lengths.max(), len(sample) // K) / 4
        windows = [w for w in WINDOW_GROWTH ** np.arange(1, 5) if w <= max(longest, WINDOW_GROWTH)]

        def clustered(points: np.ndarray, smoothing: float) -> Iterator[HMMModel]:
            labels = Clusterer(points, weights, None, self.n_threads).best_of(2, K, rng)
            return (self.fitted(path, None, smoothing) for path in distinct([labels], seen))

        # States that last show in averages over time.
        for view, window in itertools.product(views, windows):
            yield from clustered(moving_average(view, sample, window), 0.5 / window)
        yield from clustered(views[0], 0.5)
        # States that do not last show in a frame's neighbours.
        context = np.hstack([np.roll(views[0], shift, axis=0) for shift in (0, 1, -1)])
        while True:
            yield from clustered(context, 0.5)
            noisy = self.fitted(self._noisy_partition(views[0]))
            random = noisy.chain.arcs.normalized(rng.exponential(size=K * K), 0)
            yield noisy.replace(chain=noisy.chain._replace(transitions=random))
            sticky = 0.8 * np.eye(K).ravel() + 0.2 * random
            noisy = self.fitted(self._noisy_partition(views[0]))
            yield noisy.replace(chain=noisy.chain._replace(transitions=sticky))

    def _noisy_partition(self, points: np.ndarray) -> np.ndarray:
        """Return a partition whose parts overlap, each leaning in a random direction."""
        leanings = (
            self.rng.standard_normal((points.shape[1], self.n_states)) / points.shape[1] ** 0.5
        )
        noise = self.rng.gumbel(size=(len(points), self.n_states))
        return (np.einsum("nj,jk->nk", points, leanings) + noise).argmax(axis=1)
