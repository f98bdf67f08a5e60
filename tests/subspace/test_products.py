"""Large products are right, and no result depends on the number of threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference_subspace as reference
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from synthetic import state
from threadpoolctl import threadpool_info, threadpool_limits

from fastem import PLDA, FactorAnalysis, TotalVariability
from fastem._core import kernels
from fastem._core.blas import product
from fastem.subspace.itemwise import ItemPosterior, add_counted, add_crossed

sides = st.sampled_from([1, 2, 7, 130, 531])
layouts = st.sampled_from([np.asarray, np.asfortranarray, lambda a: np.pad(a, 1)[1:-1, 1:-1]])


@settings(max_examples=80, deadline=None, derandomize=True)
@given(sides, sides, sides, layouts, layouts)
def test_products_match_numpy(m, k, n, first_layout, second_layout):
    rng = np.random.default_rng(0)
    a, b, out = rng.normal(size=(m, k)), rng.normal(size=(k, n)), np.ones((m, n + 2))
    product(first_layout(a), second_layout(b), add_to=out[:, 1:-1])
    assert_allclose(out, 1 + np.pad(a @ b, ((0, 0), (1, 1))), atol=1e-11)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(*[st.sampled_from([1, 3, 20, 70])] * 4, st.sampled_from([0, 0.02, 0.2, 1]))
def test_skipping_empty_blocks_changes_nothing(n, K, D, R, density):
    rng = np.random.default_rng(0)
    counts = rng.uniform(size=(n, K)) * (rng.uniform(size=(n, K)) < density)
    first, loadings = counts[:, :, None] * rng.normal(size=(n, K, D)), rng.normal(size=(K, D, R))
    tables = ItemPosterior(loadings, loadings).infer(counts, first)[0]
    precisions = np.eye(R) + np.tensordot(counts, loadings.mT @ loadings, 1)
    means = np.linalg.solve(precisions, np.tensordot(first, loadings)[:, :, None])[:, :, 0]
    assert_allclose(tables[:, -R - 1 : -1], means, atol=1e-10)

    moments, cross = np.ones((K, tables.shape[1])), np.ones((K, D, R))
    add_counted(moments, counts.T, tables)
    add_crossed(cross, counts, first, means)
    assert_allclose(moments, 1 + counts.T @ tables, atol=1e-11)
    assert_allclose(cross, 1 + np.tensordot(first, means, (0, 0)), atol=1e-11)


@pytest.mark.parametrize("n_triangles", [0, 20, 41])
@pytest.mark.parametrize(("D", "R"), [(2, 2), (9, 3), (130, 130)])
def test_pooled_sums_match_numpy(D, R, n_triangles):
    rng = np.random.default_rng(0)
    n_rows, sizes = np.append(rng.integers(1, D + 1, 40), D), rng.uniform(1, 9, 41)
    groups = [rng.normal(size=(n, D)) for n in n_rows]
    rows = np.vstack([*map(np.triu, groups[:n_triangles]), *groups[n_triangles:]])
    projection, shrinkage = rng.normal(size=(D, R)), rng.uniform(size=(41, R))
    run = kernels().PooledPass(rows, n_rows, n_triangles, sizes)
    F, lower = rows @ projection * shrinkage.repeat(n_rows, axis=0), np.tri(R, dtype=bool)
    expected = rows.T @ F, (F.T @ F)[lower], (F.T / sizes.repeat(n_rows) @ F)[lower]
    for found, wanted in zip(run.sum_up(projection, shrinkage, 2), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-13 * abs(wanted).max())


def factor_analysis(dtype, **settings):
    X = reference.factor_rows(4000, 150, 14).astype(dtype)
    X[::5, 3] = np.nan
    model = FactorAnalysis(14, rotation="varimax", **settings).fit(X)
    return model.history_, model.components_, model.transform(X)


def total_variability(dtype, **settings):
    ubm = reference.random_ubm("full", K=24, D=12)
    utterances = [X.astype(dtype) for X in reference.utterances(ubm, 300, (60, 90))]
    model = TotalVariability(ubm, 40, update_covariances=True, random_state=0, **settings)
    return model.fit_transform(utterances), model.history_, model.loadings_


def short_utterances(dtype, **settings):
    ubm = reference.random_ubm("diag", K=96, D=20)
    utterances = [X.astype(dtype) for X in reference.utterances(ubm, 300, (5, 12))]
    model = TotalVariability(ubm, 50, random_state=0, **settings)
    return model.fit_transform(utterances), model.history_, model.loadings_


def plda(dtype, **settings):
    X, speakers = reference.speaker_vectors(500, 170, 40)
    model = PLDA(lda=160, **settings).fit(X.astype(dtype), speakers)
    return model.history_, model.llr(X, X[:300]), model.adapt(X[:300] + 1).psi_


@pytest.mark.parametrize("job", [factor_analysis, total_variability, short_utterances, plda])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_same_bits_for_any_number_of_threads(job, dtype):
    results = [state(job(dtype, max_iter=2, tol=0, n_threads=n)) for n in (1, 2, 3)]
    assert results[0] == results[1] == results[2]


def test_the_threads_of_blas_do_not_matter_and_are_restored():
    X, speakers = reference.speaker_vectors(400, 150, 40)

    def scores(_=None):
        return state(PLDA(max_iter=2, tol=0).fit(X, speakers).llr(X[:200], X))

    with threadpool_limits(1, "blas"):
        expected = scores()
    before = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(scores, range(3))) == [expected] * 3
    assert threadpool_info() == before
