"""Reading tables from text files, workbooks, ARFF files and Parquet."""

from .reading import read_table
from .table import Table

__all__ = ["Table", "read_table"]
