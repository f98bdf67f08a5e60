"""Keeping variances above a floor, and detecting components that have collapsed onto it."""

from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

import numpy as np

from ..data import Dataset
from ..data.resolution import FLOOR_FRACTION, grid_factor
from ..em.statistics import Statistics
from ..exceptions import CollapseError
from ..parameters.covariances import Decomposed
from ..parameters.matrices import raise_to_floor
from .base import Collapse

if TYPE_CHECKING:
    from .gaussian import Gaussian

FINEST = 2.0**-44  # the least standard deviation that float64 resolves, relative to the mean
# log-likelihood penalty for each collapsed direction, on top of what the collapse gains
COLLAPSE_FEE = 10.0
ON_ONE_VALUE = 0.1  # of a rounded column's floor: the variance if 1 row in 40 is a step away
NEAR = 0.9  # a variance may be at the floor if floor / variance exceeds this

Family = TypeVar("Family", bound="Gaussian")


class Extremes(NamedTuple):
    """How near some Gaussians come to the limits of arithmetic, in any component and column."""

    least_precision: float  # on the diagonal of an inverse covariance
    most_precision: float
    offset: float  # the squared distance of a mean from 0, in standard deviations
    collinearity: float  # a column's variance, divided by its variance given the other columns
    near_floor: list[int]  # the components that may touch the floor; the others surely do not


def rounding_factor(frames: Dataset, n_components: int) -> float:
    """Return what to multiply the floor of a rounded column by.

    A single component cannot exploit rounding, but in a comparison all need the same floor.
    """
    if frames.least_variances is not None:
        return grid_factor(frames)
    return float(n_components > 1)


def widened(floor: np.ndarray, frames: Dataset) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the floor raised to the data's `least_variances`, and the columns that have any."""
    least = frames.least_variances
    if least is None or not least.any():
        return floor, None
    return np.maximum(floor, least), least > 0


def near_floor(gaussian: "Gaussian") -> list[int]:
    """Return the components that may touch the floor, but for those that are frozen."""
    near, is_frozen = gaussian.extremes.near_floor, gaussian.frozen.get("covariances")
    return near if is_frozen is None else [k for k in near if not is_frozen[k]]


def floored(gaussian: "Gaussian") -> np.ndarray | None:
    """Return the covariances raised to the floor, or None if they respect it."""
    low = near_floor(gaussian)
    if low and gaussian.reg_covar is not None and gaussian.is_widened is None:
        low = np.compress(_find_singular(gaussian)[low], low).tolist()
    if not low:
        return None
    covariances = gaussian.covariances.copy()
    covariances[low] = raise_to_floor(covariances[low], gaussian.floors[low])[0]
    return covariances


def constrained(gaussian: Family, counts: np.ndarray, present: np.ndarray) -> Family:
    """Turn unconstrained estimates into the likeliest that obey the covariance form and floor."""
    floors, form = gaussian.floors, cast(Decomposed, gaussian.form)
    if gaussian.reg_covar is not None and gaussian.is_widened is None:
        floors = np.minimum(floors, gaussian.reg_covar or FLOOR_FRACTION * floors)
    covariances = form.constrained(gaussian.covariances, counts, floors, present)
    return gaussian.replace(covariances=gaussian.keep("covariances", covariances))


def _find_singular(gaussian: "Gaussian") -> np.ndarray:
    """Return which components need the floor in spite of `reg_covar`. Not all of them may."""
    with np.errstate(all="ignore"):
        squares = gaussian.whitening**2
        precisions = squares if gaussian.is_diagonal else squares.sum(axis=1)
        is_sound = (precisions > 0) & (precisions * (FINEST * gaussian.means) ** 2 < 1)
    is_singular = ~is_sound.all(axis=1)
    if gaussian.form.over_components(is_singular).all():
        raise CollapseError(
            f"Every covariance became singular with reg_covar={gaussian.reg_covar}. "
            "Leave reg_covar out, raise it, or use fewer components."
        )
    return is_singular


def fewest_rows(gaussian: "Gaussian") -> float:
    """Return the fewest rows that can give a component a non-singular covariance."""
    return 1.5 + (0 if gaussian.is_diagonal else gaussian.means.shape[1])


def find_collapse(gaussian: "Gaussian", statistics: Statistics) -> Collapse | None:
    """Return each column's share in the directions where a component's rows have no spread."""
    if not near_floor(gaussian):
        return None
    levels, flatness = _flat_levels(gaussian), _flatness(gaussian, statistics)
    whole = gaussian.moments(statistics).pooled()
    covariance = gaussian.form.estimate(whole.second, whole.counts)
    overall = raise_to_floor(covariance, levels.max(axis=0)[None])[1]
    if gaussian.is_widened is not None:
        overall[:, gaussian.is_widened] = 0
    return Collapse(
        np.vstack([flatness, overall]), _penalties(gaussian, statistics, flatness).sum()
    )


def collapse_penalties(gaussian: "Gaussian", statistics: Statistics) -> np.ndarray:
    """Return each component's part, (K,), of the penalty that `find_collapse` gives."""
    if not near_floor(gaussian):
        return np.zeros(len(gaussian.means))
    return _penalties(gaussian, statistics, _flatness(gaussian, statistics))


def _flat_levels(gaussian: "Gaussian") -> np.ndarray:
    """Return the variances, (K, D), that count as 0: far below the floor, in a rounded column."""
    floor, detail = gaussian.floor, gaussian.detail
    if detail is None or floor is None:
        return gaussian.floors / 2
    return gaussian.floors * np.where(floor > 2 * FLOOR_FRACTION * detail, ON_ONE_VALUE, 1)


def _flatness(gaussian: "Gaussian", statistics: Statistics) -> np.ndarray:
    near, levels = near_floor(gaussian), _flat_levels(gaussian)
    low, flatness = np.compress(statistics.counts[near] > 0, near), np.zeros(levels.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        covariances = gaussian.estimate(statistics, gaussian.form.unstretched)[1]
    flatness[low] = raise_to_floor(covariances[low], levels[low])[1]
    return flatness if gaussian.is_widened is None else np.where(gaussian.is_widened, 0, flatness)


def _penalties(gaussian: "Gaussian", statistics: Statistics, flatness: np.ndarray) -> np.ndarray:
    """Return what flat components would lose if they were as wide as the data's detail."""
    if gaussian.detail is None:
        return np.zeros(len(flatness))
    # This variance gives a peak as high as the density of an even spread over the detail.
    fair, counts = gaussian.detail / (2 * np.pi), statistics.counts[:, None]
    gain = 0.5 * np.log(np.maximum(fair / (gaussian.reg_covar or gaussian.floors), 1))
    # A handful of rows always has a singular covariance, so each of them is penalised too. Such a
    # component is then kept only for an extreme outlier.
    fees = COLLAPSE_FEE * (1 + counts * (counts < fewest_rows(gaussian)))
    return (flatness * (counts * gain + fees)).sum(axis=1)
