"""Emissions for counts: Poisson, Bernoulli and multinomial."""

from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..bayes.beta import Beta
from ..bayes.dirichlet import FLAT, Dirichlet
from ..bayes.gamma import Gamma, require_counts
from ..data import Dataset
from ..data.checks import check_array, check_whole
from ..data.compact import require_whole
from ..em.statistics import Statistics
from ..parameters.constraints import NON_NEGATIVE, PROBABILITY
from ..parameters.simplex import SIMPLEX
from ..parameters.tree import Arrays
from .columnwise import LinearEmission
from .compiled import log, log_gradient, odds_gradient, ratio
from .exponential import ExponentialFamily

# In float32, terms up to this size leave a log-density good to about 1e-4.
LARGEST_FLOAT32_TERM = 2.0**11


class Poisson(LinearEmission, ExponentialFamily):
    """Poisson distributions, for counts.

    Columns are independent within a component.

    Parameters
    ----------
    rates : array-like of shape (K, D), optional
        Initial mean counts.
    prior : fastem.bayes.Gamma, optional
        A prior on each component's rates. The fit is then a MAP estimate.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import Poisson
    >>> X = np.random.default_rng(0).poisson([1, 10], (300, 2)).reshape(-1, 1)
    >>> Mixture(Poisson(), 2, random_state=0).fit(X).emission_.rates.round()
    array([[ 1.],
           [10.]])
    """

    parameters = {"rates": NON_NEGATIVE}
    family = "POISSON"
    support = "counts"
    conjugate = Gamma
    _is_discrete = True
    rates: np.ndarray
    prior: Gamma | None

    def __init__(self, *, rates: ArrayLike | None = None, prior: Gamma | None = None) -> None:
        self._keep_settings(locals())

    def features(self, x: Any) -> list[Any]:
        return [x]

    def log_base(self, x: Any) -> Any:
        return -scipy.special.gammaln(x + 1)

    def natural_parameters(self) -> list[np.ndarray]:
        return [log(self.rates)]

    def log_partition(self) -> np.ndarray:
        return self.rates

    def coefficients(self) -> tuple[np.ndarray, ...]:
        return *self.natural_parameters(), -self.log_partition()

    def _with_prior_rows(self, statistics: Statistics) -> tuple[np.ndarray, np.ndarray]:
        sums = statistics.totals, statistics.seen
        return sums if self.prior is None else self.prior.added_to(*sums)

    def _update(self, statistics: Statistics) -> Self:
        return self._estimated("rates", ratio(*self._with_prior_rows(statistics), self.rates))

    def gradient(self, statistics: Statistics) -> Arrays:
        totals, seen = self._with_prior_rows(statistics)
        return {"rates": log_gradient(totals, self.rates) - seen}

    def _n_free(self, name: str) -> int:
        return self._n_free_outcomes(name, np.dstack([self.rates, np.ones(self.rates.shape)]))

    def _conditioning(self) -> float:
        return 1 + self.rates.sum(axis=1).max()

    @property
    def tolerates_float32(self) -> bool:
        return _log_factorial_bound(self._conditioning()) < LARGEST_FLOAT32_TERM

    def arrange(self, frames: Dataset) -> Dataset:
        require_counts(frames)
        return frames

    def _views(self, X: np.ndarray) -> list[np.ndarray]:
        return [np.sqrt(X)]

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(self.rates[components])

    def expected_values(self) -> np.ndarray:
        return self.rates


class Bernoulli(LinearEmission):
    """Bernoulli distributions, for columns of 0 and 1.

    Columns are independent within a component.

    Parameters
    ----------
    probabilities : array-like of shape (K, D), optional
        Initial probabilities of a 1.
    prior : fastem.bayes.Beta, optional
        A prior on each component's probabilities. The fit is then a MAP estimate.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import Bernoulli
    >>> X = [[0, 0, 1]] * 10 + [[1, 1, 0]] * 10
    >>> Mixture(Bernoulli(), 2, random_state=0).fit(X).emission_.probabilities.round(1)
    array([[0., 0., 1.],
           [1., 1., 0.]])
    """

    parameters = {"probabilities": PROBABILITY}
    family = "BERNOULLI"
    sums = ("ones", "zeros", "seen")
    conjugate = Beta
    _is_discrete = tolerates_float32 = True
    probabilities: np.ndarray
    prior: Beta | None

    def __init__(
        self, *, probabilities: ArrayLike | None = None, prior: Beta | None = None
    ) -> None:
        self._keep_settings(locals())

    def coefficients(self) -> tuple[np.ndarray, ...]:
        p = self.probabilities
        return log(p), log(1 - p), np.zeros(p.shape)

    def _with_prior_rows(self, statistics: Statistics) -> tuple[np.ndarray, np.ndarray]:
        sums = statistics.ones, statistics.zeros
        return sums if self.prior is None else self.prior.added_to(*sums)

    def gradient(self, statistics: Statistics) -> Arrays:
        ones, zeros = self._with_prior_rows(statistics)
        return {"probabilities": odds_gradient(ones, zeros, self.probabilities)}

    def _update(self, statistics: Statistics) -> Self:
        ones, zeros = self._with_prior_rows(statistics)
        p = ratio(ones, ones + zeros, self.probabilities)
        if not self._is_monotone():  # rounding up to 1 would rule out the zeros that were seen
            p = np.where(zeros > 0, np.minimum(p, 1 - 1e-16), p)
        return self._estimated("probabilities", p)

    def _n_free(self, name: str) -> int:
        return self._n_free_binary(name)

    def arrange(self, frames: Dataset) -> Dataset:
        require_whole(frames, 1, "only 0 and 1")
        return frames

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        p = self.probabilities[components]
        return (rng.random(p.shape) < p).astype(np.int64)

    def expected_values(self) -> np.ndarray:
        return self.probabilities


