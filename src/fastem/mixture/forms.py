"""Fitting the candidates of a selection among many covariance forms together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..data import Dataset
from ..data.checks import check_random_state
from ..em.loop import Run
from ..estimator.base import columns_of
from ..estimator.fit import record_of
from ..inference.stack import can_stack
from ..inference.stack_runs import finish
from ..parameters.covariances import PLAIN_FORMS
from ..start.climbing import FAILED
from ..start.forms import search_forms

VARIED = {"n_components", "covariance_type"}
INCIDENTAL = {"random_state", "n_threads", "progress", "max_iter", "tol"}
FEWEST_SIZES = 4  # a smaller grid can afford each candidate its own search
MOST_COMPONENTS = 20  # the cost of the shared search grows as the cube of the largest size
# In one candidate's pass. With five sizes, the shared search takes 2 s for each 10,000 rows of four
# columns. Separate searches take over 20 s, but on samples, so they catch up at about this work.
MOST_WORK = 3e6


def fit_forms(estimator: Any, grid: Sequence[Mapping[str, Any]], raw: Dataset) -> list[Any] | None:
    """Return a fitted `GaussianMixture` for each of some settings, if they can share a search."""
    if set(grid[0]) != VARIED or not set(estimator._repr_members()) <= VARIED | INCIDENTAL:
        return None
    blank = estimator._unfitted()

    def variant(settings: Mapping[str, Any]) -> Any:
        fresh = blank._view(vars(blank) | settings)
        fresh._check_settings()
        return fresh

    copies = list(map(variant, grid))
    forms, sizes = (
        list({str(own.covariance_type): 0 for own in copies}),
        {own.n_components for own in copies},
    )
    max_iter, tol, _ = estimator._limits(raw)
    is_wide = len(forms) > len(PLAIN_FORMS) and len(sizes) >= FEWEST_SIZES
    if not (is_wide and max_iter and max(sizes) <= min(MOST_COMPONENTS, len(raw) // 2)):
        return None
    largest = [variant({"covariance_type": form, "n_components": max(sizes)}) for form in forms]
    templates = [own._assemble("", None, own._starting_emission(raw)) for own in largest]
    if not all(can_stack(own, raw, MOST_WORK) for own in templates):
        return None
    data, runs = raw.replace(dtype=np.float64), {}
    likes = [own.replace(emission=own.emission.prepare(raw, max(sizes))) for own in templates]
    try:
        rng = check_random_state(blank.random_state)
        stacks = search_forms([own.emission for own in likes], data, max(sizes), rng)
        for size in sizes:
            stack = stacks[size - 1].sorted()
            runs[size] = [Run(stack.member(i, like), data) for i, like in enumerate(likes)]
            finish(runs[size], stack, max_iter, [(tol, None)] * len(likes))
    except FAILED:  # fit them one at a time instead, so that the one that fails can be skipped
        return None
    for own in copies:
        run = runs[own.n_components][forms.index(own.covariance_type)]
        own._adopt(
            run.model,
            **columns_of(raw),
            **record_of(run, raw),
            collapsed_=own._report(run.model, run.statistics, data),
            statistics_=run.statistics.with_origin("the parameters before the last update"),
        )
    return copies
