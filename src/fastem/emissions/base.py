"""What an emission is."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..data import Dataset
from ..data.checks import check_array
from ..data.memory import require_memory
from ..em.statistics import Statistics
from ..parameters.tree import Arrays, Node, kinds, map_children, unset
from ..storage.settings import Configurable
from ..summary import Listing

FIT_COPIES = 12  # of the parameters, as kernels, statistics and the steps between

Names = Mapping[str, str]
OWN_NAMES: Names = {}  # errors call each parameter by its own name


class Member(NamedTuple):
    """One family within an emission, and where it sits.

    Attributes
    ----------
    family : Emission
    span : slice
        Its columns in the arranged data.
    n_mix : int
        How many of its components stand for each of the whole emission's.
    path : tuple of str
        The attributes that lead from the whole emission's statistics to its own.
    """

    family: "Emission"
    span: slice = slice(None)
    n_mix: int = 1
    path: tuple[str, ...] = ()


class Collapse(NamedTuple):
    """How far components have lost their spread.

    Attributes
    ----------
    flatness : ndarray of shape (K + 1, D)
        From 0 to 1, for each component and column. The last row is for the data as a whole.
    penalty : float
        How much of the log-likelihood is owed to it.
    """

    flatness: np.ndarray
    penalty: float


class Emission(Node, Configurable, ABC):
    """K distributions of one family: the components of a mixture, or the states of an HMM.

    To add a family, declare its `parameters` and write `log_prob`, `accumulate` and `update`.
    It may also have `sample`, `expected_values`, `impute`, `checked`, `prepare`, `arrange`,
    `start`, `bounded`, `gradient` and `log_prior`. Each parameter is an attribute: None before a
    fit, and then an array whose first axis has length K. Methods return a new emission and leave
    this one as it is.

    Attributes
    ----------
    parameters : dict
        The name and kind of each parameter, such as ``{"rates": POSITIVE}``.
    allows_gaps : bool
        Whether `log_prob` and `accumulate` handle NaN as a missing value.
    memory : int
        The number of earlier frames on which a frame depends.
    """

    allows_gaps = False
    memory = 0
    _step: ClassVar[Callable[[Any, Statistics], Any]]  # the M-step of its own parameters

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Our own `update` adds checks that a fit does not need. A user's must not be passed over.
        cls._step = (
            cls._update
            if cls.update.__module__.startswith("fastem.") or not cls._is_compiled
            else cls.update
        )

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

    def gradient(self, statistics: Statistics) -> Arrays:
        """Return, by name, the derivatives of what `update` maximises by each of its parameters.

        That is the sum of `log_prob` under the posteriors behind the statistics, plus `log_prior`.
        Standard errors do not need this method, but take far fewer passes with it.
        """
        return {}

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a row, (n, D), from each of `components`, (n,)."""
        raise NotImplementedError(f"{type(self).__name__} cannot be sampled from.")

    def expected_values(self) -> np.ndarray | None:
        """Return each component's mean, (K, D), if known. Imputing and forecasts use it."""
        return None

    def distribution(self, components: np.ndarray) -> Any:
        """Return a frozen ``scipy.stats`` distribution of each column of `components`, if known.

        Its parameters have shape (len(components), D). Residuals and forecast intervals use it.
        """
        return None

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Return `X`, (n, D), with each NaN replaced by its expectation under `posteriors`."""
        means = self.expected_values()
        if means is None:
            raise NotImplementedError(f"{type(self).__name__} cannot impute.")
        return np.where(np.isnan(X), posteriors @ means, X)

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        """Check the settings and the parameters that are set, calling the latter by `names`."""
        arrays = {}
        for name, value in self._own_arrays().items():
            label = names.get(name, name)
            arrays[name] = check_array(label, value, (n_components, *np.shape(value)[1:]))
            self.parameters[name].check(label, arrays[name])
        return self.replace(**arrays)

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        """Return a copy that has learnt what a fit needs to know of the data beforehand."""
        return self

    def arrange(self, frames: Dataset) -> Dataset:
        """Check that the values are possible, and return the data as the methods expect them."""
        if not self.allows_gaps:
            frames.require_complete(type(self).__name__)
        return frames

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        """Return parameters that fit a partition of the rows `frames.X`, given as `labels`."""
        posteriors = np.eye(n_components)[labels] + 1 / len(frames)  # no group is left empty
        if frames.weights is not None:
            posteriors *= frames.weights[:, None]
        return self.update(self.accumulate(frames.values(), posteriors))

    @property
    def n_components(self) -> int:
        """K."""
        return len(next(iter(self.arrays().values())))

    @property
    def n_features(self) -> int | None:
        """The number of columns, if the parameters fix it."""
        return None

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        return [] if unset(self) else self.checked(self.n_components)._listings(names)

    # What fastem's own families refine, each for itself. The functions in members.py and
    # updates.py apply these throughout a composite.

    _is_compiled = False
    _takes_symbols = False  # if so, `_size` counts them, and `_fixed_size` does if data cannot
    _keeps_unused = True  # whether a component that gets no data keeps its parameters

    def _members(self) -> list[Member]:
        return [Member(self)]

    def _divide(
        self, statistics: Statistics, counts: np.ndarray
    ) -> list[tuple["Emission", Statistics, np.ndarray]]:
        """Return each child with its statistics and its components' counts."""
        return []

    def _update(self, statistics: Statistics) -> Self:
        return self.update(statistics)

    def _blended(self, other: Self, shares: np.ndarray, names: Sequence[str]) -> Self:
        """Move the named parameters of each component this share of the way to the other's."""
        mine, theirs = self._own_arrays(), other._own_arrays()
        return self.replace(**{n: mine[n] + (shares * (theirs[n] - mine[n]).T).T for n in names})

    def _tied_within(self, size: int | None) -> Self:
        """Return a copy in which each `size` consecutive components share what is tied."""
        return map_children(self, lambda child: child._tied_within(size))

    def _resolved(self, frames: Dataset) -> Self:
        """Return a copy that knows where, in these data, any columns that it names are."""
        return map_children(self, lambda child: child._resolved(frames))

    def _given(self, rows: Dataset) -> Self:
        """Return a copy whose `sample` and `_forecast` are for these rows' covariates."""
        return map_children(self, lambda child: child._given(rows))

    def _widened(self) -> Self:
        """Return a copy that can score symbols beyond any alphabet that it took from the data."""
        return map_children(self, lambda child: child._widened())

    def _listings(self, names: Sequence[str]) -> list[Listing]:
        return Listing.of_parameters(self._own_arrays(), names)

    def _location(self) -> np.ndarray | None:
        """Return what to sort the components by, (K, any)."""
        return self.expected_values()

    def _forecast(self, states: np.ndarray, transmat: Any, recent: np.ndarray) -> np.ndarray | None:
        means = self.expected_values()
        return None if means is None else states @ means

    def _views(self, X: np.ndarray) -> list[np.ndarray]:
        return [X]

    def _regressors(self, X: np.ndarray) -> np.ndarray:
        """Return the columns of arranged rows that have coefficients."""
        return X[:, :0]

    def _cost(self, n_features: int) -> float:
        return 2 * n_features + 200

    def _conditioning(self) -> float:
        return 1.0

    def _collapse(self, statistics: Statistics) -> Collapse | None:
        return None

    def _own_variances(self) -> np.ndarray | None:
        """Return what a floor would bound, (K, D), if the family has one."""
        return None

    def _fewest_rows(self) -> float:
        """Return the count below which a component has no spread for want of rows."""
        return 1.5

    def _data_warnings(self, frames: Dataset) -> list[str]:
        return []

    def _findings(self, statistics: Statistics, frames: Dataset, unit: str) -> list[str]:
        """Describe the parameters that the data leave open. `unit` is what to call a component."""
        return []


def require_emission(value: object, name: str, complete: bool = False) -> Emission:
    """Return `value` if it is an emission and, where that is asked, has all its parameters."""
    if not isinstance(value, Emission) or not kinds(value):
        raise ValueError(
            f"{name} must be an Emission with parameters, such as "
            f"fastem.emissions.Gaussian(), not {value!r}."
        )
    if complete and (lacking := unset(value)):
        raise ValueError(f"{name} lacks {', '.join(lacking)}.")
    return value


def require_room(emission: Emission, *shape: int) -> None:
    """Raise a MemoryError if there is no room to fit a parameter of this shape."""
    request = f"Fitting {type(emission).__name__} parameters of shape {shape}"
    require_memory(8 * FIT_COPIES * math.prod(map(float, shape)), request)
