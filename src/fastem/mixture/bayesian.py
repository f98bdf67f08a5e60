"""The variational Gaussian mixture, with scikit-learn's interface."""

import copy
from typing import Any, Self

import numpy as np

from ..bayes import Beta, Dirichlet
from ..bayes.sticks import StickBreaking
from ..data import Dataset, stream_frames
from ..data.checks import Seed, check_array, check_choice, check_integer, check_number
from ..emissions import Gaussian
from ..emissions.variational import VariationalGaussian
from ..inference.settings import read_groups
from ..parameters.constraints import POSITIVE
from ..start.plan import Plan
from ..start.variational import GivenStart, PointPlans, VariationalPlan
from ..variational.attributes import NormalAttributes, derived
from ..variational.estimator import VariationalEstimator
from .base import BaseMixture
from .estimator import Mixture
from .precisions import Precisions
from .variational import VariationalMixtureModel

WEIGHT_PRIORS = ("dirichlet_process", "dirichlet_distribution")
PRIOR = ("mean_prior_", "mean_precision_prior_", "degrees_of_freedom_prior_", "covariance_prior_")
POSTERIOR = ("means_", "mean_precision_", "degrees_of_freedom_", "covariances_")


class BayesianGaussianMixture(VariationalEstimator, Precisions, BaseMixture):
    """A mixture of Gaussians, fitted by variational Bayes, that empties what it does not need.

    `score_samples`, `score` and `sample` use the predictive density, a mixture of t distributions.

    Parameters
    ----------
    n_components : int
        The most components that may be used.
    covariance_type : {"full", "tied", "diag", "spherical"}
    tol : float, optional
        Stop when an iteration changes the whole bound by less; 0 runs `max_iter` iterations.
        By default, stop when what is estimated to remain is negligible.
    init_params : {"auto", "split", "kmeans", "k-means++", "random", "random_from_data"}
        "auto" deletes and merges components for as long as that raises the bound. The others are
        single starts.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
    weight_concentration_prior : float, optional
        By default, ``1 / n_components``. More favours more components.
    mean_precision_prior : float, optional
        How many rows the prior mean is worth. By default, so few that the means may lie
        anywhere among the data.
    mean_prior : array-like of shape (D,), optional
        By default, the data's mean.
    degrees_of_freedom_prior : float, optional
        How many rows the prior covariance is worth. By default D or, if diag or spherical, 1.
    covariance_prior : array-like, optional
        The scatter of those rows: (D, D), (D,) if diag, or a number if spherical. By default,
        they have the covariance within the parts of a fine partition of the data.
    reg_covar, max_iter, n_init, warm_start, label_groups, accelerate, random_state, n_threads, \
progress, verbose, verbose_interval
        As for `GaussianMixture`.

    Attributes
    ----------
    weights_ : ndarray of shape (K,)
        The expected weights. After a default start the largest come first.
    weight_concentration_ : ndarray of shape (K,), or for a process a pair of such
    means_ : ndarray of shape (K, D)
    mean_precision_, degrees_of_freedom_ : ndarray of shape (K,)
        If tied, the degrees of freedom are one number.
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Shaped as for `GaussianMixture`. The precisions are the expected ones.
    weight_concentration_prior_, mean_precision_prior_, mean_prior_, degrees_of_freedom_prior_, \
covariance_prior_
        The prior that was used.
    history_ : ndarray of shape (n_iter_,)
        The evidence lower bound before each update, with all its constants.
    variance_floor_, n_iter_, converged_, collapsed_, statistics_
        As for `GaussianMixture`.
    """

    _parameter_names = ("weight_concentration_", *POSTERIOR, "weight_concentration_prior_", *PRIOR)
    _scale_setting = "covariance_prior"

    reg_covar: float | None
    weight_concentration_prior_type: str
    weight_concentration_: Any
    weight_concentration_prior_: float

    weights_ = derived("weights_", "weight_concentration_", lambda model: model.weights.copy())

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "auto",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        warm_start: bool = False,
        label_groups: Any = None,
        accelerate: bool = True,
        random_state: Seed = None,
        n_threads: int | None = None,
        progress: bool | None = None,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self._keep_settings(locals())

    def elbo(self, X: Any, sample_weight: Any = None) -> float:
        """Return the lower bound that the present posterior gives on the log evidence of `X`."""
        return self._criterion("evidence", stream_frames(X, sample_weight=sample_weight))

    @property
    def lower_bounds_(self) -> list[float]:
        """The whole bound at each iteration, under scikit-learn's name."""
        return self.history_.tolist()

    def grow(self, X: Any, n_components: int, sample_weight: Any = None) -> Self:
        """Return a new model that has room for more components, and is fitted to `X`."""
        check_integer("n_components", n_components, self._model().n_components)
        larger = self._blank().set_params(n_components=n_components, label_groups=None)
        return larger.fit(X, sample_weight=sample_weight)

    # Attributes to model, and back.

    def _normal(self, names: tuple[str, ...]) -> NormalAttributes:
        return NormalAttributes(names, self.covariance_type, self.n_components, names is PRIOR)

    def _weights_prior(self, name: str, concentration: Any) -> Any:
        concentration = check_array(name, concentration, ())
        POSITIVE.check(name, concentration)
        each = np.full(self.n_components, concentration)
        kind = self.weight_concentration_prior_type
        check_choice("weight_concentration_prior_type", kind, WEIGHT_PRIORS)
        return StickBreaking(Beta(1, each)) if kind == "dirichlet_process" else Dirichlet(each)

    def _read_emission(self) -> VariationalGaussian:
        held = self._normal(POSTERIOR).read(vars(self))  # with the covariances as its scale
        emission = VariationalGaussian(
            self.covariance_type,
            reg_covar=None if self.reg_covar is None else check_number("reg_covar", self.reg_covar),
            means=held.mean,
            covariances=held.scale,
            prior=self._normal(PRIOR).read(vars(self), held.n_features),
        )
        emission.mean_precisions, emission.dofs = held.mean_precision, held.dof
        return emission.with_floor(vars(self).get("variance_floor_"))

    def _read_model(self) -> VariationalMixtureModel:
        name = "weight_concentration_"
        before = self._weights_prior(f"{name}prior_", self.weight_concentration_prior_)
        concentration = check_array(name, vars(self)[name], np.shape(before.concentration))
        POSITIVE.check(name, concentration)
        is_process = isinstance(before, StickBreaking)
        now: Any = StickBreaking(Beta(*concentration)) if is_process else Dirichlet(concentration)
        return VariationalMixtureModel(
            weights=now.mean,
            proportions=now,
            proportions_prior=before,
            emission=self._read_emission(),
            groups=read_groups(self.label_groups, self.n_components),
        )

    def _write_emission(self, emission: VariationalGaussian) -> None:
        arrays = emission.means, emission.mean_precisions, emission.dofs, emission.covariances
        vars(self).update(self._normal(POSTERIOR).write(*arrays))
        vars(self).update(self._normal(PRIOR).write(*emission.prior.arrays))
        self.variance_floor_, self.n_features_in_ = emission.floor, emission.means.shape[1]

    def _write_model(self, model: Any) -> None:
        self.weight_concentration_ = copy.deepcopy(model.proportions.concentration)
        self.weight_concentration_prior_ = np.ravel(model.proportions_prior.concentration)[-1]
        self._write_emission(model.emission)

    # Fitting.

    def _limits(self, data: Dataset) -> tuple[int, float | None, int]:
        max_iter, _, interval = super()._limits(data)
        return max_iter, self.tol, interval

    def _first_emission(self, n_features: int) -> Gaussian:
        return Gaussian(self.covariance_type)

    def _point_plans(self, model: Any, data: Dataset) -> PointPlans:
        def plan(size: int, is_thorough: bool) -> Plan:
            is_quick = self.init_params == "auto" and not is_thorough
            size = min(size, len(data)) if data.labels is None else size  # the rest start empty
            return Mixture(
                self._first_emission(data.n_features),
                size,
                init_params="kmeans" if is_quick else self.init_params,
                label_groups=self.label_groups if size == self.n_components else None,
            )._plan(data)

        return plan

    def _plan(self, data: Dataset) -> Plan:
        known, posterior = vars(self), ("weight_concentration_", *POSTERIOR)
        is_warm = self.warm_start and all(name in known for name in posterior)
        # The prior comes from the settings, or else from a warm start, or else from the data.
        attributes = {"weight_concentration_prior_": 1 / self.n_components}
        if is_warm:
            if self.__sklearn_is_fitted__():
                self._bind(data)
            self._normal(POSTERIOR).read(known, data.n_features)
            attributes |= {name: known[name] for name in self._parameter_names if name in known}
        for name in ("weight_concentration_prior", *(name[:-1] for name in PRIOR)):
            if known[name] is not None:
                attributes[f"{name}_"] = known[name]
        attributes |= self._normal(PRIOR).as_prior(attributes, data)
        model = self._model_from(
            attributes if is_warm else attributes | self._untrained(attributes)
        )
        model.emission = model.emission.prepare(data, self.n_components)
        if not is_warm:
            point_plans = self._point_plans(model, data)
            return VariationalPlan(model, data, point_plans, self.init_params == "auto")
        plan = GivenStart(model, data)
        if len(known.get("history_", ())):
            plan.previous = self.history_[-1]
        return plan

    def _untrained(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Return the attributes of the posterior that is the prior."""
        prior = self._normal(PRIOR).read(attributes)
        name = "weight_concentration_prior"
        weights = self._weights_prior(name, attributes[f"{name}_"])
        untrained = self._normal(POSTERIOR).write(*prior.arrays[:-1], prior.covariance)
        return untrained | {"weight_concentration_": weights.concentration}
