"""Online filtering and forecasts."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from ..aliases import Data, MaybeNone
from ..data import Dataset, read_sequences
from ..data.checks import check_integer, check_number
from ..data.memory import zeros
from ..emissions.compiled import log
from ..emissions.design import covariates_alone, designs_in
from ..emissions.marginals import Marginals
from ..emissions.members import forecast, resolved
from ..estimator.threads import on_own_threads
from ..exceptions import ImpossibleDataError
from ..hidden.stationary import equilibria
from ..inference.hmm import HMMModel
from ..inference.stays import SemiMarkovModel
from ..parameters.tree import take
from ..storage.files import Storable
from .outlook import Outlook

if TYPE_CHECKING:
    from .base import BaseHMM


class _Expected(NamedTuple):
    states: np.ndarray
    observations: np.ndarray | MaybeNone


class Forecast(_Expected):
    """Predictions for the next `n_steps` frames, assuming that the sequence does not end.

    An HMM's `forecast` method returns it. It is a tuple of `states` and `observations`.

    Attributes
    ----------
    states : ndarray of shape (n_steps, K)
        The probability of each state at each step.
    observations : ndarray of shape (n_steps, D) or None
        The expected value of each column or, for categories, the probability of each. None if the
        emission distribution has no mean.

    Examples
    --------
    >>> emission = fastem.emissions.Poisson(rates=[[1], [10]])
    >>> model = fastem.HMM.from_parameters([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], emission)
    >>> forecast = model.forecast(np.array([0, 1, 12]), n_steps=2)
    >>> forecast.observations.round(1)
    array([[8.2],
           [6.9]])
    >>> lower, upper = forecast.interval(0.9)
    """

    _outlooks: Sequence[Outlook] = ()

    def _with(self, outlooks: Sequence[Outlook]) -> "Forecast":
        self._outlooks = outlooks
        return self

    def _joined(self, measure: Callable[[Marginals], np.ndarray]) -> np.ndarray:
        found = [measure(own.marginals) for own in self._outlooks]
        return np.reshape(found, (*self.states.shape[:-1], -1))

    @property
    def variances(self) -> np.ndarray:
        """The predictive variances, of shape (n_steps, D). They are NaN for categories and angles.

        They include the uncertainty about the states, but not about the parameters. For an
        autoregression, variances and intervals after the first step come from 10,000 simulations.
        """
        return self._joined(Marginals.variances)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Return prediction intervals, with the same probability above as below.

        Parameters
        ----------
        level : float
            The probability that an interval contains the value. For counts it can be higher.

        Returns
        -------
        lower, upper : ndarray of shape (n_steps, D)
            The ends of the intervals.
        """
        if not 0 < check_number("level", level, 0, 1) < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level}.")
        low = self._joined(lambda own: own.quantiles((1 - level) / 2))
        return low, self._joined(lambda own: own.quantiles((1 + level) / 2))


class Ahead(NamedTuple):
    """The future states of a semi-Markov model, which depend on more than the latest state.

    `states` takes a number of steps, and returns probabilities of shape (n_sequences, n_steps, K).
    """

    n_sequences: int
    states: Callable[[int], np.ndarray]


Latest: TypeAlias = np.ndarray | Ahead | None


