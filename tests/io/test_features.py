import kaldi_native_fbank
import numpy as np
import pytest
import soundfile

from fastem.io import mfcc, read_audio
from fastem.io.audio import standardised


def sound(rate=8000, seconds=1.0):
    t = np.arange(round(rate * seconds)) / rate
    rng = np.random.default_rng(0)
    tones = sum(np.sin(2 * np.pi * f * t + rng.uniform(0, 6)) for f in rng.uniform(50, 7000, 200))
    return tones * (1.2 + np.sin(20 * t)) / 200


@pytest.mark.parametrize("rate", [4000, 8000, 11025, 12000, 16000, 22050, 44100, 48000])
def test_frames_keep_to_the_clock(rate):
    samples = np.zeros(40 * rate, np.float32)
    samples[round(39.005 * rate)] = 1
    features = mfcc(samples, rate)
    assert features.shape == (4000, 39) and features.dtype == np.float32
    assert np.flatnonzero(features[:, 0] > features[:, 0].max() - 3).mean() == 3900


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * 1e-200,
        lambda x: x * 1e200,
        lambda x: (x * 2**31).astype(">i4"),
        lambda x: (x * 2**31 + 2**31).astype(np.uint32),
        lambda x: np.column_stack([x, x / 2, 0 * x]),
        lambda x: np.vstack([x, x]),
        list,
        lambda x: np.column_stack([x, -x]),
    ],
)
def test_gain_type_and_channels_do_not_matter(change):
    expected = mfcc(sound(), 8000, normalize=False)
    np.testing.assert_allclose(mfcc(change(sound()), 8000, normalize=False), expected, atol=0.01)


def test_high_rates_give_the_same_features():
    difference = mfcc(sound(44100), 44100) - mfcc(sound(16000), 16000)
    assert abs(difference).mean() < 0.05 * abs(mfcc(sound(16000), 16000)).mean()


@pytest.mark.parametrize("n", [0, 1, 39, 40, 199, 8000])
def test_short_and_silent_input(n):
    assert np.array_equal(mfcc(np.zeros(n), 8000), np.zeros(((n + 40) // 80, 39)))
    assert np.isfinite(mfcc(sound()[:n], 8000)).all()


def test_digital_silence_does_not_move_the_mean():
    padded = mfcc(np.pad(sound(), 80_000), 8000, deltas=0)
    assert abs(padded[1005:1095] - mfcc(sound(), 8000, deltas=0)[5:95]).max() < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, np.nan], 8000), r"samples\[1\] is nan"),
        ((["a"], 8000), "real numbers"),
        (([0, 1], 16), "sample_rate"),
        (([0, 1], 8000, 90), "mel bands"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        mfcc(*arguments)


def test_channels_of_opposite_phase_do_not_cancel(tmp_path):
    wave = sound() / abs(sound()).max()
    soundfile.write(tmp_path / "a.wav", np.column_stack([wave, -wave]), 8000, "FLOAT")
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav")[0], wave, atol=1e-6)


@pytest.mark.parametrize("rate", [6000, 8000, 16_000])
@pytest.mark.parametrize("seconds", [0.012, 4.321])
def test_agrees_with_kaldi_native_fbank(rate, seconds):
    samples = sound(rate, seconds) + np.random.default_rng(0).normal(0, 0.01, round(rate * seconds))
    options = kaldi_native_fbank.MfccOptions()
    frames = options.frame_opts
    frames.samp_freq, frames.dither, frames.snip_edges = rate, 0, False
    peer = kaldi_native_fbank.OnlineMfcc(options)
    peer.accept_waveform(rate, standardised(samples).tolist())
    peer.input_finished()
    expected = [peer.get_frame(t) for t in range(peer.num_frames_ready)]
    np.testing.assert_allclose(mfcc(samples, rate, deltas=0, normalize=False), expected, atol=1e-3)
