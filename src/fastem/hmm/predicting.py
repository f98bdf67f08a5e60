"""The methods that predict an HMM's observations: future, missing or simulated ones."""

import functools
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Data, DiscreteResiduals
from ..data.channels import Channels
from ..data.checks import (
    Seed,
    check_index,
)
from ..data.groups import without_groups
from ..data.sequences import holds_sequences
from ..emissions.design import designs_in
from ..emissions.marginals import Marginals
from ..emissions.members import resolved
from ..estimator.gates import GatedEstimator, rows_to_draw
from ..estimator.threads import with_blas_alike
from ..inference.hmm import HMMModel
from ..inference.passes import FILTER, SMOOTH
from ..inference.stays import SemiMarkovModel
from ..inference.stretches import posteriors_at
from .filtering import Ahead, Forecast, Latest, first_of, look_ahead
from .outlook import predicted_states


class HMMPredicting(GatedEstimator[HMMModel]):
    """The part of `BaseHMM` that gives forecasts, residuals, imputations and samples."""

    def forecast(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        n_steps: int | None = None,
        future_covariates: Any = None,
        **channels: Unpack[Channels],
    ) -> Forecast:
        """Predict the states and the observations that follow the end of each sequence.

        Parameters
        ----------
        X
            As for `HMM.partial_fit`.
        lengths
            As for `HMM.fit`.
        n_steps : int, optional
            The number of frames to predict. The default is the number of rows of
            `future_covariates` for each sequence, or else 1.
        future_covariates : data frame or array-like, optional
            The covariates of the frames to predict, if the model uses any. Shape (n_steps, C)
            applies to all sequences, and (n_sequences * n_steps, C) lists them for each in turn.
        **channels
            As for `HMM.fit`.

        Returns
        -------
        Forecast
            Has `states`, of shape (n_steps, K), `observations`, of shape (n_steps, D), and
            prediction intervals. If `X` is a list of sequences, or comes with `lengths` or
            `groups`, each array has an extra first axis for the sequence.
        """
        if isinstance(lengths, int):
            raise ValueError(f"lengths must be a list. To look ahead, pass n_steps={lengths}.")
        view = self._view()
        model, data = view._bind_new(raw := self._read(X, lengths, **channels))
        raw = view._recoded(raw, takes_new=True)
        stops, memory = raw.edges[1:], model.emission.memory
        filtered: Latest
        if isinstance(model, SemiMarkovModel):
            filtered = Ahead(data.n_items, functools.partial(model.forecast, data))
        else:
            filtered = np.vstack([own for _, own in posteriors_at(model, data, FILTER, stops - 1)])
        model = view._model()  # a forecast has no column for new symbols
        model = model.replace(emission=resolved(model.emission, raw))
        recent = (raw.X[max(a, b - memory) : b] for a, b in zip(raw.starts, stops, strict=True))
        forecast = look_ahead(model, filtered, recent, n_steps, future_covariates, raw.n_features)
        is_single = lengths is None and not raw.is_grouped and not holds_sequences(X, None)
        return first_of(forecast) if is_single else forecast

    def residuals(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        discrete: DiscreteResiduals = "random",
        random_state: Seed = 0,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return one-step-ahead pseudo-residuals, to check the fit.

        Each is a value's quantile in its forecast from the earlier frames, converted to a z-score.
        If the model is correct, each column is standard normal and independent over time.

        Parameters
        ----------
        X
            As for `HMM.partial_fit`.
        lengths
            As for `HMM.fit`.
        discrete, random_state
            As for `GaussianMixture.residuals`.
        **channels
            As for `HMM.fit`.

        Returns
        -------
        ndarray of shape (n, D)
            The residuals. NaN where a value is missing, or an earlier one that it is regressed on.

        References
        ----------
        Zucchini, MacDonald and Langrock (2016). Hidden Markov Models for Time Series: An
        Introduction Using R. Chapman and Hall/CRC.

        Dunn and Smyth (1996). Randomized quantile residuals. Journal of Computational and Graphical
        Statistics.
        """
        model, data = self._bind_new(self._read(X, lengths, **channels))
        data.require_exact("Residuals")
        states = predicted_states(model, data)
        cells = Marginals(
            model.emission, data.values(), data.given_columns, model.by_component(states)
        )
        return data.restored(cells.residuals(discrete, random_state))

    @with_blas_alike
    def impute(
        self, X: Data, lengths: ArrayLike | None = None, **channels: Unpack[Channels]
    ) -> Any:
        """Fill in missing values with their expectations, given the rest of their sequences.

        With `errors`, every value is replaced by the expectation of its true value.

        Parameters
        ----------
        X
            As for `HMM.partial_fit`.
        lengths, **channels
            As for `HMM.fit`.

        Returns
        -------
        ndarray or data frame of shape (n, D)
            A filled copy of `X`, which is a data frame or a series if `X` is one.
        """
        model, data = self._bind_new(raw := self._read(X, lengths, **channels))
        filled = np.array(data.X, float)
        gaps = np.flatnonzero(np.isnan(filled).any(axis=1) | (data.errors is not None))
        for rows, posteriors in posteriors_at(model, data, SMOOTH, gaps):
            if len(rows):
                filled[rows] = model.imputed_rows(data, rows, posteriors)
        X = without_groups(X, channels.get("groups"))[0]
        return self._imputed(X, raw, filled[:, data.given_columns])

    def sample(
        self,
        n_samples: int | None = None,
        random_state: Seed = None,
        currstate: int | None = None,
        *,
        covariates: Any = None,
        groups: Any = None,
        component: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw a random sequence from the model.

        Parameters
        ----------
        n_samples : int, optional
            The number of frames. The default is the number of rows of `covariates` or `groups`,
            and otherwise 1. With `end_probabilities`, the sequence may end sooner.
        random_state
            As for `HMM.sample_paths`.
        currstate : int, optional
            The first state. By default it is drawn from `startprob_`.
        covariates : data frame or array-like of shape (n_samples, C), optional
            The covariates of each frame to draw, if the model uses any.
        groups : array-like of shape (n_samples,), optional
            To draw several sequences: the ID of each frame's sequence.
        component : int, optional
            Stay in this state throughout.

        Returns
        -------
        X : ndarray of shape (n_samples, D)
            The frames.
        states : ndarray of shape (n_samples,)
            The state of each frame.
        """
        model = self._model()
        rng = self._generator(random_state)
        for name, state in {"currstate": currstate, "component": component}.items():
            if state is not None:
                check_index(name, state, model.n_components)
        rows = rows_to_draw(n_samples, model.n_features, covariates, groups)
        if groups is not None and model.point.models_length:
            raise ValueError(
                "With end_probabilities the model draws the length of each sequence, so groups "
                "cannot set it. Leave groups out, and call sample once for each sequence."
            )
        for design in designs_in(model):
            design.require(rows)
        is_free = component is None
        states = model.walk(rows, rng, currstate) if is_free else np.full(len(rows), component)

        def draw(span: slice) -> np.ndarray:
            emission = model.emission._given(unordered.take(span))
            return model.replace(emission=emission).draw(states[span], rng)

        # An emission that looks back must begin each sequence without a past.
        edges = rows.starts.tolist() if groups is not None and model.emission.memory else [0]
        unordered = rows.unordered()
        frames = np.concatenate(list(map(draw, map(slice, edges, [*edges[1:], len(states)]))))
        return self._drawn(rows.restored(frames)), rows.restored(states)
