"""Factor analysis and probabilistic PCA, with scikit-learn's interface."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.blas import product, serial_blas
from ..data import Data, Dataset, read_frames, stream_frames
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
from .rotation import ROTATIONS
from .rows import PooledRows


class FactorAnalysis(SubspaceEstimator[FactorModel]):
    """Rows as a few Gaussian factors plus independent noise: x = mean + h @ components + noise.

    In every method, `X` is array-like of shape (n, D), and NaN or a mask marks a missing value.

    Parameters
    ----------
    n_components : int, optional
        The number of factors, R. By default, as many as there are columns. With 0, the columns are
        independent.
    noise : {"diagonal", "isotropic"}
        "isotropic" gives all columns one noise variance, which is probabilistic PCA.
    rotation : {"varimax", "quartimax", "oblimin", "promax"}, optional
        Applied at the end of `fit`. The first two keep the factors uncorrelated and, as in
        scikit-learn, work in the data's units. The others work on standardised loadings.
    kaiser : bool, optional
        Whether to give each column's loadings unit length for the rotation (Kaiser's
        normalisation). By default, only for promax.
    tol : float, optional
        Stop when an iteration changes the total log-likelihood by less; 0 runs `max_iter`
        iterations. By default, stop when what is estimated to remain is negligible.
    max_iter : int
    noise_variance_init : array-like of shape (D,), optional
        Start from this noise, and the best loadings for it.
    minimum_divergence : bool
        Whether each update also standardises the factors, which speeds up EM.
    warm_start : bool
        Whether `fit` continues from the present parameters.
    accelerate, random_state, n_threads, progress
        As for `GaussianMixture`.
    verbose : int
        Whether to print the objective at each iteration.
    copy, svd_method, iterated_power
        Accepted for scikit-learn's sake. `X` is never written to, and nothing is approximated.

    Attributes
    ----------
    components_ : ndarray of shape (R, D)
        The loadings. Unrotated, the factors are uncorrelated given a row, strongest first.
    standardized_components_ : ndarray of shape (R, D)
        The same, in standard deviations of each column.
    factor_correlations_ : ndarray of shape (R, R)
    mean_, noise_variance_ : ndarray of shape (D,)
    variance_floor_ : ndarray of shape (D,)
        The least noise variance: 1e-8 of the column's variance. For isotropic noise that is the
        narrowest column's, but no less than 1e-12 of their average.
    history_, n_iter_, converged_, collapsed_, statistics_
        As for `GaussianMixture`.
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

    noise: str
    rotation: str | None
    kaiser: bool | None = None
    noise_variance_init: ArrayLike | None

    def __init__(
        self,
        n_components: int | None = None,
        *,
        noise: str = "diagonal",
        rotation: str | None = None,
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
        svd_method: str = "randomized",
        iterated_power: int = 3,
    ) -> None:
        self._keep_settings(locals())

    @classmethod
    def from_parameters(
        cls, mean: ArrayLike, components: ArrayLike, noise_variance: ArrayLike, **settings: Any
    ) -> Self:
        """Return a model that is ready for use, and whose `fit` starts from these parameters.

        They have the shapes of `mean_`, `components_` and `noise_variance_`.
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

    def _read_data(self, X: Data, lengths: ArrayLike | None, **channels: Any) -> Dataset:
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
            raise ValueError(f"n_components is {rank}, but X has only {D} feature(s).")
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

        if given is not None and self.rotation is None:  # the user's orientation stays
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
        X: Data,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        callback: Callback | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Estimate the parameters. If this fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like of shape (n, D), or a source
            Complete rows are read once, however many iterations there are.
        y : ignored
        sample_weight : array-like of shape (n,), optional
            How many times each row counts.
        callback, checkpoint
            As for `GaussianMixture.fit`.

        Returns
        -------
        self
        """
        return fit(self, stream_frames(X, sample_weight=sample_weight), callback, checkpoint)

    def fit_transform(
        self, X: Data, y: object = None, sample_weight: ArrayLike | None = None, **options: Any
    ) -> Data:
        """Fit, and return each row's expected factors, (n, R)."""
        return self.fit(X, y, sample_weight, **options).transform(X)

    def accumulate(self, X: Data, sample_weight: ArrayLike | None = None) -> Statistics:
        """Do the E-step, leaving the model as it is. `update` takes the result, or a sum."""
        return self._accumulate(stream_frames(X, sample_weight=sample_weight))

    # Inference.

    def transform(self, X: Data) -> Data:
        """Return each row's expected factors, (n, R), given its observed values."""
        model, data = self._bind(stream_frames(X))
        factors = data.frames.joined(model.factors, 8 * model.n_components)
        return self._as_output(model.correlated(factors), X)

    def inverse_transform(self, factors: ArrayLike) -> np.ndarray:
        """Return the expected rows, (n, D), given factors, (n, R)."""
        model = self._model()
        factors = check_array("factors", factors, (None, model.n_components))
        return product(factors, model.pattern.T) + model.subspace.noise.means

    def impute(self, X: Data) -> Data:
        """Return a copy of `X`, (n, D), with each missing value replaced by its expectation.

        A data frame comes back as one.
        """
        model, data = self._bind(read_frames(X))
        filled = self.inverse_transform(model.correlated(model.factors(data.frames)))
        np.copyto(filled, data.frames.X, where=~np.isnan(data.frames.X))
        return labelled_like(X, filled)

    def score_samples(self, X: Data) -> np.ndarray:
        """Return each row's log-density, (n,), over its observed values."""
        model, data = self._bind(stream_frames(X))
        return data.frames.joined(model.log_densities, 8)

    def score(self, X: Data, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the average log-density of the rows."""
        model, data = self._bind(stream_frames(X, sample_weight=sample_weight))
        total = data.frames.total(lambda piece: piece.item_weights @ model.log_densities(piece))
        return float(total / data.total_weight)

    def aic(
        self, X: Data, sample_weight: ArrayLike | None = None, *, weight_kind: str | None = None
    ) -> float:
        """Return Akaike's criterion; lower is better."""
        data = stream_frames(X, sample_weight=sample_weight, weight_kind=weight_kind)
        return self._criterion("aic", data)

    def bic(
        self, X: Data, sample_weight: ArrayLike | None = None, *, weight_kind: str | None = None
    ) -> float:
        """Return the Bayesian information criterion; lower is better."""
        data = stream_frames(X, sample_weight=sample_weight, weight_kind=weight_kind)
        return self._criterion("bic", data)

    def standard_errors(
        self,
        X: Data,
        sample_weight: ArrayLike | None = None,
        *,
        method: str | None = None,
        clusters: ArrayLike | None = None,
        n_resamples: int = 499,
        random_state: Seed = None,
        weight_kind: str | None = None,
    ) -> StandardErrors:
        """Return the standard errors of the parameters, given the data that they were fitted to.

        Parameters
        ----------
        X, sample_weight
            As for `fit`.
        weight_kind : {"counts", "sampling"}, optional
            "sampling" says that the weights are a survey's, of which only the proportions matter.
        method : {"observed", "sandwich", "bootstrap"}, optional
            The observed information trusts the model, and the other two do not. The default is the
            first or, with `clusters` or sampling weights, the sandwich.
        clusters : array-like, optional
            The cluster of each row, where those of one cluster are not independent.
        n_resamples : int
            The number of fits in a bootstrap.
        random_state : int, Generator or RandomState, optional
            For a bootstrap. By default, the model's.

        Returns
        -------
        StandardErrors
            With the model's attributes, such as `components_`, and `interval`.

        Warns
        -----
        DegenerateFitWarning
            If the data do not identify some parameters, which it names.
        ConvergenceWarning
            If the model is not at a maximum for these data.

        Examples
        --------
        >>> errors = model.fit(X).standard_errors(X)
        >>> print(model.summary(errors=errors))
        """
        data = stream_frames(X, sample_weight=sample_weight, weight_kind=weight_kind)
        return standard_errors(self, data, Request(method, clusters, n_resamples, random_state))

    def fit_indices(self, X: Data, sample_weight: ArrayLike | None = None) -> FitIndices:
        """Test the model against one with any covariance at all, and measure its misfit.

        Parameters
        ----------
        X : array-like of shape (n, D)
            The data that it was fitted to.
        sample_weight : array-like of shape (n,), optional

        Returns
        -------
        FitIndices
            `chi_square`, `dof`, `p_value`, `rmsea` and `tli`.

        Examples
        --------
        >>> FactorAnalysis(3).fit(X).fit_indices(X).rmsea  # doctest: +SKIP
        """
        return fit_indices(*self._bind(stream_frames(X, sample_weight=sample_weight)))

    def sample(
        self, n_samples: int = 1, random_state: Seed = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows, (n, D), and return them with their factors, (n, R).

        `random_state` defaults to the model's.
        """
        subspace = (model := self._model()).subspace
        rng = self._generator(random_state)
        n_samples = require_draws(n_samples, sum(subspace.loadings.shape[1:]))
        factors = rng.standard_normal((n_samples, subspace.rank))
        X = subspace.noise.sample(np.zeros(n_samples, int), rng)
        return product(factors, subspace.loadings[0].T, add_to=X), model.correlated(factors)

    @serial_blas
    def get_covariance(self) -> np.ndarray:
        """Return the covariance of the rows, (D, D)."""
        require_memory(24 * self._model().n_features ** 2, "The covariance")
        return self._model().subspace.covariances()[0]

    @serial_blas
    def get_precision(self) -> np.ndarray:
        """Return the inverse of `get_covariance`, (D, D)."""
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
        """Which columns are Heywood cases, with all but no noise of their own, (D,)."""
        return self._model().heywood_columns()

    @property
    def loglike_(self) -> list[float]:
        """`history_`, under scikit-learn's name."""
        return self.history_.tolist()
