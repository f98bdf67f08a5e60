"""The posterior of items that each see the blocks in amounts of their own."""

import numpy as np

from .._core import kernels, thread_count
from .._core.blas import product, serial_blas


class ItemPosterior:
    """Infers the factors of utterances, or of rows with gaps (a column is then a block).

    Parameters
    ----------
    loadings, weighted : ndarray of shape (K, D, R)
        The loadings, and the noise's precision times them.
    n_threads : int or None
    """

    @serial_blas
    def __init__(self, loadings: np.ndarray, weighted: np.ndarray, n_threads: int | None) -> None:
        self.weighted, self.n_threads = weighted, n_threads
        # What one observation in each block adds to the precision.
        self.gains = kernels().block_grams(loadings, weighted, thread_count(n_threads))

    def infer(
        self,
        counts: np.ndarray,
        first: np.ndarray,
        offsets: np.ndarray | None = None,
        central: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the posteriors, and the log of the factor by which each raises the likelihood.

        Parameters
        ----------
        counts : ndarray of shape (n, K)
        first : ndarray of shape (n, K D)
            The sums of the observations' deviations.
        offsets : ndarray of shape (K, R), optional
            From `offsets`, if those deviations are not from the model's means.
        central : bool
            Whether to give the covariance in place of E[h h'].

        Returns
        -------
        tables : ndarray of shape (n, (R + 1) (R + 2) / 2)
            The lower triangle of E[(h, 1) (h, 1)'], so the last R + 1 entries are (E[h], 1).
        evidence : ndarray of shape (n,)
        """
        rank, n_pairs = self.weighted.shape[2], self.gains.shape[1]
        tables = np.zeros((len(counts), n_pairs + rank + 1))
        linear = tables[:, n_pairs:-1]
        product(counts, self.gains, self.n_threads, add_to=tables[:, :n_pairs])
        product(first, self.weighted.reshape(-1, rank), self.n_threads, add_to=linear)
        if offsets is not None:
            product(counts, offsets, self.n_threads, add_to=linear)
        return tables, kernels().infer_factors(tables, rank, central, thread_count(self.n_threads))

    def offsets(self, shifts: np.ndarray) -> np.ndarray:
        """Return what corrects for deviations taken from the means plus `shifts`, (K, D)."""
        return np.einsum("kd,kdr->kr", shifts, self.weighted)
