"""Telling speakers apart with no trained model.

A sound is most like the same sound from the same speaker. So each frame is linked to its nearest
frames elsewhere in the recording, and speakers are the stretches of time that link to themselves.
"""

from typing import NamedTuple

import numpy as np
import scipy

from ..hmm import forward_backward
from .agglomeration import agglomerate, membership
from .blocks import Blocks
from .neighbours import nearest_links

# Chosen on the development half of `benchmarks/talks.py`. Lengths are in blocks.
N_LINKS, GAP = 8, 50  # links per frame, and their least distance in frames
SMOOTHING = 2.0  # a standard deviation, over which the sounds average out and the voice stays
LINK_WEIGHT, MEAN_WEIGHT = 0.25, 0.15  # of log-likelihoods, whose frames are far from independent
STRAY = 0.3  # the ratio of uninformative links to informative ones
STAY = 0.97
N_ITERATIONS = 3
DRIFT = 0.05  # the variance of a voice's mean from time to time, in units of a block's
LEAST_SEPARATION = 1.4  # of any two speakers
# About 1 in 20 simulated single speakers passes this. Many short clips of two speakers do not.
LEAST_CLARITY = 0.54
PENALTY = 0.2  # the share of a perfect split's modularity that a further speaker must bring
SHORTEST = 12  # the speech needed for each speaker
PATIENCE = 3  # counts that may fail in a row before the search ends
MOST_BLOCKS, EXCERPT = 1000, 10  # a longer recording is represented by excerpts


class SplitQuality(NamedTuple):
    """How well a division into speakers suits the recording.

    Attributes
    ----------
    modularity : float
        The share of the links that stay within a speaker, less the share by chance.
    separation : float
        The squared distance between the closest speakers, over what chance and drift would give,
        times the eigenvalue of the last split.
    """

    n_speakers: int
    modularity: float
    separation: float

    @property
    def score(self) -> float:
        """The penalised modularity. A perfect split into k has a modularity of 1 - 1 / k."""
        return self.modularity - PENALTY * (1 - 1 / self.n_speakers)

    @property
    def clarity(self) -> float:
        """The evidence for several speakers. Modularity alone is positive for one speaker too."""
        return self.modularity * self.separation


