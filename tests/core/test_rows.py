"""Rows of any type of number give what their floats would, and are not copied."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastem
from fastem import emissions
from fastem._core import kernels
from fastem.data import matrices, read_frames, read_sequences

TYPES = [*"?bBhHiIlLqQfd", ">i2"]
FAMILIES = {
    "bernoulli": (emissions.Bernoulli(), 2),
    "categorical": (emissions.Categorical(), 5),
    "poisson": (emissions.Poisson(), 256),
    "multinomial": (emissions.Multinomial(), 256),
    "gaussian": (emissions.Gaussian("full"), 256),
    "student": (emissions.StudentT("diag"), 256),
    "factors": (emissions.FactorAnalyser(1), 256),
    "regression": (emissions.LinearGaussian(1), 256),
    "product": (
        emissions.Product([(emissions.Poisson(), [2]), (emissions.Gaussian(), [0, 1])]),
        256,
    ),
}


@pytest.fixture
def _in_place(monkeypatch):
    monkeypatch.setattr(matrices, "MOST_CONVERTED", 0)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("code", TYPES[:-1])
@pytest.mark.parametrize(("n", "D"), [(1, 1), (37, 3), (131, 41)])
def test_a_pass_converts_every_type(precision, code, n, D):
    X = np.random.default_rng(0).integers(-120, 120, (n, D))
    X = (abs(X) * 2 if code in "BHILQ" else X).astype(code)
    core, copied = kernels(precision), np.empty((n, D), precision)
    core.MixturePass(core.Given(D), X, False).score(copied, 1)
    assert_array_equal(copied, X)
    assert_array_equal(core.column_ranges(X, 1)[0], [X.min(axis=0), X.max(axis=0)])


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("code", TYPES)
@pytest.mark.parametrize(("n", "D"), [(0, 2), (1, 1), (37, 3), (9001, 41)])
def test_gathering_equals_indexing(precision, code, n, D):
    rng = np.random.default_rng(0)
    X = rng.integers(120, size=(50, D)).astype(code)
    rows = rng.choice([1, 1, 1, 0, -7], n).cumsum() % 50  # runs, repeats and jumps
    found = matrices.gathered(X, rows, precision)
    assert_array_equal(found, X[rows].astype(precision), strict=True)


@pytest.mark.parametrize("row", [-1, 5])
def test_gathering_refuses_rows_outside(row):
    with pytest.raises(ValueError, match="indices"):
        matrices.gathered(np.zeros((5, 2)), np.array([0, row]), np.float64)


@pytest.mark.usefixtures("_in_place")
def test_any_byte_but_zero_is_true():
    X = np.array([[0], [255], [1]], np.uint8).view(bool)
    model = fastem.Mixture(emissions.Bernoulli()).fit(X)
    assert_allclose(model.emission_.probabilities, [[2 / 3]])


@pytest.mark.usefixtures("_in_place")
@pytest.mark.filterwarnings("ignore::fastem.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [fastem.Mixture, fastem.HMM])
@pytest.mark.parametrize("family", FAMILIES)
def test_bytes_give_the_fit_of_their_floats(kind, family):
    emission, size = FAMILIES[family]
    X = np.random.default_rng(0).integers(size, size=(150, 3)).astype(np.uint8)
    limit = {"n_iter" if kind is fastem.HMM else "max_iter": 3}
    ours, plain = (kind(emission, 2, random_state=0, **limit).fit(x) for x in (X, X.astype(float)))
    for name, expected in plain.emission_.arrays().items():
        assert_array_equal(ours.emission_.arrays()[name], expected)
    assert_array_equal(ours.predict_proba(X), plain.predict_proba(X.astype(float)))
    assert_array_equal(ours.impute(X), X)


@pytest.mark.usefixtures("_in_place")
@pytest.mark.parametrize("code", ["?", "B", ">i2"])
def test_any_layout_is_read(code):
    X = np.random.default_rng(0).integers(2, size=(50, 6)).astype(code)
    assert read_frames(X).X.itemsize == read_sequences([X, X]).X.itemsize == X.itemsize
    for rows in X, np.asfortranarray(X), X[::2, ::2]:
        model = fastem.Mixture(emissions.Bernoulli()).fit(rows)
        assert_allclose(model.emission_.probabilities[0], rows.mean(axis=0))


@pytest.mark.usefixtures("_in_place")
def test_a_wrong_integer_is_named():
    X = np.zeros((9, 2), np.int8)
    for value, emission in (2, emissions.Bernoulli()), (-1, emissions.Poisson()):
        X[7, 1] = value
        with pytest.raises(ValueError, match=f"has {value} in row 7, column 1"):
            fastem.Mixture(emission).fit(X)


def test_one_long_sequence_of_bytes_is_not_copied():
    X = np.random.default_rng(0).integers(2, size=(200_000, 40), dtype=np.uint8)
    model = fastem.HMM(emissions.Bernoulli(), 1).fit(X[:100])
    tracemalloc.start()
    try:
        model.score(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("density", [0.01, 0.9])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_and_certain_columns(density, dtype):
    rng = np.random.default_rng(0)
    p = rng.uniform(0.5, 1, (3, 9)) * density
    p[0, :4] = 0, 1, 1 - 1e-9, 1e-30
    X = (rng.random((500, 9)) < p[rng.integers(3, size=500)]).astype(dtype)
    joint = stats.bernoulli.pmf(X[:, None], p).prod(axis=2) / 3
    shares = joint / joint.sum(axis=1, keepdims=True)
    model = fastem.Mixture.from_parameters(np.full(3, 1 / 3), emissions.Bernoulli(probabilities=p))
    tolerance = 100 * np.finfo(dtype).eps
    assert_allclose(model.score_samples(X), np.log(joint.sum(axis=1)), atol=tolerance)
    sums = model.accumulate(X).emission
    assert_allclose(sums.ones, shares.T @ X, rtol=tolerance, atol=tolerance)
    assert_allclose(sums.zeros, shares.T @ (1 - X), rtol=tolerance, atol=tolerance)
    assert sums.zeros[0, 1] == sums.ones[0, 0] == 0


def test_counts_on_both_sides_of_the_table_of_factorials():
    X = np.append(np.arange(600.0), [1e4, 1e7])[:, None]
    scores = emissions.Poisson(rates=[[250.0]]).log_prob(X)
    assert_allclose(scores, stats.poisson.logpmf(X, 250), rtol=1e-12)


def test_large_counts_in_float32_are_scored_in_float64():
    X, p = np.array([[3, 1], [600_000, 400_000]], np.float32), [0.6, 0.4]
    model = fastem.Mixture.from_parameters([1.0], emissions.Multinomial(probabilities=[p]))
    expected = stats.multinomial.logpmf(X.astype(int), [4, 1_000_000], p)
    assert_allclose(model.score_samples(X), expected, rtol=1e-7)
