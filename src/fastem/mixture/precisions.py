"""scikit-learn's other views of a mixture's `covariances_`, which can also set them."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..data.checks import check_array
from ..parameters.covariances import read_form
from ..parameters.matrices import invert, whiten


def _converted(mixture: Any, name: str, value: ArrayLike, convert: Callable) -> np.ndarray:
    form = read_form(mixture.covariance_type)
    return form.compact(convert(form.expand(name, value, mixture.n_components, None)))


def _precisions(mixture: Any) -> np.ndarray:
    """The inverses of `covariances_`."""  # noqa: D401 - it is a property
    return _converted(mixture, "covariances_", mixture.covariances_, invert)


def _set_precisions(mixture: Any, value: ArrayLike) -> None:
    mixture.covariances_ = _converted(mixture, "precisions_", value, invert)


def _factors(mixture: Any) -> np.ndarray:
    """Upper triangular U with ``U @ U.T == precisions_``, or their square roots."""
    factors = _converted(mixture, "covariances_", mixture.covariances_, whiten)
    return factors if read_form(mixture.covariance_type).is_diagonal else factors.mT.copy()


def _set_factors(mixture: Any, value: ArrayLike) -> None:
    factors = check_array("precisions_cholesky_", value)
    is_diagonal = read_form(mixture.covariance_type).is_diagonal
    mixture.precisions_ = factors**2 if is_diagonal else factors @ np.atleast_2d(factors).mT


# Type checkers are told what the properties give, which is all that users see of them.
PRECISIONS = cast(np.ndarray, property(_precisions, _set_precisions))
PRECISIONS_CHOLESKY = cast(np.ndarray, property(_factors, _set_factors))
