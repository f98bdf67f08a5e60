"""Utterances as blocks of statistics, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..mixture import GaussianMixture
from .baum_welch import Recordings, block_slices
from .statistics import BaumWelchStatistics, holds_statistics, join_statistics

KEPT_VALUES = 1 << 26  # of statistics that a fit keeps; the rest are computed again in each pass


class Utterances:
    """What a user passed as utterances: frames, or their statistics.

    Attributes
    ----------
    n_utterances, n_features : int
    total_weight : float
        The number of frames.
    names : list of str or None
        Of the columns.
    """

    def __init__(self, ubm: GaussianMixture, X: Any, lengths: Any, posteriors: Any) -> None:
        self.ubm = ubm
        self.is_reread = False  # whether keeping blocks is worth their memory
        self._kept: list[BaumWelchStatistics] = []
        self._source: Any
        K, D = ubm._model().emission.means.shape
        if holds_statistics(X):
            if lengths is not None or posteriors is not None:
                raise ValueError("X holds statistics, so lengths and posteriors must be left out.")
            self._source = source = join_statistics(X if isinstance(X, list | tuple) else [X], K, D)
            self.n_utterances, _, self.n_features = source.first.shape
            self.total_weight, self.names = float(source.counts.sum()), None
        else:
            self._source = recordings = Recordings(X, lengths, posteriors)
            self.n_utterances, self.n_features = len(recordings.lengths), recordings.n_features
            self.total_weight, self.names = float(recordings.edges[-1]), recordings.names

    def map(self, work: Callable[["Utterances"], Any]) -> Iterable[Any]:
        """Return `work` of each piece of the data, in order."""
        return [work(self)]

    def total(self, work: Callable[["Utterances"], Any]) -> Any:
        """Return the sum of `work` over the pieces."""
        return work(self)

    def chosen(self, indices: np.ndarray) -> Iterator[BaumWelchStatistics]:
        """Yield the statistics of some utterances, whose indices ascend."""
        first = 0
        for block in self.blocks():
            yield block[indices[(indices >= first) & (indices < first + len(block))] - first]
            first += len(block)

    def blocks(self) -> Iterator[BaumWelchStatistics]:
        """Yield the statistics in order. All have one centre, and their `second` add up."""
        source = self._source
        for index, utterances in enumerate(block_slices(self.n_utterances)):
            if isinstance(source, BaumWelchStatistics):
                block = source[utterances]
                if source.second is not None:
                    block.second = source.second * (index == 0)
            elif index < len(self._kept):
                block = self._kept[index]
            else:
                block = source.statistics(self.ubm, utterances)
                size = utterances.stop * block.centres.size + (index + 1) * block.second.size
                if self.is_reread and size <= KEPT_VALUES:
                    self._kept.append(block)
            yield block
