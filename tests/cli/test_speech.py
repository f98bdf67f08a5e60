"""The speech commands, against Kaldi's scores and the library."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import soundfile
from numpy.testing import assert_allclose
from shared_data import shared_path

import fastem
from fastem import io, speech

RATE = 8000


def voice(speaker, seconds, rng):
    """Syllables of a gliding sawtooth through two resonances, which differ by speaker."""
    syllables = []
    for _ in range(round(4 * seconds)):
        pitch = (100 + 25 * speaker) * np.linspace(*rng.permutation([0.9, 1.1]), RATE // 4)
        sound = np.cumsum(pitch / RATE) % 1 - 0.5 + rng.normal(0, 0.005, RATE // 4)
        for formant in np.array([(500, 1500), (300, 2100), (700, 1100)])[rng.integers(3)]:
            peak = scipy.signal.iirpeak(formant * (0.8 + 0.12 * speaker), 5, RATE)
            sound = sound + 4 * scipy.signal.lfilter(*peak, sound)
        syllables.append(0.3 * sound / abs(sound).max() * np.hanning(len(sound)) ** 0.5)
    return np.concatenate(syllables)


@pytest.fixture
def corpus(run):
    """Six speakers of four recordings each, in a folder, with their list and every trial."""
    rng, keys = np.random.default_rng(0), {}
    for speaker in range(6):
        Path(f"audio/s{speaker}").mkdir(parents=True)
        for take in range(4):
            keys[key := f"s{speaker}/{take}.wav"] = f"s{speaker}"
            soundfile.write(f"audio/{key}", voice(speaker, 3, rng), RATE)
    Path("utt2spk").write_text("".join(map("{} {}\n".format, keys, keys.values())))
    pairs = [(a, b) for a in keys for b in keys if a < b]
    Path("trials").write_text("".join(f"{keys[a] == keys[b]:d} {a} {b}\n" for a, b in pairs))
    return keys


@pytest.fixture
def embeddings(run):
    """Five vectors of each of forty speakers, as a table; and a PLDA from them."""
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(0, 3, (40, 8)), 5, axis=0) + rng.normal(size=(200, 8))
    frame = pd.DataFrame(X).add_prefix("e").assign(who=np.repeat(np.arange(40), 5))
    frame.to_csv("train.csv", index=False)
    run("fit plda train.csv --speaker who -o plda.npz")
    return X


def test_verify_gives_kaldi_s_scores(run):
    for file in shared_path("librispeech_kaldi").iterdir():
        Path(file.name).write_bytes(file.read_bytes())
    line = "verify plda --enrol enroll.ivector.ark --test test1s.ivector.ark --trials trials"
    run(f"{line} --num-utts enroll.num_utts -o found")
    trials = io.read_trials("trials")
    assert_allclose(
        *(io.read_scores(path, trials) for path in ("found", "scores.test1s")), atol=1e-3
    )
    assert "EER 2.86%" in run.err


def test_verify_embeddings(run, embeddings):
    X = embeddings
    io.write_archive("all.ark", {f"u{index}": row for index, row in enumerate(X[:7])})
    np.save("test.npy", X[3:7])
    Path("spk2utt").write_text("=ann u0 u1 u2\nbo u5\n")
    sides = "--enrol all.ark --spk2utt spk2utt --test test.npy"
    expected = fastem.load("plda.npz").llr([X[:3], X[5]], X[3:7]).ravel()
    lines = [line.split() for line in run(f"verify plda.npz {sides}").splitlines()]
    assert lines[1][:2] == ["=ann", "test-1"]
    assert_allclose([float(line[2]) for line in lines], expected, 1e-6)
    run(f"verify plda.npz {sides} -o scores.csv")
    assert_allclose(pd.read_csv("scores.csv").score, expected)
    assert pd.read_csv("scores.csv").enrol[0] == "'=ann"

    run("fit verifier train.csv --speaker who --method plda -o v.npz")
    model = speech.Verifier("plda").fit(X, np.repeat(np.arange(40), 5))
    run(f"verify v.npz {sides} -o scores.npy")
    assert_allclose(np.load("scores.npy"), model.score([X[:3], X[5]], X[3:7]).ravel(), 1e-5)

    Path("trials").write_text("u0 u9\n")
    run.refuses("verify plda.npz --enrol all.ark --trials trials", "'u9'")
    run.refuses("verify plda.npz --enrol all.ark all.ark", "Two inputs have the key 'u0'")


def test_verify_and_calibrate_from_audio(run, corpus):
    run("fit verifier audio -k 4 -o v.npz")
    run("verify v.npz --enrol audio --trials trials -o scores")
    trials = io.read_trials("trials")
    scores = io.read_scores("scores", trials)
    files = {key: f"audio/{key}" for key in corpus}
    model = speech.Verifier(n_components=4).fit(list(files.values()))
    assert_allclose(scores, speech.score_trials(model, files, files, trials), 1e-5)
    lone = run("verify v.npz --enrol audio/s0/0.wav --test audio/s0/1.wav").split()
    assert (lone[:2], float(lone[2])) == (["0", "1"], pytest.approx(scores[0], 1e-5))

    run("calibrate v.npz --enrol audio --trials trials -o calibrated.npz")
    run("verify calibrated.npz --enrol audio --trials trials -o llrs")
    calibration = speech.Calibration.from_scores(scores, trials.is_target)
    assert_allclose(io.read_scores("llrs", trials), calibration(scores), 1e-3, 1e-3)
    run.refuses("fit verifier audio --method ivector -o v.npz", "--utt2spk", 2)
    run.refuses("verify v.npz --enrol audio -o audio/s0/0.wav", "also an input", 2)


def test_a_data_directory_with_segments_and_a_speechless_utterance(run, corpus):
    Path("data").mkdir()
    files, speakers, segments = {}, {}, []
    for speaker in sorted(set(corpus.values())):
        takes = [io.read_audio(f"audio/{speaker}/{take}.wav")[0] for take in range(4)]
        speech_and_silence = np.concatenate([*takes, np.zeros(3 * RATE)])
        other_channel = np.random.default_rng(0).normal(0, 0.1, len(speech_and_silence))
        soundfile.write(f"{speaker}.wav", np.c_[other_channel, speech_and_silence], RATE)
        for take in range(5 if speaker == "s0" else 4):
            files[key := f"{speaker}-{take}"], speakers[key] = (
                f"audio/{speaker}/{take}.wav",
                speaker,
            )
            segments.append(f"{key} {speaker} {3 * take} {3 * take + 3}\n")
    Path("data/segments").write_text("".join(segments))
    Path("data/wav.scp").write_text("".join(f"s{s} s{s}.wav\n" for s in range(6)))
    Path("data/utt2spk").write_text("".join(map("{} {}\n".format, speakers, speakers.values())))
    Path("trials").write_text("s0 s0-1 target\ns0 s1-0 imp\ns1 s0-4 imp\ns0-4 s0-0 target\n")

    run("fit verifier data --channel 1 --method ivector -k 4 --rank 4 -o v.npz")
    assert "'s0-4': the audio is empty or silent. It is left out." in run.err
    run("verify v.npz --enrol data --channel 1 --trials trials -o scores")
    assert "2 of 4 trials lack speech" in run.err
    assert "over 2 trials" in run.err
    del files["s0-4"], speakers["s0-4"]
    model = speech.Verifier("ivector", n_components=4, rank=4)
    model.fit(list(files.values()), list(speakers.values()))
    expected = model.score([list(files.values())[:4]], [files["s0-1"], files["s1-0"]])[0]
    found = io.read_scores("scores", io.read_trials("trials"))
    assert_allclose(found, [*expected, np.nan, np.nan], 1e-3)
    run.refuses("detect-speech data -o data/segments", "also an input", 2)


def test_diarize_embeddings(run, embeddings):
    rng = np.random.default_rng(1)
    vectors = embeddings[np.repeat([0, 5, 0], 40)] + rng.normal(size=(120, 8))
    io.write_archive("x.ark", {f"w{index}": vectors[index] for index in rng.permutation(120)})
    Path("segments").write_text("".join(f"w{t} talk {t} {t + 1}\n" for t in range(120)))
    Path("out.rttm").write_text(run("diarize plda.npz x.ark --segments segments"))
    turns = [(0, 40, "speaker0"), (40, 80, "speaker1"), (80, 120, "speaker0")]
    assert io.read_rttm("out.rttm") == {"talk": turns}
    run("diarize plda.npz x.ark --segments segments --max-speakers 1 -o out.csv")
    assert Path("out.csv").read_text() == "recording,speaker,start,end\ntalk,speaker0,0,120\n"
    run.refuses("diarize plda.npz x.ark", "--segments", 2)
    Path("out.rttm").write_text(run("diarize x.ark --segments segments"))
    assert io.read_rttm("out.rttm") == {"talk": turns}
    run.refuses("diarize plda.npz", "taken for a model", 2)


def test_diarize_with_no_model(run):
    rng = np.random.default_rng(1)
    soundfile.write("talk.wav", np.concatenate([voice(s, 5, rng) for s in (0, 5, 0, 5)]), RATE)
    run("diarize talk.wav -o out.rttm")
    truth = [(5 * turn, 5 * turn + 5, turn % 2) for turn in range(4)]
    assert speech.diarization_error_rate(truth, io.read_rttm("out.rttm")["talk"]).rate < 0.05
    Path("data").mkdir()
    Path("data/wav.scp").write_text("call talk.wav\n")
    Path("data/segments").write_text("a call 1 4\n")
    assert run("diarize data").split()[1:5] == ["call", "1", "1.000", "3.000"]


def test_detect_speech(run):
    rng = np.random.default_rng(0)
    samples = np.concatenate([np.zeros(2 * RATE), voice(1, 2, rng), np.zeros(2 * RATE)])
    soundfile.write("my talk.WAV", samples + rng.normal(0, 1e-3, len(samples)), RATE)
    soundfile.write("silence.flac", np.zeros(RATE), RATE)
    expected = speech.detect_speech(*io.read_audio("my talk.WAV")).segments
    assert_allclose(expected, [[2, 4]], atol=0.3)

    line = "detect-speech silence.flac 'my talk.WAV'"
    assert_allclose(run.table(line)[["start", "end"]], expected)
    run(f"{line} -o found.rttm")
    assert_allclose([turn[:2] for turn in io.read_rttm("found.rttm")["my_talk"]], expected)
    run(f"{line} -o segments")
    assert_allclose([place[1:] for place in io.read_segments("segments").values()], expected)
    assert run("detect-speech silence.flac") == "recording,start,end\n"
    run.refuses(f"{line} --set pause=1", "no such setting")


def test_diarize_audio(run, corpus):
    rng = np.random.default_rng(1)
    soundfile.write("talk.wav", np.concatenate([voice(s, 5, rng) for s in (0, 5)]), RATE)
    Path("segments").write_text("a talk 0 4\nb talk 6 -1\n")
    run("fit verifier audio --utt2spk utt2spk --method ivector -k 4 --rank 4 -o v.npz")
    run("fit gmm audio -k 2 --covariance diag --max-iter 2 --tol 0 --sample-rate 8000 -o ubm.npz")
    run("fit ivector audio --ubm ubm.npz -k 4 --max-iter 2 --tol 0 -o extractor.npz")
    run("predict extractor.npz audio -o ivectors.ark")
    run("fit plda ivectors.ark --utt2spk utt2spk -o plda.npz")

    for line, models, segments in [
        ("v.npz talk.wav", ["v"], None),
        (
            "extractor.npz talk.wav --plda plda.npz --segments segments",
            ["extractor", "plda"],
            [(0, 4), (6, 10)],
        ),
    ]:
        run(f"diarize {line} --speakers 2 -o out.rttm")
        loaded = [fastem.load(f"{name}.npz") for name in models]
        audio = io.read_audio("talk.wav")
        turns = speech.diarize_audio(*audio, *loaded, segments=segments, n_speakers=2)
        found = io.read_rttm("out.rttm")["talk"]
        assert_allclose([turn[:2] for turn in found], [turn[:2] for turn in turns], atol=1e-3)
        assert {turn.speaker for turn in found} == {"speaker0", "speaker1"}
    run.refuses("diarize v.npz ivectors.ark", "embeddings need a PLDA")
