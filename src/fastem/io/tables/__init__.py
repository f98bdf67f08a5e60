"""The numbers in a text table, a workbook, an ARFF file or Parquet."""

from .reading import read_table
from .table import Table

__all__ = ["Table", "read_table"]
