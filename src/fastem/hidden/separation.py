"""Saying which of a logit's coefficients the data leave without an estimate."""

import numpy as np

from .._core.blas import serial_blas_for
from ..data.warnings import listing
from ..em.statistics import Statistics
from ..emissions.separation import INSIGNIFICANT
from .logit import Logit

# In logits. Where a coefficient has no maximum its information is about the gain that the fit left,
# which is far below the 0.01 that this error stands for. One event alone would give about 1.
VAGUE = 10.0
SATURATED = 7.0  # logits between the ends of a covariate's range: odds of 1000 to 1
NEVER = 0.01  # expected events


def findings(logit: Logit, statistics: Statistics, nat: float, outcome: str) -> list[str]:
    """Return warnings. `outcome` names one, with a place for the number of each of its states."""
    own, design, statistics = logit.outcomes, logit.design, statistics * (1 / nat)
    information, is_free, _ = logit.curvature(statistics)
    # Any more than rounding would outweigh what little information separation leaves.
    rounding = 1e-14 * abs(np.einsum("cii->c", information)) + 1e-100
    information += rounding[:, None, None] * np.eye(is_free.shape[1])
    with serial_blas_for(is_free.shape[1]):
        variances = abs(np.einsum("cii->ci", np.linalg.inv(information))) * is_free
    errors, slopes = np.sqrt(own.by_outcome(variances))[:, 1:], abs(logit.standardized[:, 1:])
    low, high = (design.ranges - design.centres) / design.scales
    # An indicator's natural step is from one value to the other, however rare one of them is.
    steps = np.where(np.isclose(-low * high, 1), high - low, 1)
    is_vague = (errors * steps > VAGUE) & (slopes < INSIGNIFICANT * errors)
    is_absent = (statistics.counts < NEVER) & is_vague.any(axis=1)
    is_saturated = slopes * (high - low) > SATURATED

    def name(a: int) -> str:
        return outcome.format(*(own.rows[a], own.columns[a])[-logit.allowed.ndim :])

    def coefficients(mask: np.ndarray) -> str:
        places = np.argwhere(mask & ~is_absent[:, None])
        return listing([f"{design.names[j]!r} for {name(a)}" for a, j in places])

    found = []
    if named := coefficients(is_vague & is_saturated):
        found.append(
            f"The coefficient of {named} has no maximum: the covariate separates the outcomes, "
            "so the likelihood rises for as long as the coefficient grows. The fitted "
            "probabilities hold, but its size means nothing."
        )
    # Once one covariate separates the outcomes, the data can say little of the others.
    is_separated = np.isin(own.rows, own.rows[(is_vague & is_saturated).any(axis=1)])
    if named := coefficients(is_vague & ~is_separated[:, None]):
        found.append(
            f"The data do not determine the coefficient of {named}. The covariate is constant "
            "there, or follows from the others."
        )
    if absent := [name(a) for a in np.flatnonzero(is_absent).tolist()]:
        found.append(
            f"The data never show {listing(absent)}, so the coefficients there mean nothing."
        )
    return found
