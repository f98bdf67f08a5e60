"""The base of the estimators whose model the EM loop fits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..data import Dataset
from ..data.checks import Seed, check_integer, check_random_state, check_threads
from ..em.loop import Run
from ..em.model import Estimable
from ..em.statistics import Statistics
from ..exceptions import DegenerateFitWarning, not_fitted, warn
from ..start.plan import Plan
from .attributes import Attribute, Cache
from .base import ABSENT, Estimator, check_columns

FIT_RECORD = (
    *("history_", "_history_weights", "converged_", "collapsed_", "n_iter_", "statistics_"),
    *("n_starts_", "n_agreeing_starts_"),
)

ModelType = TypeVar("ModelType", bound=Estimable)


class Limits(NamedTuple):
    """The iteration limit, the tolerance on the total, and the reporting interval (0: never)."""

    max_iter: int
    tol: float | None
    interval: int


class EMEstimator(Estimator, ABC, Generic[ModelType]):
    """An estimator that shows its model's parameters as the attributes listed in `_attributes`.

    Users may set or edit those attributes. If they have changed since the last call, they are
    checked and the model is rebuilt from them.
    """

    _attributes: ClassVar[Sequence[Attribute]] = ()
    _also_watched: ClassVar[tuple[str, ...]] = ()  # for edits, though a model can do without them
    # Attributes that follow from the parameters and get standard errors, with their ranges.
    _derived: ClassVar[Mapping[str, tuple[float, float]]] = {}

    n_components: int
    tol: float | None
    n_init: int
    accelerate: bool
    random_state: Seed
    progress: bool | None
    history_: np.ndarray
    _history_weights: np.ndarray  # the rows behind each entry, which differ between batches
    converged_: bool
    collapsed_: bool
    n_iter_: int
    n_starts_: int
    n_agreeing_starts_: int
    statistics_: Statistics

    # What each family provides, beside its table.

    @abstractmethod
    def _read_model(self) -> ModelType:
        """Check the attributes, and return their model."""

    @abstractmethod
    def _read_data(self, X: Any, lengths: ArrayLike | None, **channels: Any) -> Dataset:
        """Check the user's data."""

    @abstractmethod
    def _plan(self, data: Any, is_online: bool = False) -> Plan:
        """Work out how a fit of these data, or of the first batch, is to start."""

    @abstractmethod
    def _limits(self, data: Any) -> Limits:
        """Check and return the settings that end a fit."""

    def _check_settings(self) -> None:
        check_integer("n_components", self.n_components, 1)
        check_integer("n_init", self.n_init, 1)
        check_threads(self.n_threads)

    def _given_start(self) -> dict[str, Any]:
        """Return the attributes that a fit would start from."""
        is_kept = getattr(self, "warm_start", False) or getattr(self, "frozen", None)
        return {name: vars(self).get(name) for name in self._parameter_names} if is_kept else {}

    def _memory(self) -> int:
        """Return the number of rows at each sequence's start that the settings leave unscored."""
        return 0

    def _coded(self, data: Any) -> Any:
        """Return training data with the codes that a fit is to use for any symbols."""
        return data

    def _fit_together(self, grid: Sequence[dict[str, Any]], data: Dataset) -> list[Self] | None:
        """Return a fitted copy for each of some settings, if they can share one search."""
        return None

    def _is_satisfied(self, run: Run) -> bool:
        """Return whether a rule of the user's own finds that the run has converged."""
        return False

    # Between the attributes and the model.

    @property
    def _parameter_names(self) -> list[str]:
        return [row.name for row in self._attributes if row.is_needed]

    @classmethod
    def _schema(cls) -> set[str]:
        return super()._schema() | {row.name for row in cls._attributes}

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self).pop("_cache", None)
        if name.endswith("_") and name in self._parameter_names:
            vars(self).pop("statistics_", None)  # they would pull online EM back to the old values
        super().__setattr__(name, value)

    def __sklearn_is_fitted__(self) -> bool:
        return all(vars(self).get(name) is not None for name in self._parameter_names)

    def _cached(self, attributes: dict[str, Any]) -> Cache:
        """Return the model of these attributes, which are or were this estimator's."""
        if cache := attributes.get("_cache"):
            if not cache.has_same_parameters(attributes):
                attributes.pop("statistics_", None)
            elif not cache.members or cache.has_same_settings(attributes):
                return cache
        view = self._view(attributes)
        names = view._parameter_names
        if unset := [name for name in names if attributes.get(name) is None]:
            raise not_fitted(self, f"Call fit, or set {', '.join(unset)}")
        view._check_settings()
        cache = Cache(view._read_model(), [*names, *self._also_watched], attributes)
        attributes["_cache"] = cache
        return cache

    def _model(self) -> ModelType:
        return self._cached(vars(self)).model  # type: ignore[return-value]

    def _bind(self, data: Any) -> tuple[ModelType, Any]:
        """Return the model, and the data checked against it and arranged for it."""
        attributes = self.__dict__  # a fit in another thread may put others in their place
        model: Any = self._cached(attributes).model
        check_columns(self, attributes, data, model.n_features)
        model = self._for_data(model, data)
        return model, model.arrange(data)

    def _for_data(self, model: ModelType, data: Any) -> ModelType:
        """Return the same parameters in the kind of model that these data call for."""
        return model

    def _bind_new(self, data: Any) -> tuple[ModelType, Any]:
        """Do as `_bind`, for data that are only scored, and so may have symbols that are new."""
        return self._bind(data)

    def _as_latent(self, raw: Dataset) -> tuple[Any, Dataset, Callable[[Any], ModelType] | None]:
        """Return the model as a mixture or an HMM, its data, and any way back to its own kind."""
        return *self._bind(raw), None

    def _labelling(self) -> Callable[[ModelType], ModelType]:
        """Return a function that reorders a similar model's components to match this one's."""
        raise NotImplementedError

    def _shown(self, model: ModelType) -> dict[str, object]:
        """Return the attributes that show a model."""
        return {row.name: row.get(model) for row in self._attributes}

    def _adopt(self, model: ModelType, **others: object) -> Self:
        """Publish a model that was made under the present settings, with other attributes."""
        attributes = self._shown(model) | others
        cache = Cache(model, [*self._parameter_names, *self._also_watched], attributes)
        return self._publish(attributes | {"_cache": cache})

    def _with_model(self, model: ModelType, **others: object) -> Self:
        """Return a copy that has this model, and no record of a fit."""
        twin = self._view()._publish(dict.fromkeys([*FIT_RECORD, "_cache", "monitor_"], ABSENT))
        return twin._publish({"n_components": model.n_components, **twin._shown(model), **others})

    def _given(self, **attributes: object) -> Self:
        """Set the attributes of a new estimator, check them, and put them in their usual form."""
        return self._adopt(self._publish(attributes)._model())

    def _generator(self, random_state: Seed) -> np.random.Generator:
        """Return a generator for a seed that defaults to the estimator's."""
        return check_random_state(self.random_state if random_state is None else random_state)

    # EM, a step at a time.

    def _report(self, model: ModelType, statistics: Statistics, data: Any) -> bool:
        """Warn of whatever is degenerate. Return whether a component has collapsed."""
        findings, collapsed = model.diagnose(statistics, data)
        for finding in findings:
            warn(finding, DegenerateFitWarning)
        return collapsed

    def _accumulate(self, raw: Any) -> Statistics:
        view = self._view()
        model, data = view._bind(raw)
        return model.expect(data).with_origin(view._cached(vars(view)).digest)

    def update(self, statistics: Statistics) -> Self:
        """Do one M-step: replace the parameters with those that the statistics imply.

        Parameters
        ----------
        statistics : Statistics
            The result of `accumulate` with the current parameters, or the sum of several.

        Returns
        -------
        self
            The updated model.
        """
        model = self._model()
        if not isinstance(statistics, Statistics):
            raise TypeError(f"update takes what accumulate returns, not {type(statistics)}.")
        model = model.updated(statistics)
        statistics.require_origin(self._cached(vars(self)).digest)
        self._report(model, statistics, None)
        return self._adopt(model, statistics_=statistics)

    def aligned_to(self, other: "EMEstimator") -> Self:
        """Return a copy whose components, states or factors are ordered to match another model's.

        Their order is arbitrary, so use this before comparing two fits.

        Parameters
        ----------
        other : estimator
            A fitted model with the same size and columns, such as a fit to an earlier period.

        Returns
        -------
        estimator
            A reordered copy, which describes the same distribution as this model.

        Examples
        --------
        >>> build = fastem.GaussianMixture.from_parameters
        >>> before = build([0.5, 0.5], [[0], [10]], [1, 1], "spherical")
        >>> after = build([0.5, 0.5], [[11], [1]], [1, 1], "spherical")
        >>> after.aligned_to(before).means_.ravel()
        array([ 1., 11.])
        """
        view = self._view()
        if not isinstance(other, EMEstimator):
            raise ValueError(f"other must be a fitted model of fastem's, not {other!r}.")
        other, advice = other._view(), "Fit both with the same n_components and columns."
        shapes = [
            (own._model().n_components, own._model().n_features or vars(own).get("n_features_in_"))
            for own in (view, other)
        ]
        for unit, mine, theirs in zip(("n_components", "the columns"), *shapes, strict=True):
            if mine != theirs and None not in (mine, theirs):
                raise ValueError(f"The models differ in {unit}: {mine} and {theirs}. {advice}")
        names = [list(vars(own).get("feature_names_in_", ())) for own in (view, other)]
        if min(map(len, names)) > 1 and names[0] != names[1]:
            raise ValueError(
                f"The models differ in the columns: {names[0]} and {names[1]}. {advice}"
            )
        record = {name: vars(view).get(name, ABSENT) for name in FIT_RECORD}
        return view._with_model(view._aligned(other), **record | {"statistics_": ABSENT})

    def _aligned(self, other: Any) -> ModelType:
        """Return the model, in the order of a fitted estimator that has the same size."""
        raise NotImplementedError(
            f"{type(self).__name__} cannot be aligned. To keep the order from one fit to the "
            "next, use warm_start=True."
        )

    def _criterion(self, name: str, raw: Dataset) -> float:
        """Return "aic", "bic" or "icl", for which lower is better, or a posterior's "evidence"."""
        raw.ask_about_weights()
        if name == "evidence":
            model, data = self._bind(raw)
            return float(model.expect(data).log_likelihood + model.log_prior)
        model, data = self._bind_new(raw)
        log_likelihood = model.log_likelihood(data, best_only=name == "icl")
        return penalized(name, log_likelihood, model.n_parameters, data)

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters."""
        return self._model().n_parameters

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags(
            estimator_type="density_estimator",
            target_tags=TargetTags(required=False),
            input_tags=InputTags(allow_nan=True),
        )


def penalized(name: str, log_likelihood: float, n_parameters: int, data: Any) -> float:
    """Return "aic", "bic" or, given the log-likelihood of the best hidden choices, "icl"."""
    price = 2 if name == "aic" else np.log(data.total_weight / data.nat)
    return float(price * n_parameters - 2 * log_likelihood / data.nat)


Fitted = TypeVar("Fitted", bound=EMEstimator)
