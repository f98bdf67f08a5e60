"""Components and densities, over the data."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data import Data, Dataset, read_frames, read_sequences
from ..data.checks import check_number
from ..emissions import Gaussian, MixtureOf, StudentT
from ..emissions.members import resolved
from ..estimator.columns import column_indices
from ..hmm.base import BaseHMM
from ..inference.mixture import MixtureModel
from ..mixture.base import BaseMixture
from ..parameters import matrices
from ..parameters.tree import kinds
from ..summary import column_labels
from .style import INK, Axes, axes, legend, name_axes, names_of, palette, whole_ticks

SIZE = 7.6, 4.4
MOST_POINTS = 20_000
OUTSIDE = 0.01, 0.1, 0.25, 0.5, 0.75  # the share of the density beyond each contour


class _Scene(NamedTuple):
    """A mixture, and the rows that it is drawn over."""

    mixture: MixtureModel
    data: Dataset
    owners: np.ndarray  # each row's component
    shown: np.ndarray  # the components that are not empty
    columns: np.ndarray
    names: list[str]
    unit: str

    @property
    def points(self) -> np.ndarray:
        return self.data.X[:, self.columns]

    @property
    def colours(self) -> np.ndarray:
        return palette(self.mixture.n_components)


def ellipses(
    model: BaseMixture | BaseHMM,
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    columns: Any = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows, coloured by component, and an ellipse around each component.

    Parameters
    ----------
    model : fitted mixture or HMM
        Of Gaussians, t distributions or factor analysers.
    X, lengths
        As for its `predict`. At most 20,000 rows are drawn.
    columns : two names or indices, optional
        By default, the first two.
    level : float
        The share of each component that lies inside its ellipse.
    ax : matplotlib.axes.Axes, optional
    """
    if check_number("level", level, 0, 1) == 1:
        raise ValueError("level must be below 1.")
    scene = _read_scene(model, X, lengths, columns)
    emission, n_mix = scene.mixture.emission, 1
    if isinstance(emission, MixtureOf):
        emission, n_mix = emission.components, emission.n_mix
    if not isinstance(emission, Gaussian) or len(scene.columns) != 2:
        raise ValueError("Ellipses need two columns of Gaussians or t distributions. Try density.")
    squared_radii = np.full(emission.n_components, -2 * np.log1p(-level))
    if isinstance(emission, StudentT):
        squared_radii = emission.dofs * np.expm1(squared_radii / emission.dofs)
    covariances = emission.covariances[:, scene.columns]
    covariances = covariances if covariances.ndim == 2 else covariances[:, :, scene.columns]
    roots = np.linalg.cholesky((matrices.as_matrices(covariances).T * squared_radii).T)
    angles, centres = np.linspace(0, 2 * np.pi, 121), emission.means[:, scene.columns]
    rings = centres[..., None] + roots @ [np.cos(angles), np.sin(angles)]

    ax, entries, colours = axes(ax, SIZE), [], scene.colours
    _scatter(ax, scene)
    for k in scene.shown:
        own = slice(k * n_mix, (k + 1) * n_mix)
        lines = ax.plot(*rings[own].transpose(1, 2, 0), color=colours[k])
        ax.plot(*centres[own].T, "+", color=INK, markersize=8)
        entries.append((lines[0], _title(scene, k)))
    legend(ax, entries, beside=True)
    return ax


