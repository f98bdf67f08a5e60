"""Following a sequence as it arrives, and looking ahead."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..data import Data, read_sequences
from ..data.checks import check_integer
from ..data.memory import zeros
from ..emissions.members import forecast, resolved
from ..estimator.threads import on_own_threads
from ..exceptions import ImpossibleDataError
from ..inference.hmm import HMMModel
from ..parameters.tree import take
from ..storage.files import Storable

if TYPE_CHECKING:
    from .base import BaseHMM


class Forecast(NamedTuple):
    """What is expected 1 to `n_steps` frames ahead, given that the sequence goes on.

    Attributes
    ----------
    states : ndarray of shape (n_steps, K)
        The probability of each state. With the emission, a row is the predictive mixture.
    observations : ndarray of shape (n_steps, D) or None
        The expected frame; for symbols, the probability of each. None if the emission has no mean.
    """

    states: np.ndarray
    observations: np.ndarray | None


class OnlineFilter(Storable):
    """The state of one sequence so far. It can be copied, pickled and saved.

    Attributes
    ----------
    log_likelihood : float
        Of all the frames so far.
    n_frames : int
    """

    estimator: "BaseHMM"
    log_state: np.ndarray | None  # as a state that is all but ruled out may come back
    recent: np.ndarray | None  # the frames that the emission still depends on
    names: Sequence[str] | None = None  # of the frames' columns
    log_likelihood: float
    n_frames: int

    def __init__(self, estimator: "BaseHMM") -> None:
        self.estimator, self.log_state, self.recent = estimator, None, None
        self.log_likelihood, self.n_frames = 0.0, 0

    @property
    def probabilities(self) -> np.ndarray | None:
        """The distribution, (K,), of the latest frame's state; None before any frame."""
        return None if self.log_state is None else np.exp(self.log_state)

    @property
    def n_threads(self) -> int | None:
        """The estimator's."""
        return self.estimator.n_threads

    @on_own_threads
    def update(self, X: Data) -> np.ndarray:
        """Take the next frames, (n, D), and return their filtered distributions, (n, K).

        A single frame, (D,) or a scalar, gives (K,). For one column, a vector is n frames.
        """
        model = self.estimator._model()
        is_single = np.ndim(X) == 0 or (np.ndim(X) == 1 and (model.n_features or 1) > 1)
        X = _as_row(X) if is_single else X
        raw = self.estimator._read(X, [len(X)])  # a list of vectors is frames, not sequences
        model, data = self.estimator._bind_new(raw)
        raw = self.estimator._recoded(raw, takes_new=True)
        history = raw.X
        if model.emission.memory and self.recent is not None:
            history = np.vstack([self.recent, raw.X])
            joined = read_sequences(history).replace(names=raw.names, symbols=raw.symbols)
            model, data = self.estimator._bind_new(joined)
            data = data.stretches(np.array([len(self.recent)]), raw.sizes)
        filtered = np.zeros((len(data), model.n_components))
        block = next(model.blocks(model.scorer(data, np.float64)))
        gained, state = block.resume(self.log_state, filtered)
        if not gained > -np.inf:
            frame = self.n_frames + (filtered.sum(axis=1) > 0.5).argmin()
            raise ImpossibleDataError(f"No state that can be reached emits frame {frame}.")
        self.log_state, self.log_likelihood = state, self.log_likelihood + float(gained)
        self.recent = np.array(history[max(0, len(history) - model.emission.memory) :], float)
        self.n_frames, self.names = self.n_frames + len(data), raw.names
        return filtered[0] if is_single else filtered

    def forecast(self, n_steps: int = 1) -> Forecast:
        """Look ahead from the latest frame."""
        model = self.estimator._model()
        if self.names:  # an emission that was never fitted has yet to find its columns
            header = read_sequences(np.zeros((1, len(self.names)))).replace(names=self.names)
            model = model.replace(emission=resolved(model.emission, header))
        filtered = None if self.log_state is None else np.exp(self.log_state)[None]
        return first_of(look_ahead(model, filtered, [self.recent], n_steps))


def _as_row(frame: Data) -> np.ndarray:
    row = np.ma.asanyarray(frame)
    is_text = row.dtype.kind in "SU"  # in which case any numbers beside it must stay numbers
    return (np.ma.asanyarray(frame, object) if is_text else row).reshape(1, -1)


def look_ahead(
    model: HMMModel, filtered: np.ndarray | None, recent: Iterable[np.ndarray | None], n_steps: int
) -> Forecast:
    """Forecast n sequences. The result's arrays have a first axis for the sequence.

    Parameters
    ----------
    model : HMMModel
    filtered : ndarray of shape (n, K) or None
        Each sequence's latest distribution. None is one sequence that has not yet begun.
    recent : iterable of n arrays
        Each sequence's last frames. Only an emission with memory reads them.
    n_steps : int
    """
    chain, emission, K = model.point, model.emission, model.n_components
    matrix, n = chain.arcs.to_matrix(chain.arc_weights), 1 if filtered is None else len(filtered)
    states = zeros((n, check_integer("n_steps", n_steps, 1), K))
    for step in range(n_steps):
        ahead = chain.startprob[None] if filtered is None else filtered @ matrix
        totals = ahead.sum(axis=1, keepdims=True)
        if not totals.all():
            raise ValueError(f"The sequence is sure to end within {step + 1} frames.")
        states[:, step] = filtered = ahead / totals
    if not emission.memory:  # a frame depends on its state alone, so one call serves for all
        frames = forecast(
            emission, model.by_component(states.reshape(-1, K)), matrix, np.empty((0, 0))
        )
        return Forecast(
            states, None if frames is None else frames.reshape(n, n_steps, *frames.shape[1:])
        )
    if model.component_of is not None:  # the past is carried forward for each state
        emission = take(emission, model.component_of)
    expected = []
    for own, past in zip(states, recent, strict=True):
        if past is None or len(past) < emission.memory:
            raise ValueError(f"This emission needs {emission.memory} frames to forecast from.")
        expected.append(forecast(emission, own, matrix, past))
    return Forecast(states, None if expected[0] is None else np.array(expected))


def first_of(several: Forecast) -> Forecast:
    """Return the first sequence's forecast."""
    states, observations = several
    return Forecast(states[0], None if observations is None else observations[0])
