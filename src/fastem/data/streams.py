"""Checking a source in one pass, which gives a data set whose `X` is scattered.

A channel is read from the batches only if the caller passes its keyword, even with the value None.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..exceptions import concerning
from .channels import CHANNELS
from .checks import check_whole
from .checksums import CHANGED, Checksum
from .cluster import ClusterPieces, read_dask
from .dataset import Dataset
from .groups import Grouping, is_groupby, require_one_series, without_groups
from .matrices import Columns, read_columns
from .memory import require_memory
from .pieces import Batches
from .reading import annotate, dataset_of, per_group, read_frames, read_sequences, with_named_groups
from .scattered import Piece, Scattered
from .sequences import sequence_columns
from .source import Batch, Source, is_dask, is_source
from .symbols import Symbols, merged, stacked

PIECE_VALUES = 1 << 22  # small batches are joined up to this, since each piece has a fixed cost
LEAST_TASKS = 64  # but on a cluster, into no fewer pieces than this


Opener = Callable[[Batch], tuple[Columns, Any, Grouping | None] | None]


def stream_frames(X: Any, *, symbols: bool = False, **channels: ArrayLike | None) -> Dataset:
    """Check rows, which may come from a source and then stay there."""
    if type(X) is np.ndarray or is_groupby(X) or not is_source(X):
        return read_frames(X, symbols=symbols, **channels)
    return _stream(X, False, None, channels, symbols)


def stream_sequences(
    X: Any,
    lengths: ArrayLike | None = None,
    *,
    symbols: bool = False,
    **channels: ArrayLike | None,
) -> Dataset:
    """Check sequences, which may come from a source and then stay there."""
    if is_groupby(X) or not is_source(X):
        return read_sequences(X, lengths, symbols=symbols, **channels)
    return _stream(X, True, lengths, channels, symbols)


def _stream(X: Any, is_ordered: bool, lengths: Any, channels: Any, symbols: bool) -> Dataset:
    X, channels = with_named_groups(X, channels)
    if (groups := channels.get("groups")) is not None:
        if lengths is not None:
            raise ValueError("With groups, lengths must be left out.")
        grouping = Grouping.of_runs(groups.compute() if is_dask(groups) else groups)
        is_ordered, lengths, channels = True, grouping.lengths, per_group(channels, grouping)
    batches = open_source(X, is_ordered, lengths)
    data, arrays = survey(batches, is_ordered, lengths, channels, symbols=symbols)
    data.is_grouped |= groups is not None
    return annotate(data, arrays | {"weight_kind": channels.get("weight_kind")})


class Summary(NamedTuple):
    """What the first pass finds in a batch."""

    name: str
    n_rows: int
    header: Dataset  # without rows
    checksum: Checksum
    lengths: np.ndarray | None
    has_own_lengths: bool
    channels: dict[str, Any]
    group_names: np.ndarray | None

    def size_of(self, keyword: str) -> int:
        """Return how many entries a channel has in this batch."""
        if CHANNELS[keyword].is_per_item and self.lengths is not None:
            return len(self.lengths)
        return self.n_rows


def open_source(
    X: Any, is_ordered: bool = False, lengths: ArrayLike | None = None
) -> Batches | ClusterPieces:
    """Return a source's batches as pieces, here or on a cluster."""
    if is_dask(X):
        return read_dask(X, is_ordered, lengths)
    source = X if isinstance(X, Source) else Source(X)
    return Batches(source if is_ordered else source.divided())


