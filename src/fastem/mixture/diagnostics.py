"""Checks of a mixture against its data: tail probabilities, and the fit of latent classes."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from ..data import Dataset, read_frames
from ..emissions.categorical import Categorical
from ..emissions.counts import Bernoulli
from ..emissions.design import designs_in
from ..emissions.marginals import pieces
from ..inference.mixture import MixtureModel
from ..inference.truncated import confined

TIE = 1e-9  # nats; patterns that are equally likely may differ by rounding


class GoodnessOfFit(NamedTuple):
    """How well a latent class model reproduces the frequencies of the response patterns.

    Attributes
    ----------
    g_squared : float
        The likelihood-ratio statistic against the saturated model.
    chi_square : float
        Pearson's statistic.
    dof : int
        The degrees of freedom: the number of possible patterns, minus 1, minus `n_parameters_`.
    p_value : float
        The p-value of `g_squared` under the chi-square distribution. It is NaN where that does not
        apply: with no degrees of freedom, or fewer rows than possible patterns.
    """

    g_squared: float
    chi_square: float
    dof: int
    p_value: float


def goodness_of_fit(model: MixtureModel, data: Dataset) -> GoodnessOfFit:
    """Compare latent classes with the table of arranged data."""
    _require_plain(model, data, "goodness_of_fit")
    for piece in pieces(model.emission, range(data.n_features), data.n_features):
        if not isinstance(piece.family, Bernoulli | Categorical):
            raise ValueError(
                "goodness_of_fit is for latent classes, whose columns are Categorical or "
                f"Bernoulli, not {type(piece.family).__name__}. Look at the residuals instead."
            )
    if data.has_missing:
        raise ValueError(
            "goodness_of_fit cannot use rows with missing values. Drop those, and then fit and "
            "test the complete rows."
        )
    rows = np.flatnonzero(data.item_weights)
    patterns, firsts, which = np.unique(data.X[rows], True, True, axis=0)
    counts = np.bincount(which.ravel(), data.item_weights[rows] / data.nat)
    n = counts.sum()
    n_cells = math.prod(len(np.unique(column)) for column in patterns.T)
    exact = data.take(rows[firsts]).replace(dtype=np.float64)
    log_ratios = np.log(counts / n) - model.log_densities(exact)
    g_squared, dof = max(0.0, 2 * float(counts @ log_ratios)), n_cells - 1 - model.n_parameters
    with np.errstate(over="ignore"):
        chi_square = float(counts @ np.expm1(log_ratios))
    p_value = scipy.special.chdtrc(dof, g_squared) if dof > 0 and n_cells <= n else np.nan
    return GoodnessOfFit(g_squared, chi_square, dof, float(p_value))


def tail_probabilities(
    model: MixtureModel, data: Dataset, n_draws: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the share of draws that are no likelier than each arranged row, in its columns."""
    _require_plain(model, data, "tail_probabilities")
    model, data = model.predictive, data.replace(dtype=np.float64)
    weights = model.drawn_weights
    components = rng.choice(model.n_components, n_draws, p=weights / weights.sum())
    draws = model.arrange(read_frames(model.draw(components, rng).astype(float))).values()
    scores, shares = model.log_densities(data), np.empty(len(data))
    gaps, which = np.unique(np.isnan(data.X), return_inverse=True, axis=0)
    for index, is_missing in enumerate(gaps):
        masked = confined(read_frames(np.where(is_missing, np.nan, draws)), vars(model).get("box"))
        null = np.sort(model.log_densities(masked.replace(given_columns=data.given_columns)))
        rows = which.ravel() == index
        shares[rows] = (1 + null.searchsorted(scores[rows] + TIE)) / (1 + n_draws)
    return shares


def _require_plain(model: MixtureModel, data: Dataset, method: str) -> None:
    if model.point.gates or designs_in(model.emission) or data.is_grouped:
        raise ValueError(
            f"{method} needs rows that all have one distribution, without covariates or groups. "
            "Look at the residuals instead."
        )
