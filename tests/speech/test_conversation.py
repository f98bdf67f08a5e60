import numpy as np
import pytest
import scipy.signal
from shared_data import shared_path

import fastem
from benchmarks import scenes
from benchmarks.scenes import RATE
from fastem.io import mfcc, read_rttm, write_rttm
from fastem.speech import Verifier, diarization_error_rate, diarize_audio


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


def test_times_hold_at_another_rate_and_across_digital_silence(setting):
    verifier, samples, reference = setting
    gated = scipy.signal.resample_poly(samples, 22_050, RATE)
    gated[np.arange(len(gated)) % 22_050 < 4000] = 0
    segments = [turn[:2] for turn in reference[::-1]]
    turns = diarize_audio(gated, 22_050, verifier, segments=segments, n_speakers=2)
    assert error(reference, turns) < 0.1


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
    ],
)
def test_bad_arguments(setting, changes, message):
    arguments = {"samples": np.zeros(RATE), "sample_rate": RATE, "model": setting[0]}
    with pytest.raises(ValueError, match=message):
        diarize_audio(**arguments | changes)
