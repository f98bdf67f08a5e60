"""Reading covariates: a table of numbers and text, with a row for each row of the data."""

import itertools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .groups import is_groupby, ungrouped
from .memory import require_memory
from .source import is_dask
from .symbols import is_missing

MOST_LEVELS = 1000  # each gets a column, and the work of a Newton step grows as their square


class Column(NamedTuple):
    """What one column of the covariates holds.

    Attributes
    ----------
    name : str or None
    levels : tuple of str or None
        For text and categories, what each code stands for.
    fault : str
        Why the column is unusable, such as "lists". That is an error only if a model names it.
    """

    name: str | None
    levels: tuple[str, ...] | None = None
    fault: str = ""


@dataclass(frozen=True, eq=False)
class Covariates:
    """Values, (n, C), in which levels are codes and what is missing is NaN, and their columns."""

    values: np.ndarray
    columns: tuple[Column, ...]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        """The memory that the values take."""
        return self.values.nbytes


def read_covariates(table: Any) -> Covariates:
    """Read a data frame, a series, a mapping of columns, an array, or a list of these in parts."""
    if isinstance(table, Covariates):
        return table
    if is_groupby(table):
        table = ungrouped(table)[0]
    if isinstance(table, np.ndarray) and table.ndim == 3:  # beside sequences of one length
        table = table.reshape(-1, table.shape[2])
    if is_dask(table) and not isinstance(table, list | tuple):
        table = table.compute()
    if isinstance(table, list | tuple) and table and _is_part(table[0]):
        return join_covariates([read_covariates(part) for part in table])
    found = [_read_column(name, cells) for name, cells in _named_columns(table)]
    if not found:
        raise ValueError("covariates has no columns.")
    if len({len(values) for values, _ in found}) > 1:
        raise ValueError(
            "The columns of covariates differ in length. Each needs a value for every row of X."
        )
    require_memory(16 * len(found) * len(found[0][0]), "Holding the covariates")
    values, columns = zip(*found, strict=True)
    return Covariates(np.column_stack(values), columns)


def join_covariates(parts: Sequence[Covariates]) -> Covariates:
    """Lay parts end to end, under levels that cover them all."""
    names = [column.name for column in parts[0].columns]
    for index, part in enumerate(parts):
        if (own := [column.name for column in part.columns]) != names:
            raise ValueError(
                f"Part {index} of the covariates has the columns {own}, not {names}. Give every "
                "part the same columns, in the same order."
            )
    values = np.concatenate([part.values for part in parts])
    pieces = np.split(values, np.cumsum([len(part.values) for part in parts[:-1]]))
    columns = []
    for j, name in enumerate(names):
        versions = [part.columns[j] for part in parts]
        orders = {version.levels for version in versions}
        fault = max(version.fault for version in versions)
        if len(orders) == 1 or None in orders:
            fault = fault or ("both numbers and text" if len(orders) > 1 else "")
            columns.append(Column(name, versions[0].levels, fault))
            continue
        levels = tuple(sorted({level for order in orders for level in order or ()}))
        for piece, version in zip(pieces, versions, strict=True):
            piece[:, j] = recoded(piece[:, j], version.levels or (), levels)
        columns.append(Column(name, levels, fault))
    return Covariates(values, tuple(columns))


