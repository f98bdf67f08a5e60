"""Remembering the columns of the training data."""

import numpy as np

from ..data import Frames
from .settings import Configurable


class Columnar(Configurable):
    """An estimator that refuses data whose columns are not those that it was fitted to."""

    n_features_in_: int
    feature_names_in_: np.ndarray

    def _write_columns(self, data: Frames) -> None:
        self.n_features_in_ = data.n_features
        vars(self).pop("feature_names_in_", None)
        if data.names is not None:
            self.feature_names_in_ = np.array(data.names, dtype=object)

    def _check_columns(self, data: Frames, n_features: int | None = None) -> None:
        """Raise a ValueError for other columns. `n_features` is given if the parameters fix it."""
        fitted = vars(self).get("feature_names_in_")
        if data.names is not None and fitted is not None and list(data.names) != list(fitted):
            raise ValueError(
                f"The columns of X are {list(data.names)}, but the feature names should match "
                f"those that were passed during fit: {list(fitted)}."
            )
        n_features = n_features or vars(self).get("n_features_in_")
        if n_features not in (None, data.n_features):
            raise ValueError(
                f"X has {data.n_features} features, but {type(self).__name__} is expecting "
                f"{n_features} features as input."
            )
