import itertools
import subprocess
import sys

import numpy as np
import pytest
import scipy.io.wavfile
import scipy.signal
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import shared_path

import fastem
from examples import verify_speakers
from fastem.speech import Verifier, cllr, s_norm, score_trials
from fastem.speech.front_end import MARGIN

soundfile = pytest.importorskip("soundfile")
METHODS = ["gmm-ubm", "ivector", "plda"]


def corpus(method, n_speakers, seed):
    """Return five utterances of each speaker, and the speakers."""
    sounds, rng = np.random.default_rng(0).normal(0, 4, (4, 6)), np.random.default_rng(seed)
    speakers = np.arange(5 * n_speakers) // 5
    voices = rng.normal(0, 0.6, (n_speakers, 6))[speakers]
    if method == "plda":
        return list(voices + rng.normal(0, 0.15, voices.shape)), speakers
    return [
        sounds[rng.integers(4, size=60)] + v + rng.normal(size=(60, 6)) for v in voices
    ], speakers


def trials_of(method, n_speakers=10, seed=2):
    utterances, _ = corpus(method, n_speakers, seed)
    enrol = [utterances[5 * s : 5 * s + 1 + s % 3] for s in range(n_speakers)]
    return enrol, utterances[4::5], np.eye(n_speakers, dtype=bool)


def trained(method):
    return Verifier(method, n_components=4, rank=6).fit(*corpus(method, 40, 1))


@pytest.mark.parametrize("method", METHODS)
def test_every_way_to_ask_gives_one_answer(method):
    verifier, (enrol, test, is_target) = trained(method), trials_of(method)
    scores = verifier.score(enrol, test)
    assert is_target[scores.argmax(axis=0), range(10)].sum() >= 9
    voices = [verifier.enrol(utterances) for utterances in enrol]
    assert_allclose(verifier.score(voices, np.array(test)), scores)
    assert_allclose(verifier.score(voices[3], test[2]), [[scores[3, 2]]])
    assert_allclose(verifier.score(enrol[0][0], test), scores[:1])
    assert_allclose(verifier.score(np.array([enrol[0][0], enrol[3][0]]), test), scores[[0, 3]])
    pairs = np.array([(7, 1), (0, 9), (7, 1), (7, 0)])
    assert_allclose(verifier.score(enrol, test, pairs), scores[*pairs.T])
    assert verifier.score(enrol, test, []).shape == (0,)
    trials = fastem.io.Trials(["b"], ["y", "x"], np.array([(0, 1), (0, 0)]))
    named = score_trials(verifier, {"b": enrol[1]}, {"x": test[0], "y": test[1]}, trials)
    assert_allclose(named, scores[1, :2])


@pytest.mark.parametrize("method", ["ivector", "plda"])
def test_scikit_learns_output_setting_changes_nothing(method):
    sklearn, _ = pytest.importorskip("sklearn"), pytest.importorskip("pandas")
    enrol, test, _ = trials_of(method)
    with sklearn.config_context(transform_output="pandas"):
        scores = trained(method).score(enrol, test)
    assert_array_equal(scores, trained(method).score(enrol, test))


def test_gmm_ubm_is_the_textbook_ratio():
    verifier, (enrol, test, _) = trained("gmm-ubm"), trials_of("gmm-ubm")
    ubm, X = verifier.ubm_, np.vstack(enrol[2])

    def log_joint(frames, means):
        densities = scipy.stats.norm.logpdf(frames[:, None], means, np.sqrt(ubm.covariances_))
        return densities.sum(axis=2) + np.log(ubm.weights_)

    shares = scipy.special.softmax(log_joint(X, ubm.means_), axis=1)
    means = (shares.T @ X + 16 * ubm.means_) / (shares.sum(axis=0)[:, None] + 16)
    voiced, general = (
        scipy.special.logsumexp(log_joint(test[0], m), 1) for m in (means, ubm.means_)
    )
    assert verifier.score([enrol[2]], test)[0, 0] == pytest.approx((voiced - general).mean())


@pytest.mark.parametrize("method", METHODS)
def test_cohort_and_calibration(method):
    verifier, (enrol, test, is_target) = trained(method), trials_of(method, 25)
    cohort = corpus(method, 30, 3)[0][::5]
    sides = verifier.score(enrol, cohort), verifier.score(cohort, test)
    expected = s_norm(verifier.score(enrol, test), *sides, n_top=10)
    assert_allclose(verifier.set_cohort(cohort, 10).score(enrol, test), expected)
    assert_allclose(verifier.score(enrol, test, [(4, 2)]), expected[4, 2])
    verifier.calibrate(*trials_of(method, 25, seed=4))
    assert cllr(verifier.score(enrol, test), is_target) < 0.4
    assert verifier.set_cohort(None).calibration_ is None


def test_files_load_in_a_fresh_process(tmp_path):
    expected = []
    for method in METHODS:
        enrol, test, is_target = trials_of(method)
        verifier = trained(method).set_cohort(corpus(method, 4, 3)[0])
        verifier.calibrate(enrol, test, is_target).save(tmp_path / method)
        verifier.enrol(enrol[1]).save(tmp_path / f"{method}.voice")
        np.save(tmp_path / method, test[0])
        expected.append(verifier.score([enrol[1]], test[0]).item())
    code = f"""
import fastem, numpy
for method in {METHODS}:
    name = {str(tmp_path)!r} + "/" + method
    print(fastem.load(name).score(fastem.load(name + ".voice"), numpy.load(name + ".npy")).item())
"""
    printed = subprocess.check_output([sys.executable, "-c", code])
    assert_allclose(np.array(printed.split(), float), expected)


