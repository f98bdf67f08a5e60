"""Applying an estimator's `n_threads` to everything that it does."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from .._core.blas import serial_blas
from .._core.threads import chosen_count, neighbours
from ..data.checks import check_threads

Function = TypeVar("Function", bound=Callable[..., Any])


@contextlib.contextmanager
def on_threads(n_threads: int | None) -> Iterator[None]:
    """Make `n_threads`, unless it is None, the default of every kernel."""
    token = chosen_count.set(check_threads(n_threads) or chosen_count.get())
    try:
        yield
    finally:
        chosen_count.reset(token)


def on_threads_of(name: str, place: int = 0) -> Callable[[Function], Function]:
    """Run a function `on_threads` of its argument that has this name and place."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            owner = arguments[place] if place < len(arguments) else keywords.get(name)
            if (n_threads := getattr(owner, "n_threads", None)) is None:
                return function(*arguments, **keywords)
            with on_threads(n_threads):
                return function(*arguments, **keywords)

        return cast(Function, call)

    return decorate


on_own_threads = on_threads_of("self")


def with_blas_alike(function: Function) -> Function:
    """Hold BLAS at one thread if `n_threads` is 1, or if it is unset and the cores are shared.

    Changing BLAS's threads is slow, so quick methods do without this.
    """
    serial = serial_blas(function)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        count = chosen_count.get()
        is_held = count == 1 or (count is None and neighbours.are_busy())
        return (serial if is_held else function)(*arguments, **keywords)

    return cast(Function, call)
