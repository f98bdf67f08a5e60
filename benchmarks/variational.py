"""One iteration of variational Bayes, beside scikit-learn and hmmlearn."""

import copy
from unittest import mock

import hmmlearn.vhmm
import numpy as np
import sklearn.mixture

import fastem

from . import hmms, mixtures
from .harness import Row, check_agreement, our_iteration, peer_iteration
from .workloads import blobs, regimes, speech

# Each row has the data, the floors and the goals of the row that it is named after.
ROWS = [f"W9-{name}" for name in ("G1", "G5", "H2", "G1-odd", "G3-odd", "G5-odd", "H2-odd")]
# For diagonal covariances the peers' E-steps agree with the textbook only when the degrees of
# freedom are very many. So they start as that, and the first iteration is the one compared.
SURE = 1e9


def fitter(kind, start, data, limit, **settings):
    """Return a function that fits for some iterations from the start's prior and posterior."""

    def fit(n_iter):
        model = kind(n_components=start.n_components, **{limit: n_iter}, **settings)
        for name in start._parameter_names:
            setattr(model, name, copy.deepcopy(getattr(start, name)))
        if kind is sklearn.mixture.BayesianGaussianMixture:
            model.set_params(**{n[:-1]: v for n, v in vars(model).items() if n.endswith("prior_")})
            for name in ("means_", "covariances_", "precisions_cholesky_"):
                setattr(model, name, getattr(start, name).astype(data[0].dtype))
            model.converged_, model.lower_bound_ = False, -np.inf  # which make its start warm
        return model.fit(*data)

    return fit


def mixture(name):
    covariance_type, N, D, K, spread, floors, goals = mixtures.ROWS[name.removeprefix("W9-")]
    data = speech(N, D) if spread is None else blobs(N, D, K, spread)
    common = {"covariance_type": covariance_type, "tol": 0, "warm_start": True, "random_state": 0}
    start = fastem.BayesianGaussianMixture(
        K, max_iter=5, init_params="kmeans", degrees_of_freedom_prior=D, **common
    ).fit(data)
    start.degrees_of_freedom_ = SURE * start.degrees_of_freedom_
    work = f"variational, {covariance_type}, {N:,} x {D}, K {K}"
    for dtype, floor, goal in zip((np.float32, np.float64), floors, goals, strict=True):
        X = data.astype(dtype)
        ours, theirs = (
            fitter(library.BayesianGaussianMixture, start, [X], "max_iter", **common, **own)
            for library, own in (
                (fastem, {"accelerate": False}),
                (sklearn.mixture, {"reg_covar": 0}),
            )
        )
        check_agreement(ours(1).means_, theirs(1).means_, X.std(axis=0), dtype)
        times = our_iteration(ours), peer_iteration(theirs)
        yield Row(name, work, dtype.__name__, *times, floor, goal)


def hmm(name):
    n_sequences, length, D, K, floors, goals = hmms.GAUSSIAN[name.removeprefix("W9-")]
    lengths = hmms.sequence_lengths(n_sequences, length, np.random.default_rng(0))
    data = regimes(lengths.sum(), D, K)[0]
    common = {"covariance_type": "diag", "tol": -np.inf, "init_params": "", "random_state": 0}
    start = fastem.VariationalGaussianHMM(K, n_iter=1, dof_prior=D, **common).fit(data, lengths)
    start.dof_posterior_ = SURE * start.dof_posterior_
    start.scale_posterior_ = SURE * start.scale_posterior_
    peer = hmmlearn.vhmm.VariationalGaussianHMM
    theirs = fitter(peer, start, [data, lengths], "n_iter", implementation="scaling", **common)
    with mock.patch("sklearn.cluster.KMeans", no_clustering):
        expected, peer_time = theirs(1).transmat_, peer_iteration(theirs)
    work = f"variational, {n_sequences} x {lengths.mean():,.0f} frames, D {D}, {K} states"
    for dtype, floor, goal in zip((np.float32, np.float64), floors, goals, strict=True):
        X = data.astype(dtype)
        ours = fitter(
            fastem.VariationalGaussianHMM, start, [X, lengths], "n_iter", accelerate=False, **common
        )
        check_agreement(ours(1).transmat_, expected, 0.1, dtype)
        yield Row(name, work, dtype.__name__, our_iteration(ours), peer_time, floor, goal)


def no_clustering(**settings):
    """Stands in for the k-means that hmmlearn runs, and ignores, when it is given a start."""
    return mock.Mock(predict=lambda X: [0])


def run(name):
    return (hmm if name.startswith("W9-H") else mixture)(name)
