import io
import os
import shlex

import numpy as np
import pandas as pd
import pytest

from fastem.cli import main


class Command:
    """Runs command lines in this process, and keeps what the last one said."""

    def __init__(self, capfd):
        self.capfd = capfd

    def __call__(self, line, status=0):
        found = main(shlex.split(line.replace(os.sep, "/")))  # shlex would drop a backslash
        self.out, self.err = self.capfd.readouterr()
        assert found == status, self.err
        return self.out

    def table(self, line):
        return pd.read_csv(io.StringIO(self(line)))

    def refuses(self, line, cause, status=1):
        self(line, status)
        assert self.err.startswith("fastem: error: ") and self.err.count("\n") == 1, self.err
        assert cause in self.err


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FASTEM_TRACEBACK", raising=False)
    return Command(capfd)


@pytest.fixture
def X(run):
    """Three clusters, also saved as data.csv with a column that names six sequences."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) + 8 * np.repeat(rng.permutation(30) % 3, 10)[:, None]
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    frame.assign(who=np.repeat(list("uvwxyz"), 50)).to_csv("data.csv", index=False)
    return X
