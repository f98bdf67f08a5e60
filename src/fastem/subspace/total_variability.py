"""The i-vector extractor."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.blas import serial_blas
from ..aliases import CovarianceType
from ..data import Data, Dataset
from ..data.checks import Seed, check_array, check_choice, check_integer
from ..data.memory import require_memory
from ..em.loop import Callback
from ..em.statistics import Statistics
from ..emissions import Gaussian
from ..estimator.attributes import N_FEATURES, Attribute, optional
from ..estimator.fit import fit
from ..mixture import GaussianMixture
from ..parameters import matrices
from ..parameters.tree import freeze
from ..start.plan import Plan
from ..storage.files import FilePath
from ..summary import Listing
from .base import SubspaceEstimator
from .baum_welch import BLOCK, gaussians, require_ubm
from .parameters import Subspace
from .utterances import Utterances, read_utterances
from .variability_model import VariabilityModel
from .variability_start import first_subspace

LEAST_NOISE = 1e-3  # of the UBM's variances, when covariances are updated


class TotalVariability(SubspaceEstimator[VariabilityModel]):
    """Utterances as a UBM whose means are moved by a few factors, the i-vector (Dehak, 2011).

    A frame of component k is ``means_[k] + loadings_[k] @ ivector`` plus Gaussian noise.

    In every method, `X`, `lengths` and `posteriors` are as for `fastem.subspace.baum_welch`,
    or `X` is what that function returned, or a list of such. It may also be a source of
    either, such as a list of .npy files, a `fastem.Source` or a Dask bag.

    Parameters
    ----------
    ubm : GaussianMixture
        Fitted, with K components. It aligns the frames, and is left as it is.
    n_components : int
        The length of an i-vector, R.
    update_covariances : bool
        Whether to fit the noise too. By default it keeps the UBM's covariances.
    init_params : {"pca", "random"}
        How the loadings start.
    tol, max_iter, minimum_divergence, warm_start, accelerate, random_state, n_threads, \
