"""The libraries behind tables, imported on use."""

from typing import Any

from ..extras import import_extra


class _Library:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(import_extra(self._module, "tables"), name)


pa, pc = _Library("pyarrow"), _Library("pyarrow.compute")
arrow_csv, parquet = _Library("pyarrow.csv"), _Library("pyarrow.parquet")
chardet, clevercsv, xopen = _Library("chardet"), _Library("clevercsv"), _Library("xopen")
