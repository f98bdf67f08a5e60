"""Stepwise online EM, for mixtures and HMMs."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ..data import Dataset
from ..data.checks import check_number, check_random_state
from ..em.statistics import Statistics
from ..exceptions import ImpossibleDataError
from ..inference.model import LatentModel
from ..inference.posteriors import as_prior, with_priors_of
from ..parameters.tree import kinds
from ..start.online import is_movable, is_novel, rearranged
from .base import columns_of
from .symbols import SymbolEstimator
from .threads import with_blas_alike

STEP_DECAY = 0.7  # online EM converges for exponents in (0.5, 1]
ASSUMED_ROWS = 100  # that each component is taken to have seen, if its parameters were given

Fitted = TypeVar("Fitted", bound=SymbolEstimator)

# Takes the model, a batch, and the statistics of the earlier ones. Returns what the batch is to
# add to those, and its objective.
BatchStep = Callable[[LatentModel, Dataset, Statistics | None], tuple[Statistics, float]]


def batch_statistics(
    model: LatentModel, data: Dataset, past: Statistics | None
) -> tuple[Statistics, float]:
    """Do the E-step on a batch."""
    try:
        statistics = (model.receptive(past) if past else model).expect(data)
    except ImpossibleDataError:
        if not past:  # the user gave these parameters, so their zeros are intended
            raise
        # A sparse prior or an older file may hold zeros for what earlier batches lacked.
        statistics = model.smoothed().expect(data)
    return statistics, statistics.log_likelihood + model.log_prior


@with_blas_alike
def partial_fit(estimator: Fitted, raw: Dataset, step: float | None) -> Fitted:
    """Learn from one more batch, whose share in the running statistics is `step`."""
    if step is not None:
        check_number("step", step, 0, 1)
    is_first = "statistics_" not in vars(estimator) and not estimator.__sklearn_is_fitted__()
    if is_first:
        estimator._check_settings()
        raw = estimator._coded(raw)
        plan = estimator._plan(raw, is_online=True)
        model, data = plan.start(check_random_state(estimator.random_state)), plan.data
    else:
        model, data = estimator._bind(raw := estimator._recoded(raw))
    assert isinstance(model, LatentModel)
    past, weights = vars(estimator).get("statistics_"), vars(estimator).get("_history_weights", [])
    learn: BatchStep = getattr(estimator, "_batch_statistics", batch_statistics)
    statistics, objective = learn(model, data, past)
    if past:
        # For a posterior every row counts alike, so that a batch's posterior is the next's prior.
        total, decay = past.weight + statistics.weight, 1 if model.is_variational else STEP_DECAY
        step = (statistics.weight / total) ** decay if step is None else step
        older, moved = past * ((1 - step) * total / past.weight), None
        if 0 < step < 1 and is_novel(statistics, past, data, model) and is_movable(model, data):
            rng = check_random_state(estimator.random_state)
            moved = rearranged(model, raw, older, step * total, rng)
        model, statistics = moved or (
            model,
            statistics * (step * total / statistics.weight) + older,
        )

    record = columns_of(raw) if is_first else {}
    if past or is_first:
        model = model.maximize(statistics)
        record |= {
            "collapsed_": estimator._report(model, statistics, None),
            "statistics_": statistics,
        }
    else:
        model, record["collapsed_"] = _nudged(model, statistics, step, np.sum(weights)), False
    history = np.append(vars(estimator).get("history_", []), objective)
    record |= {"history_": history, "_history_weights": np.append(weights, raw.total_weight)}
    return estimator._adopt(model, **record, n_iter_=len(history), converged_=False)


def _nudged(
    model: LatentModel, statistics: Statistics, step: float | None, n_seen: float
) -> LatentModel:
    """Take an online step from parameters that were given or edited, and so have no statistics."""
    K, weight = model.n_components, statistics.weight
    if model.is_variational:  # a posterior already counts the rows that it has seen
        if step is not None:
            raise ValueError(
                "step needs the statistics of earlier batches, and this model has none. Leave "
                "step out."
            )
        return with_priors_of(as_prior(model).maximize(statistics), model)
    if step is None:
        step = (weight / (ASSUMED_ROWS * K + n_seen + weight)) ** STEP_DECAY
    relevance = weight * (1 - step) / max(step, 1e-100) / K
    return model.adapted(statistics, relevance, model.point.nameable, list(kinds(model.emission)))
