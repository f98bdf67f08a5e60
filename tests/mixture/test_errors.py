"""Known errors of measurement, against NumPy, closed forms and a published fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from shared_data import shared_path

import fastem
from fastem import HMM, GaussianMixture, Mixture
from fastem.emissions import Gaussian, Poisson, Product, StudentT
from fastem.uncertainty.simulation import simulated

WEIGHTS, MEANS = np.array([0.4, 0.6]), np.array([[0.0, 0, 0], [3, 2, -2]])
COVARIANCES = np.array([np.eye(3) + 0.5, np.diag([0.5, 1, 2])])


def noisy(n=200, seed=0):
    """Return rows, and the covariances of their errors."""
    rng = np.random.default_rng(seed)
    X = GaussianMixture.from_parameters(WEIGHTS, MEANS, COVARIANCES).sample(n, seed)[0]
    roots = rng.normal(size=(n, 3, 2)) * rng.random((n, 1, 1))  # so they are singular
    return rng.permutation(X) + (roots @ rng.normal(size=(n, 2, 1)))[..., 0], roots @ roots.mT


def by_row(X, errors, covariances):
    """Return the log-densities, and the true rows' means and covariances, for each component."""
    found = []
    for x, own in zip(X, errors, strict=True):
        seen = ~np.isnan(x)
        for mean, covariance in zip(MEANS, covariances, strict=True):
            total = (covariance + own)[seen][:, seen]
            gain = covariance[:, seen] @ np.linalg.inv(total)
            score = stats.multivariate_normal(mean[seen], total).logpdf(x[seen])
            found.append(
                (score, mean + gain @ (x - mean)[seen], covariance - gain @ covariance[seen])
            )
    return [np.reshape(own, (len(X), 2, *np.shape(own[0]))) for own in zip(*found, strict=True)]


@pytest.mark.parametrize("form", ["full", "diag"])
@pytest.mark.parametrize("kind", ["deviations", "covariances"])
def test_scores_a_step_and_true_values_are_the_textbooks(form, kind):
    X, errors = noisy(45)
    X[::4, 1] = X[::7, 0] = np.nan
    covariances = COVARIANCES * (1 if form == "full" else np.eye(3))
    compact = (lambda a: a) if form == "full" else (lambda a: np.einsum("kii->ki", a))
    given = errors if kind == "covariances" else np.einsum("nii->ni", errors) ** 0.5
    errors = errors * (1 if kind == "covariances" else np.eye(3))
    scores, means, doubts = by_row(X, errors, covariances)
    shares = special.softmax(scores + np.log(WEIGHTS), axis=1)
    model = GaussianMixture.from_parameters(WEIGHTS, MEANS, compact(covariances), form)
    assert_allclose(model.score_samples(X, errors=given), special.logsumexp(scores, 1, WEIGHTS))
    assert_allclose(model.impute(X, errors=given), np.einsum("nk,nki->ni", shares, means))
    model.set_params(max_iter=1, tol=0, accelerate=False).fit(X, errors=given)
    shares /= shares.sum(axis=0)
    assert_allclose(model.means_, centres := np.einsum("nk,nki->ki", shares, means))
    scatter = doubts + (means - centres)[..., None] * (means - centres)[:, :, None]
    assert_allclose(model.covariances_, compact(np.einsum("nk,nkij->kij", shares, scatter)))


@pytest.mark.parametrize("size", [0, 1e-9])
def test_no_errors_give_the_plain_fit(size):
    X = noisy()[0]
    plain, model = (GaussianMixture(2, random_state=0).fit(X, errors=e) for e in (None, size))
    assert_allclose(model.covariances_, plain.covariances_, atol=size * 1e6)
    assert_allclose(model.score(X, errors=size), plain.score(X), rtol=size * 100)


@pytest.mark.parametrize("form", ["full", "diag", "tied", "spherical", "VEV"])
def test_longer_steps_reach_the_optimum_of_em(form):
    X, errors = noisy()
    model = GaussianMixture(2, covariance_type=form, random_state=0).fit(X, errors=errors)
    reached = model.score(X, errors=errors)
    assert np.diff(model.history_).min() > -1e-9
    model.set_params(warm_start=True, accelerate=False, tol=0, max_iter=100).fit(X, errors=errors)
    assert_allclose(model.score(X, errors=errors), reached, atol=1e-5)


def test_a_spread_that_the_errors_explain_is_a_valid_answer():
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.2, 2, (300, 1))
    X = 5 + 0.9 * errors * rng.normal(size=(300, 1))
    model, precisions = GaussianMixture().fit(X, errors=errors), errors**-2
    assert model.converged_ and not model.collapsed_ and model.covariances_.item() < 1e-4
    assert_allclose(model.means_.item(), np.average(X, weights=precisions), atol=1e-5)
    found = model.standard_errors(X, errors=errors)
    assert_allclose(found.means_.item(), precisions.sum() ** -0.5, rtol=1e-3)
    assert found.status.covariances_.item() == "boundary"


