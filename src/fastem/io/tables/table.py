"""A table that has been read."""

import dataclasses

import numpy as np
from numpy.typing import DTypeLike

from .dates import backward_sequences
from .libraries import Arrow


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    r"""A table of data, as `read_table` returns it.

    Models accept it as they accept a data frame, and remember its column names.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns)
        The data in the file's order, with NaN for missing numbers. If text columns were read, the
        dtype is object, and missing text is None.
    columns : list of str
        The names of the columns; empty if the file has no header.
    sequence_ids : ndarray of shape (n_rows,), or None
        The cells of the `sequence` column, as text.
    kept : dict of ndarray
        The columns in `keep`, as text, by name.
    notes : list of str
        Which rows and columns were left out, and why.
    sequence_name : str
        The name of the `sequence` column, or "".
    has_doubtful_rows : bool
        Whether rows of empty cells were skipped that might have been rows of missing values.
    unused : list of (str, pyarrow array)
        The name and the cells of each column that was neither read nor excluded.
    clocks : list of (str, pyarrow array)
        The columns in which `steps` looks for dates.
    covariates : dict of ndarray
        The columns in `covariates`, by name.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("runs.csv").write_text("run,speed\na,1.5\nb,4.0\na,2.5\n")
    >>> table = fastem.io.read_table("runs.csv", sequence="run")
    >>> table.columns, [run.values.tolist() for run in table.sequences()]
    (['speed'], [[[1.5], [2.5]], [[4.0]]])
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
        """Group the rows by sequence.

        Sequences are ordered by their first rows. Without `sequence_ids`, the table is one
        sequence.

        Returns
        -------
        order : ndarray of shape (n_rows,)
            The indices of the rows, one sequence after another.
        lengths : ndarray of shape (n_sequences,)
            The number of rows in each sequence.
        """
        if self.sequence_ids is None:
            return np.arange(len(self)), np.array([len(self)])
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(key, len(seen)) for key in self.sequence_ids])
        return np.argsort(codes, kind="stable"), np.bincount(codes)

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Group the rows as `grouping` does, and reverse any sequence whose dates run backwards.

        Returns
        -------
        order : ndarray of shape (n_rows,)
            The indices of the rows, one sequence after another, each with its oldest row first.
        lengths : ndarray of shape (n_sequences,)
            The number of rows in each sequence.

        Raises
        ------
        ValueError
            If a skipped row might be a time step, or if the dates run backwards only in part.
        """
        if self.has_doubtful_rows:
            raise ValueError(
                "A row of empty cells could be a blank line, or a step whose values are all "
                "missing. Say which (empty_rows= or --empty-rows): skip or missing."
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
        """Split the table into its sequences, which sequence models such as HMMs accept.

        Returns
        -------
        list of Table
            One table for each sequence, with its oldest row first.
        """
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
