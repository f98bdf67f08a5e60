"""Speech detection and diarization: their accuracy, and their speed against the clock.

``python -m benchmarks.speech_turns`` prints the accuracy; its arguments choose among the keys of
`TABLES`. In the rows for speed, the peer's time is the length of the audio.
"""

import itertools
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import scipy.signal

import fastem
from fastem.speech import detect_speech, diarization_error_rate, diarize, diarize_audio
from fastem.speech.speaker_hmm import Embeddings, Scales, SpeakerHMM

from . import scenes, talks
from .harness import Row, best_time
from .workloads import FSDD

DATA = Path(FSDD).parents[1]
SNRS, SHARES = (30, 15, 5), (0, 0.1, 0.5, 0.7, 1)
CHANGES = {
    "LEAST_COSINE": (0.3, 0.5, 0.6),
    "LEAST_MIXING": (0.03, 0.09, 0.12),
    "VBX_PENALTY": (8.5, 34),
    "FIRST_CLUSTERS": (24, 48),
}


def detection_speed(name):
    utterances = scenes.load_utterances(FSDD)[0]
    samples = scenes.scene(utterances, "pink", 15, 0.6, np.random.default_rng(0), 300)[0]
    for rate in (8000, 16_000, 44_100):
        audio = scipy.signal.resample_poly(samples, rate, scenes.RATE).astype(np.float32)
        seconds = best_time(lambda audio=audio, rate=rate: detect_speech(audio, rate))
        yield Row(name, f"detect_speech, 5 min at {rate} Hz", "float32", seconds, 300, floor=300)


def diarization_speed(name):
    """Three hours of embeddings, each correlated with the last, of 12 speakers."""
    rng, n, psi = np.random.default_rng(0), 45_000, np.geomspace(5, 0.5, 128)
    labels = np.repeat(rng.integers(12, size=n), rng.integers(8, 40, n))[:n]
    noise = scipy.signal.lfilter([0.6], [1, -0.8], rng.normal(size=(n, 128)), axis=0)
    X = (rng.normal(size=(12, 128)) * np.sqrt(psi))[labels] + noise
    plda = fastem.PLDA.from_diagonal(np.zeros(128), np.eye(128), psi)
    found = []
    seconds = best_time(lambda: found.append(diarize(X, plda).n_speakers))
    if found[0] != 12:
        raise AssertionError(f"fastem found {found[0]} speakers, not 12")
    yield Row(name, "diarize, 3 hours, start included", "float64", seconds, 10_800, floor=360)

    start = np.arange(1025) * 31 // 1025
    data = Embeddings(X[:1025], psi)
    model = SpeakerHMM.from_posteriors(np.eye(31)[start], data, Scales(0.3, 17, 0.99))
    seconds = best_time(lambda: model.maximize(replace(model).expect(data)))
    yield Row(
        name, "a VBx iteration, 1025 x 128, 31 speakers", "float64", seconds, 246, floor=82_000
    )


def audio_diarization_speed(name):
    voices, rng = talks.load_voices(DATA, 1), np.random.default_rng(0)
    samples = talks.talk(voices["fsdd"][:4], rng, 300)[0]
    for seconds in 30, 300, 3600:
        audio = np.resize(samples, seconds * scenes.RATE)
        ours = best_time(lambda audio=audio: diarize_audio(audio, scenes.RATE))
        yield Row(name, f"diarize_audio with no model, {seconds} s", "float32", ours, seconds, 100)


ROWS = {
    "detect-speech": detection_speed,
    "diarize": diarization_speed,
    "diarize-audio": audio_diarization_speed,
}


def run(name):
    return ROWS[name](name)


def meeting_errors(folder):
    """Return the shares of the AMI excerpts' frames that are missed, and false alarms."""
    clips, errors = np.load(folder / "ami_excerpts.npz"), []
    reference = fastem.io.read_rttm(folder / "ami_excerpts.rttm")
    for samples, name in zip(clips["samples"], clips["name"], strict=True):
        found = detect_speech(samples, clips["sample_rate"])
        truth = np.any([(a <= found.times) & (found.times < b) for a, b, _ in reference[name]], 0)
        errors.append([np.mean(truth & ~found.is_speech), np.mean(~truth & found.is_speech)])
    return np.mean(errors, axis=0)


def print_scenes(rng):
    """The constants were chosen on the even utterances and another seed."""
    corpora = [scenes.load_utterances(path)[0][1::2] for path in (DATA / "an4/an4_8k.npz", FSDD)]
    print(f"| Noise | {' | '.join(f'{snr} dB' for snr in SNRS)} | No speech |\n" + "|---" * 5 + "|")
    pauses = []
    for noise in [None, *scenes.NOISES]:
        errors = np.zeros((len(SNRS), len(SHARES), len(corpora)))
        for i, j, k in np.ndindex(errors.shape):
            samples, truth = scenes.scene(corpora[k], noise, SNRS[i], SHARES[j], rng)
            errors[i, j, k] = np.mean(detect_speech(samples, scenes.RATE).is_speech != truth)
            pauses += [1 - truth.mean()] if SHARES[j] else []
        cells = [*errors[:, 1:].mean(axis=(1, 2)), errors[:, 0].mean()]
        print(f"| {noise} | {' | '.join(f'{cell:.1%}' for cell in cells)} |", flush=True)
    print(f"Always saying speech, in the scenes that have some: {np.mean(pauses):.0%}")