@pytest.mark.parametrize("seed", range(3))
def test_true_values_on_a_line_reach_the_direct_maximum(seed):
    rng = np.random.default_rng(seed)
    errors = rng.uniform(0.3, 2, (200, 2))
    X = rng.normal(size=(200, 1)) * [1, 2] + 0.8 * errors * rng.normal(size=(200, 2))

    def loss(p):
        totals = np.outer(p[2:], p[2:]) + errors[:, None] ** 2 * np.eye(2)
        squares = np.vecdot(X - p[:2], np.linalg.solve(totals, (X - p[:2])[..., None])[..., 0])
        return (squares + np.linalg.slogdet(2 * np.pi * totals)[1]).sum() / 2

    model = GaussianMixture().fit(X, errors=errors)
    assert -200 * model.score(X, errors=errors) < optimize.minimize(loss, [0, 0, 1, 2]).fun + 1e-3


def test_standard_errors_are_those_of_the_direct_likelihood():
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.2, 2, 300)
    X = (rng.normal(size=300) * np.hypot(1, errors))[:, None]
    model = GaussianMixture().fit(X, errors=errors)
    w, r = 1 / (model.covariances_.item() + errors**2), X[:, 0] - model.means_.item()
    information = [[w.sum(), r @ w**2], [r @ w**2, r**2 @ w**3 - w @ w / 2]]
    found = model.standard_errors(X, errors=errors)
    expected = np.linalg.inv(information).diagonal() ** 0.5
    assert_allclose([found.means_.item(), found.covariances_.item()], expected, rtol=1e-3)
    for method in "sandwich", "bootstrap":
        found = model.standard_errors(
            X, errors=errors, method=method, n_resamples=40, random_state=0
        )
        assert_allclose(found.means_.item(), expected[0], rtol=0.3)


def test_an_hmm_scores_the_sums_of_the_covariances():
    (X, errors), lengths = noisy(60), [25, 35]
    chain = WEIGHTS, np.array([[0.9, 0.1], [0.3, 0.7]])
    hmm = HMM.from_parameters(*chain, Gaussian(means=MEANS, covariances=COVARIANCES))
    scores, means, _ = by_row(X, errors, COVARIANCES)
    expected = fastem.hmm.forward_backward(scores, *chain, lengths)
    assert_allclose(hmm.score(X, lengths, errors=errors), expected.log_likelihood)
    filled = hmm.impute(np.split(X, [25]), errors=np.split(errors, [25]))
    assert_allclose(filled, np.einsum("nk,nki->ni", expected.posteriors, means))
    online = hmm.online_filter()
    online.update(X[0], errors=errors[0])
    assert_allclose(online.update(X[1:], errors=errors[1:]), hmm.filter(X, errors=errors)[1:])


@pytest.mark.parametrize(
    "model",
    [
        fastem.GaussianHMM(2, random_state=0),
        fastem.GMMHMM(2, n_mix=2, random_state=0, tol=0.01),
        HMM(Gaussian(), 2, durations=Poisson(), random_state=0),
    ],
    ids=["plain", "mixtures", "durations"],
)
def test_an_hmm_finds_the_spread_of_the_true_values(model):
    rng = np.random.default_rng(0)
    true, errors = (
        np.tile(np.repeat([0, 6], 20), 20) + rng.normal(size=800),
        rng.uniform(0.2, 3, 800),
    )
    X = true + errors * rng.normal(size=800)
    drawn = model.fit(X, errors=errors).sample(2000, component=0)[0]
    assert_allclose(drawn.std(), 1, atol=0.2)


@pytest.mark.parametrize("form", ["full", "diag"])
def test_the_sandwich_of_an_hmm_with_a_prior(form):
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.2, 2, (600, 2))
    X = np.tile(np.repeat([0, 6], 20), 15)[:, None] + np.hypot(1, errors) * rng.normal(
        size=(600, 2)
    )
    model = fastem.GaussianHMM(2, form, random_state=0).fit(X, errors=errors)
    found = (model.standard_errors(X, errors=errors, method=m) for m in ("sandwich", "observed"))
    # From 30 stretches, each error is itself uncertain by 13%, and the mean of four by half that.
    assert_allclose(*(own.means_.mean() for own in found), rtol=0.2)


