"""An i-vector extractor's initialisation: the UBM, and loadings from a sample of utterances."""

import numpy as np

from .._core.blas import serial_blas
from ..emissions import Gaussian
from ..emissions.principal import principal_axes
from .parameters import Subspace
from .utterances import Utterances

FIRST_SIGNAL = 0.1  # the variance of random loadings together, relative to the noise's


@serial_blas
def first_subspace(
    data: Utterances, noise: Gaussian, rank: int, method: str, rng: np.random.Generator
) -> Subspace:
    """Return principal components if `method` is "pca", and random loadings for the rest."""
    shape = noise.means.shape
    loadings = _principal(data, noise, rank) if method == "pca" else np.zeros((*shape, rank))
    is_blank = ~loadings.any(axis=(0, 1))
    loadings[:, :, is_blank] = rng.normal(0, np.sqrt(FIRST_SIGNAL / rank), (*shape, is_blank.sum()))
    if noise.is_diagonal:
        loadings /= noise.whitening[:, :, None]
    else:
        loadings = noise.covariances @ noise.whitening.mT @ loadings
    return Subspace(loadings, noise)


def _principal(data: Utterances, noise: Gaussian, rank: int) -> np.ndarray:
    """Return loadings for white noise, as if every utterance had the average counts."""
    n = min(data.n_utterances, 64 + 2 * rank)
    rows, totals, first = np.empty((n, *noise.means.shape)), 0.0, 0
    # Draw one from each of n equal ranges, so that sorted utterances do not bias the sample.
    edges = np.arange(n + 1) * data.n_utterances // n
    for block in data.chosen(np.random.default_rng(0).integers(edges[:-1], edges[1:])):
        counts = block.counts[:, :, None]
        sums = block.first + counts * (block.centres - noise.means)
        if noise.is_diagonal:
            sums *= noise.whitening
        else:
            sums = (sums.swapaxes(0, 1) @ noise.whitening.mT).swapaxes(0, 1)
        np.divide(sums, np.sqrt(n * (counts + 1)), out=rows[first : first + len(counts)])
        totals, first = totals + counts.sum(axis=0), first + len(counts)
    values, axes = principal_axes(rows.reshape(n, -1), rank)
    axes *= np.sqrt(values)
    return axes.reshape(*noise.means.shape, rank) / np.sqrt(totals / n + 1)[:, :, None]
