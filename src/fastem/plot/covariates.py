"""How probabilities change with a covariate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.checks import check_choice
from ..emissions.design import Design, Term
from ..hidden.logit import Logit
from ..hidden.stationary import equilibria
from ..hmm.base import BaseHMM
from ..mixture.base import BaseMixture
from .style import Axes, axes, legend, name_axes, name_ticks, palette

N_POINTS = 200
# The parameter behind each kind of curve, and what its axis is called.
CURVES = {
    "weights": ("weights", "probability of the component"),
    "transitions": ("transmat", "probability of the transition"),
    "start": ("startprob", "probability of starting in the state"),
    "stationary": ("transmat", "long-run share of the state"),
}


def probabilities(
    model: BaseMixture | BaseHMM,
    covariate: Term,
    *,
    of: str | None = None,
    names: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw probabilities over a covariate's range in training, with the others at their means.

    Parameters
    ----------
    model : fitted Mixture or HMM
    covariate : str or int
        As the model's settings name it. Text gets a point for each level.
    of : {"weights", "transitions", "start", "stationary"}, optional
        By default, the first of these that depends on the covariate. "stationary" is the share of
        time in each state if the covariate kept its value.
    names : sequence of length K, optional
        What to call the components or states.
    ax : matplotlib.axes.Axes, optional
    """
    of, logit = _chosen(model, covariate, of)
    K = len(logit.allowed)
    labels = list(range(K) if names is None else names)
    if len(labels) != K:
        raise ValueError(f"There are {K} components or states, but {len(labels)} names.")
    x, levels, columns = _varied(logit.design, covariate)
    tables = logit.probabilities((columns - logit.design.centres) / logit.design.scales)
    if of == "transitions":
        moves = np.argwhere(logit.allowed & ~np.eye(K, dtype=bool))
        curves = [
            (tables[:, i, j], f"{labels[i]} \N{RIGHTWARDS ARROW} {labels[j]}") for i, j in moves
        ]
    else:
        shares = equilibria(tables) if of == "stationary" else tables
        curves = list(zip(shares.T, map(str, labels), strict=True))
    ax, style = axes(ax), "o:" if levels else "-"
    lines = [
        (ax.plot(x, y, style, color=colour)[0], name)
        for (y, name), colour in zip(curves, palette(len(curves)), strict=True)
    ]
    legend(ax, lines, beside=True)
    if levels:
        name_ticks(ax.xaxis, levels)
    ax.set_ylim(-0.02, 1.02)
    name_axes(
        ax, covariate if isinstance(covariate, str) else f"covariate {covariate}", CURVES[of][1]
    )
    return ax


def _chosen(model: Any, covariate: Term, of: str | None) -> tuple[str, Logit]:
    """Return the kind of curve, and the logit that gives it."""
    if not isinstance(model, BaseMixture | BaseHMM):
        raise ValueError(f"model must be a mixture or an HMM, not a {type(model).__name__}.")
    gates = model._model().point.gates
    for kind in CURVES if of is None else [check_choice("of", of, list(CURVES))]:
        if (logit := gates.get(CURVES[kind][0])) and covariate in logit.design.terms:
            return kind, logit
    known = {parameter: logit.design.terms for parameter, logit in gates.items()}
    raise ValueError(
        f"The model's {of or 'probabilities'} do not depend on {covariate!r}. Its covariates are "
        f"{known or 'none'}."
    )


def _varied(design: Design, term: Term) -> tuple[np.ndarray, list[str] | None, np.ndarray]:
    """Return the places on the axis, any levels, and the design's columns at each, (n, P)."""
    index = design.terms.index(term)
    first = sum(1 if own is None else len(own) - 1 for own in design.levels[:index])
    if (levels := design.levels[index]) is None:
        low, high = design.ranges[:, first]
        x = np.linspace(low, high, N_POINTS)
        values = x[:, None]
    else:
        x, values = np.arange(len(levels), dtype=float), np.eye(len(levels))[:, 1:]
    columns = np.tile(design.centres, (len(x), 1))
    columns[:, first : first + values.shape[1]] = values
    return x, levels, columns
