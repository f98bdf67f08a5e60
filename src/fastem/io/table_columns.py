"""Which of a table's columns the user means, and which only number its rows."""

import re
from collections.abc import Iterable

import numpy as np

Column = str | int
_KEY = re.compile(r"(?i:(.*[ _.])?id|rowid|#|unnamed: \d+|date|datetime)|.*[a-z](Id|ID)")
_COUNTER = re.compile(r"index|idx|no\.?|nr\.?|row([ _.]?names?)?", re.IGNORECASE)  # or NO, a gas
_DAY = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])\.0")  # such as 20240131
_DAY_NAME = re.compile(r"day|datum|fecha|.*(?<!to)[ _.]date", re.IGNORECASE)
SERIAL_DAYS = (25_569, 54_789)  # 1970 and 2050, as a spreadsheet counts
LEAST_COUNTED = 5  # rows; fewer can count up by chance
LEAST_FROM_ANYWHERE = 100  # fewer, from 2 to 999, can be ages or doses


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

    def find_all(self, columns: Column | Iterable[Column]) -> list[int]:
        """Return the indices of columns, and of ranges such as "2-5" or "x1:x9"."""
        found: list[int] = []
        for column in [columns] if isinstance(columns, str | int) else columns:
            ends = None
            if isinstance(column, str) and not self.named(column):
                ends = re.fullmatch(r"(\d+)-(\d+)", column) or re.fullmatch("(.+):(.+)", column)
            if ends:
                first, last = map(self.find, ends.groups())
                if first > last:
                    raise ValueError(f"The range of columns {column!r} runs backwards.")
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
            raise ValueError(f"There is no column {column!r}: {self.width} columns, and no header.")
        listed = ", ".join(map(repr, self.names[:20])) + ", ..." * (self.width > 20)
        raise ValueError(f"There is no column {column!r}. The columns are {listed}.")

    def find_names(self, names: Iterable[str]) -> list[int]:
        """Return the indices of the columns of another table. Repeated names go in order."""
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

    def is_index(self, index: int, values: np.ndarray, is_first: bool) -> bool:
        """Return whether a column of numbers only identifies the rows."""
        name = self.names[index] if self.names else ""
        if (self.names and not any(self.names[: index + 1])) or name.lower() == "timestamp":
            return True
        if _KEY.fullmatch(name) or _COUNTER.fullmatch(name):
            with np.errstate(invalid="ignore"):
                is_whole, rises = not (values % 1 > 0).any(), bool((np.diff(values) > 0).all())
            return is_whole and (rises or not _COUNTER.fullmatch(name))
        if _DAY_NAME.fullmatch(name) and (values.clip(*SERIAL_DAYS) == values).all():
            return True
        if len(values) < LEAST_COUNTED:
            return False
        if all(_DAY.fullmatch(str(value)) for value in values[:: len(values) // 100 + 1]):
            return True
        is_usual = values[0] in (0, 1) or 1000 <= values[0] or len(values) >= LEAST_FROM_ANYWHERE
        return bool(is_first and is_usual and (values[1:] == values[:-1] + 1).all())


def _folded(name: str) -> str:
    return " ".join(name.casefold().lstrip("'").split())
