"""The i-vector extractor."""

import copy
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.blas import serial_blas
from ..aliases import CovarianceType, DataOrSource, Posteriors
from ..data import Dataset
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
from .statistics import BaumWelchStatistics
from .utterances import Utterances, read_utterances
from .variability_model import VariabilityModel
from .variability_start import first_subspace

LEAST_NOISE = 1e-3  # of the UBM's variances, when covariances are updated


class TotalVariability(SubspaceEstimator[VariabilityModel]):
    """The i-vector extractor, which summarises an utterance of any length as a short vector.

    The universal background model (UBM) is a mixture of K Gaussians over frames of D features. Each
    utterance shifts the UBM's means by a few latent factors, its i-vector: a frame from component k
    is modelled as ``means_[k] + loadings_[k] @ ivector`` plus Gaussian noise.

    Parameters
    ----------
    ubm : GaussianMixture
        The fitted UBM. It assigns the frames to components, and is not modified.
    n_components : int
        The length of an i-vector, R.
    update_covariances : bool
        Whether to fit the noise covariances too. By default they stay those of the UBM.
    init_params : {"pca", "random"}
        Whether the loadings start from principal components or from random values.
    tol, max_iter, minimum_divergence, warm_start, accelerate
        As for `FactorAnalysis`.
    random_state, n_threads, progress, verbose
        As for `FactorAnalysis`.

    Attributes
    ----------
    loadings_ : ndarray of shape (K, D, R)
        The total variability matrix, with one block for each component.
    means_ : ndarray of shape (K, D)
        The components' means for an i-vector of zeros.
    covariances_ : ndarray of shape (K, D) or (K, D, D)
        The noise covariances, diagonal or full.
    ubm_ : GaussianMixture
        The copy of `ubm` that the model was fitted with.
    history_ : ndarray of shape (n_iter_,)
        The log-likelihood of the frames given their component posteriors, before each update.
    n_iter_, converged_, collapsed_
        As for `GaussianMixture`.

    References
    ----------
    Dehak, Kenny, Dehak, Dumouchel and Ouellet (2011). Front-end factor analysis for speaker
    verification. IEEE Transactions on Audio, Speech, and Language Processing.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> utterances = [rng.normal(size=3) + rng.normal(size=(50, 3)) for _ in range(20)]
    >>> ubm = fastem.GaussianMixture(2, covariance_type="diag", random_state=0)
    >>> extractor = fastem.TotalVariability(ubm.fit(np.vstack(utterances)), n_components=2)
    >>> extractor.fit(utterances).transform(utterances).shape
    (20, 2)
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
    ubm_: GaussianMixture

    ubm: GaussianMixture
    update_covariances: bool
    init_params: Literal["pca", "random"]

    def __init__(
        self,
        ubm: GaussianMixture,
        n_components: int = 100,
        *,
        update_covariances: bool = False,
        init_params: Literal["pca", "random"] = "pca",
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
        """Build a model from known parameters.

        It can be used without fitting. A later `fit` starts from these parameters.

        Parameters
        ----------
        ubm : GaussianMixture
            The fitted UBM.
        loadings : array-like of shape (K, D, R)
            The total variability matrix.
        means : array-like of shape (K, D), optional
            By default, the UBM's.
        covariances : array-like of shape (K, D) or (K, D, D), optional
            By default, the UBM's.
        **settings
            Any other arguments of the constructor.

        Returns
        -------
        TotalVariability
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
        """Return a copy of the UBM that is unaffected by later changes to the user's."""
        ubm = require_ubm(self.ubm)
        return copy.deepcopy(ubm._with_model(ubm._model()))

    def _read_data(self, X: Any, lengths: ArrayLike | None, **channels: Any) -> Dataset:
        raise ValueError("select cannot compare i-vector extractors; use their score instead.")

    def _utterances(self, X: Any, lengths: ArrayLike | None, posteriors: Any) -> Utterances:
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
            raise ValueError(
                f"n_components is {R}, but the UBM's means have only {K * D} values. "
                f"Set it to {K * D} or less."
            )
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
        X: DataOrSource | BaumWelchStatistics,
        lengths: ArrayLike | None = None,
        *,
        posteriors: Posteriors = None,
        callback: Callback | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Estimate the parameters by EM.

        If the fit fails or is interrupted, the model is left unchanged. Up to 512 MB of the
        utterances' statistics are kept between iterations. The rest are recomputed, so memory use
        is bounded.

        Parameters
        ----------
        X : list of arrays of shape (n_frames, D), one such array, statistics, or a source
            The utterances, as a list or concatenated. Results of `fastem.subspace.baum_welch` (one
            or a list) can replace the frames. A source of frames or statistics, such as a list of
            .npy files, a `fastem.Source` or a Dask bag, is read in batches.
        lengths, posteriors
            As for `subspace.baum_welch`.
        callback, checkpoint
            As for `GaussianMixture.fit`.

        Returns
        -------
        self
            The fitted model.
        """
        self._check_settings()
        ubm = self._model().ubm if self._is_warm else self._own_ubm()
        return fit(self, read_utterances(ubm, X, lengths, posteriors), callback, checkpoint)

    def fit_transform(
        self,
        X: DataOrSource | BaumWelchStatistics,
        lengths: ArrayLike | None = None,
        *,
        posteriors: Posteriors = None,
        **options: Any,
    ) -> Any:
        """Fit the model, and return the i-vectors of the same utterances.

        Parameters
        ----------
        X, lengths, posteriors
            As for `fit`.
        **options
            `callback` and `checkpoint`, as in `fit`.

        Returns
        -------
        ndarray of shape (n_utterances, R)
        """
        self.fit(X, lengths, posteriors=posteriors, **options)
        return self.transform(X, lengths, posteriors=posteriors)

    def accumulate(
        self,
        X: DataOrSource | BaumWelchStatistics,
        lengths: ArrayLike | None = None,
        *,
        posteriors: Posteriors = None,
    ) -> Statistics:
        """Run the E-step and return its sufficient statistics, without changing the model.

        Parameters
        ----------
        X, lengths, posteriors
            As for `fit`.

        Returns
        -------
        Statistics
            Pass them to `update`, alone or added to those of other data.
        """
        return self._accumulate(self._utterances(X, lengths, posteriors))

    def transform(
        self,
        X: DataOrSource | BaumWelchStatistics,
        lengths: ArrayLike | None = None,
        *,
        posteriors: Posteriors = None,
        return_cov: bool = False,
    ) -> Any:
        """Return the i-vectors: the posterior means of the utterances' factors.

        Parameters
        ----------
        X, lengths, posteriors
            As for `fit`.
        return_cov : bool
            Whether to return the posterior covariances too.

        Returns
        -------
        ivectors : ndarray of shape (n_utterances, R)
        covariances : ndarray of shape (n_utterances, R, R)
            Returned only if `return_cov` is true.
        """
        model, data = self._bind(self._utterances(X, lengths, posteriors))
        ivectors, covariances = model.extract(data, return_cov)
        output = self._as_output(ivectors, X)
        return (output, covariances) if return_cov else output

    def score(
        self,
        X: DataOrSource | BaumWelchStatistics,
        lengths: ArrayLike | None = None,
        *,
        posteriors: Posteriors = None,
    ) -> float:
        """Return the average log-likelihood of the frames, given their component posteriors.

        Parameters
        ----------
        X, lengths, posteriors
            As for `fit`.

        Returns
        -------
        float
        """
        return self._average_log_likelihood(self._utterances(X, lengths, posteriors))
