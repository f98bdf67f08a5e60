"""Inference on a matrix of log-emissions, for toolkits that have emissions of their own."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data import Data, Dataset
from ..data.checks import check_array, require_all
from ..data.reading import scan
from ..data.sequences import join_sequences
from ..estimator.threads import on_threads
from ..hidden.arcs import Matrix, read_matrix
from ..hidden.chain import Chain
from ..inference.cuts import COUNTS
from ..inference.passes import BEST_PATH, SMOOTH, Block
from ..inference.scorer import Scorer
from ..parameters.constraints import NON_NEGATIVE


class Smoothed(NamedTuple):
    """The result of `forward_backward`.

    Attributes
    ----------
    log_likelihood : float
        The total.
    posteriors : ndarray of shape (n_frames, K)
        Also the gradient of the log-likelihood by the log-emissions.
    transitions : ndarray or sparse array of shape (K, K)
        The expected counts.
    log_likelihoods : ndarray of shape (n_sequences,)
    """

    log_likelihood: float
    posteriors: np.ndarray
    transitions: Matrix
    log_likelihoods: np.ndarray


class BestPath(NamedTuple):
    """The result of `viterbi`.

    Attributes
    ----------
    log_likelihood : float
        Of the frames and the best paths together.
    path : ndarray of shape (n_frames,)
    log_likelihoods : ndarray of shape (n_sequences,)
    """

    log_likelihood: float
    path: np.ndarray
    log_likelihoods: np.ndarray


def forward_backward(
    log_emissions: Data,
    startprob: ArrayLike,
    transmat: Matrix,
    lengths: ArrayLike | None = None,
    *,
    endprob: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Smoothed:
    """Return the log-likelihood, the posteriors and the expected transitions.

    Parameters
    ----------
    log_emissions : array-like of shape (n_frames, K), or a list of such
        float32 is computed in float32 wherever that is accurate. -inf rules a state out.
    startprob : array-like of shape (K,)
    transmat : array-like or sparse array of shape (K, K)
        Probabilities, not logarithms. Rows may sum to less than 1, as in variational Bayes.
    lengths : array-like of shape (n_sequences,), optional
    endprob : array-like of shape (K,), optional
        A factor from 0 to 1 for ending in each state.
    n_threads : int, optional
    """
    with on_threads(n_threads):
        block = _bind(log_emissions, startprob, transmat, lengths, endprob)
    posteriors = np.empty(block.X.shape, block.X.dtype)
    outcome = block.run(SMOOTH, threshold=0.0, posteriors=posteriors)
    scores = block.require_possible(outcome.scores)
    arcs = block.chain.arcs
    counts = outcome.totals[COUNTS + 2 * arcs.n_states :][: len(arcs.sources)]
    return Smoothed(float(scores.sum()), posteriors, arcs.to_matrix(counts), scores)


def viterbi(
    log_emissions: Data,
    startprob: ArrayLike,
    transmat: Matrix,
    lengths: ArrayLike | None = None,
    *,
    endprob: ArrayLike | None = None,
    n_threads: int | None = None,
) -> BestPath:
    """Return the likeliest path through each sequence. The arguments are `forward_backward`'s."""
    with on_threads(n_threads):
        block = _bind(log_emissions, startprob, transmat, lengths, endprob)
    path = np.zeros(len(block.X), np.int64)
    scores = block.require_possible(block.run(BEST_PATH, choices=path).scores)
    return BestPath(float(scores.sum()), path, scores)


def _bind(
    log_emissions: Data,
    startprob: ArrayLike,
    transmat: Matrix,
    lengths: ArrayLike | None,
    endprob: ArrayLike | None,
) -> Block:
    matrix, lengths, _ = join_sequences(log_emissions, lengths)
    data = Dataset(matrix, *scan(matrix), lengths=lengths)
    if data.has_missing or data.ranges[1].max() == np.inf:
        data.replace(has_missing=False).require(
            lambda X: np.inf > X, "log-emissions, not NaN or +inf"
        )
    K = matrix.shape[1]
    start = check_array("startprob", startprob, (K,))
    end = None if endprob is None else check_array("endprob", endprob, (K,))
    arcs, transitions = read_matrix("transmat", transmat, K)
    NON_NEGATIVE.check("startprob", start)
    for name, sums in (
        ("startprob", start.sum()),
        ("the rows of transmat", arcs.row_sums(transitions)),
    ):
        if np.max(sums) > 1 + 1e-5:
            raise ValueError(f"{name} must sum to at most 1, not {np.max(sums):.8g}.")
    if end is not None:
        require_all((end >= 0) & (end <= 1), "endprob", end, "from 0 to 1")
    which, rows = slice(0, len(lengths)), slice(0, len(matrix))
    chain, data = Chain(arcs, start, transitions, may_end=end), arcs.with_precision(data)
    return Block(Scorer(None, data), chain, which, rows, (None, None))
