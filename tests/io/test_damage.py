"""A damaged file gives a ValueError that names it, and a failed write loses nothing."""

import contextlib
import gzip
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastem
from fastem import io
from fastem.io.kaldi_objects import encode_array

UBM = fastem.GaussianMixture.from_parameters([0.4, 0.6], [[0, 1], [2, 3]], [[1, 2], [3, 4]], "diag")
TRIALS = io.Trials(["a"], ["x", "y"], np.array([(0, 0), (0, 1)]))


def size(n):
    return struct.pack("<bi", 4, n)


def archive(path):
    return list(io.read_archive(path))


def index(path):
    return archive(f"scp:{path}")


def extractor(path):
    return io.read_extractor(path, UBM)


def scores(path):
    return io.read_scores(path, TRIALS)


def binary(*parts):
    encoded = (
        f"{p} ".encode() if isinstance(p, str) else p if isinstance(p, bytes) else encode_array(p)
        for p in parts
    )
    return b"\0B" + b"".join(encoded)


PACKED, EYE, HALVES = encode_array(np.eye(2), True), np.eye(2), np.full(2, 0.5, np.float32)
MATRIX = b"key " + binary(np.ones((3, 2), np.float32))
WAV = b"RIFF" + struct.pack(
    "<I8sIHHIIHH4sI", 56, b"WAVEfmt ", 16, 1, 1, 8000, 16000, 2, 16, b"data", 20
)
DIAGONAL = binary("<DiagGMM> <WEIGHTS>", HALVES, "<MEANS_INVVARS>", EYE, "<INV_VARS>", EYE + 1)
FULL = binary("<FullGMM> <WEIGHTS>", HALVES, "<MEANS_INVCOVARS>", EYE, "<INV_COVARS>", PACKED * 2)
TEXT_PRECISION = b"<INV_COVARS> [\n2\n1 2 ]\n</FullGMM> "
EXTRACTOR = binary("<IvectorExtractor> <w>", EYE[:0], "<w_vec>", HALVES, "<M>")
OFFSET = b"<IvectorOffset> " + struct.pack("<bd", 8, 100) + b"</IvectorExtractor> "
# No part of one of these, short of its last byte, is a whole file.
WHOLE = [
    (archive, MATRIX),
    (archive, b"key " + binary(np.ones(3))),
    (archive, b"key \0BCM " + struct.pack("<ffii", -1, 2, 3, 2) + bytes(range(22))),
    (archive, b"key \0BCM2 " + struct.pack("<ffii", -1, 2, 3, 2) + bytes(range(12))),
    (archive, b"key \0BCM3 " + struct.pack("<ffii", -1, 2, 3, 2) + bytes(range(6))),
    (archive, b"key  [\n 1 2\n 3 4 ]\n"),
    (io.read_gmm, DIAGONAL + b"</DiagGMM> "),
    (io.read_gmm, FULL + b"</FullGMM> "),
    (io.read_gmm, b"<FullGMM> <WEIGHTS> [ 1 ] <MEANS_INVCOVARS> [\n 1 2 ] " + TEXT_PRECISION),
    (io.read_array, binary(EYE)),
    (io.read_plda, binary("<Plda>", HALVES, EYE, HALVES, "</Plda>")),
    (io.read_plda, b"<Plda>  [ 1 2 ]\n [\n 1 0\n 0 1 ]\n [ 2 1 ]\n</Plda> "),
    (extractor, EXTRACTOR + size(2) + encode_array(EYE) * 2 + b"<SigmaInv> " + PACKED * 2 + OFFSET),
    (io.read_htk, struct.pack(">iihH4f", 2, 100_000, 8, 6, 1, 2, 3, 4)),
    (io.read_htk, struct.pack(">iihH4f3h", 5, 100_000, 4, 0x1406, 1, 2, 3, 4, 5, 6, 7)),
]
ARPA = b"\\data\\\nngram 1=2\nngram 2=1\n\\1-grams:\n-1 a -1\n-1 b\n\\2-grams:\n-1 a b\n\\end\\\n"
OTHERS = [
    (io.read_arpa, ARPA),
    (io.read_lexicon, b"to T UW\nto(2) 0.5 T AH\n"),
    (io.read_transcripts, b"a hello there\nb bye\n"),
    (io.read_audio, WAV + bytes(range(20))),
    (index, b"a matrix.ark:4[0:1,1:1]\nb matrix.ark:4\n"),
    (io.read_wav_scp, b"a matrix.ark\n"),
    (io.read_rttm, b"SPEAKER r 1 0.5 2.0 <NA> <NA> a <NA> <NA>\n" * 2),
    (io.read_segments, b"a r 0 1.5\nb r 2 -1\n"),
    (io.read_utt2spk, b"a s\nb s\n"),
    (io.read_spk2utt, b"s a b\nt c\n"),
    (io.read_trials, b"a x target\na y nontarget\n"),
    (io.read_trials, b"1 a x\n0 a y\n"),
    (scores, b"a x 1.5\na y -2\n"),
]
NASTY = [b"", b"\xff\xff\xff\x7f", b"\xff" * 8, bytes(4), b"\0\0\x80\x7f", b"\n", b" "]
NASTY += b"[ ] 1e999 1e-300 nan - 999999999999999999999999999999".split()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage")
    (folder / "matrix.ark").write_bytes(MATRIX)
    return folder / "victim"


