"""A table that has been read."""

import dataclasses

import numpy as np
from numpy.typing import DTypeLike

from .dates import backward_sequences
from .libraries import Arrow


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """The numbers of a table. Models take it as they take a data frame, and keep its names.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns)
        In the file's order, with NaN for missing values. With columns of text it holds objects,
        and None where text is missing.
    columns : list of str
        Their names; empty if the file has no header.
    sequence_ids : ndarray of str, of shape (n_rows,), or None
        The cells of the `sequence` column.
    kept : dict of ndarray of str
        The cells of the columns in `keep`, by name.
    notes : list of str
        The rows and columns that were left out, and why.
    sequence_name : str
        The name of the `sequence` column, if it has one.
    has_doubtful_rows : bool
        Whether rows of empty cells were skipped that could be rows of missing values.
    unused : list of (str, Arrow array)
        The columns that were neither read nor excluded.
    clocks : list of (str, Arrow array)
        The columns in which `steps` looks for dates.
    covariates : dict of ndarray
        The columns that were asked for as such, under the names that were given.
    """

    values: np.ndarray
    columns: list[str] = dataclasses.field(default_factory=list)
    sequence_ids: np.ndarray | None = None
    kept: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    sequence_name: str = ""
    has_doubtful_rows: bool = False
    unused: list[tuple[str, Arrow]] = dataclasses.field(default_factory=list, repr=False)
    clocks: list[tuple[str, Arrow]] = dataclasses.field(default_factory=list, repr=False)
    covariates: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def grouping(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the order of rows that puts each sequence together, and the sequences' lengths.

        Sequences come in the order of their first rows. Without ids the table is one sequence.
        """
        if self.sequence_ids is None:
            return np.arange(len(self)), np.array([len(self)])
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(key, len(seen)) for key in self.sequence_ids])
        return np.argsort(codes, kind="stable"), np.bincount(codes)

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Return what `grouping` does, but with each sequence running forwards in time.

        Raises
        ------
        ValueError
            If a skipped row could be a step, or the dates run backwards only in part.
        """
        if self.has_doubtful_rows:
            raise ValueError(
                "A row of empty cells could be a blank line, or a step whose values are all "
                "missing. Say which (empty_rows, or --empty-rows): skip or missing."
            )
        return self._by_time(*self.grouping())

    def require_forwards(self) -> None:
        """Raise an error if the rows, as they stand in `values`, run backwards in time."""
        if self.clocks and (self._by_time(*(rows := self.grouping()))[0] != rows[0]).any():
            raise ValueError(
                "The table's dates run backwards. Pass its sequences() instead, or read it with "
                "file_order=True to take the rows as they come."
            )

    def _by_time(self, order: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for name, cells in self.clocks:
            if (is_backward := backward_sequences(name, cells, order, lengths)) is not None:
                places = np.arange(len(order))
                mirrored = np.repeat(2 * np.cumsum(lengths) - lengths - 1, lengths) - places
                return order[np.where(np.repeat(is_backward, lengths), mirrored, places)], lengths
        return order, lengths

    def sequences(self) -> list["Table"]:
        """Return a table for each sequence, oldest row first, as sequence models take them."""
        order, lengths = self.steps()
        return [
            Table(
                self.values[rows],
                self.columns,
                None if self.sequence_ids is None else self.sequence_ids[rows],
                {name: cells[rows] for name, cells in self.kept.items()},
                covariates={name: cells[rows] for name, cells in self.covariates.items()},
            )
            for rows in np.split(order, np.cumsum(lengths)[:-1])
        ]
