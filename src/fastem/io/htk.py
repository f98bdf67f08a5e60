"""HTK's feature files."""

import os
import struct
from typing import NamedTuple

import numpy as np

from .text import FilePath, reading

_HEADER = struct.Struct(">iihH")
_KINDS = {1: "LPC", 2: "LPREFC", 3: "LPCEPSTRA", 4: "LPDELCEP", 6: "MFCC", 7: "FBANK"}
_KINDS |= {8: "MELSPEC", 9: "USER", 11: "PLP"}
_QUALIFIERS = "ENDACZK0VT"  # of the bits from 0x40 up
_SCALE_ROWS = 4  # a compressed file counts its two vectors of floats as frames


class HTKFeatures(NamedTuple):
    """The contents of an HTK feature file, as `read_htk` returns them.

    Attributes
    ----------
    features : ndarray of shape (n_frames, n_features)
        The frames, in float32.
    period : float
        The time between frames, in seconds.
    kind : str
        HTK's parameter kind, such as "MFCC_D_A_0".

    Examples
    --------
    >>> import pathlib, struct
    >>> content = struct.pack(">iihH2f", 1, 100_000, 8, 6, 0.5, 1.5)  # a header and one frame
    >>> _ = pathlib.Path("a.mfc").write_bytes(content)
    >>> fastem.io.read_htk("a.mfc")
    HTKFeatures(features=array([[0.5, 1.5]], dtype=float32), period=0.01, kind='MFCC')
    """

    features: np.ndarray
    period: float
    kind: str


def read_htk(path: FilePath) -> HTKFeatures:
    """Read an HTK feature file, compressed or not.

    Parameters
    ----------
    path : path
        The file. If it has a checksum, that is not checked.

    Returns
    -------
    HTKFeatures
        The frames, their period and their kind.
    """
    with reading(path), open(path, "rb") as file:
        if len(header := file.read(_HEADER.size)) < _HEADER.size:
            raise ValueError("it is too short to be an HTK file.")
        n_rows, period, width, code = _HEADER.unpack(header)
        flags = [flag for bit, flag in enumerate(_QUALIFIERS) if code >> (6 + bit) & 1]
        itemsize, n_extra = (2, _SCALE_ROWS) if "C" in flags else (4, 0)
        if code % 64 not in _KINDS or "V" in flags:
            raise ValueError(f"it is not a big-endian HTK file of features: its kind is {code:#x}.")
        wanted = _HEADER.size + n_rows * width + 2 * ("K" in flags)
        size = os.fstat(file.fileno()).st_size
        if size != wanted or width <= 0 or width % itemsize or n_rows < n_extra or period < 0:
            raise ValueError(
                f"it is truncated, damaged or not an HTK file: it has {size:,} bytes, and its "
                f"header says {n_rows:,} frames of {width} bytes, every {period} x 100 ns."
            )
        D = width // itemsize
        scaling = np.fromfile(file, ">f4", n_extra * width // 4).reshape(-1, D)
        values = np.fromfile(file, ">i2" if n_extra else ">f4", (n_rows - n_extra) * D)
        features = values.reshape(-1, D).astype(np.float32)
        if n_extra:
            with np.errstate(all="ignore"):
                features = (features + scaling[1]) / scaling[0]
        if not np.isfinite(features).all():
            raise ValueError("it is damaged: some of its values are not finite.")
        return HTKFeatures(features, period / 1e7, "_".join([_KINDS[code % 64], *flags]))
