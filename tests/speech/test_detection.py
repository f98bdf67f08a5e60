import tracemalloc

import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st
from shared_data import shared_path

from benchmarks import scenes
from benchmarks.scenes import RATE
from benchmarks.speech_turns import meeting_errors
from fastem.io.features import framed
from fastem.speech import Detection, detect_speech, voicing


def babble(seconds):
    """Four syllables a second, on a pitch that glides."""
    time = np.arange(round(seconds * RATE)) / RATE
    phase = 2 * np.pi * np.cumsum(140 + 30 * np.sin(9 * time)) / RATE
    return np.sin(4 * np.pi * time) ** 2 * sum(np.sin(k * phase) / k for k in range(1, 20))


def recording(spans, seconds, noise=0.01):
    samples = noise * np.random.default_rng(0).normal(size=round(seconds * RATE))
    for start, end in spans:
        samples[round(start * RATE) : round(end * RATE)] += babble(end - start)
    return samples


SPANS = [(1, 3), (4.5, 5), (7, 8)]
SAMPLES = recording(SPANS, 9)


@pytest.fixture(scope="module")
def digits():
    return scenes.load_utterances(shared_path("fsdd/fsdd.npz"))[0][1::2]


def test_meetings():
    assert meeting_errors(shared_path("ami_excerpts")).sum() < 0.11  # WebRTC's best is 0.216


@pytest.mark.parametrize("noise", [None, *scenes.NOISES])
@pytest.mark.parametrize("share", [0.3, 1])
def test_speech_in_noise(digits, noise, share):
    samples, truth = scenes.scene(digits, noise, 15, share, np.random.default_rng(2), 20)
    assert np.mean(detect_speech(samples, RATE).is_speech != truth) < 0.1


@pytest.mark.parametrize("noise", scenes.NOISES)
def test_noise_alone(noise):
    samples = scenes.NOISES[noise](20 * RATE, np.random.default_rng(2))
    assert detect_speech(samples, RATE).is_speech.mean() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_crackle_of_the_last_bit(seed):
    samples = np.rint(np.random.default_rng(seed).normal(0, 0.18, 20 * RATE)).astype(np.int16)
    assert detect_speech(samples, RATE).is_speech.mean() < 0.02


def test_notes_under_hiss():
    rng = np.random.default_rng(3)
    notes = scenes.music(20 * RATE, rng)
    samples = notes + rng.normal(0, 0.2 * notes.std(), len(notes))
    assert detect_speech(samples, RATE).is_speech.mean() < 0.05


@pytest.mark.parametrize("value", [0, 128])
@pytest.mark.parametrize("n_frames", [0, 1, 500])
def test_digital_silence(value, n_frames):
    found = detect_speech(np.full(160 * n_frames, value, np.uint8), 16_000)
    assert found.segments.shape == (0, 2)
    assert found.scores.tolist() == [-10] * n_frames


@pytest.mark.parametrize("noise", [0, 0.01, 0.1])
def test_segments(noise):
    found = detect_speech(recording(SPANS, 9, noise), RATE)
    np.testing.assert_allclose(found.segments, SPANS, atol=0.1)
    inside = np.any([(a < found.times) & (found.times < b) for a, b in found.segments], axis=0)
    assert (found.is_speech == inside).all()
    assert found.scores[inside].mean() > 5 > -5 > found.scores[~inside].mean()


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("pause", [0.2, 0.3, 0.5])
def test_a_pause_longer_than_min_pause_ends_a_segment(noise, pause):
    spans = [(0.2, 2.2), (2.2 + pause, 4.2 + pause)]
    samples = recording(spans, 4.4 + pause, noise)
    found = detect_speech(samples, RATE, min_pause=0.1, padding=0)
    np.testing.assert_allclose(found.segments, spans, atol=0.05)


def test_a_low_threshold_does_not_take_in_silence():
    found = detect_speech(recording(SPANS, 9, 0), RATE, threshold=0.001)
    np.testing.assert_allclose(found.segments, SPANS, atol=0.1)


def test_a_short_word_by_itself():
    found = detect_speech(recording([(4, 4.25)], 9), RATE)
    np.testing.assert_allclose(found.segments, [(4, 4.25)], atol=0.1)


def test_noise_between_digital_silences_is_not_speech():
    samples = np.r_[np.zeros(5 * RATE), SAMPLES, np.zeros(5 * RATE)]
    np.testing.assert_allclose(detect_speech(samples, RATE).segments - 5, SPANS, atol=0.1)


@pytest.mark.parametrize(
    "changed",
    [
        SAMPLES * 1e-200,
        SAMPLES * -1e200,
        SAMPLES + 50,
        (SAMPLES * 10_000).astype(np.int16),
        np.column_stack([SAMPLES, np.zeros_like(SAMPLES)]),
    ],
)
def test_gain_offset_and_format_do_not_matter(changed):
    expected = detect_speech(SAMPLES, RATE).segments
    np.testing.assert_allclose(detect_speech(changed, RATE).segments, expected, atol=0.011)


