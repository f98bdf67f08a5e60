"""One float32 iteration on real data, where some components are narrow or starved (J2)."""

import numpy as np
import sklearn.mixture

import fastem

from .harness import SEEDS, Row, check_agreement, our_iteration, peer_iteration, worst
from .mixtures import fitter
from .real_data import an4, arabic_digits, patches

N_ROWS = 100_000
ROWS = {
    "J2-an4": ("AN4", lambda: np.vstack(an4()), "diag", 256),
    "J2-arabic": ("Arabic digits", arabic_digits, "diag", 256),
    "J2-patches": ("image patches", patches, "full", 64),
}


def started(name, seed):
    """Return a row's model after 25 iterations on all the data, and the rows that are timed."""
    _, read, covariance_type, K = ROWS[name]
    X = read().astype(np.float32)
    settings = {"covariance_type": covariance_type, "tol": 0, "accelerate": False}
    start = fastem.GaussianMixture(
        K, max_iter=25, init_params="kmeans", random_state=seed, **settings
    )
    return start.fit(X), X[:N_ROWS]


def regularised(model):
    """Add scikit-learn's own `reg_covar`, without which it cannot factor a flat component."""
    form = model.covariance_type
    ridge = 1e-6 * (np.eye(model.n_features_in_) if form == "full" else 1)
    return fastem.GaussianMixture.from_parameters(
        model.weights_, model.means_, model.covariances_ + ridge, form
    )


def run(name):
    def row(seed):
        start, X = started(name, seed)
        theirs = fitter(sklearn.mixture, X, regularised(start))
        found = fitter(fastem, X, regularised(start), accelerate=False)(1).weights_
        check_agreement(found, theirs(1).weights_, 1 / start.n_components, np.float32)
        ours = fitter(fastem, X, start, accelerate=False)
        shape = f"{len(X):,} x {X.shape[1]}, K {start.n_components}"
        work = f"{ROWS[name][0]}, {start.covariance_type}, {shape}"
        return Row(name, work, "float32", our_iteration(ours), peer_iteration(theirs), 12, 20)

    yield worst(map(row, SEEDS))
