"""The result of `standard_errors`, which has the same attribute names as the model."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.checks import is_sparse
from ..parameters import tree
from ..parameters.constraints import REAL, Limits, Real
from ..summary import Listing, Summary, summarize
from .spread import FREE, Estimate, Interval, Spread, check_level

ANYWHERE = -np.inf, np.inf


class Attributes:
    """Mirrors a model's numeric attributes, giving their status or one end of an interval."""

    def __init__(self, errors: "StandardErrors", pick: Callable[[Estimate], Any]) -> None:
        self._errors, self._pick = errors, pick

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._errors._laid_out(name, self._pick)

    def __dir__(self) -> list[str]:
        return self._errors._names


class StandardErrors:
    """The standard errors of a model's parameters, from its `standard_errors` method.

    It has the same attributes as the model, in the same shapes, but they hold standard errors:
    `means_`, `transmat_`, ``emission_.rates``, ``weight_logit_.coefficients``, `mean_stays_` and
    so on. An entry is NaN unless its `status` is "free".

    Parameters
    ----------
    estimator, method, nearby, spread
        Internal. Do not call the constructor: the model's `standard_errors` does that.

    Attributes
    ----------
    method : {"observed", "sandwich", "bootstrap"}
        How the errors were computed.
    status : object
        It also has the model's attributes. Each entry is "free", "fixed", "boundary" or
        "unidentified"; see `Estimate`.

    References
    ----------
    Jamshidian and Jennrich (2000). Standard errors for EM estimation. Journal of the Royal
    Statistical Society, Series B.

    White (1982). Maximum likelihood estimation of misspecified models. Econometrica.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = np.concatenate([rng.normal(0, 1, 100), rng.normal(8, 2, 100)])[:, None]
    >>> model = fastem.GaussianMixture(2, random_state=0).fit(X)
    >>> errors = model.standard_errors(X)
    >>> errors.means_.ravel().round(1)
    array([0.1, 0.2])
    >>> lower, upper = errors.interval(0.95)
    >>> lower.weights_.round(2), upper.weights_.round(2)
    (array([0.43, 0.43]), array([0.57, 0.57]))
    >>> gap = errors.derived(lambda model: model.means_[1, 0] - model.means_[0, 0])
    >>> print(f"{gap.value:.1f} +- {gap.error:.1f}")
    7.8 +- 0.2
    """

    def __init__(self, estimator: Any, method: str, nearby: list[Any], spread: Spread) -> None:
        self.method, self._estimator, self._nearby, self._spread = method, estimator, nearby, spread
        self._found: dict[str, dict[str, Estimate]] = {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._laid_out(name, lambda estimate: estimate.error.copy())

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._names})

    def __repr__(self) -> str:
        return str(self.summary())

    @property
    def status(self) -> Attributes:
        """For each entry "free", "fixed", "boundary" or "unidentified"."""
        return Attributes(self, lambda estimate: estimate.status.copy())

    def interval(self, level: float = 0.95) -> Interval:
        """Return confidence intervals for all the parameters.

        They stay within each parameter's range; see `Estimate.interval`.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        Interval
            The pair (lower, upper). Each has the model's attributes, as in ``lower.means_``.
        """
        check_level(level)
        return Interval(
            Attributes(self, lambda estimate: estimate.interval(level).lower),
            Attributes(self, lambda estimate: estimate.interval(level).upper),
        )

    def derived(self, quantity: Callable[[Any], ArrayLike], limits: Limits = ANYWHERE) -> Estimate:
        """Return the estimate and standard error of any smooth function of the parameters.

        It uses the delta method or, after a bootstrap, the function's value in each resample.

        Parameters
        ----------
        quantity : callable
            Takes a fitted model, and returns a number or an array.
        limits : pair of float or of ndarray, default=(-inf, inf)
            The quantity's range, such as (0, 1) for a probability. Intervals stay within it.

        Returns
        -------
        Estimate
            With `value`, `error` and `status` in the quantity's shape, and an `interval` method.
        """
        values = np.array([_dense(quantity(own)) for own in self._nearby], float)
        if len(limits) != 2 or np.any((values[0] < limits[0]) | (values[0] > limits[1])):
            raise ValueError(
                f"limits must be a pair (lowest, highest) that contains the estimate, {values[0]}, "
                f"but it is {limits}."
            )
        return self._spread.estimate(values, limits)

    def table(self, level: float = 0.95) -> list[dict[str, Any]]:
        """Return every estimate with its error and interval, as rows for ``pandas.DataFrame``.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        list of dict
            One for each entry of each parameter, with the keys "parameter", "estimate", "error",
            "lower", "upper" and "status".
        """
        rows, keys = [], ("estimate", "error", "lower", "upper", "status")
        for name, own in self._entries():
            columns = [
                np.asarray(c) for c in (own.value, own.error, *own.interval(level), own.status)
            ]
            for index in np.ndindex(columns[0].shape):
                cells = dict(zip(keys, (column[index].item() for column in columns), strict=True))
                rows.append({"parameter": f"{name}{list(index) or ''}", **cells})
        return rows

    def summary(self, limit: int | None = 20) -> Summary:
        """Return the model's summary, with each standard error in brackets after its value.

        Parameters
        ----------
        limit : int or None, default=20
            The most rows and columns to show of each table. None shows all.

        Returns
        -------
        Summary
            Text to print. Its `tables` can be turned into data frames.
        """
        return summarize(self._estimator, limit, self)

    # The attributes.

    @property
    def _names(self) -> list[str]:
        """The names of the parameters, and of the quantities commonly derived from them."""
        model, rows = self._estimator, self._estimator._attributes
        own = [row.name for row in rows if row.is_needed and row.name in vars(model)]
        return [*own, *model._derived]

    def _estimates(self, name: str) -> dict[str, Estimate]:
        """Return the estimates of an attribute's arrays by name. A plain array is named ""."""
        if name in self._found:
            return self._found[name]
        centre = self._nearby[0]
        value = getattr(centre, name, None) if name.endswith("_") else None
        if isinstance(value, tree.Node):
            kinds = tree.kinds(value)
            each = [getattr(own, name).arrays() for own in self._nearby]
        elif np.asarray(_dense(value)).dtype.kind == "f":
            kinds = {"": self._kind(name)}
            each = [{"": _dense(getattr(own, name))} for own in self._nearby]
        else:
            raise AttributeError(
                f"{name!r} has no standard error. There are errors of {', '.join(self._names)}. "
                "For any other quantity, use derived()."
            )
        found = {}
        for key, first in each[0].items():
            values = np.array([arrays[key] for arrays in each])
            limits = centre._derived.get(name) or kinds[key].limits(first)
            found[key] = self._spread.estimate(values, limits)
        return self._found.setdefault(name, found)

    def _kind(self, name: str) -> Real:
        """Return the kind of the parameter that an attribute shows."""
        model = self._estimator._model()
        kinds = {own.rpartition(".")[2]: kind for own, kind in tree.kinds(model).items()}
        shown = {row.name: row.parameter for row in self._estimator._attributes}
        return kinds.get(shown.get(name, ""), REAL)

    def _laid_out(self, name: str, pick: Callable[[Estimate], Any]) -> Any:
        picked = {key: pick(estimate) for key, estimate in self._estimates(name).items()}
        if "" in picked:
            return picked[""]
        return getattr(self._nearby[0], name).with_arrays(picked)

    def _entries(self) -> Iterator[tuple[str, Estimate]]:
        """Yield each array's estimate, by a name such as ``emission_[0].means``."""
        for name in self._names:
            for key, estimate in self._estimates(name).items():
                yield re.sub(r"\.(\d+)", r"[\1]", f"{name}.{key}" if key else name), estimate

    # The summary.

    def _tables(self, model: Any, names: Sequence[str]) -> list[Listing]:
        """Return the model's tables, with the error of each cell."""
        each = [own._tables(names) for own in self._nearby]
        if not _are_same(model._model().arrays(), self._estimator._model().arrays()):
            raise ValueError(
                "These standard errors belong to another model, or to an earlier fit. Call "
                "standard_errors again."
            )
        tables = []
        for shown, *others in zip(model._tables(names), *each, strict=True):
            columns = list(shown.columns)
            values = np.array([_in_columns(table, columns) for table in others], float)
            estimate = self._spread.estimate(values, ANYWHERE)
            marks = np.where(estimate.status == FREE, "", estimate.status)
            tables.append(shown._replace(columns=columns, errors=estimate.error, marks=marks))
        return tables


def _dense(value: Any) -> Any:
    return value.toarray() if is_sparse(value) else value


def _are_same(mine: tree.Arrays, theirs: tree.Arrays) -> bool:
    return mine.keys() == theirs.keys() and all(
        own.shape == theirs[name].shape and np.allclose(own, theirs[name], rtol=1e-12, atol=0)
        for name, own in mine.items()
    )


def _in_columns(table: Listing, columns: list[Any]) -> np.ndarray:
    """Return a table's values in these columns. It leaves out a symbol that has no probability."""
    values, labels = _dense(table.values), list(table.columns)
    if labels == columns:
        return values
    found = dict(zip(labels, values.T, strict=True))
    return np.column_stack([found.get(label, np.zeros(len(values))) for label in columns])
