"""Components as ellipses, over the data."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data import Data
from ..data.checks import check_number
from ..emissions import Gaussian, StudentT
from ..emissions.marginals import Piece
from ..hmm.base import BaseHMM
from ..mixture.base import BaseMixture
from ..parameters.matrices import as_matrices
from .scene import SIZE, Scene, read_scene
from .style import INK, Axes, axes, legend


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
        Of Gaussians, t distributions or factor analysers, alone or as parts of a `Product`.
    X, lengths
        As for its `predict`. At most 20,000 rows are drawn.
    columns : two names or indices, optional
        By default, the first two that are of those families.
    level : float
        The share of each component that lies inside its ellipse.
    ax : matplotlib.axes.Axes, optional
    """
    if check_number("level", level, 0, 1) == 1:
        raise ValueError("level must be below 1.")
    scene = read_scene(model, X, lengths)
    suited = [j for j, own in enumerate(scene.parts) if isinstance(own[0].family, Gaussian)]
    if len(suited) > 1:
        scene = scene.on(suited[:2] if columns is None else columns)
    if len(scene.columns) != 2 or not set(scene.columns) <= set(suited):
        raise ValueError("Ellipses need two columns of Gaussians or t distributions. Try density.")
    outlines, angles = list(_outlines(scene, level)), np.linspace(0, 2 * np.pi, 121)

    ax = axes(ax, SIZE)
    entries = scene.scatter(ax)
    for k, centre, matrix in outlines:
        ring = centre[:, None] + np.linalg.cholesky(matrix) @ [np.cos(angles), np.sin(angles)]
        ax.plot(*ring, color=scene.colours[k])
        ax.plot(*centre, "+", color=INK, markersize=8)
    legend(ax, entries, beside=True)
    return ax


def _outlines(scene: Scene, level: float) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each ellipse's component, its centre, and the matrix of which it is the unit ball."""
    x, y = scene.columns
    across, up = (
        [own for own in scene.parts[j] if own.component is not None and own.owner in scene.shown]
        for j in (x, y)
    )
    squared_radius = -2 * np.log1p(-level)
    if y in across[0].span:
        for piece in across:
            centre, matrix = _moments(piece, [x, y])
            dof = piece.family.dofs[piece.component] if isinstance(piece.family, StudentT) else 0
            size = dof * np.expm1(squared_radius / dof) if dof else squared_radius
            yield piece.owner, centre, size * matrix
        return
    if isinstance(across[0].family, StudentT) or isinstance(up[0].family, StudentT):
        raise ValueError("Independent t distributions have no elliptical contours. Try density.")
    for first, second in itertools.product(across, up):  # parts are independent
        if first.owner == second.owner:
            means, variances = zip(_moments(first, [x]), _moments(second, [y]), strict=True)
            yield first.owner, np.ravel(means), squared_radius * np.diag(np.ravel(variances))


def _moments(piece: Piece, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    own, k = [piece.span.index(j) for j in columns], piece.component
    matrix = as_matrices(piece.family.covariances[[k]])[0]
    return piece.family.means[k, own], matrix[np.ix_(own, own)]
