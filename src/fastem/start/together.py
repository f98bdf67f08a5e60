"""The search for small mixtures, in which the starts of any number of data sets run as one stack.

Another start costs next to nothing in so small a problem. So this search tries every move, where
the general one first estimates which would gain most.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import kernels
from ..data import Dataset
from ..data.dataset import rows_of
from ..em.progress import note_search
from ..emissions.clustering import Clusterer
from ..emissions.stacking import stacked
from ..hidden.weights import Weights
from ..inference.stack import MixtureStack, Rows
from ..inference.stack_runs import StackRuns
from ..parameters import tree
from .climbing import FAILED, MARGIN, ROUNDS
from .divisions import OF_ROWS, Lumps, Way
from .partitions import grouped
from .plan import Entry, Found
from .prices import FEW_ROWS, MOST_REPEATS, SMALL_SHARE, hurdle

# Up to these sizes, this search finds optima as good as the general search's in half of the time or
# less. That was measured on simulated problems like those of benchmarks/truth.py.
MOST_COMPONENTS, MOST_COLUMNS = 8, 16
CYCLE = 3  # iterations between comparisons of the starts
# A start stays in if this many times its last cycle's gain would give it the lead. On 4,000
# simulated problems, 8 missed more optima, and 24 found few more.
HOPE = 16
N_CLUSTERINGS = 4
# On 2,000 simulated problems, one random cut missed more optima than three did.
WAYS: tuple[Way, ...] = (*OF_ROWS, "at_random", "at_random", "at_random")
N_REMOVALS = 2  # of the models that lack one component, so many of the best are divided again


def is_small(n_components: int, data: Dataset) -> bool:
    """Return whether this search suits a mixture that can be stacked."""
    K, D = n_components, data.n_features
    # With fewer rows, most divisions would collapse.
    return 1 < K <= MOST_COMPONENTS and D <= MOST_COLUMNS and len(data) >= 4 * K * (D + 1)


def search_together(entries: Sequence[Entry], rngs: Sequence[np.random.Generator]) -> list[Any]:
    """Return a start for each of some fits that have the same settings and number of columns.

    It is None where the best that was found is degenerate, which needs the general search.
    """
    try:
        outcomes = StackedSearch(entries, rngs).run()
    except FAILED:
        return [None] * len(entries)
    for entry, found in zip(entries, outcomes, strict=True):
        entry.searches.extend([found] if found else [])
    return [found and found.model for found in outcomes]


def distinct_rows(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows that have weight, sorted, and their weights in nats.

    The search is then the same in whatever order the rows came, and for weights as for copies.
    """
    X, weights = data.values(), data.item_weights
    if data.weights is not None:
        X, weights = X[weights > 0], weights[weights > 0] / data.nat
    ordered = X.take(order := X[:, 0].argsort(), 0)
    if not np.count_nonzero(ordered[1:, 0] == ordered[:-1, 0]):
        return ordered, weights.take(order)
    X = X.take(order := np.lexsort(X.T[::-1]), 0)
    heads = np.append(True, (X[1:] != X[:-1]).any(axis=1)).nonzero()[0]
    return X.take(heads, 0), np.add.reduceat(weights.take(order), heads)


class Ends(NamedTuple):
    """Where some members stopped, their merits, and whether they are degenerate there."""

    stack: MixtureStack
    merits: np.ndarray
    is_degenerate: np.ndarray

    @classmethod
    def of(cls, runs: StackRuns[Any]) -> "Ends":
        """Return where the runs are now."""
        penalties = runs.model.collapse_penalties(runs.statistics)
        is_degenerate = (penalties > 0) | (runs.statistics.counts.min(axis=1) < 1)
        return cls(runs.model, np.fmax(runs.objectives - penalties, -np.inf), is_degenerate)

    def take(self, members: np.ndarray) -> "Ends":
        """Return the members that have these indices."""
        return Ends(self.stack.take(members), self.merits[members], self.is_degenerate[members])

    def joined(self, others: Sequence["Ends"]) -> "Ends":
        """Return these members, followed by the others'."""
        stacks, merits, flags = zip(self, *others, strict=True)
        return Ends(self.stack.joined(stacks[1:]), np.concatenate(merits), np.concatenate(flags))

    def leaders(self, n_each: int = 1) -> np.ndarray:
        """Return the best members of each data set, in the order of the sets."""
        order = np.lexsort((-self.merits, self.stack.sets))
        sets = self.stack.sets[order]
        return order[np.arange(len(sets)) - sets.searchsorted(sets) < n_each]


