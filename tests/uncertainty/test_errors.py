"""Standard errors against closed forms, and what they say where there can be none."""

import pickle

import numpy as np
import pandas as pd
import pytest
from covariates import models as gated
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from user_emission import Exponential

import fastem
from fastem import HMM, FactorAnalysis, GaussianHMM, GaussianMixture, Mixture, PoissonHMM
from fastem import emissions as em
from fastem.exceptions import (
    ConvergenceWarning,
    DegenerateFitWarning,
    FitWarning,
    NotFittedError,
    WeightWarning,
)
from fastem.inference.model import LatentModel

Z95 = 1.959963984540054


def clusters_of_two(n=300, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 2)) + 3 * (rng.random((n, 1)) < 0.4)


def counts_in_regimes(n=400, seed=0):
    truth = HMM.from_parameters([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], em.Poisson(rates=[[2], [9]]))
    return truth.sample(n, random_state=seed)


def all_errors(errors):
    return np.array([row["error"] for row in errors.table()])


class Shifted(em.Emission):
    """A user's normal distribution, whose mean has the data's units."""

    parameters = {"centres": em.REAL, "widths": em.POSITIVE}

    def log_prob(self, X):
        return -0.5 * ((X - self.centres) / self.widths) ** 2 - np.log(self.widths)

    def accumulate(self, X, posteriors):
        n, first, second = (posteriors.T @ X[:, 0] ** power for power in range(3))
        return fastem.Statistics(counts=n, first=first, second=second)

    def update(self, sums):
        centres = sums.first / sums.counts
        return self.replace(centres=centres, widths=np.sqrt(sums.second / sums.counts - centres**2))


# Closed forms.


@pytest.mark.parametrize(("correlation", "offset"), [(0.5, 0), (0.99999, 0), (0.5, 1e9)])
def test_one_gaussian(correlation, offset):
    rng, n = np.random.default_rng(0), 500
    X = rng.multivariate_normal([offset, 0], [[1, correlation], [correlation, 1]], n) * [1, 1e-6]
    S, errors = np.cov(X.T, bias=True), GaussianMixture(1).fit(X).standard_errors(X)
    assert_allclose(errors.means_[0], np.sqrt(S.diagonal() / n), rtol=2e-3)
    expected = np.sqrt((S**2 + np.outer(S.diagonal(), S.diagonal())) / n)
    assert_allclose(errors.covariances_[0], expected, rtol=2e-3)
    assert errors.status.weights_.tolist() == ["fixed"]


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_users_family_in_any_units(scale):
    X = clusters_of_two()[:, :1]
    theirs = Mixture(Shifted(), 2, random_state=0).fit(X * scale).standard_errors(X * scale)
    ours = GaussianMixture(2, random_state=0).fit(X).standard_errors(X)
    assert_allclose(theirs.emission_.centres / scale, ours.means_[:, 0], rtol=2e-3)
    assert_allclose(theirs.weights_, ours.weights_, rtol=2e-3)


def test_least_squares_with_nearly_collinear_covariates():
    rng = np.random.default_rng(0)
    years = rng.uniform(1990, 2020, 200)
    Z, y = np.column_stack([years, years**2]), rng.normal(years / 10, years / 5 - 397)
    model = Mixture(em.Regression(em.Gaussian()), 1).fit(y, covariates=Z)
    design = np.column_stack([np.ones(200), Z - Z.mean(axis=0)])
    inverse = np.linalg.pinv(design)
    squares = (y - design @ inverse @ y) ** 2
    for method, variances in ("observed", squares.mean()), ("sandwich", squares):
        found = model.standard_errors(y, covariates=Z, method=method).emission_.coefficients
        assert_allclose(found[0, 0], np.sqrt((inverse**2 * variances).sum(axis=1))[1:], rtol=1e-3)


def test_known_states_give_binomial_errors_and_intervals_within_the_range():
    X, states = counts_in_regimes()
    model = PoissonHMM(2).fit(X, labels=states)
    errors, n = model.standard_errors(X, labels=states), np.bincount(states[:-1])
    p, rates = model.transmat_[[0, 1], [1, 0]], model.lambdas_[:, 0]
    assert_allclose(errors.transmat_[:, 0], np.sqrt(p * (1 - p) / n), rtol=1e-4)
    assert_allclose(errors.mean_stays_, errors.transmat_[:, 0] / p**2, rtol=1e-4)
    lower, upper = errors.interval(0.95)
    highest = expit(logit(p) + Z95 / np.sqrt(n * p * (1 - p)))
    assert_allclose(upper.transmat_[[0, 1], [1, 0]], highest, rtol=1e-4)
    assert_allclose(lower.mean_stays_, 1 / highest, rtol=1e-4)
    expected = rates * np.exp(-Z95 / np.sqrt(rates * np.bincount(states)))
    assert_allclose(errors.interval().lambdas_.lower[:, 0], expected, rtol=1e-4)


