"""Audio is read to its end and undamaged, however it was encoded or joined."""

import os
import shutil
import struct
import subprocess
import threading

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

from fastem import io
from fastem.data import memory

soundfile = pytest.importorskip("soundfile")
ID3 = b"ID3\3\0\0\0\0\1\0" + b"\xff\xfb\x90\x00" * 32  # a picture can hold what looks like frames


def noise(n=16000, seed=0):
    return np.random.default_rng(seed).uniform(-0.3, 0.3, n)


@pytest.fixture
def encode(tmp_path):
    def encode(samples, kind, rate=16000, subtype=None):
        soundfile.write(tmp_path / "encoded", samples, rate, subtype, format=kind)
        return (tmp_path / "encoded").read_bytes()

    return encode


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "sound").write_bytes(content)
        return io.read_audio(tmp_path / "sound", **options)[0]

    return read


def without_xing(mp3):
    return mp3[mp3.index(mp3[:2], 40) :]


def test_blocks_leave_no_mark_on_an_mp3(encode, read, tmp_path, monkeypatch):
    monkeypatch.setattr(io.audio, "BLOCK", 5000)
    found = read(encode(np.sin(np.arange(40_000) / 5) / 2, "MP3"))
    assert_allclose(found, soundfile.read(tmp_path / "sound")[0], atol=1e-6)


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
@pytest.mark.parametrize("tag", [b"", ID3], ids=["plain", "tagged"])
def test_a_variable_bit_rate_with_no_count_of_frames(encode, read, rate, tag):
    mp3 = encode(np.r_[noise(4000), np.zeros(40_000), noise(4000)], "MP3", rate)
    delay = 576 + 529  # the encoder's and the decoder's, which only a Xing header takes off
    assert_allclose(read(tag + without_xing(mp3))[delay:][:48_000], read(mp3), atol=1e-6)


@pytest.mark.skipif(not shutil.which("lame"), reason="lame is not on PATH")
@pytest.mark.parametrize("options", ["-V4", "-V4 -p --tt Title --add-id3v2", "-b 128"])
def test_what_lame_writes_to_a_pipe(encode, read, options):
    wav = encode(np.outer(np.r_[noise(), np.zeros(90_000)], [1, 0.5]), "WAV", 44100)
    mp3 = subprocess.run(
        ["lame", *options.split(), "-", "-"], input=wav, capture_output=True
    ).stdout
    assert 106_000 <= len(read(mp3)) <= 106_000 + 3 * 1152


@pytest.mark.parametrize(
    ("kind", "subtype"), [("WAV", None), ("MP3", None), ("OGG", "VORBIS"), ("OGG", "OPUS")]
)
def test_joined_files(encode, read, kind, subtype):
    parts = [encode(noise(9000, seed), kind, subtype=subtype) for seed in range(3)]
    assert_array_equal(read(b"".join(parts)), np.concatenate(list(map(read, parts))))
    other = encode(np.outer(noise(4000), [1, 1]), kind, 8000, subtype)
    assert len(read(other + parts[0])) == 8000 + 9000


def test_joined_mp3_files_with_tags_and_without_counts(encode, read):
    first, second = (encode(noise(9000, seed), "MP3") for seed in range(2))
    for parts in [ID3 + first + b"TAG".ljust(128), ID3 + second], [first, without_xing(second)]:
        assert_array_equal(read(b"".join(parts)), np.concatenate(list(map(read, parts))))


def test_a_truncated_mp3(encode, read):
    with pytest.raises(ValueError, match=r"sound.*frames are missing"):
        read(encode(noise(), "MP3")[:-2000])


def test_a_truncated_wav_with_long_tags(encode, read):
    wav, tags = encode(noise(), "WAV"), (b"ICMT" + struct.pack("<I", 200) + b"x" * 200) * 40
    tagged = wav[8:36] + b"LIST" + struct.pack("<I", 4 + len(tags)) + b"INFO" + tags + wav[36:]
    tagged = b"RIFF" + struct.pack("<I", len(tagged)) + tagged
    assert_array_equal(read(tagged), read(wav))
    with pytest.raises(ValueError, match="truncated: 1,000 bytes"):
        read(tagged[:-1000])


