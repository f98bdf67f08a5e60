"""Probabilities that sum to 1: weights, starts, transitions and the tables of symbols."""

import numpy as np

from .._core import kernels
from .constraints import Chart, Limits, Mask, NonNegative


class Simplex(NonNegative):
    """Probabilities that sum to 1 along the last axis."""

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of each entry's row, in a shape that broadcasts to `values`."""
        return np.add.reduce(values, -1, keepdims=True)

    def is_largest(self, values: np.ndarray) -> np.ndarray:
        """Mark one largest entry in each row."""
        return np.arange(values.shape[-1]) == values.argmax(axis=-1, keepdims=True)

    def check(self, name: str, value: np.ndarray) -> None:
        super().check(name, value)
        check_sums(name, value.sum(axis=-1))

    def limits(self, value: np.ndarray) -> Limits:
        return 0.0, 1.0

    def smoothed(self, value: np.ndarray) -> np.ndarray:
        raised = super().smoothed(value)
        return raised / self.sums(raised)

    def estimate(
        self, counts: np.ndarray, present: np.ndarray, is_free: Mask = None, least: float = 0.0
    ) -> np.ndarray:
        """Return the likeliest probabilities, given these counts.

        The free entries share what the others leave. A row keeps its `present` values unless its
        counts add up to more than `least`.
        """
        if is_free is None:
            return self._shares(counts, present, least)
        shares = self._shares(counts * is_free, np.full(present.shape, np.nan), least)
        room = self.sums(present * is_free)
        return np.where(is_free & (shares == shares), shares * room, present)

    def _shares(self, counts: np.ndarray, fallback: np.ndarray, least: float) -> np.ndarray:
        if counts.ndim == 1:  # in a small fit, NumPy's overhead would show
            return kernels().normalize_groups(np.asarray(counts, float), None, 1, fallback, least)
        totals = self.sums(counts)
        return np.divide(counts, totals, out=np.array(fallback), where=totals > least)

    def independent(self, value: np.ndarray, is_free: Mask) -> np.ndarray:
        if is_free is None:
            return ~self.is_largest(value)
        return is_free & ~self.is_largest(np.where(is_free, value, -1))

    def chart(self, reference: np.ndarray, is_free: Mask, scale: np.ndarray | None) -> Chart:
        return SimplexChart(self, reference, is_free, None)


class SparseSimplex(Simplex):
    """The listed entries of a matrix whose rows sum to 1, given the row of each entry."""

    def __init__(self, rows: np.ndarray, n_rows: int) -> None:
        self.rows, self.n_rows = rows, n_rows

    def entries(self, components: np.ndarray, value: np.ndarray) -> np.ndarray:
        return components[self.rows]

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows, values)[self.rows]

    def is_largest(self, values: np.ndarray) -> np.ndarray:
        order = values.argsort()
        largest = np.full(self.n_rows, order[-1])
        largest[self.rows[order]] = order  # of several that go to one place, the last stays
        return np.bincount(largest, minlength=len(values)) > 0

    def _shares(self, counts: np.ndarray, fallback: np.ndarray, least: float) -> np.ndarray:
        counts = np.asarray(counts, float)
        return kernels().normalize_groups(counts, self.rows, self.n_rows, fallback, least)


class SimplexChart(Chart):
    """The square roots lie on a sphere, and are projected onto its tangent at the reference.

    That is a linear constraint, from which each row's largest entry follows. A zero stays zero.
    """

    kind: Simplex
    chosen: np.ndarray

    def __init__(self, kind: Simplex, reference: np.ndarray, is_free: Mask, scale: None) -> None:
        super().__init__(kind, reference, is_free, scale)
        self.normal = np.sqrt(reference if is_free is None else reference * is_free)
        self.follower = (~self.chosen & (self.normal > 0)) / (self.normal + 1e-300)

    def _unchanged(self) -> np.ndarray:
        return np.zeros(self.reference.shape)

    def _to_free(self, value: np.ndarray) -> np.ndarray:
        roots = np.sqrt(value)
        return roots / (self.kind.sums(roots * self.normal) + 1e-300)

    def _from_free(self, free: np.ndarray) -> np.ndarray:
        free += self.follower * (1 - self.kind.sums(free * self.normal))
        return self.kind.estimate(free * free, self.reference, self.is_free)


SIMPLEX = Simplex()


def check_sums(name: str, sums: np.ndarray) -> None:
    """Raise a ValueError unless each sum of probabilities is 1."""
    is_off = abs(sums - 1) > 1e-5
    if np.count_nonzero(is_off):
        place = np.unravel_index(is_off.argmax(), sums.shape)
        raise ValueError(f"{name}{list(map(int, place)) or ''} sums to {sums[place]:.8g}, not 1.")
