"""Each family against scipy.stats. One EM step of each is checked in core/test_kernels.py."""

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from synthetic import FAMILIES, random_problem
from user_emission import Exponential

from fastem import Mixture, Source, emissions
from fastem.exceptions import DegenerateFitWarning


@pytest.mark.parametrize("family", [f for f in FAMILIES if f != "product"])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_an_emission_on_its_own(family, gaps):
    weights, emission, X, _ = random_problem(family, 200, 2, 3, gaps=gaps)
    assert_allclose(emission.log_prob(X), reference.log_prob(emission, X), atol=1e-11)
    shares, emission = reference.e_step(weights, emission, X)[1], emission.checked(2)
    updated = emission.update(emission.accumulate(X, shares)).arrays()
    for name, expected in reference.m_step(emission, X, shares).items():
        assert_allclose(updated[name], expected, rtol=1e-9)


@pytest.mark.parametrize("dof", [2, 3, 10])
def test_student_t_reaches_scipys_estimate(dof):
    x = stats.t.rvs(dof, 5, 2, size=3000, random_state=0)
    model = Mixture(emissions.StudentT()).fit(x[:, None])
    theirs = stats.t.fit(x, dof, loc=5, scale=2)  # from its own start, SciPy stops short
    t = model.emission_
    assert_allclose([t.dofs[0], t.means[0, 0], t.covariances[0, 0, 0] ** 0.5], theirs, rtol=2e-3)
    assert model.score(x[:, None]) >= stats.t.logpdf(x, *theirs).mean() - 1e-9


def test_student_t_with_frozen_degrees_of_freedom():
    x = stats.t.rvs(2, 5, 2, size=500, random_state=0)
    t = Mixture(emissions.StudentT(dofs=4), frozen="dofs").fit(x[:, None]).emission_
    found = [t.dofs[0], t.means[0, 0], t.covariances[0, 0, 0] ** 0.5]
    assert_allclose(found, stats.t.fit(x, fdf=4), rtol=1e-3)


def test_student_t_converges_on_gaussian_data():
    X = np.random.default_rng(0).standard_normal((2000, 2))
    model = Mixture(emissions.StudentT()).fit(X)
    assert model.converged_
    assert model.emission_.dofs[0] > 30


@pytest.mark.parametrize("shape", [0.05, 1, 30, 1e5])
def test_gamma_reaches_scipys_estimate_on_the_observed_values(shape):
    x = stats.gamma.rvs(shape, scale=3, size=2000, random_state=0)
    gamma = Mixture(emissions.Gamma()).fit(np.append(x, [np.nan] * 50)[:, None]).emission_
    found = [gamma.shapes[0, 0], 0, 1 / gamma.rates[0, 0]]
    assert_allclose(found, stats.gamma.fit(x, floc=0), rtol=1e-6)


@pytest.mark.parametrize(
    ("frozen", "theirs"), [({"shapes": [[2.0]]}, {"fa": 2}), ({"rates": [[2.0]]}, {"fscale": 0.5})]
)
def test_gamma_with_one_parameter_frozen(frozen, theirs):
    x = stats.gamma.rvs(3, size=500, random_state=0)
    gamma = Mixture(emissions.Gamma(**frozen), frozen=list(frozen)).fit(x[:, None]).emission_
    found = [gamma.shapes[0, 0], 0, 1 / gamma.rates[0, 0]]
    assert_allclose(found, stats.gamma.fit(x, floc=0, **theirs), rtol=1e-6)


def test_gamma_on_a_constant_column():
    X = np.column_stack([np.arange(1, 51), np.full(50, 3)])
    with pytest.warns(DegenerateFitWarning, match="column 1"):
        model = Mixture(emissions.Gamma(), 2, random_state=0).fit(X)
    assert np.isfinite(model.score(X))


