"""A family's distribution within an interval, as a few points with weights.

The points stand for a censored value: any statistic of it is their weighted sum. Each rule covers
just where the density is within reach of its highest value in the interval, and works in
logarithms, so it is as accurate far in a tail as near the mean.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from .binomial import Binomial
from .counts import Poisson
from .gamma import Gamma
from .lognormal import LogNormal
from .negative_binomial import NegativeBinomial
from .weibull import Weibull

REACH = 45.0  # nats below the peak, where what is left is under rounding
N_NODES = 64  # of Gauss-Legendre, which then integrates a bell of that reach to rounding
N_ENDS = 96  # counts that are summed one by one at each end of a long range
MOST_NODES = 2 * N_ENDS + N_NODES
N_CORRECTED = 6  # of those; with more, some would get negative weights
HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)


class Nodes(NamedTuple):
    """The log-probabilities of intervals, (...), and Q points within each, (..., Q).

    An interval's weights sum to 1, or are 0 if it is impossible.
    """

    log_masses: np.ndarray
    points: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, log_densities: np.ndarray, widths: np.ndarray) -> "Nodes":
        """Return the nodes of a rule whose points stand for these widths."""
        log_densities = np.where(widths > 0, log_densities, -np.inf)
        top = log_densities.max(axis=-1, keepdims=True)
        masses = widths * np.exp(log_densities - np.where(top > -np.inf, top, 0))
        total = np.where(top > -np.inf, masses.sum(axis=-1, keepdims=True), 1)
        return cls((top + np.log(total))[..., 0], points, masses / total)


@functools.cache
def legendre(n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and the weights of Gauss-Legendre on (0, 1)."""
    points, weights = np.polynomial.legendre.leggauss(n_nodes)
    return (points + 1) / 2, weights / 2


def _reach(fall: Callable[[np.ndarray], np.ndarray], room: np.ndarray, least: float) -> np.ndarray:
    """Return the steps down and up, (..., 2), over which a density falls by REACH, within 10%."""
    low, high = np.full(room.shape, np.log2(least)), np.full(room.shape, 50.0)
    signs = np.array([-1.0, 1.0])
    for _ in range(int(np.log2((50 - np.log2(least)) * 8)) + 1):
        middle = (low + high) / 2
        is_near = fall(signs * np.minimum(2**middle, room)) < REACH
        low, high = np.where(is_near, middle, low), np.where(is_near, high, middle)
    return signs * np.minimum(2**high, room)


