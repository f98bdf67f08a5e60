"""Pseudo-residuals, forecast intervals, tail probabilities and the fit of latent classes."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy
from cases import CASES
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import shared_path

from fastem import HMM, GaussianMixture, Mixture
from fastem import emissions as e

NORMAL = scipy.stats.norm
START, MOVES = [0.7, 0.3], np.array([[0.9, 0.1], [0.3, 0.7]])
GMM = GaussianMixture.from_parameters([0.3, 0.7], [[0, 0], [5, 1]], [[1, 4], [2, 1]], "diag")
LAGGED = e.Autoregressive(
    1, "diag", means=[[0], [3]], coefficients=[[[0.8]], [[-0.4]]], covariances=[[1], [4]]
).checked(2)


def assert_standard_normal(scores):
    for column in scores.T:
        assert scipy.stats.kstest(column[~np.isnan(column)], "norm").pvalue > 1e-4


@pytest.mark.parametrize("name", CASES)
def test_a_true_models_residuals_are_standard_normal(name):
    case = CASES[name]
    X = case.data(1500)
    families = [type(member.family) for member in case.truth._members()]
    if any(f is e.VonMisesFisher or not f.__module__.startswith("fastem") for f in families):
        with pytest.raises(NotImplementedError, match="can define `distribution`"):
            case.true_model().residuals(*case.arguments(X))
        return
    scores = case.true_model().residuals(*case.arguments(X))
    assert scores.shape == X.shape
    assert_standard_normal(scores[:, getattr(case.truth, "n_regressors", 0) :])


def test_a_mixtures_residuals_keep_far_tails_and_gaps():
    scores = GMM.residuals([[1.0, np.nan], [40, 2]])
    assert scores[0, 0] == pytest.approx(
        NORMAL.ppf(0.3 * NORMAL.cdf(1) + 0.7 * NORMAL.cdf(-(8**0.5)))
    )
    assert scores[1, 0] == pytest.approx(NORMAL.isf(0.7 * NORMAL.sf(35 / 2**0.5)))
    assert np.isnan(scores[0, 1])


def test_an_hmms_residuals_follow_from_its_likelihood():
    model, X = HMM.from_parameters(START, MOVES, e.Poisson(rates=[[1], [5]])), [2, 0, 7, 3]
    scores = model.residuals(X + X, [4, 4], discrete="middle")[:, 0]
    for t, x in enumerate(X):
        chances = np.exp([model.score([*X[:t], value]) for value in range(40)])
        middle = (chances[:x].sum() + chances[x] / 2) / chances.sum()
        assert scores[[t, 4 + t]] == pytest.approx(NORMAL.ppf(middle))


def test_residuals_follow_covariates_and_memory():
    rng = np.random.default_rng(0)
    Z = pd.DataFrame({"z": rng.normal(size=400)})
    X = LAGGED.sample((Z["z"].to_numpy() + rng.normal(size=400) > 0).astype(np.int64), rng)
    model = HMM(e.Autoregressive(1), 2, transition_covariates=["z"], random_state=0)
    model.fit(X, covariates=Z)

    def cdf(t, value):
        rows = np.vstack([X[:t], [value]])
        return NORMAL.cdf(model.residuals(rows, covariates=Z[: t + 1])[-1, 0])

    for t in 1, 2, 9:
        before = model.score(X[:t], covariates=Z[:t])
        density = np.exp(model.score(X[: t + 1], covariates=Z[: t + 1]) - before)
        slope = (cdf(t, X[t, 0] + 1e-5) - cdf(t, X[t, 0] - 1e-5)) / 2e-5
        assert slope == pytest.approx(density, rel=1e-5)
    assert np.isnan(model.residuals(X, covariates=Z)[0, 0])


@pytest.mark.parametrize("family", [e.Poisson(), e.Gaussian(), e.Binomial("n")], ids=repr)
def test_a_regressions_residuals_are_given_its_covariates(family):
    rng = np.random.default_rng(1)
    Z = pd.DataFrame({"z": rng.normal(size=800), "n": rng.integers(5, 30, 800)})
    line = 1 + Z["z"].to_numpy()
    y = {
        e.Poisson: rng.poisson(np.exp(line)),
        e.Gaussian: rng.normal(3 * line),
        e.Binomial: rng.binomial(Z["n"], scipy.special.expit(line)),
    }[type(family)][:, None]
    model = Mixture(e.Regression(family, ["z"]), 1).fit(y, covariates=Z)
    scores = model.residuals(y, covariates=Z)
    assert_standard_normal(scores)
    assert abs(np.corrcoef(scores[:, 0], line)[0, 1]) < 0.1


def test_a_users_emission_may_give_its_distribution():
    class Waits(e.Emission):
        parameters = {"rates": e.POSITIVE}
        log_prob = accumulate = update = lambda *_: pytest.fail("residuals need no density")

        def distribution(self, components):
            return scipy.stats.expon(scale=1 / self.rates[components])

    model = Mixture.from_parameters([1.0], Waits(rates=np.array([[2.0]])))
    assert model.residuals([[np.log(2) / 2]]) == pytest.approx(0, abs=1e-12)


def test_a_forecast_has_the_variance_and_the_quantiles_of_its_mixture():
    parts = [
        (e.Poisson(rates=[[1], [9]]), 1),
        (e.Gaussian(means=[[0], [5]], covariances=[[[1]], [[4]]]), 0),
    ]
    model, X = HMM.from_parameters(START, MOVES, e.Product(parts)), np.array([[0.3, 1], [4, 7]])
    states, means = ahead = model.forecast(X, n_steps=3)
    assert_allclose(ahead.variances, states @ [[1, 2], [29, 90]] - means**2)
    for level, ends in zip([0.1, 0.9], ahead.interval(0.8), strict=True):
        assert_allclose((states * NORMAL.cdf(ends[:, :1], [0, 5], [1, 2])).sum(axis=1), level)
        table = scipy.stats.poisson.cdf(np.arange(40)[:, None], [1, 9]) @ states.T
        assert_array_equal(ends[:, 1], (table >= level).argmax(axis=0))
    several = model.forecast([X[:1], X], n_steps=3)
    assert_allclose(several.variances[1], ahead.variances)


def test_an_autoregressions_forecast_is_that_of_all_its_paths():
    model = HMM.from_parameters(START, MOVES, LAGGED)
    ahead, chances, means, variances = model.forecast([1.0, 2, 4], n_steps=3), [], [], []
    for path in itertools.product(range(2), repeat=3):
        mean, variance = 4.0, 0.0
        for k in path:
            mean, variance = 3 * k + (0.8, -0.4)[k] * mean, (0.64, 0.16)[k] * variance + (1, 4)[k]
        chances.append(ahead.states[0, path[0]] * MOVES[path[:2], path[1:]].prod())
        means.append(mean)
        variances.append(variance)
    exact = np.dot(chances, variances + (means - ahead.observations[2]) ** 2)
    assert ahead.variances[2, 0] == pytest.approx(exact, rel=0.04)
    upper = ahead.interval(0.9)[1][2, 0]
    assert np.dot(chances, NORMAL.cdf(upper, means, np.sqrt(variances))) == pytest.approx(
        0.95, abs=0.005
    )


def test_tail_probabilities_of_one_gaussian_are_chi_square():
    model = GaussianMixture.from_parameters([1], [[0, 0]], [[1, 4]], "diag")
    found = model.tail_probabilities([[1, 2], [0, 6], [2, np.nan], [50, 0]])
    assert_allclose(found[:3], scipy.stats.chi2.sf([2, 9, 4], [2, 2, 1]), rtol=0.08)
    assert found[3] == 1 / 100_001


def test_tail_probabilities_hold_their_level_and_count_ties():
    assert np.mean(GMM.tail_probabilities(GMM.sample(5000, 0)[0]) < 0.1) == pytest.approx(
        0.1, abs=0.015
    )
    coins = Mixture.from_parameters([1], e.Bernoulli(probabilities=[[0.2, 0.2]]))
    assert_allclose(coins.tail_probabilities([[0, 0], [0, 1], [1, 1]]), [1, 0.36, 0.04], atol=0.005)


def test_draws_from_one_component():
    for model in GMM, HMM.from_parameters(START, MOVES, GMM._model().emission):
        X, labels = model.sample(2000, 0, component=1)
        assert (labels == 1).all()
        assert_allclose(X.mean(axis=0), [5, 1], atol=0.1)
        with pytest.raises(ValueError, match="component must be below 2"):
            model.sample(component=2)


def test_g_squared_of_one_class_is_the_test_of_independence():
    table = np.array([[20, 5, 9], [7, 30, 11]])
    X = np.argwhere(table)
    model = Mixture(e.Categorical(), 1).fit(X, sample_weight=table.ravel())
    found = model.goodness_of_fit(X.repeat(table.ravel(), axis=0))
    expected = scipy.stats.chi2_contingency(table, lambda_="log-likelihood")
    pearson = scipy.stats.chi2_contingency(table).statistic
    assert_allclose(found, [expected.statistic, pearson, 2, expected.pvalue], rtol=1e-6)
    with pytest.raises(ValueError, match="for latent classes"):
        GMM.goodness_of_fit([[0.0, 1.0]])


def test_g_squared_of_the_general_social_survey():
    answers = pd.read_csv(shared_path("gss82/gss82.csv"))
    counts = answers.value_counts().to_numpy()
    saturated = counts @ np.log(counts / len(answers))
    found = Mixture(e.Categorical(), 3, random_state=0).fit(answers).goodness_of_fit(answers)
    assert found.g_squared == pytest.approx(2 * (saturated + 2754.545), abs=0.01)  # poLCA's fit
    assert found.dof == 15


def test_residuals_are_accurate_in_both_tails():
    z = np.linspace(-6, 6, 49)[:, None]
    x = scipy.stats.beta(30, 40).ppf(NORMAL.cdf(z))
    model = Mixture.from_parameters([1], e.Beta(alphas=[[30]], betas=[[40]]))
    assert_allclose(model.residuals(x), z, atol=1e-7)
    assert_allclose(GaussianMixture(1).fit([[-1], [1]]).residuals(5 * z), 5 * z, 1e-5, 1e-9)
