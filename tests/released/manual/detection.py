# The code blocks of docs/detection.md in version 0.1.0. Do not edit.

import numpy as np

import fastem

# In place of: samples, sample_rate = fastem.io.read_audio("talk.wav")
sample_rate = 16_000
time = np.arange(6 * sample_rate) / sample_rate
phase = 2 * np.pi * np.cumsum(140 + 30 * np.sin(9 * time)) / sample_rate
voice = np.sin(4 * np.pi * time) ** 2 * sum(np.sin(k * phase) / k for k in range(1, 20))
samples = voice * (abs(time - 3) < 1) + np.random.default_rng(0).normal(0, 0.02, len(time))

found = fastem.speech.detect_speech(samples, sample_rate)
assert np.allclose(found.segments, [[2, 4]], atol=0.1)
