"""Forced alignment, and telling when a transcript does not fit its audio."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...data import read_sequences
from ...inference.graph import doublings
from ...io.features import FRAMES_PER_SECOND
from .corpus import Corpus
from .lexicon import UNKNOWN
from .model import PhoneModel
from .networks import excerpt_network, transcript_network
from .results import Alignment, Path, best_paths, joined_paths

BEAMS = doublings(200.0, 6)  # nats

# On held-out training speakers of AN4, these flag under 1% of the right transcripts, also in noise,
# and nine in ten of those that are another utterance's, cut short or too long. The first three are
# in units of the model's `information`. An "aside" is speech that the transcript leaves out.
ASIDE, ASIDE_FRAME = -9.0, -0.3  # the log-weights of an aside, and of each of its frames
MOST_DEFICIT = 15.0  # a run of words may fit this much worse than the general speech model
LONGEST_ASIDE = 0.2  # seconds

# These are round numbers, not tuned. An excerpt needs enough words to be unique in the transcript.
LONG, EXCERPT, ANCHOR_SPACING = (seconds * FRAMES_PER_SECOND for seconds in (120, 10, 20))
FEWEST_WORDS = 8


def align(model: PhoneModel, data: Corpus) -> list[Alignment]:
    """Align data in memory. Between two words there may be speech that the transcript lacks."""
    is_long, paths = data.sizes > LONG, {}
    if not is_long.all():
        paths = dict(enumerate(_paths(model, replace(data, weights=1.0 * ~is_long), BEAMS)))
    for i in np.flatnonzero(is_long).tolist():
        X = data.values(slice(*data.edges[i : i + 2]), model.precision(data))
        paths[i] = _long_path(model, X, data.transcripts[i])
    return [replace(path.alignment, problem=_problem(model, path)) for path in paths.values()]


def _paths(model: PhoneModel, data: Corpus, beams: Sequence[float]) -> Iterator[Path]:
    """Yield each utterance's best path through its transcript."""
    unit = model.information
    for items, _ in data.blocks():
        transcripts = data.transcripts[items]
        network = transcript_network(model.lexicon, model.n_states, transcripts, ASIDE * unit)
        n_words = sum(map(len, transcripts))
        is_word = np.arange(len(network.words)) < n_words
        is_aside = (~is_word & (network.words == UNKNOWN))[network.links]
        network.graphs.log_weights[np.flatnonzero(is_aside)] += ASIDE_FRAME * unit
        yield from best_paths(model, data, items, network, is_word, beams=beams)


def _long_path(model: PhoneModel, X: np.ndarray, words: np.ndarray) -> Path:
    """Align a long recording. If narrow beams fail, cut it so that only the bad parts widen them.

    The cuts are anchors, as in Moreno et al. (1998).

    References
    ----------
    Moreno, Joerg, Van Thong and Glickman (1998). A recursive algorithm for the forced alignment of
    very long audio segments. Proceedings of ICSLP.
    """
    whole = next(_paths(model, Corpus.of(read_sequences(X, None), [words]), BEAMS[:2]))
    if not whole.alignment.phones or not _problem(model, whole):
        return whole
    frames, positions = _consistent(model, _anchors(model, X, words), len(X), words).T
    lengths = np.diff([0, *frames, len(X)])
    parts = Corpus.of(read_sequences(X, lengths), np.split(words, positions))
    cut = joined_paths(list(_paths(model, parts, BEAMS)))
    return max(whole, cut, key=lambda path: path.alignment.log_likelihood)


def _anchors(model: PhoneModel, X: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Look up short excerpts anywhere in the transcript, and keep those that fit it well.

    Return the first frame and the position in `words` of each one's middle word, (n, 2).
    """
    firsts = range(0, len(X) - EXCERPT, ANCHOR_SPACING)
    data = Corpus.of(read_sequences([X[first : first + EXCERPT] for first in firsts], None))
    network = excerpt_network(model.lexicon, model.n_states, words)
    is_word, anchors = np.arange(len(network.words)) < len(words), []
    for items, _ in data.blocks():
        paths = best_paths(model, data, items, network, is_word, beams=BEAMS[:1])
        for first, path in zip(firsts[items], paths, strict=True):
            if len(path.links) >= FEWEST_WORDS and not _problem(model, path):
                middle = len(path.links) // 2
                start = round(path.alignment.words[middle].start * FRAMES_PER_SECOND)
                anchors.append((first + start, path.links[middle]))
    return np.array(anchors, np.int64).reshape(-1, 2)


def _consistent(
    model: PhoneModel, anchors: np.ndarray, n_frames: int, words: np.ndarray
) -> np.ndarray:
    """Return the longest chain of anchors that are in order, with time for the words between."""
    frames, positions = np.vstack([(0, 0), anchors, (n_frames, len(words))]).T
    needed = np.append(0, model.n_states * model.lexicon.n_sounds()[words].cumsum())
    spare = frames - needed[positions]
    counts, previous = np.zeros(len(frames)), np.zeros(len(frames), int)
    for i in range(1, len(frames)):
        can_precede = (positions[:i] < positions[i]) & (spare[:i] <= spare[i])
        options = np.where(can_precede, counts[:i], -np.inf)
        counts[i], previous[i] = options.max() + 1, options.argmax()
    chain = [previous[-1]]
    while chain[-1]:
        chain.append(previous[chain[-1]])
    return anchors[np.array(chain[-2::-1], int) - 1]


def _problem(model: PhoneModel, path: Path) -> str | None:
    """Describe the run of words that fits worst, or else the longest speech without words."""
    if path.alignment.problem:
        return path.alignment.problem
    words = path.alignment.words
    totals = np.append(0, path.leads.cumsum())
    deficits = np.maximum.accumulate(totals) - totals
    if deficits[stop := deficits.argmax()] > MOST_DEFICIT * model.information:
        first, last = words[totals[:stop].argmax()], words[stop - 1]
        return f"the words from {first.start:.2f} to {last.end:.2f} s do not sound like the audio"
    start, end, _ = max(path.asides, key=lambda span: span.end - span.start, default=(0, 0, ""))
    if end - start > LONGEST_ASIDE:
        return f"the speech from {start:.2f} to {end:.2f} s is not in the transcript"
    return None


def spelt(alignment: Alignment, texts: list[str]) -> Alignment:
    """Return an alignment with its words as the transcript writes them."""
    pairs = zip(alignment.words, texts, strict=False)  # a failed alignment has no words
    return replace(alignment, words=[word._replace(text=text) for word, text in pairs])
