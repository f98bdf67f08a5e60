"""Orthogonal rotations that make loadings easier to read."""

import numpy as np

from ..emissions.principal import leading_signs
from ..exceptions import ConvergenceWarning, warn

ROTATIONS = {"varimax": 1.0, "quartimax": 0.0}  # the weight of each in the orthomax family
MAX_SWEEPS = 1000


def orthomax(loadings: np.ndarray, name: str) -> np.ndarray:
    """Rotate loadings, (D, R), so that their squares vary most. The strongest factor comes first.

    Each pair of factors in turn gets its best plane rotation (Kaiser, 1958), which never lowers
    the criterion. Pairs with no factor in common are turned together.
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
            wave = (squares * squares).sum(axis=1) - ROTATIONS[name] * squares.sum(axis=1) ** 2 / D
            pairs *= np.exp(-0.25j * np.angle(wave))[:, None]
            factors[i], factors[j] = pairs.real, pairs.imag
            steepest = max(steepest, (abs(wave.imag) - np.minimum(wave.real, 0)).max())
        if steepest <= 1e-9 * (factors**4).sum():
            break
    else:
        warn(f"The {name} rotation did not settle in {MAX_SWEEPS} sweeps.", ConvergenceWarning)
    rotated = factors[np.argsort(-(factors**2).sum(axis=1), kind="stable")].T
    return np.ascontiguousarray(scale * rotated * leading_signs(rotated))
