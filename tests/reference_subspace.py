"""Subspace models by brute force, and data drawn from them."""

import numpy as np
import scipy.linalg
import scipy.stats

import fastem


def random_covariance(rng, D):
    root = rng.normal(size=(D, D + 3))
    return root @ root.T / D


def joint(observations, means, loadings, covariances):
    """The log-density of observations that share factors, and the factors' mean and covariance.

    Each argument has one entry for each observation, and all are stacked into one Gaussian.
    """
    x, mean, V = np.concatenate(observations), np.concatenate(means), np.vstack(loadings)
    covariance = V @ V.T + scipy.linalg.block_diag(*covariances)
    gain = np.linalg.solve(covariance, V).T
    log_density = scipy.stats.multivariate_normal.logpdf(x, mean, covariance)
    return log_density, gain @ (x - mean), np.eye(V.shape[1]) - gain @ V


def same_speaker(model, X):
    """The log-density of vectors of one speaker under a PLDA."""
    parameters = model.mean_, model.speaker_loadings_, model.within_covariance_
    return joint(X, *([value] * len(X) for value in parameters))[0]


def factor_rows(n=400, D=6, R=2, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(n, R)) @ rng.normal(size=(R, D))
    return 3 + signal + rng.normal(size=(n, D)) * rng.uniform(0.7, 1.2, D)


def speaker_vectors(n_speakers=80, D=6, R=3, sizes=(1, 7), seed=0):
    rng = np.random.default_rng(seed)
    loadings, noise = rng.normal(size=(R, D)), rng.normal(size=(2, D))
    speakers = np.repeat(np.arange(n_speakers), rng.integers(*sizes, n_speakers))
    X = (rng.normal(size=(n_speakers, R)) @ loadings)[speakers] + 3
    return X + rng.normal(size=(len(X), 2)) @ noise + rng.normal(size=X.shape), speakers


def random_ubm(form="diag", K=4, D=3, seed=0):
    rng = np.random.default_rng(seed)
    full = np.array([random_covariance(rng, D) for _ in range(K)])
    variances = np.einsum("kii->ki", full)
    covariances = {"full": full, "tied": full[0], "diag": variances, "spherical": variances[:, 0]}
    return fastem.GaussianMixture.from_parameters(
        rng.dirichlet(np.full(K, 20)), rng.normal(0, 4, (K, D)), covariances[form], form
    )


def utterances(ubm, n=40, lengths=(5, 60), R=2, seed=0):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(0, 0.5, (*ubm.means_.shape, R))
    drawn = [ubm.sample(length, rng) for length in rng.integers(*lengths, n)]
    return [X + (loadings @ rng.normal(size=R))[components] for X, components in drawn]
