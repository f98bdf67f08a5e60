"""Kaldi 5.5's own outputs on LibriSpeech."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from shared_data import shared_path

from fastem import PLDA, GaussianMixture, TotalVariability

archives = pytest.importorskip("kaldi_native_io")


def path(name):
    return shared_path(f"librispeech_kaldi/{name}")


def table(name):
    return [line.split() for line in path(name).read_text().splitlines()]


def archive(name):
    kind = "Matrix" if "mfcc" in name else "Vector"
    with getattr(archives, f"SequentialFloat{kind}Reader")(f"ark:{path(name)}") as reader:
        return {key: value.copy() for key, value in reader}


def numbers(name):
    """The scalars and arrays in a binary Kaldi object, in order."""
    file, found = io.BytesIO(path(name).read_bytes()[2:]), []

    def read(dtype, count=1):
        return np.frombuffer(file.read(count * np.dtype(dtype).itemsize), dtype)

    def scalar():
        return read("<i4" if file.read(1) == b"\4" else "<f8")[0]

    while first := file.read(1):
        file.seek(-1, io.SEEK_CUR)
        if first in b"\4\x08":
            found.append(scalar())
        elif (token := b"".join(iter(lambda: file.read(1), b" ")).decode())[0] != "<":
            dtype, n = {"F": "<f4", "D": "<f8"}[token[0]], scalar()
            if token[1] == "P":
                array = np.zeros((n, n))
                array[np.tril_indices(n)] = read(dtype, n * (n + 1) // 2)
                found.append(array + np.tril(array, -1).T)
            else:
                shape = (n, scalar()) if token[1] == "M" else (n,)
                found.append(read(dtype, np.prod(shape)).reshape(shape).astype(float))
    return found


def kaldi_ubm(form):
    _, weights, scaled_means, precisions = numbers("ubm1.dubm")
    covariances = 1 / precisions if form == "diag" else np.eye(20) / precisions[:, None]
    return GaussianMixture.from_parameters(weights, scaled_means / precisions, covariances, form)


@pytest.mark.parametrize("form", ["diag", "full"])
def test_ivectors(form):
    _, _, K, *matrices, offset = numbers("final.ie")
    loadings, covariances = np.array(matrices[:K]), np.linalg.inv(matrices[K:])
    means = offset * loadings[:, :, 0]
    model = TotalVariability.from_parameters(kaldi_ubm(form), loadings, means, covariances)
    utterances, expected = archive("test.mfcc.ark"), archive("test.ivector.ark")
    found = model.transform([utterances[key] for key in expected])
    assert_allclose(found, list(expected.values()), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("kind", "norm", "uses_counts", "test_set"),
    [
        ("default", "kaldi", True, "test"),
        ("nonorm", None, True, "test"),
        ("simplenorm", "simple", True, "test"),
        ("n1", "kaldi", False, "test"),
        ("test1s", "kaldi", True, "test1s"),
    ],
)
def test_scores(kind, norm, uses_counts, test_set):
    model = PLDA.from_diagonal(*numbers("plda"), scoring_norm=norm)
    enrol, test = archive("enroll.ivector.ark"), archive(f"{test_set}.ivector.ark")
    counts = [int(dict(table("enroll.num_utts"))[key]) for key in enrol] if uses_counts else None
    rows = table(f"scores.{kind}")
    trials = [(list(enrol).index(e), list(test).index(t)) for e, t, _ in rows]
    found = model.llr(list(enrol.values()), list(test.values()), trials, enrol_counts=counts)
    assert_allclose(found, [float(row[2]) for row in rows], atol=1e-3, rtol=0)


def test_adaptation():
    vectors = list(archive("test.ivector.ark").values())
    shares = np.float32([0.3, 0.7])  # as Kaldi holds them
    adapted = PLDA.from_diagonal(*numbers("plda")).adapt(vectors, *shares)
    expected = PLDA.from_diagonal(*numbers("plda_adapt"))
    for name in "mean_", "within_covariance_", "between_covariance_":
        assert_allclose(getattr(adapted, name), getattr(expected, name), atol=1e-9)


def test_training_is_no_less_likely():
    vectors, speaker_of = archive("train.ivector.ark"), dict(table("train.utt2spk"))
    data = list(vectors.values()), [speaker_of[key] for key in vectors]
    assert PLDA().fit(*data).score(*data) >= PLDA.from_diagonal(*numbers("plda")).score(*data)


def test_the_whole_chain_tells_speakers_apart():
    train, test = archive("train.mfcc.ark"), archive("test.mfcc.ark")
    speaker_of = dict(table("train.utt2spk") + table("test.utt2spk"))
    extractor = TotalVariability(kaldi_ubm("diag"), 50, max_iter=4, tol=0, random_state=0)
    ivectors = extractor.fit_transform(list(train.values()))
    model = PLDA(normalize_length=True).fit(ivectors, [speaker_of[key] for key in train])
    unseen, speakers = extractor.transform(list(test.values())), [speaker_of[key] for key in test]
    scores = model.llr(unseen, unseen)
    np.fill_diagonal(scores, -np.inf)
    assert [speakers[i] for i in scores.argmax(axis=1)] == speakers
