"""The plan of a fit, and the planning code that mixtures and HMMs share.

Planning takes a *template*: a model with all its settings and priors, but only the parameters that
the user gave.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data import Dataset
from ..em.model import Estimable
from ..emissions import members
from ..emissions.base import Emission
from ..hidden.chain import Chain
from ..hidden.weights import Weights
from ..inference.model import Latent, LatentModel
from ..parameters import tree
from .approach import approached
from .climbing import ROUNDS, Runner
from .partitions import opened


class Found(NamedTuple):
    """What a search found, how many independent starts it made, and how many of them reached it."""

    model: Any
    n_starts: int = 1
    n_agreeing: int = 1
    is_sure: bool = False  # False if the search ran out of budget
    has_spare: bool = False  # whether a component gained no more than it might on noise
    is_too_small: bool = False  # whether nearly all components fitted badly
    rivals: Sequence[Any] = ()  # other optima that may be the better on other rows


class Entry(NamedTuple):
    """One mixture's entry in a search that handles many small mixtures at once.

    The search appends its result to `searches`. If it finds no sound fit, `start_alone` is used.
    """

    template: Any
    data: Dataset
    searches: list[Found]
    start_alone: Callable[[np.random.Generator], Estimable]


class Plan(NamedTuple):
    """How one fit starts and ends.

    Attributes
    ----------
    data : object
        Checked, and arranged for the model.
    start : callable
        Takes a random generator, and returns a model to iterate from.
    is_random : bool
        Whether another start could differ.
    finish : callable
        Takes the fitted model and whether it converged. Returns it in its conventional form.
    previous : float or None
        The last objective of a fit that this one continues.
    matrix_size : int
        The size of the covariance matrices that a compiled emission has, or else 0.
    searches : sequence of Found
        The results of the searches; `start` appends one each time that it searches.
    approach : callable
        Takes a start and a generator. Returns a model that inexact steps have brought nearer the
        optimum, and whether little seems left to gain.
    is_stackable : bool
        Whether the runs from its starts can be members of a `MixtureStack`.
    entry : Entry or None
        Set if the start can be found together with those of other data sets.
    """

    data: Any
    start: Callable[[np.random.Generator], Estimable]
    is_random: bool = False
    finish: Callable[[Any, bool], Estimable] = lambda model, converged: model
    previous: float | None = None
    matrix_size: int = 0
    searches: Sequence[Found] = ()
    approach: Callable[[Any, np.random.Generator], tuple[Any, bool]] = lambda model, rng: (
        model,
        False,
    )
    is_stackable: bool = False
    entry: Entry | None = None


def prepared(template: Latent, raw: Dataset) -> tuple[Latent, Dataset]:
    """Return the template, prepared for the data, and the data, arranged for the template."""
    template = template.replace(emission=template.emission.prepare(raw, template.n_components))
    return template, template.arrange(raw)


def latent_plan(
    template: Latent,
    data: Dataset,
    start: Callable[[np.random.Generator], Latent],
    is_random: bool = False,
    may_sort: bool = False,
) -> Plan:
    """Return the plan of a mixture or an HMM."""
    D, emission = data.n_features, template.emission
    plan = Plan(
        data,
        start,
        is_random,
        lambda model, converged: model.sorted() if may_sort and converged else model,
        matrix_size=D
        if members.is_compiled(emission) and members.cost(emission, D) > 16 * D
        else 0,
    )
    if may_sort and is_random and type(template.hidden) in (Weights, Chain):
        return plan._replace(approach=lambda model, rng: approached(model, data, rng))
    return plan


def is_labelled(data: Dataset) -> bool:
    """Return whether any row's state is known."""
    return data.labels is not None and bool(data.labels.max() >= 0)


def is_exchangeable(template: LatentModel, data: Dataset) -> bool:
    """Return whether nothing that the user has said tells one state from another."""
    masks = [mask for node in tree.walk(template) for mask in node.frozen.values()]
    priors = [prior.concentration for prior in template.point.priors.values()]
    is_alike = all(values.min() == values.max() for values in masks + priors)
    return is_alike and not template.arrays() and not is_labelled(data)


def best_under_labels(
    rivals: Sequence[LatentModel], template: LatentModel, data: Dataset, size: int
) -> Found:
    """Return the best on all the labelled data of `rivals`, which were fitted to `size` rows."""
    starts = [opened(rival, 1 / size).replace(groups=template.groups) for rival in rivals]
    rounds = ROUNDS[:4] if len(data) <= size else ROUNDS[:2]
    return Found(Runner(data).winner(starts, rounds).model)


def given_centres(emission: Emission, data: Dataset) -> np.ndarray | None:
    """Return the given means, if they are points among the data."""
    means = emission.arrays().get("means")
    if means is None or means.shape[-1] != data.n_features:
        return None
    return means if means.ndim == 2 else means.mean(axis=1)


def needs_search(emission: Emission, data: Dataset) -> bool:
    """Return whether the given parameters leave open where the components are."""
    return bool(tree.unset(emission)) and given_centres(emission, data) is None


def completed(template: Latent, found: LatentModel) -> Latent:
    """Return the template, with the parameters that it lacks taken from a model of a sample."""
    # Smooth the emission, so that a rare value that the sample lacks keeps a nonzero probability.
    arrays = found.replace(emission=tree.smoothed(found.emission)).arrays()
    return template.with_arrays(arrays | template.arrays()).bounded()
