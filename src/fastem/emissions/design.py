"""Which covariates a part of a model uses, and how they expand into columns of numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..data import Dataset
from ..data.covariates import level_name, read_covariates, recoded
from ..data.memory import require_memory, zeros
from ..data.warnings import listing
from ..parameters.tree import Node, walk
from ..storage.files import Storable

Term: TypeAlias = str | int  # a column of the covariates, by its name or its index
Terms: TypeAlias = Term | Sequence[Term]


@dataclass(eq=False, repr=False)
class Design(Storable):
    """The columns of a regression, apart from its intercept.

    A number is one column. Text and categories get an indicator for each level but the first.

    Attributes
    ----------
    terms : list of str or int
    levels : list
        For each term, its levels, or None if it is a number.
    names : list of str
        Of the P columns, such as "dose" and "site[north]".
    centres, scales : ndarray of shape (P,)
        Their means and standard deviations in the training data. A constant has a scale of 1.
    ranges : ndarray of shape (2, P)
        Their least and greatest values there.
    """

    terms: list[Term]
    levels: list[list[str] | None]
    names: list[str]
    centres: np.ndarray
    scales: np.ndarray
    ranges: np.ndarray

    @classmethod
    def of(cls, terms: Terms | None, data: Dataset, numeric: bool = False) -> "Design":
        """Return the design for some of the data's covariates, or for all.

        With `numeric`, text is refused.
        """
        if terms is None:
            terms = range(len(data.covariate_columns)) if data.covariates is not None else [0]
        wanted = check_terms("covariates", terms)
        places = [place_of(term, data) for term in wanted]
        if len(set(places)) < len(places):
            raise ValueError(f"A covariate is named twice in {wanted}. List each one once.")
        weights = None if data.weights is None else data.unordered().weights
        found, names, moments = [], [], []
        all_levels: list[list[str] | None] = []
        for j in places:
            name, levels, _ = data.covariate_columns[j]
            label, values = name or f"covariate {j}", _complete(data, j, slice(None))
            found.append(name or j)
            if levels is None:
                all_levels.append(None)
                names.append(label)
                moments.append(_moments(values, weights))
                continue
            if numeric:
                raise ValueError(f"The covariate {found[-1]!r} must hold numbers, not text.")
            codes = values.astype(np.int64)
            present = np.flatnonzero(np.bincount(codes))
            shares = np.bincount(codes, weights)[present]
            all_levels.append([levels[code] for code in present])
            names += [f"{label}[{levels[code]}]" for code in present[1:]]
            moments += [(p, (p * (1 - p)) ** 0.5, 0, 1) for p in shares[1:] / shares.sum()]
        if not names:
            raise ValueError(
                f"The covariate {found[0]!r} has only one level, so it can have no effect. Leave "
                "it out."
            )
        centres, scales, *ranges = np.array(moments).T.copy()
        return cls(found, all_levels, names, centres, scales + (scales == 0), np.array(ranges))

    @classmethod
    def of_numbers(cls, terms: Terms) -> "Design":
        """Return the design for covariates that are numbers, of which no data have been seen."""
        own = check_terms("covariates", terms)
        names = [term if isinstance(term, str) else f"covariate {term}" for term in own]
        zeros, ones = np.zeros(len(own)), np.ones(len(own))
        return cls(own, [None] * len(own), names, zeros, ones, np.array([-ones, ones]))

    def matrix(self, data: Dataset, rows: Any = slice(None)) -> np.ndarray:
        """Return the columns, (n, P), for all of the data's rows or for some."""
        columns = list(self._columns(data, rows))
        n_rows = len(columns[0][0])
        require_memory(
            8 * n_rows * len(self.names),
            f"Expanding the covariates into {len(self.names)} columns",
            "A text covariate gets a column for each of its values, so merge the rare ones.",
        )
        matrix, first = np.zeros((n_rows, len(self.names))), 0
        for values, levels in columns:
            if levels is None:
                matrix[:, first] = values
            else:
                marked = np.flatnonzero(values)
                matrix[marked, first - 1 + values[marked].astype(np.int64)] = 1
            first += 1 if levels is None else len(levels) - 1
        return matrix

    def require(self, data: Dataset) -> None:
        """Raise a ValueError unless the data have these covariates, for every row."""
        list(self._columns(data, slice(None)))

    def require_constant(self, data: Dataset) -> None:
        """Raise a ValueError if a covariate differs between the rows of a group."""
        for term, (values, _) in zip(self.terms, self._columns(data, slice(None)), strict=True):
            if (differs := values != np.repeat(values[data.starts], data.sizes)).any():
                raise ValueError(
                    f"A group has one set of weights, so its rows must agree in {term!r}. But "
                    f"{data.row(differs.argmax())} differs from the first row of its group. Use a "
                    "covariate that is constant within groups, such as the group's mean."
                )

    def before(self, data: Dataset) -> Dataset:
        """Return the data with these columns in front of their own."""
        if data.is_scattered:
            return data.transformed(self.before)
        matrix, D = self.matrix(data), data.n_features
        extremes = np.vstack([matrix.min(axis=0), matrix.max(axis=0), self.ranges])
        ranges = np.array([extremes.min(axis=0), extremes.max(axis=0)])
        floors = data.least_variances
        return data.replace(
            X=np.hstack([matrix, data.values()]),
            ranges=np.hstack([ranges, data.ranges]),
            dtype=np.float64,
            names=[*self.names, *(data.names or range(D))],
            given_columns=len(self.names) + np.arange(D)[data.given_columns],
            least_variances=None if floors is None else np.append(0 * self.centres, floors),
        )

    def _columns(self, data: Dataset, rows: Any) -> Iterator[tuple[np.ndarray, list[str] | None]]:
        """Yield each term's numbers or, with its levels, its codes for them."""
        for term, levels in zip(self.terms, self.levels, strict=True):
            j = place_of(term, data)
            values, own = _complete(data, j, rows), data.covariate_columns[j].levels
            if levels is None:
                if own is not None:
                    raise ValueError(f"The covariate {term!r} must hold numbers, not text.")
                yield values, None
                continue
            if own is None:  # numeric categories may come as plain numbers in new data
                numbers, values = np.unique(values, return_inverse=True)
                own = tuple(map(level_name, numbers.tolist()))
            codes = recoded(values, own, levels)
            if codes[bad := codes.argmin()] < 0:
                raise ValueError(
                    f"The covariate {term!r} is {own[int(values[bad])]!r} in "
                    f"{_name_row(data, rows, bad)}, but the model knows only "
                    f"{listing(list(map(repr, levels)))}. Recode that row or leave it out, or fit "
                    "to data that have this level."
                )
            yield codes, levels


