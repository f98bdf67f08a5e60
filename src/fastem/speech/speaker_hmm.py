"""The Bayesian HMM of speakers (VBx), as a model for the EM loop."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..em import Model, Statistics
from ..hmm import forward_backward
from ..hmm.functions import Smoothed

NEGLIGIBLE_COUNT = 1e-6  # embeddings; a speaker with less is dropped


class Embeddings:
    """Vectors, (n, d), that vary by I within a speaker and by `psi`, (d,), between speakers.

    `origin`, (d,), is the point from which the cosines of voices are measured.
    """

    def __init__(self, vectors: np.ndarray, psi: np.ndarray, origin: np.ndarray | float = 0.0):
        self.psi, self.linear, self.origin = psi, vectors * np.sqrt(psi), origin
        self.log_density = -0.5 * (np.vdot(vectors, vectors) + vectors.size * np.log(2 * np.pi))

    @cached_property
    def points(self) -> np.ndarray:
        """The vectors, each direction weighted by how well it tells speakers apart, (n, d)."""
        return self.linear / np.sqrt(1 + self.psi)


@dataclass(frozen=True)
class Scales:
    """VBx's Fa, Fb and loop probability."""

    acoustic: float
    penalty: float
    stay: float


@dataclass(frozen=True)
class SpeakerHMM(Model):
    """A posterior over the voices of S speakers, and how often each starts a turn.

    Attributes
    ----------
    counts, sums : ndarray of shape (S,) and (S, d)
        Of each speaker's embeddings. They determine the posterior of the voice.
    entries : ndarray of shape (S,)
        In proportion to the probability that a new turn is the speaker's.
    """

    scales: Scales
    psi: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    entries: np.ndarray

    @classmethod
    def from_posteriors(cls, posteriors: np.ndarray, data: Embeddings, scales: Scales) -> Self:
        """Return the model that follows from each embedding's speaker probabilities, (n, S)."""
        counts = posteriors.sum(axis=0)
        return cls(scales, data.psi, counts, posteriors.T @ data.linear, np.ones(len(counts)))

    @property
    def _weight(self) -> float:
        """The weight of one embedding relative to the prior on a voice."""
        return self.scales.acoustic / self.scales.penalty

    @cached_property
    def _voices(self) -> tuple[np.ndarray, np.ndarray]:
        """The posterior means and variances, (S, d) each."""
        variances = 1 / (1 + self._weight * self.counts[:, None] * self.psi)
        return self._weight * self.sums * variances, variances

    @cached_property
    def _chain(self) -> tuple[np.ndarray, np.ndarray]:
        start, stay = self.entries / self.entries.sum(), self.scales.stay
        return start, stay * np.eye(len(start)) + (1 - stay) * start

    def smooth(self, data: Embeddings) -> Smoothed:
        """Return the posteriors, and the log-likelihood less what all speakers have in common."""
        means, variances = self._voices
        scores = data.linear @ (self.scales.acoustic * means.T)
        scores -= 0.5 * self.scales.acoustic * (variances + means**2) @ self.psi
        return forward_backward(scores, *self._chain)

    def expect(self, data: Embeddings) -> Statistics:
        smoothed, transitions = self.smooth(data), self._chain[1]
        # A step from a speaker to the same one is either a stay or a new turn.
        stays = smoothed.transitions.diagonal() * (self.scales.stay / transitions.diagonal())
        new_turns = np.maximum(smoothed.transitions.sum(axis=0) - stays, 0)
        return Statistics(
            log_likelihood=smoothed.log_likelihood + self.scales.acoustic * data.log_density,
            counts=smoothed.posteriors.sum(axis=0),
            sums=smoothed.posteriors.T @ data.linear,
            entries=smoothed.posteriors[0] + new_turns,
        )

    def maximize(self, statistics: Statistics) -> Self:
        kept = (statistics.counts > NEGLIGIBLE_COUNT) & (statistics.entries > 0)
        counts, sums, entries = statistics.counts, statistics.sums, statistics.entries
        return replace(self, counts=counts[kept], sums=sums[kept], entries=entries[kept])

    @property
    def log_prior(self) -> float:
        means, variances = self._voices
        return 0.5 * self.scales.penalty * np.sum(1 + np.log(variances) - variances - means**2)

    @property
    def n_parameters(self) -> int:
        return self.sums.size

    def cosines(self, data: Embeddings) -> np.ndarray:
        """Return the cosine of each pair of voices, (S, S)."""
        voices = (self.sums / self.counts[:, None] - data.origin * np.sqrt(self.psi)) / (
            1 + self.psi
        )
        voices /= np.linalg.norm(voices, axis=1, keepdims=True) + 1e-30
        return voices @ voices.T

    def with_one_fewer(self) -> Self:
        """Return the model after the merge that moves the embeddings least, as in Ward's method."""
        squares = _squared_distances(self._centres @ self._centres.T)
        return self.merged(
            *ranked_pairs(-squares / np.add.outer(1 / self.counts, 1 / self.counts))[0]
        )

    @property
    def _centres(self) -> np.ndarray:
        """The average of each speaker's `Embeddings.points`, (S, d)."""
        return self.sums / np.outer(self.counts, np.sqrt(1 + self.psi))

    def merged(self, kept: int, dropped: int) -> Self:
        """Return the model in which two speakers are one."""
        join = np.eye(len(self.counts))
        join[kept, dropped] = 1
        join = np.delete(join, dropped, axis=0)
        counts, sums, entries = join @ self.counts, join @ self.sums, join @ self.entries
        return replace(self, counts=counts, sums=sums, entries=entries)


def ranked_pairs(scores: np.ndarray) -> np.ndarray:
    """Return the pairs i < j, (n_pairs, 2), in descending order of their scores, (S, S)."""
    pairs = np.triu_indices(len(scores), 1)
    return np.transpose(pairs)[np.argsort(-scores[pairs], kind="stable")]


def _squared_distances(products: np.ndarray) -> np.ndarray:
    """Return the squared distances between vectors, (S, S), from their inner products."""
    return np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
