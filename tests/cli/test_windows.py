"""What differs on Windows: its shells leave wildcards alone, and its default is not UTF-8."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastem
from fastem.cli.arguments import with_wildcards

COMMAND = [sys.executable, "-m", "fastem"]


def test_wildcards(run):
    for name in "b[1].csv", "a[1].csv", "a1.csv":
        Path(name).touch()
    words = ["-k", "?[1].csv", "*.wav", "a[1].csv"]
    assert list(with_wildcards(words)) == ["-k", "a[1].csv", "b[1].csv", "*.wav", "a[1].csv"]


@pytest.mark.skipif(sys.platform != "win32", reason="the shell expands them")
def test_the_command_expands_wildcards(run, X):
    subprocess.run([*COMMAND, "fit", "gmm", "d*.csv", "-k", "1", "-o", "m.npz", "-q"], check=True)
    assert Path("m.npz").exists()


def test_a_list_and_printed_results_are_utf8(run):
    fastem.PLDA.from_parameters([0, 0], np.eye(2), np.eye(2)).save("plda.npz")
    fastem.io.write_archive("Łódź.ark", {"Łukasz": [1.0, 2.0]})
    Path("list").write_bytes("\ufeffŁódź.ark\r\n\r\n".encode())
    line = "verify plda.npz --enrol @list --test @list"
    run(f"{line} -o scores")
    settings = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output([*COMMAND, *line.split()], env=settings)
    assert printed.startswith("Łukasz".encode()) and printed == Path("scores").read_bytes()


def test_a_missing_list(run):
    run.refuses("score m.npz @absent", "the list 'absent'", 2)
