"""Finding columns by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.checks import check_whole, require_all
from ..summary import brief


def column_indices(columns: Any, names: Sequence[object]) -> np.ndarray:
    """Return the indices of one column or several, each given by its name or index."""
    columns, D = [columns] if np.isscalar(columns) else list(columns), len(names)
    if unknown := [c for c in columns if isinstance(c, str) and c not in names]:
        known = [name for name in names if isinstance(name, str)]
        advice = f"Use an index or one of {brief(known)}." if known else "Use an index."
        raise ValueError(f"There is no column {unknown[0]!r}. {advice}")
    numbers = [names.index(c) if isinstance(c, str) else c for c in columns]
    indices = check_whole("columns", numbers, None, -D)
    require_all(indices < D, "columns", indices, f"below {D}")
    if len(set(indices % D)) < len(indices):
        raise ValueError(f"A column is named twice in {columns}. List each one once.")
    return indices % D
