"""The libraries behind tables, imported on use."""

from typing import Any

from ..extras import import_extra


def library(module: str) -> Any:
    """Return a module of the `tables` extra."""
    return import_extra(module, "tables")


def arrow() -> Any:
    """Return pyarrow."""
    return library("pyarrow")


def compute() -> Any:
    """Return pyarrow's functions on arrays."""
    return library("pyarrow.compute")
