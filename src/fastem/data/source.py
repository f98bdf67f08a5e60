"""Sources: data that come in batches, and can be read again."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..exceptions import concerning
from .checks import is_sparse
from .npy import Window, read_npy, windows

ONE_SHOT = (
    "EM reads the data once for each iteration. Pass a list of paths, or a function that returns "
    "a fresh iterator of batches; or, to learn in one pass, give each batch to partial_fit."
)


@dataclass(frozen=True, eq=False)
class Batch:
    """One batch of a `Source`, with its lengths, weights, labels or covariates.

    Each argument means what it does in the model's `fit`, for the rows of this batch.

    Parameters
    ----------
    X : array-like of shape (n, D)
        The rows. For an HMM: one sequence, several sequences end to end, or a list of them.
    lengths : array-like of shape (n_sequences,), optional
        The length of each sequence, if `X` holds several end to end.
    sample_weight : array-like of shape (n,) or (n_sequences,), optional
        The weight of each row or, for an HMM, of each sequence. By default, 1.
    labels : array-like of shape (n,), optional
        Each row's component or state if it is known, and otherwise -1. For PLDA, the speakers.
    covariates : data frame or array-like of shape (n, C), optional
        The covariates of each row.
    groups : array-like of shape (n,), optional
        Each row's group, as an alternative to `lengths`. The rows of a group must be consecutive,
        and all in one batch.
    errors : array-like of shape (n, D) or (n, D, D), optional
        The standard deviations, or the covariances, of each row's measurement errors.
    bounds : tuple (lower, upper), optional
        Where `X` is NaN, the value is known to lie between these. Each broadcasts against `X`.

    Examples
    --------
    >>> from fastem import Batch, GaussianMixture, Source
    >>> source = Source([Batch([[1.0], [2.0]], sample_weight=[3, 1]), Batch([[5.0]])])
    >>> GaussianMixture(1).fit(source).means_.round(1)
    array([[2.]])
    """

    X: Any
    lengths: ArrayLike | None = None
    sample_weight: ArrayLike | None = None
    labels: ArrayLike | None = None
    covariates: Any = None
    groups: ArrayLike | None = None
    errors: ArrayLike | None = None
    bounds: Any = None

    @property
    def has_data(self) -> bool:
        """False if `X` is empty, which a batch may be."""
        is_sized = hasattr(self.X, "__len__") and getattr(self.X, "ndim", None) != 0
        return not is_sized or is_sparse(self.X) or len(self.X) > 0

    def __sizeof__(self) -> int:  # by which Dask decides what to move, and what to put on disk
        arrays = self.X if isinstance(self.X, list) else [self.X]
        return sum(getattr(array, "nbytes", None) or sys.getsizeof(array) for array in arrays)


class Source:
    """Data that are read in batches, for when they do not fit in memory.

    Pass a source to `fit`, `score` or `accumulate` in place of `X`. Each EM iteration reads all the
    batches in order, in a background thread, and holds only a few at a time. So the source must
    give the same batches every time.

    A batch is anything that the model takes as `X`, or a `Batch`. A sequence must lie within one
    batch. For PLDA, a speaker's vectors may be spread over several.

    Parameters
    ----------
    items : iterable, or a function that returns an iterator
        Batches, paths of .npy files, or any objects that `load` turns into batches.
    load : callable, optional
        Takes an item and returns its batch. For a large item it may return an iterator of batches.

    Examples
    --------
    >>> from fastem import GaussianMixture, Source
    >>> def load(seed):  # usually this would read a file
    ...     return np.random.default_rng(seed).normal(5, 1, (1000, 2))
    >>> GaussianMixture(1).fit(Source(range(4), load)).means_.round(1)
    array([[5., 5.]])
    """

    def __init__(
        self, items: Iterable | Callable[[], Iterable], load: Callable[[Any], Any] | None = None
    ) -> None:
        if isinstance(items, Iterator):
            raise ValueError(f"A {type(items).__name__} can be read only once, but {ONE_SHOT}")
        self.items: Iterable | Callable[[], Iterable] = (
            [items] if isinstance(items, str | os.PathLike | Batch) else items
        )
        if not (isinstance(self.items, Iterable) or callable(self.items)):
            raise ValueError(f"items must be iterable, or return an iterator, but is {items!r}.")
        self.load = load

    def __iter__(self) -> Iterator[Batch]:
        return (batch for _, _, batch in self.read())

    def divided(self) -> "Source":
        """Split large .npy files into several batches (internal).

        Returns
        -------
        Source
            A source of the same rows.
        """
        if self.load or not isinstance(self.items, Sequence):
            return self
        return Source(
            [w for item in self.items for w in (windows(item) if is_path(item) else [item])]
        )

    def read(self, wanted: Set[int] | None = None) -> Iterator[tuple[int, str, Batch]]:
        """Read the batches in order (internal; iterate over the source to get just the batches).

        Parameters
        ----------
        wanted : set of int, optional
            The indices of the items to read. By default, all.

        Yields
        ------
        tuple of (int, str, Batch)
            The item's index, the batch's name for messages, and the batch.
        """
        items = self.items if isinstance(self.items, Iterable) else self.items()
        if self.load is None and getattr(items, "ndim", None) == 2:
            raise ValueError(
                "A source takes a list of batches, but was given one matrix. Pass Source([X]), or "
                "X itself."
            )
        last = None if wanted is None else max(wanted)
        for index, item in enumerate(items):
            if wanted is None or index in wanted:
                yield from ((index, *named) for named in self._batches(item, index))
            if index == last:
                return

    def _batches(self, item: Any, index: int) -> Iterator[tuple[str, Batch]]:
        is_file = isinstance(item, str | os.PathLike)
        name = repr(os.fspath(item)) if is_file else f"batch {index}"
        if self.load is None and (is_file or isinstance(item, Window)):
            yield name if is_file else str(item), Batch(read_npy(item))
            return
        for number, batch in enumerate(self._loaded(item, name)):
            part = f"{name}, part {number}" if number else name
            with concerning(part):
                batch = as_batch(batch)
            yield part, Batch(*map(_detached, vars(batch).values()))

    def _loaded(self, item: Any, name: str) -> Iterator[Any]:
        try:
            loaded = self.load(item) if self.load else item
            yield from loaded if isinstance(loaded, Iterator) else [loaded]
        except Exception as error:
            error.add_note(f"This happened while loading {name}.")
            raise


def as_batch(batch: Any) -> Batch:
    """Return what a source gave as a `Batch`."""
    if isinstance(batch, tuple):  # (X, lengths) could pass for two sequences
        raise ValueError(
            "A tuple is ambiguous. Give a list of sequences, or "
            "fastem.Batch(X, lengths, sample_weight, labels)."
        )
    batch = batch if isinstance(batch, Batch) else Batch(batch)
    if isinstance(batch.X, str | os.PathLike):
        raise ValueError(f"A batch must hold data, not {batch.X!r}. Load it, as with numpy.load.")
    return batch


def _detached(value: Any) -> Any:
    """Copy arrays, since a reader may fill the same buffer again while they are in use."""
    if isinstance(value, list):
        return list(map(_detached, value))
    if type(value) is tuple:
        return tuple(map(_detached, value))
    is_plain = isinstance(value, np.ndarray) and not isinstance(value, np.memmap)
    return value.copy() if is_plain else value


def is_path(item: object) -> bool:
    """Return whether an item names a file, and is not text among the data."""
    if isinstance(item, str):
        return item.lower().endswith(".npy") or os.path.isfile(item)
    return isinstance(item, os.PathLike)


def is_dask(X: Any) -> bool:
    """Return whether `X` is a Dask collection or future, or a list of them, without importing."""
    item = X[0] if isinstance(X, list | tuple) and X else X
    # Until 2025, Dask's data frames came from a package of their own.
    return type(item).__module__.partition(".")[0] in ("dask", "dask_expr", "distributed")


def is_source(X: object) -> bool:
    """Return whether `X` is to be read batch by batch, and is not an array or a list of them."""
    if isinstance(X, np.ndarray):
        return False
    if isinstance(X, list | tuple):
        return bool(X) and (isinstance(X[0], Batch) or is_path(X[0]) or is_dask(X))
    if isinstance(X, Batch) or is_dask(X) or is_path(X):
        return True
    if isinstance(X, Sequence | Mapping | Set) or hasattr(X, "__array__") or hasattr(X, "shape"):
        return False
    return isinstance(X, Iterable) or callable(X)
