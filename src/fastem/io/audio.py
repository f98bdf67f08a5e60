"""Audio files, and samples in whatever form they come."""

import contextlib
import functools
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import scipy

from ..data.checks import check_integer, check_number, require_all
from ..data.memory import require_memory
from ..extras import import_extra
from .audio_streams import TRUNCATED, UNKNOWN_SIZE, Stream, find_streams

BLOCK = 1 << 18
RESAMPLED_AT_ONCE = 1 << 21  # samples; the filter is designed anew for each stretch
RATES = 1000, 768_000
SAME_SOUND = 0.5  # two channels whose absolute correlation is above this carry the same sound


@dataclass(frozen=True)
class AudioChannel:
    """One channel of an audio file. It is accepted wherever the path of a recording is.

    Parameters
    ----------
    path : path
        The audio file.
    channel : int
        The channel, counted from 0.

    Examples
    --------
    >>> import soundfile
    >>> soundfile.write("call.wav", [[0.25, 0.5]] * 3, 8000)
    >>> fastem.io.read_audio(fastem.io.AudioChannel("call.wav", 1))
    (array([0.5, 0.5, 0.5], dtype=float32), 8000)
    """

    path: str | os.PathLike
    channel: int

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def read_audio(
    path: str | os.PathLike, sample_rate: int | None = None, channel: int | None = None
) -> tuple[np.ndarray, int]:
    """Read WAV, FLAC, Ogg, MP3, uncompressed SPHERE or any other format of libsndfile.

    WAV, AIFF, AU, Ogg or MP3 files that were joined end to end are read as one recording.

    Parameters
    ----------
    path : path or AudioChannel
        The audio file.
    sample_rate : int, optional
        The rate to resample to. By default the file's own, or the highest among joined files.
    channel : int, optional
        The channel to read, counted from 0. By default the channels are averaged. A channel of
        opposite polarity is inverted first, so that they do not cancel.

    Returns
    -------
    samples : ndarray of shape (n_samples,)
        Mono float32 samples. Full scale is 1.
    sample_rate : int
        In hertz.

    Examples
    --------
    >>> import soundfile
    >>> soundfile.write("call.wav", np.zeros((16000, 2)), 16000)
    >>> samples, rate = fastem.io.read_audio("call.wav", sample_rate=8000, channel=1)
    >>> samples.shape, rate
    ((8000,), 8000)
    """
    wanted = None if sample_rate is None else check_rate(sample_rate)
    return _joined(_read_parts(path, wanted, channel), wanted)


def read_at_most(path: str | os.PathLike, highest_rate: int | None) -> tuple[np.ndarray, int]:
    """Read as `read_audio` does, but resample only a file whose rate is above `highest_rate`."""
    return _joined(_read_parts(path, highest_rate, None), None)


def _read_parts(
    path: str | os.PathLike, highest_rate: int | None, channel: int | None
) -> list[tuple[np.ndarray, int]]:
    """Return the samples and the rate of each stream in a file."""
    soundfile = import_extra("soundfile", "speech")
    if channel is None and isinstance(path, AudioChannel):
        channel = path.channel
    if channel is not None:
        channel = check_integer("channel", channel, 0)
    with _seekable(path) as file:
        try:
            return [_decode(file, stream, highest_rate, channel) for stream in find_streams(file)]
        except (soundfile.LibsndfileError, ValueError) as error:
            cause = getattr(error, "error_string", error)
            raise ValueError(f"{os.fspath(path)!r} cannot be read as audio: {cause}") from None
        except MemoryError as error:
            raise MemoryError(f"{os.fspath(path)!r} is too long. {error}") from None


def _joined(parts: list[tuple[np.ndarray, int]], wanted: int | None) -> tuple[np.ndarray, int]:
    wanted = wanted or max(rate for _, rate in parts)
    pieces = [resample(samples, rate, wanted) for samples, rate in parts]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces), wanted


@contextlib.contextmanager
def _seekable(path: str | os.PathLike) -> Iterator[BinaryIO]:
    """Open a file, or a copy of what a pipe holds. It has no buffer, as libsndfile moves in it."""
    with open(path, "rb", buffering=0) as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile(buffering=0) as copy:
            shutil.copyfileobj(file, copy)
            yield copy


