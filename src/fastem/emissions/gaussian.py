"""Gaussian emissions."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._core import Kernels, kernels, thread_count
from .._core.blas import serial_blas_for
from ..bayes.moments import Moments
from ..bayes.normal import Normal, check_normal
from ..data import Dataset, read_frames
from ..data.checks import check_array, check_choice, check_number
from ..data.resolution import LEAST_LEVELS
from ..data.warnings import remarks, repeats
from ..em.statistics import Statistics
from ..parameters import covariances as forms
from ..parameters.constraints import COVARIANCE, POSITIVE, REAL, Real
from ..summary import Listing, column_labels
from .base import Arrays
from .compiled import cached
from .floors import FINEST, Floored

MOST_CORRELATED = 5  # columns whose correlations a summary shows


class Gaussian(Floored):
    """Multivariate normal distributions.

    Parameters
    ----------
    covariance_type : {"full", "tied", "diag", "spherical"}
    reg_covar : float, optional
        Added to every variance, in place of the floor that follows the data.
    means : array-like of shape (K, D), optional
    covariances : array-like, optional
        In scikit-learn's shape for the type. After a fit there is one for each component:
        (K, D, D) for "full" and "tied", and (K, D) for "diag" and "spherical".
    prior : fastem.bayes.NormalInverseWishart or fastem.bayes.NormalGamma, optional
        On each component, which makes the fit a MAP estimate.

    Attributes
    ----------
    floor : ndarray of shape (D,)
        The least variance of a component, measured on the training data.
    """

    prior: Normal | None = None
    n_tied: int | None = None  # consecutive components that share a "tied" covariance; None: all
    _spread_name = "deviations"

    def __init__(
        self,
        covariance_type: str = "full",
        *,
        reg_covar: float | None = None,
        means: Any = None,
        covariances: Any = None,
        prior: Normal | None = None,
    ) -> None:
        self.covariance_type = covariance_type
        self.reg_covar = reg_covar
        self.means = means
        self.covariances = covariances
        self.prior = prior

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return {"means": REAL, "covariances": POSITIVE if self.is_diagonal else COVARIANCE}

    @property
    def n_components(self) -> int:
        return super().n_components if self.means is None else len(self.means)

    @property
    def n_features(self) -> int | None:
        return None if self.means is None else np.asarray(self.means).shape[1]

    def tables(self, names: Sequence[str]) -> list[Listing]:
        """Show deviations in place of covariances, and the correlations of a few columns."""
        means, *others = (table for table in super().tables(names) if table.title != "covariances")
        deviations = np.sqrt(forms.diagonal(self.covariances))
        spread, D = [Listing.of(self._spread_name, deviations, names)], deviations.shape[1]
        if not self.is_diagonal and 1 < D <= MOST_CORRELATED:
            (i, j), labels = np.triu_indices(D, 1), np.array(column_labels(names, D))
            correlations = self.covariances[:, i, j] / deviations[:, i] / deviations[:, j]
            spread.append(Listing("correlations", correlations, labels[i] + " ~ " + labels[j]))
        return [means, *spread, *others]

    def degrees_of_freedom(self, name: str) -> int:
        K, D = self.means.shape
        if name != "covariances":
            return super().degrees_of_freedom(name)
        n_distinct = K // (self.n_tied or K) if self.covariance_type == "tied" else K
        return n_distinct * {"diag": D, "spherical": 1}.get(self.covariance_type, D * (D + 1) // 2)

    def checked(
        self, n_components: int, n_features: int | None = None, names: Mapping[str, str] = {}
    ) -> Self:
        check_choice("covariance_type", self.covariance_type, forms.COVARIANCE_TYPES)
        if self.reg_covar is not None:
            check_number("reg_covar", self.reg_covar)
        means, covariances = self.means, self.covariances
        if means is not None:
            means = check_array(names.get("means", "means"), means, (n_components, n_features))
            n_features = means.shape[1]
        if covariances is not None:
            name = names.get("covariances", "covariances")
            covariances = forms.expand(
                name, covariances, self.covariance_type, n_components, n_features
            )
        if self.prior is not None:
            check_normal(self.prior, self.covariance_type, n_features)
        return self.replace(means=means, covariances=covariances)

    @property
    def shared_parameters(self) -> list[str]:
        return ["covariances"] if self.covariance_type == "tied" and not self.n_tied else []

    # Scoring.

    def build_kernel(self, core: Kernels, has_missing: bool) -> Any:
        means = np.ascontiguousarray(self.means)
        if not self.is_diagonal:
            return core.FullGaussian(means, self.whitening, has_missing)
        return core.DiagonalGaussian(means, np.ascontiguousarray(self.covariances), has_missing)

    def unpack(self, totals: np.ndarray) -> Statistics:
        return Moments.unpack(totals, self.means, self.is_diagonal)

    def cost(self, n_features: int) -> float:
        return super().cost(n_features) + (0 if self.is_diagonal else n_features**2 / 2)

    @property
    @cached
    def tolerates_float32(self) -> bool:
        least, most, offset, collinearity, _ = self._extremes
        return least > 1e-16 and most < 1e16 and offset < 1e6 and collinearity < 1e3

    def survived_float32(self, statistics: Statistics) -> bool:
        """Return False if a mean moves by so many deviations that its variance cancels."""
        squares = forms.diagonal(statistics.second)
        return kernels().keeps_spread(statistics.counts, statistics.first, squares, 0.01)

    @property
    def conditioning(self) -> float:
        distance = self._extremes.offset**0.5
        conditioning = self.means.shape[1] + (distance / 4 if distance > 1e3 else 0)
        if self.is_diagonal or not self._near_floor:
            return conditioning
        return conditioning + self._extremes.collinearity

    # The update.

    def update(self, statistics: Statistics) -> Self:
        means, covariances = self._estimate(statistics)
        if self.reg_covar:
            is_free = self._is_free[:, None] if self.frozen else True
            forms.diagonal(covariances)[...] += self.reg_covar * is_free
        floor = self.floor
        if floor is None:  # built by hand, so there were no data to measure
            floor = 1e-9 * forms.diagonal(self.covariances).min(axis=0)
        return self.replace(means=means, covariances=covariances, floor=floor).bounded()

    def _moments(self, statistics: Statistics) -> tuple[Any, np.ndarray]:
        return statistics, statistics.counts

    def _estimate(self, statistics: Statistics) -> tuple[np.ndarray, np.ndarray]:
        moments, counts = self._moments(statistics)
        if self.prior is not None:
            prior = self._prior_of(len(counts))
            moments, counts = prior.added_to(moments), counts + self._imaginary_rows(prior)
        means = self.keep("means", moments.means)
        covariances = self._covariances_of(moments.about(means).second, counts)
        return means, self.keep("covariances", covariances)

    def _prior_of(self, n_components: int) -> Normal:
        """Return the prior, with a copy for each component."""
        assert self.prior is not None
        return self.prior.spread(n_components, self._tie_size(n_components))

    def _imaginary_rows(self, prior: Normal) -> np.ndarray:
        """Return what the prior adds to the counts that divide the scatter."""
        return prior.mode_counts

    def tied_within(self, size: int | None) -> Self:
        return self.replace(n_tied=size)

    def _tie_size(self, n_components: int) -> int:
        """Return how many consecutive components share each covariance."""
        if self.covariance_type != "tied":
            return 1
        return min(n_components, self.n_tied or n_components)

    def _covariances_of(self, scatter: np.ndarray, counts: np.ndarray) -> np.ndarray:
        n_tied = self._tie_size(len(scatter))
        scatter = forms.pooled(scatter, self.covariance_type, n_tied)
        counts = np.maximum(forms.tied_sums(counts, n_tied), 1e-300)
        return scatter / (counts[:, None] if scatter.ndim == 2 else counts[:, None, None])

    def freeze(self, frozen: Mapping[str, np.ndarray]) -> Self:
        """Freeze parameters. A tied covariance is kept only if all who share it are frozen."""
        if self.covariance_type == "tied" and "covariances" in frozen:
            groups = frozen["covariances"].reshape(-1, self.n_tied or len(frozen["covariances"]))
            frozen = {**frozen, "covariances": np.repeat(groups.all(axis=1), groups.shape[1])}
        return super().freeze(frozen)

    def blended(self, other: Self, shares: np.ndarray, names: list[str]) -> Self:
        """Blend as the moments would: a mean that moves part of the way adds to the spread."""
        blend = super().blended(other, shares, names)
        if "covariances" not in names:
            return blend
        scatter = blend.covariances
        pattern = "ki,ki->ki" if self.is_diagonal else "ki,kj->kij"
        for side, share in (other, shares), (self, 1 - shares):
            gap = side.means - blend.means
            scatter = scatter + np.einsum(pattern, share[:, None] * gap, gap)
        if self.covariance_type != "tied":
            return blend.replace(covariances=self._covariances_of(scatter, np.ones(len(shares))))
        counts = 1 / np.maximum(1 - shares, 1e-15)  # in proportion to the real and prior frames
        return blend.replace(
            covariances=self._covariances_of(scatter * counts[:, None, None], counts)
        )

    @cached
    def units(self) -> Arrays:
        scales = np.sqrt(forms.diagonal(self.covariances))
        if self.is_diagonal:
            return {"means": scales}
        return {"means": scales, "covariances": scales[:, :, None] * scales[:, None, :]}

    @property
    def log_prior(self) -> float:
        if self.prior is None:
            return 0.0
        return self._prior_of(len(self.means)).log_kernel(self.means, self.covariances)

    @property
    def is_monotone(self) -> bool:
        return not self.reg_covar

    # The data.

    def views(self, X: np.ndarray) -> list[np.ndarray]:
        """Return the data, and their distance from the middle, which tells spreads apart.

        Flags and the like would win every k-means, so they are left out of the first view.
        """
        ordered = np.sort(X[:: 1 + len(X) // 256], axis=0)
        middle = ordered[np.sum(ordered == ordered, axis=0) // 2, range(X.shape[1])]
        is_measured = 1 + np.sum(ordered[1:] > ordered[:-1], axis=0) >= LEAST_LEVELS
        first = [X[:, is_measured]] if is_measured.any() and not is_measured.all() else []
        return [*first, X, np.sqrt(abs(X - middle))]

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        """Fit a partition, lending each part one frame of the pooled spread."""
        # The moments are taken about one member of each part, or any row if it has none.
        members = np.arange(n_components) % len(frames)
        members[labels] = np.arange(len(frames))
        means = frames.values(members)
        spreads = np.ones_like(means)
        if frames.has_missing:  # they are filled in from the guess, so it must be a fair one
            means, spreads = _observed_moments(frames.values(), labels, n_components)
        guess = Gaussian(self.covariance_type, means=means)
        guess.covariances = spreads if self.is_diagonal else forms.as_matrices(spreads)
        moments: Any = guess.tally(frames, labels)
        moments = moments.about(moments.means)
        scatter, counts = moments.second, moments.counts
        if n_components > 1:
            forms.diagonal(scatter)[...] += forms.diagonal(scatter).sum(axis=0) / len(frames)
            counts = counts + counts.sum() / len(frames)
        fitted = self.replace(
            means=moments.centres, covariances=self._covariances_of(scatter, counts)
        )
        return fitted.replace(reg_covar=None).bounded().replace(reg_covar=self.reg_covar)

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rows = self._noise(components, rng)
        rows += self.means.take(components, axis=0)
        return rows

    def _noise(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        components = np.ascontiguousarray(components, np.int64)
        return kernels().gaussian_noise(rng, self._roots(), components, thread_count())

    @cached
    def _roots(self) -> np.ndarray:
        if self.is_diagonal:
            return np.sqrt(self.covariances[:, None], order="C")
        with serial_blas_for(self.means.shape[1]):
            return np.ascontiguousarray(np.linalg.cholesky(self.covariances, upper=True))

    def expected_values(self) -> np.ndarray | None:
        return self.means

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        return (super().impute if self.is_diagonal else self._conditional_means)(X, posteriors)

    def _conditional_means(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Fill in each missing value from the rest of its row."""
        filled = np.ascontiguousarray(np.where(np.isnan(X), 0, X), np.float64)
        posteriors = np.ascontiguousarray(posteriors, np.float64)
        self._pass(read_frames(X)).accumulate(posteriors, thread_count(), filled)
        return filled

    def remarks(self, frames: Dataset) -> list[str]:
        # A component on copies of a row collapses, and is reported, unless its spread is shared.
        return remarks(frames) + (repeats(frames) if self.shared_parameters else [])


def _observed_moments(X: np.ndarray, labels: np.ndarray, K: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each part's means, and the pooled variances, from the observed values alone."""
    is_seen = ~np.isnan(X)
    n_seen = np.maximum(is_seen.sum(axis=0), 1)
    overall = np.nansum(X, axis=0) / n_seen
    cells = (labels[:, None] * X.shape[1] + np.arange(X.shape[1]))[is_seen]
    sums = np.bincount(cells, (X - overall)[is_seen], K * X.shape[1])
    counts = np.bincount(cells, minlength=K * X.shape[1])
    means = overall + (sums / np.maximum(counts, 1)).reshape(K, -1)
    variances = np.nansum((X - means[labels]) ** 2, axis=0) / n_seen
    return means, np.tile(np.maximum(variances, (FINEST * overall) ** 2 + 1e-100), (K, 1))
