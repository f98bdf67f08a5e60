"""Linear algebra whose results are bit for bit the same for any number of threads."""

import contextlib
import functools
import importlib
import threading
from typing import Any

import numpy as np

from . import kernels, thread_count
from .threads import openmp


class _SerialBlas(contextlib.ContextDecorator):
    """Limits BLAS to one thread. The limit is process-wide, so the last user to exit lifts it."""

    def __init__(self) -> None:
        self._lock, self._n_users = threading.Lock(), 0

    @functools.cached_property
    def _libraries(self) -> Any:
        from threadpoolctl import ThreadpoolController

        importlib.import_module("scipy.linalg")  # its BLAS must be loaded in order to be found
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        libraries = self._libraries  # first, so that a failure here leaves no limit in place
        openmp.hold()
        with self._lock:
            if self._n_users == 0:
                self._limit = libraries.limit(limits=1)
                self._hand_over()
            self._n_users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_users -= 1
            if self._n_users == 0:
                self._limit.restore_original_limits()
                self._hand_over()
        openmp.release()

    def _hand_over(self) -> None:
        # threadpoolctl obeys only the thread that last set a limit, until that one leaves a `with`.
        with self._libraries.limit():
            pass


serial_blas = _SerialBlas()


def serial_blas_for(size: int) -> contextlib.AbstractContextManager:
    """Return `serial_blas`, unless matrices of this size are too small to wake any threads."""
    return serial_blas if size > 32 else contextlib.nullcontext()


@serial_blas
def product(a: np.ndarray, b: np.ndarray, *, add_to: np.ndarray | None = None) -> np.ndarray:
    """Return ``a @ b`` for float64 matrices, or add it to `add_to` in place.

    Each matrix must be contiguous along one axis, and `add_to` along its rows.
    """
    shape = len(a), b.shape[1]
    if not a.size or not b.size:
        return np.zeros(shape) if add_to is None else add_to
    out = np.empty(shape) if add_to is None else add_to
    kernels().product(a, b, out, add_to is not None, thread_count())
    return out
