"""Finding columns by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.checks import check_whole, require_all


def column_indices(columns: Any, names: Sequence[object]) -> np.ndarray:
    """Return the places of one column or several, each given by its name or index."""
    columns, D = [columns] if np.isscalar(columns) else list(columns), len(names)
    if unknown := [c for c in columns if isinstance(c, str) and c not in names]:
        raise ValueError(f"There is no column {unknown[0]!r}.")
    numbers = [names.index(c) if isinstance(c, str) else c for c in columns]
    indices = check_whole("columns", numbers, None, -D)
    require_all(indices < D, "columns", indices, f"below {D}")
    if len(set(indices % D)) < len(indices):
        raise ValueError(f"A column is named twice in {columns}.")
    return indices % D
