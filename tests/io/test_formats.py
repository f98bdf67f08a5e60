"""Audio, HTK and the text formats."""

import struct
from io import StringIO

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import shared_path

from fastem import io

soundfile = pytest.importorskip("soundfile")


def tone(rate):
    return 0.4 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)


@pytest.mark.parametrize(
    ("kind", "subtype", "rate"),
    [
        ("WAV", "PCM_U8", 8000),
        ("WAV", "ULAW", 11025),
        ("WAV", "PCM_24", 96000),
        ("WAV", "FLOAT", 44100),
        ("FLAC", "PCM_16", 22050),
        ("NIST", "PCM_16", 16000),
        ("OGG", "VORBIS", 48000),
    ],
)
def test_audio(kind, subtype, rate, tmp_path):
    channels = np.outer(tone(rate), [0.5, 1.5, 1])
    soundfile.write(tmp_path / "a", channels, rate, subtype, format=kind)
    for wanted in None, 16000:
        samples, found = io.read_audio(tmp_path / "a", wanted)
        assert (found, samples.dtype) == (wanted or rate, np.float32)
        assert_allclose(samples[200:-200], tone(found)[200:-200], atol=0.02)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "AIFF", "AU", "NIST", "OGG", "RF64", "W64"])
def test_truncated_audio(kind, tmp_path):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 40_000)
    soundfile.write(path := tmp_path / "a", noise, 8000, format=kind)
    assert len(io.read_audio(path)[0]) == len(noise)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match="cannot be read as audio"):
        io.read_audio(path)


@pytest.mark.parametrize(
    ("name", "shape", "kind"),
    [
        ("pyhtk_mfcc_d_a_0.htk", (623, 39), "MFCC_D_A_0"),
        ("kaldi_fea_htk.1", (142, 39), "MFCC_D_A_0"),
        ("kaldi_fbank_htk.1", (142, 23), "FBANK"),
        ("kaldi_plp_htk.1", (142, 39), "PLP_D_A_0"),
    ],
)
def test_htk(name, shape, kind):
    found = io.read_htk(path := shared_path(f"htk/{name}"))
    assert (found.features.shape, found.period, found.kind) == (shape, 0.01, kind)
    assert_array_equal(found.features.ravel(), np.fromfile(path, ">f4", offset=12))
    if "_D" in kind:  # HTK's own deltas tell whether rows and columns are in place
        c = found.features[:, :13]
        deltas = (c[3:-1] - c[1:-3] + 2 * (c[4:] - c[:-4])) / 10
        assert_allclose(found.features[2:-2, 13:26], deltas, atol=1e-4)


def test_compressed_htk_with_a_checksum(tmp_path):
    content = struct.pack(">iihH4f5h", 6, 50_000, 4, 0x1409, 2, 4, 1, -3, 5, 7, -9, 3, 123)
    (tmp_path / "a").write_bytes(content)
    features, period, kind = io.read_htk(tmp_path / "a")
    assert (features.tolist(), period, kind) == ([[3, 1], [-4, 0]], 0.005, "USER_C_K")


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return save


