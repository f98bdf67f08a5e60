"""The libraries that read tables, imported on first use."""

from typing import Any, TypeAlias

from ...extras import import_extra

Arrow: TypeAlias = Any  # a column or a table; pyarrow ships no types


class _Library:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(import_extra(self._module, "tables"), name)


pa, pc, arrow_csv = _Library("pyarrow"), _Library("pyarrow.compute"), _Library("pyarrow.csv")
parquet, dataset = _Library("pyarrow.parquet"), _Library("pyarrow.dataset")
arff, calamine, xopen = _Library("scipy.io.arff"), _Library("python_calamine"), _Library("xopen")
chardet = _Library("chardet")
