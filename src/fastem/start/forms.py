"""One search for small Gaussian mixtures of many covariance forms and every number of components.

A mixture of K components starts from k-means, and from the mixture of K - 1 with one component
split in two. Each form then tries the other forms' best partitions. Lastly, each K tries the
mixture of K + 1 with one component removed. All the starts for one K run together, as one stack.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data import Dataset
from ..em.progress import note_search
from ..emissions.clustering import Clusterer
from ..emissions.gaussian import Gaussian
from ..inference.forms import FormStack
from ..inference.stack_runs import StackRuns
from .partitions import partition_key
from .together import Ends, distinct_rows

# For each round: its iterations, and how many starts of each form are kept. These were chosen on
# six data sets of 100 to 300 rows, where the fits beat mclust's by 4 to 19 nats on average, in
# about the same time.
ROUNDS = (3, 2), (6, 1)
N_AXES = 2  # a component is cut across each of its N_AXES longest principal axes
N_CLUSTERINGS = 2


def search_forms(
    gaussians: Sequence[Gaussian], data: Dataset, most: int, rng: np.random.Generator
) -> list[FormStack]:
    """Return the stacks of 1 to `most` components, with a member for each prepared Gaussian."""
    X, weights = distinct_rows(data)
    single, clusterer = FormStack.of_one_component(gaussians, X, weights), Clusterer(X, weights)
    deviations, stacks = np.maximum(X.std(axis=0), 1e-150), [single]

    def from_partitions(partitions: list[np.ndarray], K: int) -> FormStack:
        kinds = list({partition_key(labels): labels for labels in partitions}.values())
        stack = single.regrouped(single.sets.repeat(len(kinds)), np.zeros(K, np.int64))
        return stack.fitted(np.tile(np.concatenate(kinds), len(single)))

    for K in range(2, most + 1):
        clusterings = [clusterer.run(K, rng)[0] for _ in range(N_CLUSTERINGS)]
        own = _raced(_splits(stacks[-1], deviations), from_partitions(clusterings, K))
        stacks.append(_raced(own, from_partitions(np.split(own.choices(), len(own)), K)))
    for K in range(most - 1, 1, -1):
        stacks[K - 1] = _raced(stacks[K - 1], stacks[K].with_each_removed())
    return stacks


def _splits(stack: FormStack, deviations: np.ndarray) -> FormStack:
    """Return a member for each component and each of its axes, in which it is cut in two."""
    K, moments = stack.n_components, stack.expect().emission
    scatter = moments.second / np.maximum(moments.counts, 1e-300)[:, None, None]
    values, vectors = np.linalg.eigh(scatter / np.outer(deviations, deviations))
    # The halves of a Gaussian have their means this far from the cut.
    steps = (np.sqrt(2 / np.pi * abs(values))[:, :, None] * vectors.mT * deviations)[:, -N_AXES:]
    members, parents = np.divmod(np.arange(len(steps)).repeat(steps.shape[1]), K)
    kept = np.column_stack([np.tile(np.arange(K), (len(parents), 1)), parents])
    larger: Any = stack.regrouped(members, kept)
    weights, each = stack.hidden.weights[members[:, None], kept], np.arange(len(parents))
    means = larger.emission.means.reshape(len(each), K + 1, -1).copy()
    for half, sign in (parents, 1), (K, -1):
        weights[each, half] /= 2
        means[each, half] += sign * steps.reshape(len(each), -1)
    return larger.with_arrays(
        {"hidden.weights": weights, "emission.means": means.reshape(weights.size, -1)}
    )


def _raced(first: FormStack, second: FormStack) -> FormStack:
    """Return the best of each form's members, in the order of the forms."""
    starts = first.joined([second])
    for n_iter, n_kept in ROUNDS:
        runs = StackRuns(starts, accelerate=False)
        runs.iterate(n_iter)
        note_search()
        starts = runs.model.take(Ends.of(runs).leaders(n_kept))
    return starts
