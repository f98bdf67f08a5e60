"""How an HMM's fit starts, given its topology and what the user has supplied."""

from dataclasses import replace

import numpy as np
import scipy

from ..data import Dataset
from ..data.sampling import sorted_by_content, subsample
from ..em.statistics import Statistics
from ..hidden.chain import Chain
from ..inference.hmm import HMMModel
from ..inference.mixture import MixtureModel
from ..parameters import tree
from .climbing import Runner, merit
from .effort import PATIENCE, budget, sample_size
from .hmm_starts import HMMStarts
from .left_to_right import left_to_right
from .mixture_starts import best_matching
from .partitions import chain_from_path, opened
from .plan import (
    Found,
    Plan,
    best_under_labels,
    completed,
    given_centres,
    is_exchangeable,
    is_labelled,
    latent_plan,
    needs_search,
    prepared,
)
from .review import reviewed
from .search import Search

MOST_SEARCHED_STATES = 100  # applies to sparse topologies, as the search is over ergodic chains
MATCHING_TRIES = 10
SAMPLE_FACTOR = 5  # neighbouring frames carry less information than independent rows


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
        searches.append(_find(template, data, size, rng))
        return searches[-1].model

    searches: list[Found] = []
    is_random = needs_search(template.emission, data) and not _has_one_route(chain)
    return latent_plan(template, data, start, is_random, may_sort)._replace(searches=searches)


def _has_one_route(chain: Chain) -> bool:
    """Return whether all sequences go through the states in order, skipping at most one."""
    arcs = chain.arcs
    if not arcs.is_left_to_right:
        return False
    entries = arcs.entries if chain.startprob is None else chain.startprob
    return np.count_nonzero(entries) == 1 and (arcs.targets - arcs.sources).max() <= 2


def _find(template: HMMModel, data: Dataset, size: int, rng: np.random.Generator) -> Found:
    """Return the template, completed."""
    given, blank = template.point, tree.blank(template.emission)
    if not given.arcs.is_left_to_right:
        found = _find_ergodic(template, data, size, rng)
        return found._replace(model=completed(template, opened(found.model, 1 / size)))
    in_order = completed(
        template, opened(left_to_right(blank, given.arcs, data, size, rng), 1 / size)
    )
    if _has_one_route(given) or not needs_search(template.emission, data):
        return Found(in_order)

    # Sequences may take different routes, so a frame's position need not determine its state.
    sample = subsample(data, size, rng, whole=len(data) <= size * data.n_items)
    # Given transitions may send them all down one route, whatever the emissions.
    is_free = "transmat" not in given.frozen
    loose = template.with_arrays({"hidden.transmat": None}) if is_free else template
    lasting = HMMStarts(blank, given.n_states, sample, rng).lasting(given.arcs)
    runner = Runner(sample)
    rival = runner.winner(completed(loose, opened(model, 1 / size)) for model in lasting)
    is_better = merit(rival) > merit(runner.winner([in_order])) + in_order.n_parameters
    return Found(opened(rival.model, 1 / size) if is_better else in_order, n_starts=2)


def _find_ergodic(template: HMMModel, data: Dataset, size: int, rng: np.random.Generator) -> Found:
    """Find the states as if any could follow any other, and then fit them to the topology."""
    K, given, blank = template.n_components, template.point, tree.blank(template.emission)
    arcs, sample = given.arcs, sorted_by_content(subsample(data, size, rng))
    starts = HMMStarts(blank, K, sample, rng, given.is_stationary)
    frames = starts.frames
    if not tree.unset(template.emission):
        even = MixtureModel.of(np.full(K, 1 / K), tree.smoothed(template.emission))
        chain = chain_from_path(arcs, sample, even.choices(frames.sample), 0.5)
        return Found(HMMModel(chain, template.emission))
    if (centres := given_centres(template.emission, data)) is not None:
        return Found(starts.fitted(frames.around(centres).choices(frames.sample), arcs))
    if K == 1 or (K > MOST_SEARCHED_STATES and not arcs.is_complete):
        return Found(starts.fitted(frames.clusterer().run(K, rng)[0], arcs))
    work = PATIENCE * budget(data, frames.views[0], K)
    found = Search.on_sample(sample, data, work, rng).best_or(
        starts, lambda: starts.fitted(frames.clusterer().run(K, rng)[0])
    )
    if len(sample) < len(data):
        found = reviewed(found, data, size, rng)
    model = found.model.sorted()
    if arcs.is_complete and not (given.arrays() or given.may_end is not None or is_labelled(data)):
        model = frames.matched(model, template, None)
        start = (model.point.startprob + 1 / K) / 2  # the sample's stretches start anywhere
        return found._replace(model=model.with_arrays({"hidden.startprob": start}))
    path = model.choices(starts.sample)
    if is_labelled(data):
        groups = template.state_labels
        rivals = [starts.fitted(own, arcs) for own in frames.labelled_partitions(path, groups)]
        if arcs.is_complete:
            rivals.append(model.permuted(np.argsort(frames.numbering(path, groups))))
        return best_under_labels(rivals, template, data, size)
    renumbered = _best_numbering(given, model.expect(starts.sample), rng)
    chain = chain_from_path(arcs, sample, renumbered[path], K / len(sample))
    return found._replace(model=HMMModel(chain, tree.take(model.emission, np.argsort(renumbered))))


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
