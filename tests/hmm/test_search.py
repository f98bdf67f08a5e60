"""The default start of an HMM finds regimes that are brief, faint or in separate sequences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

from fastem import HMM, GaussianHMM
from fastem.data.sampling import subsample
from fastem.emissions import Bernoulli, Poisson


@pytest.mark.parametrize("seed", [0, 1])
def test_a_regime_that_the_sample_lacks(seed):
    states = np.repeat([0, 1, 2, 0, 1], [150_000, 90_000, 300, 70_000, 120_000])
    x = np.random.default_rng(0).normal(np.array([0, 4, -5])[states])
    assert_allclose(GaussianHMM(3, random_state=seed).fit(x).means_[:, 0], [-5, 0, 4], atol=0.2)


def test_long_regimes_that_differ_faintly_in_one_column():
    rng = np.random.default_rng(0)
    states = np.tile([0, 1, 2], 4).repeat(2500)
    chances = np.column_stack([np.array([0.2, 0.35, 0.5])[states], np.full((len(states), 5), 0.4)])
    X = rng.random(chances.shape) < chances
    assert adjusted_rand_score(states, HMM(Bernoulli(), 3, random_state=0).fit(X).predict(X)) > 0.9


def test_two_routes_through_a_forward_chain():
    rng, lengths = np.random.default_rng(0), [300] * 24
    populations = np.repeat(np.arange(24) % 2, 300)
    X = rng.poisson(3 + populations)[:, None]
    model = HMM(Poisson(), 3, init_params="e", random_state=0)
    model.startprob_ = np.full(3, 1 / 3)
    model.transmat_ = np.triu(np.ones((3, 3))) / [[3], [2], [1]]
    rates = model.fit(X, lengths).emission_.rates[model.predict(X, lengths), 0]
    assert np.mean(abs(rates - 3 - populations) < 0.2) > 0.95
    assert not np.tril(model.transmat_, -1).any()


def test_online_em_makes_room_for_a_state_that_comes_late():
    rng, model = np.random.default_rng(0), GaussianHMM(3, random_state=0)
    for levels in ([0, 8], [0, 8], [0, 8], [8, 30], [0, 30]):
        model.partial_fit(rng.normal(np.tile(levels, 10).repeat(40))[:, None])
    assert_allclose(np.sort(model.means_[:, 0]), [0, 8, 30], atol=0.3)


def test_a_sample_of_sequences_counts_their_weights_once():
    is_heavy = np.arange(2000) % 2
    data = GaussianHMM()._read_data(
        is_heavy.repeat(10)[:, None], [10] * 2000, sample_weight=1 + 3 * is_heavy
    )
    sample = subsample(data, 4000, np.random.default_rng(0))
    share = np.average(sample.X[sample.starts, 0], weights=sample.weights)
    assert share == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_online_em_keeps_a_regime_that_leads_to_no_other(seed):
    rng, model = np.random.default_rng(seed), GaussianHMM(3, random_state=0)
    for level in 0, 0, 10, 10, 20, 20:
        model.partial_fit(rng.normal(level, 1, (200, 2)))
    assert_allclose(np.sort(model.means_[:, 0]), [0, 10, 20], atol=0.3)
