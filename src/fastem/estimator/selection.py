"""Choosing among models of different sizes or kinds."""

import copy
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data import Data, Dataset
from ..data.checks import check_choice, check_integer, check_random_state
from ..data.sampling import folds as split_into_folds
from ..exceptions import CollapseError, ConvergenceWarning, DegenerateFitWarning, concerning, warn
from .em import EMEstimator
from .fit import fit
from .threads import on_threads_of

CRITERIA = ("bic", "aic", "icl", "heldout", "evidence")


@dataclass(frozen=True, repr=False)
class Selection:
    """The outcome of `select`.

    Attributes
    ----------
    best_estimator_ : estimator
        Fitted to all the data.
    best_params_ : dict
        Its settings among those tried.
    table_ : list of dict
        For each candidate: its settings, the criterion, "log_likelihood", "n_parameters",
        "converged" and "collapsed". ``pandas.DataFrame(table_)`` makes a data frame of it.
    criterion : str
    """

    best_estimator_: Any
    best_params_: dict[str, Any]
    table_: list[dict[str, Any]]
    criterion: str

    def __repr__(self) -> str:
        rows = [list(self.table_[0])] + [
            [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row.values()]
            for row in self.table_
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        return "\n".join([*lines, f"best: {self.best_params_}"])


@on_threads_of("estimator")
def select(
    estimator: EMEstimator,
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    criterion: str = "bic",
    sample_weight: ArrayLike | None = None,
    cv: int = 5,
    **grid: Any,
) -> Selection:
    """Fit a model for each combination of settings, and keep the best that has not collapsed.

    Parameters
    ----------
    estimator : estimator
        Supplies all other settings. It is left as it is.
    X, lengths, sample_weight
        As for the estimator's `fit`.
    criterion : {"bic", "aic", "icl", "heldout", "evidence"}
        The first three are minimised. "heldout" is the cross-validated log-likelihood per
        frame. "evidence" is a variational estimator's lower bound on the log marginal
        likelihood. These two are maximised.
    cv : int
        Folds for "heldout".
    **grid : iterable
        Values to try, such as ``n_components=range(1, 10), covariance_type=["diag", "full"]``.
        A name may also be a setting of the estimator's emission.

    Returns
    -------
    Selection
    """
    if not isinstance(estimator, EMEstimator):
        raise ValueError(
            "estimator must be one of fastem's mixtures, HMMs or factor analyses, such as "
            f"fastem.GaussianMixture(), not {estimator!r}."
        )
    check_choice("criterion", criterion, CRITERIA)
    if criterion == "evidence" and not hasattr(estimator, "elbo"):
        raise ValueError(
            f"{type(estimator).__name__} has no posterior, and so no evidence. Use "
            "BayesianGaussianMixture, VariationalGaussianHMM or VariationalCategoricalHMM."
        )
    plain = estimator._read_data(X, lengths, sample_weight=sample_weight)
    values = [_choices(item) for item in grid.values()]
    if not all(values):
        raise ValueError("Each setting needs at least one value to try.")
    candidates = [dict(zip(grid, own, strict=True)) for own in itertools.product(*values)]
    memories = set()
    for settings in candidates:
        with concerning(f"the candidate {settings}"):
            memories.add(_variant(estimator, settings)._memory())
    # Models that look back by different amounts must be scored on the same rows.
    data = plain.replace(least_memory=max(memories)) if len(memories) > 1 else plain
    folds = []
    if criterion == "heldout":
        rng = check_random_state(copy.deepcopy(estimator.random_state))
        folds = list(split_into_folds(data, check_integer("cv", cv, 2), rng))

    table, best, best_loss, rival, rival_loss = [], None, np.inf, None, np.inf
    for settings in candidates:
        row = {criterion: np.nan, "log_likelihood": np.nan, "n_parameters": 0}
        row |= {"converged": False, "collapsed": True}
        table.append((settings, row))
        with concerning(f"the candidate {settings}", quiet=True):  # the table has the warnings
            try:
                fitted = fit(_variant(estimator, settings), data)
                held_out = [_held_out(_variant(estimator, settings), *fold) for fold in folds]
            except CollapseError:
                continue
        value = sum(held_out) / data.total_weight if folds else fitted._criterion(criterion, data)
        row |= {criterion: float(value), "log_likelihood": _score(fitted, data)}
        row |= {"n_parameters": fitted.n_parameters_, "converged": fitted.converged_}
        row["collapsed"] = fitted.collapsed_
        loss = -value if criterion in ("heldout", "evidence") else value
        if not fitted.collapsed_ and (best is None or loss < best_loss):
            best, best_loss = (fitted, settings), loss
        elif fitted.collapsed_ and not folds:
            loss += 2 * fitted._model().collapse_penalty(fitted.statistics_) / data.nat
            rival, rival_loss = (fitted, loss) if loss < rival_loss else (rival, rival_loss)
    if best is None:
        raise ValueError("Every candidate collapsed. Try fewer components or simpler covariances.")
    if rival is not None and rival_loss < best_loss:
        warn(
            f"{rival} fits better than the choice, even without what it owes to its collapse. "
            f"{rival._model().diagnose(rival.statistics_, rival._bind(data)[1])[0][-1]} If a "
            "column is a flag or a count, give it an emission of its own in a Product.",
            DegenerateFitWarning,
        )
    if data is not plain:
        with concerning("the best candidate", quiet=True):
            best = fit(_variant(estimator, best[1]), plain), best[1]
    _repeat_warnings(best[0], plain)
    return Selection(*best, [settings | row for settings, row in table], criterion)


def _choices(item: object) -> list[object]:
    return list(item) if isinstance(item, Iterable) and not isinstance(item, str) else [item]


def _variant(estimator: EMEstimator, settings: dict[str, Any]) -> EMEstimator:
    fresh = estimator._unfitted()
    known = fresh.get_params()
    fresh.set_params(
        **{
            f"emission__{name}" if f"emission__{name}" in known else name: value
            for name, value in settings.items()
        }
    )
    return fresh


def _held_out(estimator: EMEstimator, training: Dataset, held: Dataset) -> float:
    model, data = fit(estimator, training)._bind(held)
    return float(model.smoothed().log_likelihood(data))  # a rare symbol may all be in this fold


def _score(estimator: EMEstimator, raw: Dataset) -> float:
    model, data = estimator._bind(raw)
    return float(model.log_likelihood(data))


def _repeat_warnings(winner: EMEstimator, raw: Dataset) -> None:
    model, data = winner._bind(raw)
    if winner.n_iter_:
        winner._report(model, winner.statistics_, data)
    if not winner.converged_:
        warn("The best candidate did not converge. Allow it more iterations.", ConvergenceWarning)
