"""The methods that every HMM estimator has."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..data import read_sequences, stream_sequences
from ..data.checks import Seed, check_choice, check_integer, check_random_state
from ..data.memory import require_draws, zeros
from ..data.sequences import holds_sequences
from ..em.loop import Callback, Iteration
from ..em.statistics import Statistics
from ..estimator.columns import labelled_like
from ..estimator.threads import with_blas_alike
from ..hidden.stationary import stationary_distribution
from ..inference.passes import BEST_PATH, DRAW_PATH, FILTER, SCORE, SMOOTH
from ..storage.files import FilePath
from ..summary import Listing
from .attributes import HMMAttributes, named_after
from .filtering import Forecast, OnlineFilter, first_of, look_ahead


class BaseHMM(HMMAttributes):
    """What every HMM can do.

    In every method the sequences come end to end in `X`, (n_frames, D), with their `lengths`,
    or as a list of arrays. A vector is a sequence of scalars. NaN or a mask marks a missing
    value. `labels`, (n_frames,), gives the states that are known, and -1 elsewhere. Results
    for frames are always end to end.
    """

    def _infer(self, task: int, output: str | None, X: Any, lengths: Any, labels: Any) -> Any:
        model, data = self._bind(stream_sequences(X, lengths, labels=labels))
        return model.infer(data, task, output)

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        model = self._model()
        chain = model.point_estimate.chain
        leaving = chain.arcs.row_sums(
            chain.arc_weights * (chain.arcs.sources != chain.arcs.targets)
        )
        states = {"start": chain.start}
        if chain.models_length:
            states["end"], leaving = chain.end, leaving + chain.end
        with np.errstate(divide="ignore", over="ignore"):
            states["mean stay"] = 1 / leaving
        if chain.arcs.forgets and not chain.models_length:
            states["long-run share"] = self.get_stationary_distribution()
        transitions = Listing("from \\ to", chain.matrix, range(model.n_components))
        emitted = (
            table._replace(title="state")
            if table.title == "component" and not table.rows
            else table
            for table in model.emission.tables(names)
        )
        return [Listing.of_vectors("state", states), transitions, *emitted]

    # Estimation.

    def fit(
        self,
        X: Any,
        lengths: Any = None,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        callback: Callback | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Estimate the parameters. If this fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like of shape (n_frames, D), a list of such, or a source
            A source, such as a list of .npy files, a `fastem.Source` or a Dask bag, has whole
            sequences in each batch.
        lengths : array-like of shape (n_sequences,), optional
        sample_weight : array-like of shape (n_sequences,), optional
            How many times each sequence counts.
        labels : array-like of shape (n_frames,), optional
        callback : callable, optional
            Called with a `fastem.em.Iteration` after each one. Returning True ends the fit.
        checkpoint : path, optional
            A file that the fit keeps up to date. If it is there already, the same fit goes on
            from it, and ends with the bits that it would have had without the break.

        Returns
        -------
        self
        """
        data = named_after(
            X, stream_sequences(X, lengths, sample_weight=sample_weight, labels=labels)
        )
        monitor = vars(self).get("monitor_")
        if monitor is None:
            return self._fit(data, callback, checkpoint)
        monitor.history.clear()
        monitor.iter = 0

        def watch(iteration: Iteration) -> bool:
            monitor.report(iteration.objective)
            return bool(callback and callback(iteration)) or monitor.converged

        return self._fit(data, watch, checkpoint)

    def partial_fit(
        self,
        X: Any,
        lengths: Any = None,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        step: float | None = None,
    ) -> Self:
        """Learn from one more batch of whole sequences, by stepwise online EM.

        `step` is this batch's share in the running statistics. The default, its share of all the
        frames so far to the power 0.7, converges; a constant follows data that drift.
        """
        data = read_sequences(X, lengths, sample_weight=sample_weight, labels=labels)
        return self._partial_fit(
            data if self.__sklearn_is_fitted__() else named_after(X, data), step
        )

    def accumulate(
        self, X: Any, lengths: Any = None, *, sample_weight: Any = None, labels: Any = None
    ) -> Statistics:
        """Do the E-step, leaving the model as it is.

        Returns
        -------
        Statistics
            With `log_likelihood` (the total), `weight` (the number of frames); the expected
            `counts`, `starts` and `ends`, (K,), and `transitions`, (K, K); and the sums of the
            `emission`. They add, and `update` takes them.
        """
        return self._accumulate(
            stream_sequences(X, lengths, sample_weight=sample_weight, labels=labels)
        )

    def adapt(
        self,
        X: Any,
        lengths: Any = None,
        relevance: float = 16.0,
        *,
        parameters: Any = None,
        sample_weight: Any = None,
        n_iter: int = 1,
    ) -> Self:
        """Return a new model, moved towards `X` by MAP estimation with this one as the prior.

        The present parameters count as `relevance` frames of each state or component.
        `parameters` names any of the emission's, "startprob", "transmat" and "endprob". By
        default it is the means or, for an emission without means, all of its parameters.
        """
        data = stream_sequences(X, lengths, sample_weight=sample_weight)
        return self._adapt(data, relevance, parameters, n_iter)

    # Likelihoods.

    def score(
        self, X: Any, lengths: Any = None, *, sample_weight: Any = None, labels: Any = None
    ) -> float:
        """Return the total log-likelihood, which is -inf for impossible data."""
        model, data = self._bind(
            stream_sequences(X, lengths, sample_weight=sample_weight, labels=labels)
        )
        return model.log_likelihood(data)

    def score_sequences(self, X: Any, lengths: Any = None, *, labels: Any = None) -> np.ndarray:
        """Return each sequence's log-likelihood, (n_sequences,)."""
        return self._infer(SCORE, None, X, lengths, labels)[0]

    def aic(self, X: Any, lengths: Any = None, *, sample_weight: Any = None) -> float:
        """Return Akaike's criterion; lower is better."""
        return self._criterion("aic", stream_sequences(X, lengths, sample_weight=sample_weight))

    def bic(self, X: Any, lengths: Any = None, *, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion; lower is better."""
        return self._criterion("bic", stream_sequences(X, lengths, sample_weight=sample_weight))

    def icl(self, X: Any, lengths: Any = None, *, sample_weight: Any = None) -> float:
        """Return the BIC of the best path, which also charges for states that overlap."""
        return self._criterion("icl", stream_sequences(X, lengths, sample_weight=sample_weight))

    # The hidden states.

    def score_samples(
        self, X: Any, lengths: Any = None, *, labels: Any = None
    ) -> tuple[float, np.ndarray]:
        """Return the total log-likelihood and the smoothed posteriors, (n_frames, K)."""
        scores, posteriors = self._infer(SMOOTH, "posteriors", X, lengths, labels)
        return float(scores.sum()), posteriors

    def predict_proba(self, X: Any, lengths: Any = None, *, labels: Any = None) -> np.ndarray:
        """Return each state's probability given the whole sequence, (n_frames, K)."""
        return self.score_samples(X, lengths, labels=labels)[1]

    def filter(self, X: Any, lengths: Any = None, *, labels: Any = None) -> np.ndarray:
        """Return each state's probability given the frames so far, (n_frames, K)."""
        return self._infer(FILTER, "posteriors", X, lengths, labels)[1]

    def online_filter(self) -> OnlineFilter:
        """Return a filter that follows one sequence frame by frame, under these parameters."""
        self._model()
        return OnlineFilter(copy.deepcopy(self))

    def expected_transitions(
        self, X: Any, lengths: Any = None, *, labels: Any = None, per_step: bool = False
    ) -> Any:
        """Return the expected number of each transition, (K, K).

        With `per_step` the shape is (n_frames, K, K), and entry [t, i, j] is the probability of
        state i at frame t - 1 and j at frame t: all 0 at a sequence's first frame. For a sparse
        `transmat_` it is (n_frames, n_arcs), in the order of ``transmat_.T.tocsr().nonzero()``.
        """
        model, data = self._bind(read_sequences(X, lengths, labels=labels))
        if not per_step:
            return model.point_estimate.expect(data).transitions
        shares, arcs = model.infer(data, SMOOTH, "arc_posteriors")[1], model.chain.arcs
        if arcs.is_sparse:
            return shares[:, model.chain.transitions > 0]
        matrices = zeros((len(data), arcs.n_states, arcs.n_states), shares.dtype)
        matrices[:, arcs.sources, arcs.targets] = shares
        return matrices

    def decode(
        self, X: Any, lengths: Any = None, algorithm: str | None = None, *, labels: Any = None
    ) -> tuple[float, np.ndarray]:
        """Return a path of states, (n_frames,), after its log-probability together with `X`.

        `algorithm` is "viterbi" for the likeliest path, or "map" for each frame's likeliest
        state, and defaults to the model's.
        """
        if check_choice("algorithm", algorithm or self.algorithm, ("viterbi", "map")) == "viterbi":
            scores, path = self._infer(BEST_PATH, "choices", X, lengths, labels)
            return float(scores.sum()), path
        model, data = self._bind(read_sequences(X, lengths, labels=labels))
        path = model.infer(data, SMOOTH, "posteriors")[1].argmax(axis=1)
        return model.replace(groups=None).log_likelihood(data.replace(labels=path), True), path

    def predict(self, X: Any, lengths: Any = None, *, labels: Any = None) -> np.ndarray:
        """Return the decoded states, (n_frames,)."""
        return self.decode(X, lengths, labels=labels)[1]

    def sample_paths(
        self,
        X: Any,
        lengths: Any = None,
        n_paths: int = 1,
        *,
        labels: Any = None,
        random_state: Seed = None,
    ) -> np.ndarray:
        """Draw paths of states, (n_paths, n_frames), from their posterior."""
        model, data = self._bind(read_sequences(X, lengths, labels=labels))
        rng = check_random_state(self.random_state if random_state is None else random_state)
        if check_integer("n_paths", n_paths, 1) == 1:
            return model.infer(data, DRAW_PATH, "choices", uniforms=rng.random(len(data)))[1][None]
        paths = zeros((n_paths, len(data)), np.int64)
        # Copies of short data fill the lanes, and share the cost of a call.
        for some in np.array_split(paths, min(n_paths, 1 + paths.size * data.n_features // 2**20)):
            copies = data.stretches(
                np.tile(data.starts, len(some)), np.tile(data.lengths, len(some))
            )
            drawn = model.infer(copies, DRAW_PATH, "choices", uniforms=rng.random(some.size))[1]
            some[...] = drawn.reshape(some.shape)
        return paths

    def get_stationary_distribution(self) -> np.ndarray:
        """Return the long-run share of time in each state, (K,)."""
        if vars(self).get("transmat_") is None:
            self._model()
        start = vars(self).get("startprob_")
        start = np.ones(self.n_components) if start is None else self._read_start(start)
        return stationary_distribution(*self._read_transitions(self.transmat_), start)

    # The observations.

    def forecast(self, X: Any, lengths: Any = None, *, n_steps: int = 1) -> Forecast:
        """Look `n_steps` frames past the end of a sequence.

        For several sequences, or any given with `lengths` or in a list, the arrays of the
        `Forecast` have a first axis for the sequence.
        """
        if isinstance(lengths, int):
            raise ValueError(f"lengths must be a list. To look ahead, pass n_steps={lengths}.")
        model, data = self._bind(raw := read_sequences(X, lengths))
        stops, memory = raw.starts + raw.lengths, model.emission.memory
        filtered = model.infer(data, FILTER, "posteriors")[1][stops - 1]
        recent = (raw.X[max(a, b - memory) : b] for a, b in zip(raw.starts, stops, strict=True))
        forecast = look_ahead(model, filtered, recent, n_steps)
        return first_of(forecast) if lengths is None and not holds_sequences(X, None) else forecast

    @with_blas_alike
    def impute(self, X: Any, lengths: Any = None) -> Any:
        """Return the frames, (n_frames, D), with each missing value replaced by its expectation.

        A data frame or a series comes back as one.
        """
        model, data = self._bind(raw := read_sequences(X, lengths))
        posteriors = model.infer(data, SMOOTH, "posteriors")[1]
        filled = model.emission.impute(np.array(data.X, float), posteriors)
        return labelled_like(X, model.emission.resolved(raw).restore_columns(filled))

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, currstate: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw one sequence, (n_samples, D), and return it with its states, (n_samples,).

        It starts in `currstate` if that is given. With `end_probabilities` it may end sooner.
        """
        model = self._model()
        rng = check_random_state(self.random_state if random_state is None else random_state)
        if currstate is not None and check_integer("currstate", currstate, 0) >= model.n_components:
            raise ValueError(f"currstate must be below {model.n_components}, not {currstate}.")
        states = model.chain.walk(require_draws(n_samples, model.n_features), rng, currstate)
        return model.emission.sample(states, rng), states