@pytest.mark.parametrize(
    "family", [emissions.Poisson, emissions.Bernoulli, emissions.Categorical, emissions.Multinomial]
)
def test_probabilities_may_reach_zero_and_one(family):
    X = np.repeat([[1, 0, 0], [0, 1, 0]], [30, 10], axis=0)
    model = Mixture(family(), 2, random_state=0).fit(X)
    assert np.isfinite(model.score(X))
    if family is not emissions.Poisson:
        assert model.score(X) == pytest.approx(-stats.entropy([0.75, 0.25]), abs=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_default_fits_with_missing_values(family):
    weights, emission, X, _ = random_problem(family, 400, 2, 5, spread=4, gaps=0.2)
    blank = emission.with_arrays(dict.fromkeys(emission.parameters))
    model = Mixture(blank, 2, random_state=0).fit(X)
    assert model.score(X) > Mixture.from_parameters(weights, emission).score(X)
    filled = model.impute(X)
    assert np.isfinite(filled).all()
    assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])


def test_impute_gives_expected_counts_and_likeliest_symbols():
    counts = emissions.Poisson(rates=[[2.0], [9]])
    symbols = emissions.Categorical(probabilities=[[0.9, 0.1, 0], [0, 0.1, 0.9]])
    model = Mixture.from_parameters([0.5, 0.5], emissions.Product([(counts, 1), (symbols, 0)]))
    X = [[0, np.nan], [1, np.nan], [np.nan, 12]]
    assert_allclose(model.impute(X), [[0, 2], [1, 5.5], [2, 12]])


def test_impute_keeps_the_order_of_named_columns():
    parts = [(emissions.Poisson(rates=[[2.0]]), "b"), (emissions.Poisson(rates=[[9.0]]), "a")]
    model = Mixture.from_parameters([1], emissions.Product(parts))
    assert_allclose(model.impute(pd.DataFrame({"a": [5, None], "b": [None, 3]})), [[5, 2], [9, 3]])


@pytest.fixture
def table():
    rng, group = np.random.default_rng(0), np.repeat([0, 1], 300)
    columns = {"visits": rng.poisson(2 + 20 * group), "height": rng.normal(160 + 30 * group, 3)}
    return pd.DataFrame({**columns, "wait": rng.exponential(1 + 4 * group)}), group


@pytest.mark.parametrize("third", [emissions.Gamma(), Exponential()], ids=["compiled", "user"])
def test_product_with_named_columns(table, third):
    frame, group = table
    parts = [(emissions.Gaussian(), "height"), (third, ["wait"]), (emissions.Poisson(), "visits")]
    model = Mixture(emissions.Product(parts), 2, random_state=0).fit(frame)
    order = np.argsort(model.emission_[0].means[:, 0])
    expected = frame.groupby(group).mean()
    assert_allclose(model.emission_[0].means[order, 0], expected.height, rtol=1e-5)
    assert_allclose(model.emission_[2].rates[order, 0], expected.visits, rtol=1e-5)
    assert model.score(frame) == model.score(frame.to_numpy())
    assert_allclose(model.sample(5000)[0].mean(axis=0), frame.mean(), rtol=0.1)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["height", "weight", "wait"], "no column 'weight'"),
        (["height", "wait"], "no family for column 'visits'"),
        (["height", "wait", "visits", 0], "column 'visits' 2 times"),
    ],
)
def test_each_column_needs_one_part(table, columns, message):
    with pytest.raises(ValueError, match=message):
        Mixture(emissions.Product([(emissions.Gaussian(), columns)])).fit(table[0])


@pytest.mark.parametrize(
    ("log_prob", "message"),
    [
        (lambda self, X: X[:, 0], r"returned shape \(3,\)"),
        (lambda self, X: X * np.nan, "NaN or .inf for row 0"),
        (lambda self, X: np.negative(X, out=X), "read-only"),
    ],
)
def test_mistakes_in_a_users_emission_are_caught(log_prob, message, monkeypatch):
    monkeypatch.setattr(Exponential, "log_prob", log_prob)
    with pytest.raises(ValueError, match=message):
        Mixture(Exponential()).fit(np.ones((3, 1)))


def test_a_product_in_a_mixture_ties_within_each_mixture():
    X = np.random.default_rng(0).normal(size=(400, 1)) * np.repeat([[1], [5]], 200, axis=0)
    X[200:] += 100
    tied = emissions.Product([(emissions.Gaussian("tied"), 0)])
    fitted = Mixture(emissions.MixtureOf(tied, 2), 2, random_state=0, tol=1e-3).fit(X).emission_
    narrow, wide = fitted.components[0].covariances.reshape(2, 2)
    assert narrow[0] == narrow[1] < 2 < wide[0] == wide[1]