RESAVED = [
    str,
    str.rstrip,
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: "\n" + text.replace(" ", "\t").replace("\n", "  \n \n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: "".join("\ufeff" + line for line in text.splitlines(True)),
]


@pytest.mark.parametrize("resave", RESAVED)
def test_lists(resave, saved):
    rttm = (
        ";; a comment\n; another\nSPKR-INFO r 1 <NA> <NA> <NA> unknown é <NA>\n"
        "SPEAKER r 1 0.1 0.2 <NA> <NA> é <NA>\nspeaker q 1 3 1 <NA> <NA> b <NA> <NA>\n"
    )
    assert io.read_rttm(saved(resave(rttm))) == {"r": [(0.1, 0.3, "é")], "q": [(3, 4, "b")]}
    segments = io.read_segments(saved(resave("a r 0 1.5\nb r 2 -1\n")))
    assert segments == {"a": ("r", 0, 1.5), "b": ("r", 2, None)}
    assert io.read_utt2spk(saved(resave("01 é\n1 t\n"))) == {"01": "é", "1": "t"}
    arrays = dict(io.read_archive(saved("a [\r1 2\r3 4 ]\r" + resave("b [ 5 ]\nc 6\n"))))
    assert {k: v.tolist() for k, v in arrays.items()} == {"a": [[1, 2], [3, 4]], "b": [5], "c": [6]}
    lists = io.read_archive(saved(resave("1 \n2 3 4\n3\n4 5\n")))
    assert {k: v.tolist() for k, v in lists} == {"1": [], "2": [3, 4], "3": [], "4": [5]}
    assert io.read_spk2utt(saved(resave("s a b\nt c\n"))) == {"s": ["a", "b"], "t": ["c"]}


@pytest.mark.parametrize("resave", RESAVED)
@pytest.mark.parametrize(
    "text",
    [
        "1 x#% target\n0 y NonTarget\n1 y nontarget\n",
        "1 1 x#%\n0 0 y\n0 1 y\n",
        "1 x#%\n0 y\n1 y\n",
    ],
)
def test_trials_and_scores(text, resave, saved):
    trials = io.read_trials(saved(resave(text)))
    assert trials[:2] == (["1", "0"], ["x#%", "y"])
    assert trials.pairs.tolist() == [[0, 0], [1, 1], [0, 1]]
    assert_array_equal(trials.is_target, None if len(text) < 15 else [True, False, False])
    io.write_scores(written := StringIO(), trials, [1.5, -2, 1e-9])
    assert written.getvalue() == "1 x#% 1.5\n0 y -2\n1 y 1e-09\n"
    for scores in "1 y 3\n9 z 0\n0 y 2\n1 x#% 1\n", "3 1 y\n2 0 y\n1 1 x#%\n1 1 x#%\n":
        assert io.read_scores(saved(resave(scores)), trials).tolist() == [1, 2, 3]


def read_scores(path):
    return io.read_scores(path, io.Trials(["a"], ["x", "y"], np.array([(0, 0), (0, 1)])))


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (io.read_trials, "", "no trials"),
        (io.read_trials, "enrol test label\na x target\n", "line 1"),
        (io.read_trials, "a x target\n\na y\n", "line 3"),
        (io.read_trials, "1 a x\na y target\n", "line 2"),
        (io.read_trials, "a x\na y\0\0\0", "line 2"),
        (io.read_trials, "a,x,target\n", "spaces"),
        (io.read_trials, "1 a 0\n0 a 1\n", "could be the label"),
        (read_scores, "a x 1\n", "no score; the first is 'a y'"),
        (read_scores, "a x 1\na y 2\na y 3\n", "two scores"),
        (read_scores, "a x 1\na y 2,5\n", "line 2"),
        (read_scores, "a x 1\na y inf\n", "line 2"),
        (io.read_rttm, "SPEAKER r 1 0,5 1 <NA> <NA> a <NA> <NA>", "such as 1.5"),
        (io.read_rttm, "SPEAKER r 1 0 -1 <NA> <NA> a <NA> <NA>", "duration"),
        (io.read_rttm, "SPEAKER r 1 0 1 <NA> <NA> Ann Lee <NA> <NA>", "none inside"),
        (io.read_rttm, "SPEAKER r 1 0 1 <NA> <NA> Ann Lee <NA>", "none inside"),
        (io.read_segments, "a r 2 1", "before it starts"),
        (io.read_utt2spk, "\n", "empty"),
        (io.read_utt2spk, "a s\na t", "line 2.*twice"),
    ],
)
def test_errors_name_the_cause(read, text, message, saved):
    with pytest.raises(ValueError, match=message):
        read(saved(text))


def test_rttm_agrees_with_pyannote(tmp_path):
    load_rttm = pytest.importorskip("pyannote.database.util").load_rttm
    io.write_rttm(
        tmp_path / "a", ours := io.read_rttm(shared_path("ami_excerpts/ami_excerpts.rttm"))
    )
    assert io.read_rttm(tmp_path / "a") == ours
    theirs = {
        name: sorted((round(s.start, 3), round(s.end, 3), who) for s, _, who in a.itertracks(True))
        for name, a in load_rttm(tmp_path / "a").items()
    }
    assert theirs == {name: sorted(turns) for name, turns in ours.items()}


def test_a_relative_path_in_an_scp_file(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.scp").write_text("k my a.ark:2\n")
    monkeypatch.chdir(tmp_path)
    io.write_archive("my a.ark", {"k": [1]})
    assert dict(io.read_archive("data/a.scp")) == {"k": 1}
    io.write_archive("data/my a.ark", {"k": [2]})
    with pytest.raises(ValueError, match="could be"):
        dict(io.read_archive("data/a.scp"))
