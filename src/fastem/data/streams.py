"""Checking a source in one pass, which gives frames whose `X` is scattered.

A caller that leaves out `labels` has no use for them, and does not get those of the batches.
"""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..exceptions import concerning
from .checks import as_names, check_array, check_whole
from .checksums import CHANGED, Checksum
from .cluster import read_dask
from .frames import Frames, annotate, read_frames, scan
from .matrices import as_matrix, column_names
from .memory import require_memory
from .pieces import Batches
from .scattered import Piece, Scattered
from .sequences import Sequences, join_labels, join_sequences, read_sequences
from .source import Batch, Source, is_dask, is_source

PIECE_VALUES = 1 << 22  # small batches are joined up to this, since each piece has a fixed cost
LEAST_TASKS = 64  # but on a cluster, into no fewer pieces than this


def stream_frames(X: Any, sample_weight: Any = None, labels: Any = ...) -> Frames:
    """Check rows, which may come from a source and then stay there."""
    if not is_source(X):
        return read_frames(X, sample_weight, None if labels is ... else labels)
    frames, sample_weight, labels = survey(open_source(X), False, None, sample_weight, labels)
    return annotate(frames, sample_weight, len(frames), labels)


def stream_sequences(
    X: Any, lengths: Any = None, sample_weight: Any = None, labels: Any = ...
) -> Sequences:
    """Check sequences, which may come from a source and then stay there."""
    if not is_source(X):
        return read_sequences(X, lengths, sample_weight, None if labels is ... else labels)
    batches = open_source(X, True, lengths)
    sequences, sample_weight, labels = survey(batches, True, lengths, sample_weight, labels)
    return annotate(sequences, sample_weight, len(sequences.lengths), labels)


class Summary(NamedTuple):
    """What the first pass finds in a batch."""

    name: str
    n_rows: int
    header: Frames  # without rows
    checksum: Checksum
    lengths: Any
    has_own_lengths: bool
    sample_weight: Any
    labels: Any


def open_source(X: Any, is_ordered: bool = False, lengths: Any = None) -> Any:
    """Return a source's batches as pieces, here or on a cluster."""
    if is_dask(X):
        return read_dask(X, is_ordered, lengths)
    source = X if isinstance(X, Source) else Source(X)
    return Batches(source if is_ordered else source.divided())


def survey(
    batches: Any,
    is_ordered: bool,
    lengths: Any,
    sample_weight: Any,
    labels: Any,
    speakers: bool = False,
) -> tuple[Any, Any, Any]:
    """Return an open source's frames or sequences, and its weights and labels, as yet unchecked.

    If the labels are `speakers`, no batch may lack them.
    """
    header, parts = _compared(batches.map(functools.partial(_summarise, is_ordered)))
    found = [summary for part in parts for summary in part]
    sizes = np.array([sum(summary.n_rows for summary in part) for part in parts])

    if speakers and labels is None and (bare := [s.name for s in found if s.labels is None]):
        raise ValueError(
            f"There are no speakers for {bare[0]}. Pass them all, or give each fastem.Batch "
            "its own as labels."
        )

    most = PIECE_VALUES // header.n_features
    groups, edges = group_batches(sizes, most, batches.is_remote)
    shares: list[Any] = [None] * len(groups)
    if is_ordered:
        lengths = _whole_lengths(lengths, found)
        shares = np.split(lengths, np.searchsorted(np.cumsum(lengths), edges[1:-1], "right"))
    checksums = [[summary.checksum for i in group for summary in parts[i]] for group in groups]
    notes = list(zip(checksums, shares, strict=True))
    pieces = batches.joined(groups, functools.partial(_join, is_ordered), notes)
    matrix: Any = Scattered(pieces, edges, header.n_features, np.dtype(header.dtype))
    if sizes.sum() <= most and not batches.is_remote:
        matrix = next(pieces.map(lambda piece, _: piece.X))
    fields = matrix, header.ranges, header.has_missing, header.dtype, header.names
    return (
        Sequences(*fields, lengths=lengths) if is_ordered else Frames(*fields),
        _whole("sample_weight", sample_weight, found),
        None if labels is ... else _whole("labels", join_labels(labels), found),
    )


def _open(batch: Batch, is_ordered: bool) -> tuple[np.ndarray, Any, Any] | None:
    """Return a batch's matrix, lengths and columns' names, or None if it is empty."""
    if not batch.has_data:
        return None
    if is_ordered:
        return join_sequences(batch.X, batch.lengths)
    return as_matrix(batch.X), None, column_names(batch.X)