@functools.cache
def _sound_file() -> type:
    class ForwardSoundFile(import_extra("soundfile", "speech").SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            # Otherwise soundfile seeks after each block. That restarts an MP3's decoder, which
            # damages the next samples, and it fails in a FLAC of unknown length.
            return False

    return ForwardSoundFile


@contextlib.contextmanager
def _opened(file: BinaryIO, stream: Stream) -> Iterator[Any]:
    """Hand a stream to libsndfile as a real file: Python's callbacks would swallow a Ctrl-C."""
    with contextlib.ExitStack() as stack:
        if stream != Stream(0, file.seek(0, os.SEEK_END)):
            copy = stack.enter_context(tempfile.TemporaryFile())
            copy.write(stream.prefix)
            for start in range(file.seek(stream.start), stream.stop, BLOCK):
                copy.write(file.read(min(BLOCK, stream.stop - start)))
            file = copy
            file.flush()
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        yield stack.enter_context(_sound_file()(os.dup(file.fileno())))


def _decode(
    file: BinaryIO, stream: Stream, highest_rate: int | None, channel: int | None
) -> tuple[np.ndarray, int]:
    """Return a stream's samples, (n,), and their rate. They are never all held at a higher one."""
    with _opened(file, stream) as sound:
        if channel is not None and channel >= sound.channels:
            raise ValueError(f"it has no channel {channel}, only {sound.channels}, counted from 0.")
        own_rate = check_rate(sound.samplerate)
        rate = min(own_rate, highest_rate or own_rate)
        joined, blocks = bytearray(), _blocks(sound, file, stream, channel)
        for block in blocks if rate == own_rate else _downsampled(blocks, own_rate, rate):
            joined += block.data  # grows in place
            n = len(joined) // 4
            require_memory(4 * n, f"Joining its first {n:,} samples", "Split it.")
    return np.frombuffer(joined, np.float32), rate


def _blocks(
    sound: Any, file: BinaryIO, stream: Stream, channel: int | None
) -> Iterator[np.ndarray]:
    """Yield mono samples by blocks, so that memory follows the data and not the header's claim."""
    # A short file gets a short block, because libsndfile clears whatever it does not fill.
    size, n_read = min(sound.frames + 4096, BLOCK // sound.channels), 0
    is_short = sound.subtype == "PCM_16"  # NumPy converts these far faster than libsndfile does
    while len(block := sound.read(size, "int16" if is_short else "float32", always_2d=True)):
        block = block if channel is None else block[:, [channel]]
        if is_short:
            block = np.multiply(block, 2.0**-15, dtype=np.float32)
        elif not np.isfinite(block).all():
            raise ValueError("some samples are not finite.")
        yield _mixed(block, channel_shares(block))[max(0, stream.n_added - n_read) :]
        n_read += len(block)
        if n_read == sound.frames and len(block) < size:  # header and decoder agree on the end
            break
    if n_read < _stated_samples(sound, file):
        raise ValueError(TRUNCATED)


def _downsampled(
    blocks: Iterable[np.ndarray], old_rate: int, new_rate: int
) -> Iterator[np.ndarray]:
    """Yield, in pieces, what `resample` would make of the joined blocks."""
    # Cuts fall where both rates have a sample. SciPy's filter reaches ten new samples each way.
    common = math.gcd(old_rate, new_rate)
    old_step, new_step = old_rate // common, new_rate // common
    margin = math.ceil(10 / new_step)  # in steps
    held, n_done = [np.zeros(0, np.float32)], 0
    for block in blocks:
        held.append(block)
        if (n := sum(map(len, held))) > RESAMPLED_AT_ONCE + 2 * margin * old_step:
            samples, cut = np.concatenate(held), n // old_step - margin
            yield resample(samples, old_rate, new_rate)[n_done : cut * new_step]
            held, n_done = [samples[(cut - margin) * old_step :].copy()], margin * new_step
    yield resample(np.concatenate(held), old_rate, new_rate)[n_done:]


def _stated_samples(sound: Any, file: BinaryIO) -> int:
    """Return the length in a header that counts samples and not bytes, or else 0."""
    if sound.format == "NIST":
        file.seek(0)
        count = re.search(rb"sample_count -i (\d+)", file.read(1024))
        return int(count[1]) if count else 0
    return sound.frames if sound.format == "FLAC" and sound.frames < UNKNOWN_SIZE else 0


def channel_shares(block: np.ndarray) -> np.ndarray:
    """Return the weights that average the channels of (n, channels) without their cancelling."""
    if block.shape[1] == 1:
        return np.ones(1)
    centred = block.T.astype(np.float64, order="C")  # NumPy is slow along a short last axis
    centred -= centred.mean(axis=1, keepdims=True)
    norms = np.sqrt(np.vecdot(centred, centred))
    is_opposite = centred @ centred[0] < -SAME_SOUND * norms[0] * norms
    return np.where(is_opposite, -1, 1) / len(norms)


def _mixed(block: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the weighted sum of the channels of (n, channels); for one channel, a view."""
    return block.dot(shares.astype(block.dtype)) if len(shares) > 1 else block[:, 0]


def _is_one_sound(block: np.ndarray) -> bool:
    """Return whether (n, channels) is mono, or stereo with much the same sound on both sides."""
    if block.shape[1] > 2:
        return False
    first, last = (block - block.mean(axis=0)).T[[0, -1]]
    return bool(abs(first @ last) >= SAME_SOUND * np.linalg.norm(first) * np.linalg.norm(last))


def check_rate(sample_rate: Any) -> int:
    """Return a sample rate as a whole number of hertz."""
    if isinstance(sample_rate, np.ndarray) and sample_rate.ndim == 0:
        sample_rate = sample_rate.item()
    return round(check_number("sample_rate", sample_rate, *RATES))


def resample(samples: np.ndarray, old_rate: int, new_rate: int) -> np.ndarray:
    """Return float32 samples, (n,), at another rate."""
    if old_rate == new_rate or not len(samples):
        return samples
    if samples.min() == samples.max():  # the filter's ripple would turn silence into a sound
        return np.full(math.ceil(len(samples) * new_rate / old_rate), samples[0], np.float32)
    return scipy.signal.resample_poly(samples, new_rate, old_rate).astype(np.float32, copy=False)


def standardised(samples: Any, out: np.ndarray | None = None) -> np.ndarray:
    """Return samples as float32 mono, (n,), with a median of 0 and a mean square of 1.

    `samples` are integers or floats, (n,) or (n, channels). One row, or two of the same sound,
    are taken as channels too. Constant samples come back as zeros. `out` takes the result, and may
    be `samples` itself.
    """
    array = np.asarray(samples)
    if array.dtype.kind not in "iuf" or array.ndim not in (1, 2):
        raise ValueError(
            "samples must be real numbers of shape (n,) or (n, channels), not "
            f"{array.dtype} of shape {array.shape}."
        )
    if not array.size:
        return np.zeros(0, np.float32)
    peak = np.maximum(-float(array.min()), float(array.max()))
    if not np.isfinite(peak):
        require_all(np.isfinite(array), "samples", array, "finite")
    array = array.reshape(len(array), -1)
    has_long_rows = array.shape[1] > len(array)
    array = array.T if has_long_rows else array
    # One channel needs no more precision than it has; a sum of channels does.
    precision = np.result_type(array, np.float32 if array.shape[1] == 1 else np.float64)
    # The median removes an offset, as of unsigned samples, and leaves digital silence at 0.
    some = np.divide(array[:: len(array) // 2000 + 1], peak or 1, dtype=precision)
    if has_long_rows and not _is_one_sound(some):
        raise ValueError(
            f"The rows of samples, of shape {array.T.shape}, could be channels or separate "
            "signals. Pass samples.T if they are channels, and otherwise one row at a time."
        )
    shares = channel_shares(some)
    offset = np.partition(_mixed(some, shares), len(some) // 2)[len(some) // 2]
    mono, energy = np.empty(len(array), np.float32) if out is None else out, 0.0
    for start in range(0, len(array), BLOCK):
        block = _mixed(np.divide(array[start : start + BLOCK], peak or 1, dtype=precision), shares)
        block = np.subtract(block, offset, out=mono[start : start + BLOCK])
        energy += float(np.einsum("n,n", block, block))
    mono *= np.float32(1 / (np.sqrt(energy / len(mono)) or 1))
    return mono
