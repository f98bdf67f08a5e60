"""The k-means kernel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from synthetic import blobs

from fastem._core import kernels
from fastem.emissions.clustering import standardize

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def kmeans(X, K, dtype, n_iter, weights=None, n_threads=1):
    uniforms = np.random.default_rng(0).random((K, 4))
    return kernels(dtype).KMeans(X.astype(dtype), weights, n_threads).run(uniforms, n_iter)


@pytest.mark.parametrize(("N", "K", "D"), [(65, 2, 1), (131, 9, 3), (333, 5, 17), (500, 19, 70)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_an_iteration_is_lloyds(N, K, D, is_weighted, dtype):
    rng = np.random.default_rng(1)
    X, weights = rng.standard_normal((N, D)), rng.random(N) if is_weighted else np.ones(N)
    seeded, _ = kmeans(X, K, dtype, 0, weights if is_weighted else None)
    centres = [np.average(X[seeded == k], 0, weights[seeded == k]) for k in range(K)]
    distances = cdist(X, centres, "sqeuclidean")
    labels, inertia = kmeans(X, K, dtype, 1, weights if is_weighted else None)
    assert_array_equal(labels, distances.argmin(axis=1))
    assert inertia == pytest.approx(weights @ distances.min(axis=1), rel=1e-5)


def test_separate_clusters_are_found(dtype):
    X, truth = blobs(100 * np.eye(11), size=13)
    assert adjusted_rand_score(truth, kmeans(X, 11, dtype, 20)[0]) == 1


def test_more_clusters_than_distinct_points(dtype):
    labels, inertia = kmeans(np.array([[0.0], [0.0], [1.0]]), 5, dtype, 20)
    assert labels[0] == labels[1] != labels[2]
    assert inertia == 0


def test_threads_change_nothing(dtype):
    X = np.random.default_rng(0).standard_normal((20_001, 9))
    one, three = (kmeans(X, 7, dtype, 5, n_threads=n) for n in (1, 3))
    assert_array_equal(one[0], three[0])
    assert one[1] == three[1]


def test_standardising_ignores_missing_values_and_leaves_constants_at_zero(dtype):
    X = np.random.default_rng(0).normal(1000, [1, 50, 0, 1], (200, 4)).astype(dtype)
    X[::7, 1] = X[:, 3] = np.nan
    centred = np.nan_to_num(X[:, :2] - np.nanmean(X[:, :2], axis=0, dtype=float))
    found = standardize(X)
    assert_allclose(found[:, :2], centred / centred.std(axis=0), atol=1e-9)
    assert not found[:, 2:].any()
