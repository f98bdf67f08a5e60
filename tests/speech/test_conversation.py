import tracemalloc

import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st
from shared_data import shared_path

import fastem
from benchmarks import scenes, talks
from benchmarks.scenes import RATE
from fastem.io import mfcc, read_audio, read_rttm, write_rttm
from fastem.io.audio import resample
from fastem.speech import Verifier, diarization_error_rate, diarize_audio, voice_graph, windows
from fastem.speech.recording import Recording


@pytest.fixture(scope="module")
def setting():
    """A verifier, and a conversation of a woman and a man who are new to it."""
    utterances, speakers = scenes.load_utterances(shared_path("an4/an4_8k.npz"))
    party = np.isin(speakers, np.unique(speakers)[[0, -1]])
    known = np.flatnonzero(~party)[::2]
    verifier = Verifier("ivector", n_components=32, rank=30, sample_rate=RATE)
    verifier.fit([utterances[i] for i in known], speakers[known])
    spoken = [utterances[i] for i in np.flatnonzero(party)]
    return verifier, *scenes.conversation(spoken, speakers[party], np.random.default_rng(0), 100)


def error(reference, turns):
    return diarization_error_rate(reference, turns, collar=0.25).rate


def test_from_audio_to_rttm(setting, tmp_path):
    verifier, samples, reference = setting
    write_rttm(tmp_path / "talk.rttm", {"talk": diarize_audio(samples, RATE, verifier)})
    turns = read_rttm(tmp_path / "talk.rttm")["talk"]
    assert {turn.speaker for turn in turns} == {"speaker0", "speaker1"}
    assert error(reference, turns) < 0.1


def test_scikit_learns_output_setting_changes_nothing(setting):
    sklearn, _ = pytest.importorskip("sklearn"), pytest.importorskip("pandas")
    verifier, samples = setting[0], setting[1][: 20 * RATE]
    with sklearn.config_context(transform_output="pandas"):
        turns = diarize_audio(samples, RATE, verifier)
        ivectors = verifier.embed([samples])
    assert turns == diarize_audio(samples, RATE, verifier)
    assert type(ivectors) is np.ndarray


def test_times_hold_at_another_rate_and_across_digital_silence(setting):
    verifier, samples, reference = setting
    gated = scipy.signal.resample_poly(samples, 22_050, RATE)
    gated[np.arange(len(gated)) % 22_050 < 4000] = 0
    segments = [turn[:2] for turn in reference[::-1]]
    turns = diarize_audio(gated, 22_050, verifier, segments=segments, n_speakers=2)
    assert error(reference, turns) < 0.1


@pytest.mark.parametrize("rate", [RATE, 16_000])
def test_ivectors_computed_in_pieces_are_those_of_the_whole(setting, monkeypatch, rate):
    verifier, samples = setting[0], scipy.signal.resample_poly(setting[1][: 12 * RATE], rate, RATE)
    monkeypatch.setattr(windows, "PIECE", 250)
    monkeypatch.setattr(windows, "WINDOWS_AT_ONCE", 5)
    arguments = verifier, verifier.plda_, Recording(samples, rate), np.ones(1200, bool)
    whole = mfcc(resample(samples, rate, RATE), RATE, 24, deltas=1)
    expected = windows.ivectors(*arguments, whole)[0]
    np.testing.assert_allclose(windows.ivectors(*arguments, None)[0], expected, atol=0.02)


def test_ivectors_need_no_copy_of_a_long_recording(setting):
    verifier, peaks = setting[0], []
    for seconds in 130, 400:
        recording = Recording(np.resize(setting[1], seconds * RATE), RATE)
        tracemalloc.start()
        windows.ivectors(verifier, verifier.plda_, recording, np.ones(100 * seconds, bool), None)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < (400 - 130) * RATE  # a byte for each further sample


def test_channels_of_opposite_phase_do_not_cancel_in_a_window():
    samples = np.random.default_rng(0).normal(0, 0.1, RATE)
    excerpt = Recording(np.c_[samples, -samples], RATE).excerpt(0, 100)
    np.testing.assert_allclose(excerpt, samples, rtol=1e-6)


def test_an_extractor_with_the_users_features(setting):
    verifier, samples, reference = setting
    models = verifier.extractor_, verifier.plda_
    features = mfcc(samples, RATE, 24, deltas=1)
    assert error(reference, diarize_audio(samples, RATE, *models, features=features[:-2])) < 0.1
    with pytest.raises(ValueError, match="takes 48 features, not 39"):
        diarize_audio(samples, RATE, *models)


