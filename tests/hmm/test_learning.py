"""Weights, labels, streams, adaptation and sampling."""

import copy

import numpy as np
import pytest
import reference_hmm as reference
from hmm.builders import (
    COVARIANCE_TYPES,
    draw,
    gaussian_hmm,
    random_hmm,
    scores_of,
    snapshot,
    steps,
    sticky,
)
from numpy.testing import assert_allclose, assert_array_equal

import fastem

PARAMETERS = ["startprob_", "transmat_", "means_", "covars_"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_same_model(found, expected, **tolerances):
    for name in PARAMETERS:
        assert_allclose(getattr(found, name), getattr(expected, name), err_msg=name, **tolerances)


@pytest.mark.parametrize(
    "settings", [{}, {"training": "viterbi"}, {"stationary": True}, {"transmat_prior": 3}], ids=str
)
def test_weights_equal_repetition(settings, rng):
    model = random_hmm(rng, spread=2, **settings, **steps(4))
    sequences, weights = [model.sample(n, rng)[0] for n in (40, 1, 75, 30, 52)], [2, 5, 1, 0, 3]
    repeated = [sequences[i] for i in np.repeat(range(5), weights)]
    weighted = copy.deepcopy(model).fit(sequences, sample_weight=weights)
    assert_same_model(weighted, model.fit(repeated), rtol=1e-8, atol=1e-12)
    assert_allclose(weighted.history_, model.history_, rtol=1e-10)


def test_the_default_start_ignores_a_sequence_of_no_weight(rng):
    X = gaussian_hmm([0.5, 0.5], sticky(2, 0.9), [0, 4]).sample(500, rng)[0]
    model = fastem.GaussianHMM(2, random_state=0).fit([X + 50, X], sample_weight=[0, 1])
    assert_same_model(model, fastem.GaussianHMM(2, random_state=0).fit(X), atol=1e-4)


def test_the_forms_of_sequences_agree(rng):
    model, X = random_hmm(rng), rng.normal(size=(3, 7, 2))
    expected = model.score_sequences(X.reshape(-1, 2), [7, 7, 7])
    for form in (X, list(X), tuple(X), X.tolist()):
        assert_array_equal(model.score_sequences(form), expected)


def test_known_states_are_counted(rng):
    lengths = [50] * 20
    X, states = draw(random_hmm(rng), lengths, rng)
    model = fastem.GaussianHMM(3, "full", random_state=0).fit(X, lengths, labels=states)
    runs, moves = states.reshape(20, 50), np.zeros((3, 3))
    np.add.at(moves, (runs[:, :-1], runs[:, 1:]), 1)
    assert_allclose(model.startprob_, (np.bincount(runs[:, 0]) + 1 / 3) / 21)
    assert_allclose(model.transmat_, reference.normalized(moves))
    assert_allclose(model.means_, [X[states == k].mean(axis=0) for k in range(3)])
    assert_allclose(model.covars_, [np.cov(X[states == k].T, ddof=0) for k in range(3)])


@pytest.mark.parametrize("length", [1500, 200_000])
@pytest.mark.parametrize("groups", [None, [1, 0, 1]])
def test_a_few_labels_name_the_states(groups, length, rng):
    X, states = gaussian_hmm(np.full(3, 1 / 3), sticky(3, 0.9), [5, 10, 0]).sample(length, rng)
    names, labels = np.array(groups or range(3)), np.full(length, -1)
    known = [np.flatnonzero(states == k)[50] for k in range(3)]
    labels[known] = names[states[known]]
    model = fastem.GaussianHMM(3, label_groups=groups, random_state=0).fit(X, labels=labels)
    assert np.mean(names[model.predict(X)] == names[states]) > 0.99


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_a_fit_through_gaps(covariance_type, rng):
    truth = random_hmm(
        rng,
        2,
        3,
        covariance_type,
    )
    truth.means_[1] += 3
    X, states = truth.sample(3000, rng)
    X[rng.random(X.shape) < 0.25] = X[100:200] = np.nan
    model = fastem.GaussianHMM(2, covariance_type, random_state=0).fit(X)
    assert model.score(X) > truth.score(X)
    assert_allclose(model.means_, [np.nanmean(X[states == k], axis=0) for k in (0, 1)], atol=0.1)
    assert_allclose(model.covars_, truth.covars_, rtol=0.15, atol=0.15)


def test_a_whole_step_of_partial_fit_is_a_step_of_em(rng):
    model, X = random_hmm(rng, **steps(2)), rng.normal(size=(200, 2))
    streamed = copy.deepcopy(model).partial_fit(X, step=1).partial_fit(X, step=1)
    assert_same_model(streamed, model.fit(X), rtol=1e-10)


def test_partial_fit_learns_from_a_stream(rng):
    truth, lengths = gaussian_hmm([0.3, 0.7], [[0.9, 0.1], [0.2, 0.8]], [0, 3]), [20] * 15
    model = fastem.GaussianHMM(2, random_state=0)
    for _ in range(60):
        model.partial_fit(draw(truth, lengths, rng)[0], lengths)
    assert_same_model(model, truth, atol=0.07)


def test_partial_fit_learns_starts_moves_and_symbols_that_it_had_not_seen():
    model = fastem.CategoricalHMM(2, n_features=3, random_state=0)
    model.partial_fit([0, 0, 1, 1], labels=[0, 0, 1, 1])
    model.partial_fit([2, 1, 0, 0], labels=[1, 1, 0, 0], step=0.5)
    assert_allclose(model.startprob_, [0.5, 0.5])
    assert_allclose(model.transmat_, [[2 / 3, 1 / 3], [1 / 3, 2 / 3]])
    assert_allclose(model.emissionprob_, [[1, 0, 0], [0, 0.75, 0.25]], atol=1e-15)


def test_adapt_gives_the_map_estimate(rng):
    model, X, lengths = random_hmm(rng), 1 + rng.normal(size=(60, 2)), [25, 35]
    before = snapshot(model)
    answer = reference.solve(scores_of(model, X), lengths, model.startprob_, model.transmat_)
    posteriors, starts, moves, _ = reference.chain_counts(answer, lengths)

    expected = copy.deepcopy(model)
    expected.means_ = reference.gaussian_fit(X, posteriors, model.means_, 8)[1]
    assert_same_model(model.adapt(X, lengths, relevance=8), expected, rtol=1e-10)
    expected.startprob_ = reference.normalized(starts + 8 * model.startprob_)
    expected.transmat_ = reference.normalized(moves + 8 * model.transmat_)
    adapted = model.adapt(X, lengths, 8, parameters=["means", "startprob", "transmat"])
    assert_same_model(adapted, expected, rtol=1e-10)
    assert snapshot(model) == before


@pytest.mark.parametrize("parameters", ["weights", "means", "covariances"])
def test_adapt_moves_only_the_named_part_of_a_gmm_hmm(parameters, rng):
    X = random_hmm(rng, spread=4).sample(500, rng)[0]
    model = fastem.GMMHMM(2, 2, random_state=0, n_iter=5, tol=0).fit(X)
    new = X[:100] + 0.5
    adapted = model.adapt(new, parameters=parameters)
    assert adapted.score(new) > model.score(new)
    for name in ["weights_", *PARAMETERS]:
        is_same = np.array_equal(getattr(adapted, name), getattr(model, name))
        assert is_same == (name[:5] != parameters[:5])


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_samples_follow_the_model(covariance_type, rng):
    model = random_hmm(rng, covariance_type=covariance_type)
    X, states = model.sample(60_000, rng)
    moves = np.zeros((3, 3))
    np.add.at(moves, (states[:-1], states[1:]), 1)
    assert_allclose(reference.normalized(moves), model.transmat_, atol=0.015)
    assert_allclose([X[states == k].mean(axis=0) for k in range(3)], model.means_, atol=0.05)
    assert_allclose([np.cov(X[states == k].T) for k in range(3)], model.covars_, 0.05, 0.05)


def test_where_a_sample_starts(rng):
    model = gaussian_hmm([0.2, 0.8, 0], sticky(3, 0.5), [0, 1, 2], random_state=4)
    firsts = [model.sample(1, rng)[1][0] for _ in range(1000)]
    assert_allclose(np.bincount(firsts) / 1000, [0.2, 0.8], atol=0.04)
    assert model.sample(5, currstate=2)[1][0] == 2
    assert_array_equal(model.sample(9)[0], model.sample(9, random_state=4)[0])


def test_the_online_filter_takes_a_list_of_frames_as_one_stretch(rng):
    model, X = gaussian_hmm([0.5, 0.5], sticky(2, 0.9), [0, 1]), rng.normal(size=(6, 1))
    online = model.online_filter()
    found = [online.update(X[0, 0]), *online.update(list(X[1:4])), *online.update(X[4:, 0])]
    assert_allclose(found, model.filter(X))


def test_the_online_filter_remembers_a_state_that_is_all_but_ruled_out(tmp_path):
    online = gaussian_hmm([1, 0], [[0.5, 0.5], [0, 1]], [0, 30]).online_filter()
    online.update([0, 30, 30])
    online.save(tmp_path / "filter.npz")
    online = fastem.load(tmp_path / "filter.npz")
    assert_allclose(online.update([0, 0, 0])[-1], [1, 0], atol=1e-12)
    assert online.log_likelihood == pytest.approx(-908.979367, abs=1e-6)
