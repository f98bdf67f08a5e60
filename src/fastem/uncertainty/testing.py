"""The likelihood-ratio test, with its null distribution from a parametric bootstrap."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..data import Data, Dataset
from ..data.channels import Channels
from ..data.checks import Seed, check_integer, independent_generator
from ..estimator.candidates import SAME, Candidate
from ..estimator.em import EMEstimator
from ..estimator.fit import fit
from ..estimator.many import copied
from ..estimator.threads import on_threads_of, with_blas_alike
from ..exceptions import concerning
from .bootstrap import fit_each, with_final_codes
from .simulation import design_of, simulated

BATCH_VALUES = 1 << 22  # of drawn data that are held at once


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapTest:
    """The outcome of `bootstrap_test`.

    Attributes
    ----------
    p_value : float
        The share of the statistics, the observed one among them, that are at least as large.
    statistic : float
        Twice the log-likelihood that the larger model gains on the data.
    null_distribution : ndarray of shape (n_resamples,)
        The same on each data set that the smaller model drew.
    smaller, larger : estimator
        Fitted to the data.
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
    X: Data,
    lengths: ArrayLike | None = None,
    *,
    n_resamples: int = 199,
    random_state: Seed = None,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    **channels: Unpack[Channels],
) -> BootstrapTest:
    """Test whether a larger model fits better than chance would make it.

    Between numbers of components the likelihood ratio is not chi-square. So both models are fitted
    to the data, and then in the same way to data that the smaller one draws.

    Parameters
    ----------
    smaller, larger : estimator
        Two mixtures, HMMs or factor analyses. They need not be fitted, and are left as they are.
    X, lengths, sample_weight, labels, covariates, groups
        As for their `fit`. Weights must be counts. Drawn data have the same lengths, covariates
        and missing values.
    n_resamples : int
        The least p-value is ``1 / (n_resamples + 1)``.
    random_state : int, Generator or RandomState, optional
        By default, that of `smaller`.

    Returns
    -------
    BootstrapTest

    Examples
    --------
    >>> fastem.bootstrap_test(fastem.GaussianMixture(1), fastem.GaussianMixture(2), X).p_value
    0.005

    References
    ----------
    McLachlan (1987), On bootstrapping the likelihood ratio test statistic for the number of
    components in a normal mixture.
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
            "The test draws each row as often as it counts, so sample_weight must hold whole "
            "numbers, and not sampling weights."
        )
    # Models that look back by different amounts must be scored on the same rows.
    raw = raw.replace(least_memory=max(smaller._memory(), larger._memory()))
    null, other = (
        _fitted(name, own, raw, rng) for name, own in (("smaller", smaller), ("larger", larger))
    )
    model, design = null._as_latent(raw)[0], design_of(with_final_codes(null, raw))
    if null.n_parameters_ >= other.n_parameters_:
        raise ValueError(
            f"smaller must have fewer parameters than larger, but has {null.n_parameters_} "
            f"against {other.n_parameters_}."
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
    """Return twice the gain. A larger model that ends lower could have copied the smaller."""
    low, high = (Candidate.of({}, own, raw).log_likelihood for own in (smaller, larger))
    return max(0.0, 2 * (high - low))
