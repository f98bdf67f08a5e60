"""The preprocessing of vectors for PLDA."""

import numpy as np

from .._core.blas import product
from ..data.checks import check_array
from ..storage.files import Storable


class Preprocessing(Storable):
    """Subtract a mean, project, and scale to length sqrt(d). Each step is optional.

    Parameters
    ----------
    mean : ndarray of shape (D,), optional
    projection : ndarray of shape (D, d), optional
    normalize_length : bool
    """

    def __init__(
        self,
        mean: np.ndarray | None = None,
        projection: np.ndarray | None = None,
        normalize_length: bool = False,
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

    def arrays(self) -> dict[str, np.ndarray | bool]:
        """Return the steps that are set, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def n_outputs(self, n_inputs: int) -> int:
        """Return the number of columns after preprocessing, d."""
        return n_inputs if self.projection is None else self.projection.shape[1]

    def apply(self, X: np.ndarray) -> np.ndarray:
        """Return the vectors, (n, D), as (n, d). With no step, that is `X` itself."""
        if self.mean is not None:
            X = X - self.mean
        if self.projection is not None:
            X = product(X.astype(np.float64, copy=False), self.projection)
        if self.normalize_length:
            X = X.astype(np.float64, copy=False)
            X = rescaled(X, np.einsum("ij,ij->i", X, X))
        return X


def rescaled(X: np.ndarray, squared_lengths: np.ndarray) -> np.ndarray:
    """Scale each row so that its squared length becomes d. A row of zeros stays as it is."""
    return X * np.sqrt(X.shape[1] / np.where(squared_lengths > 0, squared_lengths, 1))[:, None]
