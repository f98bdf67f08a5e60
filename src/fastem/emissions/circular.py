"""Emissions for angles: von Mises and wrapped Cauchy."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..data import Dataset
from ..data.warnings import listing
from ..em.statistics import Statistics
from ..parameters.constraints import NON_NEGATIVE
from ..parameters.directions import ANGLE, BELOW_ONE, wrapped
from ..parameters.tree import Arrays
from .bessel import mean_length, solve_concentration
from .exponential import ExponentialFamily, where_seen
from .expressions import Cell, Expression
from .formula import FormulaEmission
from .widths import Narrowing

# A column looks like degrees if its largest value is in this range. 8π is four full turns.
LIKE_DEGREES = 8 * np.pi, 360


class Circular(Narrowing, FormulaEmission):
    """An independent angle in each column. The mean of angles is that of their unit vectors."""

    angles: np.ndarray
    concentrations: np.ndarray

    def __init__(
        self, *, angles: ArrayLike | None = None, concentrations: ArrayLike | None = None
    ) -> None:
        self._keep_settings(locals())

    @abstractmethod
    def _mean_lengths(self) -> np.ndarray:
        """Return the lengths of the expected unit vectors, (K, D)."""

    def _turned(self, cosines: np.ndarray, sines: np.ndarray) -> tuple[Self, np.ndarray]:
        """Return a copy with these vectors' angles, and the vectors' lengths along those angles."""
        angles = self.keep("angles", np.arctan2(sines, cosines))
        lengths = cosines * np.cos(angles) + sines * np.sin(angles)
        return self.replace(angles=angles), lengths.clip(0, 1)

    def _mean_angles(self, shares: np.ndarray) -> np.ndarray:
        return np.angle(shares @ (self._mean_lengths() * np.exp(1j * self.angles)))

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Return `X` with each NaN replaced by the direction of the expected unit vector.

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
        return np.where(np.isnan(X), self._mean_angles(posteriors), X)

    def _forecast(self, states: np.ndarray, transmat: Any, recent: np.ndarray) -> np.ndarray:
        return self._mean_angles(states)

    def _location(self) -> np.ndarray:
        return self.angles

    def _blended(self, other: Self, shares: np.ndarray, names: Sequence[str]) -> Self:
        nearest = other.replace(angles=self.angles + wrapped(other.angles - self.angles))
        blend = super()._blended(nearest, shares, names)
        return blend.replace(angles=wrapped(blend.angles))

    def _scales(self) -> Arrays:
        return {"angles": np.minimum(self._widths(), np.pi)}

    def _views(self, X: np.ndarray) -> list[np.ndarray]:
        """Return unit vectors, and angles from the mean: these wrap around where rows are few."""
        cosines, sines = np.cos(X), np.sin(X)
        turns = wrapped(X - np.arctan2(np.nansum(sines, axis=0), np.nansum(cosines, axis=0)))
        return [np.hstack([np.cos(turns), np.sin(turns)]), turns, abs(turns)]

    def _data_warnings(self, frames: Dataset) -> list[str]:
        largest = abs(frames.ranges).max(axis=0)
        columns = np.flatnonzero((largest > LIKE_DEGREES[0]) & (largest <= LIKE_DEGREES[1]))
        text = "The angles in {} look like degrees, but are taken as radians: use np.radians."
        return [text.format(listing(columns.tolist(), name=frames.column))] if len(columns) else []


class VonMises(Circular, ExponentialFamily):
    """Von Mises distributions, for angles in radians.

    The density is proportional to ``exp(concentration * cos(x - angle))``. Columns are independent
    within a component.

    Parameters
    ----------
    angles : array-like of shape (K, D), optional
        Initial mean directions. Fitted ones lie between -π and π.
    concentrations : array-like of shape (K, D), optional
        Initial concentrations, κ. At 0 all angles are equally likely. A large κ is about 1 /
        variance.

    References
    ----------
    Mardia and Jupp (2000). Directional Statistics. Wiley.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import VonMises
    >>> X = np.random.default_rng(0).vonmises([-1, 2], 20, (300, 2)).reshape(-1, 1)
    >>> Mixture(VonMises(), 2, random_state=0).fit(X).emission_.angles.round(1)
    array([[-1.],
           [ 2.]])
    """

    parameters = {"angles": ANGLE, "concentrations": NON_NEGATIVE}

    def features(self, x: Any) -> list[Any]:
        return [np.cos(x), np.sin(x)]

    def natural_parameters(self) -> list[np.ndarray]:
        return [self.concentrations * part(self.angles) for part in (np.cos, np.sin)]

    def log_partition(self) -> np.ndarray:
        return np.log(2 * np.pi * scipy.special.i0e(self.concentrations)) + self.concentrations

    def from_averages(self, *averages: np.ndarray) -> Self:
        turned, lengths = self._turned(*averages)
        fitted = turned.replace(concentrations=solve_concentration(lengths, 2))
        return fitted._widened_to(self._allowed_widths(self))

    def _mean_lengths(self) -> np.ndarray:
        return mean_length(self.concentrations, 2)

    def _widths(self) -> np.ndarray:
        return (self.concentrations + 1e-300) ** -0.5

    def _widened_to(self, widths: np.ndarray) -> Self:
        return self.replace(concentrations=np.minimum(self.concentrations, widths**-2))

    def _scales(self) -> Arrays:
        return super()._scales() | {"concentrations": np.sqrt(1 + self.concentrations)}

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return wrapped(rng.vonmises(self.angles[components], self.concentrations[components]))


class WrappedCauchy(Circular):
    """Wrapped Cauchy distributions, for angles in radians, with heavier tails than `VonMises`.

    For a concentration r, the density is (1 - r²) / (2π (1 + r² - 2r cos(x - angle))). Columns are
    independent within a component.

    Parameters
    ----------
    angles : array-like of shape (K, D), optional
        Initial mean directions. Fitted ones lie between -π and π.
    concentrations : array-like of shape (K, D), optional
        Initial concentrations: the expected value of cos(x - angle). They must be below 1, and at 0
        all angles are equally likely.

    References
    ----------
    Kent and Tyler (1988). Maximum likelihood estimation for the wrapped Cauchy distribution.
    Journal of Applied Statistics.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import WrappedCauchy
    >>> X = (2 + 0.1 * np.random.default_rng(0).standard_cauchy((500, 1))) % (2 * np.pi)
    >>> fitted = Mixture(WrappedCauchy(), 1).fit(X).emission_
    >>> fitted.angles.round(1), fitted.concentrations.round(1)
    (array([[2.]]), array([[0.9]]))
    """

    parameters = {"angles": ANGLE, "concentrations": BELOW_ONE}
    _cell_cost = 50.0

    def _cell(self, x: Expression) -> Cell:
        rho, half = self.concentrations, self.angles / 2
        cosine, sine = np.cos(x * 0.5), np.sin(x * 0.5)
        chord = sine * np.cos(half) - cosine * np.sin(half)  # sin((x - angle) / 2)
        spread = (1 - rho) / (1 + rho) + 4 * rho / (1 - rho**2) * chord**2
        # An MM step: the tangent of -log(spread) is a lower bound that is linear in (cos x, sin x).
        weight = 1 / spread
        terms = weight * (cosine**2 - sine**2), weight * (2 * sine * cosine), weight, 1.0
        return Cell(-np.log(2 * np.pi) - np.log(spread), [(term, 0) for term in terms])

    def _statistics(self, counts: np.ndarray, sums: np.ndarray) -> Statistics:
        cosines, sines, weights, seen = sums.transpose(2, 0, 1)
        return Statistics(counts=counts, cosines=cosines, sines=sines, weights=weights, seen=seen)

    def _update(self, statistics: Statistics) -> Self:
        weights = np.maximum(statistics.weights, 1e-300)
        turned, lengths = self._turned(statistics.cosines / weights, statistics.sines / weights)
        fitted = turned.replace(concentrations=lengths / (1 + np.sqrt(1 - lengths**2)))
        return where_seen(statistics.seen, fitted._widened_to(self._allowed_widths(self)), self)

    def gradient(self, statistics: Statistics) -> Arrays:
        rho, squares = self.concentrations, self.concentrations**2
        turned = (statistics.cosines + 1j * statistics.sines) * np.exp(-1j * self.angles)
        by_rho = 2 * (1 + squares) * turned.real - 4 * rho * statistics.weights
        return {
            "angles": 2 * rho / (1 - squares) * turned.imag,
            "concentrations": by_rho / (1 - squares) ** 2,
        }

    def placeholder(self, n_components: int, n_features: int) -> Self:
        # Return uniform distributions, under which all values have the same weight.
        zeros = np.zeros((n_components, n_features))
        return self.replace(angles=zeros, concentrations=zeros)

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        # Fit a partition by its mean vectors, whose lengths estimate the concentrations.
        fitted = super().start(frames, labels, n_components)
        rho = fitted.concentrations
        return fitted.replace(concentrations=2 * rho / (1 + rho**2)).bounded()

    def _mean_lengths(self) -> np.ndarray:
        return self.concentrations

    def _widths(self) -> np.ndarray:
        return -np.log(self.concentrations + 1e-300)

    def _widened_to(self, widths: np.ndarray) -> Self:
        return self.replace(concentrations=np.minimum(self.concentrations, np.exp(-widths)))

    def _conditioning(self) -> float:
        return 1 + (1 / self._widths()).sum(axis=1).max()

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rho = self.concentrations[components]
        turns = 2 * np.arctan((1 - rho) / (1 + rho) * rng.standard_cauchy(rho.shape))
        return wrapped(self.angles[components] + turns)
