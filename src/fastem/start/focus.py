"""An importance sample of the data, which favours the rows that a model explains badly."""

from typing import NamedTuple

import numpy as np

from .._core import kernels
from ..data import Dataset
from ..data.sampling import subsample
from ..data.sequences import divide
from ..inference.mixture import MixtureModel
from ..inference.model import LatentModel
from .partitions import without_order

STRETCH = 250  # frames; a sample of 50,000 then has 200 independent draws


class Focus(NamedTuple):
    """A sample whose log-likelihood estimates that of all the data, and its excess weights.

    An item's excess is the part of its weight that stands for others, which were not drawn.
    """

    sample: Dataset
    excess: np.ndarray


def focus(model: LatentModel, data: Dataset, size: int, rng: np.random.Generator) -> Focus:
    """Draw about `size` rows in one pass, with probabilities proportional to `importance`."""
    if size >= len(data):
        everything = subsample(data, size, rng)
        return Focus(everything, np.zeros(everything.n_items))
    mixture, seed, rate = without_order(model), int(rng.integers(2**63)), size / len(data)

    def draw(piece: Dataset) -> list[Focus]:
        uniform, drawn = np.random.default_rng([seed, len(piece)]).random, []
        if piece.lengths is not None:
            _, lengths, sequence = divide(piece.lengths, STRETCH)
            piece = piece.replace(lengths=lengths, **piece.channels(items=sequence))
        for items, _ in piece.blocks(16):
            block = piece.take(items)
            chances = importance(mixture, block.unordered())
            if block.lengths is not None:
                chances = np.add.reduceat(chances, block.starts) / block.lengths
            chances = np.minimum(chances * rate * len(block), 1)
            chosen = np.flatnonzero(uniform(len(chances)) < chances)
            part, chances = block.take(chosen), chances[chosen]
            weights = part.item_weights / chances
            drawn.append(Focus(part.replace(weights=weights), weights * (1 - chances)))
        return drawn

    parts, excess = zip(*(part for drawn in data.map(draw) for part in drawn), strict=True)
    fields = ["X", *(name for name, values in parts[0].channels().items() if values is not None)]
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in fields}
    weights = joined.pop("weights")
    lengths = None if data.lengths is None else np.concatenate([p.sizes for p in parts])
    sample = parts[0].replace(lengths=lengths, weights=weights / weights.max(), **joined)
    scale = 1 / data.nat
    return Focus(sample.replace(weight_scale=scale * weights.max()), scale * np.concatenate(excess))


def importance(mixture: MixtureModel, rows: Dataset) -> np.ndarray:
    """Return sampling probabilities, (n,), that give each non-empty component the same total.

    Half of a component's total is shared by weight, and half among the rows it explains worst.
    """
    owners, densities = mixture.explain(rows)
    shares = kernels(densities.dtype).importance(
        owners, densities, rows.weights, mixture.n_components
    )
    return shares / max(shares.sum(), 1e-300)
