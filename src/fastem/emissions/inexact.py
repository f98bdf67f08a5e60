"""Wrapping an emission so that it allows for the data's measurement errors or bounds."""

from collections.abc import Iterator

import numpy as np

from ..data import Dataset
from ..data.dataset import Index
from ..parameters.tree import map_children
from .base import Emission
from .censored import CensoredColumns, CensoredGaussian
from .gamma import Gamma
from .gaussian import Gaussian
from .glm import Regression
from .intervals import RULES
from .measured import Measured, WithErrors
from .members import cost
from .nested import MixtureOf
from .noise import WithNoise
from .product import Product
from .weibull import Weibull

# Operations for each cell and component, from timings in which half of the cells had bounds.
BOUNDS_COST, QUADRATURE_COST = 5e3, 1e5


class Instrument:
    """An emission that allows for errors or bounds, and the rows in the form that it takes.

    Attributes
    ----------
    emission : Emission
        The original, with a `Measured` wrapper around each family that has errors or bounds.
    """

    def __init__(self, emission: Emission, data: Dataset) -> None:
        self.data, leaves = data, list(_leaves(emission, range(data.n_features)))
        self.parts = [(_measured(family, span, data), span) for family, span in leaves]
        self.emission = _with_leaves(emission, (part for part, _ in self.parts))

    @property
    def layout(self) -> tuple[tuple[range, int], ...]:
        """Each family's arranged columns, and how many it has once it is measured."""
        return tuple(
            (span, part.width if isinstance(part, Measured) else len(span))
            for part, span in self.parts
        )

    @property
    def width(self) -> int:
        """The number of columns that `emission` takes."""
        return sum(width for _, width in self.layout)

    def values(self, rows: Index) -> np.ndarray:
        """Return some rows for `emission`."""
        X, pieces = self.data.values(rows), []
        for part, span in self.parts:
            pieces.append(X[:, span.start : span.stop])
            if isinstance(part, Measured):
                pieces.append(part.beside(self.data, rows, pieces[-1]))
        return np.ascontiguousarray(np.hstack(pieces))

    def impute(self, rows: Index, posteriors: np.ndarray) -> np.ndarray:
        """Return some arranged rows with their expected true values."""
        filled = self.emission.impute(self.values(rows), posteriors)
        spans, widths = zip(*self.layout, strict=True)
        pieces = np.hsplit(filled, np.cumsum(widths[:-1], dtype=int))
        return np.hstack([own[:, : len(span)] for own, span in zip(pieces, spans, strict=True)])


def imputed(emission: Emission, data: Dataset, rows: Index, posteriors: np.ndarray) -> np.ndarray:
    """Return some arranged rows with their expected true values, given their posteriors."""
    if data.is_inexact:
        return Instrument(emission, data).impute(rows, posteriors)
    return emission.impute(data.values(rows), posteriors)


def _leaves(emission: Emission, span: range) -> Iterator[tuple[Emission, range]]:
    """Yield each family with its arranged columns."""
    if isinstance(emission, Product):
        for part, own in emission._spans():
            yield from _leaves(part, span[own])
    elif isinstance(emission, MixtureOf):
        yield from _leaves(emission.components, span)
    else:
        yield emission, span


def _with_leaves(emission: Emission, leaves: Iterator[Emission]) -> Emission:
    if isinstance(emission, Product | MixtureOf):
        return map_children(emission, lambda child: _with_leaves(child, leaves))
    return next(leaves)


def _measured(family: Emission, span: range, data: Dataset) -> Emission:
    """Wrap a family for its columns' errors or bounds, or raise a ValueError if it takes none."""
    places = np.arange(data.n_features)[data.given_columns]
    columns = np.argsort(places)[np.searchsorted(np.sort(places), span.start) :]
    columns = columns[places[columns] < span.stop]
    if data.errors is not None and type(family) is Gaussian:
        return WithErrors(family, columns, data)
    if not (is_inexact := data.inexact_columns[columns]).any():
        return family
    if data.bounds is not None and type(family) is Gaussian:
        return CensoredGaussian(family, columns, data)
    if data.bounds is not None and type(family) in RULES and len(span) == len(columns):
        return CensoredColumns(family, columns, data)
    raise unsupported(family, data, places[columns[is_inexact.argmax()]])


def unsupported(family: Emission, data: Dataset, column: int) -> ValueError:
    """Return the error for a column whose family cannot take its errors or its bounds."""
    subject = "errors" if data.bounds is None else "bounds and truncation"
    if isinstance(family, WithNoise):
        return ValueError(f"{subject} cannot be used with uniform_noise. Turn that setting off.")
    if isinstance(family, Regression):
        return ValueError(
            f"{subject} are not supported for a Regression, which {data.column(column)} belongs "
            "to. Model that column without covariates."
        )
    found = f"{data.column(column)} belongs to a {type(family).__name__}"
    if data.bounds is None:
        return ValueError(
            f"errors are only for the columns of a Gaussian, but {found}. Give that column errors "
            "of 0, or model it with a Gaussian."
        )
    return ValueError(
        f"{subject} are only for Gaussian, LogNormal, Gamma, Weibull, Poisson, NegativeBinomial "
        f"and Binomial with a fixed n_trials, but {found}. Use one of those families for it or, if "
        "nothing in it is censored or truncated, give it limits of None."
    )


def undetermined_columns(data: Dataset) -> list[str]:
    """Return a warning for each column that has only bounds, all of which one value would meet."""
    if data.bounds is None:
        return []
    places = np.arange(data.n_features)[data.given_columns]
    has_no_value = ~(data.ranges[0] <= data.ranges[1])[places]
    overlap = data.bounds[:, 0].max(axis=0) <= data.bounds[:, 1].min(axis=0)
    return [
        f"No value was seen in {data.column(j)}, and all its bounds overlap, so the data do not "
        "determine its parameters, whose values are arbitrary. Leave it out, or freeze them."
        for j in places[data.inexact_columns & has_no_value & overlap]
    ]


def extra_cost(emission: Emission, data: Dataset) -> float:
    """Return the rough number of operations that a channel adds, for each row and component."""
    if data.errors is not None:  # each row has a matrix of its own to invert
        return (3 + data.n_features) * cost(emission, data.n_features)
    is_integrated = any(type(own.family) in (Gamma, Weibull) for own in emission._members())
    return (QUADRATURE_COST if is_integrated else BOUNDS_COST) * data.n_features
