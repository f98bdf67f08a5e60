"""What variational mixtures and HMMs share."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from ..data.checks import check_names
from ..em.statistics import Statistics
from ..inference.model import LatentModel

LEAST_LOG = -700.0  # of a factor that float64 can hold


class VariationalModel(LatentModel):
    """A model whose E-step scores expected log-probabilities, and whose M-step gives a posterior.

    The statistics' `log_likelihood` is the bound's data term and `log_prior` is minus the KL
    divergence from the prior, so the loop's objective is the whole evidence lower bound.
    """

    may_have_empty_components = True

    @abstractmethod
    def beliefs(self) -> tuple[Any, ...]:
        """Return the emission's posterior, and then those of the model's own parameters."""

    @abstractmethod
    def priors(self) -> tuple[Any, ...]:
        """Return the priors, in the order of `beliefs`."""

    @abstractmethod
    def with_priors(self, *priors: Any) -> Self:
        """Return the same posterior, under other priors."""

    def as_prior(self) -> Self:
        """Return the model whose prior is this one's posterior."""
        return self.with_priors(*self.beliefs())

    @property
    def log_prior(self) -> float:
        pairs = zip(self.beliefs(), self.priors(), strict=True)
        return -sum(belief.divergence(prior) for belief, prior in pairs)

    @property
    def is_exchangeable(self) -> bool:
        """Whether nothing but its prior ties a component to a role."""
        return self.groups is None and not (self.frozen or self.emission.frozen)

    def _skipping(self, rounding: float) -> tuple[float, slice]:
        # The prior outweighs what skipping leaves out of a small count, so none needs a recount.
        return super()._skipping(rounding)[0], slice(0)  # type: ignore[safe-super]

    def adapted(self, statistics: Statistics, relevance: float, names: list[str]) -> Self:
        """Return the model with the named parameters of the emission moved towards the data."""
        check_names("parameters", names, list(self.emission.parameters))
        emission = self.emission.adapted(statistics.emission, statistics.counts, relevance, names)
        return self.replace(emission=emission)


def as_factors(logs: np.ndarray) -> tuple[np.ndarray, float]:
    """Return factors of at most 1, and the logarithm that they all leave out.

    The kernels take these in place of probabilities. Only what is impossible becomes 0.
    """
    top = logs.max()
    return np.exp(np.maximum(logs - top, LEAST_LOG)) * (logs > -np.inf), float(top)
