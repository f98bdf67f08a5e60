"""A whole fit: plan, start, iterate, report, and publish the result."""

from inspect import Parameter
from typing import Any, Generic

import numpy as np

from .._core.blas import serial_blas_for
from ..data import Dataset
from ..data.checks import check_random_state
from ..data.checksums import fingerprint
from ..em.checkpoint import Checkpoint
from ..em.loop import Callback, Run, notify
from ..em.model import Estimable
from ..em.progress import Progress
from ..start.climbing import is_better
from ..storage.files import FilePath, digest
from .base import ABSENT, columns_of
from .em import EMEstimator, Fitted
from .threads import on_threads_of, with_blas_alike

SMALL_PROBLEM = 4e6  # as `Model.size` counts; float32 would save it no time worth the noise
INCIDENTAL = ("max_iter", "n_iter", "n_threads", "progress", "verbose", "verbose_interval")


class Fitting(Generic[Fitted]):
    """One fit: its checked settings and plan, and the publishing of its best run."""

    def __init__(self, estimator: Fitted, raw: Any, **plan_options: Any) -> None:
        estimator._check_settings()
        self.estimator, self.raw = estimator, estimator._coded(raw)
        self.max_iter, self.tol, self.interval = estimator._limits(self.raw)
        self.rng = check_random_state(estimator.random_state)
        self.plan = estimator._plan(self.raw, **plan_options)
        self.n_attempts = estimator.n_init if self.plan.is_random else 1

    def data_for(self, start: Estimable) -> Any:
        """Return the arranged data, in the precision in which to iterate from a start."""
        data = self.plan.data
        is_single = isinstance(data, Dataset) and data.dtype is np.float32
        is_small = is_single and self.tol is None and start.size(data) < SMALL_PROBLEM
        return data.replace(dtype=np.float64) if is_small else data

    def run_from(self, start: Estimable, is_recorded: bool = False) -> Run:
        """Return the run from the start that the plan gave last."""
        accelerate, is_near = self.estimator.accelerate, False
        if self.tol is None and accelerate and self.max_iter and not self.plan.is_stackable:
            start, is_near = self.plan.approach(start, self.rng)
        run = Run(start, self.data_for(start), accelerate, is_recorded)
        run.is_near = is_near
        if self.plan.searches:
            run.n_starts, run.n_agreeing = self.plan.searches[-1][1:3]
        return run

    def conclude(self, best: Run) -> Fitted:
        """Report on the best run, and publish its model."""
        estimator, statistics = self.estimator, best.statistics if best.history else None
        if (model := self.plan.finish(best.model, best.converged)) is not best.model:
            statistics = model.expect(best.data)
        best.report(self.max_iter, self.tol)
        if statistics is not None and not statistics.outlives_parameters:
            statistics.with_origin("the parameters before the last update")
        return estimator._adopt(
            model,
            **columns_of(self.raw),
            **record_of(best, self.raw),
            collapsed_=statistics is not None and estimator._report(model, statistics, best.data),
            statistics_=ABSENT if statistics is None else statistics,
        )


@on_threads_of("estimator")
@with_blas_alike
def fit(
    estimator: Fitted,
    raw: Any,
    callback: Callback | None = None,
    checkpoint: FilePath | None = None,
    **plan_options: Any,
) -> Fitted:
    """Fit the estimator to checked data. It changes only in the last step."""
    return complete(Fitting(estimator, raw, **plan_options), callback, checkpoint)


def complete(
    fitting: Fitting[Fitted], callback: Callback | None = None, checkpoint: FilePath | None = None
) -> Fitted:
    """Run each of a fit's attempts to its end, and publish the best."""
    estimator, raw, plan, rng = fitting.estimator, fitting.raw, fitting.plan, fitting.rng
    max_iter, tol = fitting.max_iter, fitting.tol
    keeper = None
    if checkpoint is not None:
        defaults = {
            n: digest(v) for n, v in estimator._defaults().items() if v is not Parameter.empty
        }
        keeper = Checkpoint(checkpoint, _description(estimator, raw), defaults)

    def present(model: Estimable) -> EMEstimator:
        return estimator._with_model(model, **columns_of(raw))

    def observe(run: Run) -> bool:
        run.converged = estimator._is_satisfied(run) or run.converged
        if keeper:
            keeper.note(attempt, run, best, rng, len(run.history) >= max_iter)
        progress.iterated(run)
        return bool(callback) and notify(callback, run, present)

    first, resumed, best = (
        keeper.resume(fitting.data_for, rng, max_iter) if keeper else (0, None, None)
    )
    name, n_iter = type(estimator).__name__, max_iter if tol is not None and tol <= 0 else None
    # After a product, BLAS's threads would spin through the next pass and take its cores.
    with (
        serial_blas_for(plan.matrix_size),
        Progress(name, estimator.progress, fitting.interval, n_iter) as progress,
    ):
        for attempt in range(first, fitting.n_attempts):
            if resumed and attempt == first:
                run = resumed
            else:
                run = fitting.run_from(plan.start(rng), keeper is not None)
            run.iterate(max_iter, tol, observe, plan.previous)
            if keeper and run.interrupted:
                keeper.note(attempt, run, best, rng, True)
            best = better(run, best)
            if run.interrupted:
                break

    assert best is not None
    return fitting.conclude(best)


def record_of(run: Run, raw: Any) -> dict[str, object]:
    """Return the attributes that tell the course of a finished run."""
    return {
        "history_": np.array(run.history),
        "_history_weights": np.full(len(run.history), float(raw.total_weight)),
        "n_iter_": len(run.history),
        "converged_": bool(run.converged),
        "n_starts_": run.n_starts,
        "n_agreeing_starts_": run.n_agreeing,
    }


def better(run: Run, best: Run | None) -> Run:
    """Return the better of two finished runs, which then counts the starts behind both."""
    if best is None or not run.history:
        return best or run
    winner, loser = (run, best) if is_better(run, best) else (best, run)
    winner.n_starts += loser.n_starts
    winner.n_agreeing += 0 if is_better(winner, loser) else loser.n_agreeing
    return winner


def _description(estimator: EMEstimator, raw: Any) -> dict[str, str]:
    """Return a digest of each thing that decides the course of a fit."""
    settings = estimator.get_params(deep=False)
    settings = {name: value for name, value in settings.items() if name not in INCIDENTAL}
    if not isinstance(estimator.random_state, int | np.integer):  # its state is in the checkpoint
        settings["random_state"] = None
    settings = {"the kind of model": type(estimator).__name__, **settings}
    settings["the start"] = estimator._given_start()
    settings["the size of the data"] = raw.n_features, f"{raw.total_weight:.9g}"
    if isinstance(raw, Dataset):  # in float32, the objective alone would miss a few wrong rows
        settings["the data"] = fingerprint(raw)
    return {name: digest(value) for name, value in settings.items()}
