"""The compiled kernels: arrays in, arrays out. Chooses the best variant for this processor."""

import functools
import importlib
import os
from typing import Any

import numpy as np

from . import cpu
from .threads import thread_count

__all__ = ["INSTRUCTION_SET", "kernels", "thread_count"]


def _choose_instruction_set() -> str:
    available = cpu.instruction_sets()
    wanted = os.environ.get("FASTEM_ISA", "").lower() or available[-1]
    if wanted not in available:  # merely importing that variant would crash
        raise ImportError(f"FASTEM_ISA is {wanted!r}, but this processor runs only {available}.")
    return wanted


INSTRUCTION_SET = _choose_instruction_set()


@functools.cache
def kernels(dtype: type | np.dtype = np.float64) -> Any:
    """Return the module of kernels that compute in float32 or float64."""
    return importlib.import_module(f"{__name__}.kernels_{INSTRUCTION_SET}_{np.dtype(dtype).name}")
