"""PLDA against dense Gaussians and closed forms, and on scarce data."""

import numpy as np
import pandas as pd
import pytest
import reference_subspace as reference
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from shared_data import shared_path
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import fastem
from fastem import PLDA
from fastem.exceptions import DegenerateFitWarning

X, SPEAKERS = reference.speaker_vectors()
FORMS = [{}, {"n_components": 2}, {"n_components": 3, "n_channels": 2}]
MODELS = [PLDA(**form).fit(X, SPEAKERS) for form in FORMS]
stack_sizes = st.lists(st.integers(1, 4), min_size=1, max_size=4)


def equal_error_rate(scores, speakers):
    """Over all pairs, in per cent: the misses at the first threshold with no more false alarms."""
    i, j = np.triu_indices(len(speakers), 1)
    is_target = speakers[i] == speakers[j]
    targets, others = np.sort(scores[i, j][is_target]), np.sort(scores[i, j][~is_target])
    misses = np.arange(len(targets)) / len(targets)
    return 100 * misses[np.argmax(misses >= 1 - np.searchsorted(others, targets) / len(others))]


def cosines(X):
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    return unit @ unit.T


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(MODELS), stack_sizes, stack_sizes)
def test_ratios_match_a_dense_gaussian(model, enrol_sizes, test_sizes):
    rng = np.random.default_rng(enrol_sizes + test_sizes)
    enrol, test = ([rng.normal(3, 2, (n, 6)) for n in sizes] for sizes in (enrol_sizes, test_sizes))

    def density(*stacks):
        return reference.same_speaker(model, np.vstack(stacks))

    expected = [[density(e, t) - density(e) - density(t) for t in test] for e in enrol]
    assert_allclose(model.llr(enrol, test), expected, atol=1e-9)
    assert model.log_marginal(enrol[0]) == pytest.approx(density(enrol[0]), rel=1e-11)
    averages = [[stack.mean(axis=0) for stack in side] for side in (enrol, test)]
    found = model.llr(*averages, enrol_counts=enrol_sizes, test_counts=test_sizes)
    assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("model", MODELS)
def test_the_likelihood_matches_a_dense_gaussian(model):
    total = sum(reference.same_speaker(model, X[SPEAKERS == s]) for s in np.unique(SPEAKERS))
    order = np.random.default_rng(0).permutation(len(X))
    assert model.score(X[order], SPEAKERS[order].astype(str)) * len(X) == pytest.approx(total)
    assert model.history_[-1] == pytest.approx(total)


@pytest.mark.parametrize("n_trials", [0, 5, 5000])
@pytest.mark.parametrize("norm", [None, "kaldi", "simple"])
def test_a_list_of_trials_picks_from_the_matrix(n_trials, norm):
    model = PLDA(scoring_norm=norm).fit(X, SPEAKERS)
    stacks = [X[SPEAKERS == s] for s in range(40)]
    trials = np.random.default_rng(0).integers(40, size=(n_trials, 2))
    for enrol, test in (stacks, X[:50]), (X[:50], stacks), ([X[0], *stacks], stacks):
        expected = model.llr(enrol, test)[*trials.T]
        assert_allclose(model.llr(enrol, test, trials), expected, atol=1e-10)


def test_equal_sizes_give_the_closed_form():
    X, speakers = reference.speaker_vectors(300, D=4, R=8, sizes=(5, 6))
    means = X.reshape(-1, 5, 4).mean(axis=1)
    within = np.cov((X - means[speakers]).T, bias=True) * 5 / 4
    for model in PLDA(), PLDA.from_parameters(np.zeros(4), np.eye(4), np.eye(4)):
        model.fit(X, speakers)
        assert_allclose(model.within_covariance_, within, atol=1e-4)
        between = np.cov(means.T, bias=True) - within / 5
        assert_allclose(model.between_covariance_, between, atol=1e-4)


