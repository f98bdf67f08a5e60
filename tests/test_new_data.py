"""A fit does not rule out what its data merely lacked, and keeps what the user ruled out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastem
from fastem import HMM, CategoricalHMM, GaussianHMM, Mixture
from fastem.emissions import (
    Bernoulli,
    Categorical,
    Gaussian,
    MixtureOf,
    Multinomial,
    Poisson,
    Product,
)
from fastem.exceptions import ImpossibleDataError

RNG = np.random.default_rng(0)
SERIES = 6 * np.repeat([1, 0, 2, 3] * 4, 25) + RNG.normal(size=400)
GROUPS = np.repeat([0, 1] * 5, 20)
CHANCES = np.array([[0.1, 0.9, 0.1], [0.9, 0.1, 0.9]])
FLAGS = np.c_[RNG.random((200, 3)) < CHANCES[GROUPS], np.zeros(200), np.ones(200)]
SYMBOLS = 2 * GROUPS + 3 * RNG.integers(2, size=200)  # 0, 2, 3 and 5


def reloaded(model, folder):
    model.save(folder / "model")
    return fastem.load(folder / "model")


# The start.


def test_a_new_series_may_begin_anywhere():
    model = GaussianHMM(4, random_state=0).fit(SERIES)
    assert_allclose(model.startprob_, [1 / 8, 5 / 8, 1 / 8, 1 / 8], atol=1e-4)
    assert_array_equal(model.predict([0, 6, 12, 18], [1] * 4), range(4))
    plain = GaussianHMM(4, startprob_prior=1, random_state=0).fit(SERIES)
    assert_allclose(plain.startprob_, [0, 1, 0, 0], atol=1e-9)
    assert 0 < plain.score(SERIES) - model.score(SERIES) < 1


def test_the_prior_stays_with_a_found_start_and_not_with_a_supplied_one(tmp_path):
    model = reloaded(GaussianHMM(4, random_state=0).fit(SERIES), tmp_path)
    assert model.update(model.accumulate(SERIES)).startprob_.min() > 0.1
    model.startprob_ = np.full(4, 0.25)
    assert model.update(model.accumulate(SERIES)).startprob_.max() > 0.999
    supplied = GaussianHMM(4, init_params="tmc", random_state=0)
    supplied.startprob_ = np.full(4, 0.25)
    assert supplied.fit(SERIES).startprob_.max() > 0.999


def test_left_to_right_keeps_its_zeros():
    model = GaussianHMM(4, topology="left-to-right").fit(np.sort(SERIES))
    assert_array_equal(model.startprob_, [1, 0, 0, 0])
    assert_array_equal(model.transmat_ > 0, np.eye(4) + np.eye(4, k=1))


# Outcomes.

UNSEEN = {
    "Bernoulli": (Bernoulli(), [0, 1, 0, 1, 0]),
    "Poisson": (Poisson(), [0, 1, 0, 40, 1]),
    "Multinomial": (Multinomial(), [0, 1, 0, 3, 1]),
    "Categorical": (Categorical(), [0, 1, np.nan, 1, 0]),
    "Categorical, beyond": (Categorical(), [0, 2, np.nan, 10**9, 1]),
    "MixtureOf": (MixtureOf(Categorical(), 2), [0, 5, np.nan, 1, 0]),
    "Product": (Product([(Bernoulli(), [0, 4]), (Categorical(), [3, 1, 2])]), [np.nan, 7, 0, 1, 0]),
}


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("kind", [Mixture, HMM])
@pytest.mark.parametrize("name", UNSEEN)
def test_an_unseen_outcome_is_unlikely_but_possible(name, kind, method, tmp_path):
    emission, row = UNSEEN[name]
    model = reloaded(getattr(kind(emission, 2, random_state=0), method)(FLAGS), tmp_path)
    new = np.array([row, FLAGS[0]], float)
    assert -np.inf < model.score(new[:1]) < model.score(new[1:]) - 20
    assert_allclose(model.predict_proba(new).sum(axis=1), 1)
    assert np.isfinite(model.bic(new))
    assert_array_equal(model.impute(new)[new == new], new[new == new])
    if kind is HMM:
        assert_allclose(model.online_filter().update(new), model.filter(new), atol=1e-12)
        assert model.forecast(new).observations.shape == model.forecast(FLAGS).observations.shape


def test_an_unseen_symbol_favours_no_component():
    model = Mixture(Categorical(), 2, random_state=0).fit(np.c_[FLAGS[:, :3], SYMBOLS])
    rows = np.array([[1, 0, 1, symbol] for symbol in (np.nan, 1, 4, 6, 99)])
    assert_allclose(model.predict_proba(rows), model.predict_proba(rows[[0] * 5]))
    assert_allclose(np.diff(model.score_samples(rows[1:])), 0, atol=1e-12)


@pytest.mark.parametrize("kind", [CategoricalHMM, fastem.VariationalCategoricalHMM])
def test_only_a_declared_alphabet_is_closed(kind, tmp_path):
    model = reloaded(kind(2, random_state=0).fit(SYMBOLS), tmp_path)
    assert np.isfinite(model.score([0, 1, 8]))
    assert len(model.predict([0, 1, 8])) == 3
    for wrong in (-1, 0.5):
        with pytest.raises(ValueError, match="whole symbols"):
            model.score([0, wrong])
    with pytest.raises(ValueError, match="from 0 to 5"):
        kind(2, n_features=6, random_state=0).fit(SYMBOLS).score([0, 8])


@pytest.mark.parametrize("settings", [{}, {"stationary": True}, {"end_probabilities": True}])
@pytest.mark.parametrize("training", ["baum-welch", "viterbi"])
def test_unseen_moves_and_ends_are_possible(training, settings):
    states = np.repeat([0, 1, 2], 20)
    model = HMM(Gaussian(), 3, training=training, **settings).fit(SERIES[:60], labels=states)
    assert np.isfinite(model.score(SERIES[:3], labels=[2, 1, 0]))


def test_the_users_zeros_stay():
    table = [[0.3, 0, 0, 0.7, 0, 0], [0.1, 0, 0.4, 0.1, 0.1, 0.3]]
    start = [1, 0], [[0.9, 0.1], [0, 1]], Categorical(probabilities=table)
    model = HMM.from_parameters(*start).fit(SYMBOLS)
    assert model.startprob_[1] == model.transmat_[1, 0] == 0
    assert_array_equal(model.emission_.probabilities[:, 0] > 0, np.array(table) > 0)
    assert model.score([0, 1]) == -np.inf < model.score([0, 4])
    with pytest.raises(ValueError, match="from 0 to 5"):
        model.predict([0, 6])

    certain = Bernoulli(probabilities=[[0.2, 0.2, 0.2, 0, 0.5], [0.8, 0.8, 0.8, 0, 1]])
    fitted = Mixture(certain, 2).fit(FLAGS)
    assert_array_equal(fitted.predict_proba([[1, 1, 1, 0, 0]]), [[1, 0]])
    with pytest.raises(ImpossibleDataError):
        fitted.predict([[1, 1, 1, 1, 1]])


# Counting parameters.


def test_unused_outcomes_are_not_parameters(tmp_path):
    for kind in (CategoricalHMM(2), CategoricalHMM(2, n_features=50)):
        assert reloaded(kind.fit(SYMBOLS), tmp_path).n_parameters_ == 1 + 2 + 2 * 3
    counts = {Bernoulli: 3, Categorical: 3, Multinomial: 3, Poisson: 4}
    for family, count in counts.items():
        assert Mixture(family(), 2, random_state=0).fit(FLAGS).n_parameters_ == 1 + 2 * count
