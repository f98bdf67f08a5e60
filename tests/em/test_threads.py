"""An estimator's `n_threads` holds for everything that it does."""

import copy

import numpy as np
import pytest
from cases import CASES
from threadpoolctl import threadpool_info, threadpool_limits

import fastem
from fastem import speech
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


def utterances(n_features=3):
    return list(np.random.default_rng(0).normal(size=(24, 60, n_features)))


def test_the_thread_that_reads_a_source():
    def batches():
        seen.add(thread_count())
        yield from utterances()

    seen = set()
    fastem.GaussianMixture(n_threads=77).fit(fastem.Source(batches))
    assert seen == {77}


@pytest.mark.parametrize("settings", [{"criterion": "mmi"}, {"relevance": 4}, {}])
def test_a_classifier(settings, no_default):
    X, y = np.vstack(utterances()), np.resize([0, 1, -1], 24 * 60)
    model = fastem.GaussianMixture(n_threads=1)
    classifier = fastem.GenerativeClassifier(model, max_iter=2, tol=0, unlabelled=-1, **settings)
    classifier.fit(X, y)
    assert classifier.predict_proba(X).shape == (len(X), 2)


@pytest.mark.parametrize("method", ["gmm-ubm", "ivector"])
def test_a_verifier_and_its_parts(method, no_default):
    X = utterances()
    verifier = speech.Verifier(method, n_components=2, n_threads=2).fit(X, np.arange(24) // 4)
    scores, earlier = verifier.score(X[:2], X[2:5]), copy.copy(verifier)
    assert (verifier.set_params(n_threads=1).score(X[:2], X[2:5]) == scores).all()
    assert {part.n_threads for part in (verifier.ubm_, verifier.plda_) if part} == {1}
    assert earlier.ubm_.n_threads == 2


def test_functions_of_models(no_default):
    X = utterances()
    ubm = fastem.GaussianMixture(n_threads=1).fit(X[0])
    assert len(fastem.subspace.baum_welch(ubm, X)) == 24
    extractor = fastem.TotalVariability(ubm, 2, max_iter=1, tol=0, n_threads=1).fit(X)
    assert len(fastem.subspace.baum_welch(ubm.set_params(n_threads=None), X, n_threads=1)) == 24

    plda = fastem.PLDA.from_parameters(np.zeros(2), np.eye(2), np.eye(2), n_threads=1)
    assert len(speech.diarize(X[0][:, :2], plda=plda).labels) == 60
    samples, features = np.sin(np.arange(24_000)), np.vstack(X[:5])
    assert speech.diarize_audio(
        samples, 8000, extractor, plda, features=features, segments=[(0, 3)]
    )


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


def regression(X, **settings):
    model = fastem.Mixture(fastem.emissions.LinearGaussian(150), **settings)
    return model.partial_fit(X).partial_fit(X).score(X)


def mmi(X, **settings):
    model = fastem.GaussianMixture(**settings)
    classifier = fastem.GenerativeClassifier(model, "mmi", max_iter=2, tol=0)
    return classifier.fit(X, np.arange(len(X)) % 2).predict_log_proba(X)


def stationary(X, **settings):
    model = fastem.GaussianHMM(150, init_params="", **settings)
    model.transmat_ = X[:150, :150] ** 2 / (X[:150, :150] ** 2).sum(axis=1, keepdims=True)
    model.startprob_, model.means_ = np.full(150, 1 / 150), X[:150, :1]
    model.covars_ = np.ones((150, 1))
    return model.set_params(stationary=True, n_iter=1, tol=0).fit(X[:, :1]).startprob_


@pytest.mark.parametrize("compute", [regression, mmi, stationary])
def test_large_matrices_give_the_same_bits_whether_or_not_blas_is_held(compute):
    X = np.random.default_rng(0).normal(size=(800, 200))
    with threadpool_limits(2, "blas"):
        one, two = (compute(X, n_threads=n, random_state=0) for n in (1, 2))
    np.testing.assert_array_equal(one, two)
