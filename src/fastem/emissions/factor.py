"""Factor-analyser emissions."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.blas import serial_blas
from ..data import Dataset
from ..data.checks import check_array, check_choice, check_integer
from ..data.warnings import odd_columns
from ..em.statistics import Statistics
from ..parameters import matrices
from ..parameters.constraints import REAL, Real
from ..parameters.covariances import FORMS, CovarianceForm
from ..parameters.tree import Arrays
from .base import OWN_NAMES, Names
from .compiled import cached
from .gaussian import Gaussian
from .principal import principal_factors
from .scatter import square_root

NOISE_FORMS = {"diagonal": "diag", "isotropic": "spherical"}
LEAST_UNIQUENESS = 1e-8  # of a column's variance; the posterior keeps half its digits there
FLOOR_SLACK = 0.1  # of a floor that has risen, below which the noise must follow it


class FactorAnalyser(Gaussian):
    """Gaussians whose covariances are ``loadings @ loadings.T + diag(noise_variances)``.

    Under `Mixture` this is a mixture of factor analysers (Ghahramani and Hinton, 1996). It has
    far fewer parameters than full covariances, but a pass over the data costs the same.

    Parameters
    ----------
    n_factors : int
    noise : {"diagonal", "isotropic"}
        "isotropic" gives each component one noise variance, as in probabilistic PCA.
    minimum_divergence : bool
        Whether each update also standardises the factors, which speeds up EM.
    means, noise_variances : array-like of shape (K, D), optional
    loadings : array-like of shape (K, D, n_factors), optional
    """

    covariance_type = "full"
    reg_covar = None
    n_factors: int
    noise: str
    minimum_divergence: bool
    loadings: np.ndarray
    noise_variances: np.ndarray

    def __init__(
        self,
        n_factors: int = 1,
        *,
        noise: str = "diagonal",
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
            raise ValueError(f"n_factors is {rank}, but there are only {n_features} columns.")
        return self.with_arrays(arrays)

    @serial_blas
    def _update(self, statistics: Statistics) -> Self:
        """Fit the means, and then take one step of factor analysis on each component's scatter."""
        means = self.keep("means", statistics.means)
        counts = np.maximum(statistics.counts, 1e-300)[:, None, None]
        scatter = statistics.about(means).second / counts
        cross, second = self._factor_moments(scatter)
        # Regress the rows on the factors; the noise is what that leaves.
        whitening = matrices.whiten(second)
        if np.isnan(whitening).any():  # one far row has drowned the others in rounding
            second = matrices.raise_to_floor(second, np.full(second.shape[:2], 1e-290))[0]
            whitening = matrices.whiten(second)
        standardised = cross @ whitening.mT  # the loadings of factors whose second moment is I
        loadings = self.keep("loadings", standardised @ whitening)
        variances = matrices.diagonal(scatter) + _row_dots(loadings, loadings @ second - 2 * cross)
        if self.minimum_divergence:
            loadings = self.keep("loadings", standardised)
        fitted = self.replace(means=means, loadings=loadings)
        # The floor moves with the loadings, and would lower the likelihood if it lifted the noise.
        floors = fitted.floors
        floors = np.minimum(floors, np.maximum(self.noise_variances, FLOOR_SLACK * floors))
        variances = np.maximum(self._noise_form.pooled(variances), floors)
        return fitted.replace(noise_variances=self.keep("noise_variances", variances))

    def _factor_moments(self, scatter: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return E[d h'], (K, D, R), and E[h h'], (K, R, R), given E[d d'], (K, D, D).

        h is a row's factors, and d its deviation from the mean.
        """
        weighted = self.loadings / self.noise_variances[:, :, None]
        uncertainty = matrices.invert(np.eye(self.n_factors) + self.loadings.mT @ weighted)
        to_factors = weighted @ uncertainty  # E[h] = d @ to_factors
        cross = scatter @ to_factors
        return cross, uncertainty + to_factors.mT @ cross

    @property
    def floors(self) -> np.ndarray:
        explained = _row_dots(self.loadings, self.loadings)
        return self._noise_form.pooled(np.maximum(super().floors, LEAST_UNIQUENESS * explained))

    def bounded(self) -> Self:
        """Return a copy whose noise variances respect the floor."""
        variances = np.maximum(self.noise_variances, self.floors)
        return self.replace(noise_variances=self.keep("noise_variances", variances))

    def _own_variances(self) -> np.ndarray:
        return self.noise_variances

    def _fewest_rows(self) -> float:
        return 1.5 + self.n_factors

    def _data_warnings(self, frames: Dataset) -> list[str]:
        return odd_columns(frames, few_rows_suffice=True)

    def _scales(self) -> Arrays:
        scales = np.sqrt(_row_dots(self.loadings, self.loadings) + self.noise_variances)
        return {"means": scales, "loadings": scales[:, :, None]}

    @serial_blas
    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        """Fit a partition with full covariances, and keep their principal components."""
        full = Gaussian().replace(floor=self.floor).start(frames, labels, n_components)
        shapes = matrices.diagonal(full.covariances)
        if self.noise == "isotropic":
            shapes = np.ones_like(shapes)
        parts = [
            principal_factors(square_root(covariance), shape, self.n_factors)
            for covariance, shape in zip(full.covariances, shapes, strict=True)
        ]
        loadings, variances = map(np.array, zip(*parts, strict=True))
        fitted = self.replace(means=full.means, loadings=loadings, noise_variances=variances)
        return fitted.bounded()


def _row_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the diagonals, (K, D), of ``a @ b.mT``."""
    return np.einsum("kdr,kdr->kd", a, b)
