"""The likelihood-ratio test, with its null distribution from a parametric bootstrap."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import DataOrSource
from ..data import Dataset
from ..data.channels import Channels
from ..data.checks import Seed, check_integer, independent_generator
from ..estimator.candidates import SAME, Candidate
from ..estimator.em import EMEstimator
from ..estimator.fit import fit
from ..estimator.many import copied
from ..estimator.threads import on_threads_of, with_blas_alike
from ..exceptions import FitWarning, concerning, warn
from .bootstrap import fit_each, with_final_codes
from .simulation import design_of, simulated

BATCH_VALUES = 1 << 22  # simulated values held in memory at once


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapTest:
    """The result of `bootstrap_test`.

    Attributes
    ----------
    p_value : float
        (1 + b) / (1 + n_resamples), where b simulated statistics are at least the observed one.
    statistic : float
        The likelihood-ratio statistic: twice the difference between the two log-likelihoods.
    null_distribution : ndarray of shape (n_resamples,)
        The statistic of each data set that was simulated from the smaller model.
    smaller, larger : estimator
        The two models, fitted to the data.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> diagonal, full = fastem.GaussianMixture(covariance_type="diag"), fastem.GaussianMixture()
    >>> test = fastem.bootstrap_test(diagonal, full, X, n_resamples=9, random_state=0)
    >>> test.null_distribution.shape, test.larger.covariances_.shape
    ((9,), (1, 2, 2))
    """

    p_value: float
    statistic: float
    null_distribution: np.ndarray
    smaller: Any
    larger: Any

    def __repr__(self) -> str:
        return (
            f"BootstrapTest(p_value={self.p_value:.3g}, statistic={self.statistic:.3f}, "
            f"n_resamples={len(self.null_distribution)})"
        )


@on_threads_of("smaller")
@with_blas_alike
def bootstrap_test(
    smaller: EMEstimator,
    larger: EMEstimator,
    X: DataOrSource,
    lengths: ArrayLike | None = None,
    *,
    n_resamples: int = 199,
    random_state: Seed = None,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    **channels: Unpack[Channels],
) -> BootstrapTest:
    """Test a model against a larger one, by the bootstrap likelihood-ratio test.

    When the models differ in their number of components, the likelihood ratio does not have a
    chi-square distribution. This test estimates its distribution by fitting both models to data
    that are simulated from the smaller one. Those keep the lengths, covariates and pattern of
    missing values of `X`.

    Parameters
    ----------
    smaller, larger : estimator
        Two nested mixtures, HMMs or factor analyses. They need not be fitted, and are not changed.
    X : array-like or data frame of shape (n_samples, n_features)
        The data, in any form that their `fit` takes.
    lengths : array-like of shape (n_sequences,), optional
        For HMMs, the length of each sequence in `X`.
    n_resamples : int, default=199
        The number of simulated data sets. The smallest p-value is ``1 / (n_resamples + 1)``.
    random_state : int, Generator or RandomState, optional
        Seeds the simulations. By default, the `random_state` of `smaller`.
    sample_weight : array-like of shape (n_samples,) or (n_sequences,), optional
        How many times each row or sequence was observed, in whole numbers.
    labels : array-like of shape (n_samples,), optional
        Each row's known component or state, or -1.
    **channels
        `covariates`, `groups` or `errors`, as for `fit`.

    Returns
    -------
    BootstrapTest
        A small `p_value` is evidence for the larger model.

    References
    ----------
    McLachlan (1987). On bootstrapping the likelihood ratio test statistic for the number of
    components in a normal mixture. Applied Statistics.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = np.concatenate([rng.normal(0, 1, 100), rng.normal(8, 2, 100)])[:, None]
    >>> one, two = fastem.GaussianMixture(1), fastem.GaussianMixture(2)
    >>> fastem.bootstrap_test(one, two, X, n_resamples=19, random_state=0).p_value
    0.05
    """
    _require_comparable(smaller, larger)
    check_integer("n_resamples", n_resamples, 1)
    rng = independent_generator(smaller._generator(random_state))
    given = {
        name: value for name, value in {"labels": labels, **channels}.items() if value is not None
    }
    raw = smaller._read_data(X, lengths, sample_weight=sample_weight, **given)
    if raw.weights is not None and (raw.weight_kind == "sampling" or not raw.has_whole_weights):
        raise ValueError(
            "bootstrap_test needs sample_weight to be counts, which are whole numbers. With "
            'sampling weights, compare the models by select(..., weight_kind="sampling").'
        )
    # Autoregressions of different orders must be scored on the same rows.
    raw = raw.replace(least_memory=max(smaller._memory(), larger._memory()))
    null, other = (
        _fitted(name, own, raw, rng) for name, own in (("smaller", smaller), ("larger", larger))
    )
    model, design = null._as_latent(raw)[0], design_of(with_final_codes(null, raw))
    if null.n_parameters_ >= other.n_parameters_:
        raise ValueError(
            f"smaller must have fewer parameters than larger, but has {null.n_parameters_} "
            f"against {other.n_parameters_}. Pass the simpler model first."
        )
    if (gain := _gain(null, other, raw)) < -1:  # a nat is far beyond any fit's tolerance
        warn(
            f"The larger model's log-likelihood is {-gain:.3g} below the smaller one's, so the "
            "test cannot favour it. Either the models are not nested, or the larger one stopped "
            "at a poor optimum: raise its n_init.",
            FitWarning,
        )
    statistic, drawn = _statistic(null, other, raw), list[float]()
    step = max(1, BATCH_VALUES // design.X.size)
    for first in range(0, n_resamples, step):
        sets = [simulated(model, design, rng) for _ in range(min(step, n_resamples - first))]
        drawn += map(_statistic, fit_each(smaller, sets, rng), fit_each(larger, sets, rng), sets)
    n_as_large = np.count_nonzero(np.array(drawn) >= statistic - 2 * SAME)
    p_value = (1 + int(n_as_large)) / (1 + n_resamples)
    return BootstrapTest(p_value, statistic, np.array(drawn), null, other)


def _fitted(name: str, estimator: EMEstimator, raw: Dataset, rng: np.random.Generator) -> Any:
    twin = copied(estimator)
    if twin.random_state is None:
        twin.random_state = int(rng.integers(2**31))
    with concerning(f"the {name} model"):
        return fit(twin, raw)


def _require_comparable(smaller: Any, larger: Any) -> None:
    for name, own in ("smaller", smaller), ("larger", larger):
        if not (isinstance(own, EMEstimator) and hasattr(own, "standard_errors")):
            raise ValueError(f"{name} must be a mixture, an HMM or a factor analysis, not {own!r}.")
        if hasattr(own, "elbo"):
            raise ValueError(f'{name} is variational. Compare such models by criterion="evidence".')
    for kind, method in ("HMM", "decode"), ("factor analysis", "transform"):
        if hasattr(smaller, method) != hasattr(larger, method):
            raise ValueError(f"One {kind} can be tested only against another {kind}.")


def _statistic(smaller: EMEstimator, larger: EMEstimator, raw: Dataset) -> float:
    """Return the likelihood-ratio statistic. It is at least 0, since the models are nested."""
    return max(0.0, 2 * _gain(smaller, larger, raw))


def _gain(smaller: EMEstimator, larger: EMEstimator, raw: Dataset) -> float:
    low, high = (Candidate.of({}, own, raw).log_likelihood for own in (smaller, larger))
    return high - low
