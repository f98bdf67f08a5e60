"""Models as text and as HTML: a one-line `repr`, and a `summary` of facts and tables."""

import functools
import html
import itertools
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .data.checks import check_integer, is_sparse

LINE_WIDTH = 100
DIGITS = 4
MOST_ITEMS = 6  # of an array or list that a repr spells out


class Listing(NamedTuple):
    """A dense or sparse matrix with labels. Only the labels that get shown are read.

    Each value may have a standard error or, where that is NaN, a mark that says why.
    """

    title: str
    values: Any
    columns: Iterable[Any]
    rows: Iterable[Any] | None = None
    errors: Any = None
    marks: Any = None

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

    def _cells(self, values: np.ndarray, j: int) -> list[str]:
        """Return the first values of column j as text, each with any error in brackets."""
        if self.errors is None:
            return _numbers(values)
        errors, marks = self.errors[: len(values), j], self.marks[: len(values), j]
        notes = [f"({mark or text})" for mark, text in zip(marks, _numbers(errors, 3), strict=True)]
        pairs = zip(_numbers(values), _padded(notes, str.rjust), strict=True)
        return [f"{value} {note}" for value, note in pairs]

    def as_columns(self) -> dict[str, list[Any]]:
        """Return the labels of the rows, and then each column with any errors, by unique names."""
        values = self.values.toarray() if is_sparse(self.values) else self.values
        rows = itertools.islice(itertools.count() if self.rows is None else self.rows, len(values))
        columns = [(self.title, list(rows))]
        for j, (label, own) in enumerate(zip(self.columns, values.T, strict=False)):
            columns.append((str(label), own.tolist()))
            if self.errors is not None:
                columns.append((f"{label} SE", self.errors[:, j].tolist()))
        return _by_unique_names(columns)

    def _shown(self, limit: int | None) -> tuple[list[list[str]], str]:
        """Return at most `limit` rows, by columns with their labels, and a note of any cut."""
        shown = self.values[:limit, :limit]
        shown = shown.toarray() if is_sparse(shown) else shown
        rows = itertools.islice(itertools.count() if self.rows is None else self.rows, len(shown))
        columns = [[printable(self.title), *map(printable, rows)]]
        for j, (label, values) in enumerate(zip(self.columns, shown.T, strict=False)):
            columns.append([printable(label), *self._cells(values, j)])
        cuts = [
            f"{some} of {every} {axis}"
            for some, every, axis in zip(
                shown.shape, self.values.shape, ("rows", "columns"), strict=True
            )
            if some < every
        ]
        return columns, f"(the first {' and '.join(cuts)})" if cuts else ""

    def text(self, limit: int | None) -> str:
        """Lay out at most `limit` rows and columns, in blocks that fit the line."""
        (labels, *columns), note = self._shown(limit)
        blocks = [margin := _padded(labels, str.ljust)]
        for cells in (_padded(column, str.rjust) for column in columns):
            if blocks[-1] is not margin and len(blocks[-1][0]) + 2 + len(cells[0]) > LINE_WIDTH:
                blocks.append(margin)
            blocks[-1] = [f"{line}  {cell}" for line, cell in zip(blocks[-1], cells, strict=True)]
        return "\n\n".join(map("\n".join, blocks)) + (note and f"\n{note}")

    def html(self, limit: int | None) -> str:
        """Return at most `limit` rows and columns as an HTML table."""
        columns, note = self._shown(limit)
        return html_table(list(zip(*columns, strict=True)), note)


class SymbolColumn(str):
    """The name of a column that holds codes, with the symbols that they stand for."""

    symbols: Sequence[Any]

    def __new__(cls, name: str, symbols: np.ndarray) -> "SymbolColumn":
        column = super().__new__(cls, name)
        column.symbols = symbols.tolist()
        return column


