"""Oblique rotations, Kaiser's normalisation, and the test of a factor analysis."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from shared_data import load_columns

import fastem
from fastem import FactorAnalysis

# R 4.2.2's factanal and GPArotation on Holzinger and Swineford's tests: the loadings of x1 and x9.
PUBLISHED = {
    "varimax": [[0.277, 0.623, 0.151], [0.132, 0.406, 0.524]],
    "promax": [[0.146, 0.624, 0.009], [0.002, 0.368, 0.455]],
    "oblimin": [[0.191, 0.602, 0.031], [0.035, 0.366, 0.463]],
}
PATTERN = np.kron(np.diag([0.9, 0.8, 0.7]), np.ones(3))
CORRELATIONS = np.array([[1, 0.5, 0.2], [0.5, 1, -0.3], [0.2, -0.3, 1]])


def holzinger():
    return load_columns("holzinger/holzinger.csv", *(f"x{j}" for j in range(1, 10)))


def simple_structure(n=400):
    """Rows whose covariance is exactly that of the pattern and the correlations."""
    covariance = PATTERN.T @ CORRELATIONS @ PATTERN
    np.fill_diagonal(covariance, 1)
    rows = np.random.default_rng(0).normal(size=(n, 9))
    white = np.linalg.qr(rows - rows.mean(axis=0))[0] * n**0.5
    return white @ np.linalg.cholesky(covariance).T


@pytest.mark.parametrize("rotation", PUBLISHED)
def test_rotations_are_rs(rotation):
    model = FactorAnalysis(3, rotation=rotation, kaiser=True if rotation == "varimax" else None)
    loadings = model.fit(holzinger()).standardized_components_.T
    assert_allclose(loadings[[0, 8]], PUBLISHED[rotation], atol=2e-3)
    if rotation == "oblimin":
        assert_allclose(
            model.factor_correlations_[[0, 0, 1], [1, 2, 2]], [0.326, 0.216, 0.27], atol=1e-3
        )


def test_the_test_is_rs():
    found = FactorAnalysis(3).fit(X := holzinger()).fit_indices(X)
    assert_allclose(found[:3], [22.37693, 12, 0.033506], rtol=1e-4)
    null = -(300 - 23 / 6) * np.linalg.slogdet(np.corrcoef(X.T))[1] / 36
    assert found.rmsea == pytest.approx(np.sqrt((22.37693 / 12 - 1) / 300), rel=1e-4)
    assert found.tli == pytest.approx((null - 22.37693 / 12) / (null - 1), rel=1e-4)


@pytest.mark.parametrize("kaiser", [False, True])
def test_oblimin_finds_a_simple_structure_in_any_units(kaiser):
    X = simple_structure() * 10.0 ** np.arange(-4, 5)
    model = FactorAnalysis(3, rotation="oblimin", kaiser=kaiser).fit(X)
    assert_allclose(model.standardized_components_, PATTERN, atol=1e-3)
    assert_allclose(model.factor_correlations_, CORRELATIONS, atol=1e-3)


@pytest.mark.parametrize("rotation", ["oblimin", "promax"])
def test_correlated_factors_are_the_same_model_throughout(rotation, tmp_path):
    X = simple_structure()
    plain = FactorAnalysis(3).fit(X)
    FactorAnalysis(3, rotation=rotation).fit(X).save(tmp_path / "model.npz")
    model = fastem.load(tmp_path / "model.npz")
    pattern, correlations = model.components_, model.factor_correlations_
    covariance = pattern.T @ correlations @ pattern + np.diag(model.noise_variance_)
    assert_allclose(covariance, plain.get_covariance(), atol=1e-9)
    assert model.score(X) == pytest.approx(plain.score(X))
    regression = np.linalg.solve(covariance, pattern.T @ correlations)
    assert_allclose(model.transform(X), (X - model.mean_) @ regression, atol=1e-9)
    gappy = np.where(np.eye(9), np.nan, X[:9])
    assert_allclose(model.impute(gappy), plain.impute(gappy), atol=1e-9)
    rows, factors = model.sample(5000, 0)
    assert_allclose(np.corrcoef(factors.T), correlations, atol=0.05)
    assert_allclose(
        (rows - model.inverse_transform(factors)).var(0), model.noise_variance_, rtol=0.1
    )
    assert "factor correlations" in model.summary()


@pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")
@pytest.mark.parametrize("rotation", ["oblimin", "promax"])
@pytest.mark.parametrize("n_components", [0, 1, 6, None])
def test_any_number_of_factors_can_be_rotated(rotation, n_components):
    X = simple_structure() + 0.3 * np.random.default_rng(1).normal(size=(400, 9))
    plain, model = (FactorAnalysis(n_components, rotation=r).fit(X) for r in (None, rotation))
    assert model.score(X) == pytest.approx(plain.score(X))


def test_the_test_holds_its_level_with_missing_values():
    rng, truth = (
        np.random.default_rng(0),
        FactorAnalysis.from_parameters(np.zeros(5), np.ones((1, 5)), np.ones(5)),
    )
    p_values = []
    for _ in range(20):
        X = np.where(rng.random((200, 5)) < 0.1, np.nan, truth.sample(200, rng)[0])
        p_values.append(FactorAnalysis(1).fit(X).fit_indices(X).p_value)
    assert scipy.stats.kstest(p_values, "uniform").pvalue > 0.01


def test_a_singular_covariance_has_no_test():
    X = simple_structure()[:8]
    with pytest.raises(ValueError, match="singular"):
        FactorAnalysis(1).fit(X).fit_indices(X)
