"""Files that Kaldi wrote are read right, and Kaldi reads what fastem writes."""

import shutil
import subprocess
import warnings

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import shared_path

import fastem
from fastem import io
from fastem.speech import score_trials


def libri(name):
    return shared_path(f"librispeech_kaldi/{name}")


def entries(path):
    return dict(io.read_archive(path))


def assert_same(found, expected, **tolerance):
    assert list(found) == list(expected)
    for key in expected:
        assert_allclose(found[key], expected[key], **tolerance)


@pytest.fixture
def kaldi(tmp_path, monkeypatch):
    if not shutil.which("ivector-plda-scoring"):
        pytest.skip("Kaldi's programs are not on PATH")
    monkeypatch.chdir(tmp_path)
    return lambda command: subprocess.run(command.split(), check=True, capture_output=True)


@pytest.mark.parametrize(
    ("name", "plain"),
    [("float.ark", "float"), ("float.scp", "float"), ("text.ark", "float")]
    + [(f"method{n}.ark", f"method{n}.decoded") for n in (2, 3, 5)],
)
def test_archive_formats(name, plain):
    peer = pytest.importorskip("kaldi_native_io")
    with peer.SequentialFloatMatrixReader(f"ark:{shared_path(f'kaldi_formats/{plain}.ark')}") as r:
        expected = {key: matrix.copy() for key, matrix in r}
    assert len(expected) == 3
    assert_same(entries(shared_path(f"kaldi_formats/{name}")), expected, rtol=1e-6, atol=2e-5)


@pytest.mark.parametrize("name", ["ubm1.dubm", "ubm1.dubm.txt", "ubm1.fubm", "ubm1.fubm.txt"])
def test_gmms_give_kaldis_likelihoods(name):
    ubm = io.read_gmm(libri(name))
    found = {key: ubm.score(frames) for key, frames in io.read_archive(libri("test.mfcc.ark"))}
    assert_same(found, entries(libri("test.avg_loglike.txt")), atol=1e-3)


def test_one_step_on_the_training_archive_gives_kaldis_next_gmm():
    ubm, features = io.read_gmm(libri("ubm0.dubm")), entries(libri("train.mfcc.ark"))
    ubm.update(ubm.accumulate(np.vstack(list(features.values()))))
    assert_allclose(ubm.means_, io.read_gmm(libri("ubm1.dubm")).means_, atol=2e-3)
    speakers, groups = (
        io.read_utt2spk(libri("train.utt2spk")),
        io.read_spk2utt(libri("train.spk2utt")),
    )
    assert speakers == {key: speaker for speaker, keys in groups.items() for key in keys}
    assert set(speakers) == set(features) == set(entries(libri("train.ivector.ark")))


@pytest.mark.parametrize("form", ["diag", "full"])
def test_extractor_and_segments_give_kaldis_ivectors(form):
    ubm = io.read_gmm(libri("ubm1.dubm"))
    if form == "full":
        covariances = np.eye(20) * ubm.covariances_[:, None]
        ubm = ubm.from_parameters(ubm.weights_, ubm.means_, covariances, form)
    extractor = io.read_extractor(libri("final.ie"), ubm)
    features = entries(libri("test.mfcc.ark"))
    cuts = {
        key: features[recording][round(100 * start) : round(100 * end)]
        for key, (recording, start, end) in io.read_segments(libri("test1s.segments")).items()
    }
    for name, utterances in ("test", features), ("test1s", cuts):
        found = dict(zip(utterances, extractor.transform(list(utterances.values())), strict=True))
        assert_same(found, entries(libri(f"{name}.ivector.ark")), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "kind", "norm"),
    [
        ("plda", "default", "kaldi"),
        ("plda.txt", "default", "kaldi"),
        ("plda", "nonorm", None),
        ("plda", "simplenorm", "simple"),
        ("plda", "n1", "kaldi"),
        ("plda", "test1s", "kaldi"),
    ],
)
def test_plda_gives_kaldis_scores(name, kind, norm):
    trials, enrol = io.read_trials(libri("trials")), entries(libri("enroll.ivector.ark"))
    test = entries(libri("test1s.ivector.ark" if kind == "test1s" else "test.ivector.ark"))
    counts = None if kind == "n1" else entries(libri("enroll.num_utts"))
    scores = score_trials(io.read_plda(libri(name), norm), enrol, test, trials, counts)
    assert_allclose(scores, io.read_scores(libri(f"scores.{kind}"), trials), atol=1e-3)
    assert (len(scores), trials.is_target.sum()) == (700, 70)
    if kind == "test1s":
        assert fastem.speech.equal_error_rate(scores, trials.is_target) == pytest.approx(2 / 70)


