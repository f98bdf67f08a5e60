"""The weights of a mixture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..bayes.dirichlet import Dirichlet
from ..data import Dataset
from ..em.statistics import Statistics
from ..emissions.compiled import log_gradient
from ..parameters.simplex import SIMPLEX
from ..parameters.tree import Arrays
from .base import Hidden


@dataclass(eq=False, repr=False)
class Weights(Hidden):
    """Each row chooses its component by itself, with the same probabilities.

    Attributes
    ----------
    weights : ndarray of shape (K,)
    size : int
        K, while the weights are yet to be found.
    """

    unit = "component"
    nameable = ("weights",)
    parameters = {"weights": SIMPLEX}

    weights: np.ndarray = None  # type: ignore[assignment]
    size: int = 0
    priors: Mapping[str, Dirichlet] = field(default_factory=dict)

    @property
    def n_states(self) -> int:
        return self.size if self.weights is None else len(self.weights)

    def counts(self, statistics: Statistics) -> Arrays:
        # Where the rows of a group choose together, the group counts once.
        return {"weights": vars(statistics).get("group_counts", statistics.counts)}

    def n_draws(self, data: Dataset) -> dict[str, float]:
        return {"weights": data.total_weight}

    def _fitted(self, counts: np.ndarray) -> Self:
        is_free = self._free_entries("weights") if self.frozen else None
        return self.replace(weights=SIMPLEX.estimate(counts, self.weights, is_free))

    def maximize(self, statistics: Statistics) -> Self:
        counts = self.counts(statistics)["weights"]
        return self._fitted(self.prior("weights").added_to(counts) if self.priors else counts)

    def gradient(self, statistics: Statistics) -> Arrays:
        counts = self.prior("weights").added_to(self.counts(statistics)["weights"])
        return {"weights": log_gradient(counts, self.weights)}

    def adapted(self, statistics: Statistics, relevance: float, names: Sequence[str]) -> Self:
        """Adapt as Reynolds, Quatieri and Dunn (2000) do."""
        counts = self.counts(statistics)["weights"]
        shares = counts / np.maximum(counts + relevance, 1e-300)
        return self._fitted(shares * counts / counts.sum() + (1 - shares) * self.weights)

    def permuted(self, order: np.ndarray) -> Self:
        return self.replace(weights=self.weights[order])
