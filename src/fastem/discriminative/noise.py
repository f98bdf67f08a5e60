"""The noise: anything that can be drawn from and scored, behind one interface."""

import copy
from typing import Any

import numpy as np

from ..data import Frames
from ..em.estimator import Estimator
from ..emissions import Categorical, Emission, Gaussian, Product
from ..exceptions import concerning
from ..hmm.base import BaseHMM
from ..mixture import GaussianMixture, Mixture

MOST_COMPONENTS = 8
DEFAULT_ITERATIONS = 10  # the noise need only resemble the data
MOST_UNSEEN = 0.05  # whole numbers are symbols if no more than this share of them occur just once


class Noise:
    """A fastem model or a SciPy distribution, over rows of `n_features` values.

    A distribution of one variable applies to each column independently. For an HMM, a row is the
    frames of one sequence.
    """

    def __init__(self, source: Any, n_features: int) -> None:
        self.source, self.n_features = source, n_features

    def draw(self, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return rows, (n, D), and their log-densities, (n,)."""
        rows = np.asarray(self._sample(n_rows, rng), np.float64)
        if rows.size != n_rows * self.n_features:
            raise ValueError(
                f"The noise has {rows.size // n_rows} columns, but X has {self.n_features}."
            )
        rows = rows.reshape(n_rows, -1)
        return rows, self.log_densities(rows)

    def _sample(self, n_rows: int, rng: np.random.Generator) -> Any:
        source = self.source
        if isinstance(source, BaseHMM):
            length = max(1, self.n_features // source.n_features)
            return [source.sample(length, rng)[0] for _ in range(n_rows)]
        if hasattr(source, "score_samples"):
            drawn = source.sample(n_rows, random_state=rng)
            return drawn[0] if isinstance(drawn, tuple) else drawn
        size = (n_rows, self.n_features) if self._is_univariate else n_rows
        if hasattr(source, "rvs"):
            return source.rvs(size=size, random_state=rng)
        return source.sample(size, rng=rng)

    @property
    def _is_univariate(self) -> bool:
        return hasattr(self.source, "support")

    def log_densities(self, X: np.ndarray) -> np.ndarray:
        """Return the log-density, or the log-probability, of each row: (n,)."""
        source = self.source
        if isinstance(source, BaseHMM):
            frames = X.reshape(-1, source.n_features)
            return source.score_sequences(frames, np.full(len(X), len(frames) // len(X)))
        if hasattr(source, "score_samples"):
            return source.score_samples(X)
        # SciPy's newer distributions have both methods. Only a discrete one has mass at its median.
        is_discrete = hasattr(source, "logpmf") and (
            not hasattr(source, "logpdf") or np.isfinite(source.logpmf(source.median())).all()
        )
        with np.errstate(divide="ignore"):
            values = (source.logpmf if is_discrete else source.logpdf)(X)
        return np.reshape(values, (len(X), -1)).sum(axis=1)


class CodedNoise(Noise):
    """A mixture in which the discrete columns are symbols, standing for the values that occur."""

    def __init__(self, source: Any, levels: list[np.ndarray | None]) -> None:
        super().__init__(source, len(levels))
        self.levels = [(j, values) for j, values in enumerate(levels) if values is not None]

    def encoded(self, X: np.ndarray) -> np.ndarray:
        """Return the rows as the mixture takes them."""
        codes = X.copy()
        for j, values in self.levels:
            codes[:, j] = np.searchsorted(values, X[:, j])
        return codes

    def _sample(self, n_rows: int, rng: np.random.Generator) -> Any:
        rows = np.asarray(super()._sample(n_rows, rng), np.float64)
        for j, values in self.levels:
            rows[:, j] = values[rows[:, j].astype(int)]
        return rows

    def log_densities(self, X: np.ndarray) -> np.ndarray:
        return super().log_densities(self.encoded(X))


def read_noise(source: Any, data: Frames, rng: np.random.Generator, n_threads: int | None) -> Noise:
    """Check the user's noise, fitting a copy of a model that has no parameters yet."""
    if source is None:
        with concerning("the default noise"):
            return _default_noise(data, rng, n_threads)
    can_draw = hasattr(source, "rvs") or hasattr(source, "sample")
    if not (can_draw and any(hasattr(source, m) for m in ("logpdf", "logpmf", "score_samples"))):
        raise ValueError(
            "noise must be a fastem model, or a SciPy distribution such as "
            f"scipy.stats.norm(0, 2), not {source!r}."
        )
    if isinstance(source, BaseHMM) and (source.end_probabilities or source.end_states is not None):
        raise ValueError("An HMM that is noise must be free to end in any state, at any length.")
    if isinstance(source, Estimator) and not source.__sklearn_is_fitted__():
        source = copy.deepcopy(source)
        if source.random_state is None:
            source.random_state = int(rng.integers(2**31))
        X: np.ndarray = data.X[:, :, None] if isinstance(source, BaseHMM) else data.X
        with concerning("the noise"):
            source.fit(X, sample_weight=_true_weights(data))
    return Noise(source, data.n_features)


def _default_noise(data: Frames, rng: np.random.Generator, n_threads: int | None) -> Noise:
    levels = [_levels(column) for column in data.X.T]
    discrete = [j for j, values in enumerate(levels) if values is not None]
    continuous = [j for j, values in enumerate(levels) if values is None]
    # Noise that has k parameters overfits by about k / n a row, which would bias log Z.
    n_parameters = sum(len(values) for values in levels if values is not None)
    n_parameters += (len(continuous) + 1) * (len(continuous) + 2) // 2
    settings: dict[str, Any] = {
        "n_components": int(np.clip(len(data) ** 0.5 / (4 * n_parameters), 1, MOST_COMPONENTS)),
        "init_params": "kmeans",
        "max_iter": DEFAULT_ITERATIONS,
        "tol": 0,
        "random_state": int(rng.integers(2**31)),
        "n_threads": n_threads,
    }
    weights = _true_weights(data)
    if not discrete:
        mixture = GaussianMixture(**settings).fit(data.X, sample_weight=weights)
        return Noise(mixture, data.n_features)
    emission: Emission = Categorical()
    if continuous:
        emission = Product([(emission, discrete), (Gaussian(), continuous)])
    noise = CodedNoise(Mixture(emission, **settings), levels)
    noise.source.fit(noise.encoded(data.X), sample_weight=weights)
    return noise


def _levels(column: np.ndarray) -> np.ndarray | None:
    """Return the values of a discrete column, and None for any other."""
    if any((some != np.rint(some)).any() for some in (column[:100], column)):
        return None
    values, counts = np.unique(column, return_counts=True)
    return values if np.count_nonzero(counts == 1) <= MOST_UNSEEN * len(column) else None


def _true_weights(data: Frames) -> np.ndarray | None:
    return None if data.weights is None else data.weights * data.weight_scale
