"""A short way to score a few rows under a Gaussian mixture, as a server does for each request.

The general way takes twice as long as their arithmetic, to find out that it has nothing to
convert, arrange or divide. Whatever is not plain is left to it, with all the error messages.
"""

import numpy as np

from .._core import Kernels, kernels
from ..data.reading import FLOAT32_RANGE
from ..emissions.compiled import cached
from ..emissions.gaussian import Gaussian
from ..hidden.weights import Weights
from .mixture import MixtureModel

MOST_ROWS = 16  # one tile, which no second thread could share


def are_few_rows(X: object) -> bool:
    """Return whether `X` is a small matrix that a kernel can read where it lies."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and 0 < len(X) <= MOST_ROWS
        and (flags := X.flags).c_contiguous
        and flags.aligned
    )


def infer_few(model: MixtureModel, X: np.ndarray, output: str) -> np.ndarray | None:
    """Return the "log_densities", "choices" or "posteriors" of rows that `are_few_rows`.

    Return None if the model or the values need the general way.
    """
    if (found := _kernel_for(model, X.dtype, X.shape[1])) is None:
        return None
    core, kernel = found
    ranges, has_missing = core.column_ranges(X, 1)
    if has_missing or core.largest_magnitude(ranges) > FLOAT32_RANGE:
        return None
    if output == "posteriors":
        result = np.zeros((len(X), kernel.n_components), X.dtype)
    else:
        result = np.empty(len(X), np.int64 if output == "choices" else X.dtype)
    is_far, run = bytearray(len(X)), core.MixturePass(kernel, X, False)
    totals = run.infer(model.weights, 1, None, model.top_n, is_far=is_far, **{output: result})
    return result if totals.item() > -np.inf and 1 not in is_far else None


@cached
def _kernel_for(
    model: MixtureModel, dtype: np.dtype, n_features: int
) -> "tuple[Kernels, Kernels.Emission] | None":
    """Return the module and the emission's kernel, if they can score such rows as they are."""
    gaussian = model.emission
    if type(model) is not MixtureModel or type(gaussian) is not Gaussian:
        return None
    is_plain = type(model.hidden) is Weights and model.component_of is None
    is_accurate = dtype == np.float64 or (dtype == np.float32 and gaussian.tolerates_float32)
    if not (is_plain and is_accurate and n_features == model.n_features):
        return None
    return kernels(dtype), gaussian.kernel(dtype.type, False)
