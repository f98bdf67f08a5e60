"""Whole jobs, as users call them."""

import hmmlearn.hmm
import numpy as np
import sklearn.mixture

import fastem

from .harness import Row, best_time, check_agreement
from .hmms import fitter, sticky_chain
from .workloads import blobs, regimes, speech


def default_fits(name, X, goal, peer_settings, **settings):
    ours = fastem.GaussianMixture(random_state=0, **settings)
    theirs = sklearn.mixture.GaussianMixture(random_state=0, **settings, **peer_settings)
    times = best_time(lambda: ours.fit(X), 3), best_time(lambda: theirs.fit(X))
    scores = ours.score(X), theirs.score(X)
    if scores[0] < scores[1] - 1e-9:
        raise AssertionError(f"fastem's score is the lower: {scores}")
    work = f"default fit, {len(X):,} x {X.shape[1]}; scores {scores[0]:.3f} and {scores[1]:.3f}"
    yield Row(name, work, X.dtype.name, *times, goal=goal)


def large_fit(name):
    return default_fits(name, speech(102_400, 39), 20, {}, n_components=256, covariance_type="diag")


def small_fit(name):
    return default_fits(name, blobs(100, 2, 2, 4.0), 3, {"n_init": 10}, n_components=2)


def one_row(name):
    X = speech(102_400, 39)
    ours = fastem.GaussianMixture(256, covariance_type="diag", max_iter=5, tol=0).fit(X)
    theirs = sklearn.mixture.GaussianMixture(256, covariance_type="diag", max_iter=1).fit(X[:999])
    for attribute in ("weights_", "means_", "precisions_cholesky_"):
        setattr(theirs, attribute, getattr(ours, attribute).astype(X.dtype))
    row = X[:1]
    check_agreement(ours.score_samples(row), theirs.score_samples(row), 1, np.float32)
    times = (best_time(lambda model=model: model.score_samples(row)) for model in (ours, theirs))
    yield Row(name, "score_samples of one row, K 256", "float32", *times, goal=10)


def decode_and_sample(name):
    X, means = regimes(1_000_000, 1, 4)
    start = {"means_": means, "covars_": np.ones((4, 1)), **sticky_chain(4)}
    models = [fitter(lib.GaussianHMM, X[:99], None, start)(0) for lib in (fastem, hmmlearn.hmm)]
    np.testing.assert_array_equal(*(model.predict(X) for model in models))
    times = (best_time(lambda model=model: model.decode(X)) for model in models)
    yield Row(name, "Viterbi on H5", "float64", *times, goal=5)
    times = (best_time(lambda model=model: model.sample(10_000)) for model in models)
    yield Row(name, "sample(10_000)", "float64", *times, goal=100)


ROWS = {"W1": large_fit, "W2": small_fit, "W3": one_row, "W4": decode_and_sample}


def run(name):
    return ROWS[name](name)
