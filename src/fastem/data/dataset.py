"""Checked data: rows or sequences, with their channels."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import EllipsisType
from typing import Any, TypeVar

import numpy as np

from ..exceptions import WeightWarning, warn
from .channels import CHANNELS
from .covariates import Column
from .matrices import gathered, working_type
from .memory import available_memory, require_memory
from .scattered import Piece, Scattered
from .symbols import Symbols

BLOCK_VALUES = 1 << 22  # the most that a pass converts at once
LARGE_WEIGHT = 2  # from this mean weight, the kind of weights changes standard errors by 30%
KEPT_SHARE = 1 / 8  # of the free memory; inputs that take more are made again in every pass

OUT_OF_RANGE = "Correct that value, or choose an emission that allows it."
Index = slice | np.ndarray
Result = TypeVar("Result")


@dataclass(eq=False)
class Dataset:
    """Rows of data. An *item* is a sequence if there are `lengths`, and otherwise a row.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_features)
        NaN marks a missing value. Never written to. For a source it is `Scattered`, and work on
        all the rows goes through `map`, `total` or `joined`.
    ranges : ndarray of shape (2, n_features)
        Bounds on each column's values.
    has_missing : bool
        Whether a value may be missing.
    dtype : type
        The precision that the data ask for.
    names : sequence or None
        What to call each column.
    lengths : ndarray of shape (n_sequences,) or None
        Of the sequences, which lie end to end.
    weights : ndarray of shape (n_items,) or None
        Relative weights of at most 1, so that float32 can hold them.
    weight_scale : float
        The factor that gives the true weights.
    weight_kind : {"counts", "sampling"} or None
        What the user said that they are. Sampling weights have been scaled to average 1.
    labels : ndarray of shape (n_rows,) or None
        Known labels, and -1 elsewhere.
    covariates : ndarray of shape (n_rows, C) or None
        Numbers, and codes for text. Models read them through a `Design`.
    covariate_columns : tuple of Column
        What each of them holds.
    errors : ndarray of shape (n_rows, D) or (n_rows, D, D), or None
        The standard deviations, or the covariances, of the errors in the user's columns.
    bounds : ndarray of shape (n_rows, 2, D) or None
        Between which a missing value of the user's columns is known to lie.
    is_grouped : bool
        Whether the `lengths` come from groups that the user named.
    order : ndarray of shape (n_rows,) or None
        Where each row was in the user's data, if rows were moved to bring groups together.
    given_columns : index
        Where the user's columns are, if an emission has rearranged them.
    least_memory : int
        An emission that looks back is to skip the rows that one with this memory would skip, so
        that the two can be compared.
    least_variances : ndarray of shape (n_features,) or None
        Floors, or 0, under which models of any size can be compared in spite of repeated values.
    symbols : dict
        By the index of each column that holds codes, the symbols that they stand for.
    is_coded : bool
        Whether the choice of those columns is final, so that a fit of any part shares it.
    cache : dict
        Where passes keep their division of the work. A copy starts with none.
    """

    X: np.ndarray
    ranges: np.ndarray
    has_missing: bool
    dtype: type
    names: Sequence[Any] | None = None
    lengths: np.ndarray | None = None
    weights: np.ndarray | None = None
    weight_scale: float = 1.0
    weight_kind: str | None = None
    labels: np.ndarray | None = None
    covariates: np.ndarray | None = None
    covariate_columns: tuple[Column, ...] = ()
    errors: np.ndarray | None = None
    bounds: np.ndarray | None = None
    is_grouped: bool = False
    order: np.ndarray | None = None
    given_columns: Index | EllipsisType = ...
    least_memory: int = 0
    least_variances: np.ndarray | None = None
    symbols: Symbols = field(default_factory=dict)
    is_coded: bool = False
    cache: dict = field(default_factory=dict, init=False)

    def replace(self, **changes: Any) -> "Dataset":
        """Return a copy with some fields changed."""
        return replace(self, **changes)

    # Sizes.

    def __len__(self) -> int:
        return len(self.X)

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.X.shape[1]

    @property
    def n_items(self) -> int:
        """The number of sequences, or else of rows."""
        return len(self.X if self.lengths is None else self.lengths)

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows in each item, (n_items,)."""
        return np.ones(len(self), np.int64) if self.lengths is None else self.lengths

    @functools.cached_property
    def edges(self) -> np.ndarray:
        """The first row of each item, and then the number of rows: (n_items + 1,)."""
        return np.append(0, self.sizes.cumsum())

    @property
    def starts(self) -> np.ndarray:
        """The first row of each item."""
        return self.edges[:-1]

    @property
    def positions(self) -> np.ndarray:
        """Each row's index within its item."""
        return np.arange(len(self)) - np.repeat(self.starts, self.sizes)

    # What is known of the values.

    @property
    def is_inexact(self) -> bool:
        """Whether a channel has more to say of the values than `X` does."""
        return self.errors is not None or self.bounds is not None

    @property
    def inexact_cells(self) -> np.ndarray:
        """Where, (n_rows, D), the channel does so."""
        if self.bounds is not None:
            return np.asarray(np.isfinite(self.bounds).any(axis=1))
        assert self.errors is not None
        return (self.errors if self.errors.ndim == 2 else np.einsum("nii->ni", self.errors)) > 0

    @functools.cached_property
    def inexact_columns(self) -> np.ndarray:
        """Which of the user's columns have such cells, (D,)."""
        return np.asarray(self.inexact_cells.any(axis=0))

    # Weights.

    @functools.cached_property
    def item_weights(self) -> np.ndarray:
        """How many times each item counts, (n_items,)."""
        return self.weight_scale * (np.ones(self.n_items) if self.weights is None else self.weights)

    @functools.cached_property
    def total_weight(self) -> float:
        """The weighted number of rows."""
        if self.weights is None:
            return len(self)
        weights = self.weights if self.lengths is None else self.weights * self.lengths
        return self.weight_scale * weights.sum()

    @property
    def nat(self) -> float:
        """The factor for tolerances on the log-likelihood: the mean weight, if that is below 1.

        Such weights, as when they sum to 1, shrink the log-likelihood although there are just as
        many rows.
        """
        if self.weights is None:
            return 1.0
        n_counted = max(1, np.count_nonzero(self.weights > 0))
        return min(1.0, self.weight_scale * self.weights.sum() / n_counted) or 1.0

    @property
    def has_whole_weights(self) -> bool:
        """Whether every item counts a whole number of times."""
        return np.allclose(self.item_weights, np.rint(self.item_weights), rtol=1e-12, atol=0)

    def in_nats(self) -> "Dataset":
        """Return the data with weights large enough for tolerances in nats to apply as they are."""
        return self if self.nat == 1 else self.replace(weight_scale=self.weight_scale / self.nat)

    def ask_about_weights(self) -> None:
        """Warn if the weights look like a survey's, and the user has not said what they are."""
        if self.weights is None or self.weight_kind is not None:
            return
        weights = self.item_weights[self.weights > 0]
        if weights.mean() >= LARGE_WEIGHT and not self.has_whole_weights:
            warn(
                f"sample_weight is taken as counts, so {len(weights):,} {self.unit}s stand for "
                f"{weights.sum():,.0f}, but the weights are not whole numbers. If they are survey "
                'weights, pass weight_kind="sampling". If they are counts, pass '
                'weight_kind="counts".',
                WeightWarning,
            )

    # Parts of the data.

    def channels(self, rows: Index = slice(None), items: Index = slice(None)) -> dict[str, Any]:
        """Return each channel's entries for some rows, which belong to these items."""
        return {
            channel.field: part(
                getattr(self, channel.field), items if channel.is_per_item else rows
            )
            for channel in CHANNELS.values()
        }

    def values(self, rows: Index = slice(None), dtype: type = np.float64) -> np.ndarray:
        """Return some rows, ready for a kernel."""
        return gathered(self.X, rows, dtype)

    def select(self, rows: Index, items: Index, lengths: np.ndarray | None) -> "Dataset":
        """Return the chosen rows, as items of these lengths that come from the chosen items."""
        X = self.values(rows, self.dtype)
        return self.replace(X=X, lengths=lengths, order=None, **self.channels(rows, items))

    def take(self, items: Index) -> "Dataset":
        """Return the chosen items. A slice of them, with a start and a stop, is not copied."""
        if self.lengths is None:
            return self.select(items, items, None)
        if isinstance(items, slice):
            rows = slice(self.edges[items.start], self.edges[items.stop])
            return self.select(rows, items, self.lengths[items])
        return self.stretches(self.edges[items], self.lengths[items])

    def stretches(self, starts: np.ndarray, lengths: np.ndarray) -> "Dataset":
        """Return parts of the sequences, as sequences of their own."""
        rows = rows_of(starts, lengths)
        return self.select(rows, np.searchsorted(self.edges, starts, side="right") - 1, lengths)

    def select_columns(self, columns: Index | list[int]) -> "Dataset":
        """Return the chosen columns."""
        names = np.array(range(self.n_features) if self.names is None else self.names, object)
        return self.replace(
            X=self.X[:, columns],
            ranges=self.ranges[:, columns],
            names=list(names[columns]),
            given_columns=...,
            symbols={},
            least_variances=part(self.least_variances, columns),  # type: ignore[arg-type]
        )

    def unordered(self) -> "Dataset":
        """Return the same rows, each an item by itself."""
        if self.lengths is None:
            return self
        per_item = (c.field for c in CHANNELS.values() if c.is_per_item)
        spread = {
            name: np.repeat(values, self.lengths, axis=0)
            for name in per_item
            if (values := getattr(self, name)) is not None
        }
        return self.replace(lengths=None, is_grouped=False, **spread)

    def restored(self, values: np.ndarray) -> np.ndarray:
        """Return values for the rows, (n_rows, ...), in the order of the user's data."""
        if self.order is None:
            return values
        result = np.empty_like(values)
        result[self.order] = values
        return result

    def spans(self, width: int = 1) -> list[slice]:
        """Cut the rows into blocks, given the values per row that the caller will hold."""
        n, D = self.X.shape
        step = BLOCK_VALUES // max(width, D) or 1
        if 0 < n <= step:
            return [slice(0, n)]
        return [slice(i, min(i + step, n)) for i in range(0, n, step)]

    def blocks(self, width: int = 1) -> list[tuple[slice, slice]]:
        """Cut as `spans` does, but between items. Return each block's items and rows."""
        spans = self.spans(width)
        if self.lengths is None:
            return list(zip(spans, spans, strict=True))
        if len(spans) == 1:
            return [(slice(0, self.n_items), spans[0])]
        cuts = np.unique(np.searchsorted(self.edges, [0, *(span.stop for span in spans)])).tolist()
        rows = self.edges[cuts].tolist()
        return list(zip(map(slice, cuts, cuts[1:]), map(slice, rows, rows[1:]), strict=True))

    # Work on data that may lie in pieces.

    @property
    def is_scattered(self) -> bool:
        """Whether the rows lie in pieces, outside this process's memory."""
        return type(self.X) is Scattered

    def map(self, work: Callable[["Dataset"], Result]) -> Iterable[Result]:
        """Return `work` of each piece of the data, in order. Data in memory are one piece."""
        X: object = self.X
        return X.pieces.map(*self.task(X, work)) if type(X) is Scattered else [work(self)]

    def total(self, work: Callable[["Dataset"], Result]) -> Result:
        """Return the sum of `work` over the pieces."""
        X: object = self.X
        return X.pieces.total(*self.task(X, work)) if type(X) is Scattered else work(self)

    def joined(self, work: Callable[["Dataset"], Any], row_bytes: int) -> Any:
        """Return the array, or the tuple of arrays, that `work` gives, laid end to end."""
        if type(self.X) is not Scattered:
            return work(self)
        require_memory(2 * row_bytes * len(self), f"The result for {len(self)} rows")
        parts = list(self.map(work))
        if not isinstance(parts[0], tuple):
            return np.concatenate(parts)
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def task(self, X: Scattered, work: Callable[["Dataset"], Any]) -> tuple[Any, Any]:
        """Return `work` as the pieces of `X` take it, and each piece's share of the channels."""
        header, notes = self._header(), self._notes(X)
        return X.on_pieces(lambda piece, note: work(header._holding(piece, note or {}))), notes

    def _notes(self, X: Scattered) -> Any:
        """Return each piece's share of the channels, or None if there are none."""
        items = X.edges
        if self.lengths is not None:
            items = np.searchsorted(self.edges, X.edges)

        def share(i: int) -> dict[str, Any]:
            return self.channels(slice(*X.edges[i : i + 2]), slice(*items[i : i + 2]))

        arrays = [getattr(self, channel.field) for channel in CHANNELS.values()]
        return X.notes(arrays, share)

    def transformed(self, step: Callable[["Dataset"], "Dataset"]) -> "Dataset":
        """Return the data after a step that changes only the columns. It may read the channels."""
        X: object = self.X
        if type(X) is not Scattered:
            return step(self)
        header = self._header()
        lengths = None if self.lengths is None else np.ones(1, np.int64)
        first = step(header._holding(Piece("", X[:1], lengths), self.channels(slice(1), slice(1))))
        X = X.with_channels(self._notes(X)).then(
            lambda piece: step(header._holding(piece, piece.channels)).X, first.n_features
        )
        X.dtype = np.result_type(X.dtype, first.X.dtype) if self.covariate_columns else X.dtype
        return first.replace(X=X, lengths=self.lengths, **self.channels())

    def _header(self) -> "Dataset":
        """Return what all the pieces have in common, which is small."""
        empty = Piece("", np.empty((0, self.n_features)), None)
        return self._holding(empty, dict.fromkeys(self.channels()))

    def _holding(self, piece: Piece, channels: Mapping[str, Any]) -> "Dataset":
        return self.replace(X=piece.X, lengths=piece.lengths, **channels)

    # Messages.

    @property
    def unit(self) -> str:
        """What to call an item."""
        return "row" if self.lengths is None else "sequence"

    def column(self, index: int | np.integer) -> str:
        """Name a column for a message."""
        return f"column {int(index) if self.names is None else self.names[int(index)]!r}"

    def row(self, row: int | np.integer) -> str:
        """Name a row for a message, by its number in the user's data."""
        return f"row {row if self.order is None else self.order[row]}"

    def place(self, row: int | np.integer) -> str:
        """Name a row for a message, by its place in its sequence if it has one."""
        if self.lengths is None or self.is_grouped:
            return self.row(row)
        sequence = np.searchsorted(self.edges, row, side="right") - 1
        return f"sequence {sequence}, frame {row - self.edges[sequence]}"

    def require(
        self, test: Callable[[np.ndarray], np.ndarray], condition: str, advice: str = ""
    ) -> None:
        """Raise a ValueError that names the first observed value to fail the test."""
        if self.is_scattered:
            list(self.map(lambda piece: piece.require(test, condition, advice)))
            return
        for rows in self.spans():
            values = self.values(rows, working_type(self.X))
            passed = test(values) | np.isnan(values) if self.has_missing else test(values)
            if not passed.all():
                row, column = np.argwhere(~passed)[0]
                raise ValueError(
                    f"X must hold {condition}, but has {values[row, column]:g} in "
                    f"{self.place(rows.start + row)}, {self.column(column)}. {advice}".strip()
                )

    def require_exact(self, purpose: str) -> None:
        """Raise a ValueError if the data are inexact. `purpose` is a plural."""
        if self.is_inexact:
            raise ValueError(f"{purpose} are not available for data that have errors or bounds.")

    def require_whole_rows(self, rows: str) -> None:
        """Raise a ValueError if a row is partly missing. `rows` says what the rows are."""
        if self.has_missing:
            self.replace(has_missing=False).require(
                lambda X: (X == X) | np.isnan(X).all(axis=1, keepdims=True),
                f"{rows} that are complete or wholly missing",
                "Fill in that value, or set the whole row to NaN.",
            )

    def require_complete(self, purpose: str) -> None:
        """Raise a ValueError that names the first missing value."""
        if self.has_missing:
            condition = f"no missing values (NaN) for {purpose}"
            advice = "Fill in that value, or leave out its row."
            self.replace(has_missing=False).require(lambda X: X == X, condition, advice)


def kept(data: Dataset, rows: slice, key: object, make: Callable[[], np.ndarray]) -> np.ndarray:
    """Return what `make` does for these rows, and keep it for the next pass if there is room."""
    if (value := data.cache.get(key := (key, rows.start, rows.stop))) is None:
        value, share = make(), (rows.stop - rows.start) / len(data)
        if share == 1 or value.nbytes / share < KEPT_SHARE * available_memory():
            data.cache[key] = value
    return value


def rows_of(starts: np.ndarray, lengths: np.ndarray, step: int = 1) -> np.ndarray:
    """Return the indices of `lengths` rows from each of `starts`, `step` apart, end to end."""
    offsets = starts - step * (np.cumsum(lengths) - lengths)
    rows = np.repeat(offsets, lengths)
    rows += np.arange(0, step * len(rows), step)
    return rows


def part(array: np.ndarray | None, index: Index) -> np.ndarray | None:
    """Index an optional array."""
    return None if array is None else array[index]
