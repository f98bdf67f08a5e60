"""Fit on two threads after starting the OpenMP library at the given path, as PyTorch does."""

import ctypes
import sys

import numpy as np

ctypes.CDLL(sys.argv[1]).omp_get_max_threads()

import fastem  # noqa: E402

X = np.random.default_rng(0).normal(size=(100_000, 3)) + 10 * (np.arange(100_000) % 2)[:, None]
model = fastem.GaussianMixture(2, n_threads=2, random_state=0).fit(X)
np.testing.assert_allclose(np.sort(model.means_[:, 0]), [0, 10], atol=0.02)
print("The fit ran beside another OpenMP library.")
