"""Making scores comparable between speakers, and turning them into likelihood ratios."""

from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..data.checks import check_array, check_integer
from ..storage.files import Storable
from ..subspace.plda import check_trials
from .metrics import check_prior, split_scores


def s_norm(
    scores: ArrayLike,
    enrol_cohort: ArrayLike,
    cohort_test: ArrayLike,
    trials: ArrayLike | None = None,
    n_top: int = 200,
) -> np.ndarray:
    """Normalise scores against a cohort of other speakers (adaptive s-norm).

    Each score is standardised twice: by the mean and standard deviation of its enrolment's highest
    cohort scores, and by those of its test's. The two results are averaged.

    Parameters
    ----------
    scores : array-like of shape (n_enrol, n_test), or (n_trials,) with `trials`
        The raw scores.
    enrol_cohort : array-like of shape (n_enrol, n_cohort)
        The scores of each enrolment against the cohort's utterances.
    cohort_test : array-like of shape (n_cohort, n_test)
        The scores of each cohort utterance, enrolled alone, against the tests.
    trials : array-like of shape (n_trials, 2), optional
        The indices of each score's enrolment and test.
    n_top : int
        How many of the highest cohort scores to use. Using all of them gives plain s-norm.

    Returns
    -------
    ndarray of the same shape as `scores`

    References
    ----------
    Matějka et al. (2017). Analysis of score normalization in multilingual speaker recognition.
    Proceedings of Interspeech.

    Examples
    --------
    >>> fastem.speech.s_norm([[5]], enrol_cohort=[[0, 2]], cohort_test=[[1], [5]])
    array([[2.5]])
    """
    check_integer("n_top", n_top, 2)
    enrol_cohort = check_array("enrol_cohort", enrol_cohort, (None, None))
    enrol = _top_moments("enrol_cohort", enrol_cohort, n_top)
    cohort_test = check_array("cohort_test", cohort_test, (None, None))
    test = _top_moments("cohort_test", cohort_test.T, n_top)
    shape: tuple[int, ...] = enrol.shape[1], test.shape[1]
    if trials is None:
        enrol, test = enrol[:, :, None], test[:, None, :]
    else:
        pairs = check_trials(trials, *shape)
        enrol, test, shape = enrol[:, pairs[:, 0]], test[:, pairs[:, 1]], (len(pairs),)
    scores = check_array("scores", scores, shape)
    return ((scores - enrol[0]) / enrol[1] + (scores - test[0]) / test[1]) / 2


def _top_moments(name: str, scores: np.ndarray, n_top: int) -> np.ndarray:
    """Return the mean and the standard deviation of each row's highest scores, (2, n)."""
    top = np.sort(scores, axis=1)[:, -n_top:]
    if (top[:, 0] == top[:, -1]).any():
        raise ValueError(f"An item's best scores in {name} are all equal; use a larger cohort.")
    return np.array([top.mean(axis=1), top.std(axis=1)])


class Calibration(Storable):
    """A linear map from scores to natural-log likelihood ratios.

    Fit one with `from_scores`, and then call it on an array of scores.

    Parameters
    ----------
    slope, offset : float
        A score becomes ``slope * score + offset``.

    Examples
    --------
    >>> calibration = fastem.speech.Calibration.from_scores([1, 2, 8, 9], [0, 0, 1, 1])
    >>> calibration([0, 10]) > 0
    array([False,  True])
    """

    def __init__(self, slope: float = 1.0, offset: float = 0.0) -> None:
        self.slope, self.offset = float(slope), float(offset)

    @classmethod
    def from_scores(cls, scores: ArrayLike, is_target: ArrayLike, p_target: float = 0.5) -> Self:
        """Fit a calibration by logistic regression.

        Use trials of speakers that the scoring model was not trained on. The labels are smoothed by
        Laplace's rule: in a class of n trials, each counts as the other class with probability 1 /
        (n + 2). This keeps the ratios finite when the scores separate the classes perfectly.

        Parameters
        ----------
        scores : array-like of shape (n_trials,) or (n_enrol, n_test)
            The scores, which are higher for the same speaker.
        is_target : array-like of the same shape
            True for the trials in which the speaker is the same.
        p_target : float
            The total weight of the target trials in the regression.

        Returns
        -------
        Calibration
        """
        prior, sides = check_prior(p_target), split_scores(scores, is_target)
        sizes, values = np.array([len(side) for side in sides]), np.concatenate(sides)
        centre, scale = values.mean(), values.std() or 1.0
        inputs = np.column_stack([(values - centre) / scale, np.ones(len(values))])
        flip_rates = 1 / (sizes + 2)
        # Each trial's share of the target class, and of the other.
        target = np.repeat([1 - flip_rates[0], flip_rates[0]] / sizes, sizes) * prior
        other = np.repeat([flip_rates[1], 1 - flip_rates[1]] / sizes, sizes) * (1 - prior)
        weights = (target + other) / min(prior, 1 - prior)
        goals = target / (target + other)
        prior_odds = scipy.special.logit(prior)

        def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
            odds = inputs @ line + prior_odds
            errors = weights * (scipy.special.expit(odds) - goals)
            return weights @ (np.logaddexp(0, odds) - goals * odds), errors @ inputs

        slope, offset = scipy.optimize.minimize(loss, [0, 0], jac=True, tol=1e-9).x
        return cls(slope / scale, offset - slope * centre / scale)

    def __call__(self, scores: ArrayLike) -> np.ndarray:
        """Return the log-likelihood ratios, in the shape of `scores`."""
        return self.slope * check_array("scores", scores) + self.offset

    def __repr__(self) -> str:
        return f"Calibration(slope={self.slope:.6g}, offset={self.offset:.6g})"
