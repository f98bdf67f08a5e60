"""Factor analysis against dense Gaussians, R's factanal and scikit-learn."""

import re
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import reference_subspace as reference
import scipy.stats
import sklearn.datasets
import sklearn.decomposition
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from shared_data import load_columns
from sklearn_checks import assert_passes_checks

import fastem
from fastem import FactorAnalysis
from fastem.emissions import FactorAnalyser
from fastem.exceptions import DegenerateFitWarning
from fastem.subspace import factor_start

X = reference.factor_rows()
# R 4.2.2, factanal with factr=10: the log-likelihood, and the uniquenesses.
HOLZINGER = {
    1: (-3851.224245, ".80821 .95142 .95037 .28144 .29253 .29762 .96743 .95953 .90587"),
    2: (-3760.245323, ".67283 .90557 .78305 .27398 .26446 .30179 .80208 .62970 .45793"),
    3: (-3706.540533, ".51253 .74874 .54277 .27919 .24288 .30522 .50221 .46855 .54325"),
}
BFI = (
    -98506.95108,
    ".82964 .57625 .46623 .69110 .51190 .65988 .56862 .67725 .50993 .55725 .63407 .45402 .55775 "
    ".46801 .59203 .27058 .33692 .47774 .50679 .66437 .67464 .74412 .51840 .75160 .72594",
)


def holzinger():
    return load_columns("holzinger/holzinger.csv", *(f"x{i}" for i in range(1, 10)))


def assert_like_factanal(X, rank, log_likelihood, uniquenesses):
    model = FactorAnalysis(rank).fit(X)
    assert model.score(X) * len(X) == pytest.approx(log_likelihood, abs=1e-5)
    expected = np.array(uniquenesses.split(), float)
    assert_allclose(model.noise_variance_ / X.var(axis=0), expected, atol=2e-5)


@pytest.mark.parametrize("rank", HOLZINGER)
def test_holzinger(rank):
    assert_like_factanal(holzinger(), rank, *HOLZINGER[rank])


def test_bfi():
    X = load_columns("bfi/bfi.csv", *(f"{trait}{i}" for trait in "ACENO" for i in range(1, 6)))
    complete = X[~np.isnan(X).any(axis=1)]
    assert_like_factanal(complete, 5, *BFI)
    assert FactorAnalysis(5).fit(X).score(X) > FactorAnalysis(5).fit(complete).score(X)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(1, 18), st.integers(1, 12), st.sampled_from([0, 0.3]))
def test_inference_matches_a_dense_gaussian(D, R, n, share_missing):
    rng = np.random.default_rng([D, R, n])
    mean, V, noise = rng.normal(size=D), rng.normal(size=(D, R)), rng.uniform(0.2, 2, D)
    model, X = FactorAnalysis.from_parameters(mean, V.T, noise), rng.normal(size=(n, D))
    X[:, 1:][rng.random((n, D - 1)) < share_missing] = np.nan
    dense = [
        reference.joint([x[seen]], [mean[seen]], [V[seen]], [np.diag(noise[seen])])
        for x, seen in zip(X, ~np.isnan(X), strict=True)
    ]
    densities, factors, _ = map(np.array, zip(*dense, strict=True))
    assert_allclose(model.score_samples(X), densities, rtol=1e-10)
    assert_allclose(model.transform(X), factors, atol=1e-10)
    assert_allclose(model.impute(X), np.where(np.isnan(X), mean + factors @ V.T, X), atol=1e-9)
    assert model.accumulate(X).log_likelihood == pytest.approx(densities.sum(), rel=1e-10)
    assert_allclose(model.get_precision() @ model.get_covariance(), np.eye(D), atol=1e-10)


def test_a_fit_with_missing_values_is_a_maximum_of_the_observed_likelihood():
    rng = np.random.default_rng(0)
    gappy = np.where(rng.random(X.shape) < 0.25, np.nan, X)
    gappy[0] = np.nan
    model = FactorAnalysis(2).fit(gappy)
    found = model.mean_, model.components_, model.noise_variance_
    for _ in range(20):
        moved = [value + rng.normal(0, 1e-3, value.shape) for value in found]
        assert FactorAnalysis.from_parameters(*moved).score(gappy) < model.score(gappy)