@pytest.mark.parametrize(
    ("whole", "data"),
    [(0, 0), (36, 0), (32_036, 0), (32_036, 32_002), (32_080, 32_044), (2**32 - 1, 2**32 - 1)],
)
def test_a_wav_whose_length_is_unknown_or_a_little_over(encode, read, whole, data):
    wav = encode(noise(), "WAV")
    faulty = wav[:4] + struct.pack("<I", whole) + wav[8:40] + struct.pack("<I", data) + wav[44:]
    assert_array_equal(read(faulty), read(wav))


def test_tags_after_no_samples_are_not_samples(encode, read):
    wav = encode([], "WAV")
    assert not len(read(wav))
    assert not len(read(b"RIFF" + struct.pack("<I", 48) + wav[8:] + b"LIST\4\0\0\0INFO"))


def test_a_flac_of_unknown_length(encode, read):
    flac = encode(noise(), "FLAC")
    assert_array_equal(read(flac[:22] + bytes(4) + flac[26:]), read(flac))


def test_joined_flac_files_are_not_cut_short(encode, read):
    with pytest.raises(ValueError, match="cannot be read"):
        read(2 * encode(noise(), "FLAC"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_pipe(encode, read, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[flac := encode(noise(), "FLAC")]).start()
    assert_array_equal(io.read_audio(pipe)[0], read(flac))


def test_choosing_a_channel(encode, read, tmp_path):
    sides = np.float32([noise(seed=0), noise(seed=1)])
    wav = encode(sides.T, "WAV", subtype="FLOAT")
    assert_array_equal([read(wav, channel=0), read(wav, channel=1)], sides)
    assert_array_equal(io.read_audio(io.AudioChannel(tmp_path / "sound", 1))[0], sides[1])
    with pytest.raises(ValueError, match="no channel 2, only 2"):
        read(wav, channel=2)


def test_audio_that_unpacks_past_memory(encode, read, monkeypatch):
    monkeypatch.setattr(memory, "SURELY_FITS", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 1000)
    with pytest.raises(MemoryError, match=r"sound' is too long.*16,000 samples"):
        read(encode(np.zeros(16000), "FLAC"))


@pytest.mark.parametrize("n_rows", [2, 4])
def test_a_batch_of_signals_is_not_mixed_down(n_rows):
    batch = np.array([noise(seed=seed) for seed in range(n_rows)])
    with pytest.raises(ValueError, match=r"samples\.T"):
        io.mfcc(batch, 16000)
    assert_allclose(io.mfcc(batch.T, 16000), io.mfcc(batch.mean(axis=0), 16000), atol=1e-3)


@pytest.mark.parametrize("kind", ["AU", "W64"])
def test_joined_files_that_state_their_size(encode, read, kind):
    parts = [encode(noise(4000, seed), kind) for seed in range(3)]
    assert_array_equal(read(b"".join(parts)), np.concatenate(list(map(read, parts))))


def test_a_wav_whose_header_was_last_written_long_before_its_end(encode, read):
    whole, early = encode(noise(), "WAV"), encode(noise()[:1000], "WAV")
    assert_array_equal(read(early[:44] + whole[44:]), read(whole))
    for extra in (b"junk" * 100, bytes(9000), ID3 * 100, b"LIST\x28\x23\0\0" + b"a" * 9000):
        assert_array_equal(read(early + extra), read(early))


@pytest.mark.parametrize(("old", "new"), [(44100, 16000), (48000, 8000), (8001, 8000)])
def test_resampling_while_reading_leaves_no_seams(old, new, tmp_path, monkeypatch):
    monkeypatch.setattr("fastem.io.audio.BLOCK", 3001)
    monkeypatch.setattr("fastem.io.audio.RESAMPLED_AT_ONCE", 5000)
    samples = np.random.default_rng(0).normal(0, 0.1, 40_003).astype(np.float32)
    soundfile.write(path := tmp_path / "a.wav", samples, old, "FLOAT")
    expected = scipy.signal.resample_poly(samples, new, old)
    assert_allclose(io.read_audio(path, new)[0], expected, atol=1e-6)
