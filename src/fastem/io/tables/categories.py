"""Columns of text that hold categories."""

from collections.abc import Sequence

import numpy as np

from ...data.coding import MOST_NAMES
from .cells import MISSING, is_text
from .dates import holds_dates
from .indices import names_ids
from .libraries import Arrow, pa, pc
from .numbers import holds_numbers, holds_truths

_NO_CATEGORY = sorted(word for word in MISSING if word.lower() not in ("none", "nil"))


def holds_text(cells: Arrow) -> bool:
    """Return whether a column holds text. A few answers such as 1, 2 and 3+ count as text."""
    if cells.type != "string" or holds_truths(cells):
        return False
    if len(pc.unique(cells[:1000])) > MOST_NAMES or len(distinct := pc.unique(cells)) > MOST_NAMES:
        return holds_numbers(cells) is False
    return any(is_text(cell.strip()) for cell in distinct.drop_null().to_pylist())


def are_categories(name: str, cells: Arrow) -> bool:
    """Return whether a column of text repeats its values, and holds neither ids nor dates."""
    is_repeated = 2 * len(pc.unique(cells)) <= len(cells)
    return is_repeated and not names_ids(name) and not holds_dates(cells)


def with_text(numbers: np.ndarray, columns: Sequence[Arrow | None]) -> np.ndarray:
    """Merge text columns with `numbers`, whose columns replace each None in `columns`."""
    matrix = np.empty((len(numbers), len(columns)), object)
    matrix[:, [cells is None for cells in columns]] = numbers
    for at, cells in enumerate(columns):
        if cells is not None:
            words = pc.utf8_trim_whitespace(cells.cast("string"))
            words = pc.if_else(pc.is_in(words, pa.array(_NO_CATEGORY)), None, words)
            matrix[:, at] = words.to_numpy(zero_copy_only=False)
    return matrix
