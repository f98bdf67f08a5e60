"""Reading .npy files without holding, or even mapping, all of a large one."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

LEAST_MAPPED = 1 << 20  # bytes; a map keeps a file open, and many small ones are joined
WINDOW_BYTES = 1 << 26


@dataclass(frozen=True)
class Window:
    """Consecutive rows of a matrix in a file."""

    path: str
    first: int
    shape: tuple[int, int]
    dtype: np.dtype
    offset: int

    def __str__(self) -> str:
        return repr(self.path) + f", counting from row {self.first}" * bool(self.first)


@contextlib.contextmanager
def _reading(path: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(
            f"{os.fspath(path)!r} is not a whole .npy file of numbers ({error}). "
            "For another format, pass fastem.Source(paths, load)."
        ) from None


def windows(path: Any) -> list[Any]:
    """Return the windows of a large matrix that is stored by rows, or else just the path."""
    if os.path.getsize(path) <= WINDOW_BYTES:
        return [path]
    with _reading(path), open(path, "rb") as file:
        if np.lib.format.read_magic(file) != (1, 0):
            return [path]
        shape, is_by_columns, dtype = np.lib.format.read_array_header_1_0(file)
        offset = file.tell()
    if is_by_columns or len(shape) != 2 or dtype.kind not in "biuf":
        return [path]
    n, D = shape
    width = D * dtype.itemsize
    step = max(1, WINDOW_BYTES // width)
    return [
        Window(os.fspath(path), i, (min(step, n - i), D), dtype, offset + i * width)
        for i in range(0, n, step)
    ]


def read_npy(item: Any) -> np.ndarray:
    """Return the array of a path or a window, mapped unless it is small."""
    if isinstance(item, Window):
        with _reading(item.path):
            return np.memmap(item.path, item.dtype, "r", item.offset, item.shape)
    with _reading(item):
        if os.path.getsize(item) >= LEAST_MAPPED:
            return np.lib.format.open_memmap(item, "r")
        with open(item, "rb") as file:
            return np.lib.format.read_array(file)