def test_a_product_in_a_mixture_imputes_into_its_named_columns():
    parts = [(emissions.Poisson(rates=[[1.0]]), "b"), (emissions.Poisson(rates=[[7.0]]), "a")]
    nested = emissions.MixtureOf(emissions.Product(parts), 1, weights=[[1.0]])
    filled = Mixture.from_parameters([1], nested).impute(pd.DataFrame({"a": [np.nan], "b": [2]}))
    assert_allclose(filled, [[7, 2]])


@pytest.mark.parametrize(
    "wrap", [lambda part: emissions.Product([(part, [0, 1])]), emissions.MixtureOf]
)
def test_a_wrapped_regression_is_accelerated_alike_at_any_origin(wrap):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    X = np.column_stack([x, x * rng.choice([0.5, 1.5], 400) + rng.normal(size=400)])

    def history(shift):
        slopes = np.reshape([0.9, 1.1], (2, 1, 1))
        lines = emissions.LinearGaussian(
            means=-shift * slopes[:, 0], coefficients=slopes, covariances=np.ones((2, 1, 1))
        )
        start = wrap(lines)
        start = start.replace(weights=np.ones((2, 1))) if wrap is emissions.MixtureOf else start
        return Mixture(start, 2, max_iter=20, tol=0).fit(X + np.array([shift, 0])).history_

    assert_allclose(history(1000), history(0), atol=1e-5)


@pytest.mark.parametrize("noise", ["diagonal", "isotropic"])
def test_factor_analysers_climb_on_data_without_noise(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 6))
    with pytest.warns(DegenerateFitWarning):
        model = Mixture(emissions.FactorAnalyser(2, noise=noise), 2, random_state=0).fit(X)
    assert model.converged_
    assert np.diff(model.history_).min() > -1e-4


@pytest.mark.parametrize("M", [1, 3, 7, 8, 40])
@pytest.mark.parametrize("K", [1, 3, 8, 21])
def test_categorical_tables_of_any_size(K, M):
    rng = np.random.default_rng(0)
    emission = emissions.Categorical(probabilities=rng.dirichlet(np.ones(M), (K, 3))).checked(K)
    X = np.where(rng.random((150, 3)) < 0.1, np.nan, rng.integers(M, size=(150, 3)))
    assert_allclose(emission.log_prob(X), reference.log_prob(emission, X), atol=1e-12)
    shares = rng.random((150, K)) * (np.arange(K) % 4 != 1)  # some components are left out
    expected = np.einsum("nk,njm->kjm", shares, X[:, :, None] == np.arange(M))
    assert_allclose(emission.accumulate(X, shares).symbols, expected, atol=1e-12)


def test_a_multinomial_finds_and_checks_its_trials_piece_by_piece(monkeypatch):
    monkeypatch.setattr("fastem.data.streams.PIECE_VALUES", 1)
    pieces = [np.array([[1, 2], [np.nan, np.nan], [3, 0]]), np.array([[2.0, 1], [2, 2]])]

    def fit(n_pieces, n_trials=None):
        source = Source(pieces[:n_pieces])
        return Mixture(emissions.Multinomial(n_trials)).fit(source).emission_

    assert (fit(1).seen_trials, fit(2).seen_trials) == (3, None)
    assert_allclose(fit(2, [3, 3, 3, 3, 4]).probabilities, [[8 / 13, 5 / 13]])
    with pytest.raises(ValueError, match=r"batch 1.*row 1 sum to 4, but n_trials is 3"):
        fit(2, 3)


def test_a_censored_binomial_uses_its_own_column_of_trials():
    model = Mixture.from_parameters([1], emissions.Binomial([5, 30], probabilities=[[0.4, 0.5]]))
    score = model.score(np.full((1, 2), np.nan), bounds=([4, 17], None))
    assert score == pytest.approx(stats.binom.logsf([3, 16], [5, 30], [0.4, 0.5]).sum())
