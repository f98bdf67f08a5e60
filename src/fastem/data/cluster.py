"""Pieces that stay on the workers of a Dask cluster."""

import contextlib
import functools
import importlib
import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from pickle import loads
from typing import Any

import numpy as np

from .._core.blas import serial_blas
from .._core.threads import chosen_count
from ..extras import import_extra
from .checks import check_whole
from .memory import HELD_SHARE, available_memory, require_memory
from .pieces import Batches, Work
from .source import Source, as_batch

FAN_IN = 4  # results that one task adds up
MOST_AT_ONCE = 16  # partitions; after a filter, the later ones may be far larger than the first


def read_dask(X: Any, is_ordered: bool, lengths: Any) -> "Batches | ClusterPieces":
    """Return the parts of a Dask collection, on its client or else in this process."""
    # A delayed object has every attribute, so the type is asked.
    dask, is_bag, client = import_extra("dask", "dask"), hasattr(type(X), "foldby"), _client_of(X)
    if client is None:
        # A pass may compute parts anew, and Dask's shuffle on disk has no fixed order of rows.
        with dask.config.set({"dataframe.shuffle.method": "tasks"}):
            parts = _parts(X, is_ordered, lengths)
        if hasattr(type(X), "memory_usage"):  # a data frame or a series
            return Batches(Source(range(len(parts)), _Partitions(parts).load))
        unpack = iter if is_bag else lambda batch: batch
        return Batches(Source(parts, lambda part: unpack(dask.compute(part)[0])))
    # Two threads that unpickle different modules of a package can deadlock in its first import.
    # A worker that joins later is safe too, since every task's function is in this module.
    client.run(importlib.import_module, "fastem", on_error="ignore")
    with client.as_current():
        numbered = enumerate(_parts(X, is_ordered, lengths))
        futures = client.compute([dask.delayed(_named)(part, i, is_bag) for i, part in numbered])
    return ClusterPieces(client, futures)


