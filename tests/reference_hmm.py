"""HMM inference and estimation in plain NumPy and SciPy, sharing no code with fastem.

`scores` are log-emissions, (T, K). `end` is a factor for ending in each state. `transmat` is one
matrix, or has the matrix into each frame, (T, K, K).
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal


class Answer(NamedTuple):
    log_likelihoods: np.ndarray  # of each sequence
    posteriors: np.ndarray
    filtered: np.ndarray
    steps: np.ndarray  # [t, i, j]: state i at frame t - 1, and j at frame t
    best_scores: np.ndarray
    path: np.ndarray


def log(probabilities):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(probabilities, float))


def split(values, lengths):
    return np.split(values, np.cumsum(lengths)[:-1])


def log_moves(transmat, n_frames):
    """The log-probabilities of the transitions into each frame, (T, K, K)."""
    moves = log(transmat)
    return moves[:n_frames] if moves.ndim == 3 else np.broadcast_to(moves, (n_frames, *moves.shape))


def path_scores(paths, scores, start, transmat, end=None):
    """The log-probability of the frames together with each of `paths`, (..., T)."""
    moves, entered = log_moves(transmat, len(scores)), np.arange(1, len(scores))
    return (
        log(start)[paths[..., 0]]
        + moves[entered, paths[..., :-1], paths[..., 1:]].sum(axis=-1)
        + scores[np.arange(len(scores)), paths].sum(axis=-1)
        + (0 if end is None else log(end)[paths[..., -1]])
    )


def all_paths(scores, start, transmat, end=None):
    """Every path, (K^T, T), in lexical order, and its log-probability with the frames."""
    paths = np.array(list(itertools.product(range(len(start)), repeat=len(scores))))
    return paths, path_scores(paths, scores, start, transmat, end)


def by_enumeration(scores, start, transmat, end=None):
    one_hot = np.eye(len(start))
    paths, joint = all_paths(scores, start, transmat, end)
    shares, visits = softmax(joint), one_hot[paths]
    steps = np.zeros((len(scores), *one_hot.shape))
    steps[1:] = np.einsum("p,pti,ptj->tij", shares, visits[:, :-1], visits[:, 1:])
    filtered = []
    for t in range(len(scores)):
        prefixes, so_far = all_paths(scores[: t + 1], start, transmat)
        filtered.append(softmax(so_far) @ one_hot[prefixes[:, -1]])
    posteriors = np.einsum("p,ptk->tk", shares, visits)
    return Answer(
        [logsumexp(joint)], posteriors, filtered, steps, [joint.max()], paths[joint.argmax()]
    )


def by_recursion(scores, start, transmat, end=None):
    """Log-domain forward-backward and Viterbi. Each step is re-centred, to stay accurate."""
    T, K = scores.shape
    moves, closing = log_moves(transmat, T), np.zeros(K) if end is None else log(end)
    total = np.logaddexp.reduce
    alpha, beta, offsets = np.empty((T, K)), np.empty((T, K)), np.empty(T)
    came_from = np.zeros((T, K), int)
    predicted, best = log(start), log(start) + scores[0]
    for t in range(T):
        joint = predicted + scores[t]
        offsets[t] = joint.max()
        alpha[t] = joint - offsets[t]
        predicted = total(alpha[t][:, None] + moves[(t + 1) % T], axis=0)
        if t:
            options = best[:, None] + moves[t]
            came_from[t], best = options.argmax(axis=0), options.max(axis=0) + scores[t]
    path = np.full(T, (best + closing).argmax())
    beta[-1] = closing
    for t in range(T - 1, 0, -1):
        beta[t - 1] = total(moves[t] + (scores[t] + beta[t]), axis=1)
        beta[t - 1] -= (alpha[t - 1] + beta[t - 1]).max()
        path[t - 1] = came_from[t, path[t]]
    steps = np.zeros((T, K, K))
    if T > 1:
        joint = alpha[:-1, :, None] + moves[1:] + (scores + beta)[1:, None]
        steps[1:] = softmax(joint, axis=(1, 2))
    return Answer(
        [offsets.sum() + total(alpha[-1] + closing)],
        softmax(alpha + beta, axis=1),
        softmax(alpha, axis=1),
        steps,
        [(best + closing).max()],
        path,
    )


def solve(scores, lengths, start, transmat, end=None, method=by_recursion):
    """The answers for several sequences, end to end. Each may have a `start` of its own."""
    starts = np.broadcast_to(start, (len(lengths), scores.shape[1]))
    moves = split(transmat, lengths) if np.ndim(transmat) == 3 else [transmat] * len(lengths)
    answers = [method(*own, end) for own in zip(split(scores, lengths), starts, moves, strict=True)]
    return Answer(*map(np.concatenate, zip(*answers, strict=True)))


def restricted(scores, labels, groups=None):
    """Rule out the states that a frame's label excludes."""
    if labels is None:
        return scores
    groups = np.arange(scores.shape[1]) if groups is None else groups
    labels = np.asarray(labels)[:, None]
    return np.where((labels < 0) | (labels == groups), scores, -np.inf)


