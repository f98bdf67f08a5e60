"""Saying what is degenerate about a fitted mixture or HMM."""

import numpy as np

from ..data import Dataset
from ..data.warnings import listing
from ..em.statistics import Statistics
from ..emissions.base import Emission
from ..emissions.members import collapse, data_warnings


def diagnose(
    emission: Emission,
    statistics: Statistics,
    counts: np.ndarray,
    data: Dataset | None,
    unit: str,
    may_be_empty: bool,
) -> tuple[list[str], bool]:
    """Return the warnings, and whether a component has collapsed.

    `counts` are the components', and `unit` is what to call one.
    """

    def components(mask: np.ndarray) -> str:
        return listing([f"{unit} {k}" for k in np.flatnonzero(mask)])

    def columns(flatness: np.ndarray) -> str:
        shift = data.n_features - len(flatness) if data else 0  # regressors come first
        chosen = np.flatnonzero(flatness > 0.2 * flatness.max())
        return listing([data.column(j + shift) if data else f"column {j}" for j in chosen])

    findings = data_warnings(emission, data) if data else []
    least = 1e-2 * statistics.weight / len(data) if data else 1e-9 * statistics.weight
    if np.count_nonzero(is_starved := counts < least) and not may_be_empty:
        findings.append(f"Hardly any data went to {components(is_starved)}.")
    if (found := collapse(emission, statistics.emission)) is None:
        return findings, False
    own, whole = found.flatness[:-1], found.flatness[-1]
    if whole.sum() > 0.5 and not findings:
        findings.append(f"The data do not vary independently in {columns(whole)}.")
    is_collapsed = (own.sum(axis=1) > whole.sum() + 0.5) & ~is_starved
    if is_collapsed.any():
        findings.append(
            f"The spread of {components(is_collapsed)} collapsed in "
            f"{columns((own[is_collapsed] - whole).max(axis=0))}, and rests on its floor "
            "or its prior. The cause is an outlier, repeated values, or too many components "
            "for the data."
        )
    return findings, bool(is_collapsed.any())
