"""The base class of the conjugate priors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from ..aliases import Array, Data, Numbers
from ..data import Dataset, read_frames
from ..data.checks import Seed, check_array, check_integer, check_number, check_random_state
from ..data.matrices import as_matrix
from ..em.statistics import Statistics
from ..parameters.constraints import POSITIVE
from ..storage.files import Storable
from ..summary import Listing

Parameters = TypeVar("Parameters")
Intervals = TypeVar("Intervals")


class Conjugate(Storable, ABC, Generic[Parameters, Intervals]):
    """The base class of the conjugate priors.

    A conjugate prior is a distribution over a model's parameters whose posterior is in the same
    family. One class therefore serves for both. Instances never change; `update` returns a new one.

    The posterior of a mixture or an HMM holds a distribution for each of its K components. Index it
    to get one of them, as in ``posterior[0]``.

    Examples
    --------
    >>> prior = fastem.bayes.Beta(1, 1)
    >>> isinstance(prior, fastem.bayes.Conjugate)
    True
    >>> prior.update([1, 1]).update([0]).kl(prior.update([1, 1, 0]))
    0.0

    References
    ----------
    Gelman et al. (2013). Bayesian Data Analysis, 3rd edition, chapters 2 and 3. Chapman and
    Hall/CRC.
    """

    fields: ClassVar[tuple[str, ...]]  # the names of the hyperparameters

    # What each family provides.

    @abstractmethod
    def _check_data(self, frames: Dataset) -> None:
        """Raise a ValueError unless this family could have produced the data."""

    @abstractmethod
    def _accumulate(self, X: np.ndarray, weights: np.ndarray) -> Statistics:
        """Return the statistics of one block of rows."""

    @abstractmethod
    def posterior(self, statistics: Statistics) -> Self:
        """Return the posterior, like `update` but without checking the input.

        Parameters
        ----------
        statistics : Statistics
            Sufficient statistics of this family.

        Returns
        -------
        Conjugate
            A distribution of the same class.
        """

    @abstractmethod
    def _log_evidence(self, posterior: Self, statistics: Statistics) -> float:
        """Return the log marginal likelihood of the statistics that led to this posterior."""

    @abstractmethod
    def _log_predictive(self, X: np.ndarray) -> np.ndarray:
        """Return the predictive log-density of one block of rows."""

    @abstractmethod
    def _draw(self, n: int, rng: np.random.Generator) -> Parameters:
        """Draw parameters."""

    @abstractmethod
    def _draw_data(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draw rows from the predictive distribution."""

    @abstractmethod
    def _quantiles(self, levels: np.ndarray) -> Intervals:
        """Return each parameter's marginal quantiles, with `levels` along a new first axis."""

    @abstractmethod
    def divergence(self, other: Self) -> float:
        """Return the KL divergence, like `kl` but without checking the input.

        Parameters
        ----------
        other : Conjugate
            A distribution of the same class and size.

        Returns
        -------
        float
            KL(self || other).
        """

    @abstractmethod
    def mode(self) -> Parameters:
        """Return the most probable parameters, which for a posterior are the MAP estimate.

        Returns
        -------
        ndarray or tuple of ndarray
            The shape depends on the family.
        """

    @property
    @abstractmethod
    def batch_shape(self) -> tuple[int, ...]:
        """(K,) if this holds a distribution for each of K components, and otherwise ()."""

    # Learning.

    def accumulate(self, X: Data, sample_weight: Array | None = None) -> Statistics:
        """Return the sufficient statistics of some data.

        Parameters
        ----------
        X : array-like of shape (n, D)
            The data. A vector is one column.
        sample_weight : array-like of shape (n,), optional
            How many times each row counts.

        Returns
        -------
        Statistics
            You can add up the statistics of several batches, and pass the sum to `update`.
        """
        frames = self._read(X, sample_weight)
        weights = np.ones(len(frames)) if frames.weights is None else frames.weights
        return sum(  # type: ignore[return-value]
            self._accumulate(frames.values(rows), frames.weight_scale * weights[rows])
            for rows in frames.spans()
        )

    def update(self, X: Data | Statistics, sample_weight: Array | None = None) -> Self:
        """Return the posterior given some data. It can serve as the prior for more data.

        Parameters
        ----------
        X : array-like of shape (n, D), or Statistics
            The data, where a vector is one column, or their statistics from `accumulate`. With a
            model's ``accumulate(X).emission``, the result has a posterior for each component.
        sample_weight : array-like of shape (n,), optional
            How many times each row counts.

        Returns
        -------
        Conjugate
            A new distribution of the same class.
        """
        statistics = self._statistics(X, sample_weight)
        posterior = self._checked_posterior(statistics)
        if self._rules_out(statistics):
            raise ValueError(
                f"The data have a symbol that {self} rules out, as its concentration is 0. "
                "Give that symbol a positive concentration, or remove its rows."
            )
        return posterior

    def _rules_out(self, statistics: Statistics) -> bool:
        """Return whether these data are impossible, and so have no posterior."""
        return False

    def _checked_posterior(self, statistics: Statistics) -> Self:
        try:
            posterior = self.posterior(statistics)
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(
                f"The statistics {statistics} are not of the kind and size that {self} takes. "
                "Pass the data, or the result of this prior's accumulate(X)."
            ) from error
        posterior._check()
        return posterior

    def log_evidence(self, X: Data | Statistics, sample_weight: Array | None = None) -> float:
        """Return the log marginal likelihood of some data, with the parameters integrated out.

        Parameters
        ----------
        X, sample_weight
            As for `update`.

        Returns
        -------
        float
            The total over all the rows. It is -inf if the data are impossible under the prior.
        """
        statistics = self._statistics(X, sample_weight)
        posterior = self._checked_posterior(statistics)
        if self._rules_out(statistics):
            return -np.inf
        return float(self._log_evidence(posterior, statistics))

    def log_bayes_factor(self, first: Data | Statistics, second: Data | Statistics) -> float:
        """Return the log Bayes factor for two samples having the same parameters.

        The alternative is that each sample has its own parameters, drawn from this distribution.

        Parameters
        ----------
        first, second : array-like of shape (n, D), or Statistics
            The two samples, which may have different numbers of rows.

        Returns
        -------
        float
            Positive if the data favour the same parameters, and negative if they favour different
            ones.
        """
        second = self._statistics(second, None)
        self.update(second)  # raises if they are impossible, when the ratio is undefined
        return self.update(first).log_evidence(second) - self.log_evidence(second)

    # Prediction.

    def log_predictive(self, X: Data) -> np.ndarray:
        """Return each row's predictive log-density, with the parameters integrated out.

        Parameters
        ----------
        X : array-like of shape (n, D)
            The data. A vector is one column.

        Returns
        -------
        ndarray of shape (n,)
            Each row is scored on its own, without learning from the others.
        """
        frames = self._read(X, None)
        return np.concatenate([self._log_predictive(frames.values(r)) for r in frames.spans()])

    def sample_predictive(self, n_samples: int = 1, random_state: Seed = None) -> np.ndarray:
        """Draw rows from the predictive distribution.

        Parameters
        ----------
        n_samples : int, default=1
            The number of draws.
        random_state : int, Generator or RandomState, optional
            The seed, or the source of random numbers.

        Returns
        -------
        ndarray of shape (n_samples, D)
            Independent rows, as if each came from its own draw of the parameters.
        """
        self._require_single()
        n_samples = check_integer("n_samples", n_samples, 1)
        return self._draw_data(n_samples, check_random_state(random_state)).reshape(n_samples, -1)

    # The parameters.

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Parameters:
        """Draw parameters from this distribution.

        Parameters
        ----------
        n_samples : int, default=1
            The number of draws.
        random_state : int, Generator or RandomState, optional
            The seed, or the source of random numbers.

        Returns
        -------
        ndarray or tuple of ndarray
            The same as `mode` returns, with shape (n_samples, ...).
        """
        n_samples = check_integer("n_samples", n_samples, 1)
        return self._draw(n_samples, check_random_state(random_state))

    def interval(self, level: float = 0.95) -> Intervals:
        """Return an equal-tailed credible interval for each parameter.

        Parameters
        ----------
        level : float, default=0.95
            The probability inside each interval.

        Returns
        -------
        ndarray of shape (2, ...), or a tuple of two
            The lower ends, then the upper ends. The normal priors return a named tuple with the
            intervals of each column's `mean` and `variance`.
        """
        tail = (1 - check_number("level", level, 0, 1)) / 2
        return self._quantiles(np.array([tail, 1 - tail]))

    def kl(self, other: Self) -> float:
        """Return the Kullback-Leibler divergence of this distribution from another.

        Parameters
        ----------
        other : Conjugate
            A distribution of the same class, over the same number of columns.

        Returns
        -------
        float
            KL(self || other), summed over the components if there are several.
        """
        if type(other) is not type(self) or other._form != self._form:
            raise ValueError(
                f"The KL divergence needs two distributions of one kind and size, but got {self} "
                f"and {other}. Pass one of the same class, with the same columns and options."
            )
        return float(self.divergence(other))

    def __getitem__(self, component: int) -> Self:
        """Return the distribution of one component."""
        if not self.batch_shape:
            raise TypeError(f"{self} is a single distribution, so use it without an index.")
        return self.replace(**{name: getattr(self, name)[component] for name in self.fields})

    # Construction, validation and display.

    @property
    def arrays(self) -> list[np.ndarray]:
        """The hyperparameters, in the order of `fields`."""
        return [getattr(self, name) for name in self.fields]

    @classmethod
    def _stored_name(cls) -> str:
        return f"bayes.{super()._stored_name()}"  # an emission is also called Gamma

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {name: np.asarray(state[name]) for name in self.fields})

    @classmethod
    def require(cls, prior: object) -> Self:
        """Raise a ValueError unless a `prior` setting is a single distribution of this class.

        Parameters
        ----------
        prior : object
            The value of the setting.

        Returns
        -------
        Conjugate
            The same object.
        """
        if not isinstance(prior, cls) or prior.batch_shape:
            raise ValueError(f"prior must be a single fastem.bayes.{cls.__name__}, not {prior!r}.")
        return prior

    @classmethod
    def unchecked(cls, **attributes: object) -> Self:
        """Build a distribution without validating it, as a MAP estimate's prior may be improper.

        Parameters
        ----------
        **attributes
            The hyperparameters, as arrays.

        Returns
        -------
        Conjugate
            A distribution of this class.
        """
        distribution = object.__new__(cls)
        vars(distribution).update(attributes)
        return distribution

    def replace(self, **changes: object) -> Self:
        """Return a copy with some hyperparameters changed, without validating them.

        Parameters
        ----------
        **changes
            The new values, as arrays.

        Returns
        -------
        Conjugate
            A distribution of the same class.
        """
        return self.unchecked(**vars(self) | changes)

    @abstractmethod
    def _check(self) -> None:
        """Raise a ValueError unless this is a proper distribution."""

    @property
    def _form(self) -> tuple[int, ...]:
        """The sizes that must match for two distributions to be over the same parameters."""
        return np.shape(getattr(self, self.fields[0]))[len(self.batch_shape) :]

    def _require_single(self) -> None:
        if self.batch_shape:
            raise ValueError(
                f"This {type(self).__name__} holds {self.batch_shape[0]} components. "
                "Choose one by indexing it, as in posterior[0]."
            )

    @property
    def _columns(self) -> tuple[int, ...]:
        """(D,), or () if the same prior applies to any number of columns."""
        return self._form

    def require_columns(self, n_features: int | None) -> None:
        """Raise a ValueError if this prior is for a different number of columns.

        Parameters
        ----------
        n_features : int or None
            The number of columns in the data, or None if that is not yet known.
        """
        if n_features is not None and self._columns not in ((), (n_features,)):
            raise ValueError(
                f"The data have {n_features} features, but the {type(self).__name__} prior is for "
                f"{self._columns[0]} features. Give the prior one entry for each column."
            )

    def _read(self, X: Data, sample_weight: Array | None) -> Dataset:
        self._require_single()
        frames = read_frames(as_matrix(X, allow_vector=True), sample_weight=sample_weight)
        self.require_columns(frames.n_features)
        self._check_data(frames)
        return frames

    def _statistics(self, X: Any, sample_weight: Array | None) -> Statistics:
        if not isinstance(X, Statistics):
            return self.accumulate(X, sample_weight)
        if sample_weight is not None:
            raise ValueError(
                "sample_weight cannot be used with statistics. Pass it to accumulate instead."
            )
        return X

    def _repr_members(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.fields}

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        arrays = {name: np.asarray(getattr(self, name)) for name in self.fields}
        rows = {name: a if self.batch_shape else a[None] for name, a in arrays.items()}
        return Listing.of_parameters(rows)


def column_sums(values: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return each column's weighted sum, skipping NaN.

    The result is a scalar if there is one column and the prior's `shape` is ().
    """
    sums = np.einsum("n,nj->j", weights, np.nan_to_num(values))
    return sums if shape or len(sums) > 1 else sums[0]


def read_pair(**values: Numbers) -> list[np.ndarray]:
    """Check positive hyperparameters of shape (), (D,) or (K, D), and broadcast them together."""
    arrays = [check_array(name, value) for name, value in values.items()]
    for name, array in zip(values, arrays, strict=True):
        POSITIVE.check(name, array)
    shapes = [array.shape for array in arrays]
    longest = max(shapes, key=len)
    if len(longest) > 2 or any(shape != longest[len(longest) - len(shape) :] for shape in shapes):
        raise ValueError(
            f"{' and '.join(values)} have the shapes {shapes}, which do not match. Each must be a "
            "number, or have shape (n_features,) or (n_components, n_features)."
        )
    return [np.broadcast_to(array, longest).copy() for array in arrays]
