"""How the outcomes of a multinomial logit are laid out for its kernel and its Newton step."""

import functools

import numpy as np

from ..data.memory import require_memory


class Outcomes:
    """The allowed entries of a table, each of whose rows is one choice among them.

    They are numbered by column and then by row, as a chain's arcs are.

    Attributes
    ----------
    rows, columns : ndarray of shape (A,)
    members : ndarray of shape (A,)
        The outcomes, choice by choice.
    edges : ndarray of shape (n_choices + 1,)
        Where each choice begins in `members`.
    slots : ndarray of shape (A,)
        Each outcome's place within its choice.
    width : int
        The most outcomes that any choice has.
    is_baseline : ndarray of shape (n_choices, K)
        The outcome that the others of its row are compared with: the diagonal where that is
        allowed, and otherwise the first.
    """

    def __init__(self, allowed: np.ndarray) -> None:
        self.columns, self.rows = allowed.T.nonzero()
        self.n_choices, sizes = len(allowed), allowed.sum(axis=1)
        self.members = np.argsort(self.rows, kind="stable").astype(np.int64)
        self.edges = np.append(0, sizes.cumsum()).astype(np.int64)
        self.slots = (allowed.cumsum(axis=1) - 1)[self.rows, self.columns]
        self.width = int(sizes.max())
        baselines = np.where(allowed.diagonal(), np.arange(len(allowed)), allowed.argmax(axis=1))
        self.is_baseline = np.arange(allowed.shape[1]) == baselines[:, None]

    @functools.cached_property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        """The choice and the two slots of each pair of its outcomes, in the kernel's order."""
        later, earlier = np.tril_indices(self.width, -1)
        choices, pairs = (later < np.diff(self.edges)[:, None]).nonzero()
        return choices, later[pairs], earlier[pairs]

    def row_work(self, n_terms: int) -> int:
        """Return the work of a row's statistics: about one operation for each sum that it enters.

        Passes with 2,000 and with 34,000 sums took 1.3 and 2.4 times as long as this says.
        """
        return len(self.rows) * (1 + n_terms) + len(self._pairs[0]) * n_terms * (n_terms + 1) // 2

    def require_room(self, n_terms: int) -> None:
        """Raise a MemoryError if the information, with so many terms each, would not fit."""
        require_memory(
            100.0 * self.n_choices * (self.width * n_terms) ** 2,
            f"Fitting {len(self.rows) * n_terms} coefficients of covariates",
            "A text covariate gets a coefficient for each of its values, so merge the rare ones.",
        )

    def by_choice(self, values: np.ndarray) -> np.ndarray:
        """Turn values for the outcomes, (A, Q), into a row for each choice, padded with zeros."""
        padded = np.zeros((self.n_choices, self.width, values.shape[1]), values.dtype)
        padded[self.rows, self.slots] = values
        return padded.reshape(self.n_choices, -1)

    def by_outcome(self, padded: np.ndarray) -> np.ndarray:
        """Undo `by_choice`."""
        return padded.reshape(self.n_choices, self.width, -1)[self.rows, self.slots]

    def information(self, sums: np.ndarray, n_terms: int) -> np.ndarray:
        """Return each choice's information matrix, from the kernel's sums over outcome pairs."""
        (choices, later, earlier), every = self._pairs, np.arange(self.width)
        blocks = sums.reshape(len(choices), n_terms * (n_terms + 1) // 2)[:, _unpacking(n_terms)]
        found = np.zeros((self.n_choices, self.width, self.width, n_terms, n_terms))
        found[choices, later, earlier] = found[choices, earlier, later] = -blocks
        found[:, every, every] = -found.sum(axis=2)
        size = self.width * n_terms
        return found.swapaxes(2, 3).reshape(self.n_choices, size, size)


def outcomes_of(allowed: np.ndarray) -> Outcomes:
    """Return the layout for a mask, (K,) or (K, K). A fit asks for the same one again and again."""
    return _outcomes_of(allowed.tobytes(), allowed.shape[-1])


@functools.lru_cache(8)
def _outcomes_of(allowed: bytes, n_columns: int) -> Outcomes:
    return Outcomes(np.frombuffer(allowed, bool).reshape(-1, n_columns))


@functools.lru_cache(8)
def _unpacking(size: int) -> np.ndarray:
    """Return where each entry of a symmetric matrix is in its lower triangle."""
    row, column = np.indices((size, size))
    high = np.maximum(row, column)
    return high * (high + 1) // 2 + np.minimum(row, column)
