"""What is done to vectors before PLDA sees them."""

from typing import Any

import numpy as np

from .._core.blas import product, serial_blas
from ..data.checks import check_array
from ..em.files import Storable
from .table import CACHED_VALUES


class Preprocessing(Storable):
    """Subtract a mean, project, and scale to length sqrt(d). Each step is optional.

    Parameters
    ----------
    mean : array-like of shape (D,), optional
    projection : array-like of shape (D, d), optional
    normalize_length : bool
    """

    def __init__(
        self, mean: Any = None, projection: Any = None, normalize_length: bool = False
    ) -> None:
        self.mean, self.projection, self.normalize_length = mean, projection, normalize_length

    def checked(self, n_outputs: int) -> "Preprocessing":
        """Return a copy, if the steps are valid and end in this many columns."""
        mean, projection = self.mean, self.projection
        if projection is not None:
            projection = check_array("preprocessing_.projection", projection, (None, n_outputs))
        if mean is not None:
            size = n_outputs if projection is None else len(projection)
            mean = check_array("preprocessing_.mean", mean, (size,))
        return Preprocessing(mean, projection, bool(self.normalize_length))

    def arrays(self) -> dict[str, Any]:
        """Return the steps that are set, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def n_outputs(self, n_inputs: int) -> int:
        """Return d."""
        return n_inputs if self.projection is None else self.projection.shape[1]

    def apply(self, X: np.ndarray, n_threads: int | None) -> np.ndarray:
        """Return the vectors, (n, D), as (n, d). With no step, that is `X` itself."""
        if self.projection is not None:
            X = projected(X, 0.0 if self.mean is None else self.mean, self.projection, n_threads)
        elif self.mean is not None:
            X = X - self.mean
        if self.normalize_length:
            X = X.astype(np.float64, copy=False)
            X = rescaled(X, np.einsum("ij,ij->i", X, X))
        return X


@serial_blas
def projected(X: np.ndarray, mean: Any, matrix: np.ndarray, n_threads: int | None) -> np.ndarray:
    """Return ``(X - mean) @ matrix`` in float64, without a copy of all of X."""
    out, step = np.zeros((len(X), matrix.shape[1])), max(1024, CACHED_VALUES // len(matrix))
    for first in range(0, len(X), step):
        centred = np.subtract(X[first : first + step], mean, dtype=np.float64)
        product(centred, matrix, n_threads, add_to=out[first : first + step])
    return out


def rescaled(X: np.ndarray, squared_lengths: np.ndarray) -> np.ndarray:
    """Scale each row so that its squared length becomes d. A row of zeros stays as it is."""
    return X * np.sqrt(X.shape[1] / np.where(squared_lengths > 0, squared_lengths, 1))[:, None]
