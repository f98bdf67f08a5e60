"""Pieces that stay on the workers of a Dask cluster."""

import functools
import importlib
import itertools
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from .._core.blas import serial_blas
from ..extras import import_extra
from .checks import check_whole
from .memory import require_memory
from .pieces import Batches, Work
from .source import Source, as_batch

FAN_IN = 4  # results that one task adds up


def read_dask(X: Any, is_ordered: bool, lengths: Any) -> "Batches | ClusterPieces":
    """Return the parts of a Dask collection, on the current client or else in this process."""
    # A delayed object has every attribute, so the type is asked.
    dask, is_bag = import_extra("dask", "dask"), hasattr(type(X), "foldby")
    if not hasattr(type(X), "to_delayed"):
        parts = list(X) if isinstance(X, list | tuple) else [X]
    elif hasattr(type(X), "rechunk"):
        parts = list(_rechunked(X, is_ordered, lengths).to_delayed().ravel())
    elif is_ordered and not is_bag:  # a data frame's partitions say nothing of where sequences end
        array, names = _rechunked(X.to_dask_array(), True, lengths), getattr(X, "columns", None)
        parts = import_extra("dask.dataframe", "dask").from_dask_array(array, names).to_delayed()
    else:
        parts = X.to_delayed()
    try:
        client = import_extra("distributed", "dask").get_client()
    except ValueError:
        unpack = iter if is_bag else lambda batch: batch
        return Batches(Source(parts, lambda part: unpack(dask.compute(part)[0])))
    _import_on_workers(client)
    futures = client.compute([dask.delayed(_named)(p, i, is_bag) for i, p in enumerate(parts)])
    return ClusterPieces(client, futures)


def _import_on_workers(client: Any) -> None:
    """Import before any task does: two threads that unpickle different modules can deadlock."""
    base: Any = import_extra("distributed", "dask").WorkerPlugin

    class Importer(base):
        name, idempotent = "fastem", True

        def setup(self, worker: Any) -> None:
            importlib.import_module("fastem")

    client.register_plugin(Importer())


def _rechunked(X: Any, is_ordered: bool, lengths: Any) -> Any:
    """Return an array whose chunks hold whole rows, and whole sequences."""
    chunks: dict[int, Any] = dict.fromkeys(range(1, X.ndim), -1)
    if is_ordered and X.ndim < 3:
        X = X[:].compute_chunk_sizes() if np.isnan(X.shape[0]) else X
        if lengths is None:  # it is one sequence
            require_memory(X.nbytes, "Without lengths, X is one sequence, which")
            chunks[0] = -1
        elif (lengths := check_whole("lengths", lengths, None, 1)).sum() == len(X):
            ends = np.cumsum(lengths)
            cuts = np.unique(ends[np.searchsorted(ends, np.cumsum(X.chunks[0]))])
            chunks[0] = tuple(np.diff(cuts, prepend=0).tolist())
    return X.rechunk(chunks)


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
            return self.client.map(pickle.loads, list(map(pickle.dumps, notes)), pure=False)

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
            yield from self.client.gather(some)

    def total(self, work: Work, notes: Any = None) -> Any:
        """Return the sum of the results, by a tree that depends on their number alone."""
        level = self.then(work, notes).futures
        while len(level) > 1:  # sums come first, which frees their terms
            level = self.client.map(sum, _in_groups(level, FAN_IN), pure=False, priority=1)
        return level[0].result()

    def joined(self, groups: list[range], join: Work, notes: list[Any]) -> "ClusterPieces":
        """Return a piece for each group of batches."""

        def piece(parts: list[list], note: Any) -> Any:
            return join([batch for part in parts for batch in part], note)

        parts = [[self.futures[i] for i in group] for group in groups]
        return ClusterPieces(self.client, self.client.map(piece, parts, notes, pure=False))


def _in_groups(items: list[Any], size: int) -> list[list[Any]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


@functools.cache
def _openmp() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def _work_alone(work: Work, piece: Any, note: Any) -> Any:
    """Keep to one thread, since a worker already runs a task on each of its own."""
    with serial_blas, _openmp().limit(limits=1):
        return work(piece, note)
