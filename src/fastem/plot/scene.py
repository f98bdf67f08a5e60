"""A fitted mixture or HMM and its data, prepared for drawing."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..data import Dataset
from ..data.channels import Channels
from ..emissions import Categorical, Emission, MixtureOf, Product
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
from .style import Axes, Columns, Names, class_names, matplotlib, name_axes, names_of, palette

Model = BaseMixture | BaseHMM

SIZE = 7.6, 4.4
MOST_POINTS = 20_000
NOISE_COLOUR = 0.55, 0.55, 0.55, 1.0


class Scene(NamedTuple):
    """A model as a mixture, and the rows to draw, with categories in the model's codes."""

    mixture: MixtureModel
    data: Dataset
    owners: np.ndarray  # each row's component, or -1 for noise
    shown: np.ndarray  # the components that are not empty
    labels: list[str]  # of all the columns
    parts: list[list[Piece]]  # of each column
    class_names: list[str]
    has_noise_class: bool  # an HMM's noise is within its states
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
        """The weight of a mixture's noise component, or 0."""
        emission: Any = self.mixture.emission
        return emission.noise_weights[0] if self.has_noise_class else 0.0

    def is_categorical(self, column: int) -> bool:
        """Return whether a column holds symbols."""
        return isinstance(self.parts[column][0].family, Categorical)

    def on(self, columns: Columns) -> "Scene":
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
        return f"{self.class_names[k]} ({self.mixture.weights[k] * (1 - self.noise_weight):.0%})"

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


def labels_of(model: Model, X: Any | None, n_features: int) -> list[str]:
    """Return what to call the columns."""
    names = names_of(X) or list(getattr(model, "feature_names_in_", ()))
    return list(column_labels(names, n_features))


def parts_by_column(emission: Emission, n_features: int) -> list[list[Piece]]:
    """Return, for each column of the data, the parts of the emission that model it."""
    if any(name.endswith("coefficients") for name in kinds(emission)) or designs_in(emission):
        raise ValueError(
            "A regression cannot be drawn this way, because its distributions depend on "
            "the covariates. To check its fit, use plot.residuals."
        )
    found = list(pieces(emission, _arranged(emission, range(n_features)), n_features))
    return [[piece for piece in found if j in piece.span] for j in range(n_features)]


def _arranged(emission: Emission, columns: Sequence[int]) -> list[int]:
    """Return the user's columns in the order in which an emission puts them."""
    if isinstance(emission, Product):
        return [j for part, own in emission.parts for j in _arranged(part, np.take(columns, own))]
    if isinstance(emission, MixtureOf):
        return _arranged(emission.components, columns)
    return list(map(int, columns))


def read_scene(
    model: Any,
    X: Any,
    lengths: ArrayLike | None,
    names: Names | None,
    **channels: Unpack[Channels],
) -> Scene:
    """Check a plot's arguments. The caller then chooses the columns, with `Scene.on`."""
    more = require_latent(model, lengths)
    raw = model._read(X, *more, **channels)
    parts = parts_by_column(resolved(model._model().emission, raw), raw.n_features)
    mixture, data = model._bind_new(raw)[0], model._recoded(raw, takes_new=True)
    emission, owners = resolved(mixture.emission, data), model.predict(X, *more, **channels)
    if raw.order is not None:  # reading has brought each group's rows together
        owners = owners[raw.order]
    if more:
        weights = model.predict_proba(X, *more, **channels).mean(axis=0, dtype=float)
        mixture = MixtureModel.of(weights, emission)
    mixture = mixture.replace(emission=emission)
    shown = np.union1d(owners[owners >= 0], np.flatnonzero(mixture.weights * len(data) >= 1))
    labels = list(raw.names or labels_of(model, X, data.n_features))
    classes = class_names(names, mixture.n_components, "state" if more else "component")
    has_noise = isinstance(emission, WithNoise) and not more
    return Scene(mixture, data, owners, shown, labels, parts, classes, has_noise, np.zeros(0, int))
