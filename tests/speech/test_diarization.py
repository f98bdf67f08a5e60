import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp
from shared_data import shared_path

import fastem
from fastem.io import Turn, read_rttm
from fastem.speech.der import diarization_error_rate
from fastem.speech.diarization import Diarization, diarize
from fastem.speech.neighbours import mixing

PSI = np.linspace(8, 2, 24)
PLDA = fastem.PLDA.from_diagonal(np.zeros(24), np.eye(24), PSI)


def conversation(n_speakers, n_turns, seed=0):
    """Embeddings and their speakers, who first appear in order."""
    rng = np.random.default_rng(seed)
    order = np.r_[np.arange(n_speakers), rng.integers(n_speakers, size=n_turns - n_speakers)]
    labels = np.repeat(order, rng.integers(20, 40, n_turns))
    voices = rng.normal(size=(n_speakers, 24)) * np.sqrt(PSI)
    return voices[labels] + rng.normal(size=(len(labels), 24)), labels


@pytest.fixture(scope="module")
def meeting():
    expected = dict(np.load(shared_path("vbx_es2005a/expected.npz")))
    windows = np.loadtxt(shared_path("vbx_es2005a/ES2005a.seg"), usecols=(2, 3))
    reference = read_rttm(shared_path("vbx_es2005a/reference.rttm"))["ES2005a"]

    def percent(result):
        turns = result.turns(windows)
        return 100 * diarization_error_rate(reference, turns, collar=0.25, skip_overlap=True).rate

    return expected, fastem.io.read_plda(shared_path("vbx_es2005a/plda")), percent


def test_reproduces_vbx_from_its_start(meeting):
    expected, plda, percent = meeting
    result = diarize(expected["x"], plda, labels_init=expected["ahc_labels"])
    np.testing.assert_allclose(result.history, expected["elbo"][: len(result.history)], rtol=1e-7)
    assert result.history[-1] == pytest.approx(expected["elbo"][-1], rel=1e-7)
    assert len(set(zip(result.labels, expected["labels"], strict=True))) == result.n_speakers == 5
    assert percent(result) == pytest.approx(7.06, abs=0.005)


def test_default_start_is_no_worse_than_vbx(meeting):
    expected, plda, percent = meeting
    assert percent(diarize(expected["x"], plda)) <= 7.06


def test_no_plda_on_a_meeting(meeting):
    expected, _, percent = meeting
    assert percent(diarize(expected["x"])) <= 10


@pytest.mark.parametrize(("n_speakers", "n_turns"), [(1, 2), (1, 20), (2, 4), (7, 40)])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_no_plda(n_speakers, n_turns, scale):
    X, labels = conversation(n_speakers, n_turns)
    assert np.mean(diarize(scale * X).labels == labels) > 0.99


@pytest.mark.parametrize("X", [np.zeros((50, 4)), np.ones((50, 4)), np.ones((1, 1))])
def test_no_plda_and_no_variation(X):
    assert diarize(X).n_speakers == 1


def test_mixing_is_1_for_a_random_split_and_0_across_a_gap():
    points = np.random.default_rng(0).normal(size=(400, 8))
    rare, common = np.arange(0, 400, 5), np.flatnonzero(np.arange(400) % 5)
    assert mixing(points, rare, common, 0) == pytest.approx(1, abs=0.1)
    points[rare] += 10
    assert mixing(points, rare, common, 0) == 0


def test_repeating_a_recording_adds_no_speakers(meeting):
    expected, plda, _ = meeting
    once, repeated = (diarize(np.tile(expected["x"], (n, 1)), plda) for n in (1, 12))
    assert repeated.n_speakers == once.n_speakers
    assert np.mean(repeated.labels == np.tile(once.labels, 12)) > 0.97


def test_voices_that_share_a_room_stay_apart():
    X, labels = conversation(4, 20)
    assert np.mean(diarize(X + 2 * np.sqrt(PSI), PLDA).labels == labels) > 0.99


