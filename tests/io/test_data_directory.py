"""A Kaldi data directory gives each utterance's audio, words and speaker."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastem import io

soundfile = pytest.importorskip("soundfile")
SIDES = np.random.default_rng(0).uniform(-1, 1, (2, 8000)).astype(np.float32)


@pytest.fixture
def folder(tmp_path):
    def folder(**files):
        soundfile.write(tmp_path / "call.wav", SIDES.T, 8000, "FLOAT")
        soundfile.write(tmp_path / "solo.wav", SIDES[0], 8000, "FLOAT")
        for name, text in {"wav.scp": "call call.wav\nsolo solo.wav\n", **files}.items():
            (tmp_path / name).write_text(text)
        return io.read_data_directory(tmp_path)

    return folder


def test_without_segments_each_recording_is_an_utterance(folder):
    data = folder()
    assert (len(data), data.transcripts, data.speakers) == (2, None, None)
    assert_array_equal([samples for _, (samples, _) in data.audio(channel=0)], SIDES[[0, 0]])
    assert [(len(x), rate) for _, (x, rate) in data.audio(16000)] == [(16000, 16000)] * 2


def test_segments_words_and_speakers(folder):
    data = folder(
        segments="a call 0.25 0.5 1\nb solo 0.5 -1\nc call 0.75 1.2 1\nd call 0 0.1 0\n",
        text="d\nc see  you\nb bye\na hello\nunused word\n",
        utt2spk="a ann\nb bob\nc ann\nd bob\n",
    )
    audio = dict(data.audio())
    assert list(audio) == list(data.transcripts) == list(data.speakers) == ["a", "c", "b", "d"]
    assert list(data.transcripts.values()) == ["hello", "see you", "bye", ""]
    assert_array_equal(audio["a"][0], SIDES[1, 2000:4000])
    assert_array_equal(audio["b"][0], SIDES[0, 4000:])
    assert_array_equal(audio["c"][0], SIDES[1, 6000:])
    assert_array_equal(audio["d"][0], SIDES[0, :800])


def test_a_segment_keeps_its_channel_beside_its_three_fields(folder):
    segment = folder(segments="a call 0.25 0.5 1").segments["a"]
    assert segment == ("call", 0.25, 0.5)
    assert pickle.loads(pickle.dumps(segment)).channel == segment._replace(end=1).channel == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"segments": "a other 0 1"}, r"wav\.scp' has no line for 'other'"),
        ({"text": "call hello"}, "text' has no line for 'solo'"),
        ({"segments": "a call 0 1.6"}, "'a' runs from 0 to 1.6 s.*lasts 1 s"),
        ({"segments": "a call 0 1 A"}, "channel must be a number"),
        ({"segments": "a solo 0 1 1"}, "no channel 1"),
    ],
)
def test_lists_that_disagree(folder, files, message):
    with pytest.raises(ValueError, match=message):
        list(folder(**files).audio())
