"""How probabilities change with a covariate."""

from typing import Literal

import numpy as np

from ..data.checks import check_choice
from ..emissions.design import Design, Term
from ..hidden.logit import Logit
from ..hidden.stationary import equilibria
from .scene import Model, require_latent
from .style import Axes, Names, axes, class_names, legend, name_axes, name_ticks, palette

N_POINTS = 200
# The parameter behind each kind of curve, and what its axis is called.
CURVES = {
    "weights": ("weights", "probability of the component"),
    "transitions": ("transmat", "probability of the transition"),
    "start": ("startprob", "probability of starting in the state"),
    "stationary": ("transmat", "long-run share of the state"),
}


def probabilities(
    model: Model,
    covariate: Term,
    *,
    of: Literal["weights", "transitions", "start", "stationary"] | None = None,
    names: Names | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how a model's probabilities change with a covariate.

    The covariate runs over its range in the training data. The others are held at their means.

    Parameters
    ----------
    model : fitted Mixture or HMM
        A model with covariates on its weights, start or transitions.
    covariate : str or int
        Its name or index, as in the model's settings. A categorical one gets a point per level.
    of : {"weights", "transitions", "start", "stationary"}, optional
        Which probabilities to draw. By default, the first of these that depends on the covariate.
        "stationary" is the long-run share of time in each state if the covariate stayed constant.
    names : sequence of length n_components, optional
        What to call the components or states. By default, their numbers.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> people = {"age": rng.uniform(20, 80, 300)}
    >>> X = rng.normal(4 * (rng.normal(people["age"], 15) > 50))[:, None]
    >>> model = fastem.Mixture(n_components=2, weight_covariates=["age"], random_state=0)
    >>> ax = fastem.plot.probabilities(model.fit(X, covariates=people), "age")
    """
    kind, logit = _chosen(model, covariate, of)
    K = len(logit.allowed)
    labels = class_names(names, K)
    x, levels, columns = _varied(logit.design, covariate)
    tables = logit.probabilities((columns - logit.design.centres) / logit.design.scales)
    if kind == "transitions":
        moves = np.argwhere(logit.allowed & ~np.eye(K, dtype=bool))
        curves = [
            (tables[:, i, j], f"{labels[i]} \N{RIGHTWARDS ARROW} {labels[j]}") for i, j in moves
        ]
    else:
        shares = equilibria(tables) if kind == "stationary" else tables
        curves = list(zip(shares.T, labels, strict=True))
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
        ax, covariate if isinstance(covariate, str) else f"covariate {covariate}", CURVES[kind][1]
    )
    return ax


def _chosen(model: Model, covariate: Term, of: str | None) -> tuple[str, Logit]:
    """Return the kind of curve, and the logit that gives it."""
    require_latent(model)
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
