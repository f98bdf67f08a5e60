"""Von Mises-Fisher emissions, for unit vectors."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .._core import Kernels
from ..bayes.moments import Moments
from ..data import Dataset
from ..data.checks import check_array
from ..em.statistics import Statistics
from ..parameters.constraints import NON_NEGATIVE
from ..parameters.directions import DIRECTION
from ..parameters.tree import Arrays
from .base import OWN_NAMES, Collapse, Names
from .bessel import (
    LARGEST_CONCENTRATION,
    LEAST_CONCENTRATION,
    log_peak,
    mean_length,
    solve_concentration,
)
from .compiled import CompiledEmission, cached

LENGTH_TOLERANCE = 0.01  # allows for float16, and for three decimals in a file
EXACT_LENGTH = 2.0**-22  # a few roundings of float32; such rows are used as they are
FLOAT32_CONCENTRATION = 1e6  # as for a Gaussian whose mean is 1000 deviations from 0


class VonMisesFisher(CompiledEmission):
    """Von Mises-Fisher distributions, for rows of length 1 such as normalised embeddings.

    A mixture of these clusters by cosine similarity. The density is proportional to
    ``exp(concentration * direction @ x)``, and is taken with respect to the sphere's surface area.
    A row must be complete, or else missing in every column.

    Parameters
    ----------
    directions : array-like of shape (K, D), optional
        Initial mean directions. They are scaled to length 1.
    concentrations : array-like of shape (K,), optional
        Initial concentrations, κ. At 0 all directions are equally likely.

    References
    ----------
    Banerjee, Dhillon, Ghosh and Sra (2005). Clustering on the unit hypersphere using von
    Mises-Fisher distributions. Journal of Machine Learning Research.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import VonMisesFisher
    >>> X = np.random.default_rng(0).normal([[3, 4, 0], [8, 0, 6]] * 100, 0.3)
    >>> X /= np.linalg.norm(X, axis=1, keepdims=True)
    >>> model = Mixture(VonMisesFisher(), 2, random_state=0).fit(X)
    >>> model.predict([[0.6, 0.8, 0], [0.8, 0, 0.6]])
    array([0, 1])
    """

    parameters = {"directions": DIRECTION, "concentrations": NON_NEGATIVE}
    directions: np.ndarray
    concentrations: np.ndarray

    def __init__(
        self, *, directions: ArrayLike | None = None, concentrations: ArrayLike | None = None
    ) -> None:
        self._keep_settings(locals())

    @property
    def n_features(self) -> int | None:
        return None if np.ndim(self.directions) != 2 else np.shape(self.directions)[1]

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        emission = super().checked(n_components, n_features, names)
        if self.concentrations is not None:
            check_array("concentrations", self.concentrations, (n_components,))
            if emission.concentrations.max() > LARGEST_CONCENTRATION:
                raise ValueError(f"concentrations can be at most {LARGEST_CONCENTRATION:g}.")
        if self.directions is not None:
            directions = check_array("directions", self.directions, (n_components, n_features))
            if not (lengths := _lengths(directions)).all():
                raise ValueError(
                    f"directions[{lengths.argmin()}] has length 0. Give a nonzero vector."
                )
            emission.directions = directions / np.where(abs(lengths - 1) < 1e-14, 1, lengths)
        return emission

    def arrange(self, frames: Dataset) -> Dataset:
        # Check that the rows have length 1, and make that exact.
        if frames.n_features < 2:
            raise ValueError("VonMisesFisher needs two columns or more. For angles use VonMises.")
        frames.require_whole_rows("unit vectors")
        if max(frames.map(_length_error)) <= EXACT_LENGTH:
            return frames
        return frames.transformed(_normalized)

    # Scoring and summing. The kernel is a spherical Gaussian's, and takes moments about the means.

    @cached
    def _mean_lengths(self) -> np.ndarray:
        return mean_length(self.concentrations, self.directions.shape[1])

    def build_kernel(self, core: Kernels, has_missing: bool) -> "Kernels.Emission":
        (K, D), means = self.directions.shape, np.ascontiguousarray(self.directions)
        variances = np.repeat(1 / np.maximum(self.concentrations, LEAST_CONCENTRATION), D)
        peaks = log_peak(self.concentrations, D)
        spreads = 2 * (1 - self._mean_lengths()) if has_missing else np.zeros(K)
        return core.VonMisesFisher(means, variances.reshape(K, D), has_missing, peaks, spreads)

    def unpack(self, totals: np.ndarray) -> Statistics:
        # The sum along a mean comes from the squared distances, in which nothing cancels.
        moments, means = Moments.unpack(totals, self.directions, True), self.directions
        along = moments.counts - moments.second.sum(axis=1) / 2 - np.vecdot(moments.first, means)
        return Statistics(counts=moments.counts, totals=moments.first + along[:, None] * means)

    @property
    def tolerates_float32(self) -> bool:
        return self.concentrations.max() < FLOAT32_CONCENTRATION

    def survived_float32(self, statistics: Statistics) -> np.ndarray:
        # Return False where a direction moves so far that the new spread cancels.
        old = statistics.counts - np.vecdot(statistics.totals, self.directions)
        return statistics.counts - _lengths(statistics.totals)[:, 0] >= 0.01 * old

    def _lowest_score(self, ranges: np.ndarray) -> float:
        return -2 * self.concentrations.min()

    def _conditioning(self) -> float:
        return self.directions.shape[1] + self.concentrations.max() ** 0.5

    # The update.

    def _update(self, statistics: Statistics) -> Self:
        totals, lengths = statistics.totals, _lengths(statistics.totals)
        directions = np.divide(totals, lengths, out=self.directions.copy(), where=lengths > 0)
        directions = self.keep("directions", directions)
        reach = np.vecdot(totals, directions) / np.maximum(statistics.counts, 1e-300)
        concentrations = solve_concentration(reach, totals.shape[1])
        return self.replace(directions=directions, concentrations=concentrations)

    def gradient(self, statistics: Statistics) -> Arrays:
        along = np.vecdot(statistics.totals, self.directions)
        across = statistics.totals - along[:, None] * self.directions
        return {
            "directions": self.concentrations[:, None] * across,
            "concentrations": along - statistics.counts * self._mean_lengths(),
        }

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        # Fit a partition, adding one average row to each part.
        X, n = frames.values(dtype=frames.dtype), len(frames)
        weights = frames.item_weights * ~np.isnan(X[:, 0])
        members = scipy.sparse.csr_array((weights, (labels, np.arange(n))), (n_components, n))
        totals = members @ (np.nan_to_num(X) if frames.has_missing else X)
        counts = np.bincount(labels, weights, n_components)
        sums = Statistics(counts=counts + counts.sum() / n, totals=totals + totals.sum(axis=0) / n)
        return self.replace(directions=np.full(totals.shape, X.shape[1] ** -0.5))._update(sums)

    def bounded(self) -> Self:
        return self.replace(concentrations=np.minimum(self.concentrations, LARGEST_CONCENTRATION))

    def _blended(self, other: Self, shares: np.ndarray, names: Sequence[str]) -> Self:
        """Blend as the statistics would."""
        totals = (1 - shares)[:, None] * self.expected_values()
        totals += shares[:, None] * other.expected_values()
        kept = {name: np.ones(len(shares), bool) for name in self.parameters if name not in names}
        blend = self.replace(frozen=kept)._update(Statistics(counts=1.0, totals=totals))
        return self.replace(**{name: getattr(blend, name) for name in names})

    def _scales(self) -> Arrays:
        sharpness = np.sqrt(1 + self.concentrations)
        return {"directions": 1 / sharpness[:, None], "concentrations": sharpness}

    def _collapse(self, statistics: Statistics) -> Collapse | None:
        is_flat, D = self.concentrations > 0.99 * LARGEST_CONCENTRATION, self.directions.shape[1]
        if not is_flat.any():
            return None
        is_constant = is_flat.all() and np.ptp(self.directions, axis=0).max() < 1e-6
        gain = (D - 1) / 2 * np.log(LARGEST_CONCENTRATION)
        flatness = np.outer(np.append(is_flat, is_constant), np.ones(D))
        return Collapse(flatness, gain * (statistics.counts[is_flat] + 1).sum())

    # Sampling and expected values.

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means = self.directions[components]
        drops = _draw_drops(self.concentrations[components], means.shape[1], rng)[:, None]
        sideways = rng.standard_normal(means.shape)
        sideways -= np.vecdot(sideways, means)[:, None] * means
        return (1 - drops) * means + np.sqrt(drops * (2 - drops)) / _lengths(sideways) * sideways

    def expected_values(self) -> np.ndarray:
        # Return the expected rows, which are shorter than 1.
        return self.directions * self._mean_lengths()[:, None]

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Return `X` with each missing row replaced by the direction of its expectation.

        Parameters
        ----------
        X : ndarray of shape (n, D)
            Rows in which NaN marks a missing value.
        posteriors : ndarray of shape (n, K)
            The probability of each component, for each row.

        Returns
        -------
        ndarray of shape (n, D)
            A copy of `X`, filled in.
        """
        expected = posteriors @ self.expected_values()
        return np.where(np.isnan(X), expected / np.maximum(_lengths(expected), 1e-300), X)


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("nj,nj->n", rows, rows, dtype=float))[:, None]


