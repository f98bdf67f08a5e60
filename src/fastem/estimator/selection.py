"""Choosing among models of different sizes or kinds."""

import copy
import itertools
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import DataOrSource
from ..data import Dataset
from ..data.checks import check_choice, check_integer, check_random_state
from ..data.reading import KEYWORDS
from ..data.resolution import category_floors
from ..data.sampling import folds as split_into_folds
from ..exceptions import (
    CollapseError,
    ConvergenceWarning,
    DegenerateFitWarning,
    FitWarning,
    RangeWarning,
    concerning,
    warn,
)
from ..inference.diagnosis import rows_for_full_covariance
from ..summary import html_page, html_table
from .candidates import Candidate, Settings, fit_all, refitted, settings_to_try, variant
from .em import EMEstimator, Fitted
from .fit import Fitting, fit
from .many import complete_many, copied
from .measures import measures
from .nesting import is_size
from .spikes import FEW, find_spikes
from .threads import on_threads_of, with_blas_alike

Criterion = Literal["bic", "aic", "icl", "heldout", "evidence"]
MOST_ROUNDS = 4  # of fitting all the candidates; each after the first widens more columns' floors


@dataclass(frozen=True, repr=False)
class Selection(Generic[Fitted]):
    """The result of `select`. Print it to see the table of candidates.

    Attributes
    ----------
    best_estimator_ : estimator
        The chosen model, fitted to all the data.
    best_params_ : dict
        Its values of the settings that were varied.
    table_ : list of dict
        A row for each candidate, for ``pandas.DataFrame(table_)``. It has the settings,
        "log_likelihood", "n_parameters", "aic", "bic", "icl", the chosen criterion, "converged"
        and "collapsed". "entropy" is 1 if every row's component is certain, and 0 if all are
        equally probable. "smallest_class" is the fraction of the rows in the smallest component.
    criterion : str
        The criterion by which the candidates were compared.
    estimators_ : list of estimator
        The fitted model for each row of the table, or None if it could not be fitted.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal([0] * 100 + [10] * 100)[:, None]
    >>> choice = fastem.select(fastem.GaussianMixture(random_state=0), X, n_components=[1, 2, 3])
    >>> choice.best_params_
    {'n_components': 2}
    >>> choice.best_estimator_.weights_.round(2)
    array([0.5, 0.5])
    """

    best_estimator_: Fitted
    best_params_: dict[str, Any]
    table_: list[dict[str, Any]]
    criterion: str
    estimators_: list[Fitted | None] = field(default_factory=list)

    def _cells(self) -> list[list[str]]:
        return [list(self.table_[0])] + [
            [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row.values()]
            for row in self.table_
        ]

    def _repr_html_(self) -> str:
        return html_page(html_table(self._cells(), f"best: {self.best_params_}"))

    def __repr__(self) -> str:
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        return "\n".join([*lines, f"best: {self.best_params_}"])


