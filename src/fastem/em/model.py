"""What the loop asks of a model."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from ..storage.files import Storable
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

    def hastened(self, statistics: Statistics) -> Statistics:
        """Return the statistics that an accelerated fit is to maximise in place of these.

        They may give a longer step than EM's, which `shortened` must then be able to take back.
        """
        return statistics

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

    def size(self, data: Any) -> float:
        """Return how large the problem is, as about the number of terms that a pass adds up.

        A fit stops by a looser tolerance once its passes have covered very many terms. So this is
        part of what the answer is, and must not follow how fast any code happens to be.
        """
        return 0.0

    def nat(self, data: Any) -> float:
        """Return how much of the objective to take as one nat of evidence."""
        return 1.0

    def rounding(self, data: Any, objective: float) -> float:
        """Return the rounding error to expect in the objective."""
        return 1e-14 * abs(objective)

    def hidden_counts(self, statistics: Statistics) -> np.ndarray | None:
        """Return the total posterior of each hidden state, if the model has such.

        Where these repeat exactly, a change in the objective that is within rounding ends the fit.
        """
        return None

    def collapse_penalty(self, statistics: Statistics) -> float:
        """Return how much of the objective is owed to collapsed components."""
        return 0.0


class Estimable(Model, Storable):
    """A model that has all that an estimator, a search and a checkpoint ask for."""

    @property
    @abstractmethod
    def n_components(self) -> int:
        """The number of components, states or factors."""

    @property
    @abstractmethod
    def n_features(self) -> int | None:
        """The number of columns, if the parameters fix it."""

    @abstractmethod
    def arrange(self, data: Any) -> Any:
        """Check the data against the model, and return them as `expect` takes them."""

    @abstractmethod
    def log_likelihood(self, data: Any, best_only: bool = False) -> float:
        """Return the weighted total, over all hidden choices or over each item's best."""

    @abstractmethod
    def updated(self, statistics: Statistics) -> Self:
        """Maximise under statistics that a user supplied, which may be another model's."""

    @abstractmethod
    def diagnose(self, statistics: Statistics, data: Any) -> tuple[list[str], bool]:
        """Describe what is degenerate, and say whether something has collapsed.

        `data` is None if there are only the statistics.
        """

    def smoothed(self) -> Self:
        """Return a copy under which no valid data are quite impossible."""
        return self

    def work(self, data: Any) -> float:
        """Return the rough number of vector operations in a pass, which a search is charged."""
        return self.size(data)
