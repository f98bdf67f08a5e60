"""What an emission is."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from ..data import Dataset
from ..data.checks import check_array
from ..data.memory import require_memory
from ..em.statistics import Statistics
from ..parameters.constraints import Real
from ..storage.settings import Configurable
from ..summary import Listing

FIT_COPIES = 12  # of the parameters, as kernels, statistics and the steps between

Arrays = dict[str, np.ndarray]
Data = TypeVar("Data", bound=Dataset)


class Emission(Configurable, ABC):
    """K distributions of one family: the components of a mixture, or the states of an HMM.

    To add a family, declare its `parameters` and write `log_prob`, `accumulate` and `update`.
    Each parameter is an attribute: None before a fit, and then an array whose first axis has
    length K. Methods return a new emission and leave this one as it is.

    Attributes
    ----------
    parameters : dict
        The name and kind of each parameter, such as ``{"rates": POSITIVE}``.
    allows_gaps : bool
        Whether `log_prob` and `accumulate` handle NaN as a missing value.
    """

    parameters: Mapping[str, Real] = {}
    allows_gaps = False
    is_compiled = False
    memory = 0  # the earlier frames on which a frame depends
    frozen: Mapping[str, np.ndarray] = {}  # which components keep each parameter

    def __init__(self, **parameters: Any) -> None:
        if unknown := set(parameters) - set(self.parameters):
            raise TypeError(f"{type(self).__name__} has no parameter {unknown.pop()!r}.")
        vars(self).update(dict.fromkeys(self.parameters), **parameters)

    @abstractmethod
    def log_prob(self, X: np.ndarray) -> np.ndarray:
        """Return the log-density, (n, K), of each row of `X`, (n, D), under each component."""

    @abstractmethod
    def accumulate(self, X: np.ndarray, posteriors: np.ndarray) -> Statistics:
        """Return sums over the rows of `X`, (n, D), weighted by `posteriors`, (n, K).

        For the default start this is called before there are parameters.
        """

    @abstractmethod
    def update(self, statistics: Statistics) -> Self:
        """Return the emission that best fits the statistics; see `replace`."""

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a row, (n, D), from each of `components`, (n,)."""
        raise NotImplementedError(f"{type(self).__name__} cannot be sampled from.")

    def expected_values(self) -> np.ndarray | None:
        """Return each component's mean, (K, D), if known. Imputing and forecasts use it."""
        return None

    def location(self) -> np.ndarray | None:
        """Return what to sort the components by, (K, any)."""
        return self.expected_values()

    def forecast(self, states: np.ndarray, transmat: Any, recent: np.ndarray) -> np.ndarray | None:
        """Return the expected frames, (steps, D), given the states' probabilities, (steps, K).

        `recent` holds the last `memory` frames.
        """
        means = self.expected_values()
        return None if means is None else states @ means

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Return `X` with each NaN replaced by its expectation."""
        means = self.expected_values()
        if means is None:
            raise NotImplementedError(f"{type(self).__name__} cannot impute.")
        return np.where(np.isnan(X), posteriors @ means, X)

    @staticmethod
    def require(value: Any, name: str, complete: bool = False) -> "Emission":
        """Return `value` if it is an emission and, where that is asked, has all its parameters."""
        if not isinstance(value, Emission) or not value.parameters:
            raise ValueError(
                f"{name} must be an Emission with parameters, such as "
                f"fastem.emissions.Gaussian(), not {value!r}."
            )
        if complete and not value.is_complete:
            unset = [parameter for parameter in value.parameters if parameter not in value.arrays()]
            raise ValueError(f"{name} lacks {', '.join(unset)}.")
        return value

    # The parameters as a whole.

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some attributes changed."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__ | changes
        twin.__dict__.pop("_cache", None)
        return twin

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def arrays(self) -> Arrays:
        """Return the parameters that are set, by name."""
        return {name: a for name in self.parameters if (a := getattr(self, name, None)) is not None}

    def with_arrays(self, arrays: Mapping[str, Any]) -> Self:
        """Return a copy with some or all of the parameters replaced."""
        return self.replace(**arrays)

    @property
    def is_complete(self) -> bool:
        """Whether every parameter is set."""
        return len(self.arrays()) == len(self.parameters)

    @property
    def n_components(self) -> int:
        """K."""
        return len(next(iter(self.arrays().values())))

    @property
    def n_features(self) -> int | None:
        """The number of columns, if the parameters fix it."""
        return None

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, which leaves out those that are frozen."""
        frozen = (self.degrees_of_freedom(name) * mask.mean() for name, mask in self.frozen.items())
        return sum(map(self.degrees_of_freedom, self.parameters)) - round(sum(frozen))

    def degrees_of_freedom(self, name: str) -> int:
        """Return the number of independent values in one parameter."""
        return self.parameters[name].n_free(self.arrays()[name].shape)

    def checked(
        self, n_components: int, n_features: int | None = None, names: Mapping[str, str] = {}
    ) -> Self:
        """Check the settings and the parameters that are set, calling the latter by `names`."""
        arrays = {}
        for name, value in self.arrays().items():
            label = names.get(name, name)
            arrays[name] = check_array(label, value, (n_components, *np.shape(value)[1:]))
            self.parameters[name].check(label, arrays[name])
        return self.with_arrays(arrays)

    @property
    def shared_parameters(self) -> list[str]:
        """The parameters that have one value for all components."""
        return []

    def tied_within(self, size: int | None) -> Self:
        """Return a copy in which each `size` consecutive components share what is tied."""
        return self

    def take(self, components: Any) -> Self:
        """Return the chosen components."""
        return self.with_arrays({name: a[components] for name, a in self.arrays().items()})

    def joined(self, *others: Self) -> Self:
        """Return these components, followed by the others'."""
        parts = [emission.arrays() for emission in (self, *others)]
        return self.with_arrays(
            {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}
        )

    def smoothed(self) -> Self:
        """Return a copy under which no valid value is quite impossible."""
        arrays = self.arrays().items()
        return self.with_arrays({name: self.parameters[name].smoothed(a) for name, a in arrays})

    def blended(self, other: Self, shares: np.ndarray, names: list[str]) -> Self:
        """Move the named parameters of each component this share of the way to the other's."""
        mine, theirs = self.arrays(), other.arrays()
        return self.with_arrays(
            {name: mine[name] + (shares * (theirs[name] - mine[name]).T).T for name in names}
        )

    def tables(self, names: Sequence[str]) -> list[Listing]:
        """Return the parameters for a summary, given any names of the data's columns."""
        return Listing.of_parameters(self.arrays(), names)

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        return self.checked(self.n_components).tables(names) if self.is_complete else []

    # The M-step.

    def freeze(self, frozen: Mapping[str, np.ndarray]) -> Self:
        """Return a copy whose updates keep each named parameter where its mask, (K,), is set."""
        return self.replace(frozen=frozen)

    def keep(self, name: str, updated: np.ndarray) -> np.ndarray:
        """Return the updated parameter, with the present values where it is frozen.

        `update` needs this only for a parameter on which the update of another depends.
        """
        if name not in self.frozen:
            return updated
        return np.where(self.frozen[name], self.arrays()[name].T, updated.T).T

    def maximize(self, statistics: Statistics, counts: np.ndarray) -> Self:
        """Update, keeping what is frozen and every component that has no data."""
        if not self.frozen and np.count_nonzero(counts) == len(counts):
            return self.update(statistics)
        held = {name: self.frozen.get(name, False) | (counts == 0) for name in self.parameters}
        holder = self.freeze(held)
        with np.errstate(divide="ignore", invalid="ignore"):
            return holder.restored(holder.update(statistics)).freeze(self.frozen)

    def adapted(
        self, statistics: Statistics, counts: np.ndarray, relevance: float, names: list[str]
    ) -> Self:
        """Return the MAP estimate in which the present parameters count as `relevance` frames."""
        everything = np.ones(len(counts), bool)
        kept = {name: everything for name in self.parameters if name not in names}
        fitted = self.freeze({**self.frozen, **kept}).maximize(statistics, counts)
        return self.blended(fitted, counts / np.maximum(counts + relevance, 1e-300), names)

    def restored(self, other: Self) -> Self:
        """Return the other emission with this one's frozen values."""
        arrays = other.arrays()
        return other.with_arrays({name: self.keep(name, arrays[name]) for name in self.frozen})

    def bounded(self) -> Self:
        """Return the nearest emission that `update` could have produced."""
        return self

    def units(self) -> Arrays:
        """Return what to divide parameters by, so that acceleration ignores the data's units."""
        return {}

    def pivoted(self, sign: int) -> Self:
        """Move to (1) or back from (-1) parameters whose steps also ignore the data's origin."""
        return self

    # The data.

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        """Return a copy that has learnt what a fit needs to know of the data beforehand."""
        return self

    def require_room(self, *shape: int) -> None:
        """Raise a MemoryError if there is no room to fit a parameter of this shape."""
        request = f"Fitting {type(self).__name__} parameters of shape {shape}"
        require_memory(8 * FIT_COPIES * math.prod(map(float, shape)), request)

    def arrange(self, frames: Data) -> Data:
        """Check that the values are possible, and return the data as the methods expect them."""
        if not self.allows_gaps:
            frames.require_complete(type(self).__name__)
        return frames

    def resolved(self, frames: Dataset) -> Self:
        """Return a copy that knows where, in these data, any columns that it names are."""
        return self

    def restore_columns(self, X: np.ndarray) -> np.ndarray:
        """Undo `arrange` on a matrix."""
        return X

    def views(self, X: np.ndarray) -> list[np.ndarray]:
        """Return coordinates, each (n, any), in which components may show up as clusters."""
        return [X]

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        """Return parameters that fit a partition of the frames."""
        posteriors = np.eye(n_components)[labels] + 1 / len(frames)  # no group is left empty
        if frames.weights is not None:
            posteriors *= frames.weights[:, None]
        return self.update(self.accumulate(frames.values(), posteriors))

    # What the loop and its reports need to know.

    def cost(self, n_features: int) -> float:
        """Return the rough number of operations to score one frame under one component."""
        return 2 * n_features + (20 if self.is_compiled else 200)

    @property
    def log_prior(self) -> float:
        """The log-density of the parameters under their prior, up to a constant."""
        return 0.0

    @property
    def is_monotone(self) -> bool:
        """Whether `update` is sure not to lower the objective."""
        return True

    @property
    def conditioning(self) -> float:
        """How many times the rounding unit a frame's log-density may be off by."""
        return 1.0

    def collapse(self, statistics: Statistics) -> np.ndarray | None:
        """Return, from 0 to 1, how far each component has lost its spread in each column.

        The shape is (K + 1, D), the last row being for the data as a whole. None means not at all.
        """
        return None

    def collapse_penalty(self, statistics: Statistics) -> float:
        """Return how much of the log-likelihood is owed to collapse."""
        return 0.0

    def remarks(self, frames: Dataset) -> list[str]:
        """Return what is awkward about the data for this family."""
        return []
