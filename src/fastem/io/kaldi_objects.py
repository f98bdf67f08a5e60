"""The tokens, numbers, vectors and matrices that Kaldi's files are made of."""

import io
import math
import os
import re
import stat
import struct

import numpy as np

BINARY = b"\0B"
LONGEST_WORD = 4096
_TYPES = {"F": "<f4", "D": "<f8"}
_SPACE, _NOT_SPACE, _BRACKET = re.compile(rb"\s"), re.compile(rb"\S"), re.compile(rb"[\[\]]")
_NEWLINE = re.compile(rb"[\r\n]")
# Row i holds the weight of a column's i-th quartile in the value that each byte stands for.
_SHARES = np.array([np.interp(range(256), [0, 64, 192, 255], row) for row in np.eye(4)])


class ObjectReader:
    """Reads Kaldi's objects from a file, and never allocates much more than the file holds."""

    def __init__(self, file: io.BufferedReader) -> None:
        status = os.fstat(file.fileno())
        self.file, self.is_binary = file, False
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None

    def start(self) -> None:
        """Read the mark, if there is one, that says that the next object is binary."""
        self.is_binary = self.file.peek(1)[:1] == BINARY[:1]
        if self.is_binary and self._bytes(2) != BINARY:
            raise ValueError("it is not in Kaldi's format.")

    def word(self) -> str:
        """Return the next key or token, or "" at the end of the file."""
        self._until(_NOT_SPACE)
        word = self._until(_SPACE, LONGEST_WORD)
        if not _NEWLINE.match(self.file.peek(1)):  # the end of a line ends a list of numbers
            self.file.read(1)
        text = word.decode(errors="surrogateescape").removeprefix("\ufeff")
        if len(word) > LONGEST_WORD or not text.isprintable():
            raise ValueError(
                f"it is damaged or not in Kaldi's format: {word[:20]!r} is not a valid key."
            )
        return text

    def expect(self, *tokens: str) -> str:
        """Return the next token, which must be one of these."""
        if (found := self.word()) not in tokens:
            what = repr(found[:40]) if found else "the end of the file"
            raise ValueError(f"expected {' or '.join(tokens)}, but found {what}.")
        return found

    def count(self) -> int:
        """Return an integer that is not negative."""
        size, value = self._unpack("<bi") if self.is_binary else (4, int(self.word()))
        if size != 4 or value < 0:
            raise ValueError("a size is damaged.")
        return value

    def number(self) -> float:
        """Return a float or a double."""
        if not self.is_binary:
            return float(self.word())
        return self._unpack("<f" if self._bytes(1) == b"\4" else "<d")[0]

    def array(self, is_symmetric: bool = False) -> np.ndarray:
        """Return a vector or a matrix. A symmetric matrix is stored as its lower triangle."""
        if not self.is_binary:
            return self._text_array(is_symmetric)
        if is_symmetric:
            dtype, n = _TYPES[self.expect("FP", "DP")[0]], self.count()
            return _unpacked(self._values(dtype, n * (n + 1) // 2), n)
        if self.file.peek(1)[:1] in (b"\4", b"\x08"):
            raise ValueError(
                "it holds binary numbers or lists, but only matrices and vectors can be read in "
                "binary. Write it as text, with 'ark,t:'."
            )
        kind = self.expect("FM", "DM", "FV", "DV", "CM", "CM2", "CM3")
        if kind[0] == "C":
            return self._compressed(kind)
        shape = [self.count()] if kind[1] == "V" else _check_shape(self.count(), self.count())
        return self._values(_TYPES[kind[0]], *shape)

    def _compressed(self, kind: str) -> np.ndarray:
        low, span, *shape = self._unpack("<ffii")
        rows, columns = _check_shape(*shape)
        if not abs(low) + abs(span) <= float(np.finfo(np.float32).max):
            raise ValueError("the range of a compressed matrix is damaged.")
        if kind != "CM":
            dtype, top = ("<u2", 65535) if kind == "CM2" else ("u1", 255)
            return (low + span / top * self._values(dtype, rows, columns)).astype(np.float32)
        quartiles = low + span / 65535 * self._values("<u2", columns, 4)
        codes, matrix = self._values("u1", columns, rows), np.empty((rows, columns), np.float32)
        for first in range(0, columns, 1024):
            some = slice(first, first + 1024)
            matrix[:, some] = np.take_along_axis(quartiles[some] @ _SHARES, codes[some], 1).T
        return matrix

    def _text_array(self, is_symmetric: bool) -> np.ndarray:
        gap = self._until(_NOT_SPACE)
        if self.file.peek(1)[:1] == b"[":
            self.file.read(1)
            text = self._until(_BRACKET)
            if self.file.read(1) != b"]":
                raise ValueError("it is truncated: a '[' is never closed.")
        elif _NEWLINE.search(gap):
            return np.zeros(0)
        elif not (text := self._until(_NEWLINE)):
            raise ValueError("it is truncated: the values are missing.")
        try:
            values = np.array(text.split(), np.float64)
        except ValueError:
            raise ValueError(f"expected numbers, but not all of {text[:60]!r} are.") from None
        widths = [width for line in text.splitlines() if (width := len(line.split()))]
        if is_symmetric and widths == list(range(1, len(widths) + 1)):
            return _unpacked(values, len(widths))
        if is_symmetric or len(set(widths)) > 1:
            raise ValueError("the rows of a matrix have the wrong lengths.")
        is_matrix = _NEWLINE.search(text)
        return values.reshape(len(widths), max(widths, default=0)) if is_matrix else values

    def _until(self, pattern: re.Pattern[bytes], limit: float = math.inf) -> bytes:
        """Read up to the next byte that matches, the end of the file, or beyond the limit."""
        pieces, total = [], 0
        while total <= limit and (ahead := self.file.peek(1)):
            found = pattern.search(ahead)
            pieces.append(self.file.read(found.start() if found else len(ahead)))
            total += len(pieces[-1])
            if found:
                break
        return b"".join(pieces)

    def _bytes(self, n: int) -> bytearray:
        data = bytearray()
        if self.size is None or n <= self.size:  # a pipe has no size, so the bytes come in pieces
            while len(data) < n and (piece := self.file.read(min(n - len(data), 1 << 24))):
                data += piece
        if len(data) < n:
            raise ValueError(f"it is truncated or damaged: the next {n:,} bytes are not all there.")
        return data

    def _unpack(self, layout: str) -> tuple:
        return struct.unpack(layout, self._bytes(struct.calcsize(layout)))

    def _values(self, dtype: str, *shape: int) -> np.ndarray:
        data = self._bytes(math.prod(shape) * np.dtype(dtype).itemsize)
        return np.frombuffer(data, dtype).reshape(shape)


def _check_shape(rows: int, columns: int) -> list[int]:
    if min(rows, columns) <= 0 and (rows, columns) != (0, 0):
        raise ValueError(f"it is damaged: no matrix has {rows} rows and {columns} columns.")
    return [rows, columns]


def _unpacked(triangle: np.ndarray, n: int) -> np.ndarray:
    matrix, lower = np.empty((n, n), triangle.dtype), np.tril_indices(n)
    matrix[lower] = matrix.T[lower] = triangle
    return matrix


def encode_array(array: np.ndarray, is_symmetric: bool = False) -> bytes:
    """Return a vector or a matrix in binary: as doubles, unless floats hold its type exactly."""
    letter = "F" if np.can_cast(array.dtype, np.float32) else "D"
    kind, shape = "VM"[array.ndim - 1], array.shape if array.size else (0,) * array.ndim
    if is_symmetric:
        kind, shape, array = "P", shape[:1], array[np.tril_indices(len(array))]
    sizes = b"".join(struct.pack("<bi", 4, size) for size in shape)
    return f"{letter}{kind} ".encode() + sizes + array.astype(_TYPES[letter]).tobytes()
