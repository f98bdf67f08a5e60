"""Ordinary inputs with known answers, under default settings."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from synthetic import blobs

from fastem import GaussianMixture, select

every_form = pytest.mark.parametrize("form", reference.COVARIANCE_TYPES)
both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def fit(X, K, form, **settings):
    model = GaussianMixture(K, covariance_type=form, **{"random_state": 0, **settings})
    return model.fit(np.reshape(X, (len(X), -1)))


def variances(model):
    matrices = reference.as_matrices(model.covariances_, model.covariance_type, *model.means_.shape)
    return np.einsum("kii->ki", matrices)


def best_size(X, form):
    model = GaussianMixture(covariance_type=form, random_state=0)
    return select(model, X, n_components=range(1, 9)).best_params_["n_components"]


@every_form
def test_float32_far_from_zero(form):
    assert_allclose(variances(fit(np.float32([-1, 1, 19999, 20001]), 2, form)), 1)


@every_form
def test_a_small_spread_around_a_large_mean(form):
    assert_allclose(variances(fit([3e9 - 2, 3e9 + 2], 1, form)), 4)


@every_form
@pytest.mark.parametrize("start", ["auto", "kmeans", "k-means++", "split"])
def test_two_pairs(form, start):
    assert_allclose(
        fit([500, 501, 520, 521], 2, form, init_params=start).means_, [[500.5], [520.5]]
    )


@every_form
@both_precisions
@pytest.mark.parametrize("unit", [1e-30, 1e-7, 1e7, 1e30])
def test_tiny_and_huge_units(form, unit, dtype):
    X = stats.zscore(blobs([0])[0])
    model = fit((unit * np.append(X, X + 8)).astype(dtype), 2, form)
    assert_allclose(np.sqrt(variances(model)), unit, rtol=1e-3)


@pytest.mark.parametrize("form", ["full", "tied", "diag"])
def test_a_loud_column_of_noise(form):
    X, labels = blobs([[0, 0], [8, 0]])
    X *= [1, 1e4]
    assert_array_equal(fit(X, 2, form).predict(X), labels)


@every_form
@both_precisions
def test_overlapping_clusters_are_followed_to_the_optimum(form, dtype):
    quantiles = [stats.norm.ppf((np.arange(n) + 0.5) / n, m) for n, m in ((3000, 0), (1000, 2))]
    model = fit(np.concatenate(quantiles).astype(dtype), 2, form)
    assert model.converged_
    assert_allclose(model.weights_, [0.75, 0.25], atol=0.005)


@every_form
def test_rounded_data_are_one_cluster(form):
    assert best_size(np.rint(np.random.default_rng(0).normal(0, 1.5, (2000, 1))), form) == 1


@pytest.mark.parametrize("form", ["full", "tied", "diag"])
def test_clusters_in_the_narrow_column_are_counted(form):
    assert best_size(blobs([[0, 0], [0, 8]], 300)[0] * [20, 1], form) == 2


@every_form
def test_twenty_clusters_of_unequal_size(form):
    rng = np.random.default_rng(0)
    centres = 10.0 * np.indices((5, 4)).reshape(2, -1).T + rng.uniform(-1, 1, (20, 2))
    X, labels = blobs(centres, rng.permutation(np.geomspace(30, 3000, 20).astype(int)))
    optimum = GaussianMixture(20, covariance_type=form, means_init=centres).fit(X)
    assert (optimum.predict(X) == labels).mean() > 0.999
    seeds = range(20 if form == "full" else 3)
    scores = np.array([fit(X, 20, form, random_state=seed).score(X) for seed in seeds])
    assert np.mean(len(X) * (optimum.score(X) - scores) < 1) >= 0.95


@every_form
@both_precisions
def test_a_component_with_almost_no_data_still_moves(form, dtype):
    X = np.random.default_rng(0).standard_normal((1000, 1)).astype(dtype)
    ones = reference.constrained(np.ones((2, 1, 1)), np.ones(2), form)
    model = GaussianMixture.from_parameters([0.5, 0.5], [[0], [12]], ones, form)
    with pytest.warns(UserWarning, match="Hardly any data went to component 1"):
        model.update(model.accumulate(X))
    densities = stats.norm.pdf(X.astype(float), [0, 12])
    expected = np.average(X[:, 0], weights=densities[:, 1] / densities.sum(axis=1))
    assert 2.5 < expected < 3.5
    assert model.means_[1, 0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("form", ["full", "tied", "diag"])
@pytest.mark.parametrize("centres", [[0], [0, 50]], ids=["one", "two"])
def test_a_binary_column_keeps_its_variance(form, centres):
    X, labels = blobs(centres, 500)
    X = np.column_stack([X, np.arange(len(X)) % 20 == 0])
    model = fit(X, len(centres), form)
    assert_array_equal(model.predict(X), labels)
    assert_allclose(variances(model)[:, 1], 0.05 * 0.95)


@every_form
@pytest.mark.parametrize(("dtype", "distance"), [(np.float32, 1e4), (np.float64, 1e10)])
def test_tight_clusters_far_apart_keep_their_width(form, dtype, distance):
    X, labels = blobs(distance * np.array([[0, 0], [1, -1], [3, 2]]))
    X = X.astype(dtype)
    scatter = np.array([200 * np.cov(X[labels == k].T, bias=True) for k in range(3)])
    expected = reference.constrained(scatter, np.full(3, 200), form)
    assert_allclose(fit(X, 3, form).covariances_, expected, atol=1e-4)