def test_speaker_lists_give_kaldis_mean_ivectors():
    vectors = entries(libri("test.ivector.ark"))
    speakers = io.read_utt2spk(libri("test.utt2spk"))
    groups = io.read_spk2utt(libri("enroll.spk2utt"))
    assert all(speakers[key] == speaker for speaker, keys in groups.items() for key in keys)
    means = {name: np.mean([vectors[key] for key in keys], 0) for name, keys in groups.items()}
    assert_same(means, entries(libri("enroll.ivector.ark")), atol=1e-5)


def matrices():
    rng = np.random.default_rng(0)
    first = rng.normal(size=(9, 3)).astype(np.float32)
    return {"a": first, "é": np.asfortranarray(first[::2], float), "c": np.ones((1, 3), ">i2")}


def test_the_library_reads_our_archives(tmp_path):
    peer = pytest.importorskip("kaldi_native_io")
    io.write_archive(tmp_path / "a.ark", iter(matrices().items()), tmp_path / "a.scp")
    for specifier in f"ark:{tmp_path}/a.ark", f"scp:{tmp_path}/a.scp":
        with peer.SequentialDoubleMatrixReader(specifier) as reader:
            assert_same({key: value.copy() for key, value in reader}, matrices(), rtol=0)
        assert_same(entries(specifier), matrices(), rtol=0)


def test_kaldi_reads_our_archives_and_cuts_them_alike(kaldi, tmp_path):
    io.write_archive("a.ark", matrices(), "a.scp")
    kaldi("copy-feats scp:a.scp ark,t:text.ark")
    assert_same(entries("text.ark"), matrices(), rtol=1e-6)
    ranges = ["2:4", "7:10", ":,1:1", "0:0,0:1"]
    (tmp_path / "cut.scp").write_text("".join(f"k{r} a.ark:2[{r}]\n" for r in ranges))
    kaldi("copy-feats scp:cut.scp ark:cut.ark")
    assert_same(entries("cut.scp"), entries("cut.ark"), rtol=0)
    kaldi("copy-feats-to-htk --sample-kind=6 --sample-period=50000 ark:a.ark")
    features, period, kind = io.read_htk("a.fea")
    assert_array_equal(features, matrices()["a"])
    assert (period, kind) == (0.005, "MFCC")


@pytest.mark.parametrize("method", range(1, 8))
def test_every_compression_decodes_as_in_kaldi(method, kaldi):
    io.write_archive("a.ark", matrices())
    kaldi(f"copy-feats --compress=true --compression-method={method} ark:a.ark ark,scp:b.ark,b.scp")
    kaldi("copy-feats ark:b.ark ark:c.ark")
    assert_same(entries("b.scp"), entries("c.ark"), atol=1e-6)


def correlated(n=300):
    rng = np.random.default_rng(0)
    speakers = np.arange(n) // 5
    return 3 + (rng.normal(size=(n, 4)) + rng.normal(size=(n, 4))[speakers]) @ rng.random((4, 4))


@pytest.mark.parametrize("form", ["diag", "spherical", "full", "tied"])
def test_gmms_come_back(form, tmp_path):
    gmm = fastem.GaussianMixture(3, covariance_type=form, random_state=0).fit(X := correlated())
    io.write_gmm(tmp_path / "gmm", gmm)
    assert_allclose(io.read_gmm(tmp_path / "gmm").score_samples(X), gmm.score_samples(X), atol=5e-3)