def gaussian_scores(X, means, covariances):
    """Log-densities of the observed cells, given a full matrix for each component."""
    X = np.asarray(X, float)
    scores, is_seen = np.zeros((len(X), len(means))), ~np.isnan(X)
    for seen in np.unique(is_seen[is_seen.any(axis=1)], axis=0):
        rows = (is_seen == seen).all(axis=1)
        for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
            marginal = multivariate_normal(mean[seen], covariance[seen][:, seen])
            scores[rows, k] = marginal.logpdf(X[rows][:, seen])
    return scores


def chain_counts(answer, lengths, weights=None):
    """The weighted posteriors, and the expected starts, transitions and ends."""
    each = np.repeat(np.ones(len(lengths)) if weights is None else weights, lengths)
    posteriors, stops = answer.posteriors * each[:, None], np.cumsum(lengths)
    moves = np.einsum("t,tij->ij", each, answer.steps)
    return posteriors, posteriors[stops - lengths].sum(0), moves, posteriors[stops - 1].sum(0)


def normalized(counts):
    return counts / np.sum(counts, axis=-1, keepdims=True)


def gaussian_fit(X, posteriors, means_prior=0.0, means_weight=0.0):
    """Counts, means and scatter matrices. The prior is `means_weight` frames at `means_prior`."""
    counts = posteriors.sum(axis=0)
    means = (posteriors.T @ X + means_weight * means_prior) / (counts + means_weight)[:, None]
    deviations, offsets = X[:, None] - means, means - means_prior
    scatter = np.einsum("tk,tki,tkj->kij", posteriors, deviations, deviations)
    return counts, means, scatter + means_weight * np.einsum("ki,kj->kij", offsets, offsets)


def gmm_hmm_step(X, lengths, parameters, covariance_type, priors=None):
    """One Baum-Welch step, on parameters named as GMMHMM's. Also the log-likelihood before it.

    The priors are scalars: Dirichlet, and normal with an inverse gamma or an inverse Wishart.
    """
    K, M, D = parameters["means_"].shape
    covars, eye = parameters["covars_"], np.eye(D)
    if covariance_type == "tied":
        covars = np.repeat(covars, M, axis=0)
    elif covariance_type != "full":
        covars = covars.reshape(K, M, -1, 1) * eye
    joint = gaussian_scores(X, parameters["means_"].reshape(-1, D), covars.reshape(-1, D, D))
    joint = joint.reshape(-1, K, M) + log(parameters["weights_"])
    answer = solve(logsumexp(joint, 2), lengths, parameters["startprob_"], parameters["transmat_"])
    posteriors, starts, moves, _ = chain_counts(answer, lengths)
    shares = (posteriors[:, :, None] * softmax(joint, axis=2)).reshape(len(X), -1)

    prior = (priors or {}).get
    counts, means, scatter = gaussian_fit(
        X, shares, prior("means_prior", 0.0), prior("means_weight", 0.0)
    )
    counts, scatter = counts.reshape(K, M), scatter.reshape(K, M, D, D)
    has_prior = priors is not None
    first, second = prior("covars_prior", 0.0), prior("covars_weight", 0.0)
    seen = counts + has_prior  # the normal prior on a mean counts as a frame
    if covariance_type in ("full", "tied"):  # a scale matrix, and degrees of freedom
        if covariance_type == "tied":
            scatter, seen = scatter.sum(axis=1), seen.sum(axis=1)
        covars = (scatter + first) / (seen + has_prior * (second + D + 1))[..., None, None]
    else:  # a shape, and a scale
        squares, seen = np.einsum("kmii->kmi", scatter), seen[..., None]
        if covariance_type == "spherical":
            squares, seen = squares.sum(axis=2), D * seen[..., 0]
        covars = (squares + 2 * second) / (seen + has_prior * 2 * (first + 1))
    updated = {
        "startprob_": normalized(starts + prior("startprob_prior", 1) - 1),
        "transmat_": normalized(moves + prior("transmat_prior", 1) - 1),
        "weights_": normalized(counts + prior("weights_prior", 1) - 1),
        "means_": means.reshape(K, M, D),
        "covars_": covars,
    }
    return updated, answer.log_likelihoods.sum()
