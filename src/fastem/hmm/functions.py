"""Inference on a matrix of log-emissions, for toolkits that have emissions of their own."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core import kernels
from ..data import Data, Dataset
from ..data.checks import check_array, is_sparse, require_all
from ..data.memory import zeros
from ..data.reading import scan
from ..data.sequences import join_sequences
from ..emissions.compiled import log
from ..estimator.threads import on_threads
from ..hidden.arcs import Arcs, Matrix, read_matrix
from ..hidden.chain import Chain
from ..inference.cuts import COUNTS
from ..inference.passes import BEST_PATH, SMOOTH, Block
from ..inference.scorer import Scorer
from ..inference.varying import Variation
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
        The expected counts. If `transmat` has a matrix for each step, so has this.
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
    transmat : array-like or sparse array of shape (K, K), or array-like of shape (n_frames, K, K)
        Probabilities, not logarithms. Rows may sum to less than 1, as in variational Bayes.
        Matrix t leads into frame t. That of a sequence's first frame is not read, and those may
        all be left out. A list has an array of matrices for each sequence.
    lengths : array-like of shape (n_sequences,), optional
    endprob : array-like of shape (K,), optional
        A factor from 0 to 1 for ending in each state.
    n_threads : int, optional
    """
    with on_threads(n_threads):
        block, frames = _bind(log_emissions, startprob, transmat, lengths, endprob)
    posteriors: np.ndarray = np.empty(block.X.shape, block.dtype)
    arcs = block.chain.arcs
    if frames is not None:
        shares = zeros((len(posteriors), len(arcs.sources)))
        outcome = block.run(SMOOTH, posteriors=posteriors, arc_posteriors=shares)
        scores = block.require_possible(outcome.scores)
        matrices = zeros((len(frames), arcs.n_states, arcs.n_states))
        matrices[:, arcs.sources, arcs.targets] = shares[frames]
        return Smoothed(float(scores.sum()), posteriors, matrices, scores)
    outcome = block.run(SMOOTH, threshold=0.0, posteriors=posteriors)
    scores = block.require_possible(outcome.scores)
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
        block = _bind(log_emissions, startprob, transmat, lengths, endprob)[0]
    path = np.zeros(len(block.X), np.int64)
    scores = block.require_possible(block.run(BEST_PATH, choices=path).scores)
    return BestPath(float(scores.sum()), path, scores)


def _bind(
    log_emissions: Data,
    startprob: ArrayLike,
    transmat: Matrix,
    lengths: ArrayLike | None,
    endprob: ArrayLike | None,
) -> tuple[Block, np.ndarray | None]:
    """Return the block and, if each step has a matrix, the frame that each of those leads into."""
    matrix, lengths, _ = join_sequences(log_emissions, lengths)
    data = Dataset(matrix, *scan(matrix), lengths=lengths)
    if data.has_missing or data.ranges[1].max() == np.inf:
        data.replace(has_missing=False).require(
            lambda X: np.inf > X, "log-emissions, not NaN or +inf"
        )
    K = matrix.shape[1]
    start = check_array("startprob", startprob, (K,))
    end = None if endprob is None else check_array("endprob", endprob, (K,))
    frames = variation = None
    if _is_stack(transmat):
        arcs, steps, frames = _read_steps(transmat, data)
        transitions, data = np.zeros(len(arcs.sources)), data.replace(dtype=np.float64)
        variation = Variation(kernels().Given(len(transitions)), steps)
    else:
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
    return Block(Scorer(None, data), chain, which, rows, (None, None), variation), frames


def _is_stack(transmat: Matrix) -> bool:
    if isinstance(transmat, list | tuple):
        return bool(transmat) and np.ndim(transmat[0]) > 1
    return not is_sparse(transmat) and np.ndim(transmat) == 3


def _read_steps(transmat: Matrix, data: Dataset) -> tuple[Arcs, np.ndarray, np.ndarray]:
    """Return the arcs, their logarithms into each frame, and the frame of each given matrix."""
    is_list = isinstance(transmat, list | tuple) and np.ndim(transmat[0]) == 3
    stack = np.asarray(np.concatenate(transmat) if is_list else transmat, float)
    (n, K), is_entered = data.X.shape, data.positions > 0
    if stack.shape not in ((n, K, K), (n - data.n_items, K, K)):
        raise ValueError(
            f"transmat must have shape {K, K}, or {n, K, K} with a matrix for each frame, or "
            f"{n - data.n_items, K, K} without those of first frames; but it has {stack.shape}."
        )
    frames = np.arange(n) if len(stack) == n else np.flatnonzero(is_entered)
    stack = np.where(is_entered[frames, None, None], stack, 0)
    require_all(stack >= 0, "transmat", stack, "probabilities")
    if (is_over := (sums := stack.sum(axis=2)) > 1 + 1e-5).any():
        t, i = np.argwhere(is_over)[0]
        raise ValueError(f"transmat[{t}, {i}] must sum to at most 1, not {sums[t, i]:.8g}.")
    arcs = read_matrix("transmat", stack.any(axis=0) + np.eye(K), K)[0]
    steps = np.full((n, len(arcs.sources)), -np.inf)
    steps[frames] = log(stack[:, arcs.sources, arcs.targets])
    return arcs, steps, frames
