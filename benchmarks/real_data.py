"""Real data for whole jobs. FASTEM_DATA names the folder that holds `an4` and `arabic_digits`."""

import functools
import os
from pathlib import Path

import numpy as np
import python_speech_features
import sklearn.datasets
import sklearn.decomposition

import fastem.io

FOLDER = Path(os.environ.get("FASTEM_DATA", Path(__file__).parents[2] / "shared/data"))


@functools.cache
def an4():
    """Return the MFCCs of AN4's training utterances, and those of its test utterances."""
    corpus = np.load(FOLDER / "an4/an4_8k.npz")
    recordings = np.split(corpus["samples"], corpus["lengths"].cumsum()[:-1])
    frames = [fastem.io.mfcc(samples, 8000) for samples in recordings]
    is_test = np.repeat(corpus["is_test"], [len(own) for own in frames])
    return np.vstack(frames)[~is_test], np.vstack(frames)[is_test]


@functools.cache
def arabic_digits():
    """Return the MFCCs of the Spoken Arabic Digits, with their first differences."""
    corpus = np.load(FOLDER / "arabic_digits/arabic_digits.npz")
    words = np.split(corpus["features"], corpus["lengths"].cumsum()[:-1])
    frames = [np.hstack([word, python_speech_features.delta(word, 2)]) for word in words]
    return np.vstack(frames).astype(np.float32)


@functools.cache
def patches(n_patches=100_000):
    """Return grey 8 x 8 patches of scikit-learn's two photographs, each less its mean."""
    images = np.array(sklearn.datasets.load_sample_images().images).mean(axis=3) / 255
    windows = np.lib.stride_tricks.sliding_window_view(images, (8, 8), axis=(1, 2))
    places = np.random.default_rng(0).integers(windows.shape[:3], size=(n_patches, 3))
    rows = windows[tuple(places.T)].reshape(n_patches, 64)
    return (rows - rows.mean(axis=1, keepdims=True)).astype(np.float32)


def whitened_digits():
    """Return scikit-learn's handwritten digits on the axes that hold 99% of their variance."""
    return sklearn.decomposition.PCA(0.99, whiten=True).fit_transform(
        sklearn.datasets.load_digits().data
    )