class Summary(str):
    """Text that shows without quotes at a prompt, and as tables in a notebook."""

    _listings: Callable[[], list[Listing]] = list
    _limit: int | None = None

    def _repr_html_(self) -> str | None:
        if not (tables := self._listings()):
            return None
        heading = html.escape(self.partition("\n\n")[0])
        return html_page(f"<pre>{heading}</pre>", *(table.html(self._limit) for table in tables))

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Summary, (str(self),)

    @property
    def tables(self) -> dict[str, dict[str, list[Any]]]:
        """Each table in full, by its title. ``pandas.DataFrame`` makes a data frame of one."""
        return _by_unique_names((table.title, table.as_columns()) for table in self._listings())


def summarize(model: Any, limit: int | None, errors: Any = None) -> Summary:
    """Return the `summary` of a storable object, with any standard errors of its parameters."""
    if limit is not None:
        check_integer("limit", limit, 1)
    if not getattr(model, "__sklearn_is_fitted__", lambda: True)():
        return Summary(f"{model!r}\nnot fitted")
    known = model._facts() | _fit_facts(model)
    names = list(getattr(model, "feature_names_in_", ()))
    tables = functools.partial(model._tables, names)
    if errors is not None:
        if not hasattr(errors, "derived"):
            raise ValueError(f"errors must come from standard_errors, but is {brief(errors)}.")
        known["standard errors"] = f"{errors.method}, in brackets"
        tables = functools.partial(errors._tables, model, names)
    facts = (f"{name}: {fact}" for name, fact in known.items() if fact is not None)
    heading = "\n".join([repr(model), *facts])
    summary = Summary("\n\n".join([heading, *(table.text(limit) for table in tables())]))
    summary._listings, summary._limit = tables, limit
    return summary


def html_table(rows: Sequence[Sequence[str]], note: str = "") -> str:
    """Return a table whose first row and first column are headings. Every cell stays text."""
    lines = []
    for i, row in enumerate(rows):
        tags = ("td" if i and j else "th" for j in range(len(row)))
        cells = (f"<{tag}>{html.escape(cell)}</{tag}>" for tag, cell in zip(tags, row, strict=True))
        lines.append(f"<tr>{''.join(cells)}</tr>")
    caption = note and f'<caption style="caption-side: bottom">{html.escape(note)}</caption>'
    return f"<table>{caption}<thead>{lines[0]}</thead><tbody>{''.join(lines[1:])}</tbody></table>"


def html_page(*parts: str) -> str:
    """Join parts for a notebook, whose MathJax is told not to take dollar signs for formulas."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _by_unique_names(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return a dict, in which a name that comes again gets a number."""
    found: dict[str, Any] = {}
    for name, value in pairs:
        numbered = (f"{name} ({n})" if n > 1 else name for n in itertools.count(1))
        found[next(own for own in numbered if own not in found)] = value
    return found


def _fit_facts(model: Any) -> dict[str, Any]:
    facts = {}
    for name, attribute in {"columns": "n_features_in_", "parameters": "n_parameters_"}.items():
        if hasattr(model, attribute):
            facts[name] = getattr(model, attribute)
    if len(history := np.asarray(getattr(model, "history_", []))):
        n_iter = getattr(model, "n_iter_", len(history))
        outcome = "converged" if model.converged_ else "not converged"
        outcome = "ended" if getattr(model, "_has_fixed_schedule", False) else outcome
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


def _numbers(values: np.ndarray, digits: int = 0) -> list[str]:
    """Format a column alike: by default, with more digits where values share leading ones."""
    finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.ones(1)
    largest, spread = abs(finite).max() or 1, np.ptp(finite)
    shared = int(np.log10(largest / spread)) if 1e-10 * largest < spread < largest else 0
    digits = digits or max(DIGITS, shared + 3)
    decimals = max(0, digits - 1 - int(np.floor(np.log10(largest))))
    if not 1e-4 <= largest < 1e12:
        return [f"{value:.{digits - 1}e}" for value in values]
    least = 10.0 ** (1 - decimals)  # below this, fixed notation would leave one digit or none
    return [f"{v:.2g}" if 0 < abs(v) < least else f"{v:.{decimals}f}" for v in values]
