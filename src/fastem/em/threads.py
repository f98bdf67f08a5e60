"""Holding all that an estimator does to its `n_threads`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .._core.blas import serial_blas
from .._core.threads import chosen_count
from ..data.checks import check_threads

Function = TypeVar("Function", bound=Callable[..., Any])


def on_own_threads(function: Function) -> Function:
    """Make the first argument's `n_threads` the default of every kernel, during the call."""

    @functools.wraps(function)
    def call(estimator: Any, *arguments: Any, **keywords: Any) -> Any:
        if estimator.n_threads is None:
            return function(estimator, *arguments, **keywords)
        token = chosen_count.set(check_threads(estimator.n_threads))
        try:
            return function(estimator, *arguments, **keywords)
        finally:
            chosen_count.reset(token)

    return cast(Function, call)


def with_blas_alike(function: Function) -> Function:
    """Hold BLAS at one thread too, if `n_threads` is 1. That takes too long for quick methods."""
    serial = serial_blas(function)

    @functools.wraps(function)
    def call(estimator: Any, *arguments: Any, **keywords: Any) -> Any:
        return (serial if estimator.n_threads == 1 else function)(estimator, *arguments, **keywords)

    return cast(Function, call)


class Threaded:
    """An object whose public methods and properties all run `on_own_threads`."""

    n_threads: int | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, member in vars(cls).items():
            if name.startswith("_"):
                continue
            if inspect.isfunction(member):
                setattr(cls, name, on_own_threads(member))
            elif isinstance(member, property) and member.fget:
                setter = member.fset and on_own_threads(member.fset)
                setattr(cls, name, property(on_own_threads(member.fget), setter))
