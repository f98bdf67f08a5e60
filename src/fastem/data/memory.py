"""Raising a MemoryError early, before the system would start swapping or kill the process."""

import ctypes
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .checks import check_integer

SURELY_FITS = 1 << 26  # bytes; less is not worth asking the system about
HELD_SHARE = 0.25  # of the free memory; larger data are read again in each iteration
# For cgroups v2 and v1: the folder, the limit's file, and what in memory.stat cannot be dropped.
CGROUPS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def require_memory(n_bytes: float, request: str, advice: str = "") -> None:
    """Raise a MemoryError, with the size, if the process cannot have so many more bytes."""
    if n_bytes > SURELY_FITS and n_bytes > (room := available_memory()):
        raise MemoryError(
            f"{request} would need {_size(n_bytes)} of memory, but only {_size(max(room, 0))} "
            f"is available. {advice}".strip()
        )


def zeros(shape: tuple[int, ...], dtype: type = np.float64) -> np.ndarray:
    """Return an array for a result, if there is room to fill it."""
    if (size := math.prod(shape)) > SURELY_FITS // 8:
        request = f"A result of shape {shape}"
        require_memory(size * np.dtype(dtype).itemsize, request, "Ask for a part at a time.")
    return np.zeros(shape, dtype)


def require_draws(n_samples: int, n_features: int | None) -> int:
    """Return `n_samples` if it is valid, and there is room to draw so many rows."""
    n_samples = check_integer("n_samples", n_samples, 1)
    require_memory(16 * n_samples * (1 + (n_features or 1)), f"Drawing {n_samples} rows")
    return n_samples


def available_memory(root: str = "/") -> float:
    """Return the bytes left under the tightest of the machine, its cgroups and the rlimits."""
    return min(_rooms(Path(root)), default=math.inf)


def _rooms(root: Path) -> Iterator[float]:
    if "MemAvailable" in (machine := _table(root / "proc/meminfo")):
        yield 1024 * (machine["MemAvailable"] + machine["SwapFree"])
    elif sys.platform == "win32":
        # MEMORYSTATUSEX: its own size, then the total and free bytes of RAM, then of RAM and swap.
        status = (ctypes.c_uint64 * 8)(64)
        if ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            yield status[4]
    else:
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    limits, used = _text(root / "proc/self/limits"), _table(root / "proc/self/status")
    for name, field in (("address space", "VmSize"), ("data size", "VmData")):
        if found := re.search(rf"Max {name} +(\d+)", limits):
            yield int(found[1]) - 1024 * used.get(field, 0)

    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controller, path = line.split(":", 2)
        if controller in CGROUPS:
            own, (limit_file, field) = Path(path.lstrip("/")), CGROUPS[controller]
            for group in (own, *own.parents):
                folder = root / "sys/fs/cgroup" / controller / group
                if (limit := _text(folder / limit_file).strip()).isdigit():
                    yield int(limit) - _table(folder / "memory.stat").get(field, 0)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _table(path: Path) -> dict[str, int]:
    return {name: int(n) for name, n in re.findall(r"^(\w+):?\s+(\d+)", _text(path), re.M)}


def _size(n_bytes: float) -> str:
    for unit, scale in (("PB", 1e15), ("TB", 1e12), ("GB", 1e9)):
        if n_bytes >= 0.9995 * scale:
            return f"{n_bytes / scale:.3g} {unit}"
    return f"{n_bytes / 1e6:.3g} MB"
