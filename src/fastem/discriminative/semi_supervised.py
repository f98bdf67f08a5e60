"""The joint likelihood of labelled and unlabelled items."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..aliases import CovarianceType
from ..data import Dataset
from ..em.statistics import Statistics
from ..emissions.compiled import log
from ..exceptions import concerning
from ..mixture import GaussianMixture
from ..parameters.covariances import read_form
from ..parameters.simplex import SIMPLEX
from .class_models import ClassModels, class_scores, log_posteriors, require_possible
from .items import item_blocks, reweighted

RECENTRINGS = 10
FRAMES_PER_COLUMN = 2  # that each component needs for a usable initial covariance


class PartlyLabelled:
    """Items, divided into those of each class and those without a label."""

    def __init__(self, items: Dataset, codes: np.ndarray) -> None:
        self.items = items
        self.labelled = [items.take(np.flatnonzero(codes == c)) for c in range(codes.max() + 1)]
        self.numbers = np.flatnonzero(codes < 0)
        self.unlabelled = items.take(self.numbers)


@dataclass(eq=False, kw_only=True)
class JointModel(ClassModels):
    """Class models under which an unlabelled item's class is one more hidden variable.

    Attributes
    ----------
    learns_priors : bool
    """

    learns_priors: bool

    def expect(self, data: PartlyLabelled) -> Statistics:
        """Return the `sizes` of the classes, (C,), and each one's statistics as "class0" etc."""
        pairs = list(zip(self.models, data.labelled, strict=True))
        sums = [model.expect(own) for model, own in pairs]
        sizes = np.array([own.item_weights.sum() for own in data.labelled])
        total = sum(own.log_likelihood for own in sums) + (sizes * log(self.priors)).sum()
        for which, block in item_blocks(data.unlabelled, len(pairs)):
            shares, evidence = log_posteriors(class_scores(self.models, block), self.priors, 1.0)
            require_possible(evidence > -np.inf, data.numbers[which], block.unit)
            total += (block.item_weights * evidence).sum()
            for c, weights in enumerate(np.exp(shares) * block.item_weights):
                if (share := reweighted(block, weights)) is not None:
                    sums[c] += self.models[c].expect(share)
                    sizes[c] += weights.sum()
        by_class = {f"class{c}": own for c, own in enumerate(sums)}
        return Statistics(log_likelihood=total, sizes=sizes, **by_class)

    def maximize(self, statistics: Statistics) -> Self:
        sizes = statistics.sizes
        return replace(
            self,
            models=[
                m.maximize(getattr(statistics, f"class{c}")) for c, m in enumerate(self.models)
            ],
            priors=sizes / sizes.sum() if self.learns_priors else self.priors,
        )

    @property
    def is_monotone(self) -> bool:
        return all(model.is_monotone for model in self.models)

    def collapse_penalty(self, statistics: Statistics) -> float:
        own = (getattr(statistics, f"class{c}") for c in range(len(self.models)))
        return sum(m.collapse_penalty(sums) for m, sums in zip(self.models, own, strict=True))

    def rounding(self, data: PartlyLabelled, objective: float) -> float:
        return max(model.rounding(data.items, objective) for model in self.models)

    def to_vector(self, reference: Self) -> np.ndarray | None:
        vector = super().to_vector(reference)
        return None if vector is None else np.append(vector, np.sqrt(self.priors))

    def from_vector(self, vector: np.ndarray) -> Self | None:
        model = super().from_vector(vector[: -len(self.priors)])
        if model is None or not self.learns_priors:
            return model
        return replace(
            model, priors=SIMPLEX.estimate(vector[-len(self.priors) :] ** 2, self.priors)
        )


def first_members(items: Dataset, codes: np.ndarray, model: Any) -> list[list[np.ndarray]]:
    """Return, for each start that is worth trying, the items that each class is fitted to.

    A class with too few labelled frames borrows unlabelled items. Otherwise it would start
    with almost no variance, and would never be assigned another item.
    """
    members = [np.flatnonzero(codes == c) for c in range(codes.max() + 1)]
    n_components = model.n_components * getattr(model, "n_mix", 1)
    needed = FRAMES_PER_COLUMN * n_components * (items.n_features + 1)
    lengths = items.sizes
    if all(lengths[own].sum() >= needed for own in members):
        return [members]
    points = _locations(items)
    near = _with_neighbours(points, lengths, codes, needed, n_components == 1)
    is_diagonal = read_form(getattr(model, "covariance_type", "diag")).is_diagonal
    form: CovarianceType = "diag" if is_diagonal else "tied"
    mixture = GaussianMixture(len(members), covariance_type=form, random_state=0)
    with concerning("the start", quiet=True):
        clusters = mixture.fit(points, None, items.item_weights, labels=codes).predict(
            points, labels=codes
        )
    clustered = [np.flatnonzero(clusters == c) for c in range(len(members))]
    pairs = zip(clustered, near, strict=True)
    return [near, [own if lengths[own].sum() >= needed else other for own, other in pairs]]


def _with_neighbours(
    points: np.ndarray, lengths: np.ndarray, codes: np.ndarray, needed: int, is_compact: bool
) -> list[np.ndarray]:
    """Add the nearest unlabelled items to each class that has too few frames."""
    members = [np.flatnonzero(codes == c) for c in range(codes.max() + 1)]
    lacking, free = [needed - lengths[own].sum() for own in members], np.flatnonzero(codes < 0)
    candidates, distances = points[free], np.full((len(members), len(free)), np.inf)
    for own, least in zip(members, distances, strict=True):
        for point in points[own[:: 1 + len(own) // needed]]:
            np.minimum(least, ((candidates - point) ** 2).sum(axis=1), out=least)
    nearest_class = distances.argmin(axis=0)
    # A few labelled items may all lie at their class's edge. K-means finds its middle.
    for _ in range(RECENTRINGS if is_compact else 0):
        sets = (np.append(own, free[nearest_class == c]) for c, own in enumerate(members))
        centres = [points[own].mean(axis=0) for own in sets]
        nearest_class = np.argmin([((candidates - p) ** 2).sum(axis=1) for p in centres], axis=0)
    for c in np.flatnonzero(np.greater(lacking, 0)):
        nearest = free[np.argsort(distances[c], kind="stable")][: 1 + len(free) // len(members)]
        nearest = nearest[: np.searchsorted(np.cumsum(lengths[nearest]), lacking[c]) + 1]
        members[c] = np.unique(np.concatenate([members[c], nearest, free[nearest_class == c]]))
    return members


def _locations(items: Dataset) -> np.ndarray:
    """Return each item's average frame, (n, D), in standardised columns."""
    X = np.ma.masked_invalid(items.values())
    standardised = ((X - X.mean(axis=0)) / X.std(axis=0)).filled(0)
    return np.add.reduceat(standardised, items.starts) / items.sizes[:, None]
