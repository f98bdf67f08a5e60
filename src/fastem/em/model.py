"""What the loop asks of a model."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from .statistics import Statistics


class Model(ABC):
    """Parameters that can be improved by EM, or by any other minorise-maximise step.

    Write `expect` and `maximize`, and never change an instance: return a new one.
    Add `to_vector` and `from_vector` to have the fit accelerated.
    """

    @abstractmethod
    def expect(self, data: Any) -> Statistics:
        """Return the statistics of `data`, with the objective as `log_likelihood`."""

    @abstractmethod
    def maximize(self, statistics: Statistics) -> Self:
        """Return the improved model."""

    def shortened(self, statistics: Statistics, share: float) -> Self | None:
        """Return the model that lies this share of the way along the step of `maximize`.

        Write this if a step can overshoot. The loop then halves it until the objective does not
        fall.
        """
        return None

    def to_vector(self, reference: Self) -> np.ndarray | None:
        """Return the parameters as a vector, or None to go without acceleration.

        Coordinates should be free of constraints and of units; `reference` is a nearby model
        to take scales from.
        """
        return None

    def from_vector(self, vector: np.ndarray) -> Self | None:
        """Undo `to_vector`, with this model as the reference. Return None if it is not valid."""
        return None

    @property
    def log_prior(self) -> float:
        """What the objective has beside the log-likelihood."""
        return 0.0

    @property
    def is_monotone(self) -> bool:
        """Whether a step is sure not to lower the objective."""
        return True

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return 1

    def work(self, data: Any) -> float:
        """Return a rough count of the vector operations in a pass over `data`."""
        return 0.0

    def nat(self, data: Any) -> float:
        """Return how much of the objective to take as one nat of evidence."""
        return 1.0

    def rounding(self, data: Any, objective: float) -> float:
        """Return the rounding error to expect in the objective."""
        return 1e-14 * abs(objective)

    def collapse_penalty(self, statistics: Statistics) -> float:
        """Return how much of the objective is owed to collapsed components."""
        return 0.0
