"""How an i-vector extractor starts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.blas import serial_blas
from ..emissions import Gaussian
from ..emissions.principal import principal_axes
from .parameters import Subspace
from .plan import SubspacePlan
from .utterances import Utterances
from .variability_model import VariabilityModel

FIRST_SIGNAL = 0.1  # the variance of random loadings together, relative to the noise's


class VariabilityPlan(SubspacePlan):
    """Starts at the UBM, with loadings from the principal components of a sample of utterances.

    Parameters
    ----------
    data : Utterances
    noise : Gaussian
        The UBM's components.
    rank : int
    is_principal : bool
        False gives random loadings.
    settings : dict
        Further fields of the model.
    """

    def __init__(
        self,
        data: Utterances,
        noise: Gaussian,
        rank: int,
        is_principal: bool,
        settings: dict[str, Any],
    ) -> None:
        self.data, self.noise, self.rank = data, noise, rank
        self.is_principal, self.settings = is_principal, settings
        self._shape = *noise.means.shape, rank

    @serial_blas
    def start(self, rng: np.random.Generator, tick: Callable[[], None]) -> VariabilityModel:
        noise = self.noise
        loadings = self._principal() if self.is_principal else np.zeros(self._shape)
        is_blank = ~loadings.any(axis=(0, 1))
        size = (*noise.means.shape, is_blank.sum())
        loadings[:, :, is_blank] = rng.normal(0, np.sqrt(FIRST_SIGNAL / self.rank), size)
        if noise.is_diagonal:
            loadings /= noise.whitening[:, :, None]
        else:
            loadings = noise.covariances @ noise.whitening.mT @ loadings
        subspace = Subspace(loadings, noise, self.data.n_threads)
        return VariabilityModel(subspace=subspace, ubm=self.data.ubm, **self.settings)

    def _principal(self) -> np.ndarray:
        """Return loadings for white noise, as if every utterance had the average counts."""
        whitening, n = self.noise.whitening, min(self.data.n_utterances, 64 + 2 * self.rank)
        rows, totals, first = np.empty((n, *self.noise.means.shape)), 0.0, 0
        # One from each of n equal stretches, so that no order of the utterances is a trap.
        edges = np.arange(n + 1) * self.data.n_utterances // n
        for block in self.data.chosen(np.random.default_rng(0).integers(edges[:-1], edges[1:])):
            counts = block.counts[:, :, None]
            sums = block.first + counts * (block.centres - self.noise.means)
            if self.noise.is_diagonal:
                sums *= whitening
            else:
                sums = (sums.swapaxes(0, 1) @ whitening.mT).swapaxes(0, 1)
            np.divide(sums, np.sqrt(n * (counts + 1)), out=rows[first : first + len(counts)])
            totals, first = totals + counts.sum(axis=0), first + len(counts)
        values, axes = principal_axes(rows.reshape(n, -1), self.rank, self.data.n_threads)
        axes *= np.sqrt(values)
        return axes.reshape(self._shape) / np.sqrt(totals / n + 1)[:, :, None]
