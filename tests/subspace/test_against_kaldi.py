"""Training against Kaldi 5.5's on LibriSpeech. Its i-vectors and scores are in tests/io."""

import numpy as np
from numpy.testing import assert_allclose
from shared_data import shared_path

from fastem import PLDA, TotalVariability, io


def path(name):
    return shared_path(f"librispeech_kaldi/{name}")


def archive(name):
    return dict(io.read_archive(path(name)))


def test_adaptation():
    vectors = list(archive("test.ivector.ark").values())
    shares = np.float32([0.3, 0.7])  # as Kaldi holds them
    adapted = io.read_plda(path("plda")).adapt(vectors, *shares)
    expected = io.read_plda(path("plda_adapt"))
    for name in "mean_", "within_covariance_", "between_covariance_":
        assert_allclose(getattr(adapted, name), getattr(expected, name), atol=1e-9)


def test_training_is_no_less_likely():
    vectors, speaker_of = archive("train.ivector.ark"), io.read_utt2spk(path("train.utt2spk"))
    data = list(vectors.values()), [speaker_of[key] for key in vectors]
    assert PLDA().fit(*data).score(*data) >= io.read_plda(path("plda")).score(*data)


def test_the_whole_chain_tells_speakers_apart():
    train, test = archive("train.mfcc.ark"), archive("test.mfcc.ark")
    speaker_of = io.read_utt2spk(path("train.utt2spk")) | io.read_utt2spk(path("test.utt2spk"))
    ubm = io.read_gmm(path("ubm1.dubm"))
    extractor = TotalVariability(ubm, 50, max_iter=4, tol=0, random_state=0)
    ivectors = extractor.fit_transform(list(train.values()))
    model = PLDA(normalize_length=True).fit(ivectors, [speaker_of[key] for key in train])
    unseen, speakers = extractor.transform(list(test.values())), [speaker_of[key] for key in test]
    scores = model.llr(unseen, unseen)
    np.fill_diagonal(scores, -np.inf)
    assert [speakers[i] for i in scores.argmax(axis=1)] == speakers
