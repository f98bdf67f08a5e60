"""Keeping Gaussians' variances above a floor, and telling when they rest on it."""

from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from .._core import kernels
from ..data import Dataset
from ..data.resolution import FLOOR_FRACTION, measure_resolution
from ..em.statistics import Statistics
from ..exceptions import CollapseError
from ..parameters import covariances as forms
from .compiled import CompiledEmission, cached

FINEST = 2.0**-44  # the least standard deviation that float64 resolves, relative to the mean
COLLAPSE_FEE = 10.0  # nats for each flat direction, beyond what the flatness itself gains
SCANT_FEE = 1e4  # where it is flat only for want of rows, any sound fit is to be preferred
NEAR = 0.9  # a floor's share of a variance, from which the two may touch


class Extremes(NamedTuple):
    """How near some Gaussians come to the limits of arithmetic, in any component and column."""

    least_precision: float  # on the diagonal of an inverse covariance
    most_precision: float
    offset: float  # the squared deviations by which a mean lies from 0
    collinearity: float  # by how much a variance exceeds what the other columns leave of it
    near_floor: list[int]  # the components that may touch the floor; the others surely do not


class Floored(CompiledEmission):
    """The part of `Gaussian` that knows of the floor."""

    covariance_type: str
    reg_covar: float | None
    means: np.ndarray
    covariances: np.ndarray
    floor: np.ndarray | None = None
    detail: np.ndarray | None = None  # the squared width of each column's finest structure
    least_variance: float | None = None  # replaces the floor for rounded data

    @abstractmethod
    def _moments(self, statistics: Statistics) -> tuple[Any, np.ndarray]:
        """Return the moments, and the counts by which to divide the scatter."""

    @abstractmethod
    def _estimate(self, statistics: Statistics) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and covariances that maximise the objective, before any floor."""

    @abstractmethod
    def _covariances_of(self, scatter: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Divide the scatter by the counts, pooling both over whatever shares a variance."""

    @property
    def is_diagonal(self) -> bool:
        """Whether the covariances are held as variances."""
        return forms.is_diagonal(self.covariance_type)

    @property
    @cached
    def whitening(self) -> np.ndarray:
        """The inverse lower Cholesky factors, or the inverse standard deviations."""
        return forms.whiten(self.covariances)

    @property
    def _is_free(self) -> np.ndarray:
        """Which components' covariances, (K,), are not frozen."""
        return ~self.frozen.get("covariances", np.zeros(len(self.means), bool))

    # The floor.

    def require_room_for(self, n_components: int, n_features: int) -> None:
        """Raise a MemoryError if there is no room to fit so many covariances."""
        self.require_room(n_components, *[n_features] * (1 if self.is_diagonal else 2))

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        """Measure the floor. A single component cannot exploit rounding, so it is left free."""
        self.require_room_for(n_components, frames.n_features)
        resolution = measure_resolution(frames)
        if self.least_variance is not None or n_components == 1:
            rounding = np.full(frames.n_features, self.least_variance or 0.0)
            resolution = resolution._replace(rounding=rounding)
        floor = resolution.floor
        if self.covariance_type == "spherical":
            varies = frames.ranges[0] < frames.ranges[1]
            counted = floor[varies] if np.count_nonzero(varies) else floor
            floor = np.full(len(floor), counted.sum() / len(counted))
        return self.replace(floor=floor, detail=resolution.detail)

    def with_floor(self, floor: Any) -> Self:
        """Return a copy with the floor of an earlier fit, if it still matches the columns."""
        return self.replace(floor=floor) if np.shape(floor) == np.shape(self.means)[1:] else self

    @property
    def _floors(self) -> np.ndarray:
        """The floor of each component, (K, D): the data's, or what float64 resolves at its mean."""
        least = np.square(FINEST * self.means)
        if self.covariance_type == "tied":
            least[...] = least.max(axis=0)
        elif self.covariance_type == "spherical":
            least[...] = least.max(axis=1, keepdims=True)
        return np.maximum(least, 1e-290 if self.floor is None else self.floor)

    @property
    @cached
    def _extremes(self) -> Extremes:
        floors = self._floors + self.reg_covar if self.reg_covar else self._floors
        variances = forms.diagonal(self.covariances)
        whitening = None if self.is_diagonal else self.whitening
        return Extremes(
            *kernels().gaussian_extremes(self.means, variances, whitening, floors, NEAR)
        )

    @property
    def _near_floor(self) -> list[int]:
        """The components that may touch the floor, but for those that are frozen."""
        near = self._extremes.near_floor
        return np.compress(self._is_free[near], near).tolist() if near and self.frozen else near

    def bounded(self) -> Self:
        """Return a copy whose covariances respect the floor."""
        low = self._near_floor
        if low and self.reg_covar is not None:
            low = np.compress(self._find_singular()[low], low).tolist()
        if not low:
            return self
        covariances = self.covariances.copy()
        covariances[low] = forms.raise_to_floor(covariances[low], self._floors[low])[0]
        return self.replace(covariances=covariances)

    def _find_singular(self) -> np.ndarray:
        """Return which components need the floor in spite of `reg_covar`. Not all of them may."""
        with np.errstate(all="ignore"):
            precisions = self.whitening**2 if self.is_diagonal else (self.whitening**2).sum(axis=1)
            is_sound = (precisions > 0) & (precisions * (FINEST * self.means) ** 2 < 1)
        is_singular = ~is_sound.all(axis=1)
        if is_singular.any() if self.covariance_type == "tied" else is_singular.all():
            raise CollapseError(
                f"Every covariance became singular with reg_covar={self.reg_covar}. "
                "Leave reg_covar out, raise it, or use fewer components."
            )
        return is_singular

    # Collapse.

    @property
    def _flat_levels(self) -> np.ndarray:
        """The variances, (K, D), that count as none. A rounded column's floor is well above."""
        if self.detail is None or self.floor is None:
            return self._floors / 2
        return self._floors * np.where(self.floor > 2 * FLOOR_FRACTION * self.detail, 0.1, 1)

    @property
    def _fewest_rows(self) -> float:
        """The count below which a component is flat for want of rows."""
        return 1.5 + (0 if self.is_diagonal else self.means.shape[1])

    def _flatness(self, statistics: Statistics) -> np.ndarray | None:
        """Return each column's share, (K, D), in the directions where the rows have no spread."""
        if not (near := self._near_floor):
            return None
        low = np.compress(statistics.counts[near] > 0, near)
        flatness = np.zeros(self.means.shape)
        with np.errstate(divide="ignore", invalid="ignore"):
            covariances = self._estimate(statistics)[1]
        flatness[low] = forms.raise_to_floor(covariances[low], self._flat_levels[low])[1]
        return flatness

    def collapse(self, statistics: Statistics) -> np.ndarray | None:
        """Return each component's flatness, and in a last row that of the data as a whole."""
        flatness = self._flatness(statistics)
        if flatness is None:
            return None
        whole = self._moments(statistics)[0].pooled()
        covariance = self._covariances_of(whole.second, whole.counts)
        overall = forms.raise_to_floor(covariance, self._flat_levels.max(0)[None])[1]
        return np.vstack([flatness, overall])

    def collapse_penalty(self, statistics: Statistics) -> float:
        """Return what flat components would lose if they were as wide as the data's detail."""
        flatness = self._flatness(statistics)
        if flatness is None or self.detail is None:
            return 0.0
        # This variance gives a peak as high as the density of an even spread over the detail.
        fair = self.detail / (2 * np.pi)
        gain = 0.5 * np.log(np.maximum(fair / (self.reg_covar or self._floors), 1))
        counts = statistics.counts[:, None]
        fees = np.where(counts < self._fewest_rows, SCANT_FEE, COLLAPSE_FEE)
        return (flatness * (counts * gain + fees)).sum()
