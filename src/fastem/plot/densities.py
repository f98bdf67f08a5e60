"""A model's density of one or two columns, over the data."""

import itertools
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Data
from ..data import read_frames
from ..data.channels import Channels
from ..data.checks import check_choice
from ..emissions import Bernoulli, Gaussian, ZeroInflated
from ..mixture.noise import of_classes
from .scene import SIZE, Model, Scene, read_scene
from .style import (
    INK,
    SLANTED,
    Axes,
    Columns,
    Names,
    axes,
    legend,
    matplotlib,
    name_axes,
    name_ticks,
    whole_ticks,
)

OUTSIDE = 0.01, 0.1, 0.25, 0.5, 0.75  # the share of the density beyond each contour
# A column is skewed if its range is so many times that of the bulk of its rows, which would then
# fill a few bars of a histogram. For an exponential it is about 8, and for a Gaussian 5.
SKEWED = 15
MOST_BARS = 60
PALE = "0.88"


class Scale(NamedTuple):
    """How an axis spaces a column's values: "linear", "log", or "asinh" beyond some `width`."""

    name: str = "linear"
    width: float = 1.0

    @classmethod
    def of(cls, values: np.ndarray, name: str) -> "Scale":
        """Return the scale with this name. For "auto", choose one that suits the values."""
        low, first, most, third, high = np.quantile(values, [0, 0.25, 0.6, 0.75, 1])
        bulk = min(third - first, most - low) or third - first
        is_skewed = high - low > SKEWED * bulk > 0 and abs(first) < high - low
        if name == "linear" or (name == "auto" and not is_skewed) or low == high:
            return cls()
        if low > 0:
            return cls("log")
        return cls("asinh", np.quantile(abs(values[values != 0]), 0.25))

    def spaced(self, low: float, high: float, size: int, margin: float = 0.0) -> np.ndarray:
        """Return values evenly spaced on this scale, with a relative `margin` beyond each end."""
        there, back = {"log": (np.log, np.exp), "asinh": (np.arcsinh, np.sinh)}.get(
            self.name, (np.asarray, np.asarray)
        )
        start, stop = there(np.array([low, high]) / self.width)
        more = margin * (stop - start or abs(stop) or 1)
        inside = self.width * back(np.linspace(start - more, stop + more, size))
        return inside if margin else np.r_[low, inside[1:-1], high]

    def stretch(self, values: np.ndarray) -> np.ndarray:
        """Return the Jacobian that turns a density of the values into one on this scale."""
        if self.name == "linear":
            return np.ones(len(values))
        return values if self.name == "log" else np.hypot(values, self.width)

    def apply(self, ax: Axes, which: str) -> None:
        """Give the "x" or the "y" axis this scale."""
        if self.name == "log":
            getattr(ax, f"set_{which}scale")("log")
        elif self.name == "asinh":
            getattr(ax, f"set_{which}scale")("asinh", linear_width=self.width)
            # matplotlib's own ticks crowd the 0.
            axis, ticker = getattr(ax, f"{which}axis"), matplotlib("ticker")
            powers = 10.0 ** (np.ceil(np.log10(self.width / 3)) + np.arange(20))
            axis.set_major_locator(ticker.FixedLocator([*-powers[::-1], 0, *powers]))
            axis.set_minor_locator(ticker.NullLocator())
            axis.set_major_formatter("{x:g}")


