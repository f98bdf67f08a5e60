"""What every conjugate family can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..data import Data, Dataset, read_frames
from ..data.checks import Seed, check_array, check_integer, check_number, check_random_state
from ..data.matrices import as_matrix
from ..em.statistics import Statistics
from ..parameters.constraints import POSITIVE
from ..storage.files import Storable
from ..summary import Listing


class Conjugate(Storable, ABC):
    """A belief about the parameters of a distribution, which data turn into another of its kind.

    An instance never changes. `X` is array-like of shape (n, D), and a vector is one column.
    Where it says so, `X` may instead be `Statistics`: those of `accumulate`, or the `emission`
    part of a model's, which give a posterior for each component.
    """

    fields: ClassVar[tuple[str, ...]]  # the hyperparameters

    # What each family provides.

    @abstractmethod
    def _check_data(self, frames: Dataset) -> None:
        """Raise a ValueError unless this family could have produced the data."""

    @abstractmethod
    def _accumulate(self, X: np.ndarray, weights: np.ndarray) -> Statistics:
        """Return the statistics of one block of rows."""

    @abstractmethod
    def posterior(self, statistics: Statistics) -> Self:
        """Do `update` for statistics that are known to fit."""

    @abstractmethod
    def _log_evidence(self, posterior: Self, statistics: Statistics) -> float:
        """Return the evidence of the statistics that led to this posterior."""

    @abstractmethod
    def _log_predictive(self, X: np.ndarray) -> np.ndarray:
        """Return the predictive log-density of one block of rows."""

    @abstractmethod
    def _draw(self, n: int, rng: np.random.Generator) -> Any:
        """Draw parameters."""

    @abstractmethod
    def _draw_data(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draw rows from the predictive distribution."""

    @abstractmethod
    def _quantiles(self, levels: np.ndarray) -> Any:
        """Return each parameter's marginal quantiles, with `levels` along a new first axis."""

    @abstractmethod
    def divergence(self, other: Self) -> float:
        """Do `kl` for a distribution that is known to fit."""

    @abstractmethod
    def mode(self) -> Any:
        """Return the most probable parameters: for a posterior, the MAP estimate."""

    @property
    @abstractmethod
    def batch_shape(self) -> tuple[int, ...]:
        """(K,) if this holds a distribution for each of K components, and otherwise ()."""

    # Learning.

    def accumulate(self, X: Data, sample_weight: ArrayLike | None = None) -> Statistics:
        """Return the sufficient statistics of `X`. Those of parts add up to those of the whole."""
        frames = self._read(X, sample_weight)
        weights = np.ones(len(frames)) if frames.weights is None else frames.weights
        return sum(  # type: ignore[return-value]
            self._accumulate(frames.values(rows), frames.weight_scale * weights[rows])
            for rows in frames.spans()
        )

    def update(self, X: Data, sample_weight: ArrayLike | None = None) -> Self:
        """Return the posterior, which can serve as the next prior.

        Parameters
        ----------
        X : array-like of shape (n, D), or Statistics
        sample_weight : array-like of shape (n,), optional
            How many times each row counts.
        """
        statistics = self._statistics(X, sample_weight)
        posterior = self._checked_posterior(statistics)
        if self._rules_out(statistics):
            raise ValueError(f"The data have a symbol that {self} rules out.")
        return posterior

    def _rules_out(self, statistics: Statistics) -> bool:
        """Return whether these data are impossible, and so have no posterior."""
        return False

    def _checked_posterior(self, statistics: Statistics) -> Self:
        try:
            posterior = self.posterior(statistics)
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(
                f"The statistics, {statistics}, are not of the kind and size that {self} takes."
            ) from error
        posterior._check()
        return posterior

    def log_evidence(self, X: Data, sample_weight: ArrayLike | None = None) -> float:
        """Return the log marginal likelihood of `X`, which may be Statistics."""
        statistics = self._statistics(X, sample_weight)
        posterior = self._checked_posterior(statistics)
        if self._rules_out(statistics):
            return -np.inf
        return float(self._log_evidence(posterior, statistics))

    def log_bayes_factor(self, first: Data, second: Data) -> float:
        """Return the log of the odds by which the data favour one source over two.

        Each sample is data or Statistics, and each source is a draw from this distribution.
        """
        second = self._statistics(second, None)
        self.update(second)  # impossible data have no odds
        return self.update(first).log_evidence(second) - self.log_evidence(second)

    # Prediction.

    def log_predictive(self, X: Data) -> np.ndarray:
        """Return each row's log-density, (n,), with the parameters integrated out."""
        frames = self._read(X, None)
        return np.concatenate([self._log_predictive(frames.values(r)) for r in frames.spans()])

    def sample_predictive(self, n_samples: int = 1, random_state: Seed = None) -> np.ndarray:
        """Draw rows, (n_samples, D), each under parameters of its own."""
        self._require_single()
        n_samples = check_integer("n_samples", n_samples, 1)
        return self._draw_data(n_samples, check_random_state(random_state)).reshape(n_samples, -1)

    # The parameters.

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Any:
        """Draw parameters. They are as `mode` gives them, with a first axis for the draw."""
        n_samples = check_integer("n_samples", n_samples, 1)
        return self._draw(n_samples, check_random_state(random_state))

    def interval(self, level: float = 0.95) -> Any:
        """Return each parameter's central credible interval, with its ends on a first axis."""
        tail = (1 - check_number("level", level, 0, 1)) / 2
        return self._quantiles(np.array([tail, 1 - tail]))

    def kl(self, other: Self) -> float:
        """Return KL(self || other), summed over any components."""
        if type(other) is not type(self) or other._form != self._form:
            raise ValueError(f"KL needs two distributions of one kind and size: {self}, {other}.")
        return float(self.divergence(other))

    def __getitem__(self, component: int) -> Self:
        """Return the distribution of one component."""
        if not self.batch_shape:
            raise TypeError(f"{self} is a single distribution.")
        return self.replace(**{name: getattr(self, name)[component] for name in self.fields})

    # Housekeeping.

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
        """Return `prior` if it is one distribution of this family, for all components alike."""
        if not isinstance(prior, cls) or prior.batch_shape:
            raise ValueError(f"prior must be a single fastem.bayes.{cls.__name__}, not {prior!r}.")
        return prior

    @classmethod
    def unchecked(cls, **attributes: object) -> Self:
        """Return a distribution that may be improper, as the prior of a MAP estimate can be."""
        distribution = object.__new__(cls)
        vars(distribution).update(attributes)
        return distribution

    def replace(self, **changes: object) -> Self:
        """Return a copy with some attributes changed, and not checked."""
        return self.unchecked(**vars(self) | changes)

    @abstractmethod
    def _check(self) -> None:
        """Raise a ValueError unless this is a proper distribution."""

    @property
    def _form(self) -> tuple[int, ...]:
        """What two distributions over the same parameters have in common."""
        return np.shape(getattr(self, self.fields[0]))[len(self.batch_shape) :]

    def _require_single(self) -> None:
        if self.batch_shape:
            raise ValueError(
                f"This {type(self).__name__} holds {self.batch_shape[0]} components. "
                "Index it to choose one."
            )

    @property
    def _columns(self) -> tuple[int, ...]:
        """(D,), or () if every column has the same belief, however many there are."""
        return self._form

    def require_columns(self, n_features: int | None) -> None:
        """Raise a ValueError if this belief is about another number of columns."""
        if n_features is not None and self._columns not in ((), (n_features,)):
            raise ValueError(
                f"There are {n_features} features, but the {type(self).__name__} prior is for "
                f"{self._columns[0]} features."
            )

    def _read(self, X: Data, sample_weight: ArrayLike | None) -> Dataset:
        self._require_single()
        frames = read_frames(as_matrix(X, allow_vector=True), sample_weight=sample_weight)
        self.require_columns(frames.n_features)
        self._check_data(frames)
        return frames

    def _statistics(self, X: Data, sample_weight: ArrayLike | None) -> Statistics:
        if not isinstance(X, Statistics):
            return self.accumulate(X, sample_weight)
        if sample_weight is not None:
            raise ValueError("Statistics are already weighted, so sample_weight must be left out.")
        return X

    def _repr_members(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.fields}

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        arrays = {name: np.asarray(getattr(self, name)) for name in self.fields}
        rows = {name: a if self.batch_shape else a[None] for name, a in arrays.items()}
        return Listing.of_parameters(rows)


def column_sums(values: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return each column's weighted sum without its NaNs. Where `shape` is (), one is a scalar."""
    sums = np.einsum("n,nj->j", weights, np.nan_to_num(values))
    return sums if shape or len(sums) > 1 else sums[0]


def read_pair(**values: ArrayLike) -> list[np.ndarray]:
    """Check positive hyperparameters of shape (), (D,) or (K, D), and spread them to one shape."""
    arrays = [check_array(name, value) for name, value in values.items()]
    for name, array in zip(values, arrays, strict=True):
        POSITIVE.check(name, array)
    shapes = [array.shape for array in arrays]
    longest = max(shapes, key=len)
    if len(longest) > 2 or any(shape != longest[len(longest) - len(shape) :] for shape in shapes):
        raise ValueError(
            f"{' and '.join(values)} must be numbers or agree on (D,) or (K, D), but have "
            f"shapes {shapes}."
        )
    return [np.broadcast_to(array, longest).copy() for array in arrays]
