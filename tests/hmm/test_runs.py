"""The E-step over runs of equal rows, against the pass that takes every frame."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference_hmm import by_enumeration

import fastem
from fastem import emissions
from fastem.data import read_sequences
from fastem.inference import hmm, runs

pytestmark = pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")


@pytest.fixture
def passes(monkeypatch):
    """What each pass over runs returned."""
    found = []

    def recorded(*arguments):
        found.append(runs.sum_over_runs(*arguments))
        return found[-1]

    monkeypatch.setattr(hmm, "sum_over_runs", recorded)
    return found


def marks(n=30_000, seed=0):
    rng = np.random.default_rng(seed)
    sizes = np.append(rng.geometric(0.3, 200), rng.geometric(0.01, n // 50))
    rows = rng.random((len(sizes), 3)) < 0.3
    return np.repeat(rows, rng.permutation(sizes), axis=0)[:n].astype(np.uint8)


def model_of(emission, seed=0, **settings):
    rng, K = np.random.default_rng(seed), emission.n_components
    model = fastem.HMM(emission, K, tol=0, accelerate=False, init_params="", **settings)
    model.startprob_ = rng.dirichlet(np.ones(K))
    model.transmat_ = 0.95 * np.eye(K) + 0.05 * rng.dirichlet(np.ones(K), K)
    return model


def bits(K):
    return emissions.Bernoulli(probabilities=np.random.default_rng(K).uniform(0.01, 0.9, (K, 3)))


def agree(monkeypatch, passes, compute, tolerance=1e-9):
    ours = compute()
    assert passes
    assert all(totals is not None for totals in passes)
    monkeypatch.setattr(runs, "FEWEST_ROWS", np.inf)
    for found, expected in zip(ours, compute(), strict=True):
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def sums(statistics):
    chain = [vars(statistics)[name] for name in ("starts", "ends", "transitions", "counts")]
    return [statistics.log_likelihood, *chain, *vars(statistics.emission).values()]


@pytest.mark.parametrize("K", [1, 2, 5, 9, 19])
@pytest.mark.parametrize("lengths", [[30_000], [1, 2, 9000, 1, 20_996], [300] * 100])
def test_sums_are_those_of_every_frame(monkeypatch, passes, K, lengths):
    X, weights = marks(), np.resize([3, 0.5, 1, 0], len(lengths))
    X[:25_000] *= K > 2  # few states need long runs to gain

    def compute():
        model = model_of(bits(K), n_iter=0).fit(X, lengths)
        return sums(model.accumulate(X, lengths, sample_weight=weights))

    agree(monkeypatch, passes, compute)


def test_short_sequences_against_enumeration(passes):
    piece, model = np.array([[1, 0, 1]] * 4 + [[0, 0, 1]] * 4), model_of(bits(3), n_iter=0)
    X, lengths = np.vstack([piece, np.zeros((30_000, 3))]), [8, 30_000]
    found = model.fit(X, lengths).accumulate(X, lengths, sample_weight=[1, 0])
    answer = by_enumeration(bits(3).log_prob(piece), model.startprob_, model.transmat_)
    assert passes
    assert_allclose(found.log_likelihood, answer.log_likelihoods[0])
    assert_allclose(found.transitions, answer.steps.sum(axis=0))
    assert_allclose(found.emission.ones, answer.posteriors.T @ piece, atol=1e-15)


FAMILIES = {
    "categorical": emissions.Categorical(2),
    "mixture": emissions.MixtureOf(emissions.Poisson(), 2),
    "product": emissions.Product([(emissions.Poisson(), [2]), (emissions.Bernoulli(), [0, 1])]),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_fits_with_gaps_are_those_of_every_frame(monkeypatch, passes, family):
    X = marks().astype(float)
    X[100:900, 1] = X[5000:7000] = np.nan
    start = fastem.HMM(FAMILIES[family], 4, n_iter=1, random_state=0).fit(X[::40]).emission_

    def compute():
        model = model_of(start, n_iter=3).fit(X)
        return model.history_, model.transmat_, model.startprob_

    agree(monkeypatch, passes, compute, 1e-8)


def test_a_chain_that_hardly_moves_through_a_very_long_run(monkeypatch, passes):
    X = np.vstack([np.zeros((300_000, 3)), marks(), np.ones((100_000, 3))])
    model = model_of(
        emissions.Bernoulli(probabilities=[[0.0] * 3, [1e-6] * 3, [0.5] * 3]), n_iter=0
    )
    model.startprob_, model.transmat_ = np.eye(3)[1], np.eye(3) + 1e-40
    agree(monkeypatch, passes, lambda: sums(model.fit(X).accumulate(X)), 1e-7)


def test_any_number_of_threads_gives_the_same_bits(passes):
    X, lengths = marks(400_000), [10_000] * 40
    one, two = (model_of(bits(9), n_iter=2, n_threads=n).fit(X, lengths) for n in (1, 2))
    assert passes
    assert_array_equal(one.transmat_, two.transmat_)


def test_an_impossible_frame_is_named():
    X = np.zeros((30_000, 3))
    model = model_of(emissions.Bernoulli(probabilities=[[0, 0.1, 0.2], [0, 0.5, 0.5]]), n_iter=0)
    model.fit(X)
    X[777, 0] = 1
    with pytest.raises(ValueError, match="frame 777"):
        model.accumulate(X)


def test_rows_that_seldom_repeat_or_are_too_many_are_left_alone():
    rows = np.random.default_rng(0).normal(size=(30_000, 2))
    assert runs.find_runs(read_sequences(rows), 10) is None
    assert runs.find_runs(read_sequences(rows[:1000].repeat(32, axis=0)), 10) is None
    assert len(runs.find_runs(read_sequences(rows[:10].repeat(3200, axis=0)), 10).rows) == 10
