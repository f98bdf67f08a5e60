"""Data frames and series of any library that narwhals knows, which is imported on first use."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .source import is_dask
from .symbols import as_symbols, is_missing, positions

HAS_TIMES = "X has dates or times in column {}. Leave it out, or turn it into numbers."
_STORED_INDEX = re.compile(r"__index_level_\d+__")  # as pandas puts it in Arrow and Parquet


def is_frame(X: object) -> bool:
    """Return whether `X` looks like a data frame. Its type is asked, so a lazy one stays so."""
    return hasattr(type(X), "columns")


def column_names(X: Any) -> list[str] | None:
    """Return the names of a data frame's or a table's columns, if they are all strings."""
    if is_frame(X) and not hasattr(type(X), "iloc") and (frame := _wrapped(X)) is not None:
        return frame.collect_schema().names() or None
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def as_frame(X: Any) -> Any:
    """Return a data frame or a series of scalars as an eager narwhals frame, and else None."""
    is_series = hasattr(type(X), "to_frame") or hasattr(type(X), "combine_chunks")
    if not (is_frame(X) or is_series):
        return None
    if (frame := _wrapped(X.compute() if is_dask(X) else X)) is None:
        return None
    if hasattr(frame, "to_frame"):
        return None if frame.dtype.is_nested() else frame.to_frame()
    return frame.collect() if hasattr(frame, "collect") else frame


def _wrapped(X: Any) -> Any:
    import narwhals.stable.v2 as nw

    if nw.dependencies.is_pandas_dataframe(X) and (
        X.columns.nlevels > 1 or not X.columns.is_unique
    ):
        X = X.set_axis(range(X.shape[1]), axis=1)  # narwhals needs names that differ
    elif is_frame(X) and hasattr(X, "__arrow_c_array__"):  # a record batch
        X = nw.from_arrow(X, backend="pyarrow").to_native()
    wrapped = nw.from_native(X, allow_series=True, pass_through=True)
    if hasattr(wrapped, "collect_schema") and not hasattr(type(X), "iloc"):
        index = list(filter(_STORED_INDEX.fullmatch, wrapped.collect_schema()))
        return wrapped.drop(index) if index else wrapped
    return wrapped if hasattr(wrapped, "to_native") else None


def frame_floats(frame: Any) -> np.ndarray | None:
    """Return the matrix of a frame that holds only floats, which may need no copy; or None."""
    if not all(kind.is_float() for kind in frame.schema.values()):
        return None
    matrix = np.asarray(frame.to_native())
    return matrix if matrix.dtype.kind == "f" else None


def frame_columns(frame: Any, labels: Sequence[str]) -> Iterator[tuple[np.ndarray, list | None]]:
    """Yield each column's cells, which may be masked, and its categories if its type has any."""
    import narwhals.stable.v2 as nw

    for column, label in zip(frame.iter_columns(), labels, strict=True):
        kind = column.dtype
        if kind.is_temporal():  # some libraries would quietly count days or microseconds
            raise ValueError(HAS_TIMES.format(label))
        if kind in (nw.Categorical, nw.Enum):
            cells = np.fromiter(column.to_list(), object)
            # Elsewhere the list is an accident of storage, and polars shares one among columns.
            if kind == nw.Enum:
                categories = list(kind.categories)
            elif hasattr(column.to_native(), "iloc") and hasattr(column.to_native(), "cat"):
                categories = column.cat.get_categories().to_list()
            else:
                categories = sorted(cell for cell in set(cells) if not is_missing(cell))
            yield cells, [category for category in categories if not is_missing(category)]
        elif kind.is_integer() and column.null_count():  # floats would round large codes
            yield (
                np.ma.array(column.fill_null(0).to_numpy(), mask=column.is_null().to_numpy()),
                None,
            )
        else:
            yield column.to_numpy(), None


def labelled_like(X: Any, values: np.ndarray) -> Any:
    """Return a matrix as a frame or a series with the names and index of `X`, if that is one.

    A list of frames counts as those frames end to end. Categories and booleans keep their type
    where it has room for the values.
    """
    parts = X if isinstance(X, list | tuple) else [X]
    if (frame := as_frame(first := parts[0])) is None or len(set(map(type, parts))) > 1:
        return values
    import narwhals.stable.v2 as nw

    columns = [np.array(own.tolist()) if own.dtype == object else own for own in values.T]
    for j, kind in enumerate(frame.schema.values()):
        if kind == nw.Boolean and np.isin(columns[j], (0, 1)).all():
            columns[j] = columns[j].astype(bool)
    if frame.implementation.is_pandas_like():
        return _like_pandas(parts, frame.to_native(), columns)
    result = nw.from_dict(
        dict(zip(frame.columns, columns, strict=True)), backend=frame.implementation
    )
    for name, kind in frame.schema.items():
        has_room = kind == nw.Enum and set(result[name].unique()) <= set(kind.categories)
        if has_room or (kind == nw.Categorical and result[name].dtype == nw.String):
            result = result.with_columns(result[name].cast(kind))
    return (result if is_frame(first) else result[frame.columns[0]]).to_native()


def _like_pandas(parts: Sequence[Any], model: Any, columns: list[np.ndarray]) -> Any:
    index = model.index.append([part.index for part in parts[1:]]) if parts[1:] else model.index
    result = type(model)(dict(enumerate(columns)), index)
    for j, kind in enumerate(model.dtypes):
        if kind == "category":  # its symbols may be the text of its categories, as of intervals
            codes = positions(columns[j].tolist(), as_symbols(kind.categories).tolist())
            if not np.isnan(codes).any():
                result[j] = kind.construct_array_type().from_codes(codes.astype(int), dtype=kind)
    if is_frame(parts[0]):
        return result.set_axis(parts[0].columns, axis=1)
    return result[0].rename(parts[0].name)
