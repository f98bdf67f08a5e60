"""The compiled kernels: arrays in, arrays out. Chooses the best variant for this processor."""

import functools
import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING, cast

import numpy as np

from . import cpu
from .threads import thread_count

if TYPE_CHECKING:
    from .interface import Kernels
else:
    Kernels = ModuleType  # its contents are typed in the stub file

__all__ = ["INSTRUCTION_SET", "Kernels", "kernels", "thread_count"]


def _choose_instruction_set() -> str:
    available = cpu.instruction_sets()
    wanted = os.environ.get("FASTEM_ISA", "").lower() or available[-1]
    if wanted not in available:  # merely importing that variant would crash
        raise ImportError(f"FASTEM_ISA is {wanted!r}, but this processor runs only {available}.")
    return wanted


INSTRUCTION_SET = _choose_instruction_set()


@functools.cache
def kernels(dtype: type | np.dtype = np.float64) -> Kernels:
    """Return the module of kernels that compute in float32 or float64."""
    name = f"{__name__}.kernels_{INSTRUCTION_SET}_{np.dtype(dtype).name}"
    return cast(Kernels, importlib.import_module(name))
