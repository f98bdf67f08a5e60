"""The variational Gaussian mixture, with scikit-learn's interface."""

import copy
from collections.abc import Mapping
from typing import Any, Literal, Self, Unpack, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import DataOrSource, InitMethod, PlainCovarianceType
from ..bayes import Beta, Dirichlet
from ..bayes.sticks import StickBreaking
from ..data import Dataset
from ..data.channels import Channels
from ..data.checks import Seed, check_array, check_choice, check_integer, check_number
from ..emissions import Gaussian
from ..emissions.variational import VariationalGaussian
from ..estimator.attributes import FLOOR, N_FEATURES, Attribute
from ..estimator.em import Limits
from ..estimator.naming import with_settings
from ..hidden.posterior import Belief, Posterior
from ..hidden.weights import Weights
from ..inference.mixture import MixtureModel
from ..parameters.constraints import POSITIVE
from ..start.mixture import INIT_METHODS
from ..start.plan import Plan, latent_plan, prepared
from ..start.variational import plan_variational
from ..variational.attributes import NormalAttributes, derived, normal_rows
from ..variational.estimator import VariationalEstimator
from .base import BaseMixture
from .precisions import PRECISIONS, PRECISIONS_CHOLESKY

WeightPrior = Literal["dirichlet_process", "dirichlet_distribution"]
PRIOR = ("mean_prior_", "mean_precision_prior_", "degrees_of_freedom_prior_", "covariance_prior_")
POSTERIOR = ("means_", "mean_precision_", "degrees_of_freedom_", "covariances_")