@on_threads_of("estimator")
def select(
    estimator: Fitted,
    X: DataOrSource,
    lengths: ArrayLike | None = None,
    *,
    criterion: Criterion = "bic",
    sample_weight: ArrayLike | None = None,
    cv: int = 5,
    **grid: Any,
) -> Selection[Fitted]:
    """Fit a model for each combination of settings, and choose the best, like a grid search.

    A fit in which a component collapsed is never chosen. A model that scores below a special case
    of itself, such as one with fewer components, is fitted again from that solution. If a column
    has many repeated values, all candidates get a higher minimum variance there, so that none can
    win by putting a narrow component on one value.

    Parameters
    ----------
    estimator : estimator
        A mixture, HMM or factor analysis, which supplies all other settings. It is not changed.
    X : array-like of shape (n, D)
        The data, in any form that the estimator's `fit` takes.
    lengths : array-like of shape (n_sequences,), optional
        For an HMM, the length of each sequence.
    criterion : {"bic", "aic", "icl", "heldout", "evidence"}
        The first three are information criteria, for which lower is better. "heldout" is the
        cross-validated log-likelihood per row, and "evidence" is a variational estimator's lower
        bound on the log marginal likelihood. For these two, higher is better.
    sample_weight : array-like of shape (n,) or (n_sequences,), optional
        How many times each row counts or, for an HMM, each sequence.
    cv : int
        The number of cross-validation folds for "heldout".
    **grid : iterable
        The values to try, such as ``n_components=range(1, 10), covariance_type=["diag", "full"]``,
        in up to 10,000 combinations. Settings of the estimator's emission can be named too.
        ``covariance_type="all"`` tries mclust's 14 types. Arguments of `fit` that describe the
        data, such as `labels`, `covariates`, `groups` and `weight_kind`, are passed to each fit.

    Returns
    -------
    Selection
        With `best_estimator_`, `best_params_`, and a `table_` of all candidates.

    Warns
    -----
    RangeWarning
        If the chosen size is the largest that was tried, or the smallest and above 1.
    FitWarning
        If there are too few rows for full covariances, or the chosen model's fit gave a warning.

    References
    ----------
    Fraley and Raftery (2002). Model-based clustering, discriminant analysis, and density
    estimation. Journal of the American Statistical Association.
    """
    if not isinstance(estimator, EMEstimator):
        raise ValueError(
            "estimator must be one of fastem's mixtures, HMMs or factor analyses, such as "
            f"fastem.GaussianMixture(), not {estimator!r}."
        )
    check_choice("criterion", criterion, get_args(Criterion))
    if criterion == "evidence" and not hasattr(estimator, "elbo"):
        raise ValueError(
            f"{type(estimator).__name__} has no posterior, and so no evidence. Choose another "
            "criterion, such as 'bic', or a variational estimator: BayesianGaussianMixture, "
            "VariationalGaussianHMM or VariationalCategoricalHMM."
        )
    named = {name: grid.pop(name) for name in KEYWORDS & grid.keys()}
    channels = {name: value for name, value in named.items() if value is not None}
    plain = estimator._read_data(X, lengths, sample_weight=sample_weight, **channels)
    plain.ask_about_weights()
    plain.weight_kind = plain.weight_kind or "counts"
    choices = settings_to_try(grid)
    tried = [dict(zip(grid, own, strict=True)) for own in itertools.product(*choices.values())]
    memories = set()
    for settings in tried:
        with concerning(f"the candidate {settings}"):
            memories.add(variant(estimator, settings)._memory())
    n_folds = check_integer("cv", cv, 2) if criterion == "heldout" else 0
    # Autoregressions of different orders must be scored on the same rows.
    data = plain.replace(least_memory=max(memories) if len(memories) > 1 else 0)
    floors = category_floors(plain)
    sign = -1 if criterion in ("heldout", "evidence") else 1

    for _ in range(MOST_ROUNDS):
        data = data.replace(least_variances=floors)
        values = _criteria(estimator, fit_all(estimator, tried, data), data, criterion, n_folds)
        ranked = sorted(values, key=lambda own: sign * values[own])
        floors = np.maximum(floors, _floors_against_spikes(ranked, data))
        if np.array_equal(floors, data.least_variances):  # type: ignore[arg-type]
            break
    best = next((own for own in ranked if not own.fitted.collapsed_), None)
    if best is None:
        raise ValueError(
            "Every candidate collapsed: each has a component with too few distinct rows to "
            "estimate its variance. Try fewer components, or simpler covariances such as "
            'covariance_type="diag".'
        )
    winner = _final_fit(estimator, best, data, plain)
    _repeat_warnings(winner, plain)
    if not _warn_of_few_rows(best, ranked, data) and not n_folds:
        _warn_of_collapsed_rival(best, {own: sign * values[own] for own in ranked}, data)
    for name, item in grid.items():
        if len(choices[name]) > 2 or isinstance(item, range):  # two values are not a range
            _warn_of_edge(name, best, choices[name])
    table, fits = _tabulated(tried, criterion, values, data)
    return cast("Selection[Fitted]", Selection(winner, best.settings, table, criterion, fits))


def _criteria(
    estimator: EMEstimator, candidates: list[Candidate], data: Dataset, criterion: str, n_folds: int
) -> dict[Candidate, float]:
    """Return the criterion of each candidate that has one."""
    if not n_folds:
        return {own: float(own.fitted._criterion(criterion, data)) for own in candidates}
    rng = check_random_state(copy.deepcopy(estimator.random_state))
    folds, values = list(split_into_folds(data, n_folds, rng)), {}
    for own in candidates:
        with concerning(f"the candidate {own.settings}", quiet=True), suppress(CollapseError):
            total = _held_out(variant(estimator, own.settings), folds)
            values[own] = float(total / data.total_weight)
    return values


@with_blas_alike
def _held_out(estimator: EMEstimator, folds: list[tuple[Dataset, Dataset]]) -> float:
    copies = [copied(estimator) for _ in folds]
    fittings = (Fitting(own, training) for own, (training, _) in zip(copies, folds, strict=True))
    complete_many(enumerate(fittings), lambda _: nullcontext())
    bound = (own._bind(held) for own, (_, held) in zip(copies, folds, strict=True))
    # Smoothed, as a rare symbol may all be in one fold.
    return sum(float(model.smoothed().log_likelihood(data)) for model, data in bound)


