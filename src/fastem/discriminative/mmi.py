"""The conditional likelihood of the labels, or maximum mutual information."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..data import Dataset
from ..em.statistics import Statistics
from ..inference.model import ROUNDING, LatentModel
from ..parameters.constraints import LEAST
from .class_models import ClassModels, HasItems, class_scores, log_posteriors
from .extended_baum_welch import Contrast, divergence
from .items import item_blocks, reweighted
from .mmi_pass import MMIPass

TYPICAL_MARGIN = 3.0  # nats between the median item's two best classes, at the default scale
RECOVERY = 1.05  # the factor by which a halved step size grows back in each iteration


class Labelled:
    """The items that have labels, sorted by class so that each numerator sums over one slice."""

    def __init__(self, items: Dataset, codes: np.ndarray) -> None:
        order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
        self.items, self.codes = items.take(order), codes[order]
        self.edges = np.searchsorted(self.codes, np.arange(codes.max() + 2))


def _with_zeros(model: LatentModel) -> LatentModel:
    """Give unseen symbols probability 0, since a margin that depends on `LEAST` is arbitrary."""
    if (table := model.emission.arrays().get("probabilities")) is None:
        return model
    return model.with_arrays({"emission.probabilities": table * (table > LEAST)})


def default_scale(models: list[LatentModel], data: Labelled) -> float:
    """Return a scale under which a typical item's second-best class has some probability.

    Frames that depend on each other overstate the evidence, and so do many columns. Unscaled,
    posteriors would be 0 or 1, and only the items that are already wrong would count.
    """
    margins, models = [], [_with_zeros(model) for model in models]
    for _, block in item_blocks(data.items, len(models)):
        second, best = np.partition(class_scores(models, block), -2, axis=0)[-2:]
        margins.append(best - second)
    margin = np.concatenate(margins)
    weights = data.items.item_weights * np.isfinite(margin)
    if not weights.any():
        return 1.0
    # Just above one half, so that rounding in the weights cannot decide between two items.
    typical = np.quantile(margin, 0.5 + 1e-9, weights=weights, method="inverted_cdf")
    return TYPICAL_MARGIN / max(TYPICAL_MARGIN, float(typical))


@dataclass(eq=False, kw_only=True)
class ConditionalModel(ClassModels):
    """Class models trained to maximise the likelihood of the labels given the items.

    Attributes
    ----------
    anchors : list
        The models that I-smoothing pulls towards.
    scale : float
        The power to which likelihoods are raised before Bayes' rule.
    smoothing, step_size : float
        As for `Contrast`.
    """

    anchors: list[LatentModel]
    scale: float
    smoothing: float
    step_size: float = 1.0

    def expect(self, data: Labelled) -> Statistics:
        """Return each class's statistics as "numerator0", "denominator0" and so on.

        An item's share in its own class's denominator is cancelled against the numerator
        beforehand. The difference is the same, and no precision is lost in taking it.
        """
        mmi_pass = MMIPass(self.models, data.items, data.edges)
        total, numerators, denominators = (
            mmi_pass.run(self.priors, self.scale)
            if mmi_pass.is_practical
            else self._two_passes(data)
        )
        sums = {f"numerator{c}": own for c, own in enumerate(numerators)}
        sums |= {f"denominator{c}": own for c, own in enumerate(denominators)}
        return Statistics(log_likelihood=float(total), **sums)

    def _two_passes(self, data: Labelled) -> tuple[float, list[Statistics], list[Statistics]]:
        """Score the items, and then run the ordinary E-step under the weights that follow."""
        items, codes = data.items, data.codes
        shares = log_posteriors(class_scores(self.models, items), self.priors, self.scale)[0]
        own = codes, np.arange(len(codes))
        total = (items.item_weights * shares[own]).sum()
        if not total > -np.inf:
            return -np.inf, [], []
        competing = np.exp(shares) * items.item_weights
        competing[own] = 0
        errors = competing.sum(axis=0)

        def sums(c: int, weights: np.ndarray) -> Statistics:
            if (share := reweighted(items, weights)) is not None:
                return self.models[c].expect(share, recount=False)
            return 0.0 * sums(c, 1.0 * (codes == c))

        numerators = [sums(c, errors * (codes == c)) for c in range(len(competing))]
        return total, numerators, [sums(c, weights) for c, weights in enumerate(competing)]

    def maximize(self, statistics: Statistics) -> Self:
        return self._stepped(statistics, min(1.0, RECOVERY * self.step_size))

    def shortened(self, statistics: Statistics, share: float) -> Self:
        return self._stepped(statistics, share * self.step_size)

    def _stepped(self, statistics: Statistics, step_size: float) -> Self:
        contrast, models = Contrast(self.smoothing, step_size), []
        for c, (model, anchor) in enumerate(zip(self.models, self.anchors, strict=True)):
            sides = getattr(statistics, f"numerator{c}"), getattr(statistics, f"denominator{c}")
            models.append(model.maximize(contrast.statistics(model, anchor, *sides)))
        return replace(self, models=models, step_size=step_size)

    @property
    def log_prior(self) -> float:
        # The statistics are the gradient divided by the scale, and frames are in their units.
        penalty = sum(map(divergence, self.anchors, self.models)) if self.smoothing else 0.0
        return self.scale * (super().log_prior - self.smoothing * penalty)

    def nat(self, data: HasItems) -> float:
        return self.scale * super().nat(data)

    def rounding(self, data: Labelled, objective: float) -> float:
        return ROUNDING[data.items.dtype] * (16 * abs(objective) + data.items.item_weights.sum())