def check_terms(setting: str, terms: Any) -> list[Term]:
    """Return the names or indices in a setting that chooses covariates."""
    is_several = not isinstance(terms, str) and np.ndim(terms) == 1
    found = [
        t.item() if isinstance(t, np.generic) else t for t in (terms if is_several else [terms])
    ]
    if not found or any(type(term) not in (str, int) for term in found):
        raise ValueError(
            f"{setting} must list columns of the covariates, by name or by index, not "
            f"{terms!r:.60}. Pass the values themselves to fit, as covariates=."
        )
    return found


def designs_in(root: Node) -> list[Design]:
    """Return the designs of all the parts of a fitted model."""
    return [design for node in walk(root) for design in getattr(node, "_designs", list)()]


def covariates_alone(covariates: Any, n_rows: int = 1) -> Dataset:
    """Return rows that have these covariates and nothing else. For None there are `n_rows`."""
    table = None if covariates is None else read_covariates(covariates)
    values, columns = (None, ()) if table is None else (table.values, table.columns)
    if values is not None and not len(values):
        raise ValueError("covariates has no rows.")
    X = zeros((n_rows if values is None else len(values), 1))
    return Dataset(
        X, np.zeros((2, 1)), False, np.float64, covariates=values, covariate_columns=columns
    )


def place_of(term: Term, data: Dataset) -> int:
    """Return where a term is among the data's covariates."""
    if data.covariates is None:
        raise ValueError(f"The model uses the covariate {term!r}, so pass covariates=.")
    names = [column.name for column in data.covariate_columns]
    if isinstance(term, str) and term not in names:
        known = [repr(name) for name in names if name]
        advice = f"It has {listing(known)}." if known else "Pass a data frame, or use indices."
        if any(sign in term for sign in "~+*"):
            advice += " In place of a formula, give a list of names, such as ['age', 'dose']."
        raise ValueError(f"covariates has no column {term!r}. {advice}")
    if isinstance(term, int) and not -len(names) <= term < len(names):
        raise ValueError(f"covariates has no column {term}, as it has only {len(names)}.")
    j = names.index(term) if isinstance(term, str) else term % len(names)
    if fault := data.covariate_columns[j].fault:
        raise ValueError(f"The covariate {term!r} holds {fault}. Turn it into numbers or text.")
    return j


def _complete(data: Dataset, j: int, rows: Any) -> np.ndarray:
    """Return one column of the covariates, or raise an error that names a missing value."""
    assert data.covariates is not None
    values = data.covariates[rows, j]
    if not (is_usable := abs(values) < 1e150).all():
        bad = is_usable.argmin()
        fault = "missing" if np.isnan(values[bad]) else f"{values[bad]:g}"
        raise ValueError(
            f"The covariate {data.covariate_columns[j].name or j!r} is {fault} in "
            f"{_name_row(data, rows, bad)}. Fill it in, or leave out that row."
        )
    return values


def _name_row(data: Dataset, rows: Any, index: np.integer) -> str:
    return data.row(np.arange(len(data))[rows][index])


def _moments(values: np.ndarray, weights: np.ndarray | None) -> tuple[float, ...]:
    """Return the mean, the standard deviation, and the least and the greatest value."""
    low, high = values.min(), values.max()
    if low == high:
        return low, 0.0, low, high
    mean = np.average(values, weights=weights)
    return mean, np.average((values - mean) ** 2, weights=weights) ** 0.5, low, high
