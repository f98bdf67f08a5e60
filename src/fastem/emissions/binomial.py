"""Binomial emissions."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..data import Dataset
from ..data.checks import check_whole, is_count
from ..em.statistics import Statistics
from ..parameters.constraints import PROBABILITY
from ..parameters.tree import Arrays
from .base import OWN_NAMES, Names
from .compiled import log, odds_gradient, ratio
from .conditional import Conditional
from .design import Design
from .expressions import Cell, Columns, Expression, scaled
from .formula import FormulaEmission
from .responses import log_binomial


class Binomial(Conditional, FormulaEmission):
    """Binomial distributions, for the number of successes in a known number of trials.

    Columns are independent within a component.

    Parameters
    ----------
    n_trials : int, array-like of shape (D,), or str
        The number of trials. Give one number for all columns, a number for each column, or the name
        of a covariate that holds the number for each row.
    probabilities : array-like of shape (K, D), optional
        Initial probabilities of a success.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import Binomial
    >>> X = np.random.default_rng(0).binomial(20, [0.2, 0.7], (300, 2)).reshape(-1, 1)
    >>> Mixture(Binomial(20), 2, random_state=0).fit(X).emission_.probabilities.round(1)
    array([[0.2],
           [0.7]])
    """

    parameters = {"probabilities": PROBABILITY}
    support = "counts"
    n_trials: ArrayLike | str
    probabilities: np.ndarray
    trials_design: Design | None = None
    n_targets: int | None = None  # the number of columns in X, before that of the trials is added

    def __init__(
        self, n_trials: ArrayLike | str, *, probabilities: ArrayLike | None = None
    ) -> None:
        self._keep_settings(locals())

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        emission = super().checked(n_components, n_features, names)
        if isinstance(self.n_trials, str):
            return emission.replace(trials_design=Design.of_numbers(self.n_trials))
        size = (n_features or emission.n_features) if np.ndim(self.n_trials) else 1
        check_whole("n_trials", np.ravel(self.n_trials), size or np.size(self.n_trials), 1)
        return emission.replace(trials_design=None)

    @property
    def n_features(self) -> int | None:
        return super().n_features or self.n_targets

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        return self.replace(n_targets=frames.n_features)

    def _designs(self) -> list[Design]:
        return [] if self.trials_design is None else [self.trials_design]

    @property
    def _leading(self) -> Columns:
        return Columns(n_beside=int(isinstance(self.n_trials, str)))

    def _trials(self, cells: Expression | np.ndarray) -> Any:
        """Return the numbers of trials, of a formula's cell or of rows of leading columns."""
        if not isinstance(self.n_trials, str):
            return np.asarray(self.n_trials, float)
        return cells.beside(0) if isinstance(cells, Expression) else cells[:, -1:]

    def arrange(self, frames: Dataset) -> Dataset:
        arranged = super().arrange(frames)
        if self.trials_design is not None:
            arranged.require(is_count, "counts, beside whole numbers of trials")
        arranged.require(lambda X: self._trials(X[:, :1]) >= X, "counts of at most n_trials")
        return arranged

    def _cell(self, x: Expression) -> Cell:
        n, p = self._trials(x), self.probabilities
        log_density = scaled(x, log(p)) + scaled(n - x, np.log1p(-p)) + log_binomial(n, x)
        return Cell(log_density, [(x, 0), (n - x, 0)])

    def _statistics(self, counts: np.ndarray, sums: np.ndarray) -> Statistics:
        return Statistics(counts=counts, successes=sums[..., 0], failures=sums[..., 1])

    def _update(self, statistics: Statistics) -> Self:
        trials = statistics.successes + statistics.failures
        estimate = ratio(statistics.successes, trials, self.probabilities)
        return self._estimated("probabilities", estimate)

    def gradient(self, statistics: Statistics) -> Arrays:
        counts = statistics.successes, statistics.failures
        return {"probabilities": odds_gradient(*counts, self.probabilities)}

    def _n_free(self, name: str) -> int:
        return self._n_free_binary(name)

    def placeholder(self, n_components: int, n_features: int) -> Self:
        return super().placeholder(n_components, n_features - self._leading.width)

    def _conditioning(self) -> float:
        # If the trials are a covariate, their size is a guess.
        most = 1e3 if isinstance(self.n_trials, str) else np.asarray(self.n_trials).max()
        return 1 + self._shape[1] * most * np.log1p(most)

    def _views(self, X: np.ndarray) -> list[np.ndarray]:
        leading, counts = np.hsplit(X, [self._leading.width])
        return [np.arcsin(np.sqrt((counts + 0.375) / (self._trials(leading) + 0.75)))]

    def _means_at(self, components: np.ndarray, leading: np.ndarray) -> np.ndarray:
        return self._trials(leading) * self.probabilities[components]

    def _location(self) -> np.ndarray:
        return self.probabilities

    def expected_values(self) -> np.ndarray | None:
        if isinstance(self.n_trials, str):
            return None
        return np.asarray(self.n_trials) * self.probabilities

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        trials = self._trials(self._given_rows(len(components)))
        if not is_count(trials).all():
            raise ValueError(f"The covariate {self.n_trials!r} must hold whole numbers of trials.")
        return rng.binomial(trials.astype(np.int64), self.probabilities[components])
