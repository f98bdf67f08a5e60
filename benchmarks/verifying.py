"""Speaker verification from wav files to scores, against Kaldi's programs, by CPU time.

Kaldi does the least that its recipes do: no dither, detection by energy, a diagonal UBM. Its
extractor has the size of ours but is not trained, which does not change its time.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import scipy.io.wavfile

from fastem import io, speech

from . import kaldi, scenes
from .harness import Row
from .subspaces import skipped
from .workloads import FSDD

ROWS = ["verify-audio"]
AN4 = Path(FSDD).parents[1] / "an4/an4_8k.npz"
N_ENROL = 30

PREPARE = """
gmm-global-to-fgmm ubm full
ivector-extractor-init --ivector-dim=100 --use-weights=false full extractor
"""
SCORE = """
compute-mfcc-feats --sample-frequency=8000 --dither=0 --num-ceps=24 --num-mel-bins=36 \
    --snip-edges=false scp:wav.scp ark:mfcc
compute-vad --vad-energy-threshold=5.5 ark:mfcc ark:vad
add-deltas --delta-order=1 ark:mfcc ark:- | apply-cmvn-sliding --center=true ark:- ark:- |
    select-voiced-frames ark:- ark,s,cs:vad ark:frames
gmm-global-get-post --n=20 --min-post=0.025 ubm ark:frames ark:- |
    ivector-extract extractor ark:frames ark,s,cs:- ark:- |
    ivector-transform transform ark:- ark:- | ivector-normalize-length ark:- ark:ivectors
ivector-plda-scoring plda ark:ivectors ark:ivectors trials theirs
"""


def write_inputs(folder, utterances):
    files = {f"u{index:04}": folder / f"{index}.wav" for index in range(len(utterances))}
    for file, samples in zip(files.values(), utterances, strict=True):
        scipy.io.wavfile.write(file, scenes.RATE, samples)
    (folder / "wav.scp").write_text("".join(map("{} {}\n".format, files, files.values())))
    keys = list(files)
    trials = (f"{enrol} {test}\n" for enrol in keys[:N_ENROL] for test in keys[N_ENROL:])
    (folder / "trials").write_text("".join(trials))


def score(verifier, folder):
    files, trials = io.read_wav_scp(folder / "wav.scp"), io.read_trials(folder / "trials")
    io.write_scores(folder / "ours", trials, speech.score_trials(verifier, files, files, trials))


def shell(script, folder):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    subprocess.run(command, cwd=folder, env=environment, check=True, stderr=subprocess.DEVNULL)


def cpu_time(job):
    """Return the least CPU time of three runs, with that of any programs that the job starts."""
    times = []
    for _ in range(3):
        before = sum(os.times()[:4])
        job()
        times.append(sum(os.times()[:4]) - before)
    return min(times)


def run(name):
    if not kaldi.is_installed():
        yield skipped(name)
        return
    utterances, speakers = scenes.load_utterances(AN4)
    verifier = speech.Verifier("ivector", sample_rate=scenes.RATE, n_threads=1)
    verifier.fit(utterances[::2], speakers[::2])
    joined = [np.concatenate(utterances[i : i + 12]) for i in range(0, len(utterances), 12)]
    for label, recordings in ("3 s", utterances), ("30 s", joined):
        with tempfile.TemporaryDirectory() as path:
            write_inputs(folder := Path(path), recordings)
            io.write_gmm(folder / "ubm", verifier.ubm_)
            io.write_plda(folder / "plda", verifier.plda_, folder / "transform")
            shell(PREPARE, folder)
            peer = cpu_time(lambda folder=folder: shell(SCORE, folder))
            ours = cpu_time(lambda folder=folder: score(verifier, folder))
        work = f"48 minutes in wav files of {label} to i-vector scores, CPU time"
        yield Row(name, work, "float32", ours, peer, floor=2)