def survey(
    batches: Batches | ClusterPieces,
    is_ordered: bool,
    lengths: ArrayLike | None,
    channels: Mapping[str, ArrayLike | None],
    advice_if_lacking: Mapping[str, str] = {},
    symbols: bool = False,
) -> tuple[Dataset, dict[str, Any]]:
    """Return an open source's data set, and the named channels, as yet unchecked.

    A channel that is in `advice_if_lacking` must be given, or else be in every batch.
    """
    open_batch = functools.partial(_open, is_ordered, symbols, "groups" in channels)
    header, parts = _compared(batches.map(functools.partial(_summarise, open_batch)))
    found = [summary for part in parts for summary in part]
    sizes = np.array([sum(summary.n_rows for summary in part) for part in parts])
    for keyword, advice in advice_if_lacking.items():
        lacking = [summary.name for summary in found if keyword not in summary.channels]
        if lacking and channels[keyword] is None:
            raise ValueError(advice.format(lacking[0]))
    most = PIECE_VALUES // header.n_features
    groups, edges = group_batches(sizes, most, batches.is_remote)
    shares: list[Any] = [None] * len(groups)
    header.is_grouped = _have_groups(found)
    if is_ordered or header.is_grouped:
        lengths = _whole_lengths(lengths, found)
        shares = np.split(lengths, np.searchsorted(np.cumsum(lengths), edges[1:-1], "right"))
    checksums = [[summary.checksum for i in group for summary in parts[i]] for group in groups]
    notes = list(zip(checksums, shares, strict=True))
    pieces = batches.joined(groups, functools.partial(_join, open_batch, header.symbols), notes)
    matrix: Any = Scattered(pieces, edges, header.n_features, np.dtype(header.dtype))
    if sizes.sum() <= most and not batches.is_remote:
        matrix = next(pieces.map(lambda piece, _: piece.X))
    whole = {name: _whole(name, channels[name], found) for name in channels if name in CHANNELS}
    return header.replace(X=matrix, lengths=lengths), whole


def _open(
    is_ordered: bool, symbols: bool, takes_groups: bool, batch: Batch
) -> tuple[Columns, Any, Grouping | None] | None:
    """Return a batch's columns, any lengths and any groups, or None if it is empty."""
    if not batch.has_data:
        return None
    if batch.groups is not None:
        if not takes_groups or batch.lengths is not None:
            raise ValueError(
                "A Batch may have groups or lengths, but not both. Only mixtures and HMMs take "
                "groups."
            )
        X, groups = without_groups(batch.X, batch.groups)
        columns = read_columns(X, allow_vector=True, symbols=symbols)
        grouping = Grouping.of_runs(groups, len(columns.X))
        return columns, grouping.lengths, grouping
    if is_ordered:
        if takes_groups and batch.lengths is None:
            require_one_series(batch.X)
        return *sequence_columns(batch.X, batch.lengths, symbols), None
    return (
        read_columns(batch.X, allow_vector=batch.covariates is not None, symbols=symbols),
        None,
        None,
    )


def _have_groups(found: list[Summary]) -> bool:
    """Return whether the batches have groups, each of which must lie in one of them."""
    if all(summary.group_names is None for summary in found):
        return False
    homes: dict[object, str] = {}
    for summary in found:
        if summary.group_names is None:
            raise ValueError(
                f"Some batches have groups, but {summary.name} has none. Give groups in every "
                "batch."
            )
        if shared := [name for name in summary.group_names if name in homes]:
            raise ValueError(
                f"The group {shared[0]!r} is in {homes[shared[0]]} and in {summary.name}, but must "
                "lie in one batch. If these are two groups, give them different names."
            )
        homes |= dict.fromkeys(summary.group_names, summary.name)
    return True


def _summarise(open_batch: Opener, batches: list[tuple[str, Batch]], _: None) -> list[Summary]:
    summaries = []
    for name, batch in batches:
        with concerning(name):
            if (opened := open_batch(batch)) is None:
                continue
            columns, lengths, grouping = opened
            data = annotate(dataset_of(columns))
            matrix = data.X
            header = data.replace(X=np.empty((0, data.n_features)))
            has_own = batch.lengths is not None or (lengths is not None and len(lengths) > 1)
            names = None if grouping is None else grouping.names
            summary = Summary(
                name, len(matrix), header, Checksum.of(matrix), lengths, has_own, {}, names
            )
            given = per_group(vars(batch), grouping) if grouping else vars(batch)
            _read_channels(summary, given, data.replace(lengths=lengths))
        summaries.append(summary)
    return summaries


