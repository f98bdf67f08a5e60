"""The linear-Gaussian model behind factor analysis, i-vectors and PLDA, and its M-step.

An *item* (a row, an utterance, a speaker) has R hidden factors h ~ N(0, I). Each of its
observations in block k (a component of a UBM; the other models have one block) is

    x = means[k] + loadings[k] h + noise,    noise ~ N(0, covariances[k]).

Sums are taken over the factors with a 1 appended, so that the mean is one more loading.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from .._core import kernels, thread_count
from .._core.blas import product
from ..bayes.moments import Moments
from ..em.statistics import Statistics
from ..emissions import Gaussian
from ..emissions.updates import maximize
from ..parameters import matrices
from ..parameters.constraints import REAL
from ..parameters.tree import Arrays, Node
from ..storage.files import Storable


class FactorSums(Statistics):
    """What a subspace model's update needs, with g = (h, 1) and d = x - mean.

    The factors depend on the parameters that inferred them, so sums may be added only if they
    were computed under the same parameters.

    Attributes
    ----------
    log_likelihood : float
    weight : float
        The number of observations.
    counts : ndarray of shape (K,)
        The number in each block.
    factors : ndarray of shape ((R + 1) (R + 2) / 2,)
        E[g g'] summed over the items, as a lower triangle by rows.
    moments : ndarray of shape (K, (R + 1) (R + 2) / 2)
        The same, summed over each block's observations.
    cross : ndarray of shape (K, D, R + 1)
        The sum of d E[g]'.
    scatter : ndarray of shape (K, D) or (K, D, D)
        The sum of d d', or its diagonal.
    """

    __slots__ = ("speakers",)  # hashes of the speakers' names, to detect a speaker counted twice
    outlives_parameters = False

    def _plus(self, other: Self) -> Self:
        total = super()._plus(other)
        if known := [own.speakers for own in (self, other) if hasattr(own, "speakers")]:
            total.speakers = np.unique(np.concatenate(known))
            if n_shared := sum(map(len, known)) - len(total.speakers):
                raise ValueError(
                    f"{n_shared} speaker(s) are in both statistics, and would each count as two "
                    "people. Accumulate all the vectors of a speaker in one call."
                )
        return total

    def __getstate__(self) -> dict[str, Any]:
        known = {"_speakers": self.speakers} if hasattr(self, "speakers") else {}
        return super().__getstate__() | known

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_speakers" in state:
            self.speakers = vars(self).pop("_speakers")


def pack(matrix: np.ndarray) -> np.ndarray:
    """Return a square matrix's lower triangle, by rows."""
    return matrix[np.tri(len(matrix), dtype=bool)]


def unpack(triangles: np.ndarray, size: int) -> np.ndarray:
    """Return the symmetric matrices, (n, size, size), of n lower triangles."""
    return kernels().unpack_symmetric(np.atleast_2d(triangles), size)


@dataclass(eq=False)
class Subspace(Node, Storable):
    """The parameters. Call the methods with BLAS held at one thread.

    Attributes
    ----------
    loadings : ndarray of shape (K, D, R)
    noise : Gaussian
        The distribution of observations when the factors are 0, with the variance floor.
    """

    parameters = {"loadings": REAL}

    loadings: np.ndarray
    noise: Gaussian

    def _children(self) -> Mapping[str, Gaussian]:
        return {"": self.noise}

    def _with_children(self, children: Sequence[Gaussian]) -> Self:
        return self.replace(noise=children[0])

    def _n_free(self, name: str) -> int:
        # A rotation of the factors changes nothing.
        return self.loadings.size - self.rank * (self.rank - 1) // 2

    def _scales(self) -> Arrays:
        return {"loadings": np.sqrt(self.variances())[:, :, None]}

    @property
    def rank(self) -> int:
        """The number of factors, R."""
        return self.loadings.shape[2]

    @property
    def table_size(self) -> int:
        """The number of entries in the lower triangle of (h, 1) (h, 1)'."""
        return (self.rank + 1) * (self.rank + 2) // 2

    def with_floor(self, floor: np.ndarray) -> Self:
        """Return a copy whose noise has this floor, (D,), and respects it."""
        return self.replace(noise=self.noise.replace(floor=floor).bounded())

    def _products(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Multiply block by block. A single block may be large, and is shared among threads."""
        return product(a[0], b[0])[None] if len(a) == 1 else a @ b

    def variances(self) -> np.ndarray:
        """Return the variance of each column with the factors integrated out, (K, D)."""
        explained = np.einsum("kdr,kdr->kd", self.loadings, self.loadings)
        return explained + matrices.diagonal(self.noise.covariances)

    def covariances(self) -> np.ndarray:
        """Return the covariances with the factors integrated out, (K, D, D)."""
        return self.loadings @ self.loadings.mT + matrices.as_matrices(self.noise.covariances)

    def weighted_loadings(self) -> np.ndarray:
        """Return the noise's precision times the loadings, (K, D, R)."""
        if self.noise.is_diagonal:
            return self.loadings / self.noise.covariances[:, :, None]
        whitening = self.noise.whitening
        return self._products(whitening.mT, self._products(whitening, self.loadings))

    def noise_log_likelihood(self, counts: np.ndarray, scatter: np.ndarray) -> float:
        """Return the log-likelihood if the factors were 0, from the scatter about the means.

        `counts` is (K, 1), or (K, D) if the columns were not seen equally often.
        """
        whitening = self.noise.whitening
        weighted = (np.multiply if self.noise.is_diagonal else self._products)(whitening, scatter)
        heights = np.log(matrices.diagonal(whitening)) - 0.5 * np.log(2 * np.pi)
        return float((counts * heights).sum() - 0.5 * (weighted * whitening).sum())

    # The M-step.

    def residual_variances(self, sums: Statistics) -> np.ndarray:
        """Return EM's diagonal noise, (K, D), if the loadings and the means are not to change."""
        moments = unpack(sums.moments, self.rank + 1)[:, :-1, :-1]
        pull = self.loadings @ moments - 2 * sums.cross[:, :, :-1]
        return (sums.scatter + (self.loadings * pull).sum(axis=2)) / sums.counts[:, None]

    def regressed(
        self, sums: Statistics, minimum_divergence: bool, least_count: float = 0.0
    ) -> tuple[np.ndarray, Moments]:
        """Return the new loadings, and the residuals' moments, centred at the new means.

        A block with no more than `least_count` observations is not fitted, and has a count of 0.
        """
        fit = np.array(sums.cross, order="C")
        is_fitted = kernels().solve_blocks(np.ascontiguousarray(sums.moments), fit, thread_count())
        is_fitted &= sums.counts > least_count
        fit[~is_fitted, :, :-1], fit[~is_fitted, :, -1] = self.loadings[~is_fitted], 0
        if sums.scatter.ndim == 2:
            residual = sums.scatter - np.einsum("kdr,kdr->kd", fit, sums.cross)
        else:
            explained = self._products(fit, np.ascontiguousarray(sums.cross).mT)
            residual = sums.scatter - 0.5 * (explained + explained.mT)
        if minimum_divergence:
            rows = fit.reshape(-1, self.rank + 1)
            fit = product(rows, self._standardiser(sums)).reshape(fit.shape)
        means = self.noise.means + fit[:, :, -1]
        residuals = Moments(
            counts=sums.counts * is_fitted, centres=means, first=0 * means, second=residual
        )
        return np.ascontiguousarray(fit[:, :, :-1]), residuals

    def _standardiser(self, sums: Statistics) -> np.ndarray:
        """Return the minimum-divergence step, as a matrix that maps (loadings, mean).

        The likeliest prior for the factors is N(m, L L'), their average posterior. The model with
        that prior is the one with a standard prior, mean + loadings m, and loadings L.
        """
        step = unpack(sums.factors / sums.factors[-1], self.rank + 1)[0]
        mean = step[:-1, -1]
        covariance = step[:-1, :-1] - np.outer(mean, mean)
        step[:-1, :-1] = scipy.linalg.cholesky(covariance.T, check_finite=False).T
        step[-1, :-1] = 0
        return step

    def maximize(self, sums: Statistics, minimum_divergence: bool, least_count: float = 0) -> Self:
        """Return the parameters after an M-step."""
        loadings, residuals = self.regressed(sums, minimum_divergence, least_count)
        noise = maximize(self.noise.replace(means=residuals.centres), residuals, residuals.counts)
        return self.replace(loadings=loadings, noise=noise)
