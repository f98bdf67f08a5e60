"""The base class of emissions: the distributions of the observed data."""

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

FIT_COPIES = 12  # how many copies of the parameters a fit may hold at once

Names = Mapping[str, str]
OWN_NAMES: Names = {}  # no renaming: error messages use each parameter's own name


class Member(NamedTuple):
    """One family within an emission, and where it sits.

    Attributes
    ----------
    family : Emission
    span : slice
        Its columns in the arranged data.
    n_mix : int
        How many components it has for each component of the whole emission.
    path : tuple of str
        The attributes that lead from the whole emission's statistics to its own.
    """

    family: "Emission"
    span: slice = slice(None)
    n_mix: int = 1
    path: tuple[str, ...] = ()


class Collapse(NamedTuple):
    """The extent to which components have collapsed to zero variance.

    Attributes
    ----------
    flatness : ndarray of shape (K + 1, D)
        From 0 to 1, for each component and column. The last row is for the data as a whole.
    penalty : float
        The log-likelihood that the collapse gains, which is subtracted when fits are compared.
    """

    flatness: np.ndarray
    penalty: float


class Emission(Node, Configurable, ABC):
    """Base class for the distributions of a mixture's components or an HMM's states.

    One emission object holds K distributions of one family. Each of its parameters is an attribute,
    which is None before a fit and then an array whose first axis has length K. Methods return a new
    emission and leave this one unchanged.

    To add a family, declare its `parameters` and write `log_prob`, `accumulate` and `update`. The
    other methods are optional.

    Parameters
    ----------
    **parameters : array-like of shape (K, ...)
        Initial values for any of the declared parameters.

    Attributes
    ----------
    parameters : dict
        The name and constraint of each parameter, such as ``{"rates": POSITIVE}``.
    allows_gaps : bool
        Whether `log_prob` and `accumulate` handle NaN as a missing value.
    memory : int
        The number of earlier frames on which a frame depends.

    Examples
    --------
    >>> from fastem import Mixture, Statistics
    >>> from fastem.emissions import POSITIVE, Emission
    >>> class Exponential(Emission):
    ...     parameters = {"rates": POSITIVE}
    ...     rates: np.ndarray
    ...     def log_prob(self, X):
    ...         return np.log(self.rates).sum(axis=1) - X @ self.rates.T
    ...     def accumulate(self, X, posteriors):
    ...         return Statistics(counts=posteriors.sum(axis=0), totals=posteriors.T @ X)
    ...     def update(self, statistics):
    ...         return self.replace(rates=statistics.counts[:, None] / statistics.totals)
    >>> Mixture(Exponential(), 1).fit([[1.0], [2.0], [3.0]]).emission_.rates.round(2)
    array([[0.5]])
    """

    allows_gaps = False
    memory = 0
    _step: ClassVar[Callable[[Any, Statistics], Any]]  # the M-step of its own parameters

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A fit calls a built-in family's `_update`, which skips the checks in `update`. If a user
        # has overridden `update`, the fit must call that.
        cls._step = (
            cls._update
            if cls.update.__module__.startswith("fastem.") or not cls._is_compiled
            else cls.update
        )

    def __init__(self, **parameters: Any) -> None:
        if unknown := set(parameters) - set(self.parameters):
            raise TypeError(
                f"{type(self).__name__} has no parameter {unknown.pop()!r}. Its parameters are "
                f"{list(self.parameters)}."
            )
        vars(self).update(dict.fromkeys(self.parameters), **parameters)

    @abstractmethod
    def log_prob(self, X: np.ndarray) -> np.ndarray:
        """Compute the log-density of each row under each component.

        Parameters
        ----------
        X : ndarray of shape (n, D)
            The rows.

        Returns
        -------
        ndarray of shape (n, K)
            The log-densities.
        """

    @abstractmethod
    def accumulate(self, X: np.ndarray, posteriors: np.ndarray) -> Statistics:
        """Compute the sufficient statistics of some rows.

        A family of your own must not use its parameters here, unless it also defines `start`: the
        default initialisation calls this method before there are any.

        Parameters
        ----------
        X : ndarray of shape (n, D)
            The rows.
        posteriors : ndarray of shape (n, K)
            The weight of each row in each component (the responsibilities).

        Returns
        -------
        Statistics
            Weighted sums over the rows. Those of separate batches can be added.
        """

    @abstractmethod
    def update(self, statistics: Statistics) -> Self:
        """Estimate the parameters from sufficient statistics (the M-step).

        Parameters
        ----------
        statistics : Statistics
            The result of `accumulate`, or a sum of such results.

        Returns
        -------
        Emission
            A copy with the new parameters, as made by `replace`.
        """

    def gradient(self, statistics: Statistics) -> Arrays:
        """Compute the gradient of the objective that `update` maximises.

        That objective is the sum of `log_prob` weighted by the posteriors, plus `log_prior`. This
        method is optional, but with it standard errors take far fewer passes over the data.

        Parameters
        ----------
        statistics : Statistics
            The result of `accumulate`.

        Returns
        -------
        dict of str to ndarray
            The derivatives with respect to each parameter, in that parameter's shape.
        """
        return {}

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one row from each of the given components.

        Parameters
        ----------
        components : ndarray of shape (n,)
            The component of each row to draw.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        ndarray of shape (n, D)
            The rows.
        """
        raise NotImplementedError(
            f"{type(self).__name__} cannot be sampled from. Give the class a `sample` method."
        )

    def expected_values(self) -> np.ndarray | None:
        """Compute each component's mean, which is used to sort, impute and forecast.

        Returns
        -------
        ndarray of shape (K, D) or None
            None if the means are unknown, or depend on covariates.
        """
        return None

    def distribution(self, components: np.ndarray) -> Any:
        """Describe some components as a SciPy distribution, for residuals and forecast intervals.

        Only a family of your own needs this method.

        Parameters
        ----------
        components : ndarray of shape (n,)
            The indices of the components.

        Returns
        -------
        frozen ``scipy.stats`` distribution or None
            The marginal distribution of each column, with parameters of shape (n, D).
        """
        return None

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Replace each missing value by its expected value.

        Parameters
        ----------
        X : ndarray of shape (n, D)
            Rows in which NaN marks a missing value.
        posteriors : ndarray of shape (n, K)
            The probability of each component, for each row.

        Returns
        -------
        ndarray of shape (n, D)
            A copy of `X`, filled in.
        """
        means = self.expected_values()
        if means is None:
            raise NotImplementedError(
                f"{type(self).__name__} cannot impute. Give the class an `expected_values` or an "
                "`impute` method."
            )
        return np.where(np.isnan(X), posteriors @ means, X)

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        """Validate the settings, and any parameters that have values.

        Parameters
        ----------
        n_components : int
            K.
        n_features : int, optional
            D, if it is known.
        names : dict, optional
            Other names to use for the parameters in error messages.

        Returns
        -------
        Emission
            A copy whose parameters are float64 arrays.
        """
        arrays = {}
        for name, value in self._own_arrays().items():
            label = names.get(name, name)
            arrays[name] = check_array(label, value, (n_components, *np.shape(value)[1:]))
            self.parameters[name].check(label, arrays[name])
        return self.replace(**arrays)

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        """Measure whatever the fit needs from the training data, such as a variance floor.

        Parameters
        ----------
        frames : Dataset
            The training data. ``frames.values()`` has shape (n, D).
        n_components : int
            K.

        Returns
        -------
        Emission
            A copy that holds the measurements.
        """
        return self

    def arrange(self, frames: Dataset) -> Dataset:
        """Check that the values lie in the family's support, and add any columns that it needs.

        Parameters
        ----------
        frames : Dataset
            The data. ``frames.values()`` has shape (n, D).

        Returns
        -------
        Dataset
            The *arranged* data, whose rows the other methods get as `X`. A regression, for example,
            puts its covariates in front of the targets.
        """
        if not self.allows_gaps:
            frames.require_complete(type(self).__name__)
        return frames

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        """Estimate initial parameters from a hard assignment of rows to components.

        Parameters
        ----------
        frames : Dataset
            The arranged data. ``frames.values()`` has shape (n, D).
        labels : ndarray of shape (n,)
            The component of each row.
        n_components : int
            K.

        Returns
        -------
        Emission
            A copy with the initial parameters.
        """
        posteriors = np.eye(n_components)[labels] + 1 / len(frames)  # no group is left empty
        if frames.weights is not None:
            posteriors *= frames.weights[:, None]
        return self.update(self.accumulate(frames.values(), posteriors))

    @property
    def n_components(self) -> int:
        """The number of components, K."""
        return len(next(iter(self.arrays().values())))

    @property
    def n_features(self) -> int | None:
        """The number of columns, if the parameters fix it."""
        return None

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        return [] if unset(self) else self.checked(self.n_components)._listings(names)

    # Hooks that the built-in families override. The functions in members.py and updates.py apply
    # them to every family within a composite emission.

    _is_compiled = False
    # If True, `_size` is the number of symbols, and `_fixed_size` is that number if the user set
    # it.
    _takes_symbols = False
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
        """Return the variances, (K, D), to which a floor applies, if the family has one."""
        return None

    def _fewest_rows(self) -> float:
        """Return the fewest rows from which a component's variance can be estimated."""
        return 1.5

    def _data_warnings(self, frames: Dataset) -> list[str]:
        return []

    def _findings(self, statistics: Statistics, frames: Dataset, unit: str) -> list[str]:
        """Return warnings about unidentified parameters. `unit` is "component" or "state"."""
        return []


def require_emission(value: object, name: str, complete: bool = False) -> Emission:
    """Return `value` if it is an emission and, where that is asked, has all its parameters."""
    if not isinstance(value, Emission) or not kinds(value):
        raise ValueError(
            f"{name} must be an Emission with parameters, such as "
            f"fastem.emissions.Gaussian(), not {value!r}."
        )
    if complete and (lacking := unset(value)):
        raise ValueError(
            f"{name} lacks {', '.join(lacking)}. Pass the values to its constructor, or fit a "
            "model and use its emission_."
        )
    return value


def require_room(emission: Emission, *shape: int) -> None:
    """Raise a MemoryError if there is no room to fit a parameter of this shape."""
    request = f"Fitting {type(emission).__name__} parameters of shape {shape}"
    require_memory(8 * FIT_COPIES * math.prod(map(float, shape)), request)
