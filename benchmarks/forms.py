"""The covariance forms beside mclust, by CPU time on one thread. They need R with mclust."""

import time

import numpy as np
from sklearn.datasets import load_iris
from threadpoolctl import threadpool_limits

from fastem import GaussianMixture, select
from fastem.parameters.covariances import ALL_FORMS

from .harness import SEEDS, Row
from .rivals import mclust


def cpu_time(job):
    """Return the least CPU time of three runs, and the result."""
    times = []
    for _ in range(3):
        started, result = time.process_time(), job()
        times.append(time.process_time() - started)
    return min(times), result


def search(name):
    X, grid = load_iris().data, {"n_components": range(1, 10), "covariance_type": "all"}
    (theirs, reached), ours = mclust.search(X, ALL_FORMS), 0
    for seed in SEEDS:
        model = GaussianMixture(random_state=seed, n_threads=1)
        seconds, result = cpu_time(lambda model=model: select(model, X, **grid))
        found = np.reshape([row["log_likelihood"] for row in result.table_], reached.shape)
        if (found < reached - 0.01).any():
            raise AssertionError("fastem's likelihood is the lower")
        ours = max(ours, seconds)
    yield Row(name, "all 14 forms with K 1 to 9, iris (mclust)", "float64", ours, theirs, 1, 5)


def iterations(name):
    rng, n, D, K = np.random.default_rng(0), 20_000, 20, 10
    labels = rng.integers(K, size=n)
    maps = np.eye(D) + 0.1 * rng.normal(size=(K, D, D))
    X = rng.normal(0, 0.5, (K, D))[labels] + np.einsum(
        "nij,nj->ni", maps[labels], rng.normal(size=(n, D))
    )
    for form in ALL_FORMS[6:]:
        theirs, reached = mclust.iteration(X, labels, form)
        means = [X[labels == k].mean(axis=0) for k in range(K)]
        start = np.full(K, 1 / K), means, [np.cov(X.T)] * K if form != "EEE" else np.cov(X.T), form

        def fit(start=start):
            settings = {"max_iter": 10, "tol": 0, "accelerate": False, "n_threads": 1}
            return GaussianMixture.from_parameters(*start, **settings).fit(X)

        seconds, model = cpu_time(fit)
        if (
            model.set_params(max_iter=100, tol=None, accelerate=True).fit(X).history_[-1]
            < reached - 0.5
        ):
            raise AssertionError("fastem's likelihood is the lower")
        work = f"an iteration of {form}, 20,000 x 20, K 10 (mclust)"
        yield Row(name, work, "float64", seconds / 10, theirs, 10, 50)


ROWS = {"F1": search, "F2": iterations}
ON_REQUEST = tuple(ROWS)


def run(name):
    with threadpool_limits(1):
        yield from ROWS[name](name)