def test_a_prior_counts_as_data():
    X = np.array([[3], [5], [4]])
    model = Mixture(em.Poisson(prior=fastem.bayes.Gamma(9, 2)), 1).fit(X)
    assert_allclose(model.standard_errors(X).emission_.rates, np.sqrt(20) / 5, rtol=1e-4)


def test_the_passes_are_fewer_than_two_for_each_parameter(monkeypatch):
    X, calls = clusters_of_two(), []
    model, expect = GaussianHMM(2, "full", random_state=0).fit(X), LatentModel.expect
    monkeypatch.setattr(LatentModel, "expect", lambda *a: calls.append(1) or expect(*a))
    monkeypatch.setattr(type(model._model()), "log_likelihood", None)
    model.standard_errors(X).table()
    assert len(calls) == model.n_parameters_ + 1


# Weights, clusters and sources.


@pytest.mark.parametrize("method", ["observed", "sandwich"])
def test_counts_are_repeated_rows_and_sources_are_arrays(method):
    X, counts = clusters_of_two(), np.arange(300) % 4
    model, rows = (
        GaussianMixture(2, random_state=0).fit(X, sample_weight=counts),
        X.repeat(counts, 0),
    )
    expected = all_errors(model.standard_errors(rows, method=method))
    assert_allclose(all_errors(model.standard_errors(X, counts, method=method)), expected, 1e-4)
    source = fastem.Source(lambda: np.array_split(rows, 3))
    assert_allclose(all_errors(model.standard_errors(source, method=method)), expected, 1e-4)


@pytest.mark.parametrize(("method", "tolerance"), [(None, 1e-4), ("bootstrap", 0.15)])
@pytest.mark.parametrize("is_clustered", [False, True])
def test_a_surveys_mean(method, tolerance, is_clustered):
    rng = np.random.default_rng(0)
    towns, w = rng.permutation(np.arange(400) % 50), rng.lognormal(6, 0.7, 400)
    x = rng.normal(rng.normal(size=50)[towns])
    clusters = towns.astype(str) if is_clustered else None
    model = GaussianMixture(1, random_state=0).fit(x[:, None], sample_weight=w)
    errors = model.standard_errors(
        x[:, None], w, method=method, clusters=clusters, weight_kind="sampling", n_resamples=150
    )
    terms = w * (x - np.average(x, weights=w)) / w.sum()
    expected = np.linalg.norm(np.bincount(towns, terms) if is_clustered else terms)
    assert errors.means_.item() == pytest.approx(expected, rel=tolerance)


def test_large_weights_that_are_not_whole_ask_which_is_meant():
    X, w = clusters_of_two(), np.linspace(100, 900, 300)
    model = GaussianMixture(2, random_state=0).fit(X, sample_weight=w)
    for method in model.bic, model.standard_errors:
        with pytest.warns(WeightWarning, match='weight_kind="sampling"'):
            method(X, w)
    assert model.bic(X, w, weight_kind="counts") > 100 * model.bic(X)
    assert model.bic(X, w, weight_kind="sampling") == pytest.approx(model.bic(X, w / w.mean()))
    source = fastem.Source(lambda: np.array_split(X, 3))
    assert model.aic(source, w, weight_kind="sampling") == pytest.approx(model.aic(X, w / 500))


@pytest.mark.parametrize(("method", "n"), [("sandwich", 10_000), ("bootstrap", 1000)])
def test_one_long_sequence(method, n):
    X = counts_in_regimes(n)[0]
    model = PoissonHMM(2, random_state=0).fit(X)
    found, expected = (model.standard_errors(X, method=m, n_resamples=60) for m in (method, None))
    assert_allclose(found.lambdas_, expected.lambdas_, rtol=0.3)
    assert_allclose(found.transmat_, expected.transmat_, rtol=0.3)


def test_the_bootstrap_repeats_and_keeps_the_labels():
    X = clusters_of_two()
    model = GaussianMixture.from_parameters([0.5, 0.5], [[3, 3], [0, 0]], [np.eye(2)] * 2).fit(X)
    first, second = (
        model.standard_errors(X, method="bootstrap", n_resamples=60, random_state=0) for _ in "12"
    )
    assert_array_equal(all_errors(first), all_errors(second))
    assert_allclose(all_errors(first), all_errors(model.standard_errors(X)), rtol=0.4)
    lower, upper = first.interval(0.9).means_
    assert (lower < model.means_).all()
    assert (model.means_ < upper).all()


