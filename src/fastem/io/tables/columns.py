"""Finding the columns that the user names, by name, position or range."""

import re
from collections.abc import Iterable

Column = str | int
Columns = Column | Iterable[Column]


class IfPresent(str):
    """The name of a sequence column that a table need not have."""


class Header:
    """Finds columns by name or by position."""

    def __init__(self, names: list[str] | None, width: int) -> None:
        self.names, self.width = names, width
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        for index, name in enumerate(names or ()):
            self._exact.setdefault(name, []).append(index)
            self._loose.setdefault(_folded(name), []).append(index)

    def label(self, index: int) -> str:
        """Name a column for a message."""
        name = self.names[index] if self.names else ""
        return repr(name) if name else str(index + 1)

    def find_all(self, columns: Columns) -> list[int]:
        """Return the indices of columns, and of ranges such as "2-5" or "x1:x9"."""
        found: list[int] = []
        for column in [columns] if isinstance(columns, str | int) else columns:
            ends = None
            if isinstance(column, str) and not self.named(column):
                ends = re.fullmatch(r"(\d+)-(\d+)", column) or re.fullmatch("(.+):(.+)", column)
            if ends:
                first, last = map(self.find, ends.groups())
                if first > last:
                    raise ValueError(
                        f"The range of columns {column!r} runs backwards. Swap its ends."
                    )
                found.extend(range(first, last + 1))
            else:
                found.append(self.find(column))
        return found

    def find(self, column: Column) -> int:
        """Return the index of one column."""
        if not isinstance(column, str):
            if -self.width <= column < self.width:
                return int(column) % self.width
        elif len(named := self.named(column)) > 1:
            raise ValueError(f"{len(named)} columns are named {column!r}; choose by position.")
        elif named:
            return named[0]
        elif column.isdecimal() and 1 <= int(column) <= self.width:
            return int(column) - 1
        if self.names is None:
            raise ValueError(
                f"There is no column {column!r}. The table has {self.width} columns and no "
                "header, so choose by position."
            )
        listed = ", ".join(map(repr, self.names[:20])) + ", ..." * (self.width > 20)
        raise ValueError(f"There is no column {column!r}. The columns are {listed}.")

    def find_names(self, names: Iterable[str]) -> list[int]:
        """Return the indices of columns with these names. Repeated names are matched in order."""
        found: list[int] = []
        taken: set[int] = set()
        for name in names:
            free = [index for index in self.named(name) if index not in taken]
            if not free:
                listed = ", ".join(map(repr, (self.names or [])[:20]))
                raise ValueError(f"The column {name!r} is needed, but there are only {listed}.")
            found.append(free[0])
            taken.add(free[0])
        return found

    def named(self, name: str) -> list[int]:
        """Return the columns of this name or, failing that, of one that differs only in case."""
        return self._exact.get(name) or self._loose.get(_folded(name), [])


def _folded(name: str) -> str:
    return " ".join(name.casefold().strip("'").split())
