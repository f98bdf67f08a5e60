"""The methods that every mixture estimator has."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
import scipy
from numpy.typing import ArrayLike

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
from ..estimator.gates import GatedEstimator, at_means, rows_to_draw, with_gates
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
    """The log-likelihood is ``lower_bound + kl``; EM in turn closes `kl` and raises the bound."""

    lower_bound: float
    kl: float


class BaseMixture(GatedEstimator[MixtureModel]):
    """What every mixture can do.

    In every method, `X` is array-like of shape (n, D), and NaN or a mask marks a missing value.
    Those that take `X` also take `covariates` and `groups`, as `fit` does.
    """

    max_iter: int
    init_params: str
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
        """Return the plain model that has this emission, and any weights, which have this name."""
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
        covariates : data frame or array-like of shape (n, C), optional
            What `weight_covariates` and a `Regression` choose their columns from.
        groups : array-like of shape (n,) or str, optional
            The group of each row, or the column or level of the index that has it. A group's rows
            share one component, and one `sample_weight`. `X` may also be a pandas groupby.
        errors : array-like of shape (n, D) or (n, D, D), optional
            The standard deviations, or the covariances, of each row's known Gaussian errors.
        bounds : tuple (lower, upper), optional
            Each broadcasts against `X`. Where `X` is NaN, the value is known to lie between them.
        weight_kind : {"counts", "sampling"}, optional
            "sampling" says that the weights are a survey's, of which only the proportions matter.
        callback : callable, optional
            Called with a `fastem.em.Iteration` after each one. Returning True ends the fit.
        checkpoint : path, optional
            A file that the fit keeps up to date. If it is there already, the same fit goes on
            from it, and ends with the bits that it would have had without the break.

        Returns
        -------
        self
        """
        data = self._stream(X, sample_weight=sample_weight, labels=labels, **channels)
        return fit(self, data, callback, checkpoint)._warn_if_unused(channels, data)

    def fit_predict(
        self, X: Data, y: object = None, sample_weight: ArrayLike | None = None, **options: Any
    ) -> np.ndarray:
        """Fit, and return each row's likeliest component, (n,)."""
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
        """Learn from one more batch, by stepwise online EM.

        Parameters
        ----------
        X, y, sample_weight, labels, covariates, groups
            As for `fit`. The start is found on the first batch.
        step : float, optional
            This batch's share in the running statistics. The default, its share of all the data
            so far to the power 0.7, converges; a constant follows data that drift.

        Returns
        -------
        self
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
        """Do the E-step, leaving the model as it is.

        Returns
        -------
        Statistics
            With `log_likelihood` (the total), `weight` (the number of rows), `counts`, (K,),
            and the sums of the `emission`. They add, and `update` takes them.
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
        """Return a new model with more components: split those that gain most, then fit `X`."""
        raw = self._recoded(self._stream(X, sample_weight=sample_weight, **channels)).replace(
            is_coded=True
        )
        smaller = self._bind(raw)[0]
        check_integer("n_components", n_components, smaller.n_components)
        return fit(self._blank(n_components=n_components, frozen=None), raw, smaller=smaller)

    def _blank(self, **settings: object) -> Self:
        """Return an unfitted copy that has been given no start, and has these other settings."""
        cleared = {name: None for name in (*START_SETTINGS, "label_groups") if name in vars(self)}
        return self._unfitted()._publish(cleared | settings)

    # Inference.

    def score_samples(self, X: Data, **channels: Unpack[Channels]) -> np.ndarray:
        """Return each row's log-density, (n,), over its observed values.

        With `groups`, the rows of a group get equal shares of its log-density.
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
        """Return the average log-density of the rows."""
        model, data = self._bind_new(self._stream(X, sample_weight=sample_weight, **channels))
        return float(model.log_likelihood(data) / data.total_weight)

    def predict(
        self, X: Data, *, labels: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> np.ndarray:
        """Return each row's likeliest component, (n,). Any uniform noise is -1."""
        is_bare = labels is None and not channels
        if is_bare and (found := self._infer_few(X, "choices")) is not None:
            return found
        model, data = self._bind_new(self._stream(X, labels=labels, **channels))
        choices = likeliest_classes(model, data) if has_noise(model) else model.choices(data)
        return data.restored(choices)

    def predict_proba(
        self, X: Data, *, labels: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> np.ndarray:
        """Return each row's posterior over the components, (n, K), and then any uniform noise."""
        is_bare = labels is None and not channels
        if is_bare and (found := self._infer_few(X, "posteriors")) is not None:
            return found
        model, data = self._bind_new(self._stream(X, labels=labels, **channels))
        return data.restored(self._posteriors(model, data))

    def impute(self, X: Data, **channels: Unpack[Channels]) -> Data:
        """Return a copy of `X`, (n, D), with each missing value replaced by its expectation.

        A symbol's is the likeliest one. With `errors`, every value is replaced by the expected true
        one. A data frame comes back as one.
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
        """Draw rows, (n, D), and return them with their components, (n,), in component order.

        Given `covariates` or `groups`, a row is drawn for each of their rows, in that order, and
        a group's rows come from one component. Otherwise `n_samples` defaults to 1.
        `random_state` defaults to the model's. Given a `component`, all the rows come from that
        one. Otherwise some may be uniform noise, whose label is -1.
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
            bounds = gate.probabilities(inputs).cumsum(axis=1)
            components = (bounds <= rng.random((n, 1)) * bounds[:, -1:]).sum(axis=1)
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
        """Return Akaike's criterion; lower is better."""
        return self._criterion("aic", self._stream(X, sample_weight=sample_weight, **channels))

    def bic(
        self, X: Data, sample_weight: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> float:
        """Return the Bayesian information criterion; lower is better."""
        return self._criterion("bic", self._stream(X, sample_weight=sample_weight, **channels))

    def icl(
        self, X: Data, sample_weight: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> float:
        """Return the integrated completed likelihood, a BIC that also charges for overlap."""
        return self._criterion("icl", self._stream(X, sample_weight=sample_weight, **channels))

    def residuals(
        self,
        X: Data,
        *,
        discrete: str = "random",
        random_state: Seed = 0,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return normal pseudo-residuals: each value's quantile in its column, as a z-score.

        If the model is right, each column of them is standard normal.

        Parameters
        ----------
        X : array-like of shape (n, D)
        discrete : {"random", "middle"}
            Where to put a count or a symbol within its own probability. Only "random" makes the
            residuals exactly normal (Dunn and Smyth, 1996).
        random_state : int or Generator
            For "random".

        Returns
        -------
        ndarray of shape (n, D)
            NaN where a value is missing.
        """
        model, data = self._bind_new(self._read(X, **channels))
        data.require_exact("Residuals")
        if isinstance(model, TruncatedMixtureModel):
            raise ValueError("Residuals are not available for a truncated mixture.")
        weights = np.broadcast_to(model.point.weights, (len(data), model.n_components))
        if gate := model.point.gates.get("weights"):
            weights = gate.probabilities(gate.inputs(data))
        cells = Marginals(model.emission, data.values(), data.given_columns, weights)
        return data.restored(cells.residuals(discrete, random_state))

    def tail_probabilities(
        self, X: Data, *, n_draws: int = 100_000, random_state: Seed = 0
    ) -> np.ndarray:
        """Return the probability that a row of the model's is no likelier than each of these.

        Flagging the rows below 0.01 raises a false alarm on 1% of ordinary rows.

        Parameters
        ----------
        X : array-like of shape (n, D)
            A row with missing values is judged by the others.
        n_draws : int
            The rows drawn for comparison. No result is below ``1 / (1 + n_draws)``.
        random_state : int or Generator

        Returns
        -------
        ndarray of shape (n,)
        """
        model, data = self._bind_new(self._read(X))
        n_draws = require_draws(check_integer("n_draws", n_draws, 1), 3 * data.n_features)
        return tail_probabilities(model, data, n_draws, independent_generator(random_state))

    def goodness_of_fit(self, X: Data, sample_weight: ArrayLike | None = None) -> GoodnessOfFit:
        """Test latent classes against the table of the complete rows that they were fitted to.

        Returns
        -------
        GoodnessOfFit
            `g_squared`, Pearson's `chi_square`, `dof` and `p_value`.
        """
        return goodness_of_fit(*self._bind(self._read(X, sample_weight=sample_weight)))

    def standard_errors(
        self,
        X: Data,
        sample_weight: ArrayLike | None = None,
        *,
        method: str | None = None,
        clusters: ArrayLike | None = None,
        n_resamples: int = 499,
        random_state: Seed = None,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> StandardErrors:
        """Return the standard errors of the parameters, given the data that they were fitted to.

        Parameters
        ----------
        X, sample_weight, labels, covariates, groups, weight_kind
            As for `fit`.
        method : {"observed", "sandwich", "bootstrap"}, optional
            The observed information trusts the model, and the other two do not. The default is the
            first or, with `clusters` or sampling weights, the sandwich.
        clusters : array-like, optional
            The cluster of each row or group, where those of one cluster are not independent.
        n_resamples : int
            The number of fits in a bootstrap.
        random_state : int, Generator or RandomState, optional
            For a bootstrap. By default, the model's.

        Returns
        -------
        StandardErrors
            With the model's attributes, such as `weights_`, and `interval`.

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
        data = self._stream(X, sample_weight=sample_weight, labels=labels, **channels)
        return standard_errors(self, data, Request(method, clusters, n_resamples, random_state))

    def decompose(
        self, X: Data, responsibilities: ArrayLike, *, covariates: Any = None
    ) -> Decomposition:
        """Split the total log-likelihood into EM's lower bound and a KL divergence.

        Parameters
        ----------
        X : array-like of shape (n, D)
        responsibilities : array-like of shape (n, K)
            Any distribution q over the components of each row.
        covariates : data frame or array-like of shape (n, C), optional

        Returns
        -------
        Decomposition
            ``lower_bound`` is E_q[log p(x, k) - log q(k)], and ``kl`` is KL(q || posterior).
        """
        model, data = self._bind_new(self._read(X, covariates=covariates))
        if data.is_grouped:
            raise ValueError("decompose takes independent rows, not groups.")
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
        """The objective per row at each iteration, under scikit-learn's name."""
        view = self._view()
        return list(view.history_ / view._history_weights)

    @property
    def lower_bound_(self) -> float:
        """The last of `lower_bounds_`."""
        return (self.lower_bounds_ or [-np.inf])[-1]


def _ungated(model: MixtureModel) -> MixtureModel:
    """Return the plain mixture that has a model's weights at the covariates' means."""
    return MixtureModel.of(model.point.weights, model.emission)
