"""The methods that score sequences and infer their hidden states."""

from typing import Any, Unpack, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..aliases import Data, DataOrSource, Decoder
from ..data.channels import Channels
from ..data.checks import (
    Seed,
    check_choice,
    check_integer,
)
from ..data.memory import zeros
from ..estimator.gates import GatedEstimator
from ..inference.hmm import HMMModel
from ..inference.passes import BEST_PATH, DRAW_PATH, FILTER, SCORE, SMOOTH


class HMMDecoding(GatedEstimator[HMMModel]):
    """The part of `BaseHMM` that gives likelihoods, posteriors and paths."""

    algorithm: Decoder

    def _infer(
        self,
        task: int,
        output: str,
        X: Any,
        lengths: ArrayLike | None,
        labels: ArrayLike | None,
        **channels: Any,
    ) -> tuple[np.ndarray, np.ndarray]:
        model, data = self._bind_new(self._stream(X, lengths, labels=labels, **channels))
        scores, result = model.infer(data, task, output)
        return scores, data.restored(result)

    def score(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> float:
        """Return the total log-likelihood of the sequences.

        Parameters
        ----------
        X, lengths, sample_weight, labels, **channels
            As for `HMM.fit`.

        Returns
        -------
        float
            Higher is better. It is -inf if the model gives a sequence zero probability.
        """
        model, data = self._bind_new(
            self._stream(X, lengths, sample_weight=sample_weight, labels=labels, **channels)
        )
        return model.log_likelihood(data)

    def score_sequences(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return the log-likelihood of each sequence.

        Parameters
        ----------
        X, lengths, labels, **channels
            As for `HMM.fit`.

        Returns
        -------
        ndarray of shape (n_sequences,)
            With -inf for a sequence that has zero probability.
        """
        return self._infer(SCORE, "", X, lengths, labels, **channels)[0]

    def aic(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> float:
        """Return Akaike's information criterion (AIC).

        Parameters
        ----------
        X, lengths, sample_weight, **channels
            As for `HMM.fit`.

        Returns
        -------
        float
            ``2 * n_parameters_ - 2 * log_likelihood``. Lower is better.

        References
        ----------
        Akaike (1974). A new look at the statistical model identification. IEEE Transactions on
        Automatic Control.
        """
        return self._criterion(
            "aic", self._stream(X, lengths, sample_weight=sample_weight, **channels)
        )

    def bic(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> float:
        """Return the Bayesian information criterion (BIC).

        Parameters
        ----------
        X, lengths, sample_weight, **channels
            As for `HMM.fit`.

        Returns
        -------
        float
            ``log(n) * n_parameters_ - 2 * log_likelihood``. Lower is better.

        References
        ----------
        Schwarz (1978). Estimating the dimension of a model. Annals of Statistics.
        """
        return self._criterion(
            "bic", self._stream(X, lengths, sample_weight=sample_weight, **channels)
        )

    def icl(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> float:
        """Return the integrated completed likelihood (ICL): BIC plus a penalty for overlap.

        It uses the joint probability of the data and the Viterbi path in place of the likelihood.

        Parameters
        ----------
        X, lengths, sample_weight, **channels
            As for `HMM.fit`.

        Returns
        -------
        float
            Lower is better. It favours states that are well separated.

        References
        ----------
        Biernacki, Celeux and Govaert (2000). Assessing a mixture model for clustering with the
        integrated completed likelihood. IEEE Transactions on Pattern Analysis and Machine
        Intelligence.
        """
        return self._criterion(
            "icl", self._stream(X, lengths, sample_weight=sample_weight, **channels)
        )

    def score_samples(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> tuple[float, np.ndarray]:
        """Return the total log-likelihood, and the posterior probabilities of the states.

        Parameters
        ----------
        X, lengths, labels, **channels
            As for `HMM.fit`.

        Returns
        -------
        log_likelihood : float
            The same as from `score`.
        posteriors : ndarray of shape (n, K)
            The same as from `predict_proba`.
        """
        scores, posteriors = self._infer(SMOOTH, "posteriors", X, lengths, labels, **channels)
        return float(scores.sum()), posteriors

    def predict_proba(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return the probability of each state at each frame, given the whole sequence.

        This uses later frames too. For a backtest or a live signal, use `filter`.

        Parameters
        ----------
        X, lengths, labels, **channels
            As for `HMM.fit`.

        Returns
        -------
        ndarray of shape (n, K)
            The smoothed probabilities, from the forward-backward algorithm. Each row sums to 1.
        """
        return self.score_samples(X, lengths, labels=labels, **channels)[1]

    def filter(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return the probability of each state at each frame, given the frames up to that one.

        Parameters
        ----------
        X, lengths, labels, **channels
            As for `HMM.fit`.

        Returns
        -------
        ndarray of shape (n, K)
            The filtered probabilities, from the forward algorithm. Each row sums to 1.
        """
        return self._infer(FILTER, "posteriors", X, lengths, labels, **channels)[1]

    def expected_transitions(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        per_step: bool = False,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return the expected number of transitions from each state to each state.

        Parameters
        ----------
        X
            As for `HMM.partial_fit`.
        lengths, labels
            As for `HMM.fit`.
        per_step : bool
            Whether to return a matrix for each frame instead of their sum.
        **channels
            As for `HMM.fit`.

        Returns
        -------
        ndarray of shape (K, K), or (n, K, K) with `per_step`
            Entry ``[t, i, j]`` is the probability of state i at frame t - 1 and state j at frame
            t, which is 0 at a sequence's first frame. If `transmat_` is sparse, the sum is too,
            and `per_step` gives a column for each of its nonzero entries, in the order of
            ``transmat_.T.tocsr().nonzero()``.
        """
        model, data = self._bind_new(self._read(X, lengths, labels=labels, **channels))
        if not per_step:
            return model.point_estimate.expect(data).transitions
        shares, arcs = model.infer(data, SMOOTH, "arc_posteriors")[1], model.point.arcs
        shares = data.restored(shares)
        if arcs.is_sparse:
            return shares[:, model.point.transmat > 0]
        matrices = zeros((len(data), arcs.n_states, arcs.n_states), shares.dtype.type)
        matrices[:, arcs.sources, arcs.targets] = shares
        return matrices

    def decode(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        algorithm: Decoder | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> tuple[float, np.ndarray]:
        """Return the most probable states, and the log-probability of that path.

        Parameters
        ----------
        X, lengths
            As for `HMM.fit`.
        algorithm : {"viterbi", "map"}, optional
            "viterbi" finds the most probable path, and "map" the most probable state of each frame
            separately. The default is the model's `algorithm`.
        labels, **channels
            As for `HMM.fit`.

        Returns
        -------
        log_probability : float
            The joint log-probability of `X` and the path.
        states : ndarray of shape (n,)
            The state of each frame.

        References
        ----------
        Viterbi (1967). Error bounds for convolutional codes and an asymptotically optimum decoding
        algorithm. IEEE Transactions on Information Theory.
        """
        if check_choice("algorithm", algorithm or self.algorithm, get_args(Decoder)) == "viterbi":
            scores, path = self._infer(BEST_PATH, "choices", X, lengths, labels, **channels)
            return float(scores.sum()), path
        model, data = self._bind_new(self._read(X, lengths, labels=labels, **channels))
        path = model.posteriors(data).argmax(axis=1)
        score = model.replace(groups=None).log_likelihood(data.replace(labels=path), True)
        return score, data.restored(path)

    def predict(
        self,
        X: DataOrSource,
        lengths: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Return the most probable states, as `decode` finds them.

        Parameters
        ----------
        X, lengths, labels, **channels
            As for `HMM.fit`.

        Returns
        -------
        ndarray of shape (n,)
            The state of each frame.
        """
        return self.decode(X, lengths, labels=labels, **channels)[1]

    def sample_paths(
        self,
        X: Data,
        lengths: ArrayLike | None = None,
        n_paths: int = 1,
        *,
        labels: ArrayLike | None = None,
        random_state: Seed = None,
        **channels: Unpack[Channels],
    ) -> np.ndarray:
        """Draw paths of states from their posterior distribution, given the data.

        Parameters
        ----------
        X
            As for `HMM.partial_fit`.
        lengths
            As for `HMM.fit`.
        n_paths : int
            The number of paths to draw.
        labels
            As for `HMM.fit`.
        random_state : int, Generator or RandomState, optional
            Seeds the draws. By default, the model's `random_state` is used.
        **channels
            As for `HMM.fit`.

        Returns
        -------
        ndarray of shape (n_paths, n)
            The state of each frame in each path.

        References
        ----------
        Chib (1996). Calculating posterior distributions and modal estimates in Markov mixture
        models. Journal of Econometrics.
        """
        model, data = self._bind_new(self._read(X, lengths, labels=labels, **channels))
        rng = self._generator(random_state)
        if check_integer("n_paths", n_paths, 1) == 1:
            path = model.infer(data, DRAW_PATH, "choices", uniforms=rng.random(len(data)))[1]
            return data.restored(path)[None]
        paths = zeros((n_paths, len(data)), np.int64)
        # Short data are repeated, so that one call draws many paths with full SIMD vectors.
        for some in np.array_split(paths, min(n_paths, 1 + paths.size * data.n_features // 2**20)):
            copies = data.take(np.tile(np.arange(data.n_items), len(some)))
            drawn = model.infer(copies, DRAW_PATH, "choices", uniforms=rng.random(some.size))[1]
            some[...] = drawn.reshape(some.shape)
        return data.restored(paths.T).T