class VoiceGraph:
    """The links between the frames of `Blocks`, or of evenly spread excerpts if they are many."""

    def __init__(self, blocks: Blocks) -> None:
        n, X = len(blocks), blocks.cepstra - blocks.cepstra.mean(axis=0)
        self.sample = np.arange(n)
        if n > MOST_BLOCKS:
            starts = np.linspace(0, n - EXCERPT, MOST_BLOCKS // EXCERPT).astype(int)
            self.sample = (starts[:, None] + np.arange(EXCERPT)).ravel()
        X /= X.std(axis=0) + 1e-6
        self.covariance = X.T @ X / len(X) + 1e-6 * np.eye(X.shape[1])
        # Half whitened: whitening in full would shrink the very directions in which voices differ.
        variances, axes = np.linalg.eigh(self.covariance)
        points = X @ (axes / variances.clip(1e-6) ** 0.25).astype(np.float32)
        points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-30

        members = membership(blocks.owners)
        rows = np.flatnonzero(np.isin(blocks.owners, self.sample))
        links = nearest_links(points, blocks.times, rows, N_LINKS, GAP)
        own, own_members = links[rows] + links[rows].T, members[rows][:, self.sample]
        self.means = members.T @ X / np.bincount(blocks.owners)[:, None]
        # For the sample and the whole: each frame's links to the sample's blocks, and its block.
        self._sample_links = own @ own_members, own_members
        self._all_links = links @ own_members, members
        self.affinities = (own_members.T @ self._sample_links[0]).toarray()

    def find_speakers(self, least: int, most: int) -> np.ndarray:
        """Return each block's speaker, (n_blocks,): the best-scoring count within the bounds."""
        n = len(self.sample)
        if n < least:
            raise ValueError(f"There is too little speech for {least} speakers. Ask for fewer.")
        if (most := max(least, min(most, n // SHORTEST))) == 1:
            return np.zeros(len(self.means), int)
        proposals = [
            (quality, labels)
            for quality, labels in self._proposals(max(2, least), most)
            if quality.n_speakers == least or quality.separation > LEAST_SEPARATION
        ]
        if least == 1 and all(quality.clarity <= LEAST_CLARITY for quality, _ in proposals):
            return np.zeros(len(self.means), int)
        return self._extended(max(proposals, key=lambda proposal: proposal[0].score)[1])

    def evaluate(self, labels: np.ndarray) -> SplitQuality:
        """Return the quality of a labelling of the blocks, (n_blocks,)."""
        codes = np.unique(labels[self.sample], return_inverse=True)[1]
        if not codes.any():
            return SplitQuality(1, 0.0, 0.0)
        return self._quality(codes, self._spectrum(codes.max() + 1)[0])

    def _proposals(self, least: int, most: int) -> list[tuple[SplitQuality, np.ndarray]]:
        """Return labels of the sample for each count, from `least` until more stop helping."""
        found, (strengths, axes) = [], self._spectrum(most)
        for count in range(least, most + 1):
            labels = self._refined(agglomerate(axes[:, 1:count] * strengths[1:count], count))
            found.append((self._quality(labels, strengths), labels))
            if len(found) - np.argmax([quality.score for quality, _ in found]) > PATIENCE:
                break
        return found

    def _quality(self, labels: np.ndarray, strengths: np.ndarray) -> SplitQuality:
        shares = membership(labels)
        links = shares.T @ self.affinities @ shares / max(self.affinities.sum(), 1)
        modularity = np.trace(links) - np.square(links.sum(axis=0)).sum()
        return SplitQuality(
            len(links), modularity, strengths[len(links) - 1] * self._distance(labels)
        )

    def _spectrum(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the top eigenvalues and vectors of a walk along the links, blurred in time."""
        blurred = scipy.ndimage.gaussian_filter(self.affinities, SMOOTHING)
        roots, n = np.sqrt(blurred.sum(axis=1) + 1e-9)[:, None], len(blurred)
        values, vectors = scipy.linalg.eigh(
            blurred / roots / roots.T, subset_by_index=[n - count, n - 1]
        )
        return values[::-1], (vectors / roots)[:, ::-1]

    def _refined(self, labels: np.ndarray) -> np.ndarray:
        """Return the sample's labels after EM for an HMM of the speakers, unless it loses one."""
        posteriors = membership(labels).toarray()
        for _ in range(N_ITERATIONS):
            posteriors = self._expect(posteriors, self.sample, *self._sample_links)
        refined = posteriors.argmax(axis=1)
        return refined if len(np.unique(refined)) > labels.max() else labels

    def _extended(self, labels: np.ndarray) -> np.ndarray:
        """Return every block's speaker, given those of the sample."""
        if len(labels) == len(self.means):
            return labels
        found = self._expect(membership(labels).toarray(), slice(None), *self._all_links).argmax(1)
        if len(np.unique(found)) <= labels.max():  # a given count must hold
            found[self.sample] = labels
        return found

    def _expect(
        self,
        posteriors: np.ndarray,
        blocks: np.ndarray | slice,
        links: "scipy.sparse.csr_array",
        members: "scipy.sparse.csr_array",
    ) -> np.ndarray:
        """Return some blocks' posteriors, from where their frames link to and from their means."""
        votes, count = links @ posteriors, posteriors.shape[1]
        shares = self.affinities.sum(axis=0) @ posteriors + 1e-9
        odds = votes / (votes.sum(axis=1, keepdims=True) + 1e-9) * (shares.sum() / shares)
        centres, precision, sizes = self._voices(posteriors)
        fits = (self.means[blocks] @ precision @ centres.T) - len(precision) / (sizes + 1)
        fits -= 0.5 * np.einsum("sd,sd->s", centres @ precision, centres)
        scores = LINK_WEIGHT * (members.T @ np.log(odds + STRAY)) + MEAN_WEIGHT * fits
        transitions = STAY * np.eye(count) + (1 - STAY) / count
        return forward_backward(scores, np.full(count, 1 / count), transitions).posteriors

    def _voices(self, posteriors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the speakers' means, (S, D), the precision of a block about them, and sizes."""
        means, sizes = self.means[self.sample], posteriors.sum(axis=0) + 1e-9
        centres = posteriors.T @ means / sizes[:, None]
        residuals, (n, D) = means - posteriors @ centres, means.shape
        scatter = residuals.T @ residuals
        # The frames' covariance is a prior that is worth D blocks.
        scale = np.trace(np.linalg.solve(self.covariance, scatter)) / n + 1e-9
        return centres, np.linalg.inv((scatter + scale * self.covariance) / (n + D)), sizes

    def _distance(self, labels: np.ndarray) -> float:
        """Return the least squared distance between speakers, over what chance and drift give."""
        centres, precision, sizes = self._voices(membership(labels).toarray())
        i, j = np.triu_indices(len(sizes), 1)
        gaps = centres[i] - centres[j]
        squares = np.einsum("pd,pd->p", gaps @ precision, gaps) / len(precision)
        return float(np.min(squares / (DRIFT + 1 / sizes[i] + 1 / sizes[j])))
