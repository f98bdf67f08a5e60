"""A uniform noise component, which absorbs outliers."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._core import Kernels
from ..data import Dataset
from ..data.checks import check_array, check_broadcast
from ..em.statistics import Statistics
from ..parameters.constraints import Mask, Probability, Real
from ..parameters.tree import Arrays, kinds
from ..summary import Listing
from .base import OWN_NAMES, Emission, Member, Names
from .compiled import CompiledEmission, log, odds_gradient
from .gaussian import Gaussian
from .regression import LinearGaussian

NAME = "noise_weights"
Family = TypeVar("Family", bound=Gaussian)
FIRST_WEIGHT = 0.1  # with less, a start's components keep the outliers that they were given
# A start is refitted to this share of each part's rows. Without that, a quarter of simulated fits
# with 10% to 30% of noise ended below the truth's optimum.
N_TRIMMINGS, KEPT = 2, 0.6


class SharedProbability(Probability):
    """One probability, which every component holds."""

    is_shared = True

    def independent(self, value: np.ndarray, is_free: Mask) -> np.ndarray:
        chosen = np.arange(len(value)) == 0
        return chosen if is_free is None else chosen & is_free

    def from_free(self, free: np.ndarray) -> np.ndarray:
        return super().from_free(free[:1]).repeat(len(free))


class WithNoise(CompiledEmission, Generic[Family]):
    """Adds uniform background noise to a family, so that outliers do not distort its components.

    Each row is noise with some probability, and otherwise comes from its component. The noise has
    the density of a uniform distribution over a box. As in mclust, rows outside the box get the
    same density, so they can also be classed as noise.

    Parameters
    ----------
    family : Gaussian, StudentT or FactorAnalyser
        The distribution of the other rows. In a fitted emission, this attribute holds the fitted
        family.
    noise_weights : float, optional
        The initial probability of noise. In a fitted emission it has shape (K,), with the same
        value for every component.
    bounds : array-like of shape (2, D), optional
        The lower and the upper corner of the box. By default, the range of the training data.

    References
    ----------
    Banfield and Raftery (1993). Model-based Gaussian and non-Gaussian clustering. Biometrics.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import Gaussian, WithNoise
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(5, 1, (450, 2)), rng.uniform(-50, 50, (50, 2))])
    >>> fitted = Mixture(WithNoise(Gaussian()), 1, random_state=0).fit(X).emission_
    >>> fitted.noise_weights.round(1), fitted.family.means.round()
    (array([0.1]), array([[5., 5.]]))
    """

    _kinds = {NAME: SharedProbability()}
    _keeps_unused = False
    family: Family
    noise_weights: np.ndarray
    bounds: np.ndarray

    def __init__(
        self,
        family: Family,
        *,
        noise_weights: ArrayLike | None = None,
        bounds: ArrayLike | None = None,
    ) -> None:
        self._keep_settings(locals())

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return kinds(self)

    def _children(self) -> dict[str, Emission]:
        if not isinstance(self.family, Gaussian) or isinstance(self.family, LinearGaussian):
            raise ValueError(
                f"WithNoise takes Gaussian(), StudentT() or FactorAnalyser(), not {self.family!r}."
            )
        return {"": self.family}

    def _with_children(self, children: Sequence[Emission]) -> Self:
        return self.replace(family=children[0])

    def _divide(self, statistics: Statistics, counts: np.ndarray) -> list[tuple]:
        return [(self.family, statistics.family, statistics.family.counts * (counts > 0))]

    def _members(self) -> list[Member]:
        return [Member(self.family, path=("family",))]

    def _with_frozen(self, masks: Mapping[str, np.ndarray]) -> Self:
        return self.replace(frozen={name: mask for name, mask in masks.items() if mask.all()})

    @property
    def n_components(self) -> int:
        return self.family.n_components

    @property
    def n_features(self) -> int | None:
        return self.family.n_features

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        family = self._children()[""].checked(n_components, n_features, names)
        weights, bounds, label = self.noise_weights, self.bounds, names.get(NAME, NAME)
        if weights is not None:
            weights = check_broadcast(label, weights, (n_components,)).copy()
            self._kinds[NAME].check(label, weights)
            if np.ptp(weights):
                raise ValueError(f"{label} must be the same for all components.")
        if bounds is not None:
            label = names.get("bounds", "bounds")
            bounds = check_array(label, bounds, (2, n_features or family.n_features))
            if not (bounds[0] < bounds[1]).all():
                raise ValueError(
                    f"{label} must be a lower corner and then an upper one, with lower < upper in "
                    "every column."
                )
        return self.replace(family=family, noise_weights=weights, bounds=bounds)

    def _listings(self, names: Sequence[str]) -> list[Listing]:
        noise = Listing("noise", self.noise_weights[:1, None], ["weight"], ["uniform"])
        return [noise, *self.family._listings(names)]

    # The data.

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        # Measure the box. A constant column gets the peak density of a Gaussian at the floor.
        family = self.family.prepare(frames, n_components)
        if self.bounds is not None:
            return self.replace(family=family)
        low, high = np.where(frames.ranges[0] <= frames.ranges[1], frames.ranges, 0)
        margins = np.where(low < high, 0, np.sqrt(np.pi * family.floor / 2))
        return self.replace(family=family, bounds=np.array([low - margins, high + margins]))

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        # Fit a partition, and then refit it to the rows that look least like noise.
        rows, X = frames.unordered(), frames.values()
        first = self.replace(noise_weights=np.full(n_components, FIRST_WEIGHT))
        family, sizes = self.family.start(frames, labels, n_components), np.bincount(labels)
        for _ in range(N_TRIMMINGS):
            leads = family.log_prob(X)[np.arange(len(X)), labels] - first._log_noise(X)
            order = np.lexsort((-leads, labels))
            ranks = np.arange(len(X)) - (sizes.cumsum() - sizes)[labels[order]]
            n_kept = np.maximum(KEPT * sizes, 2 * family._fewest_rows())
            kept = np.sort(order[ranks < n_kept[labels[order]]])
            family = self.family.start(rows.take(kept), labels[kept], n_components)
        return first.replace(family=family)

    # Scoring, summing and the update.

    def _box(self) -> np.ndarray:
        if self.bounds is None:
            raise ValueError("WithNoise needs its bounds: fit it, or pass bounds=(lower, upper).")
        return self.bounds

    def build_kernel(self, core: Kernels, has_missing: bool) -> "Kernels.Emission":
        inner = self.family.build_kernel(core, has_missing)
        return core.Noisy(inner, self.noise_weights, np.diff(self._box(), axis=0)[0])

    def unpack(self, totals: np.ndarray) -> Statistics:
        split = -2 * len(self.noise_weights)
        counts, noise = totals[split:].reshape(-1, 2).T
        return Statistics(counts=counts, noise=noise, family=self.family.unpack(totals[:split]))

    def _update(self, statistics: Statistics) -> Self:
        share = np.full(len(self.noise_weights), statistics.noise.sum() / statistics.counts.sum())
        return self.replace(
            noise_weights=self._kinds[NAME].kept_possible(share, self.noise_weights)
        )

    def gradient(self, statistics: Statistics) -> Arrays:
        others = statistics.counts - statistics.noise
        return {NAME: odds_gradient(statistics.noise, others, self.noise_weights)}

    def _log_noise(self, X: np.ndarray) -> np.ndarray:
        """Return log p(row, noise), (n,)."""
        return log(self.noise_weights[0]) - ~np.isnan(X) @ np.log(np.diff(self._box(), axis=0)[0])

    def _shared_out(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Take the noise out of the components' posteriors, (n, K), and put it in a last column."""
        totals = self.log_prob(X)
        own = np.exp(self.family.log_prob(X) + log(1 - self.noise_weights) - totals)
        noise = np.exp(self._log_noise(X)[:, None] - totals)
        return np.column_stack([posteriors * own, (posteriors * noise).sum(axis=1)])

    # Sampling and expected values.

    def _is_noise(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.random(len(components)) < self.noise_weights[components]

    def _draw(
        self, components: np.ndarray, is_noise: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        rows = self.family.sample(components, rng)
        low, high = self._box()
        rows[is_noise] = rng.uniform(low, high, rows[is_noise].shape)
        return rows

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._draw(components, self._is_noise(components, rng), rng)

    def expected_values(self) -> np.ndarray:
        means = self.family.means
        return means + self.noise_weights[:, None] * (self._box().mean(axis=0) - means)

    def _location(self) -> np.ndarray:
        return self.family.means

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        shared = self._shared_out(X, posteriors)
        filled = self.family.impute(X, np.ascontiguousarray(shared[:, :-1]))
        return np.where(np.isnan(X), filled + shared[:, -1:] * self._box().mean(axis=0), X)


def without_noise(emission: Emission) -> Any:
    """Return the family inside a `WithNoise`, and any other emission unchanged."""
    return emission.family if isinstance(emission, WithNoise) else emission
