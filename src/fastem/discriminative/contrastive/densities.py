"""Unnormalised densities, from the user's functions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ...data.checks import is_sparse

Function = Callable[..., Any]


class Density(NamedTuple):
    """log u(x) is `log_base` plus either ``features(x) @ coef`` or ``log_density(x, coef)``."""

    features: Function | None
    log_density: Function | None
    gradient: Function | None
    log_base: Function | None

    def base(self, X: np.ndarray) -> np.ndarray:
        """Return the term that has no parameters, (n,)."""
        if self.log_base is None:
            return np.zeros(len(X))
        values = _vector("log_base", self.log_base(X), len(X))
        if not (is_valid := values < np.inf).all():
            raise ValueError(
                f"log_base returned NaN or +inf at x = {X[is_valid.argmin()]}. "
                "It must be finite, or -inf outside the support."
            )
        return values

    def values(self, X: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """Return the term that has parameters, (n,)."""
        if self.log_density is None:
            return self.slopes(X, coef) @ coef
        return _vector("log_density", self.log_density(X, coef.copy()), len(X))

    def slopes(self, X: np.ndarray, coef: np.ndarray | None) -> Any:
        """Return its gradient at each row, (n, P), dense or sparse. None allows any P."""
        if self.features is not None:
            name, slopes = "features", self.features(X)
        else:
            assert self.gradient is not None and coef is not None
            name, slopes = "gradient", self.gradient(X, coef.copy())
        if is_sparse(slopes):
            slopes = scipy.sparse.csr_array(slopes, dtype=np.float64)
        elif (slopes := _real(name, slopes)).ndim == 1:
            slopes = slopes[:, None]
        width = max(1, slopes.shape[-1] if slopes.ndim else 1) if coef is None else len(coef)
        if slopes.shape != (len(X), width):
            raise ValueError(
                f"{name} must return a row for each of X and a column for each coefficient, "
                f"({len(X)}, {'P' if coef is None else width}), but returned shape {slopes.shape}."
            )
        return slopes

    def require_finite(self, X: np.ndarray, slopes: Any) -> None:
        """Raise a ValueError that shows a row whose slopes are not finite."""
        is_finite = np.isfinite(slopes @ np.zeros(slopes.shape[1]))
        if not is_finite.all():
            raise ValueError(
                f"{'features' if self.features else 'gradient'} returned NaN or infinity at "
                f"x = {X[is_finite.argmin()]}. If that is outside the support, return -inf there "
                "from log_base."
            )


def read_density(
    features: Function | None,
    log_density: Function | None,
    gradient: Function | None,
    log_base: Function | None,
) -> Density:
    """Check that the functions describe one of the two forms."""
    density = Density(features, log_density, gradient, log_base)
    for name, function in density._asdict().items():
        if function is not None and not callable(function):
            raise ValueError(f"{name} must be a function, not {function!r}.")
    if (features is None) == (log_density is None) or (log_density is None) != (gradient is None):
        raise ValueError(
            "Give either features, for a log-linear density, or both log_density and gradient."
        )
    return density


def _real(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must return an array of real numbers, not of {array.dtype}.")
    return array.astype(np.float64, copy=False)


def _vector(name: str, values: ArrayLike, n_rows: int) -> np.ndarray:
    array = _real(name, values)
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must return a value for each row of X, ({n_rows},), but returned shape "
            f"{array.shape}."
        )
    return array.reshape(n_rows)
