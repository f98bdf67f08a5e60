"""Groups of rows: the sequences of an HMM, or rows that share a mixture's component."""

import itertools
import numbers
from typing import Any, NamedTuple

import numpy as np

from .checks import check_array
from .frames import column_names
from .source import is_dask


class Grouping(NamedTuple):
    """Groups, in the order of their first rows. Within each, the rows keep their order.

    Attributes
    ----------
    names : ndarray of shape (n_groups,)
    lengths : ndarray of shape (n_groups,)
    order : ndarray of shape (n_rows,) or None
        The rows, group by group, unless they are so already.
    """

    names: np.ndarray
    lengths: np.ndarray
    order: np.ndarray | None

    @classmethod
    def of(cls, groups: Any, n_rows: int | None = None) -> "Grouping":
        """Return the grouping for the name of each row's group, which may take several columns."""
        if is_groupby(groups):
            raise ValueError(
                "Pass a groupby in place of X, not as groups. groups takes a column's name, or an "
                "array with each row's group."
            )
        groups = groups.to_frame() if getattr(groups, "nlevels", 1) > 1 else groups
        if len(columns := _labels(groups)) > 1:  # each keeps its own type
            names = np.column_stack([np.asarray(groups[name], object) for name in columns])
        else:
            names = np.asarray(groups, object if isinstance(groups, list | tuple) else None)
        if names.ndim not in (1, 2) or not names.size or n_rows not in (None, len(names)):
            rows = "each row" if n_rows is None else f"each of the {n_rows} rows"
            raise ValueError(f"groups must name the group of {rows}, but has shape {names.shape}.")
        is_missing = np.asarray(groups.isna()) if hasattr(groups, "isna") else names != names
        if names.dtype == object and not is_missing.any():
            is_missing = np.equal(names, None)  # type: ignore[call-overload]
        if is_missing.any():
            raise ValueError(
                f"The group of row {np.argwhere(is_missing)[0, 0]} is missing. Fill it in, or "
                "leave out that row."
            )
        names = names.reshape(len(names), -1)
        heads = np.flatnonzero(np.append(True, (names[1:] != names[:-1]).any(axis=1)))
        runs = [row[0] if len(row) == 1 else tuple(row) for row in names[heads].tolist()]
        seen = dict(zip(dict.fromkeys(runs), itertools.count()))
        codes = np.fromiter(map(seen.get, runs), np.int64).repeat(np.diff(heads, append=len(names)))
        order = None if len(seen) == len(runs) else np.argsort(codes, kind="stable")
        return cls(np.fromiter(seen, object), np.bincount(codes).astype(np.int64), order)

    @classmethod
    def of_runs(cls, groups: Any, n_rows: int | None = None) -> "Grouping":
        """Do as `of`, for rows that cannot be moved."""
        grouping = cls.of(groups, n_rows)
        if grouping.order is not None:
            row = grouping.order[(grouping.order != np.arange(len(grouping.order))).argmax()]
            raise ValueError(
                f"In a source the rows of each group must follow each other, but row {row} "
                "returns to an earlier group. Sort the rows by group."
            )
        return grouping

    def for_each(self, name: str, values: Any) -> Any:
        """Return a value for each group, given those or the same one for each of its rows."""
        if np.shape(values) != (self.lengths.sum(),):
            is_by_name = hasattr(values, "reindex") and set(values.index) == set(self.names)
            return values.reindex(self.names) if is_by_name else values
        values, starts = check_array(name, values), self.lengths.cumsum() - self.lengths
        rows = np.arange(len(values)) if self.order is None else self.order
        firsts = values[rows[starts]]
        if (differs := values[rows] != firsts.repeat(self.lengths)).any():
            raise ValueError(
                f"A group counts as a whole, so its rows must agree in {name}. But row "
                f"{rows[differs.argmax()]} differs from the first row of its group. Pass one value "
                "for each group."
            )
        return firsts


