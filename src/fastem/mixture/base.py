"""The methods that every mixture estimator has."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from ..bayes.dirichlet import read_dirichlet
from ..data import Dataset, read_frames, stream_frames
from ..data.checks import check_array, check_choice, check_integer, check_number, check_random_state
from ..data.memory import require_draws
from ..em.loop import Callback
from ..em.statistics import Statistics
from ..estimator.columns import labelled_like
from ..estimator.em import Estimator
from ..exceptions import CollapseError
from ..inference.mixture import MixtureModel
from ..inference.settings import read_frozen, read_groups
from ..parameters.constraints import SIMPLEX
from ..start.mixture import MixturePlan
from ..start.plan import Plan
from ..storage.files import FilePath
from ..summary import Listing

INIT_METHODS = ("auto", "split", "kmeans", "k-means++", "random", "random_from_data")
START_SETTINGS = ("weights_init", "means_init", "precisions_init")


class Decomposition(NamedTuple):
    """The log-likelihood is ``lower_bound + kl``; EM in turn closes `kl` and raises the bound."""

    lower_bound: float
    kl: float


class BaseMixture(Estimator):
    """What every mixture can do.

    In every method, `X` is array-like of shape (n, D), and NaN or a mask marks a missing value.
    """

    max_iter: int
    init_params: str
    weights_init: Any
    weights_prior: Any
    warm_start: bool
    frozen: Any
    label_groups: Any
    top_n: int | None
    verbose: int
    verbose_interval: int

    weights_: np.ndarray
    _smaller: MixtureModel | None = None  # only while `grow` is at work

    @abstractmethod
    def _first_emission(self, n_features: int) -> Any:
        """Return the checked emission that a fit starts from, with the parameters given so far."""

    @abstractmethod
    def _read_emission(self) -> Any:
        """Return the checked emission that the attributes describe."""

    @abstractmethod
    def _write_emission(self, emission: Any) -> None:
        """Set the attributes."""

    def _read_data(self, X: Any, lengths: Any = None, sample_weight: Any = None) -> Dataset:
        if lengths is not None:
            raise ValueError("A mixture takes independent rows, so lengths must be left out.")
        return stream_frames(X, sample_weight=sample_weight)

    def _check_weights(self, name: str, weights: Any) -> np.ndarray:
        weights = check_array(name, weights, (self.n_components,))
        SIMPLEX.check(name, weights)
        return weights

    def _assemble(self, weights: np.ndarray, emission: Any) -> MixtureModel:
        own, emission_frozen = read_frozen(self.frozen, ["weights"], emission, len(weights))
        return MixtureModel(
            weights=weights,
            emission=emission.freeze(emission_frozen),
            weights_prior=read_dirichlet("weights_prior", self.weights_prior, weights.shape),
            frozen=own,
            groups=read_groups(self.label_groups, len(weights)),
            top_n=0 if self.top_n is None else check_integer("top_n", self.top_n, 1),
        )

    def _read_model(self) -> MixtureModel:
        return self._assemble(self._check_weights("weights_", self.weights_), self._read_emission())

    def _write_model(self, model: MixtureModel) -> None:
        self.weights_ = model.weights.copy()
        self._write_emission(model.emission)

    def _limits(self, data: Dataset) -> tuple[int, float | None, int]:
        tol = None if self.tol is None else check_number("tol", self.tol) * data.total_weight
        interval = check_integer("verbose_interval", self.verbose_interval, 1)
        return check_integer("max_iter", self.max_iter, 0), tol, interval if self.verbose else 0

    def _plan(self, data: Dataset) -> Plan:
        K, weights = self.n_components, self.weights_init
        has_start = any(vars(self).get(name) is not None for name in START_SETTINGS)
        keeps_present = self.warm_start or (bool(self.frozen) and not has_start)
        is_warm = keeps_present and self.__sklearn_is_fitted__()
        if is_warm:
            model = self._bind(data)[0]
            emission, weights = model.emission, model.weights
        else:
            emission = self._first_emission(data.n_features)
            weights = None if weights is None else self._check_weights("weights_init", weights)
        if len(data) < K and not emission.is_complete:
            raise CollapseError(
                f"{K} components need at least as many rows, but n_samples={len(data)}."
            )
        read_frozen(self.frozen, ["weights"], emission, K)  # before the work, not after
        plan = MixturePlan(
            emission,
            weights,
            check_choice("init_params", self.init_params, INIT_METHODS),
            self._assemble,
            self._smaller,
            n_components=K,
            raw=data,
            groups=read_groups(self.label_groups, K),
        )
        plan.is_sorted &= not self.frozen and np.isscalar(self.weights_prior)
        if is_warm and len(vars(self).get("history_", ())):
            plan.previous = self.history_[-1] * (data.total_weight / self._history_weights[-1])
        return plan

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        weights = Listing.of_vectors("component", {"weight": self.weights_})
        return [weights, *self._model().emission.tables(names)]

    # Estimation.

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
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
        return self._fit(
            stream_frames(X, sample_weight=sample_weight, labels=labels), callback, checkpoint
        )

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, **fit: Any
    ) -> np.ndarray:
        """Fit, and return each row's likeliest component, (n,)."""
        return self.fit(X, y, sample_weight, **fit).predict(X, labels=fit.get("labels"))

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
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
        return self._partial_fit(read_frames(X, sample_weight=sample_weight, labels=labels), step)

    def accumulate(self, X: Any, sample_weight: Any = None, *, labels: Any = None) -> Statistics:
        """Do the E-step, leaving the model as it is.

        Returns
        -------
        Statistics
            With `log_likelihood` (the total), `weight` (the number of rows), `counts`, (K,),
            and the sums of the `emission`. They add, and `update` takes them.
        """
        return self._accumulate(stream_frames(X, sample_weight=sample_weight, labels=labels))

    def adapt(
        self,
        X: Any,
        relevance: float = 16.0,
        *,
        parameters: Any = None,
        sample_weight: Any = None,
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
        return self._adapt(
            stream_frames(X, sample_weight=sample_weight), relevance, parameters, n_iter
        )

    def grow(self, X: Any, n_components: int, sample_weight: Any = None) -> Self:
        """Return a new model with more components: split those that gain most, then fit `X`."""
        raw = stream_frames(X, sample_weight=sample_weight)
        smaller = self._bind(raw)[0]
        check_integer("n_components", n_components, smaller.n_components)
        larger = self._blank().set_params(n_components=n_components, frozen=None, label_groups=None)
        larger._smaller = smaller
        larger._fit(raw)
        del larger._smaller
        return larger

    def _blank(self) -> Self:
        """Return an unfitted copy that has been given no start."""
        settings = self.get_params(deep=False)
        return type(self)(**{k: v for k, v in settings.items() if k not in START_SETTINGS})

    # Inference.

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's log-density, (n,), over its observed values."""
        model, data = self._bind(stream_frames(X))
        return model.log_densities(data)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the average log-density of the rows."""
        model, data = self._bind(stream_frames(X, sample_weight=sample_weight))
        return float(model.log_likelihood(data) / data.total_weight)

    def predict(self, X: Any, *, labels: Any = None) -> np.ndarray:
        """Return each row's likeliest component, (n,)."""
        model, data = self._bind(stream_frames(X, labels=labels))
        return model.posteriors(data, "choices")

    def predict_proba(self, X: Any, *, labels: Any = None) -> np.ndarray:
        """Return each row's posterior over the components, (n, K)."""
        model, data = self._bind(stream_frames(X, labels=labels))
        return model.posteriors(data)

    def impute(self, X: Any) -> Any:
        """Return a copy of `X`, (n, D), with each missing value replaced by its expectation.

        A data frame comes back as one.
        """
        raw = read_frames(X)
        model, data = self._bind(raw)
        return labelled_like(X, model.emission.resolved(raw).restore_columns(model.imputed(data)))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows, (n, D), and return them with their components, (n,), in component order.

        `random_state` defaults to the model's.
        """
        model = self._model()
        rng = check_random_state(self.random_state if random_state is None else random_state)
        n_samples = require_draws(n_samples, model.n_features)
        sizes = rng.multinomial(n_samples, model.weights / model.weights.sum())
        components = np.repeat(np.arange(len(sizes)), sizes)
        return model.draw(components, rng), components

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Return Akaike's criterion; lower is better."""
        return self._criterion("aic", stream_frames(X, sample_weight=sample_weight))

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion; lower is better."""
        return self._criterion("bic", stream_frames(X, sample_weight=sample_weight))

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """Return the integrated completed likelihood, a BIC that also charges for overlap."""
        return self._criterion("icl", stream_frames(X, sample_weight=sample_weight))

    def decompose(self, X: Any, responsibilities: Any) -> Decomposition:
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
        model, data = self._bind(read_frames(X))
        q = check_array("responsibilities", responsibilities, (len(data), model.n_components))
        SIMPLEX.check("responsibilities", q)
        joint = model.log_joint(data.values())
        bound = (q[q > 0] * (joint[q > 0] - np.log(q[q > 0]))).sum()
        log_likelihood = scipy.special.logsumexp(joint, axis=1).sum()
        return Decomposition(float(bound), float(log_likelihood - bound))

    @property
    def lower_bounds_(self) -> list[float]:
        """The objective per row at each iteration, under scikit-learn's name."""
        return list(self.history_ / self._history_weights)

    @property
    def lower_bound_(self) -> float:
        """The last of `lower_bounds_`."""
        return (self.lower_bounds_ or [-np.inf])[-1]
