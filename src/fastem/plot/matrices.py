"""Matrices of parameters, as grids of colour."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from ..hmm.base import BaseHMM
from ..subspace import FactorAnalysis
from ..summary import column_labels
from .style import INK, Axes, axes, matplotlib, name_axes, name_ticks, whole_ticks

SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
MOST_NUMBERED = 30, 12  # rows and columns
MOST_CELLS = 300  # states; in a larger grid the arcs would vanish


def transitions(
    model: BaseHMM, names: Sequence[object] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw an HMM's transition matrix. A transition that cannot happen is left blank.

    Parameters
    ----------
    model : fitted HMM
    names : sequence of length K, optional
        What to call the states.
    ax : matplotlib.axes.Axes, optional
    """
    if not isinstance(model, BaseHMM):
        raise ValueError(f"Only an HMM has transitions, not a {type(model).__name__}.")
    matrix = scipy.sparse.coo_array(model._model().point.matrix)
    matrix.eliminate_zeros()
    K = matrix.shape[0]
    labels = range(K) if names is None else list(names)
    if len(labels) != K:
        raise ValueError(f"There are {K} states, but {len(labels)} names.")
    side = np.clip(2.4 + 0.4 * K, 3.6, 6.4)
    ax, colors = axes(ax, (side + 1.1, side)), matplotlib("colors")
    blues = colors.ListedColormap(matplotlib("cm").Blues(np.linspace(0.08, 1, 256)))
    style = {"cmap": blues, "norm": colors.PowerNorm(0.5, 0, 1)}  # small chances matter too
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
    """Draw how each column loads on each factor.

    Parameters
    ----------
    model : fitted FactorAnalysis
    standardize : bool
        Whether to divide by each column's standard deviation, which gives its correlations with
        any uncorrelated factors. Otherwise the columns with the largest units stand out.
    ax : matplotlib.axes.Axes, optional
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


def _grid(ax: Axes, values: np.ndarray, as_text: Any, **style: Any) -> Any:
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
