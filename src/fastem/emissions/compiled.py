"""Emissions that have a kernel."""

import functools
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np

from .._core import Kernels, kernels, thread_count
from ..data import Dataset, read_frames
from ..em.statistics import Statistics
from .base import Emission, require_emission
from .updates import maximize

Method = TypeVar("Method", bound=Callable[..., Any])


def cached(method: Method) -> Method:
    """Compute a method's value once for each emission. Copies and files do not keep it."""

    @functools.wraps(method)
    def look_up(emission: object, *arguments: object) -> object:
        cache, key = emission.__dict__.setdefault("_cache", {}), (method, arguments)
        if key not in cache:
            cache[key] = method(emission, *arguments)
        return cache[key]

    return cast(Method, look_up)


class CompiledEmission(Emission):
    """An emission whose scoring and sums run in `_core`. Its statistics include `counts`.

    Users may score, accumulate and update with an emission that they have just built or edited, so
    those methods work on a checked copy.
    """

    allows_gaps = _is_compiled = True

    @abstractmethod
    def build_kernel(self, core: Kernels, has_missing: bool) -> "Kernels.Emission":
        """Build the compiled object that scores this emission (internal).

        Parameters
        ----------
        core : module
            The kernels of one precision.
        has_missing : bool
            Whether the data may hold NaN.

        Returns
        -------
        object
            The kernel.
        """

    @abstractmethod
    def unpack(self, totals: np.ndarray) -> Statistics:
        """Convert the kernel's output to named statistics (internal).

        Parameters
        ----------
        totals : ndarray of shape (n_totals,)
            The sums, as the kernel lays them out.

        Returns
        -------
        Statistics
            As from `accumulate`.
        """

    @abstractmethod
    def _update(self, statistics: Statistics) -> Self: ...

    @property
    def tolerates_float32(self) -> bool:
        """Whether these parameters can be scored and re-estimated accurately in float32."""
        return False

    def _suits_float32(self, data: Dataset) -> bool:
        return self.tolerates_float32

    def _ignores_rounding(self, ranges: np.ndarray) -> bool:
        """Return whether a fit would hardly change if such data were rounded to float32."""
        return False

    def _lowest_score(self, ranges: np.ndarray) -> float:
        """Estimate the lowest log-density that a row in these ranges has in its best component."""
        return 0.0

    def survived_float32(self, statistics: Statistics) -> np.ndarray | bool:
        """Check that sums taken in float32 are accurate enough for an M-step (internal).

        Parameters
        ----------
        statistics : Statistics
            The sums.

        Returns
        -------
        ndarray of shape (K,), or bool
            The answer for each component, or for all.
        """
        return True

    def _cost(self, n_features: int) -> float:
        return 2 * n_features + 20

    @cached
    def kernel(self, dtype: type, has_missing: bool) -> "Kernels.Emission":
        """Return the result of `build_kernel`, which is cached (internal).

        Parameters
        ----------
        dtype : type
            ``np.float32`` or ``np.float64``.
        has_missing : bool
            Whether the data may hold NaN.

        Returns
        -------
        object
            The kernel.
        """
        return self.build_kernel(kernels(dtype), has_missing)

    def _pass(self, frames: Dataset, labels: np.ndarray | None = None) -> "Kernels.MixturePass":
        """Return a pass over the rows, with the component of each if they are partitioned."""
        kernel, groups = self.kernel(np.float64, frames.has_missing), np.zeros(self.n_components)
        return kernels().MixturePass(
            kernel, frames.values(), frames.has_missing, frames.weights, labels, groups
        )

    def _ready(self) -> Self:
        """Return a checked copy, or raise a ValueError if a parameter is not set."""
        require_emission(self, f"This {type(self).__name__}", complete=True)
        return self.checked(self.n_components)

    def log_prob(self, X: np.ndarray) -> np.ndarray:
        emission, frames = self._ready(), read_frames(X)
        scores = np.empty((len(frames), self.n_components))
        emission._pass(frames).score(scores, thread_count())
        return scores

    def accumulate(self, X: np.ndarray, posteriors: np.ndarray) -> Statistics:
        emission = self._ready()
        posteriors = np.ascontiguousarray(posteriors, np.float64)
        totals = emission._pass(read_frames(X)).accumulate(posteriors, thread_count())
        return emission.unpack(totals[1:])

    def update(self, statistics: Statistics) -> Self:
        return maximize(self._ready(), statistics, statistics.counts, type(self)._update)

    def tally(self, frames: Dataset, labels: np.ndarray) -> Statistics:
        """Compute the sufficient statistics of a hard assignment of rows (internal).

        Parameters
        ----------
        frames : Dataset
            The arranged data.
        labels : ndarray of shape (n,)
            The component of each row.

        Returns
        -------
        Statistics
            As from `accumulate`.
        """
        return self.unpack(self._pass(frames, labels).accumulate(None, 1)[1:])


def ratio(sums: np.ndarray, counts: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Return `sums` / `counts`, with `fallback` where nothing was counted."""
    return np.divide(sums, counts, out=np.array(fallback), where=counts > 0)


def log_gradient(counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the derivatives of ``counts * log(values)``, which are 0 where a value is."""
    return ratio(counts, values, np.zeros(values.shape))


def odds_gradient(ones: np.ndarray, zeros: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Return the derivatives of ``ones * log(p) + zeros * log(1 - p)``."""
    return log_gradient(ones, p) - log_gradient(zeros, 1 - p)


def log(probabilities: np.ndarray) -> np.ndarray:
    """Return the logarithm, which is quietly -inf at 0."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
