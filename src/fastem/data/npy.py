"""Reading .npy files without holding all of a large one.

Files are read, not memory-mapped, where possible: if a mapped file shrinks, as when
`numpy.save` writes it again, the system kills the process that touches it.
"""

import contextlib
import math
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from .memory import available_memory

WINDOW_BYTES = 1 << 24  # the allocator reuses blocks of this size; 64 MB took a third longer
READ_SHARE = 1 / 8  # of the free memory; a pass holds three batches, and may convert or join them


@dataclass(frozen=True)
class Window:
    """An array in a file, or its consecutive rows from `first` on."""

    path: str
    first: int
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int
    order: Any = "C"

    @property
    def n_bytes(self) -> int:
        """The size of its values."""
        return math.prod(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        return repr(self.path) + f", counting from row {self.first}" * bool(self.first)


@contextlib.contextmanager
def _opened(path: Any) -> Iterator[BinaryIO]:
    try:
        with open(path, "rb") as file:
            yield file
    except ValueError as error:
        raise ValueError(
            f"{os.fspath(path)!r} is not a whole .npy file of numbers ({error}). "
            "In Python, read another format with fastem.Source(paths, load)."
        ) from None


def _whole(path: Any, file: BinaryIO) -> Window:
    """Read the header, and check that the file holds what it claims."""
    npy = np.lib.format
    is_first = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    shape, is_by_columns, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("it holds Python objects")
    whole = Window(os.fspath(path), 0, shape, dtype, file.tell(), "F" if is_by_columns else "C")
    if whole.n_bytes > (present := os.fstat(file.fileno()).st_size - whole.offset):
        raise ValueError(f"its shape {shape} takes {whole.n_bytes:,} bytes, but it has {present:,}")
    return whole


def windows(path: Any) -> list[Any]:
    """Return the windows of a large matrix that is stored by rows, or else just the path."""
    if os.path.getsize(path) <= WINDOW_BYTES:
        return [path]
    with _opened(path) as file:
        whole = _whole(path, file)
    if whole.order == "F" or len(whole.shape) != 2 or whole.dtype.kind not in "biuf":
        return [path]
    n, D = whole.shape
    width = D * whole.dtype.itemsize
    step = max(1, WINDOW_BYTES // max(1, width))
    return [
        Window(whole.path, i, (min(step, n - i), D), whole.dtype, whole.offset + i * width)
        for i in range(0, n, step)
    ]


def read_npy(item: Any) -> np.ndarray:
    """Return the array of a path or a window, mapped only if it is too large to hold."""
    with _opened(item.path if isinstance(item, Window) else item) as file:
        part = item if isinstance(item, Window) else _whole(item, file)
        if part.n_bytes > WINDOW_BYTES and part.n_bytes > READ_SHARE * available_memory():
            return np.memmap(part.path, part.dtype, "r", part.offset, part.shape, part.order)
        file.seek(part.offset)
        values = np.fromfile(file, part.dtype, math.prod(part.shape))
        if values.nbytes < part.n_bytes:
            raise ValueError("it has shrunk since it was opened")
        return values.reshape(part.shape, order=part.order)


def require_mapped(array: np.ndarray) -> None:
    """Raise an error if the array maps a file that has shrunk."""
    if isinstance(array, np.memmap) and (mapping := getattr(array, "_mmap", None)) is not None:
        start = array.offset - array.offset % mmap.ALLOCATIONGRANULARITY
        if (size := mapping.size()) < start + len(mapping):
            raise ValueError(f"{str(array.filename)!r} shrank to {size:,} bytes while in use.")
