"""A whole fit: plan, start, iterate, report, and publish the result."""

from typing import Any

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
    estimator._check_settings()
    raw = estimator._coded(raw)
    max_iter, tol, interval = estimator._limits(raw)
    rng, columns = check_random_state(estimator.random_state), columns_of(raw)
    keeper = None if checkpoint is None else Checkpoint(checkpoint, _description(estimator, raw))
    plan = estimator._plan(raw, **plan_options)

    def data_for(start: Estimable) -> Any:
        is_small = tol is None and start.size(plan.data) < SMALL_PROBLEM
        is_single = isinstance(plan.data, Dataset) and plan.data.dtype is np.float32
        return plan.data.replace(dtype=np.float64) if is_small and is_single else plan.data

    def present(model: Estimable) -> EMEstimator:
        return estimator._with_model(model, **columns)

    def observe(run: Run) -> bool:
        run.converged = estimator._is_satisfied(run) or run.converged
        if keeper:
            keeper.note(attempt, run, best, rng, len(run.history) >= max_iter)
        progress.iterated(run)
        return bool(callback) and notify(callback, run, present)

    first, resumed, best = keeper.resume(data_for, rng, max_iter) if keeper else (0, None, None)
    n_iter = max_iter if tol is not None and tol <= 0 else None
    # After a product, BLAS's threads would spin through the next pass and take its cores.
    with (
        serial_blas_for(plan.matrix_size),
        Progress(type(estimator).__name__, estimator.progress, interval, n_iter) as progress,
    ):
        for attempt in range(first, estimator.n_init if plan.is_random else 1):
            if resumed and attempt == first:
                run = resumed
            else:
                start, is_near = plan.start(rng), False
                if tol is None and estimator.accelerate and max_iter:
                    start, is_near = plan.approach(start, rng)
                run = Run(start, data_for(start), estimator.accelerate, keeper is not None)
                run.is_near = is_near
                if plan.searches:
                    run.n_starts, run.n_agreeing = plan.searches[-1][1:3]
            run.iterate(max_iter, tol, observe, run.history[-1] if run.history else plan.previous)
            if keeper and run.interrupted:
                keeper.note(attempt, run, best, rng, True)
            best = run if best is None else _better(run, best)
            if run.interrupted:
                break

    assert best is not None
    statistics = best.statistics if best.history else None
    if (model := plan.finish(best.model, best.converged)) is not best.model:
        statistics = model.expect(best.data)
    best.report(max_iter, tol)
    if statistics is not None and not statistics.outlives_parameters:
        statistics.with_origin("the parameters before the last update")
    return estimator._adopt(
        model,
        **columns,
        **record_of(best, raw),
        collapsed_=statistics is not None and estimator._report(model, statistics, best.data),
        statistics_=ABSENT if statistics is None else statistics,
    )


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


def _better(run: Run, best: Run) -> Run:
    """Return the better of two finished runs, which then counts the starts behind both."""
    if not run.history:
        return best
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
