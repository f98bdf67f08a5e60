"""Independent emissions over different columns."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from .._core import Kernels
from ..data import Dataset
from ..data.warnings import listing
from ..em.statistics import Statistics
from ..parameters.constraints import Real
from ..parameters.tree import kinds
from ..summary import Listing, column_labels
from .base import OWN_NAMES, Emission, Member, Names
from .compiled import CompiledEmission, cached

ColumnKeys: TypeAlias = int | str | Sequence[int] | Sequence[str] | Sequence[int | str] | np.ndarray


class Product(CompiledEmission):
    """Different families for different columns, which are independent within a component.

    ``product[i]`` is the emission of part i. In a model's `frozen` setting, a parameter's name
    begins with the number of its part, as in "0.means" and "1.rates".

    Parameters
    ----------
    parts : list of (Emission, columns)
        Each family with the columns that it models. `columns` is an index, a name, or a list or
        range of them. Every column of `X` must be in exactly one part.

    Examples
    --------
    >>> from fastem import Mixture
    >>> from fastem.emissions import Gaussian, Poisson, Product
    >>> rng = np.random.default_rng(0)
    >>> X = np.column_stack([rng.normal([1, 6] * 200), rng.poisson([2, 9] * 200)])
    >>> mixed = Product([(Gaussian(), 0), (Poisson(), 1)])
    >>> Mixture(mixed, 2, random_state=0).fit(X).emission_[1].rates.round()
    array([[2.],
           [9.]])
    """

    _kinds: Mapping[str, Real] = {}

    def __init__(self, parts: Sequence[tuple[Emission, ColumnKeys]]) -> None:
        # The type of the columns is left open: `checked` makes lists, and `_resolved` indices.
        self.parts: Sequence[tuple[Emission, Any]] = parts

    def __getitem__(self, index: int) -> Any:
        return self.parts[index][0]

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return kinds(self)

    @property
    def _is_compiled(self) -> bool:  # type: ignore[override]
        return all(part._is_compiled for part, _ in self.parts)

    def _children(self) -> dict[str, Any]:
        return {f"{i}.": part[0] for i, part in enumerate(self.parts) if _is_part(part)}

    def _with_children(self, children: Iterable[Emission]) -> Self:
        pairs = zip(children, self.parts, strict=True)
        return self.replace(parts=[(emission, columns) for emission, (_, columns) in pairs])

    def _divide(self, statistics: Statistics, counts: np.ndarray) -> list[tuple]:
        parts = enumerate(self.parts)
        return [(part, getattr(statistics, f"part{i}"), counts) for i, (part, _) in parts]

    def _spans(self) -> Iterator[tuple[Emission, slice]]:
        """Yield each part with its columns in the arranged data."""
        stop = 0
        for part, columns in self.parts:
            width = part._members()[-1].span.stop or len(columns) * (1 + part.memory)
            start, stop = stop, stop + width
            yield part, slice(start, stop)

    @cached
    def _members(self) -> list[Member]:
        members = []
        for i, (part, span) in enumerate(self._spans()):
            for family, within, n_mix, path in part._members():
                own = range(span.start, span.stop)[within]
                members.append(
                    Member(family, slice(own.start, own.stop), n_mix, (f"part{i}", *path))
                )
        return members

    @property
    def n_features(self) -> int:
        return len(self._columns)

    @property
    def memory(self) -> int:  # type: ignore[override]
        return max(part.memory for part, _ in self.parts)

    @property
    def _columns(self) -> list[Any]:
        return [column for _, columns in self.parts for column in columns]

    def checked(
        self, n_components: int, n_features: int | None = None, names: Names = OWN_NAMES
    ) -> Self:
        parts = []
        for pair in self.parts:
            if not _is_part(pair):
                raise ValueError(f"Each part must be a pair (emission, columns), not {pair!r}.")
            if isinstance(pair[1], slice) or not np.size(pair[1]):
                raise ValueError(
                    "A part's columns must be an index, a name, or a list or range of them, not "
                    f"{pair[1]!r}."
                )
            columns = np.ravel(np.array(pair[1], dtype=object)).tolist()
            parts.append((pair[0].checked(n_components, len(columns)), columns))
        return self.replace(parts=parts)

    def _listings(self, names: Sequence[str]) -> list[Listing]:
        labels = dict(enumerate(column_labels(names, self.n_features)))
        named = ((part, [labels.get(c, c) for c in columns]) for part, columns in self.parts)
        return [table for part, own in named for table in part._listings(own)]

    # The data.

    def _resolved(self, frames: Dataset) -> Self:
        index: dict[object, int] = {name: j for j, name in enumerate(frames.names or ())}
        index |= {j: j for j in range(frames.n_features)}
        if unknown := [name for name in self._columns if name not in index]:
            raise ValueError(
                f"X has no column {unknown[0]!r}, which the Product lists. Its columns are "
                f"{listing(frames.names or range(frames.n_features), name=repr)}."
            )
        uses = np.bincount([index[name] for name in self._columns], minlength=frames.n_features)
        if (uses != 1).any():
            j = (uses != 1).argmax()
            if uses[j]:
                raise ValueError(
                    f"The Product lists {frames.column(j)} {uses[j]} times. List it only once."
                )
            raise ValueError(
                f"The Product has no family for {frames.column(j)}. Add that column to one of its "
                "parts, or leave it out of X."
            )
        header = frames.replace(X=np.empty((0, frames.n_features)))
        parts = [(part, [index[c] for c in columns]) for part, columns in self.parts]
        return self.replace(parts=[(p._resolved(header.select_columns(c)), c) for p, c in parts])

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        product = self._resolved(frames)
        return product._with_children(
            part.prepare(frames.select_columns(columns), n_components)
            for part, columns in product.parts
        )

    def arrange(self, frames: Dataset) -> Dataset:
        # Put the parts' columns side by side.
        if frames.is_scattered:
            return frames.transformed(self.arrange)
        product, places = self._resolved(frames), np.empty(frames.n_features, int)
        pieces = [part.arrange(frames.select_columns(columns)) for part, columns in product.parts]
        for piece, (_, columns), (_, span) in zip(
            pieces, product.parts, self._spans(), strict=True
        ):
            places[columns] = np.arange(span.start, span.stop)[piece.given_columns]
        return frames.replace(
            X=np.ascontiguousarray(np.hstack([piece.X for piece in pieces])),
            ranges=np.hstack([piece.ranges for piece in pieces]),
            has_missing=any(piece.has_missing for piece in pieces),
            names=[name for piece in pieces for name in piece.names or ()],
            given_columns=places,
            least_variances=None,
        )

    def _in_order(self, pieces: list[np.ndarray], widths: np.ndarray | int = 1) -> np.ndarray:
        """Join the parts' results, with so many values for each column, in the data's order."""
        joined = np.hstack(pieces)
        if any(isinstance(column, str) for column in self._columns):  # named, and never fitted
            return joined
        return joined[..., np.repeat(self._columns, widths).argsort(kind="stable")]

    def _means_in_order(self, pieces: list[np.ndarray | None]) -> np.ndarray | None:
        known = [piece for piece in pieces if piece is not None]
        if len(known) < len(pieces):
            return None
        return self._in_order(known, np.hstack([_widths(p, len(c)) for p, c in self.parts]))

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        return self._with_children(
            part.start(frames.select_columns(span), labels, n_components)
            for part, span in self._spans()
        )

    # Scoring and summing.

    def log_prob(self, X: np.ndarray) -> np.ndarray:
        return functools.reduce(np.add, (part.log_prob(X[:, span]) for part, span in self._spans()))

    def accumulate(self, X: np.ndarray, posteriors: np.ndarray) -> Statistics:
        parts = [part.accumulate(X[:, span], posteriors) for part, span in self._spans()]
        return _joined(parts, posteriors.sum(axis=0))

    @cached
    def _n_totals(self) -> list[int]:
        """Return how many sums each part's kernel gives, which `build_kernel` finds out."""
        return []

    def build_kernel(self, core: Kernels, has_missing: bool) -> "Kernels.Emission":
        kernels = [part.build_kernel(core, has_missing) for part in self._children().values()]
        self._n_totals()[:] = [kernel.n_totals for kernel in kernels]
        return functools.reduce(core.Product, kernels)

    def unpack(self, totals: np.ndarray) -> Statistics:
        pieces = np.split(totals, np.cumsum(self._n_totals()[:-1]))
        parts = [self[i].unpack(piece) for i, piece in enumerate(pieces)]
        return _joined(parts, np.max([part.counts for part in parts], axis=0))

    def _update(self, statistics: Statistics) -> Self:
        return self

    # Sampling and expected values.

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._in_order([part.sample(components, rng) for part, _ in self.parts])

    def expected_values(self) -> np.ndarray | None:
        return self._means_in_order([part.expected_values() for part, _ in self.parts])

    def _forecast(self, states: np.ndarray, transmat: Any, recent: np.ndarray) -> np.ndarray | None:
        def own(part: Emission, columns: list[int]) -> np.ndarray:
            return recent[len(recent) - part.memory :, columns] if part.memory else recent[:0]

        return self._means_in_order(
            [p._forecast(states, transmat, own(p, c)) for p, c in self.parts]
        )

    def _location(self) -> np.ndarray | None:
        known = [own for part, _ in self.parts if (own := part._location()) is not None]
        return np.hstack(known) if known else None

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        return np.hstack([part.impute(X[:, span], posteriors) for part, span in self._spans()])


def _is_part(pair: object) -> bool:
    return isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], Emission)


def _joined(parts: list[Statistics], counts: np.ndarray) -> Statistics:
    return Statistics(counts=counts, **{f"part{i}": part for i, part in enumerate(parts)})


def _widths(emission: Any, n_columns: int) -> np.ndarray:
    """Return how many expected values each column has: one, or one for each symbol."""
    if isinstance(emission, Product):
        return emission._in_order([_widths(part, len(columns)) for part, columns in emission.parts])
    for child in emission._children().values():
        return _widths(child, n_columns)
    if emission._takes_symbols:
        return np.full(n_columns, emission._size)
    means = emission.expected_values()
    total = n_columns if means is None else means.shape[1]
    return np.diff(np.arange(n_columns + 1) * total // n_columns)
