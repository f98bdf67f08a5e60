"""The Bayesian HMM of speakers (VBx), as a model for the EM loop."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..em import Model, Statistics
from ..hmm import forward_backward
from ..hmm.functions import Smoothed

NEGLIGIBLE_COUNT = 1e-6  # embeddings; a speaker with less is dropped
APART = 6.0  # the standard deviations between two speakers at which they no longer overlap


class Embeddings:
    """Vectors, (n, d), that vary by I within a speaker and by `psi`, (d,), between speakers."""

    def __init__(self, vectors: np.ndarray, psi: np.ndarray) -> None:
        self.psi, self.linear = psi, vectors * np.sqrt(psi)
        self.log_density = -0.5 * (np.vdot(vectors, vectors) + vectors.size * np.log(2 * np.pi))

    @property
    def points(self) -> np.ndarray:
        """The vectors, each direction weighted by how well it tells speakers apart, (n, d)."""
        return self.linear / np.sqrt(1 + self.psi)

    @cached_property
    def scatter(self) -> np.ndarray:
        """The sum of the outer products of `points`, (d, d)."""
        points = self.points
        return points.T @ points


@dataclass(frozen=True)
class Scales:
    """VBx's Fa, Fb and loop probability."""

    acoustic: float
    penalty: float
    stay: float


@dataclass(frozen=True)
class SpeakerHMM(Model):
    """A posterior over the voices of S speakers, and how often each takes the floor.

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
        """What one embedding counts for against the prior of a voice."""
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

    def with_likest_merged(self, data: Embeddings, least_cosine: float = 0.0) -> Self | None:
        """Return the model with one pair merged, of those whose embeddings overlap, if any do.

        It is the pair of greatest cosine. The cosine alone would join voices that share a room.
        """
        centres = self._centres
        within = (data.scatter - centres.T * self.counts @ centres) / self.counts.sum()
        squares, spreads = (
            _squared_distances(centres @ centres.T),
            _squared_distances(centres @ within @ centres.T),
        )
        units = centres / np.sqrt(1 + self.psi)
        units /= np.linalg.norm(units, axis=1, keepdims=True) + 1e-30
        cosines = np.triu(units @ units.T, 1) * (squares**2 <= APART**2 * spreads)
        return self._merged(cosines) if cosines.max() > least_cosine else None

    def with_one_fewer(self) -> Self:
        """Return the model after the merge that moves the embeddings least, as in Ward's method."""
        squares = _squared_distances(self._centres @ self._centres.T)
        return self._merged(-squares / np.add.outer(1 / self.counts, 1 / self.counts))

    @property
    def _centres(self) -> np.ndarray:
        """The average of each speaker's `Embeddings.points`, (S, d)."""
        return self.sums / np.outer(self.counts, np.sqrt(1 + self.psi))

    def _merged(self, merits: np.ndarray) -> Self:
        """Return the model with the pair merged that has the most merit, given as (S, S)."""
        pairs = np.triu_indices(len(merits), 1)
        kept, dropped = np.transpose(pairs)[merits[pairs].argmax()]
        join = np.eye(len(self.counts))
        join[kept, dropped] = 1
        join = np.delete(join, dropped, axis=0)
        counts, sums, entries = join @ self.counts, join @ self.sums, join @ self.entries
        return replace(self, counts=counts, sums=sums, entries=entries)


def _squared_distances(products: np.ndarray) -> np.ndarray:
    """Return the squared distances between vectors, (S, S), from their inner products."""
    return np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