@pytest.mark.parametrize("share_missing", [0, 0.1])
@pytest.mark.parametrize("scale", [1, 1e-9])
def test_weights_are_repetitions(share_missing, scale):
    rows = np.where(np.random.default_rng(0).random(X.shape) < share_missing, np.nan, X)
    weights = np.resize([0, 1, 2, 5], len(X))
    weighted = FactorAnalysis(2).fit(rows, sample_weight=scale * weights)
    repeated = FactorAnalysis(2).fit(rows.repeat(weights, axis=0))
    assert_allclose(weighted.components_, repeated.components_, atol=1e-4)


@pytest.mark.parametrize("shape", [(400, 6), (30, 100)])
def test_isotropic_noise_is_probabilistic_pca(shape):
    X = reference.factor_rows(*shape)
    model = FactorAnalysis(2, noise="isotropic").fit(X)
    values = np.linalg.eigvalsh(np.cov(X.T, bias=True))
    assert_allclose(model.noise_variance_, values[:-2].mean())
    assert_allclose(np.linalg.eigvalsh(model.get_covariance())[-2:], values[-2:])


@pytest.mark.parametrize("rotation", [None, "varimax", "quartimax"])
def test_loadings_match_scikit_learn(rotation):
    X = reference.factor_rows(300, 20, 3)
    ours = FactorAnalysis(3, rotation=rotation).fit(X)
    theirs = sklearn.decomposition.FactorAnalysis(
        3, rotation=rotation, tol=1e-8, svd_method="lapack"
    ).fit(X)
    assert ours.score(X) == pytest.approx(theirs.score(X), abs=1e-9)
    mixing = ours.components_ @ np.linalg.pinv(theirs.components_)  # a signed permutation
    assert_allclose(abs(mixing).max(axis=1), 1, atol=1e-4)


@pytest.mark.parametrize("share_missing", [0, 0.05])
def test_wide_data_need_no_square_matrix(share_missing):
    X = reference.factor_rows(40, 6000)
    X[np.random.default_rng(0).random(X.shape) < share_missing] = np.nan
    tracemalloc.start()
    model = FactorAnalysis(2).fit(X)
    model.score(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.converged_
    assert peak < 6000**2 * 8 / 8


@pytest.mark.parametrize("start", [None, np.full(9, 0.5)], ids=["default", "given"])
def test_a_heywood_case_converges_and_is_reported(start):
    X = holzinger()
    with pytest.warns(DegenerateFitWarning, match="Heywood.*column [46]"):
        model = FactorAnalysis(4, noise_variance_init=start).fit(X)
    assert model.converged_ and not model.collapsed_
    assert_allclose(model.noise_variance_[model.heywood_], 0, atol=1e-5)
    assert np.diff(model.history_).min() > -1e-4


def test_noise_that_starts_near_zero_is_released():
    model = FactorAnalysis(2, noise_variance_init=[1e-5, 1, 1, 1, 1, 1]).fit(X)
    assert model.score(X) == pytest.approx(FactorAnalysis(2).fit(X).score(X), abs=1e-7)


@pytest.mark.parametrize("noise", ["diagonal", "isotropic"])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.insert(X, 1, 7.0, axis=1), "constant in column 1"),
        (np.insert(X, 1, np.nan, axis=1), "no values in column 1"),
        (X[:, [0, 1, 2, 3, 0]], "column 4 repeat.* column 0"),
        (X[:3], "explain column 0.* exactly"),
        (X[:1], "constant in column 0"),
        (np.vstack([X, [0, 0, 0, 0, 0, 1e9]]), "outlier in column 5"),
    ],
    ids=["constant", "empty", "repeated", "three rows", "one row", "outlier"],
)
def test_awkward_data_give_a_finite_model_and_a_warning(data, message, noise):
    with pytest.warns(DegenerateFitWarning) as caught:
        model = FactorAnalysis(2, noise=noise).fit(data)
    text = " ".join(str(warning.message) for warning in caught)
    assert re.search(message, text)
    assert np.isfinite(model.score(data))


