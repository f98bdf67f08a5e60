"""What PLDA scores: single vectors, or stacks of one speaker's."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core import kernels
from ..data import Dataset
from ..data.checks import check_broadcast
from ..data.frames import column_names
from ..data.sequences import join_sequences
from ..parameters.constraints import POSITIVE
from .speakers import read_vectors


class Items(NamedTuple):
    """Sets of vectors, each of one speaker, as their averages, (n, d), and sizes, (n,)."""

    averages: np.ndarray
    sizes: np.ndarray


def read_stacks(X: Any) -> tuple[Dataset, np.ndarray | None]:
    """Return the checked vectors end to end, with the stacks' lengths if there are stacks."""
    lengths, names = None, None
    if not isinstance(X, list | tuple):
        if np.ndim(X) == 3:
            X, lengths, names = join_sequences(X, None)
        elif np.ndim(X) == 1 and len(X):
            X = _as_stack(X)
    elif any(hasattr(item, "iloc") or np.ndim(item) > 1 for item in X):
        has_stacks = any(np.ndim(item) > 1 for item in X)
        stacks = [_as_stack(item) for item in X]
        X, sizes, _ = join_sequences(stacks, None)
        lengths = sizes if has_stacks else None
        names = next(filter(None, map(column_names, stacks)), None)
        if any(column_names(stack) not in (None, names) for stack in stacks):
            raise ValueError(
                f"Not every item has the columns {names}. Give them all the same ones."
            )
    elif X and all(map(np.isscalar, X)):
        X = [X]
    frames = read_vectors(X)
    frames.names = frames.names or names
    return frames, lengths


def _as_stack(item: Any) -> Any:
    """Return a vector as a matrix of one row. A row of a pandas frame keeps its columns' names."""
    if np.ndim(item) > 1:
        return item
    return item.to_frame().T if hasattr(item, "iloc") else np.atleast_2d(item)


def averaged(
    name: str, vectors: np.ndarray, lengths: np.ndarray | None, counts: ArrayLike | None
) -> Items:
    """Return the items of what `read_stacks` gave. `counts` are for vectors that are averages."""
    if lengths is None:
        sizes = check_broadcast(f"{name}_counts", 1 if counts is None else counts, (len(vectors),))
        POSITIVE.check(f"{name}_counts", sizes)
        return Items(vectors, sizes)
    if counts is not None:
        raise ValueError(f"{name} holds stacks of vectors, so {name}_counts must be left out.")
    sums = np.zeros((len(lengths), vectors.shape[1]))
    kernels(vectors.dtype).group_sums(vectors, np.repeat(np.arange(len(lengths)), lengths), sums)
    return Items(sums / lengths[:, None], lengths)
