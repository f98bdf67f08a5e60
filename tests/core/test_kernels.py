"""The compiled passes against the reference, in whichever variant FASTEM_ISA selects."""

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import FAMILIES, random_problem

from fastem import Mixture, emissions
from fastem._core import kernels

TOLERANCE = {np.float32: 1e-4, np.float64: 1e-10}
# (N, K, D): on either side of the widths of vectors, tiles and register blocks
SIZES = [(1, 1, 1), (7, 2, 2), (63, 3, 3), (65, 5, 7), (129, 4, 8), (131, 7, 9), (257, 9, 15)]
SIZES += [(200, 17, 16), (97, 2, 17), (333, 6, 33), (190, 33, 39), (150, 3, 65), (401, 13, 70)]

both_precisions = pytest.mark.parametrize("dtype", TOLERANCE)
every_form = pytest.mark.parametrize("form", reference.COVARIANCE_TYPES)
every_family = pytest.mark.parametrize("family", FAMILIES)


def check_e_step(weights, emission, X, sample_weight=None, labels=None, groups=None, top_n=None):
    """Compare everything that a pass returns. Give back the model, its sums and the shares."""
    tol = TOLERANCE[X.dtype.type]
    model = Mixture.from_parameters(weights, emission, label_groups=groups, top_n=top_n)
    log_densities, posteriors = reference.e_step(weights, emission, X, labels, groups, top_n)
    if labels is None:
        assert_allclose(model.score_samples(X), log_densities, rtol=tol / 10, atol=tol)
    assert_allclose(model.predict_proba(X, labels=labels), posteriors, atol=tol)
    chosen = posteriors[range(len(X)), model.predict(X, labels=labels)]
    assert_allclose(chosen, posteriors.max(axis=1), atol=tol)

    statistics = model.accumulate(X, sample_weight, labels=labels)
    repeats = np.ones(len(X)) if sample_weight is None else sample_weight
    shares = posteriors * repeats[:, None]
    assert statistics.weight == pytest.approx(repeats.sum())
    assert_allclose(statistics.log_likelihood, repeats @ log_densities, rtol=tol / 10, atol=tol)
    assert_allclose(statistics.counts, shares.sum(axis=0), rtol=tol, atol=tol)
    return model, statistics, shares


def check_moments(weights, emission, X, **options):
    _, statistics, shares = check_e_step(weights, emission, X, **options)
    counts, first, second, _ = reference.moments(emission, X, shares)
    found = statistics.emission.about(emission.means)
    if found.second.ndim == 2:
        second = np.einsum("kii->ki", second)
    tol = TOLERANCE[X.dtype.type]
    for ours, theirs in ((found.first, first), (found.second, second)):
        assert_allclose(ours.T / (1 + counts), theirs.T / (1 + counts), rtol=tol, atol=tol)


def check_m_step(weights, emission, X, **options):
    model, statistics, shares = check_e_step(weights, emission, X, **options)
    model.update(statistics)
    tol = TOLERANCE[X.dtype.type]
    assert_allclose(model.weights_, shares.sum(axis=0) / shares.sum(), rtol=tol)
    for name, expected in reference.m_step(emission, X, shares).items():
        assert_allclose(model.emission_.arrays()[name], expected, rtol=tol, atol=tol, err_msg=name)


@both_precisions
@every_form
@pytest.mark.parametrize("spread", [1, 20], ids=["overlapping", "separated"])
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_gaussian_sums(size, spread, form, dtype):
    weights, emission, X, _ = random_problem(form, *size, spread)
    check_moments(weights, emission, X.astype(dtype))


@both_precisions
@every_form
@pytest.mark.parametrize("spread", [1, 20], ids=["overlapping", "separated"])
@pytest.mark.parametrize(
    ("size", "gaps"),
    [((70, 2, 1), 0.3), ((131, 5, 3), 0.5), ((300, 3, 17), 0.004), ((41, 2, 35), 0.2)],
    ids=str,
)
def test_gaussian_sums_with_gaps(size, gaps, spread, form, dtype):
    weights, emission, X, _ = random_problem(form, *size, spread, gaps)
    check_moments(weights, emission, X.astype(dtype))