def test_the_diagonal_form():
    model = MODELS[1]
    A, psi = model.transform_, model.psi_
    assert_allclose(A @ model.within_covariance_ @ A.T, np.eye(6), atol=1e-12)
    assert_allclose(A @ model.between_covariance_ @ A.T, np.diag(psi), atol=1e-12)
    assert_allclose(model.transform(X), (X - model.mean_) @ A.T, atol=1e-12)
    twin = PLDA.from_diagonal(model.mean_, A, psi)
    assert_allclose(twin.llr(X[0], X), model.llr(X[0], X), atol=1e-9)


def test_preprocessing_is_applied_and_saved(tmp_path):
    model = PLDA(lda=3, whiten=True, normalize_length=True).fit(X, SPEAKERS)
    steps = model.preprocessing_
    Z = (X - X.mean(axis=0)) @ steps.projection
    assert_allclose(np.cov(Z.T, bias=True), np.eye(3), atol=1e-10)
    theirs = LinearDiscriminantAnalysis(n_components=3).fit_transform(X, SPEAKERS)
    assert_allclose(abs(Z), abs(theirs / theirs.std(axis=0)), atol=1e-8)
    Z *= np.sqrt(3) / np.linalg.norm(Z, axis=1, keepdims=True)
    model.save(tmp_path / "plda.npz")
    found = fastem.load(tmp_path / "plda.npz").llr([X[:3]], X)
    assert_allclose(found, PLDA().fit(Z, SPEAKERS).llr([Z[:3]], Z), atol=1e-6)


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_fewer_vectors_than_dimensions_still_score_well(form):
    X, speakers = reference.speaker_vectors(120, D=60, R=3, sizes=(1, 4))
    is_seen = speakers < 20
    unseen, centred = X[~is_seen], X[~is_seen] - X[is_seen].mean(axis=0)
    model = PLDA(**form).fit(X[is_seen], speakers[is_seen])
    assert is_seen.sum() < 60 and model.prior_ and not model.collapsed_
    errors = [
        equal_error_rate(scores, speakers[~is_seen])
        for scores in (model.llr(unseen, unseen), cosines(centred))
    ]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("form", [*FORMS, {"lda": 3, "whiten": True}], ids=str)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: np.insert(X, 1, 0.1, axis=1), "constant in column 1"),
        (lambda X: X[:, [0, 1, 2, 3, 4, 5, 0]], "column 6 repeat"),
    ],
    ids=["constant", "repeated"],
)
def test_singular_covariances(form, spoil, message):
    with pytest.warns(DegenerateFitWarning) as caught:
        model = PLDA(**form).fit(spoil(X), SPEAKERS)
    assert any(message in str(warning.message) for warning in caught)
    scores = model.llr(spoil(X), spoil(X))
    if "n_channels" in form:  # its diagonal noise makes it another model
        assert np.isfinite(scores).all()
    else:
        assert_allclose(scores, PLDA(**form).fit(X, SPEAKERS).llr(X, X), atol=0.05)


def test_no_prior_and_too_few_vectors():
    with pytest.warns(DegenerateFitWarning, match="singular"):
        model = PLDA(prior=0).fit(X[:7], [0, 0, 1, 1, 2, 2, 2])
    assert model.collapsed_ and np.isfinite(model.llr(X, X)).all()


