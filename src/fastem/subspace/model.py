"""The part of the EM interface that the three subspace models share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from .._core.blas import serial_blas
from ..data.checks import require_all
from ..em.model import Estimable
from ..em.statistics import Statistics
from ..parameters import matrices
from ..parameters.coordinates import Coordinates
from ..parameters.tree import Node, count_free
from .parameters import FactorSums, Subspace
from .pooled import PooledPosterior

MOST_ACCELERATED = 1 << 24  # loadings; acceleration holds some fifteen copies of them


@dataclass(eq=False, kw_only=True)
class SubspaceModel(Node, Estimable):
    """A `Subspace` under EM. Subclasses say what the items are, and do the E-step."""

    least_count: ClassVar[float] = 0.0  # a block needs more observations to be fitted

    subspace: Subspace
    minimum_divergence: bool
    accelerate: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # nothing cached

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return replace(self, **changes)

    def _children(self) -> Mapping[str, Subspace]:
        return {"": self.subspace}

    def _with_children(self, children: Sequence[Subspace]) -> Self:
        return self.replace(subspace=children[0])

    @property
    def n_components(self) -> int:
        return self.subspace.rank

    @property
    def n_features(self) -> int:
        return self.subspace.loadings.shape[1]

    @property
    def n_parameters(self) -> int:
        return count_free(self)

    @property
    def may_jump(self) -> bool:
        """Whether to use `noise_jump`, after which plain EM could not move a column's loadings."""
        return self.accelerate and self.minimum_divergence

    @cached_property
    def pooled_posterior(self) -> PooledPosterior:
        """The posterior of fully observed items, for a model with one block."""
        with serial_blas:
            return PooledPosterior(self.subspace)

    def log_likelihood(self, data: object, best_only: bool = False) -> float:
        """Return the total. `best_only` has no effect, as there is no discrete latent variable."""
        return float(self.expect(data).log_likelihood)

    @serial_blas
    def maximize(self, statistics: Statistics) -> Self:
        subspace = self.subspace.maximize(statistics, self.minimum_divergence, self.least_count)
        return self.replace(subspace=subspace)

    def updated(self, statistics: Statistics) -> Self:
        (K, D, R), size = self.subspace.loadings.shape, self.subspace.table_size
        layout = {"log_likelihood": (), "weight": (), "counts": (K,), "factors": (size,)}
        layout |= {"moments": (K, size), "cross": (K, D, R + 1)}
        layout["scatter"] = self.subspace.noise.covariances.shape
        if not isinstance(statistics, FactorSums) or statistics.layout() != layout:
            raise ValueError(
                f"The statistics, {statistics}, come from a model of another kind or size. "
                "Compute them with this model's accumulate."
            )
        for name, value in vars(statistics).items():
            require_all(np.isfinite(value), f"statistics.{name}", np.asarray(value), "finite")
        if not statistics.weight > 0:
            raise ValueError("The statistics hold no data. Accumulate some before calling update.")
        return self.maximize(statistics)

    @cached_property
    def _coordinates(self) -> Coordinates[Self]:
        return Coordinates(self.replace())  # of a copy, as a cycle would keep the arrays alive

    def to_vector(self, reference: Self) -> np.ndarray | None:
        if self.subspace.loadings.size > MOST_ACCELERATED:
            return None
        return reference._coordinates.to_vector(self)

    @serial_blas
    def from_vector(self, vector: np.ndarray) -> Self | None:
        return self._coordinates.from_vector(vector)

    def rounding(self, data: Any, objective: float) -> float:
        # The noise's term and the factors' evidence cancel, by the ratio of signal to noise.
        noise, variances = self.subspace.noise, self.subspace.variances()
        ratio = (variances * matrices.diagonal(noise.whitening) ** 2).sum(axis=1).mean()
        return 2.0**-51 * (abs(objective) + data.total_weight * ratio)
