"""Warnings about regression coefficients that are collinear, or infinite by separation."""

import numpy as np

from ..data import Dataset
from ..data.warnings import listing
from ..em.statistics import Statistics
from .design import Design

COLLINEAR = 1e-10  # a combination of standardised covariates with less variance is constant
# At a finite maximum the Newton step is 0. Under separation each step keeps changing the predictor,
# while the gain and the Fisher information go to 0.
CHEAP = 1e-2  # the information for a change of 1 in some row's predictor
DRIFT = 0.02  # of a predictor, in one step
FLAT = 1e-5  # the information for a change of 1 in a typical row's predictor
# Under separation the standard error grows far faster than the estimate (Hauck and Donner, 1977),
# so the estimate is within one standard error of 0. If the outcomes overlap it is further from 0
# than that, however steep the slope.
INSIGNIFICANT = 1.0  # standard errors
NOTABLE = 0.1  # a warning names the coefficients above this fraction of the largest


def describe_open_directions(
    design: Design | None,
    fit: tuple[Statistics, np.ndarray | None] | None,
    frames: Dataset,
    unit: str,
) -> list[str]:
    """Return warnings about a regression.

    Parameters
    ----------
    design : Design or None
    fit : tuple or None
        The `Expansion` in the standardised coefficients, and the moves that they are free to make.
    frames : Dataset
        The arranged data, which begin with the design's columns.
    unit : str
        What to call a component.
    """
    if design is None:
        return []
    variances, axes = np.linalg.eigh(frames.total(lambda piece: _gram(design, piece)))
    is_idle, found = variances <= COLLINEAR * variances[-1], []
    if is_idle.any():
        found.append(
            f"The covariates are constant or collinear in {_names(design, axes[1:, is_idle])}, so "
            "other coefficients fit just as well. Leave one of them out."
        )
    if fit is None:
        return found
    statistics, moves = fit
    (D, N), Q = statistics.gradient.shape[1:], len(axes)
    idle = np.kron(np.eye(N // Q), axes[:, is_idle] @ axes[:, is_idle].T)
    places, directions = [], []
    for k, j in np.argwhere(statistics.seen > frames.nat):
        gradient = statistics.gradient[k, j] / frames.nat
        information = statistics.information[k, j] / frames.nat + idle
        basis = np.eye(N) if moves is None else moves[k, j][:, moves[k, j].any(axis=0)]
        unbounded = _unbounded(design, statistics.point[k, j], gradient, information, basis)
        if unbounded.size:
            places.append(
                f"{unit} {k}" + f" ({frames.column(frames.n_features - D + j)})" * (D > 1)
            )
            directions.append(abs(unbounded).reshape(N // Q, Q, -1).max(axis=0)[1:])
    for place, slopes in list(zip(places, directions, strict=True))[:5]:
        is_named = slopes.max() > NOTABLE
        subject = f"coefficient of {_names(design, slopes)}" if is_named else "intercept"
        found.append(
            f"The {subject} in {place} has no maximum: the outcomes are separated, so the "
            "likelihood keeps rising as it grows. The likelihood and the predictions are valid, "
            "but do not interpret the size of that estimate. Leave out the covariate, merge its "
            f"rare levels, or use fewer {unit}s."
        )
    return found


def _gram(design: Design, frames: Dataset) -> np.ndarray:
    """Return the weighted products of a constant and the standardised covariates."""
    total, weights = np.zeros((len(design.names) + 1,) * 2), frames.unordered().item_weights
    for rows in frames.spans():
        z = (frames.values(rows)[:, : len(design.names)] - design.centres) / design.scales
        z = np.column_stack([np.ones(len(z)), z])
        total += z.T @ (weights[rows, None] * z)
    return total


def _unbounded(
    design: Design,
    point: np.ndarray,
    gradient: np.ndarray,
    information: np.ndarray,
    basis: np.ndarray,
) -> np.ndarray:
    """Return the directions, as columns, along which the likelihood has no finite maximum."""
    curvatures, axes = np.linalg.eigh(basis.T @ information @ basis)
    directions = basis @ axes
    extent = np.append(1, abs((design.ranges - design.centres) / design.scales).max(axis=0))
    reach = np.tile(extent, len(gradient) // len(extent)) @ abs(directions)
    slopes = abs(gradient @ directions)
    # A step that would still gain much only shows that the fit was stopped early.
    is_drifting = (slopes * reach > DRIFT * curvatures) & (slopes**2 < CHEAP * curvatures)
    is_flat = (curvatures < FLAT) | (is_drifting & (curvatures < CHEAP * reach**2))
    estimates = np.linalg.lstsq(directions, point)[0]
    return directions[:, is_flat & (estimates**2 * curvatures < INSIGNIFICANT**2)]


def _names(design: Design, directions: np.ndarray) -> str:
    sizes = np.linalg.norm(directions, axis=1)
    return listing([repr(design.names[p]) for p in np.flatnonzero(sizes >= NOTABLE * sizes.max())])
