"""Recordings with known speech: clean utterances laid out in time, under made-up noises."""

import numpy as np
import scipy.signal

RATE = 8000
SHORTEST_PAUSE = 0.5  # seconds; a shorter one counts as speech


def coloured(n, rng, slope=1.0):
    """Noise whose power falls as frequency ** -slope."""
    frequencies = np.maximum(np.fft.rfftfreq(n, 1 / RATE), 30)
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=n)) * frequencies ** (-slope / 2), n)
    return noise / noise.std()


def events(n, rng, per_second, draw):
    """Sounds from `draw()` at random times, over a faint hiss."""
    track = np.zeros(n)
    for start in rng.integers(n, size=1 + int(per_second * n / RATE)):
        sound = draw()[: n - start]
        track[start : start + len(sound)] += sound * 10 ** rng.uniform(-0.7, 0)
    return track / track.std() + 0.1 * coloured(n, rng)


def changing(n, rng):
    """Noise that swells and fades, and jumps in colour and level every few seconds."""
    pieces = np.split(np.arange(n), np.sort(rng.integers(n, size=n // (6 * RATE))))
    noises = [coloured(len(p) + 99, rng, rng.uniform(0, 2))[: len(p)] for p in pieces]
    swell = 10 ** (0.2 * np.sin(np.arange(n) / RATE * rng.uniform(0.5, 3)))
    return swell * np.concatenate([noise * 10 ** rng.uniform(-0.7, 0) for noise in noises])


def tone(n, rng, pitch, n_partials):
    partials = np.arange(1, min(n_partials, int(RATE / 2 / pitch)) + 1)
    phases = np.outer(np.arange(n), 2 * np.pi * pitch / RATE * partials)
    return np.sin(phases + rng.uniform(0, 7, len(partials))) @ (1 / partials)


def hum(n, rng):
    return np.resize(tone(RATE, rng, rng.choice([50, 60, 100, 120]), 20), n) + coloured(n, rng) / 10


def clicks(n, rng):
    def knock():
        time = np.arange(1600) / RATE
        ring = np.sin(2 * np.pi * rng.uniform(60, 1500) * time) + rng.normal(size=1600) / 3
        return ring * np.exp(-time / rng.uniform(0.001, 0.04))

    return events(n, rng, 2, knock)


def rustles(n, rng):
    def burst():
        size, centre = rng.integers(RATE // 8, RATE), 100 * 2 ** rng.uniform(0, 5)
        resonance = scipy.signal.iirpeak(centre, rng.uniform(1, 6), RATE)
        return np.hanning(size) * scipy.signal.lfilter(*resonance, rng.normal(size=size))

    return events(n, rng, 0.7, burst)


def music(n, rng):
    """Two voices of decaying notes."""
    track, beat = np.zeros(n), int(RATE * rng.uniform(0.2, 0.5))
    for lowest, step in ((220, beat), (110, 2 * beat)):
        for start in range(0, n, step):
            size = min(step, n - start)
            note = tone(size, rng, lowest * 2 ** (rng.integers(13) / 12), 8)
            track[start : start + size] += note * np.exp(-2 * np.arange(size) / step)
    return track + 0.02 * coloured(n, rng)


NOISES = {
    "white": lambda n, rng: coloured(n, rng, 0),
    "pink": coloured,
    "changing": changing,
    "hum": hum,
    "clicks": clicks,
    "rustles": rustles,
    "music": music,
}


def load_utterances(path):
    """Return the utterances of a packed corpus, and their speakers."""
    corpus = np.load(path)
    return np.split(corpus["samples"], np.cumsum(corpus["lengths"])[:-1]), corpus["speaker"]


def trimmed(utterance):
    """Cut the ends that lie 30 dB under the peak, or near the utterance's own noise."""
    utterance = utterance[: len(utterance) // 80 * 80].astype(float)
    power = scipy.ndimage.median_filter(utterance.reshape(-1, 80).var(axis=1), 5)
    level = np.clip(8 * np.quantile(power, 0.1), power.max() / 1000, power.max() / 30)
    first, last = np.flatnonzero(power >= level)[[0, -1]]
    utterance = utterance[80 * first : 80 * last + 80]
    return (utterance - utterance.mean()) / utterance.std()


def scene(utterances, noise, snr, share, rng, seconds=30):
    """Return samples with about this share of speech, and which 10 ms frames are speech.

    Utterances differ by up to 12 dB, and half the scenes have an echo. `noise` may be None.
    """
    n = seconds * RATE
    samples, is_speech, cursor, previous_end = np.zeros(n), np.zeros(n, bool), 0, -n
    while share and cursor < n:
        words, size = [], rng.uniform(0.3, 4) * RATE
        while sum(map(len, words)) < size:
            words += [trimmed(utterances[rng.integers(len(utterances))])]
            words += [np.zeros(rng.integers(RATE // 4))]
        turn = np.concatenate(words[:-1]) * 10 ** rng.uniform(-0.3, 0.3)
        cursor += int(len(turn) * (1 / share - 1) * rng.uniform(0, 2 if cursor else 1))
        turn = turn[: max(0, n - cursor)]
        samples[cursor : cursor + len(turn)] = turn
        is_joined = cursor - previous_end < SHORTEST_PAUSE * RATE and len(turn)
        is_speech[previous_end if is_joined else cursor : cursor + len(turn)] = True
        cursor = previous_end = cursor + len(turn)
    if rng.random() < 0.5:
        echo = 0.04 * rng.normal(size=3200) * np.logspace(0, -3, 3200)
        samples = samples + scipy.signal.fftconvolve(samples, echo)[:n]
    if noise:
        background = NOISES[noise](n, rng)
        samples += background / background.std() * 10 ** (-snr / 20)
    return samples, is_speech[40::80]


def conversation(utterances, speakers, rng, seconds):
    """Return samples in which these speakers take turns, with no utterance twice, and the turns."""
    waiting = {
        name: list(rng.permutation(np.flatnonzero(speakers == name)))
        for name in np.unique(speakers)
    }
    pieces, turns, cursor = [], [], 0
    while cursor < seconds * RATE and (names := [name for name in waiting if waiting[name]]):
        name = rng.choice(names)
        chosen = [waiting[name].pop() for _ in waiting[name][: rng.integers(1, 4)]]
        turn = np.concatenate([trimmed(utterances[index]) for index in chosen])
        turns.append((cursor / RATE, (cursor + len(turn)) / RATE, name))
        pieces += [turn, np.zeros(int(RATE * rng.choice([0.1, 0.3, 1.5])))]
        cursor += len(turn) + len(pieces[-1])
    return np.concatenate(pieces) + 0.01 * coloured(cursor, rng), turns
