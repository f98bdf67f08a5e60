"""Factor analysis and probabilistic PCA, with scikit-learn's interface."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.blas import product, serial_blas
from ..aliases import Data, DataOrSource, ErrorMethod
from ..data import Dataset, read_frames, stream_frames
from ..data.checks import Seed, check_array, check_choice
from ..data.frames import labelled_like
from ..data.memory import require_draws, require_memory
from ..em.loop import Callback
from ..em.statistics import Statistics
from ..emissions import Gaussian
from ..emissions.factor import NOISE_FORMS
from ..estimator.attributes import N_FEATURES, Attribute, optional
from ..estimator.fit import fit
from ..parameters.constraints import COVARIANCE, POSITIVE
from ..start.plan import Plan
from ..storage.files import FilePath
from ..summary import Listing, column_labels
from ..uncertainty.errors import StandardErrors
from ..uncertainty.methods import Request, standard_errors
from .base import SubspaceEstimator
from .factor_model import FactorModel
from .factor_start import first_model, measure_spread
from .fit_indices import FitIndices, fit_indices
from .matching import as_mixture, matched, orientation_of, restored
from .parameters import Subspace
from .rotation import ROTATIONS, Rotation
from .rows import PooledRows


class FactorAnalysis(SubspaceEstimator[FactorModel]):
    """Factor analysis and probabilistic PCA, with support for missing values.

    Each row is modelled as ``mean_ + factors @ components_ + noise``, where the factors are
    Gaussian and the noise is independent between columns. Below, D is the number of columns and R
    the number of factors.

    Parameters
    ----------
    n_components : int, optional
        The number of factors, R. By default, the number of columns. With 0, the columns are
        modelled as independent.
    noise : {"diagonal", "isotropic"}
        "diagonal" gives each column its own noise variance. "isotropic" gives them all the same
        one, which is probabilistic PCA.
    rotation : {"varimax", "quartimax", "oblimin", "promax"}, optional
        The rotation to apply at the end of `fit`. Varimax and quartimax keep the factors
        uncorrelated and, as in scikit-learn, rotate loadings in the data's units. Oblimin and
        promax allow correlated factors, and rotate standardised loadings.
    kaiser : bool, optional
        Whether to scale each column's loadings to unit length during the rotation (Kaiser
        normalisation). By default, this is done only for promax.
    tol : float, optional
        Stop when an iteration changes the total log-likelihood by less than this. With 0, all
        `max_iter` iterations run. By default, stop when the estimated remaining gain is negligible.
    max_iter : int
        The maximum number of EM iterations.
    noise_variance_init : array-like of shape (D,), optional
        The initial noise variances. The initial loadings are the best ones for this noise.
    minimum_divergence : bool
        Whether each M-step also rescales the factors to zero mean and unit covariance. This speeds
        up EM, and never lowers the likelihood.
    warm_start : bool
        Whether `fit` continues from the current parameters.
    accelerate : bool
        Whether to speed up EM by extrapolating its steps. False gives textbook EM.
    random_state : int, Generator or RandomState, optional
        The seed for the initialisation.
    n_threads, progress
        As for `GaussianMixture`.
    verbose : int
        If not 0, the objective is printed at each iteration.
    copy : bool
        Ignored, since `X` is never modified. It is accepted for compatibility with scikit-learn.
    svd_method : {"randomized", "lapack"}
        Ignored, since no approximate SVD is used.
    iterated_power : int
        Ignored, like `svd_method`.

    Attributes
    ----------
    components_ : ndarray of shape (R, D)
        The loadings. Without a rotation, the strongest factor comes first, and the posterior
        covariance of a row's factors is diagonal.
    standardized_components_ : ndarray of shape (R, D)
        The loadings divided by each column's standard deviation.
    factor_correlations_ : ndarray of shape (R, R)
        The identity matrix, unless the rotation is oblimin or promax.
    mean_, noise_variance_ : ndarray of shape (D,)
        Each column's mean and noise variance.
    variance_floor_ : ndarray of shape (D,)
        The lower limit of the noise variance, which is 1e-8 times the column's variance. For
        isotropic noise it is 1e-8 times the smallest variance of any column, or 1e-12 times their
        average if that is larger.
    history_, n_iter_, converged_, collapsed_, statistics_
        As for `GaussianMixture`.

    References
    ----------
    Rubin and Thayer (1982). EM algorithms for ML factor analysis. Psychometrika.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 1)) * [3, 2, 1, 1] + rng.normal(size=(500, 4))
    >>> model = fastem.FactorAnalysis(1).fit(X)
    >>> model.components_.round()
    array([[3., 2., 1., 1.]])
    >>> model.transform(X).shape
    (500, 1)
    """

    _attributes = (
        Attribute("mean_", lambda model: model.subspace.noise.means[0].copy()),
        Attribute("components_", lambda model: model.pattern.T.copy()),
        optional(
            "factor_correlations_",
            lambda m: np.eye(m.n_components) if m.correlations is None else m.correlations.copy(),
        ),
        Attribute(
            "noise_variance_", lambda m: m.subspace.noise.covariances[0].copy(), "covariances"
        ),
        optional("variance_floor_", lambda model: model.subspace.noise.floor),
        N_FEATURES,
    )
    _also_watched = ("factor_correlations_",)
    _derived = {"standardized_components_": (-np.inf, np.inf), "factor_correlations_": (-1, 1)}
    _fewest_components = 0
    mean_: np.ndarray
    components_: np.ndarray
    noise_variance_: np.ndarray
    factor_correlations_: np.ndarray
    variance_floor_: np.ndarray

    noise: Literal["diagonal", "isotropic"]
    rotation: Rotation | None
    kaiser: bool | None = None
    noise_variance_init: ArrayLike | None

    def __init__(
        self,
        n_components: int | None = None,
        *,
        noise: Literal["diagonal", "isotropic"] = "diagonal",
        rotation: Rotation | None = None,
        kaiser: bool | None = None,
        tol: float | None = None,
        max_iter: int = 1000,
        noise_variance_init: ArrayLike | None = None,
        minimum_divergence: bool = True,
        warm_start: bool = False,
        accelerate: bool = True,
        random_state: Seed = 0,
        n_threads: int | None = None,
        progress: bool | None = None,
        verbose: int = 0,
        copy: bool = True,
        svd_method: Literal["randomized", "lapack"] = "randomized",
        iterated_power: int = 3,
    ) -> None:
        self._keep_settings(locals())

    @classmethod
    def from_parameters(
        cls, mean: ArrayLike, components: ArrayLike, noise_variance: ArrayLike, **settings: Any
    ) -> Self:
        """Build a model from known parameters.

        It can be used without fitting. A later `fit` starts from these parameters.

        Parameters
        ----------
        mean : array-like of shape (D,)
            The mean of each column.
        components : array-like of shape (R, D)
            The loadings.
        noise_variance : array-like of shape (D,)
            The noise variance of each column.
        **settings
            Any other arguments of the constructor.

        Returns
        -------
        FactorAnalysis
        """
        model = cls(np.shape(components)[0], **{"warm_start": True, **settings})
        return model._given(mean_=mean, components_=components, noise_variance_=noise_variance)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("noise", self.noise, NOISE_FORMS)
        if self.rotation is not None:
            check_choice("rotation", self.rotation, ROTATIONS)
        if not isinstance(self.kaiser, bool | np.bool_ | None):
            raise ValueError(f"kaiser must be True, False or None, not {self.kaiser!r}.")

    def _read_data(self, X: Any, lengths: ArrayLike | None, **channels: Any) -> Dataset:
        if lengths is not None:
            raise ValueError("Factor analysis takes independent rows, so lengths must be left out.")
        return stream_frames(X, **channels)

    def _check_noise(self, name: str, value: ArrayLike, n_features: int) -> np.ndarray:
        variances = check_array(name, value, (n_features,))
        POSITIVE.check(name, variances)
        if self.noise == "isotropic" and np.ptp(variances) > 1e-9 * variances[0]:
            raise ValueError(f'{name} must be the same for every column, as noise is "isotropic".')
        return variances

    def _read_model(self) -> FactorModel:
        components = check_array("components_", self.components_, (self.n_components, None))
        D = components.shape[1]
        noise = Gaussian(
            NOISE_FORMS[self.noise],
            means=check_array("mean_", self.mean_, (D,))[None],
            covariances=self._check_noise("noise_variance_", self.noise_variance_, D)[None],
        ).with_floor(vars(self).get("variance_floor_"))
        model = FactorModel(subspace=Subspace(components.T[None], noise), **self._step_settings)
        return model.with_pattern(components.T, self._read_correlations(len(components)))

    def _read_correlations(self, rank: int) -> np.ndarray | None:
        name = "factor_correlations_"
        if (given := vars(self).get(name)) is None or np.array_equal(given, np.eye(len(given))):
            return None
        COVARIANCE.check(name, correlations := check_array(name, given, (rank, rank)))
        if abs(correlations.diagonal() - 1).max() > 1e-9:
            raise ValueError(f"{name} must have ones on its diagonal.")
        return correlations

    @serial_blas
    def _plan(self, data: Dataset, is_online: bool = False) -> Plan:
        D, guess = data.n_features, self.noise_variance_init
        if (rank := D if self.n_components is None else self.n_components) > D:
            raise ValueError(
                f"n_components is {rank}, but X has only {D} feature(s). Use at most {D} factors."
            )
        n_values = D * (5 * min(len(data), D) + 10 * rank + 2 * rank**2 * data.has_missing)
        require_memory(8 * n_values, f"Fitting {rank} factors to {D} columns")
        guess = None if guess is None else self._check_noise("noise_variance_init", guess, D)
        given = self._bind(data)[0] if self._is_warm else None
        rows = PooledRows(data)
        spread = measure_spread(rows, rank, self.noise == "isotropic")

        def start(rng: np.random.Generator) -> FactorModel:
            if given is not None:
                return given.replace(subspace=given.subspace.with_floor(spread.floor))
            form = NOISE_FORMS[self.noise]
            return first_model(spread, rank, form, guess, self._step_settings, rng)

        if (
            given is not None and self.rotation is None
        ):  # keep the user's orientation of the factors
            return Plan(rows, start)
        return Plan(rows, start, finish=lambda model, _: model.rotated(self.rotation, self.kaiser))

    def _aligned(self, other: Any) -> FactorModel:
        if not isinstance(other, FactorAnalysis):
            raise ValueError(f"A factor analysis cannot be aligned to a {type(other).__name__}.")
        return matched(self._model(), other._model())

    def _as_latent(self, raw: Dataset) -> tuple[Any, Dataset, Callable[[Any], FactorModel]]:
        model = self._bind(raw)[0]
        return as_mixture(model), raw, functools.partial(restored, model=model)

    def _labelling(self) -> Callable[[FactorModel], FactorModel]:
        return orientation_of(self._model(), self.rotation, self.kaiser)

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        subspace = (model := self._model()).subspace
        loadings, noise = subspace.loadings[0], subspace.noise.covariances[0]
        labels, shared = column_labels(names, len(noise)), (loadings**2).sum(axis=1)
        columns = {"mean": subspace.noise.means[0], "noise variance": noise}
        columns["share explained"] = shared / (shared + noise)
        factors = [f"factor {r}" for r in range(subspace.rank)]
        tables = [
            Listing("loadings", model.pattern, factors, labels),
            Listing("standardised loadings", self.standardized_components_.T, factors, labels),
            Listing.of_vectors("column", columns, labels),
        ]
        if model.correlations is not None:
            tables.append(Listing("factor correlations", model.correlations, factors, factors))
        return tables

    # Estimation.

    def fit(
        self,
        X: DataOrSource,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        callback: Callback | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Estimate the parameters by EM.

        If the fit fails or is interrupted, the model is left unchanged.

        Parameters
        ----------
        X : array-like of shape (n, D), or a source
            The rows. NaN or a mask marks a missing value.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        sample_weight : array-like of shape (n,), optional
            How many times each row counts.
        callback, checkpoint
            As for `GaussianMixture.fit`.

        Returns
        -------
        self
            The fitted model.
        """
        return fit(self, stream_frames(X, sample_weight=sample_weight), callback, checkpoint)

    def fit_transform(
        self,
        X: DataOrSource,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        **options: Any,
    ) -> Any:
        """Fit the model, and return each row's expected factors.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        **options
            `callback` and `checkpoint`, as in `fit`.

        Returns
        -------
        ndarray of shape (n, R)
        """
        return self.fit(X, y, sample_weight, **options).transform(X)

    def accumulate(self, X: DataOrSource, sample_weight: ArrayLike | None = None) -> Statistics:
        """Run the E-step and return its sufficient statistics, without changing the model.

        Parameters
        ----------
        X, sample_weight
            As for `fit`.

        Returns
        -------
        Statistics
            Pass them to `update`, alone or added to those of other data.
        """
        return self._accumulate(stream_frames(X, sample_weight=sample_weight))

    # Inference.

    def transform(self, X: DataOrSource) -> Any:
        """Return the posterior mean of each row's factors, given its observed values.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        ndarray of shape (n, R)
        """
        model, data = self._bind(stream_frames(X))
        factors = data.frames.joined(model.factors, 8 * model.n_components)
        return self._as_output(model.correlated(factors), X)

    def inverse_transform(self, factors: ArrayLike) -> np.ndarray:
        """Return the expected row for each set of factors.

        Parameters
        ----------
        factors : array-like of shape (n, R)
            Factors such as those from `transform`.

        Returns
        -------
        ndarray of shape (n, D)
        """
        model = self._model()
        factors = check_array("factors", factors, (None, model.n_components))
        return product(factors, model.pattern.T) + model.subspace.noise.means

    def impute(self, X: Data) -> Any:
        """Return a copy of `X` with each missing value replaced by its conditional mean.

        Parameters
        ----------
        X : array-like of shape (n, D)
            The rows. NaN or a mask marks a missing value.

        Returns
        -------
        ndarray of shape (n, D), or a data frame if `X` is one
        """
        model, data = self._bind(read_frames(X))
        filled = self.inverse_transform(model.correlated(model.factors(data.frames)))
        np.copyto(filled, data.frames.X, where=~np.isnan(data.frames.X))
        return labelled_like(X, filled)

    def score_samples(self, X: DataOrSource) -> np.ndarray:
        """Return the log-density of each row's observed values.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,)
        """
        model, data = self._bind(stream_frames(X))
        return data.frames.joined(model.log_densities, 8)

    def score(
        self, X: DataOrSource, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the average log-density of the rows.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
        """
        model, data = self._bind(stream_frames(X, sample_weight=sample_weight))
        total = data.frames.total(lambda piece: piece.item_weights @ model.log_densities(piece))
        return float(total / data.total_weight)

    def aic(
        self,
        X: DataOrSource,
        sample_weight: ArrayLike | None = None,
        *,
        weight_kind: Literal["counts", "sampling"] | None = None,
    ) -> float:
        """Return the Akaike information criterion. Lower is better.

        Parameters
        ----------
        X, sample_weight
            As for `fit`.
        weight_kind
            As for `standard_errors`.

        Returns
        -------
        float
        """
        data = stream_frames(X, sample_weight=sample_weight, weight_kind=weight_kind)
        return self._criterion("aic", data)

    def bic(
        self,
        X: DataOrSource,
        sample_weight: ArrayLike | None = None,
        *,
        weight_kind: Literal["counts", "sampling"] | None = None,
    ) -> float:
        """Return the Bayesian information criterion. Lower is better.

        Parameters
        ----------
        X, sample_weight
            As for `fit`.
        weight_kind
            As for `standard_errors`.

        Returns
        -------
        float
        """
        data = stream_frames(X, sample_weight=sample_weight, weight_kind=weight_kind)
        return self._criterion("bic", data)

    def standard_errors(
        self,
        X: DataOrSource,
        sample_weight: ArrayLike | None = None,
        *,
        method: ErrorMethod | None = None,
        clusters: ArrayLike | None = None,
        n_resamples: int = 499,
        random_state: Seed = None,
        weight_kind: Literal["counts", "sampling"] | None = None,
    ) -> StandardErrors:
        """Return the standard errors of the parameters, given the data that they were fitted to.

        Parameters
        ----------
        X, sample_weight
            As for `fit`.
        method : {"observed", "sandwich", "bootstrap"}, optional
            "observed" uses the observed information, and assumes that the model is correct. The
            other two do not assume that. The default is "observed", or "sandwich" if there are
            `clusters` or sampling weights.
        clusters : array-like of shape (n,), optional
            The cluster of each row, if rows in the same cluster are not independent.
        n_resamples : int
            The number of bootstrap fits.
        random_state : int, Generator or RandomState, optional
            The seed for the bootstrap. By default, the model's.
        weight_kind : {"counts", "sampling"}, optional
            "counts" means that a weight is a number of identical rows. "sampling" means survey
            weights, of which only the proportions matter.

        Returns
        -------
        StandardErrors
            It has attributes named like the model's, such as `components_`, and an `interval`
            method.

        Warns
        -----
        DegenerateFitWarning
            If the data do not identify some parameters, which it names.
        ConvergenceWarning
            If the model is not at a maximum for these data.

        Examples
        --------
        >>> model = fastem.FactorAnalysis.from_parameters([0] * 4, [[2, 2, 1, 1]], [1] * 4)
        >>> X = model.sample(500, random_state=0)[0]
        >>> model.fit(X).standard_errors(X).components_.round(1)
        array([[0.1, 0.1, 0.1, 0.1]])
        """
        data = stream_frames(X, sample_weight=sample_weight, weight_kind=weight_kind)
        return standard_errors(self, data, Request(method, clusters, n_resamples, random_state))

    def fit_indices(self, X: DataOrSource, sample_weight: ArrayLike | None = None) -> FitIndices:
        """Test the model against an unrestricted covariance matrix, and measure its misfit.

        Parameters
        ----------
        X : array-like of shape (n, D)
            The data that the model was fitted to.
        sample_weight
            As for `fit`.

        Returns
        -------
        FitIndices
            `chi_square`, `dof`, `p_value`, `rmsea` and `tli`.

        Examples
        --------
        >>> model = fastem.FactorAnalysis.from_parameters([0] * 4, [[2, 2, 1, 1]], [1] * 4)
        >>> X = model.sample(500, random_state=0)[0]
        >>> indices = model.fit(X).fit_indices(X)
        >>> indices.dof, indices.rmsea < 0.1
        (2, True)
        """
        return fit_indices(*self._bind(stream_frames(X, sample_weight=sample_weight)))

    def sample(
        self, n_samples: int = 1, random_state: Seed = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw random rows from the model.

        Parameters
        ----------
        n_samples : int
            The number of rows.
        random_state : int, Generator or RandomState, optional
            The seed. By default, the model's.

        Returns
        -------
        X : ndarray of shape (n_samples, D)
        factors : ndarray of shape (n_samples, R)
        """
        subspace = (model := self._model()).subspace
        rng = self._generator(random_state)
        n_samples = require_draws(n_samples, sum(subspace.loadings.shape[1:]))
        factors = rng.standard_normal((n_samples, subspace.rank))
        X = subspace.noise.sample(np.zeros(n_samples, int), rng)
        return product(factors, subspace.loadings[0].T, add_to=X), model.correlated(factors)

    @serial_blas
    def get_covariance(self) -> np.ndarray:
        """Return the covariance of the rows under the model.

        Returns
        -------
        ndarray of shape (D, D)
        """
        require_memory(24 * self._model().n_features ** 2, "The covariance")
        return self._model().subspace.covariances()[0]

    @serial_blas
    def get_precision(self) -> np.ndarray:
        """Return the inverse of `get_covariance`.

        Returns
        -------
        ndarray of shape (D, D)
        """
        model = self._model()
        require_memory(24 * model.n_features**2, "The precision")
        explained = model.pooled_posterior.explained
        return np.diag(1 / model.subspace.noise.covariances[0]) - explained @ explained.T

    @property
    def standardized_components_(self) -> np.ndarray:
        """`components_`, divided by each column's standard deviation under the model, (R, D)."""
        model = self._model()
        return model.pattern.T / np.sqrt(model.subspace.variances())

    @property
    def heywood_(self) -> np.ndarray:
        """Which columns have a noise variance of almost 0 (Heywood cases), of shape (D,)."""
        return self._model().heywood_columns()

    @property
    def loglike_(self) -> list[float]:
        """`history_`, under scikit-learn's name."""
        return self.history_.tolist()