@pytest.mark.parametrize("form", ["diag", "spherical"])
def test_kaldi_reads_our_diagonal_gmms(form, kaldi):
    gmm = fastem.GaussianMixture(3, covariance_type=form, random_state=0).fit(X := correlated())
    io.write_gmm("gmm", gmm)
    io.write_archive("x.ark", {"x": X})
    kaldi("gmm-global-get-frame-likes gmm ark:x.ark ark:likes.ark")
    assert_allclose(entries("likes.ark")["x"], gmm.score_samples(X), atol=1e-3)


@pytest.mark.parametrize("form", ["full", "tied"])
def test_kaldi_makes_an_extractor_of_our_full_gmms(form, kaldi):
    gmm = fastem.GaussianMixture(3, covariance_type=form, random_state=0).fit(correlated())
    io.write_gmm("gmm", gmm)
    kaldi("ivector-extractor-init --binary=false --ivector-dim=2 --use-weights=false gmm ie")
    extractor = io.read_extractor("ie", gmm)
    assert_allclose(extractor.means_, gmm.means_, rtol=1e-2)
    assert_allclose(extractor.covariances_, np.broadcast_to(gmm.covariances_, (3, 4, 4)), rtol=1e-2)
    kaldi("ivector-extractor-init --ivector-dim=2 --use-weights=true gmm ie")
    with pytest.raises(ValueError, match="use-weights=false"):
        io.read_extractor("ie", gmm)


