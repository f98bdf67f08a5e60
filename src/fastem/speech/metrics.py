"""How well scores tell target trials from the others."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data.checks import check_array, check_number, check_positive, require_all


class DetCurve(NamedTuple):
    """The detection error trade-off (DET) curve, as `det_curve` returns it.

    Attributes
    ----------
    false_alarm_rates : ndarray of shape (n_thresholds,)
        The fraction of non-target trials that score at least the threshold.
    miss_rates : ndarray of shape (n_thresholds,)
        The fraction of target trials that score below the threshold.
    thresholds : ndarray of shape (n_thresholds,)
        The distinct scores in ascending order, and then infinity.

    Examples
    --------
    >>> fastem.speech.det_curve([1, 2, 3, 4], [False, True, False, True]).miss_rates
    array([0. , 0. , 0.5, 0.5, 1. ])
    """

    false_alarm_rates: np.ndarray
    miss_rates: np.ndarray
    thresholds: np.ndarray

    @property
    def equal_error_rate(self) -> float:
        """The rate at which misses and false alarms are equal, by linear interpolation."""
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
    """Return the false-alarm and miss rates at every threshold.

    Parameters
    ----------
    scores : array-like of shape (n_trials,) or (n_enrol, n_test)
        The scores, which are higher for the same speaker.
    is_target : array-like of the same shape
        True for the trials in which the speaker is the same.

    Returns
    -------
    DetCurve
    """
    targets, others = map(np.sort, split_scores(scores, is_target))
    thresholds = np.append(np.union1d(targets, others), np.inf)
    false_alarms = len(others) - np.searchsorted(others, thresholds)
    misses = np.searchsorted(targets, thresholds)
    return DetCurve(false_alarms / len(others), misses / len(targets), thresholds)


def equal_error_rate(scores: ArrayLike, is_target: ArrayLike) -> float:
    """Return the error rate at which misses and false alarms are equally frequent.

    Parameters
    ----------
    scores, is_target
        As for `det_curve`.

    Returns
    -------
    float
        From 0 to 1. It is interpolated linearly between the points of `det_curve`.

    Examples
    --------
    >>> fastem.speech.equal_error_rate([1, 2, 3, 4], [False, True, False, True])
    0.5
    """
    return det_curve(scores, is_target).equal_error_rate


def min_dcf(
    scores: ArrayLike,
    is_target: ArrayLike,
    p_target: float = 0.01,
    cost_miss: float = 1.0,
    cost_false_alarm: float = 1.0,
) -> float:
    """Return the normalised detection cost at the best threshold (minDCF).

    Parameters
    ----------
    scores, is_target
        As for `det_curve`.
    p_target : float
        The prior probability that a trial is of the same speaker.
    cost_miss, cost_false_alarm : float
        The costs of rejecting a target trial, and of accepting a non-target trial.

    Returns
    -------
    float
        The expected cost, divided by that of always accepting or always rejecting, whichever is
        cheaper. 0 is perfect, and 1 is useless.
    """
    miss, false_alarm = _risks(p_target, cost_miss, cost_false_alarm)
    curve = det_curve(scores, is_target)
    costs = miss * curve.miss_rates + false_alarm * curve.false_alarm_rates
    return float(costs.min() / min(miss, false_alarm))


def bayes_threshold(
    p_target: float = 0.01, cost_miss: float = 1.0, cost_false_alarm: float = 1.0
) -> float:
    """Return the threshold on calibrated scores that minimises the expected cost.

    Parameters
    ----------
    p_target, cost_miss, cost_false_alarm
        As for `min_dcf`.

    Returns
    -------
    float
        Accept a trial if its log-likelihood ratio is at least this.
    """
    miss, false_alarm = _risks(p_target, cost_miss, cost_false_alarm)
    return float(np.log(false_alarm / miss))


def cllr(llrs: ArrayLike, is_target: ArrayLike) -> float:
    """Return the log-likelihood-ratio cost (Cllr), which measures calibration as well as ranking.

    Parameters
    ----------
    llrs : array-like of shape (n_trials,) or (n_enrol, n_test)
        Natural-log likelihood ratios.
    is_target
        As for `det_curve`.

    Returns
    -------
    float
        The cost in bits. 0 is perfect, and ratios that are always 0 give 1.

    References
    ----------
    Brümmer and du Preez (2006). Application-independent evaluation of speaker detection. Computer
    Speech and Language.
    """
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
