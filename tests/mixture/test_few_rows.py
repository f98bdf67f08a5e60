"""The short way for a few rows gives the bits and the errors of the general way."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastem

METHODS = "score_samples", "predict", "predict_proba"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3)) + 4 * RNG.integers(3, size=(300, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, ">f8", np.int64])
@pytest.mark.parametrize(
    "settings", [{}, {"covariance_type": "diag"}, {"top_n": 2}, {"uniform_noise": True}]
)
def test_the_results_do_not_depend_on_the_way(settings, dtype):
    model = fastem.GaussianMixture(3, random_state=0, **settings).fit(X)
    odd_values = [] if dtype is np.int64 else [np.nan]
    for value in [0, 1e4, 1e10, *odd_values]:
        rows = X[:5].astype(dtype)
        rows[1, 1] = value
        for method in METHODS:
            # Rows in Fortran's order take the general way.
            short, general = map(getattr(model, method), (rows, np.asfortranarray(rows)))
            assert_array_equal(short, general, strict=True)


@pytest.mark.parametrize("method", METHODS)
def test_mistakes_are_still_refused_and_edits_noticed(method):
    model = fastem.GaussianMixture(3, random_state=0).fit(X)
    infer = getattr(model, method)
    with pytest.raises(ValueError, match="infinity"):
        infer(np.full((1, 3), np.inf))
    with pytest.raises(ValueError, match="expecting 3 features"):
        infer(np.zeros((1, 2)))
    before = infer(X[:9])
    model.means_[:] = np.roll(model.means_, 1, axis=0) + 1
    assert not np.array_equal(infer(X[:9]), before)
