"""The E-step of an HMM on sequences whose rows come in runs, such as marks along a genome.

Each distinct row is scored once. It has the matrix M = A diag(scores), and a run of it is a product
of the squares M, M^2, M^4 and so on. The kernel finds the likelihood's derivative by each of those,
the chain rule takes that back to M, and M times its derivative is the expected transitions.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._core import kernels, thread_count
from .._core.blas import serial_blas
from ..data import Dataset
from ..data.compact import readable
from ..emissions.compiled import log
from ..hidden.chain import Chain
from .scorer import Scorer

FEWEST_ROWS = 20_000  # an ordinary pass over fewer takes no longer than the Python here
MOST_ENTRIES = 1 << 20  # in the matrices of the distinct rows
LEAST_TRANSITION = 1e-50  # the scaled vectors stay within a few powers of its inverse


class Runs(NamedTuple):
    """Sequences as tokens, each of which stands for 2^level equal rows.

    Attributes
    ----------
    rows : ndarray of shape (n_distinct, D)
        Those with the longest runs come first, so each level has tokens for some first rows.
    levels : list of slice
        The tokens of each level.
    tokens : ndarray of shape (n_tokens,)
    edges : ndarray of shape (n_sequences + 1,)
        Each sequence's first token, which is its first row alone, and then the number of tokens.
    """

    rows: np.ndarray
    levels: list[slice]
    tokens: np.ndarray
    edges: np.ndarray


def find_runs(data: Dataset, n_states: int) -> Runs | None:
    """Return the data as tokens, or None if an ordinary pass would be as fast."""
    X, n_entries = data.X, min(len(data) // 4, MOST_ENTRIES)
    if not X.flags.c_contiguous or n_entries < n_states**2:
        return None
    # A token takes as long as about 4 frames at 10 states, and much of that is a fixed cost.
    most_tokens = int(len(X) / (2 + 20 / n_states))
    found = kernels().find_runs(X.view(np.uint8), data.edges, most_tokens, n_entries // n_states**2)
    if found is None:
        return None
    numbers, levels, edges, places = found
    highest = np.zeros(len(places), np.uint8)
    np.maximum.at(highest, numbers, levels)
    order = np.argsort(~highest, kind="stable")
    stops = np.append(0, np.bincount(highest)[::-1].cumsum()[::-1].cumsum())
    tokens = order.argsort().astype(np.int32)[numbers] + stops.astype(np.int32)[levels]
    return Runs(readable(X[places[order]]), list(map(slice, stops, stops[1:])), tokens, edges)


def suitable_runs(chain: Chain, scorer: Scorer) -> Runs | None:
    """Return the data's runs, if they are worth using and can be for this model."""
    data, key = scorer.data, ("runs", chain.n_states)
    if len(data) < FEWEST_ROWS or data.labels is not None or chain.gates or not scorer.compiled:
        return None
    if not chain.arcs.is_complete or data.is_inexact:
        return None
    if min(chain.arc_weights.min(), _ending(chain).min()) < LEAST_TRANSITION:
        return None
    if key not in data.cache:
        data.cache[key] = find_runs(data, chain.n_states)
    return data.cache[key]


@serial_blas
def sum_over_runs(runs: Runs, chain: Chain, scorer: Scorer) -> np.ndarray | None:
    """Return the totals of an ordinary pass in float64, or None if a sequence is impossible."""
    data, arcs, K = scorer.data, chain.arcs, chain.n_states
    distinct = kernels().MixturePass(scorer.kernel, runs.rows, data.has_missing)
    distinct.score(scores := np.empty((len(runs.rows), K)), 1)
    first_rows = runs.tokens[runs.edges[:-1]]
    firsts = scores[first_rows] + log(chain.startprob)
    tops, first_tops = scores.max(axis=1), firsts.max(axis=1)
    if not min(tops.min(), first_tops.min()) > -np.inf:
        return None
    firsts, lasts = np.exp(firsts - first_tops[:, None]), np.empty(firsts.shape)
    moves = np.empty((K, K))
    moves[arcs.sources, arcs.targets] = chain.arc_weights
    singles = moves * np.exp(scores - tops[:, None])[:, None]
    matrices, log_scales, peaks = _squares(singles, tops, runs.levels)

    weights = np.ones(data.n_items) if data.weights is None else data.weights
    totals = (kernels().RunPass(matrices, log_scales, _ending(chain))).infer(
        runs.tokens, runs.edges, weights, firsts, lasts, thread_count()
    )
    slopes = totals[1:].reshape(len(matrices), K, -1)[:, :, :K]
    for roots, squares in reversed(_pairs(runs.levels)):
        own, transposed = slopes[squares] / peaks[squares], matrices[roots].mT
        slopes[roots] += own @ transposed + transposed @ own
    counts = singles * slopes[: len(singles)]
    posteriors = counts.sum(axis=1)
    np.add.at(posteriors, first_rows, firsts)
    return np.concatenate(
        [
            [totals[0] + weights @ first_tops, 0],
            firsts.sum(axis=0),
            lasts.sum(axis=0),
            counts.sum(axis=0)[arcs.sources, arcs.targets],
            distinct.accumulate(posteriors, 1)[1:],
        ]
    )


def _ending(chain: Chain) -> np.ndarray:
    end = chain.endprob if chain.models_length else chain.may_end
    return np.ones(chain.n_states) if end is None else end


def _pairs(levels: list[slice]) -> list[tuple[slice, slice]]:
    """Return the tokens of each level but the first, after those that they are the squares of."""
    return [
        (slice(lower.start, lower.start + upper.stop - upper.start), upper)
        for lower, upper in pairwise(levels)
    ]


def _squares(
    singles: np.ndarray, tops: np.ndarray, levels: list[slice]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return every token's scaled matrix, the log of its scale, and what it was last divided by."""
    n = levels[-1].stop
    matrices, log_scales, peaks = np.empty((n, *singles.shape[1:])), np.empty(n), np.ones((n, 1, 1))
    matrices[levels[0]], log_scales[levels[0]] = singles, tops
    for roots, squares in _pairs(levels):
        products = matrices[roots] @ matrices[roots]
        peaks[squares] = products.max(axis=(1, 2), keepdims=True)
        matrices[squares] = products / peaks[squares]
        log_scales[squares] = 2 * log_scales[roots] + np.log(peaks[squares]).ravel()
    return matrices, log_scales, peaks