def test_a_product_takes_errors_in_its_gaussian_columns():
    X, errors = noisy(50)
    counts, deviations = np.arange(50.0) % 4, np.einsum("nii->ni", errors) ** 0.5
    table = pd.DataFrame({"c": X[:, 2], "n": counts, "a": X[:, 0], "b": X[:, 1]})
    given = pd.DataFrame(deviations, columns=[*"abc"]).assign(n=0)
    gaussian = Gaussian(means=MEANS, covariances=COVARIANCES)
    parts = Product([(Poisson(rates=[[2], [2]]), "n"), (gaussian, [*"abc"])])
    model, alone = (Mixture.from_parameters(WEIGHTS, own) for own in (parts, gaussian))
    expected = alone.score_samples(X, errors=deviations) + stats.poisson.logpmf(counts, 2)
    assert_allclose(model.score_samples(table, errors=given), expected)
    filled = model.impute(table, errors=given)
    assert_allclose(filled[[*"abc"]], alone.impute(X, errors=deviations))
    assert_array_equal(filled["n"], counts)
    assert model.fit(table, errors=given).converged_
    with pytest.raises(ValueError, match="column 'n' belongs to a Poisson"):
        model.score(table, errors=1)


def test_sources_groups_batches_files_and_selection(tmp_path, monkeypatch):
    X, errors = noisy()
    model = GaussianMixture(2, random_state=0).fit(X, errors=errors)
    model.save(tmp_path / "model")
    assert fastem.load(tmp_path / "model").score(X, errors=errors) == model.score(X, errors=errors)
    chosen = fastem.select(
        GaussianMixture(random_state=0), X, errors=errors, n_components=[1, 2, 3]
    )
    assert_allclose(chosen.best_estimator_.means_, model.means_, atol=0.01)
    alone = model.score_samples(X, errors=errors, groups=np.arange(200)[::-1])
    assert_allclose(alone, model.score_samples(X, errors=errors))
    monkeypatch.setattr("fastem.data.streams.PIECE_VALUES", 300)
    batches = [fastem.Batch(X[i : i + 50], errors=errors[i : i + 50]) for i in range(0, 200, 50)]
    assert_allclose(GaussianMixture(2, random_state=0).fit(batches).means_, model.means_, atol=0.01)
    means = model.means_
    model.partial_fit(X[:100], errors=errors[:100]).partial_fit(X[100:])
    assert_allclose(model.means_, means, atol=0.3)


def test_fits_that_share_their_work_keep_the_errors():
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.5, 2, (100, 2))
    X = rng.normal(size=(100, 2)) * np.hypot(1, errors)
    blank = GaussianMixture(covariance_type="EII", random_state=0)
    grid = {"n_components": [1, 2, 3, 4], "covariance_type": ["EII", "VII", "EEI", "VVI", "EEE"]}
    chosen = fastem.select(blank, X, errors=errors, **grid).best_estimator_
    many = fastem.fit_many(blank, [X, X], errors=[errors, errors])
    expected = blank.fit(X, errors=errors).score(X, errors=errors)
    for found in chosen, *many:
        assert_allclose(found.score(X, errors=errors), expected, rtol=1e-5)


def test_a_bootstrap_test_draws_the_errors_too():
    rng = np.random.default_rng(0)
    errors = rng.choice([0.1, 5], (4000, 1))
    X = rng.normal(size=(4000, 1)) * np.hypot(1, errors)
    model = GaussianMixture.from_parameters([1], [[0]], [[[1]]])
    raw = model._read_data(X, None, errors=errors)
    drawn = simulated(model._as_latent(raw)[0], raw, rng).X
    assert stats.kstest((drawn / np.hypot(1, errors))[:, 0], "norm").pvalue > 0.01
    models = GaussianMixture(1, random_state=0), GaussianMixture(2, random_state=0)
    found = fastem.bootstrap_test(*models, X[:100], errors=errors[:100], n_resamples=4)
    assert max(found.statistic, *found.null_distribution) < 15  # without errors, it is over 30


@pytest.mark.parametrize(
    ("model", "errors", "message"),
    [
        (GaussianMixture(), -1, "not negative"),
        (GaussianMixture(), np.nan, "put NaN in X"),
        (GaussianMixture(), np.ones(20), "does not broadcast"),
        (GaussianMixture(), "big", "real numbers"),
        (GaussianMixture(), np.tile(2 - np.eye(3), (20, 1, 1)), r"errors\[0\] is not a covariance"),
        (Mixture(StudentT()), 1, "belongs to a StudentT"),
        (fastem.BayesianGaussianMixture(), 1, "variational"),
        (fastem.VariationalGaussianHMM(), 1, "variational"),
    ],
)
def test_bad_errors_are_refused(model, errors, message):
    with pytest.raises(ValueError, match=message):
        model.fit(noisy(20)[0], errors=errors)


def test_quasars():
    """The reference is a direct maximisation, confirmed by astroML 1.0.2."""
    table = np.loadtxt(shared_path("fits/quasars/quasars.csv"), delimiter=",", skiprows=1)
    colours = -np.diff(np.eye(5), axis=0)
    X, errors = table[:, 1:6] @ colours.T, colours * table[:, None, 6:] ** 2 @ colours.T
    model = GaussianMixture(3, random_state=0).fit(X, errors=errors)
    assert_allclose(len(X) * model.score(X, errors=errors), 1195.081454, atol=1e-3)
