"""The kinds of value that a parameter can hold."""

import math

import numpy as np

from .._core import kernels
from ..data.checks import require_all


class Real:
    """Any number. Other kinds add a check, and a map to coordinates free of constraints."""

    def check(self, name: str, value: np.ndarray) -> None:
        """Raise a ValueError if `value` is not of this kind."""

    def to_free(self, value: np.ndarray) -> np.ndarray:
        """Map to coordinates in which any extrapolation is valid."""
        return value

    def from_free(self, free: np.ndarray) -> np.ndarray:
        """Undo `to_free`."""
        return free

    def n_free(self, shape: tuple[int, ...]) -> int:
        """Count the degrees of freedom."""
        return math.prod(shape)

    def smoothed(self, value: np.ndarray) -> np.ndarray:
        """Move off the boundary, where some data would be impossible."""
        return value


class Positive(Real):
    """Above 0."""

    def check(self, name: str, value: np.ndarray) -> None:
        require_all(value > 0, name, value, "positive")

    def to_free(self, value: np.ndarray) -> np.ndarray:
        return np.log(value)

    def from_free(self, free: np.ndarray) -> np.ndarray:
        return np.exp(free)


class NonNegative(Real):
    """0 or above. Square roots keep a zero where it is."""

    def check(self, name: str, value: np.ndarray) -> None:
        require_all(value >= 0, name, value, "non-negative")

    def to_free(self, value: np.ndarray) -> np.ndarray:
        return np.sqrt(value)

    def from_free(self, free: np.ndarray) -> np.ndarray:
        return free * free

    def smoothed(self, value: np.ndarray) -> np.ndarray:
        return np.maximum(value, 1e-12)


class Probability(Real):
    """From 0 to 1."""

    def check(self, name: str, value: np.ndarray) -> None:
        require_all((value >= 0) & (value <= 1), name, value, "from 0 to 1")

    def to_free(self, value: np.ndarray) -> np.ndarray:
        return np.arcsin(np.sqrt(value))

    def from_free(self, free: np.ndarray) -> np.ndarray:
        return np.sin(free) ** 2

    def smoothed(self, value: np.ndarray) -> np.ndarray:
        return np.clip(value, 1e-12, 1 - 1e-12)


class Simplex(NonNegative):
    """Probabilities that sum to 1 along the last axis."""

    def check(self, name: str, value: np.ndarray) -> None:
        super().check(name, value)
        check_sums(name, value.sum(axis=-1))

    def from_free(self, free: np.ndarray) -> np.ndarray:
        squares = free * free
        return squares / squares.sum(axis=-1, keepdims=True)

    def n_free(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape[:-1]) * (shape[-1] - 1)


class Covariance(Real):
    """Symmetric positive definite matrices on the last two axes."""

    def check(self, name: str, value: np.ndarray) -> None:
        matrices = np.ascontiguousarray(value).reshape(-1, *value.shape[-2:])
        deviations = np.sqrt(abs(np.einsum("kii->ki", matrices)))
        allowed = 1e-5 * deviations[:, :, None] * deviations[:, None, :]
        for fault, is_bad in (
            ("symmetric", (abs(matrices - matrices.mT) > allowed).any(axis=(1, 2))),
            ("positive definite", np.isnan(kernels().whiten(matrices, 1)[:, 0, 0])),
        ):
            if is_bad.any():
                place = np.unravel_index(is_bad.argmax(), value.shape[:-2])
                raise ValueError(f"{name}{list(map(int, place)) or ''} is not {fault}.")

    def n_free(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape[:-1]) * (shape[-1] + 1) // 2


REAL, POSITIVE, NON_NEGATIVE = Real(), Positive(), NonNegative()
PROBABILITY, SIMPLEX, COVARIANCE = Probability(), Simplex(), Covariance()


def check_sums(name: str, sums: np.ndarray) -> None:
    """Raise a ValueError unless each sum of probabilities is 1."""
    is_off = abs(sums - 1) > 1e-5
    if np.count_nonzero(is_off):
        place = np.unravel_index(is_off.argmax(), sums.shape)
        raise ValueError(f"{name}{list(map(int, place)) or ''} sums to {sums[place]:.8g}, not 1.")


def normalized(counts: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Scale counts to sum to 1 along the last axis, with `fallback` where there are none."""
    totals = counts.sum(axis=-1, keepdims=True)
    if totals.all():
        return counts / totals
    return np.divide(counts, totals, out=np.array(fallback), where=totals > 0)
