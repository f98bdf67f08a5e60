"""Components as ellipses, over the data."""

import itertools
from collections.abc import Iterator
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Data
from ..data.channels import Channels
from ..data.checks import check_number
from ..emissions import Gaussian, StudentT
from ..emissions.marginals import Piece
from ..parameters.matrices import as_matrices
from .scene import SIZE, Model, Scene, read_scene
from .style import INK, Axes, Columns, Names, axes, legend


def ellipses(
    model: Model,
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    columns: Columns | None = None,
    level: float = 0.95,
    names: Names | None = None,
    ax: Axes | None = None,
    **channels: Unpack[Channels],
) -> Axes:
    """Draw a scatter plot coloured by component, with an ellipse around each component.

    At most 20,000 rows are drawn, chosen at random.

    Parameters
    ----------
    model : fitted mixture or HMM
        Its emission must be Gaussian, t or a factor analyser, or a `Product` with such a part.
    X : array-like or data frame of shape (n_samples, n_features)
        The data, in any form that the model's `predict` takes.
    lengths : array-like of shape (n_sequences,), optional
        For an HMM, the length of each sequence in `X`.
    columns : pair of str or int, optional
        The columns to draw. By default, the first two that have one of those families.
    level : float, default=0.95
        The probability that each ellipse holds.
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
    >>> ax = fastem.plot.ellipses(model, X, columns=[2, 3])
    """
    if check_number("level", level, 0, 1) == 1:
        raise ValueError("level must be below 1.")
    scene = read_scene(model, X, lengths, names, **channels)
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
    """Yield each ellipse's component, centre c and matrix M, in (x - c)' inv(M) (x - c) = 1."""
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
