"""Acoustic models learn a made-up language, align it and recognise it."""

import functools
import re

import dask.bag
import numpy as np
import pytest
import soundfile
import toy_speech as toy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import fastem
from fastem.hmm import Graph, graph_forward_backward
from fastem.io.arpa import Bigram
from fastem.speech import AcousticModel, word_error_rate
from fastem.speech.acoustic.lexicon import Lexicon

X, TEXTS, _ = toy.corpus(60, 0)
NEW, NEW_TEXTS, NEW_TIMES = toy.corpus(20, 1)
SPEAKERS = np.arange(60) % 4


@pytest.fixture(scope="module")
def model():
    return AcousticModel(toy.LEXICON).fit(X, TEXTS)


def edge_errors(alignments, times):
    return abs(np.array([word[:2] for own in alignments for word in own.words]) - np.vstack(times))


def error_rate(model, utterances, texts, **options):
    return word_error_rate(texts, [own.text for own in model.decode(utterances, **options)]).rate


def test_alignment_finds_the_true_times(model):
    found = model.align(NEW, NEW_TEXTS)
    assert [own.text for own in found] == NEW_TEXTS
    assert (edge_errors(found, NEW_TIMES) < 0.011).mean() > 0.95
    assert all(own.problem is None and own.confidences.min() > 0.5 for own in found)
    for own, frames in zip(found, NEW, strict=True):
        starts, ends, _ = zip(*own.phones, strict=True)
        assert (*starts, len(frames) / 100) == (0, *ends)


def test_either_pronunciation_is_found(model):
    for phones in ("sil D E C sil", "sil E C sil"):
        frames = [toy.MEANS[toy.PHONES.index(phone)] for phone in phones.split()]
        found = model.align(np.repeat(np.vstack(frames), 3, axis=0), "Dec!")
        assert [phone.text for phone in found.phones] == phones.split()
        assert found.text == "Dec!"


def test_the_likelihood_is_that_of_a_graph_built_by_hand(model):
    frames, sizes = NEW[0][:25], model.sizes_.ravel()
    densities = norm.pdf(frames[:, None], model.means_, model.covariances_**0.5).prod(axis=2)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    scores = np.log(1e-300 + densities * model.weights_ @ np.eye(len(sizes))[owners])
    states = [3 * model.phones_.index(p) + s for p in ("sil", "A", "B", "sil") for s in range(3)]
    stay = model.self_loops_.ravel()[states]
    moves = (1 - stay[:-1]) * np.where(np.arange(11) == 8, 0.5, 1)
    graph = Graph(
        states,
        [(i, i) for i in range(12)] + [(i, i + 1) for i in range(11)],
        np.log([*stay, *moves]),
        start={0: np.log(0.5), 3: np.log(0.5)},
        end={8: np.log(0.5 * (1 - stay[8])), 11: np.log(1 - stay[11])},
    )
    expected = graph_forward_backward(scores, graph).log_likelihoods[0]
    assert model.accumulate(frames, "ab").log_likelihood == pytest.approx(expected)


def test_updates_raise_the_likelihood():
    model, scores = AcousticModel(toy.LEXICON, n_iter=2).fit(X, TEXTS), []
    for _ in range(3):
        sums = model.accumulate(X[:30], TEXTS[:30]) + model.accumulate(X[30:], TEXTS[30:])
        scores.append(model.update(sums) and sums.log_likelihood)
    assert (np.diff(scores) > 0).all()


@pytest.mark.parametrize("lexicon", [toy.LEXICON, None], ids=["phones", "words"])
def test_decoding_with_a_word_loop(lexicon):
    model = AcousticModel(lexicon, n_states=None if lexicon else 5).fit(X, TEXTS)
    assert error_rate(model, NEW, NEW_TEXTS) < 0.05


@pytest.mark.parametrize(("cost", "penalty"), [(25.0, 0.0), (2.0, 20.0)])
def test_the_default_beam_lets_costly_words_in(model, cost, penalty):
    unigrams = np.array([-1.0, -cost, -1.0, -1.0, -1.0])
    no_pairs = np.zeros((0, 2), int), np.zeros(0)
    bigram = Bigram(list(toy.LEXICON), unigrams, np.zeros(5), *no_pairs)
    decode = functools.partial(model.decode, NEW, bigram, word_penalty=penalty)
    found, exact = ([own.text for own in decode(beam=beam)] for beam in (None, 1e9))
    assert found == exact and "cad" in " ".join(found)


