"""Beliefs about the mean and covariance of a Gaussian."""

from typing import NamedTuple, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .._core import Kernels, kernels, thread_count
from ..data import Dataset
from ..data.checks import check_array, check_broadcast, require_all
from ..em.statistics import Statistics
from ..parameters import matrices
from ..parameters.constraints import COVARIANCE, POSITIVE
from ..parameters.covariances import CovarianceForm, read_form
from .base import Conjugate
from .gamma import shape_divergence
from .moments import Moments


class GaussianParameters(NamedTuple):
    """A mean, (..., D), and its covariance: (..., D, D), or variances, (..., D)."""

    mean: np.ndarray
    covariance: np.ndarray


class GaussianIntervals(NamedTuple):
    """The ends, (2, ..., D), of an interval for each column's mean and for its variance."""

    mean: np.ndarray
    variance: np.ndarray


class Normal(Conjugate):
    """A normal belief about the mean given the covariance, and a Wishart one about its inverse.

    The precision matrix is one Wishart block, or a block of size 1 (a gamma) for each column.
    Columns or components that share a block each hold a copy of it.
    """

    fields = ("mean", "mean_precision", "dof", "scale")

    mean: np.ndarray
    mean_precision: np.ndarray
    dof: np.ndarray
    scale: np.ndarray
    covariance_type: str
    n_tied: int = 1  # consecutive components that share a covariance

    @staticmethod
    def of_type(covariance_type: str, *arrays: np.ndarray, n_tied: int = 1) -> "Normal":
        """Return the unchecked distribution that has these `fields`."""
        family = NormalGamma if read_form(covariance_type).is_diagonal else NormalInverseWishart
        fields = dict(zip(Normal.fields, arrays, strict=True))
        return family.unchecked(**fields, covariance_type=covariance_type, n_tied=n_tied)

    def _set(
        self, mean: ArrayLike, mean_precision: ArrayLike, dof: ArrayLike, scale: ArrayLike
    ) -> None:
        self.mean = np.atleast_1d(check_array("mean", mean))
        if self.mean.ndim > 2 or not self.mean.size:
            raise ValueError(f"mean must have shape (D,) or (K, D), not {self.mean.shape}.")
        batch, scale = self.batch_shape, check_array("scale", scale)
        self.mean_precision = check_broadcast("mean_precision", mean_precision, batch).copy()
        self.dof = check_broadcast("dof", dof, batch).copy()
        if not self.is_diagonal and scale.ndim < 2:
            scale = np.diag(check_broadcast("scale", scale, (self.n_features,)))
        shape = self.mean.shape + (() if self.is_diagonal else (self.n_features,))
        self.scale = check_broadcast("scale", scale, shape).copy()
        self._check()

    def _check(self) -> None:
        POSITIVE.check("mean_precision", self.mean_precision)
        check_dof("dof", self.dof, self.covariance_type, self.n_features)
        (POSITIVE if self.is_diagonal else COVARIANCE).check("scale", self.scale)
        if self._n_pooled > 1 and np.ptp(self.scale, axis=-1).any():
            raise ValueError("A spherical scale must be the same for all columns.")

    # Sizes.

    @property
    def form(self) -> CovarianceForm:
        """The form of the covariances that this is a belief about."""
        return (
            read_form("tied", self.n_tied)
            if self.n_tied > 1
            else read_form(self.covariance_type, 1)
        )

    @property
    def has_independent_columns(self) -> bool:
        """Whether each column has a variance of its own, and no covariance with another."""
        return self.is_diagonal and self._n_pooled == 1

    @property
    def is_diagonal(self) -> bool:
        """Whether the scale is held as a value for each column."""
        return self.form.is_diagonal

    @property
    def n_features(self) -> int:
        """D."""
        return self.mean.shape[-1]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.mean.shape[:-1]

    @property
    def _form(self) -> tuple[int, ...]:
        return self.n_features, self._n_pooled, self.n_tied

    @property
    def _columns(self) -> tuple[int, ...]:
        return (self.n_features,)

    @property
    def _n_pooled(self) -> int:
        """The number of columns that share one precision."""
        return self.form.n_pooled(self.n_features)

    @property
    def _gamma_shapes(self) -> np.ndarray:
        """The shapes, (..., D or 1), of the gamma factors of the precision's determinant."""
        # In a Wishart block, each column has one degree of freedom less than the one before.
        lost = np.arange(1 if self.is_diagonal else self.n_features)
        return (self._n_pooled * self.dof[..., None] - lost) / 2

    def _over_columns(self, terms: np.ndarray) -> np.ndarray:
        """Sum terms that are shaped as `_gamma_shapes`."""
        return terms.sum(axis=-1) * (self.n_features // terms.shape[-1])

    def _scale_times(self, factors: np.ndarray) -> np.ndarray:
        """Return each component's scale times its factor."""
        return (self.scale.T * factors).T

    @property
    def covariance(self) -> np.ndarray:
        """The inverse of the expected precision, shaped as `scale`."""
        return np.ascontiguousarray((self.scale.T / self.dof).T)

    def spread(self, n_components: int, n_tied: int = 1) -> Self:
        """Return a single distribution as that of each of K components, and any other as it is."""
        if self.batch_shape:
            return self
        arrays = {name: getattr(self, name)[None].repeat(n_components, 0) for name in self.fields}
        return self.replace(**arrays, n_tied=n_tied)

    def __getitem__(self, component: int) -> Self:
        return super().__getitem__(component).replace(n_tied=1)

    # Learning.

    def _check_data(self, frames: Dataset) -> None:
        frames.require_complete(f"{type(self).__name__} (BayesianGaussianMixture takes them)")

    def _accumulate(self, X: np.ndarray, weights: np.ndarray) -> Moments:
        """Take the moments about the average, as a Gaussian's E-step with one component does."""
        centre = np.einsum("n,nj->j", weights, X)[None] / (weights.sum() or 1)
        unit = np.ones(centre.shape) if self.is_diagonal else np.eye(self.n_features)[None]
        run = _gaussian_pass(X, centre, unit)
        totals = run.accumulate(weights[:, None], thread_count())
        return Moments.unpack(totals[1:], centre, self.is_diagonal)

    @property
    def _imaginary_moments(self) -> Moments:
        """The imaginary data of each of K components."""
        return Moments(
            counts=self.mean_precision,
            centres=self.mean,
            first=np.zeros(self.mean.shape),
            second=np.ascontiguousarray(self.scale / self.n_tied),
        )

    def added_to(self, moments: Moments) -> Moments:
        """Return the moments of the real and the imaginary data together."""
        return moments + self._imaginary_moments

    def counts_after(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior's `mean_precision` and `dof`, given each component's count."""
        return self.mean_precision + counts, self.dof + self.form.over_components(counts)

    def posterior(self, statistics: Statistics) -> Self:
        if not self.batch_shape:
            posterior = self.spread(len(statistics.counts)).posterior(statistics)
            return posterior if len(statistics.counts) > 1 else posterior[0]
        imaginary = self._imaginary_moments
        if statistics.second.shape != imaginary.second.shape:
            raise ValueError("The statistics are of another size.")
        mean_precision, dof = self.counts_after(statistics.counts)
        pull = statistics.first + self.mean_precision[:, None] * (self.mean - statistics.centres)
        mean = statistics.centres + pull / mean_precision[:, None]
        scatter = statistics.about(mean).second + imaginary.about(mean).second
        scale = self.form.pooled(scatter)
        return self.replace(mean=mean, mean_precision=mean_precision, dof=dof, scale=scale)

    def _whitening(self) -> tuple[np.ndarray, np.ndarray]:
        """Return what whitens the scale, and the scale's log-determinant, with a K axis."""
        whitening = matrices.whiten(self.spread(1).scale)
        return whitening, -2 * np.log(matrices.diagonal(whitening)).sum(axis=1)

    def _log_normalizers(self) -> np.ndarray:
        """Return the log of each component's normalising constant, less what never changes."""
        D, n_pooled = self.n_features, self._n_pooled
        log_size = self._whitening()[1] + D * np.log(n_pooled / 2)
        log_gammas = self._over_columns(scipy.special.gammaln(self._gamma_shapes))
        wishart = log_gammas / n_pooled - self.dof / 2 * log_size
        return wishart / self.n_tied - D / 2 * np.log(self.mean_precision)

    def _log_evidence(self, posterior: Self, statistics: Statistics) -> float:
        constant = statistics.counts.sum() * self.n_features / 2 * np.log(2 * np.pi)
        return (posterior._log_normalizers() - self._log_normalizers()).sum() - constant

    def divergence(self, other: Self) -> float:
        D, (whitening, log_size) = self.n_features, self._whitening()
        shift = np.atleast_2d(self.mean - other.mean)
        if self.is_diagonal:
            trace, whitened = (other.scale * whitening**2).sum(axis=1), whitening * shift
        else:
            trace = np.einsum("kij,kij->k", whitening @ other.scale, whitening)
            whitened = np.einsum("kij,kj->ki", whitening, shift)
        gammas = self._over_columns(shape_divergence(self._gamma_shapes, other._gamma_shapes))
        wishart = (
            gammas / self._n_pooled
            + other.dof / 2 * (log_size - other._whitening()[1])
            + self.dof / 2 * (trace - D)
        )
        ratio = other.mean_precision / self.mean_precision
        distance = other.mean_precision * self.dof * (whitened * whitened).sum(axis=1)
        return (wishart / self.n_tied + (D * (ratio - 1 - np.log(ratio)) + distance) / 2).sum()

    @property
    def uncertainty_cost(self) -> np.ndarray:
        """How far a row's expected log-density lies below that at the mean and mean precision."""
        shapes = self._gamma_shapes
        log_excess = self._over_columns(np.log(shapes[..., :1]) - scipy.special.digamma(shapes))
        return (log_excess + self.n_features / self.mean_precision) / 2

    # Prediction.

    @property
    def predictive_dof(self) -> np.ndarray:
        """The degrees of freedom of the next row's t distribution, or of each column's if diag."""
        return self._n_pooled * self.dof - (0 if self.is_diagonal else self.n_features - 1)

    @property
    def predictive_scale(self) -> np.ndarray:
        """The scale of that t distribution."""
        widening = (1 + 1 / self.mean_precision) * self._n_pooled
        return self._scale_times(widening / self.predictive_dof)

    def _log_predictive(self, X: np.ndarray) -> np.ndarray:
        D, dof, scale = self.n_features, self.predictive_dof, self.predictive_scale[None]
        whitening = matrices.whiten(scale)
        log_height = np.log(matrices.diagonal(whitening)).sum()
        if self.has_independent_columns:  # each column has a t of its own
            size, distances = 1, ((X - self.mean) * whitening) ** 2
        else:
            size, scores = D, np.empty((len(X), 1))
            _gaussian_pass(X, self.mean[None], whitening).score(scores, thread_count())
            distances = 2 * (log_height - D / 2 * np.log(2 * np.pi) - scores)
        height = scipy.special.gammaln(size / 2) - scipy.special.betaln(dof / 2, size / 2)
        log_height += D // size * height - D / 2 * np.log(np.pi * dof)
        return log_height - (dof + size) / 2 * np.log1p(distances / dof).sum(axis=1)

    def _chi_squares(self, dofs: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draw a variate, (n, ..., D or 1), for each column or for all that share one."""
        width = 1 if self._n_pooled > 1 else dofs.shape[-1]
        return np.maximum(rng.chisquare(dofs[..., :width], (n, *dofs.shape[:-1], width)), 1e-300)

    def _draw_data(self, n: int, rng: np.random.Generator) -> np.ndarray:
        noise, scale = rng.standard_normal((n, self.n_features)), self.predictive_scale
        noise = noise * np.sqrt(scale) if self.is_diagonal else noise @ np.linalg.cholesky(scale).T
        dofs = np.full(self.n_features if self.is_diagonal else 1, self.predictive_dof)
        return self.mean + noise * np.sqrt(dofs / self._chi_squares(dofs, n, rng))

    # The parameters.

    def _draw(self, n: int, rng: np.random.Generator) -> GaussianParameters:
        dofs = np.broadcast_to(2 * self._gamma_shapes, self.mean.shape)
        squares = self._chi_squares(dofs, n, rng)
        noise = rng.standard_normal((n, *self.mean.shape)) / np.sqrt(self.mean_precision)[..., None]
        if self.is_diagonal:
            variances = self._n_pooled * self.scale / squares
            return GaussianParameters(self.mean + noise * np.sqrt(variances), variances)
        # Bartlett's decomposition of the whitened precision.
        lower = np.tril(rng.standard_normal((n, *self.scale.shape)), -1)
        lower += np.sqrt(squares)[..., None] * np.eye(self.n_features)
        lower = np.repeat(lower[:, :: self.n_tied], self.n_tied, axis=1)
        roots = np.linalg.cholesky(self.scale) @ np.linalg.inv(lower).mT
        return GaussianParameters(self.mean + (roots @ noise[..., None])[..., 0], roots @ roots.mT)

    def _quantiles(self, levels: np.ndarray) -> GaussianIntervals:
        dof, levels = self.predictive_dof[..., None], levels.reshape(-1, *[1] * self.mean.ndim)
        scatter = self._n_pooled * matrices.diagonal(self.spread(1).scale).reshape(self.mean.shape)
        widths = np.sqrt(scatter / (dof * self.mean_precision[..., None]))
        with np.errstate(divide="ignore"):
            variances = scatter / scipy.special.chdtri(dof, levels)
        return GaussianIntervals(self.mean + widths * scipy.special.stdtrit(dof, levels), variances)

    def mode(self) -> GaussianParameters:
        """Return the jointly most probable mean and covariance."""
        counts = self.n_tied * self.mode_counts
        return GaussianParameters(self.mean.copy(), self._scale_times(1 / counts))

    # As the prior of a MAP estimate.

    @property
    def mode_counts(self) -> np.ndarray:
        """The imaginary rows by which a MAP estimate divides each component's scatter."""
        block_size = 1 if self.is_diagonal else self.n_features
        return 1 + (self.dof + (block_size + 1) / self._n_pooled) / self.n_tied

    @staticmethod
    def from_counts(
        means: np.ndarray, mean_counts: np.ndarray, scatter: np.ndarray, counts: np.ndarray
    ) -> "Normal":
        """Return the prior, perhaps improper, that adds this scatter and these `mode_counts`."""
        form = "diag" if scatter.ndim == 2 else "full"
        prior = Normal.of_type(form, means, mean_counts, np.zeros(len(means)), scatter)
        return prior.replace(dof=counts - prior.mode_counts)

    def log_kernel(self, means: np.ndarray, covariances: np.ndarray) -> float:
        """Return the log-density of K components' parameters, up to a constant."""
        misfit = (self._imaginary_moments.about(means).second * matrices.invert(covariances)).sum()
        log_heights = np.log(matrices.diagonal(matrices.whiten(covariances))).sum(axis=1)
        return (self.mode_counts * log_heights).sum() - 0.5 * misfit


class NormalInverseWishart(Normal):
    """A belief about a Gaussian with a full covariance.

    The covariance is inverse Wishart(`scale`, `dof`), and the mean is normal about `mean` with
    that covariance over `mean_precision`.

    Parameters
    ----------
    mean : array-like of shape (D,)
    mean_precision : float
        How many rows the belief about the mean is worth.
    dof : float
        The same for the covariance. It must exceed D - 1.
    scale : array-like of shape (D, D)
        The scatter of those rows: about `dof` times the covariance. A number or a vector is
        its diagonal.
    """

    covariance_type = "full"

    def __init__(
        self, mean: ArrayLike, mean_precision: ArrayLike, dof: ArrayLike, scale: ArrayLike
    ) -> None:
        self._set(mean, mean_precision, dof, scale)


class NormalGamma(Normal):
    """A belief about a Gaussian with independent columns.

    Each column's precision is gamma with shape ``dof / 2`` and rate ``scale / 2``, which makes
    it a `NormalInverseWishart` in one dimension.

    Parameters
    ----------
    mean : array-like of shape (D,)
    mean_precision, dof : float
        How many rows the beliefs about the mean and about the variances are worth.
    scale : float or array-like of shape (D,)
        The scatter of those rows: about `dof` times the variances.
    spherical : bool
        Whether all columns share one precision, of shape ``D dof / 2`` and rate ``D scale / 2``.
    """

    def __init__(
        self,
        mean: ArrayLike,
        mean_precision: ArrayLike,
        dof: ArrayLike,
        scale: ArrayLike,
        *,
        spherical: bool = False,
    ) -> None:
        self.covariance_type = "spherical" if spherical else "diag"
        self._set(mean, mean_precision, dof, scale)


def _gaussian_pass(X: np.ndarray, mean: np.ndarray, whitening: np.ndarray) -> "Kernels.MixturePass":
    """Return a pass over the rows with one Gaussian, whose parameters have a K axis."""
    core, mean = kernels(), np.ascontiguousarray(mean)
    if whitening.ndim == 3:
        return core.MixturePass(core.FullGaussian(mean, whitening, False), X, False)
    return core.MixturePass(core.DiagonalGaussian(mean, whitening**-2, False), X, False)


def check_normal(prior: Normal, covariance_type: str, n_features: int | None) -> None:
    """Raise a ValueError unless `prior` is conjugate to Gaussians of this form and size."""
    form = read_form(covariance_type)
    family = NormalGamma if form.is_diagonal else NormalInverseWishart
    family.require(prior).require_columns(n_features)
    is_spherical = form.n_pooled(2) > 1
    if form.is_diagonal and (prior.form.n_pooled(2) > 1) != is_spherical:
        raise ValueError(
            f"For {covariance_type} covariances the prior needs spherical={is_spherical}."
        )


def check_dof(name: str, dof: np.ndarray, covariance_type: str, n_features: int) -> None:
    """Raise a ValueError unless these degrees of freedom give a proper distribution."""
    least = 0 if read_form(covariance_type).is_diagonal else n_features - 1
    require_all(dof > least, name, dof, f"greater than {least}")
