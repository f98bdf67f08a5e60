"""Noise-contrastive estimation, against logistic regression, known densities and theory."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import fastem
from fastem import NoiseContrastive
from fastem.exceptions import ConvergenceWarning, DegenerateFitWarning, NoiseWarning

X = np.random.default_rng(100).normal(size=(4000, 1))
LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


def square(X):
    return -0.5 * X * X


def quadratic(X):
    return np.hstack([X, square(X)])


def student(X, coef):
    z, dof = (X[:, 0] - coef[0]) / np.exp(coef[1]), np.exp(coef[2])
    return -(dof + 1) / 2 * np.log1p(z * z / dof)


def student_slopes(X, coef):
    z, dof = (X[:, 0] - coef[0]) / np.exp(coef[1]), np.exp(coef[2])
    pull = (dof + 1) * z / (dof + z * z)
    return np.c_[pull / np.exp(coef[1]), pull * z, (pull * z - dof * np.log1p(z * z / dof)) / 2]


def fit(rows=X, features=quadratic, weights=None, **settings):
    return NoiseContrastive(features, **{"random_state": 0, **settings}).fit(rows, None, weights)


def assert_recovers(model, *truth):
    errors = (np.append(model.coef_, model.log_normalizer_) - truth) / model.standard_errors_
    assert model.converged_
    assert abs(errors).max() < 3.5
    assert model.standard_errors_.max() < 0.2


def test_it_is_logistic_regression_with_an_offset():
    noise, weights = stats.norm(0.5, 2), 1 + np.arange(len(X)) % 3
    model = fit(noise=noise, noise_ratio=3, weights=weights, tol=1e-16)
    rows = np.vstack([X, noise.rvs((3 * weights.sum(), 1), np.random.default_rng(0))])
    glm = sm.GLM(
        np.arange(len(rows)) < len(X),
        np.c_[quadratic(rows), -np.ones(len(rows))],
        sm.families.Binomial(),
        offset=-noise.logpdf(rows[:, 0]) - np.log(3),
        freq_weights=np.append(weights, np.ones(3 * weights.sum())),
    ).fit()
    assert_allclose([*model.coef_, model.log_normalizer_], glm.params, atol=1e-7)
    assert_allclose(model.history_[-1], glm.llf)


def test_it_recovers_a_precision_matrix_and_log_z():
    precision = np.array([[2, 0.6, 0], [0.6, 1, -0.3], [0, -0.3, 0.5]])
    truth = stats.multivariate_normal(cov=np.linalg.inv(precision))
    rows, (i, j) = truth.rvs(40_000, 1), np.triu_indices(3)
    model = fit(rows, lambda X: -X[:, i] * X[:, j] / (1 + (i == j)))
    assert_recovers(model, *precision[i, j], -truth.logpdf(np.zeros(3)))
    assert_allclose(model.score_samples(rows[:20]), truth.logpdf(rows[:20]), atol=0.1)


# T times the asymptotic mean squared errors of the precision and log Z.
@pytest.mark.parametrize(
    ("spread", "ratio", "theory"), [(1, 1, (4, 1)), (1, 10, (2.2, 0.55)), (2, 1, (3.0, 1.82))]
)
def test_errors_match_the_theory_and_shrink_as_one_over_t(spread, ratio, theory):
    rng, noise = np.random.default_rng(1), stats.norm(0, spread)

    def run(T):
        return fit(
            rng.normal(size=(T, 1)), square, noise=noise, noise_ratio=ratio, random_state=rng
        )

    for T in (300, 1500):
        errors = [(m.coef_[0] - 1, m.log_normalizer_ - LOG_ROOT_2PI) for m in map(run, [T] * 250)]
        assert_allclose(T * np.mean(np.square(errors), axis=0), theory, 0.27)  # three sigma
    assert_allclose(100_000 * run(100_000).standard_errors_ ** 2, theory, 0.05)


@pytest.mark.parametrize(("batch_size", "close"), [(None, 1e-5), (64, 0.02)])
def test_the_general_form_agrees(batch_size, close):
    functions = {
        "log_density": lambda X, c: quadratic(X) @ c,
        "gradient": lambda X, c: quadratic(X),
    }
    general, linear = fit(X, None, coef_init=[1, 3], batch_size=batch_size, **functions), fit()
    assert general.converged_
    assert (np.diff(general.history_) >= 0).all()
    assert_allclose(
        general.score_samples([[-1], [1]]), linear.score_samples([[-1], [1]]), atol=close
    )
    assert_allclose(general.standard_errors_, linear.standard_errors_, 2 * close)


@pytest.mark.parametrize(
    ("start", "batch_size"), [([0, 0, 1], None), ([0, 3, 3], None), ([0, 0, 1], 128)]
)
def test_it_recovers_a_density_that_is_not_log_linear(start, batch_size):
    truth = stats.t(4, 2, 1.5)
    functions = {"log_density": student, "gradient": student_slopes}
    model = fit(truth.rvs((5000, 1), 1), None, coef_init=start, batch_size=batch_size, **functions)
    assert_recovers(model, 2, np.log(1.5), np.log(4), -truth.logpdf(2))


def test_a_start_that_misses_the_data_does_not_pass_for_a_fit():
    functions = {"log_density": student, "gradient": student_slopes}
    with pytest.warns(fastem.exceptions.FitWarning):
        fit(stats.t(4, 2, 1.5).rvs((5000, 1), 1), None, coef_init=[-5, -2, 3], **functions)


@pytest.mark.parametrize("noise", [None, stats.poisson(4)])
def test_counts(noise):
    counts = np.random.default_rng(1).poisson(3, (5000, 1))
    model = fit(counts, lambda X: X, log_base=lambda X: -special.gammaln(X + 1), noise=noise)
    assert_recovers(model, np.log(3), 3)


@pytest.mark.parametrize(("p", "n"), [(0.002, 10_000), (0.02, 3000), (0.02, 1000)])
def test_counts_of_which_the_data_show_only_some(p, n):
    waits = np.random.default_rng(1).geometric(p, (n, 1))
    assert_recovers(fit(waits, lambda X: X), np.log1p(-p), np.log((1 - p) / p))


def test_whole_numbers_of_either_sign():
    rounded = np.rint(100 * X)
    assert_recovers(fit(rounded, lambda X: square(X / 100)), 1, LOG_ROOT_2PI + np.log(100))


def test_ranks_with_a_heavy_tail():
    ranks = np.random.default_rng(1).zipf(2, (5000, 1))
    assert_recovers(fit(ranks, np.log), -2, np.log(special.zeta(2)))


def test_a_few_values_are_symbols_even_if_not_whole():
    spins = np.where(X > 0.5, 0.5, -0.5)
    up = stats.norm.sf(0.5)
    assert_recovers(fit(spins, lambda X: X), special.logit(up), -0.5 * np.log(up * (1 - up)))


def test_a_frequency_table_is_as_good_as_its_rows():
    counts = np.random.default_rng(1).poisson(3, (10_000, 1))
    values, times = np.unique(counts, return_counts=True)
    model = {"features": lambda X: X, "log_base": lambda X: -special.gammaln(X + 1)}
    table, rows = fit(values[:, None], weights=times, **model), fit(counts, **model)
    assert_recovers(table, np.log(3), 3)
    assert_allclose(table.standard_errors_, rows.standard_errors_, 0.05)


def test_data_on_a_simplex_need_noise_on_it():
    shares = np.random.default_rng(1).dirichlet([2, 3, 4], 5000)
    with pytest.raises(ValueError, match="a column is a linear combination"):
        fit(shares.astype(np.float32), np.log)
    model = fit(shares, np.log, noise=stats.dirichlet([2, 2, 2]))
    assert_recovers(model, 1, 2, 3, np.log(2 * 6 / special.gamma(9)))


@pytest.mark.parametrize("outliers", [0, 1])
def test_the_default_noise_follows_heavy_tails(outliers):
    rows = np.random.default_rng(1).standard_cauchy((2000, 2))
    rows[:outliers] = 1e7
    model = fit(rows, lambda X: np.log1p(X * X))
    assert_recovers(model, -1, -1, 2 * np.log(np.pi))
    assert model.overlap_ > 0.8


def test_a_far_outlier_does_not_make_the_data_flat():
    assert fit(np.vstack([[1e7, 1e7], X.reshape(-1, 2)]), lambda X: np.log1p(X * X)).converged_


def test_an_ising_chain_against_enumeration():
    def bonds(spins):
        return spins[:, 1:] * spins[:, :-1]

    states, couplings = 1 - 2 * (np.arange(32)[:, None] >> np.arange(5) & 1), [0.5, -0.3, 0.8, 0]
    energies = bonds(states) @ couplings
    rows = np.random.default_rng(1).choice(states, 20_000, p=special.softmax(energies))
    assert_recovers(fit(rows, bonds), *couplings, special.logsumexp(energies))


def test_discrete_and_continuous_columns_together():
    rows = np.c_[X, np.random.default_rng(1).random(len(X)) < 0.25]
    model = fit(rows, lambda X: np.c_[square(X[:, 0]), X[:, 1]])
    assert_recovers(model, 1, -np.log(3), LOG_ROOT_2PI + np.log(4 / 3))


def test_many_sparse_features_by_lbfgs(monkeypatch):
    def codes(X):
        entries = np.ones(X.size), np.add(X, [0, 20]).astype(int).ravel(), 2 * np.arange(len(X) + 1)
        return scipy.sparse.csr_array(entries, (len(X), 40))

    rows = np.random.default_rng(1).binomial(19, [0.4, 0.6], (3000, 2))
    newton = fit(rows, codes, penalty=1.0)
    monkeypatch.setattr(fastem.discriminative.contrastive.regression, "MOST_DENSE", 10)
    quasi = fit(rows, codes, penalty=1.0)
    assert quasi.converged_
    assert quasi.standard_errors_ is None
    assert_allclose(quasi.score_samples(rows), newton.score_samples(rows), atol=1e-3)


@pytest.mark.parametrize(
    "noise",
    [
        fastem.GaussianMixture(2),
        fastem.GaussianHMM(1),
        fastem.GaussianMixture.from_parameters([1], [[0, 1]], [3 * np.eye(2)]),
        fastem.VariationalGaussianHMM(1),
        stats.cauchy(),
        stats.gaussian_kde(2 * X[:100].reshape(2, -1)),
        stats.multivariate_t([0, 0], df=5),
    ],
    ids=lambda noise: type(noise).__name__,
)
def test_kinds_of_noise(noise):
    assert_recovers(
        fit(X.reshape(-1, 2), square, noise=noise, noise_ratio=1), 1, 1, 2 * LOG_ROOT_2PI
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(-30, 30), st.floats(-1e4, 1e4))
def test_units_do_not_matter(log_factor, shift):
    moved = (X + shift) * np.exp(log_factor)
    assert_allclose(fit(moved).score_samples(moved) + log_factor, fit().score_samples(X), atol=1e-3)


def test_any_thread_count_gives_the_same_bits():
    rows = np.random.default_rng(1).normal(size=(60_000, 4))
    assert_array_equal(*(fit(rows, n_threads=n).covariance_ for n in (1, 3)))


@pytest.mark.parametrize(
    ("settings", "kind", "message"),
    [
        ({"noise": stats.norm(0, 0.2)}, NoiseWarning, "does not cover"),
        ({"noise": stats.norm(0, 1000)}, NoiseWarning, "too easy"),
        ({"features": lambda X: np.c_[X, 2 * X]}, DegenerateFitWarning, r"coef_\[0\], coef_\[1\]"),
        ({"features": lambda X: X > 6, "noise": stats.norm(0, 3)}, DegenerateFitWarning, "growing"),
        ({"max_iter": 1, "coef_init": [1, 3]}, ConvergenceWarning, "did not converge in 1 "),
    ],
)
def test_doubtful_fits_are_reported(settings, kind, message):
    with pytest.warns(kind, match=message):
        fit(**settings)


GENERAL = {"features": None, "log_density": student, "coef_init": [0, 0, 1]}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise": stats.uniform(-1, 2)}, "does not cover"),
        ({"noise": stats.norm(30)}, "too easy"),
        ({"noise": "normal"}, "noise must be"),
        ({"noise": stats.multivariate_normal([0, 0])}, "noise has 2 columns"),
        ({"noise_ratio": 0}, "noise_ratio"),
        ({"features": None}, "either features"),
        ({"features": 3}, "must be a function"),
        ({"features": np.transpose}, "a row for each"),
        ({"features": np.log}, "features returned NaN"),
        ({"log_base": lambda X: np.log(X > 0)}, "which is in X"),
        ({"batch_size": 10}, "batch_size applies only"),
        (GENERAL, "both log_density and gradient"),
        (GENERAL | {"gradient": student_slopes, "coef_init": None}, "needs coef_init"),
        (GENERAL | {"gradient": student_slopes, "coef_init": [0, -999, 0]}, "With coef_init"),
        (GENERAL | {"gradient": lambda X, c: -student_slopes(X, c)}, "not the derivative"),
    ],
)
def test_bad_input_leaves_the_fit_as_it_was(settings, message):
    model = fit()
    before = model.coef_.copy()
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(X)
    assert_array_equal(model.coef_, before)


def test_a_file_keeps_all_but_the_functions(tmp_path):
    model = fit(noise=stats.norm(0, 2))
    assert_array_equal(pickle.loads(pickle.dumps(model)).score_samples(X), model.score_samples(X))
    model.save(tmp_path / "model.npz")
    loaded = fastem.load(tmp_path / "model.npz")
    with pytest.raises(ValueError, match=r"set_params\(features="):
        loaded.score_samples(X)
    assert loaded.set_params(features=quadratic).score(X) == model.score(X)
    with pytest.raises(ValueError, match="2 features"):
        loaded.score(X.reshape(-1, 2))
