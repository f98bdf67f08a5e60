"""Factor-analyser emissions."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import Kernels
from .._core.blas import serial_blas
from ..aliases import CovarianceType
from ..bayes.moments import Moments
from ..data import Dataset
from ..data.checks import check_array, check_choice, check_integer
from ..data.warnings import odd_columns
from ..em.statistics import Statistics
from ..parameters import matrices
from ..parameters.constraints import REAL, Real
from ..parameters.covariances import FORMS, CovarianceForm
from ..parameters.tree import Arrays
from ..summary import Listing
from .base import OWN_NAMES, Collapse, Names, require_room
from .compiled import cached
from .factor_moments import FactorMoments
from .floors import COLLAPSE_FEE, Extremes, fewest_rows, find_collapse, heaviest
from .gaussian import Gaussian
from .precision import LARGEST_TERM, MOST_COLLINEARITY, MOST_EXACT, MOST_PRECISION
from .principal import likeliest_factors, principal_factors, sketched_axes
from .scatter import square_root

WIDE = 4  # On AVX2, the low-rank kernel is faster when there are over WIDE * (R + 2) columns.
MOST_CANCELLED = 1e4  # in rounding errors; above this the kernel switches to a stable formula
NOISE_FORMS: dict[str, CovarianceType] = {"diagonal": "diag", "isotropic": "spherical"}
LEAST_UNIQUENESS = 1e-8  # of a column's variance; the posterior keeps half its digits there
FLOOR_SLACK = 0.1  # when the floor rises, the noise may stay as low as this fraction of it
LEAST_FREEDOM = 0.01  # if the factors leave less of a column's noise, it is a Heywood case


class FactorAnalyser(Gaussian):
    """Gaussians whose covariances are ``loadings @ loadings.T + diag(noise_variances)``.

    In a `Mixture` this gives a mixture of factor analysers. For D columns and R factors, the number
    of parameters, the time and the memory grow as D R, where full covariances need D².

    Parameters
    ----------
    n_factors : int, default=1
        R, the number of factors in each component.
    noise : {"diagonal", "isotropic"}, default="diagonal"
        "diagonal" gives each column its own noise variance. "isotropic" gives all columns the same
        one, as in probabilistic PCA.
    minimum_divergence : bool, default=True
        Whether each M-step also rescales the factors to unit covariance, which speeds up EM.
    means : array-like of shape (K, D), optional
        Initial means.
    loadings : array-like of shape (K, D, R), optional
        Initial loadings.
    noise_variances : array-like of shape (K, D), optional
        Initial variances of the noise.

    References
    ----------
    Ghahramani and Hinton (1996). The EM algorithm for mixtures of factor analyzers. Technical
    report CRG-TR-96-1, University of Toronto.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import FactorAnalyser
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 1)) * [3, 2, 2, 1] + rng.normal(size=(500, 4))
    >>> Mixture(FactorAnalyser(1), 1).fit(X).emission_.loadings[0, :, 0].round()
    array([3., 2., 2., 1.])
    """

    covariance_type = "full"
    reg_covar = None
    _is_dense = False  # whether it keeps whole scatter matrices, however wide the data are
    n_factors: int
    noise: Literal["diagonal", "isotropic"]
    minimum_divergence: bool
    loadings: np.ndarray
    noise_variances: np.ndarray

    def __init__(
        self,
        n_factors: int = 1,
        *,
        noise: Literal["diagonal", "isotropic"] = "diagonal",
        minimum_divergence: bool = True,
        means: ArrayLike | None = None,
        loadings: ArrayLike | None = None,
        noise_variances: ArrayLike | None = None,
    ) -> None:
        self._keep_settings(locals())

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return {"means": REAL, "loadings": REAL, "noise_variances": self._noise_form}

    @property
    def _noise_form(self) -> CovarianceForm:
        return FORMS[NOISE_FORMS[check_choice("noise", self.noise, NOISE_FORMS)]]

    @property
    @cached
    @serial_blas
    def covariances(self) -> np.ndarray:  # type: ignore[override]
        """The covariance of each component, (K, D, D)."""
        return self.loadings @ self.loadings.mT + matrices.as_matrices(self.noise_variances)

    def _is_wide(self, n_features: int) -> bool:
        """Return whether Woodbury's identity beats the kernel of full covariances."""
        return n_features > WIDE * (self.n_factors + 2) and not self._is_dense

    @property
    def _is_low_rank(self) -> bool:
        return self._is_wide(self.means.shape[1])

    @property
    def _variances(self) -> np.ndarray:
        return _row_dots(self.loadings, self.loadings) + self.noise_variances

    @property
    @cached
    @serial_blas
    def _posterior(self) -> tuple[np.ndarray, np.ndarray]:
        """The loadings in units of the noise, and the whitening of the factors' precision.

        The loadings, (K, D, R), are those of factors whose posterior covariance is I. Times the
        whitening, (K, R, R), such factors become the usual ones.
        """
        scaled = self.loadings / np.sqrt(self.noise_variances)[:, :, None]
        whitening = matrices.whiten(np.eye(self.n_factors) + scaled.mT @ scaled)
        return scaled @ whitening.mT, whitening

    @property
    @cached
    def _projection(self) -> np.ndarray:
        """What gives the expected factors of a deviation from the mean, (K, D, R)."""
        loadings, whitening = self._posterior
        return loadings @ whitening / np.sqrt(self.noise_variances)[:, :, None]

    # Scoring.

    @serial_blas
    def build_kernel(self, core: Kernels, has_missing: bool) -> Any:
        if not self._is_low_rank:
            return super().build_kernel(core, has_missing)
        (loadings, whitening), noise = self._posterior, self.noise_variances
        priors, log_dets = whitening @ whitening.mT, 2 * np.log(matrices.diagonal(whitening)).sum(1)
        return core.LowRankGaussian(
            self.means, noise, loadings, priors, log_dets, self._signals, has_missing
        )

    @property
    def _signals(self) -> np.ndarray:
        """The variance that each component's factors add, in units of its noise: (K,)."""
        return (self._variances / self.noise_variances - 1).sum(axis=1)

    @serial_blas
    def unpack(self, totals: np.ndarray) -> Statistics:
        if not self._is_low_rank:
            return super().unpack(totals)
        table, scales = totals.reshape(len(self.means), -1), np.sqrt(self.noise_variances)
        sums = table[:, 1:].reshape(len(table), self.n_factors + 2, -1) * scales[:, None]
        return FactorMoments(
            counts=table[:, 0],
            centres=self.means,
            first=sums[:, -2].copy(),
            second=sums[:, -1] * scales,
            projection=self._projection,
            cross=sums[:, :-2].mT @ self._posterior[1],
        )

    def _cost(self, n_features: int) -> float:
        if not self._is_wide(n_features):
            return super()._cost(n_features)
        return (self.n_factors + 2) * n_features + 20

    @property
    @cached
    def extremes(self) -> Extremes:
        """How near the components come to the floor, and to the limits of arithmetic."""
        if not self._is_low_rank:
            return super().extremes
        noise = self._diagonal(self.means, self.noise_variances).extremes
        return noise._replace(collinearity=self._collinearities.max())

    @property
    @cached
    def _collinearities(self) -> np.ndarray:
        """The most by which a column's variance exceeds its noise, (K,)."""
        return (self._variances / self.noise_variances).max(axis=1)

    @property
    @cached
    def tolerates_float32(self) -> bool:
        if not self._is_low_rank:
            return super().tolerates_float32
        least, most, offset, collinearity, _ = self.extremes
        is_in_range = least > 1 / MOST_PRECISION and most < MOST_PRECISION
        n_recounted = np.count_nonzero(self._collinearities >= MOST_COLLINEARITY)
        is_scored = is_in_range and offset + collinearity < LARGEST_TERM
        return bool(is_scored and n_recounted <= MOST_EXACT * len(self.means))

    def _suits_float32(self, data: Dataset) -> bool:
        if not self._is_low_rank:
            return super()._suits_float32(data)
        can_recount = data.lengths is None and not data.has_missing
        is_plain = self.extremes.collinearity < MOST_COLLINEARITY
        return self.tolerates_float32 and (is_plain or can_recount)

    def survived_float32(self, statistics: Statistics) -> np.ndarray | bool:
        # Return False also where the noise is the small difference of two variances.
        if not self._is_low_rank:
            return super().survived_float32(statistics)
        survived = self._diagonal(self.means, self._variances).survived_float32(statistics)
        return survived & (self._collinearities < MOST_COLLINEARITY)

    def _lowest_score(self, ranges: np.ndarray) -> float:
        return self._diagonal(self.means, self._variances)._lowest_score(ranges)

    def _diagonal(self, means: np.ndarray, variances: np.ndarray) -> Gaussian:
        """Return Gaussians with these variances, and this emission's floors."""
        limits = {name: getattr(self, name) for name in Gaussian._measured} | {"floor": self.floors}
        return Gaussian("diag", means=means, covariances=variances).replace(**limits)

    def _conditioning(self) -> float:
        if not self._is_low_rank:
            return super()._conditioning()
        return super()._conditioning() + min(self._signals.max(), MOST_CANCELLED)

    def _n_free(self, name: str) -> int:
        n_free, (_, D, R) = super()._n_free(name), self.loadings.shape
        # A rotation of a component's factors changes nothing.
        return n_free - n_free // (D * R) * (R * (R - 1) // 2) if name == "loadings" else n_free

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        rank, arrays = check_integer("n_factors", self.n_factors, 1), {}
        for name, value in self.arrays().items():
            shape = (n_components, n_features, rank)[: 3 if name == "loadings" else 2]
            arrays[name] = check_array(names.get(name, name), value, shape)
            self.parameters[name].check(names.get(name, name), arrays[name])
            n_features = arrays[name].shape[1]
        if n_features is not None and rank > n_features:
            raise ValueError(
                f"n_factors is {rank}, but there are only {n_features} columns. Use fewer factors."
            )
        return self.with_arrays(arrays)

    # The update.

    @serial_blas
    def _update(self, statistics: Statistics) -> Self:
        """Fit the means, and then take one step of factor analysis on each component's scatter."""
        means = self.keep("means", statistics.means)
        counts = np.maximum(statistics.counts, 1e-300)[:, None, None]
        moments, whitening = self._factor_moments(statistics, means), self._posterior[1]
        cross = moments.cross / counts
        second = moments.factor_scatter / counts + whitening.mT @ whitening
        # Regress the rows on the factors; the noise is what that leaves.
        whitening = matrices.whiten(second)
        if np.isnan(whitening).any():  # an extreme outlier has made the matrix numerically singular
            second = matrices.raise_to_floor(second, np.full(second.shape[:2], 1e-290))[0]
            whitening = matrices.whiten(second)
        standardised = cross @ whitening.mT  # the loadings of factors whose second moment is I
        loadings = self.keep("loadings", standardised @ whitening)
        variances = moments.second / counts[:, 0]
        variances += _row_dots(loadings, loadings @ second - 2 * cross)
        if self.minimum_divergence:
            loadings = self.keep("loadings", standardised)
        fitted = self.replace(means=means, loadings=loadings)
        # The floor moves with the loadings, and would lower the likelihood if it lifted the noise.
        floors = fitted.floors
        floors = np.minimum(floors, np.maximum(self.noise_variances, FLOOR_SLACK * floors))
        variances = np.maximum(self._noise_form.pooled(variances), floors)
        return fitted.replace(noise_variances=self.keep("noise_variances", variances))

    def _factor_moments(self, statistics: Statistics, centres: np.ndarray) -> FactorMoments:
        moved = statistics.about(centres)
        if isinstance(moved, FactorMoments):
            return moved
        return FactorMoments.of_scatter(moved, self._projection)

    def _differentiable(self) -> Self:
        return self.replace(_is_dense=True)

    def gradient(self, statistics: Statistics) -> Arrays:
        found = super().gradient(statistics)
        by_covariances = found.pop("covariances")
        found["loadings"] = 2 * by_covariances @ self.loadings
        return found | {"noise_variances": matrices.diagonal(by_covariances)}

    def _symmetries(self) -> list[Arrays]:
        """Return the infinitesimal rotations of each pair of a component's factors."""
        turns, pairs = [], list(itertools.combinations(range(self.n_factors), 2))
        for k in np.flatnonzero(~self.frozen.get("loadings", np.zeros(len(self.means), bool))):
            for pair in map(list, pairs):
                turn = np.zeros(self.loadings.shape)
                turn[k][:, pair] = self.loadings[k][:, pair[::-1]] * [1, -1]
                turns.append({"loadings": turn})
        return turns

    # The floor.

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        if not self._is_wide(frames.n_features):
            return super().prepare(frames, n_components)
        require_room(self, n_components, frames.n_features, self.n_factors + 2)
        like = Gaussian("diag").replace(least_variance=self.least_variance)
        like = like.prepare(frames, n_components)
        return self.replace(**{name: getattr(like, name) for name in Gaussian._measured})

    @property
    def floors(self) -> np.ndarray:
        explained = _row_dots(self.loadings, self.loadings)
        return self._noise_form.pooled(np.maximum(super().floors, LEAST_UNIQUENESS * explained))

    def bounded(self) -> Self:
        # Return a copy whose noise variances respect the floor.
        variances = np.maximum(self.noise_variances, self.floors)
        return self.replace(noise_variances=self.keep("noise_variances", variances))

    @serial_blas
    def _collapse(self, statistics: Statistics) -> Collapse | None:
        """Detect collapse in the low-rank case, from each column's residual variance."""
        if not self._is_low_rank:
            return super()._collapse(statistics)
        if not self.extremes.near_floor:
            return None
        moments, counts = self._factor_moments(statistics, statistics.means), statistics.counts
        left = np.maximum(moments.second - _row_dots(moments.slopes, moments.cross), 0)
        # The factors take up part of the noise, and all of it in a column that they copy.
        freedom = 1 - _row_dots(*[self._posterior[0]] * 2)
        left = np.where(
            freedom > LEAST_FREEDOM, left / np.maximum(freedom, LEAST_FREEDOM), moments.second
        )
        # The data as a whole are flat where the other means lie in the heaviest component's plane.
        k = counts.argmax()
        shifts = moments.centres - moments.centres[k]
        shifts -= shifts @ moments.projection[k] @ self.loadings[k].T
        residuals = self._diagonal(shifts, self.noise_variances)
        sums = Moments(counts=counts, centres=shifts, first=np.zeros(left.shape), second=left)
        if (found := find_collapse(residuals, sums)) is None:
            return None
        n_rows = counts / heaviest(residuals)
        is_few = (n_rows >= fewest_rows(residuals)) & (n_rows < self._fewest_rows())
        fees = COLLAPSE_FEE * (is_few * counts) @ found.flatness[:-1].sum(axis=1)
        return found._replace(penalty=found.penalty + fees)

    def _own_variances(self) -> np.ndarray:
        return self.noise_variances

    def _fewest_rows(self) -> float:
        return 1.5 + self.n_factors

    def _data_warnings(self, frames: Dataset) -> list[str]:
        return odd_columns(frames, few_rows_suffice=True)

    def _scales(self) -> Arrays:
        scales = np.sqrt(self._variances)
        return {"means": scales, "loadings": scales[:, :, None]}

    # The data.

    def _listings(self, names: Sequence[str]) -> list[Listing]:
        if not self._is_low_rank:
            return super()._listings(names)
        means, *others = Listing.of_parameters(self._own_arrays(), names)
        return [means, Listing.of(self._spread_name, np.sqrt(self._variances), names), *others]

    @serial_blas
    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        # Fit a partition, and keep each part's principal components.
        is_wide = self._is_wide(frames.n_features)
        plain = Gaussian("diag" if is_wide else "full").replace(floor=self.floor)
        plain, parts = plain.start(frames, labels, n_components), []
        for k, variances in enumerate(matrices.diagonal(plain.covariances)):
            shape = np.ones_like(variances) if self.noise == "isotropic" else variances
            if is_wide:
                rows = _deviations(frames, np.flatnonzero(labels == k), plain.means[k])
                values, axes = sketched_axes(rows / np.sqrt(shape), self.n_factors)
                parts.append(likeliest_factors(values, axes, (variances / shape).sum(), shape))
            else:
                rows = square_root(plain.covariances[k])
                parts.append(principal_factors(rows, shape, self.n_factors))
        loadings, variances = map(np.array, zip(*parts, strict=True))
        fitted = self.replace(means=plain.means, loadings=loadings, noise_variances=variances)
        return fitted.bounded()

    def _noise(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self._is_low_rank:
            return super()._noise(components, rng)
        rows = self._diagonal(self.means, self.noise_variances)._noise(components, rng)
        factors = rng.standard_normal((len(rows), self.n_factors))
        with serial_blas:
            for k in np.unique(components):
                own = np.flatnonzero(components == k)
                rows[own] += factors[own] @ self.loadings[k].T
        return rows


def _deviations(frames: Dataset, part: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return rows whose `gram` is a cluster's covariance, with one extra row at its mean."""
    weights = np.ones(len(frames)) if frames.weights is None else frames.weights
    shares = weights[part] / (weights[part].sum() + weights.mean())
    rows = frames.values(part) - mean
    if frames.has_missing:
        rows[np.isnan(rows)] = 0
    return np.multiply(rows, np.sqrt(shares)[:, None], out=rows)


def _row_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the diagonals, (K, D), of ``a @ b.mT``."""
    return np.einsum("kdr,kdr->kd", a, b)
