"""Forward-backward and Viterbi on emission scores that were computed elsewhere."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core import kernels
from ..aliases import Array, Sparse
from ..data import Dataset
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
        The total over all sequences.
    posteriors : ndarray of shape (n, K)
        The probability of each state at each frame, given the whole sequence. This is also the
        gradient of the log-likelihood with respect to `log_emissions`.
    transitions : ndarray or sparse array of shape (K, K)
        The expected number of each transition. If `transmat` has a matrix for each step, this has
        the same shape.
    log_likelihoods : ndarray of shape (n_sequences,)
        The log-likelihood of each sequence.

    Examples
    --------
    >>> log_emissions = np.log([[0.9, 0.1], [0.9, 0.1], [0.1, 0.9]])
    >>> transmat = [[0.7, 0.3], [0.3, 0.7]]
    >>> smoothed = fastem.hmm.forward_backward(log_emissions, [0.5, 0.5], transmat)
    >>> smoothed.posteriors[:, 0].round(2)
    array([0.94, 0.9 , 0.19])
    """

    log_likelihood: float
    posteriors: np.ndarray
    transitions: np.ndarray
    log_likelihoods: np.ndarray


class BestPath(NamedTuple):
    """The result of `viterbi`.

    Attributes
    ----------
    log_likelihood : float
        The joint log-probability of the frames and the path, summed over the sequences.
    path : ndarray of shape (n,)
        The state of each frame.
    log_likelihoods : ndarray of shape (n_sequences,)
        The joint log-probability for each sequence.

    Examples
    --------
    >>> log_emissions = np.log([[0.9, 0.1], [0.9, 0.1], [0.1, 0.9]])
    >>> transmat = [[0.7, 0.3], [0.3, 0.7]]
    >>> fastem.hmm.viterbi(log_emissions, [0.5, 0.5], transmat).path
    array([0, 0, 1])
    """

    log_likelihood: float
    path: np.ndarray
    log_likelihoods: np.ndarray


def forward_backward(
    log_emissions: Array,
    startprob: Array,
    transmat: Array | Sparse,
    lengths: Array | None = None,
    *,
    endprob: Array | None = None,
    n_threads: int | None = None,
) -> Smoothed:
    """Run the forward-backward algorithm on given emission scores, such as a neural network's.

    Parameters
    ----------
    log_emissions : array-like of shape (n, K), or a list of these
        The log-likelihood of each of n frames (time steps) under each of K states. -inf rules a
        state out. float32 input is computed in float32 wherever that is accurate.
    startprob : array-like of shape (K,)
        The probability of starting in each state.
    transmat : array-like or sparse array of shape (K, K), or array-like of shape (n, K, K)
        The transition probabilities, not their logarithms. Rows may sum to less than 1. With three
        axes, matrix t is for the move from frame t - 1 to frame t. The matrices for the sequences'
        first frames are ignored, and may all be left out. A list has an array for each sequence.
    lengths : array-like of shape (n_sequences,), optional
        The number of frames in each sequence, if `log_emissions` holds several one after another.
    endprob : array-like of shape (K,), optional
        A factor from 0 to 1 that multiplies the probability of the paths that end in each state.
    n_threads
        As for `GaussianMixture`.

    Returns
    -------
    Smoothed
        The `log_likelihood`, the states' `posteriors`, of shape (n, K), and the expected
        `transitions`, of shape (K, K).

    References
    ----------
    Rabiner (1989). A tutorial on hidden Markov models and selected applications in speech
    recognition. Proceedings of the IEEE.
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
    log_emissions: Array,
    startprob: Array,
    transmat: Array | Sparse,
    lengths: Array | None = None,
    *,
    endprob: Array | None = None,
    n_threads: int | None = None,
) -> BestPath:
    """Find the most probable path of states through each sequence, from given emission scores.

    Parameters
    ----------
    log_emissions, startprob, transmat, lengths, endprob, n_threads
        As for `forward_backward`.

    Returns
    -------
    BestPath
        The `path`, of shape (n,), and its `log_likelihood`.

    References
    ----------
    Viterbi (1967). Error bounds for convolutional codes and an asymptotically optimum decoding
    algorithm. IEEE Transactions on Information Theory.
    """
    with on_threads(n_threads):
        block = _bind(log_emissions, startprob, transmat, lengths, endprob)[0]
    path = np.zeros(len(block.X), np.int64)
    scores = block.require_possible(block.run(BEST_PATH, choices=path).scores)
    return BestPath(float(scores.sum()), path, scores)


def _bind(
    log_emissions: Any,
    startprob: ArrayLike,
    transmat: Matrix,
    lengths: ArrayLike | None,
    endprob: ArrayLike | None,
) -> tuple[Block, np.ndarray | None]:
    """Return the kernel's input and, if each step has a matrix, the frame of each matrix."""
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
            f"{n - data.n_items, K, K} if each sequence's first frame has none; but it has "
            f"{stack.shape}."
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