class OnlineFilter(Storable):
    """Tracks the hidden state of one sequence as its frames arrive.

    Get one from an HMM's `online_filter` method. It can be copied, pickled and saved at any time.

    Parameters
    ----------
    estimator : estimator
        A fitted HMM.

    Attributes
    ----------
    log_likelihood : float
        The log-likelihood of all the frames so far.
    n_frames : int
        The number of frames so far.

    Examples
    --------
    >>> emission = fastem.emissions.Poisson(rates=[[1], [10]])
    >>> model = fastem.HMM.from_parameters([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], emission)
    >>> live = model.online_filter()
    >>> [int(live.update(count).argmax()) for count in (0, 1, 12)]
    [0, 0, 1]
    """

    estimator: "BaseHMM"
    log_state: np.ndarray | None  # logarithms, since a very unlikely state can recover
    recent: np.ndarray | None  # the frames that the emission still depends on
    names: Sequence[str] | None = None  # of the frames' columns
    log_stays: np.ndarray | None = None  # with durations, when the present stay may have begun
    log_likelihood: float
    n_frames: int

    def __init__(self, estimator: "BaseHMM") -> None:
        self.estimator, self.log_state, self.recent = estimator, None, None
        self.log_likelihood, self.n_frames = 0.0, 0

    @property
    def probabilities(self) -> np.ndarray | None:
        """Each state's probability at the latest frame, of shape (K,), or None before any frame."""
        return None if self.log_state is None else np.exp(self.log_state)

    @property
    def n_threads(self) -> int | None:
        """The number of threads, which is the HMM's setting."""
        return self.estimator.n_threads

    @on_own_threads
    def update(
        self,
        X: Data | float | str,
        *,
        covariates: Any = None,
        errors: Any = None,
        bounds: Any = None,
    ) -> np.ndarray:
        """Add the next frames, and return the probabilities of the states at each.

        Parameters
        ----------
        X : array-like of shape (n, D), or one frame of shape (D,)
            The new frames. If the model has one column, a number is one frame and a 1-D array is n.
        covariates : data frame or array-like of shape (n, C), optional
            The covariates of these frames. For one frame, a 1-D array or a dict will do.
        errors
            As for `HMM.fit`. For one frame, the first axis may be left out.
        bounds
            As for `HMM.fit`.

        Returns
        -------
        ndarray of shape (n, K), or (K,) for one frame
            The probability of each state, given all frames up to and including that one.
        """
        model = self.estimator._model()
        rows: Any = X
        is_single = np.ndim(rows) == 0 or (np.ndim(rows) == 1 and (model.n_features or 1) > 1)
        rows = _as_row(rows) if is_single else rows
        covariates = _as_table(covariates) if len(rows) == 1 else covariates
        # A list of vectors is frames here, not sequences.
        if is_single and np.ndim(errors) == 2 and len(errors) > 1:
            errors = np.asarray(errors)[None]
        raw = self.estimator._read(
            rows, [len(rows)], covariates=covariates, errors=errors, bounds=bounds
        )
        model, data = self.estimator._bind_new(raw)
        raw = self.estimator._recoded(raw, takes_new=True)
        history, entry, before = raw.X, self.log_state, self.log_likelihood
        if model.emission.memory and self.recent is not None:
            raw.require_exact("Online filters of autoregressions")
            history = np.vstack([self.recent, raw.X])
            joined = read_sequences(history).replace(names=raw.names, symbols=raw.symbols)
            if raw.covariates is not None:  # those of the earlier frames are not used again
                rows = np.arange(-len(self.recent), len(raw)).clip(0)
                joined.covariates = raw.covariates[rows]
                joined.covariate_columns = raw.covariate_columns
            model, data = self.estimator._bind_new(joined)
            # A stationary start is not known until the covariates of the first scored frame are.
            is_tied = model.point.is_stationary and "transmat" in model.point.gates
            if is_tied and self.n_frames <= model.emission.memory:
                entry, before = None, 0.0
            else:
                data = data.stretches(np.array([len(self.recent)]), raw.sizes)
        filtered, stays = np.zeros((len(data), model.n_components)), None
        if isinstance(model, SemiMarkovModel):
            gained, filtered, stays = model.resume(model.frame_scores(data), self.log_stays)
            state = log(filtered[-1])
        else:
            block = next(model.blocks(model.scorer(data, np.float64), entry is not None))
            gained, state = block.resume(entry, filtered)
        filtered = filtered[-len(raw) :]
        if not gained > -np.inf:
            frame = self.n_frames + (filtered.sum(axis=1) > 0.5).argmin()
            raise ImpossibleDataError(
                f"No state that can be reached emits frame {frame}. "
                "Check its values, or pass NaN to skip it. The filter is unchanged."
            )
        self.log_state, self.log_stays, self.log_likelihood = state, stays, before + float(gained)
        self.recent = np.array(history[max(0, len(history) - model.emission.memory) :], float)
        self.n_frames, self.names = self.n_frames + len(raw), raw.names
        return filtered[0] if is_single else filtered

    def forecast(self, n_steps: int | None = None, *, future_covariates: Any = None) -> Forecast:
        """Predict the states and the observations that follow the latest frame.

        Parameters
        ----------
        n_steps : int, optional
            The number of frames to predict. The default is that of `future_covariates`, or else 1.
        future_covariates : data frame or array-like of shape (n_steps, C), optional
            The covariates of the frames to predict, if the model uses any.

        Returns
        -------
        Forecast
            Has `states`, of shape (n_steps, K), and `observations`, of shape (n_steps, D).
        """
        model = self.estimator._model()
        if self.names:  # an emission that was never fitted has yet to find its columns
            header = read_sequences(np.zeros((1, len(self.names)))).replace(names=self.names)
            model = model.replace(emission=resolved(model.emission, header))
        filtered: Latest = None if self.log_state is None else np.exp(self.log_state)[None]
        if isinstance(semi := model, SemiMarkovModel):
            K = model.n_components
            filtered = Ahead(1, lambda n: semi.resume(np.zeros((n, K)), self.log_stays)[1][None])
        D = self.estimator.n_features if self.recent is None else self.recent.shape[1]
        return first_of(look_ahead(model, filtered, [self.recent], n_steps, future_covariates, D))


