"""Independent emissions over different columns."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._core import Kernels
from ..data import Dataset
from ..em.statistics import Statistics
from ..parameters.constraints import Real
from ..summary import Listing, column_labels
from .base import Arrays, Data, Emission
from .compiled import CompiledEmission, cached


def _over_parts(combine: Any, name: str) -> Any:
    return property(lambda product: combine(getattr(part, name) for part, _ in product.parts))


class Product(CompiledEmission):
    """Columns of different kinds, independent given the component.

    Parameters
    ----------
    parts : list of (Emission, columns)
        `columns` is an index or a name, or a list or range of them. Every column must belong to
        exactly one part. ``product[i]`` is the i-th emission, and a model's `frozen` calls its
        parameters "0.means", "1.rates" and so on.
    """

    def __init__(self, parts: Sequence[tuple[Emission, Any]]) -> None:
        self.parts = parts

    def __getitem__(self, index: int) -> Any:
        return self.parts[index][0]

    @property
    def _emissions(self) -> list[Any]:
        return [emission for emission, _ in self.parts]

    def _with_emissions(self, emissions: Any) -> Self:
        pairs = zip(emissions, self.parts, strict=True)
        return self.replace(parts=[(emission, columns) for emission, (_, columns) in pairs])

    def _spans(self) -> Iterator[tuple[Any, slice]]:
        """Yield each emission with its columns in the arranged data."""
        stop = 0
        for emission, columns in self.parts:
            start, stop = stop, stop + len(columns) * (1 + emission.memory)
            yield emission, slice(start, stop)

    def _with_statistics(self, statistics: Statistics) -> Iterator[tuple[Any, Statistics]]:
        return ((part, getattr(statistics, f"part{i}")) for i, part in enumerate(self._emissions))

    @staticmethod
    def _prefixed(mappings: Any) -> dict[str, Any]:
        """Join a mapping for each part, under names such as "0.means"."""
        return {
            f"{i}.{name}": v for i, mapping in enumerate(mappings) for name, v in mapping.items()
        }

    def _by_part(self, mapping: Mapping[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Undo `_prefixed`: yield each emission with its own share of the mapping."""
        for i, part in enumerate(self._emissions):
            yield part, {n: mapping[f"{i}.{n}"] for n in part.parameters if f"{i}.{n}" in mapping}

    # The parameters.

    @property
    def parameters(self) -> Mapping[str, Real]:  # type: ignore[override]
        return self._prefixed(part.parameters for part in self._emissions)

    def arrays(self) -> Arrays:
        return self._prefixed(part.arrays() for part in self._emissions)

    def tables(self, names: Sequence[str]) -> list[Listing]:
        labels = dict(enumerate(column_labels(names, self.n_features)))
        return [
            table
            for part, columns in self.parts
            for table in part.tables([labels.get(column, column) for column in columns])
        ]

    def units(self) -> Arrays:
        return self._prefixed(part.units() for part in self._emissions)

    @property
    def shared_parameters(self) -> list[str]:
        return list(
            self._prefixed(dict.fromkeys(part.shared_parameters) for part in self._emissions)
        )

    def with_arrays(self, arrays: Mapping[str, Any]) -> Self:
        return self._with_emissions(part.with_arrays(own) for part, own in self._by_part(arrays))

    def freeze(self, frozen: Mapping[str, np.ndarray]) -> Self:
        parts = (part.freeze(own) for part, own in self._by_part(frozen))
        return self._with_emissions(parts).replace(frozen=frozen)

    def restored(self, other: Self) -> Self:
        return other._with_emissions(
            a.restored(b) for a, b in zip(self._emissions, other._emissions, strict=True)
        )

    def bounded(self) -> Self:
        return self._with_emissions(part.bounded() for part in self._emissions)

    def pivoted(self, sign: int) -> Self:
        return self._with_emissions(part.pivoted(sign) for part in self._emissions)

    def tied_within(self, size: int | None) -> Self:
        return self._with_emissions(part.tied_within(size) for part in self._emissions)

    def checked(
        self, n_components: int, n_features: int | None = None, names: Mapping[str, str] = {}
    ) -> Self:
        parts = []
        for pair in self.parts:
            if not (isinstance(pair, tuple | list) and isinstance(pair[0], Emission)):
                raise ValueError(f"Each part must be a pair (emission, columns), not {pair!r}.")
            if isinstance(pair[1], slice) or not np.size(pair[1]):
                raise ValueError(f"A part's columns must be listed, or a range, not {pair[1]!r}.")
            columns = np.ravel(np.array(pair[1], dtype=object)).tolist()
            parts.append((pair[0].checked(n_components, len(columns)), columns))
        return self.replace(parts=parts)

    @property
    def n_features(self) -> int:
        return sum(len(columns) for _, columns in self.parts)

    # The data.

    def resolved(self, frames: Dataset) -> Self:
        """Return a copy whose columns are indices."""
        index: dict[Any, int] = {name: j for j, name in enumerate(frames.names or ())}
        index |= {j: j for j in range(frames.n_features)}
        if unknown := [name for _, columns in self.parts for name in columns if name not in index]:
            raise ValueError(f"X has no column {unknown[0]!r}.")
        product = self.replace(
            parts=[(e, [index[c] for c in columns]) for e, columns in self.parts]
        )
        uses = np.bincount(product._order, minlength=frames.n_features)
        if (uses != 1).any():
            j = (uses != 1).argmax()
            raise ValueError(f"Each column needs one part, but {frames.column(j)} has {uses[j]}.")
        return product

    @property
    def _order(self) -> list[int]:
        return [column for _, columns in self.parts for column in columns]

    def prepare(self, frames: Dataset, n_components: int) -> Self:
        product = self.resolved(frames)
        return product._with_emissions(
            part.prepare(frames.select_columns(columns), n_components)
            for part, columns in product.parts
        )

    def arrange(self, frames: Data) -> Data:
        """Put the parts' columns side by side."""
        if frames.is_scattered:
            return frames.transformed(self.arrange)
        pieces = [e.arrange(frames.select_columns(c)) for e, c in self.resolved(frames).parts]
        return frames.replace(
            X=np.ascontiguousarray(np.hstack([piece.X for piece in pieces])),
            ranges=np.hstack([piece.ranges for piece in pieces]),
            has_missing=any(piece.has_missing for piece in pieces),
            names=[name for piece in pieces for name in piece.names or ()],
        )

    def _in_order(self, pieces: list[np.ndarray]) -> np.ndarray:
        """Join the parts' columns in the order of the user's data."""
        if any(isinstance(column, str) for column in self._order):  # named, and never fitted
            return np.hstack(pieces)
        return np.hstack(pieces)[:, np.argsort(self._order)]

    def restore_columns(self, X: np.ndarray) -> np.ndarray:
        return self._in_order([part.restore_columns(X[:, span]) for part, span in self._spans()])

    def views(self, X: np.ndarray) -> list[np.ndarray]:
        """Return all the parts' first views together, and then each view alone."""
        views = [part.views(X[:, span]) for part, span in self._spans()]
        return [np.hstack([own[0] for own in views]), *(view for own in views for view in own)]

    def start(self, frames: Dataset, labels: np.ndarray, n_components: int) -> Self:
        return self._with_emissions(
            part.start(frames.select_columns(span), labels, n_components)
            for part, span in self._spans()
        )

    def remarks(self, frames: Dataset) -> list[str]:
        return [
            r for part, span in self._spans() for r in part.remarks(frames.select_columns(span))
        ]

    # Scoring and updating.

    def log_prob(self, X: np.ndarray) -> np.ndarray:
        return sum(part.log_prob(X[:, span]) for part, span in self._spans())  # type: ignore[return-value]

    def accumulate(self, X: np.ndarray, posteriors: np.ndarray) -> Statistics:
        parts = [part.accumulate(X[:, span], posteriors) for part, span in self._spans()]
        return self._wrap(parts, posteriors.sum(axis=0))

    @staticmethod
    def _wrap(parts: list[Statistics], counts: np.ndarray) -> Statistics:
        return Statistics(counts=counts, **{f"part{i}": part for i, part in enumerate(parts)})

    @cached
    def _n_totals(self) -> list[int]:
        """Return how many sums each part's kernel gives, which `build_kernel` finds out."""
        return []

    def build_kernel(self, core: Kernels, has_missing: bool) -> Any:
        kernels = [part.build_kernel(core, has_missing) for part in self._emissions]
        self._n_totals()[:] = [kernel.n_totals for kernel in kernels]
        return functools.reduce(core.Product, kernels)

    def unpack(self, totals: np.ndarray) -> Statistics:
        pieces = np.split(totals, np.cumsum(self._n_totals()[:-1]))
        parts = [part.unpack(piece) for part, piece in zip(self._emissions, pieces, strict=True)]
        return self._wrap(parts, np.max([part.counts for part in parts], axis=0))

    def update(self, statistics: Statistics) -> Self:
        return self._with_emissions(
            part.maximize(own, statistics.counts) for part, own in self._with_statistics(statistics)
        )

    def blended(self, other: Self, shares: np.ndarray, names: list[str]) -> Self:
        pairs = zip(self._by_part(dict.fromkeys(names)), other._emissions, strict=True)
        return self._with_emissions(
            part.blended(theirs, shares, list(own)) for (part, own), theirs in pairs
        )

    def sample(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._in_order([part.sample(components, rng) for part in self._emissions])

    def expected_values(self) -> np.ndarray | None:
        """Return the parts' expected values side by side, in the order of the parts."""
        values = [part.expected_values() for part in self._emissions]
        return None if any(value is None for value in values) else np.hstack(values)

    def impute(self, X: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        return np.hstack([part.impute(X[:, span], posteriors) for part, span in self._spans()])

    def collapse(self, statistics: Statistics) -> np.ndarray | None:
        flatness = np.zeros((self.n_components + 1, list(self._spans())[-1][1].stop))
        for (part, own), (_, span) in zip(
            self._with_statistics(statistics), self._spans(), strict=True
        ):
            if (found := part.collapse(own)) is not None:
                flatness[:, span.stop - found.shape[1] : span.stop] = found
        return flatness

    def collapse_penalty(self, statistics: Statistics) -> float:
        return sum(part.collapse_penalty(own) for part, own in self._with_statistics(statistics))

    def cost(self, n_features: int) -> float:
        return sum(part.cost(span.stop - span.start) for part, span in self._spans())

    def survived_float32(self, statistics: Statistics) -> bool:
        return all(part.survived_float32(own) for part, own in self._with_statistics(statistics))

    is_compiled = _over_parts(all, "is_compiled")
    is_monotone = _over_parts(all, "is_monotone")
    tolerates_float32 = _over_parts(all, "tolerates_float32")
    n_parameters = _over_parts(sum, "n_parameters")
    log_prior = _over_parts(sum, "log_prior")
    conditioning = _over_parts(sum, "conditioning")
    memory = _over_parts(max, "memory")
