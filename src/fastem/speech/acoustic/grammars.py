"""Decoding networks, from a word loop or a back-off bigram."""

import math
from typing import Any

import numpy as np

from ...data.warnings import listing
from ...exceptions import warn
from ...io.arpa import Bigram
from .lexicon import UNKNOWN, Lexicon
from .networks import Columns, Network, expand, members

START, END = "<s>", "</s>"
ROUNDING = 5e-4  # nats; the rounding error of three logarithms written with four decimals
MOST_WORDS = 20_000  # every word is tried after every other, so time grows with their number
LEAST_BEAM = 13.0  # nats; chosen on held-out training speakers of AN4
BEAM_PER_COST = 1.5  # the ratio of that beam to the cost of the rarest word in AN4's bigram


def word_loop(words: list[str], counts: np.ndarray | None = None) -> Bigram:
    """Return a unigram model. The last of `counts` is for the end of a sentence."""
    counts = np.ones(len(words) + 1) if counts is None else counts
    unigrams, no_pairs = np.log(counts / counts.sum()), np.zeros((0, 2), np.int64)
    return Bigram([*words, END], unigrams, np.zeros(len(counts)), no_pairs, np.zeros(0))


def counted_bigram(words: list[str], sentences: list[np.ndarray]) -> Bigram:
    """Estimate an unsmoothed bigram from sentences, which are arrays of indices into `words`."""
    V = len(words)
    text = np.concatenate([part for own in sentences for part in ([V + 1], own, [V])])
    is_pair = text[:-1] != V
    codes, counts = np.unique(((V + 2) * text[:-1] + text[1:])[is_pair], return_counts=True)
    pairs = np.column_stack(np.divmod(codes, V + 2))
    bigrams = np.log(counts / np.bincount(pairs[:, 0], counts)[pairs[:, 0]])
    never = np.full(V + 2, -np.inf)
    return Bigram([*words, END, START], never, never, pairs, bigrams)


