"""Emissions whose parameters have a posterior.

Used as ordinary emissions they are point estimates. `in_expectation` is what the E-step scores.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..bayes.dirichlet import Dirichlet
from ..bayes.normal import Normal
from ..em.statistics import Statistics
from ..parameters import matrices
from ..parameters.constraints import POSITIVE, Mask, Real
from .base import OWN_NAMES, Collapse, Emission, Names
from .categorical import Categorical
from .compiled import cached
from .floors import fewest_rows
from .gaussian import Gaussian
from .predictive import predictive_emission

ENOUGH_ROWS = 20  # to estimate a variance
SWAMPED = 3  # times the variance of a component's own rows


class VariationalEmission(Emission):
    """An emission that holds a `posterior` beside its `prior`, each for all K components."""

    prior: Any
    posterior: Any
    counts: Any  # the rows that each component has learnt from, (K,)
    _keeps_unused = False  # it returns to its prior

    def in_expectation(self) -> tuple[Self, np.ndarray]:
        """Return an emission and offsets, (K,), that add up to the expected log-density."""
        raise NotImplementedError

    @property
    def log_prior(self) -> float:
        """Minus the KL divergence from the prior, which makes the objective the evidence bound."""
        return -self.posterior.divergence(self.prior)


class VariationalGaussian(VariationalEmission, Gaussian):
    """Gaussians under a normal-Wishart posterior.

    Attributes
    ----------
    means, covariances : ndarray
        The expected means, and the inverses of the expected precisions.
    mean_precisions, dofs : ndarray of shape (K,)
        How many rows the beliefs about these are worth.
    """

    mean_precisions: np.ndarray
    dofs: np.ndarray

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return {**super().parameters, "mean_precisions": POSITIVE, "dofs": POSITIVE}

    @property
    def posterior(self) -> Normal:
        """The distribution of each component's parameters."""
        scale = np.ascontiguousarray((self.covariances.T * self.dofs).T)
        return self.prior.replace(
            mean=self.means, mean_precision=self.mean_precisions, dof=self.dofs, scale=scale
        )

    @property
    @cached
    def predictive(self) -> Emission:
        """The distribution of each component's next row."""
        return predictive_emission(self.posterior)

    @property
    def counts(self) -> np.ndarray:
        """The rows that each component has learnt from, (K,)."""
        return self.mean_precisions - self.prior.mean_precision

    @property
    def is_swamped(self) -> np.ndarray:
        """Which components, (K,), the prior makes far wider than their many rows."""
        rows, variances = (self.dofs - self.prior.dof)[:, None], matrices.diagonal(self.covariances)
        own = matrices.diagonal(self.posterior.scale - self.prior.scale)
        has_spread = (rows >= ENOUGH_ROWS) & (own > 2 * rows * self.floors)
        return (has_spread & (rows * variances > SWAMPED * own)).any(axis=1)

    @property
    def floors(self) -> np.ndarray:
        """The floors, raised so that the posterior's scale matrix has a Cholesky factor."""
        if self.is_diagonal:
            return super().floors
        return np.maximum(
            super().floors, matrices.WORST_CONDITION * matrices.diagonal(self.covariances)
        )

    def _n_free(self, name: str) -> int:
        return super()._n_free(name) if name in ("means", "covariances") else 0

    def in_expectation(self) -> tuple[Self, np.ndarray]:
        return self, -self.posterior.uncertainty_cost

    def _imaginary_rows(self, prior: Normal) -> np.ndarray:
        return prior.dof / prior.n_tied

    def _update(self, statistics: Statistics) -> Self:
        if self.reg_covar:  # scikit-learn adds it to the data's variance, not the posterior's
            statistics = statistics.replace(second=statistics.second.copy())
            matrices.diagonal(statistics.second)[...] += self.reg_covar * statistics.counts[:, None]
        mean_precisions, dofs = self.prior.counts_after(statistics.counts)
        means, covariances = self.estimate(statistics)
        return self.replace(
            means=means, mean_precisions=mean_precisions, covariances=covariances, dofs=dofs
        ).bounded()

    def bounded(self) -> Self:
        """Also keep the degrees of freedom at least the prior's, which extrapolation may not."""
        if (self.dofs < self.prior.dof).any():
            dofs = self.keep("dofs", np.maximum(self.dofs, self.prior.dof))
            return Gaussian.bounded(self.replace(dofs=dofs))
        return super().bounded()

    def _with_frozen(self, masks: Mapping[str, np.ndarray]) -> Self:
        masks = super()._with_frozen(masks).frozen
        follows = {"means": "mean_precisions", "covariances": "dofs"}
        followers = {follows[name]: mask for name, mask in masks.items() if name in follows}
        return self.replace(frozen={**masks, **followers})

    def _collapse(self, statistics: Statistics) -> Collapse | None:
        """Detect collapse in the rows alone. The evidence bound already penalises it."""
        alone = Gaussian(self.covariance_type, means=self.means)  # without the prior
        alone.floor, alone.detail, alone.is_widened = self.floor, self.detail, self.is_widened
        alone.covariances = alone.estimate(statistics)[1]
        with np.errstate(all="ignore"):
            if (found := alone._collapse(statistics)) is None:
                return None
        found.flatness[:-1] *= statistics.counts[:, None] > fewest_rows(self)
        return Collapse(found.flatness, 0.0)

    def survived_float32(self, statistics: Statistics) -> np.ndarray | bool:
        """Count the prior's scatter too, which outweighs the rounding of a few rows'."""
        return super().survived_float32(
            statistics.replace(second=statistics.second + self.prior.scale)
        )


class VariationalCategorical(VariationalEmission, Categorical):
    """Symbols under a Dirichlet posterior, whose `concentrations` are (K, D, M)."""

    parameters = {"concentrations": POSITIVE}  # type: ignore[dict-item]
    is_in_expectation = False

    def __init__(self, concentrations: np.ndarray, prior: Dirichlet) -> None:
        self.concentrations, self.prior = concentrations, prior
        self.n_symbols = concentrations.shape[2]

    @property
    def posterior(self) -> Dirichlet:
        """The distribution of each component's probabilities."""
        return self.prior.replace(concentration=self.concentrations)

    @property
    @cached
    def probabilities(self) -> np.ndarray:  # type: ignore[override]
        """The expected probabilities."""
        return self.posterior.mean

    @property
    def counts(self) -> np.ndarray:
        """The rows that each component has learnt from, (K,)."""
        return (self.concentrations - self.prior.concentration).sum(axis=2).max(axis=1)

    def _n_free(self, name: str) -> int:
        return self.concentrations[..., 1 : self.n_symbols].size * (name not in self.frozen)

    def _free_entries(self, name: str) -> Mask:
        return Emission._free_entries(self, name)

    def _is_monotone(self) -> bool:
        return True

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        return Emission.checked(self, n_components, n_features, names)

    def in_expectation(self) -> tuple[Self, np.ndarray]:
        return self.replace(is_in_expectation=True), np.zeros(self.n_components)

    def _scores(self) -> np.ndarray:
        return self.posterior.expected_log if self.is_in_expectation else super()._scores()

    def _update(self, statistics: Statistics) -> Self:
        return self.replace(concentrations=self.prior.posterior(statistics).concentration)

    def _blended(self, other: Self, shares: np.ndarray, names: Sequence[str]) -> Self:
        """Move the expected probabilities, and stay as sure of them."""
        totals = self.concentrations.sum(axis=2, keepdims=True)
        rescaled = other.replace(concentrations=totals * other.probabilities)
        return super()._blended(rescaled, shares, names)
