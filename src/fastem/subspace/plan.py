"""What the starts of the subspace models share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..start.plan import Plan


class SubspacePlan(Plan):
    """Starts from the model that `first` makes. Iterations are in float64 whatever the data."""

    def __init__(self, data: Any, first: Callable[[np.random.Generator], Any]) -> None:
        self.data, self.first = data, first

    def start(self, rng: np.random.Generator, tick: Callable[[], None]) -> Any:
        return self.first(rng)

    def precise_data(self) -> Any:
        return self.data


def column_scales(variances: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return the columns' variances, (D,), with the square of a constant column's value."""
    is_constant = variances <= (1e-14 * means) ** 2  # no more than the rounding of a mean
    return np.maximum(np.where(is_constant, np.where(means, means**2, 1), variances), 1e-280)