@pytest.mark.parametrize(
    "setting",
    [
        {"n_components": 7},
        {"n_components": 1.5},
        {"noise": "full"},
        {"rotation": "geomin"},
        {"noise_variance_init": [1, 1]},
        {"noise_variance_init": np.zeros(6)},
    ],
    ids=str,
)
def test_bad_settings(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        FactorAnalysis(**setting).fit(X)


def test_samples_follow_the_model():
    model = FactorAnalysis(2).fit(X)
    assert_allclose(np.cov(model.sample(50_000)[0].T), model.get_covariance(), atol=0.1)


@pytest.mark.parametrize("criterion", ["bic", "heldout"])
def test_select_finds_the_number_of_factors(criterion):
    X = reference.factor_rows(500, 10, 2)
    selection = fastem.select(FactorAnalysis(), X, criterion=criterion, n_components=[1, 2, 4])
    assert selection.best_params_ == {"n_components": 2}


def test_output_as_a_data_frame():
    frame = pd.DataFrame(X, index=np.arange(len(X)) + 5)
    factors = FactorAnalysis(2).set_output(transform="pandas").fit_transform(frame)
    assert list(factors) == ["factoranalysis0", "factoranalysis1"]
    assert factors.index.equals(frame.index)


# The checks fit tiny and degenerate data, of which a fit rightly warns.
@pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")
@pytest.mark.filterwarnings("ignore:.*does not inherit from `sklearn.base.BaseEstimator`")
def test_check_estimator():
    assert_passes_checks(FactorAnalysis(), more_than=40)


@pytest.mark.parametrize("noise", ["diagonal", "isotropic"])
def test_a_mixture_of_one_factor_analyser_is_factor_analysis(noise):
    mixture = fastem.Mixture(FactorAnalyser(2, noise=noise), random_state=0).fit(X)
    model = FactorAnalysis(2, noise=noise).fit(X)
    assert_allclose(mixture.score_samples(X), model.score_samples(X), atol=1e-3)
    assert mixture.n_parameters_ == model.n_parameters_


@pytest.mark.parametrize("name", ["means", "loadings", "noise_variances"])
def test_a_factor_analyser_keeps_what_is_frozen(name):
    start = FactorAnalyser(
        2, means=np.ones((1, 6)), loadings=np.eye(6, 2)[None], noise_variances=np.ones((1, 6))
    )
    mixture = fastem.Mixture(start, frozen=name, max_iter=15, tol=0).fit(X)
    assert np.array_equal(getattr(mixture.emission_, name), getattr(start, name))
    assert np.diff(mixture.history_).min() > -1e-9


@pytest.mark.parametrize("rank", [15, 25])
def test_isotropic_noise_on_columns_of_very_different_scales(rank):
    X = sklearn.datasets.load_breast_cancer().data
    expected = sklearn.decomposition.PCA(rank, svd_solver="full").fit(X).score(X)
    found = FactorAnalysis(rank, noise="isotropic").fit(X).score(X)
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.filterwarnings("ignore:There is a far outlier")
@pytest.mark.parametrize("weights", [None, np.linspace(1, 1.001, 2000)], ids=["plain", "weighted"])
def test_a_column_that_the_start_sees_as_constant(monkeypatch, weights):
    monkeypatch.setattr(factor_start, "BLOCK_VALUES", 1)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 6))
    X[::9, 1], X[:, 0] = np.nan, 1000
    X[[3, 700], 0] += 1e-3, -1e-3
    model = FactorAnalysis(1).fit(X, sample_weight=weights)
    assert model.noise_variance_[0] == pytest.approx(X[:, 0].var(), rel=0.01)


def test_a_mixture_of_analysers_needs_no_more_rows_than_columns():
    rng = np.random.default_rng(0)
    groups = np.repeat([0, 1], 25)
    X = rng.normal(size=(50, 2)) @ rng.normal(size=(2, 60)) + rng.normal(size=(50, 60))
    X += 8 * groups[:, None]
    labels = fastem.Mixture(FactorAnalyser(2), 2, random_state=0).fit(X).predict(X)
    assert (labels != labels[0]).tolist() == groups.tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inference_is_the_same_in_blocks_and_threads(dtype, monkeypatch):
    rows = reference.factor_rows(5003, 37, 11).astype(dtype)
    model = FactorAnalysis(11, n_threads=1).fit(rows)
    rows[::97, 5] = np.nan
    expected = model.transform(rows), model.score_samples(rows)
    monkeypatch.setattr("fastem.data.dataset.BLOCK_VALUES", 37 * 3001)
    model.set_params(n_threads=3)
    assert_allclose(model.transform(np.asfortranarray(rows)), expected[0], atol=1e-12)
    assert_allclose(model.score_samples(np.asfortranarray(rows)), expected[1], rtol=1e-13)