@pytest.mark.parametrize("samples", [[], np.zeros(RATE), np.random.default_rng(0).random(RATE)])
def test_no_speech(setting, samples):
    assert diarize_audio(samples, RATE, setting[0], n_speakers=2) == []
    assert diarize_audio(samples, RATE) == diarize_audio(samples, RATE, np.stack) == []


def test_segments_of_digital_silence(setting):
    assert diarize_audio(np.zeros(RATE), RATE, setting[0], segments=[(0, 1)]) == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": Verifier()}, "ivector"),
        ({"model": fastem.TotalVariability(None, 2)}, "needs a plda"),
        ({"features": np.ones((50, 48))}, "about 100, but has 50"),
        ({"segments": [(0.5, 0.2)]}, "segments"),
        ({"segments": [(4000, 8000)]}, "seconds"),
        ({"n_speakers": 0}, "n_speakers"),
        ({"model": None, "speaker_penalty": 3}, "needs a model"),
        ({"model": None, "plda": fastem.PLDA()}, "needs a model"),
        ({"model": None, "features": np.ones((100, 48))}, "features go with"),
        ({"model": lambda sounds: np.ones((9, 4)), "segments": [(0, 1)]}, "model's embeddings"),
    ],
)
def test_bad_arguments(setting, changes, message):
    arguments = {"samples": np.zeros(RATE), "sample_rate": RATE, "model": setting[0]}
    with pytest.raises(ValueError, match=message):
        diarize_audio(**arguments | changes)


@pytest.mark.parametrize("name", ["panel", "telephone"])
def test_real_conversations_with_no_model_and_with_poor_ones(setting, name):
    audio = read_audio(shared_path(f"conversations/{name}.wav"))
    reference = read_rttm(shared_path("conversations/conversations.rttm"))[name]
    for model in None, setting[0], lambda sounds: np.ones((len(sounds), 4)):
        turns = diarize_audio(*audio, model, segments=[turn[:2] for turn in reference])
        assert diarization_error_rate(reference, turns, collar=0.25, skip_overlap=True).rate < 0.2


def test_one_speaker_gives_one():
    voices, rng = talks.load_voices(shared_path("an4").parent, 1), np.random.default_rng(0)
    for utterances in voices["an4"][:6] + voices["fsdd"][:2]:
        samples = talks.monologue(utterances, rng)[0]
        assert {turn.speaker for turn in diarize_audio(samples, RATE)} == {"speaker0"}


def test_several_speakers_beat_the_answer_one():
    party = talks.load_voices(shared_path("an4").parent, 1)["fsdd"][:4]
    samples, reference = talks.talk(party, np.random.default_rng(0), 150)
    single = diarize_audio(samples, RATE, max_speakers=1)
    assert error(reference, diarize_audio(samples, RATE)) < 2 / 3 * error(reference, single)


def test_a_long_recording_is_labelled_from_excerpts(setting, monkeypatch):
    _, samples, reference = setting
    monkeypatch.setattr(voice_graph, "MOST_BLOCKS", 150)
    assert error(reference, diarize_audio(samples, RATE)) < 0.15


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 800), st.integers(1, 4), st.sampled_from([0, 1]))
def test_turns_cover_the_segments_with_the_given_count(n_frames, count, noise):
    n_frames += 30 * (count - 1)
    samples = np.resize([1.0, -1], 80 * n_frames)
    samples += noise * np.random.default_rng(0).normal(size=len(samples))
    call = {"segments": [(0, n_frames / 100)], "n_speakers": count}
    turns = diarize_audio(samples, RATE, **call)
    assert len({turn.speaker for turn in turns}) == count
    assert [0, *(turn.end for turn in turns)] == [*(turn.start for turn in turns), n_frames / 100]


def test_a_function_from_windows_to_embeddings():
    rng = np.random.default_rng(0)
    pitches = np.repeat([300, 1100, 300, 2000], 8 * RATE)
    samples = (8000 * np.sin(2 * np.pi * np.cumsum(pitches) / RATE)).astype(np.int16)

    def embed(sounds):
        assert all(s.dtype == np.float32 and len(s) == 1.5 * RATE and s.max() < 1 for s in sounds)
        bands = (abs(np.fft.rfft(sounds))[:, :-1] ** 2).reshape(len(sounds), 30, -1).sum(axis=2)
        return bands / bands.sum(axis=1, keepdims=True) + rng.normal(0, 0.1, bands.shape)

    turns = diarize_audio(samples, RATE, embed, segments=[(0, 32)])
    assert [turn.speaker[-1] for turn in turns] == ["0", "1", "0", "2"]
    np.testing.assert_allclose([turn.end for turn in turns], [8, 16, 24, 32], atol=0.3)
