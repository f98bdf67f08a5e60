"""Audio files, and samples in whatever form they come."""

import os
import re
from typing import Any, BinaryIO

import numpy as np
import scipy

from ..data.checks import check_number, require_all
from ..extras import import_extra

BLOCK = 1 << 18
RATES = 1000, 768_000
_LONGEST_HEADER = 16_384
_UNKNOWN_SIZE = 0x7F00_0000  # a program that writes to a pipe puts at least this in the header


def read_audio(path: str | os.PathLike, sample_rate: int | None = None) -> tuple[np.ndarray, int]:
    """Read WAV, FLAC, Ogg, MP3, uncompressed SPHERE or anything else that libsndfile can.

    Parameters
    ----------
    path : path
    sample_rate : int, optional
        The rate to resample to. By default the file's own.

    Returns
    -------
    samples : float32 ndarray of shape (n,)
        The mean of the channels, with any of opposite phase turned over. Full scale is 1.
    sample_rate : int
    """
    soundfile = import_extra("soundfile", "speech")
    wanted = None if sample_rate is None else check_rate(sample_rate)
    with open(path, "rb") as file:
        try:
            # By blocks, so that memory follows the data and not what the header claims.
            with soundfile.SoundFile(os.dup(file.fileno())) as sound:
                rate, blocks = check_rate(sound.samplerate), [np.zeros(0, np.float32)]
                while len(block := sound.read(BLOCK // sound.channels, "float32", always_2d=True)):
                    if not np.isfinite(block).all():
                        raise ValueError("some samples are not finite.")
                    blocks.append((block @ _channel_shares(block)).astype(np.float32))
                samples = np.concatenate(blocks)
                if file.seekable() and _is_truncated(sound, len(samples), file):
                    raise ValueError("it is truncated, or its header is unfinished.")
        except (soundfile.LibsndfileError, ValueError) as error:
            cause = getattr(error, "error_string", error)
            raise ValueError(f"{os.fspath(path)!r} cannot be read as audio: {cause}") from None
    return resample(samples, rate, wanted or rate), wanted or rate


def _channel_shares(block: np.ndarray) -> np.ndarray:
    """Return the weights that average the channels of (n, channels) without their cancelling."""
    if block.shape[1] == 1:
        return np.ones(1)
    centred = block - block.mean(axis=0, dtype=np.float64)
    norms = np.linalg.norm(centred, axis=0)
    is_opposite = centred[:, 0] @ centred < -0.5 * norms[0] * norms
    return np.where(is_opposite, -1, 1) / len(norms)


def _is_truncated(sound: Any, n_read: int, file: BinaryIO) -> bool:
    """Return whether samples are missing, which libsndfile at most notes in its log."""
    if not n_read and os.fstat(file.fileno()).st_size > _LONGEST_HEADER:
        return True  # a recorder that is cut off leaves a length of 0
    if sound.format == "NIST":
        file.seek(0)
        count = re.search(rb"sample_count -i (\d+)", file.read(1024))
        return bool(count and n_read < int(count[1]))
    if sound.format == "FLAC":
        return n_read < sound.frames < _UNKNOWN_SIZE
    if sound.format == "OGG":
        return "end-of-stream" in sound.extra_info.lower()
    chunk = {"RF64": "Riff size", "W64": "riff"}.get(sound.format, "data|SSND|Data Size")
    sizes = re.search(rf"(?:{chunk}) *: (\d+) \(should be (\d+)\)", sound.extra_info)
    return bool(sizes and int(sizes[2]) < int(sizes[1]) < _UNKNOWN_SIZE)


def check_rate(sample_rate: Any) -> int:
    """Return a sample rate as a whole number of hertz."""
    if isinstance(sample_rate, np.ndarray) and sample_rate.ndim == 0:
        sample_rate = sample_rate.item()
    return round(check_number("sample_rate", sample_rate, *RATES))


def resample(samples: np.ndarray, old_rate: int, new_rate: int) -> np.ndarray:
    """Return float32 samples, (n,), at another rate."""
    if old_rate == new_rate or not len(samples):
        return samples
    return scipy.signal.resample_poly(samples, new_rate, old_rate).astype(np.float32, copy=False)


def standardised(samples: Any) -> np.ndarray:
    """Return samples as float32 mono, (n,), with a median of 0 and a mean square of 1.

    `samples` are integers or floats, (n,), (n, channels) or (channels, n); time is the longer
    axis. Constant samples come back as zeros.
    """
    array = np.asarray(samples)
    if array.dtype.kind not in "iuf" or array.ndim not in (1, 2):
        raise ValueError(
            "samples must be real numbers of shape (n,) or (n, channels), not "
            f"{array.dtype} of shape {array.shape}."
        )
    if not array.size:
        return np.zeros(0, np.float32)
    peak = np.max(np.abs([float(array.min()), float(array.max())]))
    if not np.isfinite(peak):
        require_all(np.isfinite(array), "samples", array, "finite")
    array = array.reshape(len(array), -1)
    array = array.T if array.shape[1] > len(array) else array
    # The median removes an offset, as of unsigned samples, and leaves digital silence at 0.
    some = array[:: len(array) // 10_000 + 1].astype(np.float64) / (peak or 1)
    shares = _channel_shares(some)
    offset = np.median(some @ shares)
    mono, energy = np.empty(len(array), np.float32), 0.0
    for start in range(0, len(array), BLOCK):
        block = array[start : start + BLOCK].astype(np.float64) / (peak or 1)
        block = block @ shares - offset
        mono[start : start + BLOCK] = block
        energy += np.square(block).sum()
    mono /= np.float32(np.sqrt(energy / len(mono)) or 1)
    return mono
