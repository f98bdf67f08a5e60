"""A stack of Gaussian mixtures in which each member has a covariance form of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..data import Dataset
from ..em.statistics import Statistics
from ..emissions.gaussian import Gaussian
from ..hidden.weights import Weights
from ..parameters.covariances import CovarianceForm, Mixed
from ..parameters.matrices import diagonal
from .mixture import MixtureModel
from .stack import MixtureStack, Rows


class MixedGaussian(Gaussian):
    """Gaussians that are held as matrices, with the three `letters` of each one's form, (K, 3)."""

    letters: np.ndarray
    _measured = (*Gaussian._measured, "letters")

    @property
    def form(self) -> CovarianceForm:
        return Mixed(self.letters[:: self.n_tied], self.n_tied)


@dataclass(eq=False, repr=False)
class FormStack(MixtureStack):
    """Its `sets` are forms, which all have the same rows."""

    @classmethod
    def of_one_component(
        cls, gaussians: Sequence[Gaussian], X: np.ndarray, weights: np.ndarray
    ) -> Self:
        """Return a member for each of some prepared Gaussians, fitted to the rows."""
        n, measured = len(gaussians), {}
        for name in Gaussian._measured:
            if getattr(gaussians[0], name) is not None:
                measured[name] = np.array([getattr(own, name) for own in gaussians])
        letters = np.array([list(own.form.letters.encode()) for own in gaussians], np.uint8)
        emission = MixedGaussian().replace(**measured, letters=letters, n_tied=1)
        emission = emission._centred_on(np.tile(X[len(X) // 2], (n, 1)))
        rows = Rows(X, weights, np.tile(np.array([0, len(X)], np.int64), (n, 1)))
        stack = cls(Weights(np.ones((n, 1))), emission, rows, np.arange(n))
        return stack.fitted(np.zeros(n * len(X), np.int64))

    def letters(self) -> bytes:
        assert isinstance(self.emission, MixedGaussian)
        return self.emission.letters[:: self.n_components].tobytes()

    def member(self, index: int, like: MixtureModel) -> MixtureModel:
        model: Any = super().member(index, like)
        if model.emission.is_diagonal:
            model.emission.covariances = diagonal(model.emission.covariances).copy()
        return model

    def statistics_of(self, index: int, statistics: Statistics, data: Dataset) -> Statistics:
        own, emission = super().statistics_of(index, statistics, data), self.emission
        assert isinstance(emission, MixedGaussian)
        if emission.letters[index * self.n_components, 2] == ord("I"):
            own.emission.second = diagonal(own.emission.second).copy()
        return own
