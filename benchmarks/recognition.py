"""Training, alignment and decoding of AN4, from its audio, beside Kaldi's monophones.

All times are CPU times on one thread, and include the features. So that the models are of one size,
both have 1000 Gaussians at most.
"""

import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import scipy.io.wavfile

from fastem.io import read_transcripts
from fastem.speech import AcousticModel, word_error_rate

from . import kaldi
from .harness import Row
from .kaldi_monophones import Monophones
from .real_data import FOLDER
from .subspaces import skipped

ROWS = ON_REQUEST = ["A1", "A2", "A3"]
LEXICON, BIGRAM = (FOLDER / "an4_recognition" / name for name in ("lexicon.txt", "bigram.arpa"))


def an4(part):
    """Return the keys, audio, transcripts and speakers of "train" or "test"."""
    corpus = np.load(FOLDER / "an4/an4_8k.npz")
    texts = read_transcripts(FOLDER / f"an4_recognition/{part}.text")
    sounds = np.split(corpus["samples"], corpus["lengths"].cumsum()[:-1])
    own = np.flatnonzero(corpus["is_test"] == (part == "test"))
    keys = corpus["utterance"][own]
    return keys, [(sounds[i], 8000) for i in own], [texts[k] for k in keys], corpus["speaker"][own]


def timed(job, *arguments):
    started = time.process_time()
    return job(*arguments), time.process_time() - started


def beside_kaldi(name):
    train, test = an4("train"), an4("test")
    model = AcousticModel(LEXICON, n_gaussians=1000, n_threads=1)
    training = timed(model.fit, *train[1:])[1]
    aligning = timed(model.align, *test[1:])[1]
    heard, decoding = timed(model.decode, test[1], BIGRAM, test[3])
    with tempfile.TemporaryDirectory() as folder:
        peer = Monophones(folder, LEXICON)
        their_training = peer.add_data("train", *train) + peer.train("train")
        features = peer.add_data("test", *test)
        their_aligning = features + peer.align("test")
        their_decoding, best = peer.decode("test", BIGRAM)
    sides = [own.text for own in heard], [best[key] for key in test[0]]
    rates = " and ".join(f"{word_error_rate(test[2], side).rate:.2%}" for side in sides)
    for work, ours, theirs in (
        ("training on AN4", training, their_training),
        ("aligning its test set", aligning, their_aligning),
        (f"decoding it, with word errors of {rates}", decoding, features + their_decoding),
    ):
        yield Row(name, work, "float32", ours, theirs, floor=5, goal=10)


def accuracy():
    """Yield the word errors, and the share of word edges within 20 ms of Kaldi's."""
    train, (keys, audio, texts, speakers) = an4("train"), an4("test")
    lines = np.loadtxt(FOLDER / "an4_recognition/kaldi_mono.test.words.ctm", str)
    theirs = np.vstack([lines[lines[:, 0] == key, 2:4] for key in keys]).astype(float).cumsum(1)
    for seed in range(3):
        for criterion in ("ml", "mmi"):
            model = AcousticModel(LEXICON, criterion, random_state=seed, n_threads=1)
            seconds = timed(model.fit, *train[1:])[1]
            heard = [own.text for own in model.decode(audio, BIGRAM, speakers)]
            ours = [word[:2] for own in model.align(audio, texts, speakers) for word in own.words]
            rate, near = word_error_rate(texts, heard).rate, (abs(ours - theirs) < 0.0201).mean()
            yield f"seed {seed}, {criterion}: {seconds:.1f} s, errors {rate:.2%}, edges {near:.1%}"


def aligned_alone(model, path, text):
    """Return the time, and the peak resident bytes of this process since it started (on Linux)."""
    seconds = timed(model.align, path, text)[1]
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, 1024 * int(peak[1])


def an_hour():
    """Yield the time and the whole process's memory for aligning a file of joined utterances."""
    _, audio, texts, speakers = an4("train")
    model = AcousticModel(LEXICON, n_threads=1).fit(audio, texts, speakers)
    for n in (len(audio) // 2, 10 * len(audio) // 7):
        chosen = np.arange(n) % len(audio)
        samples = np.concatenate([audio[i][0] for i in chosen])
        text = " ".join(texts[i] for i in chosen)
        with tempfile.TemporaryDirectory() as folder:
            scipy.io.wavfile.write(path := Path(folder, "joined.wav"), 8000, samples)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
                seconds, peak = child.submit(aligned_alone, model, path, text).result()
        yield f"{len(samples) / 8000 / 60:.0f} minutes: {seconds:.1f} s, {peak / 1e6:.0f} MB"


def run(name):
    if name == "A1":
        yield from beside_kaldi(name) if kaldi.is_installed() else [skipped(name)]
    else:
        yield from accuracy() if name == "A2" else an_hour()
