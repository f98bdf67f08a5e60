"""PLDA's likelihood ratios, in the coordinates that make both covariances diagonal."""

import numpy as np

from .._core import kernels, thread_count
from .._core.blas import product, serial_blas
from ..data.memory import require_memory
from ..emissions.principal import leading_signs
from .parameters import Subspace
from .preprocessing import rescaled
from .stacks import Items

DENSE_TRIALS = 8  # a matrix of this many scores per trial is cheaper than the trials one by one


def diagonalise(whitening: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the variances, (d,), largest first, and axes, (d, d), of a covariance once whitened.

    The covariance is ``root @ root.T``.
    """
    white = whitening @ root
    values, axes = np.linalg.eigh(white @ white.T)
    values[: max(0, len(values) - root.shape[1])] = 0
    return np.maximum(values[::-1], 0), axes[:, ::-1].copy()


class Diagonalised:
    """A PLDA in which u = transform (x - mean) varies by I within speakers and by psi between.

    Attributes
    ----------
    transform : ndarray of shape (d, d)
    psi : ndarray of shape (d,)
        Largest first, and 0 beyond the rank.
    """

    @serial_blas
    def __init__(self, subspace: Subspace) -> None:
        self.mean = subspace.noise.means[0]
        self.rank, whitening = subspace.rank, subspace.noise.whitening[0]
        self.psi, axes = diagonalise(whitening, subspace.loadings[0])
        self.transform = (axes * leading_signs(axes)).T @ whitening
        self._projection = (self.transform.T * np.sqrt(self.psi))[:, : self.rank].copy()
        self._height = np.log(whitening.diagonal() / np.sqrt(2 * np.pi)).sum()

    def log_marginal(self, vectors: np.ndarray) -> float:
        """Return the log-density of vectors, (n, d), that share a speaker."""
        u, n = product(vectors - self.mean, self.transform.T), len(vectors)
        centre, spread = u.mean(axis=0), n * self.psi
        distance = ((u - centre) ** 2).sum() + n * (centre**2 / (1 + spread)).sum()
        return float(n * self._height - 0.5 * (distance + np.log1p(spread).sum()))

    def coordinates(self, items: Items, norm: str | None) -> np.ndarray:
        """Return u for each item's average, (n, d)."""
        u = product(items.averages - self.mean, self.transform.T)
        if norm is None:
            return u
        if norm == "simple":
            return rescaled(u, np.einsum("ij,ij->i", u, u))
        return rescaled(u, np.einsum("ij,ij->i", u, u / (self.psi + 1 / items.sizes[:, None])))

    def _linear(self, items: Items, norm: str | None) -> np.ndarray:
        """Return the linear term of each item's posterior over the speaker's factors, (n, R)."""
        if norm is None:
            linear = product(items.averages - self.mean, self._projection)
        else:
            u = self.coordinates(items, norm)
            linear = u[:, : self.rank] * np.sqrt(self.psi[: self.rank])
        if (items.sizes != 1).any():
            linear *= items.sizes[:, None]
        return linear

    def _factors(
        self, enrol: np.ndarray, sizes: np.ndarray, test: np.ndarray, test_size: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return two matrices whose rows' inner products are the ratios, for tests of one size.

        A ratio is the evidence of both items together less that of each. With linear terms s and
        t, that is a product s t, a term in s alone, and a term in t for each size of enrolment.
        """
        R, gains = self.rank, self.psi[: self.rank]
        distinct, group = np.unique(sizes, return_inverse=True)
        joint = 1 / (1 + (distinct[:, None] + test_size) * gains)
        alone = 1 / (1 + distinct[:, None] * gains)
        own = group if len(distinct) > 1 else slice(None)  # one row serves all without a copy
        left = np.zeros((len(enrol), R + 1 + len(distinct)))
        np.multiply(enrol, joint[own], out=left[:, :R])
        squares = np.einsum("ir,ir,ir->i", enrol, enrol, (joint - alone)[own])
        left[:, R] = 0.5 * (squares + np.log(joint / alone).sum(axis=1)[own])
        left[np.arange(len(left)), R + 1 + group] = 1

        right = np.empty((len(test), left.shape[1]))
        alone = 1 / (1 + test_size * gains)
        right[:, :R], right[:, R] = test, 1
        right[:, R + 1 :] = product(test * test, 0.5 * (joint - alone).T)
        right[:, R + 1 :] -= 0.5 * np.log(alone).sum()
        return left, right

    @serial_blas
    def llr(
        self, enrol: Items, test: Items, trials: np.ndarray | None, norm: str | None
    ) -> np.ndarray:
        """Return the ratios, as a matrix or for pairs of indices, (n_trials, 2)."""
        shape = len(enrol.sizes), len(test.sizes)
        if trials is not None and shape[0] * shape[1] <= DENSE_TRIALS * len(trials):
            matrix = self.llr(enrol, test, None, norm)
            return kernels().paired_entries(matrix, trials, thread_count())
        if trials is None:
            request = f"Scoring all {shape[0]} x {shape[1]} pairs"
            require_memory(8 * shape[0] * shape[1], request, "Pass trials, or score in parts.")
        s, t = self._linear(enrol, norm), self._linear(test, norm)

        def scores(tests: np.ndarray, size: float, pairs: np.ndarray | None) -> np.ndarray:
            left, right = self._factors(s, enrol.sizes, tests, size)
            if pairs is None:
                return product(left, right.T)
            return kernels().paired_products(left, right, pairs, thread_count())

        test_sizes = np.unique(test.sizes)
        if len(test_sizes) == 1:
            return scores(t, test_sizes[0], trials)
        result = np.empty(shape if trials is None else len(trials))
        for size in test_sizes:
            is_chosen = test.sizes == size
            if trials is None:
                result[:, is_chosen] = scores(t[is_chosen], size, None)
            else:
                wanted = is_chosen[trials[:, 1]]
                pairs = trials[wanted]
                pairs[:, 1] = np.cumsum(is_chosen)[pairs[:, 1]] - 1
                result[wanted] = scores(t[is_chosen], size, pairs)
        return result
