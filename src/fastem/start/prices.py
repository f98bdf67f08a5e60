"""Prices of moves: the log-likelihood gained by splitting a component or lost by removing it."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..data.dataset import Index
from ..em.loop import Run
from ..em.statistics import Statistics
from ..emissions.base import Emission
from ..emissions.members import collapse, rounded
from ..inference.model import row_work
from ..parameters import tree
from .contrasts import discriminant_axes
from .divisions import Lumps, Way
from .effort import ITERATION_OVERHEAD
from .partitions import fit_partition, grouped, without_order

# These were chosen on the first hundred problems of benchmarks/truth.py.
LOCAL_ITERATIONS, THOROUGH_ITERATIONS = 4, 12
STACK_VALUES = 1 << 19  # values of rows and parameters in one stack, which then fits the cache
# A half is small if it has at most SMALL_SHARE of its parent's rows, and at most FEW_ROWS rows per
# parameter.
SMALL_SHARE, FEW_ROWS = 0.2, 5
MOST_REPEATS = 4  # the most copies made of a weighted row, on average
# Each kind of move is priced for LEAST_PRICED components, or one in PRICED_SHARE if that is more.
LEAST_PRICED, PRICED_SHARE = 3, 6
N_NEIGHBOURS = 2  # for mergers; the nearest may be a wide component that lies over all the others


Part = tuple[np.ndarray, np.ndarray]  # some rows, and which of them start in a second component


class Local(NamedTuple):
    """One or two components that were fitted to some of the rows alone.

    Attributes
    ----------
    emission : Emission
        An emission that holds these components, and possibly others.
    components : ndarray of shape (1,) or (2,)
        Their indices in `emission`, with the heavier first.
    flows : ndarray of shape (1, 1) or (2, 2)
        The joint probabilities of a row's component and the next row's.
    log_likelihood : float
    excess : float
        The sum, over the components, of their rows' mean excess weight.
    """

    emission: Emission
    components: np.ndarray
    flows: np.ndarray
    log_likelihood: float
    excess: float


class Split(NamedTuple):
    """Two halves that can replace a component."""

    gain: float
    parent: int
    halves: Local


class Removal(NamedTuple):
    """The removal of a component, whose rows go to `heir`. The heir may be refitted as `merged`."""

    loss: float
    gone: int
    heir: int
    merged: Local | None


class Pricer:
    """Prices moves on a sample, each by a few iterations on just the rows that it concerns.

    Parameters
    ----------
    run : Run
        A run of a mixture or an HMM on the sample.
    view : ndarray of shape (n, d)
        The rows' coordinates.
    excess : ndarray of shape (n_items,)
        How much of each item's weight stands for others that are not in the sample. A fit to
        the sample overstates its gain by half of this for each parameter, which is taken off.
    rng : Generator
    """

    def __init__(
        self, run: Run, view: np.ndarray, excess: np.ndarray, rng: np.random.Generator
    ) -> None:
        model, sample = run.model, run.data
        if model.work(sample) > ITERATION_OVERHEAD:
            sample = rounded(model.emission, sample)
        self.model, self.sample, self.view, self.rng = model, sample, view, rng
        K = model.n_components
        self.items = np.repeat(np.arange(sample.n_items), sample.sizes)
        self.weights, self.excess = sample.item_weights[self.items], excess[self.items]
        self.usual_excess = None if np.ptp(excess) else excess[0]  # of a uniform sample
        self.shared = [name for name, kind in tree.kinds(model.emission).items() if kind.is_shared]
        self.n_priced = max(LEAST_PRICED, K // PRICED_SHARE)
        self.n_parameters = model.n_parameters / K
        self.n_emitted = 1 + tree.count_free(model.emission) / K
        self.chance = self.n_parameters * sample.nat  # about what a component gains on noise

        weigh = self._weigh_rows if sample.lengths is None else self._weigh_frames
        self.owners, own, self.heirs, self.losses, self.overlaps = weigh()
        # What each component owes to a collapse, or to overfitting the sample.
        self.unearned = _collapse_penalties(model.emission, run.statistics)
        self.unearned += self.n_parameters * self._mean_excess(self.owners, slice(None), K) / 2
        self.surprise = -own
        self.order, self.edges = grouped(self.owners, K)
        self.rows = np.split(self.order, self.edges[1:-1])

    def _scores(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield blocks of rows, each with its finite log p(row, component), (n, K)."""
        mixture = without_order(self.model)
        for rows in self.sample.spans(8 * mixture.n_components):  # blocks that fit the cache
            scores = mixture.log_joint(self.sample.values(rows))
            yield rows, np.maximum(scores, -1e10, out=scores)

    def _weigh_rows(self) -> tuple[np.ndarray, ...]:
        """Return each row's owner and its score, and each component's heir and loss if deleted.

        The last array, (K, K), is the share of each component's rows that each other might take.
        An owner is drawn from the row's posterior. Only such a draw gives a sound component rows
        that look like its own. Any other makes it look skewed, and worth a split.
        """
        K, weights = self.model.n_components, self.weights
        places, (of_first, of_second, share, own) = self.model.contest(self.sample, self.rng)
        first, second, owners = places
        losses = np.bincount(first, weights * of_first, K)
        losses += np.bincount(second, weights * of_second, K)
        rivals = np.where(owners == first, second, first)
        votes = np.bincount(owners * K + rivals, weights, K * K).reshape(K, K)
        np.fill_diagonal(votes, -1)
        shared = np.bincount(first * K + second, weights * share, K * K).reshape(K, K)
        overlaps = (shared + shared.T) / (np.bincount(owners, weights, K)[:, None] + 1e-300)
        return owners, own, votes.argmax(axis=1), losses, overlaps

    def _weigh_frames(self) -> tuple[np.ndarray, ...]:
        """Do the same for an HMM, in which a single heir must take over a state's stretches."""
        K, path = self.model.n_components, self.model.drawn_path(self.sample, self.rng)
        losses, own = self._handovers(path)
        counts = np.bincount(path, self.weights, K)[:, None] + 1e-300
        overlaps = scipy.special.expit(-losses / counts)
        return path, own, losses.argmin(axis=1), losses.min(axis=1), overlaps

    def _handovers(self, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what each component's rows lose under each other, (K, K), and their scores."""
        K = self.model.n_components
        totals, own = np.zeros((K, K)), np.empty(len(owners))
        for rows, scores in self._scores():
            places = owners[rows], np.arange(n := len(scores))
            totals += scipy.sparse.csr_array((self.weights[rows], places), (K, n)) @ scores
            own[rows] = scores.T[places]
        losses = totals.diagonal()[:, None] - totals
        np.fill_diagonal(losses, np.inf)
        return losses, own

    def splits(self, ways: Sequence[Way], is_thorough: bool = False) -> list[Split]:
        """Return the most promising splits, with the best first.

        With `is_thorough`, try all components, with more iterations, also along the axes that
        separate the components, and around fainter spikes.
        """
        views, n_priced, n_iter = [self.view], self.n_priced, LOCAL_ITERATIONS
        if is_thorough:
            n_priced, n_iter = self.model.n_components, THOROUGH_ITERATIONS
            ways = (*ways, "by_crowding")
            if (axes := discriminant_axes(self.view, self.owners)) is not None:
                views.insert(0, axes)
        divisions = self._divisions(ways, views, n_priced)
        parents = sorted({k for k, _ in divisions})
        parts = [(self.rows[k], is_parted) for k, is_parted in divisions]
        undivided = [_undivided(self.rows[k]) for k in parents]
        if self.shared:  # a split shrinks shared parameters, so each fit gets its own
            fits = [*self._fitted(parts, n_iter, 2), *self._fitted(undivided, n_iter, 1)]
        else:
            fits = list(self._fitted(parts + undivided, n_iter))
        wholes = dict(zip(parents, fits[len(parts) :], strict=True))
        # A split was both chosen and fitted on the sample, so subtract twice the usual overfitting.
        splits = [
            Split(self._advantage(halves, wholes[k], 1), k, halves)
            for (k, _), halves in zip(divisions, fits, strict=False)
            if len(halves.components) == 2
        ]
        return sorted(filter(self._is_sound, splits), key=lambda split: -split.gain)

    def _is_sound(self, split: Split) -> bool:
        """Return False for a handful of rows that may lie close together by chance.

        Among many rows some always do, and a component on them is a spurious maximum. So the gain
        must exceed a penalty for picking a few rows out of many.
        """
        rows, share = self.rows[split.parent], split.halves.flows[1].sum()
        n_rows = self.weights[rows].sum()
        if share > SMALL_SHARE or share * n_rows > FEW_ROWS * self.n_emitted:
            return True
        if split.halves.flows[1, 1] > split.halves.flows[1, 0]:
            return True  # the frames come in stays, and the chain has paid for picking those
        n_copies = (n_rows - self.excess[rows].sum()) / len(np.unique(self.surprise[rows]))
        return split.gain > hurdle(self.n_emitted, n_rows, n_copies)

    def twins(self) -> Split:
        """Return two copies of the largest component, for when none can be divided."""
        k = int(np.bincount(self.owners, self.weights).argmax())
        return Split(
            0, k, Local(self.model.emission, np.array([k, k]), np.full((2, 2), 0.25), 0, 0)
        )

    def removals(self, n_wanted: int = 0, is_thorough: bool = False) -> list[Removal]:
        """Return the deletions and mergers that lose least, with the cheapest first.

        With `is_thorough`, try merging every component with its nearest neighbours. A piece of a
        cluster may be costly to delete, but cheap to merge.
        """
        removals, parts = self._deletions(2 * max(n_wanted, self.n_priced)), []
        occupied = [k for k, rows in enumerate(self.rows) if len(rows)]
        pairs = [(r.gone, r.heir) for r in removals if len(self.rows[r.gone])]
        if is_thorough:
            nearest = self._handovers(self.owners)[0].argsort(axis=1)[:, :N_NEIGHBOURS]
            pairs += [(k, int(j)) for k in occupied for j in (self.heirs[k], *nearest[k]) if j != k]
        pairs = sorted({(min(pair), max(pair)) for pair in pairs})
        # Try all pairs, as two halves of one cluster need not be each other's heirs.
        if len(occupied) <= LEAST_PRICED + 1:
            pairs = list(itertools.combinations(occupied, 2))
        for a, b in pairs:
            rows = np.sort(np.concatenate([self.rows[a], self.rows[b]]))
            parts += [(rows, self.owners[rows] == b), _undivided(rows)]
        fits = list(self._fitted(parts, LOCAL_ITERATIONS))
        for (a, b), apart, merged in zip(pairs, fits[::2], fits[1::2], strict=True):
            removals.append(Removal(self._advantage(apart, merged, 0.5), a, b, merged))
        return sorted(removals, key=lambda removal: removal.loss)

    def mergers(self, groups: Sequence[Sequence[int]]) -> Iterator[list[Removal]]:
        """Yield the removals, without prices, that make one component of each group."""
        owned = [np.flatnonzero(np.isin(self.owners, group)) for group in groups]
        fits = self._fitted([_undivided(rows) for rows in owned if len(rows)], LOCAL_ITERATIONS)
        for (heir, *others), rows in zip(groups, owned, strict=True):
            merged = next(fits) if len(rows) else None
            yield [Removal(0, gone, heir, merged) for gone in others]

    def _advantage(self, two: Local, one: Local, optimism: float) -> float:
        excess = max(two.excess - one.excess, 0)
        return two.log_likelihood - one.log_likelihood - optimism * self.n_parameters * excess

    def _divisions(
        self, ways: Sequence[Way], views: Sequence[np.ndarray], n_priced: int
    ) -> list[tuple[int, np.ndarray]]:
        """Return the most promising components for each way of dividing, and the parted rows."""
        lumps = Lumps(self.view, self.order, self.edges, self._repeats(), self.surprise)
        found = [lumps._replace(points=view).divided_in_any_way(ways, self.rng) for view in views]
        gains, sides = map(np.vstack, zip(*found, strict=True))
        # Rank both ways: by chance, the total gain favours large components, and the gain per row
        # favours small ones.
        sizes = np.bincount(self.owners, lumps.weights, len(self.rows)) + 1e-300
        ranks = np.argsort([-gains, -gains / sizes], kind="stable").argsort().min(axis=0)
        chosen = lumps.distinct(sides, (ranks < n_priced) & (gains > -np.inf))
        return [(k, sides[way, self.edges[k] : self.edges[k + 1]]) for way, k in chosen.T.tolist()]

    def _repeats(self) -> np.ndarray | None:
        """Return how many rows each row counts for in the divisions, if they have weights."""
        if self.sample.weights is None or self.sample.lengths is not None:
            return None
        weights = self.weights - self.excess
        return np.maximum(weights / max(weights.min(), weights.mean() / MOST_REPEATS, 1e-300), 1)

    def _deletions(self, count: int) -> list[Removal]:
        """Return the deletions that lose least if the other components are not refitted."""
        losses = self.losses - self.unearned
        cheapest = np.argsort(losses, kind="stable")[:count].tolist()
        return [Removal(losses[k], k, int(self.heirs[k]), None) for k in cheapest]

    def _fitted(
        self, parts: Sequence[Part], n_iter: int, n_tied: int | None = None
    ) -> Iterator[Local]:
        """Fit each set of rows, several at a time where that is faster.

        Shared parameters are frozen. With `n_tied`, each group of that many components fits its
        own.
        """
        work = row_work(self.model.emission, 2, self.sample)
        kernel = self.model.scorer(self.sample).kernel
        is_stackable = self.sample.lengths is None and kernel.scores_ranges
        first = n_rows = 0
        for stop, (rows, _) in enumerate(parts, 1):
            n_rows += len(rows)
            if is_stackable:
                n_values = n_rows * self.sample.n_features + 2 * (stop - first) * self.n_parameters
                is_full = n_values > STACK_VALUES
            else:
                is_full = n_rows * (stop - first) * work > ITERATION_OVERHEAD
            if stop == len(parts) or is_full:
                yield from self._fitted_together(parts[first:stop], n_iter, n_tied)
                first, n_rows = stop, 0

    def _fitted_together(
        self, parts: Sequence[Part], n_iter: int, n_tied: int | None
    ) -> Iterator[Local]:
        """Fit all the sets of rows as one model, with labels that tie each to its components."""
        rows, sides = map(np.concatenate, zip(*parts, strict=True))
        sizes = np.array([1 + (0 < np.count_nonzero(side) < len(side)) for _, side in parts])
        counts, firsts = np.array([len(own) for own, _ in parts]), sizes.cumsum() - sizes
        part_of = np.arange(len(parts)).repeat(counts)
        labels = firsts.repeat(counts) + (sides & (sizes > 1).repeat(counts))
        items, lengths, edges = rows, None, counts.cumsum() - counts
        if self.sample.lengths is not None:  # a part's frames of one sequence follow each other
            items = self.items[rows]
            heads = np.flatnonzero(np.diff(items, prepend=-1) | np.diff(part_of, prepend=-1))
            items, lengths = items[heads], np.diff(heads, append=len(rows))
            edges = heads.searchsorted(edges)
        data = self.sample.select(rows, items, lengths)
        like = self.model.emission
        model = fit_partition(
            like._tied_within(n_tied) if n_tied else like, data, labels, sizes.sum()
        )
        groups, data = np.repeat(np.arange(len(parts)), sizes), data.replace(labels=part_of)
        emission = model.emission if n_tied else _holding(model.emission, like, self.shared)
        model = model.replace(emission=emission, groups=groups)
        for _ in range(n_iter):
            model = model.maximize(statistics := model.expect(data, recount=False))

        # An item's score includes the log-probability of its part, which is irrelevant: remove it.
        entering = model.point.weights if lengths is None else model.point.startprob
        weights, shares = data.item_weights, np.bincount(groups, entering)
        totals = np.add.reduceat(weights * model.item_scores(data), edges)
        totals -= np.add.reduceat(weights, edges) * np.log(shares)
        totals -= np.bincount(groups, _collapse_penalties(model.emission, statistics))
        excess = np.bincount(groups, self._mean_excess(labels, rows, len(groups)))
        held = statistics.counts
        flows = np.outer(held, held) if lengths is None else statistics.transitions
        for first, size, total, own in zip(firsts.tolist(), sizes, totals, excess, strict=True):
            span, step = (
                slice(first, first + size),
                -1 if held[first] < held[first + size - 1] else 1,
            )
            within = flows[span, span][::step, ::step] + 1e-300
            members = np.arange(first, first + size)[::step]
            yield Local(model.emission, members, within / within.sum(), total, own)

    def _mean_excess(self, labels: np.ndarray, rows: Index, size: int) -> np.ndarray:
        """Return the mean excess weight of the rows that have each label, (size,)."""
        if self.usual_excess is not None:
            return np.full(size, self.usual_excess)
        weights = self.weights[rows]
        totals = np.bincount(labels, weights * self.excess[rows], size)
        return totals / (np.bincount(labels, weights, size) + 1e-300)


def hurdle(n_parameters: float, n_rows: Any, n_copies: Any) -> Any:
    """Return what a component on a handful of rows, picked out of `n_rows`, may gain by chance.

    Copies of each row multiply that. The factor is capped, as many copies are a sign of rounding,
    which the variance floor handles.
    """
    return (n_parameters + FEW_ROWS * np.log(n_rows + 1)) * np.clip(n_copies, 1, MOST_REPEATS)


def _undivided(rows: np.ndarray) -> Part:
    return rows, np.zeros(len(rows), bool)


def _collapse_penalties(emission: Emission, statistics: Statistics) -> np.ndarray:
    """Return each component's share, (K,), of the log-likelihood that is due to collapse."""
    if (found := collapse(emission, statistics.emission)) is None:
        return np.zeros(len(statistics.counts))
    shares = found.flatness[:-1].sum(axis=1) * statistics.counts
    return found.penalty * shares / max(shares.sum(), 1e-300)


def _holding(emission: Emission, like: Emission, shared: Sequence[str]) -> Emission:
    """Return the emission with the shared parameters frozen at those of another."""
    K = emission.n_components
    if not shared:
        return emission
    arrays = tree.take(like, np.zeros(K, int)).arrays()
    held = emission.with_arrays({name: arrays[name] for name in shared})
    return tree.freeze(held, {name: np.ones(K, bool) for name in shared})
