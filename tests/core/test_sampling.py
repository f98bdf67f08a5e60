"""Gaussian draws, against the formula and against the normal distribution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastem._core import kernels


@pytest.mark.parametrize("is_diagonal", [False, True])
@pytest.mark.parametrize(("n", "D"), [(0, 3), (1, 1), (5, 2), (7, 8), (33, 9), (9001, 21)])
def test_noise_is_box_and_mullers_for_any_thread_count(n, D, is_diagonal):
    rng = np.random.default_rng(1)
    roots = rng.random((3, 1, D)) if is_diagonal else np.triu(rng.normal(size=(3, D, D)))
    components = rng.integers(3, size=n)
    one, two = (
        kernels().gaussian_noise(np.random.default_rng(0), roots, components, n_threads)
        for n_threads in (1, 2)
    )
    assert_array_equal(one, two)
    u, v = np.random.default_rng(0).random((2, n * D // 2 + 1))
    points = np.sqrt(-2 * np.log(1 - u)) * np.exp(2j * np.pi * (v - 0.5))
    white = np.concatenate([points.real, points.imag])[: n * D].reshape(n, 1, D)
    expected = white * roots[components] if is_diagonal else white @ roots[components]
    assert_allclose(one, expected[:, 0], atol=1e-12)


def test_noise_is_normal_and_its_pairs_are_independent():
    n = 400_001
    x = kernels().gaussian_noise(np.random.default_rng(0), np.ones((1, 1, 1)), np.zeros(n, "i8"), 1)
    assert stats.kstest(x[:, 0], stats.norm.cdf).pvalue > 0.01
    assert stats.spearmanr(abs(x[: n // 2, 0]), abs(x[n // 2 + 1 :, 0])).pvalue > 0.01