class Multinomial(LinearEmission):
    """Multinomial distributions, for rows that count how often each of D outcomes occurred.

    A row must be complete, or else missing in every column.

    Parameters
    ----------
    n_trials : int or array-like of shape (n,), optional
        The sum of every row, or of each training row. Only sampling and forecasts need it. If all
        the training rows have the same sum, that is the default.
    probabilities : array-like of shape (K, D), optional
        Initial probabilities of the outcomes.
    prior : fastem.bayes.Dirichlet, optional
        A prior on each component's probabilities. The fit is then a MAP estimate.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import Multinomial
    >>> X = [[1, 2, 17], [3, 2, 15], [15, 4, 1], [13, 4, 3]]
    >>> Mixture(Multinomial(), 2, random_state=0).fit(X).emission_.probabilities.round(1)
    array([[0.1, 0.1, 0.8],
           [0.7, 0.2, 0.1]])
    """

    parameters = {"probabilities": SIMPLEX}
    conjugate = Dirichlet
    family = "MULTINOMIAL"
    _is_discrete = True
    n_trials: ArrayLike | None
    probabilities: np.ndarray
    prior: Dirichlet | None
    seen_trials: int | None = None  # what every training row summed to
    _mean_trials: float = 0.0  # of the training rows

    def __init__(
        self,
        n_trials: ArrayLike | None = None,
        *,
        probabilities: ArrayLike | None = None,
        prior: Dirichlet | None = None,
    ) -> None:
        self._keep_settings(locals())

    def _check_prior(self, prior: Dirichlet, n_features: int | None) -> None:
        check_array("prior.concentration", prior.concentration, (n_features,))

    def coefficients(self) -> tuple[np.ndarray, ...]:
        return log(self.probabilities), np.zeros(self.probabilities.shape)

    def _update(self, statistics: Statistics) -> Self:
        even = np.full(self.probabilities.shape, 1 / self.probabilities.shape[1])
        fallback = SIMPLEX.estimate(self.probabilities, even)
        totals = (self.prior or FLAT).added_to(statistics.totals)
        return self._estimated("probabilities", SIMPLEX.estimate(totals, fallback))

    def gradient(self, statistics: Statistics) -> Arrays:
        totals = (self.prior or FLAT).added_to(statistics.totals)
        return {"probabilities": log_gradient(totals, self.probabilities)}

    def _n_free(self, name: str) -> int:
        return self._n_free_outcomes(name, self.probabilities)

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        self.arrange(frames)
        if np.asarray(self.n_trials).size != 1:
            self._require_trials(frames)
        elif self.n_trials is not None:
            list(frames.map(self._require_trials))
        distinct, totals = zip(*frames.map(_survey_trials), strict=True)
        sums, mean = np.concatenate(distinct), sum(totals) / frames.total_weight
        return self.replace(seen_trials=_only_value(sums[~np.isnan(sums)]), _mean_trials=mean)

    def _conditioning(self) -> float:
        # A log-density is the small difference of terms as large as the log of n_trials factorial.
        return 1 + _log_factorial_bound(self._mean_trials)

    @property
    def tolerates_float32(self) -> bool:
        return self._conditioning() < LARGEST_FLOAT32_TERM

    def _require_trials(self, frames: Dataset) -> None:
        sums = frames.joined(_row_sums, 16)
        given = np.asarray(self.n_trials).ravel()
        size = 1 if len(given) == 1 else len(sums)
        wanted = np.resize(check_whole("n_trials", given, size, 0), len(sums))
        if (is_off := abs(sums - wanted) > 0).any():
            row = is_off.argmax()
            raise ValueError(
                f"The counts in {frames.place(row)} sum to {sums[row]:g}, but n_trials is "
                f"{wanted[row]}. If the sums vary, leave n_trials out."
            )

    def arrange(self, frames: Dataset) -> Dataset:
        require_counts(frames)
        frames.require_whole_rows("rows of counts")
        most_trials = frames.ranges[1].clip(0).sum()  # a row may hold far more than the mean
        if frames.dtype is np.float32 and _log_factorial_bound(most_trials) > LARGEST_FLOAT32_TERM:
            return frames.replace(dtype=np.float64)
        return frames

    def _views(self, X: np.ndarray) -> list[np.ndarray]:
        return [np.sqrt(X / np.maximum(X.sum(axis=1, keepdims=True), 1))]

    @property
    def _trials(self) -> int | None:
        """The number of trials, if it is the same for all rows."""
        return (self.seen_trials or None) if self.n_trials is None else _only_value(self.n_trials)

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self._trials is None:
            raise ValueError(
                "Sampling needs a single n_trials. Set it, as in Multinomial(n_trials=10)."
            )
        p = self.probabilities[components]
        return rng.multinomial(self._trials, p / p.sum(axis=1, keepdims=True))

    def expected_values(self) -> np.ndarray:
        """Return the expected counts.

        Returns
        -------
        ndarray of shape (K, D)
            If the number of trials varies between rows, these are proportions.
        """
        return self.probabilities * (self._trials or 1)


def _log_factorial_bound(n: float) -> float:
    return n * np.log1p(n)


def _row_sums(frames: Dataset) -> np.ndarray:
    return frames.X.sum(axis=1, dtype=float)


def _survey_trials(frames: Dataset) -> tuple[np.ndarray, float]:
    """Return up to two distinct row sums, among which NaN comes last, and the weighted total."""
    sums = _row_sums(frames)
    return np.unique(sums)[:2], float(np.nansum(sums * frames.unordered().item_weights))


def _only_value(counts: Any) -> int | None:
    distinct = np.unique(counts)
    return int(distinct[0]) if len(distinct) == 1 else None
