"""Fitting the candidates of a selection, so that their likelihoods can be compared."""

import copy
import itertools
import math
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from typing import Any

from .._core.blas import serial_blas_for
from ..data import Dataset
from ..data.checks import check_random_state
from ..em.loop import Run
from ..exceptions import CollapseError, concerning
from ..inference.model import LatentModel
from ..parameters.covariances import ALL_FORMS
from .em import EMEstimator
from .fit import fit, record_of
from .nesting import embedded, is_nested

Settings = dict[str, Any]

# In the model's coordinates, which have no units. Copies of a component are a saddle point, which
# EM leaves slowly; a nudge of 0.1 deviations costs 0.005 nats a row, and is soon made up.
NUDGE = 0.1
SAME = 1e-6  # log-likelihoods that differ by less than this count as equal
MOST_CANDIDATES = 10_000  # all are kept, fitted, and each is compared with every smaller one


@dataclass(eq=False)
class Candidate:
    """A fitted estimator, its settings among those tried, and its total log-likelihood."""

    settings: Settings
    fitted: EMEstimator
    log_likelihood: float

    @classmethod
    def of(cls, settings: Settings, fitted: EMEstimator, raw: Dataset) -> "Candidate":
        """Score a fitted estimator."""
        model, data = fitted._bind(raw)
        return cls(settings, fitted, float(model.log_likelihood(data)))

    @property
    def model(self) -> LatentModel | None:
        """Its model, if that is a mixture or an HMM, and has been iterated."""
        model = self.fitted._model()
        return model if isinstance(model, LatentModel) and self.fitted.n_iter_ else None


def settings_to_try(grid: Settings) -> dict[str, list[Any]]:
    """Return each setting's values as a list, unless there are none or too many combinations."""
    choices, sizes = {}, {}
    for name, item in grid.items():
        values = item if isinstance(item, Iterable) and not isinstance(item, str) else [item]
        if name.endswith("covariance_type") and isinstance(item, str) and item == "all":
            values = ALL_FORMS
        choices[name] = list(itertools.islice(values, MOST_CANDIDATES + 1))
        sizes[name] = len(values if isinstance(values, Sized) else choices[name])
    if not all(sizes.values()):
        raise ValueError("Each setting needs at least one value to try, but one list is empty.")
    if (total := math.prod(sizes.values())) > MOST_CANDIDATES:
        listed = ", ".join(f"{size:,} of {name}" for name, size in sizes.items())
        raise ValueError(
            f"There are at least {total:,} candidates ({listed}), but select fits at most "
            f"{MOST_CANDIDATES:,}. Try a coarse grid first, and then a fine one near its best."
        )
    return choices


def variant(estimator: EMEstimator, settings: Settings) -> EMEstimator:
    """Return an unfitted copy with these settings, which may also be its emission's."""
    fresh = estimator._unfitted()
    known = fresh.get_params()
    fresh.set_params(
        **{
            f"emission__{name}" if f"emission__{name}" in known else name: value
            for name, value in settings.items()
        }
    )
    return fresh


def fit_all(estimator: EMEstimator, grid: Sequence[Settings], raw: Dataset) -> list[Candidate]:
    """Fit each candidate that can be fitted, and refit any that is below a special case of it."""
    with concerning("a candidate", quiet=True):
        together = estimator._fit_together(grid, raw)
    candidates = [Candidate.of(*pair, raw) for pair in zip(grid, together or (), strict=False)]
    for settings in () if together else grid:
        with concerning(f"the candidate {settings}", quiet=True):  # the table has the warnings
            try:
                fitted = fit(variant(estimator, settings), raw)
            except CollapseError:
                continue
        candidates.append(Candidate.of(settings, fitted, raw))
    done: list[Candidate] = []
    for large in sorted(candidates, key=lambda own: own.fitted.n_parameters_):
        # A collapsed fit has an inflated likelihood, which a sound fit need not reach.
        ahead = [
            small
            for small in done
            if small.log_likelihood > large.log_likelihood + SAME * raw.nat
            and (large.fitted.collapsed_ or not small.fitted.collapsed_)
            and is_nested(small.settings, large.settings, small.fitted.n_components == 1)
        ]
        if ahead:
            _catch_up(large, max(ahead, key=lambda own: own.log_likelihood), raw)
        done.append(large)
    return candidates


def _catch_up(large: Candidate, small: Candidate, raw: Dataset) -> None:
    """Fit the large candidate again, from the solution of the small one."""
    if small.model is None or large.model is None:
        return
    level = embedded(small.model, large.model, small.fitted.statistics_.counts)
    if level is None:
        return
    nudged = None
    if (vector := level.to_vector(level)) is not None:
        rng = check_random_state(copy.deepcopy(large.fitted.random_state))
        nudged = level.from_vector(vector + NUDGE * rng.standard_normal(len(vector)))
    # The last resort is a single step, which is too short to collapse.
    for start, n_iter in (nudged, None), (level, None), (level, 1):
        if start is None or (fitted := refitted(large.fitted, start, raw, n_iter)) is None:
            continue
        found = Candidate.of(large.settings, fitted, raw)
        is_sound = small.fitted.collapsed_ or not fitted.collapsed_
        if is_sound and found.log_likelihood > large.log_likelihood:
            large.fitted, large.log_likelihood = fitted, found.log_likelihood
        if large.log_likelihood > small.log_likelihood - SAME * raw.nat:
            return


def refitted(
    fitted: EMEstimator, start: LatentModel, raw: Dataset, n_iter: int | None = None
) -> EMEstimator | None:
    """Return a copy of an estimator that is fitted from this model, or None if that fails."""
    max_iter, tol, _ = fitted._limits(raw)
    plan, twin = fitted._unfitted()._plan(raw), fitted._view()
    with concerning("a candidate", quiet=True), serial_blas_for(plan.matrix_size):
        run = Run(start.bounded(), plan.data, fitted.accelerate)
        try:
            run.iterate(n_iter or max_iter, tol)
        except CollapseError:
            return None
        model: Any = plan.finish(run.model, run.converged)
        statistics = model.expect(plan.data)
        return twin._adopt(
            model,
            **record_of(run, raw),
            collapsed_=twin._report(model, statistics, plan.data),
            statistics_=statistics,
        )
