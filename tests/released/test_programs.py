"""The programs in the manual of version 0.1.0 still run, whatever the manual says now."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

PROGRAMS = sorted(Path(__file__).with_name("manual").glob("*.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
def test_a_program_runs(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = runpy.run_path(str(program), run_name="manual")
    plt.close("all")
    assert "fastem" in names
