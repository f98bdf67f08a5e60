"""Known errors of measurement, on one thread. X1 needs pygmmis."""

import numpy as np
from threadpoolctl import threadpool_limits

from fastem import GaussianMixture

from .covariates import TARGETS, worst_default_fit
from .harness import Row, best_time, check_agreement, our_iteration


def noisy_rows(n, D, K):
    """Return rows, the covariances of their errors, and the mixture of their true values."""
    rng = np.random.default_rng(0)
    spreads, errors = (rng.normal(size=(size, D, 2 * D)) / (2 * D) ** 0.5 for size in (K, n))
    errors *= rng.uniform(0.2, 1, (n, 1, 1))
    parameters = np.full(K, 1 / K), rng.normal(0, 2, (K, D)), spreads @ spreads.mT
    truth = GaussianMixture.from_parameters(*parameters, tol=0, n_threads=1)
    X = rng.permutation(truth.sample(n, 0)[0]) + np.vecdot(errors, rng.normal(size=(n, 1, 2 * D)))
    return X, errors @ errors.mT, truth


def against_pygmmis(name):
    import pygmmis

    X, errors, truth = noisy_rows(10_000, 5, 8)
    peer = pygmmis.GMM(K=8, D=5)

    def fit(**options):
        """From the true parameters, which spares the peer a search."""
        peer.amp[:], peer.mean[:], peer.covar[:] = truth.weights_, truth.means_, truth.covariances_
        pygmmis.fit(peer, X, errors, init_method="none", **options)

    short, long = (best_time(lambda n=n: fit(miniter=n, maxiter=n, tol=0)) for n in (1, 4))
    whole = best_time(fit)
    found = GaussianMixture.from_parameters(peer.amp, peer.mean, peer.covar)
    check_agreement(found.score_samples(X, errors=errors), peer.logL(X, errors), 1, np.float64)
    ours = our_iteration(lambda n: truth.set_params(max_iter=n).fit(X, errors=errors))
    work = "measurement errors, 10,000 x 5, K 8 (pyGMMis)"
    yield Row(name, f"an iteration, {work}", "float64", ours, (long - short) / 3, **TARGETS)
    ours = worst_default_fit(GaussianMixture(8), peer.logL(X, errors).sum(), X, errors=errors)
    yield Row(name, f"default fit, {work}", "float64", ours, whole)


ROWS = {"X1": against_pygmmis}
ON_REQUEST = ("X1",)


def run(name):
    with threadpool_limits(1):
        yield from ROWS[name](name)