def test_gaussians_go_to_the_busy_states_and_keep_their_floor():
    model = AcousticModel(toy.LEXICON, n_gaussians=45).fit(X, TEXTS)
    assert model.sizes_.sum() == len(model.weights_) == 45
    busiest = model.occupancies_ == model.occupancies_.max()
    assert model.sizes_[busiest] == model.sizes_.max()
    assert (model.covariances_ >= model.variance_floor_).all()
    assert_allclose(model.occupancies_.sum(), sum(map(len, X)))


def test_units_and_speakers_offsets_do_not_matter():
    moved = [1e3 * (own + 5 * speaker) for own, speaker in zip(X, SPEAKERS, strict=True)]
    one, other = (AcousticModel(toy.LEXICON, n_iter=9).fit(x, TEXTS, SPEAKERS) for x in (X, moved))
    assert_allclose(1e3 * one.means_, other.means_, atol=1e-3)


@pytest.mark.parametrize("most_word_states", [3000, 0], ids=["words", "phones"])
def test_mmi_raises_its_objective_and_mends_errors(most_word_states, monkeypatch):
    monkeypatch.setattr("fastem.speech.acoustic.mmi.MOST_WORD_STATES", most_word_states)
    noisy, texts, _ = toy.corpus(40, 2, functools.partial(toy.features, noise=5))
    ml, mmi = (
        AcousticModel(toy.LEXICON, c, n_iter=12, n_mmi_iter=4).fit(noisy, texts)
        for c in ("ml", "mmi")
    )
    assert (np.diff(mmi.history_[-mmi.n_mmi_iter :]) > 0).all()
    assert error_rate(mmi, noisy, texts) < error_rate(ml, noisy, texts)


@pytest.mark.parametrize("kind", ["source", "dask", "threads"])
def test_data_in_pieces_give_the_same_model(kind):
    pieces = {
        "source": fastem.Source(lambda: (X[i : i + 25] for i in range(0, 60, 25))),
        "dask": dask.bag.from_sequence(X, npartitions=3),
        "threads": X,
    }[kind]
    settings = {"criterion": "mmi", "n_iter": 8, "n_mmi_iter": 2}
    whole = AcousticModel(toy.LEXICON, **settings, n_threads=1).fit(X, TEXTS, SPEAKERS)
    with dask.config.set(scheduler="sync"):
        parted = AcousticModel(toy.LEXICON, **settings, n_threads=2).fit(pieces, TEXTS, SPEAKERS)
        found = parted.decode(pieces, speakers=SPEAKERS)
    assert_allclose(parted.means_, whole.means_, atol=0 if kind == "threads" else 1e-6)
    assert [own.words for own in found] == [own.words for own in whole.decode(X, None, SPEAKERS)]


@pytest.mark.parametrize("stop", [3, 8, 9])
def test_a_checkpoint_resumes_exactly(stop, tmp_path):
    make = functools.partial(AcousticModel, toy.LEXICON, "mmi", n_iter=8, n_mmi_iter=3)
    path = tmp_path / "checkpoint"
    make().fit(X, TEXTS, checkpoint=path, callback=lambda step: step.number == stop)
    assert_array_equal(make().fit(X, TEXTS, checkpoint=path).means_, make().fit(X, TEXTS).means_)
    with pytest.raises(ValueError, match="the data"):
        make().fit(X, [" ".join(text.split()[::-1]) for text in TEXTS], checkpoint=path)


def test_a_saved_model_needs_no_lexicon_file(tmp_path):
    lines = [f"{word} {' '.join(own)}\n" for word in toy.LEXICON for own in toy.LEXICON[word]]
    (path := tmp_path / "lexicon.txt").write_text("".join(lines))
    model = AcousticModel(path, n_iter=6).fit(X, TEXTS)
    model.save(tmp_path / "model.npz")
    path.unlink()
    loaded = fastem.load(tmp_path / "model.npz")
    assert loaded.decode(NEW[0]).phones == model.decode(NEW[0]).phones
    assert "sil spn A B C D E" in loaded.summary()
    assert "ended after 6 iterations" in loaded.summary()


def test_adaptation_follows_a_shift(model):
    adapted = model.adapt([own + 0.7 for own in X], TEXTS)
    assert_allclose(np.median(adapted.means_ - model.means_), 0.6, atol=0.1)


