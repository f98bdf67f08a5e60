"""What the loop asks of a model."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from ..storage.files import Storable
from .statistics import Statistics


class Model(ABC):
    """The base class for a model of your own, which `fastem.em.run` fits.

    Write `expect` (the E-step) and `maximize` (the M-step, or any other step that improves the
    objective). Never change an instance: return a new one. Add `to_vector` and `from_vector` to
    have the fit accelerated. The other methods are optional.

    References
    ----------
    Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
    Journal of the Royal Statistical Society, Series B.

    Examples
    --------
    The weight of the first of two known distributions, from each row's density under both:

    >>> class Weight(fastem.em.Model):
    ...     def __init__(self, value):
    ...         self.value = value
    ...
    ...     def expect(self, densities):
    ...         joint = densities * [self.value, 1 - self.value]
    ...         total = joint.sum(axis=1)
    ...         share = np.mean(joint[:, 0] / total)
    ...         return fastem.Statistics(log_likelihood=np.log(total).sum(), share=share)
    ...
    ...     def maximize(self, statistics):
    ...         return Weight(statistics.share)
    >>> result = fastem.em.run(Weight(0.5), np.array([[1, 0], [1, 0], [1, 0], [0, 1]]))
    >>> float(result.model.value), result.converged
    (0.75, True)
    """

    @abstractmethod
    def expect(self, data: Any) -> Statistics:
        """Do the E-step.

        Parameters
        ----------
        data : object
            The data that were passed to `run`.

        Returns
        -------
        Statistics
            The total `log_likelihood` under this model, and whatever `maximize` needs.
        """

    @abstractmethod
    def maximize(self, statistics: Statistics) -> Self:
        """Do the M-step.

        Parameters
        ----------
        statistics : Statistics
            The result of this model's `expect`.

        Returns
        -------
        Model
            A new model with the updated parameters.
        """

    def hastened(self, statistics: Statistics) -> Statistics:
        """Return the statistics that an accelerated fit passes to `maximize`; by default, the same.

        Override this to take longer steps than EM's. You must then write `shortened` too.

        Parameters
        ----------
        statistics
            As for `maximize`.

        Returns
        -------
        Statistics
            The statistics to use instead.
        """
        return statistics

    def shortened(self, statistics: Statistics, share: float) -> Self | None:
        """Take only part of the step of `maximize`.

        Write this if a step can overshoot. The loop then halves the step until the objective does
        not fall.

        Parameters
        ----------
        statistics
            As for `maximize`.
        share : float
            The fraction of the step to take, between 0 and 1.

        Returns
        -------
        Model or None
            The model after the shorter step, or None if steps cannot be shortened.
        """
        return None

    def to_vector(self, reference: Self) -> np.ndarray | None:
        """Return the parameters as one vector, which acceleration extrapolates.

        Parameters
        ----------
        reference : Model
            A similar model, from which to take the scales of the parameters.

        Returns
        -------
        ndarray of shape (n_parameters,) or None
            The entries should have no constraints and no units. None turns acceleration off.
        """
        return None

    def from_vector(self, vector: np.ndarray) -> Self | None:
        """Invert `to_vector`, with this model as the reference.

        Parameters
        ----------
        vector : ndarray of shape (n_parameters,)
            The parameters, as `to_vector` gives them.

        Returns
        -------
        Model or None
            The model that has these parameters, or None if they are not valid.
        """
        return None

    @property
    def log_prior(self) -> float:
        """The log-prior, or any other term that the objective adds to the log-likelihood."""
        return 0.0

    @property
    def is_monotone(self) -> bool:
        """Whether a step is sure not to lower the objective."""
        return True

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return 1

    def size(self, data: Any) -> float:
        """Return the size of the problem. Fits that have done much work stop at a looser tolerance.

        The size affects the result, so compute it from the shapes of the data and the model, and
        not from measured times.

        Parameters
        ----------
        data
            As for `expect`.

        Returns
        -------
        float
            Roughly the number of terms that one E-step adds up.
        """
        return 0.0

    def nat(self, data: Any) -> float:
        """Return the unit of the objective, by which the default tolerance is multiplied.

        Parameters
        ----------
        data
            As for `expect`.

        Returns
        -------
        float
            1, unless the rows' weights were scaled down, and the log-likelihood with them.
        """
        return 1.0

    def rounding(self, data: Any, objective: float) -> float:
        """Estimate the rounding error of the objective.

        Parameters
        ----------
        data
            As for `expect`.
        objective : float
            The current value of the objective.

        Returns
        -------
        float
            The size of a change that counts as neither a gain nor a fall.
        """
        return 1e-14 * abs(objective)

    def hidden_counts(self, statistics: Statistics) -> np.ndarray | None:
        """Return the expected number of rows in each hidden state, if the model has states.

        The fit stops if these repeat exactly and the objective changes only by rounding error.

        Parameters
        ----------
        statistics
            As for `maximize`.

        Returns
        -------
        ndarray of shape (K,) or None
            The counts, or None for a model without discrete states.
        """
        return None

    def collapse_penalty(self, statistics: Statistics) -> float:
        """Return how much collapsed components inflate the objective.

        Parameters
        ----------
        statistics
            As for `maximize`.

        Returns
        -------
        float
            The amount to subtract before fits are compared.
        """
        return 0.0


class Estimable(Model, Storable):
    """A model that has all that an estimator, a search and a checkpoint ask for."""

    @property
    @abstractmethod
    def n_components(self) -> int:
        """The number of components, states or factors."""

    @property
    @abstractmethod
    def n_features(self) -> int | None:
        """The number of columns, if the parameters fix it."""

    @abstractmethod
    def arrange(self, data: Any) -> Any:
        """Check the data against the model, and return them as `expect` takes them."""

    @abstractmethod
    def log_likelihood(self, data: Any, best_only: bool = False) -> float:
        """Return the weighted total, over all hidden choices or over each item's best."""

    @abstractmethod
    def updated(self, statistics: Statistics) -> Self:
        """Maximise under statistics that a user supplied, which may be another model's."""

    @abstractmethod
    def diagnose(self, statistics: Statistics, data: Any) -> tuple[list[str], bool]:
        """Describe what is degenerate, and say whether something has collapsed.

        `data` is None if there are only the statistics.
        """

    def smoothed(self) -> Self:
        """Return a copy under which no valid data are quite impossible."""
        return self

    def work(self, data: Any) -> float:
        """Return the rough number of vector operations in a pass, which a search is charged."""
        return self.size(data)
