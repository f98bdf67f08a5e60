"""The kinds of parameter that families on a circle or a sphere have."""

import numpy as np

from ..data.checks import require_all
from .constraints import Chart, Limits, Mask, Real


def wrapped(angles: np.ndarray) -> np.ndarray:
    """Return the same directions, from -pi to pi."""
    return angles - 2 * np.pi * np.rint(angles / (2 * np.pi))


class Angle(Real):
    """A direction in radians."""

    def near(self, value: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return reference + wrapped(value - reference)

    def chart(self, reference: np.ndarray, is_free: Mask, scale: np.ndarray | None) -> Chart:
        return AngleChart(self, reference, is_free, scale)


class AngleChart(Chart):
    """Angles from the reference, which do not jump where the parameter passes pi."""

    def _to_free(self, value: np.ndarray) -> np.ndarray:
        return super()._to_free(wrapped(value - self.reference))

    def _from_free(self, free: np.ndarray) -> np.ndarray:
        return wrapped(self.reference + super()._from_free(free))


class BelowOne(Real):
    """From 0 up to 1, which it cannot reach."""

    def check(self, name: str, value: np.ndarray) -> None:
        require_all((value >= 0) & (value < 1), name, value, "from 0 to under 1")

    def room(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates

    def limits(self, value: np.ndarray) -> Limits:
        return 0.0, 1.0

    def to_free(self, value: np.ndarray) -> np.ndarray:
        return np.arctanh(value)

    def from_free(self, free: np.ndarray) -> np.ndarray:
        return np.tanh(abs(free))


class Direction(Real):
    """Vectors of length 1 along the last axis."""

    def limits(self, value: np.ndarray) -> Limits:
        return -1.0, 1.0

    def independent(self, value: np.ndarray, is_free: Mask) -> np.ndarray:
        chosen = _all_but_largest(value)
        return chosen if is_free is None else chosen & is_free

    def chart(self, reference: np.ndarray, is_free: Mask, scale: np.ndarray | None) -> Chart:
        return DirectionChart(self, reference, is_free, scale)


class DirectionChart(Chart):
    """The sphere, projected onto its tangent at the reference. The largest entry then follows."""

    def _to_free(self, value: np.ndarray) -> np.ndarray:
        return super()._to_free(value - self.reference * self._along(value))

    def _from_free(self, free: np.ndarray) -> np.ndarray:
        is_chosen = _all_but_largest(self.reference)
        tangent = super()._from_free(free) * is_chosen
        tangent -= self._along(tangent) / np.where(is_chosen, np.inf, self.reference)
        height = np.sqrt(1 - np.vecdot(tangent, tangent))  # NaN beyond the hemisphere
        return tangent + self.reference * height[..., None]

    def _along(self, vectors: np.ndarray) -> np.ndarray:
        return np.vecdot(vectors, self.reference)[..., None]


def _all_but_largest(vectors: np.ndarray) -> np.ndarray:
    return np.arange(vectors.shape[-1]) != abs(vectors).argmax(axis=-1, keepdims=True)


ANGLE, BELOW_ONE, DIRECTION = Angle(), BelowOne(), Direction()
