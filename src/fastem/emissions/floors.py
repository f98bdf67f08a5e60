"""Keeping variances above a floor, and detecting components that have collapsed onto it."""

from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

import numpy as np

from ..data import Dataset
from ..data.resolution import FLOOR_FRACTION, grid_factor
from ..em.statistics import Statistics
from ..exceptions import CollapseError
from ..parameters.covariances import Decomposed
from ..parameters.matrices import WORST_CONDITION, diagonal, raise_to_floor
from .base import Collapse

if TYPE_CHECKING:
    from .gaussian import Gaussian

FINEST = 2.0**-44  # the least standard deviation that float64 resolves, relative to the mean
# log-likelihood penalty for each collapsed direction, on top of what the collapse gains
COLLAPSE_FEE = 10.0
ON_ONE_VALUE = 0.1  # of a rounded column's floor: the variance if 1 row in 40 is a step away
NEAR = 0.9  # a variance may be at the floor if floor / variance exceeds this
THIN = 1e10  # a ratio of variances, well under the 1 / `WORST_CONDITION` of a flat component
SAME_FORM = 0.01  # relative; rounding moves a variance at `WORST_CONDITION` by a few parts in 1000
MOST_FLOORS = 30  # that one M-step tries, where the floor depends on the result; under 10 is usual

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


def may_be_flat(gaussian: "Gaussian") -> list[int]:
    """Return those `near_floor`, and thin ones that a shared volume or shape may hold above it."""
    near, (least, most, _, collinearity, _) = near_floor(gaussian), gaussian.extremes
    is_round = collinearity < THIN and most < THIN * least
    if is_round or not isinstance(gaussian.form, Decomposed):
        return near
    if np.all(gaussian.frozen.get("covariances", False)):
        return near
    floors, squares = gaussian.floors, gaussian.whitening**2
    precisions = squares if squares.ndim == 2 else squares.sum(axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        widest = (diagonal(gaussian.covariances) / floors).max(axis=1)
        is_thin = widest * (precisions * floors).max(axis=1) > THIN
    return sorted({*near, *np.flatnonzero(is_thin).tolist()})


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
    """Turn unconstrained estimates into the likeliest that obey the covariance form and floor.

    An equal volume stretches a flat component, until a matrix cannot hold its least variance beside
    its greatest. So the floor also rises with the result's variances, as in `raise_to_floor`.
    """
    form, least = cast(Decomposed, gaussian.form), _floors_in_force(gaussian)
    floors, D = least, least.shape[1]
    for _ in range(MOST_FLOORS):
        found = form.constrained(gaussian.covariances, counts, floors, present)
        fitted = gaussian.replace(covariances=gaussian.keep("covariances", found))
        if found.ndim == 2 or (floors is least and not may_be_flat(fitted)):
            break
        # Aim between what a matrix resolves and where `near_floor` would miss a collapse.
        target = np.maximum(least, WORST_CONDITION * diagonal(found) / NEAR**0.5)
        if not abs(np.log(target / floors)).max() > -np.log(NEAR) / 3:
            break
        # A higher floor shortens the axes that are off it, so the step allows for how many are on.
        n_flat = raise_to_floor(found, np.maximum(floors, target) / NEAR)[1].sum(axis=1)
        floors = floors * (target / floors) ** (1 - np.fmin(n_flat, D - 1)[:, None] / D)
    return fitted


def improved(gaussian: Family, counts: np.ndarray, before: Family) -> Family:
    """Do as `constrained`, but keep the earlier covariances of any group that they fit better.

    That happens only to flat components, whose least variances and axes are moved by rounding.
    """
    present, form = before.covariances, cast(Decomposed, gaussian.form)
    fitted = constrained(gaussian, counts, present)
    if present.ndim == 2 or not (may_be_flat(fitted) or may_be_flat(before)):
        return fitted
    size = form.n_sharing(len(present))
    rises = counts * (_costs(fitted, gaussian.covariances) - _costs(before, gaussian.covariances))
    is_worse = rises.reshape(-1, size).sum(axis=1) > 0
    if not is_worse.any():
        return fitted
    # Covariances that a user gave may fit better only because they lack the form or the floor.
    floors = np.maximum(_floors_in_force(gaussian), WORST_CONDITION * diagonal(present))
    nearest = form.constrained(present, counts, floors, present)
    deviations = np.sqrt(diagonal(present))
    gaps = abs(nearest - present) / deviations[:, :, None] / deviations[:, None]
    is_allowed = gaps.reshape(len(is_worse), -1).max(axis=1) < SAME_FORM
    is_kept = (is_worse & is_allowed).repeat(size)[:, None, None]
    return fitted.replace(covariances=np.where(is_kept, present, fitted.covariances))


def _floors_in_force(gaussian: "Gaussian") -> np.ndarray:
    """Return the floors, (K, D), which any `reg_covar` lowers."""
    if gaussian.reg_covar is None or gaussian.is_widened is not None:
        return gaussian.floors
    return np.minimum(gaussian.floors, gaussian.reg_covar or FLOOR_FRACTION * gaussian.floors)


def _costs(gaussian: "Gaussian", own: np.ndarray) -> np.ndarray:
    """Return -2 log-likelihood per row, (K,), up to a constant, of rows with these covariances."""
    whitening = gaussian.whitening  # as the E-step has it, rounding and all
    distances = ((whitening @ own) * whitening).sum(axis=(1, 2))
    return distances - 2 * np.log(diagonal(whitening)).sum(axis=1)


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


def heaviest(gaussian: "Gaussian") -> np.ndarray | float:
    """Return the most that one row can add to a count."""
    return 1.0 if gaussian.heaviest is None else gaussian.heaviest


def find_collapse(gaussian: "Gaussian", statistics: Statistics) -> Collapse | None:
    """Return each column's share in the directions where a component's rows have no spread."""
    if not may_be_flat(gaussian):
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
    if not may_be_flat(gaussian):
        return np.zeros(len(gaussian.means))
    return _penalties(gaussian, statistics, _flatness(gaussian, statistics))


def _flat_levels(gaussian: "Gaussian") -> np.ndarray:
    """Return the variances, (K, D), that count as 0: far below the floor, in a rounded column."""
    floor, detail = gaussian.floor, gaussian.detail
    if detail is None or floor is None:
        return gaussian.floors / 2
    return gaussian.floors * np.where(floor > 2 * FLOOR_FRACTION * detail, ON_ONE_VALUE, 1)


def _flatness(gaussian: "Gaussian", statistics: Statistics) -> np.ndarray:
    near, levels = may_be_flat(gaussian), _flat_levels(gaussian)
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
    fees = COLLAPSE_FEE * (1 + counts * (counts < fewest_rows(gaussian) * heaviest(gaussian)))
    return (flatness * (counts * gain + fees)).sum(axis=1)
