"""The posterior of the factors, when each item has its own count of observations per block."""

import numpy as np

from .._core import kernels, thread_count
from .._core.blas import product, serial_blas


def _density(counts: np.ndarray) -> float:
    return np.count_nonzero(counts != 0) / counts.size


def add_counted(out: np.ndarray, counts: np.ndarray, b: np.ndarray) -> None:
    """Add ``counts @ b`` to `out`, skipping the zeros if that beats BLAS."""
    if b.shape[1] > 1000 and _density(counts) < 0.25:
        kernels().sparse_product(counts, b, out, thread_count())
    else:
        product(counts, b, add_to=out)


def _pays_to_gather(counts: np.ndarray, first: np.ndarray) -> bool:
    """Return whether the counts are sparse enough that gathering the non-zeros saves time."""
    return _density(counts) * (1 + 16 / first.shape[2]) < 0.8


def add_crossed(
    out: np.ndarray, counts: np.ndarray, first: np.ndarray, factors: np.ndarray
) -> None:
    """Add the outer products of first moments, (n, K, D), and factors, (n, R), to `out`."""
    if _pays_to_gather(counts, first):
        gathered = kernels().Gathered(counts, first)
        gathered.add_crossed(np.ascontiguousarray(factors), out, thread_count())
    else:
        rows = out.reshape(-1, out.shape[2])
        product(first.reshape(len(first), -1).T, factors, add_to=rows)


class ItemPosterior:
    """Infers the factors of utterances, or of incomplete rows (a column is then a block).

    Parameters
    ----------
    loadings, weighted : ndarray of shape (K, D, R)
        The loadings, and the noise's precision times them.
    """

    @serial_blas
    def __init__(self, loadings: np.ndarray, weighted: np.ndarray) -> None:
        self.weighted = weighted
        # What one observation in each block adds to the precision.
        self.gains = np.empty((len(loadings), 0))
        if loadings.size:
            self.gains = kernels().block_grams(loadings, weighted, thread_count())

    @serial_blas
    def infer(
        self,
        counts: np.ndarray,
        first: np.ndarray,
        offsets: np.ndarray | None = None,
        central: bool = False,
        spare: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the posteriors, and how much the factors add to each log-likelihood.

        Parameters
        ----------
        counts : ndarray of shape (n, K)
        first : ndarray of shape (n, K, D)
            The sums of the observations' deviations.
        offsets : ndarray of shape (K, R), optional
            From `offsets`, if those deviations are not from the model's means.
        central : bool
            Whether to give the covariance in place of E[h h'].
        spare : ndarray, optional
            Earlier tables to overwrite, since allocating new ones takes longer than filling them.

        Returns
        -------
        tables : ndarray of shape (n, (R + 1) (R + 2) / 2)
            The lower triangle of E[(h, 1) (h, 1)'], so the last R + 1 entries are (E[h], 1).
        evidence : ndarray of shape (n,)
        """
        rank, n_pairs = self.weighted.shape[2], self.gains.shape[1]
        n = len(counts)
        tables = np.empty((n, n_pairs + rank + 1)) if spare is None or len(spare) < n else spare[:n]
        tables[:] = 0
        if not rank:
            return tables + 1, np.zeros(n)
        linear = tables[:, n_pairs:-1]
        add_counted(tables[:, :n_pairs], counts, self.gains)
        if _pays_to_gather(counts, first):
            linear += kernels().Gathered(counts, first).times(self.weighted, thread_count())
        else:
            product(first.reshape(n, -1), self.weighted.reshape(-1, rank), add_to=linear)
        if offsets is not None:
            product(counts, offsets, add_to=linear)
        return tables, kernels().infer_factors(tables, rank, central, thread_count())

    def offsets(self, shifts: np.ndarray) -> np.ndarray:
        """Return what corrects for deviations taken from the means plus `shifts`, (K, D)."""
        return np.einsum("kd,kdr->kr", shifts, self.weighted)
