"""Conversations with known turns, made from the utterances of AN4 and FSDD.

Read speech is steadier than talk, so each turn gets its own level, tilt and intonation, and
in a room the speaker moves a little from turn to turn.
"""

import itertools
from typing import NamedTuple

import numpy as np
import scipy.signal

from .scenes import NOISES, RATE, coloured, load_utterances, trimmed


class Kind(NamedTuple):
    """What a conversation is like. A turn lasts about `turn` seconds."""

    n_speakers: tuple[int, ...]
    seconds: tuple[int, ...]
    turn: float = 4.0
    first_share: float | None = None  # of the time, if one voice dominates
    corpora: tuple[str, ...] = ("an4", "an4", "fsdd")
    is_telephone: bool = False


KINDS = {
    "One speaker": Kind((1,), (8, 15, 30, 30)),
    "One speaker, long": Kind((1,), (90, 180), corpora=("fsdd",)),
    "Two speakers": Kind((2,), (30, 50)),
    "Short turns": Kind((2, 3), (30, 50), turn=1.5),
    "One dominant voice": Kind((2, 3), (30,), first_share=0.85),
    "Three to six speakers": Kind((3, 4, 5, 6), (45, 100)),
    "Two women or two men, by telephone": Kind(
        (2,), (30,), 3.0, corpora=("women", "women", "men"), is_telephone=True
    ),
    "Five minutes": Kind((2, 3, 4, 5), (300,), corpora=("fsdd",)),
}


def load_voices(folder, half):
    """Return each corpus's speakers' utterances. `half` 0 is for development, and 1 for tests.

    The halves have different speakers of AN4, and different takes of FSDD's six.
    """
    voices = {}
    for name, path in ("an4", "an4/an4_8k.npz"), ("fsdd", "fsdd/fsdd.npz"):
        utterances, speakers = load_utterances(folder / path)
        own = [[utterances[i] for i in np.flatnonzero(speakers == s)] for s in np.unique(speakers)]
        voices[name] = own[half::2] if name == "an4" else [takes[half::2] for takes in own]
        if name == "an4":
            is_female = np.char.startswith(np.unique(speakers), "f")[half::2]
            voices["women"] = list(itertools.compress(voices[name], is_female))
            voices["men"] = list(itertools.compress(voices[name], ~is_female))
    return voices


def reverberation(seconds, rng):
    """The tail of a room's response, of unit energy, which falls by 60 dB in this time."""
    tail = rng.normal(size=(size := int(seconds * RATE))) * np.logspace(0, -3, size)
    return tail / np.linalg.norm(tail)