def bigram_network(
    lexicon: Lexicon, n_states: int, bigram: Bigram, word_penalty: float = 0.0
) -> Network:
    """Return one graph, in which each sentence's best path has exactly the bigram's probability.

    Each word's HMM appears once. It leads from the word's entry node to the place (a pair of nodes)
    that stands for that word as a history. Words that begin no listed pair all lead to place 0.
    """
    words, unigrams, backoffs, histories, followers, bigrams = _restricted(lexicon, bigram)
    V = len(words)  # index V is the sentence start as a history, and the end as a next word
    excess = _excess(bigrams, backoffs[histories] + unigrams[followers])
    is_listed = abs(excess) > ROUNDING  # the other pairs equal their back-off probability
    histories, followers, bigrams = histories[is_listed], followers[is_listed], bigrams[is_listed]
    has_pairs = np.bincount(histories, minlength=V + 1) > 0
    has_pairs[V] = True  # the sentence start always has a place of its own
    places = np.cumsum(has_pairs) * has_pairs
    n_places = 1 + int(has_pairs.sum())
    leaving = 2 * places + 1
    paid = np.where(has_pairs, 0, backoffs)  # back-off weights on the links to place 0

    # Backing off leads to a root, from there to blocks of words, and from each block to its words.
    size = math.isqrt(V) + 1
    n_blocks, root = V // size + 1, 2 * n_places
    blocks, entries = root + 1 + np.arange(n_blocks), root + 1 + n_blocks + np.arange(V + 1)
    jumps: list[Columns] = [
        (leaving[histories], entries[followers], bigrams),
        (1, root, 0.0),
        (root, blocks, 0.0),
        (blocks[np.arange(V + 1) // size], entries, unigrams),
    ]

    # A listed pair may be less likely than its back-off, and must not be reachable by backing off.
    # So its history bypasses the root, and the blocks that contain such next words.
    is_lower = excess[is_listed] < 0
    is_barred = np.zeros((V + 1, n_blocks), bool)
    is_barred[histories[is_lower], followers[is_lower] // size] = True
    is_careful: Any = is_barred.any(axis=1)
    plain = np.flatnonzero(has_pairs & ~is_careful)
    jumps.append((leaving[plain], root, backoffs[plain]))
    history, block = np.nonzero(is_careful[:, None] & ~is_barred)
    jumps.append((leaving[history], blocks[block], backoffs[history]))
    history, block = np.nonzero(is_barred)
    which, follower = members(np.minimum(size * np.arange(n_blocks + 1), V + 1), block)
    is_unlisted = ~np.isin(history[which] * (V + 1) + follower, histories * (V + 1) + followers)
    history, follower = history[which][is_unlisted], follower[is_unlisted]
    jumps.append((leaving[history], entries[follower], backoffs[history] + unigrams[follower]))

    links: list[Columns] = [(entries[:V], 2 * places[:V], paid[:V] - word_penalty, words)]
    bounds = 2 * places[V:], entries[V:]
    return expand(lexicon, n_states, n_places, entries[V] + 1, links, jumps, *bounds)


def default_beam(lexicon: Lexicon, bigram: Bigram, word_penalty: float) -> float:
    """Return a beam wide enough for the rarest word, whose cost is paid before its frames."""
    is_known = np.array([lexicon.find(word) != UNKNOWN for word in bigram.words])
    is_word = is_known & ~np.isin(bigram.words, [START, "<unk>", "<UNK>"])
    cost = -float(bigram.unigrams[is_word & (bigram.unigrams > -np.inf)].min(initial=0))
    return max(LEAST_BEAM, BEAM_PER_COST * cost) + max(0.0, word_penalty)


def _excess(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Subtract logarithms, taking -inf minus -inf as 0."""
    return np.subtract(values, others, out=np.zeros(len(values)), where=values != others)


def _restricted(lexicon: Lexicon, bigram: Bigram) -> tuple[np.ndarray, ...]:
    """Return the lexicon indices of the bigram's V known words, and the bigram on those words."""
    marks = {word.lower(): index for index, word in enumerate(bigram.words) if word[0] == "<"}
    start, end = marks.get(START), marks.get(END)
    numbers = np.array([lexicon.find(word) for word in bigram.words])
    is_word = ~np.isin(np.arange(len(numbers)), [marks.get(m, -1) for m in (START, END, "<unk>")])
    kept = np.flatnonzero(is_word & (numbers != UNKNOWN))
    lost = [bigram.words[index] for index in np.flatnonzero(is_word & (numbers == UNKNOWN))]
    if not len(kept):
        raise ValueError(
            f"The lexicon has none of the language model's words: {listing(lost)}. Add them to "
            "the lexicon, or use a language model that matches it."
        )
    if (V := len(kept)) > MOST_WORDS:
        raise ValueError(
            f"There are {V} words to choose from, but decoding takes at most {MOST_WORDS}. Give a "
            "language model with a smaller vocabulary."
        )
    if lost:
        warn(f"The lexicon lacks {listing(lost)}, which will not be recognised.", UserWarning)
    unigrams = np.append(bigram.unigrams[kept], 0 if end is None else bigram.unigrams[end])
    backoffs = np.append(bigram.backoffs[kept], 0 if start is None else bigram.backoffs[start])
    as_history, as_follower = np.full((2, len(numbers)), -1)
    as_history[kept] = as_follower[kept] = np.arange(V)
    for renumbered, mark in (as_history, start), (as_follower, end):
        if mark is not None:
            renumbered[mark] = V
    histories, followers = as_history[bigram.pairs[:, 0]], as_follower[bigram.pairs[:, 1]]
    is_kept = (histories >= 0) & (followers >= 0)
    pairs = histories[is_kept], followers[is_kept], bigram.bigrams[is_kept]
    return numbers[kept], unigrams, backoffs, *pairs
