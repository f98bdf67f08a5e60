"""The methods that every mixture estimator has."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..aliases import DiscreteResiduals, ErrorMethod, InitMethod
from ..bayes.dirichlet import Concentration, read_dirichlet
from ..data import Data, Dataset, read_frames, stream_frames
from ..data.channels import UNGIVEN, Channels
from ..data.checks import (
    Seed,
    check_array,
    check_choice,
    check_index,
    check_integer,
    check_number,
    independent_generator,
)
from ..data.groups import without_groups
from ..data.inexact import read_box
from ..data.memory import require_draws
from ..em.loop import Callback
from ..em.statistics import Statistics
from ..emissions.base import Emission
from ..emissions.marginals import Marginals
from ..emissions.noise import WithNoise
from ..emissions.stand_ins import as_exact
from ..estimator.attributes import Attribute
from ..estimator.conditional import conditional_plan
from ..estimator.em import Limits
from ..estimator.fit import fit
from ..estimator.gates import GatedEstimator, at_means, draw_indices, rows_to_draw, with_gates
from ..estimator.naming import Frozen, Names, adapt, with_settings
from ..estimator.online import partial_fit
from ..hidden.base import informative
from ..hidden.weights import Weights
from ..inference.few_rows import are_few_rows, infer_few
from ..inference.gated import mixture_for
from ..inference.mixture import MixtureModel
from ..inference.truncated import TruncatedMixtureModel, confined
from ..parameters.simplex import SIMPLEX
from ..start.mixture import INIT_METHODS, plan_mixture
from ..start.plan import Plan
from ..storage.files import FilePath
from ..summary import Listing
from ..uncertainty.errors import StandardErrors
from ..uncertainty.methods import Request, standard_errors
from .diagnostics import GoodnessOfFit, goodness_of_fit, tail_probabilities
from .noise import has_noise, likeliest_classes, log_certainty, of_classes

WEIGHTS = Attribute("weights_", lambda model: model.point.weights.copy(), "weights")
START_SETTINGS = ("weights_init", "means_init", "precisions_init")


class Decomposition(NamedTuple):
    """The result of `decompose`: two terms whose sum is the log-likelihood.

    Attributes
    ----------
    lower_bound : float
        The bound that the M-step maximises.
    kl : float
        The Kullback-Leibler divergence, which the E-step reduces to 0.
    """

    lower_bound: float
    kl: float


class BaseMixture(GatedEstimator[MixtureModel]):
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

    def _read_data(self, X: Data, lengths: ArrayLike | None, **channels: Any) -> Dataset:
        if lengths is not None:
            raise ValueError("A mixture takes independent rows, so lengths must be left out.")
        return self._coded(self._stream(X, **channels))

    def _read(self, X: Data, **channels: Any) -> Dataset:
        return read_frames(X, symbols=self._takes_symbols, **UNGIVEN | channels)

    def _stream(self, X: Data, **channels: Any) -> Dataset:
        return stream_frames(X, symbols=self._takes_symbols, **UNGIVEN | channels)

    def _infer_few(self, X: Any, output: str) -> np.ndarray | None:
        """Return an output of `infer_few`, or None if the general way is needed."""
        if not are_few_rows(X) or "symbols_" in vars(self):
            return None
        return infer_few(self._model(), X, output)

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

    @staticmethod
    def _posteriors(model: MixtureModel, data: Dataset) -> np.ndarray:
        return of_classes(model, data) if has_noise(model) else model.posteriors(data)

    def _criterion(self, name: str, raw: Dataset) -> float:
        if name != "icl" or not has_noise(self._model()):
            return super()._criterion(name, raw)
        model, data = self._bind_new(raw)
        return super()._criterion("bic", raw) - 2 * log_certainty(model, data) / data.nat

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        label = "weight at mean covariates" if self._gated else "weight"
        weights = Listing.of_vectors("component", {label: self._model().point.weights})
        return [weights, *self._gate_tables(), *self._emission_tables(names)]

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
        self, X: Data, y: object = None, sample_weight: ArrayLike | None = None, **options: Any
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
        Cappé and Moulines (2009), On-line expectation-maximization algorithm for latent data
        models.
        """
        return partial_fit(
            self, self._read(X, sample_weight=sample_weight, labels=labels, **channels), step
        )

    def accumulate(
        self,
        X: Data,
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
        X: Data,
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
        Reynolds, Quatieri and Dunn (2000), Speaker verification using adapted Gaussian mixture
        models.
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
        X: Data,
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

    # Inference.

    def score_samples(self, X: Data, **channels: Unpack[Channels]) -> np.ndarray:
        """Return the log-density of each row.

        Parameters
        ----------
        X, **channels
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,)
            Missing values are integrated out. With `groups`, each group's log-density is divided
            equally among its rows.
        """
        if not channels and (found := self._infer_few(X, "log_densities")) is not None:
            return found
        model, data = self._bind_new(self._stream(X, **channels))
        return data.restored(model.log_densities(data))

    def score(
        self,
        X: Data,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> float:
        """Return the mean log-likelihood per row.

        Parameters
        ----------
        X, y, sample_weight, **channels
            As for `fit`.

        Returns
        -------
        float
            Higher is better.
        """
        model, data = self._bind_new(self._stream(X, sample_weight=sample_weight, **channels))
        return float(model.log_likelihood(data) / data.total_weight)

    def predict(
        self, X: Data, *, labels: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> np.ndarray:
        """Return the most probable component of each row.

        Parameters
        ----------
        X, labels, **channels
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,)
            The index of each row's component, or -1 for uniform noise.
        """
        is_bare = labels is None and not channels
        if is_bare and (found := self._infer_few(X, "choices")) is not None:
            return found
        model, data = self._bind_new(self._stream(X, labels=labels, **channels))
        choices = likeliest_classes(model, data) if has_noise(model) else model.choices(data)
        return data.restored(choices)

    def predict_proba(
        self, X: Data, *, labels: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> np.ndarray:
        """Return the posterior probability of each component for each row.

        Parameters
        ----------
        X, labels, **channels
            As for `fit`.

        Returns
        -------
        ndarray of shape (n, K)
            Each row sums to 1. If the model has uniform noise, that is one more column at the end.
        """
        is_bare = labels is None and not channels
        if is_bare and (found := self._infer_few(X, "posteriors")) is not None:
            return found
        model, data = self._bind_new(self._stream(X, labels=labels, **channels))
        return data.restored(self._posteriors(model, data))

    def impute(self, X: Data, **channels: Unpack[Channels]) -> Data:
        """Fill in missing values with their expectations, given the rest of their rows.

        A missing category is replaced by the most probable one. With `errors`, every value is
        replaced by the expectation of its true value.

        Parameters
        ----------
        X
            As for `partial_fit`.
        **channels
            As for `fit`.

        Returns
        -------
        ndarray or data frame of shape (n, D)
            A filled copy of `X`, which is a data frame if `X` is one.
        """
        model, data = self._bind_new(raw := self._read(X, **channels))
        return self._imputed(without_groups(X, channels.get("groups"))[0], raw, model.imputed(data))

    def sample(
        self,
        n_samples: int | None = None,
        random_state: Seed = None,
        *,
        covariates: Any = None,
        groups: Any = None,
        component: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw random rows from the model.

        Parameters
        ----------
        n_samples : int, optional
            The number of rows. The default is that of `covariates` or `groups`, and otherwise 1.
        random_state : int, Generator or RandomState, optional
            Seeds the draws. By default, the model's `random_state` is used.
        covariates : data frame or array-like of shape (n_samples, C), optional
            The covariates of each row to draw, if the model uses any.
        groups : array-like of shape (n_samples,), optional
            The group of each row to draw. All rows of a group come from the same component.
        component : int, optional
            Draw all the rows from this component.

        Returns
        -------
        X : ndarray of shape (n_samples, D)
            The rows, in the order of any `covariates` or `groups`, or else sorted by component.
        components : ndarray of shape (n_samples,)
            The component of each row, or -1 for uniform noise.
        """
        model, rng = self._model(), self._generator(random_state)
        rows = rows_to_draw(n_samples, model.n_features, covariates, groups)
        weights, n = model.drawn_weights, rows.n_items
        if component is not None:
            components = np.full(n, check_index("component", component, len(weights)))
        elif gate := model.point.gates.get("weights"):
            if rows.is_grouped:
                gate.design.require_constant(rows)
            inputs = gate.inputs(rows, rows.starts if rows.is_grouped else slice(None))
            components = draw_indices(gate.probabilities(inputs), rng)
        else:
            sizes = rng.multinomial(n, weights / weights.sum())
            components = np.repeat(np.arange(len(sizes)), sizes)
            if covariates is not None or rows.is_grouped:
                components = rng.permutation(components)
        components = components.repeat(rows.sizes) if rows.is_grouped else components
        model = model.predictive
        model = model.replace(emission=model.emission._given(rows))
        if isinstance(noisy := model.emission, WithNoise):
            is_noise = noisy._is_noise(components, rng) & (component is None)
            drawn, components = (
                noisy._draw(components, is_noise, rng),
                np.where(is_noise, -1, components),
            )
        else:
            drawn = model.draw(components, rng)
        return self._drawn(rows.restored(drawn)), rows.restored(components)

    def aic(
        self, X: Data, sample_weight: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> float:
        """Return Akaike's information criterion (AIC).

        Parameters
        ----------
        X, sample_weight, **channels
            As for `fit`.

        Returns
        -------
        float
            ``2 * n_parameters_ - 2 * log_likelihood``. Lower is better.

        References
        ----------
        Akaike (1974), A new look at the statistical model identification.
        """
        return self._criterion("aic", self._stream(X, sample_weight=sample_weight, **channels))

    def bic(
        self, X: Data, sample_weight: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> float:
        """Return the Bayesian information criterion (BIC).

        Parameters
        ----------
        X, sample_weight, **channels
            As for `fit`.

        Returns
        -------
        float
            ``log(n) * n_parameters_ - 2 * log_likelihood``. Lower is better.

        References
        ----------
        Schwarz (1978), Estimating the dimension of a model.
        """
        return self._criterion("bic", self._stream(X, sample_weight=sample_weight, **channels))

    def icl(
        self, X: Data, sample_weight: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> float:
        """Return the integrated completed likelihood (ICL): BIC plus a penalty for overlap.

        Parameters
        ----------
        X, sample_weight, **channels
            As for `fit`.

        Returns
        -------
        float
            Lower is better. It favours components that are well separated.

        References
        ----------
        Biernacki, Celeux and Govaert (2000), Assessing a mixture model for clustering with the
        integrated completed likelihood.
        """
        return self._criterion("icl", self._stream(X, sample_weight=sample_weight, **channels))

    def residuals(
        self,
        X: Data,
        *,
        discrete: DiscreteResiduals = "random",
        random_state: Seed = 0,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return quantile residuals (pseudo-residuals), to check the fit of each column.

        Each is a value's quantile under the model, converted to a z-score. If the model is
        correct, each column of residuals has a standard normal distribution.

        Parameters
        ----------
        X
            As for `partial_fit`.
        discrete : {"random", "middle"}
            A count or a category covers a range of quantiles. "random" draws one from that range,
            which makes the residuals exactly normal, and "middle" takes its midpoint.
        random_state : int, Generator or RandomState
            Seeds the draws for ``discrete="random"``.
        **channels
            As for `fit`.

        Returns
        -------
        ndarray of shape (n, D)
            The residuals, with NaN for missing values.

        References
        ----------
        Dunn and Smyth (1996), Randomized quantile residuals.
        """
        model, data = self._bind_new(self._read(X, **channels))
        data.require_exact("Residuals")
        if isinstance(model, TruncatedMixtureModel):
            raise ValueError(
                "Residuals are not available for a truncated mixture. To check the fit, compare "
                "the data with rows from sample()."
            )
        weights = np.broadcast_to(model.point.weights, (len(data), model.n_components))
        if gate := model.point.gates.get("weights"):
            weights = gate.probabilities(gate.inputs(data))
        cells = Marginals(model.emission, data.values(), data.given_columns, weights)
        return data.restored(cells.residuals(discrete, random_state))

    def tail_probabilities(
        self, X: Data, *, n_draws: int = 100_000, random_state: Seed = 0
    ) -> np.ndarray:
        """Return a p-value for each row, to detect outliers.

        It is the probability that a row drawn from the model has a density at least as low. So
        flagging the rows below 0.01 gives false alarms for 1% of ordinary rows.

        Parameters
        ----------
        X : array-like of shape (n, D)
            The data. A row with missing values is judged by its observed values.
        n_draws : int
            The number of rows to simulate for the comparison.
        random_state : int, Generator or RandomState
            Seeds the simulation.

        Returns
        -------
        ndarray of shape (n,)
            Values from ``1 / (1 + n_draws)`` to 1.
        """
        model, data = self._bind_new(self._read(X))
        n_draws = require_draws(check_integer("n_draws", n_draws, 1), 3 * data.n_features)
        return tail_probabilities(model, data, n_draws, independent_generator(random_state))

    def goodness_of_fit(self, X: Data, sample_weight: ArrayLike | None = None) -> GoodnessOfFit:
        """Test whether a latent class model reproduces the frequencies of the response patterns.

        Parameters
        ----------
        X : array-like of shape (n, D)
            The data that the model was fitted to: categorical or binary, with no missing values.
        sample_weight
            As for `fit`.

        Returns
        -------
        GoodnessOfFit
            A named tuple of the likelihood-ratio statistic `g_squared`, Pearson's `chi_square`,
            the degrees of freedom `dof`, and `p_value`. A small p-value means a poor fit.

        References
        ----------
        Goodman (1974), Exploratory latent structure analysis using both identifiable and
        unidentifiable models.
        """
        return goodness_of_fit(*self._bind(self._read(X, sample_weight=sample_weight)))

    def standard_errors(
        self,
        X: Data,
        sample_weight: ArrayLike | None = None,
        *,
        method: ErrorMethod | None = None,
        clusters: ArrayLike | None = None,
        n_resamples: int = 499,
        random_state: Seed = None,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> StandardErrors:
        """Return the standard errors of the parameters. Pass the same data as to `fit`.

        Parameters
        ----------
        X, sample_weight
            As for `fit`.
        method : {"observed", "sandwich", "bootstrap"}, optional
            "observed" inverts the observed information matrix, and assumes that the model is
            correct. "sandwich" (robust errors) and "bootstrap" do not assume that. The default is
            "observed", or "sandwich" if there are `clusters` or sampling weights.
        clusters : array-like of shape (n,) or (n_groups,), optional
            For cluster-robust errors, the cluster of each row or group, such as its school or
            household. Only different clusters are assumed to be independent.
        n_resamples : int
            The number of fits for "bootstrap".
        random_state : int, Generator or RandomState, optional
            Seeds the bootstrap. By default, the model's `random_state` is used.
        labels, **channels
            As for `fit`.

        Returns
        -------
        StandardErrors
            Has the same attributes as the model, such as `weights_`, which hold their standard
            errors. Its `interval` method gives confidence intervals.

        Warns
        -----
        DegenerateFitWarning
            If the data cannot determine some parameters. The message names them.
        ConvergenceWarning
            If the parameters are not at a maximum of the likelihood of these data.

        References
        ----------
        Jamshidian and Jennrich (2000), Standard errors for EM estimation.

        White (1982), Maximum likelihood estimation of misspecified models.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal([0] * 100 + [10] * 100)[:, None]
        >>> model = fastem.GaussianMixture(2, random_state=0).fit(X)
        >>> model.standard_errors(X).weights_.round(3)
        array([0.035, 0.035])
        """
        data = self._stream(X, sample_weight=sample_weight, labels=labels, **channels)
        return standard_errors(self, data, Request(method, clusters, n_resamples, random_state))

    def decompose(
        self, X: Data, responsibilities: ArrayLike, *, covariates: Any = None
    ) -> Decomposition:
        """Split the total log-likelihood into EM's lower bound and a KL divergence.

        Parameters
        ----------
        X
            As for `partial_fit`.
        responsibilities : array-like of shape (n, K)
            Any probabilities q of the components for each row. Each row must sum to 1.
        covariates
            As for `fit`.

        Returns
        -------
        lower_bound : float
            ``E_q[log p(x, k) - log q(k)]``, summed over the rows.
        kl : float
            ``KL(q || posterior)``, summed over the rows. It is 0 if q is ``predict_proba(X)``.

        References
        ----------
        Neal and Hinton (1998), A view of the EM algorithm that justifies incremental, sparse, and
        other variants.
        """
        model, data = self._bind_new(self._read(X, covariates=covariates))
        if data.is_grouped:
            raise ValueError("decompose takes independent rows, not groups. Pass X ungrouped.")
        q = check_array("responsibilities", responsibilities, (len(data), model.n_components))
        SIMPLEX.check("responsibilities", q)
        joint = model.log_joint(data.values())
        if gate := model.point.gates.get("weights"):
            joint += gate.as_tables(gate.log_probabilities(gate.inputs(data)))
        bound = (q[q > 0] * (joint[q > 0] - np.log(q[q > 0]))).sum()
        log_likelihood = scipy.special.logsumexp(joint, axis=1).sum()
        return Decomposition(float(bound), float(log_likelihood - bound))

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
