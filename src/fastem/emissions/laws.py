"""The distribution of each single column under one component, for residuals and intervals."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy

from ..parameters.matrices import diagonal
from .autoregressive import Autoregressive
from .base import Emission
from .beta import Beta
from .binomial import Binomial
from .categorical import Categorical
from .circular import VonMises, WrappedCauchy
from .counts import Bernoulli, Multinomial, Poisson
from .factor import FactorAnalyser
from .gamma import Gamma
from .gaussian import Gaussian
from .glm import GaussianRegression, LinkRegression
from .inflated import ZeroInflated
from .lognormal import LogNormal
from .negative_binomial import NegativeBinomial
from .regression import LinearGaussian
from .student import StudentT
from .variational import VariationalCategorical
from .weibull import Weibull


class Law(Protocol):
    """Distributions on the line, for an array of cells, (n, D)."""

    @property
    def is_discrete(self) -> bool:
        """Whether it takes whole numbers only."""

    def masses(self, x: np.ndarray) -> tuple[Any, Any, Any]:
        """Return the probabilities of values below `x`, at it, and above it."""

    def moments(self) -> tuple[Any, Any]:
        """Return the means and the variances, which are NaN for symbols and angles."""

    def bracket(self, level: float) -> tuple[Any, Any]:
        """Return values that have this quantile between them."""


class Standard(NamedTuple):
    """One of SciPy's frozen distributions."""

    frozen: Any

    @property
    def is_discrete(self) -> bool:
        return hasattr(self.frozen.dist, "pmf")

    def masses(self, x: np.ndarray) -> tuple[Any, Any, Any]:
        if self.is_discrete:
            return self.frozen.cdf(np.ceil(x) - 1), self.frozen.pmf(x), self.frozen.sf(x)
        # Some distributions' `sf` is ten times as slow as their `cdf`, so it is kept for the tail,
        # where 1 - cdf would lose over three digits. SciPy spends no time on a NaN.
        is_tail = (below := self.frozen.cdf(x)) > 0.999
        tails = self.frozen.sf(np.where(is_tail, x, np.nan))
        return below, 0.0, np.where(is_tail, tails, 1 - below)

    def moments(self) -> tuple[Any, Any]:
        return self.frozen.stats("mv")

    def bracket(self, level: float) -> tuple[Any, Any]:
        return (self.frozen.ppf(level),) * 2


class Unordered:
    """A distribution without a mean or quantiles, such as that of symbols or angles."""

    def moments(self) -> tuple[Any, Any]:
        return np.nan, np.nan

    def bracket(self, level: float) -> tuple[Any, Any]:
        return np.nan, np.nan


class Symbols(Unordered):
    """Probabilities, (any, D, M), taken in the order of the symbols' codes."""

    is_discrete = True

    def __init__(self, probabilities: np.ndarray) -> None:
        self.probabilities = probabilities

    def masses(self, x: np.ndarray) -> tuple[Any, Any, Any]:
        at, last = self.probabilities, self.probabilities.shape[-1] - 1
        below, above = at.cumsum(axis=-1) - at, at[..., ::-1].cumsum(axis=-1)[..., ::-1] - at
        codes = np.nan_to_num(x).clip(0, last).astype(np.int64)[..., None]
        below, at, above = (np.take_along_axis(p, codes, -1)[..., 0] for p in (below, at, above))
        return below, at, above


class Angles(Unordered):
    """Angles, counted from -π. `turned` is the probability from a component's own angle on."""

    is_discrete = False

    def __init__(self, angles: np.ndarray, turned: Callable[[np.ndarray], np.ndarray]) -> None:
        self.angles, self.turned = angles, turned

    def _unrolled(self, x: Any) -> np.ndarray:
        n_turns, rest = np.divmod(x - self.angles + np.pi, 2 * np.pi)
        return n_turns + self.turned(rest - np.pi)

    def masses(self, x: np.ndarray) -> tuple[Any, Any, Any]:
        x = (x + np.pi) % (2 * np.pi) - np.pi
        below = (self._unrolled(x) - self._unrolled(-np.pi)).clip(2.0**-53, 1 - 2.0**-53)
        return below, 0.0, 1 - below


class Inflated(NamedTuple):
    """Extra zeros beside a law of values that are not negative."""

    law: Law
    extra: np.ndarray

    @property
    def is_discrete(self) -> bool:
        return self.law.is_discrete

    def masses(self, x: np.ndarray) -> tuple[Any, Any, Any]:
        pairs = zip(self.law.masses(x), (x > 0, x == 0, x < 0), strict=True)
        below, at, above = ((1 - self.extra) * own + self.extra * zero for own, zero in pairs)
        return below, at, above

    def moments(self) -> tuple[Any, Any]:
        means, variances = self.law.moments()
        return (1 - self.extra) * means, (1 - self.extra) * (variances + self.extra * means**2)

    def bracket(self, level: float) -> tuple[Any, Any]:
        return 0.0, self.law.bracket(level)[1]


