"""Any hidden part under variational Bayes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..bayes.dirichlet import Dirichlet
from ..bayes.sticks import StickBreaking
from ..em.statistics import Statistics
from ..parameters.constraints import Mask, Real
from ..parameters.simplex import SIMPLEX
from ..parameters.tree import Arrays, Node
from ..storage.files import Storable
from .base import Hidden

LEAST_LOG = -700.0  # of a factor that float64 can hold

Belief = Dirichlet | StickBreaking


@dataclass(eq=False, repr=False)
class Posterior(Node, Storable):
    """The variational posterior of a hidden part's parameters.

    As a node of the tree, its parameters are its expected counts, normalised to sum to 1.

    Attributes
    ----------
    point : Hidden
        With the expected parameters.
    priors, beliefs : dict
        For each parameter, a distribution over the part's `as_table` of it.
    """

    point: Hidden
    priors: Mapping[str, Belief]
    beliefs: Mapping[str, Belief]

    def learnt(self, name: str) -> np.ndarray:
        """Return the counts that led from a parameter's prior to the belief about it."""
        return np.maximum(self.beliefs[name].counts - self.priors[name].counts, 0)

    def _after(self, counts: Mapping[str, np.ndarray]) -> Self:
        """Return the posterior of the priors and these tables of counts, but for what is frozen."""
        beliefs = dict(self.beliefs)
        beliefs |= {n: self.priors[n].after(counts[n]) for n in counts if n not in self.frozen}
        means = {name: self.point.from_table(name, own.mean) for name, own in beliefs.items()}
        return self.replace(beliefs=beliefs, point=self.point.replace(**means))

    def maximize(self, statistics: Statistics) -> Self:
        """Return the posterior that the statistics give."""
        counts = self.point.counts(statistics)
        return self._after({name: self.point.as_table(name, counts[name]) for name in self.priors})

    def in_expectation(self, offsets: np.ndarray) -> tuple[Hidden, dict[str, float]]:
        """Return the part that scores expected log-probabilities, plus each state's offset.

        Its parameters are factors of at most 1, which the kernels take in place of probabilities.
        Also return the logarithm that each parameter's factors leave out.
        """
        factors, tops = {}, {}
        for name, belief in self.beliefs.items():
            logs = self.point.from_table(name, belief.expected_log + offsets)
            tops[name] = float(logs.max())
            factors[name] = np.exp(np.maximum(logs - tops[name], LEAST_LOG)) * (logs > -np.inf)
        return self.point.replace(**factors), tops

    @property
    def log_prior(self) -> float:
        """Minus the KL divergence from the priors."""
        priors: Mapping[str, Any] = self.priors  # each is of its belief's kind
        return -sum(belief.divergence(priors[name]) for name, belief in self.beliefs.items())

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return dict.fromkeys(self.beliefs, SIMPLEX)

    def _own_arrays(self) -> Arrays:
        counts = {name: self.learnt(name).ravel() for name in self.beliefs}
        return {name: own / (own.sum() or 1) for name, own in counts.items()}

    def _with_own_arrays(self, arrays: Mapping[str, Any]) -> Self:
        counts = {name: self.learnt(name) for name in arrays}
        return self._after({n: c.sum() * arrays[n].reshape(c.shape) for n, c in counts.items()})

    def keep(self, name: str, updated: np.ndarray) -> np.ndarray:
        return updated  # `_after` leaves a frozen belief alone

    def _free_entries(self, name: str) -> Mask:
        return np.zeros(1, bool) if name in self.frozen else None

    def _n_free(self, name: str) -> int:
        return 0 if name in self.frozen else self.point._n_free(name)

    def _smoothed(self) -> Self:
        return self