class StackedSearch:
    """Races k-means starts. Then, while that pays, removes a component and divides another."""

    def __init__(self, entries: Sequence[Entry], rngs: Sequence[np.random.Generator]) -> None:
        self.templates, self.rngs = [entry.template for entry in entries], rngs
        self.n_components = self.templates[0].n_components
        self.samples = [distinct_rows(entry.data) for entry in entries]
        self.rows, sets = Rows.joining(self.samples), np.arange(len(entries))
        blank = stacked([template.emission for template in self.templates], 1)
        emission = blank._centred_on(self.rows.X[self.rows.spans.sum(axis=1) // 2])
        self.centred = MixtureStack(Weights(np.ones((len(sets), 1))), emission, self.rows, sets)
        self.least = int(emission._fewest_rows()) + 1  # rows in a component
        self.totals = np.add.reduceat(self.rows.weights, self.rows.spans[:, 0])
        sizes = np.diff(self.rows.spans)[:, 0]
        self.copies = np.clip(self.totals / sizes, 1, MOST_REPEATS)  # of a distinct row
        self.repeats = self.rows.weights * (self.copies * sizes / self.totals).repeat(sizes)
        self.n_emitted = 1 + tree.count_free(emission) / len(sets)  # a component's parameters
        self.leads = np.full(len(sets), -np.inf)  # the best merit of each set so far

    def run(self) -> list[Found | None]:
        """Return what was found for each data set, or None where that is degenerate."""
        K, sets = self.n_components, self.centred.sets
        if K == 2:  # one component needs no search, and its divisions include that of k-means
            single = self.centred.fitted(np.zeros(len(self.rows.X), np.int64))
            ends = self._divided(single, single.expect().log_likelihood, np.zeros(len(sets)))
        else:
            partitions = np.concatenate(list(map(self._clusterings, sets)), axis=None)
            ends = self._race(self._from_partitions(sets.repeat(N_CLUSTERINGS), partitions))
        if ends is None:
            return [None] * len(sets)
        self._accept_agreement(ends)
        n_starts, owners = np.bincount(ends.stack.sets, minlength=len(sets)), ends.stack.sets
        best = ends.take(ends.leaders())
        if K > 2:
            best = self._exchanged(best)
        n_agreeing = np.bincount(owners, ends.merits > self.leads[owners] - MARGIN)
        is_sound = (best.merits > -np.inf) & ~best.is_degenerate
        # An iteration costs far less here than in the fit's own loop, so leave that little to do.
        winners = StackRuns(best.stack)
        winners.settle(ROUNDS[-1])
        stack, found = winners.model.sorted(), dict[int, Found]()
        for member, own in enumerate(stack.sets.tolist()):
            if is_sound[member]:
                model = stack.member(member, self.templates[own])
                found[own] = Found(model, int(n_starts[own]), max(1, int(n_agreeing[own])), True)
        return [found.get(own) for own in range(len(sets))]

    def _accept_agreement(self, ends: Ends) -> None:
        """Where every maximum looks spurious, restore the merit of any that two starts reached."""
        sets = ends.stack.sets
        if not (is_open := (self.leads[sets] == -np.inf) & ~ends.is_degenerate).any():
            return
        reached = ends.stack.expect().log_likelihood
        order = np.lexsort((reached, sets))
        is_tie = (np.diff(sets[order]) == 0) & (np.diff(reached[order]) < MARGIN)
        agreeing = np.union1d(order[:-1][is_tie], order[1:][is_tie])
        agreeing = agreeing[is_open[agreeing]]
        ends.merits[agreeing] = reached[agreeing]
        np.maximum.at(self.leads, sets[agreeing], reached[agreeing])

    def _clusterings(self, own: int) -> np.ndarray:
        """Return partitions of one data set by k-means: some tight, and some rough and varied."""
        K, rng, clusterer = self.n_components, self.rngs[own], Clusterer(*self.samples[own])
        found = [
            clusterer.run(K, rng, n_iter=1, greedy=False) if i % 2 else clusterer.run(K, rng)
            for i in range(N_CLUSTERINGS)
        ]
        return np.array([labels for labels, _ in found])

    def _from_partitions(self, sets: np.ndarray, partitions: np.ndarray) -> MixtureStack:
        """Return a member for each of these sets, from partitions of their rows, end to end."""
        stack = self.centred.regrouped(sets, np.zeros(self.n_components, np.int64))
        return stack.fitted(partitions)

    def _exchanged(self, best: Ends) -> Ends:
        """Return each set's model after all the exchanges that pay."""
        K, improved = self.n_components, best
        for _ in range(2 * K):  # by when each component can have moved twice
            before = self.leads.copy()
            runs = StackRuns(improved.stack.with_each_removed())
            runs.iterate(CYCLE)
            smaller = Ends.of(runs)
            chosen = smaller.leaders(N_REMOVALS)
            smaller = smaller.take(chosen)
            n_handfuls = self._count_handfuls(improved.stack)[chosen // K]
            if (ends := self._divided(smaller.stack, smaller.merits, n_handfuls)) is None:
                break
            leaders = ends.leaders()
            leaders = leaders[ends.merits[leaders] > before[ends.stack.sets[leaders]] + MARGIN]
            if not len(leaders):
                break
            best = best.joined([improved := ends.take(leaders)])
        return best.take(best.leaders())

    def _divided(
        self, smaller: MixtureStack, merits: np.ndarray, n_handfuls: np.ndarray
    ) -> Ends | None:
        """Race every division of the members' components, if there is any.

        Among many rows a few always lie close together, and a component on them is a spurious
        maximum. So a model that has more than `n_handfuls` such components counts only if it gains
        more over `merits` than the closest rows would by chance.
        """
        K, sets = self.n_components, smaller.sets
        parents, partitions = self._divisions(smaller)
        if not len(parents):
            return None
        starts = self._from_partitions(sets[parents], partitions)
        hurdles = hurdle(self.n_emitted, self.totals / (K - 1), self.copies)
        bases = np.full(len(self.leads), -np.inf)
        np.maximum.at(bases, sets, merits)
        least, allowed = (bases + hurdles)[sets[parents]], n_handfuls[parents]

        def is_spurious(runs: StackRuns[MixtureStack]) -> np.ndarray:
            has_more = self._count_handfuls(runs.model) > allowed[runs.places]
            return has_more & (runs.objectives < least[runs.places])

        return self._race(starts, is_spurious)

    def _divisions(self, smaller: MixtureStack) -> tuple[np.ndarray, np.ndarray]:
        """Return partitions of the members' rows with one more part, and the member of each."""
        K, labels = smaller.n_components, smaller.choices()
        firsts, stops = self.rows.spans[smaller.sets].T
        sizes = stops - firsts
        parts = labels + (K * np.arange(len(sizes))).repeat(sizes)
        order, edges = grouped(parts, K * len(sizes))
        lumps = Lumps(self.rows.X, rows_of(firsts, sizes)[order], edges, self.repeats)
        uniforms = np.vstack([self.rngs[own].random((K, 2)) for own in smaller.sets.tolist()])
        gains, sides = lumps.divided(WAYS, uniforms, self.least)
        # The best of n centres gains log n by chance, and EM from such a spike would only drift.
        is_found, spike = gains > -np.inf, WAYS.index("by_spike")
        is_found[spike] = gains[spike] > np.log1p(np.diff(edges))
        chosen = lumps.distinct(sides, is_found, self.least)
        chosen = chosen[:, chosen[1].argsort(kind="stable")]
        partitions = kernels().refined_partitions(order, edges, sides.view(np.uint8), chosen, K)
        return chosen[1] // K, partitions

    def _count_handfuls(self, stack: MixtureStack) -> np.ndarray:
        """Return how many of each member's components have only a handful of rows."""
        shares = FEW_ROWS * self.n_emitted / self.totals[stack.sets, None]
        limits = np.minimum(shares, SMALL_SHARE / (self.n_components - 1))
        return np.count_nonzero(stack.hidden.weights <= limits, axis=1)

    def _race(
        self, starts: MixtureStack, is_spurious: Callable[[Any], np.ndarray] | None = None
    ) -> Ends:
        """Run each member until it settles, or gains too slowly to become its data set's best."""
        runs, stopped = StackRuns(starts), []
        for n_iter in range(CYCLE, ROUNDS[-1] + 1, CYCLE):
            before, histories = runs.objectives, runs.iterate(CYCLE)
            if n_iter == CYCLE:  # the large gains of the first steps say nothing of later ones
                before = histories[:, -2]
            note_search()
            ends, sets = Ends.of(runs), runs.model.sets
            hopes = HOPE * abs(runs.objectives - before)
            reachable = ends.merits + hopes
            if is_spurious:
                ends.merits[is_spurious(runs)] = -np.inf
            leads = self.leads.copy()
            np.maximum.at(leads, sets, ends.merits)
            goes_on = (hopes > MARGIN) & (reachable > leads[sets] - MARGIN) & (n_iter < ROUNDS[-1])
            if self.n_components == 2:  # no race follows, so a lone winner need not settle here
                is_alone = np.bincount(sets, goes_on)[sets] == 1
                goes_on &= ~(is_alone & (ends.merits > -np.inf) & (ends.merits >= leads[sets]))
            if len(done := (~goes_on).nonzero()[0]):
                stopped.append(ends.take(done))
                np.maximum.at(self.leads, sets[done], ends.merits[done])
            if not goes_on.any():
                break
            runs.keep(goes_on)
        return stopped[0].joined(stopped[1:])
