"""Which family each column has, and choosing them from the columns' types."""

from collections.abc import Sequence
from typing import Any

from ..data import Dataset
from .base import Emission
from .categorical import VIEW_WIDTH, Categorical
from .gaussian import Gaussian
from .nested import MixtureOf
from .product import Product


def is_automatic(emission: object) -> bool:
    """Return whether the setting `emission` leaves the choice of families to the fit."""
    return isinstance(emission, str) and emission == "auto"


def emission_for(data: Dataset) -> Emission:
    """Return one Gaussian for the numeric columns, and a Categorical for the others.

    A column with many categories gets its own Categorical, because the columns of one Categorical
    are all padded to the same number of categories.
    """
    sizes = {j: len(symbols) for j, symbols in data.symbols.items()}
    parts: list[tuple[Emission, list[int]]] = [
        (Gaussian(), [j for j in range(data.n_features) if j not in sizes]),
        (Categorical(), [j for j in sizes if sizes[j] <= VIEW_WIDTH]),
        *((Categorical(), [j]) for j in sizes if sizes[j] > VIEW_WIDTH),
    ]
    parts = [part for part in parts if part[1]]
    return parts[0][0] if len(parts) == 1 else Product(parts)


def families(emission: Emission, columns: Sequence[int]) -> dict[int, Emission]:
    """Return the family of each column, for an emission that has resolved any names."""
    if isinstance(emission, MixtureOf):
        return families(emission.components, columns)
    if not isinstance(emission, Product):
        return dict.fromkeys(columns, emission)
    found = (families(part, [columns[j] for j in own]) for part, own in emission.parts)
    return dict(sorted(pair for part in found for pair in part.items()))


def alphabet_sizes(emission: Emission, n_features: int) -> dict[int, int | None]:
    """Return the columns that hold symbols, each with their number if the emission fixes it."""
    found: dict[int, Any] = families(emission, range(n_features))
    return {j: family._fixed_size for j, family in found.items() if family._takes_symbols}