def test_an_angle_near_pi_has_the_same_error_everywhere():
    X = np.random.default_rng(0).vonmises(np.pi, 2, (300, 1))
    model = Mixture(em.VonMises(), 1).fit(X)
    errors = model.standard_errors(X, method="bootstrap", n_resamples=30, random_state=0)
    angle = errors.derived(lambda own: own.emission_.angles.item())
    assert abs(angle.draws).max() > np.pi
    assert_allclose(angle.error, model.standard_errors(X).emission_.angles, rtol=0.3)
    assert_allclose(errors.emission_.angles, angle.error)
    assert_allclose(pd.DataFrame(errors.summary().tables["angles"])["x0 SE"], angle.error)


# Where there are none.


def test_frozen_parameters_and_forbidden_arcs_are_fixed():
    X, mask = counts_in_regimes()[0], [[1, 1, 0], [1, 1, 1], [0, 1, 1]]
    emission = em.Poisson(rates=[[2], [6], [10]])
    model = HMM(emission, 3, topology=mask, frozen={"rates": [1]}, random_state=0).fit(X)
    errors = model.standard_errors(X)
    assert errors.status.emission_.rates.ravel().tolist() == ["free", "fixed", "free"]
    assert_array_equal(errors.status.transmat_ == "fixed", np.equal(mask, 0))
    assert np.isnan([errors.emission_.rates[1], errors.interval().upper.emission_.rates[1]]).all()
    assert "(fixed)" in repr(errors)


def test_a_boundary_is_marked_and_leaves_the_rest_of_its_row():
    X = np.repeat([0, 1, 3, 1, 2, 3], [30, 50, 20, 10, 40, 50])[:, None]
    labels = np.repeat([0, 1], 100)
    model = Mixture(em.Categorical(), 2).fit(X, labels=labels)
    errors, p = model.standard_errors(X, labels=labels), model.emission_.probabilities
    assert_array_equal(errors.status.emission_.probabilities == "boundary", p < 1e-9)
    expected = np.where(p < 1e-9, np.nan, np.sqrt(p * (1 - p) / 100))
    assert_allclose(errors.emission_.probabilities, expected, rtol=1e-4)
    assert errors.summary().count("(boundary)") == 2


def test_floors_and_ceilings_are_boundaries():
    X = np.random.default_rng(0).uniform(size=(200, 2)) * [1, 0]
    with pytest.warns(DegenerateFitWarning):
        model = Mixture(em.StudentT("diag", dofs=200), 1).fit(X)
    status = model.standard_errors(X).status.emission_
    assert status.covariances.tolist() == [["free", "boundary"]]
    assert status.dofs.tolist() == ["boundary"]


def test_a_singular_information_names_what_is_not_identified():
    rng = np.random.default_rng(0)
    X = 1 * (rng.random((500, 2)) < np.where(rng.random((500, 1)) < 0.5, 0.8, 0.2))
    with pytest.warns(DegenerateFitWarning, match="determine only 3"):
        model = Mixture(em.Bernoulli(), 2, random_state=0).fit(X)
    with pytest.warns(DegenerateFitWarning, match=r"do not identify weights_\[0\].*probabilities"):
        errors = model.standard_errors(X)
    assert set(errors.status.emission_.probabilities.ravel()) == {"unidentified"}
    shares = errors.derived(lambda own: own.weights_ @ own.emission_.probabilities, (0, 1))
    assert_allclose(shares.error, X.std(axis=0) / np.sqrt(500), rtol=1e-3)


def test_collinear_covariates_spare_the_others():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(200, 2)) @ [[1, 2, 0], [0, 0, 1]]
    y, model = rng.poisson(np.exp(Z[:, 2] / 2)), Mixture(em.Regression(em.Poisson()), 1)
    expected = model.fit(y, covariates=Z[:, 1:]).standard_errors(y, covariates=Z[:, 1:])
    with pytest.warns(DegenerateFitWarning, match="collinear"):
        found = model.fit(y, covariates=Z).standard_errors(y, covariates=Z)
    wanted = [np.nan, np.nan, expected.emission_.coefficients[0, 0, 1]]
    assert_allclose(found.emission_.coefficients[0, 0], wanted, rtol=1e-3)


# Factor analysis.


def factor_data(n=400):
    loadings = np.kron(np.eye(2), [0.9, 0.8, 0.6, 0.7]) + 0.1
    return FactorAnalysis.from_parameters(np.zeros(8), loadings, np.full(8, 0.5)).sample(n, 0)[0]