class _Partitions:
    """A data frame's partitions, which are kept while there is room, in this process.

    After a merge or a shuffle, computing one takes as long as computing many. So they are computed
    in groups, which double in size as it becomes clear how large a partition is.
    """

    def __init__(self, parts: list[Any]) -> None:
        self.parts, self.held = parts, list[Any]()
        self.room, self.largest = HELD_SHARE * available_memory(), 1

    def load(self, index: int) -> Any:
        """Return one partition."""
        compute = import_extra("dask", "dask").compute
        if index == len(self.held) and (n_fitting := int(self.room // self.largest)) > 0:
            for part in compute(
                *self.parts[index : index + min(index + 1, n_fitting, MOST_AT_ONCE)]
            ):
                size = int(np.sum(part.memory_usage(deep=True)))
                self.room, self.largest = self.room - size, max(self.largest, size)
                self.held.append(part)
        return self.held[index] if index < len(self.held) else compute(self.parts[index])[0]


def _client_of(X: Any) -> Any:
    """Return the client that holds some of `X`, or else the current one, or None."""
    distributed = import_extra("distributed", "dask")
    for future in distributed.futures_of(X):
        if future.client is not None:
            return future.client
    try:
        return distributed.get_client()
    except ValueError:
        return None


def _parts(X: Any, is_ordered: bool, lengths: Any) -> list[Any]:
    """Return delayed objects or futures that hold whole rows, and whole sequences."""
    if not hasattr(type(X), "to_delayed"):
        return list(X) if isinstance(X, list | tuple) else [X]
    if hasattr(type(X), "rechunk"):
        return list(_rechunked(X, is_ordered, lengths).to_delayed().ravel())
    if is_ordered and not hasattr(type(X), "foldby"):
        return _repartitioned(X, lengths)
    return X.to_delayed()


def _whole_sequences(sizes: Sequence[int], lengths: Any, row_bytes: int) -> np.ndarray:
    """Return edges for chunks of about these sizes, which cut no sequence."""
    edges = np.cumsum([0, *sizes])
    if lengths is None:
        require_memory(edges[-1] * row_bytes, "Without lengths, X is one sequence, which")
        return edges[[0, -1]]
    ends = np.cumsum([0, *check_whole("lengths", lengths, None, 1)])
    return np.unique(ends[ends.searchsorted(edges)] if ends[-1] == edges[-1] else edges)


def _rechunked(X: Any, is_ordered: bool, lengths: Any) -> Any:
    chunks: dict[int, Any] = dict.fromkeys(range(1, X.ndim), -1)
    if is_ordered and X.ndim < 3:
        X = X[:].compute_chunk_sizes() if np.isnan(X.shape[0]) else X
        edges = _whole_sequences(X.chunks[0], lengths, X.itemsize * math.prod(X.shape[1:]))
        chunks[0] = tuple(np.diff(edges).tolist()) or -1
    return X.rechunk(chunks)


def _repartitioned(X: Any, lengths: Any) -> list[Any]:
    """Cut a data frame anew, since its partitions say nothing of where sequences end."""
    dask, partitions = import_extra("dask", "dask"), X.to_delayed()
    sizes = dask.compute(*map(dask.delayed(len), partitions))
    bounds, parts = np.cumsum([0, *sizes]), []
    edges = _whole_sequences(sizes, lengths, 8 * len(getattr(X, "columns", [0])))
    for start, stop in itertools.pairwise(edges if bounds[-1] else ()):
        first, last = bounds.searchsorted(start, "right") - 1, bounds.searchsorted(stop)
        rows = int(start - bounds[first]), int(stop - bounds[first])
        parts.append(dask.delayed(_rows_of)(partitions[first:last], *rows))
    return parts


def _rows_of(partitions: list[Any], start: int, stop: int) -> Any:
    concat = import_extra("dask.dataframe.dispatch", "dask").concat  # which unites categories
    return concat(partitions).iloc[start:stop]


def _named(part: Any, index: int, is_bag: bool) -> list[tuple[str, Any]]:
    if is_bag:
        return [(f"partition {index}, item {i}", as_batch(item)) for i, item in enumerate(part)]
    return [(f"batch {index}", as_batch(part))]


class ClusterPieces:
    """`Pieces` as futures. Nothing is scattered, so Dask can redo whatever a lost worker held."""

    is_remote = True

    def __init__(self, client: Any, futures: list[Any]) -> None:
        self.client, self.futures = client, futures

    def share(self, notes: list[Any]) -> list[Any]:
        """Send each object to the cluster, once."""
        pickle, config = import_extra("cloudpickle", "dask"), import_extra("dask.config", "dask")
        with config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return self.client.map(_unpickled, list(map(pickle.dumps, notes)), pure=False)

    def then(self, work: Work, notes: Any = None, chosen: Any = None) -> "ClusterPieces":
        """Return the results as pieces, each worked out and kept where its piece is."""
        futures = self.futures if chosen is None else [self.futures[i] for i in chosen]
        shared, homes = self.share([work])[0], self.client.who_has(futures)
        results = [
            self.client.submit(
                _work_alone,
                *(shared, future, note),
                workers=homes.get(future.key) or None,
                allow_other_workers=bool(homes.get(future.key)),
                pure=False,
            )
            for future, note in zip(futures, notes or itertools.repeat(None), strict=False)
        ]
        return ClusterPieces(self.client, results)

    def map(self, work: Work, notes: Any = None, chosen: Sequence[int] | None = None) -> Generator:
        """Yield the result for each piece, or for each chosen one, in order."""
        for some in _in_groups(self.then(work, notes, chosen).futures, 64):
            yield from self._gather(some)

    def total(self, work: Work, notes: Any = None) -> Any:
        """Return the sum of the results, by a tree that depends on their number alone."""
        level = self.then(work, notes).futures
        while len(level) > 1:  # sums come first, which frees their terms
            level = self.client.map(_sum, _in_groups(level, FAN_IN), pure=False, priority=1)
        return self._gather(level)[0]

    def joined(self, groups: list[range], join: Work, notes: list[Any]) -> "ClusterPieces":
        """Return a piece for each group of batches."""
        parts = [[self.futures[i] for i in group] for group in groups]
        shared = self.share([join]) * len(groups)
        futures = self.client.map(_join, shared, parts, self.share(notes), pure=False)
        return ClusterPieces(self.client, futures)

    def _gather(self, futures: list[Any]) -> list[Any]:
        with _slot_released():
            return self.client.gather(futures)


@contextlib.contextmanager
def _slot_released() -> Iterator[None]:
    """Within a task, lend its thread to the worker, whose other tasks are being waited for."""
    distributed = import_extra("distributed", "dask")
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ValueError, KeyError):  # this is no task, or it has seceded
            distributed.secede()
            stack.callback(distributed.rejoin)
        yield


def _unpickled(pickled: bytes) -> Any:
    return loads(pickled)


def _sum(terms: list[Any]) -> Any:
    return sum(terms)


def _join(join: Work, parts: list[list], note: Any) -> Any:
    return join([batch for part in parts for batch in part], note)


def _in_groups(items: list[Any], size: int) -> list[list[Any]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


@functools.cache
def _openmp() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def _work_alone(work: Work, piece: Any, note: Any) -> Any:
    """Keep to one thread, since a worker already runs a task on each of its own."""
    token = chosen_count.set(1)  # OpenMP's limit does not reach the Windows wheel's own library
    try:
        with serial_blas, _openmp().limit(limits=1):
            return work(piece, note)
    finally:
        chosen_count.reset(token)
