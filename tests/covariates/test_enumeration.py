"""Models with covariates or groups, against sums over every path."""

import numpy as np
import pytest
import reference_hmm
from covariates.models import (
    BY_STEP,
    CASES,
    MEANS,
    WEIGHTS,
    K,
    covariates,
    equilibrium,
    every_case,
    every_hmm,
    probabilities,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.special import logsumexp
from scipy.stats import norm

from fastem import HMM, Logit
from fastem.emissions import Autoregressive

LENGTHS = [5, 1, 3, 2, 4, 4, 1, 2, 5, 3]


def small(lengths=LENGTHS):
    rng = np.random.default_rng(0)
    X = rng.normal(0, 1.5, (sum(lengths), 2))
    X[3, 0] = X[7] = np.nan
    return X, covariates(lengths, rng)


@every_case
@pytest.mark.parametrize("is_labelled", [False, True])
def test_likelihoods_posteriors_and_paths(case, is_labelled):
    (X, Z), model = small(), case.true_model()
    labels = np.where(np.arange(len(X)) % 7 == 2, 1, -1) if is_labelled else None
    expected, keywords = case.answer(X, Z, labels), case.keywords(Z) | {"labels": labels}
    weights = np.linspace(0, 2, len(expected.log_likelihoods))
    found = model.accumulate(X, sample_weight=weights, **keywords)
    assert found.log_likelihood == pytest.approx(weights @ expected.log_likelihoods, rel=1e-10)
    assert_allclose(model.predict_proba(X, **keywords), expected.posteriors, atol=1e-10)
    assert_array_equal(model.predict(X, **keywords), expected.path)
    if case.transmat is None:
        score = model.score(X, **case.keywords(Z))
        assert score == pytest.approx(case.answer(X, Z).log_likelihoods.sum() / len(X))
        return
    assert_allclose(model.score_sequences(X, **keywords), expected.log_likelihoods, rtol=1e-10)
    assert_allclose(model.filter(X, **keywords), expected.filtered, atol=1e-10)
    assert model.decode(X, **keywords)[0] == pytest.approx(expected.best_scores.sum())
    steps = model.expected_transitions(X, per_step=True, **keywords)
    assert_allclose(steps, expected.steps, atol=1e-10)
    assert_allclose(model.expected_transitions(X, **keywords), steps.sum(axis=0), atol=1e-10)


@every_case
def test_gaps_are_filled_by_the_posterior(case):
    X, Z = small()
    expected = np.where(np.isnan(X), case.answer(X, Z).posteriors @ MEANS, X)
    assert_allclose(case.true_model().impute(X, **case.keywords(Z)), expected, atol=1e-10)


@every_case
def test_long_sequences(case):
    X, Z = small([1500, 2, 300] if case.is_grouped else [40])
    expected = case.answer(X, Z, method=reference_hmm.by_recursion)
    model, keywords = case.true_model(), case.keywords(Z)
    found = model.accumulate(X, **keywords).log_likelihood
    assert found == pytest.approx(expected.log_likelihoods.sum(), rel=1e-11)
    assert_allclose(model.predict_proba(X, **keywords), expected.posteriors, atol=1e-9)


@pytest.mark.parametrize("name", [name for name in CASES if name != "groups"])
def test_the_statistics_hold_the_gradient(name):
    case, (X, Z) = CASES[name], small([3, 1, 2, 3])
    model, parts = case.true_model(), [case.first, case.transmat]
    statistics = model.accumulate(X, **case.keywords(Z))
    members = ["weights", ""] if case.transmat is None else ["startprob", "transmat"]
    for i, logit in enumerate(parts):
        if not isinstance(logit, Logit):
            continue
        for parameter, found in logit.gradient(getattr(statistics, members[i])).items():

            def likelihood(values, i=i, parameter=parameter, shape=found.shape):
                moved = list(parts)
                moved[i] = parts[i].replace(**{parameter: values.reshape(shape)})
                return case.answer(X, Z, parts=moved).log_likelihoods.sum()

            expected = approx_fprime(getattr(logit, parameter).ravel(), likelihood, 1e-7)
            assert_allclose(found.ravel(), expected, atol=1e-5)


@every_hmm
def test_a_forecast_is_the_posterior_of_missing_frames(case):
    X, Z = small([5, 5])
    is_past = np.tile(np.arange(5) < 2, 2)
    X[~is_past] = np.nan
    expected = case.answer(X, Z).posteriors[~is_past].reshape(2, 3, K)
    keywords = case.keywords(Z[is_past]) | {"future_covariates": Z[~is_past]}
    found = case.true_model().forecast(X[is_past], **keywords)
    assert_allclose(found.states, expected, atol=1e-10)
    assert_allclose(found.observations, expected @ MEANS, atol=1e-10)


@every_hmm
def test_long_sequences_are_forecast_and_filled_in_stretches(case, monkeypatch):
    X, Z = small([3000, 2, 700])
    X[::97] = np.nan
    expected = case.answer(X, Z, method=reference_hmm.by_recursion)
    monkeypatch.setattr("fastem.inference.stretches.STRETCH_VALUES", 600)
    model, keywords = case.true_model(), case.keywords(Z)
    filled = np.where(np.isnan(X), expected.posteriors @ MEANS, X)
    assert_allclose(model.impute(X, **keywords), filled, atol=1e-8)
    ahead = expected.filtered[[2999, 3001, -1]] @ case.chain(Z)[2][0]
    found = model.forecast(X, future_covariates=Z[:1], **keywords).states[:, 0]
    assert_allclose(found, ahead, atol=1e-8)


@every_hmm
def test_the_online_filter(case):
    X, Z = small([8])
    X[6:] = np.nan
    expected, online = case.answer(X, Z), case.true_model().online_filter()
    prior = online.forecast(future_covariates=Z[:1]).states
    assert_allclose(prior, case.chain(Z)[1], atol=1e-10)
    found = [online.update(X[0], covariates=Z.iloc[0]), online.update(X[1:6], covariates=Z[1:6])]
    found.append(online.forecast(future_covariates=Z[6:]).states)
    assert_allclose(np.vstack(found), expected.filtered, atol=1e-10)
    assert online.log_likelihood == pytest.approx(expected.log_likelihoods[0])


@every_hmm
def test_drawn_paths_follow_the_posterior(case):
    X, Z = small([4, 4])
    paths = case.true_model().sample_paths(X, n_paths=4000, random_state=0, **case.keywords(Z))
    assert_allclose(np.eye(K)[paths].mean(axis=0), case.answer(X, Z).posteriors, atol=0.03)


@pytest.fixture
def autoregression():
    emission = Autoregressive(
        2,
        means=MEANS[:, :1],
        coefficients=np.array([[[0.5, -0.2]], [[0.1, 0.3]], [[-0.4, 0]]]),
        covariances=np.full((K, 1, 1), 4.0),
    )
    return HMM.from_parameters(WEIGHTS, BY_STEP, emission, stationary=True)


def test_a_stationary_chain_begins_at_the_first_scored_row(autoregression):
    rng, emission = np.random.default_rng(1), autoregression.emission_
    x, Z = rng.normal(0, 2, 7), covariates([7], rng)
    means = MEANS[:, 0] + np.column_stack([x[1:-1], x[:-2]]) @ emission.coefficients[:, 0].T
    moves = probabilities(BY_STEP, Z[2:])
    scores = norm.logpdf(x[2:, None], means, 2)
    expected = logsumexp(reference_hmm.all_paths(scores, equilibrium(moves[0]), moves)[1])
    assert autoregression.score(x, covariates=Z) == pytest.approx(expected, rel=1e-10)
    online = autoregression.online_filter()
    for t in range(7):
        online.update(x[t], covariates=Z.iloc[t])
    assert online.log_likelihood == pytest.approx(expected, rel=1e-10)


def test_an_autoregression_is_forecast_along_every_path(autoregression):
    rng, emission = np.random.default_rng(1), autoregression.emission_
    x, Z = rng.normal(0, 2, 5), covariates([8], rng)
    last = autoregression.filter(x, covariates=Z[:5])[-1]
    paths, joint = reference_hmm.all_paths(np.zeros((4, K)), last, probabilities(BY_STEP, Z[4:]))
    values = [np.full(len(paths), x[-2]), np.full(len(paths), x[-1])]
    for states in paths.T[1:]:
        first, second = emission.coefficients[states, 0].T
        values.append(MEANS[states, 0] + first * values[-1] + second * values[-2])
    found = autoregression.forecast(x, covariates=Z[:5], future_covariates=Z[5:])
    assert_allclose(found.observations[:, 0], values[2:] @ np.exp(joint), atol=1e-10)
