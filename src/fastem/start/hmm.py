"""How an HMM's fit starts, given its topology and what the user has supplied."""

from dataclasses import replace

import numpy as np
import scipy

from ..data import Dataset
from ..data.sampling import subsample
from ..em.statistics import Statistics
from ..hidden.chain import Chain
from ..inference.hmm import HMMModel
from ..inference.mixture import MixtureModel
from ..parameters import tree
from ..parameters.constraints import PROBABILITY
from ..parameters.simplex import SIMPLEX
from .halving import SuccessiveHalving
from .hmm_search import SequenceSearch, chain_from_path
from .left_to_right import left_to_right
from .mixture_search import best_matching, sample_size
from .plan import (
    Plan,
    completed,
    given_centres,
    is_exchangeable,
    is_labelled,
    latent_plan,
    needs_search,
    prepared,
)

MOST_SEARCHED_STATES = 100  # for a topology that lacks arcs, as the search is over ergodic chains
MATCHING_TRIES = 10
SAMPLE_FACTOR = 5  # neighbouring frames say less than independent rows


def plan_hmm(template: HMMModel, raw: Dataset) -> Plan:
    """Plan a fit that finds whatever the template lacks."""
    template, data = prepared(template, raw)
    chain = template.point
    may_sort = chain.arcs.is_complete and chain.may_end is None and is_exchangeable(template, data)
    if chain.models_length and chain.endprob is None:
        K, rate = chain.n_states, data.n_items / (len(data) + 1)
        may_end = np.ones(K) if chain.may_end is None else chain.may_end
        endprob = may_end * min(0.5, rate * K / may_end.sum())
        template = template.replace(hidden=chain.replace(endprob=endprob))

    def start(rng: np.random.Generator) -> HMMModel:
        if not tree.unset(template):
            return template.bounded()
        size = sample_size(template.emission, chain.n_states, data, SAMPLE_FACTOR)
        return completed(template, _opened(_find(template, data, size, rng), 1 / size))

    is_random = needs_search(template.emission, data) and not chain.arcs.is_left_to_right
    return latent_plan(template, data, start, is_random, may_sort)


def _opened(found: HMMModel, share: float) -> HMMModel:
    """Give whatever the sample lacked the share of one frame in it.

    EM never leaves a probability of 0, and seems to have converged long before it leaves 1e-12.
    """
    chain, kinds = found.point, tree.kinds(found.emission)
    arcs, least = chain.arcs, share / chain.n_states
    start = np.maximum(chain.startprob, least * arcs.entries)
    moves = np.maximum(chain.transmat, least)
    chain = chain.replace(startprob=start / start.sum(), transmat=arcs.normalized(moves, moves))
    tables = {
        name: table + share * (table.mean(axis=0) - table)
        for name, table in found.emission.arrays().items()
        if kinds[name] in (PROBABILITY, SIMPLEX)
    }
    return found.replace(hidden=chain, emission=found.emission.with_arrays(tables))


def _find(template: HMMModel, data: Dataset, size: int, rng: np.random.Generator) -> HMMModel:
    K, given, blank = template.n_components, template.point, tree.blank(template.emission)
    arcs = given.arcs
    if arcs.is_left_to_right:
        return left_to_right(blank, arcs, data, size, rng)
    sample = subsample(data, size, rng)
    search = SequenceSearch(blank, K, sample, rng, given.is_stationary)
    rows = search.mixtures.sample
    if not tree.unset(template.emission):
        even = MixtureModel.of(np.full(K, 1 / K), tree.smoothed(template.emission))
        return HMMModel(chain_from_path(arcs, sample, even.choices(rows), 0.5), template.emission)
    if (centres := given_centres(template.emission, data)) is not None:
        return search.fitted(search.mixtures.around(centres).choices(rows), arcs)
    if K > MOST_SEARCHED_STATES and not arcs.is_complete:
        return search.fitted(search.mixtures.clusterer().run(K, rng)[0], arcs)
    found = search.best().sorted()
    if arcs.is_complete and not (given.arrays() or given.may_end is not None or is_labelled(data)):
        # The sample's stretches start anywhere.
        return found.with_arrays({"hidden.startprob": (found.point.startprob + 1 / K) / 2})
    path = found.choices(search.sample)
    if is_labelled(data):
        paths = search.mixtures.labelled_partitions(path, template.state_labels)
        starts = [search.fitted(labels, arcs).replace(groups=template.groups) for labels in paths]
        return SuccessiveHalving(sample).winner(starts).model
    renumbered = _best_numbering(given, found.expect(search.sample), rng)
    chain = chain_from_path(arcs, sample, renumbered[path], 0.1)
    return HMMModel(chain, tree.take(found.emission, np.argsort(renumbered)))


def _best_numbering(given: Chain, statistics: Statistics, rng: np.random.Generator) -> np.ndarray:
    """Return, for each state of an ergodic fit, the given chain's most similar state."""
    on_arcs = np.ones(1) if given.transmat is None else given.transmat
    wanted = replace(given.arcs, is_sparse=False).to_matrix(on_arcs)
    by_ends, end = np.zeros(wanted.shape), given.endprob if given.models_length else given.may_end
    for probabilities, counts in (given.startprob, statistics.starts), (end, statistics.ends):
        if probabilities is not None:
            by_ends += np.outer(counts, np.log(probabilities + 1e-3))
    moves, fit = statistics.transitions, np.log(wanted + 1e-3)

    def agreement(numbering: np.ndarray) -> float:
        ends = by_ends[np.arange(len(numbering)), numbering].sum()
        return round(ends + (moves * fit[numbering][:, numbering]).sum(), 6)

    options = {"maximize": True, "rng": rng, "P0": "randomized"}
    tries = [np.arange(len(wanted)), best_matching(by_ends)] + [
        scipy.optimize.quadratic_assignment(moves, fit, options=options).col_ind
        for _ in range(MATCHING_TRIES)
    ]
    return max(tries, key=agreement)
