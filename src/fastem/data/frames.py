"""Checked rows of data, with their weights and labels."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._core import kernels, thread_count
from .checks import check_array, check_whole, require_all
from .matrices import as_matrix, column_names, contiguous, working_type
from .memory import require_memory
from .scattered import Piece, Scattered

BLOCK_VALUES = 1 << 22  # the most that a pass converts at once
FLOAT32_RANGE = 1e8  # squared ratios of magnitudes within this neither overflow nor vanish


@dataclass(eq=False)
class Frames:
    """Rows of data.

    Attributes
    ----------
    X : ndarray of shape (n_frames, n_features)
        NaN marks a missing value. Never written to. For a source it is `Scattered`, and work on
        all the rows goes through `map` or `total`.
    ranges : ndarray of shape (2, n_features)
        Bounds on each column's values.
    has_missing : bool
        Whether a value may be missing.
    dtype : type
        The precision that the data ask for.
    names : sequence or None
        What to call each column.
    weights : ndarray of shape (n_frames,) or None
        Relative weights of at most 1, so that float32 can hold them.
    weight_scale : float
        The factor that gives the true weights.
    labels : ndarray of shape (n_frames,) or None
        Known labels, and -1 elsewhere.
    """

    X: np.ndarray
    ranges: np.ndarray
    has_missing: bool
    dtype: type
    names: Sequence[Any] | None = None
    weights: np.ndarray | None = None
    weight_scale: float = 1.0
    labels: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.X)

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.X.shape[1]

    @functools.cached_property
    def total_weight(self) -> float:
        """The weighted number of frames."""
        return len(self) if self.weights is None else self.weight_scale * self.weights.sum()

    @property
    def nat(self) -> float:
        """What to multiply a tolerance in nats by.

        Weights that average less than 1, such as shares of a whole, shrink the objective
        without making the data any fewer.
        """
        if self.weights is None:
            return 1.0
        average = (
            self.weight_scale * self.weights.sum() / max(1, np.count_nonzero(self.weights > 0))
        )
        return min(1.0, average) or 1.0

    def in_nats(self) -> Self:
        """Return the data with weights large enough for tolerances in nats to apply as they are."""
        return self if self.nat == 1 else self.replace(weight_scale=self.weight_scale / self.nat)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return replace(self, **changes)

    @property
    def is_scattered(self) -> bool:
        """Whether the rows lie in pieces, outside this process's memory."""
        return type(self.X) is Scattered

    def map(self, work: Callable[[Any], Any]) -> Iterable[Any]:
        """Return `work` of each piece of the data, in order. Data in memory are one piece."""
        X: Any = self.X
        return X.pieces.map(*self.task(work)) if self.is_scattered else [work(self)]

    def total(self, work: Callable[[Any], Any]) -> Any:
        """Return the sum of `work` over the pieces."""
        X: Any = self.X
        return X.pieces.total(*self.task(work)) if self.is_scattered else work(self)

    def joined(self, work: Callable[[Any], Any], row_bytes: int) -> tuple[Any, ...]:
        """Return the arrays that `work` gives for each piece, laid end to end."""
        require_memory(2 * row_bytes * len(self), f"The result for {len(self)} rows")
        columns = zip(*self.map(work), strict=True)
        return tuple(None if parts[0] is None else np.concatenate(parts) for parts in columns)

    def task(self, work: Callable[[Any], Any]) -> tuple[Any, Any]:
        """Return `work` as scattered pieces take it, and their notes."""
        X: Any = self.X
        header = self._header()
        notes = X.notes(self.weights, self.labels, getattr(self, "lengths", None))
        return X.on_pieces(lambda piece, note: work(header._holding(piece, note))), notes

    def transformed(self, step: Callable[[Self], Self]) -> Self:
        """Return scattered data after a step that changes only the columns."""
        X: Any = self.X
        header = self._header()
        first = step(header._holding(Piece("", X[:1], np.ones(1, np.int64))))
        return self.replace(
            X=X.then(lambda piece: step(header._holding(piece)).X, first.n_features),
            **{name: getattr(first, name) for name in ("ranges", "has_missing", "dtype", "names")},
        )

    def _header(self) -> Self:
        """Return what all the pieces have in common, which is small."""
        return self._holding(Piece("", np.empty((0, self.n_features)), None))

    def _holding(self, piece: Piece, note: Any = None) -> Self:
        weights, labels = note or (None, None)
        return self.replace(X=piece.X, weights=weights, labels=labels)

    def column(self, index: int | np.integer) -> str:
        """Name a column for a message."""
        return f"column {int(index) if self.names is None else self.names[int(index)]!r}"

    def place(self, frame: int) -> str:
        """Name a frame for a message."""
        return f"row {frame}"

    def values(self, rows: Any, dtype: type = np.float64) -> np.ndarray:
        """Return some rows, ready for a kernel."""
        return contiguous(self.X[rows], dtype)

    def spans(self, width: int = 1) -> list[slice]:
        """Cut the rows into blocks, given the values per row that the caller will hold."""
        n, D = self.X.shape
        step = BLOCK_VALUES // max(width, D) or 1
        return [slice(0, n)] if 0 < n <= step else [slice(i, i + step) for i in range(0, n, step)]

    def subset(self, rows: np.ndarray) -> "Frames":
        """Return the chosen rows."""
        return self.replace(
            X=self.values(rows, self.dtype),
            weights=part(self.weights, rows),
            labels=part(self.labels, rows),
        )

    def select_columns(self, columns: Any) -> Self:
        """Return the chosen columns."""
        names = np.array(range(self.n_features) if self.names is None else self.names, object)
        return self.replace(
            X=self.X[:, columns], ranges=self.ranges[:, columns], names=list(names[columns])
        )

    def sample(self, size: int, rng: np.random.Generator) -> "Frames":
        """Return at most `size` rows `in_nats`, in their order, leaving out any of zero weight."""
        if len(self) <= size and (self.weights is None or self.weights.all()):
            return (self.replace(X=self.X[:]) if self.is_scattered else self).in_nats()
        if self.weights is None:
            return self.subset(np.sort(rng.choice(len(self), size, replace=False, shuffle=False)))
        if np.count_nonzero(self.weights > 0) <= size:
            return self.subset(np.flatnonzero(self.weights)).in_nats()
        # A uniform sample could miss the few rows that carry all the weight.
        edges = self.weights.cumsum()  # rng.choice would draw the same, in several times as long
        drawn = edges.searchsorted(edges[-1] * rng.random(size), side="right")
        rows, counts = np.unique(drawn, return_counts=True)
        scale = counts.max() * self.total_weight / len(self)
        chosen = self.subset(rows).replace(weights=counts / counts.max(), weight_scale=scale)
        return chosen.in_nats()

    def folds(self, n_folds: int, rng: np.random.Generator) -> Iterator[tuple["Frames", "Frames"]]:
        """Yield training and held-out parts for cross-validation."""
        counts = self.weight_scale * (1.0 if self.weights is None else self.weights)
        if 1 < self.weight_scale < 2**53 and np.allclose(counts, np.rint(counts)):
            # The rows stand for many, as in a histogram: hold out some of each.
            dealt = rng.multinomial(np.rint(counts).astype(np.int64), np.full(n_folds, 1 / n_folds))
            for share in np.ascontiguousarray(dealt.T) / self.weight_scale:
                rest = np.maximum(np.rint(counts) / self.weight_scale - share, 0)
                yield self.replace(weights=rest), self.replace(weights=share)
            return
        fold = rng.permutation(len(self)) % n_folds
        for held in range(min(n_folds, len(self))):
            yield (
                self.subset(np.flatnonzero(fold != held)),
                self.subset(np.flatnonzero(fold == held)),
            )

    def require(self, test: Callable[[np.ndarray], np.ndarray], condition: str) -> None:
        """Raise a ValueError that names the first observed value to fail the test."""
        if self.is_scattered:
            list(self.map(lambda piece: piece.require(test, condition)))
            return
        for rows in self.spans():
            values = self.values(rows, working_type(self.X))
            passed = test(values) | np.isnan(values) if self.has_missing else test(values)
            if not passed.all():
                row, column = np.argwhere(~passed)[0]
                raise ValueError(
                    f"X must hold {condition}, but has {values[row, column]:g} in "
                    f"{self.place(rows.start + row)}, {self.column(column)}."
                )

    def require_complete(self, purpose: str) -> None:
        """Raise a ValueError that names the first missing value."""
        if self.has_missing:
            condition = f"no missing values (NaN) for {purpose}"
            self.replace(has_missing=False).require(lambda X: X == X, condition)


