"""Mistakes and interruptions get one line, and harm no file."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import fastem
from fastem import io

COMMAND = [sys.executable, "-m", "fastem"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture
def files(run, X):
    run("fit gmm data.csv -k 2 -o m.npz")
    np.save("narrow.npy", X[:, :2])
    np.save("wide.npy", X)
    np.save("objects.npy", np.array([{}]))
    Path("empty.ark").touch()
    Path("other.csv").write_text("a,b,z\n1,2,3\n")
    Path("htk.scp").write_text("a.mfc\nb.mfc\n")
    Path("old.csv").write_text("kept")
    Path("link.csv").hardlink_to("data.csv")
    io.write_archive("feats.ark", {"u": X}, "feats.scp")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("line", "cause", "status"),
    [
        ("", "required", 2),
        ("fit gmm data.csv -o new.npz", "-k", 2),
        ("fit gmm data.csv -k 5:2 -o m.npz", "must be increasing", 2),
        ("fit gmm data.csv -k 2 --set colour=red -o m.npz", "colour", 1),
        ("fit gmm wide.npy -k 400 -o m.npz", "400", 1),
        ("fit gmm lost.csv -k 2 -o m.npz", "error: 'lost.csv': ", 1),
        ("fit gmm . -k 2 -o m.npz", "folder with no audio", 1),
        ("fit gmm data.csv -k 2 --columns d -o m.npz", "no column 'd'", 1),
        ("fit gmm wide.npy narrow.npy -k 2 -o m.npz", "'narrow.npy' has 2 columns", 1),
        ("fit gmm objects.npy -k 2 -o m.npz", "objects.npy", 1),
        ("fit gmm empty.ark -k 2 -o m.npz", "holds no data", 1),
        ("fit gmm data.csv -k 2 --encoding martian -o m.npz", "martian", 2),
        ("fit gmm data.csv -k 2 -o lost/m.npz", "folder is missing", 2),
        ("fit gmm data.csv -k 2 -o .", "is a folder", 2),
        ("fit gmm -k 2 -o old.csv data.csv", "a name for data", 2),
        ("fit gmm data.csv -k 2 -o m.npz --checkpoint ./m.npz", "same path", 2),
        ("score data.csv m.npz", "not a fastem file", 1),
        ("score m.npz other.csv", "'c' is needed", 1),
        ("predict m.npz wide.npy narrow.npy -o old.csv", "In 'narrow.npy'", 1),
        ("predict m.npz data.csv -o link.csv", "also an input", 2),
        ("predict m.npz data.csv -o m.npz", "also an input", 2),
        ("predict m.npz feats.scp -o feats.ark", "also an input", 2),
        ("predict m.npz data.csv -o new.xlsx", "Results go to", 2),
        ("predict m.npz data.csv -o new.csv.bz2", "Results go to", 2),
        ("predict m.npz data.csv -o ark:new.ark", "Results go to", 2),
        ("score m.npz data.csv --exclude c", "feature", 1),
        ("score m.npz data.csv --ubm m.npz", "only for Kaldi's extractor", 2),
        ("predict m.npz data.csv --keep who -o new.npy", "only numbers", 2),
        ("fit hmm data.csv -k 2 --utt2spk old.csv -o m.npz", "--utt2spk is for", 2),
        ("score m.npz htk.scp", "@htk.scp", 1),
        ("update m.npz m.npz -o new.npz", "needs statistics", 1),
        ("accumulate m.npz data.csv --job 0/2 -o s.npz", "I from 1", 2),
    ],
)
def test_a_mistake(run, files, line, cause, status):
    before = contents()
    run.refuses(line, cause, status)
    assert contents() == before


@pytest.mark.skipif(os.name == "nt", reason="Windows asks for a privilege, and Wine 8 makes none")
def test_a_symbolic_link_to_an_input(run, files):
    Path("latest.csv").symlink_to("data.csv")
    run.refuses("predict m.npz data.csv -o latest.csv", "also an input", 2)


def test_a_warning_is_one_line(run):
    np.save("flat.npy", np.column_stack([np.arange(50) ** 2, np.ones(50)]))
    run("fit gmm flat.npy -k 1 -o m.npz -q")
    assert run.err
    assert all(line.startswith("fastem: warning: ") for line in run.err.splitlines())


def test_standard_input_and_a_reader_that_leaves(files):
    with subprocess.Popen([*COMMAND, "predict", "m.npz", "-", "--probabilities"], **PIPES) as job:
        job.stdin.write(b"a,b,c\n" + b"1.5,2,3\n" * 50_000)
        job.stdin.close()
        assert job.stdout.readline() == b"component,p0,p1\n"
        job.stdout.close()
        assert (job.stderr.read(), job.wait()) == (b"", 141)


@pytest.mark.parametrize("kind", ["ark", "scp"])
def test_an_archive_on_standard_input(run, files, kind):
    io.write_archive("copy.ark", io.read_archive("feats.ark"), scp="copy.scp")
    line, content = [*COMMAND, "score", "m.npz", f"{kind}:-"], Path(f"copy.{kind}").read_bytes()
    printed = subprocess.check_output(line, input=content).decode()
    assert printed.splitlines() == run("score m.npz feats.ark").splitlines()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is full")
def test_a_full_disk(run, files):
    run.refuses("sample m.npz -n 10 -o /dev/full", "No space left")


@pytest.mark.skipif(os.name != "posix", reason="signals differ")
@pytest.mark.parametrize(
    ("number", "word", "status"),
    [(signal.SIGINT, "interrupted", -signal.SIGINT), (signal.SIGTERM, "terminated", 143)],
)
def test_a_signal(files, number, word, status):
    before = contents()
    line = "fit gmm wide.npy -k 4 --tol 0 --max-iter 100000000 -v -o m.npz"
    with subprocess.Popen(
        [*COMMAND, *line.split()],
        **PIPES,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a runner may ignore it
    ) as job:
        assert job.stderr.readline().startswith("Iteration 1")
        job.send_signal(number)
        said = job.communicate()[1]
    assert said.endswith(f"fastem: {word}\n") and "Traceback" not in said
    assert (job.returncode, contents()) == (status, before)


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "fastem", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"fastem {fastem.__version__}\n"
    assert not any(name in done.stderr for name in ("pyarrow", "python_calamine", "scipy.linalg"))


def test_a_channel_of_audio_is_chosen(run):
    sides = np.random.default_rng(0).uniform(-0.5, 0.5, (16000, 2))
    soundfile.write("both.wav", sides, 16000)
    soundfile.write("right.wav", sides[:, 1], 16000)
    run("fit gmm right.wav -k 1 --covariance diag -o m.npz")
    assert run("score m.npz both.wav --channel 1") == run("score m.npz right.wav")
    run.refuses("score m.npz both.wav --channel 2", "no channel 2")
