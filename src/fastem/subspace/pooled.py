"""The E-step of a subspace model with one block, for items that are fully observed.

The posterior mean of the factors is then linear in the item's average, by a map that depends on
the item's size alone. So every sum is a quadratic form, and any number of items of one size can
be replaced by D + 1 rows with the same scatter.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from .._core import kernels, thread_count
from .._core.blas import product, serial_blas
from ..bayes.moments import Moments
from ..emissions.scatter import square_root
from ..parameters import matrices
from .parameters import FactorSums, Subspace, pack, unpack


def column_scales(variances: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return the columns' variances, (D,). A constant column gets the square of its value."""
    is_constant = variances <= (1e-14 * means) ** 2  # no more than the rounding of a mean
    return np.maximum(np.where(is_constant, np.where(means, means**2, 1), variances), 1e-280)


@dataclass(frozen=True, eq=False)
class Pool:
    """Items in groups of one size, the size being the number of observations that share factors.

    Attributes
    ----------
    rows : ndarray of shape (m, D + 1)
        For each item, (its average - centre, 1) times the root of its size and weight; or any
        rows that give each group the same `gram`.
    sizes, n_items, n_rows : ndarray of shape (n_groups,)
    moments : Moments
        Of the observations, about the centre.
    n_observations : float
    n_triangles : int
        The number of leading groups that are upper triangular, which halves the work on them.
    """

    rows: np.ndarray
    sizes: np.ndarray
    n_items: np.ndarray
    n_rows: np.ndarray
    moments: Moments
    n_observations: float
    n_triangles: int = 0

    @classmethod
    def of_singles(cls, rows: np.ndarray, centre: np.ndarray) -> Self:
        """Return the pool of items with one observation each, for diagonal noise."""
        deviations, ones = rows[:, :-1], rows[:, -1]
        count = np.array([ones @ ones])
        moments = Moments(
            counts=count,
            centres=centre[None],
            first=(ones @ deviations)[None],
            second=np.einsum("ij,ij->j", deviations, deviations)[None],
        )
        return cls(rows, np.ones(1), count, np.array([len(rows)]), moments, count[0])

    @classmethod
    def of_scatter(cls, scatter: np.ndarray, count: float, mean: np.ndarray) -> Self:
        """Return `of_singles` for observations with this scatter, (D, D), about their mean."""
        return cls.of_singles(scipy.linalg.block_diag(square_root(scatter), np.sqrt(count)), mean)


class PooledPosterior:
    """The posterior of the factors, in a basis that makes it diagonal for every size."""

    def __init__(self, subspace: Subspace) -> None:
        self.subspace, self._weighted = subspace, subspace.weighted_loadings()[0]
        self._gain = product(subspace.loadings[0].T, self._weighted)

    @cached_property
    @serial_blas
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """What an observation adds to the precision, (R,), largest first, and its axes, (R, R)."""
        gains, basis = scipy.linalg.eigh(self._gain, driver="evd", check_finite=False)
        return np.maximum(gains[::-1], 0), basis[:, ::-1].copy()

    @cached_property
    def explained(self) -> np.ndarray:
        """E, (D, R), such that a single observation's precision is the noise's less E E'."""
        gains, basis = self.spectrum
        return product(self._weighted, basis) / np.sqrt(1 + gains)

    def _diagonalised(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a basis, (R, R), and the posterior's variances in it, (n_sizes, R).

        One size needs no eigenvectors: a Cholesky factor, with a unit diagonal, will do.
        """
        if len(sizes) == 1:
            whitening = matrices.whiten(np.eye(len(self._gain)) + sizes * self._gain[None])[0]
            if np.isfinite(deviations := whitening.diagonal()).all():
                return whitening.T / deviations, deviations[None] ** 2
        gains, basis = self.spectrum
        return basis, 1 / (1 + sizes[:, None] * gains)

    def sums(self, pool: Pool) -> FactorSums:
        """Do the E-step."""
        (D, R), means = self._weighted.shape, self.subspace.noise.means
        shift = pool.moments.centres[0] - means[0]
        # The constant 1 after the factors is treated as one more factor, with zero variance.
        basis, variances = np.eye(R + 1), np.zeros((len(pool.sizes), R + 1))
        basis[:R, :R], variances[:, :R] = self._diagonalised(pool.sizes)
        projection = np.zeros((D + 1, R + 1))
        projection[:D, :R] = product(self._weighted, basis[:R, :R])
        projection[D] = np.append(shift @ projection[:D, :R], 1)

        shrinkage = pool.sizes[:, None] * variances
        shrinkage[:, R] = 1
        run = kernels().PooledPass(pool.rows, pool.n_rows, pool.n_triangles, pool.sizes)
        cross, *squares = run.sum_up(projection, shrinkage, thread_count())
        log_determinants = np.log(variances[:, :R]).sum(axis=1)
        evidence = (
            np.einsum("dr,dr->r", projection, cross)[:R].sum() + pool.n_items @ log_determinants
        )

        def second_moment(packed: np.ndarray, n_times: np.ndarray) -> np.ndarray:
            total = unpack(packed, R + 1)
            matrices.diagonal(total)[0] += n_times @ variances
            return pack(product(basis, product(total[0], basis.T)))

        moments = second_moment(squares[0], pool.n_items * pool.sizes)
        is_even = len(pool.sizes) == 1
        per_item = moments / pool.sizes[0] if is_even else second_moment(squares[1], pool.n_items)
        counts, scatter = np.array([pool.n_observations]), pool.moments.about(means).second
        return FactorSums(
            log_likelihood=self.subspace.noise_log_likelihood(counts, scatter) + 0.5 * evidence,
            weight=pool.n_observations,
            counts=counts,
            factors=per_item,
            moments=moments[None],
            cross=product(cross[:D] + np.outer(shift, cross[D]), basis.T)[None],
            scatter=scatter,
        )
