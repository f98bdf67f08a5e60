"""Types of arguments that several public functions take, so that type checkers catch mistakes."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Protocol, TypeAlias


class SupportsArray(Protocol):
    """An object that NumPy can convert, such as an array, a series, a data frame or a tensor."""

    def __array__(self) -> Any: ...


class Sparse(Protocol):
    """A SciPy sparse array or matrix."""

    def tocsr(self) -> Any: ...


class Frame(Protocol):
    """A data frame, which may be lazy."""

    @property
    def columns(self) -> Any: ...


class GroupBy(Protocol):
    """A groupby of pandas."""

    def ngroup(self) -> Any: ...


class Lazy(Protocol):
    """A Dask collection."""

    def __dask_graph__(self) -> Any: ...


class Batched(Protocol):
    """A `fastem.Batch`."""

    @property
    def has_data(self) -> bool: ...


# Unlike NumPy's `ArrayLike`, these exclude text, and `Array` excludes single numbers.
Array: TypeAlias = (
    SupportsArray
    | Sequence[SupportsArray]
    | Sequence[float]
    | Sequence[Sequence[float]]
    | list[Any]  # mypy infers list[object] for [[0.5, 0.5], [0, 1]]
    | tuple[Any, ...]
)
Numbers: TypeAlias = float | Array

# What X may be. Only some methods read it batch by batch.
Data: TypeAlias = Array | Frame | GroupBy
DataOrSource: TypeAlias = (
    Data | str | os.PathLike | Batched | Lazy | Iterable[Any] | Callable[[], Iterable[Any]]
)
Posteriors: TypeAlias = Array | Sparse | None
# In `X | MaybeNone`, a result that is None only if the caller's arguments or files make it so.
# Type checkers check its use as an X, and demand no test for None.
MaybeNone: TypeAlias = Any

PlainCovarianceType: TypeAlias = Literal["full", "tied", "diag", "spherical"]
CovarianceType: TypeAlias = (
    PlainCovarianceType
    | Literal["EII", "VII", "EEI", "VEI", "EVI", "VVI"]
    | Literal["EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"]
)
ErrorMethod: TypeAlias = Literal["observed", "sandwich", "bootstrap"]
DiscreteResiduals: TypeAlias = Literal["random", "middle"]
InitMethod: TypeAlias = Literal[
    "auto", "split", "kmeans", "k-means++", "random", "random_from_data"
]

# Settings of the HMMs.
Decoder: TypeAlias = Literal["viterbi", "map"]
Implementation: TypeAlias = Literal["log", "scaling"]
Training: TypeAlias = Literal["baum-welch", "viterbi"]
Topology: TypeAlias = Literal["ergodic", "left-to-right"] | Array | Sparse
