"""What the subspace estimators share."""

from typing import Any

from ..data.checks import check_integer, check_number
from ..estimator.em import Estimator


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
