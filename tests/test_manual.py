"""The manual's code blocks and the examples run, and give what the manual says."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from shared_data import shared_path

from examples import spoken_digits

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_code_blocks(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {"__name__": "manual"}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(compile(block, page.name, "exec"), names)
    plt.close("all")
    assert "fastem" in names


def test_some_test_runs_each_example():
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    for script in ROOT.glob("examples/*.py"):
        assert f"{script.stem}.main(" in tests or f"examples/{script.name}" in tests, script.name


def test_quickstart(capsys):
    runpy.run_path(str(ROOT / "examples/quickstart.py"))
    printed = capsys.readouterr().out
    assert "145 of 150" in printed
    assert "in 1899" in printed  # the flow dropped after 1898


@pytest.mark.filterwarnings("ignore::fastem.exceptions.DegenerateFitWarning")
def test_spoken_digits():
    assert spoken_digits.main(shared_path("fsdd/fsdd.npz")) >= 298


def test_spoken_digits_reads_the_original_files():
    waveforms, digits, is_test = spoken_digits.read_recordings(shared_path("fsdd/wav"))
    assert digits.tolist() == [0, 0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    assert is_test.all()
    assert spoken_digits.features(waveforms[0]).shape[1] == 39
