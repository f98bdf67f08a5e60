"""The base of the mixture estimators: their settings, and the methods that fit them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Data, DataOrSource, InitMethod
from ..bayes.dirichlet import Concentration, read_dirichlet
from ..data import Dataset, read_frames, stream_frames
from ..data.channels import UNGIVEN, Channels
from ..data.checks import (
    check_array,
    check_choice,
    check_integer,
    check_number,
)
from ..data.inexact import read_box
from ..em.loop import Callback
from ..em.statistics import Statistics
from ..emissions.base import Emission
from ..emissions.stand_ins import as_exact
from ..estimator.attributes import Attribute
from ..estimator.conditional import conditional_plan
from ..estimator.em import Limits
from ..estimator.fit import fit
from ..estimator.gates import at_means, with_gates
from ..estimator.naming import Frozen, Names, adapt, with_settings
from ..estimator.online import partial_fit
from ..hidden.base import informative
from ..hidden.weights import Weights
from ..inference.gated import mixture_for
from ..inference.mixture import MixtureModel
from ..inference.truncated import confined
from ..parameters.simplex import SIMPLEX
from ..start.mixture import INIT_METHODS, plan_mixture
from ..start.plan import Plan
from ..storage.files import FilePath
from ..summary import Listing
from .assessing import MixtureAssessing
from .predicting import MixturePredicting

WEIGHTS = Attribute("weights_", lambda model: model.point.weights.copy(), "weights")
START_SETTINGS = ("weights_init", "means_init", "precisions_init")


class BaseMixture(MixturePredicting, MixtureAssessing):
    """The methods of every mixture.

    In every method, shapes use n for the number of rows, D for the number of columns and K for the
    number of components. In `X`, NaN or a mask marks a missing value.
    """

    max_iter: int
    init_params: InitMethod
    weights_init: ArrayLike | None
    weights_prior: Concentration
    warm_start: bool
    frozen: Frozen
    label_groups: ArrayLike | None
    top_n: int | None
    truncation: Any = None
    verbose: int
    verbose_interval: int

    weights_: np.ndarray

    @abstractmethod
    def _read_emission(self) -> Emission:
        """Return the checked emission that the attributes describe."""

    def _read_data(self, X: Any, lengths: ArrayLike | None, **channels: Any) -> Dataset:
        if lengths is not None:
            raise ValueError("A mixture takes independent rows, so lengths must be left out.")
        return self._coded(self._stream(X, **channels))

    def _read(self, X: Data, **channels: Any) -> Dataset:
        return read_frames(X, symbols=self._takes_symbols, **UNGIVEN | channels)

    def _stream(self, X: DataOrSource, **channels: Any) -> Dataset:
        return stream_frames(X, symbols=self._takes_symbols, **UNGIVEN | channels)

    def _keeps_emission(self) -> bool:
        has_start = any(vars(self).get(name) is not None for name in START_SETTINGS)
        is_wanted = self.warm_start or (bool(self.frozen) and not has_start)
        return is_wanted and self.__sklearn_is_fitted__()

    def _assemble(self, name: str, weights: Any, emission: Emission) -> MixtureModel:
        """Return the model without covariates. Errors in `weights` refer to them by `name`."""
        K = self.n_components
        prior = read_dirichlet("weights_prior", self.weights_prior, (K,))
        hidden = Weights(size=K, priors=informative(weights=prior))
        if weights is not None:
            hidden.weights = check_array(name, weights, (K,))
            SIMPLEX.check(name, hidden.weights)
        top_n = 0 if self.top_n is None else check_integer("top_n", self.top_n, 1)
        model = MixtureModel(hidden, emission, top_n=top_n)
        return with_settings(model, self.label_groups, self.frozen)

    def _read_model(self) -> MixtureModel:
        logits = self._given_logits(vars(self))
        model = with_gates(self._plain_model(logits), logits)
        return mixture_for(
            model, box=self._box(model.n_features, vars(self).get("feature_names_in_"))
        )

    def _box(self, n_features: int | None, names: Any) -> np.ndarray | None:
        """Return the checked box of `truncation`, if there is one."""
        if self.truncation is None:
            return None
        header = read_frames(np.full((1, n_features or self.n_features_in_), np.nan))
        return read_box(
            self.truncation, header.replace(names=None if names is None else list(names))
        )

    def _plain_model(self, logits: Mapping[str, Any]) -> MixtureModel:
        weights = (vars(self) | at_means(logits))["weights_"]
        return self._assemble("weights_", weights, self._read_emission())

    def _for_data(self, model: MixtureModel, data: Dataset) -> MixtureModel:
        return mixture_for(model, data.is_grouped, vars(model).get("box"))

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
        data = confined(data, box := self._box(data.n_features, data.names))
        designs, is_kept = self._designs(data), self._keeps_emission()
        logits = self._starting_logits(vars(self) if is_kept else {}, designs)
        rows = data.unordered() if data.is_grouped else data
        if is_kept:
            template = self._bind(data)[0]
            template = self._plain_model(template.point.gates) if designs else mixture_for(template)
            plan = plan_mixture(template, as_exact(template.emission, rows))
        else:
            emission = self._starting_emission(data)
            template = self._assemble("weights_init", self.weights_init, emission)
            rows = as_exact(emission, rows)
            plan = plan_mixture(template, rows, method, smaller and _ungated(smaller), is_online)
        if designs or data.is_grouped or data.is_inexact or box is not None:
            if data.is_grouped:
                for design in designs.values():
                    design.require_constant(data)
                grouped = plan.data.replace(
                    lengths=data.lengths, is_grouped=True, **data.channels()
                )
                plan = plan._replace(data=grouped)
            plan = conditional_plan(
                plan,
                template,
                lambda plain: mixture_for(with_gates(plain, logits, designs), data.is_grouped, box),
                data,
            )
        if not is_kept or not len(vars(self).get("history_", ())):
            return plan
        return plan._replace(
            previous=self.history_[-1] * (data.total_weight / self._history_weights[-1])
        )

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        label = "weight at mean covariates" if self._gated else "weight"
        weights = Listing.of_vectors("component", {label: self._model().point.weights})
        return [weights, *self._gate_tables(), *self._emission_tables(names)]

    # Estimation.

    def fit(
        self,
        X: DataOrSource,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        callback: Callback | None = None,
        checkpoint: FilePath | None = None,
        **channels: Unpack[Channels],
    ) -> Self:
        """Estimate the parameters. If the fit fails or is interrupted, the model is unchanged.

        Parameters
        ----------
        X : array-like of shape (n, D), or a source
            The data. NaN marks a missing value. Data that do not fit in memory can come from a
            source: a list of .npy files, a `fastem.Source` or a Dask array.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        sample_weight : array-like of shape (n,), optional
            How many times each row counts.
        labels : array-like of shape (n,), optional
            The component of each row if it is known, and otherwise -1. With `label_groups`, give
            the row's class instead.
        callback : callable, optional
            Called with a `fastem.em.Iteration` after each iteration. If it returns True, the fit
            stops.
        checkpoint : str or path, optional
            A file in which the fit saves its progress. If the file exists, the fit resumes from
            it, and gives exactly the result of an uninterrupted fit.
        covariates : data frame or array-like of shape (n, C), optional
            Explanatory variables. `weight_covariates` and a `Regression` emission name the
            columns that they use.
        groups : array-like of shape (n,) or str, optional
            The group of each row, such as a person's ID, or the name of the column or index level
            of `X` that holds it. All rows of a group belong to the same component, and must have
            the same `sample_weight`. Passing a pandas groupby as `X` has the same effect.
        errors : array-like of shape (n, D) or (n, D, D), optional
            Known Gaussian measurement errors: a standard deviation for each value, or a
            covariance matrix for each row.
        bounds : tuple (lower, upper), optional
            For censored or binned data: wherever `X` is NaN, the value is known to lie between
            these limits. Each is a number or an array that broadcasts to the shape of `X`.
        weight_kind : {"counts", "sampling"}, optional
            What `sample_weight` means: how often each row was observed, or a survey's sampling
            weights, of which only the ratios matter.

        Returns
        -------
        self
            The fitted model.
        """
        data = self._stream(X, sample_weight=sample_weight, labels=labels, **channels)
        return fit(self, data, callback, checkpoint)._warn_if_unused(channels, data)

    def fit_predict(
        self,
        X: DataOrSource,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        **options: Any,
    ) -> np.ndarray:
        """Fit the model, and return the most probable component of each row.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        **options
            Other arguments of `fit`.

        Returns
        -------
        ndarray of shape (n,)
            The index of each row's component.
        """
        known = {name: options[name] for name in ("labels", *UNGIVEN) if name in options}
        return self.fit(X, y, sample_weight, **options).predict(X, **known)

    def partial_fit(
        self,
        X: Data,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        step: float | None = None,
        **channels: Unpack[Channels],
    ) -> Self:
        """Update the model with one more batch of rows, by online EM.

        If the model is not fitted yet, it is initialised from this batch.

        Parameters
        ----------
        X : array-like of shape (n, D)
            The data. NaN marks a missing value.
        y, sample_weight, labels
            As for `fit`.
        step : float, optional
            The learning rate, from 0 to 1: the weight of this batch in the running average of the
            statistics. The default, ``(batch size / all data so far) ** 0.7``, converges. Use a
            constant to follow data that change over time.
        **channels
            As for `fit`.

        Returns
        -------
        self
            The updated model.

        References
        ----------
        Cappé and Moulines (2009). On-line expectation-maximization algorithm for latent data
        models. Journal of the Royal Statistical Society, Series B.
        """
        return partial_fit(
            self, self._read(X, sample_weight=sample_weight, labels=labels, **channels), step
        )

    def accumulate(
        self,
        X: DataOrSource,
        sample_weight: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> Statistics:
        """Do one E-step, and return the sufficient statistics. The model is unchanged.

        Parameters
        ----------
        X, sample_weight, labels, **channels
            As for `fit`.

        Returns
        -------
        Statistics
            Has the total `log_likelihood`, the number of rows (`weight`), the expected number of
            rows in each component (`counts`, of shape (K,)) and the sums for the `emission`. Add
            the statistics of several batches with ``+``, and pass the sum to `update`.
        """
        return self._accumulate(
            self._stream(X, sample_weight=sample_weight, labels=labels, **channels)
        )

    def adapt(
        self,
        X: DataOrSource,
        relevance: float = 16.0,
        *,
        parameters: Names = None,
        sample_weight: ArrayLike | None = None,
        n_iter: int = 1,
        **channels: Unpack[Channels],
    ) -> Self:
        """Adapt a copy of the model to new data, by MAP estimation with this model as the prior.

        Parameters
        ----------
        X
            As for `fit`.
        relevance : float
            The strength of the prior, as a number of rows for each component. A component that
            gets m of the new rows moves ``m / (m + relevance)`` of the way to their estimate.
        parameters : str or list of str, optional
            The parameters to adapt, such as ``["means", "covariances", "weights"]``. The default
            is the means or, if the emission has none, all of its parameters.
        sample_weight
            As for `fit`.
        n_iter : int
            The number of EM iterations.
        **channels
            As for `fit`.

        Returns
        -------
        estimator
            The adapted copy. This model is unchanged.

        References
        ----------
        Reynolds, Quatieri and Dunn (2000). Speaker verification using adapted Gaussian mixture
        models. Digital Signal Processing.
        """
        return adapt(
            self,
            self._stream(X, sample_weight=sample_weight, **channels),
            relevance,
            parameters,
            n_iter,
        )

    def grow(
        self,
        X: DataOrSource,
        n_components: int,
        sample_weight: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> Self:
        """Fit a larger model, starting from this one by splitting the components that gain most.

        Parameters
        ----------
        X
            As for `fit`.
        n_components : int
            The new number of components, which is at least the current one.
        sample_weight, **channels
            As for `fit`.

        Returns
        -------
        estimator
            A new fitted model. This one is unchanged.
        """
        raw = self._recoded(self._stream(X, sample_weight=sample_weight, **channels)).replace(
            is_coded=True
        )
        smaller = self._bind(raw)[0]
        check_integer("n_components", n_components, smaller.n_components)
        return fit(self._blank(n_components=n_components, frozen=None), raw, smaller=smaller)

    def _blank(self, **settings: object) -> Self:
        """Return an unfitted copy without initial values, and with these settings changed."""
        cleared = {name: None for name in (*START_SETTINGS, "label_groups") if name in vars(self)}
        return self._unfitted()._publish(cleared | settings)

    @property
    def lower_bounds_(self) -> list[float]:
        """`history_` divided by the number of rows, as in scikit-learn."""
        view = self._view()
        return list(view.history_ / view._history_weights)

    @property
    def lower_bound_(self) -> float:
        """The last of `lower_bounds_`."""
        return (self.lower_bounds_ or [-np.inf])[-1]


def _ungated(model: MixtureModel) -> MixtureModel:
    """Return the plain mixture that has a model's weights at the covariates' means."""
    return MixtureModel.of(model.point.weights, model.emission)
