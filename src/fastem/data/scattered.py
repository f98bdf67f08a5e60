"""A matrix whose rows lie in pieces, on disk or on a cluster."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..exceptions import concerning
from .memory import require_memory


class Piece(NamedTuple):
    """Consecutive rows, which are whole sequences if there are `lengths`."""

    name: str
    X: np.ndarray
    lengths: np.ndarray | None
    channels: Mapping[str, Any] = {}  # for the steps that read them


@dataclass(eq=False)
class Scattered:
    """The `X` of a data set that is not in memory. Indexing fetches rows, at the cost of a pass.

    Attributes
    ----------
    pieces : Pieces or ClusterPieces
    edges : ndarray of shape (n_pieces + 1,)
        The first row of each piece, and the end.
    n_columns : int
    dtype : numpy.dtype
    steps : tuple
        Functions from a `Piece` to a matrix, which are applied in turn on each reading.
    """

    pieces: Any
    edges: np.ndarray
    n_columns: int
    dtype: np.dtype
    steps: tuple[Callable[[Piece], np.ndarray], ...] = ()
    _shared: tuple[list[object], Any] = field(default=([], None), init=False)

    def __len__(self) -> int:
        return int(self.edges[-1])

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self), self.n_columns

    def then(self, step: Callable[[Piece], np.ndarray], n_columns: int) -> "Scattered":
        """Return the matrix that a further step makes of each piece."""
        return replace(self, steps=(*self.steps, step), n_columns=n_columns)

    def with_channels(self, notes: Any) -> "Scattered":
        """Return the matrix whose pieces come with these `notes`, if there are any."""
        if notes is None:
            return self
        pieces = self.pieces.then(lambda piece, note: piece._replace(channels=note), notes)
        return replace(self, pieces=pieces)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, tuple):  # [:, columns]
            n_columns = len(np.arange(self.n_columns)[rows[1]])
            return self.then(lambda piece: piece.X[rows], n_columns)
        chosen = range(len(self))[rows] if isinstance(rows, slice) else rows
        require_memory(
            len(chosen) * (self.n_columns * self.dtype.itemsize + 24),
            f"Holding {len(chosen)} rows of the source at once",
            "Call this method on one batch at a time. Only fit and the scores read a source in "
            "pieces.",
        )
        if isinstance(chosen, range):
            chosen = np.arange(chosen.start, chosen.stop, chosen.step)
        chosen = np.asarray(chosen, np.int64)
        order = np.argsort(chosen, kind="stable")
        places = np.split(order, np.searchsorted(chosen[order], self.edges[1:-1]))
        needed = [i for i, own in enumerate(places) if len(own)]
        local = [chosen[places[i]] - self.edges[i] for i in needed]
        result = np.empty((len(chosen), self.n_columns), self.dtype)
        found = self.pieces.map(self.on_pieces(lambda piece, own: piece.X[own]), local, needed)
        for i, values in zip(needed, found, strict=False):
            result[places[i]] = values
        return result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def on_pieces(self, work: Callable[[Piece, Any], Any]) -> Callable[[Piece, Any], Any]:
        """Return `work` for pieces as they are read. It refers to nothing that is large."""
        return functools.partial(_after_steps, self.steps, work)

    def notes(self, channels: list[np.ndarray | None], share: Callable[[int], object]) -> Any:
        """Return each piece's `share` of the channels, or None if there are none.

        They are sent to a cluster once, for as long as the channels are the same arrays.
        """
        if all(channel is None for channel in channels):
            return None
        if list(map(id, channels)) != list(map(id, self._shared[0])):
            notes = list(map(share, range(len(self.edges) - 1)))
            self._shared = list(channels), self.pieces.share(notes)
        return self._shared[1]


def _after_steps(steps: Any, work: Callable[[Piece, Any], Any], piece: Piece, note: Any) -> Any:
    with concerning(piece.name):
        for step in steps:
            piece = piece._replace(X=step(piece))
        return work(piece, note)