def _read_channels(summary: Summary, given: Mapping[str, Any], batch: Dataset) -> None:
    for keyword, channel in CHANNELS.items():
        if given[keyword] is not None and channel.is_per_cell:
            summary.channels[keyword] = channel.check(given[keyword], batch)
        elif given[keyword] is not None:
            values, size = channel.read(given[keyword]), summary.size_of(keyword)
            if isinstance(values, np.ndarray) and values.shape != (size,):
                raise ValueError(
                    f"{keyword} must have shape ({size},), but has shape {values.shape}."
                )
            if len(values) != size:
                raise ValueError(f"{keyword} has {len(values)} rows, but X has {size}.")
            summary.channels[keyword] = values


def _compared(parts: Iterable[list[Summary]]) -> tuple[Dataset, list[list[Summary]]]:
    """Check that the batches have the same columns, and return a header that covers them all."""
    whole, kept, held, coded = None, [], 0, []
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
            coded.append((own.symbols, own.ranges[0] <= own.ranges[1]))
            np.minimum(whole.ranges[0], own.ranges[0], out=whole.ranges[0])
            np.maximum(whole.ranges[1], own.ranges[1], out=whole.ranges[1])
            whole.has_missing, whole.names = (
                whole.has_missing or own.has_missing,
                whole.names or own.names,
            )
            whole.dtype = whole.dtype if own.dtype is np.float32 else np.float64
            if size := sum(values.nbytes for values in summary.channels.values()):
                held += size
                require_memory(
                    2 * held, "Holding the weights, labels and covariates that were read so far"
                )
        kept.append([summary._replace(header=whole) for summary in part])  # type: ignore[arg-type]
    if whole is None:
        raise ValueError("The source has no rows.")
    whole.symbols = merged(coded, whole.names)
    for j, symbols in whole.symbols.items():
        whole.ranges[:, j] = 0, len(symbols) - 1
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
        raise ValueError(
            "The batches are already divided into sequences, so lengths must be left out."
        )
    given = check_whole("lengths", given, None, 1)
    ends = np.cumsum([summary.n_rows for summary in found])
    if given.sum(dtype=float) != ends[-1]:
        raise ValueError(f"lengths sum to {given.sum()}, but X has {ends[-1]} rows.")
    if not (is_end := np.isin(ends, np.cumsum(given))).all():
        name = found[is_end.argmin()].name
        raise ValueError(
            f"A sequence runs on past the end of {name}, but must lie in one batch. Check lengths, "
            "or cut the batches where sequences end."
        )
    return given


def _whole(keyword: str, given: ArrayLike | None, found: list[Summary]) -> Any:
    """Return a channel of the whole source, from the batches or as given."""
    channel = CHANNELS[keyword]
    if not any(keyword in summary.channels for summary in found):
        if channel.is_per_cell:
            return given
        is_lazy = is_dask(given) and keyword != "covariates"  # which have names to keep
        return None if given is None else channel.read(np.asarray(given) if is_lazy else given)
    if given is not None:
        raise ValueError(
            f"The batches have {keyword} of their own, so do not also pass {keyword}= to the "
            "method."
        )
    for summary in found:
        if keyword not in summary.channels:
            if channel.neutral is None:
                raise ValueError(
                    f"Some batches have {keyword}, but {summary.name} has none. Give {keyword} in "
                    "every batch."
                )
            summary.channels[keyword] = np.full(summary.size_of(keyword), channel.neutral)
    return channel.join([summary.channels[keyword] for summary in found])


def _join(
    open_batch: Opener,
    symbols: Symbols,
    batches: list[tuple[str, Batch]],
    note: Any,
    is_thorough: bool = True,
) -> Piece:
    (checksums, lengths), (first, last) = note, (batches[0][0], batches[-1][0])
    matrices: list[tuple[np.ndarray, Symbols]] = []
    for name, batch in batches:
        with concerning(name):
            if opened := open_batch(batch):
                if len(matrices) == len(checksums):
                    raise ValueError(CHANGED)
                checksums[len(matrices)].require(opened[0].X, is_thorough)
                matrices.append((opened[0].X, opened[0].symbols))
    name = first if len(batches) == 1 else f"{first} to {last}, end to end"
    if len(matrices) < len(checksums):
        raise ValueError(f"In {name}: {CHANGED}")
    return Piece(name, stacked(matrices, symbols), lengths)
