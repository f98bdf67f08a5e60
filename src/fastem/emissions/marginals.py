"""Each column's distribution under any emission, when the component is uncertain."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..data.checks import Seed, check_choice, independent_generator
from .base import Emission
from .laws import Law, Standard, law_of
from .nested import MixtureOf
from .noise import WithNoise
from .product import Product
from .variational import VariationalGaussian

BISECTIONS = 50
LEAST_TAIL = 1e-300  # which is 37 standard deviations out


class Piece(NamedTuple):
    """One component of one family: its columns, and its share in a component of the whole."""

    family: Any
    component: int | None  # None for the family's uniform noise
    span: Sequence[int]  # among the arranged columns, of which the last `n_cells` are modelled
    n_cells: int
    owner: int
    share: float

    @property
    def cells(self) -> slice:
        return slice(self.span[-self.n_cells], self.span[-1] + 1)

    def law(self, X: np.ndarray) -> Law:
        """Return the law of its cells in some arranged rows."""
        if self.component is None:
            low, high = self.family.bounds
            return Standard(scipy.stats.uniform(low, high - low))
        rows = X[:, self.span[0] : self.span[-1] + 1]
        return law_of(self.family, np.array([self.component]), rows)


def pieces(emission: Emission, span: Sequence[int], n_cells: int) -> Iterator[Piece]:
    """Take apart an emission of these arranged columns, which stand for `n_cells` of the user's."""
    if isinstance(emission, Product):
        for (part, own), (_, columns) in zip(emission._spans(), emission.parts, strict=True):
            yield from pieces(part, span[own], len(columns))
    elif isinstance(emission, MixtureOf):
        for piece in pieces(emission.components, span, n_cells):
            share = piece.share * emission.weights.flat[piece.owner]
            yield piece._replace(owner=piece.owner // emission.n_mix, share=share)
    elif isinstance(emission, VariationalGaussian):
        yield from pieces(emission.predictive, span, n_cells)
    elif isinstance(emission, WithNoise):
        for piece in pieces(emission.family, span, n_cells):
            noise = emission.noise_weights[piece.owner]
            yield piece._replace(share=1 - noise)
            yield piece._replace(family=emission, component=None, share=noise)
    else:
        for k in range(emission.n_components):
            yield Piece(emission, k, span, n_cells, k, 1.0)


class Marginals:
    """The distribution of every cell of some rows, given the regressors in its row.

    Parameters
    ----------
    emission : Emission
    X : ndarray of shape (n_paths * n, width)
        Arranged rows.
    columns : slice or ndarray
        Where the user's D columns are among them.
    probabilities : ndarray of shape (n_paths * n, K)
        Of each row's component.
    n_paths : int
        Each row has so many equally likely versions, whose distributions are averaged.
    """

    def __init__(
        self,
        emission: Emission,
        X: np.ndarray,
        columns: Any,
        probabilities: np.ndarray,
        n_paths: int = 1,
    ) -> None:
        self.X, self.columns, self.probabilities, self.n_paths = X, columns, probabilities, n_paths
        self.pieces = list(pieces(emission, range(X.shape[1]), len(X[0, columns])))

    def _laws(self) -> Iterator[tuple[Law, slice, np.ndarray]]:
        """Yield each piece's law, its cells and its weights, (any, 1)."""
        for piece in self.pieces:
            weights = piece.share * self.probabilities[:, piece.owner, None]
            if weights.any():
                yield piece.law(self.X), piece.cells, weights

    def _by_path(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(self.n_paths, -1, values.shape[1])

    def residuals(self, discrete: str, random_state: Seed) -> np.ndarray:
        """Return quantile residuals, (n, D). A discrete value gets a point within its mass."""
        uniforms: Any = 0.5
        if check_choice("discrete", discrete, ("random", "middle")) == "random":
            uniforms = independent_generator(random_state).random(self.X[:, self.columns].shape)
        below, at, above = sums = np.zeros((3, *self.X.shape))
        for law, cells, weights in self._laws():
            for total, masses in zip(sums, law.masses(self.X[:, cells]), strict=True):
                total[:, cells] += weights * masses
        below, at, above = below[:, self.columns], at[:, self.columns], above[:, self.columns]
        # Use the smaller tail, whose probability is the more accurate.
        below, above = below + uniforms * at, above + (1 - uniforms) * at
        sizes = scipy.special.ndtri(np.maximum(np.minimum(below, above), LEAST_TAIL))
        return np.where(
            np.isnan(self.X[:, self.columns]), np.nan, np.copysign(sizes, below - above)
        )

    def variances(self) -> np.ndarray:
        """Return the cells' variances, (n, D)."""
        means, spreads = np.zeros((2, *self.X.shape))
        moments = [(*law.moments(), cells, weights) for law, cells, weights in self._laws()]
        for own, _, cells, weights in moments:
            means[:, cells] += weights * own
        means = np.tile(self._by_path(means).mean(axis=0), (self.n_paths, 1))
        for own, variances, cells, weights in moments:
            squares = np.where(weights > 0, variances + (own - means[:, cells]) ** 2, 0)
            spreads[:, cells] += weights * squares
        return self._by_path(spreads).mean(axis=0)[:, self.columns]

    def quantiles(self, level: float) -> np.ndarray:
        """Return the quantile of each cell's distribution at this level, (n, D)."""
        laws, is_whole = list(self._laws()), np.ones(self.X.shape[1], bool)
        low, high = np.full(self.X.shape, np.inf), np.full(self.X.shape, -np.inf)
        for law, cells, _ in laws:  # a mixture's quantile lies among those of its parts
            least, most = law.bracket(level)
            low[:, cells] = np.minimum(low[:, cells], least)
            high[:, cells] = np.maximum(high[:, cells], most)
            is_whole[cells] &= law.is_discrete

        def is_enough(x: np.ndarray) -> np.ndarray:
            above, x = np.zeros(self.X.shape), np.tile(x, (self.n_paths, 1))
            for law, cells, weights in laws:
                above[:, cells] += weights * law.masses(x[:, cells])[2]
            return self._by_path(above).mean(axis=0) <= 1 - level

        low, high = self._by_path(low).min(axis=0), self._by_path(high).max(axis=0)
        low, high = (np.where(np.isfinite(own), own, np.nan) for own in (low, high))
        high = np.where(is_enough(low), low, high)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            is_high = is_enough(middle)
            low, high = np.where(is_high, low, middle), np.where(is_high, middle, high)
        return np.where(is_whole, np.floor(high), high)[:, self.columns]
