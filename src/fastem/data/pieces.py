"""Doing the same work on every piece of a data set, and adding up the results."""

import contextlib
import contextvars
import itertools
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

from .source import ONE_SHOT, Source

Work = Callable[[Any, Any], Any]  # of a piece, and the note that goes with it
Read = Callable[[Any, threading.Event], Generator]  # the chosen pieces, or all, until it is set


class Pieces:
    """Pieces that this process reads afresh in each pass, one ahead of the work.

    `ClusterPieces` has the same methods. At first, a piece is a list of named batches.
    """

    is_remote = False

    def __init__(self, read: Read) -> None:
        self._read = read

    def share(self, notes: list[Any]) -> list[Any]:
        """Return notes, one for each piece, in the form that is cheapest to use again."""
        return notes

    def then(self, work: Work, notes: list[Any]) -> "Pieces":
        """Return the results as pieces, which are worked out on each reading."""

        def read(chosen: Sequence[int] | None, stop: threading.Event) -> Generator:
            own = notes if chosen is None else [notes[i] for i in chosen]
            with contextlib.closing(self._read(chosen, stop)) as pieces:
                yield from map(work, pieces, own)

        return Pieces(read)

    def map(self, work: Work, notes: Any = None, chosen: Sequence[int] | None = None) -> Generator:
        """Yield the result for each piece, or for each chosen one, in order."""
        notes = itertools.repeat(None) if notes is None else iter(notes)
        with contextlib.closing(_read_ahead(self._read, chosen)) as pieces:
            for piece in pieces:
                yield work(piece, next(notes))

    def total(self, work: Work, notes: Any = None) -> Any:
        """Return the sum of the results."""
        return sum(self.map(work, notes))


class Batches(Pieces):
    """The batches of a source, each a piece by itself."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.items: list[int] = []  # behind each batch, as the first pass found them
        super().__init__(self._first_pass)

    def _first_pass(self, chosen: None, stop: threading.Event) -> Generator:
        self.items = []
        for item, name, batch in self.source.read():
            self.items.append(item)
            yield [(name, batch)]

    def _again(self, chosen: Sequence[int] | None, stop: threading.Event) -> Generator:
        """Yield named batches, by their numbers in the first pass."""
        wanted = None if chosen is None else {self.items[number] for number in chosen}
        numbers = [n for n, item in enumerate(self.items) if wanted is None or item in wanted]
        kept = set(numbers if chosen is None else chosen)
        for number, found in itertools.zip_longest(numbers, self.source.read(wanted)):
            if stop.is_set():  # Ctrl-C should not wait for the rest of a piece's many batches
                raise CancelledError
            if number is None or found is None or found[0] != self.items[number]:
                raise ValueError(
                    f"The source gave {len(self.items)} batches at first, but "
                    f"{'more' if number is None else 'fewer'} when it was read again. {ONE_SHOT}"
                )
            if number in kept:
                yield found[1:]

    def joined(self, groups: list[range], join: Callable, notes: list[Any]) -> Pieces:
        """Return a piece for each group of batches. `join` is told whether the pass is whole."""

        def read(chosen: Sequence[int] | None, stop: threading.Event) -> Generator:
            numbers = None if chosen is None else [n for i in chosen for n in groups[i]]
            batches = self._again(numbers, stop)
            for i in range(len(groups)) if chosen is None else chosen:
                yield join(
                    list(itertools.islice(batches, len(groups[i]))), notes[i], chosen is None
                )
            if chosen is None:
                next(batches, None)  # an error if there are more than at first

        return Pieces(read)


def _read_ahead(read: Read, chosen: Sequence[int] | None) -> Generator:
    """Yield the pieces, while one other thread gets the next."""
    pieces = read(chosen, stop := threading.Event())
    in_context: Any = contextvars.copy_context().run  # which holds the estimator's `n_threads`
    with ThreadPoolExecutor(1, "fastem-reader") as reader:
        try:
            coming = reader.submit(in_context, next, pieces, None)
            while (piece := coming.result()) is not None:
                coming = reader.submit(in_context, next, pieces, None)
                yield piece
        finally:
            stop.set()
            # A traceback can keep this frame until Python exits, when threads take no more work.
            with contextlib.suppress(RuntimeError):
                reader.submit(pieces.close)