progress, verbose
        As for `FactorAnalysis`.

    Attributes
    ----------
    loadings_ : ndarray of shape (K, D, R)
    means_ : ndarray of shape (K, D)
    covariances_ : ndarray of shape (K, D) or (K, D, D)
    ubm_ : GaussianMixture
        The copy of `ubm` that the parameters belong to.
    history_ : ndarray of shape (n_iter_,)
        The log-likelihood of the frames given their alignment, before each update.
    n_iter_ : int
    converged_, collapsed_ : bool
    """

    _attributes = (
        Attribute("means_", lambda model: model.subspace.noise.means.copy()),
        Attribute("loadings_", lambda model: model.subspace.loadings.copy()),
        Attribute("covariances_", lambda model: model.subspace.noise.covariances.copy()),
        optional("ubm_", lambda model: model.ubm),
        N_FEATURES,
    )
    means_: np.ndarray
    loadings_: np.ndarray
    covariances_: np.ndarray

    ubm: GaussianMixture
    update_covariances: bool
    init_params: str

    def __init__(
        self,
        ubm: GaussianMixture,
        n_components: int = 100,
        *,
        update_covariances: bool = False,
        init_params: str = "pca",
        tol: float | None = None,
        max_iter: int = 1000,
        minimum_divergence: bool = True,
        warm_start: bool = False,
        accelerate: bool = True,
        random_state: Seed = None,
        n_threads: int | None = None,
        progress: bool | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_settings(locals())

    @classmethod
    def from_parameters(
        cls,
        ubm: GaussianMixture,
        loadings: ArrayLike,
        means: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
        **settings: Any,
    ) -> Self:
        """Return an extractor that is ready for use, and whose `fit` starts from these parameters.

        They have the shapes of `loadings_`, `means_` and `covariances_`. The last two default to
        the UBM's.
        """
        components = gaussians(require_ubm(ubm))
        loadings = check_array("loadings", loadings, (*components.means.shape, None))
        model = cls(ubm, loadings.shape[2], **{"warm_start": True, **settings})
        return model._given(
            loadings_=loadings,
            means_=components.means if means is None else means,
            covariances_=components.covariances if covariances is None else covariances,
        )

    def _check_settings(self) -> None:
        super()._check_settings()
        check_integer("n_components", self.n_components, 1)
        check_choice("init_params", self.init_params, ("pca", "random"))

    def _own_ubm(self) -> GaussianMixture:
        """Return a copy of the UBM that later changes to the user's cannot reach."""
        ubm = require_ubm(self.ubm)
        return copy.deepcopy(ubm._with_model(ubm._model()))

    def _read_data(self, X: Data, lengths: ArrayLike | None, **channels: Any) -> Dataset:
        raise ValueError("select cannot compare i-vector extractors; use their score instead.")

    def _utterances(self, X: Data, lengths: ArrayLike | None, posteriors: Data) -> Utterances:
        return read_utterances(self._model().ubm, X, lengths, posteriors)

    def _noise(self, ubm: GaussianMixture, means: ArrayLike, covariances: ArrayLike) -> Gaussian:
        components = gaussians(ubm)
        K, D = components.means.shape
        form: CovarianceType = "diag" if np.ndim(covariances) < 3 else "full"
        names = {"means": "means_", "covariances": "covariances_"}
        noise = Gaussian(form, means=means, covariances=covariances).checked(K, D, names)
        with serial_blas:
            floor = LEAST_NOISE / matrices.diagonal(matrices.invert(components.covariances))
        frozen = {} if self.update_covariances else {"covariances": np.ones(K, bool)}
        return freeze(noise.replace(floor=floor), frozen)

    def _read_model(self) -> VariabilityModel:
        ubm = require_ubm(vars(self).get("ubm_") or self._own_ubm())
        noise = self._noise(ubm, self.means_, self.covariances_)
        loadings = check_array("loadings_", self.loadings_, (*noise.means.shape, self.n_components))
        subspace = Subspace(loadings, noise)
        return VariabilityModel(subspace=subspace, ubm=ubm, **self._step_settings)

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        model = self._model()
        loadings = model.subspace.loadings
        noise = matrices.diagonal(model.subspace.noise.covariances)
        weights = model.ubm.weights_[:, None] / noise / noise.shape[1]
        ratios = np.einsum("kdr,kdr,kd->r", loadings, loadings, weights)
        return [Listing.of_vectors("factor", {"variance / noise variance": ratios})]

    def _plan(self, data: Utterances, is_online: bool = False) -> Plan:
        data.is_reread = True
        components = gaussians(data.ubm)
        (K, D), R = components.means.shape, self.n_components
        if R > K * D and not self._is_warm:
            raise ValueError(f"n_components is {R}, but the UBM's means have only {K * D} values.")
        n_values = (2 * K + min(BLOCK, data.n_utterances)) * R**2 + 8 * K * D * R
        require_memory(8 * n_values, f"Fitting i-vectors of length {R} on {K} components")
        if self._is_warm:
            model = self._bind(data)[0]
            return Plan(data, lambda _: model)

        def first(rng: np.random.Generator) -> VariabilityModel:
            noise = self._noise(data.ubm, components.means, components.covariances)
            subspace = first_subspace(data, noise, R, self.init_params, rng)
            return VariabilityModel(subspace=subspace, ubm=data.ubm, **self._step_settings)

        return Plan(data, first)

    def __sklearn_clone__(self) -> Self:
        # The UBM is a setting, which scikit-learn's own cloning would leave unfitted.
        return self._unfitted()

    def __getstate__(self) -> dict[str, Any]:
        # The last update's statistics are several times the size of the model.
        return {key: value for key, value in super().__getstate__().items() if key != "statistics_"}

    def fit(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        posteriors: Data = None,
        callback: Callback | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Estimate the parameters. If this fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X, lengths, posteriors
            The utterances. Up to 512 MB of their statistics are kept between iterations, and the
            rest computed again, so memory does not grow with their number.
        callback, checkpoint
            As for `GaussianMixture.fit`.

        Returns
        -------
        self
        """
        self._check_settings()
        ubm = self._model().ubm if self._is_warm else self._own_ubm()
        return fit(self, read_utterances(ubm, X, lengths, posteriors), callback, checkpoint)

    def fit_transform(
        self, X: Data, lengths: ArrayLike | None = None, *, posteriors: Data = None, **options: Any
    ) -> Data:
        """Fit, and return the i-vectors, (n_utterances, R)."""
        self.fit(X, lengths, posteriors=posteriors, **options)
        return self.transform(X, lengths, posteriors=posteriors)

    def accumulate(
        self, X: Data, lengths: ArrayLike | None = None, *, posteriors: Data = None
    ) -> Statistics:
        """Do the E-step, leaving the model as it is. `update` takes the result, or a sum."""
        return self._accumulate(self._utterances(X, lengths, posteriors))

    def transform(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        posteriors: Data = None,
        return_cov: bool = False,
    ) -> Any:
        """Return the i-vectors: the posterior means of the utterances' factors.

        Returns
        -------
        ivectors : ndarray of shape (n_utterances, R)
        covariances : ndarray of shape (n_utterances, R, R)
            Of the posteriors, only if `return_cov` is true.
        """
        model, data = self._bind(self._utterances(X, lengths, posteriors))
        ivectors, covariances = model.extract(data, return_cov)
        output = self._as_output(ivectors, X)
        return (output, covariances) if return_cov else output

    def score(self, X: Data, lengths: ArrayLike | None = None, *, posteriors: Data = None) -> float:
        """Return the average log-likelihood of the frames, given their alignment."""
        return self._average_log_likelihood(self._utterances(X, lengths, posteriors))
