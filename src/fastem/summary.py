"""Models as text: a one-line `repr`, and a `summary` of facts and tables."""

import itertools
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .data.checks import check_integer, is_sparse

LINE_WIDTH = 100
DIGITS = 4
MOST_ITEMS = 6  # of an array or list that a repr spells out


class Listing(NamedTuple):
    """A dense or sparse matrix with labels. Only the labels that get shown are read."""

    title: str
    values: Any
    columns: Iterable[Any]
    rows: Iterable[Any] | None = None

    @classmethod
    def of(cls, title: str, array: np.ndarray, names: Sequence[str] = ()) -> "Listing":
        """Return the table of a parameter, (K, D, ...), given the names of the data's columns."""
        columns = (
            f"{name}{list(index) or ''}"
            for name in column_labels(names, array.shape[1])
            for index in np.ndindex(array.shape[2:])
        )
        return cls(title, array.reshape(len(array), -1), columns)

    @classmethod
    def of_vectors(
        cls, title: str, vectors: Mapping[str, Any], rows: Iterable[Any] | None = None
    ) -> "Listing":
        """Return a table with one column for each vector."""
        return cls(title, np.column_stack(list(vectors.values())), list(vectors), rows)

    @classmethod
    def of_parameters(
        cls, arrays: Mapping[str, np.ndarray], names: Sequence[str] = ()
    ) -> list["Listing"]:
        """Return a table for each parameter, (K, D, ...), and one for all those of shape (K,)."""
        vectors = {name: array for name, array in arrays.items() if array.ndim == 1}
        tables = [cls.of(name, array, names) for name, array in arrays.items() if array.ndim > 1]
        return [*tables, cls.of_vectors("component", vectors)] if vectors else tables

    def text(self, limit: int | None) -> str:
        """Lay out at most `limit` rows and columns, in blocks that fit the line."""
        shown = self.values[:limit, :limit]
        shown = shown.toarray() if is_sparse(shown) else shown
        rows = itertools.islice(itertools.count() if self.rows is None else self.rows, len(shown))
        margin = _padded([self.title, *map(printable, rows)], str.ljust)
        blocks = [margin]
        for label, values in zip(self.columns, shown.T, strict=False):
            cells = _padded([printable(label), *_numbers(values)], str.rjust)
            if blocks[-1] is not margin and len(blocks[-1][0]) + 2 + len(cells[0]) > LINE_WIDTH:
                blocks.append(margin)
            blocks[-1] = [f"{line}  {cell}" for line, cell in zip(blocks[-1], cells, strict=True)]
        cuts = [
            f"{some} of {every} {axis}"
            for some, every, axis in zip(
                shown.shape, self.values.shape, ("rows", "columns"), strict=True
            )
            if some < every
        ]
        note = f"\n(the first {' and '.join(cuts)})" if cuts else ""
        return "\n\n".join(map("\n".join, blocks)) + note


class SymbolColumn(str):
    """The name of a column that holds codes, with the symbols that they stand for."""

    symbols: Sequence[Any]

    def __new__(cls, name: str, symbols: np.ndarray) -> "SymbolColumn":
        column = super().__new__(cls, name)
        column.symbols = symbols.tolist()
        return column


class Summary(str):
    """Text that shows without quotes at a prompt or in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def summarize(model: Any, limit: int | None) -> Summary:
    """Return the `summary` of a storable object."""
    if limit is not None:
        check_integer("limit", limit, 1)
    if not getattr(model, "__sklearn_is_fitted__", lambda: True)():
        return Summary(f"{model!r}\nnot fitted")
    known = model._facts() | _fit_facts(model)
    facts = (f"{name}: {fact}" for name, fact in known.items() if fact is not None)
    tables = model._tables(list(getattr(model, "feature_names_in_", ())))
    heading = "\n".join([repr(model), *facts])
    return Summary("\n\n".join([heading, *(table.text(limit) for table in tables)]))


def _fit_facts(model: Any) -> dict[str, Any]:
    facts = {}
    for name, attribute in {"columns": "n_features_in_", "parameters": "n_parameters_"}.items():
        if hasattr(model, attribute):
            facts[name] = getattr(model, attribute)
    if len(history := np.asarray(getattr(model, "history_", []))):
        outcome = "converged" if model.converged_ else "not converged"
        n_iter = getattr(model, "n_iter_", len(history))
        facts["fit"] = f"{outcome} after {n_iter} iteration{'s' * (n_iter != 1)}"
        if getattr(model, "collapsed_", False):
            facts["fit"] += "; a component has collapsed"
        facts["last objective"] = f"{history[-1]:.3f}"
    return facts


def column_labels(names: Sequence[str], size: int) -> Sequence[str]:
    """Return `names` if there are `size` of them, and otherwise x0, x1 and so on."""
    return names if len(names) == size else [f"x{column}" for column in range(size)]


def printable(label: Any) -> str:
    """Return a label with any line breaks and control characters escaped."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(label))


def brief(value: Any) -> str:
    """Return a repr that stays short, however much data the value holds."""
    if isinstance(value, np.ndarray | np.generic) and value.size <= MOST_ITEMS:
        is_rounded = value.ndim and value.dtype.kind == "f"
        return repr((np.char.mod("%.6g", value).astype(float) if is_rounded else value).tolist())
    if hasattr(value, "shape") and not hasattr(value, "summary"):
        return f"<{'sparse ' * is_sparse(value)}array {value.shape}>"
    if isinstance(value, list | tuple):
        items = [*map(brief, value[:MOST_ITEMS]), *["..."] * (len(value) > MOST_ITEMS)]
        return ("[{}]" if isinstance(value, list) else "({})").format(", ".join(items))
    if isinstance(value, dict):
        return reprlib.repr(value)
    return getattr(value, "__name__", None) or repr(value)


def _padded(cells: list[str], justify: Any) -> list[str]:
    width = max(map(len, cells))
    return [justify(cell, width) for cell in cells]


def _numbers(values: np.ndarray) -> list[str]:
    """Format a column alike, with more digits where its values share their leading ones."""
    finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.ones(1)
    largest, spread = abs(finite).max() or 1, np.ptp(finite)
    shared = int(np.log10(largest / spread)) if 1e-10 * largest < spread < largest else 0
    digits = max(DIGITS, shared + 3)
    decimals = max(0, digits - 1 - int(np.floor(np.log10(largest))))
    if not 1e-4 <= largest < 1e12:
        return [f"{value:.{digits - 1}e}" for value in values]
    least = 10.0 ** (1 - decimals)  # below this, fixed notation would leave one digit or none
    return [f"{v:.2g}" if 0 < abs(v) < least else f"{v:.{decimals}f}" for v in values]