@pytest.mark.parametrize("scale", [0.5, 1, 2])
def test_a_drifting_voice_is_one_at_any_scale(scale):
    X, labels = conversation(2, 60)
    X[np.arange(len(X)) // 200 % 2 == 0] += 0.8
    assert np.mean(diarize(scale * X, PLDA).labels == labels) > 0.99


def test_bound_of_one_speaker_is_the_evidence():
    X = conversation(1, 1)[0]
    result = diarize(X, PLDA, n_speakers=1, acoustic_scale=1, speaker_penalty=1)
    assert result.history[-1] == pytest.approx(PLDA.log_marginal(X), rel=1e-12)


def test_bound_lies_under_the_enumerated_evidence():
    X = conversation(2, 2)[0][[0, 1, 2, -3, -2, -1]]
    plain = {"acoustic_scale": 1, "speaker_penalty": 1, "loop_probability": 0}
    result = diarize(X, PLDA, labels_init=[0, 0, 0, 1, 1, 1], **plain)
    paths = map(np.array, itertools.product([0, 1], repeat=6))
    terms = [sum(PLDA.log_marginal(X[path == s]) for s in set(path)) for path in paths]
    # The bound holds one of the two ways to name the speakers.
    assert result.history[-1] == pytest.approx(logsumexp(terms) - 7 * np.log(2), abs=1e-3)


@pytest.mark.parametrize(("n_speakers", "n_turns"), [(1, 20), (2, 10), (5, 40), (40, 300)])
def test_finds_the_speakers(n_speakers, n_turns):
    X, labels = conversation(n_speakers, n_turns)
    result = diarize(X, PLDA)
    assert result.n_speakers == n_speakers
    assert np.mean(result.labels == labels) > 0.995
    assert (np.diff(result.history) > -1e-6).all()


def test_long_recording_keeps_a_brief_speaker_and_makes_no_square_matrix():
    X, labels = conversation(4, 500)
    X[7000:7040], labels[7000:7040] = conversation(1, 2, seed=1)[0][:40], 4
    # Voices drift from turn to turn, which this much evidence would take for more speakers.
    X += 0.4 * np.random.default_rng(0).normal(size=(6, 24))[np.arange(len(X)) // 100 % 6]
    tracemalloc.start()
    result = diarize(X, PLDA)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.n_speakers == 5
    assert np.mean(result.labels == labels) > 0.995
    assert peak < len(X) ** 2 / 4


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 150), st.integers(1, 6), st.integers(0, 2), st.booleans())
def test_bounds_hold(n, least, slack, is_constant):
    X = conversation(4, 8)[0][: max(n, least)] * (not is_constant)
    result = diarize(X, PLDA, min_speakers=least, max_speakers=least + slack)
    assert least <= result.n_speakers <= least + slack
    assert list(dict.fromkeys(result.labels)) == list(range(result.n_speakers))
    np.testing.assert_allclose(result.posteriors.sum(axis=1), 1)


def test_a_known_number_separates_speakers_that_the_evidence_would_not():
    X, labels = conversation(2, 4)
    assert diarize(X, PLDA, speaker_penalty=4000).n_speakers == 1
    assert np.mean(diarize(X, PLDA, speaker_penalty=4000, n_speakers=2).labels == labels) > 0.98


def test_too_low_a_bound_merges_whole_speakers():
    X, labels = conversation(5, 40)
    table = np.zeros((5, 3))
    np.add.at(table, (labels, diarize(X, PLDA, max_speakers=3).labels), 1)
    assert table.max(axis=1).sum() > 0.99 * len(X)


def test_one_embedding_or_none():
    assert diarize(np.ones((1, 24)), PLDA).turns([[1, 2]]) == [Turn(1, 2, "speaker0")]
    for nothing in ([], np.zeros((0, 24))):
        result = diarize(nothing, PLDA, n_speakers=2)
        assert (result.n_speakers, len(result.labels), result.turns([])) == (0, 0, [])


def test_turns_meet_halfway_and_keep_gaps():
    result = Diarization(np.array([0, 0, 1, 1]), np.eye(2)[[0, 0, 1, 1]], np.zeros(0))
    turns = result.turns([[0, 2], [1, 3], [2, 4], [5, 6]])
    assert turns == [(0, 2.5, "speaker0"), (2.5, 4, "speaker1"), (5, 6, "speaker1")]
    with pytest.raises(ValueError, match=r"in order of time.*windows\[2, 0\]"):
        result.turns([[0, 2], [2, 4], [1, 3], [5, 6]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"embeddings": np.ones(24)}, "shape"),
        ({"embeddings": np.ones((3, 5))}, "5 features"),
        ({"embeddings": np.full((3, 24), np.nan)}, "NaN|missing"),
        ({"plda": "plda.npz"}, "fastem.PLDA"),
        ({"n_speakers": 4}, "too few"),
        ({"n_speakers": 0}, "at least 1"),
        ({"n_speakers": 1000}, "at most 256"),
        ({"min_speakers": 3, "max_speakers": 2}, "No number"),
        ({"loop_probability": 2}, "loop_probability"),
        ({"labels_init": [0]}, "labels_init"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(ValueError, match=message):
        diarize(**{"embeddings": np.ones((3, 24)), "plda": PLDA, **changes})
