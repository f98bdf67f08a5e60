"""The independent starts of a mixture, which are partitions of a sample of its rows."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import scipy

from ..data import Dataset, read_frames
from ..emissions import Gaussian
from ..emissions.base import Emission
from ..emissions.clustering import Clusterer, standardize
from ..emissions.members import views
from ..inference.mixture import MixtureModel
from ..inference.model import Latent, LatentModel, row_work
from .climbing import BRIEF
from .effort import ITERATION_OVERHEAD
from .partitions import fit_partition, partition_key, without_order

LARGEST_BRACKET = 4  # starts; so many cost about as much as the exchanges that follow them


def best_matching(agreement: np.ndarray) -> np.ndarray:
    """Return the column for each row of a square table that maximises the total."""
    return scipy.optimize.linear_sum_assignment(agreement, maximize=True)[1]


class MixtureStarts:
    """Makes starts for mixtures of one family on a sample.

    Parameters
    ----------
    blank : Emission
        Prepared for the data; its parameters are ignored.
    n_components : int
    sample : Dataset
    rng : Generator
    """

    def __init__(
        self, blank: Emission, n_components: int, sample: Dataset, rng: np.random.Generator
    ) -> None:
        self.blank, self.n_components, self.rng = blank, n_components, rng
        self.known = sample.labels
        self.sample = sample.replace(labels=None)
        self.views = views(blank, sample.values())

    def brackets(self, budget: float) -> Iterator[list[LatentModel] | int]:
        """Yield ever more varied starts, or the index of an earlier one that is the same.

        The first bracket holds several starts, if they cost little beside the budget.
        """
        work = row_work(self.blank, self.n_components, self.sample) * len(self.sample)
        size = int(
            np.clip(budget / (BRIEF[-1] * (ITERATION_OVERHEAD + 4 * work)), 1, LARGEST_BRACKET)
        )
        partitions, seen = self.partitions(), dict[bytes, int]()
        for index in itertools.count():
            drawn = itertools.islice(partitions, 1 if index else size)
            keyed = {partition_key(labels): labels for labels in drawn}
            first = min(seen.setdefault(key, index) for key in keyed)
            yield list(map(self.fitted, keyed.values())) if first == index else first

    def partitions(self) -> Iterator[np.ndarray]:
        """Yield partitions without end. Those that follow each other are of different kinds."""
        K, rng, first = self.n_components, self.rng, self.clusterer()
        others = functools.cache(self.clusterer)
        while True:
            yield first.run(K, rng)[0]
            yield first.run(K, rng, n_iter=1, greedy=False)[0]
            for view in range(1, min(LARGEST_BRACKET, len(self.views))):
                yield others(view).run(K, rng)[0]
            yield self.leaning(first)
            # A random stretch of the axes lets k-means see clusters that are not round.
            stretched = first.points @ rng.standard_normal((first.points.shape[1], min(K, 3)))
            yield Clusterer(stretched, self.sample.weights).run(K, rng)[0]
            yield self.leaning(first)

    def leaning(self, clusterer: Clusterer) -> np.ndarray:
        """Return random parts that overlap, each of which leans in a direction of its own."""
        points, K = clusterer.points, self.n_components
        leanings = self.rng.standard_normal((points.shape[1], K)) / points.shape[1] ** 0.5
        noise = self.rng.gumbel(size=(len(points), K))[clusterer.ranks]
        return (np.einsum("nj,jk->nk", points, leanings) + noise).argmax(axis=1)

    def fitted(self, labels: np.ndarray, n_components: int | None = None) -> LatentModel:
        """Return the mixture that fits a partition of the sample."""
        return fit_partition(self.blank, self.sample, labels, n_components or self.n_components)

    def clusterer(self, view: int = 0) -> Clusterer:
        """Return k-means on one of the emission's views."""
        return Clusterer(self.views[view], self.sample.weights)

    def simple(self, method: str) -> LatentModel:
        """Return a single start, by one of scikit-learn's methods."""
        K, n = self.n_components, len(self.sample)
        if method == "random":
            return self.fitted(self.rng.permutation(n) % K)
        if method == "random_from_data":
            points = standardize(self.views[0])
            return self.fitted(nearest(points, points[self.rng.permutation(n)[:K]]))
        return self.fitted(self.clusterer().run(K, self.rng, 50 if method == "kmeans" else 0)[0])

    def around(self, centres: np.ndarray) -> LatentModel:
        """Return the mixture that gives each row to the nearest of these points."""
        points = standardize(np.vstack([centres, self.sample.values()]))
        return self.fitted(nearest(points[len(centres) :], points[: len(centres)]))

    def numbering(self, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return the number for each part, (K,), that agrees best with the known labels."""
        assert self.known is not None
        is_known = self.known >= 0
        allowed = self.known[is_known, None] == groups
        return best_matching(np.eye(self.n_components)[labels[is_known]].T @ allowed)

    def matched(self, found: Latent, template: LatentModel, weights: np.ndarray | None) -> Latent:
        """Return the model in the order that suits the template's parameters and these weights."""
        K, sample, given = self.n_components, self.sample, template.emission.arrays()
        if not given and (weights is None or not np.ptp(weights)):
            return found
        owners = without_order(found).smoothed().choices(sample)
        fits = np.zeros((K, K))  # of each cluster, in each place
        if weights is not None:
            fits += np.outer(np.bincount(owners, sample.weights, K), np.log(weights + 1e-300))
        for k in range(K if given else 0):
            alike = found.emission.with_arrays({n: a[np.full(K, k)] for n, a in given.items()})
            scores = alike.log_prob(sample.values())[np.arange(len(sample)), owners].clip(-1e10)
            fits[:, k] += np.bincount(owners, scores * sample.item_weights / sample.weight_scale, K)
        return found.permuted(np.argsort(best_matching(fits)))

    def labelled_partitions(self, labels: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
        """Reconcile a partition that was found without the known labels with them.

        Return it renumbered to agree best, and a rival that grows from the labelled rows.
        """
        K, known = self.n_components, self.known
        assert known is not None
        is_known = known >= 0
        renumbered = self.numbering(labels, groups)[labels]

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
