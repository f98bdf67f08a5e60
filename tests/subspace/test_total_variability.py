"""Baum-Welch statistics and i-vectors against NumPy and dense Gaussians."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import reference_subspace as reference
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.base import clone
from synthetic import state

from fastem import GaussianMixture, TotalVariability
from fastem.exceptions import DegenerateFitWarning
from fastem.subspace import BaumWelchStatistics, baum_welch
from fastem.subspace import utterances as storage

UBM = reference.random_ubm()
UTTERANCES = reference.utterances(UBM, 300)
POSTERIORS = [UBM.predict_proba(X) for X in UTTERANCES]


@pytest.mark.parametrize("form", ["diag", "full", "tied", "spherical"])
@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-9), (np.float32, 1e-2)])
def test_statistics_match_numpy(form, dtype, tol):
    ubm = reference.random_ubm(form, K=5, D=11)
    utterances = [*reference.utterances(ubm, 270, (1, 70)), ubm.sample(9000, 0)[0]]
    found, second = baum_welch(ubm, [X.astype(dtype) for X in utterances]), 0
    for X, counts, first in zip(utterances, found.counts, found.first, strict=True):
        posteriors, deviations = ubm.predict_proba(X), X[:, None] - ubm.means_
        assert_allclose(counts, posteriors.sum(axis=0), atol=tol)
        assert_allclose(first, np.einsum("tk,tkd->kd", posteriors, deviations), atol=tol)
        second += np.einsum("tk,tki,tkj->kij", posteriors, deviations, deviations)
    expected = second if form in ("full", "tied") else np.einsum("kii->ki", second)
    assert_allclose(found.second, expected, atol=10 * tol)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        np.vstack,
        lambda parts: [scipy.sparse.csr_array(part) for part in parts],
        lambda parts: scipy.sparse.coo_matrix(np.vstack(parts)),
    ],
    ids=["list", "matrix", "sparse list", "sparse matrix"],
)
def test_supplied_posteriors_are_used_as_they_are(convert):
    posteriors = [0.5 * (part[:, ::-1] > 0.1) for part in POSTERIORS]
    lengths = [len(X) for X in UTTERANCES]
    found = baum_welch(UBM, np.vstack(UTTERANCES), lengths, posteriors=convert(posteriors))
    assert_allclose(found.counts, [part.sum(axis=0) for part in posteriors])
    raw = [part.T @ X for part, X in zip(posteriors, UTTERANCES, strict=True)]
    assert_allclose(found.first + found.counts[:, :, None] * found.centres, raw, atol=1e-10)


@pytest.mark.parametrize("form", ["diag", "full"])
@pytest.mark.parametrize("rank", [1, 5, 14, 23])
def test_inference_matches_a_dense_gaussian(form, rank):
    rng, ubm = np.random.default_rng(rank), reference.random_ubm(form)
    loadings, means = rng.normal(size=(4, 3, rank)), ubm.means_ + rng.normal(size=(4, 3))
    noise = 2 * (ubm.covariances_ if form == "full" else ubm.covariances_[:, None] * np.eye(3))
    model = TotalVariability.from_parameters(ubm, loadings, means, 2 * ubm.covariances_)
    utterances = reference.utterances(ubm, 11, (1, 12))
    paths = [rng.integers(4, size=len(X)) for X in utterances]
    dense = [
        reference.joint(X, means[path], loadings[path], noise[path])
        for X, path in zip(utterances, paths, strict=True)
    ]
    densities, ivectors, covariances = map(np.array, zip(*dense, strict=True))
    posteriors = [np.eye(4)[path] for path in paths]
    found = model.transform(utterances, posteriors=posteriors, return_cov=True)
    assert_allclose(found[0], ivectors, atol=1e-9)
    assert_allclose(found[1], covariances, atol=1e-10)
    statistics = model.accumulate(utterances, posteriors=posteriors)
    assert statistics.log_likelihood == pytest.approx(densities.sum(), rel=1e-11)


def test_a_step_is_a_regression_and_then_minimum_divergence():
    model = TotalVariability.from_parameters(UBM, np.random.default_rng(0).normal(size=(4, 3, 2)))
    sums = baum_welch(UBM, UTTERANCES)
    h, covariances = model.transform(sums, return_cov=True)
    g = np.column_stack([h, np.ones(len(h))])
    squares = g[:, :, None] * g[:, None] + np.pad(covariances, ((0, 0), (0, 1), (0, 1)))
    fit = np.einsum("ukd,ur->kdr", sums.first, g) @ np.linalg.inv(
        np.einsum("uk,urs->krs", sums.counts, squares)
    )
    spread = np.linalg.cholesky(np.cov(h.T, bias=True) + covariances.mean(axis=0))
    model.update(model.accumulate(UTTERANCES))
    assert_allclose(model.loadings_, fit[:, :, :2] @ spread)
    assert_allclose(model.means_, UBM.means_ + fit @ g.mean(axis=0))
    assert np.array_equal(model.covariances_, UBM.covariances_)


def fit(X, **settings):
    return TotalVariability(UBM, 2, max_iter=3, tol=0, random_state=0, **settings).fit(X)


def test_frames_and_statistics_give_the_same_fit(monkeypatch):
    expected, sums = fit(UTTERANCES), baum_welch(UBM, UTTERANCES)
    assert_allclose(fit(sums).history_, expected.history_, rtol=1e-13)
    raw = sums.first + sums.counts[:, :, None] * sums.centres
    uncentred = BaumWelchStatistics(sums.counts, raw, np.zeros((4, 3)))
    assert_allclose(fit(uncentred).loadings_, expected.loadings_, atol=1e-10)
    assert_allclose(expected.transform(sums[7]), expected.transform(UTTERANCES[7]))
    monkeypatch.setattr(storage, "KEPT_VALUES", 0)
    assert state(fit(UTTERANCES)) == state(expected)


def test_memory_does_not_grow_with_the_utterances(monkeypatch):
    monkeypatch.setattr(storage, "KEPT_VALUES", 0)
    ubm, peaks = reference.random_ubm(K=32, D=20), []
    utterances = reference.utterances(ubm, 100, (20, 21))
    for copies in 8, 8, 40:  # the first run also imports
        tracemalloc.start()
        TotalVariability(ubm, 10, max_iter=1, tol=0).fit(utterances * copies)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.05 * peaks[1]


def test_refitting_the_ubm_leaves_the_extractor_alone():
    ubm = reference.random_ubm()
    model = TotalVariability(ubm, 2).fit(UTTERANCES)
    expected = model.transform(UTTERANCES)
    ubm.means_ += 3
    assert np.array_equal(model.set_params(n_threads=1).transform(UTTERANCES), expected)


def test_a_component_without_data_is_reported():
    means = UBM.means_ + 1e3 * (np.arange(4) == 2)[:, None]
    ubm = GaussianMixture.from_parameters(UBM.weights_, means, UBM.covariances_, "diag")
    with pytest.warns(DegenerateFitWarning, match="Hardly any data went to component 2"):
        model = TotalVariability(ubm, 2, update_covariances=True).fit(UTTERANCES)
    assert np.isfinite(model.transform(UTTERANCES)).all()


def test_too_few_utterances_are_reported():
    with pytest.warns(DegenerateFitWarning, match="3 utterance.* too few"):
        model = TotalVariability(UBM, 5, random_state=0).fit(reference.utterances(UBM, 3, (50, 60)))
    assert np.isfinite(model.transform(UTTERANCES)).all()


def with_item(items, index, change):
    return [change(item) if i == index else item for i, item in enumerate(items)]


@pytest.mark.parametrize(
    ("X", "posteriors", "message"),
    [
        (with_item(UTTERANCES, 3, lambda X: X * np.nan), None, "missing.*sequence 3"),
        (with_item(UTTERANCES, 260, lambda X: X[:0]), None, "Utterance 260 has no rows"),
        (with_item(UTTERANCES, 3, lambda X: X[:, :2]), None, "sequence 3.*2 columns"),
        (UTTERANCES, POSTERIORS[1:], "posteriors for 299"),
        (UTTERANCES, with_item(POSTERIORS, 3, lambda P: P[1:]), r"posteriors\[3\]"),
        (UTTERANCES, with_item(POSTERIORS, 0, lambda P: -P), "non-negative.*row 0"),
        (UTTERANCES, np.vstack(POSTERIORS)[:, :3], "4 components"),
        (UTTERANCES, 0 * np.vstack(POSTERIORS), "no data"),
        (BaumWelchStatistics(np.ones((2, 4)), np.ones((2, 4, 2)), UBM.means_), None, "first"),
        (BaumWelchStatistics(-np.ones((2, 4)), np.ones((2, 4, 3)), UBM.means_), None, "counts"),
    ],
)
def test_bad_utterances(X, posteriors, message):
    with pytest.raises(ValueError, match=message):
        TotalVariability(UBM, 2).fit(X, posteriors=posteriors)


@pytest.mark.parametrize(
    ("ubm", "rank", "message"),
    [(None, 2, "ubm must be"), (GaussianMixture(), 2, "not fitted"), (UBM, 13, "only 12")],
)
def test_bad_settings(ubm, rank, message):
    with pytest.raises(ValueError, match=message):
        TotalVariability(ubm, rank).fit(UTTERANCES)


def test_statistics_from_several_jobs_are_joined():
    parts = [baum_welch(UBM, UTTERANCES[:100]), baum_welch(UBM, UTTERANCES[100:])]
    model = TotalVariability(UBM, 2, update_covariances=True).fit(parts)
    assert_allclose(model.transform(parts), model.transform(UTTERANCES), atol=1e-10)
    assert model.score(parts) == pytest.approx(model.score(UTTERANCES))
    with pytest.raises(ValueError, match="not both"):
        model.transform([parts[0], UTTERANCES[0]])
    parts[1].centres += 1
    with pytest.raises(ValueError, match="different UBMs"):
        model.transform(parts)


def test_a_clone_keeps_the_fitted_ubm():
    model = TotalVariability(UBM, 2).fit(UTTERANCES)
    twin = clone(model)
    assert not hasattr(twin, "loadings_")
    assert_allclose(twin.fit(UTTERANCES).loadings_, model.loadings_)


def test_faults_beyond_the_first_block_are_named():
    with pytest.raises(ValueError, match="Utterance 300 has no rows"):
        baum_welch(UBM, [*UTTERANCES, np.empty((0, 3))])
    names = ["abc"] * 256 + ["cba"]
    tables = [pd.DataFrame(UTTERANCES[0], columns=list(order)) for order in names]
    with pytest.raises(ValueError, match="utterance 256: The columns are"):
        baum_welch(UBM, tables)


@pytest.mark.parametrize("n_threads", [0, -1, 1.5])
def test_baum_welch_checks_its_threads_as_the_estimators_do(n_threads):
    with pytest.raises(ValueError, match="n_threads"):
        baum_welch(UBM, UTTERANCES, n_threads=n_threads)
