"""The conjugate priors for the mean and covariance of a Gaussian."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from .._core import Kernels, kernels, thread_count
from ..aliases import CovarianceType, Numbers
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
    """A mean of shape (..., D), with a covariance (..., D, D) or with variances (..., D)."""

    mean: np.ndarray
    covariance: np.ndarray


class GaussianIntervals(NamedTuple):
    """The lower and upper ends, (2, ..., D), of each column's mean and of its variance."""

    mean: np.ndarray
    variance: np.ndarray


class Normal(Conjugate[GaussianParameters, GaussianIntervals]):
    """The base of the normal-Wishart and normal-gamma distributions.

    Given the covariance, the mean is normal. The precision matrix either has one Wishart
    distribution, or is diagonal with a gamma distribution (a Wishart of size 1) for each column.
    Where columns or components share a precision, each of them holds a copy of its hyperparameters.
    """

    fields = ("mean", "mean_precision", "dof", "scale")

    mean: np.ndarray
    mean_precision: np.ndarray
    dof: np.ndarray
    scale: np.ndarray
    covariance_type: CovarianceType
    n_tied: int = 1  # consecutive components that share a covariance

    @staticmethod
    def of_type(covariance_type: str, *arrays: np.ndarray, n_tied: int = 1) -> "Normal":
        """Build the distribution that suits a covariance type, without validating it.

        Parameters
        ----------
        covariance_type : {"full", "tied", "diag", "spherical"}
            The form of the covariances.
        *arrays : ndarray of shape (K, ...)
            The `mean`, `mean_precision`, `dof` and `scale`.
        n_tied : int, default=1
            The number of consecutive components that share a covariance.

        Returns
        -------
        NormalInverseWishart or NormalGamma
            A distribution for each of K components.
        """
        family = NormalGamma if read_form(covariance_type).is_diagonal else NormalInverseWishart
        fields = dict(zip(Normal.fields, arrays, strict=True))
        return family.unchecked(**fields, covariance_type=covariance_type, n_tied=n_tied)

    def _set(self, mean: Numbers, mean_precision: Numbers, dof: Numbers, scale: Numbers) -> None:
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
            raise ValueError(
                "With spherical=True, scale must be the same for all columns. Pass one number."
            )

    # Sizes.

    @property
    def form(self) -> CovarianceForm:
        """The form of the covariances that this is a prior for."""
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
        """The number of columns, D."""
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
        """Sum over the columns, counting a term D times if all columns share it."""
        return terms.sum(axis=-1) * (self.n_features // terms.shape[-1])

    def _scale_times(self, factors: np.ndarray) -> np.ndarray:
        """Return each component's scale times its factor."""
        return (self.scale.T * factors).T

    @property
    def covariance(self) -> np.ndarray:
        """The inverse of the expected precision, in the same shape as `scale`."""
        return np.ascontiguousarray((self.scale.T / self.dof).T)

    def spread(self, n_components: int, n_tied: int = 1) -> Self:
        """Repeat a single distribution for each component.

        Parameters
        ----------
        n_components : int
            The number of components, K.
        n_tied : int, default=1
            The number of consecutive components that share a covariance.

        Returns
        -------
        NormalInverseWishart or NormalGamma
            K copies, or this object if it already has a distribution for each component.
        """
        if self.batch_shape:
            return self
        arrays = {name: getattr(self, name)[None].repeat(n_components, 0) for name in self.fields}
        return self.replace(**arrays, n_tied=n_tied)

    def __getitem__(self, component: int) -> Self:
        return super().__getitem__(component).replace(n_tied=1)

    # Learning.

    def _check_data(self, frames: Dataset) -> None:
        advice = "drop those rows, or use BayesianGaussianMixture, which allows them"
        frames.require_complete(f"{type(self).__name__} ({advice})")

    def _accumulate(self, X: np.ndarray, weights: np.ndarray) -> Moments:
        """Return the moments about the rows' mean, using the kernel of a one-component mixture."""
        centre = np.einsum("n,nj->j", weights, X)[None] / (weights.sum() or 1)
        unit = np.ones(centre.shape) if self.is_diagonal else np.eye(self.n_features)[None]
        run = _gaussian_pass(X, centre, unit)
        totals = run.accumulate(weights[:, None], thread_count())
        return Moments.unpack(totals[1:], centre, self.is_diagonal)

    @property
    def _pseudo_moments(self) -> Moments:
        """The moments of the prior's pseudo-observations, for each of K components."""
        return Moments(
            counts=self.mean_precision,
            centres=self.mean,
            first=np.zeros(self.mean.shape),
            second=np.ascontiguousarray(self.scale / self.n_tied),
        )

    def added_to(self, moments: Moments) -> Moments:
        """Add this prior's pseudo-observations to observed moments, for a MAP estimate.

        Parameters
        ----------
        moments : Statistics
            The moments of K Gaussians.

        Returns
        -------
        Statistics
            The moments of both together.
        """
        return moments + self._pseudo_moments

    def counts_after(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the two hyperparameters of the posterior that depend only on the counts.

        Parameters
        ----------
        counts : ndarray of shape (K,)
            The number of rows in each component.

        Returns
        -------
        mean_precision, dof : ndarray of shape (K,)
            The posterior's values.
        """
        return self.mean_precision + counts, self.dof + self.form.over_components(counts)

    def posterior(self, statistics: Statistics) -> Self:
        if not self.batch_shape:
            posterior = self.spread(len(statistics.counts)).posterior(statistics)
            return posterior if len(statistics.counts) > 1 else posterior[0]
        pseudo = self._pseudo_moments
        if statistics.second.shape != pseudo.second.shape:
            raise ValueError("The statistics have a different shape from the prior.")
        mean_precision, dof = self.counts_after(statistics.counts)
        pull = statistics.first + self.mean_precision[:, None] * (self.mean - statistics.centres)
        mean = statistics.centres + pull / mean_precision[:, None]
        scatter = statistics.about(mean).second + pseudo.about(mean).second
        scale = self.form.pooled(scatter)
        return self.replace(mean=mean, mean_precision=mean_precision, dof=dof, scale=scale)

    def _whitening(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the scale's whitening transform and log-determinant, each with a K axis."""
        whitening = matrices.whiten(self.spread(1).scale)
        return whitening, -2 * np.log(matrices.diagonal(whitening)).sum(axis=1)

    def _log_normalizers(self) -> np.ndarray:
        """Return each component's log normalising constant, without the terms that cancel."""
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
        """A row's log-density at the expected mean and precision, less its expected value."""
        shapes = self._gamma_shapes
        log_excess = self._over_columns(np.log(shapes[..., :1]) - scipy.special.digamma(shapes))
        return (log_excess + self.n_features / self.mean_precision) / 2

    # Prediction.

    @property
    def predictive_dof(self) -> np.ndarray:
        """The degrees of freedom of the predictive t distribution (of each column, if "diag")."""
        return self._n_pooled * self.dof - (0 if self.is_diagonal else self.n_features - 1)

    @property
    def predictive_scale(self) -> np.ndarray:
        """The scale matrix of the predictive t distribution, or its diagonal."""
        widening = (1 + 1 / self.mean_precision) * self._n_pooled
        return self._scale_times(widening / self.predictive_dof)

    def _log_predictive(self, X: np.ndarray) -> np.ndarray:
        D, dof, scale = self.n_features, self.predictive_dof, self.predictive_scale[None]
        whitening = matrices.whiten(scale)
        log_height = np.log(matrices.diagonal(whitening)).sum()
        if self.has_independent_columns:  # each column has its own t distribution
            size, distances = 1, ((X - self.mean) * whitening) ** 2
        else:
            size, scores = D, np.empty((len(X), 1))
            _gaussian_pass(X, self.mean[None], whitening).score(scores, thread_count())
            distances = 2 * (log_height - D / 2 * np.log(2 * np.pi) - scores)
        height = scipy.special.gammaln(size / 2) - scipy.special.betaln(dof / 2, size / 2)
        log_height += D // size * height - D / 2 * np.log(np.pi * dof)
        return log_height - (dof + size) / 2 * np.log1p(distances / dof).sum(axis=1)

    def _chi_squares(self, dofs: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draw chi-squared variates, (n, ..., D or 1): one per column, or one if spherical."""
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
        """Return the jointly most probable mean and covariance.

        Returns
        -------
        mean : ndarray of shape (..., D)
            The mean.
        covariance : ndarray of shape (..., D, D) or (..., D)
            The covariance matrix or, for a `NormalGamma`, the variances.
        """
        counts = self.n_tied * self.mode_counts
        return GaussianParameters(self.mean.copy(), self._scale_times(1 / counts))

    # As the prior of a MAP estimate.

    @property
    def mode_counts(self) -> np.ndarray:
        """What a MAP estimate adds to a component's count before dividing the scatter by it."""
        block_size = 1 if self.is_diagonal else self.n_features
        return 1 + (self.dof + (block_size + 1) / self._n_pooled) / self.n_tied

    @staticmethod
    def from_counts(
        means: np.ndarray, mean_counts: np.ndarray, scatter: np.ndarray, counts: np.ndarray
    ) -> "Normal":
        """Build a prior, which may be improper, from what it adds to a MAP estimate's sums.

        Parameters
        ----------
        means : ndarray of shape (K, D)
            The prior means.
        mean_counts : ndarray of shape (K,)
            The number of pseudo-observations at each mean.
        scatter : ndarray of shape (K, D) or (K, D, D)
            What the prior adds to each component's scatter.
        counts : ndarray of shape (K,)
            What it adds to the count by which that scatter is divided.

        Returns
        -------
        NormalInverseWishart or NormalGamma
            A distribution for each of K components.
        """
        form = "diag" if scatter.ndim == 2 else "full"
        prior = Normal.of_type(form, means, mean_counts, np.zeros(len(means)), scatter)
        return prior.replace(dof=counts - prior.mode_counts)

    def log_kernel(self, means: np.ndarray, covariances: np.ndarray) -> float:
        """Return the log-density of some parameters under this prior, up to a constant.

        Parameters
        ----------
        means : ndarray of shape (K, D)
            The components' means.
        covariances : ndarray of shape (K, D) or (K, D, D)
            Their variances or covariance matrices.

        Returns
        -------
        float
            The sum over the components.
        """
        misfit = (self._pseudo_moments.about(means).second * matrices.invert(covariances)).sum()
        log_heights = np.log(matrices.diagonal(matrices.whiten(covariances))).sum(axis=1)
        return (self.mode_counts * log_heights).sum() - 0.5 * misfit


class NormalInverseWishart(Normal):
    """The conjugate prior for the mean and full covariance matrix of a Gaussian.

    The covariance has an inverse Wishart distribution with `scale` and `dof`. Given the covariance,
    the mean is normal around `mean`, with that covariance divided by `mean_precision`. Missing
    values are not allowed.

    Parameters
    ----------
    mean : array-like of shape (D,)
        The prior guess of the mean.
    mean_precision : float
        How many rows that guess is worth. It must be positive.
    dof : float
        The degrees of freedom: how many rows the guess of the covariance is worth. It must exceed
        D - 1.
    scale : float or array-like of shape (D,) or (D, D)
        The scatter matrix of those rows, which is about `dof` times your guess of the covariance.
        A number or a vector gives a diagonal matrix.

    Examples
    --------
    >>> prior = fastem.bayes.NormalInverseWishart([0, 0], mean_precision=1, dof=3, scale=1)
    >>> posterior = prior.update([[1, 2], [3, 2], [4, 8]])
    >>> posterior.mean
    array([2., 3.])
    >>> posterior.scale
    array([[11., 16.],
           [16., 37.]])

    References
    ----------
    Murphy (2007). Conjugate Bayesian analysis of the Gaussian distribution. Technical report,
    University of British Columbia.
    """

    covariance_type = "full"

    def __init__(
        self, mean: Numbers, mean_precision: Numbers, dof: Numbers, scale: Numbers
    ) -> None:
        self._set(mean, mean_precision, dof, scale)


class NormalGamma(Normal):
    """The conjugate prior for the means and variances of a Gaussian with independent columns.

    Each column's precision has a gamma distribution with shape ``dof / 2`` and rate ``scale / 2``.
    For one column, this is the same as `NormalInverseWishart`. Missing values are not allowed.

    Parameters
    ----------
    mean : array-like of shape (D,)
        The prior guess of the mean.
    mean_precision : float
        How many rows that guess is worth. It must be positive.
    dof : float
        The degrees of freedom: how many rows the guess of the variances is worth. It must be
        positive.
    scale : float or array-like of shape (D,)
        The sums of squares of those rows, which are about `dof` times your guess of the variances.
    spherical : bool, default=False
        Whether all columns share one precision. Its shape is then ``D * dof / 2``, and its rate
        ``D * scale / 2``.

    Examples
    --------
    >>> prior = fastem.bayes.NormalGamma([0], mean_precision=1, dof=2, scale=2)
    >>> posterior = prior.update([1.0, 3.0, 4.0])
    >>> posterior.mode()
    GaussianParameters(mean=array([2.]), covariance=array([1.5]))

    References
    ----------
    Murphy (2007). Conjugate Bayesian analysis of the Gaussian distribution. Technical report,
    University of British Columbia.
    """

    def __init__(
        self,
        mean: Numbers,
        mean_precision: Numbers,
        dof: Numbers,
        scale: Numbers,
        *,
        spherical: bool = False,
    ) -> None:
        self.covariance_type = "spherical" if spherical else "diag"
        self._set(mean, mean_precision, dof, scale)


def _gaussian_pass(X: np.ndarray, mean: np.ndarray, whitening: np.ndarray) -> "Kernels.MixturePass":
    """Return the kernel that runs one Gaussian over the rows. Its parameters have a K axis of 1."""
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
            f"The prior does not match covariance_type={covariance_type!r}. Create it with "
            f"NormalGamma(..., spherical={is_spherical})."
        )


def check_dof(name: str, dof: np.ndarray, covariance_type: str, n_features: int) -> None:
    """Raise a ValueError unless these degrees of freedom give a proper distribution."""
    least = 0 if read_form(covariance_type).is_diagonal else n_features - 1
    require_all(dof > least, name, dof, f"greater than {least}")
