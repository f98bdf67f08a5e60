"""Heat maps of transition matrices and factor loadings."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from ..hmm.base import BaseHMM
from ..subspace import FactorAnalysis
from ..summary import column_labels
from .style import (
    INK,
    SLANTED,
    Axes,
    Names,
    axes,
    class_names,
    matplotlib,
    name_axes,
    name_ticks,
    whole_ticks,
)

MOST_NUMBERED = 30, 12  # rows and columns, beyond which the cells are too small for text
MOST_CELLS = 300  # states; a larger matrix is drawn as dots, since its cells would be invisible


def transitions(model: BaseHMM, names: Names | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw an HMM's transition matrix as a heat map. Impossible transitions are left blank.

    Parameters
    ----------
    model : fitted HMM
        The model whose `transmat_` to draw.
    names : sequence of length n_components, optional
        What to call the states. By default, their numbers.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> hmm = fastem.PoissonHMM(2, random_state=0).fit([1, 2, 1, 9, 8, 11, 2, 1])
    >>> ax = fastem.plot.transitions(hmm, names=["quiet", "busy"])
    """
    if not isinstance(model, BaseHMM):
        raise ValueError(f"Only an HMM has transitions, not a {type(model).__name__}.")
    matrix = scipy.sparse.coo_array(model._model().point.matrix)
    matrix.eliminate_zeros()
    K = matrix.shape[0]
    labels = class_names(names, K)
    side = np.clip(2.4 + 0.4 * K, 3.6, 6.4)
    ax, colors = axes(ax, (side + 1.1, side)), matplotlib("colors")
    blues = colors.ListedColormap(matplotlib("cm").Blues(np.linspace(0.08, 1, 256)))
    style = {"cmap": blues, "norm": colors.PowerNorm(0.5, 0, 1)}  # shows small probabilities
    if K <= MOST_CELLS:
        image = _grid(ax, np.ma.masked_equal(matrix.toarray(), 0), _probability, **style)
    else:
        image = ax.scatter(matrix.col, matrix.row, 2, matrix.data, marker="s", lw=0, **style)
        ax.set(xlim=(-0.5, K - 0.5), ylim=(K - 0.5, -0.5))
    ax.figure.colorbar(image, ax=ax, label="probability")
    if names is None and K > MOST_NUMBERED[1]:
        whole_ticks(ax.xaxis)
        whole_ticks(ax.yaxis)
    else:
        name_ticks(ax.xaxis, labels, **({} if names is None else SLANTED))
        name_ticks(ax.yaxis, labels)
    name_axes(ax, "to state", "from state")
    return ax


def loadings(model: FactorAnalysis, *, standardize: bool = True, ax: Axes | None = None) -> Axes:
    """Draw the loading of each column on each factor, as a heat map.

    Parameters
    ----------
    model : fitted FactorAnalysis
        The model whose loadings to draw.
    standardize : bool, default=True
        Whether to divide each column's loadings by its standard deviation. For uncorrelated
        factors, that gives the correlations between the columns and the factors.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> model = fastem.FactorAnalysis(2, rotation="varimax").fit(load_wine().data)
    >>> ax = fastem.plot.loadings(model)
    """
    if not isinstance(model, FactorAnalysis):
        raise ValueError(f"model must be a FactorAnalysis, not a {type(model).__name__}.")
    factors = model._model()
    values = model.standardized_components_.T if standardize else factors.pattern
    unit = "correlation" if factors.correlations is None else "standardised loading"
    (D, R), reach = values.shape, 1 if standardize else abs(values).max() or 1
    ax = axes(ax, (min(3.2 + 0.55 * R, 10), np.clip(1 + 0.25 * D, 3, 8.5)))
    form = "{:z.2f}" if standardize else "{:.3g}"
    image = _grid(ax, values, form.format, cmap="RdBu_r", vmin=-reach, vmax=reach)
    ax.figure.colorbar(image, ax=ax, label=unit if standardize else "loading", aspect=30)
    name_ticks(ax.xaxis, range(R), 20)
    name_ticks(ax.yaxis, column_labels(list(getattr(model, "feature_names_in_", ())), D))
    name_axes(ax, "factor", "")
    return ax


def _grid(ax: Axes, values: np.ndarray, as_text: Callable[[float], str], **style: Any) -> Any:
    """Colour the cells, and write their values where there is room."""
    image = ax.imshow(values, interpolation="nearest", aspect="auto", **style)
    ax.spines[:].set_visible(True)
    if np.less_equal(values.shape, MOST_NUMBERED).all():
        for (row, column), value in np.ma.ndenumerate(values):
            colour = "white" if np.dot(image.to_rgba(value), [0.3, 0.6, 0.1, 0]) < 0.5 else INK
            ax.text(column, row, as_text(value), ha="center", va="center", color=colour, size=8)
    return image


def _probability(p: float) -> str:
    return "<.001" if p < 0.001 else ">.999" if 0.999 < p < 1 else f"{p:.3f}".lstrip("0")
