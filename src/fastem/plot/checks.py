"""Q-Q plots of residuals, and profiles of latent classes."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..aliases import Data, DataOrSource
from ..data.checks import check_number
from ..emissions import Bernoulli, Categorical
from ..emissions.laws import law_of
from ..emissions.marginals import Piece
from ..emissions.noise import without_noise
from ..estimator.columns import column_indices
from ..hmm.base import BaseHMM
from ..uncertainty.errors import StandardErrors
from .scene import SIZE, Model, labels_of, parts_by_column, require_latent
from .style import (
    INK,
    SLANTED,
    Axes,
    Columns,
    Names,
    axes,
    class_names,
    legend,
    name_axes,
    name_ticks,
    palette,
)

MOST_QUANTILES = 2000  # points drawn for a column, which always include its extremes
MOST_COLUMNS = 10  # of residuals, by default


def residuals(
    model: Model,
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    columns: Columns | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw a normal Q-Q plot of the pseudo-residuals, with a pointwise 95% band.

    If the model is right, the points lie near the diagonal.

    Parameters
    ----------
    model : fitted mixture or HMM
        The model to check.
    X : array-like or data frame of shape (n_samples, n_features)
        The data, in any form that the model's `predict` takes.
    lengths : array-like of shape (n_sequences,), optional
        For an HMM, the length of each sequence in `X`.
    columns : str, int or a list of them, optional
        The columns to draw. By default, the first ten.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.
    **options
        Passed to the model's `residuals`, such as `covariates` and `groups`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> model = fastem.GaussianMixture(3, random_state=0).fit(X)
    >>> ax = fastem.plot.residuals(model, X)
    """
    more: Any = require_latent(model, lengths)
    scores = model.residuals(X, *more, **options)
    labels = labels_of(model, None if "groups" in options else X, scores.shape[1])
    chosen = column_indices(
        range(len(labels))[:MOST_COLUMNS] if columns is None else columns, labels
    )
    ordered = [np.sort(own[~np.isnan(own)]) for own in scores.T[chosen]]
    if not (fewest := min(filter(None, map(len, ordered)), default=0)):
        raise ValueError("No row of X has values in the chosen columns.")

    ax, ranks = axes(ax, (6.4, 4.6)), _ranks(fewest)
    ends = scipy.special.betaincinv(ranks + 1, fewest - ranks, [[0.025], [0.975]])
    expected = _normal_scores(ranks, fewest)
    band = ax.fill_between(expected, *scipy.special.ndtri(ends), color="0.88", lw=0)
    ax.axline((0, 0), slope=1, color=INK, lw=0.8)
    entries = []
    for own, j, colour in zip(ordered, chosen, palette(len(chosen)), strict=True):
        ranks = _ranks(len(own))
        dots = ax.plot(_normal_scores(ranks, len(own)), own[ranks], ".", ms=4, color=colour)
        entries.append((dots[0], labels[j]))
    legend(ax, [*entries, (band, "95% band")], beside=True)
    name_axes(ax, "normal quantile", "pseudo-residual")
    return ax


