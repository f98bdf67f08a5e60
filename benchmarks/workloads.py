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


def factor_rows(n_rows, n_features, n_factors):
    """Return rows of a factor model whose columns differ in their noise."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(n_rows, n_factors)) @ rng.normal(size=(n_factors, n_features))
    return signal + rng.normal(size=signal.shape) * rng.uniform(0.5, 3, n_features)


def spoken_sessions(n_sessions, n_words=7):
    """Return utterances of about three seconds, each a run of neighbouring recordings."""
    words = utterances()[0]
    firsts = np.linspace(0, len(words) - n_words, n_sessions).astype(int)
    return [np.vstack(words[first : first + n_words]) for first in firsts]


def speaker_vectors(n_speakers, n_features, size, spread):
    """Return correlated float32 vectors and their speakers, who have `size` +- `spread` each."""
    rng = np.random.default_rng(0)
    sizes = size + np.resize(np.arange(-spread, spread + 1), n_speakers)
    speakers = rng.permutation(np.repeat(np.arange(n_speakers), sizes))
    points = rng.normal(size=(n_speakers, n_features)) * np.geomspace(2, 0.1, n_features)
    X = points[speakers] + rng.normal(size=(len(speakers), n_features))
    mixing = np.eye(n_features) + rng.normal(0, 0.5 / np.sqrt(n_features), (n_features,) * 2)
    return (X @ mixing).astype(np.float32), speakers
