"""The search's estimates of what a move is worth, and the moves that no estimate would find."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastem import HMM, Mixture
from fastem.data import read_frames
from fastem.em.loop import Run
from fastem.emissions import Bernoulli, Gaussian
from fastem.start.climbing import Runner
from fastem.start.divisions import Group, by_change, by_crowding
from fastem.start.exchange import Exchanger
from fastem.start.reheating import reheated


def on(estimator, X):
    """Return an exchanger on the rows, and a run that is still at the estimator's parameters."""
    model, data = estimator._model(), read_frames(X)
    data = model.arrange(data.replace(lengths=np.array([len(X)])) if model.is_sequential else data)
    run = Run(model, data)
    run.step()
    run.model = model
    return Exchanger(data, np.zeros(data.n_items), np.random.default_rng(0)), run


def line(means, variances=1.0):
    means = np.array(means, float)[:, None]
    return Gaussian("diag", means=means, covariances=np.reshape(variances, (-1, 1)) + 0 * means)


def test_each_of_many_overlapping_components_gets_rows_like_its_own():
    means = [0, 0.5, 1, 1.5, 2]
    truth = Mixture.from_parameters(np.full(5, 0.2), line(means))
    rng = np.random.default_rng(1)
    X = rng.normal(rng.choice(means, (20_000, 1)))
    exchanger, run = on(truth, X)
    parts = [X[rows] for rows in exchanger._pricer(run).rows]
    assert_allclose([part.mean() for part in parts], means, atol=0.06)
    assert_allclose([part.std() for part in parts], 1, atol=0.05)


def test_a_component_that_is_never_the_likeliest_is_cheap_to_remove():
    model = Mixture.from_parameters([0.48, 0.02, 0.5], line([0, 0.1, 9], [1, 1, 400]))
    rng = np.random.default_rng(1)
    X = np.vstack([rng.normal(0, 1, (10_000, 1)), rng.normal(9, 20, (10_000, 1))])
    exchanger, run = on(model, X)
    cheapest = exchanger._pricer(run).removals()[0]
    assert {cheapest.gone, cheapest.heir} == {0, 1}
    assert cheapest.loss < 5


def test_states_that_differ_only_in_their_neighbours_are_costly_to_merge():
    # The path is 0, 1, 2, 3, 0, ..., and states 0 and 2 emit alike.
    moves = 0.97 * np.roll(np.eye(4), 1, axis=1) + 0.0075
    model = HMM.from_parameters(np.full(4, 0.25), moves, line([0, 8, 0, -8]))
    X = model.sample(4000, random_state=0)[0]
    exchanger, run = on(model, X)
    cheapest = exchanger._removals(run, exchanger._pricer(run))[0]
    assert {cheapest.gone, cheapest.heir} == {0, 2}
    assert 0.6 < cheapest.loss / (2000 * np.log(2)) < 1  # nearly a bit at each visit


@pytest.mark.parametrize("step", [1e-9, 0.1])
def test_a_faint_spike_shows_in_a_grid(step):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(60_000, 2)), rng.normal([1, -0.5], 0.1, (400, 2))])
    X = (X / step).round() * step
    found = by_crowding(Group(X, np.zeros(len(X)), rng))
    assert_allclose(X[found.is_parted].mean(axis=0), [1, -0.5], atol=0.15)
    assert by_crowding(Group(X[:60_000], np.zeros(60_000), rng)).gain < found.gain / 4


def test_faint_long_regimes_are_cut_where_they_change():
    rng = np.random.default_rng(0)
    regime = np.repeat([0, 1, 0, 1], [30_000, 10_000, 20_000, 15_000])
    X = rng.normal(0.1 * regime[:, None])
    is_parted = by_change(Group(X, X[:, 0] ** 2 / 2, rng)).is_parted
    assert abs(np.mean(is_parted == regime) - 0.5) > 0.42


def test_reheating_frees_probabilities_that_are_stuck_at_zero():
    rng = np.random.default_rng(0)
    rates = np.array([[0.8] * 6, [0.2] * 6])
    X = 1.0 * (rng.random((2000, 6)) < rates[rng.integers(2, size=2000)])
    best = Mixture.from_parameters([0.5, 0.5], Bernoulli(probabilities=rates)).fit(X)
    rates[1, 0] = 0
    _, run = on(Mixture.from_parameters([0.5, 0.5], Bernoulli(probabilities=rates)), X)
    run.iterate(100)
    assert run.history[-1] < 2000 * best.score(X) - 50
    assert abs(reheated(run, Runner(run.data)).history[-1] - 2000 * best.score(X)) < 0.1


def test_a_cluster_that_is_cut_in_two_by_one_flag_shows_a_spare_component():
    rng, weights = np.random.default_rng(0), [0.3, 0.3, *[0.05] * 8]
    rates = np.repeat(0.05 + 0.9 * np.eye(9), 8, axis=1)[[0, *range(9)]]
    rates[:, 0] = 1e-9, 1 - 1e-9, *[0.5] * 8
    model = Mixture.from_parameters(weights, Bernoulli(probabilities=rates))
    exchanger, run = on(
        model, 1.0 * (rng.random((5000, 72)) < rates[rng.choice(10, 5000, p=weights)])
    )
    exchanger._exchanged(run, None, run.history[-1])
    assert exchanger.has_spare