def recoded(codes: np.ndarray, levels: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    """Turn codes for `levels` into codes for `wanted`: -1 where that lacks one. NaN stays."""
    places = {level: code for code, level in enumerate(wanted)}
    table = np.array([*(places.get(level, -1) for level in levels), np.nan])
    return table[np.nan_to_num(codes, nan=-1).astype(np.int64)]


def level_name(value: object) -> str:
    """Return the text for a level, in which 2 and 2.0 are the same."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def _is_part(item: object) -> bool:
    """Return whether an item of a list is the covariates of a sequence, and not of one row."""
    return not isinstance(item, str | numbers.Number | np.generic | None) and (
        not isinstance(item, list | tuple) or np.ndim(item) > 1
    )


def _named_columns(table: Any) -> list[tuple[object, Any]]:
    """Return each column's name, and its cells as an array or a narwhals series."""
    if isinstance(table, Mapping):
        return [(name, _as_cells(cells)) for name, cells in table.items()]
    if not isinstance(table, np.ndarray | list | tuple):
        import narwhals.stable.v2 as nw  # imported here because it is slow to import

        frame = nw.from_native(table, allow_series=True, pass_through=True)
        frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        if isinstance(frame, nw.DataFrame):
            return [(series.name, series) for series in frame.iter_columns()]
        if isinstance(frame, nw.Series):
            return [(frame.name, frame)]
    array = _as_cells(table)
    if array.dtype.names:
        return [(name, array[name]) for name in array.dtype.names]
    if array.ndim not in (1, 2):
        raise ValueError(
            "covariates must be a data frame, or an array with a row for each row of X, not "
            f"{table!r:.60}. Pass the values here, and the names in the model's settings."
        )
    columns = array.T if array.ndim == 2 else [array]
    names = list(getattr(table, "columns", ())) or [None] * len(columns)
    return list(zip(names, columns, strict=True))


def _as_cells(cells: Any) -> Any:
    if isinstance(cells, list | tuple):  # numbers beside text must stay numbers
        return np.array(cells, object)
    if hasattr(cells, "to_frame"):
        return _named_columns(cells)[0][1]
    return np.asanyarray(cells)


def _read_column(name: object, cells: Any) -> tuple[np.ndarray, Column]:
    column = Column(name if isinstance(name, str) and name else None)
    order = None
    if not isinstance(cells, np.ndarray):
        cells, order = _from_series(cells)
    if cells.ndim != 1:
        raise ValueError(f"The covariate {name!r} must be a vector, but has shape {cells.shape}.")
    if cells.dtype.kind in "biuf":
        return np.ma.filled(cells.astype(np.float64), np.nan), column
    unusable = np.full(len(cells), np.nan)
    if cells.dtype.kind not in "OUST":
        kind = "dates or times" if cells.dtype.kind in "mM" else f"values of type {cells.dtype}"
        return unusable, column._replace(fault=kind)
    items = cells.tolist()
    # a sample rejects ids quickly
    for some in items[:: 1 + len(items) // (4 * MOST_LEVELS)], items:
        try:
            distinct = {item for item in set(some) if not is_missing(item)}
        except TypeError:
            return unusable, column._replace(fault="lists")
        if sum(isinstance(item, str | bytes) for item in distinct) > MOST_LEVELS:
            return unusable, column._replace(fault=f"over {MOST_LEVELS} different texts")
    if order is None and all(isinstance(item, numbers.Number | np.bool_) for item in distinct):
        codes = {item: float(item) for item in distinct}
    elif order is not None or all(isinstance(item, str | bytes) for item in distinct):
        levels = sorted(distinct) if order is None else order
        codes = {item: code for code, item in enumerate(levels)}
        column = column._replace(levels=tuple(map(level_name, levels)))
    else:
        kinds = sorted({type(item).__name__ for item in distinct})
        return unusable, column._replace(fault=f"values of type {' and '.join(kinds)}")
    return np.fromiter(map(codes.get, items, itertools.repeat(np.nan)), float, len(items)), column


def _from_series(series: Any) -> tuple[np.ndarray, list[Any] | None]:
    """Return the cells of a narwhals series, and the order of its categories if it has one."""
    import narwhals.stable.v2 as nw

    if series.dtype.is_numeric():
        return series.cast(nw.Float64).to_numpy(), None
    if series.dtype.is_temporal():
        return np.empty(len(series), "datetime64[s]"), None
    cells = np.fromiter(series.to_list(), object, len(series))
    cells[series.is_null().to_numpy()] = None
    is_pandas = series.implementation.is_pandas_like()  # others list categories in no set order
    if series.dtype == nw.Enum or (series.dtype == nw.Categorical and is_pandas):
        return cells, series.cat.get_categories().to_list()
    return cells, None