def _tabulated(
    tried: list[Settings], criterion: str, values: dict[Candidate, float], data: Dataset
) -> tuple[list[dict[str, Any]], list[EMEstimator | None]]:
    """Return a row for each combination of settings, and its fit if it has one."""
    found = {id(own.settings): own for own in values}
    candidates = [found.get(id(settings)) for settings in tried]
    rows = {own: measures(own, data, {criterion: values[own]}) for own in values}
    blank = dict.fromkeys(next(iter(rows.values())), np.nan)
    blank |= {"n_parameters": 0, "converged": False, "collapsed": True}
    table = [s | (rows[own] if own else blank) for s, own in zip(tried, candidates, strict=True)]
    return table, [own.fitted if own else None for own in candidates]


def _floors_against_spikes(ranked: list[Candidate], data: Dataset) -> np.ndarray:
    """Return minimum variances for columns where a leading candidate has a component on a point."""
    n_ahead = len(list(itertools.takewhile(lambda own: own.fitted.collapsed_, ranked)))
    sound = [own.fitted.n_parameters_ for own in ranked if not own.fitted.collapsed_]
    # A few outliers can make every larger model collapse. If some larger model is sound, a
    # component with very few rows arose by chance, and needs no higher floor.
    is_blocked = bool(sound) and sound[0] == max(sound)
    for own in ranked[: n_ahead + 1] if data.errors is None else ():  # errors bound every density
        if (model := own.model) is not None:
            spikes = find_spikes(model, own.fitted.statistics_, model.arrange(data))
            if spikes.floors.any() and spikes.scant < FEW and (spikes.has_repeats or is_blocked):
                return spikes.floors
    return np.zeros(data.n_features)


def _final_fit(
    estimator: EMEstimator, best: Candidate, data: Dataset, plain: Dataset
) -> EMEstimator:
    """Refit the winner without the restrictions that made the candidates comparable, if it can."""
    winner, floors = best.fitted, data.least_variances
    if data.least_memory:
        with concerning("the best candidate", quiet=True):
            winner = fit(variant(estimator, best.settings), data.replace(least_memory=0))
    if best.model is None or floors is None:
        return winner
    model = winner._model()
    emission = model.emission.prepare(plain, model.n_components)
    old, new = (
        [getattr(member.family, "floor", 0) for member in own._members()]
        for own in (model.emission, emission)
    )
    if all(map(np.array_equal, old, new)):
        return winner
    released = refitted(winner, model.replace(emission=emission), plain)
    return winner if released is None or released.collapsed_ else released


def _warn_of_few_rows(best: Candidate, ranked: list[Candidate], data: Dataset) -> bool:
    """Warn if the rows are too few for a larger model with full covariances. Return whether so."""
    models = [own.model for own in ranked]
    if not all(m and not m.is_variational and rows_for_full_covariance(m.emission) for m in models):
        return False
    larger = [own.fitted for own in ranked if own.fitted.n_components > best.fitted.n_components]
    fitted = min(larger, key=lambda own: own.n_components, default=best.fitted)
    if fitted.n_parameters_ <= data.total_weight / data.nat:
        return False
    warn(
        f"With full covariances, n_components={fitted.n_components} has {fitted.n_parameters_} "
        f"parameters for {data.total_weight / data.nat:.0f} rows, so the choice may be too small. "
        'Try covariance_type=["diag", "tied", "full"].',
        FitWarning,
    )
    return True


def _warn_of_collapsed_rival(
    best: Candidate, losses: dict[Candidate, float], data: Dataset
) -> None:
    for own, loss in losses.items():
        if loss >= losses[best]:
            return
        model, arranged = own.fitted._bind(data)
        if loss + 2 * model.collapse_penalty(own.fitted.statistics_) / data.nat < losses[best]:
            warn(
                f"{own.fitted} fits better than the chosen model, but was rejected because a "
                f"component collapsed. {model.diagnose(own.fitted.statistics_, arranged)[0][-1]} "
                "If a column is binary or a count, give it a suitable distribution with "
                "fastem.emissions.Product.",
                DegenerateFitWarning,
            )
            return


def _warn_of_edge(name: str, best: Candidate, values: list[Any]) -> None:
    if not all(is_size(name, value) for value in values) or min(values) == max(values):
        return
    chosen = best.settings[name]
    if chosen == max(values) or chosen == min(values) > 1:
        end, beyond = ("largest", "larger") if chosen == max(values) else ("smallest", "smaller")
        warn(
            f"The choice, {name}={chosen}, is the {end} value tried. It is at the edge of the "
            f"range, and a {beyond} one may be better. Try a wider range.",
            RangeWarning,
        )


def _repeat_warnings(winner: EMEstimator, raw: Dataset) -> None:
    model, data = winner._bind(raw)
    if winner.n_iter_:
        winner._report(model, winner.statistics_, data)
    if not winner.converged_:
        warn(
            "The best candidate did not converge. Increase max_iter (for an HMM, n_iter).",
            ConvergenceWarning,
        )
