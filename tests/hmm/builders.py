"""Models and data that several of the HMM tests use."""

import copy
import pickle

import numpy as np
from reference_hmm import gaussian_scores, normalized

import fastem

COVARIANCE_TYPES = ["full", "tied", "diag", "spherical"]


def with_attributes(model, **attributes):
    for name, value in attributes.items():
        setattr(model, name, copy.deepcopy(value))
    return model


def snapshot(model):
    """Bytes that differ if any setting or parameter has changed."""
    return {name: pickle.dumps(value) for name, value in vars(model).items() if name != "_cache"}


def sticky(n_states, stay):
    transmat = np.full((n_states, n_states), (1 - stay) / (n_states - 1))
    np.fill_diagonal(transmat, stay)
    return transmat


def left_to_right(n_states, move):
    transmat = (1 - move) * np.eye(n_states) + move * np.eye(n_states, k=1)
    transmat[-1, -1] = 1
    return transmat


def random_chain(rng, n_states):
    start = normalized(0.2 + rng.random(n_states))
    return start, normalized(0.1 + rng.random((n_states, n_states)) + np.eye(n_states))


def random_covariances(rng, covariance_type, shape, n_features):
    """In the type's own form, for components of this shape; "tied" shares its last axis."""
    if covariance_type in ("diag", "spherical"):
        return 0.5 + rng.random((*shape, n_features) if covariance_type == "diag" else shape)
    shape = shape if covariance_type == "full" else shape[:-1]
    roots = rng.normal(size=(*shape, n_features, n_features))
    return 0.5 * np.eye(n_features) + roots @ roots.mT / n_features


def gaussian_hmm(start, transmat, means, covars=None, covariance_type="diag", **settings):
    """A model whose fit starts from these parameters. The variances default to 1."""
    means = np.reshape(means, (len(start), -1)).astype(float)
    model = fastem.GaussianHMM(len(start), covariance_type, **{"init_params": "", **settings})
    covars = np.ones(means.shape) if covars is None else covars
    return with_attributes(
        model, startprob_=np.array(start, float), transmat_=transmat, means_=means, covars_=covars
    )


def random_hmm(rng, n_states=3, n_features=2, covariance_type="full", spread=1.0, **settings):
    means = spread * rng.normal(size=(n_states, n_features))
    covars = random_covariances(rng, covariance_type, (n_states,), n_features)
    return gaussian_hmm(*random_chain(rng, n_states), means, covars, covariance_type, **settings)


def scores_of(model, X):
    return gaussian_scores(X, model.means_, model.covars_)


def draw(model, lengths, rng):
    """Sequences end to end, and their states."""
    frames, states = zip(*(model.sample(n, rng) for n in lengths), strict=True)
    return np.concatenate(frames), np.concatenate(states)


def steps(n_iter):
    """The settings for exactly so many steps of textbook EM."""
    return {"n_iter": n_iter, "tol": 0, "accelerate": False}
