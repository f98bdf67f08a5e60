"""The worked analyses run, and reach the conclusions that their pages report."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import soundfile
from numpy.testing import assert_allclose
from shared_data import shared_path

import fastem
from examples import (
    align_speech,
    animal_tracks,
    cluster_embeddings,
    diarize_conversation,
    market_regimes,
    survey_classes,
)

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


def test_survey_classes(capsys):
    shares = survey_classes.main()
    assert_allclose(shares[survey_classes.NAMES], [0.40, 0.25, 0.36], atol=0.01)
    assert "0.39 (0.30 to 0.51)" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")  # few hours for 44 parameters
def test_animal_tracks():
    rng = np.random.default_rng(0)
    states = rng.integers(3, size=200).repeat(4)
    steps = rng.gamma(4, np.array([5, 60, 600])[states] / 4)
    places = np.cumsum(steps * np.exp(1j * rng.vonmises(0, 2 * states + 0.1).cumsum()))
    times = pd.date_range("2020-01-01", periods=800, freq="h", tz="UTC")
    times += pd.to_timedelta(rng.integers(-300, 300, 800), "s")
    fixes = pd.DataFrame({"time": times, "x": places.real, "y": places.imag})
    fixes.sample(frac=0.95, random_state=0).to_csv("fixes.csv")  # with gaps, and out of order
    table = animal_tracks.main("fixes.csv")
    assert_allclose(table.step[animal_tracks.NAMES], [5, 60, 600], rtol=0.15)


def test_cluster_embeddings():
    purity = cluster_embeddings.main(sizes=[20])
    assert purity["outlier"] < purity["unsure"] < 0.9 < purity["sure"]


@pytest.mark.filterwarnings("ignore:No transcript has the phones AE")
def test_align_speech():
    with np.load(shared_path("an4/an4_8k.npz")) as an4:
        waveforms = np.split(an4["samples"], an4["lengths"].cumsum()[:-1])
        recordings = list(zip(an4["speaker"], an4["text"], waveforms, strict=True))
    for i, (speaker, text, waveform) in enumerate(recordings[:80]):
        Path(speaker).mkdir(exist_ok=True)
        Path(speaker, f"{i}.txt").write_text(text)
        soundfile.write(Path(speaker, f"{i}.wav"), waveform, 8000)
    ms = align_speech.main(".", shared_path("an4/an4.dic")).ms
    assert ms[["AH", "IH"]].max() < ms[["AY", "EY", "OW"]].min()  # diphthongs are long


def test_diarize_conversation():
    reference = shared_path("conversations/conversations.rttm")
    table = diarize_conversation.main(shared_path("conversations/panel.wav"), reference)
    assert len(table) == 4
    found, truth = (fastem.io.read_rttm(path)["panel"] for path in ("turns.rttm", reference))
    assert fastem.speech.diarization_error_rate(truth, found, collar=0.25).rate < 0.05
