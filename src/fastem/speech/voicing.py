"""Finding the frames that surely hold a voice: harmonics whose pitch does not stand still."""

import functools

import numpy as np
import scipy

from ..io.features import FRAMES_PER_SECOND

RATE = 8000
HOP = RATE // FRAMES_PER_SECOND
WINDOW, N_FFT = 400, 512
N_BINS = 128  # up to 2 kHz, where harmonics are clearest
PITCHES = np.geomspace(70, 500, 220)
SHORTEST = WINDOW // HOP + 1  # frames; two clicks fit a comb too, but only while in one window
GLIDE = 11  # pitches that a voice may cross in that time
BACKGROUND = 151  # frames; whatever lasts this long at one frequency is background
LAG = 7  # frames between the two spectra that a steady sound makes alike
VOTERS = 101  # frames that decide together between a voice and an instrument
MOVING_VOTE = 2  # against 1 for a steady frame: a vowel is often steady, but a note always

SATURATION = 0.3  # of the log spectrum's ripple
LEAST_HARMONICITY = 2.9  # noise stays under it
MOST_STEADINESS = 0.92  # the notes of an instrument stay over it


def find_voice(samples: np.ndarray, n_frames: int) -> np.ndarray:
    """Return which frames are voiced, (n_frames,). `samples` are at `RATE`."""
    ripple = _ripple(samples, n_frames)
    is_harmonic = _is_harmonic(ripple)
    votes = is_harmonic * np.where(_is_steady(ripple), -1, MOVING_VOTE)
    return is_harmonic & (scipy.ndimage.convolve1d(votes, np.ones(VOTERS), mode="constant") > 0)


def _is_harmonic(ripple: np.ndarray) -> np.ndarray:
    # Saturated, so that one strong resonance counts for less than a row of weak harmonics.
    fits = np.tanh(ripple / SATURATION) @ _combs()
    fits = _sliding(np.maximum, fits, GLIDE, axis=1)
    return _sliding(np.minimum, fits, SHORTEST).max(axis=1) > LEAST_HARMONICITY


def _is_steady(ripple: np.ndarray) -> np.ndarray:
    """Return whether a frame has the same peaks as the one `LAG` before it, or after."""
    peaks = scipy.ndimage.uniform_filter1d(np.maximum(ripple, 0) ** 2, 5, axis=0)
    peaks /= np.linalg.norm(peaks, axis=1, keepdims=True) + 1e-3
    padded = np.pad(peaks, ((LAG, LAG), (0, 0)))
    likeness = np.einsum("tf,tf->t", padded[LAG:], padded[:-LAG])
    return np.maximum(likeness[LAG:], likeness[:-LAG]) > MOST_STEADINESS


def _ripple(samples: np.ndarray, n_frames: int) -> np.ndarray:
    """Return the log spectrum over the background, less its envelope, (n_frames, N_BINS)."""
    padded = np.pad(samples, ((WINDOW - HOP) // 2, WINDOW), "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][:n_frames]
    spectra = scipy.fft.rfft(frames * np.hanning(WINDOW).astype(np.float32), N_FFT)
    power = np.abs(spectra[:, :N_BINS]) ** 2
    smooth = scipy.ndimage.correlate1d(power, np.full(15, 1 / 15), axis=0)
    background = _sliding(np.maximum, _sliding(np.minimum, smooth, BACKGROUND), BACKGROUND)
    leakage = 1e-3 * power.mean(axis=1, keepdims=True) + 1e-20
    levels = np.log1p(power / np.maximum(background, leakage))
    return levels - scipy.ndimage.uniform_filter1d(levels, 15, axis=1)


@functools.cache
def _combs() -> np.ndarray:
    """Return a unit vector for each pitch, with peaks at its harmonics, (N_BINS, n_pitches)."""
    frequencies = np.arange(N_BINS)[:, None] * RATE / N_FFT
    taper = (frequencies > 60) * np.cos(np.pi / 2 * frequencies / frequencies[-1])
    combs = taper * np.cos(2 * np.pi * frequencies / PITCHES)
    return (combs / np.linalg.norm(combs, axis=0)).astype(np.float32)


def _sliding(extreme: np.ufunc, values: np.ndarray, size: int, axis: int = 0) -> np.ndarray:
    """Return each centred window's extreme, with 0 past the ends. SciPy takes 5 times as long."""
    values = np.pad(values.swapaxes(0, axis), ((size // 2, (size - 1) // 2), (0, 0)))
    covered = 1
    while step := min(covered, size - covered):
        values, covered = extreme(values[step:], values[:-step]), covered + step
    return values.swapaxes(0, axis)
