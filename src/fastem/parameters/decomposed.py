"""Coordinates for covariances that share a volume, a shape or an orientation."""

from typing import TYPE_CHECKING

import numpy as np

from .._core import kernels
from .constraints import Chart, Mask
from .matrices import diagonal, whiten

if TYPE_CHECKING:
    from .covariances import Decomposed


class DecomposedChart(Chart):
    """Writes each covariance as B diag(exp(l)) B', and takes coordinates of l and B.

    In the array of free values, the first place on a diagonal holds the mean of l, and the others
    their differences from it. Below the diagonal is the way from the reference's B. That is a
    rotation in Cayley's coordinates or, in forms that need no orthogonal axes, a shear.
    """

    kind: "Decomposed"

    def __init__(self, kind: "Decomposed", reference: np.ndarray, is_free: Mask) -> None:
        super().__init__(kind, reference, is_free, None)
        self.shape = (-1, kind.n_sharing(len(reference)), *reference.shape[1:])  # by group
        if kind.is_diagonal:
            return
        self.identity = np.eye(reference.shape[1])
        self.inverse, logs = self._decomposed(reference)
        self.basis = np.linalg.inv(self.inverse) if kind.is_affine else self.inverse.mT
        # A unit step then changes a covariance by about its own size.
        gaps = (logs[:, None, :] - logs[:, :, None]) / 2
        self.steepness = np.exp(gaps) if kind.is_affine else 2 * np.cosh(gaps)
        if kind.letters[2] == "E":
            self.steepness = self._repeated(self.steepness.reshape(self.shape).max(axis=1))

    def _repeated(self, of_groups: np.ndarray) -> np.ndarray:
        return of_groups.repeat(self.shape[1], axis=0)

    def _decomposed(self, value: np.ndarray, is_near: bool = False) -> tuple[np.ndarray, ...]:
        """Return the inverse of B, and l. If `is_near`, B is to be near the identity."""
        if self.kind.is_affine:
            whitening = whiten(value)
            precisions = diagonal(whitening)
            return whitening / precisions[:, :, None], -2 * np.log(precisions)
        if self.kind.letters[2] == "V":
            axes = kernels().principal_axes(np.ascontiguousarray(value), True)
        else:  # any sum has the common axes, and uneven weights keep its eigenvalues apart
            groups = (value / diagonal(value).sum(axis=1)[:, None, None]).reshape(self.shape)
            sums = np.einsum("gkij,k->gij", groups, (np.arange(self.shape[1]) + np.pi) ** -0.5)
            axes = self._repeated(kernels().principal_axes(np.ascontiguousarray(sums), False))
        if is_near:
            axes *= np.copysign(1, diagonal(axes))[:, :, None]
            # The axis that has moved furthest is the one to undo any reflection.
            furthest = diagonal(axes).argmin(axis=1)
            axes[range(len(axes)), furthest] *= np.sign(np.linalg.det(axes))[:, None]
        return axes, np.log(((axes @ value) * axes).sum(axis=2))

    def _to_free(self, value: np.ndarray) -> np.ndarray:
        if self.kind.is_diagonal:
            free = logs = np.log(value)
        else:
            back, logs = self._decomposed(self.inverse @ value @ self.inverse.mT, is_near=True)
            if not self.kind.is_affine:
                # A half turn has no such coordinates, and gets very large ones.
                back = 4 * np.linalg.inv((1 + 1e-14) * self.identity + back.mT)
            free = -back * self.steepness
        volumes = logs.mean(axis=1)
        diagonal(free)[...] = logs - volumes[:, None]
        diagonal(free)[:, 0] = volumes
        return free

    def _from_free(self, free: np.ndarray) -> np.ndarray:
        is_own = self.kind.independent(free, None).reshape(self.shape)
        groups = free.reshape(self.shape)
        free = np.where(is_own, groups, groups[:, :1] * is_own[:, :1]).reshape(free.shape)
        volumes, logs = diagonal(free)[:, :1], diagonal(free).copy()
        logs[:, 0] = -logs[:, 1:].sum(axis=1)
        if self.kind.is_diagonal:
            return np.exp(volumes + logs)
        lower = np.tril(free / self.steepness, -1)
        if self.kind.is_affine:
            change = np.linalg.inv(self.identity - lower)
        else:
            change = 2 * np.linalg.inv(self.identity - (lower - lower.mT) / 2) - self.identity
        roots = self.basis @ change * np.exp((volumes + logs) / 2)[:, None, :]
        return roots @ roots.mT
