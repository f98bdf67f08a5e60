"""The default start: competing partitions, then split-merge moves, on a sample."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import scipy

from ..data import Dataset, read_frames
from ..em.loop import Run
from ..emissions import Gaussian
from ..emissions.base import Emission
from ..emissions.clustering import Clusterer, standardize
from ..emissions.members import cost, views
from ..exceptions import CollapseError
from ..inference.mixture import MixtureModel
from ..inference.model import row_work
from .halving import SuccessiveHalving
from .moves import from_partition, propose_merges, propose_splits, with_merges, with_splits

SAMPLE_WORK = 3e7  # vector operations in a pass over the sample
PASSES_PER_START = 15  # of the budget
PASSES_PER_PROPOSAL = 6
MOST_STARTS = 4
MANY_COMPONENTS = 40  # with more, the luck of a start evens out and only moves pay
PASSES_PER_MOVE = 20
MOVE_SHARE = 6  # at first, one component in so many is split
MOST_FAILURES = 6
SETTLING = 3  # iterations between the splits and the merges
GROWTH_ITERATIONS = 5


def sample_size(emission: Emission, n_components: int, frames: Dataset, factor: int = 1) -> int:
    """Return how many rows to search on: enough for rare clusters, where that is affordable."""
    affordable = SAMPLE_WORK / row_work(emission, n_components, frames)
    least = n_components * max(30, int(cost(emission, frames.n_features) ** 0.5 * 5))
    return int(max(least, min(affordable, factor * max(10_000, 2000 * n_components))))


def distinct(partitions: Iterable[np.ndarray], seen: set[bytes]) -> Iterator[np.ndarray]:
    """Yield the partitions that have not been seen under any numbering."""
    for labels in partitions:
        members = np.zeros(labels.max() + 1, np.int64)  # name each part by one of its rows
        members[labels] = np.arange(len(labels))
        key = members[labels].tobytes()
        if key not in seen:
            seen.add(key)
            yield labels


def best_matching(agreement: np.ndarray) -> np.ndarray:
    """Return the column for each row of a square table that maximises the total."""
    return scipy.optimize.linear_sum_assignment(agreement, maximize=True)[1]


class Search:
    """Looks for good mixtures of one family on a sample.

    Parameters
    ----------
    blank : Emission
        Prepared for the data; its parameters are ignored.
    n_components : int
    sample : Dataset
    rng : Generator
    """

    def __init__(
        self,
        blank: Emission,
        n_components: int,
        sample: Dataset,
        rng: np.random.Generator,
    ) -> None:
        self.blank, self.n_components, self.rng = blank, n_components, rng
        self.known = sample.labels
        self.sample = sample.replace(labels=None)
        self.halving = SuccessiveHalving(self.sample)
        self.views = views(blank, sample.values())

    def fitted(self, labels: np.ndarray, n_components: int | None = None) -> MixtureModel:
        """Return the mixture that fits a partition of the sample."""
        size = n_components or self.n_components
        return from_partition(self.blank, self.sample, labels, size)

    def clusterer(self, view: int = 0, labels: np.ndarray | None = None) -> Clusterer:
        """Return k-means on one of the emission's views."""
        return Clusterer(self.views[view], self.sample.weights, labels)

    def simple(self, method: str) -> MixtureModel:
        """Return a single start, by one of scikit-learn's methods."""
        K, n = self.n_components, len(self.sample)
        if method == "random":
            return self.fitted(self.rng.permutation(n) % K)
        if method == "random_from_data":
            points = standardize(self.views[0])
            return self.fitted(nearest(points, points[self.rng.permutation(n)[:K]]))
        return self.fitted(self.clusterer().run(K, self.rng, 50 if method == "kmeans" else 0)[0])

    def around(self, centres: np.ndarray) -> MixtureModel:
        """Return the mixture that gives each row to the nearest of these points."""
        points = standardize(np.vstack([centres, self.sample.values()]))
        return self.fitted(nearest(points[len(centres) :], points[: len(centres)]))

    def best(self) -> MixtureModel:
        """Return the best mixture that the budget allows."""
        K, halving, rng = self.n_components, self.halving, self.rng
        if K == 1:
            return self.fitted(np.zeros(len(self.sample), np.int64))
        seen: set[bytes] = set()
        first = self.clusterer()
        models = [self.fitted(labels) for labels in distinct([first.run(K, rng)[0]], seen)]
        n_starts = int(min(MOST_STARTS, halving.passes_left(models[0]) / PASSES_PER_START))
        n_starts = n_starts if K <= MANY_COMPONENTS else 1
        others = itertools.islice(self._partitions(first), max(0, n_starts - 1))
        best = halving.winner(models + list(map(self.fitted, distinct(others, seen))))

        if halving.passes_left(best.model) > 2 * PASSES_PER_START:
            # The columns' spread within clusters is a better scale than their whole spread.
            rescaled = self.clusterer(0, best.model.choices(self.sample))
            again = (rescaled.run(K, rng)[0] for _ in range(n_starts // 3))
            best = halving.winner(map(self.fitted, distinct(again, seen)), best)
        return self._improve(best).model

    def _partitions(self, first: Clusterer) -> Iterator[np.ndarray]:
        """Yield ever more varied partitions."""
        K, rng = self.n_components, self.rng
        yield first.run(K, rng, greedy=False)[0]
        for view in range(1, min(4, len(self.views))):
            yield self.clusterer(view).run(K, rng)[0]
        while True:
            # A random stretch of the axes lets k-means see clusters that are not round.
            stretched = first.points @ rng.standard_normal((first.points.shape[1], min(K, 3)))
            yield Clusterer(stretched, self.sample.weights).run(K, rng)[0]
            yield first.run(K, rng, n_iter=1, greedy=False)[0]
            yield first.run(K, rng)[0]

    def _improve(self, best: Run) -> Run:
        """Split a few components, let the mixture adjust, and merge as many; while that pays."""
        halving, K = self.halving, self.n_components
        count, n_failures, splits = min(K // 2, 1 + K // MOVE_SHARE), 0, None
        while (
            n_failures < min(K, MOST_FAILURES) and halving.passes_left(best.model) > PASSES_PER_MOVE
        ):
            model = best.model
            n_proposals = 2 if splits is None else 1  # splits are kept until a move succeeds
            halving.work_left -= n_proposals * PASSES_PER_PROPOSAL * halving.pass_work(model)
            incumbent = best
            try:
                if splits is None:
                    splits = propose_splits(model, self.sample, self.views[0], self.rng)
                    queue = np.argsort(-splits.gains, kind="stable")
                larger = self._settled(with_splits(model, splits, queue[:count]), SETTLING)
                moved = with_merges(larger, propose_merges(larger, self.sample, self.rng), count)
                best = halving.winner([moved] if moved else [], best)
            except CollapseError:
                break
            if best is not incumbent:
                n_failures, splits = 0, None
            elif count > 1:
                count //= 2
            else:  # try the next most promising split
                n_failures, queue = n_failures + 1, np.roll(queue, -1)
        return best

    def _settled(self, model: MixtureModel, n_iter: int) -> MixtureModel:
        run = Run(model, self.sample)
        self.halving.advance(run, n_iter)
        return run.model

    def grown(self, model: MixtureModel | None = None) -> MixtureModel:
        """Split components, those that gain most first, until there are enough."""
        model = model or self.fitted(np.zeros(len(self.sample), np.int64), 1)
        while (size := model.n_components) < self.n_components:
            splits = propose_splits(model, self.sample, self.views[0], self.rng)
            n_splits = min((size + 1) // 2, self.n_components - size)
            chosen = np.argsort(-splits.gains, kind="stable")[:n_splits]
            model = self._settled(with_splits(model, splits, chosen), GROWTH_ITERATIONS)
        return model

    def labelled_partitions(self, labels: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
        """Reconcile a partition that was found without the known labels with them.

        Return it renumbered to agree best, and a rival that grows from the labelled rows.
        """
        K, known = self.n_components, self.known
        assert known is not None
        is_known = known >= 0
        allowed = known[is_known, None] == groups
        agreement = np.eye(K)[labels[is_known]].T @ allowed
        renumbered = best_matching(agreement)[labels]

        # The rival's centres come from the labelled rows, or for a label without any, as found.
        points, seeded = standardize(self.views[0]), renumbered.copy()
        for label in np.unique(known[is_known]):
            rows, members = np.flatnonzero(known == label), np.flatnonzero(groups == label)
            within = Clusterer(points[rows], None).best_of(3, len(members), self.rng)
            seeded[rows] = members[within]
        is_seed = is_known | ~np.isin(groups, known)[seeded]
        centres = [points[is_seed & (seeded == k)] for k in range(K)]
        centres = [rows.mean(axis=0) if len(rows) else self.rng.choice(points) for rows in centres]
        grown = np.where(is_known, seeded, nearest(points, np.array(centres)))
        is_wrong = is_known & (groups[renumbered] != known)
        return [np.where(is_wrong, seeded, renumbered), grown]


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of each point's nearest centre."""
    spheres = Gaussian("diag", means=centres, covariances=np.ones(centres.shape))
    model = MixtureModel.of(np.ones(len(centres)), spheres)
    return model.choices(read_frames(points))
