"""Checked sequences of frames."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from ..exceptions import warn
from .checks import check_whole
from .frames import BLOCK_VALUES, Frames, annotate, part, scan
from .matrices import as_matrix, column_names, holds_arrays
from .memory import require_memory
from .scattered import Piece

SAMPLED_STRETCH = 2000  # frames; long enough to show slow switching


@dataclass(eq=False)
class Sequences(Frames):
    """Sequences laid end to end. `weights` has one entry for each sequence.

    Attributes
    ----------
    lengths : ndarray of shape (n_sequences,)
    plans : dict
        Where passes keep their division of the work, which depends on the lengths alone.
    """

    lengths: np.ndarray = field(kw_only=True)
    plans: dict = field(default_factory=dict, init=False)

    @property
    def starts(self) -> np.ndarray:
        """The first frame of each sequence."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def positions(self) -> np.ndarray:
        """Each frame's index within its sequence."""
        return np.arange(len(self)) - np.repeat(self.starts, self.lengths)

    @functools.cached_property
    def total_weight(self) -> float:
        """The weighted number of frames."""
        if self.weights is None:
            return len(self)
        return self.weight_scale * (self.weights * self.lengths).sum()

    def place(self, frame: int) -> str:
        """Name a frame for a message."""
        sequence = np.searchsorted(self.starts, frame, side="right") - 1
        return f"sequence {sequence}, frame {frame - self.starts[sequence]}"

    def _holding(self, piece: Piece, note: Any = None) -> Self:
        held = super()._holding(piece, note)
        held.lengths = piece.lengths  # type: ignore[assignment]
        return held

    def unordered(self) -> Frames:
        """Return the same frames, as independent rows."""
        frames = Frames(*(getattr(self, item.name) for item in fields(Frames)))
        frames.weights = None if self.weights is None else np.repeat(self.weights, self.lengths)
        return frames

    def batches(self, width: int = 1) -> list[tuple[slice, slice]]:
        """Cut into blocks of whole sequences. Return each block's sequences and rows."""
        n, D = self.X.shape
        if n <= (step := BLOCK_VALUES // max(width, D) or 1):
            return [(slice(0, len(self.lengths)), slice(0, n))]
        if ("batches", width) not in self.plans:
            block = self.starts // step
            edges = np.append(np.flatnonzero(np.diff(block, prepend=-1)), len(block))
            rows = np.append(self.starts, len(self))[edges]
            self.plans["batches", width] = [
                (slice(*edges[i : i + 2]), slice(*rows[i : i + 2])) for i in range(len(edges) - 1)
            ]
        return self.plans["batches", width]

    def stretches(self, starts: np.ndarray, lengths: np.ndarray) -> "Sequences":
        """Return parts of the sequences, as sequences of their own."""
        rows = np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
        return self.replace(
            X=self.values(rows, self.dtype),
            lengths=lengths,
            weights=part(self.weights, np.searchsorted(self.starts, starts, side="right") - 1),
            labels=part(self.labels, rows),
        )

    def sample(self, size: int, rng: np.random.Generator, whole: bool = False) -> "Sequences":
        """Return about `size` frames, as whole sequences or as stretches of them."""
        if len(self) <= size and self.weights is None:
            return self.replace(X=self.X[:]) if self.is_scattered else self
        uncut = whole or len(self) <= size
        starts, lengths, sequence = divide(self.lengths, len(self) if uncut else SAMPLED_STRETCH)
        weights = np.ones(len(starts)) if self.weights is None else self.weights[sequence]
        usable = np.flatnonzero(weights)
        order = usable[np.argsort(rng.exponential(size=len(usable)) / weights[usable])]
        if self.labels is not None:  # they may be too rare to be drawn
            known = order[np.maximum.reduceat(self.labels, starts)[order] >= 0]
            known = known[: np.searchsorted(np.cumsum(lengths[known]), size / 2) + 1]
            order = np.concatenate([known, order[~np.isin(order, known)]])
        chosen = np.sort(order[: np.searchsorted(np.cumsum(lengths[order]), size) + 1])
        return self.stretches(starts[chosen], lengths[chosen]).in_nats()

    def thinned(self, step: int) -> "Sequences":
        """Return every `step`-th frame of each sequence."""
        lengths = -(-self.lengths // step)
        rows = step * np.arange(lengths.sum())
        rows += np.repeat(self.starts - step * (np.cumsum(lengths) - lengths), lengths)
        X, labels = self.values(rows, self.dtype), part(self.labels, rows)
        return self.replace(X=X, lengths=lengths, labels=labels)

    def folds(self, n_folds: int, rng: np.random.Generator) -> Iterator[tuple[Frames, Frames]]:
        """Yield training and held-out parts; sequences are cut only if they are too few."""
        longest = len(self) if len(self.lengths) >= n_folds else -(-len(self) // n_folds)
        starts, lengths, _ = divide(self.lengths, longest)
        fold = rng.permutation(len(starts)) % n_folds
        for held in (fold == i for i in range(min(n_folds, len(starts)))):
            yield (
                self.stretches(starts[~held], lengths[~held]),
                self.stretches(starts[held], lengths[held]),
            )


def divide(lengths: np.ndarray, longest: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut evenly into parts no longer than this. Return their starts, lengths and sequences."""
    n_parts = -(-lengths // longest)
    sequence = np.arange(len(lengths)).repeat(n_parts)
    order = np.arange(len(sequence)) - (n_parts.cumsum() - n_parts)[sequence]
    whole, n_parts = lengths[sequence], n_parts[sequence]
    sizes = (order + 1) * whole // n_parts - order * whole // n_parts
    return sizes.cumsum() - sizes, sizes, sequence


def read_sequences(
    X: Any, lengths: Any = None, sample_weight: Any = None, labels: Any = None
) -> Sequences:
    """Check sequences, given end to end with their `lengths`, or as a list of arrays."""
    matrix, lengths, names = join_sequences(X, lengths)
    sequences = Sequences(matrix, *scan(matrix), names, lengths=lengths)
    return annotate(
        sequences, sample_weight, len(lengths), None if labels is None else join_labels(labels)
    )


def join_labels(labels: Any) -> Any:
    """Return labels end to end, if they come as an array for each sequence or batch."""
    if isinstance(labels, list | tuple) or holds_arrays(labels):
        return np.concatenate(list(labels)) if np.ndim(next(iter(labels), 0)) else labels
    return labels


def join_sequences(X: Any, lengths: Any) -> tuple[np.ndarray, np.ndarray, list[str] | None]:
    """Return the frames end to end, the lengths, and the columns' names."""
    names = column_names(X)
    if holds_sequences(X, lengths):
        if lengths is not None:
            raise ValueError("X is already a list of sequences, so lengths must be left out.")
        X = list(X)
        names = column_names(X[0])
        if np.ndim(X[0]) == 1 and len(X) > 5 * len(X[0]) and len(set(map(len, X))) == 1:
            warn(
                f"X is read as {len(X)} sequences of {len(X[0])} scalars. If its items are the "
                "rows of one sequence, pass np.array(X); if not, pass np.array(X)[..., None].",
                UserWarning,
            )
        X, lengths = _join(X, names)
    matrix = as_matrix(X, allow_vector=True)
    lengths = check_whole("lengths", [len(matrix)] if lengths is None else lengths, None, 1)
    if lengths.sum(dtype=float) != len(matrix):
        raise ValueError(f"lengths sum to {lengths.sum()}, but X has {len(matrix)} rows.")
    return matrix, lengths, names


def holds_sequences(X: Any, lengths: Any) -> bool:
    """Return whether the items of `X` are sequences, not frames."""
    if not isinstance(X, list | tuple):
        if (ndim := getattr(X, "ndim", 0)) == 1 and holds_arrays(X):
            return lengths is None or np.ndim(next(iter(X))) > 1
        return ndim == 3 and len(X) > 0
    if not X or not hasattr(X[0], "__len__") or isinstance(X[0], str):
        return False
    if np.ndim(X[0]) > 1:
        return True
    # Plain lists of one length are the rows of a matrix; vectors are sequences of scalars.
    is_ragged = len({np.size(item) for item in X}) > 1
    return lengths is None and (is_ragged or not isinstance(X[0], list | tuple))


def _join(items: Any, names: list[str] | None) -> tuple[np.ndarray, list[int]]:
    matrices: list[np.ndarray] = []
    for index, item in enumerate(items):
        try:
            matrices.append(as_matrix(item, allow_vector=True))
            if matrices[-1].shape[1] != matrices[0].shape[1]:
                raise ValueError(
                    f"it has {matrices[-1].shape[1]} columns, not {matrices[0].shape[1]}."
                )
            if names and column_names(item) not in (None, names):
                raise ValueError(f"its columns are {column_names(item)}, not {names}.")
        except ValueError as error:
            raise ValueError(f"In sequence {index}: {error}") from None
    size = sum(matrix.nbytes for matrix in matrices)
    require_memory(size, "Joining the sequences", "Pass fastem.Source(sequences) instead.")
    return np.concatenate(matrices), [len(matrix) for matrix in matrices]
