"""A mixture of Gaussians under variational Bayes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..data import Dataset
from ..em.statistics import Statistics
from ..inference.mixture import MixtureModel
from ..inference.scorer import Scorer
from ..parameters.constraints import SIMPLEX, normalized
from ..variational.model import VariationalModel, as_factors


@dataclass(eq=False, kw_only=True)
class VariationalMixtureModel(VariationalModel, MixtureModel):
    """A posterior over a mixture's weights and Gaussians. Its `weights` are the expected ones.

    Attributes
    ----------
    proportions, proportions_prior : Dirichlet or StickBreaking
        The beliefs about the weights.
    """

    proportions: Any
    proportions_prior: Any

    def _with_counts(self, counts: np.ndarray, **changes: Any) -> Self:
        proportions = self.proportions_prior.after(counts)
        return self.replace(proportions=proportions, weights=proportions.mean, **changes)

    def beliefs(self) -> tuple[Any, ...]:
        return self.emission.posterior, self.proportions

    def priors(self) -> tuple[Any, ...]:
        return self.emission.prior, self.proportions_prior

    def with_priors(self, *priors: Any) -> Self:
        emitted, proportions = priors
        emission = self.emission.replace(prior=emitted)
        return self.replace(emission=emission, proportions_prior=proportions)

    def maximize(self, statistics: Statistics) -> Self:
        emission = self.emission.maximize(statistics.emission, statistics.counts)
        return self._with_counts(statistics.counts, emission=emission)

    @property
    def _counts(self) -> np.ndarray:
        """The rows behind each weight."""
        # A process's concentration is a pair, whose first counts the rows that stop there.
        now = np.atleast_2d(self.proportions.concentration)[0]
        before = np.atleast_2d(self.proportions_prior.concentration)[0]
        return np.maximum(now - before, 0)

    def _roots(self) -> np.ndarray:
        return np.sqrt(normalized(self._counts, self.weights))

    def _with_roots(self, roots: np.ndarray) -> Self:
        return self._with_counts(self._counts.sum() * SIMPLEX.from_free(roots))

    # Which component a row belongs to.

    def _in_expectation(self) -> tuple[MixtureModel, float]:
        """Return the mixture that gives the expected log-probabilities, less a constant."""
        emission, offsets = self.emission.in_expectation()
        weights, constant = as_factors(self.proportions.expected_log + offsets)
        return self._plain(weights, emission), constant

    def _plain(self, weights: np.ndarray, emission: Any) -> MixtureModel:
        return MixtureModel(weights=weights, emission=emission, groups=self.groups)

    def _skipping(self, rounding: float) -> tuple[float, slice]:
        # Empty components must not make the pass keep posteriors that matter to no other.
        occupied = self.weights[self._counts >= min(1, self._counts.max())]
        return VariationalModel._skipping(self.replace(weights=occupied), rounding)

    def _sum_up(self, scorer: Scorer, threshold: float) -> Statistics:
        mixture, constant = self._in_expectation()
        statistics = mixture._sum_up(scorer, threshold)
        total = statistics.log_likelihood + constant * statistics.weight
        return statistics.replace(log_likelihood=total)

    def posteriors(self, frames: Dataset, output: str = "posteriors") -> np.ndarray:
        return self._in_expectation()[0].posteriors(frames, output)

    # How likely a new row is.

    @property
    def predictive(self) -> MixtureModel:
        """The mixture of t distributions that is left when the parameters are integrated out."""
        return self._plain(self.weights, self.emission.predictive)

    def log_densities(self, frames: Dataset) -> np.ndarray:
        return self.predictive.log_densities(frames)

    def log_likelihood(self, frames: Dataset, best_only: bool = False) -> float:
        return self.predictive.log_likelihood(frames, best_only)

    def log_joint(self, X: np.ndarray) -> np.ndarray:
        return self.predictive.log_joint(X)

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.predictive.draw(components, rng)