def _length_error(frames: Dataset) -> float:
    """Return how far the rows' lengths are from 1, or raise a ValueError if that is too far."""
    lengths = np.concatenate(
        [_lengths(frames.values(rows, frames.dtype)) for rows in frames.spans()]
    )
    errors = np.nan_to_num(abs(lengths[:, 0] - 1))
    if (is_off := errors > LENGTH_TOLERANCE).any():
        raise ValueError(
            f"X must hold rows of length 1, but {frames.place(is_off.argmax())} has length "
            f"{lengths[is_off.argmax(), 0]:.4g}. Divide each row by its length."
        )
    return errors.max()


def _normalized(frames: Dataset) -> Dataset:
    X = frames.values(dtype=frames.dtype)
    slack = LENGTH_TOLERANCE * np.array([[-2], [2]])
    return frames.replace(X=X / _lengths(X).astype(X.dtype), ranges=frames.ranges + slack)


def _draw_drops(concentrations: np.ndarray, D: int, rng: np.random.Generator) -> np.ndarray:
    """Draw 1 - cos(angle from the mean), by rejection sampling (Wood, 1994)."""
    drops, left = np.empty(len(concentrations)), np.arange(len(concentrations))
    while len(left):
        kappa = concentrations[left]
        b = (D - 1) / (2 * kappa + np.hypot(2 * kappa, D - 1))
        z = rng.beta((D - 1) / 2, (D - 1) / 2, len(left))
        drop, mode = 2 * b * z / (1 - (1 - b) * z), 2 * b / (1 + b)
        ratio = (mode + drop - mode * drop) / (mode * (2 - mode))
        is_kept = kappa * (mode - drop) + (D - 1) * np.log(ratio) > -rng.exponential(size=len(left))
        drops[left[is_kept]], left = drop[is_kept], left[~is_kept]
    return drops