def print_detection(rng):
    missed, false = meeting_errors(DATA / "ami_excerpts")
    print(f"AMI: {missed:.1%} missed, {false:.1%} false alarms")
    print_scenes(rng)


def print_embeddings(_):
    """Diarize VBx's x-vectors of one meeting, and then again with each constant changed."""
    folder = DATA / "vbx_es2005a"
    given, plda = np.load(folder / "expected.npz"), fastem.io.read_plda(folder / "plda")
    windows = np.loadtxt(folder / "ES2005a.seg", usecols=(2, 3))
    reference = fastem.io.read_rttm(folder / "reference.rttm")["ES2005a"]

    def error(*models, **settings):
        turns = diarize(given["x"], *models, **settings).turns(windows)
        return (
            f"{diarization_error_rate(reference, turns, collar=0.25, skip_overlap=True).rate:.2%}"
        )

    vbx = error(plda, labels_init=given["ahc_labels"])
    print(f"One speaker: {error(n_speakers=1)}; VBx: {vbx}; PLDA: {error(plda)}; none: {error()}")
    for name, values in CHANGES.items():
        for value in values:
            with mock.patch.object(fastem.speech.diarization, name, value):
                print(f"{name} of {value}: {error(plda)} with the PLDA, {error()} without")


def train_verifier():
    """Return an i-vector verifier of the speakers of AN4 who are in no test conversation."""
    utterances, speakers = scenes.load_utterances(DATA / "an4/an4_8k.npz")
    rows = np.flatnonzero(np.isin(speakers, np.unique(speakers)[::2]))
    verifier = fastem.speech.Verifier("ivector", sample_rate=scenes.RATE)
    return verifier.fit([utterances[row] for row in rows], speakers[rows])


def print_errors(groups):
    """Print a row for each named list of (samples, rate, turns)."""
    verifier = train_verifier()
    print("| Data | One speaker | No model | Count | Verifier | Detected speech | Give one |")
    print("|---" * 7 + "|")
    for name, clips in groups:
        found = [{}, {}, {}, {}, {}]
        for key, (samples, rate, turns) in enumerate(clips):
            count = len({turn[2] for turn in turns})
            calls = {"max_speakers": 1}, {}, {"n_speakers": count}, {"model": verifier}
            for own, call in zip(found, calls, strict=False):
                own[key] = diarize_audio(samples, rate, segments=[t[:2] for t in turns], **call)
            found[-1][key] = diarize_audio(samples, rate)
        reference = {key: clip[2] for key, clip in enumerate(clips)}
        rule = {"collar": 0.25, "skip_overlap": True}
        cells = [f"{diarization_error_rate(reference, own, **rule).rate:.1%}" for own in found]
        n_single = sum(len({turn[2] for turn in turns}) == 1 for turns in found[1].values())
        print(f"| {name} | {' | '.join(cells)} | {n_single} of {len(clips)} |", flush=True)


def real_clips():
    for name, turns in fastem.io.read_rttm(DATA / "conversations/conversations.rttm").items():
        yield name, [(*fastem.io.read_audio(DATA / f"conversations/{name}.wav"), turns)]
    clips = np.load(DATA / "ami_excerpts/ami_excerpts.npz")
    turns = fastem.io.read_rttm(DATA / "ami_excerpts/ami_excerpts.rttm")
    pairs = zip(clips["samples"], clips["name"], strict=True)
    yield "AMI excerpts", [(samples, clips["sample_rate"], turns[name]) for samples, name in pairs]


def made_up_clips(rng):
    """The constants were chosen on the other half of the voices."""
    voices = talks.load_voices(DATA, 1)
    joined = [talks.monologue(own, rng) for own in voices["an4"] + voices["fsdd"]]
    yield "One speaker, unchanged", [(samples, scenes.RATE, turns) for samples, turns in joined]
    for name, kind in talks.KINDS.items():
        clips = itertools.islice(talks.talks(voices, kind, rng), 4 if kind.seconds[0] > 60 else 16)
        yield name, [(samples, scenes.RATE, turns) for samples, turns in clips]


TABLES = {
    "detection": print_detection,
    "embeddings": print_embeddings,
    "diarization": lambda rng: print_errors(itertools.chain(real_clips(), made_up_clips(rng))),
}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        TABLES[table](np.random.default_rng(1))
