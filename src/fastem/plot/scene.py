"""A mixture or an HMM together with the rows that it is drawn over."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data import Data, Dataset
from ..emissions import Categorical, MixtureOf, Product
from ..emissions.design import designs_in
from ..emissions.marginals import Piece, pieces
from ..emissions.members import resolved
from ..emissions.noise import WithNoise
from ..estimator.columns import column_indices
from ..hmm.base import BaseHMM
from ..inference.mixture import MixtureModel
from ..mixture.base import BaseMixture
from ..parameters.tree import kinds
from ..summary import column_labels
from .style import Axes, matplotlib, name_axes, names_of, palette

SIZE = 7.6, 4.4
MOST_POINTS = 20_000
NOISE_COLOUR = 0.55, 0.55, 0.55, 1.0


class Scene(NamedTuple):
    """A mixture, and the rows that it is drawn over, in which symbols have the model's codes."""

    mixture: MixtureModel
    data: Dataset
    owners: np.ndarray  # each row's component, or -1 for noise
    shown: np.ndarray  # the components that are not empty
    labels: list[str]  # of all the columns
    parts: list[list[Piece]]  # of each column
    unit: str
    columns: np.ndarray  # those that are drawn

    @property
    def points(self) -> np.ndarray:
        return self.data.X[:, self.columns].astype(float)

    @property
    def names(self) -> list[str]:
        return [self.labels[j] for j in self.columns]

    @property
    def colours(self) -> np.ndarray:
        """One for each component, and then one for noise."""
        return np.vstack([palette(self.mixture.n_components), NOISE_COLOUR])

    @property
    def noise_weight(self) -> float:
        emission = self.mixture.emission
        is_apart = isinstance(emission, WithNoise) and self.unit == "component"
        return emission.noise_weights[0] if is_apart else 0.0  # type: ignore[attr-defined]

    def is_categorical(self, column: int) -> bool:
        """Return whether a column holds symbols."""
        return isinstance(self.parts[column][0].family, Categorical)

    def on(self, columns: Any) -> "Scene":
        """Return the scene that draws these columns."""
        chosen = column_indices(columns, self.labels)
        if not 1 <= len(chosen) <= 2:
            raise ValueError(f"columns must name one or two columns, not {len(chosen)}.")
        if np.isnan(self.data.X[:, chosen]).any(axis=1).all():
            raise ValueError("No row of X has values in the chosen columns.")
        return self._replace(columns=chosen)

    def title(self, k: int) -> str:
        """Return what a legend calls a component, or the noise."""
        if k < 0:
            return f"noise ({self.noise_weight:.0%})"
        return f"{self.unit} {k} ({self.mixture.weights[k] * (1 - self.noise_weight):.0%})"

    def scatter(self, ax: Axes) -> list[tuple[Any, str]]:
        """Draw some of the rows, and return a legend's entries for their colours."""
        n = len(self.data)
        rows = np.random.default_rng(0).choice(n, min(n, MOST_POINTS), False)
        size, colours = np.clip(400 / np.sqrt(len(rows)), 2, 18), self.colours
        own = colours[self.owners[rows]]
        ax.scatter(*self.points[rows].T, size, own, alpha=0.5, linewidths=0, rasterized=True)
        name_axes(ax, *self.names)
        classes = [*self.shown, *[-1] * bool(self.noise_weight)]
        dot = matplotlib("lines").Line2D
        return [(dot([], [], marker="o", ls="", color=colours[k]), self.title(k)) for k in classes]


def require_latent(model: object, lengths: ArrayLike | None = None) -> tuple[ArrayLike | None, ...]:
    """Check that this is a mixture or an HMM, and return what its methods take after `X`."""
    if not isinstance(model, BaseMixture | BaseHMM):
        raise ValueError(f"model must be a mixture or an HMM, not a {type(model).__name__}.")
    if lengths is not None and not isinstance(model, BaseHMM):
        raise ValueError("Only an HMM takes lengths. To choose columns, pass columns=.")
    return (lengths,) if isinstance(model, BaseHMM) else ()


def labels_of(model: Any, X: Data | None, n_features: int) -> list[str]:
    """Return what to call the columns."""
    names = names_of(X) or list(getattr(model, "feature_names_in_", ()))
    return list(column_labels(names, n_features))


def parts_by_column(emission: Any, n_features: int) -> list[list[Piece]]:
    """Return the pieces of each of the user's columns, with spans that list those columns."""
    if any(name.endswith("coefficients") for name in kinds(emission)) or designs_in(emission):
        raise ValueError("A regression has no density of the rows themselves to draw.")
    found = list(pieces(emission, _arranged(emission, range(n_features)), n_features))
    return [[piece for piece in found if j in piece.span] for j in range(n_features)]


def _arranged(emission: Any, columns: Sequence[int]) -> list[int]:
    """Return the user's columns in the order in which an emission puts them."""
    if isinstance(emission, Product):
        return [j for part, own in emission.parts for j in _arranged(part, np.take(columns, own))]
    if isinstance(emission, MixtureOf):
        return _arranged(emission.components, columns)
    return list(map(int, columns))


def read_scene(model: Any, X: Data, lengths: ArrayLike | None) -> Scene:
    """Check the arguments of a picture. The scene has no columns to draw yet."""
    more = require_latent(model, lengths)
    raw = model._read(X, *more)
    parts = parts_by_column(resolved(model._model().emission, raw), raw.n_features)
    mixture, data = model._bind_new(raw)[0], model._recoded(raw, takes_new=True)
    emission, owners = resolved(mixture.emission, data), model.predict(X, *more)
    if more:
        weights = np.bincount(owners, minlength=model.n_components) / len(owners)
        mixture = MixtureModel.of(weights, emission)
    mixture = mixture.replace(emission=emission)
    shown = np.union1d(owners[owners >= 0], np.flatnonzero(mixture.weights * len(data) >= 1))
    labels = list(raw.names or labels_of(model, X, data.n_features))
    unit = "state" if more else "component"
    return Scene(mixture, data, owners, shown, labels, parts, unit, np.zeros(0, int))
