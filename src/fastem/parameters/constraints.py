"""The kinds of value that a parameter can hold, and their free coordinates."""

import functools

import numpy as np

from .._core import kernels
from ..data.checks import require_all

# Which entries of a parameter may change, in a shape that broadcasts to it. None means all.
Mask = np.ndarray | None
Limits = tuple[np.ndarray | float, np.ndarray | float]
SMOOTHING = 1e-12  # the least probability or rate of a model under which nothing is impossible
# The smallest probability or rate that an M-step gives. It is a few machine epsilons, so results
# equal the textbook's to rounding. It is a power of 2, so that 1 - LEAST is exact.
LEAST = 2.0**-50


class Real:
    """Any number. Other kinds add a check, and a transform to values free of constraints."""

    is_shared = False  # whether all components have the same value
    is_curved = False  # whether the entries are tied by a constraint that is not linear
    is_logarithmic = False  # whether every coordinate is the logarithm of an entry

    def check(self, name: str, value: np.ndarray) -> None:
        """Raise a ValueError if `value` is not of this kind."""

    def limits(self, value: np.ndarray) -> Limits:
        """Return the least and the most that the entries can be."""
        return -np.inf, np.inf

    def room(self, coordinates: np.ndarray) -> np.ndarray:
        """Return how far each of a chart's coordinates is from where its entry has a limit."""
        return np.full(len(coordinates), np.inf)

    def near(self, value: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Return the equivalent of `value` that is nearest to `reference`, as for angles."""
        return value

    def smoothed(self, value: np.ndarray) -> np.ndarray:
        """Move off the boundary, where some data would be impossible."""
        return value

    def entries(self, components: np.ndarray, value: np.ndarray) -> np.ndarray:
        """Turn a mask of the components, (K,), into one of the entries of `value`."""
        return components.reshape(-1, *[1] * (value.ndim - 1))

    def independent(self, value: np.ndarray, is_free: Mask) -> Mask:
        """Return the free entries from which the other free ones follow, shaped as `value`."""
        return None if is_free is None else np.broadcast_to(is_free, value.shape)

    def to_free(self, value: np.ndarray) -> np.ndarray:
        """Map each entry to a scale on which any extrapolation is valid."""
        return value

    def from_free(self, free: np.ndarray) -> np.ndarray:
        """Undo `to_free`, reading only the `independent` entries. NaN marks an invalid result."""
        return free

    def chart(self, reference: np.ndarray, is_free: Mask, scale: np.ndarray | None) -> "Chart":
        """Return coordinates for values near `reference`, in units of `scale` if that is given."""
        return Chart(self, reference, is_free, scale)


class Chart:
    """One coordinate for each degree of freedom of a parameter. The rest stays at `reference`."""

    def __init__(
        self, kind: Real, reference: np.ndarray, is_free: Mask, scale: np.ndarray | None
    ) -> None:
        self.kind, self.reference, self.is_free, self.scale = kind, reference, is_free, scale
        self.chosen = kind.independent(reference, is_free)
        self.size = reference.size if self.chosen is None else int(np.count_nonzero(self.chosen))

    def to_vector(self, value: np.ndarray) -> np.ndarray:
        """Return the coordinates, (size,)."""
        free = self._to_free(value)
        return free.ravel() if self.chosen is None else free[self.chosen]

    def from_vector(self, vector: np.ndarray) -> np.ndarray:
        """Return the value that has these coordinates."""
        if self.chosen is None:
            return self._from_free(vector.reshape(self.reference.shape))
        free = np.zeros(self.reference.shape) if self.is_free is None else self._unchanged()
        free[self.chosen] = vector
        value = self._from_free(free)
        return value if self.is_free is None else np.where(self.is_free, value, self.reference)

    def _unchanged(self) -> np.ndarray:
        return np.array(self._to_free(self.reference))

    def _to_free(self, value: np.ndarray) -> np.ndarray:
        free = self.kind.to_free(value)
        return free if self.scale is None else free / self.scale

    def _from_free(self, free: np.ndarray) -> np.ndarray:
        return self.kind.from_free(free if self.scale is None else free * self.scale)


class Positive(Real):
    """Above 0."""

    is_logarithmic = True

    def check(self, name: str, value: np.ndarray) -> None:
        require_all(value > 0, name, value, "positive")

    def limits(self, value: np.ndarray) -> Limits:
        return 0.0, np.inf

    def to_free(self, value: np.ndarray) -> np.ndarray:
        return np.log(value)

    def from_free(self, free: np.ndarray) -> np.ndarray:
        return np.exp(free)


class NonNegative(Real):
    """0 or above. Square roots keep a zero where it is."""

    def check(self, name: str, value: np.ndarray) -> None:
        require_all(value >= 0, name, value, "non-negative")

    def room(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates

    def limits(self, value: np.ndarray) -> Limits:
        return 0.0, np.inf

    def smoothed(self, value: np.ndarray) -> np.ndarray:
        return np.maximum(value, SMOOTHING)

    def kept_possible(self, estimate: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Return the estimate, moved off 0 wherever `present` is off it.

        EM never leaves a 0, and new data could not have that outcome. So the only zeros are those
        that a fit started with.
        """
        if estimate.item(estimate.argmin()) >= LEAST:  # in a small fit, NumPy's overhead would show
            return estimate
        return np.maximum(estimate, LEAST * np.sign(present))

    def to_free(self, value: np.ndarray) -> np.ndarray:
        return np.sqrt(value)

    def from_free(self, free: np.ndarray) -> np.ndarray:
        return free * free


class Probability(Real):
    """From 0 to 1."""

    def check(self, name: str, value: np.ndarray) -> None:
        require_all((value >= 0) & (value <= 1), name, value, "from 0 to 1")

    def room(self, coordinates: np.ndarray) -> np.ndarray:
        return np.minimum(coordinates, np.pi / 2 - coordinates)

    def limits(self, value: np.ndarray) -> Limits:
        return 0.0, 1.0

    def smoothed(self, value: np.ndarray) -> np.ndarray:
        return np.clip(value, SMOOTHING, 1 - SMOOTHING)

    def kept_possible(self, estimate: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Return the estimate, moved off 0 and off 1 wherever `present` is off them."""
        above = np.maximum(estimate, LEAST * np.sign(present))
        return np.minimum(above, 1 - LEAST * np.sign(1 - present))

    def to_free(self, value: np.ndarray) -> np.ndarray:
        return np.arcsin(np.sqrt(value))

    def from_free(self, free: np.ndarray) -> np.ndarray:
        return np.sin(free) ** 2

    def chart(self, reference: np.ndarray, is_free: Mask, scale: np.ndarray | None) -> Chart:
        return ProbabilityChart(self, reference, is_free, scale)


class ProbabilityChart(Chart):
    """Keeps extrapolated probabilities off 0 and 1, which EM would treat as fixed."""

    kind: Probability

    def _from_free(self, free: np.ndarray) -> np.ndarray:
        return self.kind.kept_possible(super()._from_free(free), self.reference)


class Symmetric(Real):
    """Symmetric positive definite matrices on the last two axes, which a floor keeps so."""

    def check(self, name: str, value: np.ndarray) -> None:
        deviations = np.sqrt(abs(np.einsum("...ii->...i", value)))
        allowed = 1e-5 * deviations[..., :, None] * deviations[..., None, :]
        for fault, is_bad in (
            ("symmetric", (abs(value - value.mT) > allowed).any(axis=(-2, -1))),
            ("positive definite", _is_indefinite(value)),
        ):
            if is_bad.any():
                place = np.unravel_index(is_bad.argmax(), value.shape[:-2])
                raise ValueError(f"{name}{list(map(int, place)) or ''} is not {fault}.")

    def limits(self, value: np.ndarray) -> Limits:
        return np.where(np.eye(value.shape[-1]), 0, -np.inf), np.inf

    def independent(self, value: np.ndarray, is_free: Mask) -> np.ndarray:
        chosen = np.empty(value.shape, bool)
        chosen[...] = _triangle(value.shape[-1])
        return chosen if is_free is None else chosen & is_free

    def from_free(self, free: np.ndarray) -> np.ndarray:
        return np.where(_triangle(free.shape[-1]), free, free.mT)

    def chart(self, reference: np.ndarray, is_free: Mask, scale: np.ndarray | None) -> Chart:
        deviations = np.sqrt(np.einsum("...ii->...i", reference))
        return Chart(self, reference, is_free, deviations[..., :, None] * deviations[..., None, :])


class Covariance(Symmetric):
    """Symmetric positive definite matrices on the last two axes."""

    def from_free(self, free: np.ndarray) -> np.ndarray:
        matrices = super().from_free(free)
        return matrices * np.nan if _is_indefinite(matrices).any() else matrices


@functools.cache
def _triangle(size: int) -> np.ndarray:
    return np.tri(size, dtype=bool)


def _is_indefinite(matrices: np.ndarray) -> np.ndarray:
    stack = np.ascontiguousarray(matrices, float).reshape(-1, *matrices.shape[-2:])
    return np.isnan(kernels().whiten(stack, 1)[:, 0, 0]).reshape(matrices.shape[:-2])


REAL, POSITIVE, NON_NEGATIVE = Real(), Positive(), NonNegative()
PROBABILITY, COVARIANCE = Probability(), Covariance()