@pytest.mark.parametrize(("read", "content"), WHOLE, ids=range(len(WHOLE)))
def test_every_truncation_is_noticed(read, content, path):
    path.write_bytes(content)
    read(path)
    for length in range(1, len(content.removesuffix(b" ").removesuffix(b"]\n"))):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="victim"):
            read(path)


@pytest.mark.parametrize(("read", "content"), WHOLE + OTHERS, ids=range(len(WHOLE + OTHERS)))
@settings(derandomize=True, deadline=None, max_examples=8, database=None)
@given(seed=st.integers(0, 2**32))
def test_fuzzing(read, content, path, seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        damaged = bytearray(content)
        for _ in range(rng.integers(1, 4)):
            new = NASTY[rng.integers(len(NASTY))] if rng.random() < 0.5 else rng.bytes(1)
            at = rng.integers(len(damaged) + 1)
            damaged[at : at + (len(new) if rng.random() < 0.7 else rng.integers(5))] = new
        path.write_bytes(damaged)
        try:
            read(path)
        except ValueError as error:
            assert "victim" in str(error)


@pytest.mark.parametrize(
    ("read", "content"),
    [
        (archive, b"k \0BFM " + size(20_000) * 2),
        (archive, b"k \0BDM " + size(2**31 - 1) * 2),
        (archive, b"k \0BFM " + size(2**31 - 1) + size(0)),
        (archive, b"k \0BFV " + size(-1)),
        (archive, b"k \0BCM " + struct.pack("<ffii", 0, 1, 2**30, 2**30)),
        (archive, bytes(5_000_000)),
        (index, b"k matrix.ark:999999999999999999"),
        (index, b"k matrix.ark:4[0:99999999999]"),
        (index, b"k ."),
        (extractor, EXTRACTOR + size(2**31 - 1)),
        (io.read_htk, struct.pack(">iihH", 2**31 - 1, 1, 32764, 6)),
        (io.read_audio, WAV.replace(struct.pack("<I", 8000), struct.pack("<I", 2**31 - 1))),
    ],
    ids=range(12),
)
def test_absurd_sizes_cost_no_memory(read, content, path):
    pytest.importorskip("soundfile")
    path.write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="victim"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_a_damaged_compressed_language_model_is_named(tmp_path):
    packed = gzip.compress(ARPA)
    for content in (packed[:30], ARPA, packed[:10] + b"\xff" * 9):
        (path := tmp_path / "victim.gz").write_bytes(content)
        with pytest.raises(ValueError, match=r"victim.*gzip"):
            io.read_arpa(path)


@pytest.mark.parametrize("command", ["touch ran |", "| touch ran", "touch ran|:4", "$(touch ran)"])
def test_nothing_is_run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.scp").write_text(f"key {command}\n")
    for read in archive, io.read_wav_scp:
        with pytest.raises(ValueError, match=r"pipeline|not a file"):
            read("a.scp")
    for read in archive, io.read_gmm, io.read_plda, io.read_audio, io.read_trials:
        for name in command, f"ark:{command}":
            with pytest.raises((ValueError, OSError)):  # Windows allows no "|" in a name
                read(name)
    with contextlib.suppress(ValueError, OSError):
        io.write_archive(command, {"a": [1]})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["ark:a.ark", "ark,scp:a.ark,a.scp", "a.scp", "| gzip > a.gz"])
def test_an_archive_is_written_only_to_a_plain_path(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"plain paths|pipeline"):
        io.write_archive(name, {"a": [1]})
    assert not list(tmp_path.iterdir())


def test_archives_stream(tmp_path):
    (tmp_path / "a.ark").write_bytes(MATRIX + b"next \0BFM")
    entries = io.read_archive(tmp_path / "a.ark")
    assert next(entries)[0] == "key"
    with pytest.raises(ValueError, match="'next'"):
        next(entries)
    (tmp_path / "a.ark").write_bytes(MATRIX * 2)
    with pytest.raises(ValueError, match="twice"):
        archive(tmp_path / "a.ark")


@pytest.mark.parametrize(
    "write",
    [
        lambda path: io.write_archive(path, {"a": [1], "b c": [2]}, f"{path}.scp"),
        lambda path: io.write_archive(path, {"a": [1], "b": 2}),
        lambda path: io.write_archive(path, {"a": [1]}, path),
        lambda path: io.write_rttm(path, {"r": [(0, 1, "a"), (1, 2, "b\nSPEAKER")]}),
        lambda path: io.write_rttm(path, {"r": [(2, 1, "a")]}),
        lambda path: io.write_scores(path, TRIALS, [1, np.inf]),
        lambda path: io.write_gmm(path, fastem.GaussianMixture()),
        lambda path: io.write_gmm(path, UBM.from_parameters([1], [[0]], [[1e-50]], "diag")),
    ],
)
def test_a_failed_write_leaves_the_old_file(write, tmp_path):
    (tmp_path / "old").write_text("precious")
    with pytest.raises(ValueError):
        write(tmp_path / "old")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_an_archive_can_be_rewritten_as_it_is_read(tmp_path):
    io.write_archive(path := tmp_path / "a.ark", {"a": [1.0], "b": [2.0]})
    io.write_archive(path, ((key, 2 * value) for key, value in io.read_archive(path)))
    assert archive(path) == [("a", 2), ("b", 4)]
