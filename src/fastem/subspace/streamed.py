"""Utterances that stay in their source, as frames or as saved statistics."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..data.checksums import CHANGED, Checksum
from ..data.reading import annotate
from ..data.source import Batch, is_source
from ..data.streams import group_batches, open_source, survey
from ..exceptions import concerning
from ..mixture import GaussianMixture
from ..storage.files import digest
from .baum_welch import BLOCK, baum_welch
from .statistics import BaumWelchStatistics, holds_statistics, join_statistics
from .utterances import KEPT_VALUES, Utterances

Named = list[tuple[str, Batch]]
NO_WEIGHTS = "TotalVariability takes no weights, but the batches have them."


def read_utterances(ubm: GaussianMixture, X: Any, lengths: Any, posteriors: Any) -> Utterances:
    """Check utterances, which may come from a source and then stay there."""
    if not is_source(X):
        return Utterances(ubm, X, lengths, posteriors)
    if posteriors is not None:
        raise ValueError(
            "posteriors cannot go with a source. Make one of each batch's baum_welch instead."
        )
    batches = open_source(X, True, lengths)
    kinds = batches.map(lambda named, _: [holds_statistics(b.X) for _, b in named if b.has_data])
    is_saved = next(filter(None, kinds), [False])[0]
    kinds.close()
    if not is_saved:
        return StreamedFrames(ubm, batches, lengths)
    if lengths is not None:
        raise ValueError("X holds statistics, so lengths must be left out.")
    return StreamedStatistics(ubm, batches)


class Streamed(Utterances):
    """Utterances in pieces. A cluster's workers keep their statistics.

    Attributes
    ----------
    edges : ndarray of shape (n_pieces + 1,)
        The first utterance of each piece, and the end.
    pieces : Pieces or ClusterPieces
        Of statistics. A subclass that has `_parts` of its own needs them only on a cluster.
    """

    pieces: Any

    def __init__(self, ubm: GaussianMixture, edges: np.ndarray, is_remote: bool) -> None:
        self.ubm, self.edges, self.is_remote = ubm, edges, is_remote
        self.n_utterances, self.n_features = int(edges[-1]), ubm._model().n_features
        self.is_reread, self._kept, self.names = False, [], None

    def _on_pieces(self, work: Callable[[Utterances], Any]) -> Callable[[Any, Any], Any]:
        ubm = self.ubm
        return lambda statistics, _: work(Utterances(ubm, statistics, None, None))

    def map(self, work: Callable[[Utterances], Any]) -> Iterable[Any]:
        return self.pieces.map(self._on_pieces(work)) if self.is_remote else [work(self)]

    def total(self, work: Callable[[Utterances], Any]) -> Any:
        return self.pieces.total(self._on_pieces(work)) if self.is_remote else work(self)

    def chosen(self, indices: np.ndarray) -> Iterator[BaumWelchStatistics]:
        if not self.is_remote:
            return super().chosen(indices)
        shares = np.split(indices, np.searchsorted(indices, self.edges[1:-1]))
        notes = [share - first for share, first in zip(shares, self.edges[:-1], strict=True)]
        return self.pieces.map(lambda statistics, own: statistics[own], notes)

    def blocks(self) -> Iterator[BaumWelchStatistics]:
        if self._kept:
            yield from self._kept
            return
        K, D = self.ubm._model().emission.means.shape
        kept, size, waiting, n_left = [], 0, [], self.n_utterances
        for part in (block for piece in self._parts() for block in piece.blocks()):
            waiting.append(part)
            n_left -= len(part)
            if sum(map(len, waiting)) >= BLOCK // 2 or not n_left:  # enough for fast products
                block, waiting = part if len(waiting) == 1 else join_statistics(waiting, K, D), []
                size += np.size(block.second)
                if self.is_reread and self.n_utterances * K * D + size <= KEPT_VALUES:
                    kept.append(block)
                yield block
        if sum(map(len, kept)) == self.n_utterances:
            self._kept = kept

    def _parts(self) -> Iterable[Utterances]:
        return self.pieces.map(self._on_pieces(lambda piece: piece))


class StreamedFrames(Streamed):
    """A source of frames, which this process aligns in each pass, and a cluster once."""

    def __init__(self, ubm: GaussianMixture, batches: Any, lengths: Any) -> None:
        sequences, found = survey(batches, True, lengths, {"sample_weight": None})
        if found["sample_weight"] is not None:
            raise ValueError(NO_WEIGHTS)
        ubm._bind(annotate(sequences))
        sequences.require_complete("Baum-Welch statistics")
        rows = sequences.X.edges if batches.is_remote else [0, len(sequences)]
        super().__init__(ubm, np.searchsorted(sequences.starts, rows), batches.is_remote)
        self.sequences, self.names = sequences, sequences.names
        self.total_weight = float(len(sequences))

    @functools.cached_property
    def pieces(self) -> Any:
        ubm = self.ubm
        align = self.sequences.task(self.sequences.X, lambda p: baum_welch(ubm, p.X, p.lengths))
        return self.sequences.X.pieces.then(*align)

    def _parts(self) -> Iterable[Utterances]:
        return self.sequences.map(lambda piece: Utterances(self.ubm, piece.X, piece.lengths, None))


class StreamedStatistics(Streamed):
    """A source of what `baum_welch` returns."""

    def __init__(self, ubm: GaussianMixture, batches: Any) -> None:
        shape = ubm._model().emission.means.shape
        parts = list(batches.map(functools.partial(_summarise, shape)))
        names, kinds, _, weights, _ = zip(*(row for part in parts for row in part), strict=True)
        for name, kind in zip(names, kinds, strict=True):
            if kind != kinds[0]:
                raise ValueError(
                    f"The statistics of {name} differ from those of {names[0]} in their centres "
                    "or the form of `second`, as those of different UBMs do."
                )
        sizes = np.array([sum(row[2] for row in part) for part in parts])
        groups, edges = group_batches(sizes, BLOCK, batches.is_remote)
        notes = [[row for index in group for row in parts[index]] for group in groups]
        super().__init__(ubm, edges, batches.is_remote)
        self.pieces = batches.joined(groups, functools.partial(_join, shape), notes)
        self.total_weight = float(sum(weights))


def _opened(shape: tuple[int, int], named: Named) -> Iterator[tuple[BaumWelchStatistics, tuple]]:
    """Yield each batch's checked statistics, and its name, kind, size, weight and checksum."""
    for name, batch in named:
        if batch.has_data:
            with concerning(name):
                if batch.sample_weight is not None:
                    raise ValueError(NO_WEIGHTS)
                own = join_statistics(batch.X if isinstance(batch.X, list) else [batch.X], *shape)
            kind, n = digest((own.centres, np.shape(own.second))), len(own)
            yield own, (name, kind, n, own.counts.sum(), Checksum.of(own.first.reshape(n, -1)))


def _summarise(shape: tuple[int, int], named: Named, _: None) -> list[tuple]:
    return [summary for _, summary in _opened(shape, named)]


def _join(shape: tuple[int, int], named: Named, expected: list, *_: bool) -> BaumWelchStatistics:
    found = list(_opened(shape, named))
    if [summary for _, summary in found] != expected:
        raise ValueError(f"In {named[0][0]} to {named[-1][0]}: {CHANGED}")
    return join_statistics([own for own, _ in found], *shape)
