"""What the subspace estimators share."""

import importlib
import sys
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ..data.checks import check_choice, check_integer, check_number, check_threads
from ..estimator.em import EMEstimator, Limits, ModelType


class SubspaceEstimator(EMEstimator[ModelType]):
    """An estimator of a `SubspaceModel`."""

    n_init = 1
    _fewest_components = 1
    max_iter: int
    minimum_divergence: bool
    warm_start: bool
    verbose: int
    _sklearn_output_config: dict[str, str]

    @property
    def _is_warm(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _check_settings(self) -> None:
        if self.n_components is not None:  # None means as many as there are columns
            check_integer("n_components", self.n_components, self._fewest_components)
        check_threads(self.n_threads)

    @property
    def _step_settings(self) -> dict[str, Any]:
        """The fields of the model that control its M-step."""
        return {"minimum_divergence": self.minimum_divergence, "accelerate": self.accelerate}

    def _limits(self, data: object) -> Limits:
        tol = None if self.tol is None else check_number("tol", self.tol)
        return Limits(check_integer("max_iter", self.max_iter, 0), tol, 1 if self.verbose else 0)

    def _average_log_likelihood(self, raw: object) -> float:
        statistics = self._accumulate(raw)
        return float(statistics.log_likelihood / statistics.weight)

    # scikit-learn's conventions for transformers.

    @property
    def _n_features_out(self) -> int:
        return self._model().n_components

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of shape (D,), optional
            Ignored. It is accepted for compatibility with scikit-learn.

        Returns
        -------
        ndarray of shape (n_features_out,)
            Names such as "factoranalysis0".
        """
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{r}" for r in range(self._n_features_out)], object)

    def set_output(
        self, *, transform: Literal["default", "pandas", "polars"] | None = None
    ) -> Self:
        """Choose the type of table that `transform` returns.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, optional
            "default" gives a NumPy array. None keeps the current choice.

        Returns
        -------
        self
            The estimator.
        """
        if transform is not None:
            check_choice("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": transform}
        return self

    def _as_output(self, values: np.ndarray, X: Any) -> Any:
        sklearn = sys.modules.get("sklearn")
        default = sklearn.get_config()["transform_output"] if sklearn else "default"
        library = vars(self).get("_sklearn_output_config", {}).get("transform", default)
        if library not in ("pandas", "polars"):
            return values
        module, names = importlib.import_module(library), self.get_feature_names_out()
        if library == "polars":
            return module.DataFrame(values, list(names), orient="row")
        is_indexed = isinstance(X, module.DataFrame | module.Series) and len(X) == len(values)
        return module.DataFrame(values, X.index if is_indexed else None, names)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags  # only scikit-learn calls this

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.transformer_tags = None, TransformerTags()
        return tags