@both_precisions
@pytest.mark.parametrize("family", ["full", "t-full"])
def test_gaps_batched_anew_for_each_component(family, dtype):
    """Each component has few of a tile's frames, and those have from none to all values."""
    weights, emission, X, _ = random_problem(family, 83, 5, 13, spread=300)
    rng = np.random.default_rng(1)
    X[rng.random(X.shape) < rng.choice([0, 0.1, 0.5, 1], (len(X), 1))] = np.nan
    X = X.astype(dtype)
    model, statistics, shares = check_e_step(weights, emission, X)
    _, first, second, _ = reference.moments(emission, X, shares)
    found = statistics.emission.moments if family == "t-full" else statistics.emission
    tol = 10 * TOLERANCE[dtype]
    assert_allclose(found.first, first, rtol=tol, atol=tol)
    assert_allclose(found.second, second, rtol=tol, atol=tol)
    expected = np.zeros(X.shape)
    for seen, rows in reference.patterns(X):
        for k, own in enumerate(reference.gaussians(emission)):
            expected[rows] += shares[rows, k, None] * reference.conditional(X[rows], seen, *own)[0]
    assert_allclose(model.impute(X), expected, rtol=tol, atol=tol)


@both_precisions
@pytest.mark.parametrize("gapped", [slice(9), slice(9, None)], ids=["left", "right"])
def test_a_product_with_gaps_in_one_part(gapped, dtype):
    weights, left, X, components = random_problem("full", 150, 3, 9, spread=9)
    right = random_problem("t-full", 1, 3, 5, spread=9, seed=1)[1]
    X = np.hstack([X, reference.draw(right, components, np.random.default_rng(2))])
    X[::3, gapped][:, ::2] = np.nan
    emission = emissions.Product([(left, range(9)), (right, range(9, 14))])
    check_m_step(weights, emission, X.astype(dtype))


@both_precisions
@every_form
def test_sums_over_many_pieces(form, dtype):
    weights, emission, X, _ = random_problem(form, 20_011, 5, 5)
    check_moments(weights, emission, X.astype(dtype))


@both_precisions
@every_form
def test_ordinary_data_are_scored_in_their_own_precision(form, dtype):
    weights, emission, X, _ = random_problem(form, 10, 3, 5)
    assert Mixture.from_parameters(weights, emission).score_samples(X.astype(dtype)).dtype == dtype


@both_precisions
@every_family
@pytest.mark.parametrize(
    ("size", "gaps"),
    [((301, 1, 1), 0), ((403, 5, 7), 0), ((601, 3, 37), 0), ((203, 3, 5), 0.1)],
    ids=str,
)
def test_one_step_of_every_family(size, gaps, family, dtype):
    weights, emission, X, _ = random_problem(family, *size, gaps=gaps)
    check_m_step(weights, emission, X.astype(dtype))


@both_precisions
@every_family
@pytest.mark.parametrize("option", ["sample_weight", "labels", "groups", "top_n"])
def test_what_changes_the_e_step(option, family, dtype):
    weights, emission, X, components = random_problem(family, 499, 5, 6, spread=2)
    rng = np.random.default_rng(1)
    is_known, groups = rng.random(len(X)) < 0.4, np.array([7, 0, 7, 2, 0])
    options = {
        "sample_weight": {"sample_weight": 3 * rng.random(len(X)) * ~is_known},
        "labels": {"labels": np.where(is_known, components, -1)},
        "groups": {"labels": np.where(is_known, groups[components], -1), "groups": groups},
        "top_n": {"top_n": 2},
    }
    check_m_step(weights, emission, X.astype(dtype), **options[option])


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    form=st.sampled_from(reference.COVARIANCE_TYPES),
    dtype=st.sampled_from(list(TOLERANCE)),
    size=st.tuples(st.integers(1, 140), st.integers(1, 11), st.integers(1, 70)),
    spread=st.floats(0, 30),
    n_gaps=st.integers(0, 5),
    is_weighted=st.booleans(),
)
def test_any_size(form, dtype, size, spread, n_gaps, is_weighted):
    weights, emission, X, _ = random_problem(form, *size, spread)
    rng = np.random.default_rng(1)
    X.flat[rng.integers(X.size, size=n_gaps)] = np.nan
    sample_weight = rng.exponential(size=len(X)) if is_weighted else None
    check_moments(weights, emission, X.astype(dtype), sample_weight=sample_weight)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(TOLERANCE)), st.integers(1, 200), st.integers(1, 70), st.booleans())
