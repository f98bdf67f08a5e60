"""Solving with a curvature matrix, whatever the units of its parameters."""

import numpy as np

FLAT = 1e-14  # a relative eigenvalue that is only rounding


class Curvature:
    """A positive semi-definite matrix, or its diagonal. Steps avoid its null space."""

    def __init__(self, matrix: np.ndarray) -> None:
        diagonal = matrix if matrix.ndim == 1 else np.diag(matrix)
        self.scales = np.where(diagonal > 1e-290, np.maximum(diagonal, 1e-290) ** -0.5, 0)
        self.axes = None
        if matrix.ndim == 2:
            values, axes = np.linalg.eigh(self.scales[:, None] * matrix * self.scales)
            is_flat = values <= FLAT * values[-1]
            self.values, self.axes = values[~is_flat], self.scales[:, None] * axes[:, ~is_flat]
            self.is_undetermined = (axes[:, is_flat] ** 2).sum(axis=1) > 1e-8

    def solve(self, gradient: np.ndarray, ridge: float = 0.0) -> np.ndarray:
        """Return Newton's step, with `ridge` times the diagonal added to the matrix."""
        if self.axes is None:
            return self.scales**2 * gradient / (1 + ridge)
        return self.axes @ (gradient @ self.axes / (self.values + ridge))

    def ridge_for(self, gradient: np.ndarray, ridge: float, share: float) -> float:
        """Return a ridge whose step is at most this share as long as that of the given one."""
        pulls = gradient @ self.axes
        longest = share * np.linalg.norm(pulls / (self.values + ridge))
        while np.linalg.norm(pulls / (self.values + ridge)) > longest:
            ridge = max(1.5 * ridge, 0.5 * self.values[0])
        return ridge

    def inverse(self) -> np.ndarray:
        """Return the inverse of a full matrix, over the directions that are not flat."""
        assert self.axes is not None
        return (self.axes / self.values) @ self.axes.T