def test_unknown_words_are_listed_before_audio_is_read():
    with pytest.raises(ValueError, match="lacks 2 of the transcripts' words: zed, why"):
        AcousticModel(toy.LEXICON).fit(["no.wav", "such.wav"], ["ab why zed", "zed"])


def test_unknown_words_may_be_general_speech_or_added():
    lexicon = {word: own for word, own in toy.LEXICON.items() if word != "cad"}
    model = AcousticModel(lexicon, allow_unknown=True).fit(X, TEXTS)
    assert model.unknown_words(NEW_TEXTS) == ["cad"]
    found = model.align(NEW, NEW_TEXTS)
    assert [own.text for own in found] == NEW_TEXTS
    assert (edge_errors(found, NEW_TIMES) < 0.021).mean() > 0.7
    assert error_rate(model.with_words({"cad": toy.LEXICON["cad"]}), NEW, NEW_TEXTS) < 0.05


@pytest.mark.parametrize(
    ("text", "words", "entries"),
    [
        ("\ufeffAb, c\u00adad", "\ufeffAb, c\u00adad", "ab cad"),
        ('"\u2019Em," goin\u2019. (a.m.),', None, "'em goin' a.m."),
        ("'ab' \u2018cad\u2019 US, us.", None, "ab cad US us"),
        ("Ab-cad ab/cad,ab", "Ab- cad ab/ cad, ab", "ab cad ab cad ab"),
        ("ab\u2014cad--ab...cad - ?", "ab\u2014 cad-- ab... cad", "ab cad ab cad"),
        ("Cad-ab, ab\u2014cad-ab", "Cad-ab, ab\u2014 cad-ab", "cad-ab ab cad-ab"),
        ("ab-zed 1,1 ab\u2014zed", "ab-zed 1,1 ab\u2014 zed", "? ? ab ?"),
    ],
)
def test_words_are_found_as_people_write_them(text, words, entries):
    listed = ["ab", "cad", "cad-ab", "'em", "em", "goin'", "a.m.", "us", "US", "1"]
    lexicon = Lexicon({word: [["A"]] for word in listed})
    found = lexicon.split(text)
    assert found == (words or text).split() == lexicon.split(found)
    assert [lexicon.words[lexicon.find(word)] or "?" for word in found] == entries.split()


def test_a_silent_utterance_does_not_fail_the_others():
    sounds, texts, _ = toy.corpus(12, 3, toy.tones)
    audio, speakers = [(own, toy.RATE) for own in sounds], list(SPEAKERS[:12])
    expected = AcousticModel(toy.LEXICON, n_iter=4).fit(audio, texts, speakers)
    silent = np.zeros(8000), toy.RATE
    more, more_texts, more_speakers = [silent, *audio], ["ab", *texts], [1, *speakers]
    with pytest.warns(UserWarning, match=r"utterances\[0\].*silent|at 13, which are too short"):
        model = AcousticModel(toy.LEXICON, n_iter=4).fit(
            [*more, (sounds[0][:400], toy.RATE)], [*more_texts, "cad"], [*more_speakers, 9]
        )
    assert model.skipped_ == {0: "empty or silent", 13: "too short for the words"}
    assert_allclose(model.means_, expected.means_, atol=1e-3)
    with pytest.warns(UserWarning, match="silent|may not fit"):
        aligned, heard = model.align(more[:3], more_texts[:3]), model.decode(more[:2])
        adapted = model.adapt(more, more_texts)
    assert [own.text for own in aligned] == ["", *texts[:2]]
    assert aligned[0].problem == heard[0].problem == "the audio is empty or silent"
    assert heard[1].words == model.decode(audio[0]).words
    assert_array_equal(adapted.means_, model.adapt(audio, texts).means_)
    with pytest.raises(ValueError, match="silent"):
        model.decode(silent)


def test_a_file_and_its_samples_give_the_same_features(tmp_path):
    samples = np.random.default_rng(0).normal(0, 0.1, 20_000).astype(np.float32)
    soundfile.write(path := tmp_path / "a.wav", samples, 44100, "FLOAT")
    features = AcousticModel(sample_rate=8000).features
    assert_allclose(features(path)[2:-2], features((samples, 44100))[2:-2], atol=0.05)


def test_a_silent_file_with_an_offset_stays_silent_when_resampled(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.full(20_000, 0.01), 44100)
    with pytest.raises(ValueError, match="silent"):
        AcousticModel(sample_rate=8000).features(path)