def _ranks(n: int) -> np.ndarray:
    if n <= MOST_QUANTILES:
        return np.arange(n)
    lower = np.geomspace(1, n / 2, MOST_QUANTILES // 2).astype(int) - 1
    return np.union1d(lower, n - 1 - lower)


def _normal_scores(ranks: np.ndarray, n: int) -> np.ndarray:
    return scipy.special.ndtri((ranks + 0.5) / n)


def profiles(
    model: Model,
    X: DataOrSource | None = None,
    lengths: ArrayLike | None = None,
    *,
    errors: StandardErrors | None = None,
    level: float = 0.95,
    columns: Columns | None = None,
    standardize: bool | None = None,
    names: Names | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each class's profile: its probability of each answer, or its mean of each column.

    Parameters
    ----------
    model : fitted mixture or HMM
        Its components or states are the classes.
    X : array-like or data frame of shape (n_samples, n_features), optional
        The training data, from which confidence intervals are computed.
    lengths : array-like of shape (n_sequences,), optional
        For an HMM, the length of each sequence in `X`.
    errors : StandardErrors, optional
        The result of the model's `standard_errors`. Pass it in place of `X` if the fit had weights,
        covariates or groups. With neither `X` nor `errors`, no intervals are drawn.
    level : float, default=0.95
        The confidence level of the intervals.
    columns : str, int or a list of them, optional
        The columns to draw. By default, all.
    standardize : bool, optional
        Whether to subtract each column's overall mean, and divide by its standard deviation. By
        default this is done if there are several columns, and not all are categorical.
    names : sequence of length n_components, optional
        What to call the components or states. By default, their numbers.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> model = fastem.GaussianMixture(3, random_state=0).fit(X)
    >>> ax = fastem.plot.profiles(model, X)
    """
    more: Any = require_latent(model, lengths)
    check_number("level", level, 0, 1)
    labels = labels_of(model, None, D := model._model().n_features or model.n_features_in_)
    parts = parts_by_column(without_noise(model._model().emission), D)
    chosen = column_indices(range(D) if columns is None else columns, labels).tolist()
    points = [(j, code) for j in chosen for code in _codes(parts[j], j)]
    means, variances = _profile(model, points)
    if np.isnan(means).any():
        column = labels[points[np.isnan(means).any(axis=0).argmax()][0]]
        raise ValueError(f"The column {column!r} has no mean. Choose others with columns=.")
    is_shares = all(isinstance(parts[j][0].family, Bernoulli | Categorical) for j in chosen)
    standardize = not is_shares and len(chosen) > 1 if standardize is None else standardize
    weights = (
        model.get_stationary_distribution()
        if isinstance(model, BaseHMM)
        else model._model().point.weights
    )
    centre = weights @ means * standardize
    spread = np.sqrt(weights @ (variances + (means - centre) ** 2)) if standardize else 1.0
    spread = np.where((spread > 0) & (spread < np.inf), spread, 1)

    ends = None
    if errors is None and X is not None:
        errors = model.standard_errors(X, *more)
    if errors is not None:
        is_share = [isinstance(parts[j][0].family, Bernoulli | Categorical) for j, _ in points]
        limits = np.where(is_share, [[0], [1]], [[-np.inf], [np.inf]])
        derived = errors.derived(lambda own: _profile(own, points)[0], limits=tuple(limits))
        ends = (np.array(derived.interval(level)) - centre) / spread

    K, heights, entries = len(means), (means - centre) / spread, []
    classes = class_names(names, K, "state" if more else "component")
    ax = axes(ax, (max(SIZE[0], min(14, 3 + 0.3 * len(points))), SIZE[1]))
    # Where columns have several answers, a line joins only those of one column.
    breaks = np.flatnonzero(np.diff([j for j, _ in points]) * (len(points) > len(chosen))) + 1
    for k, colour in enumerate(palette(K)):
        places = np.arange(len(points)) + min(0.1, 0.5 / K) * (k - (K - 1) / 2)
        broken = (np.insert(values, breaks, np.nan) for values in (places, heights[k]))
        line = ax.plot(*broken, "o-", color=colour, ms=4, lw=1)[0]
        if ends is not None:
            ax.vlines(places, *ends[:, k], color=colour, lw=2, alpha=0.6)
        entries.append((line, f"{classes[k]} ({weights[k]:.0%})"))
    symbols = model._symbols
    ticks = [
        labels[j] if code is None else f"{labels[j]}={symbols[j][code] if j in symbols else code}"
        for j, code in points
    ]
    name_ticks(ax.xaxis, ticks, **(SLANTED if len("".join(ticks)) > 40 else {}))
    has_covariates = {"weights", "transmat"} & set(model._model().point.gates)
    legend(ax, entries, beside=True, title="at mean covariates" if has_covariates else None)
    measure = "standardised mean" if standardize else "probability" if is_shares else "mean"
    name_axes(ax, "", measure if ends is None else f"{measure}, with {100 * level:g}% interval")
    if is_shares and not standardize:
        ax.set_ylim(-0.03, 1.03)
    return ax


def _codes(parts: list[Piece], column: int) -> list[int | None]:
    """Return the symbols that a profile shows of a column, or None for its mean."""
    if not isinstance(family := parts[0].family, Categorical):
        return [None]
    is_seen = family.probabilities[:, parts[0].span.index(column)].max(axis=0) > 1e-9
    codes: list[Any] = np.flatnonzero(is_seen).tolist()
    return codes[1:] if len(codes) == 2 else codes  # the two probabilities add up to 1


def _profile(model: Any, points: list[tuple[int, int | None]]) -> np.ndarray:
    """Return each class's mean and variance, (2, K, n), of columns or category indicators."""
    inner = model._model()
    parts = parts_by_column(without_noise(inner.emission), inner.n_features or model.n_features_in_)
    sums, moments = np.zeros((2, inner.emission.n_components, len(points))), {}
    for i, (j, code) in enumerate(points):
        for piece in parts[j]:
            family, k, place = piece.family, np.array([piece.component]), piece.span.index(j)
            if code is not None:
                mean = family.probabilities[k[0], place, code]
                variance = mean * (1 - mean)
            else:
                if (key := (id(family), k[0])) not in moments:
                    blank = np.full((1, piece.n_cells), np.nan)
                    moments[key] = np.broadcast_arrays(*law_of(family, k, blank).moments(), blank)
                mean, variance = (own[0, place] for own in moments[key][:2])
            sums[:, piece.owner, i] += piece.share * np.array([mean, variance + mean**2])
    return np.array([sums[0], np.maximum(sums[1] - sums[0] ** 2, 0)])