@pytest.mark.parametrize("rotation", [None, "varimax", "oblimin"])
def test_factors_agree_with_the_jackknife_of_refits(rotation):
    X = factor_data(800) * np.linspace(1, 2, 8)
    model, blocks = FactorAnalysis(2, rotation=rotation).fit(X), np.arange(800) % 20
    errors = model.standard_errors(X, clusters=blocks)

    def refit(block):
        fit = FactorAnalysis(2, rotation=rotation).fit(X, sample_weight=1 + 0.1 * (blocks == block))
        return np.vstack([fit.aligned_to(model).components_, fit.noise_variance_])

    expected = np.std([refit(block) for block in range(20)], axis=0) * np.sqrt(20) / 0.1
    assert_allclose(np.vstack([errors.components_, errors.noise_variance_]), expected, rtol=0.03)


def test_a_heywood_case_is_a_boundary():
    S = np.array([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]])
    X = np.random.default_rng(0).multivariate_normal(np.zeros(3), S, 300)
    with pytest.warns(DegenerateFitWarning, match="Heywood"):
        model = FactorAnalysis(1).fit(X)
    errors = model.standard_errors(X)
    assert errors.status.noise_variance_.tolist() == ["boundary", "free", "free"]
    assert errors.components_[0, 0] == pytest.approx(X[:, 0].std() / np.sqrt(600), rel=1e-3)


# Summaries and mistakes.


def test_summaries_show_errors_and_become_data_frames():
    X = pd.DataFrame(clusters_of_two(), columns=["a", "b"])
    model = GaussianMixture(2, random_state=0).fit(X)
    errors = pickle.loads(pickle.dumps(model.standard_errors(X)))
    summary = model.summary(errors=errors)
    assert f"{model.weights_[0]:.4f} ({errors.weights_[0]:.4f})" in summary
    means = pd.DataFrame(summary.tables["means"]).set_index("means")
    assert_allclose(means[["a", "b"]], model.means_)
    assert_allclose(means[["a SE", "b SE"]], errors.means_)
    assert list(pd.DataFrame(model.summary(limit=1).tables["means"])["means"]) == [0, 1]
    table = pd.DataFrame(errors.table(0.9)).set_index("parameter")
    assert table.lower["means_[1, 0]"] == errors.interval(0.9).lower.means_[1, 0]
    before = errors.precisions_
    with pytest.raises(ValueError, match="earlier fit"):
        model.fit(X[:100]).summary(errors=errors)
    assert_array_equal(errors.precisions_, before)


def test_mistakes():
    X = clusters_of_two()
    with pytest.raises(NotFittedError):
        GaussianMixture(2).standard_errors(X)
    model = GaussianMixture(2, random_state=0).fit(X)
    for keywords, message in [
        ({"method": "hessian"}, "method must be"),
        ({"weight_kind": "survey"}, "weight_kind must be"),
        ({"clusters": [1, 2]}, "each of the 300 rows"),
        ({"clusters": np.full(300, np.nan)}, "clusters.*row 0 is missing"),
        ({"clusters": np.zeros(300)}, "only one cluster"),
        ({"clusters": np.arange(300), "method": "observed"}, "ignores clusters"),
        ({"method": "bootstrap", "n_resamples": 1}, "n_resamples"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.standard_errors(X, **keywords)
    with pytest.warns(FitWarning, match="With only 3"):
        model.standard_errors(X, clusters=np.arange(300) % 3)
    with pytest.warns(ConvergenceWarning, match="could still rise"):
        errors = model.standard_errors(X + 0.3)
    with pytest.raises(ValueError, match="level"):
        errors.interval(95)
    with pytest.raises(AttributeError, match="errors of weights_, means_, covariances_"):
        errors.n_iter_  # noqa: B018
    with pytest.raises(ValueError, match="posterior"):
        fastem.BayesianGaussianMixture(2, random_state=0).fit(X).standard_errors(X)
    with pytest.raises(ValueError, match='Use method="bootstrap"'):
        model.set_params(top_n=1).standard_errors(X)
    wide = Mixture.from_parameters([1], Exponential(rates=np.ones((1, 2001))))
    with pytest.raises(ValueError, match="at most 2,000"):
        wide.standard_errors(np.ones((2, 2001)))


# Models whose refits cannot be stacked.


@pytest.mark.parametrize("name", ["weights", "groups"])
def test_the_bootstrap_with_covariates_or_groups(name):
    case = gated.CASES[name]
    X, Z = case.data()
    model = case.true_model().fit(X, **case.keywords(Z))
    found, expected = (
        all_errors(model.standard_errors(X, method=method, n_resamples=25, **case.keywords(Z)))
        for method in ("bootstrap", "observed")
    )
    assert_allclose(found, expected, rtol=0.6)
