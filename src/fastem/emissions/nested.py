"""A mixture as an emission."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, Self

import numpy as np
import scipy

from .._core import Kernels, kernels
from ..bayes.dirichlet import FLAT, Dirichlet
from ..data import Dataset
from ..data.checks import check_array, check_integer
from ..data.dataset import part
from ..em.statistics import Statistics
from ..parameters.constraints import SIMPLEX, Real, normalized
from ..summary import Listing
from .base import Arrays, Emission
from .clustering import Clusterer
from .compiled import CompiledEmission, log


def _of_components(name: str) -> Any:
    return property(attrgetter(f"components.{name}"))


class MixtureOf(CompiledEmission):
    """Each of the K distributions is a mixture of M; with Gaussians, that makes a GMM-HMM.

    Parameters
    ----------
    components : Emission
        Holds all K M components, those of the first mixture first. A tied covariance is
        shared within each mixture.
    n_mix : int
        M.
    weights : array-like of shape (K, M), optional
    """

    prior: Dirichlet = FLAT  # on the weights

    def __init__(self, components: Any, n_mix: int = 1, *, weights: Any = None) -> None:
        self.components = components
        self.n_mix = n_mix
        self.weights = weights

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return {"weights": SIMPLEX, **Emission.require(self.components, "components").parameters}

    def _grouped(self, arrays: Arrays) -> Arrays:
        """Reshape the components' arrays from (K M, ...) to (K, M, ...)."""
        return {
            name: np.reshape(a, (-1, self.n_mix, *np.shape(a)[1:])) for name, a in arrays.items()
        }

    def arrays(self) -> Arrays:
        own = {} if self.weights is None else {"weights": self.weights}
        return own | self._grouped(self.components.arrays())

    def tables(self, names: Sequence[str]) -> list[Listing]:
        rows = [f"{k}.{m}" for k, m in np.ndindex(self.weights.shape)]
        inner = (table._replace(rows=rows) for table in self.components.tables(names))
        return [Listing("weights", self.weights, range(self.n_mix)), *inner]

    def with_arrays(self, arrays: Mapping[str, Any]) -> Self:
        inner = {
            name: None if a is None else a.reshape(-1, *a.shape[2:])
            for name, a in arrays.items()
            if name != "weights"
        }
        weights = arrays.get("weights", self.weights)
        return self.replace(weights=weights, components=self.components.with_arrays(inner))

    def checked(
        self, n_components: int, n_features: int | None = None, names: Mapping[str, str] = {}
    ) -> Self:
        M, weights = check_integer("n_mix", self.n_mix, 1), self.weights
        if "weights" in self.components.parameters:
            raise ValueError("A mixture of mixtures is one larger mixture: raise n_mix instead.")
        if weights is not None:
            weights = check_array(names.get("weights", "weights"), weights, (n_components, M))
            SIMPLEX.check(names.get("weights", "weights"), weights)
        components = self.components.checked(n_components * M, n_features, names)
        return self.replace(weights=weights, components=components.tied_within(M))

    def freeze(self, frozen: Mapping[str, np.ndarray]) -> Self:
        inner = {name: np.repeat(a, self.n_mix) for name, a in frozen.items() if name != "weights"}
        return self.replace(frozen=frozen, components=self.components.freeze(inner))

    def restored(self, other: Self) -> Self:
        components = self.components.restored(other.components)
        return other.replace(weights=self.keep("weights", other.weights), components=components)

    def _shares(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each mixture's log-density, (n, K), and the posteriors within it, (n, K, M)."""
        joint = self.components.log_prob(X).reshape(len(X), -1, self.n_mix) + log(self.weights)
        total = scipy.special.logsumexp(joint, axis=2)
        return total, np.exp(joint - np.nan_to_num(total)[:, :, None])

    def _shared_out(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Return the components' posteriors, (n, K M), given the mixtures', (n, K)."""
        return (posteriors[:, :, None] * self._shares(X)[1]).reshape(len(X), -1)

    def log_prob(self, X: np.ndarray) -> np.ndarray:
        return super().log_prob(X) if self.is_compiled else self._shares(X)[0]

    def accumulate(self, X: np.ndarray, posteriors: np.ndarray) -> Statistics:
        if self.is_compiled:
            return super().accumulate(X, posteriors)
        shared = self._shared_out(X, posteriors)
        return self._wrap(self.components.accumulate(X, shared), shared.sum(axis=0))

    def _wrap(self, inner: Statistics, counts: np.ndarray) -> Statistics:
        counts = counts.reshape(-1, self.n_mix)
        return Statistics(counts=counts.sum(axis=1), mix_counts=counts, components=inner)

    def build_kernel(self, core: Kernels, has_missing: bool) -> Any:
        return core.Nested(self.components.build_kernel(core, has_missing), log(self.weights))

    def unpack(self, totals: np.ndarray) -> Statistics:
        inner = self.components.unpack(totals)
        return self._wrap(inner, inner.counts)

    def update(self, statistics: Statistics) -> Self:
        counts = statistics.mix_counts
        return self.replace(
            weights=normalized(self.prior.added_to(counts), self.weights),
            components=self.components.maximize(statistics.components, counts.ravel()),
        )

    def adapted(
        self, statistics: Statistics, counts: np.ndarray, relevance: float, names: list[str]
    ) -> Self:
        inner = [name for name in names if name != "weights"]
        components = self.components.adapted(
            statistics.components, statistics.mix_counts.ravel(), relevance, inner
        )
        if "weights" not in names:
            return self.replace(components=components)
        weights = normalized(statistics.mix_counts + relevance * self.weights, self.weights)
        return self.replace(components=components, weights=self.keep("weights", weights))

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        """Divide each part of the partition by k-means, and fit the pieces."""
        view = self.views(frames.values())[0]
        pieces = labels * self.n_mix
        rng = np.random.default_rng(0)  # the partition has had its share of chance
        for k in np.unique(labels):
            rows = np.flatnonzero(labels == k)
            clusterer = Clusterer(view[rows], part(frames.weights, rows))
            pieces[rows] += clusterer.best_of(3, self.n_mix, rng)
        n_pieces = n_components * self.n_mix
        counts = 1.0 + np.bincount(pieces, minlength=n_pieces).reshape(-1, self.n_mix)
        return self.replace(
            weights=counts / counts.sum(axis=1, keepdims=True),
            components=self.components.start(frames, pieces, n_pieces),
        )

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        within = kernels().choose(
            self.weights.cumsum(axis=1), components, rng.random(len(components))
        )
        return self.components.sample(components * self.n_mix + within, rng)

    def expected_values(self) -> np.ndarray | None:
        values = self.components.expected_values()
        if values is None:
            return None
        return np.einsum("km,kmj->kj", self.weights, values.reshape(*self.weights.shape, -1))

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        return self.components.impute(X, self._shared_out(X, posteriors))

    def collapse(self, statistics: Statistics) -> np.ndarray | None:
        """Return the collapse of each mixture's flattest component."""
        inner = self.components.collapse(statistics.components)
        if inner is None:
            return None
        grouped = inner[:-1].reshape(*self.weights.shape, -1)
        flattest = grouped.sum(axis=2).argmax(axis=1)
        return np.vstack([grouped[range(len(grouped)), flattest], inner[-1]])

    def degrees_of_freedom(self, name: str) -> int:
        if name == "weights":
            return super().degrees_of_freedom(name)
        return self.components.degrees_of_freedom(name)

    @property
    def log_prior(self) -> float:
        return self.prior.log_kernel(self.weights) + self.components.log_prior

    @property
    def is_monotone(self) -> bool:
        return self.components.is_monotone and self.prior.is_bounded

    # The rest is the components' business.

    is_compiled = _of_components("is_compiled")
    allows_gaps = _of_components("allows_gaps")
    memory = _of_components("memory")
    n_features = _of_components("n_features")
    tolerates_float32 = _of_components("tolerates_float32")
    conditioning = _of_components("conditioning")
    arrange = _of_components("arrange")
    restore_columns = _of_components("restore_columns")
    views = _of_components("views")
    remarks = _of_components("remarks")

    def survived_float32(self, statistics: Statistics) -> bool:
        return self.components.survived_float32(statistics.components)

    def collapse_penalty(self, statistics: Statistics) -> float:
        return self.components.collapse_penalty(statistics.components)

    def cost(self, n_features: int) -> float:
        return self.n_mix * self.components.cost(n_features)

    def bounded(self) -> Self:
        return self.replace(components=self.components.bounded())

    def pivoted(self, sign: int) -> Self:
        return self.replace(components=self.components.pivoted(sign))

    def resolved(self, frames: Dataset) -> Self:
        return self.replace(components=self.components.resolved(frames))

    def units(self) -> Arrays:
        return self._grouped(self.components.units())

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        return self.replace(components=self.components.prepare(frames, n_components * self.n_mix))
