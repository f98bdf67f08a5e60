"""The default noise: a small mixture that is fitted to the data."""

from concurrent.futures import Executor
from typing import Any

import numpy as np

from ...data import Dataset
from ...emissions import Categorical, Emission, Gaussian, Product, StudentT
from ...exceptions import concerning
from ...mixture import Mixture
from .noise import Noise, true_weights

MOST_COMPONENTS = 8
DEFAULT_ITERATIONS = 10  # the noise need only resemble the data
MOST_UNSEEN = 0.05  # no more than this share of a column of symbols occurs just once
FEW_LEVELS = 4  # values that are symbols even if they are not whole numbers
FLAT = 1e-6  # a relative singular value that is no more than the rounding of float32
FAR = 50.0  # median deviations; beyond, a row would inflate any Gaussian that had to cover it


class CodedNoise(Noise):
    """A mixture over codes for the discrete columns.

    A column whose possible values all occur is categorical. In any other column of integers, each
    one stands for the unit interval around it, so that log Z is a sum over all integers.
    """

    def __init__(self, data: Dataset) -> None:
        super().__init__(None, data.n_features)
        self.levels: dict[int, np.ndarray] = {}
        self.least: dict[int, float] = {}  # of each column of intervals
        for j, column in enumerate(data.X.T):
            is_whole = all((some == np.rint(some)).all() for some in (column[:100], column))
            if (values := _levels(column, true_weights(data), is_whole)) is not None:
                self.levels[j] = values
            elif is_whole:  # counts stay counts, and ranks stay ranks
                self.least[j] = min(column.min(), 1) if column.min() >= 0 else -np.inf

    def encoded(self, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        codes = X.copy() if self.levels or self.least else X
        for j, values in self.levels.items():
            codes[:, j] = np.searchsorted(values, X[:, j])
        for j in self.least:
            codes[:, j] += rng.uniform(-0.5, 0.5, len(X))
        return codes

    def draw(
        self, n_rows: int, rng: np.random.Generator, pool: Executor | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Also leave out the rows that fall below a column's least value."""
        rows, log_densities = super().draw(n_rows, rng, pool)
        for j, values in self.levels.items():
            rows[:, j] = values[rows[:, j].astype(int)]
        if not self.least:
            return rows, log_densities
        columns = list(self.least)
        rows[:, columns] = np.rint(rows[:, columns])
        is_inside = (rows[:, columns] >= list(self.least.values())).all(axis=1)
        return rows[is_inside], log_densities[is_inside]


@concerning("the default noise", quiet=True)
def default_noise(data: Dataset, rng: np.random.Generator) -> Noise:
    """Fit the noise, without warnings about a model that the user did not ask for."""
    noise = CodedNoise(data)
    discrete = list(noise.levels)
    continuous = [j for j in range(data.n_features) if j not in noise.levels]
    # Noise that has k parameters overfits by about k / n a row, which would bias log Z.
    n_parameters = sum(map(len, noise.levels.values()))
    n_parameters += (len(continuous) + 1) * (len(continuous) + 2) // 2
    settings: dict[str, Any] = {
        "n_components": int(np.clip(len(data) ** 0.5 / (4 * n_parameters), 1, MOST_COMPONENTS)),
        "init_params": "kmeans",
        "max_iter": DEFAULT_ITERATIONS,
        "tol": 0,
        "random_state": int(rng.integers(2**31)),
    }
    codes = noise.encoded(data.X, rng)
    emission: Emission = Categorical()
    if continuous:
        sample = codes[:: 1 + len(codes) // (4096 + 10 * len(continuous)), continuous]
        centre, scales = _typical(sample)
        _require_volume((sample - centre) / scales)
        extremes = data.ranges[0][continuous], data.ranges[1][continuous]
        family = StudentT() if (abs(extremes - centre) > FAR * scales).any() else Gaussian()
        emission = Product([(emission, discrete), (family, continuous)]) if discrete else family
    noise.source = Mixture(emission, **settings).fit(codes, sample_weight=true_weights(data))
    return noise


def _typical(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's median, and its median deviation, or its largest if that is 0."""
    centre = np.median(X, axis=0)
    distances = abs(X - centre)
    scales = np.median(distances, axis=0)
    return centre, np.where(scales > 0, scales, np.maximum(distances.max(axis=0), 1e-290))


def _require_volume(X: np.ndarray) -> None:
    """Raise a ValueError if the rows lie in a hyperplane. Outliers are scaled down first."""
    scaled = X - X[abs(X).max(axis=1).argmin()]
    scaled /= np.maximum(abs(scaled).max(axis=1, keepdims=True), 1)
    if np.linalg.matrix_rank(scaled, rtol=FLAT) < X.shape[1]:
        raise ValueError(
            "The data have no density: a column is a linear combination of others, or the rows "
            "are too few. Leave that column out, or pass noise that lies in the same space."
        )


def _levels(column: np.ndarray, weights: np.ndarray | None, is_whole: bool) -> np.ndarray | None:
    """Return a column's values if they are all, or nearly all, that it can take."""
    if not is_whole and len(np.unique(column[:100])) > FEW_LEVELS:
        return None
    values, codes, n_rows = np.unique(column, return_inverse=True, return_counts=True)
    counts = np.maximum(n_rows, np.bincount(codes, weights))
    # The share of the values that occur once is the chance of a new one (Good, 1953).
    unseen, total = np.count_nonzero(counts < 2) / counts.sum(), counts.sum()
    skips_values = values[-1] - values[0] >= len(values)
    # If some values in the range were not seen, leaving them out must cost less than sampling does.
    most_unseen = min(MOST_UNSEEN, 0.25 / total**0.5) if skips_values else MOST_UNSEEN
    return values if unseen <= most_unseen and (is_whole or len(values) <= FEW_LEVELS) else None
