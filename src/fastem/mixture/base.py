"""The methods that every mixture estimator has."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..bayes.dirichlet import Concentration, read_dirichlet
from ..data import Data, Dataset, read_frames, stream_frames
from ..data.checks import Seed, check_array, check_choice, check_integer, check_number
from ..data.memory import require_draws
from ..em.loop import Callback
from ..em.statistics import Statistics
from ..emissions.base import Emission
from ..estimator.attributes import Attribute
from ..estimator.em import Limits
from ..estimator.fit import fit
from ..estimator.naming import Frozen, Names, adapt, with_settings
from ..estimator.online import partial_fit
from ..estimator.symbols import SymbolEstimator
from ..hidden.base import informative
from ..hidden.weights import Weights
from ..inference.mixture import MixtureModel
from ..parameters.simplex import SIMPLEX
from ..start.mixture import INIT_METHODS, plan_mixture
from ..start.plan import Plan
from ..storage.files import FilePath
from ..summary import Listing

WEIGHTS = Attribute("weights_", lambda model: model.weights.copy(), "weights")
START_SETTINGS = ("weights_init", "means_init", "precisions_init")


class Decomposition(NamedTuple):
    """The log-likelihood is ``lower_bound + kl``; EM in turn closes `kl` and raises the bound."""

    lower_bound: float
    kl: float


class BaseMixture(SymbolEstimator[MixtureModel]):
    """What every mixture can do.

    In every method, `X` is array-like of shape (n, D), and NaN or a mask marks a missing value.
    """

    max_iter: int
    init_params: str
    weights_init: ArrayLike | None
    weights_prior: Concentration
    warm_start: bool
    frozen: Frozen
    label_groups: ArrayLike | None
    top_n: int | None
    verbose: int
    verbose_interval: int

    weights_: np.ndarray

    @abstractmethod
    def _read_emission(self) -> Emission:
        """Return the checked emission that the attributes describe."""

    def _read_data(self, X: Data, lengths: ArrayLike | None, **channels: Any) -> Dataset:
        if lengths is not None:
            raise ValueError("A mixture takes independent rows, so lengths must be left out.")
        return self._coded(self._stream(X, **channels))

    def _read(self, X: Data, **channels: Any) -> Dataset:
        return read_frames(X, symbols=self._takes_symbols, **channels)

    def _stream(self, X: Data, **channels: Any) -> Dataset:
        return stream_frames(X, symbols=self._takes_symbols, **channels)

    def _keeps_emission(self) -> bool:
        has_start = any(vars(self).get(name) is not None for name in START_SETTINGS)
        is_wanted = self.warm_start or (bool(self.frozen) and not has_start)
        return is_wanted and self.__sklearn_is_fitted__()

    def _assemble(self, name: str, emission: Emission) -> MixtureModel:
        """Return the model that has this emission, and any weights that an attribute holds."""
        K = self.n_components
        prior = read_dirichlet("weights_prior", self.weights_prior, (K,))
        hidden = Weights(size=K, priors=informative(weights=prior))
        if (weights := getattr(self, name)) is not None:
            hidden.weights = check_array(name, weights, (K,))
            SIMPLEX.check(name, hidden.weights)
        top_n = 0 if self.top_n is None else check_integer("top_n", self.top_n, 1)
        model = MixtureModel(hidden, emission, top_n=top_n)
        return with_settings(model, self.label_groups, self.frozen)

    def _read_model(self) -> MixtureModel:
        return self._assemble("weights_", self._read_emission())

    def _limits(self, data: Dataset) -> Limits:
        tol = None if self.tol is None else check_number("tol", self.tol) * data.total_weight
        interval = check_integer("verbose_interval", self.verbose_interval, 1)
        return Limits(
            check_integer("max_iter", self.max_iter, 0), tol, interval * bool(self.verbose)
        )

    def _plan(
        self, data: Dataset, is_online: bool = False, smaller: MixtureModel | None = None
    ) -> Plan:
        method = check_choice("init_params", self.init_params, INIT_METHODS)
        if not self._keeps_emission():
            template = self._assemble("weights_init", self._starting_emission(data))
            return plan_mixture(template, data, method, smaller, is_online)
        plan = plan_mixture(self._bind(data)[0], data)
        if not len(vars(self).get("history_", ())):
            return plan
        return plan._replace(
            previous=self.history_[-1] * (data.total_weight / self._history_weights[-1])
        )

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        weights = Listing.of_vectors("component", {"weight": self.weights_})
        return [weights, *self._emission_tables(names)]

    # Estimation.

    def fit(
        self,
        X: Data,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        callback: Callback | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Estimate the parameters. If this fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like of shape (n, D), or a source
            Such as a list of .npy files, a `fastem.Source` or a Dask array.
        y : ignored
        sample_weight : array-like of shape (n,), optional
            How many times each row counts.
        labels : array-like of shape (n,), optional
            The component of each row (or its group, with `label_groups`), or -1 if unknown.
        callback : callable, optional
            Called with a `fastem.em.Iteration` after each one. Returning True ends the fit.
        checkpoint : path, optional
            A file that the fit keeps up to date. If it is there already, the same fit goes on
            from it, and ends with the bits that it would have had without the break.

        Returns
        -------
        self
        """
        return fit(
            self, self._stream(X, sample_weight=sample_weight, labels=labels), callback, checkpoint
        )

    def fit_predict(
        self, X: Data, y: object = None, sample_weight: ArrayLike | None = None, **options: Any
    ) -> np.ndarray:
        """Fit, and return each row's likeliest component, (n,)."""
        return self.fit(X, y, sample_weight, **options).predict(X, labels=options.get("labels"))

    def partial_fit(
        self,
        X: Data,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        step: float | None = None,
    ) -> Self:
        """Learn from one more batch, by stepwise online EM.

        Parameters
        ----------
        X, y, sample_weight, labels
            As for `fit`. The start is found on the first batch.
        step : float, optional
            This batch's share in the running statistics. The default, its share of all the data
            so far to the power 0.7, converges; a constant follows data that drift.

        Returns
        -------
        self
        """
        return partial_fit(self, self._read(X, sample_weight=sample_weight, labels=labels), step)

    def accumulate(
        self, X: Data, sample_weight: ArrayLike | None = None, *, labels: ArrayLike | None = None
    ) -> Statistics:
        """Do the E-step, leaving the model as it is.

        Returns
        -------
        Statistics
            With `log_likelihood` (the total), `weight` (the number of rows), `counts`, (K,),
            and the sums of the `emission`. They add, and `update` takes them.
        """
        return self._accumulate(self._stream(X, sample_weight=sample_weight, labels=labels))

    def adapt(
        self,
        X: Data,
        relevance: float = 16.0,
        *,
        parameters: Names = None,
        sample_weight: ArrayLike | None = None,
        n_iter: int = 1,
    ) -> Self:
        """Return a new model, moved towards `X` by MAP estimation with this one as the prior.

        Parameters
        ----------
        X : array-like of shape (n, D)
        relevance : float
            A component moves n / (n + relevance) of the way to the fit of its n rows.
        parameters : str or list of str, optional
            Which to adapt, such as ``["means", "covariances", "weights"]``. By default the
            means or, for an emission without means, all of its parameters.
        sample_weight : array-like of shape (n,), optional
        n_iter : int
            How many times to align the data and adapt.
        """
        return adapt(
            self, self._stream(X, sample_weight=sample_weight), relevance, parameters, n_iter
        )

    def grow(self, X: Data, n_components: int, sample_weight: ArrayLike | None = None) -> Self:
        """Return a new model with more components: split those that gain most, then fit `X`."""
        raw = self._recoded(self._stream(X, sample_weight=sample_weight)).replace(is_coded=True)
        smaller = self._bind(raw)[0]
        check_integer("n_components", n_components, smaller.n_components)
        return fit(self._blank(n_components=n_components, frozen=None), raw, smaller=smaller)

    def _blank(self, **settings: object) -> Self:
        """Return an unfitted copy that has been given no start, and has these other settings."""
        cleared = {name: None for name in (*START_SETTINGS, "label_groups") if name in vars(self)}
        return self._unfitted()._publish(cleared | settings)

    # Inference.

    def score_samples(self, X: Data) -> np.ndarray:
        """Return each row's log-density, (n,), over its observed values."""
        model, data = self._bind_new(self._stream(X))
        return model.log_densities(data)

    def score(self, X: Data, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the average log-density of the rows."""
        model, data = self._bind_new(self._stream(X, sample_weight=sample_weight))
        return float(model.log_likelihood(data) / data.total_weight)

    def predict(self, X: Data, *, labels: ArrayLike | None = None) -> np.ndarray:
        """Return each row's likeliest component, (n,)."""
        model, data = self._bind_new(self._stream(X, labels=labels))
        return model.choices(data)

    def predict_proba(self, X: Data, *, labels: ArrayLike | None = None) -> np.ndarray:
        """Return each row's posterior over the components, (n, K)."""
        model, data = self._bind_new(self._stream(X, labels=labels))
        return model.posteriors(data)

    def impute(self, X: Data) -> Data:
        """Return a copy of `X`, (n, D), with each missing value replaced by its expectation.

        A symbol's is the likeliest one. A data frame comes back as one.
        """
        model, data = self._bind_new(raw := self._read(X))
        return self._imputed(X, raw, model.imputed(data))

    def sample(
        self, n_samples: int = 1, random_state: Seed = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows, (n, D), and return them with their components, (n,), in component order.

        `random_state` defaults to the model's.
        """
        model, rng = self._model(), self._generator(random_state)
        n_samples = require_draws(n_samples, model.n_features)
        sizes = rng.multinomial(n_samples, model.weights / model.weights.sum())
        components = np.repeat(np.arange(len(sizes)), sizes)
        return self._drawn(model.predictive.draw(components, rng)), components

    def aic(self, X: Data, sample_weight: ArrayLike | None = None) -> float:
        """Return Akaike's criterion; lower is better."""
        return self._criterion("aic", self._stream(X, sample_weight=sample_weight))

    def bic(self, X: Data, sample_weight: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion; lower is better."""
        return self._criterion("bic", self._stream(X, sample_weight=sample_weight))

    def icl(self, X: Data, sample_weight: ArrayLike | None = None) -> float:
        """Return the integrated completed likelihood, a BIC that also charges for overlap."""
        return self._criterion("icl", self._stream(X, sample_weight=sample_weight))

    def decompose(self, X: Data, responsibilities: ArrayLike) -> Decomposition:
        """Split the total log-likelihood into EM's lower bound and a KL divergence.

        Parameters
        ----------
        X : array-like of shape (n, D)
        responsibilities : array-like of shape (n, K)
            Any distribution q over the components of each row.

        Returns
        -------
        Decomposition
            ``lower_bound`` is E_q[log p(x, k) - log q(k)], and ``kl`` is KL(q || posterior).
        """
        model, data = self._bind_new(self._read(X))
        q = check_array("responsibilities", responsibilities, (len(data), model.n_components))
        SIMPLEX.check("responsibilities", q)
        joint = model.log_joint(data.values())
        bound = (q[q > 0] * (joint[q > 0] - np.log(q[q > 0]))).sum()
        log_likelihood = scipy.special.logsumexp(joint, axis=1).sum()
        return Decomposition(float(bound), float(log_likelihood - bound))

    @property
    def lower_bounds_(self) -> list[float]:
        """The objective per row at each iteration, under scikit-learn's name."""
        view = self._view()
        return list(view.history_ / view._history_weights)

    @property
    def lower_bound_(self) -> float:
        """The last of `lower_bounds_`."""
        return (self.lower_bounds_ or [-np.inf])[-1]