class BayesianGaussianMixture(VariationalEstimator, BaseMixture):
    """A Gaussian mixture that finds how many components it needs, by variational Bayes.

    Components that the data do not need get a weight near 0. `score_samples`, `score` and `sample`
    use the posterior predictive distribution, which is a mixture of t distributions.

    Parameters
    ----------
    n_components : int
        The maximum number of components, K.
    covariance_type : {"full", "tied", "diag", "spherical"}
        "full" gives each component its own covariance matrix, "tied" one matrix for all, "diag"
        its own variance for each column, and "spherical" a single variance.
    tol : float, optional
        Stop when an iteration changes the evidence lower bound, summed over all rows, by less
        than this. 0 runs all `max_iter` iterations. By default, the fit stops when it estimates
        that all further iterations together would gain a negligible amount.
    reg_covar, max_iter, n_init
        As for `GaussianMixture`.
    init_params : {"auto", "split", "kmeans", "k-means++", "random", "random_from_data"}
        How to initialise. "auto" deletes and merges components for as long as that raises the
        evidence lower bound. The others make one starting point.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
        The prior on the weights: stick-breaking, or a finite symmetric Dirichlet distribution.
    weight_concentration_prior : float, optional
        Larger values favour more components. The default is ``1 / n_components``.
    mean_precision_prior : float, optional
        The strength of the prior on the means, as a number of rows. The default is so small that
        the means may lie anywhere among the data.
    mean_prior : array-like of shape (D,), optional
        The centre of the prior on the means. The default is the mean of the data.
    degrees_of_freedom_prior : float, optional
        The strength of the prior on the covariances, as a number of rows. The default is D for
        "full" and "tied", and otherwise 1.
    covariance_prior : float or array-like, optional
        The scale of the prior on the covariances, which is a typical covariance times
        `degrees_of_freedom_prior`. The shape is (D, D), or (D,) for "diag", or a number for
        "spherical". By default it is estimated from the spread within small clusters of the data.
    warm_start, label_groups, accelerate, random_state, n_threads, progress, verbose
        As for `GaussianMixture`.
    verbose_interval
        As for `GaussianMixture`.

    Attributes
    ----------
    weights_ : ndarray of shape (K,)
        The posterior means of the weights. With ``init_params="auto"`` the largest come first.
    n_occupied_ : int
        The number of components that are in use.
    weight_concentration_ : ndarray of shape (K,), or a pair of these
        The parameters of the weights' posterior: a Dirichlet distribution or, for a Dirichlet
        process, K beta distributions.
    means_ : ndarray of shape (K, D)
        The posterior mean of each component's mean.
    mean_precision_, degrees_of_freedom_ : ndarray of shape (K,)
        The strengths of the posteriors of the means and of the covariances, as numbers of rows.
        For "tied", `degrees_of_freedom_` is one number.
    covariances_, precisions_, precisions_cholesky_ : ndarray
        In the same shapes as for `GaussianMixture`. The precisions are posterior means, and the
        covariances are their inverses.
    weight_concentration_prior_, mean_precision_prior_, degrees_of_freedom_prior_ : float
        The values that were used for these arguments.
    mean_prior_, covariance_prior_ : ndarray
        The values that were used for these arguments, in the same shapes.
    history_ : ndarray of shape (n_iter_,)
        The evidence lower bound, including all constant terms, at the start of each iteration.
    variance_floor_, n_iter_, converged_, collapsed_, statistics_
        As for `GaussianMixture`.

    References
    ----------
    Bishop (2006). Pattern Recognition and Machine Learning, section 10.2. Springer.

    Blei and Jordan (2006). Variational inference for Dirichlet process mixtures. Bayesian Analysis.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (300, 2)), rng.normal(10, 1, (100, 2))])
    >>> fastem.BayesianGaussianMixture(5, random_state=0).fit(X).n_occupied_
    2
    """

    _attributes = (
        Attribute(
            "weight_concentration_",
            lambda m: copy.deepcopy(m.hidden.beliefs["weights"].concentration),
        ),
        *normal_rows(POSTERIOR, lambda e: (e.means, e.mean_precisions, e.dofs, e.covariances)),
        Attribute(
            "weight_concentration_prior_",
            lambda m: np.ravel(m.hidden.priors["weights"].concentration)[-1],
        ),
        *normal_rows(PRIOR, lambda emission: emission.prior.arrays, is_single=True),
        FLOOR,
        N_FEATURES,
    )
    precisions_, precisions_cholesky_ = PRECISIONS, PRECISIONS_CHOLESKY
    covariance_type: PlainCovarianceType
    _scale_setting = "covariance_prior"

    reg_covar: float | None
    weight_concentration_prior_type: WeightPrior
    weight_concentration_: np.ndarray | tuple[np.ndarray, np.ndarray]
    weight_concentration_prior_: float
    mean_precision_prior_: float
    degrees_of_freedom_prior_: float
    mean_prior_: np.ndarray
    covariance_prior_: np.ndarray
    means_: np.ndarray
    mean_precision_: np.ndarray
    degrees_of_freedom_: np.ndarray
    covariances_: np.ndarray
    variance_floor_: np.ndarray

    weights_ = derived("weights_", "weight_concentration_", lambda model: model.weights.copy())

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: PlainCovarianceType = "full",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: InitMethod = "auto",
        weight_concentration_prior_type: WeightPrior = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: ArrayLike | None = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: ArrayLike | None = None,
        warm_start: bool = False,
        label_groups: ArrayLike | None = None,
        accelerate: bool = True,
        random_state: Seed = None,
        n_threads: int | None = None,
        progress: bool | None = None,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self._keep_settings(locals())

    def elbo(self, X: DataOrSource, sample_weight: ArrayLike | None = None) -> float:
        """Return the evidence lower bound (ELBO) of `X` under the current posterior.

        Parameters
        ----------
        X, sample_weight
            As for `fit`.

        Returns
        -------
        float
            A lower bound on the log marginal likelihood of all the rows. Higher is better.
        """
        return self._criterion("evidence", self._stream(X, sample_weight=sample_weight))

    @property
    def lower_bounds_(self) -> list[float]:
        """The evidence lower bound at each iteration: `history_` under scikit-learn's name."""
        return self.history_.tolist()

    def grow(
        self,
        X: DataOrSource,
        n_components: int,
        sample_weight: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> Self:
        """Fit a new model that may use more components.

        Parameters
        ----------
        X
            As for `fit`.
        n_components : int
            The new maximum number of components, which is at least the current one.
        sample_weight, **channels
            As for `fit`.

        Returns
        -------
        BayesianGaussianMixture
            A new fitted model. This one is unchanged.
        """
        check_integer("n_components", n_components, self._model().n_components)
        return self._blank(n_components=n_components).fit(X, None, sample_weight, **channels)

    # Attributes to model, and back.

    def _normal(self, names: tuple[str, ...]) -> NormalAttributes:
        return NormalAttributes(names, self.covariance_type, self.n_components, names is PRIOR)

    def _weights_prior(self, name: str, concentration: ArrayLike) -> Belief:
        concentration = check_array(name, concentration, ())
        POSITIVE.check(name, concentration)
        each = np.full(self.n_components, concentration)
        kind = self.weight_concentration_prior_type
        check_choice("weight_concentration_prior_type", kind, get_args(WeightPrior))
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

    def _read_model(self) -> MixtureModel:
        name = "weight_concentration_"
        before = self._weights_prior(f"{name}prior_", self.weight_concentration_prior_)
        concentration = check_array(name, vars(self)[name], np.shape(before.concentration))
        POSITIVE.check(name, concentration)
        is_process = isinstance(before, StickBreaking)
        now = StickBreaking(Beta(*concentration)) if is_process else Dirichlet(concentration)
        hidden = Posterior(Weights(now.mean), {"weights": before}, {"weights": now})
        return with_settings(MixtureModel(hidden, self._read_emission()), self.label_groups)

    # Fitting.

    def _limits(self, data: Dataset) -> Limits:
        return super()._limits(data)._replace(tol=self.tol)

    def _starting_emission(self, data: Dataset) -> Gaussian:
        return Gaussian(self.covariance_type)

    def _point_template(
        self, model: MixtureModel, supplied: Mapping[str, Any] = {}
    ) -> MixtureModel:
        return MixtureModel(
            Weights(size=self.n_components), Gaussian(self.covariance_type), model.groups
        )

    def _plan(self, data: Dataset, is_online: bool = False, smaller: object = None) -> Plan:
        if data.is_grouped:
            raise ValueError(
                "groups cannot be used with a variational mixture. Use GaussianMixture, and "
                "choose the number of components with fastem.select."
            )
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
        if not is_warm:
            method = check_choice("init_params", self.init_params, INIT_METHODS)
            return plan_variational(
                model, self._point_template(model), data, method, method == "auto"
            )
        model, data = prepared(model, data)
        previous = self.history_[-1] if len(known.get("history_", ())) else None
        return latent_plan(model, data, lambda _: model)._replace(previous=previous)

    def _untrained(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Return the posterior's attributes before any data, when it equals the prior."""
        prior = self._normal(PRIOR).read(attributes)
        name = "weight_concentration_prior"
        weights = self._weights_prior(name, attributes[f"{name}_"])
        untrained = self._normal(POSTERIOR).write(*prior.arrays[:-1], prior.covariance)
        return untrained | {"weight_concentration_": weights.concentration}
