"""The programs in the manual of version 0.1.0 still run, whatever the manual says now."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

PROGRAMS = sorted(Path(__file__).with_name("manual").glob("*.py"))
# The upgrade steps that the changelog asks for.
UPGRADES = {"few_labels = fastem.GenerativeClassifier(model": ", unlabelled=-1"}


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
def test_a_program_runs(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    text = program.read_text("utf-8")
    for call, arguments in UPGRADES.items():
        text = text.replace(call, call + arguments)
    Path(program.name).write_text(text, "utf-8")
    names = runpy.run_path(program.name, run_name="manual")
    plt.close("all")
    assert "fastem" in names