def test_only_one_vector_speakers():
    with pytest.warns(DegenerateFitWarning, match="No speaker has two"):
        model = PLDA().fit(X, np.arange(len(X)))
    assert equal_error_rate(model.llr(X, X), SPEAKERS) < 40


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(X, SPEAKERS[1:]), "speakers must name"),
        (lambda m: m.fit(X, 0 * SPEAKERS), "two speakers"),
        (lambda m: m.fit(X, np.where(SPEAKERS == 0, np.nan, SPEAKERS)), r"speakers\[0\]"),
        (lambda m: m.fit(X, [None, *SPEAKERS[1:]]), r"speakers\[0\]"),
        (lambda m: m.fit(X * np.nan, SPEAKERS), "missing"),
        (lambda m: PLDA(lda=7).fit(X, SPEAKERS), "lda is 7"),
        (lambda m: PLDA(4, lda=3).fit(X, SPEAKERS), "n_components is 4"),
        (lambda m: PLDA(prior=-1).fit(X, SPEAKERS), "prior"),
        (lambda m: m.llr(X[:, :5], X), "enrol.*5 features"),
        (lambda m: m.llr(X, [X[:2], X[:0]]), "test.*sequence 1.*no rows"),
        (lambda m: m.llr(X[:2], X, [[0, 0], [2, 0]]), r"trials\[1\]"),
        (lambda m: m.llr(X, X, [[0, -1]]), r"trials\[0\]"),
        (lambda m: m.llr(X, X, [[0, 0.5]]), "whole"),
        (lambda m: m.llr(X, X, [0, 1]), "shape"),
        (lambda m: m.llr(X[:2], X[:2], np.eye(2, dtype=bool)), "mask"),
        (lambda m: m.llr(X, X, enrol_counts=0), "enrol_counts"),
        (lambda m: m.log_marginal([X[:2], X[2:4]]), "2 stacks"),
        (lambda m: PLDA.from_diagonal([0], [[1]], [1], normalize_length=True), "scoring_norm"),
        (lambda m: PLDA.from_parameters([0], [[1]], [[1]], n_channels=1), "n_channels"),
        (lambda m: m.adapt(X, -1), "within_share"),
        (lambda m: PLDA.from_parameters([0, 0], [[1, 2], [2, 1]], np.eye(2)), "between"),
        (lambda m: PLDA.from_parameters([0, 0], np.eye(2), np.ones((2, 2))), "within.*definite"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(MODELS[0])


def voxceleb():
    """The x-vectors, their speakers, and which are for training."""
    data = np.load(shared_path("speechbrain_voxceleb/xvectors.npz"))
    speakers = np.unique(data["train_speaker"], return_inverse=True)[1]
    return data["train"].astype(float), speakers, speakers % 2 == 0


def test_voxceleb_after_pca():
    X, speakers, is_seen = voxceleb()
    X -= X[is_seen].mean(axis=0)
    X = X @ np.linalg.svd(X[is_seen], full_matrices=False)[2][:40].T
    X *= np.sqrt(40) / np.linalg.norm(X, axis=1, keepdims=True)
    unseen = X[~is_seen]
    # Kaldi's compute-eer gives cosine scoring 23.25%.
    assert equal_error_rate(cosines(unseen), speakers[~is_seen]) == pytest.approx(23.25, abs=0.01)
    model = PLDA(scoring_norm="kaldi").fit(X[is_seen], speakers[is_seen])
    assert equal_error_rate(model.llr(unseen, unseen), speakers[~is_seen]) <= 13.5


def test_raw_voxceleb_beats_cosine_scoring():
    X, speakers, is_seen = voxceleb()
    model, unseen = PLDA().fit(X[is_seen], speakers[is_seen]), X[~is_seen]
    ours = equal_error_rate(model.llr(unseen, unseen), speakers[~is_seen])
    for vectors in unseen, unseen - X[is_seen].mean(axis=0):
        assert ours < equal_error_rate(cosines(vectors), speakers[~is_seen])


@pytest.mark.parametrize("normalize", [False, True])
def test_whitening_makes_no_column_of_rounding(normalize):
    padded = np.column_stack([X, X[:, 0] + X[:, 1], np.full(len(X), 0.1)])
    with pytest.warns(DegenerateFitWarning):
        model = PLDA(whiten=True, normalize_length=normalize).fit(padded, SPEAKERS)
    rounded = padded.astype(np.float32)
    assert_allclose(model.llr(rounded, rounded), model.llr(padded, padded), atol=1e-2)
    if not normalize:
        assert_allclose(model.llr(padded, padded), MODELS[0].llr(X, X), atol=0.05)
    with pytest.raises(ValueError, match="lda is 7, but the vectors span only 6"):
        PLDA(lda=7).fit(padded, SPEAKERS)


@pytest.mark.parametrize("steps", [{"whiten": True}, {"lda": 12}], ids=str)
def test_units_do_not_matter_with_fewer_speakers_than_dimensions(steps):
    X, speakers = reference.speaker_vectors(8, D=20, R=3, sizes=(4, 6))
    scaled = X * np.logspace(-3, 3, 20)
    found, expected = (PLDA(**steps).fit(Z, speakers).llr(Z, Z[::-1] / 2) for Z in (scaled, X))
    assert_allclose(found, expected, rtol=1e-3, atol=0.02)


def test_stacks_and_single_rows_keep_their_column_names():
    table = pd.DataFrame(X, columns=list("abcdef"))
    model, turned = PLDA().fit(table, SPEAKERS), table[list("fedcba")]
    for items in (
        lambda rows: [rows[:2], rows[2:5]],
        lambda rows: [X[:2], rows.iloc[2]],
        lambda rows: [rows.iloc[0], rows.iloc[1]],
        lambda rows: rows.iloc[0],
    ):
        plain = items(table)
        plain = list(map(np.asarray, plain)) if isinstance(plain, list) else plain.to_numpy()
        assert_allclose(model.llr(items(table), X), model.llr(plain, X))
        with pytest.raises(ValueError, match="names should match"):
            model.llr(items(turned), X)
    with pytest.raises(ValueError, match="names should match"):
        model.log_marginal([turned[:2]])


@pytest.mark.parametrize("dtype", ["category", "Int64", "string", "string[pyarrow]"])
def test_speakers_may_have_any_pandas_type(dtype):
    if "pyarrow" in dtype:
        pytest.importorskip("pyarrow")
    speakers = pd.Series(SPEAKERS).astype(dtype)
    assert_allclose(PLDA().fit(X, speakers).psi_, MODELS[0].psi_, atol=1e-6)
    with pytest.raises(ValueError, match="missing"):
        PLDA().fit(X, speakers.mask(speakers.index == 3))


@pytest.mark.parametrize("n_channels", [None, 3])
def test_the_prior_does_not_swell_the_noise_of_a_speaker_subspace(n_channels):
    X, speakers = reference.speaker_vectors(8, D=20, R=7, sizes=(150, 250))
    found, plain = (PLDA(7, n_channels, prior=prior).fit(X, speakers) for prior in ("auto", 0))
    assert found.prior_.n_speakers > 1
    swelling = np.diag(found.within_covariance_) / np.diag(plain.within_covariance_)
    assert_allclose(swelling, 1, atol=0.1)


@pytest.mark.parametrize("rank", [None, 3])
@pytest.mark.parametrize("extra", [lambda X: 0 * X[:, 0] + 0.1, lambda X: X[:, 0] - 2 * X[:, 1]])
def test_few_speakers_are_not_told_apart_where_nothing_varies(rank, extra):
    X, speakers = reference.speaker_vectors(8, R=6, sizes=(20, 40))
    padded = np.column_stack([X, extra(X)])
    with pytest.warns(DegenerateFitWarning):
        model = PLDA(rank).fit(padded, speakers)
    assert model.prior_.n_speakers > 0
    assert model.psi_[0] == pytest.approx(PLDA(rank).fit(X, speakers).psi_[0], rel=0.5)
    assert model.psi_[-1] < 0.01


def test_float32_vectors_are_scored_in_float64():
    X, speakers = reference.speaker_vectors(700, 6, 3)
    X = (X + 1000).astype(np.float32)
    model = PLDA().fit(X, speakers)
    assert_allclose(model.transform(X), (X - model.mean_) @ model.transform_.T, atol=1e-12)
    assert model.log_marginal(X) == pytest.approx(len(X) * model.score(X, 0 * speakers), rel=1e-11)
