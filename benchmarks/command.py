"""Reading tables against pandas, and the command against Kaldi's, from file to file."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from fastem import PLDA, io

from . import kaldi
from .harness import Row, best_time, check_agreement
from .subspaces import skipped
from .workloads import speaker_vectors


def tables(name, folder):
    values = np.random.default_rng(0).normal(size=(10, 1_000_000)).round(6)
    path = folder / "table.csv"
    pyarrow.csv.write_csv(pa.table(list(values), [f"x{index}" for index in range(10)]), path)
    plain = path.read_bytes()
    german = plain.translate(bytes.maketrans(b",.", b";,")).replace(b"\n", b"\r\n")
    for kind, content, dialect in [
        ("commas", plain, {}),
        ("semicolons and decimal commas", german, {"sep": ";", "decimal": ","}),
    ]:
        path.write_bytes(content)
        check_agreement(io.read_table(path).values, values.T, 1, np.float64)
        ours = best_time(lambda: io.read_table(path), 1.5)
        peer = best_time(lambda told=dialect: pd.read_csv(path, **told).to_numpy(), 1.5)
        work = f"a million rows of 10 numbers, {kind}; pandas is told the dialect"
        yield Row(name, work, "float64", ours, peer)


def trials(name, folder):
    if not kaldi.is_installed():
        yield skipped(name)
        return
    X, speakers = speaker_vectors(1200, 256, 5, 0)
    io.write_plda(folder / "plda", PLDA().fit(X, speakers))
    io.write_archive(folder / "enrol.ark", {f"e{i:07}": x for i, x in enumerate(X[:1000])})
    io.write_archive(folder / "test.ark", {f"t{i:07}": x for i, x in enumerate(X[1000:2000])})
    np.savetxt(folder / "trials", np.indices((1000, 1000)).reshape(2, -1).T, "e%07d t%07d")
    line = "-m fastem verify plda --enrol enrol.ark --test test.ark --trials trials -o ours"
    ours = best_time(
        lambda: subprocess.check_call([sys.executable, *line.split()], cwd=folder), 1.5
    )
    theirs = "ivector-plda-scoring plda ark:enrol.ark ark:test.ark trials theirs"
    peer = best_time(lambda: kaldi.run(folder, theirs))
    scores = (np.loadtxt(folder / file, usecols=2) for file in ("ours", "theirs"))
    check_agreement(*scores, 1, np.float32)
    work = "fastem verify: a million PLDA trials, D 256, with Python's start"
    yield Row(name, work, "float32", ours, peer, goal=10)


ROWS = {"tables": tables, "verify-command": trials}


def run(name):
    with tempfile.TemporaryDirectory() as folder:
        yield from ROWS[name](name, Path(folder))
