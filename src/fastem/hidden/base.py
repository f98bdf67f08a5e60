"""The base class of hidden parts: the distributions of the latent states."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from ..bayes.dirichlet import FLAT, Dirichlet
from ..data import Dataset
from ..em.statistics import Statistics
from ..parameters.tree import Arrays, Node
from ..storage.files import Storable

if TYPE_CHECKING:
    from .logit import Logit


class Hidden(Node, Storable, ABC):
    """The distribution of the hidden choice among K states, with its own M-step.

    `maximize` gives the maximum-likelihood estimate, or with `priors` the MAP estimate. `Posterior`
    turns any such part into a variational one. A parameter is None until a start has found it.

    Attributes
    ----------
    priors : dict
        A Dirichlet for some of the parameters, shaped as that is.
    """

    unit: ClassVar[str]  # what to call a state
    nameable: ClassVar[tuple[str, ...]]  # the parameters that `frozen` and `adapt` may name
    priors: Mapping[str, Dirichlet] = {}

    @property
    def gates(self) -> Mapping[str, "Logit"]:
        """The `Logit` that replaces each parameter that depends on covariates."""
        return vars(self).get("logits", {})

    @property
    @abstractmethod
    def n_states(self) -> int:
        """K."""

    @abstractmethod
    def counts(self, statistics: Statistics) -> Arrays:
        """Return the expected number of each event, shaped as the parameters are."""

    @abstractmethod
    def n_draws(self, data: Dataset) -> dict[str, float]:
        """Return the weighted number of draws from each parameter's distribution in these data."""

    @abstractmethod
    def maximize(self, statistics: Statistics) -> Self:
        """Return the part that best fits the statistics."""

    @abstractmethod
    def adapted(self, statistics: Statistics, relevance: float, names: Sequence[str]) -> Self:
        """Return the MAP estimate of some parameters, whose prior is worth `relevance` rows."""

    @abstractmethod
    def permuted(self, order: np.ndarray) -> Self:
        """Return the same part with its states in another order."""

    def gradient(self, statistics: Statistics) -> Arrays:
        """Return the derivatives of what `maximize` maximises, by each parameter that has them."""
        return {}

    def arrange(self, data: Dataset) -> Dataset:
        """Check that the data have what this part depends on, and return them as it needs them."""
        return data

    def findings(self, statistics: Statistics, nat: float) -> list[str]:
        """Return warnings about the fit. `nat` is the sample weight that counts as one row."""
        return []

    def as_table(self, name: str, values: np.ndarray) -> np.ndarray:
        """Lay out values for a parameter so that the last axis is the state that they lead to."""
        return values

    def from_table(self, name: str, table: np.ndarray) -> np.ndarray:
        """Undo `as_table`."""
        return table

    def prior(self, name: str) -> Dirichlet:
        """Return a parameter's prior, which is flat unless one was given."""
        return self.priors.get(name, FLAT)

    @property
    def log_prior(self) -> float:
        total = 0.0
        for name in self.priors:
            total += self.priors[name].log_kernel(getattr(self, name))
        return total

    def _is_monotone(self) -> bool:
        return all(prior.is_bounded for prior in self.priors.values())


def informative(**priors: Dirichlet) -> dict[str, Dirichlet]:
    """Return the priors that are not flat."""
    return {name: prior for name, prior in priors.items() if prior is not FLAT}