def without_groups(X: Any, groups: Any) -> tuple[Any, Any]:
    """Return the data and each row's group, where `X` is a groupby or `groups` names keys in it."""
    if is_groupby(X):
        if groups is not None:
            raise ValueError("X is already grouped, so groups must be left out.")
        return ungrouped(X)
    if not isinstance(groups, str | numbers.Number | list | tuple):
        return X, groups
    keys = list(groups) if isinstance(groups, list | tuple) else [groups]
    columns = _labels(X) if hasattr(X, "drop") else []
    levels = list(X.index.names) if _is_pandas(X) else []
    are_keys = all(isinstance(key, str) for key in keys) and 0 < len(set(keys)) == len(keys)
    unknown = [key for key in keys if not are_keys or key not in columns + levels]
    if isinstance(groups, list | tuple):
        # A list of distinct strings names columns, unless it has one entry for each row.
        is_too_short = (columns or levels) and not is_dask(X) and len(keys) != len(X)
        if not are_keys or (unknown and not is_too_short):
            return X, groups
    if unknown:
        raise ValueError(
            f"X has no column or level of its index called {unknown[0]!r}. groups may also be an "
            "array with the group of each row."
        )
    dropped = [str(key) for key in keys if key in columns]
    table = X if dropped == keys else X.index.to_frame().assign(**{k: X[k].array for k in dropped})
    if len(keys) == 1 or hasattr(type(X), "iloc"):
        found = table[keys if keys[1:] else keys[0]]
    else:
        found = table.select(keys)
    if dropped:
        X = X.drop(columns=dropped) if hasattr(type(X), "iloc") else X.drop(dropped)
    return X, found


def is_groupby(X: object) -> bool:
    """Return whether `X` is a groupby, of pandas or of another library."""
    return type(X).__name__.endswith("GroupBy")


def ungrouped(groupby: Any) -> tuple[Any, Any]:
    """Return a groupby's rows, in their places and without the keys, and their groups' numbers."""
    if not hasattr(type(groupby), "ngroup"):
        raise ValueError(
            "Only a groupby of pandas is supported. Pass the frame itself and name the grouping "
            "column, as in groups='subject'. For fit_many, pass a list of frames."
        )
    return groupby.shift(0), groupby.ngroup()


def require_one_series(X: Any) -> None:
    """Raise a ValueError for a frame whose index suggests that it holds several sequences."""
    if not _is_pandas(X) or X.index.nlevels == 1:
        return
    # (subject, time), (time, subject) and (year, month) look alike, so none is assumed.
    varying = [i for i in range(X.index.nlevels) if len(X.index.unique(i)) > 1]
    if len(varying) > 1:
        name = X.index.names[varying[0]]
        example = repr(name) if isinstance(name, str) else f"X.index.get_level_values({varying[0]})"
        raise ValueError(
            f"X is indexed by {list(X.index.names)}, so it may hold several sequences. Say which "
            f"level identifies them, as with groups={example}. If X is one sequence, pass "
            f"lengths=[{len(X)}]."
        )


def require_same_rows(X: Any, name: str, other: Any, own: str = "X") -> None:
    """Raise a ValueError if two pandas objects have the same rows in different orders."""
    if not (_is_pandas(X) and _is_pandas(other)) or X.index.equals(other.index):
        return
    is_alike = len(X) == len(other) and X.index.nlevels == other.index.nlevels
    if is_alike and X.index.is_unique and X.index.isin(other.index).all():
        raise ValueError(
            f"{own} and {name} have the same index in different orders, but rows are matched by "
            f"position. Reorder {name} with .loc[{own}.index], or reset both indexes."
        )


def _labels(table: Any) -> list[Any]:
    return column_names(table) or list(getattr(table, "columns", ()))


def _is_pandas(X: object) -> bool:
    return hasattr(type(X), "iloc") and not is_dask(X)