def test_column_ranges(dtype, N, D, has_gap):
    X = np.random.default_rng(N).standard_normal((N + 1, D)).astype(dtype)
    if has_gap:
        X[N // 2, D // 2] = np.nan
    ranges, found_gap = kernels(dtype).column_ranges(X, 2)
    assert_array_equal(ranges, [np.nanmin(X, axis=0), np.nanmax(X, axis=0)])
    assert found_gap == has_gap


@both_precisions
@pytest.mark.parametrize("n_threads", [1, 2, 3])
@pytest.mark.parametrize("row", [0, 40_000, 70_000])
def test_column_ranges_on_several_threads(dtype, n_threads, row):
    X = np.random.default_rng(0).standard_normal((70_001, 7)).astype(dtype)
    X[row, :3] = 9, -np.inf, np.nan
    X[:, 5:] = np.nan
    X[row, 6] = 2
    ranges, found_gap = kernels(dtype).column_ranges(X, n_threads)
    assert_array_equal(ranges[:, :5], [np.nanmin(X[:, :5], axis=0), np.nanmax(X[:, :5], axis=0)])
    assert_array_equal(ranges[:, 5:], [[np.inf, 2], [-np.inf, 2]])
    assert found_gap
    assert kernels(dtype).column_ranges(X[:, :3].copy(), n_threads)[1]
    assert not kernels(dtype).column_ranges(X[:, :2].copy(), n_threads)[1]


@both_precisions
@pytest.mark.parametrize("N", [1, 2, 17, 150, 2048])
def test_distinct_levels(dtype, N):
    rng = np.random.default_rng(N)
    columns = np.array([rng.normal(size=N), rng.normal(size=N).round(1), np.ones(N)], dtype)
    columns[1, 1::5] = np.nan
    columns.sort()
    expected = [np.unique(column[column == column]) for column in columns]
    counts, widths = kernels(dtype).distinct_levels(columns, 50)
    for levels, column, count, width in zip(expected, columns, counts, widths, strict=True):
        window = max(1, count // 50)
        assert_array_equal(column[:count], levels)
        assert width == (levels[window:] - levels[:-window]).min(initial=np.inf)


@both_precisions
@pytest.mark.parametrize("is_weighted", [False, True])
def test_importance(dtype, is_weighted):
    rng = np.random.default_rng(0)
    owners, scores = rng.choice([0, 1, 3], 200), rng.normal(size=200).astype(dtype)
    weights = rng.random(200) if is_weighted else np.ones(200)
    found = kernels(dtype).importance(owners, scores, weights if is_weighted else None, 4)
    for rows in owners == [[0], [1], [3]]:
        own = weights[rows]
        misfits = own * np.maximum(np.average(scores[rows], weights=own) - scores[rows], 0) ** 4
        assert_allclose(found[rows], own / own.sum() + misfits / misfits.sum())


@pytest.mark.parametrize("D", [1, 2, 7, 8, 9, 16, 33, 70])
def test_whitening(D):
    covariances = random_problem("full", 1, 3, D)[1].covariances
    expected = np.linalg.inv(np.linalg.cholesky(covariances))
    assert_allclose(kernels().whiten(covariances, 2), expected, atol=1e-12)


@pytest.mark.parametrize("unit", [1e-50, 1e40])
def test_distinct_levels_beyond_the_range_of_float32(unit):
    counts, _ = kernels().distinct_levels(unit * np.array([[-1, 1, 1 + 4e-16, 2]]), 2)
    assert counts[0] == 3