def test_kaldi_scores_with_our_plda(kaldi, tmp_path):
    X = correlated()
    plda = fastem.PLDA(lda=3, whiten=True, normalize_length=True).fit(X, np.arange(300) // 5)
    with pytest.raises(ValueError, match="preprocessing"):
        io.write_plda("plda", plda)
    io.write_plda("plda", plda, transform="lda.mat")
    io.write_archive("x.ark", vectors := {f"u{i}": X[i] for i in range(12)})
    (tmp_path / "trials").write_text("".join(f"{a} {b}\n" for a in vectors for b in vectors))
    kaldi("ivector-transform lda.mat ark:x.ark ark:y.ark")
    kaldi("ivector-mean ark:x.ark mean.vec")
    assert_allclose(io.read_array("mean.vec"), X[:12].mean(axis=0), rtol=1e-5)
    assert_allclose(io.read_array("lda.mat")[:, :-1].T, plda.preprocessing_.projection)
    kaldi("ivector-normalize-length ark:y.ark ark:z.ark")
    kaldi("ivector-plda-scoring --normalize-length=false plda ark:z.ark ark:z.ark trials theirs")
    trials = io.read_trials("trials")
    io.write_scores("ours", trials, score_trials(plda, vectors, vectors, trials))
    assert_allclose(io.read_scores("ours", trials), io.read_scores("theirs", trials), atol=1e-3)


def test_mfcc_are_kaldis(kaldi, tmp_path):
    soundfile = pytest.importorskip("soundfile")
    soundfile.write("a.wav", np.random.default_rng(0).normal(0, 0.1, 300_000), 16000)
    (tmp_path / "wav.scp").write_text("a a.wav\n")
    kaldi("compute-mfcc-feats --dither=0 --snip-edges=false scp:wav.scp ark:a.ark")
    kaldi("add-deltas ark:a.ark ark:b.ark")
    expected = entries("b.ark")["a"]
    expected[:, :13] -= expected[:, :13].mean(axis=0)
    found = io.mfcc(*io.read_audio(io.read_wav_scp("wav.scp")["a"]))
    assert_allclose(found, expected, atol=5e-3)


@pytest.mark.parametrize("rank", [None, 2])
def test_pyannote_finds_the_same_coordinates(rank, tmp_path):
    X, speakers = correlated(), np.arange(300) // 5
    plda = fastem.PLDA(rank, lda=3, whiten=True, normalize_length=True).fit(X, speakers)
    io.write_pyannote_plda(tmp_path / "new", plda)
    with np.load(tmp_path / "new/xvec_transform.npz") as a, np.load(tmp_path / "new/plda.npz") as b:
        files = {**a, **b}

    def on_sphere(rows):
        return rows / np.sqrt(np.mean(rows**2, axis=1, keepdims=True))

    x = on_sphere(on_sphere(X - files["mean1"]) @ files["lda"] - files["mean2"])
    tr = files["tr"]
    between, within = np.linalg.inv(tr.T / files["psi"] @ tr), np.linalg.inv(tr.T @ tr)
    psi, axes = scipy.linalg.eigh(between, within)
    assert_allclose(psi[::-1], plda.psi_, atol=1e-5)
    assert_allclose(abs((x - files["mu"]) @ axes[:, ::-1]), abs(plda.transform(X)), atol=1e-5)
    with pytest.raises(ValueError, match="normalize_length=True"):
        io.write_pyannote_plda(tmp_path, fastem.PLDA().fit(X, speakers))


def test_a_gmm_that_is_singular_in_float32_is_not_written(tmp_path):
    shares = np.random.default_rng(0).dirichlet(np.full(3, 5), 500)
    with warnings.catch_warnings(action="ignore"):
        gmm = fastem.GaussianMixture(2, random_state=0).fit(shares)
    with pytest.raises(ValueError, match="singular in float32"):
        io.write_gmm(tmp_path / "final.ubm", gmm)
    assert not list(tmp_path.iterdir())


def test_a_permissive_list_skips_what_kaldi_skips(kaldi, tmp_path):
    io.write_archive("a.ark", {key: np.eye(2, dtype=np.float32) for key in "abc"}, scp="a.scp")
    a, _, c = (tmp_path / "a.scp").read_text().splitlines()
    (tmp_path / "a.scp").write_text(f"{a}\nb a.ark:1\nlost gone.ark:5\n{c}\n")
    kaldi("copy-feats scp,p:a.scp ark:theirs.ark")
    with pytest.warns(UserWarning, match="Skipped"):
        assert_same(entries("scp,p:a.scp"), entries("theirs.ark"))
    assert list(entries("theirs.ark")) == ["a", "c"]
    with pytest.raises(ValueError, match="'b'"):
        entries("scp:a.scp")


def test_the_manuals_counterparts_of_scoring_programs(kaldi, tmp_path):
    rng, speakers = np.random.default_rng(0), np.repeat(np.arange(40), 4)
    vectors = rng.normal(size=(40, 6))[speakers] + rng.normal(0, 0.5, (160, 6))
    io.write_plda("plda", fastem.PLDA().fit(vectors, speakers))
    plda, some = io.read_plda("plda"), vectors[:8]
    io.write_archive("v.ark", {f"u{i}": vector for i, vector in enumerate(np.float32(some))})
    (tmp_path / "list").write_text("all " + " ".join(f"u{i}" for i in range(8)) + "\n")
    kaldi("ivector-plda-scoring-dense --target-energy=1 plda ark:list ark:v.ark ark:dense.ark")
    assert_allclose(entries("dense.ark")["all"], plda.llr(some, some), atol=1e-3)

    (tmp_path / "trials").write_text("all u0\n")
    kaldi("ivector-mean ark:list ark:v.ark ark:mean.ark ark,t:counts")
    kaldi("ivector-normalize-length ark:mean.ark ark:enrol.ark")
    kaldi("ivector-normalize-length ark:v.ark ark:test.ark")
    kaldi("ivector-plda-scoring --num-utts=ark:counts plda ark:enrol.ark ark:test.ark trials out")
    enrol, test = (x * np.sqrt(6) / np.linalg.norm(x) for x in (some.mean(axis=0), some[0]))
    trials = io.read_trials("trials")
    ours = score_trials(plda, {"all": enrol}, {"u0": test}, trials, enrol_counts={"all": 8})
    assert_allclose(ours, io.read_scores("out", trials), atol=1e-3)
