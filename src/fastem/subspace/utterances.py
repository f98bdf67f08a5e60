"""Utterances as blocks of statistics, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..data import stream_sequences
from ..data.source import is_source
from ..mixture import GaussianMixture
from .baum_welch import (
    BLOCK,
    BaumWelchStatistics,
    Recordings,
    baum_welch,
    block_slices,
    join_statistics,
)

KEPT_VALUES = 1 << 26  # of statistics that a fit keeps; the rest are computed again in each pass


def read_utterances(
    ubm: GaussianMixture, X: Any, lengths: Any, posteriors: Any, n_threads: int | None
) -> "Utterances":
    """Check utterances, which may come from a source and then stay there."""
    if not is_source(X):
        return Utterances(ubm, X, lengths, posteriors, n_threads)
    if posteriors is not None:
        raise ValueError(
            "posteriors cannot go with a source. Add up accumulate over the batches instead."
        )
    sequences = stream_sequences(X, lengths)
    if sequences.weights is not None:
        raise ValueError("TotalVariability takes no weights, but the batches have them.")
    return StreamedUtterances(ubm, sequences, n_threads)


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

    def __init__(
        self, ubm: GaussianMixture, X: Any, lengths: Any, posteriors: Any, n_threads: int | None
    ) -> None:
        self.ubm, self.n_threads = ubm, n_threads
        self.is_reread = False  # whether keeping blocks is worth their memory
        self._kept: list[BaumWelchStatistics] = []
        self._source: Any
        K, D = ubm._model().emission.means.shape
        if isinstance(X, list | tuple) and any(isinstance(x, BaumWelchStatistics) for x in X):
            X = join_statistics(X, K, D)
        if isinstance(X, BaumWelchStatistics):
            if lengths is not None or posteriors is not None:
                raise ValueError("X holds statistics, so lengths and posteriors must be left out.")
            self._source = source = X.checked(K, D)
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
                block = source.statistics(self.ubm, utterances, self.n_threads)
                size = utterances.stop * block.centres.size + (index + 1) * block.second.size
                if self.is_reread and size <= KEPT_VALUES:
                    self._kept.append(block)
            yield block


class StreamedUtterances(Utterances):
    """The utterances of a source. A cluster's workers keep their statistics."""

    def __init__(self, ubm: GaussianMixture, sequences: Any, n_threads: int | None) -> None:
        self.ubm, self.n_threads, self.sequences = ubm, n_threads, sequences
        self.n_utterances, self.n_features = len(sequences.lengths), sequences.n_features
        self.total_weight, self.names = float(len(sequences)), sequences.names
        self.is_reread, self._kept = False, []
        self._is_remote = sequences.is_scattered and sequences.X.pieces.is_remote
        ubm._bind(sequences)
        sequences.require_complete("Baum-Welch statistics")

    @cached_property
    def _remote(self) -> Any:
        ubm, n_threads = self.ubm, self.n_threads

        def align(piece: Any) -> tuple[np.ndarray, ...]:  # a worker can tell a tuple's size
            return tuple(
                vars(baum_welch(ubm, piece.X, piece.lengths, n_threads=n_threads)).values()
            )

        return self.sequences.X.pieces.then(*self.sequences.task(align))

    def _on_workers(self, work: Callable[[Utterances], Any]) -> Callable[[Any, Any], Any]:
        ubm, n_threads = self.ubm, self.n_threads
        return lambda arrays, _: work(
            Utterances(ubm, BaumWelchStatistics(*arrays), None, None, n_threads)
        )

    def map(self, work: Callable[[Utterances], Any]) -> Iterable[Any]:
        return self._remote.map(self._on_workers(work)) if self._is_remote else [work(self)]

    def total(self, work: Callable[[Utterances], Any]) -> Any:
        return self._remote.total(self._on_workers(work)) if self._is_remote else work(self)

    def chosen(self, indices: np.ndarray) -> Iterator[BaumWelchStatistics]:
        if not self._is_remote:
            return super().chosen(indices)
        firsts = np.searchsorted(self.sequences.starts, self.sequences.X.edges[:-1])
        shares = np.split(indices, np.searchsorted(indices, firsts[1:]))
        notes = [share - first for share, first in zip(shares, firsts, strict=True)]
        return self._remote.map(lambda arrays, own: BaumWelchStatistics(*arrays)[own], notes)

    def blocks(self) -> Iterator[BaumWelchStatistics]:
        if self._kept:
            yield from self._kept
            return
        K, D = self.ubm._model().emission.means.shape
        kept, size, waiting, n_left = [], 0, [], self.n_utterances
        for part in self._parts():
            waiting.append(part)
            n_left -= len(part)
            if sum(map(len, waiting)) >= BLOCK // 2 or not n_left:  # enough for fast products
                block, waiting = part if len(waiting) == 1 else join_statistics(waiting, K, D), []
                size += block.second.size
                if self.is_reread and self.n_utterances * K * D + size <= KEPT_VALUES:
                    kept.append(block)
                yield block
        if sum(map(len, kept)) == self.n_utterances:
            self._kept = kept

    def _parts(self) -> Iterator[BaumWelchStatistics]:
        for piece in self.sequences.map(lambda piece: piece):
            yield from Utterances(self.ubm, piece.X, piece.lengths, None, self.n_threads).blocks()