def density(
    model: Model,
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    columns: Columns | None = None,
    scale: Literal["auto", "linear", "log"] = "auto",
    names: Names | None = None,
    ax: Axes | None = None,
    **channels: Unpack[Channels],
) -> Axes:
    """Draw the fitted density over the data, for one column or two.

    One column gives a histogram, with the density of the model and of each component. A
    categorical column gives bars. Two columns give a scatter plot, with contours around 25, 50,
    75, 90 and 99% of the probability in view. An HMM is drawn as a mixture of its states, each
    weighted by its expected share of the frames of `X`.

    Parameters
    ----------
    model : fitted mixture or HMM
        The model whose density to draw.
    X : array-like or data frame of shape (n_samples, n_features)
        The data, in any form that the model's `predict` takes.
    lengths : array-like of shape (n_sequences,), optional
        For an HMM, the length of each sequence in `X`.
    columns : str, int or a pair of them, optional
        The columns to draw; the others are integrated out. By default the first two, or only the
        first if either is categorical.
    scale : {"auto", "linear", "log"}, default="auto"
        "auto" gives a skewed column a logarithmic axis. The density is then that of the logarithm.
        If the column has zeros or negative values, such an axis is linear near 0.
    names : sequence of length n_components, optional
        What to call the components or states. By default, their numbers.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.
    **channels
        The `covariates`, `groups` or other keywords that the model needs with `X`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> model = fastem.GaussianMixture(3, random_state=0).fit(X)
    >>> ax = fastem.plot.density(model, X, columns=2)
    """
    check_choice("scale", scale, ("auto", "linear", "log"))
    scene = read_scene(model, X, lengths, names, **channels)
    if columns is None:
        columns = range(scene.data.n_features)[:2]
        columns = [0] if any(map(scene.is_categorical, columns)) else columns
    scene = scene.on(columns)
    if len(scene.columns) == 2:
        return _contours(ax, scene, scale)
    j = scene.columns[0]
    values = scene.points[~np.isnan(scene.points)]
    if scene.is_categorical(j) or isinstance(scene.parts[j][0].family, Bernoulli):
        return _bars(ax, scene, values, model._symbols.get(j, ()))
    return _curves(ax, scene, values, Scale.of(values, scale))


def _shares(scene: Scene, grids: list[np.ndarray]) -> np.ndarray:
    """Return each class's part of the density on a grid, (n, K), with any noise last."""
    rows = np.full((np.prod(list(map(len, grids))), scene.data.n_features), np.nan)
    rows[:, scene.columns] = np.column_stack([axis.ravel() for axis in np.meshgrid(*grids)])
    try:
        points = scene.mixture.arrange(read_frames(rows))
    except ValueError as error:
        raise ValueError(
            "The density of these columns alone cannot be drawn. This emission does not allow "
            "missing values, so the other columns cannot be integrated out."
        ) from error
    heights = np.exp(scene.mixture.log_densities(points))
    if len(grids) == 2:
        return heights[:, None]
    possible = points.take(np.flatnonzero(heights > 0))
    infer = of_classes if scene.noise_weight else type(scene.mixture).posteriors
    parts = np.zeros((len(rows), scene.mixture.n_components + bool(scene.noise_weight)))
    parts[heights > 0] = infer(scene.mixture, possible)
    return parts * heights[:, None]


