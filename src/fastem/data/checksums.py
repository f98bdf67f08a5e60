"""Detecting data that have changed since they were first read."""

import zlib
from typing import NamedTuple

import numpy as np

from .dataset import Dataset

CHANGED = (
    "The data changed since they were first read. A source must give the same rows in the same "
    "order every time, so turn off any shuffling or augmentation."
)
STRETCH = 1 << 22  # values; the most that is copied at once, if the rows are not contiguous
N_SUMS = 251  # a prime, so that moving a row almost always changes the sums


class Checksum(NamedTuple):
    """Checksums of three rows, which is cheap for a memory-mapped file, and of the whole matrix."""

    few: int
    whole: int

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Checksum":
        """Return the checksum of a matrix that has rows."""
        return cls(_of_few(matrix), _of_all(matrix))

    def require(self, matrix: np.ndarray, is_thorough: bool) -> None:
        """Raise a ValueError if the matrix's checksum differs."""
        if _of_all(matrix) != self.whole if is_thorough else _of_few(matrix) != self.few:
            raise ValueError(CHANGED)


def fingerprint(data: Dataset) -> list[np.ndarray | None]:
    """Return a fingerprint that does not depend on how the data are batched. It takes a pass."""

    def column_sums(piece: Dataset) -> np.ndarray:
        blocks = (piece.values(rows, piece.dtype).view(np.uint32) for rows in piece.spans())
        return np.sum([block.sum(axis=0, dtype=np.uint64) for block in blocks], axis=0)

    weights, labels, *others = data.channels().values()
    given = [values for values in others if values is not None]  # as older checkpoints lack them
    return [data.total(column_sums), weights, labels, data.lengths, *given]


def _of_few(matrix: np.ndarray) -> int:
    return zlib.crc32(matrix[[0, len(matrix) // 2, -1]].tobytes(), len(matrix) % 2**32)


def _of_all(matrix: np.ndarray) -> int:
    """Fold the bytes into a few sums first: that runs at the speed of memory, unlike a CRC."""
    found, step = len(matrix) % 2**32, max(1, STRETCH // matrix.shape[1])
    for first in range(0, len(matrix), step):
        octets = np.asarray(matrix)[first : first + step].ravel("K").view(np.uint8)
        cut = len(octets) - len(octets) % (8 * N_SUMS)
        sums = octets[:cut].view(np.uint64).reshape(-1, N_SUMS).sum(axis=0)
        found = zlib.crc32(octets[cut:].data, zlib.crc32(sums, found))
    return found
