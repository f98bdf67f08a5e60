"""Saying what is degenerate about a fitted mixture or HMM."""

import functools
import math

import numpy as np

from ..data import Dataset
from ..data.warnings import listing
from ..em.statistics import Statistics
from ..emissions.base import Emission
from ..emissions.categorical import Categorical
from ..emissions.counts import Bernoulli
from ..emissions.gaussian import Gaussian
from ..emissions.members import collapse, data_warnings, open_parameters
from ..parameters.tree import has_frozen


def diagnose(
    emission: Emission,
    statistics: Statistics,
    counts: np.ndarray,
    data: Dataset | None,
    unit: str,
    may_be_empty: bool,
) -> tuple[list[str], bool]:
    """Return the warnings, and whether a component has collapsed.

    `counts`, (K,), has the expected number of rows in each component. `unit` is the word for one
    in the warnings: "component" or "state".
    """

    def components(mask: np.ndarray) -> str:
        return listing([f"{unit} {k}" for k in np.flatnonzero(mask)])

    def columns(flatness: np.ndarray) -> str:
        shift = data.n_features - len(flatness) if data else 0  # regressors come first
        chosen = np.flatnonzero(flatness > 0.2 * flatness.max())
        return listing([data.column(j + shift) if data else f"column {j}" for j in chosen])

    findings = data_warnings(emission, data) if data else []
    findings += open_parameters(emission, statistics.emission, data, unit) if data else []
    least = 1e-2 * statistics.weight / len(data) if data else 1e-9 * statistics.weight
    if np.count_nonzero(is_starved := counts < least) and not may_be_empty:
        findings.append(f"Hardly any data went to {components(is_starved)}. Try fewer {unit}s.")
    # Labels, groups or covariates can identify classes that the patterns alone cannot.
    is_table = data and all(own is None for own in (data.labels, data.lengths, data.covariates))
    if data and is_table and unit == "component" and not may_be_empty:
        findings += _unidentified(emission, statistics.emission, data, len(counts))
    if (found := collapse(emission, statistics.emission)) is None:
        return findings, False
    own, whole = found.flatness[:-1], found.flatness[-1]
    if whole.sum() > 0.5 and not findings:
        findings.append(
            f"The data do not vary independently in {columns(whole)}. Leave out any column that "
            "is constant, or is a linear combination of others."
        )
    is_collapsed = (own.sum(axis=1) > whole.sum() + 0.5) & ~is_starved
    if is_collapsed.any():
        findings.append(
            f"The spread of {components(is_collapsed)} collapsed in "
            f"{columns((own[is_collapsed] - whole).max(axis=0))}, so only the variance "
            "floor or the prior keeps it above 0. Look for an outlier or repeated values, or try "
            f"fewer {unit}s."
        )
        if counts[is_collapsed].min() < (needed := rows_for_full_covariance(emission)):
            findings[-1] += (
                f' A full covariance needs {needed} rows or more: try covariance_type="diag".'
            )
    return findings, bool(is_collapsed.any())


def rows_for_full_covariance(emission: Emission) -> int:
    """Return the rows that each component needs for a covariance matrix of its own, or else 0."""
    sizes = [
        family.means.shape[1]
        for family, *_ in emission._members()
        if isinstance(family, Gaussian)
        and "covariances" in family.parameters
        and not (family.is_diagonal or family.form.is_shared)
    ]
    return max((size + 1 for size in sizes if size > 1), default=0)


def _unidentified(
    emission: Emission, statistics: Statistics, data: Dataset, n_classes: int
) -> list[str]:
    """Describe latent classes that have more parameters than their table has free cells."""
    members = emission._members()
    # A prior makes the estimate unique even where the data do not.
    is_plain = all(
        isinstance(m.family, Bernoulli | Categorical) and m.family.prior is None for m in members
    )
    if n_classes == 1 or not is_plain or has_frozen(emission):
        return []
    means = emission.expected_values()
    if means is not None and abs(means - np.rint(means)).max() < 1e-3:
        return []  # each class is one pattern, which no other estimate could match
    sizes: list[int] = []
    for member in members:
        if isinstance(member.family, Categorical):
            symbols = functools.reduce(getattr, member.path, statistics).symbols
            sizes += np.count_nonzero(symbols.sum(axis=0), axis=1).tolist()
        else:
            low, high = data.ranges[:, member.span]
            sizes += (1 + (low < high)).tolist()
    n_cells = math.prod(max(size, 1) for size in sizes)
    n_parameters = n_classes * (1 + sum(max(size, 1) - 1 for size in sizes)) - 1
    if n_parameters < n_cells:
        return []
    return [
        f"The model is not identified: it has {n_parameters} parameters, but the data's "
        f"{n_cells} possible patterns determine only {n_cells - 1}. Other estimates fit "
        "just as well. Use fewer components or more columns."
    ]
