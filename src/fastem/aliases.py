"""Types of arguments that several public functions take, so that type checkers catch mistakes."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias


class SupportsArray(Protocol):
    """An object that NumPy can convert, such as an array, a series, a data frame or a tensor."""

    def __array__(self) -> Any: ...


class Sparse(Protocol):
    """A SciPy sparse array or matrix."""

    def tocsr(self) -> Any: ...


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