def law_of(family: Any, k: np.ndarray, rows: np.ndarray) -> Law:
    """Return the law of the cells of arranged `rows`, given one component, (1,), or one each."""
    if (own := family.distribution(k)) is not None:
        return Standard(own)
    if type(family) not in LAWS:
        raise NotImplementedError(
            f"{type(family).__name__} has no distribution of a single column, which residuals and "
            "forecast intervals need. An emission of your own can define `distribution`."
        )
    found = LAWS[type(family)](family, k, rows)
    return found if hasattr(found, "masses") else Standard(found)


def _deviations(family: Gaussian, k: np.ndarray) -> np.ndarray:
    return np.sqrt(diagonal(family.covariances)[k])


def _normal(family: Gaussian, k: np.ndarray, rows: np.ndarray) -> Any:
    return scipy.stats.norm(family.means[k], _deviations(family, k))


def _linear(family: LinearGaussian, k: np.ndarray, rows: np.ndarray) -> Any:
    slopes = family._slopes(family.coefficients[k])[0]
    means = family.means[k] + rows[:, : slopes.shape[1]] @ slopes.T
    return scipy.stats.norm(means, _deviations(family, k))


def _linked(family: LinkRegression, k: np.ndarray, rows: np.ndarray) -> Law:
    plain = family._family_at(k.repeat(len(rows)), rows[:, : family._leading.width])
    return law_of(plain, np.arange(len(rows)), rows)


def _binomial(family: Binomial, k: np.ndarray, rows: np.ndarray) -> Any:
    trials = family._trials(rows[:, : -family.probabilities.shape[1]])
    return scipy.stats.binom(trials, family.probabilities[k])


def _multinomial(family: Multinomial, k: np.ndarray, rows: np.ndarray) -> Any:
    totals = rows.sum(axis=1, keepdims=True)
    trials = np.where(np.isnan(totals), family._trials or np.nan, totals)
    return scipy.stats.binom(trials, family.probabilities[k])


def _von_mises(family: VonMises, k: np.ndarray, rows: np.ndarray) -> Law:
    concentrations = np.maximum(family.concentrations[k], 1e-300)
    return Angles(family.angles[k], lambda x: scipy.stats.vonmises.cdf(x, concentrations))


def _wrapped_cauchy(family: WrappedCauchy, k: np.ndarray, rows: np.ndarray) -> Law:
    ratio = (1 + family.concentrations[k]) / (1 - family.concentrations[k])
    return Angles(family.angles[k], lambda x: np.arctan(ratio * np.tan(x / 2)) / np.pi)


# By exact type, as a subclass may have another density.
LAWS: dict[type[Emission], Callable[[Any, np.ndarray, np.ndarray], Any]] = {
    Gaussian: _normal,
    FactorAnalyser: _normal,
    StudentT: lambda f, k, _: scipy.stats.t(f.dofs[k, None], f.means[k], _deviations(f, k)),
    LinearGaussian: _linear,
    Autoregressive: _linear,
    GaussianRegression: _linear,
    LinkRegression: _linked,
    Poisson: lambda f, k, _: scipy.stats.poisson(f.rates[k]),
    Bernoulli: lambda f, k, _: scipy.stats.bernoulli(f.probabilities[k]),
    Binomial: _binomial,
    Multinomial: _multinomial,
    NegativeBinomial: lambda f, k, _: scipy.stats.nbinom(
        f.sizes[k], 1 / (1 + f.means[k] / f.sizes[k])
    ),
    Gamma: lambda f, k, _: scipy.stats.gamma(f.shapes[k], scale=1 / f.rates[k]),
    LogNormal: lambda f, k, _: scipy.stats.lognorm(
        f.log_deviations[k], scale=np.exp(f.log_means[k])
    ),
    Weibull: lambda f, k, _: scipy.stats.weibull_min(f.shapes[k], scale=f.scales[k]),
    Beta: lambda f, k, _: scipy.stats.beta(f.alphas[k], f.betas[k]),
    Categorical: lambda f, k, _: Symbols(f.probabilities[k]),
    VariationalCategorical: lambda f, k, _: Symbols(f.probabilities[k]),
    VonMises: _von_mises,
    WrappedCauchy: _wrapped_cauchy,
    ZeroInflated: lambda f, k, rows: Inflated(law_of(f.family, k, rows), f.zero_probabilities[k]),
}
