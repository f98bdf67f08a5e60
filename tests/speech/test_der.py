import re
import shutil
import subprocess
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shared_data import shared_path

from fastem.io import read_rttm, read_uem
from fastem.speech.der import diarization_error_rate

UEMS = st.sampled_from([None, [(1, 6)], [(0, 2.1), (4, 30)]])
MD_EVAL = shutil.which("md-eval.pl") or shutil.which("/usr/lib/sctk/bin/md-eval.pl")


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
@given(conversations(), conversations(), st.sampled_from([0, 0.1, 0.25]), st.booleans(), UEMS)
def test_agrees_with_pyannote(reference, hypothesis, collar, skip_overlap, uem):
    with warnings.catch_warnings(action="ignore"):
        from pyannote.core import Annotation, Segment, Timeline
        from pyannote.metrics.diarization import DiarizationErrorRate

        sides = [
            Annotation.from_records((Segment(a, b), who, who) for a, b, who in turns)
            for turns in (reference, hypothesis)
        ]
        regions = uem and Timeline([Segment(*span) for span in uem])
        theirs = DiarizationErrorRate(2 * collar, skip_overlap)(*sides, uem=regions, detailed=True)
    rules = {"collar": collar, "skip_overlap": skip_overlap, "uem": uem}
    ours = diarization_error_rate(reference, hypothesis, **rules)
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


def rttm(path, lines):
    """Write and read lines of (type, channel, start, end, speaker)."""
    subtypes = {"LEXEME": "word lex", "NON-LEX": "<NA> laugh"}
    path.write_text(
        "".join(
            f"{kind} r {channel} {a:.4f} {b - a:.4f} {subtypes.get(kind, '<NA> <NA>')} {who} <NA>\n"
            for kind, channel, a, b, who in lines
        )
    )
    return read_rttm(path)


@pytest.mark.skipif(not MD_EVAL, reason="NIST's md-eval.pl is not installed")
@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_md_eval_itself(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def lines(kind, who, n):
        times = {channel: np.sort(rng.uniform(0, 60, 2 * n)).round(4) for channel in "AB"}
        return [(kind, c, *span, who) for c in times for span in times[c].reshape(-1, 2)]

    truth = [*lines("SPEAKER", "a", 8), *lines("SPEAKER", "b", 8), *lines("NOSCORE", "<NA>", 1)]
    truth += [*lines("LEXEME", "a", 9), *lines("NON-LEX", "a", 1)]
    truth += [("SPEAKER", channel, 61, 62, "c") for channel in "AB"]
    guess = [line for who in "xyz" for line in lines("SPEAKER", who, 6)]
    sides = rttm(tmp_path / "ref", truth), rttm(tmp_path / "sys", guess)
    (tmp_path / "uem").write_text("; scored\nr a 0 20\nr a 25 70\nr b 5 50\n")
    collar, skip_overlap, uem = seed % 3 / 4, seed % 2, seed % 4 > 1 and tmp_path / "uem"
    options = ["-c", str(collar), *["-1"] * skip_overlap, *["-u", uem] * bool(uem)]
    report = subprocess.check_output([MD_EVAL, "-r", "ref", "-s", "sys", *options], cwd=tmp_path)
    names = "MISSED SPEAKER", "FALARM SPEAKER", "SPEAKER ERROR", "SCORED SPEAKER"
    theirs = [float(re.search(rf"{name} TIME = *(\S+)", report.decode())[1]) for name in names]
    rules = {"collar": collar, "skip_overlap": skip_overlap, "uem": read_uem(uem) if uem else None}
    ours = diarization_error_rate(*sides, **rules, convention="md-eval")
    found = [ours.missed, ours.false_alarm, ours.confusion, ours.total]
    assert found == pytest.approx(theirs, abs=0.006)


def test_md_eval_pairs_speakers_before_it_takes_off_the_collars():
    reference = [(0, 2, "a"), *[(t, t + 0.5, "b") for t in range(3, 9)]]
    for convention, confusion in ("pyannote", 0), ("md-eval", 1.5):
        rules = {"collar": 0.25, "convention": convention}
        assert diarization_error_rate(reference, [(0, 9, "x")], **rules).confusion == confusion


def test_md_eval_obeys_channels_marks_and_the_extent_of_the_reference(tmp_path):
    truth = [("SPEAKER", 1, 1, 9, "a"), ("SPEAKER", 2, 0, 4, "b"), ("NOSCORE", 1, 2, 3, "<NA>")]
    truth += [("NON-LEX", 1, 5, 6, "a"), ("LEXEME", 1, 6.25, 7, "a")]
    reference = rttm(tmp_path / "ref", truth)
    hypothesis = rttm(tmp_path / "sys", [("SPEAKER", 1, 0, 12, "x"), ("SPEAKER", 2, 0, 4, "x")])
    errors = diarization_error_rate(reference, hypothesis, convention="md-eval")
    assert (errors.rate, errors.total) == (0, 8 - 1 - 1.75 + 4)
    assert diarization_error_rate(reference, hypothesis).total == 12
    with pytest.raises(ValueError, match="no channel"):
        diarization_error_rate(reference, {"r": [(0, 1, "x")]}, convention="md-eval")
    with pytest.raises(ValueError, match="recording 'r'; uem has not"):
        diarization_error_rate(reference, hypothesis, uem={"q": [(0, 1)]})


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