def part(array: np.ndarray | None, rows: Any) -> np.ndarray | None:
    """Index an optional array."""
    return None if array is None else array[rows]


def read_frames(X: Any, sample_weight: Any = None, labels: Any = None) -> Frames:
    """Check rows of data, and the weights and labels that go with them."""
    matrix = as_matrix(X)
    frames = Frames(matrix, *scan(matrix), column_names(X))
    return annotate(frames, sample_weight, len(matrix), labels)


def scan(matrix: np.ndarray, n_threads: int | None = None) -> tuple[np.ndarray, bool, type]:
    """Return the columns' ranges, whether a value is missing, and the precision to work in."""
    dtype = working_type(matrix)
    if matrix.size <= BLOCK_VALUES or len(matrix) == 1:
        values = contiguous(matrix, dtype)
        return *kernels(dtype).column_ranges(values, thread_count(n_threads)), dtype
    half = len(matrix) // 2
    first, gaps, _ = scan(matrix[:half], n_threads)
    second, more_gaps, _ = scan(matrix[half:], n_threads)
    ranges = np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])
    return ranges, gaps or more_gaps, dtype


def annotate(frames: Any, sample_weight: Any, n_weights: int, labels: Any) -> Any:
    """Finish newly read frames: check their magnitudes, and add weights and labels."""
    largest = kernels().largest_magnitude(frames.ranges)
    if largest > FLOAT32_RANGE:
        frames.dtype = np.float64
        if largest > 1e150:
            frames.require(lambda X: abs(X) < np.inf, "no infinity")
            frames.require(lambda X: abs(X) <= 1e150, "values whose squares fit in float64")
    if sample_weight is not None:
        weights = check_array("sample_weight", sample_weight, (n_weights,))
        require_all(weights >= 0, "sample_weight", weights, "non-negative")
        frames.weight_scale = float(weights.max())
        if frames.weight_scale == 0:
            raise ValueError("Every weight in sample_weight is zero.")
        frames.weights = weights / frames.weight_scale
    if labels is not None:
        frames.labels = check_whole("labels", labels, len(frames), -1)
    return frames
