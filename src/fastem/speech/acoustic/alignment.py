"""Forced alignment, and telling when a transcript does not fit its audio."""

from dataclasses import replace

import numpy as np

from ...inference.graph import doublings
from .corpus import Corpus
from .lexicon import UNKNOWN
from .model import PhoneModel
from .networks import transcript_network
from .results import Alignment, Path, best_paths

BEAMS = doublings(200.0, 6)  # nats

# On held-out training speakers of AN4, these flag under 1% of the right transcripts, also in noise,
# and nine in ten of those that are another's, cut short or too long. The first three are
# in units of the model's `information`.
ASIDE, ASIDE_FRAME = -9.0, -0.3  # log-weights of speech without a word, and of each of its frames
MOST_DEFICIT = 15.0  # by which a run of words may fall behind speech in general
LONGEST_ASIDE = 0.2  # seconds


def align(model: PhoneModel, data: Corpus) -> list[Alignment]:
    """Align data in memory. Between two words there may be speech that the transcript lacks."""
    results, unit = [], model.information
    for items, _ in data.blocks():
        transcripts = data.transcripts[items]
        network = transcript_network(model.lexicon, model.n_states, transcripts, ASIDE * unit)
        n_words = sum(map(len, transcripts))
        is_word = np.arange(len(network.words)) < n_words
        is_aside = (~is_word & (network.words == UNKNOWN))[network.links]
        network.graphs.log_weights[np.flatnonzero(is_aside)] += ASIDE_FRAME * unit
        for path in best_paths(model, data, items, network, is_word, beams=BEAMS):
            found = path.alignment
            results.append(replace(found, problem=found.problem or _misfit(path, unit)))
    return results


def _misfit(path: Path, unit: float) -> str | None:
    """Describe the worst stretch of words, or else the longest speech that has none."""
    words = path.alignment.words
    totals = np.append(0, path.leads.cumsum())
    deficits = np.maximum.accumulate(totals) - totals
    if deficits[stop := deficits.argmax()] > MOST_DEFICIT * unit:
        first, last = words[totals[:stop].argmax()], words[stop - 1]
        return f"the words from {first.start:.2f} to {last.end:.2f} s do not sound like the audio"
    start, end, _ = max(path.asides, key=lambda span: span.end - span.start, default=(0, 0, ""))
    if end - start > LONGEST_ASIDE:
        return f"the speech from {start:.2f} to {end:.2f} s is not in the transcript"
    return None


def spelt(alignment: Alignment, texts: list[str]) -> Alignment:
    """Return an alignment with its words as the transcript writes them."""
    pairs = zip(alignment.words, texts, strict=False)  # an impossible one has no words
    return replace(alignment, words=[word._replace(text=text) for word, text in pairs])
