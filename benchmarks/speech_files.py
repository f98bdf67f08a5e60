"""PLDA scoring from Kaldi's files to a file of scores, against ivector-plda-scoring."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import fastem
from fastem import io

from . import kaldi
from .harness import Row, best_time, check_agreement
from .subspaces import skipped
from .workloads import speaker_vectors

ROWS = ["W8-files"]

JOB = """
from fastem import io, speech

trials = io.read_trials(f"{folder}/trials")
enrol, test = (dict(io.read_archive(f"{folder}/{name}")) for name in ("enrol", "test"))
scores = speech.score_trials(io.read_plda(f"{folder}/plda"), enrol, test, trials)
io.write_scores(f"{folder}/ours", trials, scores)
"""


def write_inputs(folder):
    X, speakers = speaker_vectors(1200, 256, 5, 0)
    io.write_plda(folder / "plda", fastem.PLDA().fit(X, speakers))
    for name, vectors in ("enrol", X[:1000]), ("test", X[1000:2000]):
        io.write_archive(folder / name, {f"{name[0]}{i:07}": x for i, x in enumerate(vectors)})
    trials = (f"e{e:07} t{t:07}\n" for e in range(1000) for t in range(1000))
    (folder / "trials").write_text("".join(trials))


def run(name):
    if not kaldi.is_installed():
        yield skipped(name)
        return
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        command = "ivector-plda-scoring plda ark:enrol ark:test trials theirs"
        peer = best_time(lambda: kaldi.run(folder, command))
        process = [sys.executable, "-c", f"folder = {folder!r}" + JOB]
        times = {
            "within Python": best_time(lambda: exec(JOB, {"folder": folder}), 1.5),
            "with Python's start": best_time(lambda: subprocess.run(process, check=True), 1.5),
        }
        trials = io.read_trials(f"{folder}/trials")
        scores = (io.read_scores(f"{folder}/{file}", trials) for file in ("ours", "theirs"))
        check_agreement(*scores, 1, np.float32)
    for kind, ours in times.items():
        work = f"a million PLDA trials from file to file, D 256, {kind}"
        yield Row(name, work, "float64", ours, peer, goal=10)
