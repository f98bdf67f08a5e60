"""Utterances as blocks of statistics, in bounded memory."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data.checksums import CHANGED, Checksum
from ..data.cluster import ClusterPieces
from ..data.dataset import Result
from ..data.pieces import Batches
from ..data.reading import annotate
from ..data.scattered import Scattered
from ..data.source import Batch, is_source
from ..data.streams import group_batches, open_source, survey
from ..exceptions import concerning
from ..mixture import GaussianMixture
from ..storage.files import digest
from .baum_welch import BLOCK, Recordings, baum_welch, block_slices, frame_statistics, gaussians
from .statistics import BaumWelchStatistics, holds_statistics, join_statistics

KEPT_VALUES = 1 << 26  # of statistics that a fit keeps; the rest are computed again in each pass
NO_WEIGHTS = "TotalVariability takes no weights, but the batches have them. Remove them."

Blocks = Iterable[BaumWelchStatistics]
Named = list[tuple[str, Batch]]


@dataclass(eq=False)
class Utterances:
    """Statistics under a UBM, in blocks that all have one centre, and whose `second` add up.

    Attributes
    ----------
    total_weight : float
        The number of frames.
    read : callable
        Yields the blocks in order, after skipping a given number of them.
    names : sequence or None
        Of the columns.
    cluster : ClusterPieces or None
        The statistics, if a cluster's workers keep them.
    edges : ndarray of shape (n_pieces + 1,)
        The first utterance of each piece on the cluster, and the end.
    """

    ubm: GaussianMixture
    n_utterances: int
    n_features: int
    total_weight: float
    read: Callable[[int], Blocks]
    names: Sequence[str] | None = None
    cluster: ClusterPieces | None = None
    edges: np.ndarray = field(default_factory=lambda: np.zeros(1, int))
    may_keep: bool = True  # whether kept blocks would save any work
    is_reread: bool = False  # whether there will be another pass
    _kept: list[BaumWelchStatistics] = field(default_factory=list)

    def blocks(self) -> Iterator[BaumWelchStatistics]:
        """Yield the statistics in order."""
        yield from self._kept
        stop = sum(map(len, self._kept))
        if stop == self.n_utterances:
            return
        for index, block in enumerate(self.read(len(self._kept)), len(self._kept)):
            stop += len(block)
            size = stop * block.centres.size + (index + 1) * np.size(block.second)
            if self.is_reread and self.may_keep and size <= KEPT_VALUES:
                self._kept.append(block)
            yield block

    def chosen(self, indices: np.ndarray) -> Blocks:
        """Yield the statistics of some utterances, whose indices ascend."""
        if self.cluster:
            shares = np.split(indices, np.searchsorted(indices, self.edges[1:-1]))
            notes = [share - first for share, first in zip(shares, self.edges[:-1], strict=True)]
            yield from self.cluster.map(lambda statistics, own: statistics[own], notes)
            return
        first = 0
        for block in self.blocks():
            yield block[indices[(indices >= first) & (indices < first + len(block))] - first]
            first += len(block)

    def map(self, work: Callable[["Utterances"], Result]) -> Iterable[Result]:
        """Return `work` of each piece on the cluster, in order, or else of the whole."""
        return self.cluster.map(self._task(work)) if self.cluster else [work(self)]

    def total(self, work: Callable[["Utterances"], Result]) -> Result:
        """Return the sum of what `map` gives."""
        return self.cluster.total(self._task(work)) if self.cluster else work(self)

    def _task(self, work: Callable[["Utterances"], Result]) -> Callable[[Any, None], Result]:
        ubm = self.ubm  # the task goes to the workers, so it must not refer to `self`
        return lambda statistics, _: work(_of_statistics(ubm, statistics))


def read_utterances(
    ubm: GaussianMixture, X: Any, lengths: ArrayLike | None, posteriors: Any
) -> Utterances:
    """Check frames or statistics, which may come from a source and then stay there."""
    if not is_source(X):
        if not holds_statistics(X):
            return _of_frames(ubm, Recordings(X, lengths, posteriors))
        if lengths is not None or posteriors is not None:
            raise ValueError("X holds statistics, so lengths and posteriors must be left out.")
        return _of_statistics(ubm, X)
    if posteriors is not None:
        raise ValueError(
            "posteriors cannot be used with a source. Call baum_welch on each batch with its "
            "posteriors, and make a source of the results."
        )
    batches = open_source(X, True, lengths)
    kinds = batches.map(lambda named, _: [holds_statistics(b.X) for _, b in named if b.has_data])
    is_saved = next(filter(None, kinds), [False])[0]
    kinds.close()
    if not is_saved:
        return _of_streamed_frames(ubm, batches, lengths)
    if lengths is not None:
        raise ValueError("X holds statistics, so lengths must be left out.")
    return _of_streamed_statistics(ubm, batches)


def _of_frames(ubm: GaussianMixture, recordings: Recordings) -> Utterances:
    n, n_frames = len(recordings.lengths), float(recordings.edges[-1])

    def read(n_skipped: int) -> Blocks:
        return (recordings.statistics(ubm, own) for own in block_slices(n)[n_skipped:])

    return Utterances(ubm, n, recordings.n_features, n_frames, read, recordings.names)


def _of_statistics(ubm: GaussianMixture, X: Any) -> Utterances:
    K, D = gaussians(ubm).means.shape
    whole = join_statistics(X, K, D)

    def read(n_skipped: int) -> Blocks:
        for own in block_slices(len(whole))[n_skipped:]:
            block = whole[own]
            if whole.second is not None:
                block.second = whole.second * (own.start == 0)
            yield block

    return Utterances(ubm, len(whole), D, float(whole.counts.sum()), read, may_keep=False)


def _of_source(
    ubm: GaussianMixture, n: int, n_frames: float, parts: Callable[[], Blocks]
) -> Utterances:
    """Return the utterances whose statistics `parts` yields, some of which may be small."""
    K, D = gaussians(ubm).means.shape

    def blocks() -> Blocks:
        waiting, n_left = [], n
        for part in parts():
            waiting.append(part)
            n_left -= len(part)
            if sum(map(len, waiting)) >= BLOCK // 2 or not n_left:  # enough for fast products
                block, waiting = part if len(waiting) == 1 else join_statistics(waiting, K, D), []
                yield block

    def read(n_skipped: int) -> Blocks:
        return itertools.islice(blocks(), n_skipped, None)

    # A source is read from its start, so keeping only some of it would save nothing.
    return Utterances(ubm, n, D, n_frames, read, may_keep=n * K * D <= KEPT_VALUES)


def _of_streamed_frames(
    ubm: GaussianMixture, batches: Batches | ClusterPieces, lengths: ArrayLike | None
) -> Utterances:
    """Return utterances whose statistics are computed in each pass, or once on a cluster."""
    frames, found = survey(batches, True, lengths, {"sample_weight": None})
    if found["sample_weight"] is not None:
        raise ValueError(NO_WEIGHTS)
    ubm._bind(annotate(frames))
    frames.require_complete("Baum-Welch statistics")

    def parts() -> Blocks:
        for piece in frames.map(lambda piece: piece):
            for own in block_slices(piece.n_items):
                yield frame_statistics(ubm, piece.take(own))

    utterances = _of_source(ubm, frames.n_items, float(len(frames)), parts)
    utterances.names = frames.names
    X: object = frames.X
    if isinstance(X, Scattered) and batches.is_remote:
        align = frames.task(X, lambda piece: baum_welch(ubm, piece.X, piece.lengths))
        utterances.cluster = X.pieces.then(*align)
        utterances.edges = np.searchsorted(frames.starts, X.edges)
    return utterances


class _Summary(NamedTuple):
    """What the first pass finds in a batch of statistics."""

    name: str
    kind: str  # a digest of what all batches must share
    n_utterances: int
    n_frames: float
    checksum: Checksum


def _of_streamed_statistics(ubm: GaussianMixture, batches: Batches | ClusterPieces) -> Utterances:
    shape = gaussians(ubm).means.shape
    found = list(batches.map(lambda named, _: [own for _, own in _opened(shape, named)]))
    summaries = list(itertools.chain.from_iterable(found))
    for own in summaries:
        if own.kind != summaries[0].kind:
            raise ValueError(
                f"The statistics of {own.name} differ from those of {summaries[0].name} in their "
                "centres or in the shape of `second`. Compute them all with the same UBM."
            )
    sizes = np.array([sum(own.n_utterances for own in part) for part in found])
    groups, edges = group_batches(sizes, BLOCK, batches.is_remote)
    notes = [[own for index in group for own in found[index]] for group in groups]
    pieces = batches.joined(groups, functools.partial(_join, shape), notes)

    def parts() -> Blocks:
        for piece in pieces.map(lambda statistics, _: statistics):
            yield from _of_statistics(ubm, piece).blocks()

    utterances = _of_source(ubm, int(edges[-1]), sum(own.n_frames for own in summaries), parts)
    if isinstance(pieces, ClusterPieces):
        utterances.cluster, utterances.edges = pieces, edges
    return utterances


def _opened(shape: tuple[int, ...], named: Named) -> Iterator[tuple[BaumWelchStatistics, _Summary]]:
    """Yield each batch's checked statistics, and their summary."""
    for name, batch in named:
        if batch.has_data:
            with concerning(name):
                if batch.sample_weight is not None:
                    raise ValueError(NO_WEIGHTS)
                own = join_statistics(batch.X, *shape)
            kind, n = digest((own.centres, np.shape(own.second))), len(own)
            checksum = Checksum.of(own.first.reshape(n, -1))
            yield own, _Summary(name, kind, n, float(own.counts.sum()), checksum)


def _join(shape: tuple[int, ...], named: Named, expected: list, *_: bool) -> BaumWelchStatistics:
    found = list(_opened(shape, named))
    if [summary for _, summary in found] != expected:
        raise ValueError(f"In {named[0][0]} to {named[-1][0]}: {CHANGED}")
    return join_statistics([own for own, _ in found], *shape)
