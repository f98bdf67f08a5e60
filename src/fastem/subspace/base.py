"""What the subspace estimators share."""

from typing import Any

from ..data.checks import check_integer, check_number, check_threads
from ..estimator.em import EMEstimator, Limits, ModelType


class SubspaceEstimator(EMEstimator[ModelType]):
    """An estimator of a `SubspaceModel`."""

    n_init = 1
    _fewest_components = 1
    max_iter: int
    minimum_divergence: bool
    warm_start: bool
    verbose: int

    @property
    def _is_warm(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _check_settings(self) -> None:
        if self.n_components is not None:  # as many as there are columns
            check_integer("n_components", self.n_components, self._fewest_components)
        check_threads(self.n_threads)

    @property
    def _step_settings(self) -> dict[str, Any]:
        """The fields of the model that shape its M-step."""
        return {"minimum_divergence": self.minimum_divergence, "accelerate": self.accelerate}

    def _limits(self, data: object) -> Limits:
        tol = None if self.tol is None else check_number("tol", self.tol)
        return Limits(check_integer("max_iter", self.max_iter, 0), tol, 1 if self.verbose else 0)

    def _average_log_likelihood(self, raw: object) -> float:
        statistics = self._accumulate(raw)
        return float(statistics.log_likelihood / statistics.weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags  # only scikit-learn calls this

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.transformer_tags = None, TransformerTags()
        return tags
