"""Gaussian emissions."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import Kernels, kernels, thread_count
from .._core.blas import serial_blas_for
from ..aliases import CovarianceType
from ..bayes.moments import Moments
from ..bayes.normal import Normal, check_normal
from ..data import Dataset, read_frames
from ..data.checks import check_array, check_number
from ..data.resolution import LEAST_LEVELS, Resolution, measure_resolution
from ..data.warnings import odd_columns, repeated_rows
from ..em.statistics import Statistics
from ..parameters import matrices
from ..parameters.constraints import REAL, Real
from ..parameters.covariances import FORMS, CovarianceForm, Decomposed, read_form
from ..parameters.tree import Arrays
from ..summary import Listing, column_labels
from .base import OWN_NAMES, Collapse, Names, require_room
from .compiled import cached
from .deconvolved import Deconvolved
from .floors import (
    FINEST,
    NEAR,
    Extremes,
    collapse_penalties,
    constrained,
    fewest_rows,
    find_collapse,
    floored,
    improved,
    may_be_flat,
    rounding_factor,
    widened,
)
from .precision import ExactPart, find_exact_part, gains_from_float32, keep_exact
from .stacking import Stackable

FEWEST_FOR_SPREAD = 5  # rows; with fewer, a variance is often a tenth of the truth
MOST_CORRELATED = 5  # columns whose correlations a summary shows


class Gaussian(Stackable):
    """Multivariate normal distributions.

    Parameters
    ----------
    covariance_type : str, default="full"
        "full", "tied", "diag" or "spherical", as in scikit-learn; or one of mclust's 14 forms, such
        as "VEV".
    reg_covar : float, optional
        A constant to add to every variance, as in scikit-learn. By default nothing is added, and
        variances are kept above a floor that scales with the data.
    means : array-like of shape (K, D), optional
        Initial means.
    covariances : array-like, optional
        Initial covariances, in scikit-learn's shape for the `covariance_type`. A fitted emission
        has one for each component: the shape is (K, D) for "diag", "spherical" and those of
        mclust's forms that end in I, and (K, D, D) for the others.
    prior : fastem.bayes.NormalInverseWishart or fastem.bayes.NormalGamma, optional
        A prior on each component's mean and covariance. The fit is then a MAP estimate.

    Attributes
    ----------
    floor : ndarray of shape (D,)
        The smallest variance that a component may have, measured on the training data.

    References
    ----------
    Celeux and Govaert (1995). Gaussian parsimonious clustering models. Pattern Recognition.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import Gaussian
    >>> X = np.random.default_rng(0).normal([[1, 2], [8, 5]] * 200)
    >>> Mixture(Gaussian("diag"), 2, random_state=0).fit(X).emission_.means.round()
    array([[1., 2.],
           [8., 5.]])
    """

    covariance_type: CovarianceType
    reg_covar: float | None
    means: np.ndarray
    covariances: np.ndarray
    prior: Normal | None = None
    floor: np.ndarray | None = None
    detail: np.ndarray | None = None  # the squared width of each column's finest structure
    heaviest: np.ndarray | None = None  # the greatest weight of a row, (1,)
    # columns whose floor was raised so that collapse cannot gain likelihood
    is_widened: np.ndarray | None = None
    least_variance: float | None = None  # replaces the floor for rounded data
    n_tied: int | None = None  # consecutive components that share a "tied" covariance; None: all
    _spread_name = "deviations"
    _measured: ClassVar[tuple[str, ...]] = ("floor", "detail", "heaviest", "is_widened")

    def __init__(
        self,
        covariance_type: CovarianceType = "full",
        *,
        reg_covar: float | None = None,
        means: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
        prior: Normal | None = None,
    ) -> None:
        self._keep_settings(locals())

    @property
    def form(self) -> CovarianceForm:
        """What `covariance_type` names."""
        return read_form(self.covariance_type, self.n_tied)

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return {"means": REAL, "covariances": self.form}

    @property
    def is_diagonal(self) -> bool:
        """Whether the covariances are held as variances."""
        return FORMS[self.covariance_type].is_diagonal

    @property
    def n_components(self) -> int:
        return super().n_components if self.means is None else len(self.means)

    @property
    def n_features(self) -> int | None:
        return None if self.means is None else np.asarray(self.means).shape[1]

    def _listings(self, names: Sequence[str]) -> list[Listing]:
        """Show deviations in place of covariances, and the correlations of a few columns."""
        means, *others = (own for own in super()._listings(names) if own.title != "covariances")
        deviations = np.sqrt(matrices.diagonal(self.covariances))
        spread, D = [Listing.of(self._spread_name, deviations, names)], deviations.shape[1]
        if not self.is_diagonal and 1 < D <= MOST_CORRELATED:
            (i, j), labels = np.triu_indices(D, 1), np.array(column_labels(names, D))
            correlations = self.covariances[:, i, j] / deviations[:, i] / deviations[:, j]
            spread.append(Listing("correlations", correlations, labels[i] + " ~ " + labels[j]))
        return [means, *spread, *others]

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        form = read_form(self.covariance_type)
        if self.reg_covar is not None:
            check_number("reg_covar", self.reg_covar)
        means, covariances = self.means, self.covariances
        if means is not None:
            means = check_array(names.get("means", "means"), means, (n_components, n_features))
            n_features = means.shape[1]
        if covariances is not None:
            name = names.get("covariances", "covariances")
            covariances = form.expand(name, covariances, n_components, n_features)
        if self.prior is not None:
            check_normal(self.prior, self.covariance_type, n_features)
        return self.replace(means=means, covariances=covariances)

    def _tied_within(self, size: int | None) -> Self:
        return self.replace(n_tied=size)

    def _with_frozen(self, masks: Mapping[str, np.ndarray]) -> Self:
        if "covariances" in masks:
            masks = {**masks, "covariances": self.form.frozen(masks["covariances"])}
        return self.replace(frozen=masks)

    def _scales(self) -> Arrays:
        return {"means": np.sqrt(matrices.diagonal(self.covariances))}

    def _can_stack(self) -> bool:
        # A log-prior cannot be split among stacked models. With reg_covar=0, one singular fit would
        # raise an error for the whole stack.
        return type(self) is Gaussian and self.prior is None and self.reg_covar != 0

    def _centred_on(self, rows: np.ndarray) -> Self:
        spreads = np.ones(rows.shape)
        return self.replace(
            means=rows, covariances=spreads if self.is_diagonal else matrices.as_matrices(spreads)
        )

    # Scoring.

    @property
    @cached
    def whitening(self) -> np.ndarray:
        """The inverse lower Cholesky factors, or the inverse standard deviations."""
        return matrices.whiten(self.covariances)

    def build_kernel(self, core: Kernels, has_missing: bool) -> "Kernels.Gaussian":
        means = np.ascontiguousarray(self.means)
        kernel = (
            core.DiagonalGaussian(means, np.ascontiguousarray(self.covariances), has_missing)
            if self.is_diagonal
            else core.FullGaussian(means, self.whitening, has_missing)
        )
        if core is kernels(np.float32):
            keep_exact(kernel, self)
        return kernel

    def unpack(self, totals: np.ndarray) -> Statistics:
        return Moments.unpack(totals, self.means, self.is_diagonal)

    def _cost(self, n_features: int) -> float:
        return super()._cost(n_features) + (0 if self.is_diagonal else n_features**2 / 2)

    @property
    @cached
    def exact_part(self) -> ExactPart | None:
        """What a pass in float32 must do in float64."""
        return find_exact_part(self)

    @property
    @cached
    def tolerates_float32(self) -> bool:
        return gains_from_float32(self)

    def _suits_float32(self, data: Dataset) -> bool:
        return self.tolerates_float32 and not (data.has_missing and self.exact_part)

    def _ignores_rounding(self, ranges: np.ndarray) -> bool:
        steps = np.finfo(np.float32).eps * abs(ranges).max(axis=0)
        floor = self.floor
        return floor is not None and floor.shape == steps.shape and bool((steps**2 < floor).all())

    def _lowest_score(self, ranges: np.ndarray) -> float:
        reach = np.maximum(ranges[1] - self.means, self.means - ranges[0])
        return -0.5 * (reach**2 / matrices.diagonal(self.covariances)).max(axis=1).min()

    def survived_float32(self, statistics: Statistics) -> np.ndarray | bool:
        # Return False where a mean moves by so many deviations that its variance cancels.
        squares = matrices.diagonal(statistics.second)
        keeps = kernels().keeps_spread(statistics.counts, statistics.first, squares, 0.01)
        if self.exact_part:
            keeps[self.exact_part.components] = True
        return keeps

    def _conditioning(self) -> float:
        distance = self.extremes.offset**0.5
        conditioning = self.means.shape[1] + (distance / 4 if distance > 1e3 else 0)
        if self.is_diagonal or not may_be_flat(self):
            return conditioning
        return conditioning + self.extremes.collinearity

    # The floor.

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        return self._with_floor_of(measure_resolution(frames), frames, n_components)

    def _with_floor_of(self, resolution: Resolution, frames: Dataset, n_components: int) -> Self:
        D = frames.n_features
        require_room(self, n_components, *[D] * (1 if self.is_diagonal else 2))
        rounding = rounding_factor(frames, n_components) * resolution.rounding
        if self.least_variance is not None:
            rounding = np.full(D, self.least_variance)
        floor, is_widened = widened(resolution._replace(rounding=rounding).floor, frames)
        if self.form.n_pooled(D) > 1:
            varies = frames.ranges[0] < frames.ranges[1]
            floor = np.full(D, (floor[varies] if varies.any() else floor).mean())
        heaviest = np.array([1.0 if frames.weights is None else frames.weight_scale / frames.nat])
        return self.replace(
            floor=floor, detail=resolution.detail, heaviest=heaviest, is_widened=is_widened
        )

    def with_floor(self, floor: np.ndarray | None) -> Self:
        """Reuse the variance floor of an earlier fit (internal).

        Parameters
        ----------
        floor : ndarray of shape (D,) or None
            It is ignored if the number of columns has changed.

        Returns
        -------
        Gaussian
            A copy with that floor.
        """
        is_matched = floor is not None and np.shape(floor) == np.shape(self.means)[1:]
        return self.replace(floor=floor) if is_matched else self

    @property
    def floors(self) -> np.ndarray:
        """The floor of each component, (K, D): the data's, or what float64 resolves at its mean."""
        least = self.form.largest(np.square(FINEST * self.means))
        return np.maximum(least, 1e-290 if self.floor is None else self.floor)

    @property
    @cached
    def extremes(self) -> Extremes:
        """How near the components come to the floor, and to the limits of arithmetic."""
        floors = self.floors + self.reg_covar if self.reg_covar else self.floors
        variances = matrices.diagonal(self.covariances)
        whitening = None if self.is_diagonal else self.whitening
        if whitening is not None:  # as `raise_to_floor` has it
            floors = np.maximum(floors, matrices.WORST_CONDITION * variances)
        return Extremes(
            *kernels().gaussian_extremes(self.means, variances, whitening, floors, NEAR)
        )

    def bounded(self) -> Self:
        # Return a copy whose covariances respect the floor, and have the form.
        if isinstance(self.form, Decomposed):
            return constrained(self, np.ones(len(self.means)), self.covariances)
        covariances = floored(self)
        return self if covariances is None else self.replace(covariances=covariances)

    def _collapse(self, statistics: Statistics) -> Collapse | None:
        if isinstance(statistics, Deconvolved) and may_be_flat(self):
            statistics = statistics.measured()[0]  # a spread that the errors explain is sound
        return find_collapse(self, statistics)

    def _collapse_penalties(self, statistics: Statistics) -> np.ndarray:
        return collapse_penalties(self, statistics)

    def _own_variances(self) -> np.ndarray:
        """Return each column's variance given the other columns, (K, D)."""
        return self.covariances if self.is_diagonal else 1 / (self.whitening**2).sum(axis=1)

    def _fewest_rows(self) -> float:
        return fewest_rows(self)

    # The update.

    def _update(self, statistics: Statistics) -> Self:
        form = self.form
        means, covariances = self.estimate(statistics, form.relaxed)
        if self.reg_covar:
            is_free = ~self.frozen["covariances"][:, None] if "covariances" in self.frozen else True
            matrices.diagonal(covariances)[...] += self.reg_covar * is_free
        floor = self.floor
        if floor is None:  # built by hand, so there were no data to measure
            floor = 1e-9 * matrices.diagonal(self.covariances).min(axis=0)
        fitted = self.replace(means=means, covariances=covariances, floor=floor)
        if isinstance(form, Decomposed):
            return improved(fitted, self._with_prior_rows(statistics)[1], self)
        return fitted.bounded()

    def moments(self, statistics: Statistics) -> Moments:
        """Extract the moments from which the means and covariances are estimated (internal).

        Parameters
        ----------
        statistics : Statistics
            The result of `accumulate`.

        Returns
        -------
        Moments
            For a regression, those of the residuals.
        """
        return statistics  # type: ignore[return-value]

    def _with_prior_rows(self, statistics: Statistics) -> tuple[Moments, np.ndarray]:
        """Return the moments, and the counts that divide their scatter, with any prior's."""
        moments, counts = self.moments(statistics), statistics.counts
        if self.prior is not None:
            prior = self.prior.spread(len(counts), self.form.n_tied(len(counts)))
            moments, counts = prior.added_to(moments), counts + self._imaginary_rows(prior)
        return moments, counts

    def gradient(self, statistics: Statistics) -> Arrays:
        if isinstance(statistics, Deconvolved):
            return statistics.gradient(self)
        moments, counts = self._with_prior_rows(statistics)
        moments, precisions = moments.about(self.means), matrices.invert(self.covariances)
        excess = moments.second - (counts * self.covariances.T).T
        if self.is_diagonal:
            return {"means": precisions * moments.first, "covariances": precisions**2 * excess / 2}
        return {
            "means": np.einsum("kij,kj->ki", precisions, moments.first),
            "covariances": precisions @ excess @ precisions / 2,
        }

    def estimate(
        self, statistics: Statistics, form: CovarianceForm | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Estimate the means and covariances, without applying the floor (internal).

        Parameters
        ----------
        statistics : Statistics
            The result of `accumulate`.
        form : CovarianceForm, optional
            A form to use in place of the emission's own.

        Returns
        -------
        means : ndarray of shape (K, D)
            The means.
        covariances : ndarray of shape (K, D) or (K, D, D)
            The covariances.
        """
        moments, counts = self._with_prior_rows(statistics)
        means = self.keep("means", moments.means)
        covariances = (form or self.form).estimate(moments.about(means).second, counts)
        return means, self.keep("covariances", covariances)

    def _imaginary_rows(self, prior: Normal) -> np.ndarray:
        """Return what the prior adds to the counts that divide the scatter."""
        return prior.mode_counts

    def _blended(self, other: Self, shares: np.ndarray, names: Sequence[str]) -> Self:
        """Blend as the moments would: a mean that moves part of the way adds to the spread."""
        blend = super()._blended(other, shares, names)
        if "covariances" not in names:
            return blend
        scatter = blend.covariances
        pattern = "ki,ki->ki" if self.is_diagonal else "ki,kj->kij"
        for side, share in (other, shares), (self, 1 - shares):
            shift = side.means - blend.means
            scatter = scatter + np.einsum(pattern, share[:, None] * shift, shift)
        counts = 1 / np.maximum(1 - shares, 1e-15)  # in proportion to the real and prior rows
        scatter = np.ascontiguousarray((scatter.T * counts).T)
        return blend.replace(covariances=self.form.estimate(scatter, counts))

    @property
    def log_prior(self) -> float:
        if self.prior is None:
            return 0.0
        K = len(self.means)
        return self.prior.spread(K, self.form.n_tied(K)).log_kernel(self.means, self.covariances)

    def _is_monotone(self) -> bool:
        return not self.reg_covar

    # The data.

    def _views(self, X: np.ndarray) -> list[np.ndarray]:
        """Return the data, and their distance from the median, which separates unequal variances.

        Binary and other few-valued columns would dominate k-means, so the first view omits them.
        """
        ordered = np.sort(X[:: 1 + len(X) // 256], axis=0)
        middle = ordered[np.sum(ordered == ordered, axis=0) // 2, range(X.shape[1])]
        is_measured = 1 + np.sum(ordered[1:] > ordered[:-1], axis=0) >= LEAST_LEVELS
        first = [X[:, is_measured]] if is_measured.any() and not is_measured.all() else []
        distances = X - middle
        return [*first, X, np.sqrt(np.abs(distances, out=distances), out=distances)]

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        # Fit a partition, shrinking each cluster's variance to the pooled one by one row.
        # The moments are taken about one member of each part, or any row if it has none.
        members = np.arange(n_components) % len(frames)
        members[labels] = np.arange(len(frames))
        means = frames.values(members)
        spreads = np.ones_like(means)
        if frames.has_missing:  # missing values are imputed from this guess, so it must be good
            means, spreads = _observed_moments(frames.values(), labels, n_components)
        guess = Gaussian(self.covariance_type, means=means)
        guess.covariances = spreads if self.is_diagonal else matrices.as_matrices(spreads)
        moments = guess.moments(guess.tally(frames, labels))
        moments = moments.about(moments.means)
        scatter, counts = moments.second, moments.counts
        if n_components > 1:
            own, n_rows = matrices.diagonal(scatter), np.bincount(labels, minlength=n_components)
            lent = own.sum(axis=0) / len(frames)
            # Limit the shrinkage, so that a very wide cluster does not inflate a narrow one.
            has_spread = (n_rows[:, None] >= FEWEST_FOR_SPREAD) & (own > 1e-20 * lent)
            own += np.where(has_spread, np.minimum(lent, own / FEWEST_FOR_SPREAD), lent)
            counts = counts + counts.sum() / len(frames)
        fitted = self.replace(
            means=moments.centres, covariances=self.form.estimate(scatter, counts)
        )
        return fitted.replace(reg_covar=None).bounded().replace(reg_covar=self.reg_covar)

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rows = self._noise(np.ascontiguousarray(components, np.int64), rng)
        rows += self.means.take(components, axis=0)
        return rows

    def _noise(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.is_diagonal:
            roots = np.sqrt(self.covariances[:, None], order="C")
        else:
            with serial_blas_for(self.means.shape[1]):
                roots = np.ascontiguousarray(np.linalg.cholesky(self.covariances, upper=True))
        return kernels().gaussian_noise(rng, roots, components, thread_count())

    def expected_values(self) -> np.ndarray | None:
        return self.means

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        return (super().impute if self.is_diagonal else self._conditional_means)(X, posteriors)

    def _conditional_means(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Fill in each missing value from the rest of its row."""
        filled = np.ascontiguousarray(np.where(np.isnan(X), 0, X), np.float64)
        posteriors = np.ascontiguousarray(posteriors, np.float64)
        # a copy has no cached kernel, which an edit could have made stale
        run = self.replace()._pass(read_frames(X))
        run.accumulate(posteriors, thread_count(), filled)
        return filled

    def _data_warnings(self, frames: Dataset) -> list[str]:
        # Repeated rows normally show as a collapsed component, but not if covariances are shared.
        return odd_columns(frames) + (repeated_rows(frames) if self.form.is_shared else [])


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