@pytest.mark.filterwarnings("ignore:Heywood case")
@pytest.mark.parametrize("has_echoes", [False, True])
@pytest.mark.parametrize("seed", [*range(6), 33, 41, 62])
def test_ending_the_search_early_loses_nothing(seed, has_echoes, monkeypatch):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(3, 10)) * [[2], [1], [0.3]]
    X = rng.normal(size=(150, 3)) @ loadings + rng.normal(size=(150, 10))
    if has_echoes:  # each pair is a rival to the factor that all columns share
        X[:, :2] = X[:, 2:4] + rng.normal(size=(150, 2)) * 10 ** rng.uniform(-1, 0, 2)
    model = FactorAnalysis(1 if has_echoes else 1 + seed % 4, random_state=0)
    early = model.fit(X).score(X)
    monkeypatch.setattr(factor_start, "STRONG", np.inf)
    assert early == pytest.approx(model.fit(X).score(X), abs=1e-7)


def with_missing(share):
    return np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X)


@pytest.mark.parametrize("share_missing", [0, 0.2])
@pytest.mark.parametrize("noise", ["diagonal", "isotropic"])
def test_no_factors_give_independent_columns(noise, share_missing):
    rows, (n, D) = with_missing(share_missing), X.shape
    model = FactorAnalysis(0, noise=noise, tol=1e-10).fit(rows)
    mean = np.nanmean(rows, axis=0)
    variances = np.nanmean((rows - mean) ** 2, axis=0 if noise == "diagonal" else None) * np.ones(D)
    assert model.converged_
    assert model.components_.shape == (0, D)
    assert model.n_parameters_ == D + (D if noise == "diagonal" else 1)
    assert_allclose(model.mean_, mean, atol=1e-6)
    assert_allclose(model.noise_variance_, variances, rtol=1e-5)

    densities = scipy.stats.norm.logpdf(rows, model.mean_, np.sqrt(model.noise_variance_))
    assert_allclose(model.score_samples(rows), np.nansum(densities, axis=1))
    assert model.history_[-1] == pytest.approx(np.nansum(densities))
    assert model.transform(rows).shape == (n, 0)
    assert_allclose(model.impute(rows), np.where(np.isnan(rows), model.mean_, rows))
    assert_allclose(model.get_covariance(), np.diag(model.noise_variance_))
    assert_allclose(model.get_precision(), np.diag(1 / model.noise_variance_))


@pytest.mark.parametrize("share_missing", [0, 0.2])
def test_a_model_with_no_factors_does_what_others_do(share_missing, tmp_path):
    rows = with_missing(share_missing)
    model = FactorAnalysis(0, rotation="varimax").fit(rows)
    streamed = FactorAnalysis(0).fit(fastem.Source(np.array_split(rows, 3)))
    assert_allclose(streamed.noise_variance_, model.noise_variance_)
    assert not model.heywood_.any()
    assert "noise variance" in model.summary()
    drawn, factors = model.sample(20_000)
    assert factors.shape == (20_000, 0)
    assert_allclose(drawn.var(axis=0), model.noise_variance_, rtol=0.05)
    model.save(tmp_path / "model.npz")
    loaded = fastem.load(tmp_path / "model.npz")
    assert loaded.score(rows) == model.score(rows)
    assert loaded.update(loaded.accumulate(rows)).score(rows) == pytest.approx(model.score(rows))


@pytest.mark.parametrize("share_missing", [0, 0.2])
def test_no_factors_are_chosen_for_independent_columns(share_missing):
    shuffled = np.random.default_rng(0).permuted(with_missing(share_missing), axis=0)
    with warnings.catch_warnings(action="ignore", category=DegenerateFitWarning):
        selection = fastem.select(FactorAnalysis(), shuffled, n_components=[0, 1])
    assert selection.best_estimator_.n_components == 0
