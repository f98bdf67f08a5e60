"""Cepstral features of speech."""

import functools

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .._core import kernels
from ..data.checks import check_integer
from .audio import check_rate, resample, standardised

FRAMES_PER_SECOND = 100
WIDEBAND = 16_000
LOWEST, PRE_EMPHASIS, LIFTER = 20, 0.97, 22  # Kaldi's defaults; the first is in hertz
_FLOOR = np.finfo(np.float32).eps  # Kaldi's, for energies
SILENT = np.log(_FLOOR) + 1e-3
_FRAMES_AT_ONCE = 2048


def mfcc(
    samples: ArrayLike,
    sample_rate: int,
    n_coefficients: int = 13,
    *,
    n_bands: int | None = None,
    deltas: int = 2,
    normalize: bool = True,
) -> np.ndarray:
    """Compute mel-frequency cepstral coefficients (MFCCs) as Kaldi does, without dither.

    Frame t is 25 ms long, and centred on (t + 0.5) * 10 ms. Column 0 is its log energy. The samples
    are first scaled to a mean square of 1, so their volume does not matter.

    Parameters
    ----------
    samples : array-like of shape (n_samples,) or (n_samples, n_channels)
        Integers or floats. Channels are averaged.
    sample_rate : int
        The rate of the samples, in hertz. Frequencies above 8 kHz are not used.
    n_coefficients : int, default=13
        The number of coefficients, including the log energy.
    n_bands : int, optional
        The number of mel bands. By default 23, or 1.5 for each coefficient if that is more.
    deltas : int, default=2
        How many orders of time derivatives to append.
    normalize : bool, default=True
        Whether to subtract each coefficient's mean. Frames of all-zero samples are left out of the
        mean.

    Returns
    -------
    ndarray of shape (n_frames, n_coefficients * (1 + deltas))
        The features in float32, with one frame for every 10 ms.

    References
    ----------
    Davis and Mermelstein (1980). Comparison of parametric representations for monosyllabic word
    recognition in continuously spoken sentences. IEEE Transactions on Acoustics, Speech, and Signal
    Processing.

    Examples
    --------
    >>> one_second = np.random.default_rng(0).normal(size=16000)
    >>> fastem.io.mfcc(one_second, 16000).shape
    (100, 39)
    """
    check_integer("n_coefficients", n_coefficients, 1)
    check_integer("deltas", deltas, 0)
    if n_bands is not None:
        check_integer("n_bands", n_bands, max(3, n_coefficients))
    features = cepstra(standardised(samples), check_rate(sample_rate), n_coefficients, n_bands)
    sounds = features[:, 0] > SILENT
    if normalize and len(features):
        features -= features[sounds if sounds.any() else ~sounds].mean(axis=0, dtype=np.float64)
    return with_deltas(features, deltas)


def with_deltas(features: np.ndarray, n_orders: int) -> np.ndarray:
    """Return features, (T, D), followed by this many orders of their time derivatives."""
    n, D = features.shape
    result = np.empty((n, D * (n_orders + 1)), features.dtype)
    result[:, :D], margin = features, 2 * n_orders
    padded = np.concatenate([*[features[:1]] * margin, features, *[features[-1:]] * margin])
    for order in range(1, n_orders + 1):
        # The slope of the least-squares line through five frames.
        padded = (2 * (padded[4:] - padded[:-4]) + (padded[3:-1] - padded[1:-3])) / 10
        result[:, order * D : (order + 1) * D] = padded[margin - 2 * order :][:n]
    return result


def cepstra(
    samples: np.ndarray, sample_rate: int, n_coefficients: int, n_bands: int | None = None
) -> np.ndarray:
    """Return the MFCCs, (T, n_coefficients), of float32 samples that are `standardised`."""
    n_bands = n_bands or max(23, n_coefficients * 3 // 2)
    # A hop must be a whole number of samples, or the frames drift away from the clock.
    rate = WIDEBAND if sample_rate % FRAMES_PER_SECOND else min(sample_rate, WIDEBAND)
    window, bands, transform = _filters(rate, min(rate, sample_rate) / 2, n_coefficients, n_bands)
    samples = resample(samples, sample_rate, rate)
    hop, size = rate // FRAMES_PER_SECOND, len(window)
    result = np.empty(((len(samples) + hop // 2) // hop, n_coefficients), np.float32)
    kernel = kernels(np.float32).mel_cepstra
    for first in range(0, len(result), _FRAMES_AT_ONCE):
        block = result[first : first + _FRAMES_AT_ONCE]
        frames = framed(samples, first, len(block), hop, size)
        kernel(frames, window, bands, transform, PRE_EMPHASIS, float(_FLOOR), block)
    return result


def framed(samples: np.ndarray, first: int, n_frames: int, hop: int, size: int) -> np.ndarray:
    """Return frames, (n_frames, size), each centred on its hop. The ends are mirrored."""
    start = first * hop + hop // 2 - size // 2
    stop = start + (n_frames - 1) * hop + size
    n_before, n_after = max(0, -start), max(0, stop - len(samples))
    piece = samples[max(start, 0) : stop]
    if max(n_before, n_after) > len(samples):  # so short that it is mirrored several times
        piece = np.pad(samples, (n_before, n_after), "symmetric")[max(start, 0) :]
    else:  # the same, in a fraction of np.pad's time
        piece = np.concatenate([samples[:n_before][::-1], piece, samples[::-1][:n_after]])
    step = piece.itemsize
    return np.ndarray((n_frames, size), piece.dtype, piece, strides=(hop * step, step))


@functools.lru_cache(8)
def _filters(
    rate: int, highest: float, n_coefficients: int, n_bands: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return Povey's window, the mel bands (n_bands, n_fft / 2), and the liftered DCT."""
    low, high = np.log(700 + np.array([LOWEST, highest]))
    # Each band must hold a bin of the FFT. These are at most 40 Hz apart.
    most = int(2 * (high - low) / np.log1p(41 / (700 + LOWEST))) - 1
    if n_bands > most:
        raise ValueError(
            f"At this sample rate there is room for {most} mel bands, not {n_bands}. Lower "
            "n_bands or n_coefficients."
        )
    window = np.hanning(rate // 40) ** 0.85
    n_fft = 1 << (len(window) - 1).bit_length()
    mels = np.log(700 + np.arange(n_fft // 2) * rate / n_fft)
    places = (mels - low) / (high - low) * (n_bands + 1) - 1
    bands = np.maximum(1 - np.abs(places - np.arange(n_bands)[:, None]), 0)
    lifter = 1 + LIFTER / 2 * np.sin(np.pi * np.arange(n_coefficients) / LIFTER)
    transform = scipy.fft.dct(np.eye(n_bands), norm="ortho")[:, :n_coefficients] * lifter
    return window, bands.astype(np.float32), transform.astype(np.float32, order="C")
