"""Reading what is known of each cell beside its value: its error, or its bounds."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .checks import require_all
from .frames import column_names
from .sequences import join_rows

if TYPE_CHECKING:
    from .dataset import Dataset

ROUNDING = 1e-6  # in a correlation, which may have been stored as float32


def _by_column(name: str, value: Any, data: "Dataset") -> Mapping[Any, Any] | None:
    """Return the entries of a dict, or of a frame or a series that is labelled by X's columns."""
    if isinstance(value, Mapping):
        labels = list(value)
    else:
        is_series = hasattr(type(value), "iloc") and value.ndim == 1
        labels = list(
            value.index[: data.n_features + 1] if is_series else column_names(value) or ()
        )
        if not {*labels} & {*(data.names or ())}:
            return None
    for label in labels:
        if label not in (data.names or range(data.n_features)):
            raise ValueError(
                f"{name} is matched to the columns of X by name, but X has no column {label!r}. "
                "Correct that name, or pass an array to match by position."
            )
    return {label: value[label] for label in labels}


def _numbers(name: str, value: Any, data: "Dataset", default: float) -> np.ndarray:
    """Return an array of floats. If they are given by column, other columns get the default."""
    if (entries := _by_column(name, value, data)) is None:
        return _floats(name, value, data)
    labels = data.names or range(data.n_features)
    columns = [_floats(name, entries.get(label, default), data) for label in labels]
    if not {own.shape for own in columns} <= {(), (len(data),)}:
        raise ValueError(f"For each column, {name} must have one number, or one for each row.")
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


def _floats(name: str, value: Any, data: "Dataset") -> np.ndarray:
    try:
        if isinstance(value, list | tuple) and data.lengths is not None:
            is_divided = [np.shape(own)[:1] for own in value] == [(n,) for n in data.lengths]
            value = join_rows(value) if is_divided else value
        if np.iscomplexobj(value):
            raise ValueError("they are complex")
        if np.ma.isMaskedArray(value):
            value = np.ma.filled(value.astype(float), np.nan)
        return np.array(value, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be real numbers: {error}") from None


def _for_cells(name: str, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(values[:, None] if values.ndim == 1 == shape[1] else values, shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {values.shape}, which does not broadcast to {shape}. Give a value "
            "for each cell of X, for each column, or for all."
        ) from None


def read_errors(value: Any, data: "Dataset") -> np.ndarray:
    """Return standard deviations, (n, D), or covariances, (n, D, D)."""
    errors, (n, D) = _numbers("errors", value, data, 0.0), data.X.shape
    errors = _for_cells("errors", errors, (n, D, D) if errors.ndim == 3 else (n, D))
    if data.has_missing and not data.is_scattered:  # a missing value needs no error
        is_missing = np.isnan(data.values())
        is_unused = is_missing if errors.ndim == 2 else is_missing[:, None] | is_missing[..., None]
        errors = np.where(is_unused, 0, errors)
    advice = "finite (for a value that says nothing, put NaN in X)"
    require_all(abs(errors) < 1e150, "errors", errors, advice)
    if errors.ndim == 2:
        require_all(errors >= 0, "errors", errors, "standard deviations, which are not negative")
    else:
        for rows in data.spans(D * D):
            _require_covariances(errors[rows], rows.start)
    return np.ascontiguousarray(errors)


def _require_covariances(errors: np.ndarray, first_row: int) -> None:
    deviations = np.sqrt(abs(np.einsum("nii->ni", errors))) + 1e-150
    correlations = errors / deviations[:, None] / deviations[..., None]
    lifted = correlations + ROUNDING * errors.shape[1] * np.eye(errors.shape[1])
    is_bad = (abs(correlations - correlations.mT) > ROUNDING).any(axis=(1, 2))
    try:
        np.linalg.cholesky(lifted)
    except np.linalg.LinAlgError:
        is_bad |= ~(np.linalg.eigvalsh(lifted)[:, 0] > 0)
    if is_bad.any():
        raise ValueError(
            f"errors[{first_row + is_bad.argmax()}] is not a covariance matrix: it must be "
            "symmetric and positive semi-definite."
        )


def read_bounds(value: Any, data: "Dataset", name: str = "bounds") -> np.ndarray:
    """Return the lower and the upper bounds, (n, 2, D). None and NaN leave a side open."""
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise ValueError(f"{name} must be a tuple (lower, upper), with None for an open side.")
    if isinstance(value, list) and all(isinstance(own, tuple) for own in value):
        raise ValueError(
            f"{name} looks like a list of (low, high) pairs, but must be a tuple (lower, upper) of "
            f"all the lower and all the upper limits. For pairs, pass tuple(zip(*{name}))."
        )
    bounds = np.empty((len(data), 2, data.n_features))
    for side, (own, default) in enumerate(zip(value, (-np.inf, np.inf), strict=True)):
        label = f"{name}[{side}]"
        given = _for_cells(label, _numbers(label, own, data, default), data.X.shape)
        bounds[:, side] = np.where(np.isnan(given), default, given)
    if not data.is_scattered:  # a value that was seen needs no bounds
        bounds = np.where(np.isnan(data.values())[:, None], bounds, [[-np.inf], [np.inf]])
    lower, upper = bounds[:, 0], bounds[:, 1]
    if (is_empty := (lower > upper) | (lower == np.inf) | (upper == -np.inf)).any():
        row, column = np.argwhere(is_empty)[0]
        place = f"row {row}, " * (len(data) > 1) + data.column(column)
        raise ValueError(
            f"{name} must be (lower, upper), but no number lies from {lower[row, column]:g} to "
            f"{upper[row, column]:g}, in {place}."
        )
    return bounds


def parts_of(value: Any) -> list[Any]:
    """Return the arrays in the user's value for a channel: those in any tuples and dicts."""
    if not isinstance(value, tuple | Mapping):
        return [value]
    parts = value.values() if isinstance(value, Mapping) else value
    return [own for part in parts for own in parts_of(part)]


def limits_anything(bounds: Any) -> bool:
    """Return whether any of the user's valid bounds, if there are some, is finite."""
    parts = parts_of(tuple(bounds or ()))
    return any(np.isfinite(np.asarray(join_rows(own), float)).any() for own in parts)


def read_box(value: Any, header: "Dataset") -> np.ndarray | None:
    """Return the box of `truncation`, (2, D), or None if it is everything. `header` is one row."""
    lower, upper = box = read_bounds(value, header, "truncation")[0]
    if (lower == upper).any():
        raise ValueError(
            f"truncation has no width in {header.column((lower == upper).argmax())}. Give a lower "
            "limit that is below the upper one."
        )
    return box if np.isfinite(box).any() else None


def join_bounds(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Lay the bounds of some batches end to end, in the form in which a user gives them."""
    whole = np.concatenate(parts)
    return whole[:, 0], whole[:, 1]
