"""The noise: anything that can be drawn from and scored, behind one interface."""

import copy
from concurrent.futures import Executor
from typing import Any, Protocol, TypeAlias

import numpy as np
import scipy

from ...data import Dataset
from ...estimator.em import EMEstimator
from ...exceptions import concerning
from ...hmm.base import BaseHMM

BLOCK_VALUES = 1 << 20  # that are drawn at a time


class _HasLogPdf(Protocol):
    def logpdf(self, x: np.ndarray, /) -> object: ...


class _HasLogPmf(Protocol):
    def logpmf(self, x: np.ndarray, /) -> object: ...


class _HasScoreSamples(Protocol):
    def score_samples(self, X: np.ndarray, /) -> object: ...


Distribution: TypeAlias = _HasLogPdf | _HasLogPmf | _HasScoreSamples


class Noise:
    """A fastem model or a SciPy distribution, over rows of `n_features` values.

    A distribution of one variable applies to each column independently. For an HMM, a row is the
    frames of one sequence.
    """

    def __init__(self, source: Any, n_features: int) -> None:
        self.source, self.n_features = source, n_features

    def draw(
        self, n_rows: int, rng: np.random.Generator, pool: Executor | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return rows, (n, D), and their log-densities, (n,), which do not depend on the pool."""
        rows = np.empty((n_rows, self.n_features))
        # Only fastem's own models are known to be safe in threads.
        step = (
            1 + BLOCK_VALUES // self.n_features if isinstance(self.source, EMEstimator) else n_rows
        )
        blocks = [rows[first : first + step] for first in range(0, n_rows, step)]
        seeds = rng.integers(2**63, size=len(blocks) - 1)

        def fill(block: np.ndarray, own: np.random.Generator) -> None:
            drawn = np.asarray(self._sample(len(block), own), np.float64)
            if drawn.size != block.size:
                raise ValueError(
                    f"The noise has {drawn.size // len(block)} columns, but X has "
                    f"{self.n_features}."
                )
            block[:] = drawn.reshape(block.shape)

        list((pool.map if pool else map)(fill, blocks, [rng, *map(np.random.default_rng, seeds)]))
        return rows, self.log_densities(rows)

    def encoded(self, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return rows of the data as `log_densities` takes them."""
        return X

    def _sample(self, n_rows: int, rng: np.random.Generator) -> Any:
        source = self.source
        if isinstance(source, BaseHMM):
            length = max(1, self.n_features // source.n_features)
            return [source.sample(length, rng)[0] for _ in range(n_rows)]
        if hasattr(source, "score_samples"):
            drawn = source.sample(n_rows, random_state=rng)
            return drawn[0] if isinstance(drawn, tuple) else drawn
        if hasattr(source, "resample"):
            return source.resample(n_rows, rng).T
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
        if isinstance(source, scipy.stats.gaussian_kde | type(scipy.stats.dirichlet([1, 1]))):
            return source.logpdf(X.T)  # these two take a point in each column
        # SciPy's newer distributions have both methods. Only a discrete one has mass at its median.
        is_discrete = hasattr(source, "logpmf") and (
            not hasattr(source, "logpdf") or np.isfinite(source.logpmf(source.median())).all()
        )
        with np.errstate(divide="ignore"):
            values = (source.logpmf if is_discrete else source.logpdf)(X)
        return np.reshape(values, (len(X), -1)).sum(axis=1)


def read_noise(source: Any, data: Dataset, rng: np.random.Generator) -> Noise:
    """Check the user's noise, fitting a copy of a model that has no parameters yet."""
    can_draw = any(hasattr(source, method) for method in ("rvs", "sample", "resample"))
    if not (can_draw and any(hasattr(source, m) for m in ("logpdf", "logpmf", "score_samples"))):
        raise ValueError(
            "noise must be a fastem model, or a SciPy distribution such as "
            f"scipy.stats.norm(0, 2), not {source!r}."
        )
    if (
        getattr(source, "end_probabilities", False)
        or getattr(source, "end_states", None) is not None
    ):
        raise ValueError(
            "An HMM that is noise must be free to end in any state, at any length. "
            "Leave out end_states and end_probabilities."
        )
    if isinstance(source, EMEstimator) and not source.__sklearn_is_fitted__():
        source = copy.deepcopy(source)
        if source.random_state is None:
            source.random_state = int(rng.integers(2**31))
        X: np.ndarray = data.X[:, :, None] if isinstance(source, BaseHMM) else data.X
        with concerning("the noise"):
            source.fit(X, sample_weight=true_weights(data))
    return Noise(source, data.n_features)


def true_weights(data: Dataset) -> np.ndarray | None:
    """Return the weights as the user gave them."""
    return None if data.weights is None else data.weights * data.weight_scale
