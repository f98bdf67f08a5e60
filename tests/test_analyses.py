"""The worked analyses run, and reach the conclusions that their pages report."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from examples import market_regimes

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/analyses/*.md")), ids=lambda p: p.stem)
def test_a_page_quotes_its_script(page):
    text = page.read_text("utf-8")
    script = (ROOT / re.search(r"examples/\w+\.py", text)[0]).read_text("utf-8")
    quoted = "".join(re.findall(r"```py\n(.*?)```", text, re.DOTALL)).splitlines()
    assert quoted
    assert [line for line in quoted if line.strip() not in script] == []


def test_market_regimes():
    regimes = market_regimes.main()
    assert set(regimes["2008":"2009"]) == set(regimes["2000":"2002"]) == {"turbulent"}
    assert set(regimes["2004":"2006"]) == set(regimes["2017":"2017"]) == {"calm"}
