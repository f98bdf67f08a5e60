"""A mixture as an emission."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .._core import Kernels, kernels
from ..bayes.dirichlet import FLAT, Dirichlet
from ..data import Dataset
from ..data.checks import check_array, check_integer
from ..data.dataset import part
from ..em.statistics import Statistics
from ..parameters.constraints import Real
from ..parameters.simplex import SIMPLEX
from ..parameters.tree import Arrays, kinds
from ..summary import Listing
from .base import OWN_NAMES, Emission, Member, Names, require_emission
from .clustering import Clusterer
from .compiled import CompiledEmission, log, log_gradient
from .members import views

Family = TypeVar("Family", bound=Emission)


class MixtureOf(CompiledEmission, Generic[Family]):
    """A mixture of M distributions in each state. With Gaussians, an HMM of these is a GMM-HMM.

    Parameters
    ----------
    components : Emission
        The family. It holds all K * M distributions: the M of state 0, then the M of state 1, and
        so on. A "tied" covariance is shared within each state.
    n_mix : int, default=1
        M, the number of distributions in each state's mixture.
    weights : array-like of shape (K, M), optional
        Initial mixture weights.

    References
    ----------
    Rabiner (1989). A tutorial on hidden Markov models and selected applications in speech
    recognition. Proceedings of the IEEE.

    Examples
    --------
    >>> from fastem import HMM
    >>> from fastem.emissions import Gaussian, MixtureOf
    >>> X = np.random.default_rng(0).normal([[0], [6]] * 50 + [[20], [26]] * 50)
    >>> fitted = HMM(MixtureOf(Gaussian(), n_mix=2), 2, random_state=0).fit(X).emission_
    >>> fitted.weights.shape, fitted.components.means.shape
    ((2, 2), (4, 1))
    """

    _kinds = {"weights": SIMPLEX}
    prior: Dirichlet = FLAT  # on the weights
    components: Family
    n_mix: int
    weights: np.ndarray

    def __init__(
        self, components: Family, n_mix: int = 1, *, weights: ArrayLike | None = None
    ) -> None:
        self._keep_settings(locals())

    @property
    def _group_size(self) -> int:  # type: ignore[override]
        return self.n_mix

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return kinds(self)

    @property
    def _is_compiled(self) -> bool:  # type: ignore[override]
        return self.components._is_compiled

    def _children(self) -> dict[str, Emission]:
        return {"": require_emission(self.components, "components")}

    def _with_children(self, children: Sequence[Emission]) -> Self:
        return self.replace(components=children[0])

    def _divide(self, statistics: Statistics, counts: np.ndarray) -> list[tuple]:
        own_counts = statistics.mix_counts * (counts > 0)[:, None]
        return [(self.components, statistics.components, own_counts.ravel())]

    def _members(self) -> list[Member]:
        return [
            Member(family, span, self.n_mix * n_mix, ("components", *path))
            for family, span, n_mix, path in self.components._members()
        ]

    def _tied_within(self, size: int | None) -> Self:
        return self  # its components are tied within its own mixtures

    @property
    def n_features(self) -> int | None:
        return self.components.n_features

    @property
    def memory(self) -> int:  # type: ignore[override]
        return self.components.memory

    @property
    def log_prior(self) -> float:
        return self.prior.log_kernel(self.weights) + self.components.log_prior

    def _is_monotone(self) -> bool:
        return self.prior.is_bounded

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        M, weights = check_integer("n_mix", self.n_mix, 1), self.weights
        if "weights" in kinds(self._children()[""]):
            raise ValueError(
                "A MixtureOf cannot hold another MixtureOf. Use one, with a larger n_mix."
            )
        if weights is not None:
            weights = check_array(names.get("weights", "weights"), weights, (n_components, M))
            SIMPLEX.check(names.get("weights", "weights"), weights)
        components = self.components.checked(n_components * M, n_features, names)
        return self.replace(weights=weights, components=components._tied_within(M))

    def _listings(self, names: Sequence[str]) -> list[Listing]:
        rows = [f"{k}.{m}" for k, m in np.ndindex(self.weights.shape)]
        labelled = (table._replace(rows=rows) for table in self.components._listings(names))
        return [Listing("weights", self.weights, range(self.n_mix)), *labelled]

    # The data.

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        return self.replace(components=self.components.prepare(frames, n_components * self.n_mix))

    def arrange(self, frames: Dataset) -> Dataset:
        return self.components.arrange(frames)

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        # Divide each part of the partition by k-means, and fit the pieces.
        view, pieces = views(self, frames.values())[0], labels * self.n_mix
        rng = np.random.default_rng(0)  # a fixed seed will do, as the partition is already random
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

    # Scoring and summing.

    def _shares(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each mixture's log-density, (n, K), and the posteriors within it, (n, K, M)."""
        joint = self.components.log_prob(X).reshape(len(X), -1, self.n_mix) + log(self.weights)
        total = scipy.special.logsumexp(joint, axis=2)
        return total, np.exp(joint - np.nan_to_num(total)[:, :, None])

    def _shared_out(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Return the components' posteriors, (n, K M), given the mixtures', (n, K)."""
        return (posteriors[:, :, None] * self._shares(X)[1]).reshape(len(X), -1)

    def log_prob(self, X: np.ndarray) -> np.ndarray:
        return super().log_prob(X) if self._is_compiled else self._shares(X)[0]

    def accumulate(self, X: np.ndarray, posteriors: np.ndarray) -> Statistics:
        if self._is_compiled:
            return super().accumulate(X, posteriors)
        shared = self._shared_out(X, posteriors)
        return self._wrap(self.components.accumulate(X, shared), shared.sum(axis=0))

    def _wrap(self, inner: Statistics, counts: np.ndarray) -> Statistics:
        counts = counts.reshape(-1, self.n_mix)
        return Statistics(counts=counts.sum(axis=1), mix_counts=counts, components=inner)

    def build_kernel(self, core: Kernels, has_missing: bool) -> "Kernels.Emission":
        inner = cast(CompiledEmission, self.components).build_kernel(core, has_missing)
        return core.Nested(inner, log(self.weights))

    def unpack(self, totals: np.ndarray) -> Statistics:
        inner = cast(CompiledEmission, self.components).unpack(totals)
        return self._wrap(inner, inner.counts)

    def _update(self, statistics: Statistics) -> Self:
        counts = self.prior.added_to(statistics.mix_counts)
        return self.replace(weights=SIMPLEX.estimate(counts, self.weights))

    def gradient(self, statistics: Statistics) -> Arrays:
        return {"weights": log_gradient(self.prior.added_to(statistics.mix_counts), self.weights)}

    # Sampling and expected values.

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        cumulative = np.cumsum(self.weights, axis=1, dtype=float)
        within = kernels().choose(cumulative, components, rng.random(len(components)))
        return self.components.sample(components * self.n_mix + within, rng)

    def _averaged(self, values: np.ndarray | None) -> np.ndarray | None:
        if values is None:
            return None
        return np.einsum(
            "km,kmj->kj", self.weights, np.reshape(values, (*np.shape(self.weights), -1))
        )

    def expected_values(self) -> np.ndarray | None:
        return self._averaged(self.components.expected_values())

    def _location(self) -> np.ndarray | None:
        return self._averaged(self.components._location())

    def _forecast(self, states: np.ndarray, transmat: Any, recent: np.ndarray) -> np.ndarray | None:
        """Forecast the chain whose states are the pairs of a state and a component."""
        K, M = self.weights.shape
        owners, pairs = np.arange(K * M) // M, np.arange(K * M)
        into = scipy.sparse.csr_array((self.weights.ravel(), (owners, pairs)))
        moves = scipy.sparse.csr_array(transmat)[owners] @ into if self.memory else None
        return self.components._forecast(states @ into, moves, recent)

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        return self.components.impute(X, self._shared_out(X, posteriors))


def single_components(emission: Emission) -> Emission:
    """Return the family of a mixture's components, and any other emission as it is."""
    return emission.components._tied_within(None) if isinstance(emission, MixtureOf) else emission
