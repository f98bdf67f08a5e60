"""How a semi-Markov model's fit starts: from the HMM that has the same states."""

from typing import cast

import numpy as np

from ..data import Dataset
from ..data.sampling import subsample
from ..em.loop import Run
from ..hidden.arcs import Arcs
from ..hidden.chain import Chain
from ..hidden.stays import lasting
from ..inference.hmm import HMMModel
from ..inference.stays import SemiMarkovModel
from ..parameters import tree
from .climbing import BRIEF, ROUNDS, Runner
from .effort import sample_size
from .hmm import SAMPLE_FACTOR, plan_hmm
from .mixture_starts import MixtureStarts
from .partitions import opened
from .plan import Plan, is_exchangeable, latent_plan, prepared

# Starts are tried with these multiples of the HMM's mean stays. Narrow distributions, such as the
# Poisson, have several optima, depending on whether brief visits count as stays.
FACTORS = (1.0, 2.0, 0.5)
SHUFFLED = 0.2  # the share of k-means labels that are randomised, so that states begin broad
HEADROOM = 2  # a table's size, as a multiple of the longest stay in the HMM's best path


def plan_stays(template: SemiMarkovModel, raw: Dataset) -> Plan:
    """Plan a fit that finds whatever the template lacks."""
    chain, plain = template.chain, plan_hmm(_with_loops(template), raw)
    template, data = prepared(template, raw)
    may_sort = chain.allows_any_move and chain.may_end is None and is_exchangeable(template, data)

    def start(rng: np.random.Generator) -> SemiMarkovModel:
        if not tree.unset(template):
            return template.bounded()
        size = sample_size(template.emission, chain.n_states, data, SAMPLE_FACTOR)
        # Sample whole sequences in these cases: a stretch would begin within a stay, and might not
        # end in a state where the chain may end.
        is_whole = chain.arcs.is_left_to_right or chain.may_end is not None
        runner = Runner(subsample(data, size, rng, is_whole))
        hmm = opened(cast(HMMModel, plain.start(rng)), 1 / size)
        settled = opened(runner.advance(Run(hmm, runner.data), None, BRIEF).model, 1 / size)
        if len(runner.data) < len(data):  # the data may have values that the sample lacks
            settled = settled.replace(emission=hmm.emission)
        longest = HEADROOM * _longest_stay(settled, data) if chain.durations._takes_symbols else 0
        longest = min(longest, int(data.sizes.max()))
        factors = FACTORS if tree.unset(chain.durations) else FACTORS[:1]
        origins = [settled]
        if may_sort:
            origins.append(_even(settled, runner.data, rng))
        rivals = [_without_loops(template, own, f, longest) for own in origins for f in factors]
        if len(runner.data) < len(data):
            runs = [runner.advance(Run(rival, runner.data), None, BRIEF) for rival in rivals]
            return rivals[np.argmax([run.history[-1] for run in runs])]
        return runner.winner(rivals, ROUNDS[1:5]).model if len(rivals) > 1 else rivals[0]

    plan = latent_plan(template, data, start, plain.is_random, may_sort)
    return plan._replace(searches=plain.searches)


def _with_loops(template: SemiMarkovModel) -> HMMModel:
    """Return the template of the HMM that may also stay in each state."""
    chain, K = template.chain, template.n_components
    codes = np.union1d(chain.arcs.targets * K + chain.arcs.sources, np.arange(K) * (K + 1))
    plain = Chain(Arcs(K, codes % K, codes // K), chain.startprob, may_end=chain.may_end)
    if chain.transmat is not None:  # the given moves say which state is which
        means = np.full(K, 10.0) if tree.unset(chain.durations) else chain.mean_stays.clip(1.1, 1e6)
        matrix = np.diag(1 - 1 / means)
        matrix[chain.arcs.sources, chain.arcs.targets] += chain.transmat / means[chain.arcs.sources]
        plain.transmat = plain.arcs.from_matrix(matrix)
    return HMMModel(plain, template.emission, template.groups)


def _even(hmm: HMMModel, sample: Dataset, rng: np.random.Generator) -> HMMModel:
    """Return an HMM whose states come from k-means, and all have this one's average stay.

    Where states overlap, the best HMM often merges two of them, and spends the spare state on
    single frames. Only their durations would tell them apart, so a start must keep both.
    """
    K, arcs = hmm.n_components, hmm.point.arcs
    starts = MixtureStarts(tree.blank(hmm.emission), K, sample.unordered(), rng)
    labels = starts.clusterer().run(K, rng)[0]
    labels = np.where(rng.random(len(labels)) < SHUFFLED, rng.integers(K, size=len(labels)), labels)
    leaving = 1 / np.minimum(hmm.point.mean_stays, sample.sizes.max()).mean().clip(2)
    moves = np.where(arcs.sources == arcs.targets, 1 - leaving, leaving / (K - 1))
    chain = Chain(arcs, np.full(K, 1 / K), moves)
    return opened(HMMModel(chain, starts.fitted(labels).emission), 1 / len(sample))


def _without_loops(
    template: SemiMarkovModel, hmm: HMMModel, factor: float, longest: int
) -> SemiMarkovModel:
    """Return the template, completed from an HMM whose stays are lengthened by a factor."""
    chain, arcs = template.chain, template.chain.arcs
    moves = arcs.from_matrix(hmm.point.matrix)
    means = factor * np.where(chain.is_final, 2, hmm.point.mean_stays)
    found = hmm.arrays() | {"hidden.transmat": arcs.normalized(moves, moves)}
    model = template.replace(
        hidden=chain.replace(durations=lasting(chain.durations, means, longest))
    )
    return model.with_arrays(found | template.arrays()).bounded()


def _longest_stay(hmm: HMMModel, data: Dataset) -> int:
    path = hmm.choices(data)
    edges = np.union1d(data.edges, 1 + np.flatnonzero(np.diff(path)))
    return int(np.diff(edges).max())
