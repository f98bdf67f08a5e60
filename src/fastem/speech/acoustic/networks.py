"""Expanding a network of words into a graph of HMM states.

The nodes of a network emit nothing. A *link* between two nodes emits a word, in any of its
pronunciations, and a *jump* emits nothing. Each *place* between two words is a pair of nodes, 2 i
and 2 i + 1, with an optional pause between them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...inference.graph import NO_PARAMETER, SILENT, Graphs
from .lexicon import PAUSE, UNKNOWN, Lexicon

LOG_HALF = math.log(0.5)  # a pause and no pause are equally likely
STAY, LEAVE = 0, 1  # state s has the parameters 2 s + STAY and 2 s + LEAVE

Columns = tuple[ArrayLike, ...]  # the sources, targets and log-weights; for links also the words


class Network(NamedTuple):
    """Graphs, and what their states stand for.

    With n emitting states, arc i is the self-loop of state i, and arc n + i enters that state.

    Attributes
    ----------
    graphs : Graphs
    links : ndarray of shape (n,)
        The link that each emitting state is part of.
    words : ndarray of shape (n_links,)
    is_first : ndarray of shape (n,)
        Whether a state begins its word.
    hmm_states : ndarray of shape (n,)
        State j of phone p is p * n_states + j.
    """

    graphs: Graphs
    links: np.ndarray
    words: np.ndarray
    is_first: np.ndarray
    hmm_states: np.ndarray


def transcript_network(
    lexicon: Lexicon, n_states: int, transcripts: Sequence[np.ndarray], aside: float = -np.inf
) -> Network:
    """Return a graph for each transcript. The first links are the transcripts' words, in order.

    `aside` is the log-weight of speech between two words that the transcript leaves out.
    """
    sizes = np.array([len(words) for words in transcripts])
    lasts = np.cumsum(sizes + 1) - 1
    places = np.arange(lasts[-1] + 1)
    before = np.delete(places, lasts)
    links: list[Columns] = [(2 * before + 1, 2 * before + 2, 0.0, np.concatenate(transcripts))]
    if aside > -np.inf:
        links.append((2 * places + 1, 2 * places, aside, UNKNOWN))
    bounds = 2 * (lasts - sizes), 2 * lasts + 1
    return expand(lexicon, n_states, len(places), 2 * len(places), links, [], *bounds)


def excerpt_network(lexicon: Lexicon, n_states: int, words: np.ndarray) -> Network:
    """Return the graph of any run of consecutive words in a transcript. Link i is word i."""
    before, n_nodes = 2 * np.arange(len(words)), 2 * len(words) + 2
    links: list[Columns] = [(before + 1, before + 2, 0.0, words)]
    jumps: list[Columns] = [(0, before + 2, 0.0), (before + 1, n_nodes - 1, 0.0)]
    bounds = np.array([0]), np.array([n_nodes - 1])
    return expand(lexicon, n_states, len(words) + 1, n_nodes, links, jumps, *bounds)


def expand(
    lexicon: Lexicon,
    n_states: int,
    n_places: int,
    n_nodes: int,
    links: list[Columns],
    jumps: list[Columns],
    starts: np.ndarray,
    ends: np.ndarray,
) -> Network:
    """Add the pauses, and expand each link into a chain of states for each pronunciation."""
    entries = 2 * np.arange(n_places)
    sources, targets, weights, words = _table([*links, (entries, entries + 1, LOG_HALF, PAUSE)])
    jumped = _table([*jumps, (entries, entries + 1, LOG_HALF)])

    link_of, pronunciations = members(lexicon.word_edges, words)
    row_of, sounds = members(lexicon.pronunciation_edges, pronunciations)
    hmm_states = (lexicon.sounds[sounds, None] * n_states + np.arange(n_states)).ravel()
    sizes = n_states * np.bincount(row_of)
    lasts = np.cumsum(sizes) - 1
    firsts = lasts + 1 - sizes

    states = n_nodes + np.arange(len(hmm_states))
    previous, entering, leaving = states - 1, np.zeros(len(states)), 2 * hmm_states + LEAVE
    entered_by = np.roll(leaving, 1)
    previous[firsts], entering[firsts] = sources[link_of], weights[link_of]
    entered_by[firsts] = NO_PARAMETER
    arcs = _table(
        [
            (states, states, 0.0, 2 * hmm_states + STAY),
            (previous, states, entering, entered_by),
            (states[lasts], targets[link_of], 0.0, leaving[lasts]),
            (*jumped, NO_PARAMETER),
        ]
    )
    components = np.append(np.full(n_nodes, SILENT), component_of(hmm_states, n_states))
    is_first = np.zeros(len(states), bool)
    is_first[firsts] = True
    graphs = Graphs(components, arcs[0], arcs[1], arcs[2], arcs[3], starts, ends)
    return Network(graphs, np.repeat(link_of, sizes), words, is_first, hmm_states)


def component_of(hmm_states: np.ndarray, n_states: int) -> np.ndarray:
    """Return the mixture that each state emits from. The states of unknown speech share one."""
    return np.where(hmm_states // n_states == UNKNOWN, UNKNOWN * n_states, hmm_states)


def members(edges: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each member of `groups`, its group's position there and its own index."""
    sizes = edges[groups + 1] - edges[groups]
    owners = np.repeat(np.arange(len(groups)), sizes)
    return owners, np.arange(len(owners)) + (edges[groups] - np.cumsum(sizes) + sizes)[owners]


def _table(parts: list[Columns]) -> list[np.ndarray]:
    """Join parts of a table, in which a scalar stands for a whole column."""
    spread = (np.broadcast_arrays(*map(np.atleast_1d, part)) for part in parts)
    return [np.concatenate(column) for column in zip(*spread, strict=True)]
