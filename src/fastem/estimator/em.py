"""What every estimator does: fit its parameters, at once or batch by batch, and report."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from .._core.blas import serial_blas_for
from ..data import Dataset
from ..data.checks import (
    Seed,
    check_integer,
    check_names,
    check_number,
    check_random_state,
    check_threads,
)
from ..data.checksums import fingerprint
from ..em.checkpoint import Checkpoint
from ..em.loop import Callback, Run, notify
from ..em.progress import Progress
from ..em.statistics import Statistics
from ..exceptions import (
    DegenerateFitWarning,
    ImpossibleDataError,
    warn,
)
from ..start.halving import MARGIN, merit
from ..start.plan import Plan
from ..storage.files import FilePath, digest
from .holder import ModelHolder
from .threads import on_own_threads, with_blas_alike

ASSUMED_FRAMES = 100  # behind each component of a model that was given, not fitted
CHEAP_PASS = 3e6  # vector operations; float32 would save such a fit no time worth its noise
INCIDENTAL = ("max_iter", "n_iter", "n_threads", "progress", "verbose", "verbose_interval")


class Estimator(ModelHolder):
    """The public face of a `Model`."""

    _step_decay = 0.7  # online EM converges for exponents in (0.5, 1]

    tol: float | None
    n_init: int
    accelerate: bool
    random_state: Seed
    progress: bool | None

    history_: np.ndarray
    _history_weights: np.ndarray  # the frames behind each entry, which differ between batches
    converged_: bool
    collapsed_: bool
    n_iter_: int

    # What each family provides.

    @abstractmethod
    def _read_data(self, X: Any, lengths: Any = None, sample_weight: Any = None) -> Dataset:
        """Check the user's data."""

    @abstractmethod
    def _plan(self, data: Dataset) -> Plan:
        """Work out how a fit of these data is to start."""

    @abstractmethod
    def _limits(self, data: Dataset) -> tuple[int, float | None, int]:
        """Return the most iterations, the tolerance in nats, and the interval between reports."""

    def _check_size(self) -> None:
        check_integer("n_components", self.n_components, 1)

    def _check_settings(self) -> None:
        self._check_size()
        check_integer("n_init", self.n_init, 1)
        check_threads(self.n_threads)

    # Fitting.

    @on_own_threads
    @with_blas_alike
    def _fit(
        self, raw: Dataset, callback: Callback | None = None, checkpoint: FilePath | None = None
    ) -> Self:
        self._check_settings()
        max_iter, tol, interval = self._limits(raw)
        rng = check_random_state(self.random_state)
        keeper = None
        if checkpoint is not None:
            keeper = Checkpoint(checkpoint, self._description(raw))
        plan = self._plan(raw)

        def prepared(start: Any) -> Any:
            is_cheap = tol is None and start.work(plan.data) < CHEAP_PASS
            return plan.precise_data() if is_cheap else plan.data

        def present(model: Any) -> Estimator:
            twin = self._with_model(model)
            twin._write_columns(raw)
            return twin

        def observe(ascent: Run) -> bool:
            if keeper:
                keeper.note(attempt, ascent, best, rng, len(ascent.history) >= max_iter)
            progress.iterated(ascent)
            return notify(callback, ascent, present) if callback else False

        previous: float | None
        first, resumed, best = keeper.resume(prepared, rng, max_iter) if keeper else (0, None, None)
        n_iter = max_iter if tol is not None and tol <= 0 else None
        # After a product, BLAS's threads would spin through the next pass and take its cores.
        with (
            serial_blas_for(plan.matrix_size),
            Progress(type(self).__name__, self.progress, interval, n_iter) as progress,
        ):
            for attempt in range(first, self.n_init if plan.is_random else 1):
                if resumed and attempt == first:
                    ascent, previous = resumed, resumed.history[-1]
                else:
                    start, previous = plan.start(rng, progress.searching), plan.previous
                    ascent = Run(start, prepared(start), self.accelerate, keeper is not None)
                ascent.iterate(max_iter, tol, observe, previous)
                if keeper and ascent.interrupted:
                    keeper.note(attempt, ascent, best, rng, True)
                if best is None or (
                    max_iter and merit(ascent) > merit(best) + MARGIN * ascent.data.nat
                ):
                    best = ascent
                if ascent.interrupted:
                    break
        assert best is not None
        model: Any = best.model
        statistics = best.statistics if best.history else None
        if (model := plan.finish(model, best.converged)) is not best.model:
            statistics = model.expect(best.data)

        best.report(max_iter, tol)
        collapsed = statistics is not None and self._report(model, statistics, best.data)
        self._write_columns(raw)
        self._write_model(model)
        self.history_, self.n_iter_ = np.array(best.history), len(best.history)
        self._history_weights = np.full(self.n_iter_, float(raw.total_weight))
        self.converged_, self.collapsed_ = bool(best.converged), collapsed
        vars(self).pop("statistics_", None)
        if statistics is not None:
            self.statistics_ = statistics
            if not statistics.outlives_parameters:
                statistics.with_origin("the parameters before the last update")
        self._remember(model)
        return self

    def _given_start(self) -> dict[str, Any]:
        """Return the attributes that a fit would start from."""
        is_kept = getattr(self, "warm_start", False) or getattr(self, "frozen", None)
        return {name: vars(self).get(name) for name in self._parameter_names} if is_kept else {}

    def _description(self, raw: Dataset) -> dict[str, str]:
        """Return a digest of each thing that decides the course of a fit."""
        settings = self.get_params(deep=False)
        settings = {name: value for name, value in settings.items() if name not in INCIDENTAL}
        if not isinstance(self.random_state, int | np.integer):  # its state is in the checkpoint
            settings["random_state"] = None
        settings = {"the kind of model": type(self).__name__, **settings}
        settings["the start"] = self._given_start()
        settings["the size of the data"] = raw.n_features, f"{raw.total_weight:.9g}"
        if isinstance(raw, Dataset):  # in float32, the objective alone would miss a few wrong rows
            settings["the data"] = fingerprint(raw)
        return {name: digest(value) for name, value in settings.items()}

    @staticmethod
    def _report(model: Any, statistics: Statistics, data: Dataset | None) -> bool:
        """Warn of whatever is degenerate. Return whether a component has collapsed."""
        findings, collapsed = model.diagnose(statistics, data)
        for finding in findings:
            warn(finding, DegenerateFitWarning)
        return collapsed

    def update(self, statistics: Statistics) -> Self:
        """Do the M-step, in place.

        Parameters
        ----------
        statistics : Statistics
            From `accumulate` under the present parameters, or a sum of several such.

        Returns
        -------
        self
        """
        model = self._model()
        if not isinstance(statistics, Statistics):
            raise TypeError(f"update takes what accumulate returns, not {type(statistics)}.")
        model = model.updated(statistics)
        statistics.require_origin(self._origin())
        self._report(model, statistics, None)
        self._write_model(model)
        self.statistics_ = statistics
        self._remember(model)
        return self

    def _accumulate(self, raw: Dataset) -> Statistics:
        model, data = self._bind(raw)
        return model.expect(data).with_origin(self._origin())

    @with_blas_alike
    def _partial_fit(self, raw: Dataset, step: float | None) -> Self:
        if step is not None:
            check_number("step", step, 0, 1)
        is_first = "statistics_" not in vars(self) and not self.__sklearn_is_fitted__()
        if is_first:
            self._check_settings()
            plan = self._plan(raw)
            plan.is_online = True
            model, data = plan.start(check_random_state(self.random_state), lambda: None), plan.data
        else:
            model, data = self._bind(raw)
        past = vars(self).get("statistics_")
        statistics, objective = self._batch_statistics(model, data)
        if past:
            total = past.weight + statistics.weight
            step = (statistics.weight / total) ** self._step_decay if step is None else step
            statistics = statistics * (step * total / statistics.weight) + past * (
                (1 - step) * total / past.weight
            )
        has_record = bool(past) or is_first
        model = model.maximize(statistics) if has_record else self._nudged(model, statistics, step)
        collapsed = has_record and self._report(model, statistics, None)
        if is_first:
            self._write_columns(raw)
        self._write_model(model)
        self.converged_, self.collapsed_ = False, collapsed
        if has_record:
            self.statistics_ = statistics
        self.history_ = np.append(vars(self).get("history_", []), objective)
        self._history_weights = np.append(vars(self).get("_history_weights", []), raw.total_weight)
        self.n_iter_ = len(self.history_)
        self._remember(model)
        return self

    def _batch_statistics(self, model: Any, data: Dataset) -> tuple[Statistics, float]:
        """Return what one batch is to add to the running statistics, and its objective."""
        past = vars(self).get("statistics_")
        try:
            statistics = (model.receptive(past) if past else model).expect(data)
        except ImpossibleDataError:  # earlier batches may just not have had this value
            statistics = model.smoothed().expect(data)
        return statistics, statistics.log_likelihood + model.log_prior

    def _nudged(self, model: Any, statistics: Statistics, step: float | None) -> Any:
        """Take an online step from parameters that no statistics stand behind."""
        K, weight = model.n_components, statistics.weight
        if step is None:
            seen = ASSUMED_FRAMES * K + np.sum(vars(self).get("_history_weights", 0))
            step = (weight / (seen + weight)) ** self._step_decay
        relevance = weight * (1 - step) / max(step, 1e-100) / K
        return model.adapted(statistics, relevance, [*model.emission.parameters, *model.own_names])

    def _adapt(self, raw: Dataset, relevance: float, parameters: Any, n_iter: int) -> Self:
        check_number("relevance", relevance)
        prior, data = self._bind(raw)
        known = list(prior.emission.parameters)
        default = "means" if "means" in known else known
        names = check_names("parameters", parameters or default, known + prior.own_names)
        adapted = prior
        for _ in range(check_integer("n_iter", n_iter, 1)):
            adapted = prior.adapted(adapted.expect(data), relevance, names)
        return self._with_model(adapted)

    def _criterion(self, name: str, raw: Dataset) -> float:
        """Return "aic", "bic" or "icl"; lower is better."""
        model, data = self._bind(raw)
        log_likelihood = model.log_likelihood(data, best_only=name == "icl")
        price = 2 if name == "aic" else np.log(data.total_weight / data.nat)
        return float(price * model.n_parameters - 2 * log_likelihood / data.nat)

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
