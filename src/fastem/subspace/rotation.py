"""Rotations that make loadings easier to read."""

from typing import Literal, TypeAlias, get_args

import numpy as np
import scipy

from ..emissions.principal import leading_signs
from ..exceptions import ConvergenceWarning, warn

Rotation: TypeAlias = Literal["varimax", "quartimax", "oblimin", "promax"]
ROTATIONS = get_args(Rotation)
ORTHOMAX = {"varimax": 1.0, "quartimax": 0.0}  # their gamma in the orthomax criterion
MAX_SWEEPS = 1000
PROMAX_POWER = 4  # as in Hendrickson and White (1964), and in R
N_RANDOM_STARTS = 8  # oblimin has local optima
NEGLIGIBLE = 1e-4  # a factor with smaller standardised loadings is left out of the rotation


def rotate(
    loadings: np.ndarray, deviations: np.ndarray, name: str, kaiser: bool | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return rotated loadings, (D, R), and the factors' correlations if they have any.

    The loadings must be unrotated. `deviations`, (D,), are the columns' standard deviations.
    """
    standard = loadings / deviations[:, None]
    kaiser = name == "promax" if kaiser is None else kaiser
    lengths = np.maximum(np.linalg.norm(standard, axis=1, keepdims=True), 1e-150) if kaiser else 1
    if name in ORTHOMAX and not kaiser:
        return orthomax(loadings, name), None
    pattern, correlations = standard.copy(), np.eye(standard.shape[1])
    used = np.flatnonzero(np.linalg.norm(standard, axis=0) > NEGLIGIBLE)
    if name in ORTHOMAX:
        pattern = orthomax(standard / lengths, name) * lengths
    elif len(used) > 1:
        simple = orthomax(standard[:, used] / lengths, "varimax")
        axes = _oblimin(simple) if name == "oblimin" else _promax(simple * lengths)
        pattern[:, used] = simple * lengths @ np.linalg.inv(axes).T
        correlations[np.ix_(used, used)] = axes.T @ axes
    order = np.argsort(-(pattern**2).sum(axis=0), kind="stable")
    signs = leading_signs(pattern[:, order])
    pattern = pattern[:, order] * signs * deviations[:, None]
    if name in ORTHOMAX:
        return pattern, None
    correlations = correlations[np.ix_(order, order)] * np.outer(signs, signs)
    np.fill_diagonal(correlations, 1)
    return pattern, correlations


def _promax(loadings: np.ndarray) -> np.ndarray:
    """Return the unit axes, as columns, that come nearest to a power of these loadings."""
    target = loadings * abs(loadings) ** (PROMAX_POWER - 1)
    axes = np.linalg.inv(np.linalg.lstsq(loadings, target)[0]).T
    return axes / np.linalg.norm(axes, axis=0)


def _oblimin(loadings: np.ndarray) -> np.ndarray:
    """Return the unit axes, as columns, that minimise the products of squared loadings in a row.

    This is direct quartimin, with the gradient of Jennrich (2002).
    """
    R, size = loadings.shape[1], ((loadings**2).sum(axis=1) ** 2).sum()

    def unit(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths = np.linalg.norm(vector.reshape(R, R), axis=0)
        return vector.reshape(R, R) / lengths, lengths

    def criterion(vector: np.ndarray) -> tuple[float, np.ndarray]:
        axes, lengths = unit(vector)
        inverse = np.linalg.inv(axes)
        pattern = loadings @ inverse.T
        slopes = pattern * ((pattern**2).sum(axis=1, keepdims=True) - pattern**2) / size
        gradient = -(pattern.T @ slopes @ inverse).T
        gradient -= axes * (axes * gradient).sum(axis=0)
        return (pattern * slopes).sum() / 4, (gradient / lengths).ravel()

    def descend(start: np.ndarray, tolerance: float) -> scipy.optimize.OptimizeResult:
        options = {"gtol": tolerance, "ftol": 0}
        return scipy.optimize.minimize(
            criterion, start.ravel(), jac=True, method="L-BFGS-B", options=options
        )

    random = np.linalg.qr(np.random.default_rng(0).normal(size=(N_RANDOM_STARTS, R, R)))[0]
    best = min((descend(start, 1e-6) for start in [np.eye(R), *random]), key=lambda end: end.fun)
    return unit(descend(best.x, 1e-12).x)[0]


def orthomax(loadings: np.ndarray, name: str) -> np.ndarray:
    """Rotate loadings, (D, R), so that their squares vary most. The strongest factor comes first.

    Each pair of factors in turn gets its best plane rotation (Kaiser, 1958), which never lowers
    the criterion. Pairs with no factor in common are rotated together.
    """
    (D, R), scale = loadings.shape, abs(loadings).max() or 1.0
    factors = loadings.T / scale
    first, second = np.triu_indices(R, 1)
    rounds = [(first + second) % R == remainder for remainder in range(R)]
    for _ in range(MAX_SWEEPS):
        steepest = 0.0
        for i, j in ((first[chosen], second[chosen]) for chosen in rounds if chosen.any()):
            pairs = factors[i] + 1j * factors[j]
            squares = pairs * pairs
            # Turning by t changes the criterion as the real part of this times exp(-4 i t).
            wave = (squares * squares).sum(axis=1) - ORTHOMAX[name] * squares.sum(axis=1) ** 2 / D
            pairs *= np.exp(-0.25j * np.angle(wave))[:, None]
            factors[i], factors[j] = pairs.real, pairs.imag
            steepest = max(steepest, (abs(wave.imag) - np.minimum(wave.real, 0)).max())
        if steepest <= 1e-9 * (factors**4).sum():
            break
    else:
        warn(
            f"The {name} rotation did not converge in {MAX_SWEEPS} sweeps. The fit is unaffected, "
            "but the loadings may be hard to interpret. Try fewer factors or another rotation.",
            ConvergenceWarning,
        )
    rotated = factors[np.argsort(-(factors**2).sum(axis=1), kind="stable")].T
    return np.ascontiguousarray(scale * rotated * leading_signs(rotated))
