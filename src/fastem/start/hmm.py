"""How an HMM's fit starts, given its topology and what the user has supplied."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from ..data.sampling import subsample
from ..hidden.arcs import Arcs
from ..hidden.chain import Chain
from ..inference.hmm import HMMModel
from ..inference.mixture import MixtureModel
from ..inference.passes import BEST_PATH
from ..parameters.constraints import PROBABILITY, SIMPLEX
from .halving import SuccessiveHalving
from .hmm_search import SequenceSearch, chain_from_path
from .left_to_right import left_to_right
from .mixture import EmissionPlan
from .mixture_search import best_matching, sample_size

MOST_SEARCHED_STATES = 100  # for a topology with gaps, since the search is over ergodic chains
MATCHING_TRIES = 10
SAMPLE_FACTOR = 5  # neighbouring frames say less than independent rows


class HMMPlan(EmissionPlan):
    """Starts an HMM.

    Parameters
    ----------
    emission : Emission
        With any of its parameters set.
    arcs : Arcs
    start, transitions, end : ndarray or None
        What is given of the chain.
    assemble : callable
        Makes the model from a chain and an emission.
    is_stationary : bool
    """

    def __init__(
        self,
        emission: Any,
        arcs: Arcs,
        start: np.ndarray | None,
        transitions: np.ndarray | None,
        end: np.ndarray | None,
        assemble: Callable[..., HMMModel],
        is_stationary: bool,
        **common: Any,
    ) -> None:
        super().__init__(emission, **common)
        self.arcs, self.assemble, self.data = arcs, assemble, arcs.with_precision(self.data)
        self.is_stationary = is_stationary
        self.sample_size = sample_size(self.blank, self.n_components, self.data, SAMPLE_FACTOR)
        parts = {"start": start, "transitions": transitions, "end": end}
        self.chain_given: dict[str, Any] = {name: a for name, a in parts.items() if a is not None}
        is_open = not self.emission.is_complete and self.given_centres() is None
        self.is_random = is_open and not arcs.is_left_to_right
        self.is_sorted = arcs.is_complete and not (self.given or self.is_labelled)
        self.is_sorted &= start is None and transitions is None

    def start(self, rng: np.random.Generator, tick: Callable[[], None]) -> HMMModel:
        emission, given = self.emission, self.chain_given
        if emission.is_complete and "start" in given and "transitions" in given:
            chain = Chain(arcs=self.arcs, **given)
        else:
            found = self._opened(self._find(rng, tick))
            emission = self.completed(found.emission)
            chain = found.chain._replace(**given)
        model = self.assemble(chain, emission)
        return model.replace(emission=model.emission.bounded())

    def _opened(self, found: HMMModel) -> HMMModel:
        """Give whatever the sample lacked a share of one frame in it.

        EM never leaves a probability of 0, and seems to have converged long before it leaves 1e-12.
        """
        chain, emission, share = found.chain, found.emission, 1 / self.sample_size
        arcs, least = chain.arcs, share / self.n_components
        start = np.maximum(chain.start, least * arcs.entries)
        moves = np.maximum(chain.transitions, least)
        chain = chain._replace(start=start / start.sum(), transitions=arcs.normalized(moves, moves))
        tables = {
            name: table + share * (table.mean(axis=0) - table)
            for name, table in emission.arrays().items()
            if emission.parameters[name] in (PROBABILITY, SIMPLEX)
            and name not in emission.shared_parameters
        }
        return found.replace(chain=chain, emission=emission.with_arrays(emission.arrays() | tables))

    def _find(self, rng: np.random.Generator, tick: Callable[[], None]) -> HMMModel:
        K, arcs = self.n_components, self.arcs
        if arcs.is_left_to_right:
            return left_to_right(self.blank, arcs, self.data, self.sample_size, rng, tick)
        sample = subsample(self.data, self.sample_size, rng)
        search = SequenceSearch(self.blank, K, sample, rng, tick, self.is_stationary)
        rows = search.mixtures.sample
        if self.emission.is_complete:
            even = MixtureModel(weights=np.full(K, 1 / K), emission=self.emission.smoothed())
            chain = chain_from_path(arcs, sample, even.posteriors(rows, "choices"), 0.5)
            return HMMModel(chain=chain, emission=self.emission)
        if (centres := self.given_centres()) is not None:
            return search.fitted(search.mixtures.around(centres).posteriors(rows, "choices"), arcs)
        if K > MOST_SEARCHED_STATES and not arcs.is_complete:
            return search.fitted(search.mixtures.clusterer().run(K, rng)[0], arcs)

        found = search.best()
        if (order := found.order()) is not None:
            found = found.permuted(order)
        if arcs.is_complete and not (self.chain_given or self.is_labelled):
            # The sample's stretches start anywhere, and EM never leaves a probability of 0.
            start = (found.chain.start + 1 / K) / 2
            return found.replace(chain=found.chain._replace(start=start))
        path = found.infer(search.sample, BEST_PATH, "choices")[1]
        if self.is_labelled:
            paths = search.mixtures.labelled_partitions(path, self.groups)
            starts = [search.fitted(labels, arcs).replace(groups=self.groups) for labels in paths]
            return SuccessiveHalving(sample, tick).winner(starts).model  # type: ignore[return-value]
        renumbered = self._best_numbering(found.expect(search.sample), rng)
        chain = chain_from_path(arcs, sample, renumbered[path], 0.1)
        return HMMModel(chain=chain, emission=found.emission.take(np.argsort(renumbered)))

    def _best_numbering(self, statistics: Any, rng: np.random.Generator) -> np.ndarray:
        """Return, for each state of an ergodic fit, the given chain's most similar state."""
        given, arcs = self.chain_given, self.arcs
        wanted = arcs._replace(is_sparse=False).to_matrix(given.get("transitions", 1.0))
        by_ends = np.zeros(wanted.shape)
        for name, counts in (("start", statistics.starts), ("end", statistics.ends)):
            if name in given:
                by_ends += np.outer(counts, np.log(given[name] + 1e-3))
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
