"""The two ways to compare an enrolment with a test."""

import numpy as np

from ..mixture import GaussianMixture
from ..subspace import PLDA, TotalVariability

FRAMES_AT_ONCE = 1 << 16


class AdaptedMixtures:
    """A voice is the UBM's means after MAP adaptation, (K, D), and a test is its frames."""

    def __init__(self, ubm: GaussianMixture, relevance: float) -> None:
        self.ubm, self.relevance = ubm, relevance

    def tests(self, utterances: list[np.ndarray]) -> list[np.ndarray]:
        """Return the form in which each test utterance is scored."""
        return utterances

    def voice(self, tests: list[np.ndarray]) -> np.ndarray:
        """Return a speaker's parameters, given the result of `tests` for their utterances."""
        return self.ubm.adapt(np.vstack(tests), self.relevance).means_

    def score(
        self, voices: list[np.ndarray], tests: list[np.ndarray], pairs: np.ndarray | None
    ) -> np.ndarray:
        """Return the mean log-likelihood ratios of the tests' frames."""
        background = _averages(self.ubm, tests)
        if pairs is None:
            return np.array([_averages(self._mixture(v), tests) for v in voices]) - background
        scores, order = np.empty(len(pairs)), np.argsort(pairs[:, 0], kind="stable")
        tried, starts = np.unique(pairs[order, 0], return_index=True)
        for index, rows in zip(tried, np.split(order, starts)[1:], strict=True):
            chosen = [tests[test] for test in pairs[rows, 1]]
            scores[rows] = _averages(self._mixture(voices[index]), chosen)
        return scores - background[pairs[:, 1]]

    def _mixture(self, means: np.ndarray) -> GaussianMixture:
        ubm = self.ubm
        return GaussianMixture.from_parameters(
            ubm.weights_, means, ubm.covariances_, "diag", n_threads=ubm.n_threads
        )


def _averages(mixture: GaussianMixture, utterances: list[np.ndarray]) -> np.ndarray:
    """Return each utterance's log-likelihood per frame, joining short ones to score them."""
    lengths = np.array([len(frames) for frames in utterances])
    starts, sums = np.cumsum(lengths) - lengths, []
    cuts = np.flatnonzero(np.diff(starts // FRAMES_AT_ONCE)) + 1
    for first, stop in zip([0, *cuts], [*cuts, len(lengths)], strict=True):
        densities = mixture.score_samples(np.vstack(utterances[first:stop]))
        sums.append(np.add.reduceat(densities, starts[first:stop] - starts[first], dtype=float))
    return np.concatenate(sums) / lengths


class Vectors:
    """A test is an i-vector or the user's embedding, (R,), and a voice is a stack of them."""

    def __init__(self, plda: PLDA, extractor: TotalVariability | None = None) -> None:
        self.plda, self.extractor = plda, extractor

    def tests(self, utterances: list[np.ndarray]) -> list[np.ndarray]:
        """Return the form in which each test utterance is scored."""
        if self.extractor is None:
            return utterances
        return list(np.asarray(self.extractor.transform(utterances)))

    def voice(self, tests: list[np.ndarray]) -> np.ndarray:
        """Return a speaker's parameters, given the result of `tests` for their utterances."""
        return np.array(tests)

    def score(
        self, voices: list[np.ndarray], tests: list[np.ndarray], pairs: np.ndarray | None
    ) -> np.ndarray:
        """Return PLDA's log-likelihood ratios."""
        return self.plda.llr(voices, np.array(tests), pairs)
