"""What the starts of the subspace models share."""

import numpy as np


def column_scales(variances: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return the columns' variances, (D,), with the square of a constant column's value."""
    is_constant = variances <= (1e-14 * means) ** 2  # no more than the rounding of a mean
    return np.maximum(np.where(is_constant, np.where(means, means**2, 1), variances), 1e-280)
