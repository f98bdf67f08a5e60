"""Finding the frames that surely hold a voice: harmonics with a changing pitch.

The constants were chosen on the scenes and meetings of `benchmarks`, from AN4 and FSDD.
"""

import functools

import numpy as np
import scipy

from .._core import kernels
from ..io.audio import resample
from ..io.features import FRAMES_PER_SECOND, WIDEBAND, framed

RATE = 8000
STEP = 2  # frames that share a spectrum; the lengths below count spectra
WINDOW, RESOLUTION = 0.05, RATE / 512  # seconds, and hertz
N_BINS = 128  # up to 2 kHz, where harmonics are clearest
PITCHES = np.geomspace(70, 500, 160)
SMOOTHING, BACKGROUND = 7, 75  # whatever lasts 1.5 s at one frequency is background
LEAKAGE = 1e-3  # of the window, from the strong bins into the weak
SATURATION = 0.3  # of the ripple, so that one resonance counts for less than many weak harmonics

COST = 1.8  # standard deviations of a comb's fit to noise; tracks through noise gain less
SHORTEST = 3  # a ringing knock lasts fewer spectra than this
MOST_KURTOSIS = 20  # of a vowel's samples
LEAST_EVIDENCE = 6.0  # pure noise stays below this

LAG = 6  # between the two spectra that a steady sound makes alike
MOST_STEADINESS = 0.85  # the notes of an instrument stay over it
VOTERS = 51  # spectra that vote on whether a sound is a voice or an instrument
MOVING_VOTE = 2  # against 1 for a steady frame: a vowel is often steady, but a note always
AT_ONCE = 1500


def find_voice(samples: np.ndarray, rate: int, n_frames: int) -> np.ndarray:
    """Return which 10 ms frames of float32 samples are voiced, (n_frames,)."""
    if rate not in (RATE, WIDEBAND):
        samples, rate = resample(samples, rate, RATE), RATE
    hop, size = STEP * rate // FRAMES_PER_SECOND, len(_window(rate))
    is_voiced = np.zeros(-(-n_frames // STEP), bool)
    for start in range(0, len(is_voiced), AT_ONCE):
        first, last = max(0, start - BACKGROUND), min(len(is_voiced), start + AT_ONCE + BACKGROUND)
        frames = framed(samples, first, last - first, hop, size)
        ripple = _ripple(frames, rate)
        ripple[:, _is_impulsive(frames[:, (size - 2 * hop) // 2 :], hop)] = 0
        is_voiced[start : start + AT_ONCE] = _is_voice(ripple)[start - first :][:AT_ONCE]
    return is_voiced.repeat(STEP)[:n_frames]


def near(flags: np.ndarray, reach: int) -> np.ndarray:
    """Return which frames are within `reach` of one that is flagged."""
    return scipy.ndimage.maximum_filter1d(flags, 2 * reach + 1) if flags.any() else flags


def _ripple(frames: np.ndarray, rate: int) -> np.ndarray:
    """Return the log spectrum over the background, less its envelope, (N_BINS, n_frames)."""
    ripple = np.empty((N_BINS, len(frames)), np.float32)
    kernels(np.float32).spectral_ripple(
        frames, _window(rate), round(rate / RESOLUTION), SMOOTHING, BACKGROUND, LEAKAGE, ripple
    )
    return ripple


def _is_impulsive(frames: np.ndarray, hop: int) -> np.ndarray:
    """Return whether a frame's first two hops hold a few clicks, whose spectrum is a comb too."""
    squares = np.square(frames[:, : 2 * hop])
    fourths, energies = np.einsum("tn,tn->t", squares, squares), np.einsum("tn->t", squares)
    return 2 * hop * fourths > MOST_KURTOSIS * energies**2


def _saturated(ripple: np.ndarray) -> np.ndarray:
    return ripple.clip(-SATURATION, SATURATION)


def _is_voice(ripple: np.ndarray) -> np.ndarray:
    """Return which columns of the log spectrum's ripple, (N_BINS, T), are a voice's."""
    fits = _saturated(ripple).T @ _combs()
    most_gain = LEAST_EVIDENCE / (SHORTEST - 0.5)
    evidence = kernels(np.float32).track_pitch(fits, COST, most_gain, LEAST_EVIDENCE + most_gain)
    # A track began some frames before it had gathered enough.
    is_harmonic = _sums(evidence > LEAST_EVIDENCE, 0, SHORTEST - 1) > 0
    is_moving = is_harmonic & ~_is_steady(ripple)
    votes = np.where(is_moving, MOVING_VOTE, -1) * is_harmonic
    return is_moving & (_sums(votes, VOTERS // 2, VOTERS // 2) > 0)


def _is_steady(ripple: np.ndarray) -> np.ndarray:
    """Return whether a spectrum has the same peaks as the one `LAG` before it, or after."""
    squares = np.square(np.maximum(ripple, 0))
    peaks = np.empty_like(squares)
    # Add each spectrum to the next one. NumPy does that much faster on a flat array.
    np.add(squares.ravel()[:-1], squares.ravel()[1:], out=peaks.ravel()[:-1])
    peaks[:, -1] = squares[:, -1]
    norms = np.sqrt(np.einsum("ft,ft->t", peaks, peaks)) + 1e-3
    products = np.einsum("ft,ft->t", peaks[:, LAG:], peaks[:, :-LAG])
    is_steady = np.zeros(len(norms), bool)
    is_steady[LAG:] = products > MOST_STEADINESS * norms[LAG:] * norms[:-LAG]
    is_steady[:-LAG] |= is_steady[LAG:]
    return is_steady


def _sums(values: np.ndarray, before: int, after: int) -> np.ndarray:
    """Return the sum of each value, this many before it, and this many after."""
    return np.convolve(values, np.ones(before + 1 + after))[after : after + len(values)]


@functools.cache
def _window(rate: int) -> np.ndarray:
    return np.hanning(round(WINDOW * rate))


@functools.cache
def _combs() -> np.ndarray:
    """Return a comb for each pitch, (N_BINS, n_pitches), whose fit to noise has unit variance."""
    frequencies = np.arange(N_BINS)[:, None] * RESOLUTION
    taper = (frequencies > 60) * np.cos(np.pi / 2 * frequencies / frequencies[-1])
    combs = taper * np.cos(2 * np.pi * frequencies / PITCHES)
    noise = np.random.default_rng(0).standard_normal(2000 * len(_window(RATE)), np.float32)
    fits = _saturated(_ripple(noise.reshape(2000, -1), RATE)).T @ combs
    return (combs / fits.std(axis=0)).astype(np.float32)