def standard_normal(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the log-probability of each interval, and the mean and the variance within it."""
    lower, upper = np.broadcast_arrays(lower, upper)
    signs = np.where(lower < -upper, -1.0, 1.0)  # so that the interval is mostly above 0
    a, b = np.where(signs < 0, -upper, lower), np.where(signs < 0, -lower, upper)
    with np.errstate(all="ignore"):
        mass = scipy.special.ndtr(-a) - scipy.special.ndtr(-b)
        at_a, at_b = (np.exp(-(x**2) / 2 - HALF_LOG_TAU) / mass for x in (a, b))
        means, logs = at_a - at_b, np.log(mass)
        variances = 1 + a.clip(-40, 40) * at_a - b.clip(-40, 40) * at_b - means**2
        # These formulas cancel far in a tail and in a narrow interval, where the density is simple.
        is_hard = (a > 20) | (b - a < 0.01)
    if is_hard.any():
        a, b = a[is_hard][:, None], b[is_hard][:, None]
        width = np.minimum(b - a, 2 * REACH / (abs(a) + np.sqrt(a**2 + 2 * REACH)))
        steps, widths = (width * own for own in legendre(N_NODES // 2))
        found = Nodes.of(steps, -steps * (a + steps / 2), widths)
        shifts = np.vecdot(found.weights, steps)
        logs[is_hard] = found.log_masses - a[:, 0] ** 2 / 2 - HALF_LOG_TAU
        means[is_hard] = a[:, 0] + shifts
        variances[is_hard] = np.vecdot(found.weights, (steps - shifts[:, None]) ** 2)
    return logs, signs * means, variances


def _log_gamma(shapes: Any, lower: np.ndarray, upper: np.ndarray) -> Nodes:
    """Return nodes for the logarithm of a gamma variable whose rate is 1."""
    peak = np.clip(np.log(shapes), lower, upper).clip(-1e6, 700)
    height = np.exp(peak)

    def fall(steps: np.ndarray) -> np.ndarray:
        return height * np.expm1(np.minimum(steps, 700)) - shapes * steps

    room = np.concatenate([peak - lower, upper - peak], axis=-1).clip(0)
    down, up = np.split(_reach(fall, room, 2.0**-200), 2, axis=-1)
    # A small shape has a long lower tail and a sharp upper one, so the points crowd at the top.
    angles, widths = (np.arcsinh(up - down) * own for own in legendre(N_NODES))
    steps = up - np.sinh(angles)
    top = shapes * peak - height - scipy.special.gammaln(shapes)
    found = Nodes.of(peak + steps, -fall(steps), widths * np.cosh(angles))
    return found._replace(log_masses=found.log_masses + top[..., 0])


@functools.cache
def _end_weights() -> np.ndarray:
    """Return the weights of the first terms of a sum whose other terms an integral replaces.

    They make up for the difference by the Euler-Maclaurin formula.
    """
    orders, places = np.arange(1, N_CORRECTED + 1), np.arange(-N_CORRECTED, 0) + 0.5
    lacking = (1 - 2.0 ** (1 - orders)) * scipy.special.bernoulli(N_CORRECTED)[1:] / orders
    corrections = np.linalg.solve(np.vander(places, increasing=True).T, lacking)
    return 1 + np.pad(corrections, (N_ENDS - N_CORRECTED, 0))


def _counts(
    log_pmf: Callable[[np.ndarray], np.ndarray], mode: Any, lower: np.ndarray, upper: Any
) -> Nodes:
    """Return nodes for counts: each count itself, or in a long range only those at the ends."""
    lower, upper = np.ceil(lower).clip(0), np.floor(upper)
    peak = np.maximum(np.minimum(np.floor(mode), upper), lower)
    top, room = log_pmf(peak), np.concatenate([peak - lower, upper - peak], axis=-1).clip(0)
    steps = _reach(lambda steps: top - log_pmf(peak + steps), room, 1.0)
    first, last = np.floor(peak + steps[..., :1]), np.ceil(peak + steps[..., 1:])
    sizes = (last + 1 - first) * (lower <= upper)
    places = np.arange(min(max(sizes.max(), 1), MOST_NODES))
    points, widths = np.minimum(first + places, last), 1.0 * (places < sizes)
    if (is_long := sizes[..., 0] > MOST_NODES).any():
        first, last, ends = first[is_long], last[is_long], np.arange(N_ENDS)
        low, high = first + N_ENDS - 0.5, last - N_ENDS + 0.5
        logs, spans = (np.log1p((high - low) / low) * own for own in legendre(N_NODES))
        inner, outer = low * np.exp(logs), np.tile(_end_weights(), (len(low), 2))
        points[is_long] = np.hstack([first + ends, last - ends, inner])
        widths[is_long] = np.hstack([outer, spans * inner])
    return Nodes.of(points, log_pmf(points), widths)


# Each takes a family, a column, and bounds of shape (m, 1, 1), and gives nodes for (m, K).


def _poisson(family: Poisson, j: int, lower: np.ndarray, upper: np.ndarray) -> Nodes:
    rates, special = family.rates[:, j, None], scipy.special
    return _counts(
        lambda x: special.xlogy(x, rates) - rates - special.gammaln(x + 1), rates, lower, upper
    )


def _negative_binomial(
    family: NegativeBinomial, j: int, lower: np.ndarray, upper: np.ndarray
) -> Nodes:
    means, sizes = family.means[:, j, None], family.sizes[:, j, None]
    at_zero, slope = -sizes * np.log1p(means / sizes), -np.log1p(sizes / means)

    def log_pmf(x: np.ndarray) -> np.ndarray:
        return at_zero + slope * x - scipy.special.betaln(sizes, x + 1) - np.log(sizes + x)

    return _counts(log_pmf, means * (1 - 1 / sizes), lower, upper)


def _binomial(family: Binomial, j: int, lower: np.ndarray, upper: np.ndarray) -> Nodes:
    n = np.broadcast_to(np.asarray(family.n_trials, float), family.probabilities.shape[1])[j]
    p, special = family.probabilities[:, j, None], scipy.special

    def log_pmf(x: np.ndarray) -> np.ndarray:
        ways = -special.betaln(x + 1, n - x + 1) - np.log1p(n)
        return ways + special.xlogy(x, p) + special.xlog1py(n - x, -p)

    return _counts(
        log_pmf, (n + 1) * p, lower.clip(None, n), np.where(lower > n, -1, upper.clip(None, n))
    )


def _gamma(family: Gamma, j: int, lower: np.ndarray, upper: np.ndarray) -> Nodes:
    shift = np.log(family.rates[:, j, None])
    found = _log_gamma(family.shapes[:, j, None], _log(lower) + shift, _log(upper) + shift)
    return found._replace(points=_exp(found.points - shift))


def _weibull(family: Weibull, j: int, lower: np.ndarray, upper: np.ndarray) -> Nodes:
    shapes, shift = family.shapes[:, j, None], np.log(family.scales[:, j, None])
    found = _log_gamma(1.0, shapes * (_log(lower) - shift), shapes * (_log(upper) - shift))
    return found._replace(points=_exp(found.points / shapes + shift))


def _log_normal(family: LogNormal, j: int, lower: np.ndarray, upper: np.ndarray) -> Nodes:
    """Two points have the mean and the variance of the logarithm, which is all that a fit uses."""
    centres, scales = family.log_means[:, j], family.log_deviations[:, j]
    logs, means, variances = standard_normal(
        *((_log(own[..., 0]) - centres) / scales for own in (lower, upper))
    )
    pairs = means[..., None] + np.sqrt(variances)[..., None] * [-1, 1]
    return Nodes(logs, _exp(centres[:, None] + scales[:, None] * pairs), np.full(pairs.shape, 0.5))


def _log(bounds: np.ndarray) -> np.ndarray:
    return np.log(bounds.clip(0))


def _exp(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs.clip(-700, 340))


# By exact type, as a subclass may have another density.
RULES: dict[type, Callable[[Any, int, np.ndarray, np.ndarray], Nodes]] = {
    Poisson: _poisson,
    NegativeBinomial: _negative_binomial,
    Binomial: _binomial,
    Gamma: _gamma,
    Weibull: _weibull,
    LogNormal: _log_normal,
}


def nodes_within(family: Any, column: int, lower: np.ndarray, upper: np.ndarray) -> Nodes:
    """Return the nodes, (m, K, Q), of m closed intervals in one column, under each component."""
    is_empty = (upper <= 0) & (family.support == "positive")
    ends = np.where(is_empty, [[1.0], [2.0]], [lower, upper])[..., None, None]
    with np.errstate(all="ignore"):
        found = RULES[type(family)](family, column, *ends)
    found.log_masses[is_empty], found.weights[is_empty] = -np.inf, 0
    return found


def means_within(family: Any, column: int, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return the expected values, (m, K), within the same."""
    found = nodes_within(family, column, lower, upper)
    if type(family) is not LogNormal:
        return np.vecdot(found.points, found.weights)
    # Weighting a log-normal by its value gives another.
    tilted = family.replace(log_means=family.log_means + family.log_deviations**2)
    gains = nodes_within(tilted, column, lower, upper).log_masses - found.log_masses
    return family.expected_values()[:, column] * np.exp(gains)
