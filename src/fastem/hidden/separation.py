"""Warnings about a logit's coefficients that the data do not determine."""

import numpy as np

from .._core.blas import serial_blas_for
from ..data.warnings import listing
from ..em.statistics import Statistics
from ..emissions.separation import INSIGNIFICANT
from .logit import Logit

# A standard error, in logits, above which a coefficient is undetermined. It equals an information
# of 0.01. Separation leaves far less than that, and one event alone gives about 1.
VAGUE = 10.0
SATURATED = 7.0  # logits between the ends of a covariate's range: odds of 1000 to 1
NEVER = 0.01  # expected events


def findings(logit: Logit, statistics: Statistics, nat: float, outcome: str) -> list[str]:
    """Return warnings. `outcome` is a format string, such as "the transition {} -> {}"."""
    own, design, statistics = logit.outcomes, logit.design, statistics * (1 / nat)
    information, is_free, _ = logit.curvature(statistics)
    # A ridge of the size of rounding error. A larger one would hide separation.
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
            f"The coefficient of {named} has no maximum: the covariate separates the outcomes, so "
            "the likelihood keeps rising as the coefficient grows. The fitted probabilities are "
            "valid, but do not interpret its size. Leave out the covariate, or merge its rare "
            "levels."
        )
    # Once one covariate separates the outcomes, the data can say little of the others.
    is_separated = np.isin(own.rows, own.rows[(is_vague & is_saturated).any(axis=1)])
    if named := coefficients(is_vague & ~is_separated[:, None]):
        found.append(
            f"The data do not determine the coefficient of {named}. The covariate is constant in "
            "the rows concerned, or collinear with others. Leave it out."
        )
    if absent := [name(a) for a in np.flatnonzero(is_absent).tolist()]:
        found.append(
            f"The data never show {listing(absent)}, so do not interpret the coefficients there. A "
            "simpler model may fit as well."
        )
    return found
