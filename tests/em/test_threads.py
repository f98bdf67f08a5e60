"""An estimator's `n_threads` holds for everything that it does."""

import numpy as np
import pytest
from cases import CASES
from threadpoolctl import threadpool_info, threadpool_limits

import fastem
from fastem._core import cpu, thread_count


@pytest.fixture
def no_default(monkeypatch):
    """Fails the test if a kernel falls back on OpenMP's number of threads."""
    monkeypatch.setattr(cpu, "max_threads", lambda: pytest.fail("n_threads was ignored"))


@pytest.mark.parametrize("name", CASES)
def test_fits_and_methods(name, no_default):
    case = CASES[name]
    data = case.arguments(case.data(200))
    model = case.new(n_iter=2, n_threads=1).fit(*data)
    model.update(model.accumulate(*data)).partial_fit(*data)
    assert np.isfinite(model.score(*data))
    assert len(model.predict(*data)) == len(model.sample(200)[0]) == 200


def test_other_ways_in(no_default):
    X = np.random.default_rng(0).normal(size=(200, 3))
    mixture = fastem.GaussianMixture(random_state=0, n_threads=1)
    mixture = fastem.select(mixture, X, n_components=[1]).best_estimator_
    assert mixture.precisions_.shape == (1, 3, 3)
    assert np.isfinite(mixture.impute(np.where(X > 2, np.nan, X))).all()
    hmm = fastem.GaussianHMM(2, "full", n_iter=2, tol=0, random_state=0, n_threads=1).fit(X)
    assert hmm.online_filter().update(X).shape == (200, 2)
    best = fastem.hmm.viterbi(X[:, :2], hmm.startprob_, hmm.transmat_, n_threads=1)
    assert len(best.path) == 200


@pytest.mark.parametrize(
    ("model", "n_features"),
    [
        (fastem.GaussianMixture(n_threads=1), 1),
        (fastem.GaussianMixture(), 33),
        (fastem.BayesianGaussianMixture(), 33),
        (fastem.HMM(fastem.emissions.Autoregressive(2), 1), 11),
    ],
)
def test_a_fit_holds_blas_on_one_thread_or_with_large_matrices(model, n_features):
    def note(iteration):
        seen.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    seen = set()
    with threadpool_limits(2, "blas"):
        model.fit(np.random.default_rng(0).normal(size=(200, n_features)), callback=note)
    assert seen <= {1}


def test_the_choice_ends_with_the_call_even_if_that_fails():
    default, seen = thread_count(), []

    def fail(iteration):
        seen.append(thread_count())
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fastem.GaussianMixture(n_threads=default + 1).fit(np.arange(9.0)[:, None], callback=fail)
    assert seen == [default + 1]
    assert thread_count() == default
