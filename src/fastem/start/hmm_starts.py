"""The independent starts of an ergodic HMM, which are paths through a sample of its sequences."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from ..data import Dataset
from ..emissions.base import Emission
from ..emissions.clustering import Clusterer, standardize
from ..emissions.nested import single_components
from ..hidden.arcs import Arcs, complete_arcs
from ..inference.hmm import HMMModel
from .divisions import WINDOW_GROWTH, slow_axes, windows
from .mixture_starts import MixtureStarts
from .partitions import chain_from_path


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


class HMMStarts:
    """Makes starts for ergodic HMMs of one family on a sample of the sequences."""

    def __init__(
        self,
        blank: Emission,
        n_states: int,
        sample: Dataset,
        rng: np.random.Generator,
        is_stationary: bool = False,
    ) -> None:
        self.blank, self.n_states, self.rng = blank, n_states, rng
        self.sample, self.is_stationary = sample.replace(labels=None), is_stationary
        # Without the order of the frames, only single components can be told apart.
        self.frames = MixtureStarts(single_components(blank), n_states, sample.unordered(), rng)

    def fitted(
        self, labels: np.ndarray, arcs: Arcs | None = None, smoothing: float = 0.1
    ) -> HMMModel:
        """Return the HMM that fits a path through the sample."""
        arcs = arcs or complete_arcs(self.n_states)
        chain = chain_from_path(arcs, self.sample, labels, smoothing)
        emission = self.blank.start(self.frames.sample, labels, self.n_states)
        return HMMModel(chain.replace(is_stationary=self.is_stationary), emission)

    def lasting(self, arcs: Arcs) -> Iterator[HMMModel]:
        """Yield left-to-right starts with long stays, whose states are numbered in time order."""
        K, sample = self.n_states, self.sample
        moves = np.where(arcs.sources == arcs.targets, sample.sizes.mean(), 1)
        for path in next(self.frames.partitions()), *(path for path, _ in self._over_time()):
            times = np.bincount(path, sample.positions, K) / np.bincount(path, minlength=K).clip(1)
            model = self.fitted(np.argsort(np.argsort(times))[path], arcs)
            yield model.with_arrays({"hidden.transmat": arcs.normalized(moves, moves)})

    def __iter__(self) -> Iterator[list[HMMModel]]:
        """Yield groups of starts for ever: from single frames, time averages and at random."""
        random = self._random()
        for labels in self.frames.partitions():
            lasting = (self.fitted(path, None, 0.5 / stay) for path, stay in self._over_time())
            yield [self.fitted(labels), *lasting, next(random)]

    def _over_time(self) -> Iterator[tuple[np.ndarray, int]]:
        """Yield paths that may separate overlapping states, each with its expected stay."""
        for points, duration in self._embeddings:
            path = Clusterer(points, self.frames.sample.weights, True).run(self.n_states, self.rng)
            yield path[0], duration

    @functools.cached_property
    def _embeddings(self) -> list[tuple[np.ndarray, int]]:
        """Sets of coordinates for the frames, each with its time scale.

        Long stays show in moving averages. Short ones show in pairs of neighbouring frames.
        """
        sample, views = self.sample, self.frames.views
        points = standardize(np.hstack([views[0], views[-1]]) if len(views) > 1 else views[0])
        longest = min(4 * sample.sizes.max(), len(sample) // self.n_states)
        found = {window: slow_axes(points, window) for window in windows(longest)}
        # For windows longer than the regimes the gain falls fast, and averaging only blurs them.
        least = max([gain for gain, _ in found.values()], default=0) / WINDOW_GROWTH
        averages = [
            (moving_average(points @ axes, sample, window), window)
            for window, (gain, axes) in found.items()
            if gain > least
        ]
        own = points[:, : views[0].shape[1]]
        return [*averages, (np.hstack([own, np.roll(own, -1, axis=0)]), 1)]

    def _random(self) -> Iterator[HMMModel]:
        """Yield overlapping states with random transitions, sticky in every other start."""
        K, frames = self.n_states, self.frames.clusterer()
        for stickiness in itertools.cycle((0.8, 0)):
            model = self.fitted(self.frames.leaning(frames))
            random = model.point.arcs.normalized(self.rng.exponential(size=K * K), np.zeros(K * K))
            transitions = stickiness * np.eye(K).ravel() + (1 - stickiness) * random
            yield model.with_arrays({"hidden.transmat": transitions})
