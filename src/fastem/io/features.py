"""Cepstral features of speech."""

from typing import Any

import numpy as np
import scipy

from ..data.checks import check_integer
from ..extras import import_extra
from .audio import BLOCK, check_rate, resample, standardised

FRAMES_PER_SECOND = 100
WIDEBAND = 16_000
_SLOPE = np.arange(-2, 3) / 10  # of the least-squares line through five frames
SILENT = np.log(np.finfo(np.float32).eps) + 1e-3  # Kaldi floors the energy at that epsilon


def mfcc(
    samples: Any,
    sample_rate: int,
    n_coefficients: int = 13,
    *,
    n_bands: int | None = None,
    deltas: int = 2,
    normalize: bool = True,
) -> np.ndarray:
    """Return Kaldi's mel-frequency cepstral coefficients, without dither.

    Frame t is 25 ms long, and centred on (t + 0.5) * 10 ms. Column 0 is its log energy. The
    samples are first scaled to a mean square of 1, so their gain never matters.

    Parameters
    ----------
    samples : array-like of shape (n,) or (n, channels)
        Integers or floats. Channels are averaged.
    sample_rate : int
        Frequencies above 8 kHz are left out.
    n_coefficients : int
    n_bands : int, optional
        The number of mel bands. By default 23, or 1.5 for each coefficient if that is more.
    deltas : int
        How many orders of time derivatives to append.
    normalize : bool
        Whether to subtract the coefficients' means. Digital silence does not count in them.

    Returns
    -------
    float32 ndarray of shape (T, n_coefficients * (1 + deltas))
        T is the duration over 10 ms, rounded.
    """
    check_integer("n_coefficients", n_coefficients, 1)
    check_integer("deltas", deltas, 0)
    n_bands = max(23, n_coefficients * 3 // 2) if n_bands is None else n_bands
    check_integer("n_bands", n_bands, max(3, n_coefficients))
    given_rate = check_rate(sample_rate)
    # A hop must be a whole number of samples, or the frames drift away from the clock.
    rate = WIDEBAND if given_rate % FRAMES_PER_SECOND else min(given_rate, WIDEBAND)
    options = _options(rate, min(rate, given_rate) / 2, n_coefficients, n_bands)
    cepstra = _cepstra(resample(standardised(samples), given_rate, rate), options)
    sounds = cepstra[:, 0] > SILENT
    if normalize and len(cepstra):
        cepstra -= cepstra[sounds if sounds.any() else ~sounds].mean(axis=0, dtype=np.float64)
    orders, weights = [cepstra], np.ones(1)
    for _ in range(deltas):
        weights = np.convolve(weights, _SLOPE)
        orders.append(scipy.ndimage.correlate1d(cepstra, weights, axis=0, mode="nearest"))
    return np.hstack(orders)


def _options(rate: int, highest: float, n_coefficients: int, n_bands: int) -> Any:
    options = import_extra("kaldi_native_fbank", "speech").MfccOptions()
    frames, bands = options.frame_opts, options.mel_opts
    frames.samp_freq, frames.dither, frames.snip_edges = rate, 0, False
    # The library rounds the hop down, and 10 ms in float32 can fall just short of it.
    frames.frame_shift_ms = 1000 / FRAMES_PER_SECOND + 1e-3
    # The library ends the process if a band holds no FFT bin. These are at most 40 Hz apart.
    low, high = np.log(700 + np.array([bands.low_freq, highest]))
    most = int(2 * (high - low) / np.log1p(41 / (700 + bands.low_freq))) - 1
    if n_bands > most:
        raise ValueError(f"At this sample rate there is room for {most} mel bands, not {n_bands}.")
    options.num_ceps, bands.num_bins, bands.high_freq = n_coefficients, n_bands, highest
    return options


def _cepstra(samples: np.ndarray, options: Any) -> np.ndarray:
    extractor = import_extra("kaldi_native_fbank", "speech").OnlineMfcc(options)
    blocks, done = [np.zeros((0, options.num_ceps), np.float32)], 0
    for start in range(0, len(samples), BLOCK):
        block = samples[start : start + BLOCK].tolist()
        extractor.accept_waveform(options.frame_opts.samp_freq, block)
        if start + BLOCK >= len(samples):
            extractor.input_finished()
        if (ready := extractor.num_frames_ready) > done:
            blocks.append(np.array([extractor.get_frame(t) for t in range(done, ready)]))
            extractor.pop(ready - done)
            done = ready
    return np.concatenate(blocks)
