"""The distribution of a frame given those before it: for residuals, and around a forecast."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from ..data import Dataset, read_sequences
from ..emissions.base import Emission
from ..emissions.marginals import Marginals, pieces
from ..estimator.gates import draw_indices
from ..hidden.stationary import equilibria
from ..inference.hmm import HMMModel
from ..inference.passes import FILTER
from ..inference.stays import SemiMarkovModel

N_PATHS = 10_000  # of an autoregression, which leaves up to 1.4% of error in a variance
MOST_VALUES = 1 << 22  # in the transition matrices that are held at once


def predicted_states(model: HMMModel, data: Dataset) -> np.ndarray:
    """Return each frame's distribution of states, (n, K), given the frames before it."""
    if isinstance(model, SemiMarkovModel):
        return model.infer(data, FILTER, "predicted")[1]
    chain, K, firsts = model.point, model.n_components, data.starts
    filtered = model.infer(data, FILTER, "posteriors")[1]
    before = np.roll(np.asarray(filtered, float), 1, axis=0)
    start: Any = chain.startprob
    if gate := chain.gates.get("transmat"):
        ahead, step = np.empty(before.shape), max(1, MOST_VALUES // K**2)
        before *= 1 - chain.endprob if chain.models_length else 1
        for rows in (slice(first, first + step) for first in range(0, len(data), step)):
            moves = gate.probabilities(gate.inputs(data, rows))
            ahead[rows] = np.einsum("ni,nij->nj", before[rows], moves)
        if chain.is_stationary:
            start = equilibria(gate.probabilities(gate.inputs(data, firsts)))
    else:
        ahead = before @ chain.arcs.to_matrix(chain.arc_weights)
    if gate := chain.gates.get("startprob"):
        start = gate.probabilities(gate.inputs(data, firsts))
    ahead[firsts] = start
    return ahead / ahead.sum(axis=1, keepdims=True)


@dataclass(eq=False, repr=False)
class Outlook:
    """The frames ahead of one or more sequences.

    Attributes
    ----------
    emission : Emission
        With a component for each column of `states`.
    states : ndarray of shape (n, K)
    future : Dataset
        The covariates of these n frames.
    recent : ndarray of shape (memory, D)
        If the emission has a memory, the frames are of one sequence, and these came before.
    moves : sequence of n matrices
        Out of each frame, if the emission has a memory.
    """

    emission: Emission
    states: np.ndarray
    future: Dataset
    recent: np.ndarray
    moves: Sequence[Any] = ()

    @cached_property
    def marginals(self) -> Marginals:
        """The distribution of each column in each frame."""
        (memory, D), n = self.recent.shape, len(self.states)
        known = self.future.take(np.arange(-memory, n).clip(0))
        rows = read_sequences(np.vstack([self.recent, np.full((n, D), np.nan)])).replace(
            covariates=known.covariates, covariate_columns=known.covariate_columns
        )
        rows = self.emission.arrange(rows)
        X = rows.values()[memory:]
        if not memory or n == 1:
            return Marginals(self.emission, X, rows.given_columns, self.states)
        X, probabilities = self._simulated(X)
        return Marginals(self.emission, X, rows.given_columns, probabilities, N_PATHS)

    def _simulated(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Draw paths. Return each frame's predecessors, and its states' probabilities."""
        rng, (n, K) = np.random.default_rng(0), self.states.shape
        parts = pieces(self.emission, range(X.shape[1]), self.recent.shape[1])
        remembering = [piece for piece in parts if piece.family.memory]
        X, probabilities = np.tile(X, (N_PATHS, 1, 1)), np.tile(self.states, (N_PATHS, 1, 1))
        for step in range(n - 1):
            moves = scipy.sparse.csr_array(self.moves[step])
            weights = probabilities[:, step] * moves.sum(axis=1)  # given that the sequence goes on
            states = draw_indices(weights, rng)
            onward = moves[states].toarray()
            probabilities[:, step + 1] = onward / onward.sum(axis=1, keepdims=True)
            for span in dict.fromkeys(piece.span for piece in remembering):
                own = [piece for piece in remembering if piece.span == span]
                shares = np.array([[p.share * (p.owner == k) for p in own] for k in range(K)])
                components = np.array([p.component for p in own])[draw_indices(shares[states], rng)]
                family, lags = own[0].family, slice(span[0], own[0].cells.start)
                past = X[:, step, lags]
                drawn = family.means[components] + family._noise(components, rng)
                drawn += np.einsum("nij,nj->ni", family.coefficients[components], past)
                X[:, step + 1, lags] = np.hstack([drawn, past])[:, : past.shape[1]]
        return X.reshape(N_PATHS * n, -1), probabilities.reshape(-1, K)
