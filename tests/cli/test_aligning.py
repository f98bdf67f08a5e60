"""`fit aligner`, `align` and `decode`, on folders of audio and Kaldi's data directories."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import toy_speech as toy

from fastem.cli import main

SOUNDS, TEXTS, TIMES = toy.corpus(30, 3, toy.tones)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aligner")
    for i, (sound, text) in enumerate(zip(SOUNDS, TEXTS, strict=True)):
        (own := folder / "audio" / f"s{i // 10}").mkdir(parents=True, exist_ok=True)
        soundfile.write(own / f"{i:02}.wav", sound, toy.RATE)
        (own / f"{i:02}{['.lab', '.TXT'][i % 2]}").write_text(text)
    lines = [f"{word} {' '.join(own)}\n" for word in toy.LEXICON for own in toy.LEXICON[word]]
    (folder / "lexicon").write_text("".join(lines))
    paths = [str(folder / name) for name in ("audio", "lexicon", "m.npz")]
    assert main(["fit", "aligner", paths[0], "--lexicon", paths[1], "-o", paths[2]]) == 0
    return folder


@pytest.fixture
def run(run, trained):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    return run


def test_a_folder_is_aligned(run):
    rows = np.loadtxt(run("align m.npz audio --phones p.ctm --textgrids grids").splitlines(), str)
    assert rows[0, 0] == "s0/00" and " ".join(rows[:, 4]) == " ".join(TEXTS)
    errors = rows[:, 2].astype(float) - np.vstack(TIMES)[:, 0]
    assert np.quantile(abs(errors), 0.9) < 0.05
    assert set(np.loadtxt("p.ctm", str)[:, 4]) == set(toy.PHONES)
    words = Path("grids/s0/00.TextGrid").read_text().partition('name = "phones"')[0]
    assert re.findall(r'text = "(.+)"', words) == TEXTS[0].split()
    run.refuses("align m.npz audio --textgrids grids", "--overwrite", 2)


def test_decoding_reports_its_errors(run):
    Path("audio/s0/00.lab").unlink()
    Path("audio/s0/01.TXT").write_text(TEXTS[1].upper() + ".")
    assert run("decode m.npz audio").splitlines()[1] == f"s0/01 {TEXTS[1]}"
    assert float(re.search(r"word error rate (\S+)%", run.err)[1]) < 5
    run("decode m.npz audio/s0/01.wav -o words.csv")
    assert pd.read_csv("words.csv").word.tolist() == TEXTS[1].split()


@pytest.mark.parametrize("command", ["align m.npz", "fit aligner --lexicon lexicon -o n.npz"])
def test_bad_utterances_are_skipped_by_name(run, command):
    Path("audio/s0/00.wav").write_bytes(b"no audio")
    Path("audio/s0/02.lab").unlink()
    Path("audio/s0/04.lab").write_text("ab " * 99)
    Path("audio/s0/06.lab").write_text("ab", "utf-16")
    soundfile.write("audio/s0/08.wav", np.zeros(8000), 8000)
    run(f"{command} audio")
    assert sorted(re.findall(r"skipped s0/(\d+)", run.err)) == ["00", "02", "04", "06", "08"]
    assert "25 utterances, and skipped 5" in run.err


def test_segments_are_timed_within_their_recording(run):
    Path("data").mkdir()
    soundfile.write("long.wav", np.concatenate(SOUNDS[:2]), toy.RATE)
    cut = len(SOUNDS[0]) / toy.RATE
    segments = f"a r 0 {cut}\nb r 90 99\nc r {cut} -1\nd lost 0 1\ne r 0 1\nf r 0 {cut}\n"
    text = f"a {TEXTS[0]}\nb ab\nc {TEXTS[1]}\nd ab\nf {TEXTS[0]}\n"
    for name, content in ("wav.scp", "r long.wav\n"), ("segments", segments), ("text", text):
        Path("data", name).write_text(content)
    rows = np.loadtxt(run("align m.npz data --textgrids .").splitlines(), str)
    assert sorted(re.findall(r"skipped (\w):", run.err)) == ["b", "d", "e"]
    assert float(rows[-1, 2]) == pytest.approx(cut + TIMES[1][-1][0], abs=0.05)
    tiers = re.findall(r'name = "(.*)"', Path("r.TextGrid").read_text())
    assert tiers == ["words", "phones", "words 2", "phones 2"]


def test_unknown_words(run):
    Path("audio/s0/00.lab").write_text(TEXTS[0].replace(TEXTS[0].split()[0], "zed"))
    run.refuses("align m.npz audio", "words: zed. Add them, or give --allow-unknown")
    assert " zed " in run("align m.npz audio/s0/00.wav --allow-unknown")
    Path("more").write_text("zed A B")
    assert " zed " in run("align m.npz audio/s0/00.wav --lexicon more")


def test_htk_labels_give_their_words(run):
    Path("audio/s0/00.lab").write_text("".join(f"0 900000 {w}\n" for w in TEXTS[0].split()))
    assert run("align m.npz audio/s0/00.wav").split()[4::6] == TEXTS[0].split()


def test_mistakes(run):
    run.refuses("decode m.npz audio -o audio/s0/00.lab", "also an input", 2)
    run.refuses("fit aligner audio -o audio/s0/00.lab", "also an input", 2)
    run.refuses("align m.npz audio -o all.TextGrid", "holds one recording", 2)
    Path("audio/s0/00.lab").unlink()
    run.refuses("align m.npz audio/s0/00.wav", "no transcripts")


def test_words_keep_their_quotes_and_invisible_joiners(run):
    first, *others = TEXTS[0].split()
    words = [f'"{first[0]}\u200c{first[1:]}"-', *others]
    Path("audio/s0/00.lab").write_text(words[0] + " ".join(others), "utf-8-sig")
    assert run("align m.npz audio/s0/00.wav --textgrids .").split()[4::6] == words
    assert f'text = """{first[0]}\u200c{first[1:]}""-"' in Path("00.TextGrid").read_text("utf-8")
    run("decode m.npz audio/s0/00.wav")
    assert f"of {len(words)} words" in run.err