def density(
    model: BaseMixture | BaseHMM,
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    columns: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the model's density of one column over a histogram, or of two over the rows.

    One column also shows each component. Two show contours around 25, 50, 75, 90 and 99% of the
    density in view. An HMM counts as a mixture, weighted by the time that `X` spends in each state.

    Parameters
    ----------
    model : fitted mixture or HMM
    X, lengths
        As for its `predict`.
    columns : one or two names or indices, optional
        By default, the first two. The others are integrated out.
    ax : matplotlib.axes.Axes, optional
    """
    scene = _read_scene(model, X, lengths, columns)
    is_unbounded = isinstance(scene.mixture.emission, Gaussian)
    size = 500 if len(scene.columns) == 1 else 120
    grids = [_grid(values, size, is_unbounded) for values in scene.points.T]
    if len(grids) == 2 and min(map(len, grids)) == 1:
        raise ValueError("One of the two columns is constant, which leaves no contours to draw.")
    rows = np.full((np.prod(list(map(len, grids))), scene.data.n_features), np.nan)
    rows[:, scene.columns] = np.column_stack([axis.ravel() for axis in np.meshgrid(*grids)])
    try:
        points = scene.mixture.arrange(read_frames(rows))
    except ValueError as error:
        raise ValueError(
            "The other columns cannot be integrated out, as the emission needs their values."
        ) from error
    heights = np.exp(scene.mixture.log_densities(points))
    ax = axes(ax, SIZE)
    if len(grids) == 1:
        is_possible = heights > 0
        parts = np.zeros((len(rows), scene.mixture.n_components))
        parts[is_possible] = scene.mixture.posteriors(points.take(np.flatnonzero(is_possible)))
        _curves(ax, scene, grids[0], parts * heights[:, None])
    else:
        _scatter(ax, scene)
        masses = heights * np.outer(*map(np.gradient, grids[::-1])).ravel()
        levels = np.unique(np.quantile(heights, OUTSIDE, weights=masses, method="inverted_cdf"))
        heights = heights.reshape(len(grids[1]), -1)
        ax.contour(*grids, heights, levels, colors=INK, linewidths=np.linspace(0.5, 1.2, 5))
    return ax


def _read_scene(
    model: BaseMixture | BaseHMM, X: Data, lengths: ArrayLike | None, columns: Any
) -> _Scene:
    if not isinstance(model, BaseMixture | BaseHMM):
        raise ValueError(f"model must be a mixture or an HMM, not a {type(model).__name__}.")
    if lengths is not None and not isinstance(model, BaseHMM):
        raise ValueError("Only an HMM takes lengths. To choose columns, pass columns=.")
    data = read_sequences(X, lengths) if isinstance(model, BaseHMM) else read_frames(X)
    mixture: Any = model._bind_new(data)[0]
    emission = resolved(mixture.emission, data)
    if any(name.endswith("coefficients") for name in kinds(emission)):
        raise ValueError("A regression has no density of the rows themselves to draw.")
    names = names_of(X) or data.names or list(getattr(model, "feature_names_in_", ()))
    labels = column_labels(names, data.n_features)
    chosen = column_indices(range(data.n_features)[:2] if columns is None else columns, labels)
    if not 1 <= len(chosen) <= 2:
        raise ValueError(f"columns must name one or two columns, not {len(chosen)}.")
    if np.isnan(data.X[:, chosen]).any(axis=1).all():
        raise ValueError("No row of X has values in the chosen columns.")
    if isinstance(model, BaseHMM):
        owners, unit = model.predict(X, lengths), "state"
        weights = np.bincount(owners, minlength=model.n_components) / len(owners)
        mixture = MixtureModel.of(weights, emission)
    else:
        owners, unit = model.predict(X), "component"
        mixture = mixture.replace(emission=emission)
    shown = np.union1d(owners, np.flatnonzero(mixture.weights * len(data) >= 1))
    return _Scene(mixture, data, owners, shown, chosen, [labels[j] for j in chosen], unit)


def _title(scene: _Scene, k: int) -> str:
    return f"{scene.unit} {k} ({scene.mixture.weights[k]:.0%})"


def _scatter(ax: Axes, scene: _Scene) -> None:
    rows = np.random.default_rng(0).choice(
        len(scene.data), min(len(scene.data), MOST_POINTS), False
    )
    size = np.clip(400 / np.sqrt(len(rows)), 2, 18)
    colours = scene.colours[scene.owners[rows]]
    ax.scatter(*scene.points[rows].T, size, colours, alpha=0.5, linewidths=0, rasterized=True)
    name_axes(ax, *scene.names)


def _grid(values: np.ndarray, size: int, is_unbounded: bool) -> np.ndarray:
    """Return points across a column. Only Gaussians are sure to allow any value at all."""
    values = values[~np.isnan(values)].astype(float)
    low, high = values.min(), values.max()
    margin = 0.15 * (high - low or abs(high) or 1) * is_unbounded
    crowded = np.quantile(values, np.linspace(0, 1, size // 2))  # for tight clusters far apart
    grid = np.append(np.linspace(low - margin, high + margin, size), crowded)
    return np.unique(grid if is_unbounded or (values % 1).any() else np.rint(grid))


def _curves(ax: Axes, scene: _Scene, grid: np.ndarray, parts: np.ndarray) -> None:
    values = scene.points[~np.isnan(scene.points)].astype(float)
    is_discrete = len(grid) <= 60
    edges = np.histogram_bin_edges(values, int(np.clip(2 * np.sqrt(len(values)), 10, 100)))
    if not (values % 1).any() and edges[1] - edges[0] < 1e6:  # equally many values in each bar
        width = np.ceil(edges[1] - edges[0])
        edges = np.arange(values.min() - 0.5, values.max() + width, width)
    ax.hist(values, edges, density=True, color="0.88")
    total = ax.plot(grid, parts.sum(axis=1), ".-" if is_discrete else "-", color=INK)[0]
    areas = [
        ax.fill_between(grid, parts[:, k], color=colour, alpha=0.35)
        for k, colour in zip(scene.shown, scene.colours[scene.shown], strict=True)
    ]
    titles = (_title(scene, k) for k in scene.shown)
    legend(ax, [(total, "model"), *zip(areas, titles, strict=True)], beside=True)
    name_axes(ax, scene.names[0], "probability" if is_discrete else "density")
    if is_discrete:
        whole_ticks(ax.xaxis)
