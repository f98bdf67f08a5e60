"""The normaliser of a von Mises-Fisher distribution, and its concentration, in any dimension."""

import numpy as np
import scipy

LARGEST_CONCENTRATION = 1e9  # a width of 3e-5 radians; SciPy's Bessel functions end soon after
LEAST_CONCENTRATION = 1e-12
DEBYE_ORDER = 45  # from here on `ive` can underflow, and Debye's expansion is good to 1e-11
NEWTON_STEPS = 3  # from an error of 7%, to one of 1e-9
# The polynomials u_k(t) / t^k of that expansion, in t^2 (Abramowitz and Stegun, 9.3.9 and 9.3.10).
DEBYE = np.array(
    [
        [3, -5, 0, 0, 0],
        [81, -462, 385, 0, 0],
        [30375, -369603, 765765, -425425, 0],
        [4465125, -94121676, 349922430, -446185740, 185910725],
    ]
).T / [24, 1152, 414720, 39813120]
POWERS = np.arange(5.0)


def _log_bessel(order: float, x: np.ndarray) -> np.ndarray:
    """Return log(I(order, x) exp(-x)), for x > 0."""
    if order < DEBYE_ORDER:
        series = order * np.log(x / 2) - scipy.special.gammaln(order + 1) - x
        is_small = x < 1e-4  # where two terms of the power series are exact
        own = np.log(scipy.special.ive(order, np.where(is_small, 1, x)))
        return np.where(is_small, series + x * x / (4 * order + 4), own)
    root = np.hypot(order, x)
    inverses = root[..., None] ** -POWERS
    series = np.vecdot((inverses * order**POWERS) ** 2 @ DEBYE, inverses[..., 1:])
    exponent = order**2 / (root + x) - order * np.arcsinh(order / x)
    return exponent - 0.5 * np.log(2 * np.pi * root) + np.log1p(series)


def log_peak(concentrations: np.ndarray, n_dimensions: int) -> np.ndarray:
    """Return the log-density at the mean direction, against the sphere's surface area."""
    order, x = n_dimensions / 2 - 1, np.maximum(concentrations, LEAST_CONCENTRATION)
    return order * np.log(x) - (order + 1) * np.log(2 * np.pi) - _log_bessel(order, x)


def mean_length(concentrations: np.ndarray, n_dimensions: int) -> np.ndarray:
    """Return the length of the expected unit vector."""
    order, x = n_dimensions / 2 - 1, np.maximum(concentrations, LEAST_CONCENTRATION)
    if n_dimensions == 2:  # these take a tenth of the time
        return scipy.special.i1e(x) / scipy.special.i0e(x)
    return np.exp(_log_bessel(order + 1, x) - _log_bessel(order, x))


def solve_concentration(lengths: np.ndarray, n_dimensions: int) -> np.ndarray:
    """Undo `mean_length`, by Newton's method from the estimate of Banerjee et al. (2005)."""
    D = n_dimensions
    lengths = lengths.clip(LEAST_CONCENTRATION, 1 - 0.1 / LARGEST_CONCENTRATION)
    first = lengths * (D - lengths**2) / (1 - lengths**2)
    # Beyond this limit the derivative is lost to cancellation, and `first` is accurate to 1e-4.
    x = np.minimum(first, 1e4 * D)
    for _ in range(NEWTON_STEPS):
        found = mean_length(x, D)
        step = (lengths - found) / (1 - found * (found + (D - 1) / x))
        x = x + np.where(first < 1e4 * D, step, 0)
    return np.minimum(np.where(first < 1e4 * D, x, first), LARGEST_CONCENTRATION)