def hum(seed, rate=8000):
    noise = np.random.default_rng(seed).normal(0, 0.02, 8000)
    samples = scipy.signal.lfilter([1], [1, -0.8], noise) * (1.1 + np.sin(np.arange(8000) / 300))
    return scipy.signal.resample_poly(samples, rate, 8000), rate


def test_audio_in_any_form(tmp_path):
    verifier = Verifier().fit([hum(0, 44100), hum(1, 16000), hum(2), hum(3, 16000)])
    same = Verifier(sample_rate=8000).fit([hum(0, 44100), hum(1, 16000), hum(2)[0], hum(3, 16000)])
    assert_array_equal(verifier.ubm_.means_, same.ubm_.means_)
    samples, rate = hum(4)
    with pytest.raises(ValueError, match="samples, sample_rate"):
        same.score(hum(0), np.array([samples] * 5))
    soundfile.write(path := tmp_path / "a.wav", np.column_stack([samples] * 2), rate, "FLOAT")
    scipy.io.wavfile.write(tmp_path / "b.wav", rate, samples)
    forms = [
        (samples, rate),
        path,
        str(path),
        [samples, rate],
        scipy.io.wavfile.read(tmp_path / "b.wav"),
        (samples * 9, np.array(rate)),
        verifier.features(path, keep_pauses=False),
    ]
    scores = verifier.score(hum(5), forms)
    assert_allclose(scores, scores[0, 0], atol=1e-4)
    assert_allclose(verifier.score(hum(5), (hum(4), hum(4))), scores[0, 0])
    for bad, message in [
        (verifier.enrol(path), "not Voice"),
        (samples, "rate is needed"),
        (np.column_stack([samples] * 2), "rate is needed"),
        ((0 * samples, rate), r"test\[1\]: the audio is empty or silent"),
        ((samples, 4000), "sample_rate=4000"),
        (np.ones((9, 5)), r"test\[1\] has 5 features"),
        (np.full((9, 48), np.nan), "missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            verifier.score(path, [path, bad])


@pytest.mark.parametrize(
    "samples",
    [
        hum(0)[0][:80],
        hum(0)[0][:700],
        np.sin(0.3 * np.arange(8000)),
        np.pad(np.sin(0.04 * np.arange(8000)), 4000),
        np.random.default_rng(0).integers(-1, 2, 8000),
        np.concatenate([hum(seed)[0] for seed in range(3)]),
    ],
    ids=["one frame", "blip", "tone", "hum in silence", "dither", "long noise"],
)
def test_what_is_not_speech_gets_no_score(samples):
    verifier = Verifier().fit([hum(0)])
    for sides in itertools.permutations([hum(1), (samples, 8000)]):
        with pytest.raises(ValueError, match=r"no speech|under 0\.1 s"):
            verifier.score(*sides)
    assert len(verifier.features((samples, 8000))) == round(len(samples) / 80)


def test_long_pauses_are_left_out():
    t = np.arange(8000) / 8000
    vowel = scipy.signal.sawtooth(2 * np.pi * (120 * t + 25 * t**2)) * np.sin(2 * np.pi * t) ** 2
    noise = np.random.default_rng(0).normal(0, 0.003, 88_000)
    verifier = Verifier().fit([hum(0)])
    short, long = (
        verifier.features((np.pad(vowel, n) + noise[40_000 - n : 48_000 + n], 8000), False)
        for n in (12_000, 40_000)
    )
    assert 100 < len(long) < 120 + 2 * MARGIN and abs(len(short) - len(long)) < 10
    assert abs(short.max(axis=0) - long.max(axis=0)).mean() < 0.5
    assert len(verifier.features((np.pad(vowel, 8000), 8000))) == 300


def test_an_outlier_collapses_no_component():
    utterances, _ = corpus("gmm-ubm", 10, 1)
    assert not Verifier(n_components=5).fit([*utterances, np.full((1, 6), 50)]).ubm_.collapsed_


def test_misuse():
    verifier, (enrol, test, is_target) = trained("ivector"), trials_of("ivector")
    before = verifier.score(enrol, test)
    for call, message in [
        (lambda: Verifier().enrol(test), "not fitted"),
        (lambda: verifier.fit(test), "each utterance's speaker"),
        (lambda: verifier.fit(test, [0] * 10), "two speakers"),
        (lambda: verifier.fit(test, [0, 1]), "each of the 10"),
        (lambda: verifier.score(enrol, hum(0)), "trained on features"),
        (lambda: verifier.score([[]], test), "empty"),
        (lambda: verifier.score(trained("gmm-ubm").enrol(test), test), "another verifier"),
        (lambda: verifier.calibrate(enrol, test, ~is_target), "no higher"),
        (lambda: verifier.calibrate(enrol, test, None), "need labels"),
        (lambda: trained("plda").embed(test), "ivector"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert_array_equal(verifier.score(enrol, test), before)


def test_an4_from_wav_files(tmp_path, capsys):
    with np.load(shared_path("an4/an4_8k.npz")) as data:
        waveforms = np.split(data["samples"], np.cumsum(data["lengths"])[:-1])
        for speaker, name, samples in zip(
            data["speaker"], data["utterance"], waveforms, strict=True
        ):
            (tmp_path / speaker).mkdir(exist_ok=True)
            scipy.io.wavfile.write(tmp_path / speaker / f"{name}.wav", 8000, samples)
    assert verify_speakers.main(tmp_path) <= 0.05
    assert "6048 trials, of which 216" in capsys.readouterr().out
