import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shared_data import shared_path

from fastem.io import read_rttm
from fastem.speech.der import diarization_error_rate


@st.composite
def conversations(draw):
    """Turns on a coarse grid, so that boundaries coincide. Nobody overlaps with themselves."""
    turns = []
    for speaker in range(draw(st.integers(0, 4))):
        steps = draw(st.lists(st.tuples(st.integers(0, 12), st.integers(1, 12)), max_size=4))
        times = np.cumsum(steps).reshape(-1, 2) / 4
        turns += [(start, end, f"s{speaker}") for start, end in times]
    return turns


@settings(max_examples=80, deadline=None, derandomize=True)
@given(conversations(), conversations(), st.sampled_from([0, 0.1, 0.25]), st.booleans())
def test_agrees_with_pyannote(reference, hypothesis, collar, skip_overlap):
    with warnings.catch_warnings(action="ignore"):
        from pyannote.core import Annotation, Segment
        from pyannote.metrics.diarization import DiarizationErrorRate

        sides = [
            Annotation.from_records((Segment(a, b), who, who) for a, b, who in turns)
            for turns in (reference, hypothesis)
        ]
        theirs = DiarizationErrorRate(2 * collar, skip_overlap)(*sides, detailed=True)
    ours = diarization_error_rate(reference, hypothesis, collar=collar, skip_overlap=skip_overlap)
    names = "missed detection", "false alarm", "confusion", "total", "diarization error rate"
    assert [ours.missed, ours.false_alarm, ours.confusion, ours.total, ours.rate] == pytest.approx(
        [theirs[name] for name in names], abs=1e-8
    )


@pytest.mark.parametrize(
    ("collar", "skip_overlap", "percent"),
    [(0.25, True, 7.06), (0.25, False, 17.27), (0, False, 26.28)],
)
def test_agrees_with_md_eval(collar, skip_overlap, percent):
    sides = [read_rttm(shared_path(f"vbx_es2005a/{name}.rttm")) for name in ("reference", "system")]
    errors = diarization_error_rate(*sides, collar=collar, skip_overlap=skip_overlap)
    assert 100 * float(errors) == pytest.approx(percent, abs=0.005)
    assert f"DER {percent}% (collar {collar:g} s" in str(errors)


def test_recordings_are_paired_apart_and_pooled_by_time():
    reference = {"a": [(0, 6, "x")], "b": [(0, 3, "x")], "c": [(0, 1, "x")]}
    errors = diarization_error_rate(reference, {"a": [(0, 6, 1)], "b": [(0, 3, 2)]})
    assert (errors.missed, errors.confusion, errors.rate) == (1, 0, 0.1)


def test_a_speaker_counts_once_at_a_time():
    errors = diarization_error_rate([(0, 3, "x"), (1, 4, "x")], [(0, 4, "y"), (0, 4, "y")])
    assert (errors.total, errors.rate) == (4, 0)


def test_rounding_leaves_no_sliver_between_collars():
    reference = [(0.1 * i, 0.1 * i + 0.2, i) for i in range(0, 60, 2)]
    assert diarization_error_rate(reference, [], collar=0.1).rate == 0


@pytest.mark.parametrize(
    ("reference", "hypothesis", "message"),
    [
        ([(2, 1, "x")], [], "duration of reference"),
        ([], [(0, np.nan, "x")], "hypothesis must be finite"),
        ([(0, 1)], [], "start, end, speaker"),
        ({"a": []}, {"b": []}, "recording 'b'"),
        ({"a": []}, [], "both be"),
    ],
)
def test_bad_turns(reference, hypothesis, message):
    with pytest.raises(ValueError, match=message):
        diarization_error_rate(reference, hypothesis)
