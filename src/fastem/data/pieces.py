"""Doing the same work on every piece of a data set, and adding up the results."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .source import ONE_SHOT, Source

Work = Callable[[Any, Any], Any]  # of a piece, and the note that goes with it


class Pieces:
    """Pieces that this process reads afresh in each pass, one ahead of the work.

    `ClusterPieces` has the same methods. At first, a piece is a list of named batches.
    """

    is_remote = False

    def __init__(self, read: Callable[[Sequence[int] | None], Generator]) -> None:
        self._read = read

    def share(self, notes: list[Any]) -> list[Any]:
        """Return notes, one for each piece, in the form that is cheapest to use again."""
        return notes

    def map(
        self, work: Work, notes: Any = None, chosen: Sequence[int] | None = None
    ) -> Iterator[Any]:
        """Yield the result for each piece, or for each chosen one, in order."""
        notes = itertools.repeat(None) if notes is None else iter(notes)
        with contextlib.closing(_read_ahead(self._read(chosen))) as pieces:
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

    def _first_pass(self, chosen: Sequence[int] | None) -> Generator:
        self.items = []
        for item, name, batch in self.source.read():
            self.items.append(item)
            yield [(name, batch)]

    def _again(self, chosen: Sequence[int] | None) -> Generator:
        """Yield named batches, by their numbers in the first pass."""
        wanted = None if chosen is None else {self.items[number] for number in chosen}
        numbers = [n for n, item in enumerate(self.items) if wanted is None or item in wanted]
        kept = set(numbers if chosen is None else chosen)
        for number, found in itertools.zip_longest(numbers, self.source.read(wanted)):
            if number is None or found is None or found[0] != self.items[number]:
                raise ValueError(
                    f"The source gave {len(self.items)} batches at first, but "
                    f"{'more' if number is None else 'fewer'} when it was read again. {ONE_SHOT}"
                )
            if number in kept:
                yield found[1:]

    def joined(
        self, groups: list[range], join: Work, notes: list[Any], check: Callable[[Any], None]
    ) -> Pieces:
        """Return a piece for each group of batches. A whole pass also reads through `check`."""

        def read(chosen: Sequence[int] | None) -> Generator:
            numbers = None if chosen is None else [n for i in chosen for n in groups[i]]
            batches = self._again(numbers)
            for i in range(len(groups)) if chosen is None else chosen:
                piece = join(list(itertools.islice(batches, len(groups[i]))), notes[i])
                if chosen is None:
                    check(piece)  # which also brings a mapped file in from the disk
                yield piece
            if chosen is None:
                next(batches, None)  # an error if there are more than at first

        return Pieces(read)


def _read_ahead(items: Generator) -> Generator:
    """Yield the items, while one other thread gets the next."""
    with ThreadPoolExecutor(1, "fastem-reader") as reader:
        try:
            coming = reader.submit(next, items, None)
            while (item := coming.result()) is not None:
                coming = reader.submit(next, items, None)
                yield item
        finally:
            reader.submit(items.close)