def _as_row(frame: Any) -> np.ndarray:
    row = np.ma.asanyarray(frame)
    is_text = row.dtype.kind in "SU"  # in which case any numbers beside it must stay numbers
    return (np.ma.asanyarray(frame, object) if is_text else row).reshape(1, -1)


def _as_table(covariates: Any) -> Any:
    """Return the covariates of one frame as a table, if they come as a row."""
    if hasattr(covariates, "items") and not hasattr(covariates, "columns"):  # a dict or a series
        return {name: [v] if np.ndim(v) == 0 else v for name, v in covariates.items()}
    is_row = covariates is not None and not hasattr(covariates, "columns")
    return np.array(covariates, object, ndmin=2) if is_row else covariates


def _future(model: HMMModel, covariates: Any, n: int, n_steps: int | None) -> Dataset:
    """Return a row for each step ahead of each of n sequences, with any covariates."""
    if covariates is None:
        if "transmat" in model.point.gates or designs_in(model.emission):
            raise ValueError(
                "The model has covariates, so pass future_covariates for the steps ahead."
            )
        n_steps = check_integer("n_steps", 1 if n_steps is None else n_steps, 1)
        return covariates_alone(None, n * n_steps)
    rows = covariates_alone(covariates)
    n_steps = check_integer("n_steps", max(1, len(rows) // n) if n_steps is None else n_steps, 1)
    if len(rows) not in (n_steps, n * n_steps):
        raise ValueError(
            f"future_covariates has {len(rows)} rows, but needs n_steps rows to share among all "
            f"sequences, or n_steps rows for each of the {n}. To share these rows, pass "
            f"n_steps={len(rows)}."
        )
    return rows.take(np.arange(n * n_steps) % len(rows))


def look_ahead(
    model: HMMModel,
    filtered: Latest,
    recent: Iterable[np.ndarray | None],
    n_steps: int | None,
    covariates: Any,
    n_features: int,
) -> Forecast:
    """Forecast n sequences. The result's arrays have a first axis for the sequence.

    Parameters
    ----------
    model : HMMModel
    filtered : ndarray of shape (n, K), Ahead or None
        Each sequence's latest distribution. None is one sequence that has not yet begun.
    recent : iterable of n arrays
        Each sequence's last frames. Only an emission with memory reads them.
    n_steps : int or None
    covariates : table or None
        Of the steps ahead.
    n_features : int
    """
    chain, emission, K = model.point, model.emission, model.n_components
    matrix = chain.arcs.to_matrix(chain.arc_weights)
    if isinstance(filtered, Ahead):
        future = _future(model, covariates, filtered.n_sequences, n_steps)
        n_steps = len(future) // filtered.n_sequences
        if emission.memory and n_steps > 1:
            raise ValueError(
                "With durations, an autoregression can be forecast only one step ahead. "
                "Pass n_steps=1."
            )
        return _expected(model, filtered.states(n_steps), future, recent, n_features, matrix, None)
    n = 1 if filtered is None else len(filtered)
    future, matrices = _future(model, covariates, n, n_steps), None
    n_steps, start = len(future) // n, chain.startprob[None]
    states = zeros((n, n_steps, K))
    if gate := chain.gates.get("transmat"):
        matrices = gate.probabilities(gate.inputs(future)).reshape(n, n_steps, K, K)
        start = equilibria(matrices[:1, 0]) if chain.is_stationary else start
        matrices *= (1 - chain.endprob)[:, None] if chain.models_length else 1
    if filtered is None and (gate := chain.gates.get("startprob")):
        start = gate.probabilities(gate.inputs(future, slice(1)))
    for step in range(n_steps):
        if filtered is None:
            ahead = start
        elif matrices is None:
            ahead = filtered @ matrix
        else:
            ahead = np.einsum("ni,nij->nj", filtered, matrices[:, step])
        totals = ahead.sum(axis=1, keepdims=True)
        if not totals.all():
            raise ValueError(
                f"According to endprob_, the sequence is sure to end within {step + 1} frames, so "
                f"it can be forecast for at most {step}. Lower n_steps."
            )
        states[:, step] = filtered = ahead / totals
    return _expected(model, states, future, recent, n_features, matrix, matrices)


def _expected(
    model: HMMModel,
    states: np.ndarray,
    future: Dataset,
    recent: Iterable[np.ndarray | None],
    n_features: int,
    matrix: Any,
    matrices: np.ndarray | None,
) -> Forecast:
    """Return the forecast that has these states, (n, n_steps, K), which the matrices lead to."""
    emission, (n, n_steps, K) = model.emission, states.shape
    if not emission.memory:  # a frame depends on its state alone, so one call serves for all
        shares = model.by_component(states.reshape(-1, K))
        frames = forecast(emission._given(future), shares, matrix, np.empty((0, 0)))
        frames = None if frames is None else frames.reshape(n, n_steps, *frames.shape[1:])
        outlook = Outlook(emission, shares, future, np.empty((0, n_features)))
        return Forecast(states, frames)._with([outlook])
    if model.component_of is not None:  # the past is carried forward for each state
        emission = take(emission, model.component_of)
    expected, outlooks = [], []
    for i, (own, past) in enumerate(zip(states, recent, strict=True)):
        if past is None or len(past) < emission.memory:
            raise ValueError(
                f"This autoregression needs {emission.memory} frames to forecast from. Pass at "
                "least that many in each sequence."
            )
        steps = future.take(slice(i * n_steps, (i + 1) * n_steps))
        onward = matrix if matrices is None else np.roll(matrices[i], -1, axis=0)
        expected.append(forecast(emission._given(steps), own, onward, past))
        moves = [matrix] * n_steps if matrices is None else list(onward)
        outlooks.append(Outlook(emission, own, steps, np.array(past), moves))
    return Forecast(states, None if expected[0] is None else np.array(expected))._with(outlooks)


def first_of(several: Forecast) -> Forecast:
    """Return the forecast of the only sequence, without an axis for the sequences."""
    states, observations = several
    first = Forecast(states[0], None if observations is None else observations[0])
    return first._with(several._outlooks)
