"""Plots of convergence and of model selection."""

import numbers
from collections.abc import Mapping

import numpy as np

from ..em import Selection
from ..estimator.base import Estimator
from ..summary import brief
from .style import INK, Axes, axes, legend, name_axes, name_ticks, named, whole_ticks

FEW_LINES = 5  # with more, the legend goes beside the axes
CRITERIA = {
    "heldout": "held-out log-likelihood (higher is better)",
    "evidence": "log evidence (higher is better)",
}


def convergence(model: Estimator | Mapping[str, Estimator], *, ax: Axes | None = None) -> Axes:
    """Draw the objective at each iteration of a fit, from `history_`.

    Parameters
    ----------
    model : fitted estimator, or dict of str to estimator
        A dict gives one named line for each estimator.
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
    >>> ax = fastem.plot.convergence(model)
    """
    histories = {name: getattr(fit, "history_", ()) for name, fit in named(model).items()}
    if not all(map(len, histories.values())):
        raise ValueError("The model has no history_ to draw. Call fit first.")
    ax = axes(ax)
    lines = [ax.plot(y, marker="." if len(y) <= 100 else "")[0] for y in histories.values()]
    legend(ax, zip(lines, histories, strict=True))
    name_axes(ax, "iteration", "objective")
    whole_ticks(ax.xaxis)
    ax.ticklabel_format(axis="y", useOffset=False)
    return ax


def selection(result: Selection, *, ax: Axes | None = None) -> Axes:
    """Draw each candidate's criterion. The best has a ring, and collapsed fits are crosses.

    Parameters
    ----------
    result : Selection
        From `fastem.select`. The numeric setting with the most values goes along the x axis, and
        each combination of the others gets a line.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = fastem.GaussianMixture(random_state=0)
    >>> result = fastem.select(model, load_iris().data, n_components=[1, 2, 3])
    >>> ax = fastem.plot.selection(result)
    """
    if not isinstance(result, Selection) or not result.best_params_:
        raise ValueError("result must come from fastem.select, with a setting to vary.")
    rows, criterion = result.table_, result.criterion
    tried = {name: [_text(row[name]) for row in rows] for name in result.best_params_}
    numeric = [name for name in tried if all(isinstance(r[name], numbers.Real) for r in rows)]
    along = max(numeric or tried, key=lambda name: len(set(tried[name])))
    ticks = list(dict.fromkeys(tried[along]))
    is_whole = all(isinstance(row[along], numbers.Integral) for row in rows)
    x = np.array([row[along] if is_whole else ticks.index(_text(row[along])) for row in rows])
    y, collapsed = (np.array([row[name] for row in rows]) for name in (criterion, "collapsed"))
    others = [name for name in tried if name != along and len(set(tried[name])) > 1]
    groups = np.array(
        [", ".join(f"{name}={tried[name][i]}" for name in others) for i in range(len(rows))]
    )

    is_crowded = len(set(groups)) > FEW_LINES
    ax, entries = axes(ax, (8.6, 4.8) if is_crowded else (6.4, 4.2)), []
    for i, group in enumerate(dict.fromkeys(groups)):
        own = np.flatnonzero(groups == group)
        own = own[x[own].argsort()]
        style = "os^D"[i // 10 % 4] + "-" * bool(numeric)  # the colours repeat after ten
        (line,) = ax.plot(x[own], np.where(collapsed, np.nan, y)[own], style, ms=4)
        ax.plot(x[own], np.where(collapsed, y, np.nan)[own], "x", color=line.get_color())
        entries.append((line, group or None))
    best = np.flatnonzero(~collapsed)[y[~collapsed].argsort()[-1 if criterion in CRITERIA else 0]]
    entries.append((ax.plot(x[best], y[best], "o", ms=12, mfc="none", color=INK)[0], "chosen"))
    if np.isfinite(y[collapsed]).any():
        entries.append((ax.plot([], [], "x", color=INK)[0], "collapsed"))
    legend(ax, entries, beside=is_crowded)
    name_axes(ax, along, CRITERIA.get(criterion, f"{criterion.upper()} (lower is better)"))
    if is_whole:
        whole_ticks(ax.xaxis)
    else:
        name_ticks(ax.xaxis, ticks)
    return ax


def _text(setting: object) -> str:
    return setting if isinstance(setting, str) else brief(setting)
