"""Maximum mutual information (MMI), which favours each transcript over its competitors."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ...discriminative.extended_baum_welch import Contrast, divergence
from ...em.statistics import Statistics
from ...inference.graph import Graphs, doublings
from .corpus import Corpus
from .grammars import bigram_network, counted_bigram, word_loop
from .lexicon import UNKNOWN, Lexicon
from .model import PhoneModel
from .networks import members

# These three gave the fewest word errors on held-out training speakers of AN4.
EVIDENCE = 0.35  # nats; a frame's information is scaled down to this, so more competitors count
SMOOTHING = 25.0  # frames of I-smoothing
BEAM = 6.0  # scaled nats
MOST_WORD_STATES = 3000  # above this, compete with phone sequences: faster, and nearly as good


@dataclass(eq=False, repr=False)
class Discriminating(PhoneModel):
    """A model in sequence training, by extended Baum-Welch on its Gaussians and their weights.

    Attributes
    ----------
    anchor : PhoneModel
        The maximum-likelihood model, which I-smoothing pulls towards.
    n_iter : int
        The iterations that are yet to come.
    pace : float
        The step size, as a fraction of the usual one.
    """

    anchor: PhoneModel
    n_iter: int
    pace: float = 1.0

    @property
    def scale(self) -> float:
        """The acoustic scale: the exponent of the HMMs' probabilities."""
        return EVIDENCE / self.anchor.information

    def expect(self, data: Corpus, **_: Any) -> Statistics:
        """Return numerator and denominator statistics. The transcripts' prior is omitted."""
        if "competitors" not in data.cache:
            transcripts = data.transcripts[data.item_weights > 0]
            data.cache["competitors"] = competitors(self.lexicon, self.n_states, list(transcripts))
        graphs = data.cache["competitors"]
        return data.total(lambda piece: self._both_sides(cast(Corpus, piece), graphs))

    def _both_sides(self, data: Corpus, graphs: Graphs) -> Statistics:
        options = {"sums_paths": True, "scale": self.scale}
        numerator = self.sum_up(
            data, self.transcript_graphs, beams=doublings(2 * BEAM, 4), **options
        )
        denominator = self.sum_up(data, lambda *_: graphs, beams=[BEAM], **options)
        return Statistics(
            log_likelihood=numerator.log_likelihood - denominator.log_likelihood,
            numerator=numerator.emission,
            denominator=denominator.emission,
        )

    @property
    def log_prior(self) -> float:
        return -self.scale * SMOOTHING * divergence(self.anchor, self)

    def maximize(self, statistics: Statistics) -> Any:
        model = replace(self._stepped(statistics, self.pace), n_iter=self.n_iter - 1)
        return model if model.n_iter else model.as_stage(PhoneModel)

    def shortened(self, statistics: Statistics, share: float) -> "Discriminating":
        return replace(self._stepped(statistics, share * self.pace), n_iter=self.n_iter - 1)

    def _stepped(self, statistics: Statistics, pace: float) -> "Discriminating":
        contrast, sides = Contrast(SMOOTHING, pace), (statistics.numerator, statistics.denominator)
        moments: Any = contrast.statistics(self.emission, self.anchor.emission, *sides)
        weights = self.weights, self.anchor.weights
        counts = contrast._counts(self.owners, *weights, sides[0].counts, sides[1].counts)
        return replace(self.fitted(moments, counts, 0.0), pace=pace)


def competitors(lexicon: Lexicon, n_states: int, transcripts: list[np.ndarray]) -> Graphs:
    """Return the denominator graph: a loop of the transcripts' words or, if many, of phones.

    Words have unigram probabilities. A stronger language model leaves too few errors to learn from.
    """
    used, counts = np.unique(np.concatenate(transcripts), return_counts=True)
    sounds = members(lexicon.pronunciation_edges, members(lexicon.word_edges, used)[1])[1]
    if n_states * len(sounds) <= MOST_WORD_STATES and UNKNOWN not in used:
        loop = word_loop([lexicon.words[w] for w in used], np.append(counts, len(transcripts)))
        return bigram_network(lexicon, n_states, loop).graphs
    spoken = [
        lexicon.sounds[members(lexicon.pronunciation_edges, lexicon.word_edges[words])[1]]
        for words in transcripts
    ]
    names = [str(number) for number in range(len(lexicon.phones))]
    phones = Lexicon({n: [[p]] for n, p in zip(names, lexicon.phones, strict=True)}, lexicon.phones)
    return bigram_network(phones, n_states, counted_bigram(names, spoken)).graphs
