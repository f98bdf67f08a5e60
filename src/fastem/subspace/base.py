"""What the subspace estimators share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..data.checks import check_integer, check_number
from ..em.estimator import Estimator, Plan


class SubspaceEstimator(Estimator):
    """An estimator of a `SubspaceModel`."""

    n_init = 1
    max_iter: int
    minimum_divergence: bool
    warm_start: bool
    verbose: int

    @property
    def _is_warm(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _check_size(self) -> None:
        if self.n_components is not None:  # as many as there are columns
            super()._check_size()

    @property
    def _step_settings(self) -> dict[str, Any]:
        """The fields of the model that shape its M-step."""
        return {"minimum_divergence": self.minimum_divergence, "accelerate": self.accelerate}

    def _limits(self, data: Any) -> tuple[int, float | None, int]:
        tol = None if self.tol is None else check_number("tol", self.tol)
        return check_integer("max_iter", self.max_iter, 0), tol, 1 if self.verbose else 0

    def _average_log_likelihood(self, raw: Any) -> float:
        statistics = self._accumulate(raw)
        return float(statistics.log_likelihood / statistics.weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags  # only scikit-learn calls this

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.transformer_tags = None, TransformerTags()
        return tags


class SubspacePlan(Plan):
    """A plan for a subspace model, whose iterations are in float64 whatever the data."""

    def precise_data(self) -> Any:
        return self.data


class GivenStart(SubspacePlan):
    """Starts from a model that is already known."""

    def __init__(self, model: Any, data: Any) -> None:
        self.model, self.data = model, data

    def start(self, rng: np.random.Generator, tick: Callable[[], None]) -> Any:
        return self.model


def column_scales(variances: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return the columns' variances, (D,), with the square of a constant column's value."""
    is_constant = variances <= (1e-14 * means) ** 2  # no more than the rounding of a mean
    return np.maximum(np.where(is_constant, np.where(means, means**2, 1), variances), 1e-280)
