"""The two samples that noise-contrastive estimation tells apart."""

from concurrent.futures import Executor
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from ...data import Dataset
from .densities import Density
from .noise import Noise

MOST_IMAGINED = 1 << 18  # the most extra values that weights count as when the noise is sized


class Points(NamedTuple):
    """Rows of the data, or of the noise.

    Attributes
    ----------
    X : ndarray of shape (n, D)
    offsets : ndarray of shape (n,)
        The part of each logit that has no parameters.
    weights : ndarray of shape (n,)
    sign : int
        1 for data, and -1 for noise.
    """

    X: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray
    sign: int

    def take(self, rows: slice | np.ndarray | EllipsisType) -> "Points":
        """Return the chosen rows, read-only, since the user's functions will see them."""
        X = np.ascontiguousarray(self.X[rows]).view()
        X.flags.writeable = False
        return Points(X, self.offsets[rows], self.weights[rows], self.sign)


def draw_points(
    density: Density,
    data: Dataset,
    noise: Noise,
    ratio: float,
    rng: np.random.Generator,
    pool: Executor | None,
) -> tuple[Points, Points]:
    """Return the data, and those rows of fresh noise that fall within the support."""
    # A row of a frequency table stands for many, and needs their noise.
    n_counted = np.clip(data.total_weight, len(data), len(data) + MOST_IMAGINED / data.n_features)
    n_drawn = max(1, round(ratio * n_counted))
    rows, own_noise = noise.draw(n_drawn, rng, pool)
    weights = np.ones(len(data)) if data.weights is None else data.weights * data.weight_scale
    each = np.full(len(rows), ratio * data.total_weight / n_drawn)
    data_noise = noise.log_densities(noise.encoded(data.X, rng))
    real = Points(data.X, -np.log(ratio) - data_noise, weights, 1).take(...)
    drawn = Points(rows, -np.log(ratio) - own_noise, each, -1).take(...)
    if not (is_covered := np.isfinite(real.offsets)).all():
        raise ValueError(
            f"The noise does not cover the data: it has no finite, positive density at "
            f"{np.count_nonzero(~is_covered)} of the rows, such as "
            f"x = {real.X[is_covered.argmin()]}. Choose noise with a wider support."
        )
    if density.log_base is not None:
        with np.errstate(all="ignore"):
            real, drawn = (
                side._replace(offsets=side.offsets + density.base(side.X)) for side in (real, drawn)
            )
    if not (is_inside := real.offsets > -np.inf).all():
        raise ValueError(
            f"log_base is -inf at x = {real.X[is_inside.argmin()]}, which is in X. "
            "Remove that row, or widen the support."
        )
    if not (is_inside := np.isfinite(drawn.offsets)).any():
        raise ValueError(
            "The noise does not cover the data: none of it fell within the support. "
            "Choose noise that is more like the data."
        )
    return real, drawn if is_inside.all() else drawn.take(is_inside)