def _summarise(is_ordered: bool, batches: list[tuple[str, Batch]], _: None) -> list[Summary]:
    summaries = []
    for name, batch in batches:
        with concerning(name):
            if (opened := _open(batch, is_ordered)) is None:
                continue
            matrix, lengths, names = opened
            frames = annotate(Frames(matrix, *scan(matrix), names), None, 0, None)
            weights, labels = batch.sample_weight, batch.labels
            if weights is not None:
                size = len(lengths if is_ordered else matrix)
                weights = check_array("sample_weight", weights, (size,))
            if labels is not None:
                labels = as_names(join_labels(labels))
                if labels.shape != (len(matrix),):
                    raise ValueError(f"labels has shape {labels.shape}, not ({len(matrix)},).")
        header = frames.replace(X=np.empty((0, frames.n_features)))
        has_own = batch.lengths is not None or (is_ordered and len(lengths) > 1)
        facts = Checksum.of(matrix), lengths, has_own, weights, labels
        summaries.append(Summary(name, len(matrix), header, *facts))
    return summaries


def _compared(parts: Iterable[list[Summary]]) -> tuple[Frames, list[list[Summary]]]:
    """Check that the batches have the same columns, and return a header that covers them all."""
    whole, kept, held = None, [], 0
    for part in parts:
        for summary in part:
            own = summary.header
            whole = own if whole is None else whole
            if own.n_features != whole.n_features:
                raise ValueError(
                    f"In {summary.name}: X has {own.n_features} columns, but the batches before "
                    f"have {whole.n_features}."
                )
            if whole.names and own.names not in (None, whole.names):
                raise ValueError(
                    f"In {summary.name}: The columns are {own.names}, not {whole.names}."
                )
            np.minimum(whole.ranges[0], own.ranges[0], out=whole.ranges[0])
            np.maximum(whole.ranges[1], own.ranges[1], out=whole.ranges[1])
            whole.has_missing, whole.names = (
                whole.has_missing or own.has_missing,
                whole.names or own.names,
            )
            whole.dtype = whole.dtype if own.dtype is np.float32 else np.float64
            if size := sum(a.nbytes for a in summary[-2:] if a is not None):
                held += size
                require_memory(2 * held, "Holding the weights and labels that were read so far")
        kept.append([summary._replace(header=whole) for summary in part])  # type: ignore[arg-type]
    if whole is None:
        raise ValueError("The source has no rows.")
    return whole, kept


def group_batches(sizes: np.ndarray, most: int, is_remote: bool) -> tuple[list[range], np.ndarray]:
    """Group consecutive batches, up to so many rows but never none. Also return the rows' edges."""
    most = min(most, sizes.sum() // LEAST_TASKS) if is_remote else most
    starts, total = [0], 0
    for index, size in enumerate(sizes.tolist()):
        if total and size and total + size > most:
            starts.append(index)
            total = 0
        total += size
    groups = list(map(range, starts, [*starts[1:], len(sizes)]))
    return groups, np.append(0, np.cumsum(sizes))[[*starts, -1]]


def _whole_lengths(given: Any, found: list[Summary]) -> np.ndarray:
    if given is None:
        return np.concatenate([summary.lengths for summary in found])
    if any(summary.has_own_lengths for summary in found):
        raise ValueError("The batches are already divided, so lengths must be left out.")
    given = check_whole("lengths", given, None, 1)
    ends = np.cumsum([summary.n_rows for summary in found])
    if given.sum(dtype=float) != ends[-1]:
        raise ValueError(f"lengths sum to {given.sum()}, but X has {ends[-1]} rows.")
    if not (is_end := np.isin(ends, np.cumsum(given))).all():
        name = found[is_end.argmin()].name
        raise ValueError(f"A sequence runs on past the end of {name}, but must lie in one batch.")
    return given


def _whole(name: str, given: Any, found: list[Summary]) -> Any:
    """Return the weights or the labels of the whole source, from the batches or as given."""
    arrays = [getattr(summary, name) for summary in found]
    if all(array is None for array in arrays):
        return np.asarray(given) if is_dask(given) else given
    if given is not None:
        raise ValueError(f"The batches have {name} of their own, so none may be given beside them.")
    for i, summary in enumerate(found):
        if arrays[i] is None and name == "labels":
            arrays[i] = np.full(summary.n_rows, -1)
        elif arrays[i] is None:
            arrays[i] = np.ones(summary.n_rows if summary.lengths is None else len(summary.lengths))
    if len({array.dtype.kind in "SU" for array in arrays}) > 1:  # NaN must not become "nan"
        arrays = [array.astype(object) for array in arrays]
    is_masked = any(map(np.ma.isMaskedArray, arrays))
    return (np.ma.concatenate if is_masked else np.concatenate)(arrays)


def _join(
    is_ordered: bool, batches: list[tuple[str, Batch]], note: Any, is_thorough: bool = True
) -> Piece:
    (checksums, lengths), (first, last) = note, (batches[0][0], batches[-1][0])
    matrices: list[np.ndarray] = []
    for name, batch in batches:
        with concerning(name):
            if opened := _open(batch, is_ordered):
                if len(matrices) == len(checksums):
                    raise ValueError(CHANGED)
                checksums[len(matrices)].require(opened[0], is_thorough)
                matrices.append(opened[0])
    name = first if len(batches) == 1 else f"{first} to {last}, end to end"
    if len(matrices) < len(checksums):
        raise ValueError(f"In {name}: {CHANGED}")
    return Piece(name, matrices[0] if len(matrices) == 1 else np.concatenate(matrices), lengths)
