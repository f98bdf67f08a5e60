"""Checks of settings, and of the arrays that come with the data."""

import numbers
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

MOST_THREADS = 1024

Seed = int | np.random.Generator | np.random.RandomState | None


def check_integer(name: str, value: object, least: int) -> int:
    """Return `value` if it is an integer of at least `least`."""
    if type(value) is int and value >= least:  # far quicker than a test for an abstract class
        return value
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")
    return int(value)


def check_threads(n_threads: int | None) -> int | None:
    """Return `n_threads` if it is None or a possible number of threads."""
    if n_threads is not None and check_integer("n_threads", n_threads, 1) > MOST_THREADS:
        raise ValueError(f"n_threads must be at most {MOST_THREADS}, not {n_threads}.")
    return n_threads


def independent_generator(random_state: Seed) -> np.random.Generator:
    """Return a generator whose draws have nothing to do with data made from the same seed."""
    return np.random.default_rng(check_random_state(random_state).integers(2**63))


def check_index(name: str, value: object, size: int) -> int:
    """Return `value` if it is an integer from 0 to below `size`."""
    if (index := check_integer(name, value, 0)) >= size:
        raise ValueError(f"{name} must be below {size}, not {index}.")
    return index


def check_number(name: str, value: object, least: float = 0.0, most: float = np.inf) -> float:
    """Return `value` if it is a number from `least` to `most`, and not +inf."""
    if not isinstance(value, numbers.Real) or not least <= float(value) <= most or value == np.inf:
        bounds = f"from {least} to {most}" if most < np.inf else f"of at least {least}"
        raise ValueError(f"{name} must be a number {bounds}, not {value!r}.")
    return float(value)


def check_positive(name: str, value: object) -> float:
    """Return `value` if it is a finite number above 0."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_names(setting: str, names: str | Iterable[str], known: list[str]) -> list[str]:
    """Check a name, or several, of parameters."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in known:
            raise ValueError(f"{setting} names {name!r}, but the choices are {', '.join(known)}.")
    return names


def check_array(name: str, value: Any, shape: tuple[int | None, ...] | None = None) -> np.ndarray:
    """Return a finite float64 copy of `value`. None in `shape` allows any size but 0."""
    try:
        if np.asarray(value).dtype.kind == "c":
            raise ValueError("they are complex")
        if np.ma.is_masked(value):
            raise ValueError("some are masked")
        array = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if shape is not None:
        check_shape(name, array, shape)
    require_all(np.isfinite(array), name, array, "finite")
    return array


def check_shape(name: str, array: np.ndarray, shape: tuple[int | None, ...]) -> None:
    """Raise a ValueError unless `array` has this shape, in which None allows any size but 0."""
    if array.shape == shape:
        return
    if array.size == 0 and 0 not in shape:
        raise ValueError(f"{name} is empty: it has shape {array.shape}.")
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(wanted not in (None, got) for wanted, got in sizes):
        wanted = str(shape).replace("None", "any")
        raise ValueError(f"{name} must have shape {wanted}, but has shape {array.shape}.")


def check_broadcast(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return `value`, a scalar or an array, spread to `shape`."""
    array = check_array(name, value)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {array.shape}, which cannot be broadcast to {shape}."
        ) from None


def check_whole(name: str, value: Any, size: int | None, least: int) -> np.ndarray:
    """Return `value` as a vector of int64, each at least `least`."""
    array = np.asarray(value)
    is_plain = array.dtype.kind == "i" and not np.ma.is_masked(value)
    if not is_plain or array.shape != (array.size if size is None else size,):
        array = check_array(name, value, (size,))
        require_all((array == np.rint(array)) & (abs(array) < 2**53), name, array, "whole")
    require_all(array >= least, name, array, f"at least {least}")
    return np.ascontiguousarray(array, np.int64)


def as_names(names: Any) -> np.ndarray:
    """Convert to an array, without turning NaN or other numbers among strings into text."""
    array = np.asanyarray(names)
    is_listed_text = array.dtype.kind in "SU" and isinstance(names, list | tuple)
    if is_listed_text and not all(isinstance(name, str | bytes) for name in names):
        return np.array(names, object)
    return array


def require_all(holds: np.ndarray, name: str, values: np.ndarray, condition: str) -> None:
    """Raise a ValueError that shows the first of `values` for which `holds` is false."""
    if np.count_nonzero(holds) < holds.size:
        place = np.unravel_index(np.argmin(holds), holds.shape)
        where = f"[{', '.join(map(str, place))}]" if place else ""
        raise ValueError(f"{name} must be {condition}, but {name}{where} is {values[place]}.")


def check_random_state(seed: Seed) -> np.random.Generator:
    """Return a generator. As in scikit-learn, None draws on NumPy's global state."""
    if isinstance(seed, np.random.Generator):
        return seed
    if seed is None or isinstance(seed, np.random.RandomState):
        return np.random.default_rng((seed or np.random).randint(2**31, size=4))
    return np.random.default_rng(check_integer("random_state", seed, 0))


def is_count(X: np.ndarray) -> np.ndarray:
    """Return which values are non-negative whole numbers."""
    return (X >= 0) & (np.rint(X) == X)


def is_sparse(value: object) -> bool:
    """Return whether `value` is a SciPy sparse array, without importing SciPy."""
    return hasattr(value, "tocoo")