def _grid(scene: Scene, j: int, values: np.ndarray, scale: Scale, size: int) -> np.ndarray:
    """Return points across a column. Only Gaussians are sure to allow any value at all."""
    is_unbounded = isinstance(scene.parts[j][0].family, Gaussian)
    margin = is_unbounded * (0.15 if scale.name == "linear" else 0.02)
    crowded = np.quantile(values, np.linspace(0, 1, size // 2))  # for tight clusters far apart
    grid = np.append(scale.spaced(values.min(), values.max(), size, margin), crowded)
    return np.unique(grid if is_unbounded or (values % 1).any() else np.rint(grid))


def _contours(ax: Axes | None, scene: Scene, name: str) -> Axes:
    if any(map(scene.is_categorical, scene.columns)):
        raise ValueError("Categories have no contours. Draw them one column at a time.")
    seen = [values[~np.isnan(values)] for values in scene.points.T]
    scales = [Scale.of(values, name) for values in seen]
    grids = [_grid(scene, *own, 120) for own in zip(scene.columns, seen, scales, strict=True)]
    if min(map(len, grids)) == 1:
        raise ValueError("One of the two columns is constant, which leaves no contours to draw.")
    heights = _shares(scene, grids).reshape(len(grids[1]), -1)
    masses = heights * np.outer(*map(np.gradient, grids[::-1]))
    heights *= np.outer(scales[1].stretch(grids[1]), scales[0].stretch(grids[0]))
    levels = np.unique(np.quantile(heights, OUTSIDE, weights=masses, method="inverted_cdf"))

    ax = axes(ax, SIZE)
    scales[0].apply(ax, "x")
    scales[1].apply(ax, "y")
    entries = scene.scatter(ax)
    ax.contour(*grids, heights, levels, colors=INK, linewidths=np.linspace(0.5, 1.2, 5))
    line = matplotlib("lines").Line2D([], [], color=INK, lw=1)
    legend(ax, [(line, "model: 25% to 99%"), *entries], beside=True)
    return ax


def _curves(ax: Axes | None, scene: Scene, values: np.ndarray, scale: Scale) -> Axes:
    n, family = len(values), scene.parts[scene.columns[0]][0].family
    name, is_hurdle = scene.names[0], isinstance(family, ZeroInflated) and family._is_hurdle
    if is_hurdle and values.any():  # a mass at 0 has no height beside a density
        expected = _shares(scene, [np.zeros(1)]).sum()
        name += f" (not drawn: {np.mean(values == 0):.0%} zeros; in the model, {expected:.0%})"
        values = values[values > 0]
        scale = scale if scale.name == "linear" else Scale("log")
    grid = _grid(scene, scene.columns[0], values, scale, 500)
    parts = _shares(scene, [grid]) * scale.stretch(grid)[:, None]
    edges = _edges(values, scale)
    middles = np.array([scale.spaced(a, b, 3)[1] for a, b in itertools.pairwise(edges)])
    heights = np.histogram(values, edges)[0] / n / np.diff(edges) * scale.stretch(middles)

    ax, is_discrete = axes(ax, SIZE), len(grid) <= MOST_BARS and scale.name == "linear"
    scale.apply(ax, "x")
    ax.set_xmargin(0.01)
    observed = ax.bar(edges[:-1], heights, np.diff(edges), align="edge", color=PALE)
    total = ax.plot(grid, parts.sum(axis=1), ".-" if is_discrete else "-", color=INK)[0]
    areas = [
        (ax.fill_between(grid, parts[:, k], color=scene.colours[k], alpha=0.35), scene.title(k))
        for k in [*scene.shown, *[-1] * bool(scene.noise_weight)]
    ]
    legend(ax, [(observed, "data"), (total, "model"), *areas], beside=True)
    unit = "density" if scale.name == "linear" else "density on the log scale"
    name_axes(ax, name, "probability" if is_discrete else unit)
    if is_discrete:
        whole_ticks(ax.xaxis)
    return ax


def _edges(values: np.ndarray, scale: Scale) -> np.ndarray:
    """Return the edges of a histogram's bars, which lie between whole numbers if the values are."""
    low, high, size = values.min(), values.max(), int(np.clip(2 * np.sqrt(len(values)), 10, 100))
    is_whole = not (values % 1).any() and high - low < 1e6 * size
    if scale.name != "linear":
        edges = scale.spaced(low, high, 1 + size)
        return np.unique(np.r_[low - 0.5, np.rint(edges) + 0.5]) if is_whole else edges
    if not is_whole:
        return np.histogram_bin_edges(values, size)
    width = max(1, np.ceil((high - low) / size))  # equally many values in each bar
    return np.arange(low - 0.5, high + width, width)


def _bars(ax: Axes | None, scene: Scene, values: np.ndarray, symbols: Any) -> Axes:
    """Draw each category's observed share beside the model's, stacked by component."""
    size = len(symbols) or int(values.max()) + 1
    observed = np.bincount(values.astype(int), minlength=size)[:size] / len(values)
    codes = np.arange(size) if len(symbols) else np.flatnonzero(observed)
    codes = np.sort(codes[np.argsort(-observed[codes], kind="stable")[:MOST_BARS]])
    parts, places = _shares(scene, [codes.astype(float)]), np.arange(len(codes))

    ax, bottom = axes(ax, SIZE), np.zeros(len(codes))
    entries = [(ax.bar(places - 0.2, observed[codes], 0.38, color="0.7"), "data")]
    for k in scene.shown:
        bars = ax.bar(places + 0.2, parts[:, k], 0.38, bottom, color=scene.colours[k], alpha=0.8)
        entries.append((bars, scene.title(k)))
        bottom = bottom + parts[:, k]
    names = [str(symbols[code] if len(symbols) else code) for code in codes]
    name_ticks(ax.xaxis, names, MOST_BARS, **(SLANTED if len("".join(names)) > 50 else {}))
    legend(ax, entries, beside=True)
    name_axes(ax, scene.names[0], "probability")
    return ax
