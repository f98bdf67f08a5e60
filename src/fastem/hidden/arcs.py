"""The transitions that a chain allows."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import scipy

from ..data import Dataset
from ..data.checks import check_array, check_choice, is_sparse
from ..data.memory import require_memory
from ..parameters.simplex import SparseSimplex
from ..storage.files import Storable

MOST_DENSE_STATES = 1000  # a larger left-to-right model keeps its matrices sparse
ARC_BYTES = 160  # the memory that a fit needs for each arc
# over this many frames, float32 keeps a path's odds accurate to about 1%
LONGEST_FLOAT32_MEMORY = 1000


Matrix: TypeAlias = Any  # (K, K): a NumPy array or a SciPy sparse array


@dataclass(eq=False, repr=False)
class Arcs(Storable):
    """Allowed transitions, sorted by target and then by source.

    Values on the arcs are vectors in this order. As matrices they are sparse if `is_sparse`.
    """

    n_states: int
    sources: np.ndarray
    targets: np.ndarray
    is_sparse: bool = False

    @property
    def is_complete(self) -> bool:
        """Whether every transition is allowed."""
        return len(self.sources) == self.n_states**2

    @property
    def is_left_to_right(self) -> bool:
        """Whether no arc leads back."""
        return self.n_states > 1 and not np.count_nonzero(self.sources > self.targets)

    @property
    def entries(self) -> np.ndarray:
        """The possible first states, (K,). In a left-to-right chain, those with no incoming arc."""
        ways_in = self.targets[(self.sources < self.targets) & self.is_left_to_right]
        return ~np.isin(np.arange(self.n_states), ways_in)

    @property
    def forgets(self) -> bool:
        """Whether the chain is sure to forget its start: it is irreducible, and has a self-loop."""
        if self.is_complete:
            return True
        graph = replace(self, is_sparse=True).to_matrix(np.ones(len(self.sources)))
        n_classes = scipy.sparse.csgraph.connected_components(graph, connection="strong")[0]
        return n_classes == 1 and bool((self.sources == self.targets).any())

    def with_precision(self, data: Dataset) -> Dataset:
        """Return the data, asking for float64 where float32 would not do on these arcs.

        Unless the chain forgets, a path can fall behind without limit and still win in the end.
        Its log-odds are then large, and every frame adds a rounding error in proportion.
        """
        is_at_risk = data.dtype is np.float32 and data.sizes.max() > LONGEST_FLOAT32_MEMORY
        return data.replace(dtype=np.float64) if is_at_risk and not self.forgets else data

    @property
    def simplex(self) -> SparseSimplex:
        """The kind of the probabilities on these arcs."""
        return SparseSimplex(self.sources, self.n_states)

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        """Sum over the arcs out of each state."""
        return np.bincount(self.sources, values, self.n_states)

    def normalized(self, values: np.ndarray, fallback: np.ndarray, least: float = 0) -> np.ndarray:
        """Scale the values out of each state to sum to 1, or fall back if they lack `least`."""
        return self.simplex.estimate(values, fallback, None, least)

    def to_matrix(self, values: np.ndarray) -> Matrix:
        """Return values on the arcs as a (K, K) matrix."""
        shape = (self.n_states, self.n_states)
        if self.is_sparse:
            return scipy.sparse.csr_array((values, (self.sources, self.targets)), shape)
        matrix = np.zeros(shape)
        matrix[self.sources, self.targets] = values
        return matrix

    def from_matrix(self, matrix: Matrix) -> np.ndarray:
        """Return the entries of a (K, K) matrix that lie on the arcs."""
        return np.asarray(matrix[self.sources, self.targets]).ravel()


def complete_arcs(n_states: int) -> Arcs:
    """Return the arcs of an ergodic chain."""
    require_memory(
        ARC_BYTES * float(n_states) ** 2,
        f"An ergodic chain of {n_states} states",
        "Use fewer states, or a sparse topology.",
    )
    targets, sources = np.divmod(np.arange(n_states**2), n_states)
    return Arcs(n_states, sources, targets)


def read_matrix(name: str, matrix: Matrix, n_states: int) -> tuple[Arcs, np.ndarray]:
    """Check a dense or sparse non-negative matrix. Return its nonzero arcs and their values."""
    if is_sparse(matrix):
        if matrix.shape != (n_states, n_states):
            raise ValueError(f"{name} must have shape {n_states, n_states}, not {matrix.shape}.")
        columns = scipy.sparse.csr_array(matrix.T, copy=True)
        columns.sum_duplicates()
        columns.eliminate_zeros()
        (targets, sources), values = columns.tocoo().coords, columns.data
        if not (is_finite := np.isfinite(values)).all():
            arc = is_finite.argmin()
            place = f"{name}[{sources[arc]}, {targets[arc]}]"
            raise ValueError(f"{name} must be finite, but {place} is {values[arc]}.")
        values = check_array(name, values)
    else:
        dense = check_array(name, matrix, (n_states, n_states))
        targets, sources = dense.T.nonzero()
        values = dense[sources, targets]
    if not len(values):
        raise ValueError(f"{name} allows no transition. Each row needs a positive entry.")
    if values[arc := values.argmin()] < 0:
        raise ValueError(f"{name}[{sources[arc]}, {targets[arc]}] is negative: {values[arc]}.")
    sources, targets = (np.ascontiguousarray(array, np.int64) for array in (sources, targets))
    return Arcs(n_states, sources, targets, is_sparse(matrix)), values


def read_topology(topology: str | Matrix, n_states: int) -> Arcs:
    """Return the arcs of "ergodic", "left-to-right" or a mask."""
    if not isinstance(topology, str):
        arcs, values = read_matrix("topology", topology, n_states)
        if not (ways_out := arcs.row_sums(values)).all():
            raise ValueError(
                f"topology allows no transition out of state {ways_out.argmin()}. To make that "
                "state absorbing, set its diagonal entry to 1."
            )
        return arcs
    if check_choice("topology", topology, ("ergodic", "left-to-right")) == "ergodic":
        return complete_arcs(n_states)
    steps = np.arange(2 * n_states - 1)
    return Arcs(n_states, steps // 2, (steps + 1) // 2, n_states > MOST_DENSE_STATES)
