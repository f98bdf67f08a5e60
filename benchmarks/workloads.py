"""The data that the benchmarks run on."""

import functools
import os
from pathlib import Path

import numpy as np

from examples.spoken_digits import features, read_recordings

FSDD = os.environ.get("FSDD", Path(__file__).parents[2] / "shared/data/fsdd/fsdd.npz")


@functools.cache
def utterances(n_cepstra=13):
    """Return FSDD's recordings as MFCCs with differences, and their digits."""
    waveforms, digits, _ = read_recordings(FSDD)
    return [features(waveform, n_cepstra) for waveform in waveforms], digits


def speech(n_frames, n_features):
    return np.vstack(utterances(n_features // 3)[0])[:n_frames]


def blobs(n_rows, n_features, n_clusters, spread):
    """Return unit clusters whose centres have this standard deviation."""
    rng = np.random.default_rng(0)
    centres = rng.normal(0, spread, (n_clusters, n_features))
    return centres[rng.integers(n_clusters, size=n_rows)] + rng.normal(size=(n_rows, n_features))


def regimes(n_frames, n_features, n_states):
    """Return a path of lasting states, and each state's mean."""
    rng = np.random.default_rng(0)
    run = np.cumsum(rng.random(n_frames) < 0.1)
    states = rng.integers(n_states, size=run[-1] + 1)[run]
    means = rng.normal(size=(n_states, n_features))
    if n_features == 1:
        means = 2.0 * np.arange(n_states)[:, None]
    return means[states] + rng.normal(size=(n_frames, n_features)), means
