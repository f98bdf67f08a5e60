"""What the starts of the subspace models share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..em.estimator import Plan


class SubspacePlan(Plan):
    """A plan for a subspace model, whose iterations are in float64 whatever the data."""

    def precise_data(self) -> Any:
        return self.data


class GivenStart(SubspacePlan):
    """Starts from a model that is already known."""

    def __init__(self, model: Any, data: Any) -> None:
        self.model, self.data = model, data

    def start(self, rng: np.random.Generator, tick: Callable[[], None]) -> Any:
        return self.model


def column_scales(variances: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return the columns' variances, (D,), with the square of a constant column's value."""
    is_constant = variances <= (1e-14 * means) ** 2  # no more than the rounding of a mean
    return np.maximum(np.where(is_constant, np.where(means, means**2, 1), variances), 1e-280)
