"""Stationary distributions, and the M-step for a chain that starts in its own."""

import numpy as np
import scipy

from .._core.blas import serial_blas_for
from ..parameters.constraints import Mask
from .arcs import Arcs

INNER_STEPS = 3
RESTART = 1e-13  # a tiny probability of restarting makes the stationary distribution unique
# It is relative to the smallest probability of leaving a state, taken as at least this.
RAREST = 1e-100


def _solve(arcs: Arcs, transitions: np.ndarray, right: np.ndarray, transposed: bool) -> np.ndarray:
    """Solve (I - A) x = right, or its transpose, as the chance of a restart goes to 0."""
    if not arcs.is_sparse:
        return _solve_dense(arcs.to_matrix(transitions), right, transposed)
    moves = arcs.to_matrix(np.where(arcs.sources == arcs.targets, 0, transitions))
    system = scipy.sparse.diags_array(_diagonal(np.asarray(moves.sum(axis=1)).ravel())) - moves
    return scipy.sparse.linalg.spsolve((system.T if transposed else system).tocsc(), right)


def _solve_dense(matrices: np.ndarray, right: np.ndarray, transposed: bool) -> np.ndarray:
    """Do as `_solve`, for one matrix or for a stack of them."""
    identity = np.eye(matrices.shape[-1])
    moves = matrices * (1 - identity)
    system = identity * _diagonal(moves.sum(axis=-1))[..., None] - moves
    with serial_blas_for(len(identity)):
        return np.linalg.solve(system.mT if transposed else system, right[..., None])[..., 0]


def _diagonal(leaving: np.ndarray) -> np.ndarray:
    """Add the restart to each state's chance of leaving: 1 - A[i, i], without the cancellation."""
    rarest = np.min(leaving, axis=-1, keepdims=True, where=leaving > 0, initial=1)
    return leaving + RESTART * (np.maximum(rarest, RAREST) + 1e-2 * leaving)


def stationary_distribution(arcs: Arcs, transitions: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the long-run share of time in each state; where that depends on it, from `start`."""
    visits = np.abs(_solve(arcs, transitions, start, transposed=True))
    return visits / visits.sum()


def equilibrium(arcs: Arcs, transitions: np.ndarray) -> np.ndarray:
    """Return the stationary distribution that an even start leads to."""
    return stationary_distribution(arcs, transitions, np.ones(arcs.n_states))


def equilibria(matrices: np.ndarray) -> np.ndarray:
    """Return the `equilibrium` of each of a stack of matrices, (n, K, K)."""
    visits = np.abs(_solve_dense(matrices, np.ones(matrices.shape[:2]), transposed=True))
    return visits / visits.sum(axis=1, keepdims=True)


def start_pull(matrices: np.ndarray, shares: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return counts of transitions, (n, K, K), that have the gradient of sum(starts log shares).

    `shares` are the matrices' `equilibria`. `stationary_update` says where the formula is from.
    """
    demand = starts / np.maximum(shares, 1e-150) - starts.sum(axis=1, keepdims=True)
    potential = _solve_dense(matrices, demand, transposed=False)
    potential -= potential.min(axis=1, keepdims=True)
    return matrices * shares[:, :, None] * potential[:, None, :]


def arc_pull(
    arcs: Arcs, transitions: np.ndarray, shares: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Return what `start_pull` does, for one chain's arcs."""
    demand = starts / np.maximum(shares, 1e-300) - starts.sum()
    potential = _solve(arcs, transitions, demand, transposed=False)
    return transitions * shares[arcs.sources] * (potential - potential.min())[arcs.targets]


def stationary_update(
    arcs: Arcs,
    transitions: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    is_free: Mask,
    floor: float,
) -> np.ndarray:
    """Raise sum(counts log A) + sum(starts log pi(A)), which has no closed-form maximum.

    The second term's gradient is pi[i] h[j], where h solves a Poisson equation. Added to the
    counts, it gives an update whose fixed point is the maximum; halving keeps it from falling.
    No probability is proposed below `floor`.
    """

    def objective(candidate: np.ndarray) -> tuple[float, np.ndarray]:
        shares = equilibrium(arcs, candidate)
        xlogy = scipy.special.xlogy
        return xlogy(counts, candidate).sum() + xlogy(starts, shares).sum(), shares

    best, shares = objective(transitions)
    for _ in range(INNER_STEPS):
        pull = arc_pull(arcs, transitions, shares, starts)
        proposal = np.maximum(arcs.normalized(counts + pull, transitions), floor)
        proposal = proposal if is_free is None else np.where(is_free, proposal, transitions)
        for _ in range(20):
            value, proposed_shares = objective(proposal)
            if value >= best:
                transitions, best, shares = proposal, value, proposed_shares
                break
            proposal = (proposal + transitions) / 2
    return transitions
