"""Reference data sets that are kept beside the checkout, because their licences differ."""

import csv
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared_path(relative):
    """The path of a reference file. The calling test is skipped where it is absent."""
    path = ROOT / relative
    if not path.exists():
        pytest.skip(f"the reference file ../shared/data/{relative} is not present")
    return path


def load_columns(relative, *names, dtype=float):
    """Columns of a CSV file as an (N, len(names)) array. Empty numeric cells are NaN."""
    with shared_path(relative).open(newline="") as file:
        rows = [[row[name] for name in names] for row in csv.DictReader(file)]
    if dtype is float:
        rows = [[cell or "nan" for cell in row] for row in rows]
    return np.array(rows).astype(dtype)
