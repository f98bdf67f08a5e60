"""How well scores tell target trials from the others."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data.checks import check_array, check_number, check_positive, require_all


class DetCurve(NamedTuple):
    """The error rates of accepting scores of at least each threshold. The last is infinite."""

    false_alarm_rates: np.ndarray
    miss_rates: np.ndarray
    thresholds: np.ndarray

    @property
    def equal_error_rate(self) -> float:
        """The rate at which the line through the points has equal errors."""
        return float(np.interp(0, self.miss_rates - self.false_alarm_rates, self.miss_rates))


def split_scores(scores: ArrayLike, is_target: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the checked scores of the target trials and of the others."""
    if is_target is None:
        raise ValueError("is_target is None; the trials need labels, true for the same speaker.")
    scores, labels = check_array("scores", scores), check_array("is_target", is_target)
    if scores.shape != labels.shape:
        raise ValueError(f"scores has shape {scores.shape}, but is_target has {labels.shape}.")
    require_all((labels == 0) | (labels == 1), "is_target", labels, "True or False")
    targets, others = scores[labels == 1], scores[labels == 0]
    if not len(targets) or not len(others):
        raise ValueError(
            f"Both kinds of trial are needed, but there are {len(targets)} target and "
            f"{len(others)} non-target trials."
        )
    return targets, others


def det_curve(scores: ArrayLike, is_target: ArrayLike) -> DetCurve:
    """Return the false-alarm and miss rates at every distinct score, in ascending order.

    `scores` and `is_target` have one shape, here and in the other measures: a list of trials or a
    matrix of them.
    """
    targets, others = map(np.sort, split_scores(scores, is_target))
    thresholds = np.append(np.union1d(targets, others), np.inf)
    false_alarms = len(others) - np.searchsorted(others, thresholds)
    misses = np.searchsorted(targets, thresholds)
    return DetCurve(false_alarms / len(others), misses / len(targets), thresholds)


def equal_error_rate(scores: ArrayLike, is_target: ArrayLike) -> float:
    """Return the rate, from 0 to 1, at which the line through the DET points has equal errors."""
    return det_curve(scores, is_target).equal_error_rate


def min_dcf(
    scores: ArrayLike,
    is_target: ArrayLike,
    p_target: float = 0.01,
    cost_miss: float = 1.0,
    cost_false_alarm: float = 1.0,
) -> float:
    """Return the detection cost at the best threshold, over that of the better fixed answer."""
    miss, false_alarm = _risks(p_target, cost_miss, cost_false_alarm)
    curve = det_curve(scores, is_target)
    costs = miss * curve.miss_rates + false_alarm * curve.false_alarm_rates
    return float(costs.min() / min(miss, false_alarm))


def bayes_threshold(
    p_target: float = 0.01, cost_miss: float = 1.0, cost_false_alarm: float = 1.0
) -> float:
    """Return the calibrated log-likelihood ratio from which accepting costs less than rejecting."""
    miss, false_alarm = _risks(p_target, cost_miss, cost_false_alarm)
    return float(np.log(false_alarm / miss))


def cllr(llrs: ArrayLike, is_target: ArrayLike) -> float:
    """Return the cost, in bits, of natural-log likelihood ratios. Always saying 0 costs 1."""
    targets, others = split_scores(llrs, is_target)
    return float((np.logaddexp(0, -targets).mean() + np.logaddexp(0, others).mean()) / np.log(4))


def check_prior(p_target: float) -> float:
    """Return a probability that is neither 0 nor 1."""
    if check_number("p_target", p_target, 0, 1) in (0, 1):
        raise ValueError(f"p_target must be above 0 and below 1, not {p_target!r}.")
    return float(p_target)


def _risks(p_target: float, cost_miss: float, cost_false_alarm: float) -> tuple[float, float]:
    """Return the expected costs of always rejecting and of always accepting."""
    prior = check_prior(p_target)
    return (
        prior * check_positive("cost_miss", cost_miss),
        (1 - prior) * check_positive("cost_false_alarm", cost_false_alarm),
    )