def intoned(sound, spread, rng):
    """Return speech whose log pitch wanders by about `spread`, with its formants left in place."""
    knots = spread * (rng.normal(0, 0.5) + rng.normal(0, 0.9, 4 + 4 * len(sound) // RATE))
    speeds = np.exp(np.interp(np.arange(2 * len(sound)) / RATE * 2, range(len(knots)), knots))
    places = np.cumsum(speeds)
    fine = scipy.signal.resample_poly(sound, 4, 1)
    warped = np.interp(4 * places[places < len(sound)], np.arange(len(fine)), fine)
    spectra = scipy.signal.stft(np.pad(warped, (0, 256)), nperseg=256)[2]
    envelopes = scipy.ndimage.gaussian_filter1d(np.log(abs(spectra) + 1e-4), 4, axis=0)
    bins, frames = np.indices(spectra.shape)
    speeds = speeds[np.minimum(128 * frames, len(speeds) - 1)]
    wanted = scipy.ndimage.map_coordinates(
        envelopes, [bins * speeds, frames], order=1, mode="nearest"
    )
    return scipy.signal.istft(spectra * np.exp(wanted - envelopes))[1][: len(warped)]


def _varied(turn, intonation, rng):
    turn = intoned(turn, intonation, rng)
    turn = scipy.signal.lfilter([1, rng.normal(0, 0.15)], 1, turn)
    return turn / turn.std() * 10 ** (rng.normal(0, 3) / 20)


def talk(party, rng, seconds, turn=4.0, first_share=None, echo=0.0, noise="pink", snr=30):
    """Return samples in which the party take turns, with no utterance twice, and the turns.

    `party` has a list of utterances for each speaker, and `echo` is the reverberation time.
    """
    waiting = [[own[i] for i in rng.permutation(len(own))] for own in party]
    unsaid = [np.zeros(0) for _ in party]
    gains = 10 ** (rng.normal(0, 3, len(party)) / 20)
    seats = [reverberation(echo, rng) for _ in party] if echo else None
    wetness, intonation = rng.uniform(0.3, 1), rng.uniform(0.08, 0.2)
    samples, turns, cursor, who = np.zeros((2 * seconds + 2) * RATE), [], RATE // 4, None
    while cursor < (seconds - 1) * RATE:
        able = [s for s in range(len(party)) if waiting[s]]
        others = [s for s in able if s != who] or (able if len(party) == 1 else [])
        if not others:
            break
        unheard = [s for s in others if s not in {speaker for *_, speaker in turns}]
        who = 0 if first_share and 0 in others else int(rng.choice(unheard or others))
        length = turn * rng.lognormal(-0.2, 0.6)
        if first_share:
            length *= 2 * (1 - first_share if who else first_share)
        size = min(int(max(length, 0.4) * RATE), seconds * RATE - cursor)
        while len(unsaid[who]) < size and waiting[who]:
            pause = np.zeros(rng.integers(RATE // 6))
            unsaid[who] = np.r_[unsaid[who], trimmed(waiting[who].pop()), pause]
        sound, unsaid[who] = np.split(unsaid[who], [size])
        sound = gains[who] * _varied(sound, intonation, rng)
        turns.append((cursor / RATE, (cursor + len(sound)) / RATE, who))
        start, cursor = cursor, cursor + len(sound) + int(RATE * rng.choice([-0.2, 0.1, 0.3, 1]))
        if seats:
            response = wetness * (0.8 * seats[who] + 0.6 * reverberation(echo, rng))
            response[0] = 1
            sound = scipy.signal.fftconvolve(sound, response / np.linalg.norm(response))
        samples[start : start + len(sound)] += sound
    samples = samples[: int((turns[-1][1] + 0.5) * RATE)]
    n = scipy.fft.next_fast_len(len(samples), real=True)
    background = (NOISES[noise](n, rng) if noise else coloured(n, rng))[: len(samples)]
    return (samples + background / background.std() * 10 ** (-snr / 20)).astype(np.float32), turns


def monologue(utterances, rng):
    """Return up to 60 of a speaker's utterances, joined and otherwise unchanged, and the turn."""
    samples = np.concatenate([utterances[i] for i in rng.permutation(len(utterances))[:60]])
    return samples, [(0, len(samples) / RATE, 0)]


def talks(voices, kind, rng):
    """Yield conversations of a kind without end. Half have an echo, and half are noisy."""
    for index in itertools.count():
        speakers = voices[kind.corpora[index % len(kind.corpora)]]
        chosen = rng.choice(len(speakers), rng.choice(kind.n_speakers), replace=False)
        samples, turns = talk(
            [speakers[s] for s in chosen],
            rng,
            int(rng.choice(kind.seconds)),
            kind.turn,
            kind.first_share,
            echo=rng.uniform(0.2, 0.7) * (index % 2) * (not kind.is_telephone),
            noise=rng.choice(["pink", "changing", "hum", "clicks", "rustles"]),
            snr=rng.uniform(10, 20) if index // 2 % 2 else rng.uniform(25, 40),
        )
        if kind.is_telephone:
            band = scipy.signal.butter(4, (300, 3400), "bandpass", fs=RATE, output="sos")
            samples = scipy.signal.sosfilt(band, samples) + rng.normal(0, 0.005, len(samples))
        yield samples, turns


def whispered(sound, rng):
    """Return a sound with the same formants and no harmonics, as in breathy or creaky speech."""
    spectra = scipy.signal.stft(sound, nperseg=64)[2]
    phases = np.exp(2j * np.pi * rng.random(spectra.shape))
    return scipy.signal.istft(abs(spectra) * phases)[1][: len(sound)]


def meeting(voices, rng, seconds=30):
    """Return a hard scene for speech detection, and which 10 ms frames are in a turn.

    Some talk near the microphone and some far from it, and a tenth of their speech has no
    harmonics. As in a corpus of meetings, a turn includes its hesitations and 0.1 s at each end,
    and voices from the next room do not count. There are rumbles, knocks and rustles.
    """
    samples, is_speech = np.zeros(seconds * RATE), np.zeros(seconds * 100, bool)
    speakers, echo = voices[rng.choice(["an4", "an4", "fsdd"])], rng.uniform(0.3, 0.6)
    for level, wetness in (0, 0.2), (rng.uniform(-20, -6), 1), (rng.uniform(-45, -33), 2):
        party = [speakers[s] for s in rng.choice(len(speakers), 2, replace=False)]
        sound, turns = talk(party, rng, seconds, rng.choice([0.8, 2, 4]), snr=100)
        for second in sound[: len(sound) // RATE * RATE].reshape(-1, RATE):
            second[:] = whispered(second, rng) if rng.random() < 0.1 else second
        share, kept = rng.uniform(0.15, 0.8), np.zeros(len(samples))
        for start, end, _ in turns:
            if rng.random() < share and end < seconds:
                span = slice(round(start * RATE), round(end * RATE))
                kept[span] = sound[span]
                for hesitation in np.arange(start + 1, end - 1.5, 2):
                    length = min(rng.exponential(0.5), 1.2)
                    kept[round(hesitation * RATE) : round((hesitation + length) * RATE)] = 0
                is_speech[round(100 * start) - 10 : round(100 * end) + 10] |= level > -30
        response = wetness * reverberation(echo, rng)
        response[0] = 1
        response *= 10 ** (level / 20) / np.linalg.norm(response)
        samples += scipy.signal.fftconvolve(kept, response)[: len(samples)]
    for noise, lowest, highest in ("pink", 25, 50), ("clicks", 20, 40), ("rustles", 15, 35):
        samples += NOISES[noise](len(samples), rng) * 10 ** (-rng.uniform(lowest, highest) / 20)
    swells = np.interp(np.arange(len(samples)) / RATE, range(seconds), rng.random(seconds) ** 4)
    samples += swells * coloured(len(samples), rng, 4) * 10 ** rng.uniform(-1.2, 0)
    return samples, scipy.ndimage.minimum_filter1d(
        scipy.ndimage.maximum_filter1d(is_speech, 51), 51
    )
