"""Factor-analyser emissions."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from .._core.blas import serial_blas
from ..data import Frames
from ..data.checks import check_array, check_choice, check_integer
from ..data.remarks import remarks
from ..em import covariances as forms
from ..em.constraints import POSITIVE, REAL, Real
from ..em.statistics import Statistics
from .base import Arrays, Emission
from .gaussian import Gaussian
from .pooled import Pool, PooledPosterior, square_root
from .principal import principal_factors
from .subspace import Subspace

NOISE_FORMS = {"diagonal": "diag", "isotropic": "spherical"}
LEAST_UNIQUENESS = 1e-8  # of a column's variance; the posterior keeps half its digits there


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
    loadings: np.ndarray
    noise_variances: np.ndarray

    def __init__(
        self,
        n_factors: int = 1,
        *,
        noise: str = "diagonal",
        minimum_divergence: bool = True,
        means: Any = None,
        loadings: Any = None,
        noise_variances: Any = None,
    ) -> None:
        self.n_factors, self.noise, self.minimum_divergence = n_factors, noise, minimum_divergence
        self.means, self.loadings, self.noise_variances = means, loadings, noise_variances

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return {"means": REAL, "loadings": REAL, "noise_variances": POSITIVE}

    @property
    def covariances(self) -> np.ndarray:  # type: ignore[override]
        """The covariance of each component, (K, D, D)."""
        return self.cached("covariances", serial_blas(lambda: self._subspace().covariances()))

    def degrees_of_freedom(self, name: str) -> int:
        (K, D), R = self.means.shape, self.n_factors
        if name == "loadings":  # a rotation of the factors changes nothing
            return K * (D * R - R * (R - 1) // 2)
        return K if name == "noise_variances" and self.noise == "isotropic" else K * D

    def checked(
        self, n_components: int, n_features: int | None = None, names: Mapping[str, str] = {}
    ) -> Self:
        check_choice("noise", self.noise, NOISE_FORMS)
        rank, arrays = check_integer("n_factors", self.n_factors, 1), {}
        for name, value in self.arrays().items():
            shape = (n_components, n_features, rank)[: 3 if name == "loadings" else 2]
            arrays[name] = check_array(names.get(name, name), value, shape)
            self.parameters[name].check(names.get(name, name), arrays[name])
            n_features = arrays[name].shape[1]
        if n_features is not None and rank > n_features:
            raise ValueError(f"n_factors is {rank}, but there are only {n_features} columns.")
        return self.with_arrays(arrays)

    def _subspace(self, components: Any = ...) -> Subspace:
        noise = Gaussian(
            NOISE_FORMS[self.noise],
            means=self.means[components],
            covariances=self.noise_variances[components],
        )
        return Subspace(self.loadings[components], noise, n_threads=1)

    @serial_blas
    def update(self, statistics: Statistics) -> Self:
        """Fit the means, and then take one step of factor analysis on each component's scatter."""
        means = self.keep("means", statistics.means)
        scatters = statistics.about(means).second
        loadings, variances = self.loadings.copy(), self.noise_variances.copy()
        is_held = self.frozen.get("loadings", np.zeros(len(means), bool))
        for k in np.flatnonzero(statistics.counts):
            subspace, count = self._subspace([k]), statistics.counts[k]
            pool = Pool.of_scatter(scatters[k] / count, 1.0, self.means[k])
            sums = PooledPosterior(subspace).sums(pool)
            if is_held[k]:
                variances[k] = subspace.residual_variances(sums)[0]
            else:
                fitted, residuals = subspace.regressed(sums, self.minimum_divergence)
                loadings[k], variances[k] = fitted[0], residuals.second[0]
        if self.noise == "isotropic":
            variances[...] = variances.mean(axis=1, keepdims=True)
        return self.replace(means=means, loadings=loadings, noise_variances=variances).bounded()

    @property
    def _floors(self) -> np.ndarray:
        explained = np.einsum("kdr,kdr->kd", self.loadings, self.loadings)
        floors = np.maximum(super()._floors, LEAST_UNIQUENESS * explained)
        if self.noise == "isotropic":
            floors[...] = floors.mean(axis=1, keepdims=True)
        return floors

    def bounded(self) -> Self:
        """Return a copy whose noise variances respect the floor."""
        variances = np.maximum(self.noise_variances, self._floors)
        return self.replace(noise_variances=self.keep("noise_variances", variances))

    def blended(self, other: Self, shares: np.ndarray, names: list[str]) -> Self:
        return Emission.blended(self, other, shares, names)

    def remarks(self, frames: Frames) -> list[str]:
        return remarks(frames, few_rows_suffice=True)

    def units(self) -> Arrays:
        scales = np.sqrt(self._subspace().variances())
        return {"means": scales, "loadings": scales[:, :, None]}

    @serial_blas
    def start(self, frames: Frames, labels: np.ndarray, n_components: int) -> Self:
        """Fit a partition with full covariances, and keep their principal components."""
        full = Gaussian().replace(floor=self.floor).start(frames, labels, n_components)
        shapes = forms.diagonal(full.covariances)
        if self.noise == "isotropic":
            shapes = np.ones_like(shapes)
        parts = [
            principal_factors(square_root(covariance), shape, self.n_factors, 1)
            for covariance, shape in zip(full.covariances, shapes, strict=True)
        ]
        loadings, variances = map(np.array, zip(*parts, strict=True))
        fitted = self.replace(means=full.means, loadings=loadings, noise_variances=variances)
        return fitted.bounded()