def test_training_skips_what_is_too_short_too_long_or_without_words():
    extra, texts = [X[0][:4], np.tile(X[0], (200, 1)), X[0]], ["ab", "ab", " ... "]
    with pytest.warns(UserWarning, match="Skipping the utterances at 6[012]"):
        model = AcousticModel(toy.LEXICON, n_iter=4).fit(X + extra, TEXTS + texts)
    assert list(model.skipped_) == [60, 61, 62]
    assert_allclose(model.means_, AcousticModel(toy.LEXICON, n_iter=4).fit(X, TEXTS).means_)


@pytest.mark.parametrize(
    ("text", "problem"),
    [("ab " * 40, "too short"), ("ab cad", "not in the transcript"), ("cb " * 12, "do not sound")],
)
def test_a_transcript_that_does_not_fit_is_flagged(model, text, problem):
    rng = np.random.default_rng(0)
    frames = toy.features(toy.say(["ab", "cad", "bed", "bed"], rng)[0], rng)
    with pytest.warns(UserWarning, match="transcript at 0 may not fit"):
        bad, good = model.align([frames, NEW[0]], [text, NEW_TEXTS[0]])
    assert problem in bad.problem
    assert good.problem is None and good.text == NEW_TEXTS[0]


@pytest.mark.parametrize("flaw", ["unsaid", "unwritten"])
def test_a_long_alignment_recovers_after_a_wrong_passage(model, flaw):
    rng = np.random.default_rng(0)
    words = rng.choice(list(toy.LEXICON), 400).tolist()
    frames, times = toy.say(words, rng)
    text = words[:200] + (["cad"] * 10 + words[200:] if flaw == "unsaid" else words[230:])
    with pytest.warns(UserWarning, match="may not fit"):
        found = model.align(toy.features(frames, rng), text)
    for part in (slice(150), slice(-150, None)):
        assert_allclose([word[:2] for word in found.words[part]], times[part], atol=0.05)


@pytest.mark.parametrize("flaw", ["unsaid", "unwritten"])
def test_a_long_recording_is_cut_at_anchors_around_a_wrong_passage(model, flaw):
    rng = np.random.default_rng(0)
    words = rng.choice(list(toy.LEXICON), 700).tolist()
    frames, times = toy.say(words, rng)
    text = words[:300] + (["cad"] * 40 + words[300:] if flaw == "unsaid" else words[400:])
    frames = toy.features(frames, rng)
    with pytest.warns(UserWarning, match="at 1 may not fit"):
        short, found = model.align([NEW[0], frames], [NEW_TEXTS[0], text])
    assert short.text == NEW_TEXTS[0] and found.text.split() == text
    for part in (slice(200), slice(-200, None)):
        assert_allclose([word[:2] for word in found.words[part]], times[part], atol=0.05)
    starts, ends, _ = zip(*found.phones, strict=True)
    assert (*starts, len(frames) / 100) == (0, *ends)


def test_audio_at_any_gain_and_with_digital_silence():
    sounds, texts, times = toy.corpus(30, 3, toy.tones)
    model = AcousticModel(toy.LEXICON).fit([(own, toy.RATE) for own in sounds], texts)
    found = model.align((np.append(np.zeros(800), 1e4 * sounds[0]), toy.RATE), texts[0])
    assert edge_errors([found], [np.add(times[0], 0.1)]).max() < 0.05


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.align(NEW, NEW_TEXTS[1:]), "20 utterances, but 19 transcripts"),
        (lambda m: m.align(NEW, "ab"), "transcripts must be a list"),
        (lambda m: m.align(NEW[0], None), "A transcript must be text"),
        (lambda m: m.align(NEW[0][:, :4], "ab"), "has 4 features"),
        (lambda m: m.align(NEW[0] * np.nan, "ab"), "no missing values"),
        (lambda m: m.decode((np.ones(800), 8000)), "trained on features"),
        (lambda m: m.with_words({"z": [["Z"]]}), "no phone 'Z'"),
        (lambda m: AcousticModel({"ab": ["A", "B"]}).fit(X, TEXTS), "list of pronunciations"),
        (lambda m: AcousticModel(toy.LEXICON).fit(X, TEXTS, [1]), "but 1 speakers"),
        (lambda m: AcousticModel(toy.LEXICON).fit(X[0][:2], "ab"), "too short"),
        (lambda m: AcousticModel(toy.LEXICON).decode(X), "Call fit"),
    ],
)
def test_bad_input_is_named(model, call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call(model)
