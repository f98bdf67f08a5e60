"""Initialisation for fits with covariates on the hidden states, groups of rows, or inexact values.

The ordinary search ignores all of these, and gives the first start. It misses components that
differ only in them, so further starts come from partitions that use them.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..data import Dataset
from ..data.sampling import subsample
from ..em.loop import Run
from ..emissions.base import Emission
from ..emissions.clustering import Clusterer, standardize
from ..emissions.stand_ins import as_exact
from ..hidden.chain import Chain
from ..hidden.stays import SemiMarkovChain
from ..inference.model import LatentModel
from ..inference.truncated import TruncatedMixtureModel
from ..parameters import tree
from ..start.climbing import BRIEF, Runner
from ..start.effort import SCARCE_BUDGET, budget, sample_size
from ..start.hmm import SAMPLE_FACTOR
from ..start.mixture_starts import MixtureStarts
from ..start.partitions import chain_from_path, opened
from ..start.plan import Found, Plan, is_labelled
from ..start.search import MOST_STARTS, Search

Extend = Callable[[Any], LatentModel]


class Multistart(Search):
    """A search without splits and merges, whose estimated gains ignore covariates and groups."""

    def improved(self, run: Run, rival: Run | None = None) -> Run:
        return self.advance(run, rival)

    def relaxed(self, run: Run) -> Run:
        return run


def conditional_plan(plan: Plan, template: LatentModel, extend: Extend, raw: Dataset) -> Plan:
    """Extend the plan of a plain model, which has no covariates or groups, to the full model.

    Parameters
    ----------
    plan : Plan
        For the `template`, which has no gates and takes no notice of groups. Its data have them.
    template : LatentModel
    extend : callable
        Gives a plain model its gates, and makes it of the kind that the data need.
    raw : Dataset
        The user's data. If they are inexact, `plan` was made for exact stand-ins.
    """
    searches: list[Found] = []
    data = plan.data.replace(dtype=np.float64)
    if raw.is_inexact:
        # The floors follow the values that were seen, wherever a column has some.
        seen = as_exact(template.emission, raw, ~(raw.ranges[0] < raw.ranges[1]))
        measured = template.emission.prepare(seen, template.n_components)
        data = template.replace(emission=measured).arrange(raw)
        extend = functools.partial(_remeasured, extend, measured)
    is_left_to_right = isinstance(template.point, Chain) and template.point.arcs.is_left_to_right
    is_open = template.n_components > 1 and not is_labelled(data) and not is_left_to_right
    is_open &= not isinstance(template.point, SemiMarkovChain)  # which has had a search of its own

    def start(rng: np.random.Generator) -> LatentModel:
        plain: Any = plan.start(rng)
        if not (plan.is_random and is_open):
            searches.extend(plan.searches[-1:])
            return extend(plain)
        # In 66 simulated problems, no further start ever beat an optimum that was clear at once.
        is_clear = any(own.is_sure and own.n_starts == 1 for own in plan.searches[-1:])
        is_clear &= raw.bounds is None and not isinstance(extend(plain), TruncatedMixtureModel)
        searches.append(_search(plain, template.arrays(), data, extend, rng, is_clear))
        return searches[-1].model

    # Inexact first steps, and stacks, know only plain models.
    return Plan(data, start, plan.is_random, plan.finish, plan.previous, plan.matrix_size, searches)


def _remeasured(extend: Extend, measured: Emission, plain: LatentModel) -> LatentModel:
    return extend(plain.replace(emission=measured.with_arrays(plain.emission.arrays()).bounded()))


def _search(
    plain: LatentModel,
    given: tree.Arrays,
    data: Dataset,
    extend: Extend,
    rng: np.random.Generator,
    is_clear: bool,
) -> Found:
    """Return the best start. If the plain optimum `is_clear`, only one other start is tried."""
    K, first = plain.n_components, extend(plain)
    factor = 1 if data.lengths is None or is_clear else SAMPLE_FACTOR
    size = sample_size(plain.emission, K, data, factor)
    sample = subsample(data, size, rng)
    rows = as_exact(plain.emission, sample).unordered()
    starts = MixtureStarts(tree.blank(plain.emission), K, rows, rng)

    def fitted(labels: np.ndarray) -> LatentModel:
        found = starts.fitted(labels).arrays()
        if isinstance(chain := plain.point, Chain):
            own = chain_from_path(chain.arcs, sample, labels, 0.1).arrays()
            found |= {f"hidden.{name}": values for name, values in own.items()}
        return extend(opened(plain.with_arrays(found | given), 1 / size).bounded())

    partitions = _partitions(starts, sample, first)
    brackets = (
        list(map(fitted, itertools.islice(partitions, 2)))
        for _ in range(1 if is_clear else MOST_STARTS)
    )
    # Small data sets have the most local optima, so their budget has a minimum.
    work = max(SCARCE_BUDGET, budget(data, starts.views[0], K))
    search = Multistart.on_sample(sample, data, work, rng)
    # Starts of one kind tend to agree, also on a poor optimum. Where the data are small enough to
    # be searched whole, and so have the most optima, every view must have its turn.
    if len(sample) == len(data):
        search.least_starts = 1 + len(starts.views) + 2 * bool(first.point.gates)
    incumbent = search.advance(Run(first, sample), None, BRIEF)
    found = search.best(brackets, incumbent)
    if len(sample) == len(data):
        return found
    if found.model is incumbent.model:
        return found._replace(model=first)
    # A rare value of a covariate may separate the sample, so the coefficients start afresh.
    hidden = found.model.point.plain if found.model.point.gates else found.model.point
    rival = extend(opened(plain.replace(hidden=hidden, emission=found.model.emission), 1 / size))
    return found._replace(model=Runner(data).winner([first, rival], BRIEF[:2]).model)


def _partitions(starts: MixtureStarts, sample: Dataset, model: LatentModel) -> Iterator[np.ndarray]:
    """Yield partitions of the rows without end, in which a mixture's groups stay whole."""
    K, rng = starts.n_components, starts.rng
    views = [standardize(view) for view in starts.views]
    if inputs := [gate.inputs(sample) for gate in model.point.gates.values()]:
        covariates = standardize(np.hstack(inputs))
        balance = (views[0].shape[1] / covariates.shape[1]) ** 0.5
        views = [np.hstack([views[0], balance * covariates]), covariates, *views]
    sizes, weights = np.ones(len(sample), np.int64), starts.sample.weights
    if sample.lengths is not None and not isinstance(model.point, Chain):
        sizes, weights = sample.sizes, sample.weights
        views = [np.add.reduceat(view, sample.starts) / sizes[:, None] for view in views]
    clusterers = functools.cache(lambda index: Clusterer(views[index], weights))
    while True:
        for index in range(len(views) if len(sizes) > K else 0):
            yield clusterers(index).run(K, rng)[0].repeat(sizes)
        for index in range(len(views)):
            yield starts.leaning(clusterers(index)).repeat(sizes)
