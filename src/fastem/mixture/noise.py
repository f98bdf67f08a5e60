"""A mixture's noise as one more class, which comes last and has the label -1."""

from collections.abc import Callable
from typing import cast

import numpy as np

from ..data import Dataset
from ..emissions.noise import WithNoise
from ..inference.mixture import MixtureModel


def has_noise(model: MixtureModel) -> bool:
    """Return whether some rows may be noise."""
    return isinstance(model.emission, WithNoise)


def of_classes(
    model: MixtureModel, data: Dataset, reduce: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """Return the rows' posteriors over the classes, (n, K + 1), reduced a block at a time."""
    emission, K = cast(WithNoise, model.emission), model.n_components

    def of_piece(piece: Dataset) -> np.ndarray:
        blocks = [piece] if piece.is_grouped else map(piece.take, piece.spans(4 * K))
        found = (emission._shared_out(own.values(), model.posteriors(own)) for own in blocks)
        return np.concatenate(list(map(reduce, found)))

    return data.joined(of_piece, reduce(np.ones((1, K + 1))).nbytes)


def likeliest_classes(model: MixtureModel, data: Dataset) -> np.ndarray:
    """Return each row's likeliest component, or -1 for noise."""
    choices = of_classes(model, data, lambda posteriors: posteriors.argmax(axis=1))
    return np.where(choices == model.n_components, -1, choices)


def log_certainty(model: MixtureModel, data: Dataset) -> float:
    """Return the total log-posterior of the rows' likeliest classes."""

    def total(piece: Dataset) -> float:
        best = of_classes(model, piece, lambda posteriors: posteriors.max(axis=1))
        return piece.unordered().item_weights @ np.log(best)

    return float(data.total(total))
