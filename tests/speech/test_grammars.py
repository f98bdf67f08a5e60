"""A decoding graph gives each sentence the bigram's probability; word errors are the fewest."""

import functools
import itertools

import numpy as np
import pytest

from fastem.hmm import Graph, graph_viterbi
from fastem.io import Bigram
from fastem.speech import word_error_rate
from fastem.speech.acoustic.grammars import bigram_network
from fastem.speech.acoustic.lexicon import Lexicon


@pytest.mark.parametrize("seed", range(6))
def test_each_sentence_has_the_probability_of_the_bigram(seed):
    rng, words = np.random.default_rng(seed), [*"abcde", "<s>", "</s>"]
    unigrams, backoffs = rng.normal(-2, 1, (2, 7))
    pairs = np.argwhere(rng.random((7, 7)) < seed / 5)
    bigrams = np.where(rng.random(len(pairs)) < 0.1, -np.inf, rng.normal(-4, 2, len(pairs)))
    table = backoffs[:, None] + unigrams
    table[tuple(pairs.T)] = bigrams

    lexicon = Lexicon({word: [[word + "1", word + "2"]] for word in "abcde"})
    own = bigram_network(lexicon, 1, Bigram(words, unigrams, backoffs, pairs, bigrams)).graphs
    arcs = np.column_stack([own.sources, own.targets])
    graph = Graph(own.components, arcs, own.log_weights, start=own.starts, end=own.ends)
    sentences = [s for n in (1, 2, 3) for s in itertools.product(range(5), repeat=n)]
    only = np.where(np.eye(12), 0, -np.inf)
    scores = [only[[2 + 2 * word + half for word in s for half in (0, 1)]] for s in sentences]
    expected = [table[[5, *s], [*s, 6]].sum() + (len(s) + 1) * np.log(0.5) for s in sentences]
    np.testing.assert_allclose(graph_viterbi(scores, graph).log_likelihoods, expected)


@functools.cache
def distance(said, heard):
    if not said or not heard:
        return len(said + heard)
    paired = distance(said[1:], heard[1:]) + (said[0] != heard[0])
    return min(paired, distance(said[1:], heard) + 1, distance(said, heard[1:]) + 1)


def test_word_errors_are_the_edit_distance():
    rng = np.random.default_rng(0)
    for _ in range(200):
        said, heard = ("".join(rng.choice([*"abc"], rng.integers(n, 8))) for n in (1, 0))
        found = word_error_rate([list(said)], [list(heard)])
        assert sum(found[:3]) == distance(said, heard) and min(found) >= 0
        assert found.deletions - found.insertions == len(said) - len(heard)


def test_errors_of_each_kind():
    assert word_error_rate(["a b c", "d", ""], ["a c", "e", "f g"]) == (1, 1, 2, 4)
    with pytest.raises(ValueError, match="no words"):
        word_error_rate("", "a")
