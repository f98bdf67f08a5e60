"""What a fit asks of each family of models, in order to start."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np


class Plan(ABC):
    """How one fit starts.

    Attributes
    ----------
    data : Dataset
        Checked, and arranged for the model.
    is_random : bool
        Whether another start could differ.
    is_sorted : bool
        Whether the order of the components is ours to choose.
    is_online : bool
        Whether the data are only the first batch.
    emission : Emission or None
        Of the model, if it has one.
    previous : float or None
        The last objective of a fit that this one continues.
    """

    data: Any
    is_random = False
    is_sorted = False
    is_online = False
    emission: Any = None
    previous: float | None = None

    @property
    def matrix_size(self) -> int:
        """The size of the covariance matrices that a compiled emission has, or else 0."""
        if self.emission is None or not self.emission.is_compiled:
            return 0
        n_features = self.data.n_features
        return n_features if self.emission.cost(n_features) > 16 * n_features else 0

    @abstractmethod
    def start(self, rng: np.random.Generator, tick: Callable[[], None]) -> Any:
        """Return a model to climb from, calling `tick` now and then."""

    def precise_data(self) -> Any:
        """Return the data for a fit so cheap that it is best done in float64."""
        return self.data.replace(dtype=np.float64)

    def finish(self, model: Any, converged: bool) -> Any:
        """Return the fitted model, or the same distribution in its conventional form."""
        order = model.order() if self.is_sorted and converged else None
        return model if order is None else model.permuted(order)