@pytest.mark.parametrize("rate", [6000, 11_025, 16_000, 22_050, 44_100, 96_000])
def test_rates(rate):
    found = detect_speech(scipy.signal.resample_poly(SAMPLES, rate, RATE), rate)
    assert len(found.scores) == 900
    np.testing.assert_allclose(found.segments, SPANS, atol=0.1)


def test_pieces_join_without_seams_and_follow_the_gain():
    spans = [(10, 12), (28, 33), (59, 61), (88, 90)]
    samples = recording(spans, 90) * np.geomspace(1, 1e-3, 90 * RATE)
    np.testing.assert_allclose(detect_speech(samples, RATE).segments, spans, atol=0.1)


def test_min_pause_and_padding():
    joined = detect_speech(SAMPLES, RATE, min_pause=1.7).segments
    np.testing.assert_allclose(joined, [(1, 5), (7, 8)], atol=0.1)
    padded = detect_speech(SAMPLES, RATE, min_pause=0, padding=1e30).segments
    assert padded.tolist() == [[0, 9]]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 4000), st.integers(0, 2000), st.integers(0, 2000))
def test_any_short_clip(n_samples, offset, n_zeros):
    samples = np.r_[np.zeros(n_zeros), babble(1)[offset : offset + n_samples]]
    found = detect_speech(samples, RATE)
    assert len(found.scores) == (len(samples) + 40) // 80
    assert (abs(found.scores) <= 10).all()
    assert (np.diff(np.r_[0, found.segments.ravel(), len(samples) / RATE]) >= 0).all()
    assert len(found.segments) == 1 or n_samples < 3000


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"samples": [0, np.nan]}, r"samples\[1\] is nan"),
        ({"samples": "talk.wav"}, "real numbers"),
        ({"sample_rate": 16}, "sample_rate"),
        ({"min_pause": -1}, "min_pause"),
        ({"padding": np.inf}, "padding"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(ValueError, match=message):
        detect_speech(**{"samples": SAMPLES, "sample_rate": RATE, **changes})


def test_a_lower_threshold_finds_more(digits):
    samples = scenes.scene(digits, "rustles", 5, 0.3, np.random.default_rng(0), 20)[0]
    found = [detect_speech(samples, RATE, threshold=p).is_speech for p in (0.01, 0.5, 0.99, 1)]
    shares = np.mean(found, axis=1)
    assert shares[0] > shares[1] > shares[2] > shares[3] == 0


def test_voices_from_the_next_room_do_not_count():
    samples = recording([(1, 3)], 9, 1e-4) + 0.01 * recording([(6, 8)], 9, 0)
    np.testing.assert_allclose(detect_speech(samples, RATE).segments, [(1, 3)], atol=0.1)


def test_probabilities_from_elsewhere():
    probabilities = np.repeat([0.01, 0.9, 0.1, 0.7, 0.01], [50, 50, 10, 40, 50])
    found = Detection.from_probabilities(probabilities, 0.04, padding=0)
    assert found.segments.tolist() == [[2, 6]]
    strict = Detection.from_probabilities(probabilities, 0.04, threshold=0.8, padding=0)
    assert strict.segments.tolist() == [[2, 4]]
    assert Detection.from_probabilities([]).segments.shape == (0, 2)
    with pytest.raises(ValueError, match="from 0 to 1"):
        Detection.from_probabilities([-3.0, 2.0])


def test_memory_does_not_follow_the_samples():
    samples = np.tile((SAMPLES * 5000).astype(np.int16).repeat(2), 70)
    detect_speech(samples[:50_000], 2 * RATE)
    tracemalloc.start()
    found = detect_speech(samples, 2 * RATE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found.segments) == 70 * len(SPANS)
    assert peak < samples.nbytes


@pytest.mark.parametrize("n_frames", [1, 16, 77, 200])
def test_the_ripple_against_numpy(n_frames):
    frames = framed(SAMPLES.astype(np.float32), 20, n_frames, 160, 400)
    power = abs(np.fft.rfft(frames * np.hanning(400), 512)[:, :128]) ** 2
    smooth = scipy.ndimage.uniform_filter1d(power, 7, axis=0, mode="constant")
    background = scipy.ndimage.grey_opening(smooth, (75, 1), mode="constant")
    levels = np.log1p(power / np.maximum(background, 1e-3 * power.mean(axis=1, keepdims=True)))
    expected = levels - scipy.ndimage.uniform_filter1d(levels, 15, axis=1)
    np.testing.assert_allclose(voicing._ripple(frames, RATE).T, expected, atol=2e-3)
